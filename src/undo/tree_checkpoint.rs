//! The workspace before a tool call or a hook that can write anywhere.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use super::attribution::{self, ChangeLog, Expectation, Monitor};
use super::baseline::Running;
use super::git_refs::RefSnapshot;
use super::head::{self, Head};
use super::node::{Change, Doubt, Stat, Why};
use super::tree::{MAX_REPOSITORIES, Tree};
use super::workspace::{Workspace, not_covered};
use super::{Copies, Setup, reach, recovery};
use crate::paths;
use crate::permissions::Effects;
use crate::process::Children;

/// What is about to write.
pub enum Writer {
    Command(Effects),
    /// An MCP or library tool, with the paths in its input.
    ExternalTool(Vec<PathBuf>),
    /// With the file that they are told about.
    Hooks(Option<PathBuf>),
}

struct Repository {
    root: PathBuf,
    head: Head,
    /// Read only if the command can change them.
    refs: Option<Arc<RefSnapshot>>,
}

/// A path that the command names and that has no snapshot.
struct UncoveredPath {
    path: PathBuf,
    stamp: Option<u64>,
    gap: String,
}

pub struct TreeCheckpoint {
    /// Holding it makes other writers wait their turn.
    workspace: OwnedMutexGuard<Workspace>,
    call: String,
    effects: Effects,
    expectation: Expectation,
    children: Arc<Children>,
    copies: Arc<Copies>,
    setup: Arc<Setup>,
    run: Option<Run>,
}

/// What is known from just before the command starts.
struct Run {
    began: SystemTime,
    monitor: Arc<Monitor>,
    change_log_length: u64,
    repositories: Vec<Repository>,
    /// Holds the references for crash recovery.
    refs_note: Option<PathBuf>,
    uncovered: Vec<UncoveredPath>,
    gaps: Vec<String>,
}

fn read_stamp(path: &Path) -> Option<u64> {
    Stat::at(path).map(|stat| stat.stamp)
}

/// The tree's changes since the call began, named and copied for the conversation.
pub(super) fn take_changes(
    tree: &mut Tree,
    began: SystemTime,
    copies: &Copies,
    setup: &Setup,
) -> std::io::Result<Vec<Change>> {
    let mut changes = tree.changes(began)?;
    copies.adopt(&mut changes, &tree.baseline.contents);
    for change in &mut changes {
        change.path = setup.name(&tree.root.join(&change.path)).into();
    }
    Ok(changes)
}

impl TreeCheckpoint {
    pub fn new(
        workspace: OwnedMutexGuard<Workspace>,
        writer: Writer,
        call: String,
        children: Arc<Children>,
        copies: Arc<Copies>,
        setup: Arc<Setup>,
    ) -> Self {
        let mentioning = |mentions| Effects { mentions, is_dynamic: true, ..Effects::default() };
        let (expectation, effects) = match writer {
            Writer::Command(effects) => (Expectation::for_command(&effects), effects),
            Writer::ExternalTool(paths) => (Expectation::for_external_tool(&paths), mentioning(paths)),
            Writer::Hooks(path) => (Expectation::naming(path.iter()), mentioning(path.into_iter().collect())),
        };
        Self { workspace, call, effects, expectation, children, copies, setup, run: None }
    }

    /// Brings the baselines up to date and starts to observe. Returns what the user has yet to be told.
    pub fn start(&mut self, stop: &CancellationToken) -> Vec<String> {
        // The baseline that a crash would be measured against may be about to go.
        self.clear_recovery_state();
        self.workspace.refresh(&self.setup, &self.effects, stop);
        let repositories = self.read_repositories();
        let snapshots = repositories.iter().filter_map(|repository| repository.refs.as_ref());
        let deletions = snapshots.filter(|_| reach::changes_git(&self.effects)).flat_map(|refs| refs.list_deletions());
        let refs_note = recovery::note_refs(&self.copies, &self.call, &deletions.collect::<Vec<_>>());
        let uncovered = self.list_uncovered();
        let gaps = self.list_certain_gaps();

        let began = SystemTime::now();
        let mut watchers = Vec::new();
        for tree in self.workspace.trees() {
            let running = tree.baseline.flush().map(|index_bytes| Running {
                conversation: self.copies.dir.parent().unwrap_or(&self.copies.dir).into(),
                workspace: self.setup.workspace.clone().into(),
                call: self.call.clone(),
                began,
                index_bytes,
                expectation: Some(self.expectation.clone()),
            });
            tree.baseline.slot.mark(running.as_ref());
            watchers.extend(tree.watcher.clone().map(|watcher| (tree.root.clone(), watcher)));
        }
        let activity = self.children.observe_new_commands();
        if self.expectation.is_external {
            activity.observe_services();
        }
        let monitor = Monitor::new(activity, watchers, recovery::get_timeline_path(&self.copies, &self.call)).into();
        let change_log_length = ChangeLog::new(&self.copies, &self.setup).get_length();
        self.run = Some(Run { began, monitor, change_log_length, repositories, refs_note, uncovered, gaps });
        std::mem::take(&mut self.workspace.news)
    }

    fn read_repositories(&mut self) -> Vec<Repository> {
        let runs_git = reach::changes_git(&self.effects);
        let mut repositories = Vec::new();
        for root in self.workspace.repositories().into_iter().take(MAX_REPOSITORIES) {
            let Some(head) = Head::of(&root) else { continue };
            // A script may run git too.
            let is_at_risk =
                runs_git || (!self.expectation.names_all_writes && self.setup.workspace.starts_with(&root));
            let refs = is_at_risk.then(|| self.workspace.refs.get_snapshot(&root, &self.setup)).flatten();
            repositories.push(Repository { root, head, refs });
        }
        repositories
    }

