//! One file before a tool call that names it. It needs no baseline, and so works anywhere.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::node::{Change, Found};
use super::{Copies, Setup, recovery};

pub struct FileCheckpoint {
    /// The missing directories above the file, and then the file, as they were last seen.
    states: Vec<(PathBuf, Found)>,
    /// Holds the first states for crash recovery.
    note: Option<(PathBuf, Arc<File>)>,
}

impl FileCheckpoint {
    /// `path` has its links resolved.
    pub fn new(path: &Path, call: &str, copies: &Copies, setup: &Setup) -> Self {
        let missing = path.ancestors().skip(1).take_while(|directory| directory.symlink_metadata().is_err());
        let capture = |path: &Path| (path.to_owned(), Found::at(path, |bytes| copies.put(bytes)));
        let states: Vec<_> = missing.chain([path]).map(capture).collect();
        let unfinished = states.iter().map(|(path, found)| Change::between(setup.name(path), found, found));
        let note = recovery::note_before(copies, call, &unfinished.collect::<Vec<_>>());
        Self { states, note }
    }

    pub fn has_snapshot(&self) -> bool {
        self.states.iter().all(|(_, found)| found.node.blob().is_none_or(|blob| blob.at.is_some()))
    }

    pub fn get_note(&self) -> Option<Arc<File>> {
        self.note.as_ref().map(|(_, file)| file.clone())
    }

    /// The changes since the last call of this, or since `new`.
    pub fn take_changes(&mut self, copies: &Copies, setup: &Setup) -> Vec<Change> {
        let mut changes = Vec::new();
        for (path, before) in &mut self.states {
            let after = Found::at(path, |bytes| copies.put_produced(bytes));
            if before.node != after.node {
                changes.push(Change::between(setup.name(path), before, &after));
            }
            *before = after;
        }
        changes
    }
}

impl Drop for FileCheckpoint {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.note {
            let _ = std::fs::remove_file(path);
        }
    }
}
