//! Reading any provider's errors.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{Dialect, Error, Key, Kind, Provider, http};
use crate::text;

const OVERFLOW: [&str; 9] = [
    "context_length_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "exceeds the available context size",
    "maximum context length",
    "exceeds the context window",
    "exceeds the maximum number of tokens allowed",
    "longer than the context length",
    "longer than the model's context length",
];

/// Its message. OpenRouter has the real one inside.
fn said(error: &Value) -> Option<String> {
    let own = [&error["message"], error, &error["detail"]].into_iter().find_map(Value::as_str)?;
    Some(error["metadata"]["raw"].as_str().map_or_else(|| own.into(), |inner| format!("{own}: {inner}")))
}

/// Gemini has it in the body, as `47s`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.trim_end_matches('s').parse().ok()?).ok()
}

pub fn of_response(status: u16, headers: &HeaderMap, body: &str, provider: &Provider, key: Option<&Key>) -> Error {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    // Gemini puts it in a list, and some servers have no wrapper.
    let error = [&json["error"], &json[0]["error"]].into_iter().find(|error| !error.is_null()).unwrap_or(&json);
    let (said, wait) =
        (said(error).unwrap_or_else(|| body.into()), http::requested_wait(headers).or_else(|| retry_delay(error)));
    let kind = match (http::header(headers, "x-should-retry"), classify(status, error, &said)) {
        (Some("true"), Kind::Fatal) | (None | Some("true"), Kind::Transient { .. }) => Kind::Transient { wait },
        (Some(_), Kind::Transient { .. }) => Kind::Fatal,
        (_, kind) => kind,
    };
    let request = ["request-id", "x-request-id"].iter().find_map(|name| http::header(headers, name));
    let request = request.map(|id| format!(", request {id}")).unwrap_or_default();
    let (address, variable) = (provider.address_setting(), provider.key_variables.first());
    let way_out = match (status, key, wait) {
        (_, None, _)
            if kind == Kind::Key
                && let Some(server) = &provider.key_stored_for =>
        {
            format!(" Your stored key is for {server}, and is not sent here. /login stores one for this server.")
        }
        (_, None, _) if kind == Kind::Key => {
            format!(" Set {}.", variable.cloned().unwrap_or_else(|| format!("providers.{}.key_env", provider.name)))
        }
        (_, Some(key), _) if kind == Kind::Key || status == 403 => format!(" Check the key in {}.", key.origin),
        (200..=399, ..) => format!(" That is not a {:?} stream; check {address} and any proxy.", provider.protocol),
        (404, ..) if provider.dialect == Dialect::Ollama => {
            " `ollama pull` gets a model, and `triptych models ollama` lists those that you have.".into()
        }
        (404, ..) => format!(" Check the model's name and {address}."),
        (.., Some(wait)) if wait.as_secs() > 120 => {
            format!(" The server asks to wait {} minutes.", wait.as_secs() / 60)
        }
        _ => String::new(),
    };
    let message =
        format!("The API answered {status}{request}: {}.{way_out}", text::one_line(&said, 1000).trim_end_matches('.'));
    Error { window: window(error, &said).filter(|_| kind == Kind::ContextFull), ..Error::new(kind, message) }
}

/// An error in the stream, which arrives under status 200.
pub fn of_event(error: &Value) -> Error {
    let named = [&error["code"], &error["type"]].into_iter().filter_map(Value::as_str).find_map(|name| match name {
        "authentication_error" | "billing_error" | "permission_error" | "not_found_error" => Some(403),
        "request_too_large" => Some(413),
        "rate_limit_exceeded" | "server_error" => Some(500),
        _ => ["invalid", "image", "policy", "unsupported"].iter().any(|part| name.contains(part)).then_some(400),
    });
    let status = error["code"].as_u64().filter(|code| (400..600).contains(code)).or(named).unwrap_or(500) as u16;
    let said = said(error).unwrap_or_else(|| error.to_string());
    let (kind, message) =
        (classify(status, error, &said), format!("The API reported an error: {}", text::one_line(&said, 1000)));
    Error { window: window(error, &said).filter(|_| kind == Kind::ContextFull), ..Error::new(kind, message) }
}

fn classify(status: u16, error: &Value, said: &str) -> Kind {
    let labels = [
        &error["details"]["error_code"],
        &error["code"],
        &error["type"],
        &error["param"],
        &error["metadata"]["error_type"],
    ]
    .map(Value::as_str);
    let all = labels.into_iter().flatten().chain([said]).collect::<Vec<_>>().join(" ").to_lowercase();
    let has = |texts: &[&str]| texts.iter().any(|text| all.contains(text));
    let is_bad_request = matches!(status, 400 | 422);
    match status {
        _ if has(&OVERFLOW) => Kind::ContextFull,
        _ if has(&[
            "insufficient_quota",
            "spend_limit_",
            "usage_limit_exceeded",
            "credit_balance",
            "data_residency",
        ]) =>
        {
            Kind::Fatal
        }
        401 => Kind::Key,
        402 if let Some(most) = affordable(&all) => Kind::Affordable(most),
        400 if has(&["api key not valid", "valid api key"]) => Kind::Key,
        400 if has(&["exceed context limit"]) => output_room(&all).map_or(Kind::ContextFull, Kind::OutputRoom),
        // Local servers and OpenRouter have other codes for a model without eyes.
        404 | 500 if has(&["image input"]) => Kind::Image { messages: Vec::new() },
        _ if is_bad_request
            && has(&["tools.", "tools[", "input_schema", "json schema", "invalid schema", "function_declarations"])
            && !has(&["thinking"]) =>
        {
            Kind::Tools
        }
        _ if is_bad_request
            && has(&[
                "effort",
                "reasoning.summary",
                "reasoning summaries",
                "does not support thinking",
                "think value",
            ]) =>
        {
            Kind::Effort
        }
        _ if is_bad_request && has(&["media_processing_failed", "image", "multimodal"]) => {
            let listed = error["details"]["paths"].as_array().into_iter().flatten().filter_map(Value::as_str);
            Kind::Image { messages: listed.chain([said]).filter_map(message_index).collect() }
        }
        _ if is_bad_request && has(&["thinking", "signature", "bound to a different", "encrypted", "reasoning"]) => {
            Kind::Thinking
        }
        404 | 405 | 501 => Kind::NotFound,
        413 => Kind::TooManyBytes,
        408 | 409 | 429 | 500.. => Kind::Transient { wait: None },
        _ => Kind::Fatal,
    }
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
}

/// Reads llama.cpp's `n_ctx`, or the number after the words that others have before it.
fn window(error: &Value, said: &str) -> Option<std::num::NonZeroU64> {
    let after = |words| numbers(said.split_once(words)?.1).next();
    error["n_ctx"]
        .as_u64()
        .or_else(|| ["tokens > ", "context length is ", "tokens allowed"].into_iter().find_map(after))?
        .try_into()
        .ok()
}

/// OpenRouter weighs the balance against the longest reply that is allowed.
fn affordable(said: &str) -> Option<u64> {
    numbers(said.split_once("can only afford")?.1).next().filter(|most| *most >= 1024)
}

/// Reads `exceed context limit: A + B > M`.
fn output_room(said: &str) -> Option<u64> {
    let mut figures = numbers(said.split_once("exceed context limit")?.1);
    let (prompt, window) = (figures.next()?, figures.nth(1)?);
    window.checked_sub(prompt).filter(|room| *room >= 1024)
}

/// Reads `messages.2.content.0`.
fn message_index(path: &str) -> Option<usize> {
    numbers(path.split_once("messages.")?.1).next()?.try_into().ok()
}
