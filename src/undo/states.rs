//! The `UndoState` of each tool call after an undo or a redo, from the state that was asked for and the paths that
//! could not be given it.

use std::collections::HashMap;

use super::node::Change;
use super::{Copies, describe};
use crate::protocol::{AppliedChange, Changes, Retention, UndoState, UndoStatus};

/// A tool call that a request is about.
#[derive(Clone)]
pub struct Transition {
    pub changes: Changes,
    pub current: UndoState,
    pub requested: UndoState,
}

/// The paths that keep their current state, by `Change::get_key`.
#[derive(Clone, Default)]
pub struct Remainder {
    pub of_all_calls: HashMap<String, Retention>,
    /// By the index of a `Transition`, where the same path of other tool calls does change its state.
    pub of_one_call: HashMap<(usize, String), Retention>,
}

pub fn compute_states(transitions: &[Transition], remainder: &Remainder, copies: &Copies) -> Vec<UndoState> {
    let compute = |(index, transition): (usize, &Transition)| {
        let find_retention = |path: &str| {
            let own = remainder.of_one_call.get(&(index, path.to_owned()));
            own.or(remainder.of_all_calls.get(path)).copied()
        };
        match transition.changes.list.as_deref().and_then(|list| copies.get_list(list)) {
            Some(list) => {
                let is_implied = describe::implied(list.iter());
                compute_state(transition, list.iter().map(Change::get_key).zip(is_implied), find_retention)
            }
            None => {
                let paths = transition.changes.files.iter().map(|file| (file.get_key().to_owned(), false));
                compute_state(transition, paths, |_| Some(Retention::Kept))
            }
        }
    };
    transitions.iter().enumerate().map(compute).collect()
}

/// `paths` has every path of the tool call, with whether it is a directory that only follows its content.
fn compute_state(
    Transition { changes, current, requested }: &Transition,
    paths: impl Iterator<Item = (String, bool)>,
    find_retention: impl Fn(&str) -> Option<Retention>,
) -> UndoState {
    let (get_current, get_requested) = (current.index_by_path(), requested.index_by_path());
    let mut applied = Vec::new();
    let mut applied_count = 0;
    let mut reverted_count = 0;
    for (path, is_implied) in paths {
        let retention = match find_retention(&path) {
            None => get_requested(&path),
            Some(reason) => get_current(&path).map(|_| reason),
        };
        if !is_implied {
            *(if retention.is_some() { &mut applied_count } else { &mut reverted_count }) += 1;
        }
        applied.extend(retention.map(|retention| AppliedChange { path, retention }));
    }
    let status = match (reverted_count, applied_count) {
        (0, _) if requested.status == UndoStatus::Applied => return requested.clone(),
        (0, _) => UndoStatus::NotUndone,
        (_, 0) if changes.gaps.is_empty() => UndoStatus::Undone,
        _ => UndoStatus::PartlyUndone,
    };
    UndoState { call: current.call.clone(), status, applied }
}
