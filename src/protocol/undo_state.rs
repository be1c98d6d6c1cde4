//! Which of a tool call's file changes are still applied. The tool log, `/diff`, rewinding, the next undo and the note
//! to the model all read this.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{CallId, Changes, Deed};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UndoState {
    pub call: CallId,
    pub status: UndoStatus,
    /// Empty if the status is `Applied`, which stands for all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied: Vec<AppliedChange>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoStatus {
    /// No undo has been about it, or a redo has restored all of it.
    #[default]
    Applied,
    /// An undo was about it, and reverted nothing.
    NotUndone,
    /// Some changes are still applied, or had no snapshot.
    PartlyUndone,
    Undone,
}

/// The whole of a tool call's change to one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedChange {
    pub path: String,
    pub retention: Retention,
}

/// Why an undo has left a change applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retention {
    /// It was deselected, conflicted or failed. The next undo offers it again.
    Pending,
    /// The user has decided to keep it, or it cannot be reverted. The next undo goes further back.
    Kept,
    /// The tool call is not known to have made it.
    Unattributed,
}

impl UndoState {
    pub fn new(call: &CallId, status: UndoStatus) -> Self {
        Self { call: call.clone(), status, applied: Vec::new() }
    }

    /// A lookup that gives `None` for a path whose change is reverted.
    pub fn index_by_path(&self) -> impl Fn(&str) -> Option<Retention> {
        let retentions: HashMap<_, _> = self.applied.iter().map(|change| (&*change.path, change.retention)).collect();
        move |path| {
            if self.status == UndoStatus::Applied { Some(Retention::Pending) } else { retentions.get(path).copied() }
        }
    }
}

impl Deed {
    /// The state of `call` after this. The other arguments serve only a record of version 1, which has no `states`.
    pub fn get_state(
        &self,
        call: &CallId,
        changes: Option<&Changes>,
        failed: &[String],
        conflicts: &[String],
    ) -> UndoState {
        if let Some(state) = self.states.iter().flatten().find(|state| state.call == *call) {
            return state.clone();
        }
        if self.is_redo {
            return UndoState::new(call, UndoStatus::Applied);
        }
        let may_have = |path: &&String| {
            changes.is_some_and(|it| it.count > it.files.len() || it.files.iter().any(|file| file.path == **path))
        };
        let pending =
            |path: &String| AppliedChange { path: path.trim_end_matches('/').into(), retention: Retention::Pending };
        let applied: Vec<_> = failed.iter().chain(conflicts).filter(may_have).map(pending).collect();
        let status = if applied.is_empty() { UndoStatus::Undone } else { UndoStatus::PartlyUndone };
        UndoState { call: call.clone(), status, applied }
    }
}
