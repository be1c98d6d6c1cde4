//! Defaults, settings files, the environment and flags become one validated `Config`, in that order.

mod claude_file;
mod environment;
mod grants;
mod json;
mod layers;
mod mcp_file;
mod model_limits;
mod models;
mod saved;
mod servers;
mod setting;
mod toml_file;
mod trust;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

pub(crate) use grants::Grants;
pub(crate) use mcp_file::written as server_from_json;
pub(crate) use saved::update as update_file;
pub(crate) use setting::SkillAccess;

use self::layers::{Layer, Loaded, Overruled, Stamp};
use self::model_limits::{CLOUD_VARIABLES, ModelLimits, is_truthy};
use self::servers::Limit;
use self::setting::Setting;
use crate::cli::Options;
use crate::hooks::Hook;
use crate::knowledge::{Places, Role};
use crate::mcp::Definition;
use crate::model::{Catalogue, DEFAULT_MODEL, Network, Providers};
use crate::permissions::{Lock, Policy, Rule, Source};
use crate::protocol::{Mode, Preferences, Rebinding, Ruling, Withheld};
use crate::{paths, process, store, undo};

#[derive(Clone, Debug)]
pub struct Config {
    /// As `resolve` takes it.
    pub model: String,
    pub effort: Option<String>,
    /// The share of the context window at which the conversation is compacted. At 0, only on request.
    pub compact_at_percent: u8,
    pub(crate) quota: store::Quota,
    pub(crate) undo: undo::Limits,
    pub catalogue: Catalogue,
    pub providers: Providers,
    pub network: Network,
    pub screen: Preferences,
    /// The most replies to one message, and the most that this run may spend.
    pub max_turns: Option<NonZeroU32>,
    pub max_budget_usd: Option<f64>,
    pub policy: Policy,
    pub hooks: Vec<Hook>,
    /// Weakest first, and without those in `~/.claude.json`. `mcp_servers` gives the ones in force.
    pub servers: Vec<Definition>,
    /// Added to the environment of commands and hooks.
    pub env: BTreeMap<String, String>,
    /// Replaces the built-in system prompt.
    pub system_prompt: Option<String>,
    pub append_system_prompt: Option<String>,
    pub front_end: FrontEnd,
    /// By `--tools`, the only built-in tools that the model gets.
    pub only_tools: Option<Vec<String>>,
    /// This program, for work that must not take the agent down with it.
    pub program: PathBuf,
    /// None reads no instructions, skills or subagents from files.
    pub(crate) places: Option<Places>,
    pub(crate) given_roles: serde_json::Map<String, serde_json::Value>,
    pub(crate) excluded_instructions: Vec<String>,
    pub(crate) runs_snippets: bool,
    pub(crate) skill_overrides: Vec<(String, SkillAccess)>,
    pub config_dir: PathBuf,
    /// Holds the transcripts and the log.
    pub data_dir: PathBuf,
    /// Where the model and the mode were chosen, if anywhere. Rules, hooks and directories carry their own.
    pub sources: BTreeMap<&'static str, Source>,
    /// The project's settings that wait for the person's trust.
    pub withheld: Vec<Withheld>,
    /// About settings that are passed over.
    pub notices: Vec<String>,
    /// For each of Claude Code's files, its keys that mean nothing here.
    pub(crate) unsupported: Vec<String>,
    server_limits: Vec<(Limit, Source)>,
    model_limits: ModelLimits,
    /// The setting that requires sandbox mode, if one does.
    sandbox_requirement: Option<Source>,
    /// A managed setting that only Claude Code can enforce.
    unenforceable_key: Option<(String, Source)>,
    is_auto_mode_disabled: bool,
    claude_state: Option<PathBuf>,
    /// By `--strict-mcp-config`.
    only_given_servers: bool,
    /// By `--bare`.
    is_bare: bool,
    overruled: Overruled,
    layers: Vec<Layer>,
    stamps: Vec<Stamp>,
    claims: Vec<String>,
    trust_file: PathBuf,
    /// By `--trust`, which covers what the files said at the start and not what a command writes into them later.
    trusted_for_run: Vec<String>,
}

/// What happens after a turn, which decides how the model hears of a command that ends in the background.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrontEnd {
    /// A new turn can start by itself.
    Screen,
    /// Only a prompt starts one.
    Prompts,
    /// The program ends.
    OneTurn,
}

