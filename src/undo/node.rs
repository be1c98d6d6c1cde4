//! What is at a path, and a change to it. These types are stored: the order of their fields and variants is the format.

use std::ffi::OsString;
use std::fs::{Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::git_refs::GitRef;
use crate::atomic_file::Attributes;

/// The largest file that is copied when it is named: by Write, by Edit or by an undo that would replace it.
pub const MAX_NAMED_BYTES: u64 = 256 << 20;

pub type Hash = [u8; 20];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Blob {
    pub hash: Hash,
    pub size: u64,
    pub pack: u32,
    /// None if there is no copy.
    pub at: Option<u64>,
}

impl Blob {
    pub fn unstored(bytes: &[u8]) -> Self {
        let mut hash = Hash::default();
        hash.copy_from_slice(&blake3::hash(bytes).as_bytes()[..size_of::<Hash>()]);
        Self { hash, size: bytes.len() as u64, pack: 0, at: None }
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    Absent,
    Dir {
        mode: u32,
    },
    File {
        mode: u32,
        blob: Blob,
    },
    Link {
        target: OsString,
    },
    /// It is there, but not copied. `id` and `stamp` are its `Stat`'s.
    Unkept {
        why: Why,
        id: u64,
        stamp: u64,
    },
    /// A branch, a tag or a stash. Its path is below the repository's `.git`, and names no file.
    GitRef(Box<GitRef>),
}

/// `None` for a file that belongs to this user and has no extended attributes.
pub type StoredAttributes = Option<Box<Attributes>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Why {
    IgnoredDir,
    Repository,
    TooMany,
    UnreadableDir,
    Unreadable,
    Special,
    Large {
        size: u64,
    },
    LargeIgnored {
        size: u64,
    },
    NoRoom {
        size: u64,
    },
    /// In an ignored directory, beside a file that git tracks or a command names.
    InIgnoredDir {
        size: u64,
    },
    DiskFull {
        size: u64,
    },
}

impl Why {
    pub fn is_dir(self) -> bool {
        matches!(self, Self::IgnoredDir | Self::Repository | Self::TooMany | Self::UnreadableDir)
    }

    /// Of a file that could be read.
    pub fn size(self) -> Option<u64> {
        match self {
            Self::Large { size }
            | Self::LargeIgnored { size }
            | Self::NoRoom { size }
            | Self::InIgnoredDir { size }
            | Self::DiskFull { size } => Some(size),
            _ => None,
        }
    }

    pub fn is_ignored(self) -> bool {
        matches!(self, Self::IgnoredDir | Self::LargeIgnored { .. } | Self::InIgnoredDir { .. })
    }

    pub fn text(self) -> &'static str {
        match self {
            Self::IgnoredDir => "an ignored folder",
            Self::Repository => "a repository's own folder",
            Self::TooMany => "past undo.max_files",
            Self::UnreadableDir | Self::Unreadable => "not readable",
            Self::Special => "not a regular file",
            Self::Large { .. } => "over undo.max_file_mib",
            Self::LargeIgnored { .. } => "ignored and over 1 MiB",
            Self::NoRoom { .. } => "past undo.max_tree_mib",
            Self::InIgnoredDir { .. } => "in an ignored directory",
            Self::DiskFull { .. } => "too little free disk space for a snapshot",
        }
    }
}

impl Node {
    pub fn exists(&self) -> bool {
        *self != Self::Absent
    }

    pub fn is_dir(&self) -> bool {
        matches!(self, Self::Dir { .. })
    }

    /// With or without a snapshot.
    pub fn is_any_directory(&self) -> bool {
        self.is_dir() || self.why().is_some_and(Why::is_dir)
    }

    pub fn blob(&self) -> Option<&Blob> {
        if let Self::File { blob, .. } = self { Some(blob) } else { None }
    }

    pub fn why(&self) -> Option<Why> {
        if let Self::Unkept { why, .. } = self { Some(*why) } else { None }
    }

    pub fn unkept_id(&self) -> Option<u64> {
        if let Self::Unkept { id, .. } = self { Some(*id) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the workspace if it is inside.
    pub path: OsString,
    pub before: Node,
    pub after: Node,
    /// Whether it has other hard links, which changed with it.
    pub in_place: bool,
    pub doubt: Option<Doubt>,
    pub attributes_before: StoredAttributes,
    pub attributes_after: StoredAttributes,
    /// Known only while the change is being recorded.
    #[serde(skip)]
    pub inode: Inode,
    /// Once loaded: the index of its list among those that a request is about.
    #[serde(skip)]
    pub list_index: usize,
}

/// Where the inode that is at a path after a change comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inode {
    #[default]
    New,
    Same,
    /// It had, or still has, another name.
    Moved,
}

/// Why taking a change back could remove what is not the call's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Doubt {
    MovedIn,
    AfterCrash,
    /// As after `gzip` of a file that was too large to be copied.
    Successor,
    UnknownWriter,
}

impl Doubt {
    pub fn text(self) -> &'static str {
        match self {
            Self::MovedIn => "it was moved here from where undo does not reach",
            Self::Successor => "it may hold a file that the call removed and undo cannot bring back",
            Self::AfterCrash => "it changed after the program had ended",
            Self::UnknownWriter => crate::protocol::UNKNOWN_WRITER,
        }
    }
}

