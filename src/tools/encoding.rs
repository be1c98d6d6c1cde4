//! Finding the encoding of text that is not UTF-8.

use std::sync::LazyLock;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use regex::bytes::Regex;

/// The detector reads at most this many bytes.
pub const MAX_SAMPLE_BYTES: usize = 64 << 10;

/// An HTML comment, or a declaration in a `<meta>` element or an XML prolog with its label as group 1.
#[expect(clippy::unwrap_used, reason = "a constant pattern")]
static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?is-u)<!--.*?-->|(?:<meta\s[^>]*?charset|\A<\?xml\s[^>]*?encoding)\s*=\s*["']?\s*([\w:.-]+)"#)
        .unwrap()
});

/// The encoding of an HTTP body: by its byte order mark, `content_type`, its own declaration, or else a guess.
pub fn find_page_encoding(body: &[u8], content_type: &str) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(body) {
        return encoding;
    }
    if let Some((_, parameter)) = content_type.split_once("charset=")
        && let Some(label) = parameter.trim_matches(['"', '\'', ' ']).split([';', '"', '\'', ',']).next()
        && let Some(encoding) = Encoding::for_label(label.as_bytes())
    {
        return encoding;
    }
    if content_type.contains("html") || content_type.contains("xml") || content_type.is_empty() {
        let head = &body[..body.len().min(MAX_SAMPLE_BYTES)];
        if let Some(encoding) =
            DECLARATION.captures_iter(head).find_map(|found| Encoding::for_label(found.get(1)?.as_bytes()))
        {
            // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
            return encoding.output_encoding();
        }
    }
    if is_mostly_utf8(body) { UTF_8 } else { guess_legacy_encoding(body) }
}

/// Whether `bytes` has at least as many multi-byte UTF-8 characters as invalid sequences.
pub fn is_mostly_utf8(bytes: &[u8]) -> bool {
    if bytes.is_ascii() {
        return true;
    }
    let mut character_count = 0;
    let mut error_count = 0;
    for chunk in bytes.utf8_chunks() {
        character_count += chunk.valid().bytes().filter(|byte| *byte >= 0xc0).count();
        error_count += usize::from(!chunk.invalid().is_empty());
    }
    character_count >= error_count
}

/// Guesses from the lines of `bytes` that are not UTF-8.
pub fn guess_legacy_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut remaining_bytes = MAX_SAMPLE_BYTES;
    for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| !is_mostly_utf8(line)) {
        let sample = &line[..line.len().min(remaining_bytes)];
        detector.feed(sample, false);
        remaining_bytes -= sample.len();
        if remaining_bytes == 0 {
            break;
        }
    }
    detector.guess(None, Utf8Detection::Deny)
}

/// Recognises UTF-16 without a byte order mark by the zero byte in each ASCII character of `head`.
pub fn detect_utf16(head: &[u8]) -> Option<&'static Encoding> {
    let is_ascii_text = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let (units, _) = head.as_chunks::<2>();
    for (encoding, low_index) in [(UTF_16LE, 0), (UTF_16BE, 1)] {
        let ascii_count =
            units.iter().filter(|unit| unit[1 - low_index] == 0 && is_ascii_text(unit[low_index])).count();
        if ascii_count * 2 > units.len() && !units.contains(&[0, 0]) {
            return Some(encoding);
        }
    }
    None
}

/// Whether `head`, the start of a file, is binary data. A NUL alone does not decide it, since a log can hold some.
pub fn is_binary(head: &[u8]) -> bool {
    if memchr::memchr(0, head).is_none() || Encoding::for_bom(head).is_some() || detect_utf16(head).is_some() {
        return false;
    }
    let is_control = |byte: &&u8| matches!(byte, 0x01..=0x06 | 0x0e..=0x1a | 0x1c..=0x1f);
    let control_count = head.iter().filter(is_control).count();
    let nul_run_count = head.chunk_by(|left, right| left == right).filter(|run| run[0] == 0).count();
    let line_count = head.iter().filter(|byte| **byte == b'\n').count();
    control_count + nul_run_count > line_count || line_count == 0
}
