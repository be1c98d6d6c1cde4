//! Which paths may have changed, from inotify. Whenever that cannot be trusted the answer is "any".

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::lock::lock;

/// ext2 to ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS, F2FS and bcachefs. Others can change without this kernel's knowing.
const LOCAL: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e];
/// A writer can keep the queue from ever being empty.
const MAX_EVENTS: usize = 100_000;
/// For all ignored directories together. Each watch pins about 1 KB of kernel memory.
const MAX_IGNORED_WATCHES: usize = 30_000;

pub struct Watcher {
    queue: OwnedFd,
    max_watches: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watches: HashMap<i32, Watch>,
    /// The inodes with a `Watch::Ignored`, each with that watch's `name`.
    armed_inodes: HashMap<u64, Arc<Path>>,
    /// By `name`, the directories whose `Watch::Ignored` has fired, with their inodes.
    disarmed: HashMap<Arc<Path>, Vec<(PathBuf, u64)>>,
    /// Since the last `drain`.
    touched: BTreeSet<PathBuf>,
    has_lost_events: bool,
    /// Since the last `take_events`, with whether the path was written.
    events: HashMap<PathBuf, bool>,
    has_skipped_ignored: bool,
    local_devices: Vec<u64>,
    has_failed: bool,
}

enum Watch {
    /// A directory in the baseline, by its name in the tree.
    Covered(PathBuf),
    /// A directory in or at the ignored directory `name`. It fires once, so a build cannot overflow the queue.
    Ignored { name: Arc<Path>, directory: PathBuf, inode: u64 },
}

impl Watcher {
    pub fn new() -> Option<Self> {
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
        // Leave half of max_user_watches for other programs.
        let max_watches = limit.and_then(|it| it.trim().parse().ok()).map_or(usize::MAX, |limit: usize| limit / 2);
        Some(Self { queue, max_watches, state: Mutex::default() })
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.state).has_failed
    }

    /// Whether every directory in the ignored ones is watched.
    pub fn covers_ignored_directories(&self) -> bool {
        !lock(&self.state).has_skipped_ignored
    }

    /// Must come before the directory is read. `name` is its path in the tree.
    pub fn add(&self, dir: &Path, device: u64, name: &Path) {
        {
            let mut state = lock(&self.state);
            if !state.has_failed && !state.local_devices.contains(&device) {
                state.has_failed = !rustix::fs::statfs(dir).is_ok_and(|system| LOCAL.contains(&(system.f_type as u32)));
                state.local_devices.push(device);
            }
            state.has_failed |= state.watches.len() >= self.max_watches;
            if state.has_failed {
                return;
            }
        }
        let is_root = name.as_os_str().is_empty();
        let flags = if is_root { WatchFlags::MOVE_SELF | WatchFlags::DELETE_SELF } else { WatchFlags::empty() };
        match self.add_watch(dir, flags, Watch::Covered(name.into())) {
            // Reading it fails too, and its parent reports when that changes.
            Ok(()) | Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::NAMETOOLONG) => {}
            Err(_) => lock(&self.state).has_failed = true,
        }
    }

    /// Reports the next change at any depth of the ignored directory `root` as one on `name`. It walks only the
    /// directories that have changed since the last call, and never enters `excluded`.
    pub fn add_ignored(&self, root: &Path, root_inode: u64, name: &Path, excluded: &[PathBuf]) {
        let name: Arc<Path> = name.into();
        let mut pending = std::collections::VecDeque::from([(root.to_owned(), root_inode)]);
        pending.extend(lock(&self.state).disarmed.remove(&name).unwrap_or_default());
        let limit = MAX_IGNORED_WATCHES.min(self.max_watches / 2);
        while let Some((directory, inode)) = pending.pop_front() {
            {
                let mut state = lock(&self.state);
                if state.armed_inodes.get(&inode) == Some(&name) || excluded.contains(&directory) {
                    continue;
                }
                if state.has_failed || (state.armed_inodes.len() >= limit && directory != root) {
                    state.has_skipped_ignored = true;
                    return;
                }
            }
            let watch = Watch::Ignored { name: name.clone(), directory: directory.clone(), inode };
            if self.add_watch(&directory, WatchFlags::ONESHOT, watch).is_ok() {
                let entries = crate::store::entries(&directory);
                let subdirectories = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
                pending.extend(subdirectories.map(|entry| (entry.path(), entry.ino())));
            }
        }
    }

    fn add_watch(&self, directory: &Path, flags: WatchFlags, watch: Watch) -> rustix::io::Result<()> {
        // A write through a memory map shows only when the file is closed.
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB;
        let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let only = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK;
        let descriptor = inotify::add_watch(&self.queue, directory, writes | names | only | flags)?;
        let mut state = lock(&self.state);
        if let Some(Watch::Ignored { inode, .. }) = state.watches.remove(&descriptor) {
            state.armed_inodes.remove(&inode);
        }
        if let Watch::Ignored { name, inode, .. } = &watch {
            state.armed_inodes.insert(*inode, name.clone());
        }
        state.watches.insert(descriptor, watch);
        Ok(())
    }

    /// The paths that changed since the last call. `None` if events were lost.
    pub fn drain(&self) -> Option<BTreeSet<PathBuf>> {
        let mut state = lock(&self.state);
        self.read_queue(&mut state);
        let touched = std::mem::take(&mut state.touched);
        if std::mem::take(&mut state.has_lost_events) {
            // Some of these may have fired unseen.
            state.armed_inodes.clear();
            return None;
        }
        (!state.has_failed).then_some(touched)
    }

    /// The paths that changed since the last call, each with whether it was written. It does not affect `drain`.
    pub fn take_events(&self) -> HashMap<PathBuf, bool> {
        let mut state = lock(&self.state);
        self.read_queue(&mut state);
        std::mem::take(&mut state.events)
    }

    pub fn clear_events(&self) {
        lock(&self.state).events = HashMap::new();
    }

    pub fn wait_for_event<'a>(watchers: impl Iterator<Item = &'a Self>, timeout: Duration) {
        let mut queues: Vec<_> = watchers.map(|watcher| PollFd::new(&watcher.queue, PollFlags::IN)).collect();
        let _ = rustix::event::poll(&mut queues, Timespec::try_from(timeout).ok().as_ref());
    }

    fn read_queue(&self, state: &mut State) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
        for _ in 0..MAX_EVENTS {
            match reader.next() {
                Ok(event) => state.add_event(&event),
                Err(Errno::INTR) => {}
                Err(error) => return state.has_lost_events |= error != Errno::AGAIN,
            }
        }
        state.has_lost_events = true;
    }
}

impl State {
    fn add_event(&mut self, event: &inotify::Event<'_>) {
        let losses = ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT | ReadFlags::MOVE_SELF | ReadFlags::DELETE_SELF;
        self.has_lost_events |= event.events().intersects(losses);
        if event.events().contains(ReadFlags::IGNORED) {
            if let Some(Watch::Ignored { name, directory, inode }) = self.watches.remove(&event.wd()) {
                self.armed_inodes.remove(&inode);
                self.disarmed.entry(name).or_default().push((directory, inode));
            }
            return;
        }
        let (path, is_write) = match (self.watches.get(&event.wd()), event.file_name()) {
            (Some(Watch::Ignored { name, .. }), _) => (name.to_path_buf(), false),
            (Some(Watch::Covered(directory)), Some(name)) => {
                (directory.join(OsStr::from_bytes(name.to_bytes())), event.events().contains(ReadFlags::MODIFY))
            }
            _ => return,
        };
        *self.events.entry(path.clone()).or_default() |= is_write;
        self.touched.insert(path);
    }
}
