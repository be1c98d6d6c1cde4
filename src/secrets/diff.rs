//! Removes the sections of secret files from a stream in git's diff format.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

const HEADER_START: &[u8] = b"diff --";
/// A longer line is classified by its start.
const MAX_LINE_BYTES: usize = 16 << 10;
const EXTENDED_HEADERS: [&str; 11] = [
    "index ",
    "mode ",
    "old mode ",
    "new mode ",
    "new file ",
    "deleted file ",
    "similarity ",
    "dissimilarity ",
    "rename ",
    "copy ",
    "Binary files ",
];

/// The options that change the layout of git's output.
#[derive(Clone, Default)]
pub struct DiffFormat {
    /// The characters that can precede each line, for `--graph` and `--line-prefix`.
    pub prefix_characters: Vec<u8>,
    /// Content lines have no `+`, `-` or space marker, as with `--word-diff`.
    pub is_unmarked: bool,
    /// `--check` prints a location and then the offending line.
    pub is_whitespace_check: bool,
    /// With `-z`, a header can follow a NUL instead of a line break.
    pub has_nul_separators: bool,
}

/// Given a header line and a path that it names, returns whether to omit the file's section.
pub type PathCheck<'a> = &'a mut dyn FnMut(&[u8], &Path) -> bool;

struct OmittedSection {
    prefix: Vec<u8>,
    is_unmarked: bool,
    /// An empty line is either context or the separator before the next commit.
    held_empty_line: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct DiffFilter {
    format: DiffFormat,
    section: Option<OmittedSection>,
    /// An incomplete line that is not classified yet.
    pending: Vec<u8>,
    /// Set inside a line whose start is classified: whether the rest is kept.
    keeps_rest_of_line: Option<bool>,
}

impl DiffFilter {
    pub fn new(format: DiffFormat) -> Self {
        Self { format, ..Self::default() }
    }

    pub fn push(&mut self, mut bytes: &[u8], is_secret: PathCheck<'_>, emit: &mut dyn FnMut(&[u8])) {
        let format = &self.format;
        let has_plain_format =
            format.prefix_characters.is_empty() && !format.is_whitespace_check && !format.has_nul_separators;
        let mut output = Vec::new();
        while !bytes.is_empty() {
            if has_plain_format && self.section.is_none() && self.pending.is_empty() {
                // Lines before the next possible header need no inspection.
                let header = memmem::find(bytes, HEADER_START).unwrap_or(bytes.len());
                if let Some(newline) = memchr::memrchr(b'\n', &bytes[..header]) {
                    if output.is_empty() {
                        emit(&bytes[..=newline]);
                    } else {
                        output.extend_from_slice(&bytes[..=newline]);
                    }
                    self.keeps_rest_of_line = None;
                    bytes = &bytes[newline + 1..];
                }
            }
            // Inside an omitted section a NUL can be content.
            let separator = if self.format.has_nul_separators && self.section.is_none() { 0 } else { b'\n' };
            let length = memchr::memchr2(b'\n', separator, bytes).map_or(bytes.len(), |index| index + 1);
            let (piece, rest) = bytes.split_at(length);
            bytes = rest;
            let is_complete = piece.ends_with(b"\n") || piece.ends_with(&[separator]);
            let is_kept = match self.keeps_rest_of_line {
                Some(is_kept) => {
                    output.extend_from_slice(if is_kept { piece } else { &[] });
                    is_kept
                }
                None => {
                    self.pending.extend_from_slice(piece);
                    let needs_whole_line = self.section.is_some() || !has_plain_format || self.may_start_header();
                    if !is_complete && needs_whole_line && self.pending.len() < MAX_LINE_BYTES {
                        break;
                    }
                    let line = std::mem::take(&mut self.pending);
                    self.filter_line(&line, is_secret, &mut output)
                }
            };
            self.keeps_rest_of_line = (!is_complete).then_some(is_kept);
        }
        emit(&output);
    }

    pub fn flush(&mut self, is_secret: PathCheck<'_>, emit: &mut dyn FnMut(&[u8])) {
        let line = std::mem::take(&mut self.pending);
        let mut output = Vec::new();
        if !line.is_empty() {
            self.filter_line(&line, is_secret, &mut output);
        }
        emit(&output);
    }

    fn may_start_header(&self) -> bool {
        let text = strip_colors(&self.pending);
        text.starts_with(HEADER_START) || HEADER_START.starts_with(&text)
    }

