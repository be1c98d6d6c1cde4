//! Noticing that the model makes the same failing call in one step after another.

use std::collections::HashMap;

use crate::protocol::{Call, CallResult, Ending};

/// After this many the person is asked.
pub const MAX_FAILURES: u32 = 3;

#[derive(Default)]
pub struct Repeats {
    /// How many steps in a row each call has failed in, up to the last step and with this one.
    before: HashMap<String, u32>,
    now: HashMap<String, u32>,
    has_changed_files: bool,
}

fn key(call: &Call) -> String {
    format!("{} {} {}", call.tool, call.input, call.malformed.as_deref().unwrap_or_default())
}

impl Repeats {
    pub fn is_stuck_on(&self, call: &Call) -> bool {
        !self.before.is_empty()
            && !self.has_changed_files
            && self.before.get(&key(call)).is_some_and(|count| *count >= MAX_FAILURES)
    }

    /// With `was_answered` the person has been asked about it, and the count starts again.
    pub fn note(&mut self, call: &Call, result: &CallResult, was_answered: bool) {
        if matches!(result.ending, Ending::Failed | Ending::Denied) {
            let earlier = self.before.get(&key(call)).filter(|_| !was_answered);
            self.now.insert(key(call), earlier.unwrap_or(&0) + 1);
        } else {
            self.has_changed_files |= result.changes.as_ref().is_some_and(|changes| changes.count > 0);
        }
    }

    /// Returns whether a call has gone past the limit with nobody's leave.
    pub fn end_step(&mut self) -> bool {
        self.before = std::mem::take(&mut self.now);
        // After a change to the files, the same command is a new try.
        if std::mem::take(&mut self.has_changed_files) {
            self.before.clear();
        }
        self.before.values().any(|count| *count > MAX_FAILURES)
    }
}
