//! Which of a conversation's file changes are applied and which are undone, and so what each request is about. It
//! reads only records.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::states::Transition;
use crate::protocol::{CallId, Changes, Deed, Entry, Record, Request, Retention, UndoState, UndoStatus};
use crate::text;

/// The changes that a request is about.
#[derive(Clone, Default)]
pub struct Target {
    pub title: String,
    /// Oldest first.
    pub lists: Vec<ChangeList>,
    /// One for each of `deed.calls`.
    pub transitions: Vec<Transition>,
    /// Whether the `lists` are those of an earlier undo or redo, and not one for each of the `transitions`.
    pub is_replay: bool,
    /// Whether they are to be made, and not taken back.
    pub forwards: bool,
    /// Whether some are those of an undo or a redo that was killed.
    pub was_cut_short: bool,
    pub includes_unattributed: bool,
    /// Of the latest change that it would reverse.
    pub time: Timestamp,
    /// When the first of the `lists` was recorded.
    pub earliest_time: Option<Timestamp>,
    pub deed: Deed,
}

impl Target {
    /// Whether an earlier undo has been about all of its tool calls.
    pub fn is_revisit(&self) -> bool {
        !self.is_replay && self.transitions.iter().all(|transition| transition.current.status != UndoStatus::Applied)
    }

    /// The locations of its lists that no undo has been about.
    pub fn list_fresh_locations(&self) -> Vec<String> {
        let fresh = self.transitions.iter().filter(|it| !self.is_replay && it.current.status == UndoStatus::Applied);
        fresh.filter_map(|transition| transition.changes.list.clone()).collect()
    }
}

#[derive(Clone)]
pub struct ChangeList {
    pub changes: Changes,
    /// Set if the request is about these paths alone.
    pub only: Option<HashSet<String>>,
}

/// A tool call or a hook that changed something.
struct RecordedCall<'a> {
    record: &'a Record,
    id: &'a CallId,
    changes: &'a Changes,
    /// The id of the prompt record that started its turn.
    turn: u64,
}

/// An undo or a redo that was carried out, with those of its tries that were killed.
#[derive(Clone)]
struct Act {
    deed: Deed,
    changes: Vec<Changes>,
    previous_states: Vec<UndoState>,
    time: Timestamp,
    /// Where the conversation was, if this moved it and nothing has been said since.
    moved_from: Option<u64>,
}

/// What the last act left to do, while nothing has changed since.
struct Leftover {
    /// The undo that a redo reversed in part.
    reversed_undo: Option<Act>,
    calls: Vec<CallId>,
    /// The files that failed or conflicted.
    paths: HashSet<String>,
    has_failed: bool,
}

#[derive(Default)]
pub struct Ledger<'a> {
    prompts: Vec<(u64, &'a str)>,
    /// By turn, and then in the order of their changes.
    calls: Vec<RecordedCall<'a>>,
    rehearsals: Vec<(&'a CallId, &'a Changes)>,
    /// A call without an entry is applied.
    states: HashMap<CallId, UndoState>,
    undos: Vec<Act>,
    /// Those since the last change, which `/undo` takes back exactly.
    redos: Vec<Act>,
    unfinished: Option<Act>,
    leftover: Option<Leftover>,
}

impl<'a> Ledger<'a> {
    pub fn is_about(entry: &Entry) -> bool {
        matches!(entry, Entry::Prompt { .. } | Entry::Restoring { .. } | Entry::Restored { .. })
            || entry.result().is_some_and(|result| result.changes.is_some())
    }

    pub fn of(records: &'a [Arc<Record>]) -> Self {
        let mut ledger = Self::default();
        records.iter().for_each(|record| ledger.take_in(record));
        ledger
    }

    fn take_in(&mut self, record: &'a Record) {
        match &record.entry {
            Entry::Prompt { text } if record.is_main() => {
                self.prompts.push((record.id, text));
                self.undos.retain(|act| !act.deed.calls.is_empty());
                self.undos.iter_mut().for_each(|act| act.moved_from = None);
            }
            Entry::Aside { result, .. }
                if let Some(changes) = result.changes.as_ref().filter(|it| it.turn.is_none()) =>
            {
                self.rehearsals.push((&result.call, changes))
            }
            Entry::Result(result) | Entry::Aside { result, .. } if let Some(changes) = &result.changes => {
                self.add_call(record, &result.call, changes)
            }
            Entry::Restoring { deed, changes } => {
                let abandoned = self.unfinished.take_if(|act| act.deed.calls != deed.calls);
                self.undos.extend(abandoned.filter(|act| !act.deed.is_redo));
                let first_try = self.start_act(record, deed);
                self.unfinished.get_or_insert(first_try).changes.push(Changes::clone(changes));
            }
            Entry::Restored { deed, failed, conflicts, .. } => self.finish_act(record, deed, failed, conflicts),
            _ => {}
        }
    }

