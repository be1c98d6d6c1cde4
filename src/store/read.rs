//! Reading transcripts, in blocks that can be read apart and in any order. A damaged line costs only itself.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context as _, Result, ensure};
use memchr::memmem::Finder;
use serde::Deserialize;

use super::{OUTPUTS, TRANSCRIPT, parallel};
use crate::protocol::{Archive, Entry, FORMAT_VERSION, Location, Record};

const BLOCK_BYTES: u64 = 512 << 10;
/// On AMD processors the kernel copies four times slower unless source and target are aligned alike.
const ALIGNMENT: usize = 64;
/// No record has more than this before its type.
const HEADER_BYTES: usize = 200;
const TYPE: &str = r#","type":""#;

static MAIN: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br#","agent":"main","#));
static REPLY: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(br#"Z","type":"reply","#));

/// A transcript that is open for reading. It stays readable if its folder is moved or removed.
#[derive(Debug)]
pub struct Source {
    pub dir: Arc<PathBuf>,
    file: File,
}

impl Source {
    pub(super) fn open(dir: &Path) -> io::Result<Arc<Self>> {
        Ok(Self { file: File::open(dir.join(TRANSCRIPT))?, dir: dir.to_owned().into() }.into())
    }

    pub(super) fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.file.metadata()?.len() as usize];
        self.file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    }
}

impl Archive for Source {
    fn record(&self, bytes: Range<u64>) -> Option<Record> {
        let mut line = vec![0; (bytes.end - bytes.start) as usize];
        self.file.read_exact_at(&mut line, bytes.start).ok()?;
        parse(line.trim_ascii()).map(|record| relocate(record, &self.dir))
    }
}

/// Some whole steps. A step is a reply and all up to the next one, so it holds its calls' results and its subagents.
#[derive(Clone)]
pub struct Block {
    pub source: Arc<Source>,
    /// It has the steps that start in the `BLOCK_BYTES` from here.
    from: u64,
    size: u64,
}

/// Oldest first.
pub fn blocks(dir: &Path) -> io::Result<impl DoubleEndedIterator<Item = Block> + use<>> {
    let source = Source::open(dir)?;
    let size = source.file.metadata()?.len();
    Ok((0..size.div_ceil(BLOCK_BYTES)).map(move |n| Block { source: source.clone(), from: n * BLOCK_BYTES, size }))
}

/// Where each line that holds a reply of the main agent starts, but for one at the very start.
pub fn step_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    REPLY.find_iter(bytes).filter_map(|at| {
        let from = at.saturating_sub(HEADER_BYTES);
        let start = from + memchr::memrchr(b'\n', &bytes[from..at])? + 1;
        MAIN.find(&bytes[start..at]).map(|_| start)
    })
}

impl Block {
    /// Returns its steps and their place in the file.
    pub fn read<'a>(&self, buffer: &'a mut Vec<u8>) -> io::Result<(u64, &'a [u8])> {
        // The byte before tells whether a line starts at `from`.
        let origin = self.from.saturating_sub(1);
        let (own, left) = ((self.from + BLOCK_BYTES - origin) as usize, (self.size - origin) as usize);
        let mut size = left.min(own + (16 << 10));
        buffer.resize(buffer.len().max(size + ALIGNMENT), 0);
        let pad = (origin as usize).wrapping_sub(buffer.as_ptr().addr()) % ALIGNMENT;
        self.source.file.read_exact_at(&mut buffer[pad..][..size], origin)?;
        let first = if self.from == 0 { Some(0) } else { step_starts(&buffer[pad..][..size]).next() };
        let Some(first) = first.filter(|first| *first < own) else { return Ok((origin, &[])) };
        let end = loop {
            let next = buffer[pad..][..size].get(own - 1..).and_then(|rest| step_starts(rest).next());
            if next.is_some() || size == left {
                break next.map_or(size, |next| own - 1 + next);
            }
            let more = (size - own).min(left - size);
            buffer.resize(buffer.len().max(pad + size + more), 0);
            self.source.file.read_exact_at(&mut buffer[pad + size..][..more], origin + size as u64)?;
            size += more;
        };
        Ok((origin + first as u64, &buffer[pad..][first..end]))
    }
}

/// Each line's number from 0 and its bytes, with its record or with None if it is damaged. A crash can leave NULs between
/// records.
pub fn records<'a>(bytes: &'a [u8], dir: &'a Path) -> impl Iterator<Item = (usize, Range<usize>, Option<Record>)> + 'a {
    let (mut start, mut line) = (0, 0);
    memchr::memchr2_iter(b'\n', 0, bytes).chain([bytes.len()]).filter_map(move |end| {
        let (range, number, at_nul) = (start..end, line, bytes.get(end) == Some(&0));
        (start, line) = (end + 1, line + usize::from(!at_nul));
        let piece = bytes[range.clone()].trim_ascii();
        (at_nul || !piece.is_empty()).then(|| (number, range, parse(piece).map(|record| relocate(record, dir))))
    })
}

/// serde copies a flattened, tagged value twice, so the types that most of a transcript consists of go round that.
fn parse(line: &[u8]) -> Option<Record> {
    #[derive(Deserialize)]
    struct Header {
        id: u64,
        parent: Option<u64>,
        agent: String,
        time: jiff::Timestamp,
    }
    let line = str::from_utf8(line).ok()?.trim_start_matches('\u{feff}');
    let direct = || {
        let (header, rest) = line.split_at(line[..line.floor_char_boundary(HEADER_BYTES)].find(TYPE)?);
        let entry = match rest[TYPE.len()..].split('"').next()? {
            "reply" => Entry::Reply(serde_json::from_str(line).ok()?),
            "decision" => Entry::Decision(serde_json::from_str(line).ok()?),
            "result" => Entry::Result(serde_json::from_str(line).ok()?),
            _ => return None,
        };
        let Header { id, parent, agent, time } = serde_json::from_str(&[header, "}"].concat()).ok()?;
        Some(Record { id, parent, agent, time, entry, place: None })
    };
    direct().or_else(|| serde_json::from_str(line).ok())
}

