//! Changes in the person's terms: a call's summary, and the diff of one file.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::attribution::ChangeLog;
use super::ledger::ChangeList;
use super::node::{Blob, Change, Doubt, MAX_NAMED_BYTES, Node, Why};
use super::{Copies, Setup};
use crate::protocol::{Changes, Diff, Item, Standing};
use crate::{diff, text};

/// Of a call's own record. The rest is read from the copies when it is asked for.
const RECORDED_FILES: usize = 20;
const RECORDED: Room = Room { file_bytes: 1 << 20, diff: diff::Room { lines: 400, line_bytes: 500 } };
pub const SHOWN: Room = Room { file_bytes: 64 << 20, diff: diff::Room::MOST };

#[derive(Clone, Copy)]
pub struct Room {
    file_bytes: u64,
    diff: diff::Room,
}

pub fn gap(path: &Path, why: Why) -> String {
    format!("{}{} ({})", path.display(), if why.is_dir() { "/" } else { "" }, why.text())
}

pub fn label(change: &Change) -> String {
    match change.get_git_ref() {
        Some(git_ref) => git_ref.get_label(),
        None => format!("{}{}", change.path().display(), if change.is_directory() { "/" } else { "" }),
    }
}

/// What happens to it, in a few words.
pub fn about(change: &Change) -> String {
    let kind = |node: &Node| match node {
        Node::Dir { .. } => "a folder".into(),
        Node::Link { target } => format!("a link to {}", target.display()),
        _ => "a file".into(),
    };
    match (&change.before, &change.after) {
        (Node::GitRef(git_ref), Node::Absent) => format!("deleted, was {}", git_ref.object_id),
        (_, Node::Absent) => "deleted".into(),
        (Node::Absent, link @ Node::Link { .. }) => format!("created, {}", kind(link)),
        (Node::Absent, _) => "created".into(),
        (Node::Dir { mode: old }, Node::Dir { mode: new }) => format!("mode {old:o} → {new:o}"),
        (Node::File { mode: old, blob: was }, Node::File { mode: new, blob: is }) if old != new => {
            format!("{}mode {old:o} → {new:o}", if was == is { "" } else { "changed, " })
        }
        (Node::File { .. }, Node::File { .. }) | (Node::Unkept { .. }, _) | (_, Node::Unkept { .. }) => {
            "changed".into()
        }
        (_, after) => format!("replaced by {}", kind(after)),
    }
}

/// Whether each is a directory that only comes or goes with what is in it, and so needs no line of its own.
pub fn implied<'a>(changes: impl Iterator<Item = &'a Change> + Clone) -> Vec<bool> {
    let parents: HashSet<_> = changes.clone().filter_map(|change| change.path().parent()).collect();
    let comes_or_goes = |one: &Node, other: &Node| one.is_dir() && !other.exists();
    changes
        .map(|change| {
            (comes_or_goes(&change.before, &change.after) || comes_or_goes(&change.after, &change.before))
                && parents.contains(change.path())
        })
        .collect()
}

pub fn is_text(bytes: &[u8]) -> bool {
    memchr::memchr(0, bytes).is_none()
}

fn heading(change: &Change) -> Diff {
    Diff { path: label(change), creates: !change.before.exists(), about: about(change), ..Diff::default() }
}

/// Also returns whether the hunks are all of the change.
pub fn diff(change: &Change, room: Room, get: impl Fn(&Blob) -> Option<Vec<u8>>) -> (Diff, bool) {
    let mut diff = heading(change);
    diff.about.extend(change.doubt.map(|doubt| format!(" ({})", doubt.text())));
    let size = |node: &Node| node.blob().map(|blob| blob.size).or(node.why().and_then(Why::size)).unwrap_or(0);
    let sizes = [&change.before, &change.after].map(size);
    let content = |node: &Node| match node {
        Node::File { blob, .. } => get(blob).ok_or("no copy"),
        Node::Unkept { .. } => Err("not copied"),
        _ => Ok(Vec::new()),
    };
    let contents = match () {
        () if change.before.blob() == change.after.blob() && sizes[0] == sizes[1] => return (diff, true),
        () if sizes.iter().any(|size| *size > room.file_bytes) => Err("large"),
        () => content(&change.before).and_then(|old| Ok((old, content(&change.after)?))),
    };
    let is_all = match contents
        .and_then(|(old, new)| if is_text(&old) && is_text(&new) { Ok((old, new)) } else { Err("binary") })
    {
        Ok((old, new)) => {
            diff::fill(&mut diff, &old, &new, room.diff);
            diff.whole.is_none()
        }
        Err(why) => {
            diff.about += &format!(" · {why}, {} → {}", text::size(sizes[0]), text::size(sizes[1]));
            false
        }
    };
    (diff, is_all)
}

