//! Carrying out a plan. All that it replaces is copied and recorded first, so that no kill can lose anything.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use super::attribution::ChangeLog;
use super::describe::{self, NO_COPY};
use super::git_refs::GitRef;
use super::node::{Blob, Change, Found, Node, Stat};
use super::plan::{Plan, Step};
use super::{sqlite, states};
use crate::atomic_file::{self, DirectoryLock, FileWrite, TEMPORARY_NAME};
use crate::protocol::{Changes, Retention, Standing, UndoState};
use crate::store::parallel;

/// A larger undo is not flushed file by file. What it replaces is in a flushed pack either way.
const MAX_SYNCED_FILES: usize = 100;
const OVERTAKEN: &str = "it has been changed since the preview";

/// The steps that will be made, and those that could not be.
pub struct Restoring {
    plan: Arc<Plan>,
    steps: Vec<(usize, Change)>,
    failures: Vec<(usize, String)>,
    /// Whether the user has decided to keep what is not selected.
    is_final: bool,
}

#[derive(Default)]
pub struct Outcome {
    pub done: Vec<String>,
    /// Each with the reason.
    pub left: Vec<(String, String)>,
    pub unticked: Vec<String>,
    /// Those of `left` that were tried and failed, and those that could have been forced.
    pub failed: Vec<String>,
    pub conflicts: Vec<String>,
    /// Skipped, because the tool calls are not known to have changed them.
    pub unattributed: Vec<String>,
    pub states: Vec<UndoState>,
}

impl Plan {
    /// Copies what the ticked items would replace. With `is_final`, the next undo does not offer the others again.
    pub fn prepare(self: Arc<Self>, ticked: &[bool], is_final: bool) -> Restoring {
        let is_possible = |at: &usize| !matches!(self.steps[*at].standing, Standing::Impossible(_));
        let mut chosen: Vec<_> = self
            .listed
            .iter()
            .zip(ticked)
            .filter(|(_, ticked)| **ticked)
            .map(|(at, _)| *at)
            .filter(is_possible)
            .collect();
        let paths =
            chosen.iter().flat_map(|at| [Some(self.steps[*at].change.path()), self.steps[*at].source.as_deref()]);
        let above: HashSet<_> = paths.flatten().flat_map(|path| path.ancestors().skip(1)).collect();
        let is_implied =
            |at: &usize| self.listed.binary_search(at).is_err() && above.contains(self.steps[*at].change.path());
        chosen.extend((0..self.steps.len()).filter(is_implied));
        chosen.sort_unstable();
        let copied = parallel::map(&chosen, |at| {
            let Step { change, source, .. } = &self.steps[*at];
            if change.get_git_ref().is_some() {
                return Ok(change.clone());
            }
            match Found::at(&self.real(&change.path), |bytes| self.copies.put(bytes)).node {
                now if now != change.before && source.is_none() => Err(OVERTAKEN),
                now if now.blob().is_some_and(|blob| blob.at.is_none()) => Err("it could not be copied first"),
                now => Ok(Change { before: now, ..change.clone() }),
            }
        });
        let mut restoring = Restoring { plan: self, steps: Vec::new(), failures: Vec::new(), is_final };
        for (at, copied) in chosen.into_iter().zip(copied) {
            match copied {
                Ok(change) => restoring.steps.push((at, change)),
                Err(why) => restoring.failures.push((at, why.into())),
            }
        }
        restoring.drop_incomplete_databases();
        restoring
    }
}

/// What is in nobody's way is removed last, so that a file whose old name cannot be written is not in neither place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// First, because the files may hold the only other copy of a stash.
    CreateRefs,
    Open,
    ClearFiles,
    MakeDirs,
    Move,
    ClearDirs,
    Write,
    RemoveFiles,
    RemoveDirs,
    Close,
    DeleteRefs,
}

impl Restoring {
    fn is_planned(&self, step: usize) -> bool {
        self.steps.binary_search_by_key(&step, |(index, _)| *index).is_ok()
    }

