//! How much of the disk undo may fill.

use std::io;
use std::path::Path;

/// Left for the transcript and for other programs.
const RESERVE_BYTES: u64 = 16 << 20;
const MIN_FREE_BYTES: u64 = 256 << 10;
/// New files that need at most this fraction of the usable space always get a snapshot.
const SMALL_SHARE: u64 = 16;

fn get_free_bytes(path: &Path) -> u64 {
    // Some FUSE file systems report no size at all.
    let system = path.ancestors().find_map(|path| rustix::fs::statvfs(path).ok()).filter(|it| it.f_blocks > 0);
    system.map_or(u64::MAX, |system| system.f_bavail.saturating_mul(system.f_frsize))
}

/// The free bytes on the file system of `path`, less the reserve.
pub fn get_usable_bytes(path: &Path) -> u64 {
    get_free_bytes(path).saturating_sub(RESERVE_BYTES)
}

/// Fails if no snapshot could be stored in `directory`, which need not exist yet.
pub fn check_writable(directory: &Path) -> io::Result<()> {
    let existing = directory.ancestors().find(|path| path.exists()).unwrap_or(directory);
    rustix::fs::access(existing, rustix::fs::Access::WRITE_OK)?;
    if get_free_bytes(existing) < MIN_FREE_BYTES { Err(rustix::io::Errno::NOSPC.into()) } else { Ok(()) }
}

/// How many bytes a baseline of `live_bytes` may add for files of `required_bytes`. It leaves as much free as it
/// holds, because a command that removes every file needs that much for the conversation's snapshots.
pub fn get_baseline_room(path: &Path, live_bytes: u64, required_bytes: u64) -> u64 {
    let usable_bytes = get_usable_bytes(path);
    if required_bytes <= usable_bytes / SMALL_SHARE {
        required_bytes
    } else {
        usable_bytes.saturating_sub(live_bytes) / 2
    }
}
