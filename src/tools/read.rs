use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read as _, Seek};

use anyhow::{Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, convert, encoding, file, picture};
use crate::lock::lock;
use crate::protocol::Preview;
use crate::store::SHOWN_BYTES;
use crate::{paths, text};

const LINE_BYTES: usize = 4000;
/// Leaves room for the notes.
const PAGE_BYTES: usize = SHOWN_BYTES - 500;

pub struct Read;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    /// Absolute, or relative to the working directory
    file_path: String,
    /// The first line to read, from 1
    offset: Option<usize>,
    /// How many lines to read
    limit: Option<usize>,
    /// Of a PDF, such as 3-7
    pages: Option<String>,
}

impl Tool for Read {
    type Input = Input;

    fn name(&self) -> &str {
        "Read"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/read.md")
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn subject(&self, input: &Input, cx: &Context) -> Option<String> {
        Some(
            cx.label(&input.file_path)
                + &input.offset.filter(|line| *line > 1).map(|line| format!(":{line}")).unwrap_or_default(),
        )
    }

    fn access(&self, input: &Input, cx: &Context) -> Access {
        Access::Read(cx.path(&input.file_path))
    }

    async fn preview(&self, input: &Input, cx: &Context) -> Result<Preview> {
        file::open(&cx.path(&input.file_path), cx).map(|_| Preview::Input)
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        match cx.blocking(input, read).await? {
            Content::Done(outcome) => Ok(*outcome),
            Content::Pdf(file) => convert::pdf(file, input.pages.as_deref(), &cx.label(&input.file_path), cx).await,
        }
    }
}

enum Content {
    Done(Box<Outcome>),
    Pdf(std::fs::File),
}

fn read(input: &Input, cx: &Context) -> Result<Content> {
    let path = paths::resolve(&cx.path(&input.file_path));
    let name = cx.show(&path);
    let mut file = file::open(&path, cx)?;
    let size = file.metadata()?.len();
    let mut start = Vec::new();
    (&file).take(8192).read_to_end(&mut start)?;
    file.rewind()?;
    if let Some(format) = picture::format(&start) {
        return Ok(Content::Done(picture::read(file, format, &name)?.into()));
    }
    if start.starts_with(convert::PDF_MAGIC) {
        return Ok(Content::Pdf(file));
    }
    let is_text = !encoding::is_binary(&start)
        && (encoding_rs::Encoding::for_bom(&start).is_some() || encoding::detect_utf16(&start).is_none());
    ensure!(is_text, "{name} is a binary file of {}. Read shows only text, images and PDFs.", text::size(size));

    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut lines = Lines {
        reader: BufReader::with_capacity(1 << 16, Hashed(decoded, blake3::Hasher::new())),
        count: 0,
        has_invalid_utf8: false,
        cx,
    };
    let first = input.offset.unwrap_or(1).max(1) - 1;
    lines.skip(first)?;
    let limit = input.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    let (mut page, mut shown, mut any_cut) = (String::new(), 0, false);
    while shown < limit
        && let Some((line, left_out)) = lines.next(if limit == 1 { PAGE_BYTES / 3 * 2 } else { LINE_BYTES })?
    {
        if shown > 0 && page.len() + line.len() > PAGE_BYTES {
            break;
        }
        shown += 1;
        any_cut |= left_out > 0;
        let note = if left_out > 0 {
            format!("… [line cut: {left_out} more bytes; limit 1 shows more, and Grep can search it]")
        } else {
            String::new()
        };
        let _ = writeln!(page, "{}\t{line}{note}", first + shown);
    }

    // A file too large to change is not worth reading to its end for the count.
    let whole = size <= file::MAX_EDIT_BYTES;
    lines.skip(if whole { usize::MAX } else { 1 })?;
    let (total, end) = (lines.count, first + shown);
    let has_invalid_utf8 = lines.has_invalid_utf8;
    ensure!(shown > 0 || total == 0, "{name} has only {}.", text::count(total, "line"));
    if whole {
        let hash = lines.reader.into_inner().1.finalize();
        lock(&cx.session.seen).read(&path, hash, first..if any_cut { first } else { end }, total);
    }
    if has_invalid_utf8 {
        page += "[The file is not valid UTF-8. \u{fffd} stands for bytes that are not shown; Grep decodes them.]\n";
    }
    if total == 0 {
        page = "The file is empty.".into();
    } else if end < total {
        let of = if whole { format!(" of {total}") } else { String::new() };
        let _ = write!(page, "[Lines {} to {end}{of}. Continue with offset {}.]", first + 1, end + 1);
    }
    Ok(Content::Done(Outcome::new(page, text::count(shown, "line")).into()))
}

struct Hashed<R>(R, blake3::Hasher);

impl<R: io::Read> io::Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.update(&buffer[..read]);
        Ok(read)
    }
}

/// Reads lines of any length in bounded memory.
struct Lines<'a, R> {
    reader: BufReader<R>,
    count: usize,
    /// Whether a line that `next` returned had bytes replaced.
    has_invalid_utf8: bool,
    cx: &'a Context,
}

impl<R: io::Read> Lines<'_, R> {
    fn skip(&mut self, lines: usize) -> Result<()> {
        for skipped in 0..lines {
            ensure!(skipped % 4096 != 0 || !self.cx.cancel.is_cancelled(), "Interrupted.");
            if self.reader.skip_until(b'\n')? == 0 {
                break;
            }
            self.count += 1;
        }
        Ok(())
    }

    /// The start of the next line, and how many bytes of it are left out.
    fn next(&mut self, most_bytes: usize) -> Result<Option<(String, usize)>> {
        let mut line = Vec::new();
        if (&mut self.reader).take(most_bytes as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        self.count += 1;
        let mut left_out = 0;
        if !line.ends_with(b"\n") {
            // The last line of a file may have no line break to subtract.
            let has_more = self.reader.fill_buf()?.first().is_some_and(|next| *next != b'\n');
            left_out = self.reader.skip_until(b'\n')?.saturating_sub(1).max(usize::from(has_more));
        }
        self.has_invalid_utf8 |= std::str::from_utf8(&line).is_err_and(|error| error.error_len().is_some());
        let line = String::from_utf8_lossy(&line);
        let line = if left_out > 0 { line.trim_end_matches('\u{fffd}') } else { line.trim_end_matches('\n') };
        Ok(Some((line.strip_suffix('\r').unwrap_or(line).into(), left_out)))
    }
}
