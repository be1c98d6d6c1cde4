//! Searching the calls of saved conversations and their whole outputs, latest first, on all cores.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch, sinks};
use memchr::memmem;
use regex::bytes::Regex;
use tokio_util::sync::CancellationToken;

use super::colourless::Colourless;
use super::read::{self, Block};
use super::{OUTPUTS, parallel, prefilter};
use crate::protocol::{Call, Entry, Found, FoundLine, PastCall, Query};

/// Of a longer line, only this much around the match is given.
const LINE_BYTES: usize = 1000;
const BATCH_LINES: usize = 1024;
/// An output this large is worth handing to another thread.
const LARGE_BYTES: u64 = 4 << 20;
static COLOUR: LazyLock<memmem::Finder<'static>> = LazyLock::new(|| memmem::Finder::new(br"\u001b"));
const OUTPUT_FILE: &[u8] = br#""output_file":""#;

pub struct Search {
    query: Query,
    /// None finds every call.
    matcher: Option<RegexMatcher>,
    /// Passes over the steps that cannot match, undecoded.
    prefilter: Option<Regex>,
    cancel: CancellationToken,
}

enum Job {
    Done(Vec<Found>),
    /// Its output is a large file.
    File(Arc<PastCall>, File),
}

/// What one thread searches with. Shared, they would contend for the engines' caches.
struct Hands<'a> {
    search: &'a Search,
    matcher: Option<RegexMatcher>,
    prefilter: Option<Regex>,
    searcher: Searcher,
}

impl Search {
    pub fn new(query: Query, cancel: CancellationToken) -> Result<Self> {
        let pattern = Some(&query.pattern).filter(|pattern| !pattern.is_empty());
        let build = |pattern: &String| {
            regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern).map_err(|error| error.to_string())?;
            let mut builder = RegexMatcherBuilder::new();
            builder
                .multi_line(true)
                .crlf(true)
                .line_terminator(Some(b'\n'))
                .build(pattern)
                .map_err(|error| error.to_string())
        };
        let unusable = |why: String| {
            anyhow!(
                "That is not a usable regular expression: {}",
                why.lines().last().unwrap_or_default().trim_start_matches("error: ")
            )
        };
        let matcher = pattern.map(build).transpose().map_err(unusable)?;
        Ok(Self { matcher, prefilter: pattern.and_then(|pattern| prefilter::for_json(pattern)), query, cancel })
    }

    /// Finds the steps in which the person answered a question.
    pub fn for_answers(cancel: CancellationToken) -> Self {
        Self { query: Query::default(), matcher: None, prefilter: Regex::new(r#""by":"person"#).ok(), cancel }
    }

    /// `read` gets each call once, also where forks share it. The search ends when it returns.
    pub fn run<R>(&self, dirs: &[PathBuf], read: impl FnOnce(&mut dyn Iterator<Item = Found>) -> R) -> R {
        let blocks = dirs.iter().flat_map(|dir| {
            let has_files = self.matcher.is_some() && dir.join(OUTPUTS).exists();
            read::blocks(dir).into_iter().flatten().rev().map(move |block| (block, has_files))
        });
        let blocks = blocks.take_while(|_| !self.cancel.is_cancelled());
        let start =
            |(block, has_files): (Block, bool), (hands, buffer): &mut (Hands<'_>, Vec<u8>), jobs: &SyncSender<Job>| {
                block
                    .read(buffer)
                    .ok()
                    .and_then(|(offset, steps)| hands.search_steps(&block, offset, steps, has_files, jobs));
            };
        let finish = |job, hands: &mut Hands<'_>, found: &SyncSender<Vec<Found>>| match job {
            Job::Done(done) => drop(found.send(done)),
            Job::File(call, file) => {
                hands.search_output(&call, Interruptible(file, &self.cancel), |one| found.send(vec![one]).is_ok())
            }
        };
        let mut owners = HashMap::new();
        let is_first = |found: &Found| {
            let key = (found.call.record.time, found.call.record.id);
            dirs.len() == 1 || *owners.entry(key).or_insert_with(|| found.call.dir.clone()) == found.call.dir
        };
        parallel::in_order(
            blocks,
            || (self.hands(), Vec::new()),
            start,
            |jobs| {
                parallel::in_order(
                    jobs,
                    || self.hands(),
                    finish,
                    |found| {
                        let outcome = read(&mut found.flatten().filter(is_first));
                        self.cancel.cancel();
                        outcome
                    },
                )
            },
        )
    }

    fn hands(&self) -> Hands<'_> {
        let (mut builder, context) = (SearcherBuilder::new(), self.query.context);
        builder.before_context(context).after_context(context).bom_sniffing(false);
        let searcher = builder.max_matches(self.query.most_per_call.map(|most| most as u64)).build();
        Hands { search: self, matcher: self.matcher.clone(), prefilter: self.prefilter.clone(), searcher }
    }

    fn admits(&self, past: &PastCall) -> bool {
        let (Query { tool, file, endings, .. }, call) = (&self.query, &past.call);
        let is_tool = |wanted: &String| {
            let (name, wanted) = (call.tool.to_lowercase(), wanted.to_lowercase());
            name == wanted || format!("__{name}__").contains(&format!("__{wanted}__"))
        };
        let names_file = |wanted: &String| {
            let paths = ["file_path", "path", "command"].into_iter().filter_map(|field| call.input[field].as_str());
            let changed = past.result().changes.iter().flat_map(|changes| &changes.files).map(|file| &*file.path);
            paths.chain(changed).chain([&*call.subject]).any(|text| text.contains(wanted.trim_start_matches("./")))
        };
        tool.as_ref().is_none_or(is_tool)
            && file.as_ref().is_none_or(names_file)
            && (endings.is_empty() || endings.contains(&past.result().ending))
    }
}