    fn list_uncovered(&mut self) -> Vec<UncoveredPath> {
        let repository = paths::repository(&self.setup.workspace).filter(|_| reach::changes_git(&self.effects));
        let index = repository.map(|root| (head::git_dir(root).join("index"), "git's index".to_owned()));
        let paths = self.workspace.uncovered(&self.effects, false, &self.setup).into_iter().chain(index);
        paths.map(|(path, gap)| UncoveredPath { stamp: read_stamp(&path), path, gap }).collect()
    }

    /// The gaps that are reported whatever the command turns out to change.
    fn list_certain_gaps(&self) -> Vec<String> {
        let roots = self.workspace.roots.iter();
        let unrecorded = roots.filter_map(|(root, tree)| Some(not_covered(&root.path, tree.as_ref().err()?)));
        let package_gaps = self.workspace.list_unwatched_package_gaps(&self.effects, &self.setup);
        unrecorded.chain(reach::outward(&self.effects)).chain(package_gaps).collect()
    }

    /// Hooks are about to run, and may write what the command does not name.
    pub fn expect_hooks(&mut self) {
        self.expectation.names_all_writes = false;
    }

    pub fn get_monitor(&self) -> Option<Arc<Monitor>> {
        self.run.as_ref().map(|run| run.monitor.clone())
    }

    pub fn list_markers(&mut self) -> Vec<Arc<File>> {
        self.workspace.trees().map(|tree| tree.baseline.slot.marker.clone()).collect()
    }

    pub fn list_warnings(&mut self, effects: &Effects) -> Vec<String> {
        self.workspace.warnings(effects, &self.setup)
    }

    /// The changes and gaps since `start`.
    pub fn take_changes(&mut self) -> (Vec<Change>, Vec<String>) {
        let Some(run) = &mut self.run else { return Default::default() };
        let (copies, setup) = (&*self.copies, &*self.setup);
        run.monitor.stop();
        let mut changes = Vec::new();
        let mut gaps = std::mem::take(&mut run.gaps);
        for tree in self.workspace.trees() {
            match take_changes(tree, run.began, copies, setup) {
                Ok(mut tree_changes) => changes.append(&mut tree_changes),
                Err(error) => gaps.push(not_covered(&tree.root, &format!("it is {error}"))),
            }
        }
        if !changes.is_empty() {
            let timeline = run.monitor.take_timeline(run.began);
            ChangeLog::new(copies, setup).remove_foreign(&mut changes, run.change_log_length);
            attribution::attribute(&mut changes, &self.expectation, &timeline, copies, setup);
        }
        doubt_possible_successors(&mut changes, &run.uncovered, &self.effects);

        for Repository { root, head, refs } in &run.repositories {
            let head_now = Head::of(root);
            if let Some(moved) = head_now.as_ref().filter(|now| *now != head) {
                let name = (!setup.workspace.starts_with(root)).then(|| setup.name(root).display().to_string());
                gaps.push(head.moved_to(moved, name));
            }
            let Some(refs) = refs else { continue };
            let Some(refs_now) = self.workspace.refs.get_snapshot(root, setup) else { continue };
            let is_head = |name: &str| head.is_on(name) && head_now.as_ref().is_some_and(|now| now.is_on(name));
            let (deletions, moved) = refs.compare(&refs_now, is_head);
            changes.extend(deletions);
            gaps.extend(moved);
        }
        let changed = run.uncovered.iter().filter(|uncovered| read_stamp(&uncovered.path) != uncovered.stamp);
        gaps.extend(changed.map(|uncovered| uncovered.gap.clone()));
        (changes, gaps)
    }

    /// After a panic, the baselines in memory may no longer match the disk.
    pub fn discard_baselines(&mut self) {
        self.clear_recovery_state();
        *self.workspace = Workspace::default();
    }

    fn clear_recovery_state(&mut self) {
        let Some(run) = self.run.take() else { return };
        for tree in self.workspace.trees() {
            tree.baseline.slot.mark(None);
        }
        run.monitor.discard();
        if let Some(path) = run.refs_note {
            let _ = std::fs::remove_file(path);
        }
    }
}

impl Drop for TreeCheckpoint {
    fn drop(&mut self) {
        self.clear_recovery_state();
    }
}

/// A file that is moved from another disk, or changed on arrival, cannot be told from a new one. So if something
/// without a snapshot has gone and has not reappeared, any new file may be all that is left of it.
fn doubt_possible_successors(changes: &mut [Change], uncovered: &[UncoveredPath], effects: &Effects) {
    let transfers_files = |command: &String| ["mv ", "cp ", "tar ", "zip "].iter().any(|it| command.starts_with(it));
    if !effects.commands.iter().any(transfers_files) {
        return;
    }
    let is_ignored_directory = |node: &super::node::Node| node.why() == Some(Why::IgnoredDir);
    let gone_paths = uncovered.iter().filter(|it| it.stamp.is_some() && read_stamp(&it.path).is_none());
    let gone_directories = changes.iter().filter(|it| is_ignored_directory(&it.before) && !it.after.exists());
    let arrivals = changes
        .iter()
        .filter(|it| it.doubt == Some(Doubt::MovedIn) || (is_ignored_directory(&it.after) && !it.before.exists()));
    if gone_paths.count() + gone_directories.count() > arrivals.count() {
        for change in changes.iter_mut().filter(|change| change.creates_file()) {
            change.doubt.get_or_insert(Doubt::Successor);
        }
    }
}
