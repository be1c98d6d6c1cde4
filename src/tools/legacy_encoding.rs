//! Whether a byte match in a file of unknown encoding could start or end inside a character.

use std::ops::Range;

use encoding_rs::{BIG5, EUC_KR, Encoding, GB18030, SHIFT_JIS};
use memchr::memmem;

/// The encodings in which the second byte of a character can be an ASCII letter, digit or punctuation mark.
const MULTIBYTE_ENCODINGS: [&Encoding; 4] = [SHIFT_JIS, GB18030, BIG5, EUC_KR];
/// ISO-2022-JP switches to two ASCII bytes per character with this, and back with `ESC (`.
const DOUBLE_BYTE_ESCAPE: &[u8] = b"\x1b$";
const SINGLE_BYTE_ESCAPE: &[u8] = b"\x1b(";

fn is_valid(bytes: &[u8], encoding: &'static Encoding) -> bool {
    encoding.decode_without_bom_handling_and_without_replacement(bytes).is_some()
}

/// The name of an encoding that `text` may be in and in which one of the sorted `matches` splits a character.
pub fn find_split_character(text: &[u8], matches: &[Range<usize>]) -> Option<&'static str> {
    if splits_utf16(text, matches) {
        return Some("UTF-16");
    }
    if splits_iso_2022(text, matches) {
        return Some("ISO-2022-JP");
    }
    if str::from_utf8(text).is_ok() {
        return None;
    }
    let splits = |encoding: &&'static Encoding| splits_multibyte(text, matches, encoding);
    MULTIBYTE_ENCODINGS.into_iter().find(splits).map(Encoding::name)
}

/// Judges each line by itself, so that one damaged line does not rule out the encoding for the others.
fn splits_multibyte(text: &[u8], matches: &[Range<usize>], encoding: &'static Encoding) -> bool {
    let mut boundaries = matches.iter().flat_map(|range| [range.start, range.end]).peekable();
    let mut line_start = 0;
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        let line_end = line_start + line.len();
        let mut segment_start = line_start;
        let mut has_incomplete_segment = false;
        while let Some(boundary) = boundaries.next_if(|boundary| *boundary < line_end) {
            has_incomplete_segment |= !is_valid(&text[segment_start..boundary], encoding);
            segment_start = boundary;
        }
        if has_incomplete_segment && is_valid(line, encoding) {
            return true;
        }
        line_start = line_end;
    }
    false
}

fn splits_iso_2022(text: &[u8], matches: &[Range<usize>]) -> bool {
    let mut position = 0;
    while let Some(offset) = memmem::find(&text[position..], DOUBLE_BYTE_ESCAPE) {
        let start = position + offset;
        position = memmem::find(&text[start..], SINGLE_BYTE_ESCAPE).map_or(text.len(), |length| start + length);
        // The closing escape sequence ends with a letter.
        let end = position + SINGLE_BYTE_ESCAPE.len() + 1;
        let next_match = matches.get(matches.partition_point(|range| range.end <= start));
        if next_match.is_some_and(|range| range.start < end) {
            return true;
        }
    }
    false
}

/// Without a byte order mark, UTF-16 shows as a NUL in every other byte of its line endings.
fn splits_utf16(text: &[u8], matches: &[Range<usize>]) -> bool {
    let line_endings = memchr::memchr_iter(b'\n', text);
    let is_beside_nul = |index: usize| text.get(index ^ 1) == Some(&0);
    let wide_count = line_endings.clone().filter(|index| is_beside_nul(*index)).count();
    let is_single_wide_byte = |range: &Range<usize>| range.len() == 1 && is_beside_nul(range.start);
    wide_count * 2 > line_endings.count() || (text.len().is_multiple_of(2) && matches.iter().any(is_single_wide_byte))
}
