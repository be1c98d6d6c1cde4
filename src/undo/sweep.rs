//! One look at a tree, or at some paths in it, that brings its baseline up to date and notes each difference.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use tokio_util::sync::CancellationToken;

use super::baseline::Known;
use super::node::{self, Blob, Change, Doubt, Inode, Kind, Node, Stat, Why};
use super::tree::Tree;
use super::{free_space, sqlite};
use crate::atomic_file::TEMPORARY_NAME;
use crate::store::parallel;

pub const REPOSITORIES: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// A larger ignored file is a log, a database or a build's product.
const MAX_IGNORED_BYTES: u64 = 1 << 20;
/// Smaller files are read in the order of their directories, which is faster.
const SMALL_BYTES: u64 = 16 << 10;
/// How many entries of an ignored directory are looked at, to tell that it has changed.
const GLANCE: usize = 512;
/// Files are read this many at a time, so that a run that ends early keeps its work.
const BATCH: usize = 8192;

/// A path in the tree, with None if nothing is there.
type Entry = (PathBuf, Option<Stat>);

pub struct Sweep<'a> {
    tree: &'a mut Tree,
    /// When the call began, if the changes are a call's. Otherwise only what is not covered is noted.
    began: Option<SystemTime>,
    stop: &'a CancellationToken,
    unread: Vec<(PathBuf, Stat)>,
    changes: Vec<Change>,
    /// The ids of what is copied and has left its place, and of what has come to one though it is older than the call.
    left: HashSet<u64>,
    arrived: Vec<(usize, u64)>,
    /// The indexes of the changes that put another inode at their path, each with its `Stat`.
    replaced: Vec<(usize, Stat)>,
    /// The ids of files that have newly been seen to have several names.
    new_links: HashSet<u64>,
    /// The directories that are not copied, by their ids. Filled once one may have been moved.
    unkept_dirs: HashMap<u64, Why>,
    has_all_unkept_dirs: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(tree: &'a mut Tree, began: Option<SystemTime>, stop: &'a CancellationToken) -> Self {
        let (unread, changes, left, arrived, replaced, new_links, unkept_dirs) = Default::default();
        Self {
            tree,
            began,
            stop,
            unread,
            changes,
            left,
            arrived,
            replaced,
            new_links,
            unkept_dirs,
            has_all_unkept_dirs: false,
        }
    }

    /// Without `touched`, it looks at everything.
    pub fn run(mut self, touched: Option<BTreeSet<PathBuf>>) -> io::Result<Vec<Change>> {
        if let Some(mut paths) = touched {
            paths.extend(self.tree.linked.iter().cloned());
            self.look_at(paths)?;
            let ids = std::mem::take(&mut self.new_links);
            if !ids.is_empty() {
                self.look_at(self.tree.baseline.find(|known| ids.contains(&known.id)).map(|(path, _)| path).collect())?;
            }
        } else {
            let device = Stat::at(&self.tree.root).map_or(0, |root| root.device);
            let entries =
                self.list(Path::new(""), device, &self.room().into()).map_err(|why| io::Error::other(why.text()))?;
            self.descend(entries)?;
        }
        for (change, _) in self.arrived.iter().filter(|(_, id)| !self.left.contains(id)) {
            self.changes[*change].doubt = Some(Doubt::MovedIn);
        }
        for (index, stat) in &self.replaced {
            let is_older = self.began.is_some_and(|began| node::is_before(stat.born, began));
            if is_older || stat.is_linked || self.left.contains(&stat.id) {
                self.changes[*index].inode = Inode::Moved;
            }
        }
        Ok(self.changes)
    }

    fn look_at(&mut self, paths: BTreeSet<PathBuf>) -> io::Result<()> {
        let mut outermost: Vec<_> = paths.into_iter().collect();
        outermost.dedup_by(|path, earlier| path.starts_with(earlier));
        outermost.retain(|path| path.parent().is_some_and(|dir| self.tree.covers(dir)));
        self.descend(parallel::map(&outermost, |path| (path.clone(), Stat::at(&self.tree.root.join(path)))))
    }

    /// A call may pass the limits by a quarter, so that its own work is covered also in a tree that is full.
    fn stretched(&self, limit: u64) -> u64 {
        limit + if self.began.is_some() { limit / 4 } else { 0 }
    }

    fn room(&self) -> usize {
        (self.stretched(self.tree.limits.files as u64) as usize)
            .saturating_sub(self.tree.baseline.count() + self.unread.len())
    }

    fn go_on(&self) -> io::Result<()> {
        if self.stop.is_cancelled() { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }

    /// Level by level, so that what is left out of a tree with too many files is what lies deepest.
    fn descend(&mut self, mut level: Vec<Entry>) -> io::Result<()> {
        while !level.is_empty() {
            let dirs: Vec<_> = std::mem::take(&mut level).into_iter().filter_map(|entry| self.visit(entry)).collect();
            let room = self.room().saturating_sub(dirs.iter().filter(|(dir, _)| !self.tree.covers(dir)).count()).into();
            let listings =
                parallel::map(&dirs, |(dir, stat)| self.go_on().map(|()| self.list(dir, stat.device, &room)));
            for ((dir, stat), listing) in dirs.into_iter().zip(listings) {
                let node = listing?.map_or_else(
                    |why| stat.unkept(why),
                    |entries| {
                        level.extend(entries);
                        Node::Dir { mode: stat.mode }
                    },
                );
                let attributes = stat.read_attributes(&self.tree.root.join(&dir));
                self.set(&dir, Some((Known { node, id: stat.id, stamp: Some(0), attributes }, &stat)));
            }
        }
        self.read_files()
    }

    /// Those of a directory's entries that need a closer look, and those that are gone.
    fn list(&self, dir: &Path, device: u64, room: &AtomicUsize) -> Result<Vec<Entry>, Why> {
        let (tree, is_new) = (&*self.tree, !self.tree.covers(dir));
        let (real, most) = (tree.root.join(dir), if is_new { room.load(Ordering::Relaxed) } else { tree.limits.files });
        if is_new && most == 0 {
            return Err(Why::TooMany);
        }
        tree.watcher.iter().for_each(|watcher| watcher.add(&real, device, dir));
        let listed = real.read_dir().and_then(|entries| entries.take(most + 1).collect::<io::Result<Vec<_>>>());
        let listed = match listed {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Vec::new(),
            listed => listed.map_err(|_| Why::UnreadableDir)?,
        };
        let take = |left: usize| left.checked_sub(listed.len());
        if listed.len() > most || (is_new && room.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err()) {
            return Err(Why::TooMany);
        }
        let mut listed: Vec<_> = listed.into_iter().map(|entry| (dir.join(entry.file_name()), entry)).collect();
        listed.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        let (mut known, mut entries) = (tree.baseline.children(dir).peekable(), Vec::new());
        for (path, entry) in listed {
            let gone = std::iter::from_fn(|| known.next_if(|(known, _)| known.as_os_str() < path.as_os_str()));
            entries.extend(gone.map(|(path, _)| (path, None)));
            let stamp = known.next_if(|(known, _)| known.as_os_str() == path.as_os_str()).and_then(|(_, known)| {
                // The limits or the ignore rules may have changed.
                known.stamp.filter(|_| known.node.why().is_none())
            });
            let stat = match entry.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                metadata => Some(Stat::of(&metadata.map_err(|_| Why::UnreadableDir)?)),
            };
            if stat.is_none_or(|stat| Some(stat.stamp) != stamp || stat.is_linked) || path.ends_with(".git") {
                entries.push((path, stat));
            }
        }
        entries.extend(known.map(|(path, _)| (path, None)));
        Ok(entries)
    }

    /// Returns it if it is a directory to go into.
    fn visit(&mut self, (path, stat): Entry) -> Option<(PathBuf, Stat)> {
        if let Some(stat) = stat.filter(|stat| stat.is_linked) {
            self.new_links.extend(self.tree.linked.insert(path.clone()).then_some(stat.id));
        } else {
            self.tree.linked.remove(&path);
        }
        if path.ends_with(".git") {
            self.tree.repositories.extend(path.parent().map(Into::into));
        }
        // Another instance may be in the middle of a write.
        let Some(stat) = stat.filter(|stat| stat.kind == Kind::Dir || !path.ends_with(TEMPORARY_NAME)) else {
            self.set(&path, None);
            return None;
        };
        let known = self.tree.baseline.get(&path);
        if stat.kind != Kind::Dir {
            // A call does not bring into the baseline what it has not touched.
            let stands =
                |known: &Known| known.stamp == Some(stat.stamp) && (known.node.why().is_none() || self.began.is_some());
            if !known.is_some_and(stands) {
                self.unread.push((path, stat));
            }
            return None;
        }
        let (was_dir, was_unkept) =
            (known.is_some_and(|known| known.node.is_dir()), known.and_then(|known| known.node.why()));
        let why = match was_unkept {
            _ if self.tree.is_excluded(&path) => return None,
            _ if REPOSITORIES.iter().any(|name| path.ends_with(name)) => Why::Repository,
            // Were new rules to apply under a call, the files that they uncover would seem to be its work.
            Some(why @ (Why::IgnoredDir | Why::TooMany)) if self.began.is_some() => why,
            _ if was_dir && self.began.is_some() => return Some((path, stat)),
            _ if !self.tree.update_directory(&path, self.began.is_some()) => Why::IgnoredDir,
            _ if !was_dir && let Some(why) = self.moved_unkept(&stat) => why,
            _ => return Some((path, stat)),
        };
        let stamp = if why == Why::IgnoredDir { self.glance(&path, &stat) } else { 0 };
        self.set(
            &path,
            Some((Known { node: stat.unkept(why), id: stat.id, stamp: Some(stamp), attributes: None }, &stat)),
        );
        None
    }

    /// A directory that is not copied stays so when a call renames it.
    fn moved_unkept(&mut self, stat: &Stat) -> Option<Why> {
        self.began.filter(|began| stat.born < *began)?;
        if !std::mem::replace(&mut self.has_all_unkept_dirs, true) {
            let all = self.tree.baseline.find(|known| known.node.why().is_some_and(Why::is_dir));
            self.unkept_dirs.extend(all.filter_map(|(_, known)| Some((known.id, known.node.why()?))));
        }
        self.unkept_dirs.get(&stat.id).copied().filter(|why| *why != Why::UnreadableDir)
    }

    /// A stamp for an ignored directory, from its first entries. The watcher, if there is one, covers the rest.
    fn glance(&mut self, dir: &Path, stat: &Stat) -> u64 {
        let root = self.tree.root.join(dir);
        if let Some(watcher) = &self.tree.watcher {
            watcher.add_ignored(&root, stat.inode, dir, &self.tree.excluded);
        }
        let (mut queue, mut stamps) = (VecDeque::from([root]), vec![stat.stamp]);
        while let Some(real) = queue.pop_front().filter(|_| stamps.len() < GLANCE) {
            for entry in real.read_dir().into_iter().flatten().flatten().take(GLANCE - stamps.len()) {
                let Some(stat) = entry.metadata().ok().as_ref().map(Stat::of) else { continue };
                stamps.push(stat.stamp);
                self.new_links.extend(stat.is_linked.then_some(stat.id));
                if stat.kind == Kind::Dir && !self.tree.excluded.contains(&entry.path()) {
                    queue.push_back(entry.path());
                }
            }
        }
        node::digest(stamps)
    }

    /// Why a file of `size` bytes gets no snapshot, however much room there is.
    fn find_exclusion(&mut self, path: &Path, size: u64, has_snapshot: bool) -> Option<Why> {
        let tree = &mut *self.tree;
        if tree.is_named(path, self.began.is_some()) {
            return (size > tree.limits.get_named_file_bytes()).then_some(Why::Large { size });
        }
        if !tree.tracked.files.contains(path) {
            if !has_snapshot && path.parent().is_some_and(|parent| tree.opened_directories.contains(parent)) {
                return Some(Why::InIgnoredDir { size });
            }
            // A development database is usually ignored, and a migration does not name it.
            let is_database = |tree: &Tree| size <= tree.limits.file_bytes && sqlite::is_member(&tree.root.join(path));
            if size > MAX_IGNORED_BYTES && tree.is_ignored(path, false) && !is_database(tree) {
                return Some(Why::LargeIgnored { size });
            }
        }
        (size > tree.limits.file_bytes).then_some(Why::Large { size })
    }

    /// For each file: the snapshot that it already has, or why it gets none.
    fn allot_room(&mut self, unread: &mut [(PathBuf, Stat)]) -> Vec<Result<Option<Blob>, Why>> {
        // Where not all fit, the small ones are the work.
        unread.sort_by_key(|(_, stat)| stat.size > SMALL_BYTES);
        let first_large = unread.partition_point(|(_, stat)| stat.size <= SMALL_BYTES);
        unread[first_large..].sort_by_key(|(_, stat)| stat.size);
        let mut verdicts = Vec::with_capacity(unread.len());
        let mut required_bytes = 0;
        for (path, stat) in &*unread {
            let kept = self.tree.baseline.get(path).and_then(|known| known.node.blob().copied());
            let is_file = stat.kind == Kind::File;
            let exclusion = is_file.then(|| self.find_exclusion(path, stat.size, kept.is_some())).flatten();
            required_bytes += if is_file && exclusion.is_none() && kept.is_none() { stat.size } else { 0 };
            verdicts.push(exclusion.map_or(Ok(kept), Err));
        }
        let (limits, live_bytes) = (self.tree.limits, self.tree.baseline.live_bytes);
        let mut quota_room = self.stretched(limits.tree_bytes.min(limits.store_bytes / 2)).saturating_sub(live_bytes);
        let mut disk_room = match required_bytes {
            0 => 0,
            _ => free_space::get_baseline_room(&self.tree.data_dir, live_bytes, required_bytes),
        };
        for ((_, stat), verdict) in unread.iter().zip(&mut verdicts).filter(|((_, stat), _)| stat.kind == Kind::File) {
            let size = stat.size;
            match verdict {
                Ok(Some(kept)) => quota_room = (quota_room + kept.size).saturating_sub(size),
                Ok(None) if size > quota_room => *verdict = Err(Why::NoRoom { size }),
                Ok(None) if size > disk_room => *verdict = Err(Why::DiskFull { size }),
                Ok(None) => (quota_room, disk_room) = (quota_room - size, disk_room - size),
                Err(_) => {}
            }
        }
        verdicts
    }

    fn read_files(&mut self) -> io::Result<()> {
        let mut unread = std::mem::take(&mut self.unread);
        let verdicts = self.allot_room(&mut unread);
        let jobs: Vec<_> = unread.iter().zip(verdicts).collect();
        for batch in jobs.chunks(BATCH) {
            let results = parallel::map(batch, |((path, stat), verdict)| {
                self.go_on()?;
                io::Result::Ok(match verdict {
                    Ok(kept) => (self.read(path, stat, *kept), stat.read_attributes(&self.tree.root.join(path))),
                    Err(why) => (stat.unkept(*why), None),
                })
            });
            for (((path, stat), _), result) in batch.iter().zip(results) {
                let (node, attributes) = result?;
                let is_sure =
                    node.why().is_some() || (stat.has_settled && node.blob().is_none_or(|blob| blob.at.is_some()));
                let known = Known { node, id: stat.id, stamp: is_sure.then_some(stat.stamp), attributes };
                self.set(path, Some((known, stat)));
            }
            self.tree.baseline.flush();
        }
        Ok(())
    }

    fn read(&self, path: &Path, stat: &Stat, kept: Option<Blob>) -> Node {
        let node = stat.capture(&self.tree.root.join(path), self.tree.limits.file_bytes.max(stat.size), |bytes| {
            let blob = Blob::unstored(bytes);
            let stored = || Blob { at: self.tree.baseline.contents.append(bytes).ok(), ..blob };
            kept.filter(|kept| *kept == blob && kept.at.is_some()).unwrap_or_else(stored)
        });
        // Before a call, a prompt must be able to say that it has no snapshot.
        match node.blob() {
            Some(blob) if blob.at.is_none() && self.began.is_none() => stat.unkept(Why::DiskFull { size: blob.size }),
            _ => node,
        }
    }

    fn note_leaving(&mut self, old: &Known) {
        match old.node.why() {
            None => drop(self.left.insert(old.id)),
            Some(why) => self.unkept_dirs.extend(why.is_dir().then_some((old.id, why))),
        }
    }

    fn set(&mut self, path: &Path, found: Option<(Known, &Stat)>) {
        let (known, stat) = found.filter(|(known, _)| known.node.exists()).unzip();
        let id = stat.map(|stat| stat.id);
        let stamp = known.as_ref().and_then(|known| known.stamp);
        let after = known.as_ref().map_or(Node::Absent, |known| known.node.clone());
        let attributes_after = known.as_ref().and_then(|known| known.attributes.clone());
        self.tree.has_ignored_paths |= after.why().is_some_and(Why::is_ignored);
        let old = self.tree.baseline.set(path, known);
        let (is_same, old_stamp) = (old.as_ref().map(|old| old.id) == id, old.as_ref().and_then(|old| old.stamp));
        if let Some(old) = old.as_ref().filter(|_| !is_same) {
            self.note_leaving(old);
        }
        let (before, attributes_before) = old.map_or((Node::Absent, None), |old| (old.node, old.attributes));
        if before.is_dir() && !after.is_dir() {
            for path in self.tree.baseline.below(path).map(|(path, _)| path).collect::<Vec<_>>() {
                // A directory that is only out of sight has not lost its files.
                if let Some(old) = self.tree.baseline.set(&path, None).filter(|_| !is_same && self.began.is_some()) {
                    self.note_leaving(&old);
                    self.changes.push(Change {
                        attributes_before: old.attributes,
                        ..Change::new(path, old.node, Node::Absent)
                    });
                }
            }
        }
        let is_change = match (&before, &after) {
            (Node::Unkept { why: Why::IgnoredDir, .. }, Node::Unkept { .. }) => old_stamp != stamp,
            (Node::Unkept { id, stamp, .. }, Node::Unkept { id: new_id, stamp: new_stamp, .. })
                if self.began.is_some() =>
            {
                (id, stamp) != (new_id, new_stamp)
            }
            _ => before != after || (attributes_before != attributes_after && !self.tree.baseline.is_outdated),
        };
        if is_change && (self.began.is_some() || after.why().is_some()) {
            let is_older = |stat: &&Stat| self.began.is_some_and(|began| node::is_before(stat.born, began));
            let arrived = stat.filter(is_older).filter(|stat| !is_same && stat.kind != Kind::Dir && !stat.is_linked);
            self.arrived.extend(arrived.map(|stat| (self.changes.len(), stat.id)));
            let in_place = is_same && stat.is_some_and(|stat| stat.is_linked);
            self.replaced.extend(stat.filter(|_| !is_same).map(|stat| (self.changes.len(), *stat)));
            let inode = if is_same { Inode::Same } else { Inode::New };
            let change = Change::new(path, before, after);
            self.changes.push(Change { in_place, inode, attributes_before, attributes_after, ..change });
        }
    }
}