    fn drop_incomplete_databases(&mut self) {
        for group in &self.plan.clone().database_groups {
            let Some(omitted) = group.iter().find(|step| !self.is_planned(**step)) else { continue };
            let reason = sqlite::describe_dependency(self.plan.steps[*omitted].change.path());
            let dropped = self.steps.extract_if(.., |(index, _)| group.contains(index));
            self.failures.extend(dropped.map(|(index, _)| (index, reason.clone())));
        }
    }

    /// The tool calls' states once the steps that have not failed are made.
    pub fn compute_states(&self) -> Vec<UndoState> {
        let failed: HashSet<_> = self.failures.iter().map(|(index, _)| *index).collect();
        let mut remainder = self.plan.remainder.clone();
        for (index, step) in self.plan.steps.iter().enumerate() {
            if self.is_planned(index) && !failed.contains(&index) {
                for list in step.last_retained_list.map_or(0..0, |last| 0..last + 1) {
                    remainder.of_one_call.entry((list, step.change.get_key())).or_insert(Retention::Pending);
                }
                continue;
            }
            let is_listed = self.plan.listed.binary_search(&index).is_ok();
            let retention = match step.standing {
                Standing::Unattributed => Retention::Unattributed,
                Standing::Impossible(_) if !step.is_retryable => Retention::Kept,
                _ if self.is_final || !is_listed => Retention::Kept,
                _ => Retention::Pending,
            };
            let source = step.source.as_ref().map(|source| source.to_string_lossy().into_owned());
            remainder
                .of_all_calls
                .extend(source.into_iter().chain([step.change.get_key()]).map(|key| (key, retention)));
        }
        states::compute_states(&self.plan.transitions, &remainder, &self.plan.copies)
    }

    /// Why `step` must not be made after the failures so far.
    fn find_failed_dependency(&self, step: usize, failed_stash: Option<usize>) -> Option<String> {
        let database = self.plan.database_groups.iter().find(|group| group.contains(&step));
        let mut failures = self.failures.iter().map(|(failed, _)| failed);
        let failed =
            failed_stash.or_else(|| database.and_then(|group| failures.find(|it| group.contains(it)).copied()))?;
        Some(sqlite::describe_dependency(describe::label(&self.plan.steps[failed].change).as_ref()))
    }

    /// What it is about to change, for the record that must be stored before `run`.
    pub fn intent(&self) -> io::Result<Option<Changes>> {
        let ends = |(at, change): &(usize, Change)| {
            let source = self.plan.steps[*at].source.as_ref();
            source
                .map(|source| Change::new(source, change.after.clone(), Node::Absent))
                .into_iter()
                .chain([change.clone()])
        };
        let changes =
            describe::summary(self.steps.iter().flat_map(ends).collect(), Vec::new(), &self.plan.copies, false);
        self.plan.copies.sync()?;
        match changes {
            Some(Changes { list: None, count: 1.., .. }) => Err(io::ErrorKind::StorageFull.into()),
            changes => Ok(changes),
        }
    }

