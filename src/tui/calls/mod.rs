//! What the screen knows of each call. All three panes draw from it.

mod look;
mod row;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::{Index, Range};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use regex::Regex;

pub use self::row::{Origin, Row, State};
use crate::protocol::{Block, Call, CallId, Decision, Preview, Question, Record, Reply, Stored, Todo};

/// Once this many rows have had their records in memory, all let go of them.
const ROWS_IN_MEMORY: usize = 256;
/// How far back each frame looks for a call that asks or runs.
const ROWS_UNDER_WAY: usize = 256;

#[derive(Default)]
pub struct Calls {
    all: Vec<Row>,
    /// The rows whose records may be in memory.
    used: RefCell<HashSet<usize>>,
    /// Their indexes as the log lists them, with a call's nested ones below it.
    pub order: Vec<usize>,
    pub todos: Vec<Todo>,
    index: HashMap<CallId, usize>,
    /// Indexes of the calls that have a decision, oldest first.
    pub decided: Vec<usize>,
}

impl Index<usize> for Calls {
    type Output = Row;

    fn index(&self, at: usize) -> &Row {
        self.used.borrow_mut().insert(at);
        &self.all[at]
    }
}

impl Calls {
    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// How many of these have changed files, and are not undone.
    pub fn standing(&self, calls: Range<usize>) -> usize {
        self.all[calls].iter().filter(|row| row.stands()).count()
    }

    fn recent(&self) -> Range<usize> {
        self.all.len().saturating_sub(ROWS_UNDER_WAY)..self.all.len()
    }

    pub fn running(&self) -> impl Iterator<Item = &Row> {
        self.recent().filter(|at| matches!(self.all[*at].state, State::Running { .. })).map(|at| &self[at])
    }

    pub fn is_about(&self, call: usize, pattern: &Regex) -> bool {
        let shown = &self.all[call].subject;
        pattern.is_match(shown) || (shown.ends_with('…') && pattern.is_match(&self[call].call().subject))
    }

    pub fn release_old(&mut self) {
        if self.used.get_mut().len() <= ROWS_IN_MEMORY {
            return;
        }
        for at in self.used.take() {
            self.all[at].release();
            let Some(old) = self.all[at].origin_record().filter(|record| record.can_be_released()).cloned() else {
                continue;
            };
            let (new, (before, from)) = (Rc::new(old.released()), self.all.split_at_mut(at));
            let mut renew = |row: &mut Row| {
                row.origin_record().filter(|record| Rc::ptr_eq(record, &old)).map(|record| *record = new.clone())
            };
            from.iter_mut().map_while(&mut renew).count();
            before.iter_mut().rev().map_while(renew).count();
        }
    }

    /// Adds a row for each of a reply's calls, and returns their indexes.
    pub fn add_made(&mut self, record: &Arc<Record>, reply: &Reply) -> Range<usize> {
        let mut made = reply.blocks.iter().enumerate().filter(|(_, block)| matches!(block, Block::Call(_))).peekable();
        // The record of a slash command comes after those that are nested in it.
        let is_nested = !record.is_main() && made.peek().is_some();
        let parent = is_nested.then(|| self.position(&record.agent).unwrap_or_else(|| self.add_lost(&record.agent)));
        let (stored, first) = (Rc::new(Stored::new(record)), self.all.len());
        made.for_each(|(block, _)| _ = self.add(Origin::Record(stored.clone(), block), parent));
        first..self.all.len()
    }

    pub fn add_lost(&mut self, id: &str) -> usize {
        self.add(Origin::Own(Call::lost(id).into()), None)
    }

    fn add(&mut self, origin: Origin, parent: Option<usize>) -> usize {
        let (mut row, at) = (Row::new(origin), self.all.len());
        row.parent = parent;
        let last_relative = parent
            .and_then(|parent| self.order.iter().rposition(|other| self.lineage(*other).any(|above| above == parent)));
        self.order.insert(last_relative.map_or(at, |place| place + 1), at);
        parent.into_iter().for_each(|parent| self.all[parent].nested += 1);
        self.index.insert(row.call().id.clone(), at);
        self.all.push(row);
        self.used.get_mut().insert(at);
        at
    }

    /// The call, and then those that it is nested in.
    pub fn lineage(&self, call: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(call), |call| self.all[*call].parent)
    }

    pub fn place(&self, call: usize) -> usize {
        self.order.iter().rposition(|listed| *listed == call).unwrap_or(0)
    }

    /// The subagent or the skill that has made the call, if one has.
    pub fn author(&self, id: &CallId) -> Option<String> {
        let parent = &self[self.get(id)?.parent?];
        Some(format!("{} {}", if parent.call().tool == "Agent" { "Subagent" } else { "Skill" }, parent.subject))
    }

    pub fn start_aside(&mut self, call: &Call, now: Instant) {
        let at = self.position(&call.id).unwrap_or_else(|| self.add(Origin::Own(call.clone().into()), None));
        let row = &mut self.all[at];
        if !row.is_aside {
            (row.origin, row.is_aside) = (Origin::Own(call.clone().into()), true);
            row.name();
            row.state = State::Running { since: now, tail: String::new(), file: None };
        }
    }

    pub fn ask(&mut self, question: &Question) {
        if question.preview.is_calls_own() {
            return self.change(&question.call.id, |row| row.awaits_answer = true);
        }
        self.change(&question.call.id, |row| {
            let diff = if let Preview::Diff(diff) = &question.preview { Some(diff.clone().into()) } else { None };
            let tail =
                if let State::Running { tail, .. } = &mut row.state { std::mem::take(tail) } else { String::new() };
            row.state = State::Asking { diff, tail };
        });
    }

    pub fn position(&self, id: &CallId) -> Option<usize> {
        self.index.get(id).copied()
    }

    pub fn get(&self, id: &CallId) -> Option<&Row> {
        Some(&self[self.position(id)?])
    }

    pub fn change(&mut self, id: &CallId, change: impl FnOnce(&mut Row)) {
        if let Some(at) = self.position(id) {
            self.used.get_mut().insert(at);
            self.all[at].version += 1;
            change(&mut self.all[at]);
        }
    }

    pub fn decide(&mut self, record: &Arc<Record>, decision: &Decision, now: Instant) {
        self.decided.extend(self.index.get(&decision.call));
        self.change(&decision.call, |row| {
            row.decide(record);
            if decision.allowed {
                row.state = State::Running { since: now, tail: String::new(), file: None };
            }
        });
    }

    /// The first call that is asking, or else running, or else the latest call that ran.
    pub fn current(&self) -> Option<usize> {
        let recent = self.recent();
        let is_busy = |at: &usize| self.all[*at].is_in_foreground() && self.all[*at].nested == 0;
        (recent.clone().find(|at| matches!(self.all[*at].state, State::Asking { .. })))
            .or_else(|| recent.clone().find(is_busy))
            .or_else(|| self.all.iter().rposition(|row| !row.is_aside || row.is_shared || row.is_background()))
            .or_else(|| self.all.len().checked_sub(1))
    }
}