impl Hands<'_> {
    fn search_steps(
        &mut self,
        block: &Block,
        offset: u64,
        bytes: &[u8],
        has_files: bool,
        jobs: &SyncSender<Job>,
    ) -> Option<()> {
        // Where a match may be, in the record itself or in the files that it names. Colours can hide one from the prefilter.
        let mut suspects = Suspects { bytes, edges: Vec::new(), steps: BTreeMap::new() };
        suspects.mark(true, |rest| {
            self.prefilter
                .as_ref()
                .map_or(Some(0), |prefilter| prefilter.shortest_match(rest).map(|end| end.saturating_sub(1)))
        });
        if self.matcher.is_some() {
            suspects.mark(true, |rest| COLOUR.find(rest));
        }
        if has_files {
            suspects.mark(false, |rest| memmem::find(rest, OUTPUT_FILE));
        }
        let (search, mut done) = (self.search, Vec::new());
        for (start, (end, in_record)) in suspects.steps.into_iter().rev().take_while(|_| !search.cancel.is_cancelled())
        {
            let step = &bytes[start..end];
            if !in_record && !self.may_name_a_match(step, block) {
                continue;
            }
            let calls = calls(step, block, offset + start as u64);
            for call in calls.into_iter().rev().filter(|call| search.admits(call)).map(Arc::new) {
                let file = call
                    .result()
                    .output_file
                    .as_ref()
                    .filter(|_| self.matcher.is_some())
                    .and_then(|file| File::open(file).ok());
                let give = |found| {
                    done.push(found);
                    done.len() < 16 || jobs.send(Job::Done(std::mem::take(&mut done))).is_ok()
                };
                match file {
                    Some(file) if is_large(&file) => {
                        jobs.send(Job::Done(std::mem::take(&mut done))).ok()?;
                        jobs.send(Job::File(call, file)).ok()?;
                    }
                    Some(file) => self.search_output(&call, file, give),
                    None => self.search_output(&call, body(&call).as_bytes(), give),
                }
            }
        }
        if done.is_empty() { Some(()) } else { jobs.send(Job::Done(done)).ok() }
    }

    /// Decoding a step takes longer than searching the small files that it names, unless a filter spares those.
    fn may_name_a_match(&mut self, step: &[u8], block: &Block) -> bool {
        let Query { tool, file, endings, .. } = &self.search.query;
        let is_filtered = tool.is_some() || file.is_some() || !endings.is_empty();
        let mut has_match = |rest: &[u8]| {
            let path: String = serde_json::Deserializer::from_slice(rest).into_iter().next()?.ok()?;
            let file = File::open(block.source.dir.join(OUTPUTS).join(Path::new(&path).file_name()?)).ok()?;
            let mut found = is_filtered || is_large(&file);
            if !found {
                let stop = sinks::Bytes(|_, _| {
                    found = true;
                    Ok(false)
                });
                self.searcher.search_reader(self.matcher.as_ref()?, Colourless::new(&file), stop).ok()?;
            }
            Some(found)
        };
        memmem::find_iter(step, OUTPUT_FILE).any(|at| has_match(&step[at + OUTPUT_FILE.len() - 1..]) == Some(true))
    }

    fn search_output(&mut self, call: &Arc<PastCall>, output: impl Read, mut give: impl FnMut(Found) -> bool) {
        let mut give = |lines| give(Found { call: call.clone(), lines });
        let Some(matcher) = &self.matcher else {
            give(Vec::new());
            return;
        };
        let mut sink = Lines { matcher, lines: Vec::new(), matches: 0, give: &mut give };
        let _ = self.searcher.search_reader(matcher, Colourless::new(output), &mut sink);
        let Lines { lines, matches, .. } = sink;
        let subject_matches = || call.call.subject.lines().any(|line| matcher.is_match(line.as_bytes()) == Ok(true));
        if !lines.is_empty() || (matches == 0 && subject_matches()) {
            give(lines);
        }
    }
}