    fn add_call(&mut self, record: &'a Record, id: &'a CallId, changes: &'a Changes) {
        let turn = changes.turn.or(self.prompts.last().map(|(prompt, _)| *prompt)).unwrap_or(0);
        // The result of a call whose record was damaged is added after later turns.
        let index = self.calls.partition_point(|call| call.turn <= turn);
        self.calls.insert(index, RecordedCall { record, id, changes, turn });
        // What a killed undo has replaced stays within reach of `/redo`.
        self.undos.extend(self.unfinished.take().filter(|act| !act.deed.is_redo));
        self.redos.clear();
        self.leftover = None;
    }

    fn start_act(&self, record: &Record, deed: &Deed) -> Act {
        let previous_states = deed.calls.iter().map(|call| self.get_state(call)).collect();
        Act { deed: deed.clone(), changes: Vec::new(), previous_states, time: record.time, moved_from: None }
    }

    fn finish_act(&mut self, record: &Record, deed: &Deed, failed: &[String], conflicts: &[String]) {
        let tries = self.unfinished.take_if(|act| act.deed.calls == deed.calls);
        // A redo of an undo that was killed takes that back, and nothing else.
        let is_direct = tries.as_ref().is_none_or(|tries| tries.deed.is_redo == deed.is_redo);
        let mut act = Act {
            changes: tries.map(|tries| tries.changes).unwrap_or_default(),
            moved_from: deed.goes_on_after.and(record.parent),
            ..self.start_act(record, deed)
        };
        let leftover = self.leftover.take().filter(|it| deed.calls.iter().all(|call| it.calls.contains(call)));
        let (opposite, own) =
            if deed.is_redo { (&mut self.undos, &mut self.redos) } else { (&mut self.redos, &mut self.undos) };
        let reversed = opposite.pop_if(|last| is_direct && last.deed.calls == deed.calls);
        // Forcing or retrying the rest of an act is part of it.
        let continued = leftover.filter(|it| reversed.is_none() && !it.paths.is_empty() && !deed.calls.is_empty());
        if let Some(earlier) = own.pop_if(|last| continued.as_ref().is_some_and(|it| it.calls == last.deed.calls)) {
            let moved_from = act.moved_from.or(earlier.moved_from);
            act = Act { changes: [earlier.changes, act.changes].concat(), time: act.time, moved_from, ..earlier };
        }
        let calls = act.deed.calls.clone();
        let is_reversible = !act.changes.is_empty() || (act.moved_from.is_some() && !deed.is_redo);
        if is_direct && is_reversible {
            own.push(act);
        }
        if !deed.is_redo && reversed.is_none() {
            self.redos.clear();
        }

        let recorded_calls = self.calls.iter().filter(|call| deed.calls.contains(call.id));
        for call in recorded_calls {
            self.states.insert(call.id.clone(), deed.get_state(call.id, Some(call.changes), failed, conflicts));
        }
        self.leftover = Some(Leftover {
            reversed_undo: reversed.or(continued.and_then(|it| it.reversed_undo)).filter(|_| deed.is_redo),
            calls,
            paths: failed.iter().chain(conflicts).map(|label| label.trim_end_matches('/').to_owned()).collect(),
            has_failed: !failed.is_empty(),
        });
    }

    fn get_state(&self, call: &CallId) -> UndoState {
        self.states.get(call).cloned().unwrap_or_else(|| UndoState::new(call, UndoStatus::Applied))
    }

    /// Whether no undo has been about the call, or one has left a change for a reason that `is_relevant`.
    fn has_applied(&self, call: &RecordedCall<'_>, is_relevant: impl Fn(Retention) -> bool) -> bool {
        self.states.get(call.id).is_none_or(|state| {
            state.status == UndoStatus::Applied || state.applied.iter().any(|change| is_relevant(change.retention))
        })
    }