    pub fn run(mut self) -> Outcome {
        use Phase::*;
        let (plan, fold) = (self.plan.clone(), |path: &Path| path.to_string_lossy().to_lowercase());
        // An earlier try that was killed may have left one beside a file that it never got to replace.
        for directory in &plan.folders {
            atomic_file::remove_abandoned(&plan.real(directory));
        }
        // Some disks take `a` and `A` for one name.
        let taken: HashSet<_> = self
            .steps
            .iter()
            .filter(|(_, change)| change.after.exists() && !(change.before.is_dir() && change.after.is_dir()))
            .map(|(_, change)| fold(change.path()))
            .collect();
        let is_in_the_way = |at: usize| {
            let Step { change, stat, .. } = &plan.steps[at];
            stat.is_some_and(|stat| stat.is_linked) || change.path().ancestors().any(|path| taken.contains(&fold(path)))
        };
        let phases = [
            CreateRefs,
            Open,
            ClearFiles,
            MakeDirs,
            Move,
            ClearDirs,
            Write,
            RemoveFiles,
            RemoveDirs,
            Close,
            DeleteRefs,
        ];
        for phase in phases {
            let failed: HashSet<_> = self.failures.iter().map(|(at, _)| *at).collect();
            let held = plan.givers.held_by(failed.iter().map(|at| &*plan.steps[*at].change.path));
            let is_stash = |index: &usize| plan.steps[*index].change.get_git_ref().is_some_and(GitRef::is_stash);
            let failed_stash = failed.iter().copied().find(is_stash);
            let is_due = |at| match phase {
                ClearFiles | ClearDirs => is_in_the_way(at),
                RemoveFiles | RemoveDirs => !is_in_the_way(at),
                _ => true,
            };
            let mut steps: Vec<_> = self.steps.iter().filter(|(at, _)| !failed.contains(at) && is_due(*at)).collect();
            if [ClearDirs, RemoveDirs, Close].contains(&phase) {
                steps.reverse();
            }
            for (at, change) in steps {
                let why = match held.get(&*change.path).filter(|_| phase == RemoveFiles && !change.after.exists()) {
                    Some(home) => format!("it may have come from {}, which could not be written", home.display()),
                    None if let Some(reason) = self.find_failed_dependency(*at, failed_stash) => reason,
                    None => match self.act(phase, &plan.steps[*at], change) {
                        Ok(()) => continue,
                        Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => "it holds other files".into(),
                        Err(error) => error.to_string(),
                    },
                };
                self.failures.push((*at, why));
            }
        }
        let failed: HashSet<_> = self.failures.iter().map(|(index, _)| *index).collect();
        let made = self.steps.iter().filter(|(index, _)| !failed.contains(index));
        ChangeLog::new(&plan.copies, &plan.setup).append(made.map(|(_, change)| change));
        self.outcome()
    }

    fn outcome(self) -> Outcome {
        let plan = &self.plan;
        let mut outcome = Outcome { states: self.compute_states(), ..Outcome::default() };
        let failures: HashMap<_, _> = self.failures.iter().cloned().collect();
        for at in &plan.listed {
            let (step, is_tried) = (&plan.steps[*at], self.is_planned(*at));
            let name = describe::label(&step.change);
            outcome.failed.extend(failures.get(at).map(|_| name.clone()));
            outcome
                .conflicts
                .extend((!is_tried && matches!(step.standing, Standing::Conflict(_))).then(|| name.clone()));
            match (failures.get(at), &step.standing) {
                (None, _) if is_tried => outcome.done.push(name),
                (None, _) if step.is_unattributed => outcome.unattributed.push(name),
                (Some(why), _) | (_, Standing::Conflict(why) | Standing::Impossible(why)) => {
                    outcome.left.push((name, why.clone()))
                }
                _ => outcome.unticked.push(name),
            }
        }
        outcome.left.extend(describe::lost_items(&plan.lost).map(|item| (item.path, NO_COPY.into())));
        outcome
    }

