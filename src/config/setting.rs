//! One thing that a settings file says, whichever format it is in.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::model_limits::ModelLimit;
use super::servers::Limit;
use crate::hooks::{Event, Hook, Written};
use crate::mcp::{self, Definition};
use crate::model::{self, ANTHROPIC, Model};
use crate::permissions::{Anchors, Danger, Lock, Rule, Source};
use crate::protocol::{EFFORTS, Mode, Notify, Ruling, Theme};

const MAX_FILE_BYTES: u64 = 2 << 20;

/// What `skillOverrides` leaves of a skill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SkillAccess {
    UserOnly,
    Disabled,
}

#[derive(Clone, Debug)]
pub enum Setting {
    Rule(Box<Rule>),
    Hook(Box<Hook>),
    Server(Box<Definition>),
    ServerLimit(Limit),
    Lift(Danger),
    Lock(Lock),
    AddDir(PathBuf),
    Env(String, String),
    ExcludeInstructions(Vec<String>),
    NoSnippets,
    NoHooks,
    OnlyManagedRules,
    OnlyManagedHooks,
    SkillOverride(String, SkillAccess),
    RequireSandbox,
    /// The key of a restriction that only Claude Code can enforce.
    Unenforceable(String),
    Mode(Mode),
    /// Claude Code's `auto` mode.
    AutoMode,
    NoAutoMode,
    ModelLimit(ModelLimit),
    /// A cloud variable, and whether it is on.
    Cloud(String, bool),
    Model(String),
    Effort(&'static str),
    CompactAt(u8),
    Theme(Theme),
    Mouse(bool),
    Notify(Notify),
    Keys {
        scope: String,
        usual: String,
        keys: Vec<String>,
    },
    MaxOutputBytes(u64),
    MaxTotalBytes(u64),
    UndoFileBytes(u64),
    UndoFiles(usize),
    UndoTreeBytes(u64),
    UndoStoreBytes(u64),
    Catalogue(String, Model),
    Provider(String, Box<model::Written>),
    CaFile(PathBuf),
    FirstByteTimeout(Duration),
    IdleTimeout(Duration),
    MaxRetries(u32),
}

impl Setting {
    /// What a project's file would do with it, in full. None if it can only restrict, and so needs no trust.
    pub fn needs_trust(&self) -> Option<String> {
        Some(match self {
            Self::Rule(rule) if rule.ruling != Ruling::Allow => return None,
            Self::Lock(_) | Self::ServerLimit(_) | Self::NoSnippets => return None,
            Self::SkillOverride(..) | Self::RequireSandbox | Self::NoAutoMode | Self::ModelLimit(_) => return None,
            Self::AutoMode => format!("start in {} mode", Mode::AcceptEdits),
            Self::ExcludeInstructions(patterns) => format!("leave out the instructions in {}", patterns.join(", ")),
            Self::Server(server) if !server.is_enabled() => return None,
            Self::Server(server) => server.claim(),
            Self::Rule(rule) => format!("allow {}", rule.text()),
            Self::Hook(hook) => hook.to_string(),
            Self::AddDir(dir) => format!("add the directory {}", dir.display()),
            Self::Env(name, value) => format!("set {name}={value}"),
            Self::NoHooks => "switch off all hooks".into(),
            Self::Mode(mode) => format!("start in {mode} mode"),
            Self::Model(name) => format!("use the model {name}"),
            Self::CompactAt(0) => "never compact unasked".into(),
            Self::CompactAt(percent) => format!("compact at {percent}% of the context window"),
            Self::Effort(effort) => format!("use {effort} effort"),
            Self::Provider(name, written) => written.claim(name),
            Self::CaFile(file) => format!("trust the certificates in {}", file.display()),
            other => format!("set {other:?}"),
        })
    }

    /// What it sets, if only the user's own files may, however much a project is trusted.
    pub fn users_alone(&self) -> Option<&str> {
        match self {
            Self::Lift(_) => Some("permissions.lift"),
            Self::MaxOutputBytes(_) | Self::MaxTotalBytes(_) => Some("the limits on stored outputs"),
            Self::UndoFileBytes(_) | Self::UndoFiles(_) | Self::UndoTreeBytes(_) | Self::UndoStoreBytes(_) => {
                Some("the limits of undo")
            }
            Self::Theme(_) | Self::Mouse(_) | Self::Notify(_) | Self::Keys { .. } => Some("the screen and its keys"),
            Self::Mode(mode @ Mode::BypassPermissions) => Some(mode.name()),
            Self::Env(name, _)
                if ["HOME", "TMPDIR", "CLAUDE_CONFIG_DIR"].contains(&name.as_str()) || name.starts_with("XDG_") =>
            {
                Some(name)
            }
            _ => None,
        }
    }

    pub fn model(name: &str) -> Result<Self, String> {
        if name.trim().is_empty() { Err("the model's name is empty".into()) } else { Ok(Self::Model(name.into())) }
    }

    pub fn effort(name: &str) -> Result<Self, String> {
        let known = EFFORTS.into_iter().find(|known| known.eq_ignore_ascii_case(name));
        known.map(Self::Effort).ok_or_else(|| format!("use one of {}", EFFORTS.join(", ")))
    }

    /// Claude Code knows one provider, so a slash in the name is part of the id.
    pub fn claude_model(name: &str) -> Result<Self, String> {
        Self::model(name).map(|_| Self::Model(format!("{ANTHROPIC}/{}", name.trim())))
    }

