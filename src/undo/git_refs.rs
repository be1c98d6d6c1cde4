//! A repository's branches, tags and stashes, so that one which a command drops can be restored.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::node::{self, Change, Kind, Node, Stat};
use super::{Setup, head};
use crate::process::run_git;
use crate::text;

const STASH: &str = "refs/stash";

/// Stored: the order of the fields is the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitRef {
    /// The repository's root, named as in a `Change`.
    repository: OsString,
    /// `refs/stash` for every stash.
    name: String,
    pub object_id: String,
    /// Of a stash.
    message: String,
}

impl GitRef {
    pub fn is_stash(&self) -> bool {
        self.name == STASH
    }

    pub fn get_label(&self) -> String {
        let short_id = self.object_id.get(..7).unwrap_or(&self.object_id);
        let label = match (self.name.strip_prefix("refs/heads/"), self.name.strip_prefix("refs/tags/")) {
            (Some(branch), _) => format!("git branch {branch}"),
            (_, Some(tag)) => format!("git tag {tag}"),
            _ => format!("git stash {short_id} “{}”", text::one_line(&self.message, 50)),
        };
        if self.repository.is_empty() { label } else { format!("{label} in {}", self.repository.display()) }
    }

    pub fn create(&self, setup: &Setup) -> io::Result<()> {
        let root = setup.workspace.join(&self.repository);
        if self.is_stash() {
            return run_git(&root, &["stash", "store", "--quiet", "--message", &self.message, &self.object_id])
                .map(drop);
        }
        // The empty old value makes it fail if the name exists.
        run_git(&root, &["update-ref", "-m", "triptych undo", &self.name, &self.object_id, ""]).map(drop)
    }

    pub fn delete(&self, setup: &Setup) -> io::Result<()> {
        let root = setup.workspace.join(&self.repository);
        if !self.is_stash() {
            return run_git(&root, &["update-ref", "-d", &self.name, &self.object_id]).map(drop);
        }
        let stashes = list_stashes(&root)?;
        let index = stashes.iter().position(|(object_id, _)| *object_id == self.object_id);
        let name = format!("stash@{{{}}}", index.ok_or(io::ErrorKind::NotFound)?);
        run_git(&root, &["stash", "drop", "--quiet", &name]).map(drop)
    }

    /// Why it can be neither created nor deleted.
    pub fn find_obstacle(&self, setup: &Setup) -> Option<String> {
        let root = setup.workspace.join(&self.repository);
        if run_git(&root, &["cat-file", "-e", &self.object_id]).is_err() {
            return Some(format!("git no longer has the object {}", self.object_id));
        }
        let is_checked_out = head::Head::of(&root).is_some_and(|head| head.is_on(&self.name));
        is_checked_out.then(|| "it is checked out".into())
    }
}

/// Object ids and messages, the latest first.
fn list_stashes(root: &Path) -> io::Result<Vec<(String, String)>> {
    let listing = run_git(root, &["log", "--walk-reflogs", "--format=%H %gs", STASH, "--"])?;
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(id, message)| (id.into(), message.into()))
        .collect())
}

/// All references of one repository, by the path that a `Change` of each has.
#[derive(Default)]
pub struct RefSnapshot(BTreeMap<PathBuf, GitRef>);

impl RefSnapshot {
    fn read(root: &Path, setup: &Setup) -> io::Result<Self> {
        let arguments = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", STASH];
        let listing = run_git(root, &arguments)?;
        let repository = setup.name(root);
        let mut refs = BTreeMap::new();
        let mut add = |key: &str, name: &str, object_id: String, message: String| {
            let git_ref = GitRef { repository: repository.clone().into(), name: name.into(), object_id, message };
            refs.insert(repository.join(".git").join(key), git_ref);
        };
        for (object_id, name) in String::from_utf8_lossy(&listing).lines().filter_map(|line| line.split_once(' ')) {
            if name != STASH {
                add(name, name, object_id.into(), String::new());
                continue;
            }
            // Restoring in the order of these keys puts the latest on top.
            for (depth, (object_id, message)) in list_stashes(root)?.into_iter().rev().enumerate() {
                add(&format!("stash/{depth:06}-{object_id}"), STASH, object_id, message);
            }
        }
        Ok(Self(refs))
    }

