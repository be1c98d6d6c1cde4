//! What a rehearsed command changed, read from the upper layer of its overlay.

use std::collections::BTreeSet;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use ignore::IncrementalIgnore;

use super::node::{Change, Kind, Node, Stat, Why};
use super::sweep::REPOSITORIES;
use super::{Copies, Setup, describe, tree};
use crate::protocol::Changes;
use crate::store;

struct Layers<'a> {
    lower: &'a Path,
    upper: &'a Path,
    rules: Option<IncrementalIgnore>,
    copies: &'a Copies,
    setup: &'a Setup,
    room: u64,
    changes: Vec<Change>,
}

/// `layers` has each directory with the upper layer that lay on it.
pub fn rehearsed(layers: &[(PathBuf, PathBuf)], copies: &Copies, setup: &Setup) -> Option<Changes> {
    let mut all = Vec::new();
    for (lower, upper) in layers {
        let room = setup.limits.tree_bytes.min(setup.limits.store_bytes / 16);
        let mut layers = Layers { lower, upper, rules: tree::rules(lower), copies, setup, room, changes: Vec::new() };
        let mut dirs = vec![(PathBuf::new(), Below::Shows, true)];
        while let Some((dir, below, has_upper)) = dirs.pop() {
            layers.compare(&dir, below, has_upper, &mut dirs);
        }
        all.append(&mut layers.changes);
    }
    describe::summary(all, Vec::new(), copies, true)
}

/// What has become of the lower directory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Below {
    Shows,
    IsHidden,
    WasNone,
}

/// overlayfs marks a directory that was removed and made again.
fn is_opaque(dir: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(dir, "user.overlay.opaque", &mut value[..])
        .or_else(|_| rustix::fs::lgetxattr(dir, "trusted.overlay.opaque", &mut value[..]))
        .is_ok()
        && value == *b"y"
}

impl Layers<'_> {
    fn compare(&mut self, dir: &Path, below: Below, has_upper: bool, dirs: &mut Vec<(PathBuf, Below, bool)>) {
        let listed = [(self.upper, has_upper), (self.lower, below == Below::IsHidden)]
            .into_iter()
            .filter(|(_, is_listed)| *is_listed);
        let names: BTreeSet<_> =
            listed.flat_map(|(layer, _)| store::entries(&layer.join(dir))).map(|entry| entry.file_name()).collect();
        for path in names.into_iter().map(|name| dir.join(name)) {
            let (lower, upper) = (self.lower.join(&path), self.upper.join(&path));
            // A deleted name is left as a device with the number 0.
            let is_there =
                |file: &std::fs::Metadata| has_upper && !(file.file_type().is_char_device() && file.rdev() == 0);
            let new = upper.symlink_metadata().ok().filter(is_there).as_ref().map(Stat::of);
            let old = Stat::at(&lower).filter(|_| below != Below::WasNone);
            let [was_dir, is_dir] = [old, new].map(|stat| stat.is_some_and(|stat| stat.kind == Kind::Dir));
            let why = match () {
                () if !was_dir && !is_dir => None,
                () if REPOSITORIES.iter().any(|name| path.ends_with(name)) => Some(Why::Repository),
                () => self
                    .rules
                    .as_mut()
                    .is_some_and(|rules| rules.matched(&path, true).is_ignore())
                    .then_some(Why::IgnoredDir),
            };
            let [before, after] = [(old, &lower), (new, &upper)].map(|(stat, real)| match (stat, why) {
                (None, _) => Node::Absent,
                (Some(stat), Some(why)) => stat.unkept(why),
                (Some(stat), None) if stat.size > self.room => stat.unkept(Why::NoRoom { size: stat.size }),
                (Some(stat), None) => stat.capture(real, self.setup.limits.file_bytes, |bytes| self.copies.put(bytes)),
            });
            self.room = self
                .room
                .saturating_sub([&before, &after].iter().filter_map(|node| node.blob()).map(|blob| blob.size).sum());
            if why.is_none() && (was_dir || is_dir) {
                let shows = is_dir && below == Below::Shows && !is_opaque(&upper);
                dirs.push((
                    path,
                    if !was_dir {
                        Below::WasNone
                    } else if shows {
                        Below::Shows
                    } else {
                        Below::IsHidden
                    },
                    is_dir,
                ));
            }
            if before != after {
                self.changes.push(Change::new(self.setup.name(&lower), before, after));
            }
        }
    }
}
