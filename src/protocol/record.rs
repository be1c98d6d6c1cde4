//! The conversation as it is stored: provider-neutral, append-only records.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Call, CallResult, Changes, Decision, Deed, Location};

/// The transcript format, named in each conversation's first record.
pub const FORMAT_VERSION: u32 = 2;
pub const MAIN_AGENT: &str = "main";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub id: u64,
    pub parent: Option<u64>,
    /// `MAIN_AGENT`, or the id of the call that this record is nested in, as a subagent's are.
    pub agent: String,
    pub time: jiff::Timestamp,
    #[serde(flatten)]
    pub entry: Entry,
    /// None if it is not saved.
    #[serde(skip)]
    pub place: Option<Location>,
}

impl Record {
    pub fn is_main(&self) -> bool {
        self.agent == MAIN_AGENT
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    Start(Start),
    /// What the person typed.
    Prompt {
        text: String,
    },
    /// A fact for the model that the person did not type.
    Note {
        text: String,
        /// A later note on the same topic replaces what this one says.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        topic: Option<Topic>,
    },
    /// From here on, requests declare these tools after those of `Start`, and leave out all earlier thinking.
    Declare {
        tools: Vec<ToolSpec>,
    },
    /// A fact for the person that the model is not sent.
    Notice {
        level: Level,
        text: String,
    },
    Reply(Reply),
    /// Written before the call runs.
    Decision(Decision),
    Result(CallResult),
    /// A call that the model did not make: a hook, a rehearsal, or the person's own command or file.
    /// With an `intro`, the model is sent that and the result.
    Aside {
        call: Box<Call>,
        result: CallResult,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        intro: String,
    },
    /// From here on, requests leave out all earlier thinking and the earlier copies of these images.
    Omit {
        images: Vec<String>,
    },
    /// These prompts were too large to be answered, and are not sent again.
    Withdraw {
        prompts: Vec<u64>,
    },
    Compact(Compaction),
    /// The records before this one are a copy of those in that folder.
    Fork {
        from: PathBuf,
    },
    /// Written before an undo or a redo touches a file, with all that it will replace.
    Restoring {
        deed: Deed,
        changes: Box<Changes>,
    },
    /// `text` is for the person and `note` for the model. The files that `failed` can be tried again, and the `conflicts` forced.
    Restored {
        deed: Deed,
        failed: Vec<String>,
        conflicts: Vec<String>,
        text: String,
        note: String,
    },
}

impl Entry {
    pub fn reply(&self) -> Option<&Reply> {
        if let Self::Reply(reply) = self { Some(reply) } else { None }
    }

    pub fn decision(&self) -> Option<&Decision> {
        if let Self::Decision(decision) = self { Some(decision) } else { None }
    }

    pub fn result_mut(&mut self) -> Option<&mut CallResult> {
        if let Self::Result(result) | Self::Aside { result, .. } = self { Some(result) } else { None }
    }

    pub fn result(&self) -> Option<&CallResult> {
        if let Self::Result(result) | Self::Aside { result, .. } = self { Some(result) } else { None }
    }
}

/// From here on, requests have a summary and the person's messages in place of the earlier records, and no earlier thinking.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    pub summary: String,
    /// The id of the first record that is still sent as it is.
    pub kept_from: u64,
    /// The room for the person's messages before that.
    pub request_bytes: usize,
    pub tokens_before: u64,
    /// Who wrote the summary, and at what cost.
    pub model: String,
    pub usage: Usage,
}

impl Compaction {
    pub fn notice(&self) -> String {
        format!(
            "Compacted {} tokens. The model now has a summary and your messages; the whole record stays.",
            crate::text::tokens(self.tokens_before)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Background,
    Date,
    /// A file of instructions that holds everywhere, by its path.
    File(String),
    /// One that holds for a file that was touched.
    FileNearby(String),
    Instructions,
    Mode,
    Servers,
    Skills,
    Workspace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Error,
}

/// The part of every request that is frozen, because the prompt cache and thinking signatures cover it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub version: u32,
    pub workspace: String,
    pub system: String,
    pub tools: Vec<ToolSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub model: String,
    pub blocks: Vec<Block>,
    pub stop: Stop,
    pub usage: Usage,
}

impl Reply {
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.blocks.iter().filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None })
    }

    /// Whether the next reply continues its text.
    pub fn goes_on(&self) -> bool {
        matches!(self.stop, Stop::Cut | Stop::Paused | Stop::ContextFull) && self.calls().next().is_none()
    }

    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        raw: Value,
    },
    /// `raw` is what the provider needs back beside the text, such as a signature.
    Thinking {
        text: String,
        raw: Value,
    },
    Call(Call),
    /// A block that only its provider understands.
    Other {
        raw: Value,
    },
}

impl Block {
    pub fn text(text: String) -> Self {
        Self::Text { text, raw: Value::Null }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Finished,
    /// The reply reached its limit of output tokens.
    Cut,
    /// The provider paused its own work, and goes on when the request is sent again.
    Paused,
    Refused(String),
    ContextFull,
    Interrupted,
}

/// Tokens of one request. `input` excludes the cached ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cache_write: u64,
    pub cache_read: u64,
    pub output: u64,
    /// Set if the server did not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_estimate: bool,
    /// What it cost, if the provider says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billed_usd: Option<f64>,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let all = [
            (&mut self.input, more.input),
            (&mut self.cache_write, more.cache_write),
            (&mut self.cache_read, more.cache_read),
            (&mut self.output, more.output),
        ];
        all.into_iter().for_each(|(sum, more)| *sum = sum.saturating_add(more));
        self.is_estimate = self.is_estimate || more.is_estimate;
        self.billed_usd = more.billed_usd.map(|more| more + self.billed_usd.unwrap_or(0.0)).or(self.billed_usd);
    }
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.prompt().saturating_add(self.output)
    }

    pub fn cached_percent(&self) -> u64 {
        self.cache_read.saturating_mul(100) / self.prompt().max(1)
    }

    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.cache_read)
    }
}

/// An image that providers accept as it is. Its bytes are stored once, beside the transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// The hash of its bytes.
    pub id: String,
    /// Where it came from, for the note that replaces it.
    pub name: String,
    pub media_type: String,
    pub file: Option<PathBuf>,
    #[serde(skip)]
    pub bytes: Arc<[u8]>,
}
