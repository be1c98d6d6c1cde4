//! What taking changes back would do to the files as they are now. It changes none of them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use similar::TextMerge;

use super::attribution::ChangeLog;
use super::describe::{self, NO_COPY};
use super::git_refs::RefCache;
use super::ledger::Target;
use super::node::{self, Blob, Change, Found, Kind, Node, Stat, Why};
use super::renames::{self, Givers};
use super::states::{Remainder, Transition};
use super::{Copies, Setup, sqlite};
use crate::atomic_file::TEMPORARY_NAME;
use crate::protocol::{Diff, Item, Retention, Standing};
use crate::store::{self, parallel};

const CHANGED: &str = "it has been changed since";

/// Whether `restore` gives a directory this mode while it works in it.
fn is_interim(mode: u32, change: &Change) -> bool {
    let is_opened = |end: &Node| matches!(end, Node::Dir { mode: own } if own | 0o700 == mode);
    change.after.is_dir() && (mode & 0o777 == 0o700 || is_opened(&change.before) || is_opened(&change.after))
}

pub(super) struct Step {
    /// From what is there now to what is wanted.
    pub change: Change,
    pub stat: Option<Stat>,
    pub standing: Standing,
    /// Where it is now, if it was moved and is not copied. That place has no step of its own.
    pub source: Option<PathBuf>,
    pub is_unattributed: bool,
    /// Whether it is impossible only for now.
    pub is_retryable: bool,
    /// If it reverts only part of the path's changes: the last list whose change stays applied.
    pub last_retained_list: Option<usize>,
}

impl Step {
    fn new(change: Change, stat: Option<Stat>, standing: Standing) -> Self {
        Self {
            change,
            stat,
            standing,
            source: None,
            is_unattributed: false,
            is_retryable: false,
            last_retained_list: None,
        }
    }

    fn is_held(&self) -> bool {
        matches!(self.standing, Standing::Unattributed | Standing::Conflict(_) | Standing::Impossible(_))
    }

    /// Even `--force` must not overwrite a file that may never have been the tool call's.
    fn mark_unattributed(&mut self) {
        self.is_unattributed = true;
        self.standing = match &self.standing {
            Standing::Conflict(why) | Standing::Impossible(why) => Standing::Impossible(why.clone()),
            _ => Standing::Unattributed,
        };
    }
}

pub struct Plan {
    /// Of all that it is about, also of what needs no step.
    pub(super) folders: HashSet<PathBuf>,
    pub(super) steps: Vec<Step>,
    /// The steps that the person is shown. The others are directories that follow what is in them.
    pub(super) listed: Vec<usize>,
    /// The files of the lists that are gone.
    pub(super) lost: Vec<String>,
    pub(super) givers: Givers,
    pub(super) database_groups: Vec<sqlite::Group>,
    pub(super) transitions: Vec<Transition>,
    /// What stays applied even if every step is made.
    pub(super) remainder: Remainder,
    was_cut_short: bool,
    pub(super) setup: Arc<Setup>,
    pub(super) copies: Arc<Copies>,
}

impl Plan {
    pub fn new(target: &Target, setup: Arc<Setup>, copies: Arc<Copies>) -> Self {
        let (mut calls, lost) = describe::load(&target.lists, &copies);
        ChangeLog::new(&copies, &setup).remove_foreign_unattributed(&mut calls);
        if !target.forwards {
            calls =
                calls.into_iter().rev().map(|call| call.into_iter().rev().map(Change::reversed).collect()).collect();
        }
        let mut remainder = Remainder::default();
        if !target.includes_unattributed {
            retain_interleaved_changes(&mut calls, &mut remainder);
        }
        let ref_changes: Vec<_> =
            calls.iter_mut().flat_map(|call| call.extract_if(.., |change| change.get_git_ref().is_some())).collect();
        let folders = calls.iter().flatten().filter_map(|change| change.path().parent().map(Into::into)).collect();
        let mut plan = Self {
            steps: Vec::new(),
            listed: Vec::new(),
            folders,
            lost,
            givers: Givers::of(&calls),
            database_groups: Vec::new(),
            transitions: target.transitions.clone(),
            remainder,
            was_cut_short: target.was_cut_short,
            setup,
            copies,
        };
        let mut paths = describe::by_path(calls.concat());
        let mut steps = plan.moves(&mut paths);
        steps.extend(parallel::map(&paths, |changes| plan.step(changes)).into_iter().flatten());
        plan.keep_parents(&mut steps);
        steps.sort_by(|a, b| a.change.path.cmp(&b.change.path));
        plan.steps = steps;
        plan.check_surroundings();
        plan.hold_sole_copies(&calls);
        // Without gaps, whatever the tool calls changed is in their lists.
        let has_gaps = target.lists.iter().any(|list| !list.changes.gaps.is_empty());
        let unchanged_before = target.earliest_time.filter(|_| !has_gaps);
        plan.database_groups = sqlite::group_steps(&mut plan.steps, &plan.setup.workspace, unchanged_before);
        plan.add_ref_steps(ref_changes);
        if target.is_replay {
            // Its lists are not those of the tool calls.
            plan.steps.iter_mut().for_each(|step| step.last_retained_list = None);
        }
        let implied = describe::implied(plan.steps.iter().map(|step| &step.change));
        plan.listed =
            (0..implied.len()).filter(|at| !implied[*at] || plan.steps[*at].standing != Standing::Ready).collect();
        plan
    }

