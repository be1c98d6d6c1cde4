//! A tool call as a sequence of short windows, each with what its processes did and which paths changed.

use std::ffi::OsString;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Stored for crash recovery: the order of the fields is the format.
#[derive(Serialize, Deserialize)]
pub struct Window {
    pub end: SystemTime,
    pub has_counters: bool,
    pub is_active: bool,
    /// Without what the processes wrote to their own output.
    pub written_bytes: u64,
    pub events: Vec<PathEvent>,
    /// Set in the windows in which the user's other processes were sampled.
    pub foreign: Option<ForeignSample>,
}

#[derive(Serialize, Deserialize)]
pub struct ForeignSample {
    /// The index of the window with the previous sample.
    pub since: usize,
    /// Whether every process that can write the workspace is visible.
    pub is_complete: bool,
    pub writes: Vec<ForeignWrite>,
}

/// What one other process wrote.
#[derive(Serialize, Deserialize)]
pub struct ForeignWrite {
    pub bytes: u64,
    pub has_reached_disk: bool,
    pub is_editor: bool,
}

#[derive(Serialize, Deserialize)]
pub struct PathEvent {
    /// Absolute.
    pub path: OsString,
    /// Set if the file was written or truncated.
    pub size: Option<u64>,
}

pub struct Timeline {
    pub began: SystemTime,
    /// `None` after a crash.
    pub ended: Option<SystemTime>,
    pub windows: Vec<Window>,
}

impl Timeline {
    /// From the frames that a `Monitor` has stored, up to where they are torn.
    pub fn decode(began: SystemTime, mut frames: &[u8]) -> Self {
        let mut windows = Vec::new();
        while let Ok((window, rest)) = postcard::take_from_bytes(frames) {
            windows.push(window);
            frames = rest;
        }
        Self { began, ended: None, windows }
    }

    pub(super) fn get_duration(&self) -> Option<Duration> {
        self.ended?.duration_since(self.began).ok()
    }

    pub(super) fn has_counters(&self) -> bool {
        !self.windows.is_empty() && self.windows.iter().all(|window| window.has_counters)
    }

    pub(super) fn count_active_windows(&self) -> usize {
        self.windows.iter().filter(|window| window.is_active).count()
    }

    /// The index of the window that contains `time`, which is past the last for a later time.
    pub(super) fn find_window(&self, time: SystemTime) -> usize {
        self.windows.partition_point(|window| window.end < time)
    }

    /// The samples of other processes that overlap `windows`, and the next, which has the late reaped.
    pub(super) fn list_foreign_samples(&self, windows: Range<usize>) -> Vec<&ForeignSample> {
        // A window's sample is taken after its events are read, so it can hold the write of the next window's event.
        let first = self.clamp(windows.clone()).start.saturating_sub(1);
        let later = self.windows[first..].iter().filter_map(|it| it.foreign.as_ref());
        later.take_while(|sample| sample.since <= windows.end).collect()
    }

    pub(super) fn clamp(&self, windows: Range<usize>) -> Range<usize> {
        windows.start.min(self.windows.len())..windows.end.min(self.windows.len())
    }

    pub(super) fn is_active(&self, windows: Range<usize>) -> bool {
        self.windows[self.clamp(windows)].iter().any(|window| window.is_active)
    }
}
