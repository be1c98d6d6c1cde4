//! Finding out what a call had changed when its program was killed.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::attribution::{self, Timeline};
use super::baseline::{Baseline, Slot};
use super::copies::{self, HEADER};
use super::git_refs::RefCache;
use super::node::{Change, Doubt, Found, Stat};
use super::recording::Heartbeat;
use super::tree::Tree;
use super::tree_checkpoint::take_changes;
use super::{Copies, Root, Setup, describe, workspace};
use crate::protocol::Changes;
use crate::{atomic_file, store};

/// The extensions of the notes beside a conversation's packs: a file before Write or Edit, git's references before a
/// command, the command's `Timeline`, and a tree's changes.
const BEFORE: &str = "before";
const REFS: &str = "refs";
const TIMELINE: &str = "timeline";
const CHANGES: &str = "changes";

fn stem(call: &str) -> String {
    blake3::hash(call.as_bytes()).to_hex()[..12].into()
}

fn note(copies: &Copies, name: String, changes: &[Change]) -> io::Result<(PathBuf, Arc<File>)> {
    let path = copies.dir.join(name);
    let mut file = copies::open(&path)?;
    file.write_all(&postcard::to_extend(changes, HEADER.to_vec()).map_err(io::Error::other)?)?;
    Ok((path, file.into()))
}

pub fn note_before(copies: &Copies, call: &str, before: &[Change]) -> Option<(PathBuf, Arc<File>)> {
    note(copies, format!("{}.{BEFORE}", stem(call)), before).ok()
}

/// `deletions` has one change for each reference.
pub fn note_refs(copies: &Copies, call: &str, deletions: &[Change]) -> Option<PathBuf> {
    let (path, _) = (!deletions.is_empty()).then(|| note(copies, format!("{}.{REFS}", stem(call)), deletions))?.ok()?;
    Some(path)
}

pub fn get_timeline_path(copies: &Copies, call: &str) -> PathBuf {
    copies.dir.join(format!("{}.{TIMELINE}", stem(call)))
}

/// What changed after the call's last sign of life may be the person's work.
fn doubt_late_ones(changes: &mut [Change], alive: SystemTime, setup: &Setup) {
    let is_late =
        |path: &Path| Stat::at(&setup.workspace.join(path)).map(|stat| stat.changed > alive + Heartbeat::INTERVAL * 2);
    let new: HashSet<PathBuf> =
        changes.iter().filter(|change| !change.before.exists()).map(|change| change.path().into()).collect();
    for change in changes {
        // A deletion shows in the time of the folder above it, and so does the renaming of a whole folder.
        let mut new_above = change.path().ancestors().skip(1).take_while(|dir| new.contains(*dir));
        if change.path().ancestors().find_map(is_late) == Some(true) || new_above.any(|dir| is_late(dir) == Some(true))
        {
            change.doubt = Some(Doubt::AfterCrash);
        }
    }
}

/// Loads a baseline. If a call was running on it, that call's changes are first left with its conversation.
pub fn open(root: &Root, slot: Slot, setup: &Setup) -> io::Result<Tree> {
    let (running, alive) = (slot.running(), slot.marker.metadata()?.modified()?);
    let baseline = Baseline::load(slot, running.as_ref().map_or(u64::MAX, |running| running.index_bytes))?;
    let is_whole = running.as_ref().is_some_and(|running| baseline.index_bytes() == running.index_bytes);
    let mut tree = Tree::new(root, baseline, setup);
    if let Some(running) = running.filter(|running| is_whole && Path::new(&running.conversation).exists()) {
        let (copies, setup) = (
            Copies::new(running.conversation.as_ref(), &setup.limits),
            Setup { workspace: running.workspace.into(), ..setup.clone() },
        );
        let mut changes = take_changes(&mut tree, running.began, &copies, &setup)?;
        if let Some(expectation) = &running.expectation {
            let frames = std::fs::read(get_timeline_path(&copies, &running.call)).unwrap_or_default();
            let timeline = Timeline::decode(running.began, frames.strip_prefix(HEADER).unwrap_or_default());
            attribution::attribute(&mut changes, expectation, &timeline, &copies, &setup);
        }
        doubt_late_ones(&mut changes, alive, &setup);
        note(&copies, format!("{}.{}.{CHANGES}", stem(&running.call), workspace::get_baseline_name(root)), &changes)?;
    }
    tree.baseline.slot.mark(None);
    if tree.baseline.is_outdated {
        tree.baseline.clear()?;
    }
    Ok(tree)
}

/// The changes of a call that has no result.
pub fn recover(call: &str, copies: &Copies, setup: &Setup) -> Option<Changes> {
    for root in &setup.list_roots() {
        let free = workspace::slots(root, setup).filter(|dir| dir.exists()).filter_map(|dir| Slot::take(dir).ok()?);
        free.filter(|slot| slot.running().is_some()).for_each(|slot| drop(open(root, slot, setup)));
    }
    let mut file_changes = Vec::new();
    let mut tree_changes = Vec::new();
    let mut refs = RefCache::default();
    for entry in
        store::entries(&copies.dir).filter(|entry| entry.file_name().to_string_lossy().starts_with(&stem(call)))
    {
        let path = entry.path();
        let read_changes = || {
            let bytes = std::fs::read(&path).unwrap_or_default();
            copies::split_header(&bytes).and_then(|(version, bytes)| copies::decode_changes(version, bytes))
        };
        match path.extension().and_then(|extension| extension.to_str()) {
            Some(BEFORE) => {
                let alive = entry.metadata().and_then(|note| note.modified()).ok()?;
                file_changes = complete_file_changes(read_changes().unwrap_or_default(), alive, copies, setup);
            }
            Some(REFS) => {
                let is_gone = |change: &Change| {
                    change.get_git_ref().is_some_and(|it| !refs.get_current(change.path(), it, setup).exists())
                };
                tree_changes.extend(read_changes().into_iter().flatten().filter(is_gone));
            }
            Some(CHANGES) => tree_changes.extend(read_changes().into_iter().flatten()),
            _ => {}
        }
    }
    // A tree has seen only what the hooks did to the tool call's own file.
    tree_changes.retain(|change| file_changes.iter().all(|own| own.path != change.path));
    describe::summary([file_changes, tree_changes].concat(), Vec::new(), copies, true)
}

/// Gives the changes of a `BEFORE` note their state after.
fn complete_file_changes(mut changes: Vec<Change>, alive: SystemTime, copies: &Copies, setup: &Setup) -> Vec<Change> {
    for change in &mut changes {
        let path = setup.workspace.join(&change.path);
        if let Some(directory) = path.parent() {
            atomic_file::remove_abandoned(directory);
        }
        change.after = Found::at(&path, |bytes| copies.put(bytes)).node;
    }
    changes.retain(|change| change.before != change.after);
    doubt_late_ones(&mut changes, alive, setup);
    changes
}
