//! The scripted server's Responses and Chat Completions routes. Their requests are checked, and then read as Messages.

use serde_json::{Value, json};

use super::Reply;
use super::strict::{blocks, is_name, list, require};

fn seal(model: &Value, thinking: &str) -> String {
    blake3::hash(format!("{model}{thinking}").as_bytes()).to_string()
}

fn only(object: &Value, fields: &[&str]) -> Result<(), String> {
    let unknown = object
        .as_object()
        .unwrap()
        .iter()
        .find(|(name, value)| !fields.contains(&name.as_str()) || (value.is_null() && *name != "content"));
    unknown.map_or(Ok(()), |(name, _)| Err(format!("Unknown parameter: '{name}'")))
}

fn image(url: &Value) -> Value {
    let (kind, data) = url.as_str().unwrap().strip_prefix("data:").unwrap().split_once(";base64,").unwrap();
    json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}})
}

fn parts(content: &Value) -> Vec<Value> {
    let part = |part: Value| match part["type"].as_str().unwrap() {
        "input_image" => image(&part["image_url"]),
        "image_url" => image(&part["image_url"]["url"]),
        _ => json!({"type": "text", "text": part["text"]}),
    };
    blocks(content).into_iter().map(part).collect()
}

fn call(id: &Value, function: &Value, longest: usize) -> Result<Value, String> {
    require!(
        is_name(id.as_str().unwrap(), longest, "_-") && is_name(function["name"].as_str().unwrap(), 64, "_-"),
        "bad call {id}"
    );
    let input: Value =
        serde_json::from_str(function["arguments"].as_str().unwrap()).map_err(|error| error.to_string())?;
    Ok(json!({"type": "tool_use", "id": id, "name": function["name"], "input": input}))
}

fn body(wire: &Value, system: &Value, tools: Vec<&Value>, messages: Vec<(&str, Vec<Value>)>) -> Value {
    let tools: Vec<_> =
        tools.iter().map(|tool| json!({"name": tool["name"], "input_schema": tool["parameters"]})).collect();
    let messages: Vec<_> =
        messages.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    json!({"model": wire["model"], "max_tokens": 1, "system": system, "tools": tools, "messages": messages})
}

pub fn from_responses(wire: &Value) -> Result<Value, String> {
    only(
        wire,
        &[
            "model",
            "stream",
            "store",
            "max_output_tokens",
            "reasoning",
            "prompt_cache_key",
            "include",
            "tools",
            "instructions",
            "input",
        ],
    )?;
    require!(wire["stream"] == true && wire["store"] == false, "it must stream, and store nothing");
    require!(
        list(&wire["tools"]).iter().all(|tool| tool["type"] == "function" && tool["strict"] == false),
        "a tool is not flat"
    );
    let (mut messages, mut has_reasoning) = (Vec::new(), false);
    for (at, item) in list(&wire["input"]).iter().enumerate() {
        let kind = item["type"].as_str().unwrap();
        has_reasoning =
            kind == "reasoning" || (has_reasoning && item["role"] != "user" && kind != "function_call_output");
        require!(item["id"].is_string() == has_reasoning, "item {at} and its reasoning must come together");
        messages.push(match kind {
            "reasoning" => {
                require!(
                    item["encrypted_content"] == seal(&wire["model"], item["summary"][0]["text"].as_str().unwrap()),
                    "invalid_encrypted_content"
                );
                require!(
                    wire["input"][at + 1]["id"].is_string(),
                    "reasoning was provided without its required following item"
                );
                continue;
            }
            "message" => {
                let wanted = if item["role"] == "user" { "input_" } else { "output_text" };
                require!(
                    list(&item["content"]).iter().all(|part| part["type"].as_str().unwrap().starts_with(wanted)),
                    "a part has the wrong type"
                );
                (item["role"].as_str().unwrap(), parts(&item["content"]))
            }
            "function_call" => ("assistant", vec![call(&item["call_id"], item, 64)?]),
            "function_call_output" => (
                "user",
                vec![json!({"type": "tool_result", "tool_use_id": item["call_id"], "content": parts(&item["output"])})],
            ),
            other => return Err(format!("Invalid value: '{other}'")),
        });
    }
    Ok(body(wire, &wire["instructions"], list(&wire["tools"]).iter().collect(), messages))
}

