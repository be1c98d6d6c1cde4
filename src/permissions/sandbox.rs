//! The paths that the sandbox makes read-only or hides.
//!
//! The workspace is indexed once. After that only the directories whose timestamp has changed are listed again.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use super::Policy;
use super::place::{self, Place};
use super::rule::{Files, Scope};
use super::shell::{Touch, Use};
use crate::lock::lock;
use crate::protocol::{Mode, Ruling};
use crate::store::entries;

/// Installed packages ship certificates and editor settings, which must stay readable and removable.
const DEPENDENCY_DIRECTORIES: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
/// A directory that contains one of these is a virtual environment or a build cache.
const DEPENDENCY_MARKERS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];
/// Within this time after a change, a second change can leave a directory's timestamp the same.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);
/// bubblewrap's start-up time grows quadratically with the number of mounts.
const MAX_MOUNTS: usize = 500;
/// The number of entries outside the workspace that are checked against the Read rules.
const MAX_OUTSIDE_ENTRIES: usize = 5000;
/// No pattern matches this name in particular, so a rule that matches it covers its whole directory.
const PROBE_NAME: &str = "\u{1}";

#[derive(Default)]
struct DirectoryListing {
    /// The inode and change time. None if the listing may not be reused.
    stamp: Option<(u64, SystemTime)>,
    subdirectories: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    hidden: Vec<PathBuf>,
}

#[derive(Default)]
struct Index {
    /// The file rules under which the listings were classified.
    rule_texts: Vec<(Ruling, String)>,
    listings: HashMap<PathBuf, DirectoryListing>,
}

static INDEXES: Mutex<BTreeMap<PathBuf, Index>> = Mutex::new(BTreeMap::new());

impl Policy {
    /// The existing paths that the sandbox must make read-only, and those that it must hide. This blocks.
    pub fn sandbox_exclusions(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let mut policy = self.clone();
        policy.mode = Mode::Default;
        policy.locks.clear();
        policy.protects_git_programs = false;
        // A rule for the whole Read tool is about that tool. Applied here, it would hide every file from every program.
        policy.rules.retain(|rule| !matches!(rule.scope, Scope::WholeTool) || rule.files == Some(Files::Edit));

        let mut read_only = self.own_dirs.clone();
        let mut hidden = policy.list_outside_secrets();
        for root in self.working_dirs() {
            policy.index_directory(root, &mut read_only, &mut hidden);
            let git_paths = self.list_git_paths(root);
            read_only.extend(git_paths.iter().filter(|path| path.starts_with(root)).cloned());
        }
        read_only.extend(policy.remove_exempt_files(&mut hidden));
        (self.reduce_to_mounts(read_only), self.reduce_to_mounts(hidden))
    }

    fn index_directory(&self, root: &Path, read_only: &mut Vec<PathBuf>, hidden: &mut Vec<PathBuf>) {
        let file_rules = self.rules.iter().filter(|rule| rule.files.is_some());
        let rule_texts: Vec<_> = file_rules.map(|rule| (rule.ruling, rule.text().to_owned())).collect();
        let previous = lock(&INDEXES).remove(root).filter(|index| index.rule_texts == rule_texts);
        let mut previous = previous.unwrap_or_default().listings;
        let mut listings = HashMap::with_capacity(previous.len());
        let settled_time = SystemTime::now() - TIMESTAMP_RESOLUTION;
        let mut pending = vec![root.to_owned()];
        while let Some(directory) = pending.pop() {
            let Ok(metadata) = directory.symlink_metadata() else { continue };
            let change_time = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            let stamp = (metadata.ino(), SystemTime::UNIX_EPOCH + change_time);
            let listing = match previous.remove(&directory) {
                Some(listing) if listing.stamp == Some(stamp) => listing,
                _ => {
                    let stamp = Some(stamp).filter(|(_, change_time)| *change_time < settled_time);
                    DirectoryListing { stamp, ..self.classify_entries(&directory, directory == root) }
                }
            };
            pending.extend_from_slice(&listing.subdirectories);
            read_only.extend_from_slice(&listing.read_only);
            hidden.extend_from_slice(&listing.hidden);
            listings.insert(directory, listing);
        }
        lock(&INDEXES).insert(root.into(), Index { rule_texts, listings });
    }

