//! Output as a person reads it: a colour that changes in the middle of a phrase must not hide that from a search.

use std::io::{self, Read};

const ESCAPE: u8 = 0x1b;

/// Leaves out control sequences, also those that a read cuts in two. Every line keeps its number.
pub struct Colourless<R> {
    inner: R,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Text,
    AfterEscape,
    InSequence,
}

impl<R> Colourless<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, state: State::Text }
    }

    /// Moves what stays to the front, and returns its length.
    fn strip(&mut self, bytes: &mut [u8]) -> usize {
        let (mut kept, mut at) = (0, 0);
        while at < bytes.len() {
            (self.state, at) = match (self.state, bytes[at]) {
                (State::Text, ESCAPE) => (State::AfterEscape, at + 1),
                (State::Text, _) => {
                    let end = memchr::memchr(ESCAPE, &bytes[at..]).map_or(bytes.len(), |length| at + length);
                    if kept < at {
                        bytes.copy_within(at..end, kept);
                    }
                    kept += end - at;
                    (State::Text, end)
                }
                (State::AfterEscape, b'[' | b'(') | (State::InSequence, b' '..=b'?') => (State::InSequence, at + 1),
                (State::InSequence, b'@'..=b'~') => (State::Text, at + 1),
                _ => (State::Text, at),
            };
        }
        kept
    }
}

impl<R: Read> Read for Colourless<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.inner.read(buffer)?;
            let kept = self.strip(&mut buffer[..read]);
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_go_wherever_a_read_ends_and_lines_stay() {
        let coloured = b"\x1b[1;31merror\x1b(B\x1b[m\x1b[K[E1]\x1b[3\n\x1b\nok";
        for cut in 0..coloured.len() {
            let read = io::read_to_string(Colourless::new(coloured[..cut].chain(&coloured[cut..]))).unwrap();
            assert_eq!(read, "error[E1]\n\nok");
        }
    }
}
