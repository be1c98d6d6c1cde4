//! Running one hook.

use std::io::{self, Seek, Write};
use std::path::PathBuf;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Event, Hook};
use crate::process::{Children, End, Shell, Stream};
use crate::text;

/// A rewritten input can hold a whole file.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Linux refuses a longer variable. The value is on stdin all the same.
const MAX_VARIABLE_BYTES: usize = 100_000;
const MAX_ENVIRONMENT_BYTES: usize = 500_000;

/// One moment at which hooks run.
#[derive(Clone)]
pub struct Occasion {
    pub event: Event,
    /// The JSON object that each hook gets on stdin.
    pub input: Value,
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
}

pub struct Ran {
    /// The error says why the hook gave no exit code.
    pub code: Result<i32, String>,
    pub stdout: String,
    pub stderr: String,
    /// A variable that the hook reads and that did not fit in its environment.
    pub missing_variable: Option<String>,
}

/// The environment of one hook run.
struct Environment {
    variables: Vec<(String, String)>,
    /// The input fields that no environment variable can hold.
    omitted_names: Vec<String>,
}

impl Occasion {
    /// The input's fields as variables, so that `${tool_name}` in a command is data and never code.
    fn build_environment(&self) -> Environment {
        let fields = |object: &'_ Value, prefix: &str| {
            object
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| (format!("{prefix}{name}"), crate::text::of_value(value)))
                .collect::<Vec<_>>()
        };
        let mut all = [fields(&self.input, ""), fields(&self.input["tool_input"], "tool_input_")].concat();
        all.extend(self.input["tool_input"]["file_path"].as_str().map(|path| ("file_path".into(), path.into())));
        let mut environment = Environment { variables: self.env.clone(), omitted_names: Vec::new() };
        let mut total_bytes = 0;
        for (name, value) in all {
            if name.len() >= 100 || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                continue;
            }
            let entry_bytes = name.len() + value.len() + 16;
            if value.contains('\0')
                || value.len() > MAX_VARIABLE_BYTES
                || total_bytes + entry_bytes > MAX_ENVIRONMENT_BYTES
            {
                environment.omitted_names.push(name);
            } else {
                total_bytes += entry_bytes;
                environment.variables.push((name, value));
            }
        }
        environment
    }
}

impl Hook {
    pub async fn run(&self, occasion: &Occasion, children: &Children, cancel: &CancellationToken) -> Ran {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let collect = |stream, bytes: &[u8]| {
            let kept: &mut Vec<u8> = if stream == Stream::Errors { &mut stderr } else { &mut stdout };
            kept.extend(&bytes[..bytes.len().min(MAX_OUTPUT_BYTES - kept.len())]);
        };
        let Environment { variables, omitted_names } = occasion.build_environment();
        let missing_variable = self.find_variable_use(&omitted_names, occasion);
        let code = match self.unsupported_type() {
            Some(kind) => Err(format!("cannot run: hooks of type `{kind}` are not supported")),
            None => match self.start(occasion, variables, children, cancel, collect).await {
                Err(error) => Err(format!("could not start: {error}")),
                Ok(End::TimedOut) => Err(format!("timed out after {} s", self.timeout.as_secs_f32())),
                Ok(End::Cancelled) => Err("was interrupted".into()),
                Ok(End::Exited(126)) => Err("could not start: it is not executable (exit 126)".into()),
                Ok(End::Exited(127)) => Err("could not start: it was not found (exit 127)".into()),
                Ok(End::Exited(code @ 129..=192)) => Err(format!("was killed by signal {}", code - 128)),
                Ok(End::Exited(_)) if stdout.len() == MAX_OUTPUT_BYTES => {
                    Err(format!("printed more than {}", text::limit(MAX_OUTPUT_BYTES as u64)))
                }
                Ok(End::Exited(code)) => Ok(code),
            },
        };
        let text = |bytes: &[u8]| encoding_rs::UTF_8.decode(bytes).0.trim().to_owned();
        Ran { code, stdout: text(&stdout), stderr: text(&stderr), missing_variable }
    }

    async fn start(
        &self,
        occasion: &Occasion,
        env: Vec<(String, String)>,
        children: &Children,
        cancel: &CancellationToken,
        sink: impl FnMut(Stream, &[u8]),
    ) -> io::Result<End> {
        // A file, unlike a pipe, does not mind a hook that never reads it.
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(format!("{}\n", occasion.input).as_bytes())?;
        stdin.rewind()?;
        let (command, args) = match &self.written.args {
            None => (self.written.command.as_str(), Vec::new()),
            Some(args) => (
                "exec \"$0\" \"$@\"",
                std::iter::once(&self.written.command).chain(args).map(|word| substitute(word, &env)).collect(),
            ),
        };
        let shell = Shell {
            args,
            env,
            stdin: Some(stdin),
            separate_errors: true,
            ..Shell::new(command, &occasion.dir, self.timeout)
        };
        Ok(shell.run(children, cancel, sink).await?.end)
    }
}

/// Fills in `${name}`. A value stays within its one argument, and is not searched for names itself.
fn substitute(word: &str, variables: &[(String, String)]) -> String {
    let mut pieces = word.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |done, piece| {
        let filled = piece
            .split_once('}')
            .and_then(|(name, rest)| Some(variables.iter().rfind(|(known, _)| known == name)?.1.clone() + rest));
        done + &filled.unwrap_or_else(|| format!("${{{piece}"))
    })
}
