//! The settings files: which there are, and what a project's may say before it is trusted.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::model_limits::{ModelLimit, is_cloud_variable, is_truthy};
use super::setting::{self, Setting, Sheet};
use super::{Config, claude_file, mcp_file, toml_file, trust};
use crate::cli::Options;
use crate::knowledge::Places;
use crate::permissions::{Anchors, Source};
use crate::protocol::{Ruling, Withheld};

const MANAGED_DIR: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    User,
    Project,
    Organisation,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub path: PathBuf,
    pub owner: Owner,
    /// What its relative paths start from.
    base: PathBuf,
    /// What its paths with one leading slash start from.
    root: PathBuf,
    /// What the command line gave. A file is read once, since the model may be able to write it.
    inline: Option<String>,
    /// Whether it is a list of MCP servers and nothing else.
    lists_servers: bool,
}

/// All that the files say, weakest first.
#[derive(Default)]
pub struct Loaded {
    pub settings: Vec<(Setting, Source)>,
    pub withheld: Vec<Withheld>,
    /// The hashes of all that needs trust, whether it has it or not.
    pub claims: Vec<String>,
    pub notices: Vec<String>,
    pub unsupported: Vec<String>,
    pub overruled: Overruled,
}

/// What only the organisation's settings may add.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overruled {
    pub hooks: bool,
    pub allow_rules: bool,
}

/// Tells whether a file has changed: its inode, size and time of last change.
pub type Stamp = Option<(u64, u64, i64, i64)>;

impl Config {
    pub(super) fn claude_dir(&self) -> Option<PathBuf> {
        Some(self.policy.workspace().join(std::env::var_os("CLAUDE_CONFIG_DIR").filter(|dir| !dir.is_empty())?))
    }

    pub(super) fn own_places(&self) -> Places {
        Places {
            claude: self.claude_dir().unwrap_or_else(|| self.policy.home().join(".claude")),
            managed: MANAGED_DIR.into(),
        }
    }

    /// Weakest first.
    pub(super) fn find_layers(&self, flags: &Options) -> Result<Vec<Layer>> {
        let (workspace, home) = (self.policy.workspace(), self.policy.home());
        let layer = |path: PathBuf, owner, base: &Path, root: &Path| Layer {
            path,
            owner,
            base: base.into(),
            root: root.into(),
            inline: None,
            lists_servers: false,
        };
        let claude = self.own_places().claude;
        let mut layers = vec![
            layer(claude.join("settings.json"), Owner::User, workspace, &claude),
            layer(self.settings_file(), Owner::User, workspace, workspace),
        ];
        // A repository's deny rules hold also when the program is started in one of its folders.
        let repository = crate::paths::repository(workspace).filter(|dir| *dir != workspace && *dir != home);
        let root = repository.unwrap_or(workspace);
        layers.extend(
            main_checkout(root).map(|main| layer(main.join(".claude/settings.local.json"), Owner::Project, root, root)),
        );
        for dir in repository.into_iter().chain([workspace]) {
            layers.push(Layer { lists_servers: true, ..layer(dir.join(".mcp.json"), Owner::Project, dir, dir) });
            let files = [".claude/settings.json", ".claude/settings.local.json", ".triptych/config.toml"]
                .map(|name| dir.join(name));
            let own = files.into_iter().filter(|file| *file != crate::paths::resolve(&claude).join("settings.json"));
            layers.extend(own.map(|file| layer(file, Owner::Project, dir, dir)));
        }
        layers.push(layer(self.saved_rules_file(), Owner::User, workspace, workspace));
        let given = flags.settings.iter().map(|value| ("--settings", value));
        for (flag, value) in given.chain(flags.mcp_config.iter().map(|value| ("--mcp-config", value))) {
            let (path, text) = if value.trim_start().starts_with('{') {
                (flag.into(), value.clone())
            } else {
                let file = workspace.join(value);
                let text = setting::read_text(&file)?
                    .with_context(|| format!("{flag}: cannot read {}: there is no such file", file.display()))?;
                (file, text)
            };
            let root = path.parent().filter(|dir| dir.is_absolute()).unwrap_or(workspace).to_owned();
            layers.push(Layer {
                inline: Some(text),
                lists_servers: flag == "--mcp-config",
                ..layer(path, Owner::User, workspace, &root)
            });
        }
        let managed = Path::new(MANAGED_DIR);
        let mut parts: Vec<_> = managed
            .join("managed-settings.d")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        parts.retain(|part| part.extension().is_some_and(|extension| extension == "json"));
        parts.sort();
        let files = std::iter::once(managed.join("managed-settings.json")).chain(parts);
        layers.extend(files.map(|file| layer(file, Owner::Organisation, workspace, workspace)));
        Ok(layers)
    }

