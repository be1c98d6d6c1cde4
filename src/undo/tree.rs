//! One covered directory: its baseline, and which parts of it need a new look.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use ignore::{IncrementalIgnore, WalkBuilder};
use tokio_util::sync::CancellationToken;

use super::baseline::{Baseline, Known};
use super::inclusions::{NamedPaths, TrackedFiles, has_descendant};
use super::node::{Change, Stat, Why};
use super::sweep::Sweep;
use super::watch::Watcher;
use super::{Limits, Root, Setup};
use crate::paths;
use crate::permissions::Effects;

const IGNORE_FILE: &str = ".gitignore";
/// Of one tree. Each costs a few system calls in every step.
pub const MAX_REPOSITORIES: usize = 32;
/// A baseline is not made anew for less waste than this.
const LEAST_WASTE: u64 = 16 << 20;

pub struct Tree {
    pub root: PathBuf,
    pub baseline: Baseline,
    pub limits: Limits,
    pub data_dir: PathBuf,
    /// Absolute: the data directory, which changes all the time, and the directories that have a tree of their own.
    pub excluded: Vec<PathBuf>,
    pub watcher: Option<Arc<Watcher>>,
    named: NamedPaths,
    pub tracked: TrackedFiles,
    /// The ignored directories that are listed in the baseline, because a tracked or named file is in them.
    pub opened_directories: BTreeSet<PathBuf>,
    /// Until then, git need not be asked which ignored files it tracks.
    pub has_ignored_paths: bool,
    pub rules: Option<IncrementalIgnore>,
    /// Files with several names. A write is reported only for the name that it went through.
    pub linked: BTreeSet<PathBuf>,
    /// The directories that have a `.git`.
    pub repositories: BTreeSet<PathBuf>,
    /// Of the directory that is watched. No event tells when another takes its place.
    root_id: Option<u64>,
    /// False after a `refresh` that failed.
    is_current: bool,
    needs_scan: bool,
    has_new_rules: bool,
}

pub fn rules(root: &Path) -> Option<IncrementalIgnore> {
    let in_repository = paths::repository(root).is_some();
    // `.ignore` files are about searching, and often hide what is checked in.
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).ignore(false).current_dir(root).require_git(in_repository).parents(in_repository);
    walk.build_matchers().pop()
}

impl Tree {
    pub fn new(root: &Root, baseline: Baseline, setup: &Setup) -> Self {
        let has_ignored_paths = baseline.find(|known| known.node.why().is_some_and(Why::is_ignored)).next().is_some();
        Self {
            root: root.path.clone(),
            excluded: root.excluded.iter().chain([&setup.data_dir]).cloned().collect(),
            named: NamedPaths::default(),
            tracked: TrackedFiles::default(),
            opened_directories: BTreeSet::new(),
            has_ignored_paths,
            baseline,
            limits: setup.limits,
            data_dir: setup.data_dir.clone(),
            watcher: None,
            rules: None,
            linked: BTreeSet::new(),
            repositories: BTreeSet::new(),
            root_id: None,
            is_current: true,
            needs_scan: true,
            has_new_rules: false,
        }
    }

    #[must_use]
    pub fn watched(self) -> Self {
        // Only a scan sets the watches.
        Self { watcher: Watcher::new().map(Arc::new), needs_scan: true, ..self }
    }

    /// Takes in what others have done since the last call. Returns what has newly turned out not to be covered.
    /// The files that the next command names in `effects` get a snapshot even if they are ignored or large.
    pub fn refresh(&mut self, effects: &Effects, stop: &CancellationToken) -> io::Result<Vec<(PathBuf, Why)>> {
        self.is_current = false;
        if self.baseline.waste() > self.baseline.live_bytes.max(LEAST_WASTE).min(self.limits.store_bytes / 4) {
            self.baseline.clear()?;
            self.needs_scan = true;
        }
        let is_new = |change: Change| {
            let kind = |why: Option<Why>| why.map(Why::text);
            Some((
                change.path().into(),
                change.after.why().filter(|why| kind(Some(*why)) != kind(change.before.why()))?,
            ))
        };
        let mut stale = self.replace_named(effects);
        stale.extend(self.update_tracked());
        let mut changes = self.sync(None, stale, stop)?;
        // The scan may have found the first ignored path, a repository or new ignore rules.
        let stale = self.update_tracked();
        if !stale.is_empty() {
            changes.extend(self.sync(None, stale, stop)?);
        }
        self.is_current = true;
        Ok(changes.into_iter().filter_map(is_new).collect())
    }

