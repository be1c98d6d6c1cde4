//! The ignored and large files that a tree snapshots anyway: those that git tracks and those that a command names.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::node::Stat;
use super::{Limits, head, sqlite};
use crate::permissions::Effects;
use crate::process::run_git;

/// A larger ignored directory holds dependencies or build products, and would delay the command that removes it.
const MAX_TREE_ENTRIES: usize = 5000;
const MAX_TREE_BYTES: u64 = 256 << 20;

/// What a command names. Paths are relative to the tree's root.
#[derive(Default, PartialEq)]
pub struct NamedPaths {
    pub files: BTreeSet<PathBuf>,
    /// Those of `files` that the command is known to write.
    pub written_files: BTreeSet<PathBuf>,
    /// Ignored directories that it writes as a whole.
    pub trees: Vec<PathBuf>,
}

impl NamedPaths {
    /// `is_ignored` is asked about directories.
    pub fn new(effects: &Effects, root: &Path, limits: &Limits, mut is_ignored: impl FnMut(&Path) -> bool) -> Self {
        let make_relative = |path: &PathBuf| {
            // A rename needs no snapshot.
            let relative = path.strip_prefix(root).ok().filter(|_| !effects.moved.contains(path))?;
            (!relative.as_os_str().is_empty()).then(|| relative.to_owned())
        };
        let written_files: BTreeSet<_> = effects.writes.iter().filter_map(make_relative).collect();
        // Most arguments of an unknown program are only read, so a large one is not worth the wait.
        let is_small =
            |path: &&PathBuf| Stat::at(path).is_some_and(|stat| stat.size <= limits.get_mentioned_file_bytes());
        let mentioned_files = effects.mentions.iter().filter(is_small).filter_map(make_relative);
        let mut files: BTreeSet<_> = mentioned_files.chain(written_files.iter().cloned()).collect();
        let databases = files.iter().filter(|path| sqlite::has_database_extension(path));
        files.extend(databases.flat_map(|path| sqlite::list_sidecars(path)).collect::<Vec<_>>());
        let trees = effects.emptied.iter().filter_map(make_relative);
        let trees = trees.filter(|tree| is_ignored(tree) && is_small_tree(&root.join(tree))).collect();
        Self { files, written_files, trees }
    }

    pub fn is_in_tree(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| path.starts_with(tree))
    }
}

fn is_small_tree(root: &Path) -> bool {
    let mut pending = vec![root.to_owned()];
    let mut entry_count = 0;
    let mut total_bytes = 0;
    while let Some(directory) = pending.pop() {
        for entry in crate::store::entries(&directory) {
            let Ok(metadata) = entry.metadata() else { continue };
            entry_count += 1;
            total_bytes += metadata.len();
            if entry_count > MAX_TREE_ENTRIES || total_bytes > MAX_TREE_BYTES {
                return false;
            }
            if metadata.is_dir() {
                pending.push(entry.path());
            }
        }
    }
    root.is_dir()
}

/// The files that git tracks although ignore rules match them.
#[derive(Default)]
pub struct TrackedFiles {
    /// Relative to the tree's root.
    pub files: BTreeSet<PathBuf>,
    /// Of each repository's index when `files` was listed.
    index_stamps: BTreeMap<PathBuf, u64>,
}

impl TrackedFiles {
    pub fn invalidate(&mut self) {
        self.index_stamps.clear();
    }

    /// Asks git again if an index has changed. `repositories` are relative to `root`. Returns the files that are new.
    pub fn update<'a>(&mut self, root: &Path, repositories: impl Iterator<Item = &'a Path>) -> Vec<PathBuf> {
        let read_stamp = |directory: &Path| {
            let real = root.join(directory);
            let index = head::git_dir(crate::paths::repository(&real)?).join("index");
            Some((directory.to_owned(), Stat::at(&index)?.stamp))
        };
        let index_stamps: BTreeMap<_, _> = repositories.filter_map(read_stamp).collect();
        if index_stamps == self.index_stamps {
            return Vec::new();
        }
        let mut files = BTreeSet::new();
        for directory in index_stamps.keys() {
            let arguments = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
            let listing = run_git(&root.join(directory), &arguments).unwrap_or_default();
            let names = listing.split(|byte| *byte == 0).filter(|name| !name.is_empty());
            files.extend(names.map(|name| directory.join(OsStr::from_bytes(name))));
        }
        let added = files.difference(&self.files).cloned().collect();
        *self = Self { files, index_stamps };
        added
    }
}

/// Whether any of `files` is below `directory`.
pub fn has_descendant(files: &BTreeSet<PathBuf>, directory: &Path) -> bool {
    use std::ops::Bound::{Excluded, Unbounded};
    files.range::<Path, _>((Excluded(directory), Unbounded)).next().is_some_and(|file| file.starts_with(directory))
}
