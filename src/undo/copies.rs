//! The stored contents of files: append-only packs, each with one writer. A copy is checked by its hash when it is read.

use std::collections::{HashMap, HashSet};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::node::{Blob, Change, Hash, Node};
use super::version1::{self, ChangeV1};
use super::{Limits, Setup, free_space};
use crate::lock::lock;
use crate::store::{self, COPIES};

/// The start of each of undo's files, with the version of their format.
pub const HEADER: &[u8] = b"triptych undo 2\n";
/// The store is cleaned up a pack at a time.
const PACK_BYTES: u64 = 32 << 20;
/// Evicting a smaller version would free nothing worth its loss.
const TINY_BYTES: u64 = 16 << 10;
const LARGE_BYTES: u64 = 1 << 20;
/// A pack's `Priority` is the top two bits of its id.
const PRIORITY_SHIFT: u32 = 30;

/// How useful a snapshot is. The lowest is evicted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A version that a tool call wrote. Only a diff, a merge or the undo of a single call needs it.
    Intermediate,
    /// A version that an earlier turn wrote, and that the undo of a turn returns to.
    TurnStart,
    /// The user's content, which may exist nowhere else.
    LargeOriginal,
    /// The same if it is small, and the lists of changes.
    Essential,
}

const PRIORITIES: [Priority; 4] =
    [Priority::Intermediate, Priority::TurnStart, Priority::LargeOriginal, Priority::Essential];

/// A pack of version 1 holds snapshots of every priority.
pub fn read_priority(pack: &Path) -> Priority {
    let id = pack.file_stem().and_then(|stem| u32::from_str_radix(stem.to_str()?, 16).ok());
    let is_current = File::open(pack).is_ok_and(|file| read_version(&file) == Some(Version::Current));
    id.filter(|_| is_current).map_or(Priority::Essential, |id| PRIORITIES[(id >> PRIORITY_SHIFT) as usize])
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    One,
    Current,
}

/// The version in the header, and the bytes after it.
pub fn split_header(bytes: &[u8]) -> Option<(Version, &[u8])> {
    let current = bytes.strip_prefix(HEADER).map(|rest| (Version::Current, rest));
    current.or_else(|| Some((Version::One, bytes.strip_prefix(version1::HEADER)?)))
}

pub fn decode_changes(version: Version, bytes: &[u8]) -> Option<Vec<Change>> {
    match version {
        Version::Current => postcard::from_bytes(bytes).ok(),
        Version::One => Some(postcard::from_bytes::<Vec<ChangeV1>>(bytes).ok()?.into_iter().map(Into::into).collect()),
    }
}

pub fn open(path: &Path) -> io::Result<File> {
    path.parent().map(store::create_private_dir).transpose()?;
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn read_version(file: &File) -> Option<Version> {
    let mut header = [0; HEADER.len()];
    file.read_exact_at(&mut header, 0).ok()?;
    split_header(&header).map(|(version, _)| version)
}

pub struct Pack {
    file: File,
    end: AtomicU64,
}

impl Pack {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        let pack = Self { end: file.metadata()?.len().into(), file };
        if pack.read_version().is_none() {
            pack.cut(0)?;
        }
        Ok(pack)
    }

    pub fn read_version(&self) -> Option<Version> {
        read_version(&self.file)
    }

    /// Whether clean-up or the user has removed its file.
    pub fn is_unlinked(&self) -> bool {
        !self.file.metadata().is_ok_and(|file| file.nlink() > 0)
    }

    pub fn size(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }

    /// Drops all after this offset.
    pub fn cut(&self, end: u64) -> io::Result<()> {
        self.file.set_len(end)?;
        self.end.store(end.max(HEADER.len() as u64), Ordering::Relaxed);
        if end < HEADER.len() as u64 { self.file.write_all_at(HEADER, 0) } else { Ok(()) }
    }

    /// Several threads may append at once.
    pub fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let at = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(bytes, at).map(|()| at)
    }

    pub fn get(&self, blob: &Blob) -> Option<Vec<u8>> {
        get(&self.file, blob)
    }

    pub fn read_to(&self, end: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (end.min(self.size()) as usize).saturating_sub(HEADER.len())];
        self.file.read_exact_at(&mut bytes, HEADER.len() as u64).map(|()| bytes)
    }
}