    fn act(&self, phase: Phase, step: &Step, change: &Change) -> io::Result<()> {
        let (path, before, after) = (&self.plan.real(&change.path), &change.before, &change.after);
        let set_mode = |mode| match Found::at(path, Blob::unstored).node {
            Node::Dir { mode: now } if now != mode => fs::set_permissions(path, Permissions::from_mode(mode)),
            _ => Ok(()),
        };
        match (phase, before, after) {
            (Phase::CreateRefs, _, Node::GitRef(git_ref)) => git_ref.create(&self.plan.setup),
            (Phase::DeleteRefs, Node::GitRef(git_ref), _) => git_ref.delete(&self.plan.setup),
            (Phase::Move, ..) if let Some(source) = &step.source => {
                let source = self.plan.real(source);
                make_way(path)?;
                if Stat::at(&source).map(|now| now.id) != step.stat.map(|was| was.id) || Stat::at(path).is_some() {
                    return Err(io::Error::other(OVERTAKEN));
                }
                fs::rename(source, path)
            }
            (Phase::Open, Node::Dir { mode }, _) => set_mode(mode | 0o700),
            (
                Phase::ClearFiles | Phase::RemoveFiles,
                Node::File { .. } | Node::Link { .. },
                Node::Absent | Node::Dir { .. },
            ) => {
                let _lock = DirectoryLock::acquire(path)?;
                check(path, step.stat, before)?;
                fs::remove_file(path)
            }
            (Phase::MakeDirs, _, Node::Dir { mode }) if !before.is_dir() => {
                make_way(path)?;
                DirBuilder::new().mode(0o700).create(path)?;
                if let Some(attributes) = &change.attributes_after {
                    let _ = File::open(path).and_then(|directory| attributes.apply(&directory));
                }
                set_mode(mode | 0o700)
            }
            (Phase::ClearDirs | Phase::RemoveDirs, Node::Dir { mode }, _) if !after.is_dir() => {
                check(path, None, &Node::Dir { mode: mode | 0o700 }).or_else(|_| check(path, None, before))?;
                let _ = fs::remove_file(path.join(TEMPORARY_NAME));
                fs::remove_dir(path).inspect_err(|_| drop(set_mode(*mode)))
            }
            (Phase::Write, _, Node::File { .. } | Node::Link { .. }) => self.write(path, step, change),
            (Phase::Close, _, Node::Dir { mode }) => set_mode(*mode),
            _ => Ok(()),
        }
    }

    fn write(&self, path: &Path, step: &Step, change: &Change) -> io::Result<()> {
        make_way(path)?;
        let expected = if change.before.is_dir() { &Node::Absent } else { &change.before };
        let _lock = DirectoryLock::acquire(path)?;
        let verify = || check(path, step.stat, expected);
        let attributes = (change.attributes_after != change.attributes_before)
            .then(|| change.attributes_after.as_deref().cloned().unwrap_or_default());
        match &change.after {
            Node::File { mode, blob } => {
                let keep_hard_links = change.in_place && step.stat.is_some_and(|stat| stat.is_linked);
                // Writing through another of its names has restored this one too.
                if keep_hard_links && check(path, None, &change.after).is_ok() {
                    return Ok(());
                }
                let content = self.plan.content(change.path(), blob).ok_or_else(|| io::Error::other(NO_COPY))?;
                let sync = self.steps.len() <= MAX_SYNCED_FILES;
                FileWrite {
                    path,
                    content: &content,
                    mode: Some(*mode),
                    attributes: attributes.as_ref(),
                    keep_hard_links,
                    sync,
                }
                .commit(verify)
            }
            Node::Link { target } => atomic_file::write_symlink(path, target.as_ref(), attributes.as_ref(), verify),
            _ => Ok(()),
        }
    }
}

/// The last look before something is replaced.
fn check(path: &Path, was: Option<Stat>, expected: &Node) -> io::Result<()> {
    let is_untouched = was.zip(Stat::at(path)).is_some_and(|(was, now)| was.has_settled && was.stamp == now.stamp);
    if is_untouched || Found::at(path, Blob::unstored).node == *expected {
        Ok(())
    } else {
        Err(io::Error::other(OVERTAKEN))
    }
}

/// Makes the directories above a path, and never goes through a link.
fn make_way(path: &Path) -> io::Result<()> {
    let dir = path.parent().ok_or(io::ErrorKind::NotFound)?;
    match dir.canonicalize() {
        Ok(real) if real == dir => Ok(()),
        Err(_) if crate::paths::resolve(dir) == dir => fs::create_dir_all(dir),
        _ => Err(io::Error::other("its folder has been replaced since")),
    }
}