/// A mistake on the command line, as opposed to one in a file or the environment.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl Config {
    /// The defaults alone. No settings are read.
    pub fn new(workspace: &Path) -> Result<Self> {
        let dirs = directories::BaseDirs::new().zip(directories::ProjectDirs::from("", "", "triptych"));
        let (base, own) = dirs.context("Cannot find the home directory. Set HOME.")?;
        let mut policy = Policy::new(&std::path::absolute(workspace)?, base.home_dir());
        policy.own_dirs = [own.config_dir(), own.data_dir()].map(paths::resolve).into();
        policy.data_directory = Some(paths::resolve(own.data_dir()));
        policy.confines_readers = process::confines_readers();
        Ok(Self {
            model: DEFAULT_MODEL.into(),
            effort: None,
            compact_at_percent: 85,
            quota: store::Quota::default(),
            undo: undo::Limits::default(),
            catalogue: Catalogue::default(),
            providers: Providers::default(),
            network: Network::new(policy.home().into()),
            screen: Preferences::default(),
            max_turns: None,
            max_budget_usd: None,
            hooks: Vec::new(),
            env: BTreeMap::new(),
            system_prompt: None,
            append_system_prompt: None,
            front_end: FrontEnd::Prompts,
            only_tools: None,
            program: "triptych".into(),
            places: None,
            given_roles: Default::default(),
            excluded_instructions: Vec::new(),
            runs_snippets: true,
            is_bare: false,
            overruled: Overruled::default(),
            config_dir: own.config_dir().into(),
            data_dir: own.data_dir().into(),
            sources: BTreeMap::new(),
            withheld: Vec::new(),
            notices: Vec::new(),
            unsupported: Vec::new(),
            servers: Vec::new(),
            server_limits: Vec::new(),
            model_limits: ModelLimits::default(),
            sandbox_requirement: None,
            unenforceable_key: None,
            is_auto_mode_disabled: false,
            skill_overrides: Vec::new(),
            claude_state: None,
            only_given_servers: false,
            layers: Vec::new(),
            stamps: Vec::new(),
            claims: Vec::new(),
            trust_file: own.data_dir().join("trust").join(store::project_name(policy.workspace()) + ".json"),
            trusted_for_run: Vec::new(),
            policy,
        })
    }

    /// The defaults, with all its own files in `own`. It reads no settings but the rules that it saves there.
    pub(crate) fn apart(workspace: &Path, own: &Path) -> Result<Self> {
        let mut config = Self {
            config_dir: own.join("config"),
            data_dir: own.join("data"),
            trust_file: own.join("trust"),
            ..Self::new(workspace)?
        };
        config.policy.own_dirs.push(own.into());
        config.layers = config.find_layers(&Options::default())?;
        config.layers.retain(|layer| layer.path.starts_with(own));
        Ok(config)
    }

    /// Those that exist, weakest first.
    pub(crate) fn settings_files(&self) -> Vec<&Path> {
        self.layers.iter().map(|layer| &*layer.path).filter(|file| file.is_file()).collect()
    }

    pub(crate) fn undo_setup(&self) -> undo::Setup {
        let policy = &self.policy;
        let (workspace, roots) = (policy.workspace().into(), policy.working_dirs().map(Into::into).collect());
        let data_dir = paths::resolve(&self.data_dir);
        undo::Setup { workspace, roots, home: policy.home().into(), data_dir, limits: self.undo }
    }

    /// The defaults with every settings file and the environment applied.
    pub fn load(workspace: &Path) -> Result<Self> {
        Self::load_with(workspace, &Options::default())
    }

    pub fn load_with(workspace: &Path, flags: &Options) -> Result<Self> {
        let mut config = Self::new(workspace)?;
        config.layers = config.find_layers(flags)?;
        config.claude_state = Some(config.claude_dir().unwrap_or(config.policy.home().into()).join(".claude.json"));
        (config.only_given_servers, config.is_bare) = (flags.strict_mcp_config || flags.bare, flags.bare);
        config.places = (!flags.bare).then(|| config.own_places());
        if flags.trust {
            config.trusted_for_run = config.read_layers()?.claims;
        }
        for (name, _) in CLOUD_VARIABLES {
            let is_on = std::env::var(name).is_ok_and(|value| is_truthy(&value));
            config.apply(Setting::Cloud(name.into(), is_on), Source::Named("the environment"));
        }
        for (setting, source) in config.read_and_guard()? {
            config.apply(setting, source);
        }
        config.apply_environment()?;
        config.apply_stored_keys()?;
        config.apply_flags(flags)?;
        if flags.trust {
            let claims = config.withheld_terms().into_iter().map(|(_, claim)| claim);
            config.trusted_for_run.extend(claims);
        }
        config.choose_model();
        config.apply_model_limits();
        if let Err(why) = config.resolve(&config.model) {
            return Err(match config.sources.get("model") {
                Some(Source::Named("--model")) => UsageError(format!("--model: {why}")).into(),
                source => anyhow::anyhow!("{}: {why}", source.map_or("model".into(), ToString::to_string)),
            });
        }
        config.set_mode(config.policy.mode).map_err(UsageError)?;
        Ok(config)
    }

    pub fn set_mode(&mut self, mode: Mode) -> Result<(), String> {
        if mode == Mode::BypassPermissions && self.policy.locks.contains(&Lock::NoBypass) {
            return Err(
                "bypassPermissions mode is switched off by disableBypassPermissionsMode in the settings.".into()
            );
        }
        if mode != self.policy.mode && mode != Mode::Plan {
            self.check_sandbox_requirement(mode)?;
        }
        if mode == Mode::Sandbox {
            let holds_home = self.policy.working_dirs().any(|dir| self.policy.home().starts_with(dir));
            let too_wide = holds_home
                .then(|| "a sandbox that can write your whole home is none: start in a project's folder".into());
            self.policy.sandbox_problem = too_wide.or_else(|| process::sandbox_problem(self.policy.workspace()));
        }
        self.policy.mode = mode;
        Ok(())
    }

    fn check_sandbox_requirement(&self, mode: Mode) -> Result<(), String> {
        match self.sandbox_requirement.as_ref().filter(|_| mode != Mode::Sandbox) {
            Some(source) => Err(format!(
                "{source}: sandbox: it requires commands to be sandboxed, and {mode} mode does not do that. \
                 Use --permission-mode sandbox."
            )),
            None => Ok(()),
        }
    }

    /// Returns the mode that stands for Claude Code's `auto`.
    fn map_auto_mode(&self) -> Mode {
        if self.is_auto_mode_disabled { Mode::Default } else { Mode::AcceptEdits }
    }

    pub(crate) fn library(&self) -> store::Library {
        store::Library::new(&self.data_dir, self.policy.workspace())
    }

    /// Whether a settings file has changed since it was read.
    pub fn is_stale(&self) -> bool {
        !self.layers.is_empty() && self.stamps != self.current_stamps()
    }

    /// Reads the rules, hooks, servers and variables again. After an error the last good ones stay.
    pub fn reload(&mut self) -> Result<()> {
        self.read_and_guard().map(drop)
    }

    /// Reads the files and applies what can change while the program runs. Returns the other settings.
    fn read_and_guard(&mut self) -> Result<Vec<(Setting, Source)>> {
        self.stamps = self.current_stamps();
        let Loaded { settings, withheld, claims, notices, unsupported, overruled } = self.read_layers()?;
        (self.unsupported, self.overruled) = (unsupported, overruled);
        (self.withheld, self.claims, self.notices) = (withheld, claims, notices);
        let from_elsewhere = |source: &Source| !matches!(source, Source::File { .. });
        self.policy.rules.retain(|rule| from_elsewhere(&rule.source));
        self.policy.added_dirs.retain(|(_, source)| from_elsewhere(source));
        self.hooks.retain(|hook| from_elsewhere(&hook.source));
        self.servers.retain(|server| from_elsewhere(&server.source));
        (self.policy.lifted, self.policy.locks, self.env, self.server_limits) = Default::default();
        let (live, fixed): (Vec<_>, _) = settings.into_iter().partition(|(setting, _)| {
            matches!(
                setting,
                Setting::Rule(_)
                    | Setting::Hook(_)
                    | Setting::Server(_)
                    | Setting::ServerLimit(_)
                    | Setting::Lift(_)
                    | Setting::Lock(_)
                    | Setting::NoAutoMode
                    | Setting::AddDir(_)
                    | Setting::Env(..)
            )
        });
        live.into_iter().for_each(|(setting, source)| self.apply(setting, source));
        Ok(fixed)
    }

    fn apply(&mut self, setting: Setting, source: Source) {
        match setting {
            Setting::Rule(rule) => self.policy.rules.push(*rule),
            // The same hook in two files runs once.
            Setting::Hook(hook)
                if self.hooks.iter().any(|known| known.event == hook.event && known.written == hook.written) => {}
            Setting::Hook(hook) => self.hooks.push(*hook),
            Setting::Server(server) => self.servers.push(*server),
            Setting::ServerLimit(limit) => self.server_limits.push((limit, source)),
            Setting::Lift(danger) => self.policy.lifted.push(danger),
            Setting::Lock(lock) => self.policy.locks.push(lock),
            Setting::AddDir(dir) => self.policy.added_dirs.push((dir, source)),
            Setting::Env(name, value) => {
                self.network.variables.set(&name, &value, &source);
                self.env.insert(name, value);
            }
            Setting::Cloud(name, true) => drop(self.model_limits.cloud_variables.insert(name, source)),
            Setting::Cloud(name, false) => drop(self.model_limits.cloud_variables.remove(&name)),
            Setting::ModelLimit(limit) => self.model_limits.limits.push((limit, source)),
            Setting::SkillOverride(name, access) => self.skill_overrides.push((name, access)),
            Setting::RequireSandbox => self.sandbox_requirement = Some(source),
            Setting::Unenforceable(key) => self.unenforceable_key = Some((key, source)),
            Setting::NoAutoMode => self.is_auto_mode_disabled = true,
            Setting::AutoMode => {
                let mode = self.map_auto_mode();
                self.notices.push(format!("{source}: There is no `auto` mode, so {mode} is used."));
                self.apply(Setting::Mode(mode), source);
            }
            Setting::ExcludeInstructions(patterns) => self.excluded_instructions.extend(patterns),
            Setting::NoSnippets => self.runs_snippets = false,
            Setting::NoHooks | Setting::OnlyManagedRules | Setting::OnlyManagedHooks => {}
            Setting::Mode(mode) => {
                self.policy.mode = mode;
                self.sources.insert("mode", source);
            }
            Setting::Model(name) => {
                self.model = name;
                self.sources.insert("model", source);
            }
            Setting::Effort(effort) => self.effort = Some(effort.into()),
            Setting::Theme(theme) => self.screen.theme = Some(theme),
            Setting::Mouse(is_on) => self.screen.leaves_mouse = !is_on,
            Setting::Notify(notify) => self.screen.notify = notify,
            Setting::Keys { scope, usual, keys } => {
                self.screen.keys.push(Rebinding { source: source.to_string(), scope, usual, keys })
            }
            Setting::CompactAt(percent) => self.compact_at_percent = percent,
            Setting::UndoFileBytes(bytes) => self.undo.file_bytes = bytes,
            Setting::UndoFiles(count) => self.undo.files = count,
            Setting::UndoTreeBytes(bytes) => self.undo.tree_bytes = bytes,
            Setting::UndoStoreBytes(bytes) => self.undo.store_bytes = bytes,
            Setting::MaxOutputBytes(bytes) => self.quota.output_bytes = bytes,
            Setting::MaxTotalBytes(bytes) => self.quota.total_bytes = bytes,
            Setting::Catalogue(name, model) => self.catalogue.insert(&name, model),
            Setting::Provider(name, written) => {
                written.key_env.iter().for_each(|variable| process::withhold(variable));
                if written.base_url.is_some() {
                    self.model_limits.chosen_providers.push(name.clone());
                }
                self.providers.apply(&name, *written);
            }
            Setting::CaFile(file) => self.network.ca_files.push(file),
            Setting::FirstByteTimeout(limit) => self.network.first_byte_timeout = limit,
            Setting::IdleTimeout(limit) => self.network.idle_timeout = limit,
            Setting::MaxRetries(count) => self.network.max_retries = count,
        }
    }

    fn apply_flags(&mut self, flags: &Options) -> Result<(), UsageError> {
        let mut given = |flag, setting: Result<Setting, String>| {
            self.apply(setting.map_err(|why| UsageError(format!("{flag}: {why}")))?, Source::Named(flag));
            Ok(())
        };
        flags.model.iter().try_for_each(|name| given("--model", Setting::model(name)))?;
        flags.effort.iter().try_for_each(|name| given("--effort", Setting::effort(name)))?;
        if let Some(name) = &flags.permission_mode {
            given(
                "--permission-mode",
                if name == "auto" { Ok(Setting::AutoMode) } else { name.parse().map(Setting::Mode) },
            )?;
        }
        if flags.dangerously_skip_permissions {
            given("--dangerously-skip-permissions", Ok(Setting::Mode(Mode::BypassPermissions)))?;
        }
        for dir in &flags.add_dir {
            let real = dir.canonicalize().ok().filter(|real| real.is_dir());
            given(
                "--add-dir",
                real.map(Setting::AddDir).ok_or_else(|| format!("{} is not a directory", dir.display())),
            )?;
        }
        let lists = [
            (Ruling::Allow, "--allowedTools", &flags.allowed_tools),
            (Ruling::Deny, "--disallowedTools", &flags.disallowed_tools),
        ];
        for (ruling, flag, lists) in lists {
            for entry in lists.iter().flat_map(|list| Rule::split_list(list)) {
                let invalid = |why| UsageError(format!("{flag}: {why}"));
                let tool = entry.split('(').next().unwrap_or_default();
                if ruling == Ruling::Allow && !Rule::is_known_tool(tool) && !tool.contains('*') {
                    self.notices.push(format!("{flag}: `{entry}` names no tool that triptych has."));
                }
                let (rules, notices) = Rule::expand_entry(entry, ruling).map_err(invalid)?;
                self.notices.extend(notices.iter().map(|notice| format!("{flag}: {notice}")));
                for rule in rules {
                    self.policy.add(ruling, &rule, Source::Named(flag)).map_err(invalid)?;
                }
            }
        }
        (self.max_turns, self.max_budget_usd) = (flags.max_turns, flags.max_budget_usd);
        let text_or_file = |text: &Option<String>, file: &Option<PathBuf>| {
            let read = |file: &PathBuf| {
                let text = setting::read_text(file).map_err(|error| UsageError(error.to_string()))?;
                text.ok_or_else(|| UsageError(format!("Cannot read {}: there is no such file", file.display())))
            };
            file.as_ref().map(read).transpose().map(|read| read.or_else(|| text.clone()))
        };
        self.system_prompt = text_or_file(&flags.system_prompt, &flags.system_prompt_file)?;
        self.append_system_prompt = text_or_file(&flags.append_system_prompt, &flags.append_system_prompt_file)?;
        let tools = flags.tools.iter().flat_map(|list| Rule::split_list(list)).map(str::to_lowercase);
        let unknown = tools.clone().filter(|tool| !Rule::is_known_tool(tool) && tool != "default");
        self.notices.extend(unknown.map(|tool| format!("--tools: `{tool}` names no tool that triptych has.")));
        let tools = tools.map(|tool| if tool == "task" { "agent".into() } else { tool });
        self.only_tools = (!flags.tools.is_empty() && flags.tools != ["default"]).then(|| tools.collect());
        if let Some(json) = &flags.agents {
            let wanted = r#"give JSON such as {"NAME": {"description": "…", "prompt": "…"}}"#;
            self.given_roles =
                serde_json::from_str(json).map_err(|error| UsageError(format!("--agents: {error}; {wanted}")))?;
            for (name, fields) in &self.given_roles {
                Role::check_given(fields, &self.policy).map_err(|why| UsageError(format!("--agents: {name}:{why}")))?;
            }
        }
        Ok(())
    }

    /// What the person should hear about the settings. Long lists are cut short.
    pub fn remarks(&self) -> Vec<String> {
        let first = |lines: Vec<String>, most: usize| {
            let more = lines.len().checked_sub(most).filter(|more| *more > 0).map(|more| format!("… and {more} more."));
            lines.into_iter().take(most).chain(more).collect::<Vec<_>>().join("\n")
        };
        let withheld =
            self.withheld.iter().map(|item| format!("  {}: {}", item.source, crate::text::one_line(&item.text, 100)));
        let untrusted = "Left out until you trust this project's settings, with `triptych trust` or --trust:";
        let sandbox = self.policy.sandbox_problem.as_ref().filter(|_| self.policy.mode == Mode::Sandbox);
        let remarks = [
            (!self.notices.is_empty()).then(|| first(self.notices.clone(), 4)),
            (!self.withheld.is_empty()).then(|| format!("{untrusted}\n{}", first(withheld.collect(), 12))),
            sandbox.map(|problem| format!("Commands will ask, because {problem}.")),
        ];
        remarks.into_iter().flatten().collect()
    }
}
