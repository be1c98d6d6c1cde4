//! Mutual exclusion between instances that change files in the same directory.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(20);
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// An `flock` on a file's directory, which, unlike the file, keeps its inode across a rename. Released on drop.
pub struct DirectoryLock(Option<File>);

impl DirectoryLock {
    /// Locks the nearest existing directory above `path`. Fails only if another process holds it for `TIMEOUT`.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let Some(directory) = path.ancestors().skip(1).find(|directory| directory.is_dir()) else {
            return Ok(Self(None));
        };
        let Ok(file) = File::open(directory) else { return Ok(Self(None)) };
        let deadline = Instant::now() + TIMEOUT;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(Some(file))),
                // Some network file systems have no locks.
                Err(TryLockError::Error(_)) => return Ok(Self(None)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => std::thread::sleep(RETRY_INTERVAL),
                Err(TryLockError::WouldBlock) => {
                    let message = format!(
                        "another process has held a lock on {} for {} s; try again when it has finished",
                        directory.display(),
                        TIMEOUT.as_secs()
                    );
                    return Err(io::Error::new(io::ErrorKind::TimedOut, message));
                }
            }
        }
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        // Closing is not enough while a child between fork and exec shares the descriptor.
        if let Some(file) = &self.0 {
            let _ = file.unlock();
        }
    }
}
