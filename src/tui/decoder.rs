//! Terminal bytes as events. ssh and tmux can split an escape sequence at any byte, so a sequence is parsed only once
//! it is complete.

use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

const ESC: u8 = 0x1b;
const BEL: u8 = 0x07;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
/// An ESC byte with nothing after it for this long is the Esc key.
const ESCAPE_TIMEOUT: Duration = Duration::from_millis(200);
/// A key that follows ESC within this time is Alt with that key. A later one is a key of its own.
const ALT_TIMEOUT: Duration = Duration::from_millis(25);
/// How long an incomplete sequence waits for its next byte.
const SEQUENCE_TIMEOUT: Duration = Duration::from_secs(2);
/// Ends a bracketed paste whose end marker was lost.
const PASTE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Decoder {
    /// Bytes that do not form an event yet.
    buffer: Vec<u8>,
    last_read: Option<Instant>,
    /// The time between the ESC that starts `buffer` and the byte after it, if they came in separate reads.
    escape_gap: Option<Duration>,
    /// The content so far, inside a bracketed paste.
    paste: Option<Vec<u8>>,
    /// When an ESC last timed out, if no byte has arrived since.
    escape_timed_out_at: Option<Instant>,
}

/// What a buffer starts with.
enum Token {
    Incomplete,
    /// A key, mouse report, focus report or paste marker of this length.
    Sequence(usize),
    /// A terminal's reply or malformed input of this length.
    Ignored(usize),
    /// An ESC that starts no sequence: the Esc key, or the prefix of an Alt key.
    Escape,
}

impl Decoder {
    /// When to call `flush` if no more bytes arrive.
    pub fn get_deadline(&self) -> Option<Instant> {
        let timeout = match self.buffer[..] {
            _ if self.paste.is_some() => PASTE_TIMEOUT,
            [] => return None,
            [ESC] | [ESC, ESC] => ESCAPE_TIMEOUT,
            _ => SEQUENCE_TIMEOUT,
        };
        Some(self.last_read? + timeout)
    }

    /// Appends the events that `bytes` completes to `events`.
    pub fn feed(&mut self, bytes: &[u8], now: Instant, events: &mut Vec<Event>) {
        if self.buffer == [ESC] {
            self.escape_gap = self.last_read.map(|last_read| now - last_read);
        }
        let follows_timeout = self.escape_timed_out_at.take().is_some_and(|time| now < time + SEQUENCE_TIMEOUT);
        if follows_timeout && is_sequence_without_escape(bytes) {
            self.buffer.push(ESC);
        }
        self.last_read = Some(now);
        self.buffer.extend_from_slice(bytes);
        self.decode(false, events);
    }

    /// Decodes the buffered bytes as they are, after the deadline.
    pub fn flush(&mut self, now: Instant, events: &mut Vec<Event>) {
        if self.buffer == [ESC] {
            self.escape_timed_out_at = Some(now);
        }
        self.decode(true, events);
    }

    fn decode(&mut self, has_timed_out: bool, events: &mut Vec<Event>) {
        let buffer = std::mem::take(&mut self.buffer);
        let mut rest = &buffer[..];
        while !rest.is_empty() || (has_timed_out && self.paste.is_some()) {
            let length = if self.paste.is_some() {
                self.decode_paste(rest, has_timed_out, events)
            } else {
                self.decode_token(rest, has_timed_out, events)
            };
            if length == 0 {
                break;
            }
            rest = &rest[length..];
            self.escape_gap = None;
        }
        self.buffer = rest.to_vec();
    }

    /// Returns the number of bytes consumed.
    fn decode_paste(&mut self, bytes: &[u8], has_timed_out: bool, events: &mut Vec<Event>) -> usize {
        let mut content = self.paste.take().unwrap_or_default();
        let (content_length, marker_length) = match memchr::memmem::find(bytes, PASTE_END) {
            Some(index) => (index, PASTE_END.len()),
            None if has_timed_out => (bytes.len(), 0),
            // The last bytes may be the start of the end marker.
            None => (bytes.len().saturating_sub(PASTE_END.len() - 1), 0),
        };
        content.extend_from_slice(&bytes[..content_length]);
        if marker_length > 0 || has_timed_out {
            events.push(Event::Paste(String::from_utf8_lossy(&content).into_owned()));
        } else {
            self.paste = Some(content);
        }
        content_length + marker_length
    }