impl Change {
    pub fn new(path: impl Into<OsString>, before: Node, after: Node) -> Self {
        Self {
            path: path.into(),
            before,
            after,
            in_place: false,
            doubt: None,
            attributes_before: None,
            attributes_after: None,
            inode: Inode::New,
            list_index: 0,
        }
    }

    pub fn between(path: impl Into<OsString>, before: &Found, after: &Found) -> Self {
        Self {
            attributes_before: before.attributes.clone(),
            attributes_after: after.attributes.clone(),
            in_place: before.id() == after.id() && after.is_linked(),
            ..Self::new(path, before.node.clone(), after.node.clone())
        }
    }

    pub fn is_unattributed(&self) -> bool {
        self.doubt == Some(Doubt::UnknownWriter)
    }

    /// Whether it is a directory wherever it exists.
    pub fn is_directory(&self) -> bool {
        [&self.before, &self.after].iter().all(|node| node.is_any_directory() || !node.exists())
    }

    pub fn get_git_ref(&self) -> Option<&GitRef> {
        match (&self.before, &self.after) {
            (_, Node::GitRef(git_ref)) | (Node::GitRef(git_ref), _) => Some(git_ref),
            _ => None,
        }
    }

    /// The path as an `UndoState` has it.
    pub fn get_key(&self) -> String {
        self.path.to_string_lossy().into()
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    pub fn creates_file(&self) -> bool {
        !self.before.exists() && (self.after.blob().is_some() || self.after.why().and_then(Why::size).is_some())
    }

    pub fn reversed(self) -> Self {
        Self {
            before: self.after,
            after: self.before,
            attributes_before: self.attributes_after,
            attributes_after: self.attributes_before,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Dir,
    File,
    Link,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    pub device: u64,
    pub inode: u64,
    user_id: u32,
    group_id: u32,
    /// Stays the same when it is written to or renamed.
    pub id: u64,
    /// Differs after any change, unless that comes within a tick of the clock.
    pub stamp: u64,
    pub is_linked: bool,
    pub born: SystemTime,
    pub changed: SystemTime,
    pub modified: SystemTime,
    /// Whether its last change was long enough ago that another would show in `stamp`.
    pub has_settled: bool,
}

pub fn digest(words: impl IntoIterator<Item = u64>) -> u64 {
    let mut hasher = blake3::Hasher::new();
    words.into_iter().for_each(|word| _ = hasher.update(&word.to_le_bytes()));
    hasher.finalize().as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes)
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// Whether a file's time is surely before a moment. The kernel's clock for files is coarse, and some keep only seconds.
pub fn is_before(time: SystemTime, moment: SystemTime) -> bool {
    let tick = Duration::from_millis(if since_epoch(time).subsec_nanos() == 0 { 2000 } else { 20 });
    moment.duration_since(time).is_ok_and(|gap| gap > tick)
}

impl Stat {
    /// Links are not followed.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    pub fn of(metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => Kind::Dir,
            kind if kind.is_file() => Kind::File,
            kind if kind.is_symlink() => Kind::Link,
            _ => Kind::Other,
        };
        // An inode's number is soon used again, so its birth is part of its identity.
        let birth = metadata.created().ok();
        let id = metadata.ino() ^ birth.map_or(0, |birth| (since_epoch(birth).as_nanos() as u64).rotate_left(32));
        let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
        let changed = SystemTime::UNIX_EPOCH
            + Duration::new(metadata.ctime().try_into().unwrap_or(0), metadata.ctime_nsec().try_into().unwrap_or(0));
        Self {
            kind,
            mode: metadata.mode() & 0o7777,
            size: metadata.len(),
            device: metadata.dev(),
            inode: metadata.ino(),
            user_id: metadata.uid(),
            group_id: metadata.gid(),
            id,
            stamp: digest(
                [id, metadata.len(), metadata.mode().into()].into_iter().chain(times.map(i64::cast_unsigned)),
            ),
            is_linked: kind == Kind::File && metadata.nlink() > 1,
            born: birth.or(metadata.modified().ok()).unwrap_or(changed),
            changed,
            modified: metadata.modified().unwrap_or(changed),
            has_settled: is_before(changed, SystemTime::now()),
        }
    }

    /// Of the path that this is of.
    pub fn read_attributes(&self, path: &Path) -> StoredAttributes {
        let attributes = Attributes::read_with_owner(path, self.user_id, self.group_id);
        (attributes != Attributes::default()).then(|| attributes.into())
    }

    pub fn unkept(&self, why: Why) -> Node {
        // A directory's times say little of what is in it.
        Node::Unkept { why, id: self.id, stamp: if why.is_dir() { 0 } else { self.stamp } }
    }

    /// What is at the path that this is of. `keep` is given a file's bytes.
    pub fn capture(&self, path: &Path, limit: u64, keep: impl FnOnce(&[u8]) -> Blob) -> Node {
        let node = match self.kind {
            Kind::Dir => Ok(Node::Dir { mode: self.mode }),
            Kind::Link => path.read_link().map(|target| Node::Link { target: target.into() }),
            Kind::Other => Ok(self.unkept(Why::Special)),
            Kind::File if self.size > limit => Ok(self.unkept(Why::Large { size: self.size })),
            Kind::File => read(path, self.size, limit + 1).map(|bytes| match bytes.len() as u64 {
                size if size > limit => self.unkept(Why::Large { size }),
                _ => Node::File { mode: self.mode, blob: keep(&bytes) },
            }),
        };
        node.unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Node::Absent,
            _ => self.unkept(Why::Unreadable),
        })
    }
}

