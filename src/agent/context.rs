//! How full the context window is: the provider's last count, and an estimate for what it has not seen.

use std::sync::Arc;

use serde_json::Value;

use super::memory::Memory;
use crate::protocol::{Block, ContextReport, Entry, Record, Reply, ToolSpec, Topic};

/// Low for prose and about right for code and logs, so that an estimate errs on the high side.
pub const BYTES_PER_TOKEN: usize = 3;
const IMAGE_BYTES: usize = 2000 * BYTES_PER_TOKEN;
const PARTS: [&str; 9] = [
    "System prompt",
    "Tools",
    "MCP tools",
    "Summary",
    "Your messages",
    "Instructions and notes",
    "Replies and calls",
    "Tool results",
    "Images",
];

fn value_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(value_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + 4 + value_bytes(field)).sum(),
        _ => 5,
    }
}

pub fn reply_bytes(reply: &Reply) -> usize {
    let block = |block: &Block| match block {
        Block::Text { text, .. } | Block::Thinking { text, .. } => text.len(),
        Block::Call(call) => 50 + value_bytes(&call.input),
        Block::Other { raw } => value_bytes(raw),
    };
    reply.blocks.iter().map(block).sum()
}

/// What the records put in a request, by the last five of `PARTS`.
fn record_parts(records: &[Arc<Record>]) -> [usize; 5] {
    let [mut prompts, mut notes, mut replies, mut results, mut images] = [0; 5];
    for record in records {
        match &record.entry {
            Entry::Prompt { text } => prompts += text.len(),
            Entry::Note { text, .. } | Entry::Restored { note: text, .. } => notes += text.len(),
            Entry::Reply(reply) => replies += reply_bytes(reply),
            Entry::Result(result) | Entry::Aside { result, .. } => {
                (results, images) = (results + 50 + result.text.len(), images + result.images.len() * IMAGE_BYTES)
            }
            _ => {}
        }
    }
    [prompts, notes, replies, results, images]
}

pub fn bytes(records: &[Arc<Record>]) -> usize {
    record_parts(records).iter().sum()
}

impl Memory {
    fn parts(&self) -> impl Iterator<Item = usize> + use<> {
        let tools =
            |tools: &[ToolSpec]| tools.iter().map(|tool| tool.description.len() + value_bytes(&tool.schema)).sum();
        let declared = self.declared.as_deref().unwrap_or_default();
        let fixed = [
            self.start.system.len(),
            tools(&self.start.tools),
            tools(declared),
            self.opening.as_ref().map_or(0, String::len),
        ];
        fixed.into_iter().chain(record_parts(&self.live))
    }

    pub fn bytes(&self) -> usize {
        self.parts().sum()
    }

    /// Each count by the provider since the last compaction, with the place of its reply. The latest comes first.
    pub fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        let since =
            self.live.iter().enumerate().rev().take_while(|(_, record)| !matches!(record.entry, Entry::Compact(_)));
        since.filter_map(|(at, record)| match &record.entry {
            Entry::Reply(reply) if reply.usage.prompt() > 0 && !reply.usage.is_estimate => {
                Some((at, reply.usage.prompt().saturating_add(reply.usage.output)))
            }
            _ => None,
        })
    }

    pub fn tokens(&self) -> u64 {
        let (counted, unseen) =
            self.counts().next().map_or_else(|| (0, self.bytes()), |(at, count)| (count, bytes(&self.live[at + 1..])));
        counted.saturating_add((unseen / BYTES_PER_TOKEN) as u64)
    }

    pub fn report(&self, window: Option<u64>, compacts_at: Option<u64>) -> ContextReport {
        let tokens = self.tokens();
        let scale = tokens as f64 / self.bytes().max(1) as f64;
        let parts = PARTS.into_iter().zip(self.parts()).filter(|(_, bytes)| *bytes > 0);
        let parts = parts.map(|(name, bytes)| (name, (bytes as f64 * scale).round() as u64)).collect();
        let (mut files, mut skills) = (Vec::new(), None);
        for record in self.live.iter().filter(|record| self.told.values().any(|note| note.id == record.id)) {
            match &record.entry {
                Entry::Note { text, topic: Some(Topic::File(path) | Topic::FileNearby(path)) }
                    if text.contains('\n') =>
                {
                    files.push((path.clone(), (text.len() as f64 * scale).round() as u64))
                }
                Entry::Note { text, topic: Some(Topic::Skills) } => skills = Some(text.clone()),
                _ => {}
            }
        }
        ContextReport {
            files,
            skills,
            tokens,
            is_counted: self.counts().next().is_some(),
            window,
            compacts_at,
            parts,
            summary: self.opening.clone(),
        }
    }
}