/// The conversation may have been forked or moved since its paths were written.
fn relocate(mut record: Record, dir: &Path) -> Record {
    if let Some(result) = record.entry.result_mut() {
        for file in
            result.output_file.iter_mut().chain(result.images.iter_mut().filter_map(|image| image.file.as_mut()))
        {
            *file = dir.join(OUTPUTS).join(file.file_name().unwrap_or_default());
        }
    }
    record
}

#[derive(Default)]
pub struct Contents {
    pub records: Vec<Arc<Record>>,
    /// Line numbers, from 1.
    pub damaged: Vec<usize>,
    lines: usize,
}

impl Contents {
    fn of(block: &Block, buffer: &mut Vec<u8>) -> io::Result<Self> {
        let ((offset, bytes), mut contents) = (block.read(buffer)?, Self::default());
        for (line, range, record) in records(bytes, &block.source.dir) {
            let place = Location {
                archive: block.source.clone(),
                bytes: offset + range.start as u64..offset + range.end as u64,
            };
            match record {
                Some(record) => contents.records.push(Record { place: Some(place), ..record }.into()),
                None if contents.damaged.last() == Some(&(line + 1)) => {}
                None => contents.damaged.push(line + 1),
            }
        }
        contents.lines = memchr::memchr_iter(b'\n', bytes).count();
        Ok(contents)
    }

    /// For the person, if anything is damaged.
    pub fn warning(&self, dir: &Path) -> Option<String> {
        let lines: Vec<_> = self.damaged.iter().take(10).map(usize::to_string).collect();
        let more = if self.damaged.len() > lines.len() { " and more" } else { "" };
        let (path, lines) = (dir.join(TRANSCRIPT), lines.join(", "));
        (!lines.is_empty())
            .then(|| format!("{} is damaged at line {lines}{more}. Every intact record is loaded.", path.display()))
    }
}

pub fn contents(dir: &Path) -> Result<Contents> {
    let gather = |parts: &mut (dyn Iterator<Item = io::Result<Contents>> + Send)| {
        let mut all = Contents::default();
        for part in parts {
            let Contents { mut records, damaged, lines } = part?;
            all.records.append(&mut records);
            all.damaged.extend(damaged.iter().map(|line| all.lines + line));
            all.lines += lines;
        }
        Ok(all)
    };
    let all = blocks(dir).and_then(|blocks| {
        parallel::in_order(
            blocks,
            Vec::new,
            |block, buffer, parts| drop(parts.send(Contents::of(&block, buffer))),
            gather,
        )
    });
    let all = all.with_context(|| format!("Cannot read {}", dir.join(TRANSCRIPT).display()))?;
    let version = super::list::head(dir).map_or(FORMAT_VERSION, |head| head.version);
    ensure!(
        version <= FORMAT_VERSION,
        "{} has format {version}, from a later triptych. Upgrade to open it.",
        dir.display()
    );
    Ok(all)
}

/// The records around a place in the transcript, or else at its end. The cost does not depend on its size.
pub fn peek(dir: &Path, offset: Option<u64>) -> io::Result<Vec<Arc<Record>>> {
    let is_near = |block: &Block| match offset {
        Some(offset) => (block.from / BLOCK_BYTES).abs_diff(offset / BLOCK_BYTES) <= 1,
        None => block.from + 2 * BLOCK_BYTES >= block.size,
    };
    let parts: io::Result<Vec<_>> =
        blocks(dir)?.filter(is_near).map(|block| Ok(Contents::of(&block, &mut Vec::new())?.records)).collect();
    Ok(parts?.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_add_up_to_the_file_wherever_their_edges_fall() {
        let (dir, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
        let line = |kind: &str, size: usize| {
            let header = format!(r#"{{"id":1,"agent":"main","time":"2027-01-02T00:00:00Z","type":"{kind}","text":""#);
            format!("{header}{}\"}}\n", "x".repeat(size - header.len() - 3))
        };
        for edge in [-60, -1, 0, 1] {
            let mut whole = line("prompt", (BLOCK_BYTES.cast_signed() + edge) as usize) + &line("reply", 100);
            for _ in 0..40 {
                whole += &line(["reply", "result"][random.usize(..2)], [100, 30_000, 100, 700_000][random.usize(..4)]);
            }
            std::fs::write(dir.path().join(TRANSCRIPT), &whole).unwrap();
            let (mut buffer, mut joined) = (Vec::new(), Vec::new());
            for block in blocks(dir.path()).unwrap() {
                let (offset, bytes) = block.read(&mut buffer).unwrap();
                assert!(bytes.is_empty() || offset == joined.len() as u64);
                joined.extend_from_slice(bytes);
            }
            assert!(joined == whole.as_bytes());
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let samples = [
            &include_bytes!("../../tests/fixtures/transcript-v1.jsonl")[..],
            include_bytes!("../../tests/fixtures/undo-v1/transcript.jsonl"),
        ];
        let lines: Vec<_> = samples.iter().flat_map(|file| file.split_inclusive(|byte| *byte == b'\n')).collect();
        crate::fuzz::bytes(&lines, |bytes| {
            let last = records(&[bytes, b"\n", lines[1]].concat(), Path::new("/")).last();
            assert!(
                last.is_some_and(|(.., record)| record.is_some())
                    && step_starts(bytes).all(|start| start < bytes.len())
            );
        });
    }
}