    /// Returns the number of bytes consumed.
    fn decode_token(&mut self, bytes: &[u8], has_timed_out: bool, events: &mut Vec<Event>) -> usize {
        match scan_token(bytes) {
            Token::Sequence(length) if &bytes[..length] == PASTE_START => {
                self.paste = Some(Vec::new());
                length
            }
            Token::Sequence(length) => {
                events.extend(parse_sequence(&bytes[..length]));
                length
            }
            Token::Ignored(length) => length,
            Token::Incomplete if !has_timed_out => 0,
            Token::Incomplete if bytes[0] != ESC || bytes.len() > 2 => bytes.len(),
            Token::Incomplete | Token::Escape => self.decode_escape(bytes, has_timed_out, events),
        }
    }

    /// Decodes an ESC that starts no sequence. Returns the number of bytes consumed.
    fn decode_escape(&self, bytes: &[u8], has_timed_out: bool, events: &mut Vec<Event>) -> usize {
        let rest = &bytes[1..];
        let is_alt_prefix = match (rest.first(), self.escape_gap) {
            (None, _) => false,
            (Some(_), None) => true,
            (Some(next), Some(gap)) => gap <= ALT_TIMEOUT && *next >= b' ',
        };
        if is_alt_prefix {
            match scan_token(rest) {
                Token::Incomplete if !has_timed_out => return 0,
                // rxvt and iTerm2 send Alt+Up as ESC and then the sequence for Up.
                Token::Sequence(length) if rest[0] != ESC || matches!(rest[..length], [_, _, b'A'..=b'D']) => {
                    if let Some(Event::Key(key)) = parse_sequence(&rest[..length]) {
                        events.push(Event::Key(KeyEvent::new(key.code, key.modifiers | KeyModifiers::ALT)));
                    }
                    return 1 + length;
                }
                _ => {}
            }
        }
        events.push(Event::Key(KeyCode::Esc.into()));
        1
    }
}

fn parse_sequence(sequence: &[u8]) -> Option<Event> {
    let event = terminput::Event::parse_from(sequence).ok()??;
    terminput_crossterm::to_crossterm(event).ok()
}

/// Whether `bytes` starts with the remainder of a control sequence whose ESC has already timed out.
fn is_sequence_without_escape(bytes: &[u8]) -> bool {
    let restored = [&[ESC], bytes].concat();
    let Token::Sequence(length) = scan_token(&restored) else { return false };
    let sequence = &restored[..length];
    // Text such as `[Bug] …` also starts like a sequence, but continues with more text.
    let is_whole_read = restored.get(length).is_none_or(|next| *next == ESC);
    sequence == PASTE_START || (is_whole_read && parse_sequence(sequence).is_some())
}

fn scan_token(bytes: &[u8]) -> Token {
    match bytes {
        [] | [ESC] | [ESC, b'O' | b']' | b'P' | b'_'] => Token::Incomplete,
        [ESC, b'[', ..] => scan_control_sequence(bytes),
        [ESC, b'O', b'A'..=b'D' | b'F' | b'H' | b'M' | b'P'..=b'S', ..] => Token::Sequence(3),
        // The starts of the OSC, DCS and APC strings that terminals send as replies.
        [ESC, b']', b'0'..=b'9', ..] | [ESC, b'P', b'0'..=b'9' | b'>' | b'!', ..] | [ESC, b'_', b'G', ..] => {
            scan_control_string(bytes)
        }
        [ESC, ..] => Token::Escape,
        _ => scan_character(bytes),
    }
}

fn scan_control_sequence(bytes: &[u8]) -> Token {
    let fixed_length = match bytes.get(2) {
        // An X10 mouse report, and a function key on the Linux console.
        Some(b'M') => Some(6),
        Some(b'[') => Some(4),
        _ => None,
    };
    if let Some(length) = fixed_length {
        return if bytes.len() < length { Token::Incomplete } else { Token::Sequence(length) };
    }
    for (index, byte) in bytes.iter().enumerate().skip(2) {
        match byte {
            0x20..=0x3f => {}
            // A cursor position report, which would parse as F3.
            b'R' if index > 2 => return Token::Ignored(index + 1),
            0x40..=0x7e => return Token::Sequence(index + 1),
            _ => return Token::Ignored(index),
        }
    }
    Token::Incomplete
}

fn scan_control_string(bytes: &[u8]) -> Token {
    for index in 2..bytes.len() {
        match bytes[index..] {
            [BEL, ..] => return Token::Ignored(index + 1),
            [ESC] => break,
            [ESC, b'\\', ..] => return Token::Ignored(index + 2),
            [..0x20, ..] => return Token::Ignored(index),
            _ => {}
        }
    }
    Token::Incomplete
}

