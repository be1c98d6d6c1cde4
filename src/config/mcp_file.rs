//! MCP servers in Claude Code's JSON: `.mcp.json`, `--mcp-config` and `~/.claude.json`. A bad entry costs only itself.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::json::{self, Node};
use super::servers::Limit;
use super::setting::{Setting, Sheet};
use crate::mcp::Written;

pub fn read(sheet: &mut Sheet<'_>) -> Result<()> {
    let entries = json::root(sheet)?;
    let is_list = |key: &str| ["mcpservers", "mcp_servers", "servers"].contains(&key.to_lowercase().as_str());
    let is_server = |node: &Node<'_>| {
        node.entries().is_some_and(|fields| fields.iter().any(|(key, _)| key == "command" || key == "url"))
    };
    let has_list = entries.iter().any(|(key, _)| is_list(key));
    for (key, node) in &entries {
        if is_list(key) {
            servers(sheet, *node);
        } else if !has_list && is_server(node) {
            // Plugins write their servers with nothing around them.
            server(sheet, key, *node);
        }
    }
    if !has_list && sheet.settings.is_empty() && sheet.notices.is_empty() && !entries.is_empty() {
        sheet.skip(0, "the file", "it has no \"mcpServers\"");
    }
    Ok(())
}

/// `~/.claude.json`: its user scope, or its local scope for these projects.
pub fn read_state(sheet: &mut Sheet<'_>, entries: &[(String, Node<'_>)], projects: Option<&[&std::path::Path]>) {
    for (key, node) in entries {
        match (key.as_str(), projects) {
            ("mcpServers", None) => servers(sheet, *node),
            ("disabledMcpjsonServers", None) => limit_to_names(sheet, *node, Limit::NotFromProject),
            ("disabledMcpServers", None) => limit_to_names(sheet, *node, Limit::Off),
            ("projects", Some(projects)) => {
                let all = node.entries().unwrap_or_default();
                for (_, node) in
                    projects.iter().flat_map(|dir| all.iter().filter(move |(path, _)| dir.as_os_str() == path.as_str()))
                {
                    read_state(sheet, &node.entries().unwrap_or_default(), None);
                }
            }
            _ => {}
        }
    }
}

pub fn limit_to_names(sheet: &mut Sheet<'_>, list: Node<'_>, limit: fn(String) -> Limit) {
    for name in list.items().into_iter().flatten() {
        sheet.add(name.at, Setting::ServerLimit(limit(name.text())));
    }
}

fn servers(sheet: &mut Sheet<'_>, list: Node<'_>) {
    match list.entries() {
        Some(entries) => entries.into_iter().for_each(|(name, node)| server(sheet, &name, node)),
        None => sheet.skip(list.at, "mcpServers", "it must be an object"),
    }
}

fn server(sheet: &mut Sheet<'_>, name: &str, node: Node<'_>) {
    if let Err(why) = written(&node.value()).and_then(|written| sheet.add_server(node.at, name, written)) {
        sheet.skip(node.at, &format!("mcpServers.{name}"), &why);
    }
}

/// Foreign keys are passed over, and a number counts as text where text is wanted.
pub fn written(entry: &Value) -> Result<Written, String> {
    fn as_text(value: &Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(as_text).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), as_text(field))).collect(),
            Value::Number(_) | Value::Bool(_) => value.to_string().into(),
            other => other.clone(),
        }
    }
    let mut fields = Map::new();
    for (key, value) in entry.as_object().ok_or("it must be an object")?.iter().filter(|(_, value)| !value.is_null()) {
        let key = key.to_lowercase();
        let (key, value) = match key.as_str() {
            "type" | "command" | "args" | "env" | "cwd" | "url" | "headers" => (key.as_str(), as_text(value)),
            "headershelper" => ("headers_helper", value.clone()),
            "alwaysload" => ("always_load", value.clone()),
            "enabled" if *value == false => ("enabled", false.into()),
            "disabled" if *value == true => ("enabled", false.into()),
            // Claude Code ignores a time under a second, which its writer meant as seconds.
            "timeout" => ("timeout_secs", json!(value.as_f64().filter(|ms| *ms >= 1000.0).map(|ms| ms / 1000.0))),
            "oauth" => {
                let (id, secret, port) = (&value["clientId"], &value["clientSecret"], &value["callbackPort"]);
                let scopes = value["scopes"]
                    .as_array()
                    .map(|all| all.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
                let scopes = scopes.map_or_else(|| value["scopes"].clone(), Value::from);
                (
                    "oauth",
                    json!({"client_id": as_text(id), "client_secret": secret, "callback_port": port, "scopes": scopes}),
                )
            }
            _ => continue,
        };
        fields.insert(key.into(), value);
    }
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| error.to_string())
}
