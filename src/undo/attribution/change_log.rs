//! The changes that all sessions of this user have recently recorded, so that none takes another's for its own.
//!
//! The log holds only hashes. It is a cache: without it, such changes merely have no known writer.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::store;
use crate::undo::node::{Change, Doubt, Node};
use crate::undo::{Copies, Setup};

const FILE_NAME: &str = "changes-1.log";
/// A larger log is emptied.
const MAX_BYTES: u64 = 8 << 20;

type Digest = [u8; 8];
/// The digests of the conversation, the absolute path, the state before and the state after.
type LogEntry = [Digest; 4];

pub struct ChangeLog {
    path: PathBuf,
    workspace: PathBuf,
    conversation: Digest,
}

fn digest(bytes: &[u8]) -> Digest {
    blake3::hash(bytes).as_bytes().first_chunk().copied().unwrap_or_default()
}

fn digest_node(node: &Node) -> Digest {
    // A blob's location differs between conversations.
    node.blob().map_or_else(|| digest(&postcard::to_stdvec(node).unwrap_or_default()), |blob| digest(&blob.hash))
}

impl ChangeLog {
    pub fn new(copies: &Copies, setup: &Setup) -> Self {
        let conversation = digest(copies.dir.as_os_str().as_encoded_bytes());
        Self { path: setup.data_dir.join(FILE_NAME), workspace: setup.workspace.clone(), conversation }
    }

    pub fn get_length(&self) -> u64 {
        self.path.metadata().map_or(0, |metadata| metadata.len())
    }

    fn encode(&self, change: &Change) -> LogEntry {
        let path = digest(self.workspace.join(&change.path).as_os_str().as_encoded_bytes());
        [self.conversation, path, digest_node(&change.before), digest_node(&change.after)]
    }

    pub fn append<'a>(&self, changes: impl Iterator<Item = &'a Change>) {
        let own_changes = changes.filter(|change| !change.is_unattributed());
        let entries: Vec<_> = own_changes.map(|change| self.encode(change)).collect();
        if !entries.is_empty()
            && let Ok(mut file) = store::open_private(&self.path)
        {
            // A full disk may have torn the last entry.
            let is_invalid = |length: u64| length > MAX_BYTES || !length.is_multiple_of(size_of::<LogEntry>() as u64);
            if file.metadata().is_ok_and(|metadata| is_invalid(metadata.len())) {
                let _ = file.set_len(0);
            }
            let _ = file.write_all(entries.as_flattened().as_flattened());
        }
    }

    /// The other conversations' entries from `offset` on, by the digest of their path.
    fn read_foreign(&self, offset: u64) -> HashMap<Digest, Vec<LogEntry>> {
        let length = self.get_length();
        let offset = if offset > length { 0 } else { offset };
        let mut bytes = vec![0; (length - offset) as usize];
        let mut foreign: HashMap<_, Vec<_>> = HashMap::new();
        if !bytes.is_empty()
            && std::fs::File::open(&self.path).and_then(|it| it.read_exact_at(&mut bytes, offset)).is_ok()
        {
            let entries: &[LogEntry] = bytes.as_chunks().0.as_chunks().0;
            for entry in entries.iter().filter(|[conversation, ..]| *conversation != self.conversation) {
                foreign.entry(entry[1]).or_default().push(*entry);
            }
        }
        foreign
    }

    /// Whether `entries` lead from the change's state before to its state after.
    fn explains(entries: &[LogEntry], [_, _, before, after]: LogEntry) -> bool {
        entries.iter().any(|entry| entry[2] == before) && entries.iter().any(|entry| entry[3] == after)
    }

    /// Removes the changes that other sessions have logged since `offset`, and doubts those that they had a part in.
    pub fn remove_foreign(&self, changes: &mut Vec<Change>, offset: u64) {
        let foreign = self.read_foreign(offset);
        if foreign.is_empty() {
            return;
        }
        changes.retain_mut(|change| {
            let own = self.encode(change);
            let Some(entries) = foreign.get(&own[1]) else { return true };
            change.doubt = Some(Doubt::UnknownWriter);
            !Self::explains(entries, own)
        });
    }

    /// For a command of another session that ended, and so logged its changes, after this one.
    pub fn remove_foreign_unattributed(&self, lists: &mut [Vec<Change>]) {
        if !lists.iter().flatten().any(Change::is_unattributed) {
            return;
        }
        let foreign = self.read_foreign(0);
        for list in lists {
            list.retain(|change| {
                let own = change.is_unattributed().then(|| self.encode(change));
                !own.is_some_and(|own| foreign.get(&own[1]).is_some_and(|entries| Self::explains(entries, own)))
            });
        }
    }
}
