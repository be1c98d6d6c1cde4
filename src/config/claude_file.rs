//! Claude Code's `settings.json`. Unknown keys are passed over. Broken JSON and a restriction that cannot be
//! interpreted are errors.

mod hooks;
mod permissions;

use anyhow::Result;
use serde_json::{Value, json};

use super::json::{self, Node};
use super::model_limits::{ModelLimit, is_cloud_variable};
use super::servers::Limit;
use super::setting::{Setting, Sheet, SkillAccess};
use crate::hooks::Event;
use crate::model::{self, ANTHROPIC};
use crate::protocol::{EFFORTS, Ruling};
use crate::spelling::{find_intended, normalize_key};

/// A misspelling of one of these keys would drop a restriction.
const RESTRICTING_KEYS: [&str; 14] = [
    "permissions",
    "hooks",
    "env",
    "sandbox",
    "availableModels",
    "deniedModels",
    "allowedProviders",
    "allowedMcpServers",
    "deniedMcpServers",
    "disabledMcpjsonServers",
    "disableSkillShellExecution",
    "skillOverrides",
    "allowManagedHooksOnly",
    "allowManagedPermissionRulesOnly",
];

/// Keys with which an organisation restricts what only Claude Code can enforce.
const UNENFORCEABLE_KEYS: [&str; 5] =
    ["forceloginmethod", "forceloginorguuid", "policyhelper", "strictpluginonlycustomization", "disablesideloadflags"];

pub fn read(sheet: &mut Sheet<'_>) -> Result<()> {
    for (key, node) in json::root(sheet)? {
        read_key(sheet, &key, node)?;
    }
    Ok(())
}

fn read_key(sheet: &mut Sheet<'_>, key: &str, node: Node<'_>) -> Result<()> {
    match normalize_key(key).as_str() {
        "permissions" => permissions::read(sheet, node)?,
        "hooks" => hooks::read(sheet, node)?,
        "env" => {
            for (name, value) in read_entries(sheet, node, key)? {
                let text = if value.value().is_null() { String::new() } else { value.text() };
                add(sheet, value, &format!("env.{name}"), Setting::env(name.trim(), &text));
            }
        }
        // These are Claude Code's names for its own choice.
        "model" if node.value().as_str().is_some_and(|name| !["default", "opusplan", "best"].contains(&name)) => {
            add(sheet, node, key, Setting::claude_model(&node.text()));
        }
        "apikeyhelper" => {
            let written = model::Written { key_command: Some(node.text()), ..Default::default() };
            add(sheet, node, key, Setting::provider(ANTHROPIC, written));
        }
        "effortlevel" => add(sheet, node, key, Setting::effort(&node.text())),
        "autocompactenabled" if node.value() == false => sheet.add(node.at, Setting::CompactAt(0)),
        "claudemdexcludes" => {
            let patterns = read_strings(sheet, node, key)?;
            sheet.add(node.at, Setting::ExcludeInstructions(patterns));
        }
        "disableallhooks" if node.is_true() => sheet.add(node.at, Setting::NoHooks),
        "disableskillshellexecution" => add_if_enabled(sheet, node, key, Setting::NoSnippets)?,
        "allowmanagedpermissionrulesonly" => add_if_enabled(sheet, node, key, Setting::OnlyManagedRules)?,
        "allowmanagedhooksonly" => add_if_enabled(sheet, node, key, Setting::OnlyManagedHooks)?,
        "availablemodels" => add_model_list(sheet, node, key, ModelLimit::Available)?,
        "deniedmodels" => add_model_list(sheet, node, key, ModelLimit::Denied)?,
        "allowedproviders" => add_model_list(sheet, node, key, ModelLimit::Providers)?,
        "availablemodelsmatch" => match normalize_key(&node.text()).as_str() {
            "exact" => sheet.add(node.at, Setting::ModelLimit(ModelLimit::ExactMatch)),
            "prefix" => {}
            _ => return Err(sheet.invalid(node.at, key, "use \"prefix\" or \"exact\"")),
        },
        "maxeffortlevel" => {
            let level = EFFORTS.into_iter().find(|level| level.eq_ignore_ascii_case(node.text().trim()));
            let level =
                level.ok_or_else(|| sheet.invalid(node.at, key, &format!("use one of {}", EFFORTS.join(", "))))?;
            sheet.add(node.at, Setting::ModelLimit(ModelLimit::MaxEffort(level)));
        }
        "skilloverrides" => read_skill_overrides(sheet, node, key)?,
        "sandbox" => read_sandbox(sheet, node)?,
        "disabledmcpjsonservers" => {
            for name in read_strings(sheet, node, key)? {
                sheet.add(node.at, Setting::ServerLimit(Limit::NotFromProject(name)));
            }
        }
        "deniedmcpservers" => add_server_list(sheet, node, key, Limit::Denied)?,
        "allowedmcpservers" => add_server_list(sheet, node, key, Limit::Only)?,
        "mcpservers" if node.entries().is_some_and(|servers| !servers.is_empty()) => {
            sheet.skip(node.at, key, "servers belong in .mcp.json");
        }
        "ignorepatterns" => {
            for pattern in read_strings(sheet, node, key)? {
                sheet.add_rule(node.at, Ruling::Deny, &format!("Read({pattern})").into())?;
            }
        }
        // With the value that they have, these ask for what happens anyway.
        "$schema"
        | "model"
        | "autocompactenabled"
        | "disableallhooks"
        | "mcpservers"
        | "enforceavailablemodels"
        | "allowmanagedmcpserversonly" => {}
        name if UNENFORCEABLE_KEYS.contains(&name) => {
            if ![json!(false), json!("console"), json!([]), Value::Null].contains(&node.value()) {
                sheet.add(node.at, Setting::Unenforceable(key.into()));
            }
            sheet.unsupported.push(key.into());
        }
        _ => read_unknown_key(sheet, key, node)?,
    }
    Ok(())
}