    pub(super) fn real(&self, path: impl AsRef<Path>) -> PathBuf {
        self.setup.workspace.join(path)
    }

    fn add_ref_steps(&mut self, changes: Vec<Change>) {
        let mut refs = RefCache::default();
        for mut changes in describe::by_path(changes) {
            let Some(change) = changes.pop() else { continue };
            let Some(git_ref) = change.get_git_ref() else { continue };
            let current = refs.get_current(change.path(), git_ref, &self.setup);
            let standing = match &current {
                _ if current == change.after => continue,
                Node::GitRef(other) if current != change.before => {
                    Standing::Impossible(format!("it was at {}, and is now at {}", git_ref.object_id, other.object_id))
                }
                _ => git_ref.find_obstacle(&self.setup).map_or(Standing::Ready, Standing::Impossible),
            };
            self.steps.push(Step::new(change, None, standing));
        }
    }

    /// Takes out the pairs in which something that is not copied goes from one place to another.
    fn moves(&self, paths: &mut Vec<Vec<Change>>) -> Vec<Step> {
        // Each try of an undo that was killed has recorded the same move.
        let ends = |change: &Change| [&change.before, &change.after].map(|end| (end.exists(), end.unkept_id()));
        for changes in &mut *paths {
            changes.dedup_by(|a, b| ends(a) == ends(b) && ends(a).iter().any(|(_, id)| id.is_some()));
        }
        let sole =
            paths.iter().enumerate().filter(|(_, changes)| changes.len() == 1).map(|(at, changes)| (at, &changes[0]));
        let (mut steps, mut paired) = (Vec::new(), HashSet::new());
        for (source, change) in renames::of_unkept(sole) {
            let (source, change) = (&paths[source][0], paths[change][0].clone());
            let Some(id) = source.before.unkept_id() else { continue };
            paired.extend([source.path.clone(), change.path.clone()]);
            let [from, to] = [source, &change].map(|end| Stat::at(&self.real(&end.path)));
            let standing = match (from, to) {
                (_, Some(to)) if to.id == id => continue,
                (Some(from), None) if from.id == id => Standing::Ready,
                _ => Standing::Impossible(CHANGED.into()),
            };
            let is_unattributed = source.is_unattributed() || change.is_unattributed();
            let mut step = Step { source: Some(source.path().into()), ..Step::new(change, from, standing) };
            if is_unattributed {
                step.mark_unattributed();
            }
            steps.push(step);
        }
        paths.retain(|changes| !paired.contains(&changes[0].path));
        steps
    }

