//! The requests that the Anthropic Messages API answers with a 400.

use serde_json::{Value, json};

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn blocks(content: &Value) -> Vec<Value> {
    content.as_str().map_or_else(|| list(content).to_vec(), |text| vec![json!({"type": "text", "text": text})])
}

fn unmarked(blocks: Vec<Value>) -> Vec<Value> {
    let unmark = |mut block: Value| {
        block.as_object_mut().unwrap().remove("cache_control");
        block.sort_all_objects();
        block
    };
    blocks.into_iter().filter(|block| block["type"] != "thinking").map(unmark).collect()
}

/// A signature covers the model, the system prompt, the tools and the `position` messages before its block.
pub fn sign(thinking: &str, body: &Value, position: usize) -> String {
    let earlier: Vec<_> =
        list(&body["messages"])[..position].iter().map(|message| unmarked(blocks(&message["content"]))).collect();
    let covered = json!([body["model"], unmarked(blocks(&body["system"])), body["tools"], earlier, thinking]);
    blake3::hash(covered.to_string().as_bytes()).to_string()
}

pub fn is_name(name: &str, longest: usize, extra: &str) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

macro_rules! require {
    ($condition:expr, $($why:tt)+) => {
        if !$condition {
            return Err(format!($($why)+));
        }
    };
}

pub(super) use require;

pub fn check(body: &Value) -> Result<(), String> {
    let messages = list(&body["messages"]);
    require!(body["model"].is_string() && body["max_tokens"].is_u64() && !messages.is_empty(), "a field is missing");
    require!(body.to_string().matches("\"cache_control\":{").count() <= 4, "more than 4 blocks carry cache_control");
    if body["model"] == "claude-haiku-4-5" {
        require!(
            body["thinking"]["type"] != "adaptive" && body["output_config"].is_null(),
            "not supported by this model"
        );
    } else {
        let refused = [&body["temperature"], &body["top_p"], &body["top_k"], &body["thinking"]["budget_tokens"]];
        require!(refused.iter().all(|field| field.is_null()), "not supported by this model");
    }
    tools(list(&body["tools"]))?;
    for (position, message) in messages.iter().enumerate() {
        let content = blocks(&message["content"]);
        require!(
            content.last().is_some_and(|last| last["type"] != "thinking"),
            "a message is empty or ends in thinking"
        );
        for thinking in content.iter().filter(|block| block["type"] == "thinking") {
            let signature = sign(thinking["thinking"].as_str().unwrap(), body, position);
            require!(
                thinking["signature"] == signature,
                "messages.{position}: a thinking block is bound to a different conversation"
            );
        }
        content.iter().try_for_each(block)?;
    }
    turns(messages)
}

fn tools(tools: &[Value]) -> Result<(), String> {
    for (n, tool) in tools.iter().enumerate() {
        let (name, schema) = (&tool["name"], &tool["input_schema"]);
        require!(is_name(name.as_str().unwrap(), 128, "_-"), "bad tool name {name}");
        require!(tools[..n].iter().all(|other| other["name"] != *name), "tool names must be unique");
        if tool["type"] == "web_search_20250305" {
            require!(tool["allowed_domains"].is_null() || tool["blocked_domains"].is_null(), "use one list of domains");
            continue;
        }
        let plain = schema["type"] == "object" && ["oneOf", "anyOf", "allOf"].iter().all(|key| schema[key].is_null());
        require!(plain, "{name}: input_schema must be a plain object");
        let mut properties = schema["properties"].as_object().into_iter().flatten();
        require!(properties.all(|(property, _)| is_name(property, 64, "_.-")), "{name}: bad property name");
    }
    Ok(())
}

fn turns(messages: &[Value]) -> Result<(), String> {
    let last = &messages[messages.len() - 1];
    let resumes_a_pause = blocks(&last["content"]).iter().any(|block| block["type"] == "server_tool_use");
    require!(last["role"] == "user" || resumes_a_pause, "the conversation must end with a user message");
    let (mut waiting, mut used) = (Vec::new(), std::collections::HashSet::new());
    for turn in messages.chunk_by(|a, b| a["role"] == b["role"]) {
        let content: Vec<_> = turn.iter().flat_map(|message| blocks(&message["content"])).collect();
        let ids = |kind: &str, field: &str| {
            let mut ids: Vec<_> =
                content.iter().filter(|block| block["type"] == kind).map(|block| block[field].to_string()).collect();
            ids.sort();
            ids
        };
        let answered = ids("tool_result", "tool_use_id");
        require!(answered == waiting, "tool_use ids {waiting:?} are followed by tool_result ids {answered:?}");
        require!(
            content[..answered.len()].iter().all(|block| block["type"] == "tool_result"),
            "tool_result blocks must come first"
        );
        waiting = ids("tool_use", "id");
        require!(waiting.iter().all(|id| used.insert(id.clone())), "tool_use ids must be unique");
    }
    Ok(())
}

fn block(content: &Value) -> Result<(), String> {
    match content["type"].as_str().unwrap() {
        "text" => {
            require!(!content["text"].as_str().unwrap().trim().is_empty(), "a text block is empty or white space")
        }
        "tool_use" => {
            require!(content["input"].is_object(), "tool_use.input must be an object");
            require!(is_name(content["id"].as_str().unwrap(), 256, "_-"), "bad tool_use.id");
        }
        "image" => require!(content["source"]["data"].as_str().unwrap().len() <= 5 << 20, "an image exceeds 5 MB"),
        "tool_result" => {
            let inner = blocks(&content["content"]);
            require!(content["is_error"] != true || !inner.is_empty(), "an error tool_result has no content");
            require!(
                content["is_error"] != true || inner.iter().all(|part| part["type"] == "text"),
                "an error tool_result holds more than text"
            );
            inner.iter().try_for_each(block)?;
        }
        _ => {}
    }
    Ok(())
}

#[test]
fn the_server_refuses_what_the_api_refuses() {
    let (user, call) =
        (json!({"role": "user", "content": "hi"}), json!({"type": "tool_use", "id": "a", "name": "X", "input": {}}));
    let assistant = |content: Value| json!({"role": "assistant", "content": content});
    let forged = json!([{"type": "thinking", "thinking": "x", "signature": "y"}, {"type": "text", "text": "z"}]);
    let check = |messages: Value| check(&json!({"model": "m", "max_tokens": 1, "messages": messages}));
    assert_eq!(check(json!([user, assistant(json!("ok")), user])), Ok(()));
    for (middle, why) in [
        (json!([call]), "followed by"),
        (json!(" "), "white space"),
        (json!([]), "empty"),
        (forged, "different conversation"),
    ] {
        super::assert_has(&check(json!([user, assistant(middle), user])).unwrap_err(), why);
    }
    super::assert_has(&check(json!([user, assistant(json!("ok"))])).unwrap_err(), "must end with a user");
}
