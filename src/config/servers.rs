//! Which MCP servers there are, once all files have had their say, and adding and removing one.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::setting::{self, Setting, Sheet};
use super::{Config, json, layers, mcp_file, saved, trust};
use crate::cli::Scope;
use crate::mcp::{Definition, Written};
use crate::paths;
use crate::permissions::{Source, Wildcard};

/// Claude Code keeps much else in `~/.claude.json`.
const MAX_STATE_BYTES: u64 = 256 << 20;
const TABLE: &str = "mcp_servers";

/// Claude Code's ways of switching servers off.
#[derive(Clone, Debug)]
pub enum Limit {
    Off(String),
    /// A server of this name in `.mcp.json`.
    NotFromProject(String),
    /// Entries with a `serverName`, `serverCommand` or `serverUrl`.
    Denied(Vec<Value>),
    Only(Vec<Value>),
}

impl Limit {
    fn bars(&self, server: &Definition) -> bool {
        let Written { command, args, url, .. } = &server.written;
        let words = json!(command.iter().chain(args).collect::<Vec<_>>());
        let has_url = |pattern: &str| url.as_ref().is_some_and(|url| Wildcard::new(pattern).matches(url));
        let matches = |entry: &Value| {
            entry["serverName"] == server.name
                || entry["serverCommand"] == words
                || entry["serverUrl"].as_str().is_some_and(has_url)
        };
        match self {
            Self::Off(name) => *name == server.name,
            Self::NotFromProject(name) => *name == server.name && file_of(server).ends_with(".mcp.json"),
            Self::Denied(entries) => entries.iter().any(matches),
            // Where commands or addresses are listed, a name alone proves nothing.
            Self::Only(entries) => {
                let kind = if url.is_some() { "serverUrl" } else { "serverCommand" };
                let by_kind = entries.iter().any(|entry| entry.get(kind).is_some());
                !entries.iter().any(|entry| matches(entry) && (!by_kind || entry.get(kind).is_some()))
            }
        }
    }
}

fn file_of(server: &Definition) -> &Path {
    if let Source::File { path, .. } = &server.source { path } else { Path::new("") }
}

impl Config {
    /// The winning definition of each name, and what the person should know about the rest.
    /// `~/.claude.json` is read only here: it can be large, and Claude Code rewrites it all the time.
    pub fn mcp_servers(&self) -> (Vec<Definition>, Vec<String>) {
        let (mut limits, mut notices) = (self.server_limits.clone(), Vec::new());
        let [user, local] = self.claude_servers(&mut limits, &mut notices).unwrap_or_else(|error| {
            notices.push(format!("{error:#} Its MCP servers are left out."));
            Default::default()
        });
        let position = |path: &Path| self.layers.iter().position(|layer| layer.path == path).unwrap_or(usize::MAX);
        let personal = position(&self.saved_rules_file());
        let (shared, own): (Vec<_>, Vec<_>) =
            self.servers.iter().cloned().partition(|server| position(file_of(server)) < personal);
        let mut winners: Vec<Definition> = Vec::new();
        for mut server in [user, shared, local, own].concat() {
            if let Some((limit, source)) = limits.iter().find(|(limit, _)| limit.bars(&server)) {
                if matches!(limit, Limit::NotFromProject(_)) {
                    continue;
                }
                (server.written.enabled, server.source) = (Some(false), source.clone());
            }
            let prefix = server.prefix();
            for loser in winners
                .extract_if(.., |known| known.prefix().eq_ignore_ascii_case(&prefix))
                .filter(|loser| loser.name != server.name)
            {
                notices.push(format!(
                    "{}: the MCP server {} is left out: rules could not tell it from {}.",
                    loser.source, loser.name, server.name
                ));
            }
            winners.push(server);
        }
        winners.sort_by(|a, b| a.name.cmp(&b.name));
        (winners, notices)
    }