    /// None if the path is as it should be.
    fn step(&self, changes: &[Change]) -> Option<Step> {
        let (first, last) = (changes.first()?, changes.last()?);
        let Found { node: now, stat, attributes } = Found::at(&self.real(&first.path), Blob::unstored);
        let is_now = |node: &Node| match (node, stat) {
            (Node::Unkept { why: Why::UnreadableDir, id, .. }, Some(stat)) => *id == stat.id,
            (Node::Unkept { stamp, .. }, Some(stat)) => *stamp == stat.stamp,
            _ => *node == now,
        };
        if is_now(&last.after) {
            return None;
        }
        let start = if is_now(&first.before) { first.before.clone() } else { now.clone() };
        let mut reached = start.clone();
        let mut conflict = None;
        let mut last_retained_list = None;
        for change in changes {
            match self.follow(reached.clone(), change) {
                Ok(next) => reached = next,
                Err(why) => {
                    conflict = Some(why);
                    last_retained_list = (reached != start).then_some(change.list_index);
                    break;
                }
            }
        }
        let doubt = changes.iter().filter(|change| !change.is_unattributed()).find_map(|change| change.doubt);
        let (wanted, standing) = match (conflict, doubt) {
            (None, _) if reached == start => return None,
            (Some(why), _) if reached == start => (last.after.clone(), Standing::Conflict(why.into())),
            (_, Some(doubt)) => (reached, Standing::Conflict(doubt.text().into())),
            (Some(_), None) => (reached, Standing::Partly),
            (None, None) if reached == last.after => (reached, Standing::Ready),
            (None, None) => (reached, Standing::Merged),
        };
        let is_content_same = now.blob().is_some() && now.blob() == wanted.blob();
        let standing = match (now.why().or(wanted.why()), wanted.blob()) {
            (Some(why), _) => Standing::Impossible(format!("it is {}", why.text())),
            (_, Some(blob)) if !is_content_same && self.copies.get(blob).is_none() => {
                Standing::Impossible(NO_COPY.into())
            }
            _ => standing,
        };
        let in_place = changes.iter().all(|change| change.in_place);
        // The owner and attributes go back only if they are as the tool call left them.
        let is_as_left = !now.exists() || attributes == first.attributes_before;
        let attributes_after = if is_as_left { last.attributes_after.clone() } else { attributes.clone() };
        let change = Change {
            in_place,
            attributes_before: attributes,
            attributes_after,
            ..Change::new(&first.path, now, wanted)
        };
        let mut step = Step { last_retained_list, ..Step::new(change, stat, standing) };
        if changes.iter().all(Change::is_unattributed) {
            step.mark_unattributed();
        }
        Some(step)
    }

