//! Input fields that a tool's schema does not declare. Deserialization would drop them, and the tool would then do
//! something other than what the model asked for. Each is renamed, known to be harmless, or refused.

use serde_json::{Map, Value};

/// What a built-in tool accepts beyond its schema.
struct Extras {
    tool: &'static str,
    /// Other agents' names for a field, each with the schema's name.
    aliases: &'static [(&'static str, &'static str)],
    /// Claude Code's fields that the tool applies without declaring them, or that do not affect its result.
    undeclared: &'static [&'static str],
}

const fn make_extras(
    tool: &'static str,
    aliases: &'static [(&'static str, &'static str)],
    undeclared: &'static [&'static str],
) -> Extras {
    Extras { tool, aliases, undeclared }
}

/// A model's remarks on its own call, which every built-in tool accepts.
const REMARKS: [&str; 3] = ["description", "explanation", "justification"];
/// Names for the directory to run in.
const DIRECTORY_FIELDS: [&str; 5] = ["workdir", "cwd", "dir", "directory", "workingdirectory"];

#[rustfmt::skip]
const EXTRAS: &[Extras] = &[
    make_extras("Read", &[("path", "file_path"), ("start_line", "offset")], &["allow_large"]),
    make_extras("Write", &[("path", "file_path"), ("file_text", "content"), ("contents", "content")], &[]),
    make_extras("Edit", &[("path", "file_path"), ("old_str", "old_string"), ("new_str", "new_string"), ("old_text", "old_string"), ("new_text", "new_string")], &[]),
    make_extras("Bash", &[("cmd", "command"), ("timeout_ms", "timeout"), ("is_background", "run_in_background")], &[]),
    make_extras("Glob", &[("directory", "path"), ("dir_path", "path")], &[]),
    make_extras("Grep", &[("include", "glob"), ("file_path", "path"), ("directory", "path"), ("dir_path", "path"), ("ignore_case", "-i"), ("case_insensitive", "-i")], &["-n", "context"]),
    make_extras("Agent", &[], &["model", "name", "run_in_background"]),
    make_extras("Skill", &[("command", "skill"), ("name", "skill"), ("arguments", "args")], &[]),
    make_extras("TodoWrite", &[], &["activeForm", "id", "priority"]),
    make_extras("AskUserQuestion", &[], &["header", "metadata"]),
    make_extras("ExitPlanMode", &[], &["planFilePath", "allowedPrompts"]),
    make_extras("TaskStop", &[("shell_id", "task_id")], &[]),
    make_extras("WebFetch", &[], &["prompt"]),
    make_extras("WebSearch", &[], &[]),
];

fn find_extras(tool: &str) -> Option<&'static Extras> {
    EXTRAS.iter().find(|extras| extras.tool == tool)
}

/// The declared properties of `schema`. None if it allows others too.
fn get_closed_properties(schema: &Value) -> Option<&Map<String, Value>> {
    let is_open = ["additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref"]
        .iter()
        .any(|keyword| schema.get(keyword).is_some_and(|value| *value != false));
    if is_open { None } else { schema.get("properties")?.as_object() }
}

/// Makes `filePath` and `file_path` equal. Flags are unchanged, since `-c` is not `-C`.
fn normalize_name(name: &str) -> String {
    if name.starts_with('-') { name.into() } else { name.replace(['_', '-'], "").to_lowercase() }
}

/// `input` with each top-level field under its name in `schema`. None if no name changes.
pub fn rename_aliases(tool: &str, schema: &Value, input: &Value) -> Result<Option<Value>, String> {
    let (Some(properties), Some(fields)) = (get_closed_properties(schema), input.as_object()) else { return Ok(None) };
    if fields.keys().all(|name| properties.contains_key(name)) {
        return Ok(None);
    }
    let aliases = find_extras(tool).map_or(&[][..], |extras| extras.aliases);
    let find_declared_name = |name: &str| {
        let normalized = normalize_name(name);
        let mut spellings = properties.keys().map(|declared| (&**declared, &**declared)).chain(aliases.iter().copied());
        spellings.find(|(spelling, _)| normalize_name(spelling) == normalized).map(|(_, declared)| declared)
    };
    let mut renamed = Map::new();
    for (name, value) in fields {
        let declared_name = match find_declared_name(name) {
            Some(declared_name) if !properties.contains_key(name) => declared_name,
            _ => name,
        };
        match renamed.get(declared_name) {
            Some(earlier) if earlier == value || value.is_null() => {}
            Some(earlier) if !earlier.is_null() => {
                return Err(format!("`{declared_name}` is given twice, under two names and with different values"));
            }
            _ => drop(renamed.insert(declared_name.into(), value.clone())),
        }
    }
    Ok((renamed != *fields).then(|| renamed.into()))
}

/// Fails if `input` has a field, at any depth, that `tool` would drop. The error names the valid fields.
pub fn check_fields(tool: &str, schema: &Value, input: &Value) -> Result<(), String> {
    if let (Some(items), Some(item_schema)) = (input.as_array(), schema.get("items")) {
        return items.iter().try_for_each(|item| check_fields(tool, item_schema, item));
    }
    let (Some(properties), Some(fields)) = (get_closed_properties(schema), input.as_object()) else { return Ok(()) };
    let mut unknown_names = Vec::new();
    for (name, value) in fields {
        match properties.get(name) {
            Some(field_schema) => check_fields(tool, field_schema, value)?,
            None if is_harmless(tool, name, value) => {}
            None => unknown_names.push(name),
        }
    }
    if unknown_names.is_empty() {
        return Ok(());
    }
    let mut message = format!(
        "unknown {} {}, so nothing was run. The valid fields are {}",
        if unknown_names.len() == 1 { "field" } else { "fields" },
        join_names(unknown_names.iter().copied()),
        join_names(properties.keys()),
    );
    if properties.contains_key("command") && unknown_names.iter().any(|name| is_directory_field(name)) {
        message += ". To run in another directory, start `command` with `cd DIRECTORY &&`";
    }
    Err(message)
}

fn is_directory_field(name: &str) -> bool {
    DIRECTORY_FIELDS.contains(&normalize_name(name).as_str())
}

fn is_harmless(tool: &str, name: &str, value: &Value) -> bool {
    let is_listed = |extras: &Extras| extras.undeclared.contains(&name) || REMARKS.contains(&name);
    let is_current_directory = is_directory_field(name) && matches!(value.as_str(), Some("" | "." | "./"));
    value.is_null() || is_current_directory || find_extras(tool).is_some_and(is_listed)
}

fn join_names<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