    /// Its user scope and its local scope.
    fn claude_servers(
        &self,
        limits: &mut Vec<(Limit, Source)>,
        notices: &mut Vec<String>,
    ) -> Result<[Vec<Definition>; 2]> {
        let Some(path) = self.claude_state.as_ref().filter(|_| !self.only_given_servers) else {
            return Ok(Default::default());
        };
        let text = setting::read_text_within(path, MAX_STATE_BYTES)?.unwrap_or_default();
        let mut sheet = Sheet::new(&text, path, self.policy.anchors());
        let entries = json::root(&sheet)?;
        let workspace = self.policy.workspace();
        let projects: Vec<_> =
            paths::repository(workspace).filter(|root| *root != workspace).into_iter().chain([workspace]).collect();
        Ok([None, Some(&projects[..])].map(|projects| {
            mcp_file::read_state(&mut sheet, &entries, projects);
            notices.append(&mut sheet.notices);
            let mut servers = Vec::new();
            for (setting, source) in sheet.settings.drain(..) {
                match setting {
                    Setting::Server(server) => servers.push(*server),
                    Setting::ServerLimit(limit) => limits.push((limit, source)),
                    _ => {}
                }
            }
            servers
        }))
    }

    fn file_for(&self, scope: Scope) -> PathBuf {
        match scope {
            Scope::Local => self.saved_rules_file(),
            Scope::Project => self.policy.workspace().join(".triptych/config.toml"),
            Scope::User => self.config_dir.join("config.toml"),
        }
    }

    /// Returns the file. A project's server is trusted as it is added, since the person has just typed it.
    pub fn add_server(&self, scope: Scope, server: &Definition) -> Result<PathBuf> {
        let (file, name) = (self.file_for(scope), &server.name);
        saved::edit(&file, &if scope == Scope::Local { self.saved_heading() } else { String::new() }, |document| {
            let mut holder = toml_edit::Table::new();
            holder.set_implicit(true);
            let servers = document
                .entry(TABLE)
                .or_insert(holder.into())
                .as_table_like_mut()
                .context("mcp_servers is not a table")?;
            ensure!(
                !servers.contains_key(name),
                "it has a server {name} already; `triptych mcp remove` takes that out"
            );
            servers.insert(
                name,
                Item::from(toml_value(&server.written.to_value()))
                    .into_table()
                    .map_err(|_| anyhow!("it is empty"))?
                    .into(),
            );
            Ok(())
        })?;
        if scope == Scope::Project {
            self.trust_also([trust::claim(&file, &server.claim())])?;
        }
        Ok(file)
    }

    /// Takes it out of the narrowest of the person's files that has it, and returns that file.
    pub fn remove_server(&self, scope: Option<Scope>, name: &str) -> Result<PathBuf> {
        let has_it = |file: &PathBuf| {
            let document = setting::read_text(file).ok().flatten().and_then(|text| text.parse::<DocumentMut>().ok());
            document.is_some_and(|document| document.get(TABLE).is_some_and(|servers| servers.get(name).is_some()))
        };
        let scopes = scope.map_or(vec![Scope::Local, Scope::Project, Scope::User], |scope| vec![scope]);
        let Some(file) = scopes.into_iter().map(|scope| self.file_for(scope)).find(has_it) else {
            match self.mcp_servers().0.iter().find(|server| server.name == name) {
                Some(server) if !layers::is_own_format(file_of(server)) => bail!(
                    "{name} is in {}, and triptych never writes Claude Code's files. Remove it there, or put `enabled = false` under [{TABLE}.{}] in {}.",
                    server.source,
                    toml_edit::Key::new(name),
                    self.file_for(Scope::User).display()
                ),
                Some(server) => bail!("{name} is in {}. Remove it there.", server.source),
                None if let Some(item) =
                    self.withheld.iter().find(|item| item.text.contains(&format!("MCP server {name:?}"))) =>
                {
                    bail!("{name} is in {}, untrusted, so it does not run. Remove it there.", item.source)
                }
                None => bail!("There is no MCP server {name} in your files. `triptych mcp list` shows the servers."),
            }
        };
        saved::edit(&file, "", |document| {
            document.get_mut(TABLE).and_then(Item::as_table_like_mut).and_then(|servers| servers.remove(name));
            Ok(())
        })?;
        Ok(file)
    }
}

fn toml_value(value: &Value) -> toml_edit::Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key, toml_value(field))).collect(),
        Value::Array(items) => items.iter().map(toml_value).collect(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into),
        Value::Bool(flag) => (*flag).into(),
        other => crate::text::of_value(other).into(),
    }
}
