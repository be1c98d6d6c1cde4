//! Puts a reply together from its stream's events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::wire::{self, Assembler, string};
use crate::model::{Error, failure};
use crate::protocol::{Block, Delta, Stop, Usage};

#[derive(Default)]
pub struct Assembly {
    /// By index, because some servers start a block before the last one has stopped.
    blocks: BTreeMap<u64, Open>,
    usage: Usage,
    stop_reason: String,
    stop_details: Value,
}

struct Open {
    block: Value,
    input: String,
}

impl Assembler for Assembly {
    fn feed(&mut self, data: &str, deltas: &mut Vec<Delta>) -> Result<bool, Error> {
        let mut event = wire::parse(data)?;
        let index = event["index"].as_u64().unwrap_or_default();
        let mut delta = None;
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.count(&event["message"]["usage"]),
            "content_block_start" if event["content_block"].is_object() => {
                let block = event["content_block"].take();
                delta = block["text"].as_str().filter(|text| !text.is_empty()).map(|text| Delta::Text(text.into()));
                self.blocks.insert(index, Open { block, input: String::new() });
            }
            "content_block_delta" => {
                let open = self.blocks.get_mut(&index);
                let open = open.ok_or_else(|| Error::transient("The stream is unreadable: a delta has no block"))?;
                delta = open.extend(&event["delta"]);
            }
            "message_delta" => {
                self.count(&event["usage"]);
                if let Some(reason) = event["delta"]["stop_reason"].as_str() {
                    self.stop_reason = reason.into();
                    self.stop_details = event["delta"]["stop_details"].clone();
                }
            }
            "message_stop" => return Ok(true),
            "error" => return Err(failure::of_event(&event["error"])),
            _ => {}
        }
        deltas.extend(delta);
        Ok(false)
    }

    fn get_usage(&self) -> Usage {
        self.usage
    }

    fn finish(&mut self) -> Result<(Vec<Block>, Stop, Usage), Error> {
        let stop = match self.stop_reason.as_str() {
            "max_tokens" => Stop::Cut,
            "pause_turn" => Stop::Paused,
            "model_context_window_exceeded" => Stop::ContextFull,
            "refusal" => {
                let details = ["category", "explanation"].map(|field| self.stop_details[field].as_str());
                Stop::Refused(details.into_iter().flatten().collect::<Vec<_>>().join(": "))
            }
            "schema_enforcement_failed" => return Err(Error::transient("The reply did not match a tool's schema")),
            _ => Stop::Finished,
        };
        let blocks = std::mem::take(&mut self.blocks).into_values().map(Open::close).collect();
        Ok((blocks, stop, self.usage))
    }
}

impl Assembly {
    /// Counts are cumulative, so each overwrites the one before.
    fn count(&mut self, usage: &Value) {
        let earlier = self.usage;
        let Usage { input, cache_write, cache_read, output, .. } = &mut self.usage;
        let fields = [
            (input, "input_tokens"),
            (cache_write, "cache_creation_input_tokens"),
            (cache_read, "cache_read_input_tokens"),
            (output, "output_tokens"),
        ];
        for (count, name) in fields {
            *count = usage[name].as_u64().unwrap_or(*count);
        }
        // Some gateways send zeros for the prompt in the last event.
        if self.usage.prompt() == 0 {
            self.usage = Usage { output: self.usage.output, ..earlier };
        }
    }
}

impl Open {
    fn extend(&mut self, delta: &Value) -> Option<Delta> {
        let mut append = |field: &str| {
            let piece = string(&delta[field]);
            match &mut self.block[field] {
                Value::String(text) => text.push_str(&piece),
                absent => *absent = piece.as_str().into(),
            }
            piece
        };
        match delta["type"].as_str()? {
            "text_delta" => Some(Delta::Text(append("text"))),
            "thinking_delta" => Some(Delta::Thinking(append("thinking"))),
            "signature_delta" => {
                self.block["signature"] = delta["signature"].clone();
                None
            }
            "input_json_delta" => {
                self.input.push_str(delta["partial_json"].as_str()?);
                Some(Delta::Call { tool: string(&self.block["name"]), bytes: self.input.len() })
            }
            _ => None,
        }
    }

    fn close(self) -> Block {
        let Self { mut block, input: streamed } = self;
        match block["type"].as_str().unwrap_or_default() {
            "text" => Block::text(string(&block["text"])),
            "thinking" => Block::Thinking {
                text: string(&block["thinking"]),
                raw: json!({"type": "thinking", "signature": string(&block["signature"])}),
            },
            "redacted_thinking" => Block::Thinking { text: String::new(), raw: block },
            "tool_use" => {
                let is_whole = streamed.trim().is_empty() && !block["input"].is_null();
                wire::call(
                    string(&block["id"]),
                    &string(&block["name"]),
                    &if is_whole { block["input"].to_string() } else { streamed },
                    Value::Null,
                )
            }
            _ => {
                if let Ok(input @ Value::Object(_)) = serde_json::from_str(&streamed) {
                    block["input"] = input;
                }
                Block::Other { raw: block }
            }
        }
    }
}