fn get(file: &File, blob: &Blob) -> Option<Vec<u8>> {
    let at = blob.at.filter(|at| file.metadata().is_ok_and(|file| at.saturating_add(blob.size) <= file.len()))?;
    let mut bytes = vec![0; usize::try_from(blob.size).ok()?];
    file.read_exact_at(&mut bytes, at).ok()?;
    (Blob::unstored(&bytes) == *blob).then_some(bytes)
}

/// What one conversation's calls have replaced and written, with their lists of changes.
pub struct Copies {
    pub(super) dir: PathBuf,
    pack_bytes: u64,
    /// One for each `Priority`.
    writers: Mutex<[Option<Writer>; PRIORITIES.len()]>,
    /// The contents that tool calls have written, each with the last turn that did.
    produced: Mutex<HashMap<Hash, u64>>,
    /// The id of the prompt record that started the current turn.
    turn: AtomicU64,
    /// The packs that have been written to since the last `sync`.
    unsynced: Mutex<HashSet<u32>>,
    /// Bytes since the quota was last applied. None if it has not been.
    unchecked: Mutex<Option<u64>>,
}

struct Writer {
    id: u32,
    pack: Pack,
    stored: HashMap<Hash, u64>,
}

impl Copies {
    pub fn new(conversation: &Path, limits: &Limits) -> Self {
        let (dir, pack_bytes) = (conversation.join(COPIES), PACK_BYTES.min(limits.store_bytes / 16));
        Self {
            dir,
            pack_bytes,
            writers: Mutex::default(),
            produced: Mutex::default(),
            turn: AtomicU64::default(),
            unsynced: Mutex::default(),
            unchecked: Mutex::default(),
        }
    }

    fn path(&self, pack: u32) -> PathBuf {
        self.dir.join(format!("{pack:08x}.pack"))
    }

    pub fn check_writable(&self) -> io::Result<()> {
        free_space::check_writable(&self.dir)
    }

    pub fn set_turn(&self, prompt: u64) {
        self.turn.store(prompt, Ordering::Relaxed);
    }

    pub fn get_turn(&self) -> u64 {
        self.turn.load(Ordering::Relaxed)
    }

    fn open_writer(&self, priority: Priority) -> io::Result<Writer> {
        let generate_id = || (priority as u32) << PRIORITY_SHIFT | fastrand::u32(..1 << PRIORITY_SHIFT);
        let id = std::iter::repeat_with(generate_id).find(|id| !self.path(*id).exists()).unwrap_or(0);
        Ok(Writer { id, pack: Pack::open(&self.path(id))?, stored: HashMap::new() })
    }

