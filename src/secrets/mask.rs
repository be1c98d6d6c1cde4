//! Replaces secret values and URL credentials in a byte stream with placeholders.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::memmem::Finder;

use super::url;
use super::variables::Secret;

const URL_LABEL: &str = "URL credential";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MatchKind {
    KnownValue,
    UrlCredential,
}

/// Returns whether the matched text must stay unmasked.
pub type Exemption<'a> = &'a mut dyn FnMut(MatchKind, &[u8]) -> bool;

pub struct Masker {
    secrets: Vec<(Finder<'static>, String)>,
    /// The end of the input so far, if it could be the start of a secret.
    pending: Vec<u8>,
    pub masked_labels: BTreeSet<String>,
}

impl Masker {
    pub fn new(secrets: Vec<Secret>) -> Self {
        let mut masker = Self { secrets: Vec::new(), pending: Vec::new(), masked_labels: BTreeSet::new() };
        masker.add_secrets(secrets);
        masker
    }

    pub fn add_secrets(&mut self, secrets: Vec<Secret>) {
        self.secrets.extend(secrets.into_iter().map(|secret| (Finder::new(&secret.value).into_owned(), secret.label)));
    }

    /// Passes `bytes` to `emit`, except for a suffix that the next call could complete to a secret.
    pub fn push(&mut self, bytes: &[u8], is_exempt: Exemption<'_>, emit: &mut dyn FnMut(&[u8])) {
        let mut joined = std::mem::take(&mut self.pending);
        let input = if joined.is_empty() {
            bytes
        } else {
            joined.extend_from_slice(bytes);
            &joined
        };
        let consumed = self.mask(input, self.find_incomplete_secret(input), is_exempt, emit);
        self.pending = input[consumed..].to_vec();
    }

    pub fn flush(&mut self, is_exempt: Exemption<'_>, emit: &mut dyn FnMut(&[u8])) {
        let pending = std::mem::take(&mut self.pending);
        self.mask(&pending, pending.len(), is_exempt, emit);
    }

    /// The start of the longest suffix of `input` that could continue as a secret, or the length of `input`.
    fn find_incomplete_secret(&self, input: &[u8]) -> usize {
        let mut start = url::find_incomplete_url(input).unwrap_or(input.len());
        for (finder, _) in &self.secrets {
            let value = finder.needle();
            let window = input.len().saturating_sub(value.len() - 1);
            let mut candidates = memchr::memchr_iter(value[0], &input[window..]).map(|index| window + index);
            if let Some(index) = candidates.find(|index| value.starts_with(&input[*index..])) {
                start = start.min(index);
            }
        }
        start
    }

    /// Emits `input` up to `limit`, or up to a match that crosses `limit`. Returns the number of bytes consumed.
    fn mask(&mut self, input: &[u8], mut limit: usize, is_exempt: Exemption<'_>, emit: &mut dyn FnMut(&[u8])) -> usize {
        let mut matches: Vec<(Range<usize>, MatchKind, &str)> = Vec::new();
        for (finder, label) in &self.secrets {
            let length = finder.needle().len();
            let starts = finder.find_iter(input);
            matches.extend(starts.map(|start| (start..start + length, MatchKind::KnownValue, label.as_str())));
        }
        let credentials = url::find_credentials(input);
        matches.extend(credentials.into_iter().map(|range| (range, MatchKind::UrlCredential, URL_LABEL)));
        matches.sort_by_key(|(range, ..)| range.start);
        for (range, kind, _) in matches.iter().rev() {
            // A credential is only recognised together with the `://` before it.
            let start = match kind {
                MatchKind::KnownValue => range.start,
                MatchKind::UrlCredential => memchr::memmem::rfind(&input[..range.start], b"://").unwrap_or(0),
            };
            if start < limit && limit < range.end + usize::from(*kind == MatchKind::UrlCredential) {
                limit = start;
            }
        }

        let mut output = Vec::new();
        let mut consumed = 0;
        for (range, kind, label) in matches {
            if range.end > limit || range.end <= consumed || is_exempt(kind, &input[range.clone()]) {
                continue;
            }
            if range.start >= consumed {
                output.extend_from_slice(&input[consumed..range.start]);
                for piece in ["[masked: ", label, "]"] {
                    output.extend_from_slice(piece.as_bytes());
                }
            }
            consumed = range.end;
            if !self.masked_labels.contains(label) {
                self.masked_labels.insert(label.into());
            }
        }
        if consumed == 0 {
            emit(&input[..limit]);
        } else {
            output.extend_from_slice(&input[consumed..limit]);
            emit(&output);
        }
        limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_how_the_input_is_split() {
        let input = "a fake0token1fake0token1 fake0tok https://me:f4ke@host/x http://localhost:80/ \
            pg://u:password@h fake0token1-long fake0";
        let expected = "a [masked: A][masked: A] fake0tok https://me:[masked: URL credential]@host/x \
            http://localhost:80/ pg://u:password@h [masked: A] fake0";
        for chunk_size in 1..=input.len() {
            let secrets = ["fake0token1", "fake0token1-long"];
            let mut masker = Masker::new(secrets.map(|value| Secret { label: "A".into(), value: value.into() }).into());
            let mut output = Vec::new();
            for chunk in input.as_bytes().chunks(chunk_size) {
                masker.push(chunk, &mut |_, _| false, &mut |bytes| output.extend_from_slice(bytes));
            }
            masker.flush(&mut |_, _| false, &mut |bytes| output.extend_from_slice(bytes));
            assert_eq!(String::from_utf8(output).unwrap(), expected, "chunk size {chunk_size}");
        }
    }
}
