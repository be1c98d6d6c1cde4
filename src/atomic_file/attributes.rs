//! A file's owner and extended attributes, which include its access control list.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use rustix::fs::{
    XattrFlags, flistxattr, flistxattr_query, fremovexattr, fsetxattr, lgetxattr, lgetxattr_query, llistxattr,
    llistxattr_query,
};
use rustix::io::Result;
use rustix::process::{getegid, geteuid};
use serde::{Deserialize, Serialize};

/// The system assigns these to every new file.
const AUTOMATIC_NAMES: [&[u8]; 4] = [b"security.selinux", b"security.ima", b"security.evm", b"com.apple.provenance"];

/// Stored by undo: the order of the fields is the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub user_id: u32,
    pub group_id: u32,
    /// Names and values, sorted by name.
    extended: Vec<(Vec<u8>, Vec<u8>)>,
}

/// `size` is the result of a size query.
fn read_sized(size: Result<usize>, read: impl Fn(&mut [u8]) -> Result<usize>) -> Option<Vec<u8>> {
    let mut buffer = vec![0; size.ok()?];
    if !buffer.is_empty() {
        let length = read(&mut buffer).ok()?;
        buffer.truncate(length);
    }
    Some(buffer)
}

fn split_names(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0).filter(|name| !name.is_empty() && !AUTOMATIC_NAMES.contains(name))
}

/// Those of a file that this process creates.
impl Default for Attributes {
    fn default() -> Self {
        static OWNER: LazyLock<(u32, u32)> = LazyLock::new(|| (geteuid().as_raw(), getegid().as_raw()));
        Self { user_id: OWNER.0, group_id: OWNER.1, extended: Vec::new() }
    }
}

impl Attributes {
    /// Does not follow a symbolic link at `path`.
    pub fn read(path: &Path, metadata: &Metadata) -> Self {
        Self::read_with_owner(path, metadata.uid(), metadata.gid())
    }

    pub fn read_with_owner(path: &Path, user_id: u32, group_id: u32) -> Self {
        let names = read_sized(llistxattr_query(path), |buffer| llistxattr(path, buffer)).unwrap_or_default();
        let mut extended = Vec::new();
        for name in split_names(&names) {
            if let Some(value) = read_sized(lgetxattr_query(path, name), |buffer| lgetxattr(path, name, buffer)) {
                extended.push((name.to_vec(), value));
            }
        }
        extended.sort();
        Self { user_id, group_id, extended }
    }

    /// Gives `file` exactly these attributes. It tries all of them, and returns the first error.
    pub fn apply(&self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        let mut result = Ok(());
        if (metadata.uid(), metadata.gid()) != (self.user_id, self.group_id) {
            result = std::os::unix::fs::fchown(file, Some(self.user_id), Some(self.group_id));
        }
        // A new file inherits its directory's default access control list.
        let inherited_names = read_sized(flistxattr_query(file), |buffer| flistxattr(file, buffer)).unwrap_or_default();
        for name in split_names(&inherited_names) {
            result = result.and(fremovexattr(file, name).map_err(Into::into));
        }
        for (name, value) in &self.extended {
            result = result.and(fsetxattr(file, &name[..], value, XattrFlags::empty()).map_err(Into::into));
        }
        result
    }
}
