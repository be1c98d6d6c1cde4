//! Patterns in which `*` is any text, and the case folding with which deny and ask rules compare text.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// Returns `text` in lower case and Unicode form NFC, so that names that APFS or NTFS treat as one compare equal.
pub fn fold_case(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        // Upper case first, so that `ς` and `σ` fold to the same letter.
        text.nfd().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect::<String>().into()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// As `fold_case`, but keeps short options, since `-D` and `-d` differ on every system.
pub fn fold_command(command: &str) -> Cow<'_, str> {
    if command.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return command.into();
    }
    command.split(' ').map(fold_word).collect::<Vec<_>>().join(" ").into()
}

pub fn fold_word(word: &str) -> Cow<'_, str> {
    let bare = word.trim_start_matches('*');
    if bare.starts_with('-') && !bare.starts_with("--") { word.into() } else { fold_case(word) }
}

/// Removes one pair of quotes around the whole of `text`.
pub fn strip_quotes(text: &str) -> &str {
    let pairs = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’')];
    let strip = |(open, close): (char, char)| {
        text.strip_prefix(open)?.strip_suffix(close).filter(|inner| !inner.contains([open, close]))
    };
    pairs.into_iter().find_map(strip).unwrap_or(text)
}

#[derive(Clone, Debug)]
pub struct Wildcard {
    /// The literal text around the stars. Never empty.
    pieces: Vec<String>,
}

impl Wildcard {
    /// A backslash makes a following `*`, parenthesis or backslash literal.
    pub fn new(pattern: &str) -> Self {
        let (mut pieces, mut piece) = (Vec::new(), String::new());
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '*' => pieces.push(std::mem::take(&mut piece)),
                '\\' => piece.push(chars.next_if(|next| "*()\\".contains(*next)).unwrap_or('\\')),
                _ => piece.push(c),
            }
        }
        pieces.push(piece);
        Self { pieces }
    }

    pub fn escape(text: &str) -> String {
        text.replace('\\', "\\\\").replace('*', "\\*").replace('(', "\\(").replace(')', "\\)")
    }

    /// The text before the first star.
    pub fn prefix(&self) -> &str {
        &self.pieces[0]
    }

    pub fn is_exact(&self) -> bool {
        self.pieces.len() == 1
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some(mut rest) = text.strip_prefix(self.prefix()) else { return false };
        let Some((last, middle)) = self.pieces[1..].split_last() else { return rest.is_empty() };
        for piece in middle {
            let Some(at) = rest.find(piece) else { return false };
            rest = &rest[at + piece.len()..];
        }
        rest.ends_with(last)
    }

    /// As `matches`, but `ls *` also matches a bare `ls`.
    pub fn matches_command(&self, command: &str) -> bool {
        let bare =
            matches!(&self.pieces[..], [start, end] if end.is_empty() && start.strip_suffix(' ') == Some(command));
        bare || self.matches(command)
    }
}

impl<'de> serde::Deserialize<'de> for Wildcard {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(&String::deserialize(deserializer)?))
    }
}
