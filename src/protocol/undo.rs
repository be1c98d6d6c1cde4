//! What calls have changed, and taking that back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CallId, Diff, Entry, Record, UndoState};
use crate::text;

pub const UNKNOWN_WRITER: &str = "it changed during the tool call, with no known writer";

/// What one call changed in the files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub count: usize,
    /// The first few.
    pub files: Vec<Diff>,
    /// Whether those are all, with all their lines.
    pub is_whole: bool,
    /// What else it changed, which undo cannot bring back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// Whether one of the `gaps` is a deleted file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_files: bool,
    /// Where the whole list is among the conversation's copies.
    pub list: Option<String>,
    /// How many of the `count` the call is not known to have made. They come last in `files`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unattributed_count: usize,
    /// The id of the prompt record that started the turn. A dry run has none, and neither has version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    /// When the call ran, if its record was written only after a crash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<jiff::Timestamp>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Changes {
    /// For the call's row.
    pub fn summary(&self) -> Option<String> {
        match (self.count - self.unattributed_count.min(self.count), self.unattributed_count) {
            (_, 0) => {}
            (0, _) => return None,
            (own, other) => return Some(format!("{}, {other} unattributed", text::count(own, "file"))),
        }
        let what = match &self.files[..] {
            [] => return None,
            [file] if self.count == 1 => {
                text::one_line(file.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default(), 15)
            }
            _ => text::count(self.count, "file"),
        };
        let with_lines = self.files.iter().filter(|file| !file.hunks.is_empty()).count();
        let has_lines = with_lines == self.count || (self.is_whole && with_lines > 0);
        Some(match &self.files[0] {
            _ if has_lines => format!("{what} {}", Diff::total(&self.files)),
            _ if self.count > 1 => what,
            file if file.creates => what + " created",
            file => what + if file.about.starts_with("deleted") { " deleted" } else { " changed" },
        })
    }
}

/// What an undo, a redo or a rewind does to the conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deed {
    /// The calls that it is about.
    pub calls: Vec<CallId>,
    pub is_redo: bool,
    /// The id of the first of those calls' results.
    pub since: Option<u64>,
    /// The conversation goes on as it was after the record with this id.
    pub goes_on_after: Option<u64>,
    /// Of the `calls` afterwards: as planned in a `Restoring` record, and as reached in a `Restored` one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub states: Option<Vec<UndoState>>,
}

/// The conversation as it stands, without what has been rewound.
pub fn branch(records: &[Arc<Record>]) -> Vec<Arc<Record>> {
    let (mut kept, mut last) = (Vec::with_capacity(records.len()), u64::MAX);
    for record in records.iter().rev() {
        let deed = if let Entry::Restored { deed, .. } = &record.entry { Some(deed) } else { None };
        if record.id <= last {
            kept.push(record.clone());
            last = deed.and_then(|deed| deed.goes_on_after).unwrap_or(last);
        } else if deed.and_then(|deed| deed.since).is_some_and(|since| since <= last) {
            // Rewinding the conversation does not bring back the work of a call that stays in it.
            kept.push(record.clone());
        }
    }
    kept.reverse();
    kept
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    ShowTurn,
    ShowAll,
    ShowCall(CallId),
    UndoCall(CallId),
    /// The last turn that has changes left to undo. `includes_unattributed` counts those with no known writer too.
    Undo {
        includes_unattributed: bool,
    },
    /// If `forced`, first the files that the last redo left alone.
    Redo {
        forced: bool,
    },
    /// To before the prompt whose record has this id.
    Rewind {
        prompt: u64,
        files: bool,
        conversation: bool,
    },
}

impl Request {
    /// Whether it only shows changes.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::ShowTurn | Self::ShowAll | Self::ShowCall(_))
    }
}

/// The answer to a `Request`. Nothing has been done yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Review {
    pub id: u64,
    pub request: Request,
    pub title: String,
    /// What else will happen.
    pub notes: Vec<String>,
    /// What the calls changed and undo cannot bring back.
    pub gaps: Vec<String>,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub path: String,
    pub about: String,
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Ready,
    /// Later edits to it stay.
    Merged,
    /// It goes back only as far as an edit that was made between two calls.
    Partly,
    /// It is skipped unless the user selects it, because the tool call is not known to have changed it.
    Unattributed,
    /// It is left alone, unless the person forces it.
    Conflict(String),
    Impossible(String),
}

impl Item {
    /// Whether it is done unless the person says otherwise.
    pub fn is_clean(&self) -> bool {
        matches!(self.standing, Standing::Ready | Standing::Merged | Standing::Partly)
    }

    pub fn outlook(&self, is_ticked: bool) -> String {
        match (&self.standing, is_ticked) {
            (Standing::Ready, true) => self.about.clone(),
            (Standing::Merged, true) => "merge: changed since without conflict, and those edits stay".into(),
            (Standing::Partly, true) => format!("{} in part: an edit made between two calls stays", self.about),
            (Standing::Unattributed, true) => format!("{}, though {UNKNOWN_WRITER}", self.about),
            (Standing::Unattributed, false) => format!("leave alone: {UNKNOWN_WRITER}"),
            (Standing::Conflict(why), true) => {
                format!("{} by force, though {}", self.about, why.trim_start_matches("conflict: "))
            }
            (Standing::Conflict(why) | Standing::Impossible(why), _) => format!("leave alone: {why}"),
            (_, false) => "leave alone".into(),
        }
    }
}
