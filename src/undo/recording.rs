//! What one tool call and its hooks change, from just before it runs until its result is stored.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use super::attribution::{ChangeLog, Monitor};
use super::file_checkpoint::FileCheckpoint;
use super::node::Change;
use super::tree_checkpoint::{TreeCheckpoint, Writer};
use super::workspace::Workspace;
use super::{Copies, Setup, describe};
use crate::atomic_file::DirectoryLock;
use crate::paths;
use crate::permissions::Effects;
use crate::process::Children;
use crate::protocol::Changes;

const INTERNAL_ERROR: &str = "what this tool call changed, because recording it failed with an internal error";

pub struct Recording {
    pub began: SystemTime,
    call: String,
    setup: Arc<Setup>,
    copies: Arc<Copies>,
    /// Keeps other instances from changing the file between its two snapshots.
    lock: Option<DirectoryLock>,
    file_path: Option<PathBuf>,
    file: Option<FileCheckpoint>,
    trees: Option<TreeCheckpoint>,
    is_paused: bool,
    changes: Vec<Change>,
    gaps: Vec<String>,
}

/// Notes that a call is still alive. After a crash, only what changed until then can be its work.
#[derive(Default)]
pub struct Heartbeat(Vec<Arc<File>>);

impl Heartbeat {
    pub const INTERVAL: Duration = Duration::from_millis(100);

    pub fn beat(&self) {
        self.0.iter().for_each(|file| drop(file.set_modified(SystemTime::now())));
    }
}

impl Recording {
    /// It records nothing until one of the `checkpoint_` methods is called.
    pub fn new(call: String, setup: Arc<Setup>, copies: Arc<Copies>) -> Self {
        Self {
            began: SystemTime::now(),
            call,
            setup,
            copies,
            lock: None,
            file_path: None,
            file: None,
            trees: None,
            is_paused: false,
            changes: Vec::new(),
            gaps: Vec::new(),
        }
    }

    /// For a tool that writes only `path`. It holds the path's `DirectoryLock` until `pause`. It fails if
    /// `requires_snapshot` and none can be stored.
    pub fn checkpoint_file(&mut self, path: &Path, requires_snapshot: bool) -> io::Result<()> {
        let path = path.canonicalize().unwrap_or_else(|_| paths::resolve(path));
        self.lock = Some(DirectoryLock::acquire(&path)?);
        if self.setup.limits.is_enabled {
            self.file = Some(FileCheckpoint::new(&path, &self.call, &self.copies, &self.setup));
        }
        self.file_path = Some(path);
        if requires_snapshot && self.file.as_ref().is_some_and(|file| !file.has_snapshot()) {
            let directory = self.copies.dir.display();
            return Err(io::Error::other(format!(
                "its snapshot for undo does not fit in {directory}; free some disk space"
            )));
        }
        Ok(())
    }

    /// Returns what the user has yet to be told about the baselines.
    pub fn checkpoint_workspace(
        &mut self,
        workspace: OwnedMutexGuard<Workspace>,
        writer: Writer,
        children: Arc<Children>,
        stop: &CancellationToken,
    ) -> Vec<String> {
        if self.setup.limits.is_enabled {
            let (call, copies, setup) = (self.call.clone(), self.copies.clone(), self.setup.clone());
            self.trees = Some(TreeCheckpoint::new(workspace, writer, call, children, copies, setup));
        }
        self.resume(stop)
    }

    pub fn holds_workspace(&self) -> bool {
        self.trees.is_some()
    }

    pub fn get_file_path(&self) -> Option<PathBuf> {
        self.file_path.clone()
    }

    /// Hooks are about to run as part of the command.
    pub fn expect_hooks(&mut self) {
        if let Some(trees) = &mut self.trees {
            trees.expect_hooks();
        }
    }

    pub fn heartbeat(&mut self) -> Heartbeat {
        let markers = self.trees.iter_mut().flat_map(TreeCheckpoint::list_markers);
        Heartbeat(markers.chain(self.file.as_ref().and_then(FileCheckpoint::get_note)).collect())
    }

    pub fn get_monitor(&self) -> Option<Arc<Monitor>> {
        self.trees.as_ref()?.get_monitor()
    }

    /// None unless it holds the workspace.
    pub fn warnings(&mut self, effects: &Effects) -> Option<Vec<String>> {
        Some(self.trees.as_mut()?.list_warnings(effects))
    }

    /// Takes in the changes so far. Those that follow are not the call's until `resume`.
    pub fn pause(&mut self) {
        if std::mem::replace(&mut self.is_paused, true) {
            return;
        }
        #[cfg(debug_assertions)]
        assert!(std::env::var_os("TRIPTYCH_TEST_RECORDING_PANIC").is_none(), "a test has asked for this panic");
        let (mut changes, mut gaps) = self.trees.as_mut().map(TreeCheckpoint::take_changes).unwrap_or_default();
        if let Some(file) = &mut self.file {
            // A tree also knows who made the change, so the file's own snapshots count only where none covers it.
            let mut file_changes = file.take_changes(&self.copies, &self.setup);
            file_changes.retain(|own| changes.iter().all(|change| change.path != own.path));
            changes.append(&mut file_changes);
        }
        ChangeLog::new(&self.copies, &self.setup).append(changes.iter());
        self.lock = None;
        self.changes.append(&mut changes);
        self.gaps.append(&mut gaps);
    }

    /// For a command's second run, or for hooks. Returns what the user has yet to be told about the baselines.
    pub fn resume(&mut self, stop: &CancellationToken) -> Vec<String> {
        self.is_paused = false;
        self.trees.as_mut().map(|trees| trees.start(stop)).unwrap_or_default()
    }

    /// After a panic in any other method: gives up, and leaves a gap in place of the changes.
    pub fn abandon(&mut self) {
        if let Some(mut trees) = self.trees.take() {
            trees.discard_baselines();
        }
        self.file = None;
        self.changes.clear();
        self.gaps = vec![INTERNAL_ERROR.into()];
        self.is_paused = true;
    }

    /// None if the call has changed nothing. The recording should live until this is in the transcript.
    pub fn finish(&mut self, with_diffs: bool) -> Option<Changes> {
        self.pause();
        let changes = describe::by_path(std::mem::take(&mut self.changes)).concat();
        let summary = describe::summary(changes, std::mem::take(&mut self.gaps), &self.copies, with_diffs)?;
        Some(Changes { turn: Some(self.copies.get_turn()), ..summary })
    }
}
