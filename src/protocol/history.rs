//! Saved conversations, and searching their calls.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Call, CallResult, Decision, Ending, Record};

/// What stands in for a whole output that is no longer on disk.
pub const DROPPED: &str =
    "The whole output was dropped to stay under the limit on disk use. Its start and end are kept.";

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub id: String,
    pub dir: PathBuf,
    pub workspace: String,
    pub name: Option<String>,
    /// The start of the first prompt.
    pub opening: String,
    pub changed: jiff::Timestamp,
    /// Of the transcript.
    pub bytes: u64,
}

impl Listing {
    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.opening)
    }
}

/// An id starts with its time, so its end is what tells it from others.
pub fn short_id(id: &str) -> &str {
    &id[id.floor_char_boundary(id.len().saturating_sub(8))..]
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Conversation,
    Project,
    All,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// A regular expression for the lines of an output, and for a call's subject. Empty, it finds every call.
    pub pattern: String,
    /// A tool's name, or an MCP server's.
    pub tool: Option<String>,
    /// Part of a path that the call names.
    pub file: Option<String>,
    /// Empty allows all.
    pub endings: Vec<Ending>,
    /// Lines before and after each match.
    pub context: usize,
    pub most_per_call: Option<usize>,
}

/// A finished call in a saved conversation.
#[derive(Debug, PartialEq)]
pub struct PastCall {
    /// The conversation's folder.
    pub dir: Arc<PathBuf>,
    /// Where its step starts in the transcript.
    pub offset: u64,
    pub call: Call,
    /// Holds the decision.
    pub decided: Option<Arc<Record>>,
    /// Holds the result.
    pub record: Arc<Record>,
}

impl PastCall {
    pub fn conversation(&self) -> &str {
        self.dir.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.decided.as_ref()?.entry.decision()
    }

    pub fn result(&self) -> &CallResult {
        self.record.entry.result().expect("a past call has a result")
    }
}

/// A call with many matches comes in several of these.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    pub call: Arc<PastCall>,
    /// Empty if only its subject matches, or there is no pattern.
    pub lines: Vec<FoundLine>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FoundLine {
    pub number: u64,
    /// Of a long line, the part around the match.
    pub text: String,
    /// The first match in `text`. None for a line of context.
    pub matched: Option<Range<usize>>,
}

impl FoundLine {
    /// What stands before the match, the match and the rest.
    pub fn parts(&self) -> [&str; 3] {
        let Range { start, end } = self.matched.clone().unwrap_or_default();
        [&self.text[..start], &self.text[start..end], &self.text[end..]]
    }
}

/// What fills the model's context window.
#[derive(Clone, Debug, PartialEq)]
pub struct ContextReport {
    pub tokens: u64,
    /// Whether the provider has counted most of them. The parts are always estimates.
    pub is_counted: bool,
    pub window: Option<u64>,
    pub compacts_at: Option<u64>,
    pub parts: Vec<(&'static str, u64)>,
    /// The files of instructions that the model has, with their tokens.
    pub files: Vec<(String, u64)>,
    /// What it is told of the skills and subagents.
    pub skills: Option<String>,
    /// What stands for the part that was compacted.
    pub summary: Option<String>,
}