/// Takes out the changes that undo could not take back, and returns the words for them and whether one deletes a file.
fn split_off_gaps(changes: &mut Vec<Change>) -> (Vec<String>, bool) {
    let moved: HashMap<usize, Why> = (super::renames::of_unkept(changes.iter().enumerate()).into_iter())
        .flat_map(|(from, to)| [(from, changes[to].after.why()), (to, changes[from].before.why())])
        .filter_map(|(at, why)| Some((at, why?)))
        .collect();
    let is_lost = |(at, change): (usize, &Change)| {
        !moved.contains_key(&at) && change.before.why().and_then(Why::size).is_some() && !change.after.exists()
    };
    let (has_lost, mut gaps, mut at) = (changes.iter().enumerate().any(is_lost), Vec::new(), 0..);
    changes.retain_mut(|change| {
        let other_end = at.next().and_then(|at| moved.get(&at));
        if change.before == change.after && change.before.why().is_none() {
            let gap = format!("{} (its owner or extended attributes)", label(change));
            gaps.extend((!change.is_unattributed()).then_some(gap));
            return false;
        }
        let (why, stays) = match (change.before.why(), change.after.why(), other_end) {
            (before, _, Some(other_end)) => (before.filter(|why| why.size() != other_end.size()), true),
            // Undo copies such a file when it comes to replace it.
            (None, Some(why), _) if why.size().is_some_and(|size| size <= MAX_NAMED_BYTES) => (None, true),
            // With the call that made it large, this one can be undone too.
            (why @ Some(_), Some(now), _)
                if why.and_then(Why::size).and(now.size()).is_some_and(|size| size <= MAX_NAMED_BYTES) =>
            {
                (why, true)
            }
            // Its mode can go back, but what happened in it cannot be seen.
            (None, why @ Some(Why::UnreadableDir), _) if change.before.is_dir() => (why, true),
            (before, after, _) => (before.or(after), before.or(after).is_none()),
        };
        change.doubt = change.doubt.or((has_lost && change.creates_file()).then_some(Doubt::Successor));
        let has_no_copy = change.before.blob().is_some_and(|blob| blob.at.is_none());
        gaps.extend(
            why.map(|why| gap(change.path(), why) + if change.after.exists() || stays { "" } else { ", deleted" })
                .or(has_no_copy.then(|| format!("{} (no copy could be stored)", label(change)))),
        );
        stays
    });
    (gaps, has_lost)
}

/// Stores the list, and returns what the call's record says of it.
pub fn summary(mut changes: Vec<Change>, gaps: Vec<String>, copies: &Copies, with_diffs: bool) -> Option<Changes> {
    changes.sort_by(|a, b| a.path.cmp(&b.path));
    let (file_gaps, has_lost_files) = split_off_gaps(&mut changes);
    let gaps = text::few([gaps, file_gaps].concat(), RECORDED_FILES);
    let mut listed: Vec<_> =
        changes.iter().zip(implied(changes.iter())).filter(|(_, is_implied)| !is_implied).collect();
    listed.sort_by_key(|(change, _)| change.is_unattributed());
    let unattributed_count = listed.iter().filter(|(change, _)| change.is_unattributed()).count();
    let (mut room, mut is_whole) = (RECORDED, with_diffs && listed.len() <= RECORDED_FILES);
    let describe = |(change, _): &(&Change, bool)| {
        if !with_diffs || room.diff.lines == 0 {
            is_whole = false;
            return heading(change);
        }
        let (diff, is_all) = diff(change, room, |blob| copies.get(blob));
        (room.diff.lines, is_whole) =
            (room.diff.lines - diff.hunks.iter().map(Vec::len).sum::<usize>(), is_whole && is_all);
        diff
    };
    let files: Vec<_> = listed.iter().take(RECORDED_FILES).map(describe).collect();
    let list = (!changes.is_empty()).then(|| copies.put_list(&changes)).flatten();
    (!changes.is_empty() || !gaps.is_empty()).then_some(Changes {
        count: listed.len(),
        files,
        is_whole,
        gaps,
        list,
        unattributed_count,
        has_lost_files,
        turn: None,
        time: None,
    })
}