    /// The reference that has the place of `git_ref`, whose `Change` has `path`. A stash has no fixed place.
    fn find(&self, path: &Path, git_ref: &GitRef) -> Option<&GitRef> {
        if !git_ref.is_stash() {
            return self.0.get(path);
        }
        self.0.values().find(|other| other.is_stash() && other.object_id == git_ref.object_id)
    }

    /// One change per reference that deletes it.
    pub fn list_deletions(&self) -> impl Iterator<Item = Change> {
        self.0.iter().map(|(path, git_ref)| Change::new(path, Node::GitRef(git_ref.clone().into()), Node::Absent))
    }

    /// The references that `later` lacks, and a gap for each that it has elsewhere, unless `is_reported` already.
    pub fn compare(&self, later: &Self, is_reported: impl Fn(&str) -> bool) -> (Vec<Change>, Vec<String>) {
        let mut deletions = Vec::new();
        let mut gaps = Vec::new();
        for (path, git_ref) in &self.0 {
            match later.find(path, git_ref) {
                None => deletions.push(Change::new(path, Node::GitRef(git_ref.clone().into()), Node::Absent)),
                Some(moved) if moved.object_id != git_ref.object_id && !is_reported(&git_ref.name) => {
                    let (label, from, to) = (git_ref.get_label(), &git_ref.object_id, &moved.object_id);
                    gaps.push(format!("{label} moved from {from} to {to}, and stays there"));
                }
                Some(_) => {}
            }
        }
        (deletions, gaps)
    }
}

/// Snapshots by repository root. Git runs only when a repository's reference files have changed.
#[derive(Default)]
pub struct RefCache(HashMap<PathBuf, (Option<u64>, Arc<RefSnapshot>)>);

impl RefCache {
    pub fn get_snapshot(&mut self, root: &Path, setup: &Setup) -> Option<Arc<RefSnapshot>> {
        // Git would otherwise answer for a repository further up.
        if !root.join(".git").exists() {
            return None;
        }
        let fingerprint = read_fingerprint(root);
        if let Some((_, snapshot)) = self.0.get(root).filter(|(known, _)| known.is_some() && *known == fingerprint) {
            return Some(snapshot.clone());
        }
        let snapshot = Arc::new(RefSnapshot::read(root, setup).ok()?);
        self.0.insert(root.into(), (fingerprint, snapshot.clone()));
        Some(snapshot)
    }

    /// What is now in the place of `git_ref`, whose `Change` has `path`.
    pub fn get_current(&mut self, path: &Path, git_ref: &GitRef, setup: &Setup) -> Node {
        let snapshot = self.get_snapshot(&setup.workspace.join(&git_ref.repository), setup);
        match snapshot.as_ref().and_then(|snapshot| snapshot.find(path, git_ref)) {
            Some(current) if current.object_id == git_ref.object_id => Node::GitRef(git_ref.clone().into()),
            Some(current) => Node::GitRef(current.clone().into()),
            None => Node::Absent,
        }
    }
}

/// Git changes a reference by a rename, which shows in its directory's time. `None` if a change is too recent for
/// the next to show.
fn read_fingerprint(root: &Path) -> Option<u64> {
    let common = head::get_common_dir(root);
    let mut pending =
        ["packed-refs", "logs/refs/stash", "reftable", "refs/heads", "refs/tags"].map(|it| common.join(it)).to_vec();
    let mut stamps = Vec::new();
    while let Some(path) = pending.pop() {
        let Some(stat) = Stat::at(&path) else { continue };
        stamps.push(stat.has_settled.then_some(stat.stamp)?);
        if stat.kind == Kind::Dir {
            let entries = crate::store::entries(&path);
            pending.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
        }
    }
    Some(node::digest(stamps))
}