/// Applies a restriction that is misspelt or belongs in a nested object, or fails if its meaning is not certain.
fn read_unknown_key(sheet: &mut Sheet<'_>, key: &str, node: Node<'_>) -> Result<()> {
    if is_commented_out(key) {
        sheet.unsupported.push(key.into());
    } else if let Some(intended) = find_intended(key, RESTRICTING_KEYS) {
        note_correction(sheet, node, key, intended);
        read_key(sheet, intended, node)?;
    } else if let Some(intended) = permissions::find_restricting_key(key.strip_prefix("permissions.").unwrap_or(key)) {
        // Claude Code has `disableAutoMode` in both places.
        if intended != "disableAutoMode" {
            note_correction(sheet, node, key, &format!("permissions.{intended}"));
        }
        permissions::read_key(sheet, intended, node)?;
    } else if let Some(event) = Event::named(key).filter(|event| event.is_guard()) {
        note_correction(sheet, node, key, &format!("hooks.{event}"));
        hooks::read_event(sheet, event, node)?;
    } else if is_cloud_variable(key) || crate::net::is_proxy_variable(key) {
        return Err(sheet.invalid(node.at, key, "a variable belongs inside \"env\""));
    } else if permissions::holds_restriction(&node.value()) && normalize_key(key) != "automode" {
        return Err(sheet.invalid(node.at, key, "move the rules in it to \"permissions\" at the top level"));
    } else {
        sheet.unsupported.push(key.into());
    }
    Ok(())
}

/// JSON has no comments, so users disable a key with a prefix.
fn is_commented_out(key: &str) -> bool {
    key.starts_with(['_', '/', '#', '$'])
}

fn note_correction(sheet: &mut Sheet<'_>, node: Node<'_>, key: &str, intended: &str) {
    sheet.notices.push(sheet.invalid(node.at, key, &format!("it is taken as {intended}.")).to_string());
}

fn add(sheet: &mut Sheet<'_>, node: Node<'_>, key: &str, setting: Result<Setting, String>) {
    match setting {
        Ok(setting) => sheet.add(node.at, setting),
        Err(why) => sheet.skip(node.at, key, &why),
    }
}

fn read_entries<'a>(sheet: &Sheet<'_>, node: Node<'a>, key: &str) -> Result<Vec<(String, Node<'a>)>> {
    let entries = node.entries().or_else(|| (node.value() == json!([])).then(Vec::new));
    entries.ok_or_else(|| sheet.invalid(node.at, key, "it must be an object"))
}

/// Takes one string as a list of one.
fn read_strings(sheet: &Sheet<'_>, node: Node<'_>, key: &str) -> Result<Vec<String>> {
    let mut strings = Vec::new();
    for item in node.items().unwrap_or_else(|| vec![node]) {
        let Value::String(text) = item.value() else {
            return Err(sheet.invalid(item.at, key, "it must be a list of strings"));
        };
        strings.push(text);
    }
    Ok(strings)
}

