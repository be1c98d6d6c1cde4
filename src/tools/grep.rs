mod skipped;
mod source;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context as _, Result};
use globset::GlobSet;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::DirEntry;
use ignore::types::{Types, TypesBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use self::source::{Decoding, FileSearcher, Finding};
use super::{Access, Context, Outcome, Tool, walk};
use crate::diff;
use crate::lock::lock;
use crate::secrets::describe_omissions;
use crate::text;

const DEFAULT_LIMIT: usize = 250;
/// Of a longer line, only this much around the match is shown.
const LINE_BYTES: usize = 400;
/// For one line or, with `multiline`, one file.
const MAX_BUFFER_BYTES: usize = 256 << 20;

pub struct Grep;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    /// A file or directory. The default is the working directory
    path: Option<String>,
    /// Only files that match, such as *.{ts,tsx}
    glob: Option<String>,
    /// Only files of a ripgrep type, such as rust or py
    r#type: Option<String>,
    /// The default is files_with_matches
    output_mode: Option<Mode>,
    /// Ignore case
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    #[serde(rename = "-n")]
    #[schemars(skip)]
    line_numbers: Option<bool>,
    /// Only the matching text
    #[serde(rename = "-o")]
    only_matching: Option<bool>,
    #[serde(rename = "-A")]
    after: Option<usize>,
    #[serde(rename = "-B")]
    before: Option<usize>,
    /// Lines of context; -A and -B set one side
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    /// Let a match span lines
    multiline: Option<bool>,
    /// The most results. The default is 250, and 0 is all
    head_limit: Option<usize>,
    /// Results to skip
    offset: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Content,
    FilesWithMatches,
    Count,
}

impl Tool for Grep {
    type Input = Input;

    fn name(&self) -> &str {
        "Grep"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/grep.md")
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn subject(&self, input: &Input, cx: &Context) -> Option<String> {
        Some(walk::subject(&input.pattern, input.path.as_deref(), cx))
    }

    fn access(&self, input: &Input, cx: &Context) -> Access {
        Access::Read(cx.path(input.path.as_deref().unwrap_or_default()))
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        cx.blocking(input, search).await
    }
}

impl Input {
    fn matcher(&self) -> Result<RegexMatcher> {
        let spans_lines = self.multiline == Some(true);
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(self.ignore_case == Some(true)).multi_line(true).dot_matches_new_line(spans_lines);
        // `crlf` lets `$` match before CRLF. It also sets the terminator, so that is set after it.
        builder.crlf(true).line_terminator((!spans_lines).then_some(b'\n'));
        builder
            .build(&self.pattern)
            .context("The pattern is not a usable regular expression (to span lines, set multiline)")
    }

    fn searcher(&self, with_context: bool) -> Searcher {
        let mut builder = SearcherBuilder::new();
        builder.heap_limit(Some(MAX_BUFFER_BYTES));
        builder.multi_line(self.multiline == Some(true));
        if with_context && self.only_matching != Some(true) {
            let side = |own: Option<usize>| own.or(self.around).unwrap_or_default().min(10_000);
            builder.before_context(side(self.before)).after_context(side(self.after));
        }
        builder.build()
    }

    fn types(&self) -> Result<Types> {
        Ok(match self.r#type.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => TypesBuilder::new().add_defaults().select(name).build()?,
            None => Types::empty(),
        })
    }
}