/// The path may have become a link or a pipe since it was looked at.
pub fn read(path: &Path, expected: u64, most: u64) -> io::Result<Vec<u8>> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut bytes = Vec::with_capacity(expected as usize + 1);
    OpenOptions::new().read(true).custom_flags(flags).open(path)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A path's node, with the facts that it was read by.
#[derive(Clone)]
pub struct Found {
    pub node: Node,
    pub stat: Option<Stat>,
    pub attributes: StoredAttributes,
}

impl Found {
    /// What a link in the path leads to is somewhere else, and so counts as absent.
    pub fn at(path: &Path, keep: impl FnOnce(&[u8]) -> Blob) -> Self {
        let is_real = |path: &Path| path.canonicalize().is_ok_and(|real| real == path);
        // On macOS this also tells `a` from `A`.
        let is_direct =
            |stat: &Stat| if stat.kind == Kind::Link { path.parent().is_some_and(is_real) } else { is_real(path) };
        let stat = Stat::at(path).filter(is_direct);
        let node = stat.map_or(Node::Absent, |stat| stat.capture(path, MAX_NAMED_BYTES, keep));
        Self { node, stat, attributes: stat.and_then(|stat| stat.read_attributes(path)) }
    }

    pub fn is_linked(&self) -> bool {
        self.stat.is_some_and(|stat| stat.is_linked)
    }

    pub fn id(&self) -> Option<u64> {
        self.stat.map(|stat| stat.id)
    }
}