/// The lists in their order, and a note for each that is gone.
pub fn load(lists: &[ChangeList], copies: &Copies) -> (Vec<Vec<Change>>, Vec<String>) {
    let (mut changes, mut lost) = (Vec::new(), Vec::new());
    for (list_index, ChangeList { changes: Changes { list, files, count, .. }, only }) in lists.iter().enumerate() {
        let is_included = |key: &str| only.as_ref().is_none_or(|only| only.contains(key));
        match list.as_deref().and_then(|list| copies.get_list(list)) {
            Some(list) => {
                let included = list.into_iter().filter(|change| is_included(&change.get_key()));
                changes.push(included.map(|change| Change { list_index, ..change }).collect());
            }
            None => {
                lost.extend(files.iter().filter(|file| is_included(file.get_key())).map(|file| file.path.clone()));
                lost.extend((*count > files.len()).then(|| text::count(count - files.len(), "more file")));
            }
        }
    }
    (changes, lost)
}

/// Each path's changes in their order. One that starts where the last ended is joined to it.
pub fn by_path(changes: Vec<Change>) -> Vec<Vec<Change>> {
    let mut paths: HashMap<_, Vec<Change>> = HashMap::new();
    for change in changes {
        let steps = paths.entry(change.path.clone()).or_default();
        match steps.pop_if(|last| last.after == change.before && last.is_unattributed() == change.is_unattributed()) {
            Some(last) if last.before == change.after => {}
            Some(last) => steps.push(Change {
                before: last.before,
                in_place: last.in_place && change.in_place,
                doubt: last.doubt.or(change.doubt),
                attributes_before: last.attributes_before,
                list_index: last.list_index,
                ..change
            }),
            None => steps.push(change),
        }
    }
    let mut paths: Vec<_> = paths.into_values().filter(|steps| !steps.is_empty()).collect();
    paths.sort_by(|a, b| a[0].path.cmp(&b[0].path));
    paths
}

pub const NO_COPY: &str = "there is no copy";

/// What some calls changed, file by file. The person's edits between two calls part a file's changes.
pub struct Survey {
    changes: Vec<Change>,
    lost: Vec<String>,
    copies: Arc<Copies>,
}

impl Survey {
    pub fn new(lists: &[ChangeList], copies: Arc<Copies>, setup: &Setup) -> Self {
        let (mut changes, lost) = load(lists, &copies);
        ChangeLog::new(&copies, setup).remove_foreign_unattributed(&mut changes);
        let mut changes = by_path(changes.concat()).concat();
        let mut implied = implied(changes.iter()).into_iter();
        changes.retain(|_| implied.next() == Some(false));
        Self { changes, lost, copies }
    }

    pub fn items(&self) -> Vec<Item> {
        let item = |change: &Change| {
            let remark = if change.is_unattributed() { ", with no known writer" } else { "" };
            Item { path: label(change), about: about(change) + remark, standing: Standing::Ready }
        };
        self.changes.iter().map(item).chain(lost_items(&self.lost)).collect()
    }

    pub fn diff(&self, item: usize) -> Option<Diff> {
        Some(diff(self.changes.get(item)?, SHOWN, |blob| self.copies.get(blob)).0)
    }
}

pub fn lost_items(paths: &[String]) -> impl Iterator<Item = Item> {
    let mut seen = HashSet::new();
    let paths = paths.iter().filter(move |path| seen.insert(*path));
    paths.map(|path| Item { path: path.clone(), about: String::new(), standing: Standing::Impossible(NO_COPY.into()) })
}
