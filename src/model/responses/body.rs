//! The request's JSON. It borrows from the history, and the same history always gives the same bytes.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::wire::Piece;
use crate::model::{Input, Message, Model, Request, Thinking, wire};
use crate::protocol::{Block, Image};

const MAX_ID: usize = 64;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    /// Older gateways return no reasoning unasked.
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    prompt_cache_key: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Function {
        name: &'a str,
        description: &'a str,
        parameters: &'a Value,
        strict: bool,
    },
    Message {
        role: &'static str,
        content: Vec<Part<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Output<'a>,
    },
    #[serde(untagged)]
    Raw(Cow<'a, Value>),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Part<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Part<'a> {
    InputText { text: Cow<'a, str> },
    InputImage { image_url: String, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

pub fn encode(request: &Request<'_>) -> serde_json::Result<Vec<u8>> {
    let mut input = Vec::new();
    for message in &request.messages {
        match message {
            Message::User(inputs) => input.extend(inputs.iter().map(|one| from_person(one, request.model))),
            Message::Assistant(blocks) => {
                // An item's id ties it to the reasoning before it, and is refused without that.
                let has_reasoning =
                    blocks.iter().any(|block| matches!(block, Block::Thinking { raw, .. } if is_replayable(raw)));
                input.extend(blocks.iter().filter_map(|block| from_model(block, has_reasoning)));
            }
        }
    }
    let reasoning = match (request.model.thinking, request.effort) {
        // Left unset, the effort of some is none.
        (Some(Thinking::Adaptive), effort) => Some(json!({"effort": effort.unwrap_or("medium"), "summary": "auto"})),
        (_, effort) => effort.map(|effort| json!({"effort": effort})),
    };
    let tools = request.tools.iter().map(|tool| Item::Function {
        name: &tool.name,
        description: &tool.description,
        parameters: &tool.schema,
        strict: false,
    });
    let search = request.search.map(|domains| {
        let mut tool = json!({"type": "web_search"});
        if let Some(allowed) = domains.allowed_domains.as_ref().filter(|allowed| !allowed.is_empty()) {
            tool["filters"] = json!({"allowed_domains": allowed});
        }
        Item::Raw(Cow::Owned(tool))
    });
    serde_json::to_vec(&Body {
        model: &request.model.id,
        stream: true,
        store: false,
        max_output_tokens: request.max_tokens,
        include: reasoning.is_some().then_some(["reasoning.encrypted_content"]),
        reasoning,
        prompt_cache_key: request.conversation,
        tools: tools.chain(search).collect(),
        instructions: request.system,
        input,
    })
}

fn from_person<'a>(input: &Input<'a>, model: &Model) -> Item<'a> {
    let image = |image: &Image| Part::InputImage { image_url: wire::data_url(image), detail: "auto" };
    let message = |part| Item::Message { role: "user", content: vec![part], id: None, status: None, phase: None };
    let answer = match input.piece(model) {
        Piece::Answer(answer) => answer,
        Piece::Text(text) => return message(Part::InputText { text: text.into() }),
        Piece::Image(own) => return message(image(own)),
    };
    let images = answer.images.iter().copied().map(image);
    let output = match answer.images.is_empty() {
        true => Output::Text(answer.text),
        false => Output::Parts(std::iter::once(Part::InputText { text: answer.text }).chain(images).collect()),
    };
    Item::FunctionCallOutput { call_id: wire::id(answer.call, MAX_ID), output }
}

/// Nothing is stored on the server, so an item that holds only an id would not be found.
fn is_replayable(raw: &Value) -> bool {
    raw["type"] == "reasoning" && (raw["encrypted_content"].is_string() || raw["content"][0].is_object())
}

fn from_model(block: &Block, with_ids: bool) -> Option<Item<'_>> {
    Some(match block {
        Block::Text { text, raw } => match (raw["id"].as_str().filter(|_| with_ids), raw["phase"].as_str()) {
            (None, phase) => {
                let mut message = json!({"type": "message", "role": "assistant", "content": text});
                phase.into_iter().for_each(|phase| message["phase"] = phase.into());
                Item::Raw(Cow::Owned(message))
            }
            (id, phase) => Item::Message {
                role: "assistant",
                content: vec![Part::OutputText { text, annotations: [] }],
                id,
                status: Some("completed"),
                phase,
            },
        },
        Block::Call(call) => {
            let (name, input) = call.as_written();
            let id = call.raw["id"].as_str().filter(|_| with_ids);
            Item::FunctionCall {
                id,
                call_id: wire::id(&call.id, MAX_ID),
                name: wire::tool_name(name),
                arguments: input.to_string(),
            }
        }
        Block::Thinking { raw, .. } => Item::Raw(Cow::Borrowed(Some(raw).filter(|raw| is_replayable(raw))?)),
        Block::Other { raw } => Item::Raw(Cow::Borrowed(raw)),
    })
}
