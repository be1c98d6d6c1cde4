//! The request's JSON. It borrows from the history, and the same history always gives the same bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::wire::Piece;
use crate::model::{Domains, Input, Message, Model, Request, Thinking, wire};
use crate::protocol::{Block, Image};

/// The API wants a limit, and every model allows this one.
const CAREFUL_MAX_TOKENS: u64 = 8192;
const MAX_ID: usize = 64;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    max_tokens: u64,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Tool<'a> {
    Own {
        name: &'a str,
        description: &'a str,
        input_schema: &'a Value,
        /// Without it, a large Write is a silence long enough to pass for a stall.
        eager_input_streaming: bool,
    },
    Server(Value),
}

#[derive(Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Value,
    },
    Thinking {
        thinking: &'a str,
        signature: &'a Value,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Content<'a>>,
        is_error: bool,
    },
    #[serde(untagged)]
    Raw(&'a Value),
}

pub fn encode(request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    let mut system: Vec<_> =
        (!request.system.trim().is_empty()).then(|| unmarked(text(request.system))).into_iter().collect();
    let mut messages: Vec<_> = request.messages.iter().map(|message| turn(message, request.model)).collect();
    // Cache breakpoints: after the system prompt, where the previous request ended, and where this one does.
    let ends =
        messages.iter_mut().rev().filter(|turn| turn.role == "user").take(2).filter_map(|turn| turn.content.last_mut());
    for block in ends.chain(system.last_mut()) {
        block.cache_control = Some(json!({"type": "ephemeral"}));
    }
    let adaptive = request.model.thinking == Some(Thinking::Adaptive);
    let tools = request.tools.iter().map(|tool| Tool::Own {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.schema,
        eager_input_streaming: true,
    });
    serde_json::to_vec(&Body {
        model: &request.model.id,
        max_tokens: request.max_tokens.unwrap_or(CAREFUL_MAX_TOKENS),
        stream: true,
        thinking: adaptive.then(|| json!({"type": "adaptive", "display": "summarized"})),
        output_config: request
            .effort
            .filter(|_| adaptive)
            .map(|effort| json!({"effort": if ["none", "minimal"].contains(&effort) { "low" } else { effort }})),
        tools: tools.chain(request.search.map(search)).collect(),
        system,
        messages,
    })
}

fn search(domains: &Domains) -> Tool<'static> {
    let mut tool = json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 5});
    let lists = [("allowed_domains", &domains.allowed_domains), ("blocked_domains", &domains.blocked_domains)];
    // The API takes only one of the two.
    if let Some((field, list)) = lists.into_iter().find(|(_, list)| list.iter().flatten().next().is_some()) {
        tool[field] = json!(list);
    }
    Tool::Server(tool)
}

fn text(text: &str) -> Content<'_> {
    Content::Text { text: text.into() }
}

fn unmarked(content: Content<'_>) -> Marked<'_> {
    Marked { content, cache_control: None }
}

fn turn<'a>(message: &Message<'a>, model: &Model) -> Turn<'a> {
    match message {
        Message::User(inputs) => {
            Turn { role: "user", content: inputs.iter().map(|one| input(one, model)).map(unmarked).collect() }
        }
        Message::Assistant(blocks) => {
            Turn { role: "assistant", content: blocks.iter().copied().filter_map(block).map(unmarked).collect() }
        }
    }
}

fn input<'a>(input: &Input<'a>, model: &Model) -> Content<'a> {
    let image = |image: &Image| Content::Image {
        source: json!({"type": "base64", "media_type": image.media_type, "data": wire::base64(image)}),
    };
    let answer = match input.piece(model) {
        Piece::Answer(answer) => answer,
        Piece::Text(said) => return text(said),
        Piece::Image(own) => return image(own),
    };
    let images = answer.images.iter().copied().map(image);
    let content = std::iter::once(Content::Text { text: answer.text }).chain(images).collect();
    Content::ToolResult { tool_use_id: wire::id(answer.call, MAX_ID), content, is_error: answer.is_error }
}

fn block(block: &Block) -> Option<Content<'_>> {
    Some(match block {
        Block::Text { text: said, .. } => text(said),
        Block::Thinking { text, raw } if raw["type"] == "thinking" => {
            Content::Thinking { thinking: text, signature: &raw["signature"] }
        }
        Block::Thinking { raw, .. } => Content::Raw(Some(raw).filter(|raw| raw["type"] == "redacted_thinking")?),
        Block::Other { raw } => Content::Raw(raw),
        Block::Call(call) => {
            let (name, input) = call.as_written();
            Content::ToolUse { id: wire::id(&call.id, MAX_ID), name: wire::tool_name(name), input }
        }
    })
}