    pub fn provider(name: &str, written: model::Written) -> Result<Self, String> {
        written.check(name).map(|()| Self::Provider(name.into(), written.into()))
    }

    pub fn env(name: &str, value: &str) -> Result<Self, String> {
        let usable = !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
        if usable { Ok(Self::Env(name.into(), value.into())) } else { Err("it is not a valid variable".into()) }
    }
}

/// None if there is no such file. A byte order mark names the encoding, and is dropped.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    read_text_within(path, MAX_FILE_BYTES)
}

pub fn read_text_within(path: &Path, most_bytes: u64) -> Result<Option<String>> {
    let read = || {
        let metadata = match path.metadata() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) && !path.is_symlink() =>
            {
                return Ok(None);
            }
            other => other?,
        };
        ensure!(
            metadata.is_file() && metadata.len() <= most_bytes,
            "it must be a regular file of at most {}.",
            crate::text::limit(most_bytes)
        );
        let bytes = std::fs::read(path)?;
        let (text, _, had_errors) = encoding_rs::UTF_8.decode(&bytes);
        // A deny rule with a misread letter would match nothing.
        ensure!(
            !had_errors,
            "line {} is not UTF-8; save the file as UTF-8",
            text.split('\u{fffd}').next().unwrap_or_default().split('\n').count()
        );
        Ok(Some(text.into_owned()))
    };
    read().map_err(|error| anyhow!("Cannot read {}: {error}", path.display()))
}

/// Collects one file's settings. Places in the file are byte offsets.
pub struct Sheet<'a> {
    pub text: &'a str,
    pub path: &'a Path,
    pub anchors: Anchors<'a>,
    pub settings: Vec<(Setting, Source)>,
    /// About what is passed over.
    pub notices: Vec<String>,
    pub unsupported: Vec<String>,
    line_starts: Vec<usize>,
}

impl<'a> Sheet<'a> {
    pub fn new(text: &'a str, path: &'a Path, anchors: Anchors<'a>) -> Self {
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        Self { text, path, anchors, settings: Vec::new(), notices: Vec::new(), unsupported: Vec::new(), line_starts }
    }

    pub fn line(&self, at: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= at) + 1
    }

    fn source(&self, at: usize) -> Source {
        Source::File { path: self.path.into(), line: self.line(at) }
    }

    pub fn invalid(&self, at: usize, key: &str, why: &str) -> anyhow::Error {
        anyhow!("{}: {key}: {why}", self.source(at))
    }

    pub fn skip(&mut self, at: usize, key: &str, why: &str) {
        self.notices.push(format!("{}; it is ignored.", self.invalid(at, key, why)));
    }

    pub fn add(&mut self, at: usize, setting: Setting) {
        self.settings.push((setting, self.source(at)));
    }

    /// Takes a string in Claude Code's syntax, or a table with `tool` and `pattern`.
    /// Junk in an allow list only allows less. A deny or ask rule that cannot be read is an error.
    pub fn add_rule(&mut self, at: usize, ruling: Ruling, written: &serde_json::Value) -> Result<()> {
        let key = format!("permissions.{}", ruling.name());
        match self.parse_rules(at, &key, ruling, written) {
            Ok(rules) => rules.into_iter().for_each(|rule| self.add(at, Setting::Rule(Box::new(rule)))),
            Err(why) if ruling == Ruling::Allow => self.skip(at, &key, &why),
            Err(why) => return Err(self.invalid(at, &key, &why)),
        }
        Ok(())
    }

    fn parse_rules(
        &mut self,
        at: usize,
        key: &str,
        ruling: Ruling,
        written: &serde_json::Value,
    ) -> Result<Vec<Rule>, String> {
        let (entry, regex) = match (written.as_str(), written["tool"].as_str(), written["pattern"].as_str()) {
            (Some(text), ..) => (text, None),
            (_, Some(tool), Some(pattern)) => (tool, Some(pattern)),
            _ => return Err("a rule is a string, or a table with `tool` and `pattern`".into()),
        };
        let (texts, notices) = Rule::expand_entry(entry, ruling)?;
        for notice in notices {
            self.notices.push(self.invalid(at, key, &notice).to_string());
        }
        let parse = |text: &String| match regex {
            Some(pattern) => Rule::regex(text, pattern, ruling, self.source(at)),
            None => Rule::parse(text, ruling, self.source(at), &self.anchors),
        };
        texts.iter().map(parse).collect()
    }

    pub fn add_hook(&mut self, at: usize, event: Event, written: Written) -> Result<(), String> {
        let hook = Hook::new(event, written, self.source(at), &self.anchors)?;
        self.add(at, Setting::Hook(Box::new(hook)));
        Ok(())
    }

    pub fn add_server(&mut self, at: usize, name: &str, written: mcp::Written) -> Result<(), String> {
        let server = Definition::new(name, written, self.anchors.workspace.into(), self.source(at))?;
        self.add(at, Setting::Server(Box::new(server)));
        Ok(())
    }

    pub fn add_dir(&mut self, at: usize, dir: &str) {
        let dir = crate::paths::absolute(dir, self.anchors.workspace, self.anchors.home);
        self.add(at, Setting::AddDir(crate::paths::resolve(&dir)));
    }
}