    fn store(&self, blob: Blob, bytes: &[u8], priority: Priority) -> io::Result<Blob> {
        let priority = if blob.size <= TINY_BYTES { Priority::Essential } else { priority };
        let mut writers = lock(&self.writers);
        for slot in &mut writers[priority as usize..] {
            slot.take_if(|writer| writer.pack.is_unlinked());
            if let Some(writer) = slot
                && let Some(at) = writer.stored.get(&blob.hash)
            {
                return Ok(Blob { pack: writer.id, at: Some(*at), ..blob });
            }
        }
        if priority == Priority::Intermediate && free_space::get_usable_bytes(&self.dir) < blob.size {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let slot = &mut writers[priority as usize];
        slot.take_if(|writer| writer.pack.size() > self.pack_bytes);
        let writer = match slot {
            Some(writer) => writer,
            None => slot.insert(self.open_writer(priority)?),
        };
        let at = writer.pack.size();
        // The room of half a copy is better left to the transcript.
        writer.pack.append(bytes).inspect_err(|_| drop(writer.pack.cut(at)))?;
        writer.stored.insert(blob.hash, at);
        lock(&self.unsynced).insert(writer.id);
        lock(&self.unchecked).iter_mut().for_each(|sum| *sum += blob.size);
        Ok(Blob { pack: writer.id, at: Some(at), ..blob })
    }

    /// Stores content that is about to be replaced.
    fn store_replaced(&self, blob: Blob, bytes: &[u8]) -> io::Result<Blob> {
        let priority = match lock(&self.produced).get(&blob.hash) {
            Some(turn) if *turn == self.get_turn() => Priority::Intermediate,
            Some(_) => Priority::TurnStart,
            None if blob.size > LARGE_BYTES.min(self.pack_bytes / 8) => Priority::LargeOriginal,
            None => Priority::Essential,
        };
        self.store(blob, bytes, priority)
    }

    /// Stores content that a tool call has written.
    fn store_produced(&self, blob: Blob, bytes: &[u8]) -> io::Result<Blob> {
        if blob.size > TINY_BYTES {
            lock(&self.produced).insert(blob.hash, self.get_turn());
        }
        self.store(blob, bytes, Priority::Intermediate)
    }

    /// For content that is about to be replaced. On a full disk the blob has no copy.
    pub(super) fn put(&self, bytes: &[u8]) -> Blob {
        let blob = Blob::unstored(bytes);
        self.store_replaced(blob, bytes).unwrap_or(blob)
    }

    /// As `put`, for content that a tool call has written.
    pub(super) fn put_produced(&self, bytes: &[u8]) -> Blob {
        let blob = Blob::unstored(bytes);
        self.store_produced(blob, bytes).unwrap_or(blob)
    }

    pub(super) fn get(&self, blob: &Blob) -> Option<Vec<u8>> {
        get(&File::open(self.path(blob.pack)).ok()?, blob)
    }

    /// Copies the contents that the changes have in a baseline, which will soon have others.
    pub(super) fn adopt(&self, changes: &mut [Change], from: &Pack) {
        let copy = |node: &mut Node, store: fn(&Self, Blob, &[u8]) -> io::Result<Blob>| {
            if let Node::File { blob, .. } = node {
                let stored = from.get(blob).and_then(|bytes| store(self, *blob, &bytes).ok());
                *blob = stored.unwrap_or(Blob { at: None, ..*blob });
            }
        };
        // What was replaced comes first: it gets the last free space, and a moved file keeps its priority.
        for change in changes.iter_mut() {
            copy(&mut change.before, Self::store_replaced);
        }
        for change in changes {
            copy(&mut change.after, Self::store_produced);
        }
    }

    /// Returns what a record needs to find the list again.
    pub(super) fn put_list(&self, changes: &[Change]) -> Option<String> {
        let bytes = postcard::to_stdvec(changes).ok()?;
        let Blob { hash, size, pack, at } = self.store(Blob::unstored(&bytes), &bytes, Priority::Essential).ok()?;
        Some(format!("{pack:08x}:{}:{size}:{}", at?, hash.map(|byte| format!("{byte:02x}")).concat()))
    }

    pub(super) fn get_list(&self, place: &str) -> Option<Vec<Change>> {
        let [pack, at, size, hex] = place.split(':').collect::<Vec<_>>()[..] else { return None };
        let hash = std::array::from_fn(|n| {
            hex.get(2 * n..2 * n + 2).map_or(0, |byte| u8::from_str_radix(byte, 16).unwrap_or(0))
        });
        let blob =
            Blob { hash, size: size.parse().ok()?, pack: u32::from_str_radix(pack, 16).ok()?, at: at.parse().ok() };
        decode_changes(read_version(&File::open(self.path(blob.pack)).ok()?)?, &self.get(&blob)?)
    }

    /// Puts the latest copies on the disk itself.
    pub(super) fn sync(&self) -> io::Result<()> {
        lock(&self.unsynced)
            .drain()
            .filter_map(|pack| File::open(self.path(pack)).ok())
            .try_for_each(|pack| pack.sync_data())
    }

    /// Clean-up looks at every conversation, so after the first time it waits until a share of the quota has been added.
    pub fn needs_clean_up(&self, setup: &Setup) -> bool {
        let mut unchecked = lock(&self.unchecked);
        let is_due = unchecked.is_none_or(|bytes| bytes >= setup.limits.store_bytes / 64);
        *unchecked = unchecked.filter(|_| !is_due).or(Some(0));
        is_due
    }
}
