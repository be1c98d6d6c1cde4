//! A directory as it was last seen, with a copy of each file. It is kept between runs, and is only a cache: all of it
//! can be read again from the directory, except while a call is changing that.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::attribution::Expectation;
use super::copies::{self, HEADER, Pack, Version};
use super::node::{Node, StoredAttributes};
use super::version1::{KnownV1, RunningV1};

pub const LOCK: &str = "running";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub node: Node,
    pub id: u64,
    /// None if it must be looked at again.
    pub stamp: Option<u64>,
    pub attributes: StoredAttributes,
}

/// The call that is changing the directory. If its program is killed, the next to take the baseline finds this.
#[derive(Serialize, Deserialize)]
pub struct Running {
    pub conversation: OsString,
    pub workspace: OsString,
    pub call: String,
    pub began: SystemTime,
    /// The index up to here is the state before the call.
    pub index_bytes: u64,
    /// `None` in version 1, which took every change for the call's.
    pub expectation: Option<Expectation>,
}

/// A folder for a baseline, which no other instance is using.
pub struct Slot {
    dir: PathBuf,
    /// Holds the lock and `Running`. Its time is the last at which that call was known to be alive.
    pub marker: Arc<File>,
}

impl Slot {
    pub fn take(dir: PathBuf) -> io::Result<Option<Self>> {
        let marker = copies::open(&dir.join(LOCK))?;
        // Some network disks have no locks.
        let is_taken = matches!(marker.try_lock(), Err(TryLockError::WouldBlock));
        Ok((!is_taken).then(|| Self { dir, marker: marker.into() }))
    }

    pub fn running(&self) -> Option<Running> {
        match copies::split_header(&std::fs::read(self.dir.join(LOCK)).ok()?)? {
            (Version::Current, bytes) => postcard::from_bytes(bytes).ok()?,
            (Version::One, bytes) => postcard::from_bytes::<Option<RunningV1>>(bytes).ok()?.map(Into::into),
        }
    }

    pub fn mark(&self, running: Option<&Running>) {
        if let Ok(bytes) = postcard::to_extend(&running, HEADER.to_vec()) {
            let _ = self.marker.write_all_at(&bytes, 0);
        }
    }
}

pub struct Baseline {
    pub slot: Slot,
    pub contents: Pack,
    /// A log of keys, each with what is now known of it.
    index: Pack,
    unwritten: Vec<u8>,
    known: BTreeMap<Box<[u8]>, Known>,
    pub live_bytes: u64,
    /// Whether the index is in version 1. It can then be compared with the directory once, and must be cleared.
    pub is_outdated: bool,
}

/// With a NUL before the name, a directory's entries are neighbours.
fn key(path: &Path) -> Vec<u8> {
    let path = path.as_os_str().as_bytes();
    match memchr::memrchr(b'/', path) {
        Some(slash) => [&path[..slash], b"\0", &path[slash + 1..]].concat(),
        None => [b"\0", path].concat(),
    }
}

fn path(key: &[u8]) -> PathBuf {
    key.split(|byte| *byte == 0).map(OsStr::from_bytes).collect()
}

fn bytes(known: Option<&Known>) -> u64 {
    known.and_then(|known| known.node.blob()).map_or(0, |blob| blob.size)
}

/// One entry of the index, and the bytes after it.
type Decoded<'a> = ((&'a [u8], Option<Known>), &'a [u8]);

fn decode_entry(bytes: &[u8], is_outdated: bool) -> Option<Decoded<'_>> {
    if !is_outdated {
        return postcard::take_from_bytes(bytes).ok();
    }
    let ((key, known), rest) = postcard::take_from_bytes::<(&[u8], Option<KnownV1>)>(bytes).ok()?;
    Some(((key, known.map(Into::into)), rest))
}

