//! Scrollable text: some lines in memory, then perhaps an output of any size that is read as it comes into view.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ansi_to_tui::IntoText;
use ratatui::text::Span;
use regex::Regex;

use super::scroll::{Content, Rows};
use super::theme;
use super::wrap::Para;
use crate::text;

const CHUNK: u64 = 8 << 10;
/// How far a chunk's edge moves to reach the end of a line.
const LINE_SEARCH: usize = 4 << 10;
const CACHED: usize = 256;

#[derive(Default)]
pub struct Document {
    pub paras: Vec<Para>,
    pub body: Body,
    look: Look,
    /// Recent items with the width that they were laid out for.
    cache: Vec<((usize, usize), Rows)>,
}

#[derive(Clone, Default)]
pub struct Look {
    /// Its matches are marked.
    pub marks: Option<Regex>,
    /// Leaves each line one row, however long.
    pub unwrapped: bool,
}

/// An output. It has the same chunks in memory as in a file, so a place in it holds when it outgrows its record.
pub enum Body {
    Text(String),
    File(File, u64),
}

impl Default for Body {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

/// A program's output, with its colours and without its other control codes.
pub fn output(raw: &str) -> Vec<Para> {
    let clean = text::keep_colours(raw);
    let clean = clean.strip_suffix('\n').unwrap_or(&clean);
    match clean.contains('\x1b').then(|| clean.into_text().ok()).flatten() {
        Some(coloured) => {
            let own = |span: Span<'_>| Span::styled(text::plain(&span.content), span.style.not_hidden());
            coloured.lines.into_iter().map(|line| Para::new(line.spans.into_iter().map(own).collect())).collect()
        }
        None => text::plain(clean).split('\n').map(|line| Para::styled(line, theme::PLAIN)).collect(),
    }
}

impl Body {
    pub fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let size = file.metadata().ok()?.len();
        Some(Self::File(file, size))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Text(text) => text.len() as u64,
            Self::File(_, size) => *size,
        }
    }

    fn count(&self) -> usize {
        self.size().div_ceil(CHUNK) as usize
    }

    fn chunk(&self, index: usize) -> Option<String> {
        let start = index as u64 * CHUNK;
        let mut bytes =
            vec![0; usize::try_from(self.size().checked_sub(start)?).ok()?.min(CHUNK as usize + LINE_SEARCH)];
        match self {
            Self::Text(text) => {
                bytes.iter_mut().zip(&text.as_bytes()[start as usize..]).for_each(|(to, from)| *to = *from)
            }
            Self::File(file, _) => file.read_exact_at(&mut bytes, start).ok()?,
        }
        // Neighbours look at the same bytes for the edge between them, and so agree on it.
        let edge = |from: usize| {
            let ahead = bytes.get(from..).unwrap_or_default().iter().take(LINE_SEARCH);
            let in_character = ahead.clone().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count();
            (from + ahead.clone().position(|byte| *byte == b'\n').map_or(in_character, |at| at + 1)).min(bytes.len())
        };
        let own = &bytes[if index == 0 { 0 } else { edge(0) }..edge(CHUNK as usize)];
        Some(encoding_rs::UTF_8.decode_without_bom_handling(own).0.into_owned())
    }

    pub fn into_chunks(self) -> impl Iterator<Item = String> + Send {
        (0..self.count()).filter_map(move |index| self.chunk(index))
    }
}

impl Document {
    pub fn new(paras: Vec<Para>) -> Self {
        Self { paras, ..Self::default() }
    }

    pub fn set_look(&mut self, look: Look) {
        self.look = look;
        self.cache.clear();
    }

    /// Whether the item has a match, without laying it out.
    pub fn has_mark(&self, item: usize) -> bool {
        let text = self
            .paras
            .get(item)
            .map(Para::text)
            .or_else(|| self.body.chunk(item - self.paras.len()))
            .unwrap_or_default();
        let text = if memchr::memchr(0x1b, text.as_bytes()).is_some() { text::plain(&text) } else { text };
        self.look.marks.as_ref().is_some_and(|marks| marks.is_match(&text))
    }
}

impl Content for Document {
    fn count(&self) -> usize {
        self.paras.len() + self.body.count()
    }

    fn rows(&mut self, item: usize, width: usize) -> Rows {
        if let Some((_, rows)) = self.cache.iter().find(|(key, _)| *key == (item, width)) {
            return rows.clone();
        }
        let paras = match self.paras.get(item) {
            Some(para) => vec![para.clone()],
            None => self
                .body
                .chunk(item - self.paras.len())
                .filter(|chunk| !chunk.is_empty())
                .map(|chunk| output(&chunk))
                .unwrap_or_default(),
        };
        let lay_out = |mut para: Para| {
            if let Some(marks) = &self.look.marks {
                para.mark(marks);
            }
            para.wrap(if self.look.unwrapped { usize::MAX } else { width })
        };
        let rows: Rows = paras.into_iter().flat_map(lay_out).collect();
        if self.cache.len() >= if item < self.paras.len() { CACHED } else { 16 } {
            self.cache.clear();
        }
        self.cache.push(((item, width), rows.clone()));
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_add_up_to_the_output() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let whole = (0..3000).map(|n| format!("line {n} €\n")).collect::<String>() + &"€".repeat(20_000);
        std::fs::write(&file, &whole).unwrap();
        let chunks: Vec<_> = Body::open(file.path()).unwrap().into_chunks().collect();
        assert_eq!(chunks.concat(), whole);
        assert!(chunks[0].ends_with('\n'));
        assert!(Body::Text(whole).into_chunks().eq(chunks));
    }
}