/// Finds the matching files in parallel, then prints only as many as the limit needs, in a stable order.
fn search(input: &Input, cx: &Context) -> Result<Outcome> {
    let matcher = input.matcher()?;
    let asks_for_lines = input.only_matching == Some(true)
        || [input.after, input.before, input.around].iter().any(|count| count.is_some_and(|count| count > 0));
    let mode = input.output_mode.unwrap_or(if asks_for_lines { Mode::Content } else { Mode::FilesWithMatches });
    let Survey { files, binary_matches, guessed_encodings, not_searched, restricted_paths } =
        survey_files(input, &matcher, mode == Mode::Count, cx)?;
    let limit = input.head_limit.map_or(DEFAULT_LIMIT, |limit| if limit == 0 { usize::MAX } else { limit });
    let skip = input.offset.unwrap_or_default();
    let mut page = Page {
        input,
        cx,
        matcher: &matcher,
        name: String::new(),
        unprinted: String::new(),
        skip,
        room: limit,
        hits: 0,
        more: false,
    };
    let mut searcher = input.searcher(true);
    for MatchingFile { path, match_count, decoding } in &files {
        page.name = cx.show(path);
        match mode {
            Mode::Content => source::search_decoded(&mut searcher, &matcher, path, *decoding, &mut page)?,
            Mode::FilesWithMatches => drop(page.add(&page.name.clone(), true)),
            Mode::Count => drop(page.add(&format!("{}:{match_count}", page.name), true)),
        }
        if page.more {
            break;
        }
    }
    cx.print(page.unprinted.as_bytes());
    let mut notes = Vec::new();
    if page.more {
        let next = skip.saturating_add(limit);
        notes.push(format!(
            "[There is more, from {} in all. Continue with offset {next}.]",
            text::count(files.len(), "file")
        ));
    } else if page.hits == 0 && !files.is_empty() {
        notes.push("No matches at this offset.".into());
    } else if files.is_empty() && binary_matches.is_empty() {
        let is_complete = not_searched.is_empty() && guessed_encodings.is_empty() && restricted_paths.is_empty();
        notes.push(if is_complete { "No matches." } else { "No matches in the text that was searched." }.into());
    }
    let lists = [
        ("Binary files that match; give one as `path` to see its lines", binary_matches),
        ("Not UTF-8, and decoded with a guessed encoding", guessed_encodings),
        ("Not searched", not_searched),
    ];
    for (heading, list) in lists {
        if !list.is_empty() {
            notes.push(format!("[{heading}: {}.]", text::few(list, 5).join("; ")));
        }
    }
    notes.extend(describe_omissions(cx.policy(), &restricted_paths));
    let summary = match mode {
        Mode::Content if page.more => format!("{}+ hits", page.hits),
        Mode::Content => text::count(page.hits, "hit"),
        Mode::FilesWithMatches | Mode::Count => text::count(files.len(), "file"),
    };
    Ok(Outcome::new(notes.join("\n"), summary))
}

struct MatchingFile {
    path: PathBuf,
    match_count: usize,
    decoding: Decoding,
}

/// The text files that match, and descriptions of the files that the result would otherwise misrepresent.
#[derive(Default)]
struct Survey {
    files: Vec<MatchingFile>,
    binary_matches: Vec<String>,
    guessed_encodings: Vec<String>,
    not_searched: Vec<String>,
    /// Files that may hold secrets, or that a Read rule excludes.
    restricted_paths: BTreeSet<PathBuf>,
}

/// Without `counts_all`, each file's search ends at its first match.
fn survey_files(input: &Input, matcher: &RegexMatcher, counts_all: bool, cx: &Context) -> Result<Survey> {
    let root = walk::root(&cx.path(input.path.as_deref().unwrap_or_default()), cx)?;
    let (unwanted, wanted): (Vec<_>, Vec<_>) =
        split_globs(input.glob.as_deref().unwrap_or_default()).partition(|glob| glob.starts_with('!'));
    let compile = |globs: Vec<&str>| {
        walk::globs(globs.into_iter().map(|glob| (glob.trim_start_matches('!'), glob.contains('/'))))
    };
    let (wanted, unwanted) = (compile(wanted)?, compile(unwanted)?);
    let passes = |path: &Path| {
        let any = |globs: &GlobSet| {
            [&root, &cx.dir]
                .into_iter()
                .filter_map(|base| path.strip_prefix(base).ok())
                .chain([path])
                .any(|path| globs.is_match(path))
        };
        (wanted.is_empty() || any(&wanted)) && (unwanted.is_empty() || !any(&unwanted))
    };
    let restricted_paths = Mutex::new(BTreeSet::new());
    let approved_paths = &cx.policy().classify_named_file(&root).approved;
    let visitor = || {
        let restricted_paths = &restricted_paths;
        let mut searcher = FileSearcher::new(input.searcher(false), matcher.clone(), counts_all);
        move |entry: &DirEntry| {
            // A file that was named has passed the verdict.
            let named = entry.depth() == 0;
            if !entry.file_type()?.is_file() || !(named || passes(entry.path())) {
                return None;
            }
            // Whether a secret file is reported must not depend on whether it matches.
            if !named && cx.policy().must_omit(entry.path(), approved_paths) {
                lock(restricted_paths).insert(entry.path().to_owned());
                return None;
            }
            match searcher.search_file(entry.path(), named) {
                Ok(Finding::Text { match_count: 0, decoding: Decoding::None | Decoding::Utf16(_) })
                | Ok(Finding::Binary { has_match: false }) => None,
                finding => Some((entry.path().to_owned(), finding)),
            }
        }
    };
    let types = input.types()?;
    let (mut findings, unreadable) = walk::collect(&root, types.clone(), cx, visitor)?;
    findings.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    let has_match = findings.iter().any(|(_, finding)| matches!(finding, Ok(Finding::Text { match_count: 1.., .. })));

    let restricted_paths = std::mem::take(&mut *lock(&restricted_paths));
    let mut survey = Survey { not_searched: unreadable, restricted_paths, ..Survey::default() };
    for (path, finding) in findings {
        let describe = |detail: &str| format!("{} ({detail})", cx.show(&path));
        match finding {
            Ok(Finding::Text { match_count, decoding }) => {
                // A wrong guess garbles the lines that are shown, and can hide a match of a non-ASCII pattern.
                if let Decoding::Legacy(encoding) = decoding
                    && (match_count > 0 || !has_match || !input.pattern.is_ascii())
                {
                    survey.guessed_encodings.push(describe(encoding.name()));
                }
                if match_count > 0 {
                    survey.files.push(MatchingFile { path, match_count, decoding });
                }
            }
            Ok(Finding::Binary { .. }) => survey.binary_matches.push(cx.show(&path)),
            Ok(Finding::Compressed) if has_match => {}
            Ok(Finding::Compressed) => survey.not_searched.push(describe("compressed")),
            Ok(Finding::LargeBinary) => {
                survey
                    .not_searched
                    .push(describe(&format!("binary and over {}", text::limit(source::MAX_BINARY_BYTES))));
            }
            Err(error) if error.raw_os_error().is_some() => {
                survey.not_searched.push(describe(&error.kind().to_string()))
            }
            Err(_) => survey.not_searched.push(describe(&format!(
                "over the limit of {} for a line or a multiline search",
                text::limit(MAX_BUFFER_BYTES as u64)
            ))),
        }
    }
    if !has_match && root.is_dir() {
        let passes_filters = |path: &Path| passes(path) && !types.matched(path, false).is_ignore();
        survey.not_searched.extend(skipped::list_skipped(&root, passes_filters, cx));
    }
    Ok(survey)
}

