//! Puts a reply together from its stream's events. Only an item's final form counts; the deltas are for show.

use serde_json::{Value, json};

use crate::model::wire::{self, Assembler, string};
use crate::model::{Error, failure};
use crate::protocol::{Block, Delta, Stop, Usage};

#[derive(Default)]
pub struct Assembly {
    /// Each with its `output_index`, where the server gives one.
    done: Vec<(Option<u64>, Value)>,
    /// The calls that have begun.
    calls: Vec<Value>,
    argument_bytes: usize,
    text: String,
    has_thought: bool,
    response: Value,
    usage: Usage,
}

impl Assembler for Assembly {
    fn feed(&mut self, data: &str, deltas: &mut Vec<Delta>) -> Result<bool, Error> {
        if data.trim() == "[DONE]" {
            return Ok(false);
        }
        let mut event = wire::parse(data)?;
        let usage = &event["response"]["usage"];
        if usage.is_object() {
            self.usage =
                wire::usage_with_cache(&usage["input_tokens"], &usage["output_tokens"], &usage["input_tokens_details"]);
        }
        match event["type"].as_str().unwrap_or_default() {
            "response.output_item.added" if event["item"]["type"] == "function_call" => {
                self.calls.push(event["item"].take());
                self.argument_bytes = 0;
            }
            "response.output_item.done" if event["item"].is_object() => {
                self.done.push((event["output_index"].as_u64(), event["item"].take()))
            }
            "response.output_text.delta" | "response.refusal.delta" => {
                self.text += event["delta"].as_str().unwrap_or_default();
                deltas.push(Delta::Text(string(&event["delta"])));
            }
            "response.reasoning_summary_part.added" if self.has_thought => deltas.push(Delta::Thinking("\n\n".into())),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                self.has_thought = true;
                deltas.push(Delta::Thinking(string(&event["delta"])));
            }
            "response.function_call_arguments.delta" => {
                self.argument_bytes += event["delta"].as_str().map_or(0, str::len);
                deltas.extend(
                    self.calls
                        .last()
                        .map(|call| Delta::Call { tool: string(&call["name"]), bytes: self.argument_bytes }),
                );
            }
            "response.completed" | "response.incomplete" => {
                self.response = event["response"].take();
                return Ok(true);
            }
            "response.failed" => return Err(failure::of_event(&event["response"]["error"])),
            _ if !event["error"].is_null() => return Err(failure::of_event(&event["error"])),
            "error" => return Err(failure::of_event(&event)),
            _ => {}
        }
        Ok(false)
    }

    fn get_usage(&self) -> Usage {
        self.usage
    }

    fn finish(&mut self) -> Result<(Vec<Block>, Stop, Usage), Error> {
        let Self { mut done, calls, text, response, usage, .. } = std::mem::take(self);
        if done.iter().all(|(index, _)| index.is_some()) {
            done.sort_by_key(|(index, _)| *index);
        }
        let mut items: Vec<_> = done.into_iter().map(|(_, item)| item).collect();
        if let Some(all) = response["output"].as_array().filter(|all| all.len() > items.len()) {
            items.clone_from(all);
        }
        let mut blocks: Vec<_> = items.iter().map(block).collect();
        if !text.is_empty() && items.iter().all(|item| item["type"] != "message") {
            blocks.push(Block::text(text));
        }
        let unfinished: Vec<_> =
            calls.iter().filter(|call| items.iter().all(|item| item["call_id"] != call["call_id"])).collect();
        let parts = items.iter().flat_map(|item| item["content"].as_array().into_iter().flatten());
        let stop = match response["incomplete_details"]["reason"].as_str() {
            Some("max_output_tokens" | "max_tokens") => Stop::Cut,
            Some(reason) => Stop::Refused(reason.into()),
            None if response["status"] == "incomplete" => Stop::Cut,
            None if parts.into_iter().any(|part| part["type"] == "refusal") => Stop::Refused(String::new()),
            None if !unfinished.is_empty() => {
                return Err(Error::transient("The stream is unreadable: a call has no end"));
            }
            None => Stop::Finished,
        };
        blocks.extend(
            unfinished
                .into_iter()
                .map(|call| wire::call(string(&call["call_id"]), &string(&call["name"]), "…", Value::Null)),
        );
        Ok((blocks, stop, usage))
    }
}

fn block(item: &Value) -> Block {
    let texts = |field: &str| {
        let parts = item[field].as_array().into_iter().flatten();
        parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect::<Vec<_>>()
    };
    let raw = |fields: &[&str]| {
        let known: serde_json::Map<_, _> = fields
            .iter()
            .filter(|field| item[**field].is_string())
            .map(|field| ((*field).into(), item[*field].clone()))
            .collect();
        if known.is_empty() { Value::Null } else { known.into() }
    };
    match item["type"].as_str().unwrap_or_default() {
        "message" => Block::Text { text: texts("content").concat(), raw: raw(&["id", "phase"]) },
        "function_call" => {
            wire::call(string(&item["call_id"]), &string(&item["name"]), &string(&item["arguments"]), raw(&["id"]))
        }
        "reasoning" => {
            let mut raw = item.clone();
            // These come back only as output.
            raw.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|name, value| name != "status" && !value.is_null()));
            raw["summary"] = item.get("summary").filter(|summary| summary.is_array()).cloned().unwrap_or(json!([]));
            Block::Thinking { text: [texts("summary"), texts("content")].concat().join("\n\n"), raw }
        }
        _ => Block::Other { raw: item.clone() },
    }
}
