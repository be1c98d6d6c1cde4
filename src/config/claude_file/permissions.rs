//! The `permissions` object of Claude Code's `settings.json`.

use anyhow::Result;
use serde_json::Value;

use super::{add_if_enabled, is_commented_out, note_correction, read_entries};
use crate::config::json::Node;
use crate::config::setting::{Setting, Sheet};
use crate::permissions::{Lock, Rule};
use crate::protocol::Ruling;
use crate::spelling::{find_intended, normalize_key};

const RESTRICTING_KEYS: [&str; 7] = [
    "deny",
    "ask",
    "disableBypassPermissionsMode",
    "disableAutoMode",
    "denyInsteadOfPrompting",
    "blockReadsOutsideWorkingDirectories",
    "blockWritesOutsideWorkingDirectories",
];
/// In the form that `normalize_key` returns.
const DENY_SYNONYMS: [&str; 12] = [
    "denied",
    "denies",
    "denylist",
    "denyrules",
    "deniedtools",
    "disallow",
    "disallowed",
    "disallowedtools",
    "block",
    "blocked",
    "blocklist",
    "blacklist",
];

pub(super) fn read(sheet: &mut Sheet<'_>, node: Node<'_>) -> Result<()> {
    for (key, node) in read_entries(sheet, node, "permissions")? {
        read_key(sheet, &key, node)?;
    }
    Ok(())
}

/// Returns the restricting key that `key` is a spelling of.
pub(super) fn find_restricting_key(key: &str) -> Option<&'static str> {
    find_intended(key, RESTRICTING_KEYS)
        .or_else(|| DENY_SYNONYMS.contains(&normalize_key(key).as_str()).then_some("deny"))
}

pub(super) fn read_key(sheet: &mut Sheet<'_>, key: &str, node: Node<'_>) -> Result<()> {
    let full_key = format!("permissions.{key}");
    if is_commented_out(key) {
        sheet.unsupported.push(full_key);
        return Ok(());
    }
    let name = normalize_key(key);
    if let Ok(ruling) = name.parse::<Ruling>() {
        return read_rules(sheet, ruling, &full_key, node);
    }
    let mut add_lock = |lock| add_if_enabled(sheet, node, &full_key, Setting::Lock(lock));
    match name.as_str() {
        "disablebypasspermissionsmode" => add_lock(Lock::NoBypass)?,
        "denyinsteadofprompting" => add_lock(Lock::NeverAsk)?,
        "blockreadsoutsideworkingdirectories" | "blockfiletoolreadsoutsideworkingdirectories" => {
            add_lock(Lock::ReadsStayInside)?;
        }
        "blockwritesoutsideworkingdirectories" => add_lock(Lock::WritesStayInside)?,
        "disableautomode" => add_if_enabled(sheet, node, &full_key, Setting::NoAutoMode)?,
        "additionaldirectories" => {
            for directory in node.items().into_iter().flatten() {
                sheet.add_dir(directory.at, &directory.text());
            }
        }
        "defaultmode" if node.value().is_null() => {}
        "defaultmode" if node.text() == "auto" => sheet.add(node.at, Setting::AutoMode),
        "defaultmode" => {
            let mode = node.text().parse().map_err(|why: String| sheet.invalid(node.at, &full_key, &why))?;
            sheet.add(node.at, Setting::Mode(mode));
        }
        _ => read_unknown_key(sheet, key, &full_key, node)?,
    }
    Ok(())
}

fn read_rules(sheet: &mut Sheet<'_>, ruling: Ruling, full_key: &str, node: Node<'_>) -> Result<()> {
    let fix = r#"it must be a list, such as ["Bash(git push *)"]"#;
    let Some(rules) = node.items() else {
        if ruling != Ruling::Allow || holds_restriction(&node.value()) {
            return Err(sheet.invalid(node.at, full_key, fix));
        }
        sheet.skip(node.at, full_key, fix);
        return Ok(());
    };
    for rule in rules {
        if ruling == Ruling::Allow && holds_restriction(&rule.value()) {
            return Err(sheet.invalid(rule.at, full_key, "move this list out of \"allow\", into \"permissions\""));
        }
        sheet.add_rule(rule.at, ruling, &rule.value())?;
    }
    Ok(())
}

fn read_unknown_key(sheet: &mut Sheet<'_>, key: &str, full_key: &str, node: Node<'_>) -> Result<()> {
    let value = node.value();
    let names_tool = Rule::is_known_tool(key.split('(').next().unwrap_or(key));
    let ruling = if value == false { Some(Ruling::Deny) } else { node.text().parse().ok() };
    let is_allow_list = normalize_key(key).starts_with("allow") || find_intended(key, ["allow"]).is_some();
    if let Some(ruling) = ruling.filter(|ruling| names_tool && *ruling != Ruling::Allow) {
        // Other agents' format: `"bash": "ask"`.
        note_correction(sheet, node, full_key, &format!("a rule in permissions.{}", ruling.name()));
        sheet.add_rule(node.at, ruling, &key.into())?;
    } else if let Some(intended) = find_restricting_key(key).or_else(|| find_intended(key, ["defaultMode"])) {
        note_correction(sheet, node, full_key, &format!("permissions.{intended}"));
        read_key(sheet, intended, node)?;
    } else if holds_restriction(&value) || (holds_rules(&value) && !is_allow_list) {
        let fix = r#"rules belong directly in the lists "allow", "ask" and "deny", as in "deny": ["Bash(git push *)"]"#;
        return Err(sheet.invalid(node.at, full_key, fix));
    } else if let Some(intended) = find_intended(key, super::RESTRICTING_KEYS) {
        // A closing brace too late puts the following top-level keys here.
        note_correction(sheet, node, full_key, intended);
        super::read_key(sheet, intended, node)?;
    } else if names_tool {
        sheet.skip(node.at, full_key, "a tool's name belongs in the list allow, ask or deny");
    } else if value != false {
        sheet.unsupported.push(full_key.into());
    }
    Ok(())
}

fn holds_rules(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_rules),
        Value::String(text) => Rule::is_known_tool(text.split('(').next().unwrap_or(text)),
        _ => false,
    }
}

/// Whether `value` has, at any depth, a deny or ask list with rules, or a command pattern that maps to "deny".
pub(super) fn holds_restriction(value: &Value) -> bool {
    let Value::Object(fields) = value else { return false };
    fields.iter().filter(|(key, _)| !is_commented_out(key)).any(|(key, field)| {
        let maps_pattern = key.contains('*') && (field == "deny" || field == "ask");
        maps_pattern || (find_restricting_key(key).is_some() && holds_rules(field)) || holds_restriction(field)
    })
}