    /// Reverts the applied changes of the calls that are `is_selected`.
    fn select_applied(&self, title: String, is_selected: impl Fn(&RecordedCall<'_>) -> bool) -> Target {
        let mut target = Target { title, ..Target::default() };
        for call in self.calls.iter().filter(|call| is_selected(call) && self.has_applied(call, |_| true)) {
            let current = self.get_state(call.id);
            let only = (current.status != UndoStatus::Applied)
                .then(|| current.applied.iter().map(|change| change.path.clone()).collect());
            let requested = UndoState::new(call.id, UndoStatus::Undone);
            target.lists.push(ChangeList { changes: call.changes.clone(), only });
            target.transitions.push(Transition { changes: call.changes.clone(), current, requested });
            target.deed.calls.push(call.id.clone());
            target.earliest_time.get_or_insert(call.changes.time.unwrap_or(call.record.time));
            target.deed.since.get_or_insert(call.record.id);
            target.time = target.time.max(call.changes.time.unwrap_or(call.record.time));
        }
        target
    }

    /// The last turn that `has_applied` changes. Its prompt is quoted after `title`.
    fn select_last_turn(&self, title: &str, is_relevant: impl Fn(Retention) -> bool) -> Option<Target> {
        let turn = self.calls.iter().rfind(|call| self.has_applied(call, &is_relevant))?.turn;
        Some(self.select_turn(title, turn))
    }

    fn select_turn(&self, title: &str, turn: u64) -> Target {
        let prompt = self.prompts.iter().find(|(id, _)| *id == turn).map_or("", |(_, text)| text);
        self.select_applied(format!("{title} {}", quoted(prompt)), |call| call.turn == turn)
    }

    /// Replays the lists of `act`, to reach `states`.
    fn replay(&self, title: &str, act: &Act, states: &[UndoState]) -> Target {
        let changes_by_call: HashMap<_, _> = self.calls.iter().map(|call| (call.id, call.changes)).collect();
        let transition = |requested: &UndoState| Transition {
            changes: changes_by_call.get(&requested.call).map(|it| Changes::clone(it)).unwrap_or_default(),
            current: self.get_state(&requested.call),
            requested: requested.clone(),
        };
        Target {
            title: title.into(),
            lists: act.changes.iter().map(|changes| ChangeList { changes: changes.clone(), only: None }).collect(),
            transitions: states.iter().map(transition).collect(),
            is_replay: true,
            was_cut_short: act.changes.len() > 1,
            time: act.time,
            earliest_time: Some(act.time),
            deed: Deed { goes_on_after: None, states: None, ..act.deed.clone() },
            ..Target::default()
        }
    }

    fn reverse(&self, title: &str, act: &Act) -> Target {
        let mut target = self.replay(title, act, &act.previous_states);
        target.deed.is_redo = !act.deed.is_redo;
        target
    }

    /// The error says why there is nothing to do.
    pub fn target(&self, request: &Request) -> Result<Target, &'static str> {
        const NONE_APPLIED: &str = "No change of this conversation stands.";
        let require_changes = |target: Target, error| if target.lists.is_empty() { Err(error) } else { Ok(target) };
        match request {
            Request::ShowTurn => {
                self.select_last_turn("Changes after", |it| it != Retention::Unattributed).ok_or(NONE_APPLIED)
            }
            Request::ShowAll => {
                require_changes(self.select_applied("Changes in this conversation".into(), |_| true), NONE_APPLIED)
            }
            Request::ShowCall(id) => self.show_call(id),
            Request::UndoCall(id) => {
                let is_known = self.calls.iter().any(|call| call.id == id);
                let error = if is_known { "That call is already undone." } else { "That call has changed no file." };
                require_changes(self.select_applied("Undo this call".into(), |call| call.id == id), error)
            }
            Request::Undo { .. } | Request::Redo { .. } if let Some(act) = &self.unfinished => {
                Ok(self.resolve_unfinished(act, matches!(request, Request::Redo { .. })))
            }
            Request::Undo { includes_unattributed } => {
                let target = self.select_undo(*includes_unattributed).ok_or("There is nothing to undo.")?;
                Ok(Target { includes_unattributed: *includes_unattributed, ..target })
            }
            Request::Redo { forced } => self.select_redo(*forced).ok_or("There is nothing to redo."),
            Request::Rewind { prompt, files, conversation } => self.select_rewind(*prompt, *files, *conversation),
        }
    }

