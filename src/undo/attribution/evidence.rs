//! For each changed path: whether it was named, in which windows it changed, and how many bytes that took.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Expectation, Timeline};
use crate::store::parallel;
use crate::undo::node::{Change, Inode, Node, Stat, Why};
use crate::undo::{Copies, Setup, describe, sqlite};

/// A file's times come from a clock that lags by up to this.
const CLOCK_TICK: Duration = Duration::from_millis(10);
/// Nobody saves a file in this many adjacent windows, so it is a log or a download.
const STREAM_WINDOWS: usize = 8;
/// Assumed for a change to a file whose content is not known.
const PAGE_BYTES: u64 = 4096;

pub struct Evidence {
    /// Absolute.
    pub path: PathBuf,
    pub is_named: bool,
    pub is_stream: bool,
    /// Of the file afterwards.
    pub size: u64,
    pub bursts: Vec<Burst>,
}

/// Adjacent windows in which the path changed, and the one after them.
pub struct Burst {
    pub windows: Range<usize>,
    /// What its writer must have written in them.
    pub bytes: u64,
}

impl Evidence {
    pub fn has_content(&self) -> bool {
        self.bursts.iter().any(|burst| burst.bytes > 0)
    }
}

/// A window's index, and the file's size in it if it was written.
type Sighting = (usize, Option<u64>);

struct Collector<'a> {
    timeline: &'a Timeline,
    sightings: HashMap<&'a Path, Vec<Sighting>>,
}

pub fn collect(
    changes: &[Change],
    expectation: &Expectation,
    timeline: &Timeline,
    copies: &Copies,
    setup: &Setup,
) -> Vec<Evidence> {
    let mut collector = Collector { timeline, sightings: HashMap::new() };
    for (index, window) in timeline.windows.iter().enumerate() {
        for event in &window.events {
            collector.sightings.entry(event.path.as_ref()).or_default().push((index, event.size));
        }
    }
    let facts = parallel::map(changes, |change| {
        let path = setup.workspace.join(&change.path);
        let stat = Stat::at(&path);
        (path, stat, estimate_written_bytes(change, copies))
    });
    let mut linked_ids = HashSet::new();
    let mut evidence = Vec::with_capacity(changes.len());
    for (change, (path, stat, bytes)) in changes.iter().zip(facts) {
        let is_directory = [&change.before, &change.after].iter().any(|node| node.is_any_directory());
        // A write changes all names of a file, and shows in the events of one.
        let link_id = stat.filter(|stat| stat.is_linked).map(|stat| stat.id);
        let is_other_name = link_id.is_some_and(|id| !linked_ids.insert(id));
        let (bursts, is_stream) = collector.find_bursts(&path, stat, if is_other_name { 0 } else { bytes });
        evidence.push(Evidence {
            is_named: expectation.names(&path, is_directory),
            path,
            is_stream,
            size: stat.map_or(0, |stat| stat.size),
            bursts,
        });
    }
    let named_links = evidence.iter().filter(|item| item.is_named && !linked_ids.is_empty());
    let named_ids: HashSet<_> = named_links.filter_map(|item| Some(Stat::at(&item.path)?.id)).collect();
    for (item, _) in evidence.iter_mut().zip(changes).filter(|(_, change)| change.in_place) {
        item.is_named |= Stat::at(&item.path).is_some_and(|stat| named_ids.contains(&stat.id));
    }
    evidence
}

/// Programs write a text file whole or append to it. Only a binary file is patched or left with holes.
fn estimate_written_bytes(change: &Change, copies: &Copies) -> u64 {
    let get_size = |node: &Node| node.blob().map(|blob| blob.size).or(node.why().and_then(Why::size));
    let Some(size) = get_size(&change.after) else { return 0 };
    let previous_size = get_size(&change.before).unwrap_or(0);
    let is_same_content = change.after.blob().is_some() && change.after.blob() == change.before.blob();
    if change.inode == Inode::Moved || is_same_content || sqlite::is_shared_memory(change.path()) {
        return 0;
    }
    let Some(new) = change.after.blob().and_then(|blob| copies.get(blob)) else {
        let growth = size.saturating_sub(previous_size);
        return if growth > 0 { growth } else { size }.min(PAGE_BYTES);
    };
    let old = change.before.blob().filter(|_| change.inode == Inode::Same).and_then(|blob| copies.get(blob));
    match old {
        // Truncation writes nothing.
        Some(old) if old.starts_with(&new) => 0,
        Some(old) if new.starts_with(&old) => size - previous_size,
        None if change.inode == Inode::Same => size.saturating_sub(previous_size).max(1).min(size),
        _ if describe::is_text(&new) => size,
        old => {
            let old = old.unwrap_or_default();
            let padded = old.iter().chain(std::iter::repeat(&0));
            new.iter().zip(padded).filter(|(new, old)| **new != 0 && new != old).count() as u64
        }
    }
}

