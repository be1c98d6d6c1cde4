//! `ToolCall`: the way to a tool that is not declared, the same for every provider.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Context, Outcome, Tool};
use crate::protocol::Call;

/// Only declared. The registry turns each call of it into a call of the real tool.
pub struct ToolCall;

#[derive(Clone, Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub struct Input {
    name: String,
    input: Map<String, Value>,
}

impl Tool for ToolCall {
    type Input = Input;

    fn name(&self) -> &str {
        "ToolCall"
    }

    fn description(&self) -> &str {
        "Runs a tool that ToolSearch has found, with input that fits its schema."
    }

    async fn call(&self, _: &Input, _: &Context) -> Result<Outcome> {
        bail!("ToolCall cannot call itself.")
    }
}

/// The name of the tool that the call is meant for.
pub fn target(call: &Call) -> &str {
    let named = || ["name", "tool", "tool_name"].into_iter().find_map(|key| call.input[key].as_str());
    (call.tool == ToolCall.name()).then(named).flatten().unwrap_or(&call.tool)
}

/// Makes a call of `ToolCall` one of the real tool. The error is for the model.
pub(super) fn unwrap(call: &mut Call) -> Result<(), String> {
    if call.tool != ToolCall.name() {
        return Ok(());
    }
    let given = ["input", "arguments", "args", "parameters"].into_iter().find_map(|key| call.input.get(key));
    let fields = call.input.as_object().into_iter().flatten();
    let field_count = fields.filter(|(name, value)| !value.is_null() && *name != "description").count();
    let input = match given {
        // Any other field would be an argument that is lost.
        _ if field_count > 1 + usize::from(given.is_some_and(|input| !input.is_null())) => Value::Null,
        None | Some(Value::Null) => json!({}),
        Some(Value::String(json)) => serde_json::from_str(json).unwrap_or_default(),
        Some(input) => input.clone(),
    };
    let tool = target(call).to_owned();
    if tool == call.tool || !input.is_object() {
        return Err("ToolCall needs `name`, another tool's name, and `input`, an object with that tool's input. It takes no other field.".into());
    }
    call.mean(tool, input);
    Ok(())
}
