//! One call's output: all of it on disk, only its start and end in memory.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use super::open_private;
use crate::text;

/// The most that the model is shown of one output.
pub const SHOWN_BYTES: usize = 30_000;
const HALF: usize = SHOWN_BYTES / 2;

pub struct Output {
    path: PathBuf,
    /// Opened by `spill`. An error ends the storing, not the call.
    file: Option<io::Result<File>>,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
    cap: u64,
    is_lasting: bool,
}

impl Output {
    /// Past `cap`, only its end is added to the file.
    pub fn new(path: PathBuf, cap: u64) -> Self {
        Self { path, file: None, head: Vec::new(), tail: Vec::new(), total: 0, cap, is_lasting: false }
    }

    /// One of which only the start and the end outlast the call.
    pub fn fleeting(path: PathBuf) -> Self {
        Self::new(path, 0)
    }

    /// Its file exists from now on, however short it stays.
    #[must_use]
    pub fn lasting(mut self) -> Self {
        self.spill();
        Self { is_lasting: true, ..self }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.head.len() + bytes.len() > SHOWN_BYTES {
            self.spill();
        }
        let room = usize::try_from(self.cap.saturating_sub(self.total)).unwrap_or(usize::MAX);
        self.store(&bytes[..bytes.len().min(room)]);
        self.total += bytes.len() as u64;
        self.head.extend_from_slice(&bytes[..bytes.len().min(SHOWN_BYTES - self.head.len())]);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(HALF)..]);
        self.tail.drain(..self.tail.len().saturating_sub(HALF));
    }

    /// Stores it from now on. For a short output, that is only so that a crash cannot lose it.
    pub fn spill(&mut self) {
        self.file.get_or_insert_with(|| {
            // A call that runs a second time has the same path.
            let _ = std::fs::remove_file(&self.path);
            open_private(&self.path).and_then(|mut file| file.write_all(&self.head).map(|()| file))
        });
    }

    fn store(&mut self, bytes: &[u8]) {
        if let Some(Ok(file)) = &mut self.file
            && let Err(error) = file.write_all(bytes)
        {
            self.file = Some(Err(error));
        }
    }

    /// Adds text on a line of its own.
    pub fn push_line(&mut self, text: &str) {
        if !text.is_empty() && self.tail.last().is_some_and(|last| *last != b'\n') {
            self.push(b"\n");
        }
        self.push(text.as_bytes());
    }

    /// The latest output, from the start of a line.
    pub fn tail(&self) -> String {
        let whole = self.total <= SHOWN_BYTES as u64;
        String::from_utf8_lossy(if whole { &self.head } else { from_line_start(&self.tail) }).into_owned()
    }

    /// Where all of it so far is, once that is more than `tail` gives.
    pub fn file(&self) -> Option<PathBuf> {
        (self.total > SHOWN_BYTES as u64 && self.cap > 0 && matches!(self.file, Some(Ok(_)))).then(|| self.path.clone())
    }

    /// What the model is shown, and the file with the whole output if that is more.
    pub fn finish(&mut self) -> (String, Option<PathBuf>) {
        if self.total <= SHOWN_BYTES as u64 && self.file.take().is_some() {
            if self.is_lasting {
                return (String::from_utf8_lossy(&self.head).into_owned(), Some(self.path.clone()));
            }
            let _ = std::fs::remove_file(&self.path);
        }
        let beyond = self.total.saturating_sub(self.cap);
        let end = self.tail[self.tail.len() - beyond.min(self.tail.len() as u64) as usize..].to_vec();
        let lost = beyond - end.len() as u64;
        if lost > 0 {
            self.store(format!("\n[{} were not stored]\n", text::size(lost)).as_bytes());
        }
        self.store(&end);
        let (rest, file) = match self.file.take() {
            None => return (String::from_utf8_lossy(&self.head).into_owned(), None),
            Some(Err(error)) => {
                // The part that was written would pass for the whole, and its room is better left to the transcript.
                let _ = std::fs::remove_file(&self.path);
                (format!("They could not be stored: {error}"), None)
            }
            Some(Ok(_)) if self.cap == 0 => ("They are not kept".into(), None),
            Some(Ok(_)) => {
                let stored = if lost > 0 { format!("The first {} are", text::size(self.cap)) } else { "All is".into() };
                (format!("{stored} in {}; use Read or Grep on it", self.path.display()), Some(self.path.clone()))
            }
        };
        let (head, tail) = (to_line_end(&self.head[..HALF]), from_line_start(&self.tail));
        let left_out = self.total - (head.len() + tail.len()) as u64;
        let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
        (format!("{head}\n[{left_out} bytes left out. {rest}.]\n{tail}"), file)
    }
}

/// How far a cut moves to reach the end of a line.
const LINE_SEARCH: usize = 500;

fn from_line_start(bytes: &[u8]) -> &[u8] {
    let line = bytes.iter().take(LINE_SEARCH).position(|&byte| byte == b'\n').map(|at| at + 1);
    &bytes[line.unwrap_or_else(|| bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count())..]
}

fn to_line_end(bytes: &[u8]) -> &[u8] {
    let line = bytes.iter().rev().take(LINE_SEARCH).position(|&byte| byte == b'\n').map(|back| back + 1);
    let half_character = || bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    &bytes[..bytes.len() - line.unwrap_or_else(half_character)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_whole_and_the_cuts_fall_between_characters() {
        let dir = tempfile::tempdir().unwrap();
        let whole = format!("a{}", "€".repeat(40_000));
        for piece in [1, 7_001, 200_000] {
            let mut output = Output::new(dir.path().join(piece.to_string()), u64::MAX);
            whole.as_bytes().chunks(piece).for_each(|bytes| output.push(bytes));
            let (shown, file) = output.finish();
            assert!(shown.len() < SHOWN_BYTES + 300 && !shown.contains('\u{fffd}'));
            assert_eq!(std::fs::read_to_string(file.unwrap()).unwrap(), whole);
        }
    }

    #[test]
    fn past_the_cap_only_the_end_is_added() {
        let dir = tempfile::tempdir().unwrap();
        let mut output = Output::new(dir.path().join("out"), 100_000);
        (0..100_000).for_each(|n| output.push(format!("{n:09}\n").as_bytes()));
        let stored = std::fs::read_to_string(output.finish().1.unwrap()).unwrap();
        assert!(stored.len() < 116_000 && stored.ends_with("000099999\n"));
        assert!(stored.contains("000009999\n\n[885.0 KB were not stored]\n000098500\n"));
    }
}