    /// Returns the paths to look at again.
    fn replace_named(&mut self, effects: &Effects) -> Vec<PathBuf> {
        if self.rules.is_none() {
            self.rules = rules(&self.root);
        }
        let (root, limits) = (self.root.clone(), self.limits);
        let named = NamedPaths::new(effects, &root, &limits, |directory| self.is_ignored(directory, true));
        let previous = std::mem::replace(&mut self.named, named);
        let current = self.named.files.iter().chain(&self.named.trees).cloned().collect::<Vec<_>>();
        let mut stale = Vec::new();
        for path in current {
            let known = self.baseline.get(&path);
            if known.is_some_and(|known| known.node.blob().is_some()) {
                // The watcher cannot see every write.
                if self.named.written_files.contains(&path) {
                    self.baseline.distrust(&path);
                }
                stale.push(path);
            } else if known.is_some_and(|known| known.node.why().is_some()) || self.named.trees.contains(&path) {
                stale.push(path);
            } else if let Some((directory, Why::IgnoredDir)) = self.gap_at(&path) {
                stale.push(directory);
            }
        }
        // Directories that only the previous command needed are closed again.
        for path in previous.files.iter().chain(&previous.trees) {
            let opened = path.ancestors().filter(|directory| self.opened_directories.contains(*directory));
            stale.extend(opened.last().map(Path::to_owned));
        }
        stale
    }

    /// Returns the paths to look at again.
    fn update_tracked(&mut self) -> Vec<PathBuf> {
        if !self.has_ignored_paths {
            return Vec::new();
        }
        let nested = self.repositories.iter().map(PathBuf::as_path).take(MAX_REPOSITORIES);
        let added = self.tracked.update(&self.root, nested.chain([Path::new("")]));
        added.into_iter().map(|path| self.gap_at(&path).map_or(path, |(gap, _)| gap)).collect()
    }

    /// Returns whether the entries of `directory` belong in the baseline.
    pub fn update_directory(&mut self, directory: &Path, is_during_call: bool) -> bool {
        let is_ignored = self.is_ignored(directory, true);
        let is_needed = || {
            has_descendant(&self.named.files, directory)
                || has_descendant(&self.tracked.files, directory)
                || (!is_during_call && self.named.is_in_tree(directory))
        };
        if is_ignored && is_needed() {
            self.opened_directories.insert(directory.into());
            return true;
        }
        self.opened_directories.remove(directory);
        !is_ignored
    }

    /// What a command creates in a named directory may be a whole build, and does not count.
    pub fn is_named(&self, file: &Path, is_during_call: bool) -> bool {
        self.named.files.contains(file) || (!is_during_call && self.named.is_in_tree(file))
    }

    pub fn is_excluded(&self, path: &Path) -> bool {
        self.excluded.iter().any(|excluded| excluded.strip_prefix(&self.root).is_ok_and(|relative| relative == path))
    }

    /// The changes since `refresh`, which came before the call that began then. Their contents are in the baseline.
    pub fn changes(&mut self, began: SystemTime) -> io::Result<Vec<Change>> {
        if !self.is_current {
            return Err(io::Error::other(Why::UnreadableDir.text()));
        }
        self.sync(Some(began), Vec::new(), &CancellationToken::new())
    }

    fn sync(
        &mut self,
        began: Option<SystemTime>,
        stale: Vec<PathBuf>,
        stop: &CancellationToken,
    ) -> io::Result<Vec<Change>> {
        let mut touched = self.watcher.as_ref().and_then(|watcher| watcher.drain());
        touched.iter().flatten().for_each(|path| self.baseline.distrust(path));
        let root_id = Stat::at(&self.root).map(|root| root.id);
        self.needs_scan |= std::mem::replace(&mut self.root_id, root_id) != root_id;
        let has_rules = touched.as_ref().is_none_or(|paths| paths.iter().any(|path| path.ends_with(IGNORE_FILE)));
        if has_rules || self.needs_scan {
            self.rules = rules(&self.root);
        }
        // What is covered does not change under a call, so new rules take effect before the next.
        self.has_new_rules |= has_rules && touched.is_some();
        let applies_rules = began.is_none() && std::mem::take(&mut self.has_new_rules);
        if applies_rules {
            self.tracked.invalidate();
        }
        touched.take_if(|_| applies_rules || self.needs_scan);
        if let Some(touched) = &mut touched {
            touched.extend(stale);
        }
        let changes = Sweep::new(self, began, stop).run(touched);
        self.needs_scan = changes.is_err();
        self.watcher.take_if(|watcher| watcher.has_failed());
        self.baseline.flush();
        changes
    }

    pub fn is_ignored(&mut self, path: &Path, is_dir: bool) -> bool {
        self.rules.as_mut().is_some_and(|rules| rules.matched(path, is_dir).is_ignore())
    }

    /// Whether the entries of this directory are in the baseline.
    pub fn covers(&self, dir: &Path) -> bool {
        dir.as_os_str().is_empty() || self.baseline.get(dir).is_some_and(|known| known.node.is_dir())
    }

    /// The uncovered thing that the path is, or is in.
    pub fn gap_at(&self, path: &Path) -> Option<(PathBuf, Why)> {
        path.ancestors().find_map(|path| Some((path.into(), self.baseline.get(path)?.node.why()?)))
    }

    pub fn gaps_below(&self, dir: &Path) -> Vec<(PathBuf, Why)> {
        let get_gap = |(path, known): (PathBuf, &Known)| Some((path, known.node.why()?));
        if dir.as_os_str().is_empty() {
            let is_gap = |known: &Known| known.node.why().is_some();
            return self
                .baseline
                .find(is_gap)
                .filter_map(get_gap)
                .filter(|(path, _)| path != Path::new(".git"))
                .collect();
        }
        self.baseline.below(dir).filter_map(get_gap).collect()
    }
}