fn scan_character(bytes: &[u8]) -> Token {
    for length in 1..=bytes.len().min(4) {
        match std::str::from_utf8(&bytes[..length]).map_err(|error| error.error_len()) {
            Ok(_) => return Token::Sequence(length),
            Err(Some(invalid_length)) => return Token::Ignored(invalid_length),
            Err(None) => {}
        }
    }
    Token::Incomplete
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes `chunks` as if they arrived `gap` apart.
    fn decode_chunks<'a>(chunks: impl IntoIterator<Item = &'a [u8]>, gap: Duration) -> Vec<Event> {
        let mut decoder = Decoder::default();
        let mut events = Vec::new();
        let mut now = Instant::now();
        for chunk in chunks {
            decoder.feed(chunk, now, &mut events);
            now += gap;
            if let Some(deadline) = decoder.get_deadline().filter(|deadline| *deadline <= now) {
                decoder.flush(deadline, &mut events);
            }
        }
        decoder.flush(now, &mut events);
        events
    }

    fn make_key(code: KeyCode, modifiers: KeyModifiers) -> Event {
        Event::Key(KeyEvent::new(code, modifiers))
    }

    #[test]
    fn a_sequence_decodes_the_same_wherever_it_is_split() {
        let sequences_with_event_counts = [
            ("\x1b[<64;10;5M", 1),
            ("\x1b[M #$", 1),
            ("\x1b[1;5A", 1),
            ("\x1bOP", 1),
            ("\x1b[[A", 1),
            ("\x1b[13;2u", 1),
            ("\x1b[27u", 1),
            ("\x1b[I", 1),
            ("\x1b[200~é\x1b[A\ry\x1b[201~", 1),
            ("é解🦀", 3),
            ("\x1b[?62;4c", 0),
            ("\x1b[?2026;2$y", 0),
            ("\x1b[1;1R", 0),
            ("\x1b]11;rgb:ffff/0000/0000\x1b\\", 0),
            ("\x1b]52;c;eQ==\x07", 0),
            ("\x1bP>|tmux 3.4\x1b\\", 0),
            ("\x1b_Gi=1;OK\x1b\\", 0),
        ];
        for (sequence, event_count) in sequences_with_event_counts {
            let bytes = format!("a{sequence}z").into_bytes();
            let expected = decode_chunks([&bytes[..]], Duration::ZERO);
            assert_eq!(expected.len(), event_count + 2, "{sequence:?}");
            for gap in [1, 40, 190].map(Duration::from_millis) {
                assert_eq!(decode_chunks(bytes.chunks(1), gap), expected, "{sequence:?} byte by byte");
                for index in 1..bytes.len() {
                    let chunks = [&bytes[..index], &bytes[index..]];
                    assert_eq!(decode_chunks(chunks, gap), expected, "{sequence:?} split at {index}");
                }
            }
        }
    }

    #[test]
    fn escape_before_a_key_is_alt_only_without_a_pause() {
        let escape = make_key(KeyCode::Esc, KeyModifiers::NONE);
        let pause = Duration::from_millis(80);
        let decode_pair = |second: &[u8], gap| decode_chunks([&[ESC][..], second], gap);
        assert_eq!(decode_pair(b"b", Duration::ZERO), [make_key(KeyCode::Char('b'), KeyModifiers::ALT)]);
        assert_eq!(decode_pair(b"b", pause), [escape.clone(), make_key(KeyCode::Char('b'), KeyModifiers::NONE)]);
        assert_eq!(decode_pair(b"OK", pause).len(), 3);
        assert_eq!(decode_pair(b"Please", pause).len(), 7);
        assert_eq!(decode_chunks([&b"\x1b\x1b"[..]], pause), [escape.clone(), escape]);
        assert_eq!(decode_chunks([&b"\x1b\x1b[A"[..]], pause), [make_key(KeyCode::Up, KeyModifiers::ALT)]);
    }

    #[test]
    fn the_remainder_of_a_sequence_is_not_text_after_the_escape_timeout() {
        let gap = Duration::from_millis(500);
        let events = decode_chunks([&[ESC][..], b"[<64;10;5M"], gap);
        assert!(matches!(events[..], [Event::Key(_), Event::Mouse(_)]), "{events:?}");
        assert_eq!(decode_chunks([&[ESC][..], b"[Bug] x"], gap).len(), 8);
    }
}
