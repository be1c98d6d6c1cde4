//! Which files the model has seen whole, so that Write replaces nothing that it does not know of.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use blake3::Hash;

#[derive(Default)]
pub struct Seen(HashMap<PathBuf, Version>);

struct Version {
    hash: Hash,
    unseen: Vec<Range<usize>>,
}

impl Seen {
    /// The model was shown these of the `total` lines of the text with this hash.
    pub fn read(&mut self, path: &Path, hash: Hash, shown: Range<usize>, total: usize) {
        let known = self.0.remove(path).filter(|version| version.hash == hash);
        let before = known.map_or_else(|| std::iter::once(0..total).collect(), |version| version.unseen);
        let around = |gap: Range<usize>| [gap.start..gap.end.min(shown.start), gap.start.max(shown.end)..gap.end];
        let unseen = before.into_iter().flat_map(around).filter(|gap| !gap.is_empty()).collect();
        self.0.insert(path.into(), Version { hash, unseen });
    }

    pub fn wrote(&mut self, path: &Path, text: &[u8]) {
        self.0.insert(path.into(), Version { hash: blake3::hash(text), unseen: Vec::new() });
    }

    /// The error says what is wrong with the model's knowledge of the file.
    pub fn check(&self, path: &Path, text: &[u8]) -> Result<(), &'static str> {
        match self.0.get(path) {
            _ if text.is_empty() => Ok(()),
            None => Err("exists, and you have not read it"),
            Some(version) if version.hash != blake3::hash(text) => Err("has changed since you read it"),
            Some(version) if !version.unseen.is_empty() => Err("has parts that you have not read"),
            Some(_) => Ok(()),
        }
    }
}
