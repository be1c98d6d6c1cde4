//! The `hooks` object of Claude Code's `settings.json`. A malformed guard is an error. Any other malformed hook is
//! skipped and reported.

use anyhow::Result;
use serde_json::{Map, Value};

use super::{is_commented_out, note_correction};
use crate::config::json::Node;
use crate::config::setting::Sheet;
use crate::hooks::{Event, Written};
use crate::spelling::{find_intended, normalize_key};

/// Keys of a hook that change nothing about it.
const REMARKS: [&str; 3] = ["matcher", "description", "statusMessage"];

pub(super) fn read(sheet: &mut Sheet<'_>, node: Node<'_>) -> Result<()> {
    let Some(events) = node.entries() else {
        let fix = r#"it must be an object, such as {"PreToolUse": [{"hooks": [{"command": "…"}]}]}"#;
        if Event::is_guard_mentioned(&node.text()) {
            return Err(sheet.invalid(node.at, "hooks", fix));
        }
        sheet.skip(node.at, "hooks", fix);
        return Ok(());
    };
    let event_names = Event::ALL.map(|event| event.to_string());
    for (name, groups) in events {
        let key = format!("hooks.{name}");
        let intended = find_intended(&name, event_names.iter().map(String::as_str)).and_then(Event::named);
        match intended.filter(|_| !is_commented_out(&name)) {
            Some(event) => {
                if Event::named(&name).is_none() {
                    note_correction(sheet, groups, &key, &format!("hooks.{event}"));
                }
                read_event(sheet, event, groups)?;
            }
            None if ["pretool", "beforetool"].iter().any(|start| normalize_key(&name).starts_with(start))
                && !is_commented_out(&name) =>
            {
                return Err(sheet.invalid(groups.at, &key, "the event before a tool call is named PreToolUse"));
            }
            None if ["hooks", "permissions"].contains(&name.as_str()) => {
                return Err(sheet.invalid(groups.at, &key, "it belongs at the top level"));
            }
            // `doctor` names the events that are not fired here.
            None => sheet.unsupported.push(key),
        }
    }
    Ok(())
}

pub(super) fn read_event(sheet: &mut Sheet<'_>, event: Event, groups: Node<'_>) -> Result<()> {
    let key = format!("hooks.{event}");
    for group in groups.items().unwrap_or_else(|| vec![groups]) {
        let matchers = find_values(group, "matcher");
        let lists = find_values(group, "hooks");
        let mut handlers: Vec<_> = lists.iter().flat_map(|list| list.items().unwrap_or_else(|| vec![*list])).collect();
        // Guides spread groups that are their own handler.
        if lists.is_empty() {
            handlers.push(group);
        }
        for handler in handlers {
            let is_foreign = |name: &String| !Written::KEYS.iter().chain(&REMARKS).any(|known| known == name);
            let foreign = handler.entries().into_iter().flatten().map(|(name, _)| name).filter(is_foreign);
            sheet.unsupported.extend(foreign.map(|name| format!("{key}.{name}")));
            let written = parse_handler(handler, &matchers);
            let is_command = written.as_ref().map_or(true, |written| written.unsupported_type().is_none());
            let is_guard = event.is_guard() || handler.text().contains("updatedToolOutput");
            match written.and_then(|written| sheet.add_hook(handler.at, event, written)) {
                Err(why) if is_guard && is_command => return Err(sheet.invalid(handler.at, &key, &why)),
                Err(why) => sheet.skip(handler.at, &key, &why),
                Ok(()) => {}
            }
        }
    }
    Ok(())
}

/// Returns each value of `key` in the object `node`, since a key may occur twice.
fn find_values<'a>(node: Node<'a>, key: &str) -> Vec<Node<'a>> {
    node.entries()
        .into_iter()
        .flatten()
        .filter(|(name, _)| normalize_key(name) == key)
        .map(|(_, value)| value)
        .collect()
}

fn parse_handler(handler: Node<'_>, matchers: &[Node<'_>]) -> Result<Written, String> {
    let entries = handler.entries().ok_or(r#"a hook must be an object such as {"command": "…"}"#)?;
    let mut fields = Map::new();
    for (name, node) in entries {
        let Some(key) = Written::KEYS.iter().find(|key| normalize_key(key) == normalize_key(&name)) else { continue };
        let value = match *key {
            "timeout" | "async" => serde_json::from_str(&node.text()).unwrap_or_else(|_| node.value()),
            _ => node.value(),
        };
        if !is_commented_out(&name) && fields.insert((*key).into(), value.clone()).is_some_and(|first| first != value) {
            return Err(format!("`{key}` is given twice; write one hook for each"));
        }
    }
    let mut alternatives = Vec::new();
    for matcher in matchers.iter().flat_map(|matcher| matcher.items().unwrap_or_else(|| vec![*matcher])) {
        let Value::String(text) = matcher.value() else {
            return Err(r#"its matcher must be a string, such as "Edit|Write""#.into());
        };
        alternatives.push(text);
    }
    if !alternatives.is_empty() {
        fields.insert("matcher".into(), alternatives.join("|").into());
    }
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| error.to_string())
}
