//! Adding and removing rules in the user's files. Claude Code's files are never written.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use toml_edit::{Array, DocumentMut, Item, Value};

use super::{Config, layers, setting};
use crate::permissions::{Rule, Source};
use crate::protocol::{RuleLine, Ruling, Theme};
use crate::store;

/// Changes a file that other instances and the person's editor may change too: lock, read again, replace whole.
pub fn update(path: &Path, change: impl FnOnce(String) -> Result<String>) -> Result<()> {
    let path = crate::paths::resolve(path);
    let dir = path.parent().context("it has no folder")?;
    store::create_private_dir(dir)?;
    let lock = std::fs::File::open(dir)?;
    lock.lock()?;
    let mut replacement = tempfile::NamedTempFile::new_in(dir)?;
    replacement.write_all(change(setting::read_text(&path)?.unwrap_or_default())?.as_bytes())?;
    if let Ok(old) = path.metadata() {
        replacement.as_file().set_permissions(old.permissions())?;
    }
    replacement.as_file().sync_all()?;
    replacement.persist(&path)?;
    Ok(())
}

/// Keeps the file's comments and line endings. `fresh` is the text to start from if the file is new.
pub(super) fn edit(path: &Path, fresh: &str, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    let edit = |text: String| {
        let mut document: DocumentMut = if text.is_empty() { fresh } else { &text }.parse()?;
        change(&mut document)?;
        let edited = document.to_string();
        Ok(if text.contains("\r\n") { edited.replace("\r\n", "\n").replace('\n', "\r\n") } else { edited })
    };
    update(path, edit).with_context(|| format!("Cannot change {}", path.display()))
}

fn edit_rules(path: &Path, ruling: Ruling, fresh: &str, change: impl FnOnce(&mut Array)) -> Result<()> {
    edit(path, fresh, |document| {
        let permissions = document.entry("permissions").or_insert_with(toml_edit::table).as_table_like_mut();
        let rules =
            permissions.and_then(|table| table.entry(ruling.name()).or_insert(Item::from(Array::new())).as_array_mut());
        change(rules.with_context(|| format!("permissions.{} is not a list", ruling.name()))?);
        Ok(())
    })
}

/// Removes the rule `line`. An entry that also holds other rules keeps those.
fn remove_from_entries(entries: &mut Array, line: &RuleLine) {
    let expand = |entry: &str| Rule::expand_entry(entry, line.ruling).map(|(rules, _)| rules).unwrap_or_default();
    let mut other_rules = Vec::new();
    entries.retain(|entry| {
        if let Some(table) = entry.as_inline_table() {
            let field = |key| table.get(key).and_then(Value::as_str).unwrap_or_default();
            return !matches!(&expand(field("tool"))[..], [tool] if Rule::regex_text(tool, field("pattern")) == line.text);
        }
        let rules = expand(entry.as_str().unwrap_or_default());
        let holds_rule = rules.contains(&line.text);
        other_rules.extend(rules.into_iter().filter(|rule| holds_rule && *rule != line.text));
        !holds_rule
    });
    entries.extend(other_rules);
}

impl Config {
    /// Where `p` and `/permissions` put this project's rules, and `mcp add` its servers.
    pub fn saved_rules_file(&self) -> PathBuf {
        self.config_dir.join("projects").join(store::project_name(self.policy.workspace()) + ".toml")
    }

    pub(super) fn saved_heading(&self) -> String {
        format!(
            "# Your settings for {:?}. Format 1: the same as config.toml.\n[permissions]\n",
            self.policy.workspace()
        )
    }

    pub(crate) fn store_theme(&self, theme: Theme) -> Result<()> {
        edit(&self.settings_file(), "", |document| {
            let screen = document.entry("screen").or_insert_with(toml_edit::table).as_table_like_mut();
            screen.context("screen is not a table")?.insert("theme", toml_edit::value(theme.name()));
            Ok(())
        })
    }

    /// Saves all of the rules or, if one is invalid, none.
    pub fn save_rules(&mut self, ruling: Ruling, entries: &[String]) -> Result<()> {
        let mut rules = Vec::new();
        for entry in entries {
            rules.extend(Rule::expand_entry(entry, ruling).map_err(|why| anyhow!(why))?.0);
        }
        for rule in &rules {
            Rule::parse(rule, ruling, Source::Session, &self.policy.anchors()).map_err(|why| anyhow!(why))?;
        }
        ensure!(!self.layers.is_empty(), "This agent was set up without settings files, so it cannot save rules.");
        edit_rules(&self.saved_rules_file(), ruling, &self.saved_heading(), |saved| {
            for rule in rules.iter().map(|rule| rule.trim()) {
                if saved.iter().all(|known| known.as_str() != Some(rule)) {
                    // A comment after the last rule belongs to the array's end, and stays on that rule's line.
                    let comment = saved.trailing().as_str().unwrap_or_default().trim_end().to_owned();
                    saved.push_formatted(Value::from(rule).decorated(format!("{comment}\n  "), ""));
                    saved.set_trailing("\n");
                    saved.set_trailing_comma(true);
                }
            }
        })?;
        self.reload()
    }

    pub fn remove_rule(&mut self, line: &RuleLine) -> Result<()> {
        let at = self
            .policy
            .rules
            .iter()
            .position(|rule| self.rule_line(rule) == *line)
            .context("That rule is gone already.")?;
        match self.policy.rules[at].source.clone() {
            Source::File { path, .. } if line.removable => {
                edit_rules(&path, line.ruling, "", |entries| remove_from_entries(entries, line))?;
                self.reload()
            }
            Source::File { .. } => {
                bail!("triptych never writes Claude Code's files. Remove the rule at {}.", line.source)
            }
            _ => {
                self.policy.rules.remove(at);
                Ok(())
            }
        }
    }

    /// Strictest first.
    pub fn rule_lines(&self) -> Vec<RuleLine> {
        let mut lines: Vec<_> = self.policy.rules.iter().map(|rule| self.rule_line(rule)).collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.ruling));
        lines
    }

    fn rule_line(&self, rule: &Rule) -> RuleLine {
        let removable = !matches!(&rule.source, Source::File { path, .. } if !layers::is_own_format(path));
        RuleLine { ruling: rule.ruling, text: rule.text().into(), source: self.policy.cite(&rule.source), removable }
    }
}
