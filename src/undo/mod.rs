//! Recording what calls change, and taking it back. `docs/undo.md` has what is covered and the stored formats.
//!
//! A `Tree` keeps a baseline of a directory, and says what differs from it. A `Recording` turns that into a call's
//! list of changes, whose contents go to the conversation's `Copies`. A `Plan` lays such lists over the files as they
//! are now, and `restore` carries it out.

mod attribution;
mod baseline;
mod copies;
mod describe;
mod file_checkpoint;
mod free_space;
mod git_refs;
mod head;
mod inclusions;
mod ledger;
mod node;
mod overlay;
mod plan;
mod programs;
mod quota;
mod reach;
mod recording;
mod recovery;
mod renames;
mod restore;
mod sqlite;
mod states;
mod sweep;
mod tree;
mod tree_checkpoint;
mod version1;
#[cfg_attr(not(target_os = "linux"), path = "unwatched.rs")]
mod watch;
mod workspace;

use std::path::{Path, PathBuf};

pub use attribution::Monitor;
pub use copies::Copies;
pub use describe::Survey;
pub use ledger::{Ledger, Target};
pub use overlay::rehearsed;
pub use plan::Plan;
pub use quota::clean_up;
pub use reach::names_files;
pub use recording::{Heartbeat, Recording};
pub use recovery::recover;
pub use restore::Outcome;
pub use tree_checkpoint::Writer;
pub use workspace::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub file_bytes: u64,
    /// Files, links and directories of one tree.
    pub files: usize,
    pub tree_bytes: u64,
    pub store_bytes: u64,
    /// False if the conversation is not kept, so that nobody could undo it.
    pub is_enabled: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { file_bytes: 16 << 20, files: 300_000, tree_bytes: 1 << 30, store_bytes: 4 << 30, is_enabled: true }
    }
}

impl Limits {
    /// For a file that a command is known to write. A `max_file_mib` below the default holds for it too.
    fn get_named_file_bytes(&self) -> u64 {
        if self.file_bytes < Self::default().file_bytes {
            self.file_bytes
        } else {
            self.file_bytes.max(node::MAX_NAMED_BYTES)
        }
    }

    /// For a file among the arguments of a program that may or may not write it.
    fn get_mentioned_file_bytes(&self) -> u64 {
        self.file_bytes.max(self.get_named_file_bytes() / 4)
    }
}

/// A directory that gets a baseline.
#[derive(Clone, PartialEq)]
struct Root {
    path: PathBuf,
    /// The directories below it that are roots themselves.
    excluded: Vec<PathBuf>,
}

/// All that undo needs of the settings. Every path is real.
#[derive(Clone, Debug)]
pub struct Setup {
    pub workspace: PathBuf,
    /// The workspace and the directories that were added to it.
    pub roots: Vec<PathBuf>,
    pub home: PathBuf,
    pub data_dir: PathBuf,
    pub limits: Limits,
}

impl Setup {
    fn baselines(&self) -> PathBuf {
        self.data_dir.join("baselines")
    }

    /// The outermost working directories, and the rest of the workspace's repository. That has a root of its own so
    /// that a huge repository cannot use up the workspace's limits.
    fn list_roots(&self) -> Vec<Root> {
        // A directory that is too wide to be covered must not take the workspace with it.
        let contains = |outer: &PathBuf, inner: &Path| inner.starts_with(outer) && !self.home.starts_with(outer);
        let is_outermost = |root: &&PathBuf| !self.roots.iter().any(|other| other != *root && contains(other, root));
        let mut roots: Vec<_> = self
            .roots
            .iter()
            .filter(is_outermost)
            .map(|path| Root { path: path.clone(), excluded: Vec::new() })
            .collect();
        if let Some(repository) = crate::paths::repository(&self.workspace)
            && !self.home.starts_with(repository)
            && !self.roots.iter().any(|root| contains(root, repository))
        {
            let inside = roots.iter().filter(|root| root.path.starts_with(repository));
            let excluded = inside.map(|root| root.path.clone()).collect();
            roots.push(Root { path: repository.into(), excluded });
        }
        roots
    }

    /// As a list of changes names it, so that the list holds when the workspace is moved.
    fn name(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.workspace).unwrap_or(path).into()
    }
}