    /// Makes a change to something that may have been changed in other ways too. The error says why it does not fit.
    fn follow(&self, state: Node, change: &Change) -> Result<Node, &'static str> {
        match (&state, &change.before, &change.after) {
            (_, before, after) if state == *before || state == *after => Ok(after.clone()),
            (Node::Dir { mode }, _, after) if self.was_cut_short && is_interim(*mode, change) => Ok(after.clone()),
            (Node::Dir { .. }, _, Node::Dir { .. }) => Ok(state),
            (Node::Dir { .. }, Node::Dir { .. }, after) => Ok(after.clone()),
            // A directory cannot take a file's place in one step, and an undo may have been killed between the two.
            (Node::Absent, before, after) if before.is_dir() != after.is_dir() && before.exists() => Ok(after.clone()),
            (Node::Absent, Node::Dir { .. }, Node::Dir { .. }) => Ok(state),
            (Node::Absent, ..) => Err("it has been deleted since"),
            (
                Node::File { mode, blob },
                Node::File { mode: from, blob: base },
                Node::File { mode: to, blob: wanted },
            ) => {
                let blob = match () {
                    () if blob == base => *wanted,
                    () if blob == wanted || base == wanted => *blob,
                    () => self.merge(change.path(), [base, blob, wanted])?,
                };
                Ok(Node::File { mode: if mode == from { *to } else { *mode }, blob })
            }
            (_, Node::Absent, _) => Err("something else is there now"),
            _ => Err(CHANGED),
        }
    }

    fn merge(&self, path: &Path, versions: [&Blob; 3]) -> Result<Blob, &'static str> {
        let [Some(base), Some(ours), Some(theirs)] = versions.map(|blob| self.content(path, blob)) else {
            return Err(CHANGED);
        };
        if ![&base, &ours, &theirs].iter().all(|bytes| describe::is_text(bytes)) {
            return Err(CHANGED);
        }
        let (merge, mut merged) = (TextMerge::from_lines(&base[..], &ours[..], &theirs[..]), Vec::new());
        if merge.is_conflicted() || merge.to_writer(&mut merged).is_err() {
            return Err("conflict: the same lines have been changed since");
        }
        Ok(self.copies.put(&merged))
    }

    /// From the copies, or else from the file if that still has it.
    pub(super) fn content(&self, path: &Path, blob: &Blob) -> Option<Vec<u8>> {
        let from_file = || {
            node::read(&self.real(path), blob.size, blob.size + 1).ok().filter(|bytes| Blob::unstored(bytes) == *blob)
        };
        self.copies.get(blob).or_else(from_file)
    }

    /// What comes back needs the directories above it, whoever made or removed them.
    fn keep_parents(&self, steps: &mut Vec<Step>) {
        let wanted = steps.iter().filter(|step| step.change.after.exists() && !step.is_held());
        let mut parents: HashSet<PathBuf> =
            wanted.flat_map(|step| step.change.path().ancestors().skip(1)).map(Into::into).collect();
        steps.retain(|Step { change, .. }| {
            !(change.before.is_dir() && !change.after.exists() && parents.contains(change.path()))
        });
        steps.iter().for_each(|step| _ = parents.remove(step.change.path()));
        for dir in parents.into_iter().filter(|dir| Stat::at(&self.real(dir)).is_none()) {
            let change = Change::new(dir, Node::Absent, Node::Dir { mode: 0o755 });
            steps.push(Step::new(change, None, Standing::Ready));
        }
    }

    /// A directory goes only once it is empty, and nothing is put where a link or a file has taken a directory's place.
    fn check_surroundings(&mut self) {
        let planned = self.steps.iter().flat_map(|step| [Some(step.change.path()), step.source.as_deref()]);
        let planned: HashSet<_> = planned.flatten().map(|path| self.real(path)).collect();
        let obstacles = parallel::map(&self.steps, |Step { change, .. }| {
            let real = self.real(&change.path);
            let is_foreign =
                |entry: std::fs::DirEntry| !planned.contains(&entry.path()) && entry.file_name() != TEMPORARY_NAME;
            let mut above = real.ancestors().skip(1).take_while(|dir| !planned.contains(*dir));
            if change.before.is_dir() && !change.after.is_dir() && store::entries(&real).any(is_foreign) {
                Some("it holds other files")
            } else if !change.before.exists()
                && above.any(|dir| Stat::at(dir).is_some_and(|stat| stat.kind != Kind::Dir))
            {
                Some("its folder has been replaced since")
            } else {
                None
            }
        });
        for (step, why) in self.steps.iter_mut().zip(obstacles) {
            why.into_iter().for_each(|why| step.standing = Standing::Impossible(why.into()));
        }
    }

    /// A renamed file is not removed while it cannot go back to its old name.
    fn hold_sole_copies(&mut self, calls: &[Vec<Change>]) {
        let doubted = calls.iter().flatten().filter(|change| change.doubt.is_some());
        let blocked = self.steps.iter().filter(|step| step.is_held()).map(|step| &step.change).chain(doubted);
        let blocked: Vec<_> = blocked.map(|change| change.path.clone()).collect();
        let held = self.givers.held_by(blocked.iter().map(|path| &**path));
        for step in self.steps.iter_mut().filter(|step| !step.is_held() && step.change.before.exists()) {
            if let Some(home) = held.get(&*step.change.path) {
                step.standing =
                    Standing::Conflict(format!("it may have come from {}, and cannot go back there", home.display()));
            }
        }
    }

    pub fn items(&self) -> Vec<Item> {
        let item = |at: &usize| {
            let Step { change, standing, source, .. } = &self.steps[*at];
            let about = match (source, change.before.exists(), change.after.exists()) {
                (Some(source), ..) => format!("move here from {}", source.display()),
                (_, false, _) if let Some(git_ref) = change.get_git_ref() => {
                    format!("restore at {}", git_ref.object_id)
                }
                (_, true, false) => "remove".into(),
                (_, false, true) => "bring back".into(),
                _ => "restore".into(),
            };
            Item { path: describe::label(change), about, standing: standing.clone() }
        };
        self.listed.iter().map(item).chain(describe::lost_items(&self.lost)).collect()
    }

    pub fn diff(&self, item: usize) -> Option<Diff> {
        let change = &self.steps[*self.listed.get(item)?].change;
        Some(describe::diff(change, describe::SHOWN, |blob| self.content(change.path(), blob)).0)
    }
}

/// Takes out the unattributed changes to paths that have attributed ones too. They then count as the user's edits, and
/// are merged.
fn retain_interleaved_changes(calls: &mut [Vec<Change>], remainder: &mut Remainder) {
    if !calls.iter().flatten().any(Change::is_unattributed) {
        return;
    }
    let attributed = calls.iter().flatten().filter(|change| !change.is_unattributed());
    let attributed_paths: HashSet<_> = attributed.map(|change| change.path.clone()).collect();
    for call in calls {
        for change in call.extract_if(.., |change| change.is_unattributed() && attributed_paths.contains(&change.path))
        {
            remainder.of_one_call.insert((change.list_index, change.get_key()), Retention::Unattributed);
        }
    }
}