/// Models write `*.rs,*.ts` as well as `*.{rs,ts}`.
fn split_globs(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let separates = move |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0 && (c == ',' || (c == ' ' && list.contains(" *")))
    };
    list.split(separates).map(str::trim).filter(|glob| !glob.is_empty())
}

/// Prints the result lines between the offset and the limit.
struct Page<'a> {
    input: &'a Input,
    cx: &'a Context,
    matcher: &'a RegexMatcher,
    name: String,
    unprinted: String,
    skip: usize,
    room: usize,
    hits: usize,
    more: bool,
}

impl Page<'_> {
    /// Returns whether to go on.
    fn add(&mut self, line: &str, is_hit: bool) -> bool {
        if self.skip > 0 {
            self.skip -= 1;
        } else if self.room == 0 || self.cx.cancel.is_cancelled() {
            self.more = true;
        } else {
            self.room -= 1;
            self.hits += usize::from(is_hit);
            self.unprinted.extend([line, "\n"]);
            if self.unprinted.len() > 1 << 16 {
                self.cx.print(std::mem::take(&mut self.unprinted).as_bytes());
            }
        }
        !self.more
    }

    fn add_line(&mut self, number: Option<u64>, line: &[u8], is_hit: bool) -> bool {
        let mark = if is_hit { ':' } else { '-' };
        let number = number.filter(|_| self.input.line_numbers != Some(false)).map(|number| format!("{number}{mark}"));
        let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
        let text = if line.len() <= LINE_BYTES {
            String::from_utf8_lossy(line).into_owned()
        } else {
            let from =
                self.matcher.find(line).ok().flatten().map_or(0, |found| found.start().saturating_sub(LINE_BYTES / 3));
            let part = String::from_utf8_lossy(&line[from..line.len().min(from + LINE_BYTES)]);
            format!("[cut from a line of {} bytes, at byte {from}] {}", line.len(), part.trim_matches('\u{fffd}'))
        };
        let text = text.replace('\0', "␀");
        self.add(&format!("{}{mark}{}{text}", self.name, number.unwrap_or_default()), is_hit)
    }
}

impl Sink for Page<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let (bytes, number) = (found.bytes(), found.line_number());
        if self.input.only_matching == Some(true) {
            let matcher = self.matcher;
            matcher.find_iter(bytes, |part| self.add_line(number, &bytes[part], true)).map_err(io::Error::from)?;
            return Ok(!self.more);
        }
        Ok(diff::lines(bytes).zip(0..).all(|(line, n)| self.add_line(number.map(|first| first + n), line, true)))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.add_line(context.line_number(), context.bytes(), false))
    }
}