    pub(super) fn is_project_source(&self, source: &Source) -> bool {
        let Source::File { path, .. } = source else { return false };
        self.layers.iter().any(|layer| layer.path == *path && layer.owner == Owner::Project)
    }

    pub(super) fn current_stamps(&self) -> Vec<Stamp> {
        let stamp =
            |path: &Path| path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let files = self.layers.iter().map(|layer| layer.path.as_path()).chain([self.trust_file.as_path()]);
        files.map(stamp).collect()
    }

    pub(super) fn read_layers(&self) -> Result<Loaded> {
        let (mut loaded, mut owned) = (Loaded::default(), Vec::new());
        let mut trusted = trust::read(&self.trust_file)?;
        trusted.extend(self.trusted_for_run.iter().cloned());
        let contents: Vec<_> = self.layers.iter().map(|layer| (layer, self.read_layer(layer))).collect();
        let user_limits_models = contents.iter().any(|(layer, content)| {
            let mut settings = content.iter().flat_map(|content| &content.settings);
            layer.owner == Owner::User && settings.any(|(setting, _)| lists_available_models(setting))
        });
        for (layer, content) in contents {
            let Loaded { settings, mut notices, unsupported, .. } = match content {
                // Such a file holds no guards, so nothing is at stake but its own servers.
                Err(error) if layer.lists_servers && layer.inline.is_none() => {
                    Loaded { notices: vec![format!("{error:#} Its MCP servers are left out.")], ..Loaded::default() }
                }
                read => read?,
            };
            loaded.notices.append(&mut notices);
            loaded.unsupported.extend(
                (!unsupported.is_empty())
                    .then(|| format!("Not supported in {}: {}", layer.path.display(), unsupported.join(", "))),
            );
            for (setting, source) in settings {
                if matches!(setting, Setting::Server(_))
                    && self.only_given_servers
                    && !(layer.lists_servers && layer.inline.is_some())
                {
                    continue;
                }
                if layer.owner != Owner::Organisation
                    && matches!(
                        setting,
                        Setting::OnlyManagedRules | Setting::OnlyManagedHooks | Setting::Unenforceable(_)
                    )
                {
                    continue;
                }
                if let Some(what) = setting.users_alone().filter(|_| layer.owner == Owner::Project) {
                    loaded.notices.push(format!("{source}: only your own settings may set {what}; it is ignored."));
                    continue;
                }
                // Turning a cloud on only restricts, so it needs no trust. Turning it off does.
                let cloud = match &setting {
                    Setting::Env(name, value) if is_cloud_variable(name) => Some((name.clone(), is_truthy(value))),
                    _ => None,
                };
                if let Some((name, true)) = &cloud {
                    owned.push((Setting::Cloud(name.clone(), true), source.clone(), layer.owner));
                }
                let effect = match &setting {
                    // Lists add up, so a project's list widens the user's.
                    Setting::ModelLimit(ModelLimit::Available(names)) if user_limits_models => {
                        Some(format!("make the models {} available", names.join(", ")))
                    }
                    _ => setting.needs_trust(),
                };
                if let Some(text) = effect.filter(|_| layer.owner == Owner::Project) {
                    let claim = loaded.claims.push_mut(trust::claim(&layer.path, &text));
                    if !trusted.contains(claim) {
                        loaded.withheld.push(Withheld { source: self.policy.cite(&source), text });
                        continue;
                    }
                }
                if let Some((name, false)) = cloud {
                    owned.push((Setting::Cloud(name, false), source.clone(), layer.owner));
                }
                owned.push((setting, source, layer.owner));
            }
        }
        // What can run something comes before the long lists of allow rules.
        loaded.withheld.sort_by_key(|item| {
            (item.text.starts_with("allow "), !item.text.starts_with("on ") && !item.text.starts_with("run "))
        });
        owned.extend(self.is_bare.then_some((Setting::NoHooks, Source::Named("--bare"), Owner::User)));
        (loaded.settings, loaded.overruled) = without_the_overruled(owned);
        Ok(loaded)
    }

    fn read_layer(&self, layer: &Layer) -> Result<Loaded> {
        let Some(text) = layer.inline.clone().map_or_else(|| setting::read_text(&layer.path), |text| Ok(Some(text)))?
        else {
            return Ok(Default::default());
        };
        let anchors = Anchors { workspace: &layer.base, home: self.policy.home(), root: &layer.root };
        let mut sheet = Sheet::new(&text, &layer.path, anchors);
        match (is_own_format(&layer.path), layer.lists_servers) {
            (true, _) => toml_file::read(&mut sheet)?,
            (false, true) => mcp_file::read(&mut sheet)?,
            (false, false) => claude_file::read(&mut sheet)?,
        }
        Ok(Loaded {
            settings: sheet.settings,
            notices: sheet.notices,
            unsupported: sheet.unsupported,
            ..Loaded::default()
        })
    }
}

