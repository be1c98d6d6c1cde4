//! One call on the screen. Its records are read from the transcript when they are not in memory.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use crate::protocol::{
    BACKGROUND, Block, Call, CallResult, Changes, Decision, Diff, Entry, PastCall, Record, Stored, UndoState,
    UndoStatus,
};
use crate::text;

static LOST: LazyLock<Call> = LazyLock::new(|| Call::lost(""));

pub struct Row {
    pub(super) origin: Origin,
    /// Searching for it must not read every record.
    pub subject: Box<str>,
    /// The call that it is nested in, and how many are nested in it.
    pub parent: Option<usize>,
    pub(super) nested: usize,
    pub state: State,
    /// Holds the decision.
    decided: Option<Stored>,
    /// Grows with each change, so that a view of the call knows when it is stale.
    pub version: u64,
    pub(super) is_aside: bool,
    /// Whether some of its changes to files are applied.
    has_changes: bool,
    /// Whether it is running, and has put a question of its own.
    pub awaits_answer: bool,
    /// Whether it is the person's own, and was sent to the model.
    pub is_shared: bool,
    pub undo_status: UndoStatus,
}

pub enum Origin {
    /// An aside, or a reply and the call's place among its blocks. The rows of one reply share it.
    Record(Rc<Stored>, usize),
    Own(Box<Call>),
}

pub enum State {
    Queued,
    /// With the diff that is proposed, or the output of a run that confinement stopped.
    Asking {
        diff: Option<Box<Diff>>,
        tail: String,
    },
    Running {
        since: Instant,
        tail: String,
        /// All of its output, once that is more.
        file: Option<PathBuf>,
    },
    Ended(Stored),
}

impl Row {
    pub(super) fn new(origin: Origin) -> Self {
        let mut row = Self {
            origin,
            subject: Box::default(),
            has_changes: false,
            parent: None,
            nested: 0,
            state: State::Queued,
            decided: None,
            version: 0,
            is_aside: false,
            awaits_answer: false,
            is_shared: false,
            undo_status: UndoStatus::Applied,
        };
        row.name();
        row
    }

    pub fn past(past: &PastCall) -> Self {
        let mut row = Self::new(Origin::Own(past.call.clone().into()));
        past.decided.iter().for_each(|record| row.decide(record));
        row.end(&past.record);
        row
    }

    pub(super) fn name(&mut self) {
        self.subject = text::one_line(&self.call().subject, 300).into();
    }

    pub(super) fn decide(&mut self, record: &Arc<Record>) {
        self.decided = Some(Stored::new(record));
        if record.entry.decision().is_some_and(|decision| decision.rewritten.is_some()) {
            self.name();
        }
    }

    pub fn end(&mut self, record: &Arc<Record>) {
        if matches!(record.entry, Entry::Aside { .. }) {
            self.origin = Origin::Record(Stored::new(record).into(), 0);
        }
        self.state = State::Ended(Stored::new(record));
        self.has_changes = self.has_recorded_changes();
    }

    /// A dry run's changes belong to no turn.
    fn has_recorded_changes(&self) -> bool {
        self.changes().is_some_and(|changes| changes.count > 0 && (changes.turn.is_some() || !self.is_aside))
    }

    pub fn set_undo_state(&mut self, state: &UndoState) {
        self.undo_status = state.status;
        self.has_changes = match state.status {
            UndoStatus::Applied => self.has_recorded_changes(),
            _ => !state.applied.is_empty(),
        };
    }

    /// But for its origin.
    pub(super) fn release(&mut self) {
        self.decided = self.decided.as_ref().map(Stored::released);
        if let State::Ended(record) = &mut self.state {
            *record = record.released();
        }
    }

    pub(super) fn origin_record(&mut self) -> Option<&mut Rc<Stored>> {
        if let Origin::Record(record, _) = &mut self.origin { Some(record) } else { None }
    }

    /// As it ran, if a hook or the person changed it.
    pub fn call(&self) -> &Call {
        match (self.decision().and_then(|decision| decision.rewritten.as_deref()), &self.origin) {
            (Some(call), _) => call,
            (_, Origin::Own(call)) => call,
            (_, Origin::Record(record, at)) => match record.get().map(|record| &record.entry) {
                Some(Entry::Reply(reply)) if let Some(Block::Call(call)) = reply.blocks.get(*at) => call,
                Some(Entry::Aside { call, .. }) => call,
                _ => &LOST,
            },
        }
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.decided.as_ref()?.get()?.entry.decision()
    }

    /// Holds the result.
    pub fn last_record(&self) -> Option<&Record> {
        if let State::Ended(record) = &self.state { Some(record.get()?) } else { None }
    }

    pub fn result(&self) -> Option<&CallResult> {
        self.last_record()?.entry.result()
    }

    pub fn changes(&self) -> Option<&Changes> {
        self.result()?.changes.as_deref()
    }

    pub fn is_background(&self) -> bool {
        self.call().tool == BACKGROUND
    }

    pub fn is_in_foreground(&self) -> bool {
        matches!(self.state, State::Running { .. }) && !self.is_background()
    }

    /// Whether it has changed files, and has not been undone.
    pub fn stands(&self) -> bool {
        self.has_changes
    }
}
