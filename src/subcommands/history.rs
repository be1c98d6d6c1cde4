//! `triptych history`: grep for the outputs of past calls.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::cli::History;
use crate::config::UsageError;
use crate::protocol::{Ending, Found, FoundLine, PastCall, Query, Reach, short_id};
use crate::store::{Library, Search};
use crate::{paths, text};

/// Returns the exit code, which as grep's is 1 if nothing matches.
pub fn run(flags: &History, library: &Library, workspace: &Path) -> Result<u8> {
    let typed = flags.pattern.clone().unwrap_or_default();
    let pattern = if flags.fixed_strings { regex::escape(&typed) } else { typed };
    let endings = [(flags.failed, Ending::Failed), (flags.denied, Ending::Denied)];
    let query = Query {
        pattern: if flags.ignore_case && !pattern.is_empty() { format!("(?i){pattern}") } else { pattern },
        tool: flags.tool.clone(),
        file: flags.file.as_ref().map(|file| {
            if Path::new(file).is_absolute() {
                paths::show(&paths::resolve(file.as_ref()), workspace)
            } else {
                file.clone()
            }
        }),
        endings: endings.into_iter().filter_map(|(wanted, ending)| wanted.then_some(ending)).collect(),
        context: if flags.calls { 0 } else { flags.context.into() },
        most_per_call: if flags.calls { Some(1) } else { flags.max_count.map(Into::into) },
    };
    let search = Search::new(query, CancellationToken::new()).map_err(|error| UsageError(error.to_string()))?;
    let dirs = match &flags.session {
        Some(id) => vec![library.find(id)?.dir],
        None => library.dirs(if flags.all { Reach::All } else { Reach::Project }),
    };
    let style = match io::stdout().is_terminal() {
        _ if flags.json => Style::Json,
        true => Style::Grouped { colours: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) },
        false => Style::Lines,
    };
    let (mut last, mut label, mut text) = (None::<Arc<PastCall>>, String::new(), String::new());
    let printed = search.run(&dirs, |all| {
        for Found { call, lines } in all {
            let lines = if flags.calls { &[][..] } else { &lines };
            if last.replace(call.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &call)) {
                label = style.begin(&call, lines.is_empty(), &mut text);
            }
            lines.iter().for_each(|line| style.line(&label, line, &mut text));
            io::stdout().write_all(text.as_bytes())?;
            text.clear();
        }
        io::Result::Ok(())
    });
    match printed {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(u8::from(last.is_none())),
    }
}

#[derive(Clone, Copy)]
enum Style {
    /// A heading for each call.
    Grouped {
        colours: bool,
    },
    /// Each line says where it is from.
    Lines,
    Json,
}

impl Style {
    fn paint(self, code: &str, text: &str) -> String {
        if matches!(self, Self::Grouped { colours: true }) { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
    }

    /// Writes what goes before a call's lines, or stands alone if it `is_bare`. Returns what each line starts with.
    fn begin(self, past: &PastCall, is_bare: bool, out: &mut String) -> String {
        let (call, result, id) = (&past.call, past.result(), short_id(past.conversation()));
        let (tool, dropped) = (text::one_line(&call.tool, 200), if result.is_dropped() { " [dropped]" } else { "" });
        let (whole, label) = match self {
            Self::Json => {
                let whole = json!({
                    "conversation": past.conversation(), "time": past.record.time, "call": call.id, "tool": call.tool,
                    "subject": text::start(&call.subject, 1000), "ending": result.ending, "summary": result.summary,
                    "output_file": result.output_file.as_ref().map(|file| file.to_string_lossy()), "dropped": result.is_dropped(),
                }).to_string();
                let whole = text::escape_json_controls(&whole);
                let label = whole[..whole.len() - 1].to_owned();
                (whole, label)
            }
            Self::Lines if !is_bare => {
                (String::new(), format!("{id}:{tool}({}){dropped}", text::one_line(&call.subject, 60)))
            }
            Self::Lines | Self::Grouped { .. } => {
                let place = self.paint("2", &format!("{id} {}", text::date(past.record.time)));
                let (subject, summary) = (text::one_line(&call.subject, 200), text::one_line(&result.summary, 40));
                (format!("{place} {} {subject} ({summary}){dropped}", self.paint("1", &tool)), String::new())
            }
        };
        if is_bare || matches!(self, Self::Grouped { .. }) {
            out.extend([&whole, "\n"]);
        }
        label
    }

    fn line(self, label: &str, line: &FoundLine, out: &mut String) {
        use std::fmt::Write;
        let (number, mark) = (line.number, if line.matched.is_some() { ':' } else { '-' });
        let _ = match self {
            Self::Json => writeln!(
                out,
                r#"{label},"line":{number},"match":{},"text":{}}}"#,
                line.matched.is_some(),
                text::escape_json_controls(&json!(line.text).to_string())
            ),
            Self::Lines => writeln!(out, "{label}{mark}{number}{mark}{}", text::flat(&line.text)),
            Self::Grouped { .. } => {
                let [before, matched, after] = line.parts().map(text::flat);
                writeln!(
                    out,
                    "  {}{mark} {before}{}{after}",
                    self.paint("32", &number.to_string()),
                    self.paint("1;31", &matched)
                )
            }
        };
    }
}