/// Where a git worktree keeps the settings that are not committed.
fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let pointer = setting::read_text(&worktree.join(".git")).ok()??;
    let own = crate::paths::resolve(&worktree.join(pointer.strip_prefix("gitdir:")?.trim()));
    own.parent().filter(|dir| dir.ends_with(".git/worktrees"))?.ancestors().nth(2).map(Into::into)
}

fn lists_available_models(setting: &Setting) -> bool {
    matches!(setting, Setting::ModelLimit(ModelLimit::Available(_)))
}

/// Applies the switches that take other settings away.
fn without_the_overruled(all: Vec<(Setting, Source, Owner)>) -> (Vec<(Setting, Source)>, Overruled) {
    let said = |wanted: fn(&Setting) -> bool| {
        all.iter().filter(|(setting, ..)| wanted(setting)).map(|(.., owner)| *owner).collect::<Vec<_>>()
    };
    let no_hooks = said(|setting| matches!(setting, Setting::NoHooks));
    let only_managed_hooks =
        !no_hooks.is_empty() || !said(|setting| matches!(setting, Setting::OnlyManagedHooks)).is_empty();
    let only_managed_rules = !said(|setting| matches!(setting, Setting::OnlyManagedRules)).is_empty();
    let only_managed_models = said(lists_available_models).contains(&Owner::Organisation);
    let stays = |(setting, _, owner): &(Setting, Source, Owner)| match (setting, *owner == Owner::Organisation) {
        (Setting::Hook(_), true) => !no_hooks.contains(&Owner::Organisation),
        (Setting::Hook(_), false) => !only_managed_hooks,
        (Setting::Rule(rule), false) => rule.ruling != Ruling::Allow || !only_managed_rules,
        (_, false) if lists_available_models(setting) => !only_managed_models,
        _ => true,
    };
    let settings = all.into_iter().filter(stays).map(|(setting, source, _)| (setting, source)).collect();
    (settings, Overruled { hooks: only_managed_hooks, allow_rules: only_managed_rules })
}

/// Any other file is taken for Claude Code's JSON.
pub fn is_own_format(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn managed_settings_overrule_model_lists_and_can_stop_the_start() {
        let load = |owner, text: &str| {
            let mut config = Config::apart(Path::new("/nowhere"), Path::new("/nowhere/own")).unwrap();
            let layer = config.layers[0].clone();
            config.layers = [(Owner::User, r#"{"availableModels": ["opus"]}"#), (owner, text)]
                .map(|(owner, text)| Layer {
                    path: "/a.json".into(),
                    owner,
                    inline: Some(text.into()),
                    ..layer.clone()
                })
                .into();
            for (setting, source) in config.read_and_guard().unwrap() {
                config.apply(setting, source);
            }
            config.check_start().map_err(|error| error.to_string())
        };
        for (text, cause) in [
            (r#"{"availableModels": ["sonnet"]}"#, "not in availableModels"),
            (r#"{"forceLoginMethod": "claudeai"}"#, "cannot enforce"),
        ] {
            assert_eq!(load(Owner::User, text), Ok(()));
            assert!(load(Owner::Organisation, text).unwrap_err().contains(cause));
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let settings = r#"{"permissions": {"allow": ["Bash(git *)", "Edit(//a/**/{b,c})", "WebFetch(domain:*.a.b:1)"], "deny": ["Read(!~/x)", "Agent(model:a*)"]},
 "env": {"A": 1}, "hooks": {"Stop": [{"matcher": "a|(b)", "hooks": [{"command": "c", "timeout": 1e3, "if": "Bash(a)"}]}]},
 "mcpServers": {"s": {"url": "${A:-http://a}", "timeout": 5000, "headers": {"a": "b"}}}}"#;
        let config = Config::new(Path::new("/nowhere")).unwrap();
        crate::fuzz::texts(&[settings, include_str!("../../config.example.toml")], |text| {
            for read in [claude_file::read, mcp_file::read, toml_file::read] {
                let mut sheet = Sheet::new(text, Path::new("/file"), config.policy.anchors());
                assert!(read(&mut sheet).err().is_none_or(|error| format!("{error:#}").contains("/file")));
            }
        });
    }
}
