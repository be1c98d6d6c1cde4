//! The one writer of the user's files, for Write, Edit and undo. A reader, or a crash, sees either the old content or
//! the new one: the content goes to a temporary file that is renamed over the target.

mod attributes;
mod lock;
mod temporary;

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

pub use attributes::Attributes;
pub use lock::DirectoryLock;
pub use temporary::TEMPORARY_NAME;

use self::temporary::TemporaryFile;
use crate::diff;

/// The mode of a new file, before the umask.
const DEFAULT_MODE: u32 = 0o666;
const PRIVATE_MODE: u32 = 0o600;

/// New content for `path`. The caller holds the `DirectoryLock` of `path` from its read until `commit` returns.
pub struct FileWrite<'a> {
    pub path: &'a Path,
    pub content: &'a [u8],
    /// `None` keeps the mode of the existing file, and applies the umask to a new one.
    pub mode: Option<u32>,
    /// Applied as far as this user may. With `None`, an existing file keeps its own.
    pub attributes: Option<&'a Attributes>,
    /// Whether the file's other hard links get the new content too. Otherwise `path` is unlinked from them.
    pub keep_hard_links: bool,
    /// Whether the content is flushed to the disk before it replaces an existing file.
    pub sync: bool,
}

impl<'a> FileWrite<'a> {
    pub fn new(path: &'a Path, content: &'a [u8]) -> Self {
        Self { path, content, mode: None, attributes: None, keep_hard_links: true, sync: true }
    }

    /// Writes the file. `verify` runs immediately before `path` changes, and its error cancels the write.
    pub fn commit(&self, verify: impl Fn() -> io::Result<()>) -> io::Result<()> {
        let Some(existing) = self.path.symlink_metadata().ok().filter(|metadata| metadata.is_file()) else {
            return self.create(&verify);
        };
        let mode = self.mode.unwrap_or(existing.mode() & 0o7777);
        let has_hard_links = existing.nlink() > 1;
        if !(has_hard_links && self.keep_hard_links) {
            match self.replace(&Attributes::read(self.path, &existing), mode, &verify) {
                Err(error) if !has_hard_links && prevents_rename(&error) => {}
                result => return result,
            }
        }
        verify()?;
        self.overwrite_in_place(mode)
    }

    fn create(&self, verify: &impl Fn() -> io::Result<()>) -> io::Result<()> {
        let initial_mode = if self.mode.is_some() { PRIVATE_MODE } else { DEFAULT_MODE };
        let temporary = TemporaryFile::create(self.path, initial_mode)?;
        temporary.file.write_all_at(self.content, 0)?;
        self.apply_attributes(&temporary.file);
        if let Some(mode) = self.mode {
            set_mode(&temporary.file, mode)?;
        }
        temporary.rename_to(self.path, verify)
    }

    fn replace(&self, attributes: &Attributes, mode: u32, verify: &impl Fn() -> io::Result<()>) -> io::Result<()> {
        let temporary = TemporaryFile::create(self.path, PRIVATE_MODE)?;
        temporary.file.write_all_at(self.content, 0)?;
        attributes.apply(&temporary.file)?;
        self.apply_attributes(&temporary.file);
        // After the owner, because `chown` clears the set-user-ID bit.
        set_mode(&temporary.file, mode)?;
        if self.sync {
            temporary.file.sync_all()?;
        }
        temporary.rename_to(self.path, verify)
    }

    fn apply_attributes(&self, file: &File) {
        if let Some(attributes) = self.attributes {
            let _ = attributes.apply(file);
        }
    }

    /// Grows the file first, so that a full disk fails the write before any old byte is overwritten.
    fn overwrite_in_place(&self, mode: u32) -> io::Result<()> {
        if self.mode.is_some() {
            let _ = std::fs::set_permissions(self.path, Permissions::from_mode(mode | 0o200));
        }
        let old = std::fs::read(self.path)?;
        let file = OpenOptions::new().write(true).open(self.path)?;
        let unchanged_length = diff::common_prefix(&old, self.content);
        let shared_length = old.len().min(self.content.len());
        let write = || {
            file.write_all_at(&self.content[shared_length..], shared_length as u64)?;
            file.write_all_at(&self.content[unchanged_length..shared_length], unchanged_length as u64)?;
            file.set_len(self.content.len() as u64)
        };
        if let Err(error) = write() {
            let _ = file.set_len(old.len() as u64);
            let _ = file.write_all_at(&old[unchanged_length..], unchanged_length as u64);
            return Err(error);
        }
        self.apply_attributes(&file);
        set_mode(&file, mode)?;
        if self.sync { file.sync_all() } else { Ok(()) }
    }
}

/// Replaces whatever is at `path` with a symbolic link to `target`. `verify` is as for `FileWrite::commit`.
pub fn write_symlink(
    path: &Path,
    target: &Path,
    attributes: Option<&Attributes>,
    verify: impl Fn() -> io::Result<()>,
) -> io::Result<()> {
    let temporary = path.with_file_name(TEMPORARY_NAME);
    let _ = std::fs::remove_file(&temporary);
    std::os::unix::fs::symlink(target, &temporary)?;
    if let Some(attributes) = attributes {
        let _ = std::os::unix::fs::lchown(&temporary, Some(attributes.user_id), Some(attributes.group_id));
    }
    let renamed = verify().and_then(|()| std::fs::rename(&temporary, path));
    renamed.inspect_err(|_| drop(std::fs::remove_file(&temporary)))
}

/// Removes the temporary file that a killed write has left in `directory`.
pub fn remove_abandoned(directory: &Path) {
    let path = directory.join(TEMPORARY_NAME);
    if path.symlink_metadata().is_ok()
        && let Ok(_lock) = DirectoryLock::acquire(&path)
    {
        let _ = std::fs::remove_file(&path);
    }
}

/// Whether only a write in place can keep the file as it is: its directory is not writable, its owner or attributes
/// cannot be given to a new file, or it is a mount point.
fn prevents_rename(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, ResourceBusy, Unsupported};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | Unsupported | InvalidInput)
}

fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    if file.metadata()?.mode() & 0o7777 == mode { Ok(()) } else { file.set_permissions(Permissions::from_mode(mode)) }
}
