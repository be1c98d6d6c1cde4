//! The limit on all stored outputs together. Transcripts are not counted, and never removed.

use std::os::unix::fs::MetadataExt;

use super::{Library, OUTPUTS, entries};
use crate::protocol::Reach;

#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// The most that is stored of one output. Past this, only its end is added.
    pub output_bytes: u64,
    pub total_bytes: u64,
}

impl Default for Quota {
    fn default() -> Self {
        Self { output_bytes: 256 << 20, total_bytes: 4 << 30 }
    }
}

impl Library {
    /// Removes the oldest outputs of any project until the rest fit. Returns how many went.
    pub fn drop_oldest(&self, total_bytes: u64) -> usize {
        let outputs = self.folders(Reach::All).flat_map(|dir| entries(&dir.join(OUTPUTS)));
        let describe = |output: std::fs::DirEntry| {
            let file = output.metadata().ok()?;
            Some((file.modified().ok()?, file.ino(), file.len(), output.path()))
        };
        let mut outputs: Vec<_> = outputs.filter_map(describe).collect();
        outputs.sort_unstable_by(|a, b| b.cmp(a));
        let (mut kept, mut dropped) = (0, 0);
        // Forks have several names for one file.
        for names in outputs.chunk_by(|a, b| a.1 == b.1) {
            let is_newest = kept == 0;
            kept += names[0].2;
            if kept > total_bytes && !is_newest {
                dropped +=
                    usize::from(names.iter().filter(|(.., path)| std::fs::remove_file(path).is_ok()).count() > 0);
            }
        }
        dropped
    }
}
