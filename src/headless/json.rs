//! Events as the messages of Claude Code's `--output-format`. `docs/scripts.md` lists them.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Instant;

use base64::Engine;
use serde_json::{Value, json};

use crate::protocol::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// The result alone.
    Result,
    /// All messages, as one array.
    Array,
    Lines {
        with_partial: bool,
    },
}

pub struct Messages {
    shape: Shape,
    held: Vec<Value>,
    status: Status,
    offer: Offer,
    servers: Vec<ServerView>,
    tools: [Vec<String>; 2],
    is_introduced: bool,
    /// Whether a message is streaming, with how many blocks it has and whether the last is thinking.
    streaming: Option<(usize, bool)>,
    turn: Turn,
}

#[derive(Default)]
struct Turn {
    began: Option<(Instant, Spending)>,
    /// When the request that is under way was sent, at the earliest.
    last_record: Option<jiff::Timestamp>,
    api_ms: i128,
    replies: usize,
    stop_reason: Option<&'static str>,
    open_calls: HashMap<CallId, Call>,
    denials: Vec<Value>,
}

/// The text of a line of `--input-format stream-json`. None for a line that is no message of the person's.
pub fn prompt_of_line(line: &str) -> Result<Option<String>, String> {
    let line: Value = serde_json::from_str(line.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not JSON: {error}"))?;
    match (line["type"].as_str(), &line["message"]["content"]) {
        (Some("user"), Value::String(text)) => Ok(Some(text.clone())),
        (Some("user"), Value::Array(blocks)) => {
            let texts = blocks.iter().map(|block| block["text"].as_str()).collect::<Option<Vec<_>>>();
            texts
                .map(|texts| Some(texts.join("\n\n")))
                .ok_or("only text blocks are supported. Name an image as @path".into())
        }
        (Some("user") | None, _) => {
            Err(r#"write it as {"type":"user","message":{"role":"user","content":"…"}}"#.into())
        }
        (Some("control_request"), _) => Err("control requests are not supported. `triptych acp` can be steered".into()),
        _ => Ok(None),
    }
}

fn usage(usage: &Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "cache_creation_input_tokens": usage.cache_write,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
    })
}

fn stop_reason(reply: &Reply) -> &'static str {
    match reply.stop {
        Stop::Cut => "max_tokens",
        Stop::Paused => "pause_turn",
        Stop::Refused(_) => "refusal",
        Stop::ContextFull => "model_context_window_exceeded",
        _ if reply.calls().next().is_some() => "tool_use",
        _ => "end_turn",
    }
}

fn block(block: &Block) -> Value {
    match block {
        Block::Text { text, .. } => json!({"type": "text", "text": text}),
        Block::Thinking { text, raw } => {
            json!({"type": "thinking", "thinking": text, "signature": raw["signature"].as_str().unwrap_or_default()})
        }
        Block::Call(call) => json!({"type": "tool_use", "id": call.id, "name": call.tool, "input": call.input}),
        Block::Other { raw } => raw.clone(),
    }
}

fn result_block(result: &CallResult) -> Value {
    let image = |image: &Image| {
        let data = base64::prelude::BASE64_STANDARD.encode(&image.bytes);
        json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": data}})
    };
    let content: Value = match result.images.is_empty() {
        true => result.text.as_str().into(),
        false => std::iter::once(json!({"type": "text", "text": result.text}))
            .chain(result.images.iter().map(image))
            .collect(),
    };
    json!({"type": "tool_result", "tool_use_id": result.call, "content": content, "is_error": result.ending != Ending::Done})
}

impl Messages {
    pub fn new(shape: Shape) -> Self {
        let (held, status, offer, servers, tools, turn) = Default::default();
        Self { shape, held, status, offer, servers, tools, is_introduced: false, streaming: None, turn }
    }

    fn emit(&mut self, mut message: Value) -> io::Result<()> {
        (message["session_id"], message["uuid"]) =
            (self.status.conversation.as_str().into(), uuid::Uuid::now_v7().to_string().into());
        let is_result = message["type"] == "result";
        let whole = match self.shape {
            Shape::Array if is_result => std::mem::take(&mut self.held).into_iter().chain([message]).collect(),
            Shape::Array => {
                self.held.push(message);
                return Ok(());
            }
            Shape::Result if !is_result => return Ok(()),
            _ => message,
        };
        super::print(&whole.to_string())
    }