    fn classify_entries(&self, directory: &Path, is_root: bool) -> DirectoryListing {
        let mut listing = DirectoryListing::default();
        let is_protected = |path: &Path| {
            self.judge_touch(&Touch::new(Use::Write, Some(Place::found(path))), "write", true).ruling != Ruling::Allow
        };
        let is_in_protected_directory = !is_root && is_protected(&directory.join(PROBE_NAME));
        let mut has_dependency_marker = false;
        for entry in entries(directory) {
            let name = entry.file_name();
            let path = entry.path();
            let Ok(file_type) = entry.file_type() else { continue };
            let is_directory = file_type.is_dir() || (file_type.is_symlink() && path.is_dir());
            let tested_path = if is_directory { path.join(PROBE_NAME) } else { path.clone() };
            has_dependency_marker |= DEPENDENCY_MARKERS.iter().any(|marker| name == *marker);
            if self.hides(&tested_path, true) {
                listing.hidden.push(path);
                continue;
            }
            if !is_in_protected_directory && is_protected(&tested_path) {
                listing.read_only.push(path.clone());
            }
            if file_type.is_dir() && name != ".git" && !DEPENDENCY_DIRECTORIES.iter().any(|known| name == *known) {
                listing.subdirectories.push(path);
            }
        }
        if has_dependency_marker && !is_root {
            listing.subdirectories.clear();
        }
        listing
    }

    /// The credentials in the home, the program's own data, and what Read rules cover outside the workspace.
    fn list_outside_secrets(&self) -> Vec<PathBuf> {
        let top_level = [&self.home].into_iter().chain(&self.own_dirs).flat_map(|directory| entries(directory));
        let mut candidates: Vec<_> = top_level.map(|entry| entry.path()).collect();
        candidates.extend(self.data_directory.clone());

        for rule in self.rules.iter().filter(|rule| rule.ruling != Ruling::Allow && rule.files == Some(Files::Read)) {
            let Scope::Path(pattern) = &rule.scope else { continue };
            if pattern.reaches_into(&self.workspace) {
                continue;
            }
            let mut pending = std::collections::VecDeque::from([PathBuf::from("/")]);
            let mut entry_count = 0;
            while let Some(directory) = pending.pop_front().filter(|_| entry_count < MAX_OUTSIDE_ENTRIES) {
                for path in entries(&directory).map(|entry| entry.path()).filter(|path| pattern.reaches_into(path)) {
                    entry_count += 1;
                    if pattern.matches(&path) {
                        candidates.push(path);
                    } else {
                        pending.push_back(path);
                    }
                }
            }
        }
        candidates.retain(|path| self.hides(&if path.is_dir() { path.join(PROBE_NAME) } else { path.clone() }, true));
        // Under XDG_CONFIG_HOME these have other names than the listed ones.
        let is_restricted = |path: &PathBuf| !path.starts_with(&self.home) || self.hides(path, true);
        candidates.extend(place::list_home_secrets(&self.home).into_iter().filter(is_restricted));
        candidates
    }

    /// Resolves `paths` and drops the nested ones. Past `MAX_MOUNTS`, the directories with the most paths replace them.
    fn reduce_to_mounts(&self, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let contains_workspace = |path: &Path| self.working_dirs().any(|directory| directory.starts_with(path));
        let mut mounts: Vec<_> = paths.into_iter().filter_map(|path| path.canonicalize().ok()).collect();
        mounts.retain(|path| !contains_workspace(path));
        loop {
            mounts.sort();
            mounts.dedup_by(|path, earlier| path.starts_with(earlier));
            if mounts.len() <= MAX_MOUNTS {
                return mounts;
            }
            let mut counts: BTreeMap<&Path, usize> = BTreeMap::new();
            for directory in mounts.iter().flat_map(|path| path.ancestors().skip(1)) {
                *counts.entry(directory).or_default() += 1;
            }
            counts.retain(|directory, count| *count > 1 && !contains_workspace(directory));
            // The deepest directory that removes the whole excess, or else the one that removes the most.
            let excess = mounts.len() - MAX_MOUNTS;
            let best = counts.into_iter().max_by_key(|(path, count)| (excess.min(count - 1), path.iter().count()));
            let Some((directory, _)) = best else { return mounts };
            mounts.push(directory.to_owned());
        }
    }
}
