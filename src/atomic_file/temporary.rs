//! The file that holds new content until it is renamed over its target.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// One name per directory suffices under the `DirectoryLock`, and lets the next write remove what a crash has left.
pub const TEMPORARY_NAME: &str = ".triptych-undo";

pub struct TemporaryFile {
    pub file: File,
    path: PathBuf,
    /// Whether `path` names `file`. On Linux it has no name until it is complete, so a crash leaves no partial file.
    is_linked: bool,
}

impl TemporaryFile {
    pub fn create(target: &Path, mode: u32) -> io::Result<Self> {
        let path = target.with_file_name(TEMPORARY_NAME);
        let _ = fs::remove_file(&path);
        #[cfg(target_os = "linux")]
        if let Some(directory) = target.parent()
            && let Ok(file) = OpenOptions::new().write(true).custom_flags(libc::O_TMPFILE).mode(mode).open(directory)
        {
            return Ok(Self { file, path, is_linked: false });
        }
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&path)?;
        Ok(Self { file, path, is_linked: true })
    }

    pub fn rename_to(mut self, target: &Path, verify: &impl Fn() -> io::Result<()>) -> io::Result<()> {
        if !self.is_linked {
            use rustix::fs::{AtFlags, CWD, linkat};
            let descriptor = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.file));
            linkat(CWD, descriptor, CWD, &self.path, AtFlags::SYMLINK_FOLLOW)?;
            self.is_linked = true;
        }
        verify()?;
        fs::rename(&self.path, target)?;
        self.is_linked = false;
        Ok(())
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        if self.is_linked {
            let _ = fs::remove_file(&self.path);
        }
    }
}