    fn show_call(&self, id: &CallId) -> Result<Target, &'static str> {
        let rehearsal = self.rehearsals.iter().find(|(call, _)| *call == id);
        let (title, changes) = match (rehearsal, self.calls.iter().find(|call| call.id == id)) {
            (Some((_, changes)), _) => ("What the rehearsal changed", *changes),
            (_, Some(call)) => ("Changes of this call", call.changes),
            _ => return Err("That call has changed no file."),
        };
        let lists = vec![ChangeList { changes: changes.clone(), only: None }];
        Ok(Target { title: title.into(), lists, ..Target::default() })
    }

    fn resolve_unfinished(&self, act: &Act, is_redo: bool) -> Target {
        let name = if act.deed.is_redo { "redo" } else { "undo" };
        if is_redo != act.deed.is_redo {
            return Target {
                was_cut_short: true,
                ..self.reverse(&format!("Take back the {name} that was cut short"), act)
            };
        }
        let planned: Vec<_> = act.deed.calls.iter().map(|call| act.deed.get_state(call, None, &[], &[])).collect();
        let target = self.replay(&format!("Finish the {name} that was cut short"), act, &planned);
        Target { forwards: true, was_cut_short: true, ..target }
    }

    fn select_undo(&self, includes_unattributed: bool) -> Option<Target> {
        const TITLE: &str = "Undo the changes after";
        if let Some(redo) = self.redos.last() {
            return Some(self.reverse("Undo the last redo", redo));
        }
        let just_undone = self.leftover.as_ref().filter(|_| includes_unattributed).map_or(&[][..], |it| &it.calls);
        let has_unattributed = |call: &&RecordedCall<'_>| {
            just_undone.contains(call.id) && self.has_applied(call, |it| it == Retention::Unattributed)
        };
        match self.calls.iter().rfind(has_unattributed) {
            Some(call) => Some(self.select_turn(TITLE, call.turn)),
            None => self.select_last_turn(TITLE, |it| it == Retention::Pending),
        }
    }

    fn select_redo(&self, forced: bool) -> Option<Target> {
        if let Some(Leftover { reversed_undo: Some(undo), paths, has_failed, .. }) = &self.leftover
            && !paths.is_empty()
            && (forced || *has_failed || self.undos.is_empty())
        {
            let mut target = self.reverse("Redo the files that were left alone", undo);
            target.lists.iter_mut().for_each(|list| list.only = Some(paths.clone()));
            return Some(target);
        }
        let act = self.undos.last()?;
        let title = if act.moved_from.is_some() { "Take back the last rewind" } else { "Take back the last undo" };
        let mut target = self.reverse(title, act);
        target.deed.goes_on_after = act.moved_from;
        Some(target)
    }

    fn select_rewind(&self, prompt: u64, files: bool, conversation: bool) -> Result<Target, &'static str> {
        let (_, text) =
            self.prompts.iter().find(|(id, _)| *id == prompt).ok_or("That message is not in this conversation.")?;
        let subject = match (files, conversation) {
            (true, false) => "the files",
            (true, true) => "the files and the conversation",
            (false, _) => "the conversation",
        };
        let title = format!("Rewind {subject} to before {}", quoted(text));
        let mut target = self.select_applied(title, |call| files && call.record.id > prompt);
        if !conversation && target.lists.is_empty() {
            return Err("No change since that message stands.");
        }
        target.deed.goes_on_after = conversation.then(|| prompt.saturating_sub(1));
        Ok(target)
    }

    /// The files that calls after this record have changed, and that are not undone.
    pub fn files_since(&self, record: u64) -> Vec<String> {
        let mut files = Vec::new();
        for ChangeList { changes, only } in self.select_applied(String::new(), |call| call.record.id > record).lists {
            let applied =
                changes.files.iter().filter(|file| only.as_ref().is_none_or(|it| it.contains(file.get_key())));
            files.extend(applied.map(|file| file.path.clone()));
        }
        files
    }

    /// The locations of the lists that an undo has been about, which are the same in a fork.
    pub fn undone_lists(&self) -> impl Iterator<Item = String> {
        let calls = self.calls.iter().filter(|call| self.get_state(call.id).status != UndoStatus::Applied);
        calls.filter_map(|call| call.changes.list.clone())
    }

    pub fn prompt_after(&self, record: u64) -> Option<&str> {
        self.prompts.iter().find(|(id, _)| *id == record + 1).map(|(_, text)| *text)
    }
}

fn quoted(prompt: &str) -> String {
    format!("“{}”", text::one_line(prompt, 50))
}