/// The steps of a block that are worth a closer look. Most blocks have none, and are never split into steps.
struct Suspects<'a> {
    bytes: &'a [u8],
    edges: Vec<usize>,
    /// By start: the end, and whether the record itself may match.
    steps: BTreeMap<usize, (usize, bool)>,
}

impl Suspects<'_> {
    fn mark(&mut self, in_record: bool, find: impl Fn(&[u8]) -> Option<usize>) {
        let mut from = 0;
        while let Some(at) = self.bytes.get(from..).filter(|rest| !rest.is_empty()).and_then(&find).map(|at| from + at)
        {
            if self.edges.is_empty() {
                self.edges = [0].into_iter().chain(read::step_starts(self.bytes)).chain([self.bytes.len()]).collect();
            }
            let next = self.edges.partition_point(|edge| *edge <= at);
            from = self.edges[next];
            self.steps.entry(self.edges[next - 1]).or_insert((from, in_record));
        }
    }
}

fn is_large(file: &File) -> bool {
    file.metadata().is_ok_and(|file| file.len() >= LARGE_BYTES)
}

/// The finished calls of one step, in the order in which they ended.
fn calls(step: &[u8], block: &Block, offset: u64) -> Vec<PastCall> {
    let (mut asked, mut decisions, mut calls) = (HashMap::new(), HashMap::new(), Vec::new());
    for record in read::records(step, &block.source.dir).filter_map(|(.., record)| record).map(Arc::new) {
        let (call, decided) = match &record.entry {
            Entry::Reply(reply) => {
                asked.extend(reply.calls().map(|call| (call.id.clone(), call.clone())));
                continue;
            }
            Entry::Decision(decision) => {
                decisions.insert(decision.call.clone(), record.clone());
                continue;
            }
            Entry::Result(result) => {
                let decided = decisions.remove(&result.call);
                let rewritten =
                    decided.as_ref().and_then(|record| record.entry.decision()?.rewritten.as_deref().cloned());
                (rewritten.or_else(|| asked.remove(&result.call)).unwrap_or_else(|| Call::lost(&result.call)), decided)
            }
            Entry::Aside { call, .. } => (Call::clone(call), None),
            _ => continue,
        };
        calls.push(PastCall { dir: block.source.dir.clone(), offset, call, decided, record });
    }
    calls
}

/// What the record itself holds of the output. For an edit that includes the lines of its diff.
fn body(call: &PastCall) -> std::borrow::Cow<'_, str> {
    let result = call.result();
    let Some(diff) = &result.diff else { return result.text.as_str().into() };
    let lines = diff.hunks.iter().flatten().map(|line| line.text.trim_end_matches('\n'));
    std::iter::once(&*result.text).chain(lines).collect::<Vec<_>>().join("\n").into()
}

struct Interruptible<'a>(File, &'a CancellationToken);

impl Read for Interruptible<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Ok(0) } else { self.0.read(buffer) }
    }
}

struct Lines<'a, F> {
    matcher: &'a RegexMatcher,
    lines: Vec<FoundLine>,
    matches: usize,
    give: F,
}

impl<F: FnMut(Vec<FoundLine>) -> bool> Lines<'_, F> {
    fn add(&mut self, number: Option<u64>, line: &[u8], is_match: bool) -> bool {
        let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
        let found =
            is_match.then(|| self.matcher.find(line).ok().flatten().map_or(0..0, |found| found.start()..found.end()));
        let (start, end) = found.as_ref().map_or((0, 0), |found| (found.start, found.end));
        let from = if line.len() > LINE_BYTES { start.saturating_sub(LINE_BYTES / 4) } else { 0 };
        let to = line.len().min(from + LINE_BYTES);
        let part = |from: usize, upto: usize| String::from_utf8_lossy(&line[from.min(to)..upto.min(to)]);
        let mut text = if from > 0 {
            format!("…{}", part(from, start).trim_start_matches('\u{fffd}'))
        } else {
            part(0, start).into_owned()
        };
        let before = text.len();
        text += &part(start, end);
        let matched = found.map(|_| before..text.len());
        text += &part(end, to);
        text.extend((to < line.len()).then_some('…'));
        self.lines.push(FoundLine { number: number.unwrap_or_default(), text, matched });
        self.matches += usize::from(is_match);
        // The first match goes at once, since the next may be far off.
        let is_due = self.lines.len() >= BATCH_LINES || (is_match && self.matches == 1);
        !is_due || (self.give)(std::mem::take(&mut self.lines))
    }
}

impl<F: FnMut(Vec<FoundLine>) -> bool> Sink for Lines<'_, F> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.add(found.line_number(), found.bytes(), true))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.add(context.line_number(), context.bytes(), false))
    }
}
