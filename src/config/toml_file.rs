//! `config.toml`, which `config.example.toml` documents. Any error names the file, the line and the key.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use toml::Spanned;

use super::setting::{Setting, Sheet};
use crate::hooks::{Event, Written};
use crate::model::Model;
use crate::permissions::Danger;
use crate::protocol::{Mode, Notify, Ruling, Theme};
use crate::{paths, text};

type Key<T> = Option<Spanned<T>>;
type List<T> = Vec<Spanned<T>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    model: Key<String>,
    effort: Key<String>,
    history: History,
    undo: Undo,
    screen: Screen,
    keys: BTreeMap<String, BTreeMap<String, Spanned<Keys>>>,
    permissions: Permissions,
    hooks: BTreeMap<Spanned<String>, List<Written>>,
    env: BTreeMap<String, Spanned<String>>,
    mcp_servers: BTreeMap<Spanned<String>, crate::mcp::Written>,
    providers: BTreeMap<Spanned<String>, crate::model::Written>,
    network: Network,
    models: BTreeMap<Spanned<String>, Model>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct History {
    compact_at_percent: Key<u8>,
    max_output_mib: Key<NonZeroU32>,
    max_total_mib: Key<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Screen {
    theme: Key<Theme>,
    mouse: Key<bool>,
    notify: Key<Notify>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a key, or a list of keys")]
enum Keys {
    One(String),
    Several(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Undo {
    max_file_mib: Key<NonZeroU32>,
    max_files: Key<u32>,
    max_tree_mib: Key<NonZeroU32>,
    max_store_mib: Key<NonZeroU32>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Permissions {
    mode: Key<Mode>,
    allow: List<serde_json::Value>,
    ask: List<serde_json::Value>,
    deny: List<serde_json::Value>,
    lift: List<Danger>,
    additional_directories: List<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Network {
    ca_file: Key<String>,
    first_byte_timeout_secs: Key<NonZeroU32>,
    idle_timeout_secs: Key<NonZeroU32>,
    max_retries: Key<u8>,
}

fn parse(sheet: &Sheet<'_>) -> Result<File> {
    let start = |error: &toml::de::Error| error.span().map_or(0, |span| span.start.min(sheet.text.trim_end().len()));
    let document = toml::Deserializer::parse(sheet.text).map_err(|error| {
        // The line names its key. Its value could be a secret.
        let written = sheet.text.lines().nth(sheet.line(start(&error)) - 1).and_then(|line| line.split('=').next());
        sheet.invalid(start(&error), &text::one_line(written.unwrap_or_default(), 60), error.message())
    })?;
    serde_path_to_error::deserialize(document).map_err(|error| {
        let key = error.path().to_string().replace(".$__serde_spanned_private_value", "").replace(".?", ".NAME");
        sheet.invalid(start(error.inner()), &key, error.inner().message())
    })
}

fn add<T>(
    sheet: &mut Sheet<'_>,
    key: &str,
    values: impl IntoIterator<Item = Spanned<T>>,
    make: impl Fn(T) -> Result<Setting, String>,
) -> Result<()> {
    for value in values {
        let at = value.span().start;
        sheet.add(at, make(value.into_inner()).map_err(|why| sheet.invalid(at, key, &why))?);
    }
    Ok(())
}

pub fn read(sheet: &mut Sheet<'_>) -> Result<()> {
    let File {
        model,
        effort,
        history,
        undo,
        screen,
        keys,
        permissions,
        hooks,
        env,
        mcp_servers,
        providers,
        network,
        models,
    } = parse(sheet)?;
    add(sheet, "model", model, |name| Setting::model(&name))?;
    add(sheet, "effort", effort, |name| Setting::effort(&name))?;
    for (id, model) in models {
        sheet.add(id.span().start, Setting::Catalogue(id.into_inner(), model));
    }
    for (name, value) in env {
        add(sheet, &format!("env.{name}"), [value], |value| Setting::env(&name, &value))?;
    }

    let History { compact_at_percent, max_output_mib, max_total_mib } = history;
    let bytes = |mib: NonZeroU32| u64::from(mib.get()) << 20;
    add(sheet, "history.compact_at_percent", compact_at_percent, |percent| match percent {
        0 | 10..=100 => Ok(Setting::CompactAt(percent)),
        _ => Err("use 10 to 100, or 0 for never".into()),
    })?;
    add(sheet, "history.max_output_mib", max_output_mib, |mib| Ok(Setting::MaxOutputBytes(bytes(mib))))?;
    add(sheet, "history.max_total_mib", max_total_mib, |mib| Ok(Setting::MaxTotalBytes(bytes(mib))))?;

    let Screen { theme, mouse, notify } = screen;
    add(sheet, "screen.theme", theme, |theme| Ok(Setting::Theme(theme)))?;
    add(sheet, "screen.mouse", mouse, |is_on| Ok(Setting::Mouse(is_on)))?;
    add(sheet, "screen.notify", notify, |notify| Ok(Setting::Notify(notify)))?;
    for (scope, table) in keys {
        for (usual, keys) in table {
            let at = keys.span().start;
            let keys = match keys.into_inner() {
                Keys::One(key) => vec![key],
                Keys::Several(keys) => keys,
            };
            sheet.add(at, Setting::Keys { scope: scope.clone(), usual, keys });
        }
    }

    let Undo { max_file_mib, max_files, max_tree_mib, max_store_mib } = undo;
    add(sheet, "undo.max_file_mib", max_file_mib, |mib| match mib.get() {
        ..=256 => Ok(Setting::UndoFileBytes(bytes(mib))),
        _ => Err("use 1 to 256".into()),
    })?;
    add(sheet, "undo.max_files", max_files, |count| Ok(Setting::UndoFiles(count as usize)))?;
    add(sheet, "undo.max_tree_mib", max_tree_mib, |mib| Ok(Setting::UndoTreeBytes(bytes(mib))))?;
    add(sheet, "undo.max_store_mib", max_store_mib, |mib| Ok(Setting::UndoStoreBytes(bytes(mib))))?;

    let Permissions { mode, allow, ask, deny, lift, additional_directories } = permissions;
    add(sheet, "permissions.mode", mode, |mode| Ok(Setting::Mode(mode)))?;
    add(sheet, "permissions.lift", lift, |danger| Ok(Setting::Lift(danger)))?;
    additional_directories.iter().for_each(|dir| sheet.add_dir(dir.span().start, dir.get_ref()));
    for (ruling, rules) in [(Ruling::Allow, allow), (Ruling::Ask, ask), (Ruling::Deny, deny)] {
        rules.iter().try_for_each(|rule| sheet.add_rule(rule.span().start, ruling, rule.get_ref()))?;
    }

    for (name, list) in hooks {
        let key = format!("hooks.{name}");
        let unknown = || format!("use one of {}", Event::ALL.map(|event| event.to_string()).join(", "));
        let event = Event::named(name.get_ref()).ok_or_else(|| sheet.invalid(name.span().start, &key, &unknown()))?;
        for hook in list {
            let at = hook.span().start;
            sheet.add_hook(at, event, hook.into_inner()).map_err(|why| sheet.invalid(at, &key, &why))?;
        }
    }

    for (name, written) in mcp_servers {
        let (at, name) = (name.span().start, name.into_inner());
        sheet.add_server(at, &name, written).map_err(|why| sheet.invalid(at, &format!("mcp_servers.{name}"), &why))?;
    }

    for (name, written) in providers {
        let (at, name) = (name.span().start, name.into_inner());
        sheet.add(
            at,
            Setting::provider(&name, written).map_err(|why| sheet.invalid(at, &format!("providers.{name}"), &why))?,
        );
    }

    let Network { ca_file, first_byte_timeout_secs, idle_timeout_secs, max_retries } = network;
    let (beside, home) = (sheet.path.parent().unwrap_or(sheet.path), sheet.anchors.home);
    let seconds = |secs: NonZeroU32| Duration::from_secs(secs.get().into());
    add(sheet, "network.ca_file", ca_file, |file| Ok(Setting::CaFile(paths::absolute(&file, beside, home))))?;
    add(sheet, "network.first_byte_timeout_secs", first_byte_timeout_secs, |secs| {
        Ok(Setting::FirstByteTimeout(seconds(secs)))
    })?;
    add(sheet, "network.idle_timeout_secs", idle_timeout_secs, |secs| Ok(Setting::IdleTimeout(seconds(secs))))?;
    add(sheet, "network.max_retries", max_retries, |count| Ok(Setting::MaxRetries(count.into())))
}