/// Also takes a boolean in quotes, and the string "disable" that some of Claude Code's switches use.
fn read_switch(sheet: &Sheet<'_>, node: Node<'_>, key: &str) -> Result<bool> {
    match normalize_key(&node.text()).as_str() {
        "true" | "yes" | "on" | "1" | "disable" | "disabled" => Ok(true),
        "false" | "no" | "off" | "0" | "null" | "" => Ok(false),
        _ => Err(sheet.invalid(node.at, key, "use true or false")),
    }
}

fn add_if_enabled(sheet: &mut Sheet<'_>, node: Node<'_>, key: &str, setting: Setting) -> Result<()> {
    if read_switch(sheet, node, key)? {
        sheet.add(node.at, setting);
    }
    Ok(())
}

fn add_model_list(
    sheet: &mut Sheet<'_>,
    node: Node<'_>,
    key: &str,
    limit: fn(Vec<String>) -> ModelLimit,
) -> Result<()> {
    if !node.value().is_null() {
        let strings = read_strings(sheet, node, key)?;
        let names = strings.iter().flat_map(|list| list.split(',')).map(|name| name.trim().to_owned());
        sheet.add(node.at, Setting::ModelLimit(limit(names.filter(|name| !name.is_empty()).collect())));
    }
    Ok(())
}

/// Takes a string as a server's name.
fn add_server_list(sheet: &mut Sheet<'_>, node: Node<'_>, key: &str, limit: fn(Vec<Value>) -> Limit) -> Result<()> {
    if node.value().is_null() {
        return Ok(());
    }
    let mut entries = Vec::new();
    for item in node.items().unwrap_or_else(|| vec![node]) {
        let entry = item.value();
        if entry.is_string() {
            entries.push(json!({"serverName": entry}));
        } else if entry["serverName"].is_string() || entry["serverUrl"].is_string() || entry["serverCommand"].is_array()
        {
            entries.push(entry);
        } else {
            let fix = "an entry has a string `serverName` or `serverUrl`, or a list `serverCommand`";
            return Err(sheet.invalid(item.at, key, fix));
        }
    }
    sheet.add(node.at, Setting::ServerLimit(limit(entries)));
    Ok(())
}

fn read_skill_overrides(sheet: &mut Sheet<'_>, node: Node<'_>, key: &str) -> Result<()> {
    for (name, value) in read_entries(sheet, node, key)? {
        let access = match normalize_key(&value.text()).as_str() {
            "on" | "true" | "nameonly" => continue,
            "userinvocableonly" => SkillAccess::UserOnly,
            "off" | "false" => SkillAccess::Disabled,
            _ => {
                let fix = "use \"on\", \"name-only\", \"user-invocable-only\" or \"off\"";
                return Err(sheet.invalid(value.at, &format!("{key}.{name}"), fix));
            }
        };
        sheet.add(value.at, Setting::SkillOverride(name, access));
    }
    Ok(())
}

/// Claude Code sandboxes commands in any mode. Here that is a mode, which the settings can require but not choose.
fn read_sandbox(sheet: &mut Sheet<'_>, node: Node<'_>) -> Result<()> {
    let sandbox = node.value();
    let is_set = |value: &Value, expected: bool| crate::text::of_value(value) == expected.to_string();
    if !is_set(&sandbox["enabled"], true) && !is_set(&sandbox, true) {
        return Ok(());
    }
    for (list, tool) in [("denyRead", "Read"), ("denyWrite", "Edit")] {
        let paths = &sandbox["filesystem"][list];
        for path in paths.as_array().map_or(std::slice::from_ref(paths), Vec::as_slice).iter().filter_map(Value::as_str)
        {
            // `allowRead` makes exceptions to `denyRead`, which a deny rule cannot express.
            if tool == "Edit" || sandbox["filesystem"]["allowRead"].is_null() {
                sheet.add_rule(node.at, Ruling::Deny, &format!("{tool}({path})").into())?;
            }
        }
    }
    let forbids_escape = is_set(&sandbox["allowUnsandboxedCommands"], false);
    if forbids_escape {
        sheet.add_rule(node.at, Ruling::Deny, &"Bash(dangerouslyDisableSandbox:true)".into())?;
    }
    if forbids_escape || is_set(&sandbox["failIfUnavailable"], true) {
        sheet.add(node.at, Setting::RequireSandbox);
    } else {
        sheet.skip(node.at, "sandbox", "commands are sandboxed only in sandbox mode (--permission-mode sandbox)");
    }
    Ok(())
}
