//! Builds a `Timeline` while a tool call runs.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::timeline::{ForeignSample, ForeignWrite, PathEvent, Timeline, Window};
use crate::lock::lock;
use crate::process::{Activity, OtherWriters, are_all_processes_visible};
use crate::undo::copies::{self, HEADER};
use crate::undo::programs::PROGRAMS;
use crate::undo::watch::Watcher;

/// The length of a window without events.
const INTERVAL: Duration = Duration::from_millis(10);
const MIN_INTERVAL: Duration = Duration::from_millis(2);
/// Sampling pauses for this many times its own duration, which bounds its share of a core for a large process tree.
const PAUSE_FACTOR: u32 = 20;
const MAX_PAUSE: Duration = Duration::from_millis(50);

/// Other processes are many, so they are sampled this often while no file changes.
const FOREIGN_INTERVAL: Duration = Duration::from_millis(100);

pub struct Monitor {
    activity: Arc<Activity>,
    /// Each with the root of its tree.
    watchers: Vec<(PathBuf, Arc<Watcher>)>,
    /// Where the windows are stored for crash recovery.
    journal_path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    windows: Vec<Window>,
    is_running: bool,
    is_stopped: bool,
    journal: Option<File>,
    journaled_count: usize,
    other_writers: OtherWriters,
    last_foreign_sample: Option<SampleTiming>,
}

#[derive(Clone, Copy)]
struct SampleTiming {
    window: usize,
    ended: Instant,
    duration: Duration,
}

impl Monitor {
    /// Most commands end sooner than this, and then need no thread.
    pub const START_DELAY: Duration = INTERVAL;

    pub fn new(activity: Arc<Activity>, watchers: Vec<(PathBuf, Arc<Watcher>)>, journal_path: PathBuf) -> Self {
        for (_, watcher) in &watchers {
            watcher.clear_events();
        }
        Self { activity, watchers, journal_path, state: Mutex::default() }
    }

    /// Samples until `stop`, and so blocks. It returns at once if another thread is already sampling.
    pub fn run(&self) {
        if std::mem::replace(&mut lock(&self.state).is_running, true) {
            return;
        }
        loop {
            let mut state = lock(&self.state);
            if state.is_stopped {
                return;
            }
            let began = Instant::now();
            self.add_window(&mut state);
            let pause = (began.elapsed() * PAUSE_FACTOR).clamp(MIN_INTERVAL, MAX_PAUSE);
            let had_events = state.windows.last().is_some_and(|window| !window.events.is_empty());
            if is_foreign_sample_due(&state) {
                self.add_foreign_sample(&mut state);
            }
            self.write_journal(&mut state);
            drop(state);
            std::thread::sleep(pause);
            // The window after an event counts toward it, and so is kept short.
            if !had_events {
                Watcher::wait_for_event(self.watchers.iter().map(|(_, it)| &**it), INTERVAL.saturating_sub(pause));
            }
        }
    }

    /// The counters are read before the events, so an event's bytes are in its own window or the next.
    fn add_window(&self, state: &mut State) {
        let usage = self.activity.sample();
        let mut events = Vec::new();
        for (root, watcher) in &self.watchers {
            for (path, is_write) in watcher.take_events() {
                let path = root.join(path);
                let size = is_write.then(|| path.symlink_metadata().map_or(0, |metadata| metadata.len()));
                events.push(PathEvent { path: path.into(), size });
            }
        }
        state.windows.push(Window {
            end: SystemTime::now(),
            has_counters: !usage.is_unavailable,
            is_active: usage.is_active,
            written_bytes: usage.written_bytes,
            events,
            foreign: None,
        });
    }

    fn add_foreign_sample(&self, state: &mut State) {
        let began = Instant::now();
        let writes = state.other_writers.sample(&self.activity.list_sessions());
        // A sample that was preempted says nothing about the cost of the next.
        let duration = state.last_foreign_sample.map_or(Duration::MAX, |last| last.duration).min(began.elapsed());
        let timing = SampleTiming { window: state.windows.len() - 1, ended: Instant::now(), duration };
        let Some((previous, writes)) = state.last_foreign_sample.replace(timing).zip(writes) else { return };
        let writes = writes.into_iter().map(|write| ForeignWrite {
            bytes: write.bytes,
            has_reached_disk: write.has_reached_disk,
            is_editor: PROGRAMS.is_editor(&write.program),
        });
        // A file system without a watcher can be written from another machine.
        let is_complete = !self.watchers.is_empty() && are_all_processes_visible();
        state.windows[timing.window].foreign =
            Some(ForeignSample { since: previous.window, is_complete, writes: writes.collect() });
    }

    fn write_journal(&self, state: &mut State) {
        // Without a watcher, any write may be to the workspace.
        let is_relevant = |window: &Window| !window.events.is_empty() || window.written_bytes > 0;
        if !state.windows.iter().rev().take(2).any(is_relevant) {
            return;
        }
        let mut frames = Vec::new();
        if state.journal.is_none() {
            state.journal = copies::open(&self.journal_path).ok();
            frames.extend(HEADER);
        }
        for window in &state.windows[state.journaled_count..] {
            let _ = postcard::to_io(window, &mut frames);
        }
        state.journaled_count = state.windows.len();
        if let Some(journal) = &mut state.journal {
            let _ = journal.write_all(&frames);
        }
    }

    /// Closes the window in which the tool call ended.
    pub fn stop(&self) {
        let mut state = lock(&self.state);
        if !std::mem::replace(&mut state.is_stopped, true) {
            self.add_window(&mut state);
            if has_unsampled_events(&state) {
                self.add_foreign_sample(&mut state);
            }
        }
    }

    /// Call it after `stop` and after reading the trees: a last, idle window takes the changes made in between.
    pub fn take_timeline(&self, began: SystemTime) -> Timeline {
        let mut state = lock(&self.state);
        let ended = state.windows.last().map(|window| window.end);
        self.add_window(&mut state);
        Timeline { began, ended, windows: std::mem::take(&mut state.windows) }
    }

    /// Call it once the changes are in the transcript.
    pub fn discard(&self) {
        let mut state = lock(&self.state);
        state.is_stopped = true;
        if state.journal.take().is_some() {
            let _ = std::fs::remove_file(&self.journal_path);
        }
    }
}

/// Whether a path has changed since the last sample of other processes, or just before it.
fn has_unsampled_events(state: &State) -> bool {
    state.last_foreign_sample.is_some_and(|last| state.windows[last.window..].iter().any(|it| !it.events.is_empty()))
}

fn is_foreign_sample_due(state: &State) -> bool {
    state.last_foreign_sample.is_none_or(|last| {
        let pause = last.ended.elapsed();
        pause >= (last.duration * PAUSE_FACTOR).min(FOREIGN_INTERVAL)
            && (pause >= FOREIGN_INTERVAL || has_unsampled_events(state))
    })
}