    /// `answer` is the turn's, so far.
    pub fn take_in(&mut self, event: &Event, answer: &str) -> io::Result<()> {
        match event {
            Event::Status(status) => self.status = status.clone(),
            Event::Offer(offer) => self.offer = offer.clone(),
            Event::Servers(servers) => self.servers.clone_from(servers),
            Event::Opened(records) => records.iter().for_each(|record| self.note_tools(record)),
            Event::TurnStarted => {
                self.turn = Turn { began: Some((Instant::now(), self.status.spending.clone())), ..Turn::default() }
            }
            Event::Record(record) => return self.record(record),
            Event::Delta(delta) if self.shape == (Shape::Lines { with_partial: true }) => return self.stream(delta),
            Event::Retrying(Retry { reason, wait, attempt, limit }) => {
                self.end_stream(None)?;
                let (kind, ms) = ("api_retry", wait.as_millis() as u64);
                return self.emit(json!({"type": "system", "subtype": kind, "attempt": attempt, "max_retries": limit, "retry_delay_ms": ms, "error_status": null, "error": reason}));
            }
            Event::TurnEnded(end) => return self.introduce().and_then(|()| self.finish(end, answer)),
            _ => {}
        }
        Ok(())
    }

    fn note_tools(&mut self, record: &Record) {
        let (slot, tools) = match &record.entry {
            Entry::Start(start) if record.is_main() => (0, &start.tools),
            Entry::Declare { tools } if record.is_main() => (1, tools),
            _ => return,
        };
        self.tools[slot] = tools.iter().map(|tool| tool.name.clone()).collect();
    }

