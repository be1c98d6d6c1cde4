//! From a call, the rules and the mode to an explained verdict.
//!
//! The facts come first: commands are parsed and paths resolved. The verdict on those facts is pure, except that
//! it lists a directory where a recursive command could come upon a guarded file.

mod command;
mod effects;
mod finding;
mod git_programs;
mod path;
mod path_pattern;
mod place;
mod rule;
mod sandbox;
mod sandbox_exemptions;
mod secrets;
mod shell;
pub(crate) mod web;
mod wildcard;

use std::path::{Path, PathBuf};

pub use effects::Effects;
pub use rule::{Anchors, Rule, Source};
pub(crate) use secrets::{CommandPlan, NamedFiles, ReadPolicy};
pub use shell::{Danger, MAX_COMMAND_BYTES};
pub(crate) use shell::{GIT_DIFF_SUBCOMMANDS, Insertion, resolve_revision_path};
pub(crate) use wildcard::Wildcard;

use self::finding::{Finding, Findings, Weight, strictest};
use self::place::Place;
use self::rule::Scope;
use self::shell::{Touch, Use};
use crate::paths;
use crate::protocol::{Call, Confinement, Mode, Ruling, Verdict};

/// What a call would touch. Paths are absolute.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// Runs unless a deny or ask rule names the tool.
    Nothing,
    Read(PathBuf),
    Write(PathBuf),
    /// `unconfined` asks to run outside any confinement that would apply.
    Command {
        text: String,
        dir: PathBuf,
        unconfined: bool,
    },
    /// Asks unless a rule names the tool. Plan mode refuses it if it is not read-only.
    Unknown {
        read_only: bool,
    },
    /// As `Nothing`. A rule can also name this kind of subagent, or this skill with its arguments.
    Kind(String),
    Fetch(reqwest::Url),
    /// Reads from the MCP server whose tools' names start so. A rule for that whole server counts as one for the tool.
    Resource {
        tools: String,
    },
}

/// What a hook says of a call. It yields to deny rules, ask rules and plan mode.
#[derive(Clone, Debug)]
pub struct Opinion {
    pub ruling: Ruling,
    pub reason: String,
}

/// Limits that Claude Code's settings can switch on, in every mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    NoBypass,
    NeverAsk,
    ReadsStayInside,
    WritesStayInside,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub mode: Mode,
    pub rules: Vec<Rule>,
    /// The built-in denies that are switched off.
    pub lifted: Vec<Danger>,
    pub locks: Vec<Lock>,
    /// Real paths that count as part of the workspace.
    pub added_dirs: Vec<(PathBuf, Source)>,
    /// The program's own files, which are protected wherever they are.
    pub own_dirs: Vec<PathBuf>,
    /// Where conversations and snapshots are stored. It is secret, except for the `outputs`.
    pub data_directory: Option<PathBuf>,
    /// This program's executable, which can omit secrets from a command's input. Without it such commands prompt.
    pub helper_program: Option<PathBuf>,
    /// The stored outputs that the model may read. This conversation's own folder comes first.
    pub outputs: Vec<PathBuf>,
    /// Whether this machine can keep read-only commands to reading.
    pub confines_readers: bool,
    /// Why the sandbox cannot start, if it cannot.
    pub sandbox_problem: Option<String>,
    /// False only while the sandbox's index is built, which adds those paths once instead of looking them up per file.
    protects_git_programs: bool,
    workspace: PathBuf,
    home: PathBuf,
}

impl Policy {
    pub fn new(workspace: &Path, home: &Path) -> Self {
        Self {
            mode: Mode::Default,
            rules: Vec::new(),
            lifted: Vec::new(),
            locks: Vec::new(),
            added_dirs: Vec::new(),
            own_dirs: Vec::new(),
            data_directory: None,
            helper_program: None,
            outputs: Vec::new(),
            confines_readers: false,
            sandbox_problem: None,
            protects_git_programs: true,
            workspace: paths::resolve(workspace),
            home: paths::resolve(home),
        }
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The workspace and the directories that were added to it.
    pub fn working_dirs(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.workspace()).chain(self.added_dirs.iter().map(|(dir, _)| dir.as_path()))
    }

