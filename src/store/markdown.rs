//! A conversation as Markdown, for the person who exports it and for the model that summarises it in pieces.

use std::collections::HashMap;
use std::sync::Arc;

use crate::protocol::{Block, Call, CallResult, DROPPED, Entry, Record};
use crate::text;

/// In a fence that nothing in it can close.
fn fenced(language: &str, code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n\n", code.trim_end_matches('\n'))
}

/// One for each message and each call, however small `most_bytes` is. That limits each input and output.
pub fn sections(records: &[Arc<Record>], most_bytes: usize) -> Vec<String> {
    let (mut results, mut rewritten) = (HashMap::new(), HashMap::new());
    for record in records {
        match &record.entry {
            Entry::Result(result) => drop(results.insert(&result.call, result)),
            Entry::Decision(decision) => {
                rewritten.extend(decision.rewritten.as_deref().map(|call| (&decision.call, call)))
            }
            _ => {}
        }
    }
    let quote = |text: &str| format!("> {}\n\n", text.trim().replace('\n', "\n> "));
    let mut sections = Vec::new();
    for record in records {
        match &record.entry {
            Entry::Prompt { text } if !record.is_main() => {
                sections.push(format!("## Task of a subagent\n\n{text}\n\n"))
            }
            Entry::Prompt { text } => sections.push(format!("## Person\n\n{text}\n\n")),
            Entry::Note { text, topic: None } => sections.push(quote(&text::ends(text, most_bytes))),
            Entry::Notice { text, .. } | Entry::Restored { text, .. } => sections.push(quote(text)),
            Entry::Aside { call: own, result, intro } if !intro.is_empty() => {
                sections.push("## Person\n\n".to_owned() + &call(own, Some(result), most_bytes))
            }
            Entry::Compact(compact) => sections.push(format!("## Compacted\n\n{}", quote(&compact.summary))),
            Entry::Reply(reply) => sections.extend(reply.blocks.iter().filter_map(|block| match block {
                Block::Text { text, .. } if !text.trim().is_empty() => Some(format!(
                    "## {}\n\n{}\n\n",
                    if record.is_main() { "Agent" } else { "Subagent" },
                    text.trim_end()
                )),
                Block::Call(own) => {
                    Some(call(rewritten.get(&own.id).unwrap_or(&own), results.get(&own.id).copied(), most_bytes))
                }
                _ => None,
            })),
            _ => {}
        }
    }
    sections
}

pub fn call(call: &Call, result: Option<&CallResult>, most_bytes: usize) -> String {
    let fenced = |language, text: &str| fenced(language, &text::ends(text, most_bytes));
    let heading = format!(
        "### {} ({})\n\n",
        text::one_line(&call.tool, 200),
        result.map_or("no result", |result| &result.summary)
    );
    if let Some(diff) = result.and_then(|result| result.diff.as_ref()) {
        return heading + &fenced("diff", &diff.to_string());
    }
    let input = match call.input["command"].as_str().filter(|_| call.tool == "Bash") {
        Some(command) => fenced("sh", command),
        None => fenced("json", &call.input.to_string()),
    };
    let dropped = result.filter(|result| result.is_dropped()).map(|_| format!("{DROPPED}\n\n"));
    let output =
        result.map(|result| fenced("text", &text::escape_controls(&text::strip_escape_sequences(&result.text))));
    [Some(heading), Some(input), output, dropped].into_iter().flatten().collect()
}
