//! Conversion between a tool result and the `tool_response` shapes of Claude Code's hooks.

use serde_json::{Value, json};

use super::Event;
use crate::protocol::{Call, CallResult, Ending};

/// Returns the input fields of a PostToolUse or PostToolUseFailure hook. `output` stands for `result.text`.
pub fn build_result_fields(event: Event, call: &Call, result: &CallResult, output: &str) -> Value {
    if event == Event::PostToolUseFailure {
        return json!({"error": output, "is_interrupt": result.ending == Ending::Interrupted});
    }
    let input = &call.input;
    let change_type = if result.diff.as_ref().is_some_and(|diff| diff.creates) { "create" } else { "update" };
    let response = match call.tool.as_str() {
        "Bash" => json!({"stdout": output, "stderr": "", "interrupted": false}),
        tool if tool.starts_with("mcp__") => json!([{"type": "text", "text": output}]),
        "Read" => json!({"type": "text", "file": {"filePath": input["file_path"], "content": output}}),
        "Write" => json!({"type": change_type, "content": input["content"]}),
        "Edit" => json!({
            "type": change_type,
            "content": output,
            "oldString": input["old_string"],
            "newString": input["new_string"],
            "replaceAll": input["replace_all"] == true,
        }),
        _ => json!({"content": output}),
    };
    json!({"tool_response": response, "duration_ms": result.micros.map(|micros| micros / 1000)})
}

/// Returns the text of an `updatedToolOutput` value: a string, a `tool_response` shape or MCP content blocks.
/// Any other value is returned as JSON, so that the original output is never the fallback.
pub(super) fn extract_output_text(response: &Value) -> String {
    if let Value::Array(blocks) = response {
        return blocks.iter().map(extract_output_text).collect::<Vec<_>>().join("\n");
    }
    if response["stdout"].is_string() || response["stderr"].is_string() {
        let streams = ["stdout", "stderr"].map(|stream| response[stream].as_str().unwrap_or_default());
        return streams.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n");
    }
    match ["file", "content", "text"].iter().find_map(|key| response.get(key)) {
        Some(inner) => extract_output_text(inner),
        None => crate::text::of_value(response),
    }
}