pub fn from_chat(wire: &Value) -> Result<Value, String> {
    only(
        wire,
        &[
            "model",
            "stream",
            "stream_options",
            "max_tokens",
            "reasoning_effort",
            "reasoning",
            "cache_control",
            "session_id",
            "tools",
            "messages",
        ],
    )?;
    require!(wire["stream"] == true && wire["stream_options"]["include_usage"] == true, "it must stream, with usage");
    let (all, mut messages) = (list(&wire["messages"]), Vec::new());
    require!(
        all.windows(2).all(|pair| pair[0]["role"] != pair[1]["role"] || pair[0]["role"] == "tool"),
        "roles must alternate"
    );
    for message in &all[usize::from(all[0]["role"] == "system")..] {
        messages.push(match message["role"].as_str().unwrap() {
            "user" => ("user", parts(&message["content"])),
            "tool" => {
                require!(message["content"].is_string(), "a tool message holds only text");
                ("user", vec![json!({"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]})])
            }
            _ => {
                only(message, &["role", "content", "tool_calls", "reasoning_content", "reasoning", "reasoning_details"])?;
                let calls = list(&message["tool_calls"]).iter().map(|one| call(&one["id"], &one["function"], 40));
                let text = parts(&message["content"]).into_iter().filter(|text| text["text"] != "").map(Ok);
                ("assistant", text.chain(calls).collect::<Result<_, _>>()?)
            }
        });
    }
    Ok(body(wire, &all[0]["content"], list(&wire["tools"]).iter().map(|tool| &tool["function"]).collect(), messages))
}

fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(10).map(String::from_iter).collect()
}

fn arguments(input: &Value) -> String {
    input.as_str().map_or_else(|| input.to_string(), str::to_owned)
}

pub fn responses_events(reply: &Reply, model: &Value, number: usize) -> Vec<Value> {
    let mut items = Vec::new();
    if let Some(thinking) = &reply.thinking {
        let summary = json!([{"type": "summary_text", "text": thinking}]);
        let item = json!({"type": "reasoning", "id": format!("rs_{number}"), "summary": summary, "encrypted_content": seal(model, thinking)});
        items.push((item, "reasoning_summary_text", thinking.clone()));
    }
    if !reply.text.is_empty() {
        let (content, phase) = (
            json!([{"type": "output_text", "text": reply.text}]),
            if reply.calls.is_empty() { "final_answer" } else { "commentary" },
        );
        items.push((json!({"type": "message", "id": format!("msg_{number}"), "role": "assistant", "phase": phase, "content": content}), "output_text", reply.text.clone()));
    }
    for (n, (name, input)) in reply.calls.iter().enumerate() {
        let item = json!({"type": "function_call", "id": format!("fc_{number}_{n}"), "call_id": format!("call_{number}_{n}"), "name": name, "arguments": arguments(input)});
        items.push((item, "function_call_arguments", arguments(input)));
    }
    let mut events = vec![json!({"type": "response.created", "response": {}})];
    for (index, (item, kind, text)) in items.into_iter().enumerate() {
        let opened = json!({"type": item["type"], "id": item["id"], "call_id": item["call_id"], "name": item["name"]});
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": opened}));
        events.extend(
            pieces(&text)
                .iter()
                .map(|piece| json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": piece})),
        );
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let (input, cached) = reply.tokens.map_or((20_000, 18_000), |tokens| (tokens, 0));
    let usage = json!({"input_tokens": input, "input_tokens_details": {"cached_tokens": cached}, "output_tokens": 100});
    let reason = reply
        .stop
        .map(|stop| json!({"reason": if stop == "max_tokens" { "max_output_tokens" } else { "content_filter" }}));
    let kind = if reason.is_some() { "response.incomplete" } else { "response.completed" };
    events.push(json!({"type": kind, "response": {"incomplete_details": reason, "usage": usage}}));
    events
}

pub fn chunk(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

pub fn chat_events(reply: &Reply, number: usize) -> Vec<Value> {
    let mut events = vec![chunk(json!({"role": "assistant", "content": null}))];
    events.extend(
        pieces(reply.thinking.as_deref().unwrap_or_default())
            .iter()
            .map(|piece| chunk(json!({"reasoning_content": piece}))),
    );
    events.extend(pieces(&reply.text).iter().map(|piece| chunk(json!({"content": piece}))));
    for (n, (name, input)) in reply.calls.iter().enumerate() {
        events.push(chunk(json!({"tool_calls": [{"index": n, "id": format!("call_{number}_{n}"), "type": "function", "function": {"name": name, "arguments": ""}}]})));
        events.extend(
            pieces(&arguments(input))
                .iter()
                .map(|piece| chunk(json!({"tool_calls": [{"index": n, "function": {"arguments": piece}}]}))),
        );
    }
    let reason = reply.stop.map_or(if reply.calls.is_empty() { "stop" } else { "tool_calls" }, |stop| {
        if stop == "max_tokens" { "length" } else { "content_filter" }
    });
    let (input, cached) = reply.tokens.map_or((20_000, 18_000), |tokens| (tokens, 0));
    let usage =
        json!({"prompt_tokens": input, "prompt_tokens_details": {"cached_tokens": cached}, "completion_tokens": 100});
    events.extend([
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}),
        json!({"choices": [], "usage": usage}),
        "[DONE]".into(),
    ]);
    events
}
