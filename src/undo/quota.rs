//! The limit on all that undo stores: every conversation's snapshots, and every baseline.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::Setup;
use super::baseline::Slot;
use super::copies::{self, Priority};
use crate::protocol::Reach;
use crate::store::{self, COPIES, Library};

/// A baseline that nobody has used for this long is removed in any case, and a pack loses its priority.
const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

/// A pack, or a baseline's directory.
struct Unit {
    path: PathBuf,
    files: Vec<Metadata>,
    is_baseline: bool,
    modified: SystemTime,
}

impl Unit {
    fn new(path: PathBuf, files: Vec<Metadata>, is_baseline: bool) -> Self {
        let modified = files.iter().filter_map(|file| file.modified().ok()).max().unwrap_or_else(SystemTime::now);
        Self { path, files, is_baseline, modified }
    }

    /// A baseline can be taken again, so it goes before anything that an undo of a whole turn needs.
    fn get_priority(&self) -> Priority {
        if self.is_baseline { Priority::Intermediate } else { copies::read_priority(&self.path) }
    }

    fn remove(&self, is_expired: bool) -> bool {
        if !self.is_baseline {
            return std::fs::remove_file(&self.path).is_ok();
        }
        let Ok(Some(slot)) = Slot::take(self.path.clone()) else { return false };
        (is_expired || slot.running().is_none()) && std::fs::remove_dir_all(&self.path).is_ok()
    }
}

fn list_units(setup: &Setup) -> Vec<Unit> {
    let mut units = Vec::new();
    for conversation in Library::new(&setup.data_dir, &setup.workspace).folders(Reach::All) {
        for pack in store::entries(&conversation.join(COPIES)) {
            units.extend(pack.metadata().map(|file| Unit::new(pack.path(), vec![file], false)));
        }
    }
    for slot in store::entries(&setup.baselines()).flat_map(|project| store::entries(&project.path())) {
        let files = store::entries(&slot.path()).filter_map(|file| file.metadata().ok()).collect();
        units.push(Unit::new(slot.path(), files, true));
    }
    units
}

/// Evicts by `Priority` and then by age until the rest fit, but nothing that was written after `spared`. Returns
/// whether snapshots were evicted.
pub fn clean_up(setup: &Setup, spared: SystemTime) -> bool {
    let mut units = list_units(setup);
    // Forks have several names for one pack.
    let mut counted_inodes = HashSet::new();
    let files = units.iter().flat_map(|unit| &unit.files);
    let mut total_bytes: u64 = files.filter(|file| counted_inodes.insert(file.ino())).map(Metadata::len).sum();
    let is_expired = |unit: &Unit| unit.modified + MAX_AGE < spared;
    if total_bytes > setup.limits.store_bytes {
        units.sort_by_cached_key(|unit| ((!is_expired(unit)).then(|| unit.get_priority()), unit.modified));
    }
    let mut removed_inodes = HashSet::new();
    let mut has_evicted = false;
    for unit in units.iter().filter(|unit| unit.modified < spared) {
        let is_due = total_bytes > setup.limits.store_bytes
            || (unit.is_baseline && is_expired(unit))
            || unit.files.iter().any(|file| removed_inodes.contains(&file.ino()));
        if is_due && unit.remove(is_expired(unit)) {
            let freed = unit.files.iter().filter(|file| removed_inodes.insert(file.ino()));
            total_bytes -= freed.map(Metadata::len).sum::<u64>();
            has_evicted |= !unit.is_baseline;
        }
    }
    has_evicted
}