    pub fn anchors(&self) -> Anchors<'_> {
        Anchors { workspace: &self.workspace, home: &self.home, root: &self.workspace }
    }

    /// Adds a rule in Claude Code's syntax, whose paths are relative to the workspace.
    pub fn add(&mut self, ruling: Ruling, rule: &str, source: Source) -> Result<(), String> {
        let rule = Rule::parse(rule, ruling, source, &self.anchors())?;
        self.rules.push(rule);
        Ok(())
    }

    /// A tool that is denied as a whole is not offered to the model.
    pub fn offers(&self, tool: &str) -> bool {
        let tool = tool.to_lowercase();
        let names =
            |rule: &Rule| rule.names(&tool) || rule::path_family(&tool).is_some_and(|family| rule.names(family));
        !self
            .rules
            .iter()
            .any(|rule| rule.ruling == Ruling::Deny && matches!(rule.scope, Scope::WholeTool) && names(rule))
    }

    /// Whether a skill or a kind of subagent is worth telling the model of.
    pub fn offers_kind(&self, tool: &str, name: &str) -> bool {
        let tool = tool.to_lowercase();
        let denies = |rule: &Rule| matches!(rule.scope, Scope::WholeTool) || rule.matches_kind(name);
        !self.rules.iter().any(|rule| rule.ruling == Ruling::Deny && rule.names(&tool) && denies(rule))
    }

    pub fn judge(&self, call: &Call, access: &Access, hooks: &[Opinion]) -> Verdict {
        let tool = call.tool.to_lowercase();
        let file = |path: &Path, kind| {
            let touch = Touch::new(kind, Some(Place::new(path)));
            (vec![(self.describe(&touch), self.judge_touch(&touch, &tool, false))], Confinement::None)
        };
        let (mut findings, confinement) = match access {
            Access::Read(path) => file(path, Use::Read),
            Access::Write(path) => file(path, Use::Write),
            Access::Command { text, dir, unconfined } => {
                self.judge_script(&tool, text.trim(), &self.analyse_command(text, dir).actions, *unconfined)
            }
            Access::Fetch(url) => (
                vec![(format!("fetch from {}", web::host(url)), self.judge_fetch(call, &tool, url))],
                Confinement::None,
            ),
            Access::Nothing | Access::Kind(_) | Access::Unknown { .. } | Access::Resource { .. } => {
                (vec![(call.tool.clone(), self.judge_tool(call, &tool, access))], Confinement::None)
            }
        };
        let on_call = self
            .rules
            .iter()
            .filter(|rule| rule.ruling != Ruling::Allow && rule.names(&tool) && rule.covers_call(&call.input));
        if let Some(rule) = strictest(on_call).map(|rule| self.by(rule))
            && findings.iter().all(|(_, finding)| finding.reason != rule.reason)
        {
            findings.push((call.tool.clone(), rule));
        }
        self.settle_questions(&mut findings, hooks, &call.tool);

        let mut seen = std::collections::HashSet::new();
        findings.retain(|(text, finding)| seen.insert((text.clone(), finding.reason.clone())));
        let mut verdict =
            Verdict { parts: findings.into_iter().map(|(text, finding)| finding.about(text)).collect(), confinement };
        // What the person is asked about is theirs to allow in full.
        if confinement == Confinement::ReadOnly && verdict.ruling() != Ruling::Allow {
            verdict.confinement = Confinement::None;
        }
        verdict
    }

    fn analyse_command(&self, command: &str, directory: &Path) -> shell::Analysis {
        // An upgrade can remove the executable while it runs.
        let has_helper = self.helper_program.as_ref().is_some_and(|program| program.exists());
        shell::analyse(command, directory, &self.workspace, &self.home, has_helper)
    }

    /// Whether a deny rule matches the call, or might once the call runs.
    pub fn could_match(&self, rule: &Rule, call: &Call, access: &Access) -> bool {
        let alone = Self {
            mode: Mode::BypassPermissions,
            rules: vec![rule.clone()],
            lifted: Danger::ALL.into(),
            ..Self::new(&self.workspace, &self.home)
        };
        alone.judge(call, access, &[]).ruling() != Ruling::Allow
    }

    /// Whether the rule, as the only allow rule, would let the whole call run.
    pub fn would_allow(&self, rule: &Rule, call: &Call, access: &Access) -> bool {
        let mut alone = Self::new(&self.workspace, &self.home);
        alone.add(Ruling::Allow, rule.text(), Source::Session).is_ok()
            && alone.judge(call, access, &[]).ruling() == Ruling::Allow
    }

    /// Lets the hooks and the mode answer what would otherwise be asked.
    fn settle_questions(&self, findings: &mut Findings, hooks: &[Opinion], tool: &str) {
        let bypass = (self.mode == Mode::BypassPermissions).then_some("bypassPermissions mode");
        let waiver = hooks.iter().find(|hook| hook.ruling == Ruling::Allow).map(|hook| hook.reason.as_str()).or(bypass);
        for (_, finding) in findings
            .iter_mut()
            .filter(|(_, finding)| finding.ruling == Ruling::Ask && finding.weight == Weight::Default)
        {
            if let Some(reason) = waiver {
                *finding = Finding::allow(reason);
            }
        }
        let objections = hooks.iter().filter(|hook| hook.ruling != Ruling::Allow);
        findings.extend(objections.map(|hook| (tool.into(), Finding::firm(hook.ruling, &hook.reason))));
        if self.mode == Mode::DontAsk || self.locks.contains(&Lock::NeverAsk) {
            for (_, finding) in findings.iter_mut().filter(|(_, finding)| finding.ruling == Ruling::Ask) {
                finding.ruling = Ruling::Deny;
                finding.reason += ", and questions are switched off";
            }
        }
    }

    fn judge_tool(&self, call: &Call, tool: &str, access: &Access) -> Finding {
        let server = if let Access::Resource { tools } = access { Some(tools.to_lowercase()) } else { None };
        let names = |rule: &Rule| rule.names(tool) || server.as_ref().is_some_and(|server| rule.names(server));
        let matches = |rule: &Rule| {
            if let Access::Kind(kind) = access { rule.matches_kind(kind) } else { rule.matches_text(&call.subject) }
        };
        let applies = |rule: &&Rule| names(rule) && (rule.covers_call(&call.input) || matches(rule));
        match strictest(self.rules.iter().filter(applies)) {
            Some(rule) if rule.ruling == Ruling::Deny => self.by(rule),
            _ if self.mode == Mode::Plan && *access == (Access::Unknown { read_only: false }) => Finding::plan_mode(),
            Some(rule) => self.by(rule),
            None if matches!(access, Access::Nothing | Access::Kind(_)) => Finding::allow("touches nothing"),
            None => Finding::ask("no rule", Some(call.tool.clone())),
        }
    }
}