impl Collector<'_> {
    /// The windows in which a file's timestamp may have been set. `None` if that was before the tool call.
    fn find_windows(&self, time: SystemTime) -> Option<Range<usize>> {
        (time + CLOCK_TICK >= self.timeline.began)
            .then(|| self.timeline.find_window(time)..self.timeline.find_window(time + CLOCK_TICK) + 2)
    }

    /// Also returns whether the file is a stream. `total_bytes` is what the whole change took.
    fn find_bursts(&self, path: &Path, stat: Option<Stat>, total_bytes: u64) -> (Vec<Burst>, bool) {
        let sightings = self.sightings.get(path).map_or(&[][..], Vec::as_slice);
        let writes: Vec<_> =
            sightings.iter().filter_map(|(index, size)| Some((*index, size.filter(|size| *size > 0)?))).collect();
        let write_runs: Vec<_> = writes.chunk_by(|earlier, later| later.0 <= earlier.0 + 2).collect();
        let is_stream = write_runs.iter().any(|run| run.len() >= STREAM_WINDOWS);

        let mut bursts: Vec<_> =
            sightings.iter().map(|(index, _)| Burst { windows: *index..index + 2, bytes: 0 }).collect();
        // Events are missing in a new directory, after an overflow, and where there is no watcher.
        let changed = stat.and_then(|stat| self.find_windows(stat.changed));
        let unreported = changed.filter(|windows| sightings.last().is_none_or(|(index, _)| *index < windows.start));
        let is_directory = stat.is_some_and(|stat| stat.kind == crate::undo::node::Kind::Dir);
        if let Some(windows) = unreported.filter(|_| !is_directory) {
            bursts.push(Burst { windows, bytes: 0 });
        }
        let born = stat.and_then(|stat| self.find_windows(stat.born));
        if bursts.is_empty() {
            bursts.push(Burst { windows: born.clone().unwrap_or_else(|| self.find_parent_windows(path)), bytes: 0 });
        }

        if total_bytes > 0 {
            let runs = if is_stream { writes.chunks(1).collect() } else { write_runs };
            if runs.is_empty() {
                // It was written under another name, or before its directory was watched.
                let last = bursts.last().map_or(0..0, |burst| burst.windows.clone());
                let start = born.map_or(last.start, |born| born.start.min(last.start));
                bursts.push(Burst { windows: start..last.end, bytes: total_bytes });
            }
            let mut previous_size = None;
            for run in &runs {
                let (last_index, size) = run[run.len() - 1];
                let bytes = match previous_size.replace(size) {
                    _ if runs.len() == 1 => total_bytes,
                    Some(previous_size) => size.saturating_sub(previous_size).max(1),
                    // What the later runs have not added.
                    None => total_bytes.saturating_sub(writes[writes.len() - 1].1.saturating_sub(size)).clamp(1, size),
                };
                bursts.push(Burst { windows: run[0].0..last_index + 2, bytes });
            }
        }
        (bursts, is_stream)
    }

    /// For a path that was moved or deleted with a directory, or without a watcher.
    fn find_parent_windows(&self, path: &Path) -> Range<usize> {
        let parents = path.ancestors().skip(1);
        if let Some(sightings) = parents.clone().find_map(|parent| self.sightings.get(parent)) {
            return sightings[0].0..sightings[sightings.len() - 1].0 + 2;
        }
        // A directory's time shows only its last change.
        let mut changed = parents.filter_map(|parent| self.find_windows(Stat::at(parent)?.changed));
        0..changed.next().map_or(self.timeline.windows.len(), |windows| windows.end)
    }
}
