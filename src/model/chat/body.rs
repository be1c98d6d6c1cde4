//! The request's JSON. It borrows from the history, and the same history always gives the same bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::wire::Piece;
use crate::model::{Dialect, Input, Message, Provider, Request, wire};
use crate::protocol::{Block, Call};

/// OpenAI's own limit.
const MAX_ID: usize = 40;
/// OpenRouter's reasoning details name calls by their ids, which must then stay as they are.
const MAX_ROUTED_ID: usize = 64;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    options: BTreeMap<&'static str, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    r#type: &'static str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Turn<'a> {
    System {
        content: Content<'a>,
    },
    User {
        content: Content<'a>,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Value>,
        #[serde(flatten)]
        reasoning: BTreeMap<&'a str, Value>,
    },
    Tool {
        tool_call_id: Cow<'a, str>,
        content: Content<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

pub fn encode(request: &Request<'_>, provider: &Provider) -> serde_json::Result<Vec<u8>> {
    let mut messages = Vec::new();
    messages.extend(
        (!request.system.trim().is_empty()).then(|| Turn::System { content: Content::Text(request.system.into()) }),
    );
    for message in &request.messages {
        match message {
            Message::User(inputs) => from_person(inputs, request, provider.dialect, &mut messages),
            Message::Assistant(blocks) => messages.push(from_model(blocks, request, provider.dialect)),
        }
    }
    let mut options = BTreeMap::from([("stream_options", json!({"include_usage": true}))]);
    let is_openai = provider.base().host_str() == Some("api.openai.com");
    options.extend(
        request.max_tokens.map(|most| (if is_openai { "max_completion_tokens" } else { "max_tokens" }, most.into())),
    );
    options.extend(request.effort.map(|effort| match provider.dialect {
        Dialect::Openrouter => ("reasoning", json!({"effort": effort})),
        _ => ("reasoning_effort", effort.into()),
    }));
    if provider.dialect == Dialect::Openrouter {
        options.insert("session_id", request.conversation.into());
        // Anthropic's models cache nothing unasked.
        options.extend(
            request
                .model
                .id
                .trim_start_matches('~')
                .starts_with("anthropic/")
                .then(|| ("cache_control", json!({"type": "ephemeral"}))),
        );
    }
    let tools = request.tools.iter().map(|tool| Tool {
        r#type: "function",
        function: Function { name: &tool.name, description: &tool.description, parameters: &tool.schema },
    });
    serde_json::to_vec(&Body { model: &request.model.id, stream: true, options, tools: tools.collect(), messages })
}

fn id(id: &str, dialect: Dialect) -> Cow<'_, str> {
    wire::id(id, if dialect == Dialect::Openrouter { MAX_ROUTED_ID } else { MAX_ID })
}

/// A result can hold only text, so its images follow in the one user message. Some templates allow no second.
fn from_person<'a>(inputs: &[Input<'a>], request: &Request<'_>, dialect: Dialect, messages: &mut Vec<Turn<'a>>) {
    let image = |image| json!({"type": "image_url", "image_url": {"url": wire::data_url(image)}});
    let (mut texts, mut parts) = (Vec::new(), Vec::new());
    for input in inputs {
        match input.piece(request.model) {
            Piece::Text(text) => texts.push(text),
            Piece::Image(own) => parts.push(image(own)),
            Piece::Answer(answer) => {
                messages
                    .push(Turn::Tool { tool_call_id: id(answer.call, dialect), content: Content::Text(answer.text) });
                for own in answer.images {
                    parts.push(json!({"type": "text", "text": format!("The image {} of that result:", own.name)}));
                    parts.push(image(own));
                }
            }
        }
    }
    let text = Some(texts.join("\n\n")).filter(|text| !text.is_empty());
    if parts.is_empty() {
        messages.extend(text.map(|text| Turn::User { content: Content::Text(text.into()) }));
    } else {
        parts.extend(text.map(|text| json!({"type": "text", "text": text})));
        messages.push(Turn::User { content: Content::Parts(parts) });
    }
}

fn from_model<'a>(blocks: &[&'a Block], request: &Request<'_>, dialect: Dialect) -> Turn<'a> {
    let (mut texts, mut tool_calls, mut reasoning) = (Vec::new(), Vec::new(), BTreeMap::new());
    for block in blocks {
        match block {
            Block::Text { text, .. } => texts.push(text.as_str()),
            Block::Call(own) => tool_calls.push(call(own, request, dialect)),
            Block::Thinking { text, raw } if raw["type"] == "chat" => {
                let details: Vec<_> = raw["details"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|detail| !lacks_signature(detail))
                    .cloned()
                    .collect();
                if details.is_empty() && raw["details"].is_array() {
                    continue;
                }
                reasoning.extend(raw["field"].as_str().map(|field| (field, text.as_str().into())));
                reasoning.extend((!details.is_empty()).then(|| ("reasoning_details", details.into())));
            }
            Block::Thinking { .. } | Block::Other { .. } => {}
        }
    }
    if dialect == Dialect::Deepseek {
        reasoning.entry("reasoning_content").or_insert_with(|| "".into());
    }
    // Some templates want a string, and Gemini refuses an empty one.
    let may_be_empty = !matches!(dialect, Dialect::Gemini | Dialect::Openrouter);
    Turn::Assistant {
        content: Some(texts.join("\n\n")).filter(|text| may_be_empty || !text.is_empty()),
        tool_calls,
        reasoning,
    }
}

/// The providers behind OpenRouter refuse such thinking.
fn lacks_signature(detail: &Value) -> bool {
    let needs_one = matches!(detail["format"].as_str(), Some("anthropic-claude-v1" | "google-gemini-v1"));
    needs_one && detail["type"] == "reasoning.text" && detail["signature"].as_str().is_none_or(str::is_empty)
}

fn call(call: &Call, request: &Request<'_>, dialect: Dialect) -> Value {
    let (name, input) = call.as_written();
    let mut sent = json!({"id": id(&call.id, dialect), "type": "function", "function": {"name": wire::tool_name(name), "arguments": input.to_string()}});
    if call.raw["model"] == request.model.name() {
        call.raw.get("extra_content").into_iter().for_each(|extra| sent["extra_content"] = extra.clone());
    } else if dialect == Dialect::Gemini {
        sent["extra_content"] = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
    }
    sent
}