impl Baseline {
    /// Reads the index up to `end`, or up to where it is torn.
    pub fn load(slot: Slot, end: u64) -> io::Result<Self> {
        let (contents, index) = (Pack::open(&slot.dir.join("contents"))?, Pack::open(&slot.dir.join("index"))?);
        let (log, mut lines) = (index.read_to(end)?, Vec::new());
        let mut rest = &log[..];
        let is_outdated = index.read_version() == Some(Version::One);
        while let Some((line, after)) = decode_entry(rest, is_outdated)
            && line.0.contains(&0)
        {
            lines.push(line);
            rest = after;
        }
        index.cut((HEADER.len() + log.len() - rest.len()) as u64)?;
        // Building the map from sorted lines is several times faster than inserting each.
        lines.reverse();
        lines.sort_by_key(|(key, _)| *key);
        lines.dedup_by_key(|(key, _)| *key);
        let mut known: BTreeMap<_, _> =
            lines.into_iter().filter_map(|(key, known)| Some((key.into(), known?))).collect();
        let mut lost = false;
        for Known { node, stamp, .. } in known.values_mut() {
            if let Node::File { blob, .. } = node
                && blob.at.take_if(|at| at.saturating_add(blob.size) > contents.size()).is_some()
            {
                (*stamp, lost) = (None, true);
            }
        }
        let live_bytes = known.values().map(Some).map(bytes).sum();
        let mut baseline = Self { slot, contents, index, unwritten: Vec::new(), known, live_bytes, is_outdated };
        if lost && end == u64::MAX {
            baseline.clear()?;
        }
        Ok(baseline)
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    pub fn get(&self, path: &Path) -> Option<&Known> {
        self.known.get(&key(path)[..])
    }

    /// Has it read again, whatever its times say.
    pub fn distrust(&mut self, path: &Path) {
        self.known.get_mut(&key(path)[..]).into_iter().for_each(|known| known.stamp = None);
    }

    fn with_prefix(&self, dir: &Path, separator: u8) -> impl Iterator<Item = (PathBuf, &Known)> {
        let bound = |last: u8| Box::<[u8]>::from([dir.as_os_str().as_bytes(), &[last]].concat());
        self.known.range(bound(separator)..bound(separator + 1)).map(|(key, known)| (path(key), known))
    }

    /// Sorted by name.
    pub fn children(&self, dir: &Path) -> impl Iterator<Item = (PathBuf, &Known)> {
        self.with_prefix(dir, 0)
    }

    /// Of any directory but the root.
    pub fn below(&self, dir: &Path) -> impl Iterator<Item = (PathBuf, &Known)> {
        self.children(dir).chain(self.with_prefix(dir, b'/'))
    }

    /// It goes through all that is known.
    pub fn find(&self, wanted: impl Fn(&Known) -> bool) -> impl Iterator<Item = (PathBuf, &Known)> {
        self.known.iter().filter(move |(_, known)| wanted(known)).map(|(key, known)| (path(key), known))
    }

    /// Returns what was known before.
    pub fn set(&mut self, path: &Path, known: Option<Known>) -> Option<Known> {
        let key = key(path);
        if self.known.get(&key[..]) != known.as_ref() || known.as_ref().is_some_and(|known| known.node.blob().is_some())
        {
            let _ = postcard::to_io(&(&key, &known), &mut self.unwritten);
        }
        self.live_bytes += bytes(known.as_ref());
        let old = match known {
            Some(known) => self.known.insert(key.into(), known),
            None => self.known.remove(&key[..]),
        };
        self.live_bytes -= bytes(old.as_ref());
        old
    }

    /// Returns the index's size, if all of it is written. On a full disk the rest waits for the next time.
    pub fn flush(&mut self) -> Option<u64> {
        if !self.unwritten.is_empty() && !self.is_outdated {
            let end = self.index.size();
            self.index.append(&self.unwritten).inspect_err(|_| drop(self.index.cut(end))).ok()?;
            self.unwritten = Vec::new();
        }
        Some(self.index.size())
    }

    pub fn index_bytes(&self) -> u64 {
        self.index.size()
    }

    /// The room that old versions take.
    pub fn waste(&self) -> u64 {
        (self.contents.size() + self.index.size()).saturating_sub(self.live_bytes + 200 * self.count() as u64)
    }

    pub fn clear(&mut self) -> io::Result<()> {
        (self.known, self.unwritten, self.live_bytes, self.is_outdated) = Default::default();
        self.index.cut(0)?;
        self.contents.cut(0)
    }
}
