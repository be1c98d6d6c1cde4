//! Other systems than Linux have no watcher, so each look at a tree is a scan.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub enum Watcher {}

impl Watcher {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn has_failed(&self) -> bool {
        match *self {}
    }

    pub fn covers_ignored_directories(&self) -> bool {
        match *self {}
    }

    pub fn add(&self, _: &Path, _: u64, _: &Path) {
        match *self {}
    }

    pub fn add_ignored(&self, _: &Path, _: u64, _: &Path, _: &[PathBuf]) {
        match *self {}
    }

    pub fn drain(&self) -> Option<BTreeSet<PathBuf>> {
        match *self {}
    }

    pub fn take_events(&self) -> HashMap<PathBuf, bool> {
        match *self {}
    }

    pub fn clear_events(&self) {
        match *self {}
    }

    pub fn wait_for_event<'a>(_: impl Iterator<Item = &'a Self>, timeout: Duration) {
        std::thread::sleep(timeout);
    }
}
