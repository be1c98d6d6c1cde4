//! Finds out whether a sandboxed command has changed files, including ignored and temporary ones.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use ignore::{DirEntry, WalkBuilder, WalkState};

use crate::lock::lock;

const SCAN_TIMEOUT: Duration = Duration::from_secs(10);
/// File timestamps lag the clock by up to one scheduler tick.
const MAX_TIMESTAMP_LAG: Duration = Duration::from_millis(10);
const MAX_REPORTED_PATHS: usize = 20;

pub enum Modifications {
    None,
    Found(Vec<PathBuf>),
    /// The scan timed out.
    Unknown,
}

/// Returns a time that is later than the timestamp of every earlier change, and not later than that of any later one.
pub async fn wait_for_timestamp_boundary() -> SystemTime {
    let boundary = SystemTime::now();
    let deadline = Instant::now() + MAX_TIMESTAMP_LAG;
    while read_file_clock().is_none_or(|time| time < boundary) && Instant::now() < deadline {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    boundary
}

/// The clock from which the kernel takes file timestamps.
fn read_file_clock() -> Option<SystemTime> {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::RealtimeCoarse;
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Realtime;
    Some(SystemTime::UNIX_EPOCH + Duration::try_from(rustix::time::clock_gettime(clock)).ok()?)
}

/// The paths below `roots` and `temp` that changed after `since`, except in the `skipped` directories.
/// Creating a directory is not counted, because repeating it duplicates nothing.
pub fn find_modifications(roots: &[PathBuf], temp: &Path, skipped: &[PathBuf], since: SystemTime) -> Modifications {
    let deadline = Instant::now() + SCAN_TIMEOUT;
    let modified = Mutex::new(Vec::new());
    let mut walk = WalkBuilder::new(temp);
    for root in roots {
        walk.add(root);
    }
    walk.standard_filters(false).build_parallel().run(|| {
        Box::new(|entry| {
            let Ok(entry) = entry else { return WalkState::Continue };
            if entry.file_name() == "__pycache__" || skipped.iter().any(|directory| entry.path() == directory) {
                return WalkState::Skip;
            }
            // Files that were created and removed again leave only the timestamp of `temp`.
            if entry.path() != temp && is_modified(&entry, since) {
                lock(&modified).push(entry.into_path());
            }
            let is_done = lock(&modified).len() >= MAX_REPORTED_PATHS || Instant::now() > deadline;
            if is_done { WalkState::Quit } else { WalkState::Continue }
        })
    });
    let mut modified = std::mem::take(&mut *lock(&modified));
    modified.sort();
    match modified.is_empty() {
        false => Modifications::Found(modified),
        true if Instant::now() > deadline => Modifications::Unknown,
        true => Modifications::None,
    }
}

fn is_modified(entry: &DirEntry, since: SystemTime) -> bool {
    let Ok(metadata) = entry.metadata() else { return false };
    let change_time = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
    if SystemTime::UNIX_EPOCH + change_time < since {
        return false;
    }
    let is_new = |metadata: &std::fs::Metadata| metadata.created().is_ok_and(|time| time >= since);
    // A new entry explains a directory's timestamp. Otherwise something in it was removed.
    let has_new_entry =
        || crate::store::entries(entry.path()).any(|child| child.metadata().is_ok_and(|it| is_new(&it)));
    !metadata.is_dir() || !(is_new(&metadata) || has_new_entry())
}
