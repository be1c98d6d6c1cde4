//! Puts a reply together from its chunks. A call is complete only when the stream has ended.

use serde_json::{Value, json};

use crate::model::wire::{self, Assembler};
use crate::model::{Error, failure};
use crate::protocol::{Block, Delta, Stop, Usage};

/// Gemini passes its own reasons on.
const FILTERED: [&str; 6] = ["content_filter", "SAFETY", "RECITATION", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII"];

#[derive(Default)]
pub struct Assembly {
    model: String,
    text: String,
    is_refusal: bool,
    reasoning: String,
    /// The name under which the reasoning came, and must go back.
    field: Option<&'static str>,
    details: Vec<Value>,
    calls: Vec<Open>,
    finish_reason: Option<String>,
    usage: Usage,
}

#[derive(Default)]
struct Open {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Value,
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

impl Assembly {
    pub fn new(model: String) -> Self {
        Self { model, ..Self::default() }
    }

    fn record_usage(&mut self, usage: &Value) {
        if usage["prompt_tokens"].is_u64() {
            let deepseeks = json!({"cached_tokens": usage["prompt_cache_hit_tokens"]});
            let details = Some(&usage["prompt_tokens_details"]).filter(|details| details["cached_tokens"].is_u64());
            self.usage = wire::usage_with_cache(
                &usage["prompt_tokens"],
                &usage["completion_tokens"],
                details.unwrap_or(&deepseeks),
            );
            // Gemini counts thinking only in the total.
            self.usage.output =
                self.usage.output.max(usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(self.usage.prompt()));
            let upstream =
                usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
            self.usage.billed_usd = usage["cost"].as_f64().map(|cost| cost + upstream.unwrap_or(0.0));
        }
    }

    /// A new id starts a new call, even at a known index. Without an index, a piece belongs to the last call.
    fn extend_call(&mut self, piece: &Value) -> Delta {
        let (index, id, name) = (piece["index"].as_u64(), filled(&piece["id"]), filled(&piece["function"]["name"]));
        let is_it = |call: &Open| match id {
            Some(id) if !call.id.is_empty() => call.id == id && (index.is_none() || call.index == index),
            _ => index.is_none() || call.index == index,
        };
        // Whole calls can come with neither an id nor an index of their own.
        let is_next = |call: &Open| {
            id.is_none()
                && name.is_some()
                && !call.name.is_empty()
                && filled(&piece["function"]["arguments"]).is_some()
                && serde_json::from_str::<Value>(&call.arguments).is_ok()
        };
        let call = match self.calls.iter().rposition(is_it).filter(|at| !is_next(&self.calls[*at])) {
            Some(at) => &mut self.calls[at],
            None => self.calls.push_mut(Open { index, ..Open::default() }),
        };
        id.into_iter().for_each(|id| id.clone_into(&mut call.id));
        // Some servers repeat the name, and some send it in pieces.
        call.name.extend(name.filter(|name| *name != call.name));
        match &piece["function"]["arguments"] {
            Value::String(text) => call.arguments += text,
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            _ => {}
        }
        piece
            .get("extra_content")
            .filter(|extra| !extra.is_null())
            .into_iter()
            .for_each(|extra| call.extra_content = extra.clone());
        Delta::Call { tool: call.name.clone(), bytes: call.arguments.len() }
    }

    /// The pieces of one text or summary are joined, and its signature comes with the last.
    fn extend_details(&mut self, piece: &Value) {
        let field = if piece["type"] == "reasoning.summary" { "summary" } else { "text" };
        let continues = |last: &&mut Value| {
            last["type"] == piece["type"]
                && last["index"] == piece["index"]
                && piece["type"] != "reasoning.encrypted"
                && filled(&last["signature"]).is_none()
        };
        let (Some(last), Some(fields)) = (self.details.last_mut().filter(continues), piece.as_object()) else {
            return self.details.extend(piece.is_object().then(|| piece.clone()));
        };
        for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            match (&mut last[name], value) {
                (Value::String(text), Value::String(more)) if name == field => *text += more,
                (known, _) => *known = value.clone(),
            }
        }
    }
}

impl Assembler for Assembly {
    fn feed(&mut self, data: &str, deltas: &mut Vec<Delta>) -> Result<bool, Error> {
        if data.trim() == "[DONE]" {
            return Ok(true);
        }
        let chunk = wire::parse(data)?;
        let (choice, usage) = (&chunk["choices"][0], &chunk["usage"]);
        self.record_usage(usage);
        if let Some(error) = [&chunk["error"], &choice["error"]].into_iter().find(|error| !error.is_null()) {
            return Err(failure::of_event(error));
        }
        let delta = &choice["delta"];
        if let Some((field, piece)) =
            ["reasoning_content", "reasoning"].into_iter().find_map(|field| Some((field, filled(&delta[field])?)))
        {
            self.field = Some(field);
            self.reasoning += piece;
            deltas.push(Delta::Thinking(piece.into()));
        }
        delta["reasoning_details"].as_array().into_iter().flatten().for_each(|piece| self.extend_details(piece));
        self.is_refusal |= filled(&delta["refusal"]).is_some();
        let parts = delta["content"].as_array().into_iter().flatten().map(|part| &part["text"]);
        for piece in [&delta["content"], &delta["refusal"]].into_iter().chain(parts).filter_map(filled) {
            self.text += piece;
            deltas.push(Delta::Text(piece.into()));
        }
        deltas.extend(delta["tool_calls"].as_array().into_iter().flatten().map(|piece| self.extend_call(piece)));
        self.finish_reason = filled(&choice["finish_reason"]).map(Into::into).or(self.finish_reason.take());
        Ok(false)
    }

    fn is_whole(&self) -> bool {
        self.finish_reason.is_some()
    }

    fn get_usage(&self) -> Usage {
        self.usage
    }

    fn finish(&mut self) -> Result<(Vec<Block>, Stop, Usage), Error> {
        let Self { model, text, is_refusal, reasoning, field, details, calls, finish_reason, usage } =
            std::mem::take(self);
        let stop = match finish_reason.as_deref().unwrap_or_default() {
            "length" | "max_tokens" | "model_length" => Stop::Cut,
            reason if FILTERED.iter().any(|name| reason.contains(name)) => Stop::Refused(reason.into()),
            reason
                if ["error", "abort", "insufficient_system_resource"].contains(&reason)
                    || reason.contains("MALFORMED_FUNCTION_CALL") =>
            {
                return Err(Error::transient(format!("The server ended the reply early ({reason})")));
            }
            _ if is_refusal => Stop::Refused(String::new()),
            _ => Stop::Finished,
        };
        let mut blocks = Vec::new();
        if field.is_some() || !details.is_empty() {
            let mut raw = json!({"type": "chat", "field": field});
            (!details.is_empty()).then(|| raw["details"] = details.into());
            blocks.push(Block::Thinking { text: reasoning, raw });
        }
        blocks.extend((!text.is_empty()).then(|| Block::text(text)));
        // Of parallel calls only the first is signed, and the others must go back as they came too.
        let is_signed = calls.iter().any(|call| !call.extra_content.is_null());
        blocks.extend(calls.into_iter().map(|Open { id, name, arguments, extra_content, .. }| {
            let raw = match extra_content {
                _ if !is_signed => Value::Null,
                Value::Null => json!({"model": model}),
                extra => json!({"model": model, "extra_content": extra}),
            };
            wire::call(id, &name, &arguments, raw)
        }));
        Ok((blocks, stop, usage))
    }
}