    /// Returns whether `line` was kept.
    fn filter_line(&mut self, line: &[u8], is_secret: PathCheck<'_>, output: &mut Vec<u8>) -> bool {
        let plain = strip_colors(line);
        let text = plain.strip_suffix(b"\n").unwrap_or(&plain);
        if let Some(section) = &mut self.section {
            if section.contains_line(text, line) {
                return false;
            }
            output.extend(section.held_empty_line.take().unwrap_or_default());
            self.section = None;
        }
        let prefix_length = text.iter().take_while(|byte| self.format.prefix_characters.contains(byte)).count();
        let header_index = memmem::find(text, HEADER_START).filter(|index| *index <= prefix_length);
        let (prefix, header) = text.split_at(header_index.unwrap_or(0));
        let mut paths = parse_header(header);
        if self.format.is_whitespace_check && !text.starts_with(b"+") {
            paths.extend(text.split(|byte| *byte == b':').next().map(unquote_path));
        }
        let Some(path) = paths.iter().find(|path| is_secret(header, path)) else {
            output.extend_from_slice(line);
            return true;
        };
        output.extend_from_slice(prefix);
        output.extend(format!("[omitted: the diff of {}]\n", path.display()).bytes());
        self.section =
            Some(OmittedSection { prefix: prefix.into(), is_unmarked: self.format.is_unmarked, held_empty_line: None });
        false
    }
}

impl OmittedSection {
    /// `text` is `line` without colors and without the line break.
    fn contains_line(&mut self, text: &[u8], line: &[u8]) -> bool {
        let (prefix, content) = text.split_at(self.prefix.len().min(text.len()));
        let starts_graph_node = prefix.contains(&b'*') && !self.prefix.contains(&b'*');
        if starts_graph_node || content.starts_with(HEADER_START) {
            return false;
        }
        if content.is_empty() {
            self.held_empty_line = Some(line.into());
            return true;
        }
        self.is_unmarked |= content == b"GIT binary patch";
        let is_contained = if self.is_unmarked {
            !starts_commit(content)
        } else {
            b" +-@\\".contains(&content[0])
                || EXTENDED_HEADERS.iter().any(|start| content.starts_with(start.as_bytes()))
        };
        if is_contained {
            self.held_empty_line = None;
        }
        is_contained
    }
}

/// Recognises the first line of a commit in the default format and in `--oneline`.
fn starts_commit(text: &[u8]) -> bool {
    let count_hex_digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    match text.strip_prefix(b"commit ") {
        Some(hash) => count_hex_digits(hash) >= 7,
        None => (7..=12).contains(&count_hex_digits(text)) && text.get(count_hex_digits(text)) == Some(&b' '),
    }
}

fn strip_colors(line: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(0x1b, line).is_none() {
        return line.into();
    }
    let mut pieces = line.split(|byte| *byte == 0x1b);
    let mut text = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        let sequence_length = piece.iter().take_while(|byte| b"[;0123456789".contains(byte)).count() + 1;
        text.extend_from_slice(piece.get(sequence_length..).unwrap_or_default());
    }
    text.into()
}

/// Every path that a `diff --git` or `diff --cc` line can name. Empty for any other line.
fn parse_header(line: &[u8]) -> Vec<PathBuf> {
    if let Some(path) = line.strip_prefix(b"diff --cc ").or(line.strip_prefix(b"diff --combined ")) {
        return vec![unquote_path(path)];
    }
    let Some(names) = line.strip_prefix(b"diff --git ") else { return Vec::new() };
    let mut candidates = Vec::new();
    // Git does not quote a name for its spaces, so any space can be the separator.
    for space in memchr::memchr_iter(b' ', names) {
        let old = unquote_path(&names[..space]);
        let new = unquote_path(&names[space + 1..]);
        if old == new {
            return vec![old];
        }
        match (strip_side_prefix(&old), strip_side_prefix(&new)) {
            (Some(old), Some(new)) if old == new => return vec![old.into()],
            (Some(old), Some(new)) => candidates.extend([old.into(), new.into()]),
            // The prefixes are custom or absent, so any trailing part can be the path.
            _ => {
                for path in [old, new] {
                    candidates.extend((0..path.iter().count()).map(|skipped| path.iter().skip(skipped).collect()));
                }
            }
        }
    }
    candidates
}

/// Strips `a/` and `b/`, or their equivalents under `diff.mnemonicPrefix`.
fn strip_side_prefix(path: &Path) -> Option<&Path> {
    ["a", "b", "c", "i", "o", "w", "1", "2"].iter().find_map(|prefix| path.strip_prefix(prefix).ok())
}

/// Decodes the C-style quoting that git applies to unusual names.
fn unquote_path(name: &[u8]) -> PathBuf {
    let Some(mut rest) = name.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\"")) else {
        return OsString::from_vec(name.into()).into();
    };
    let mut decoded = Vec::new();
    loop {
        let (byte, length) = match *rest {
            [] => return OsString::from_vec(decoded).into(),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', escaped, ..] => (escaped, 2),
            [byte, ..] => (byte, 1),
        };
        decoded.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_how_the_input_is_split() {
        let input = "start\n\x1b[1mdiff --git \"a/\\303\\251 x/.env\" \"b/\\303\\251 x/.env\"\x1b[m\nindex 1..2\n--- a\n+++ b\n\
            @@ -1 +1 @@ KEY=0\n-KEY=1\n\n+KEY=2\n\ncommit 1234567\ndiff --git a/x b/x\n diff --git a/.env b/.env\n+kept\ndiff";
        let expected = "start\n[omitted: the diff of é x/.env]\n\ncommit 1234567\ndiff --git a/x b/x\n \
            diff --git a/.env b/.env\n+kept\ndiff";
        for chunk_size in 1..=input.len() {
            let mut filter = DiffFilter::default();
            let mut output = Vec::new();
            let mut is_secret = |_: &[u8], path: &Path| path.ends_with(".env");
            for chunk in input.as_bytes().chunks(chunk_size) {
                filter.push(chunk, &mut is_secret, &mut |bytes| output.extend_from_slice(bytes));
            }
            filter.flush(&mut is_secret, &mut |bytes| output.extend_from_slice(bytes));
            assert_eq!(String::from_utf8(output).unwrap(), expected, "chunk size {chunk_size}");
        }
    }
}