    fn introduce(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_introduced, true) {
            return Ok(());
        }
        let server = |server: &ServerView| {
            let status = match server.state {
                ServerState::Starting => "pending",
                ServerState::Ready { .. } => "connected",
                ServerState::NeedsLogin(_) => "needs-auth",
                ServerState::Failed(_) => "failed",
                ServerState::Off => "disabled",
            };
            json!({"name": server.name, "status": status})
        };
        let skills: Vec<_> = self.offer.commands.iter().map(|command| command.name.as_str()).collect();
        self.emit(json!({
            "type": "system", "subtype": "init", "cwd": self.status.workspace, "model": self.status.model, "tools": self.tools.concat(),
            "mcp_servers": self.servers.iter().map(server).collect::<Value>(), "permissionMode": self.status.mode.name(),
            "slash_commands": ([&skills[..], &["compact"]].concat()), "skills": skills, "agents": self.offer.subagents, "plugins": [],
            "output_style": "default", "triptych_version": env!("CARGO_PKG_VERSION"),
        }))
    }

    fn record(&mut self, record: &Record) -> io::Result<()> {
        self.note_tools(record);
        let (parent, sent) = ((!record.is_main()).then_some(&record.agent), self.turn.last_record.replace(record.time));
        match &record.entry {
            Entry::Prompt { .. } if record.is_main() => self.introduce()?,
            Entry::Reply(reply) => {
                self.turn.open_calls.extend(reply.calls().map(|call| (call.id.clone(), call.clone())));
                if record.is_main() {
                    self.turn.api_ms += sent.map_or(0, |sent| record.time.duration_since(sent).as_millis());
                    (self.turn.replies, self.turn.stop_reason) = (self.turn.replies + 1, Some(stop_reason(reply)));
                    self.end_stream(Some(reply))?;
                }
                for content in reply.blocks.iter().map(block) {
                    let message = self.message(&format!("msg_{}", record.id), &reply.model, &[content], &reply.usage);
                    self.emit(json!({"type": "assistant", "message": message, "parent_tool_use_id": parent}))?;
                }
            }
            Entry::Decision(decision) if !decision.allowed => {
                let denial =
                    |call: &Call| json!({"tool_name": call.tool, "tool_use_id": call.id, "tool_input": call.input});
                self.turn.denials.extend(self.turn.open_calls.get(&decision.call).map(denial));
            }
            Entry::Result(result) if self.turn.open_calls.remove(&result.call).is_some() => {
                let message = json!({"role": "user", "content": [result_block(result)]});
                self.emit(json!({"type": "user", "message": message, "parent_tool_use_id": parent}))?;
            }
            Entry::Compact(compaction) if record.is_main() => {
                let trigger = if self.is_introduced && self.turn.replies > 0 { "auto" } else { "manual" };
                self.introduce()?;
                self.emit(json!({"type": "system", "subtype": "compact_boundary", "compact_metadata": {"trigger": trigger, "pre_tokens": compaction.tokens_before}}))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn message(&self, id: &str, model: &str, content: &[Value], spent: &Usage) -> Value {
        let id = format!("{id}_{}", short_id(&self.status.conversation));
        json!({"id": id, "type": "message", "role": "assistant", "model": model, "content": content, "stop_reason": null, "stop_sequence": null, "usage": usage(spent)})
    }

    fn stream_event(&mut self, event: Value) -> io::Result<()> {
        self.emit(json!({"type": "stream_event", "event": event, "parent_tool_use_id": null}))
    }

    /// In the shape of Anthropic's stream, whichever provider it is from.
    fn stream(&mut self, delta: &Delta) -> io::Result<()> {
        let (kind, piece) = match delta {
            Delta::Text(piece) => ("text", piece),
            Delta::Thinking(piece) => ("thinking", piece),
            Delta::Call { .. } => return Ok(()),
        };
        let index = match self.streaming {
            Some((index, is_thinking)) if is_thinking == (kind == "thinking") => index,
            before => {
                let message = self.message("msg_partial", &self.status.model, &[], &Usage::default());
                self.stream_event(before.map_or(
                    json!({"type": "message_start", "message": message}),
                    |(index, _)| json!({"type": "content_block_stop", "index": index}),
                ))?;
                let index = before.map_or(0, |(index, _)| index + 1);
                self.stream_event(
                    json!({"type": "content_block_start", "index": index, "content_block": {"type": kind, kind: ""}}),
                )?;
                index
            }
        };
        self.streaming = Some((index, kind == "thinking"));
        self.stream_event(json!({"type": "content_block_delta", "index": index, "delta": {"type": format!("{kind}_delta"), kind: piece}}))
    }

    fn end_stream(&mut self, reply: Option<&Reply>) -> io::Result<()> {
        let Some((index, _)) = self.streaming.take() else { return Ok(()) };
        self.stream_event(json!({"type": "content_block_stop", "index": index}))?;
        self.stream_event(json!({"type": "message_delta", "delta": {"stop_reason": reply.map(stop_reason)}, "usage": reply.map(|reply| usage(&reply.usage))}))?;
        self.stream_event(json!({"type": "message_stop"}))
    }

    fn finish(&mut self, end: &TurnEnd, answer: &str) -> io::Result<()> {
        let Turn { began, api_ms, replies, stop_reason, denials, .. } = std::mem::take(&mut self.turn);
        let (began, before) = began.unwrap_or((Instant::now(), Spending::default()));
        let (mut total, mut cost, mut by_model) = (Usage::default(), 0.0, BTreeMap::new());
        for spent in self.status.spending.since(&before) {
            let (Usage { input, output, cache_read, cache_write, .. }, usd) = (spent.usage, spent.usd.unwrap_or(0.0));
            total += spent.usage;
            cost += usd;
            by_model.insert(spent.model, json!({"inputTokens": input, "outputTokens": output, "cacheReadInputTokens": cache_read, "cacheCreationInputTokens": cache_write, "costUSD": usd}));
        }
        let (subtype, field, content) = match end {
            TurnEnd::Done => ("success", "result", json!(answer)),
            TurnEnd::Failed(why) => ("success", "result", json!(why)),
            TurnEnd::OutOfTurns(why) => ("error_max_turns", "errors", json!([why])),
            TurnEnd::OverBudget(why) => ("error_max_budget_usd", "errors", json!([why])),
            TurnEnd::Interrupted => ("error_during_execution", "errors", json!(["The turn was stopped."])),
        };
        self.emit(json!({
            "type": "result", "subtype": subtype, "is_error": *end != TurnEnd::Done, field: content, "duration_ms": began.elapsed().as_millis() as u64,
            "duration_api_ms": api_ms as u64, "num_turns": replies, "stop_reason": stop_reason, "total_cost_usd": cost, "usage": usage(&total),
            "modelUsage": by_model, "permission_denials": denials,
        }))
    }
}
