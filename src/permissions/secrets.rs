//! The secret policy for files: which ones must not reach the model unless the user approves them.
//!
//! A file is restricted if it is a built-in secret, is in the data directory, or matches a deny or ask rule for Read.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::place::Place;
use super::rule::{Anchors, Files, Rule, Scope, Source};
use super::shell::{Action, Insertion, Nature, Offset, Touch, Use};
use super::{Lock, Policy};
use crate::protocol::Ruling;

/// On macOS the configuration directory is the data directory.
const CONFIGURATION_ENTRIES: [&str; 5] = ["config.toml", "AGENTS.md", "skills", "commands", "agents"];
/// Files with these extensions hold saved output, which is filtered like the output itself.
const OUTPUT_EXTENSIONS: [&str; 4] = ["log", "out", "diff", "patch"];

pub struct Restriction {
    /// Approving a directory does not disable a deny rule for a file in it.
    pub is_denied: bool,
    pub reason: String,
}

/// The files that a tool call names, as resolved paths.
#[derive(Clone, Default)]
pub struct NamedFiles {
    /// Restricted files and directories. The call runs only if the user, a hook or a rule has allowed reading them.
    pub approved: Vec<PathBuf>,
    /// Ordinary files, whose content the model must get unaltered.
    pub sources: Vec<PathBuf>,
    /// Saved output, such as logs and patches.
    pub outputs: Vec<PathBuf>,
}

/// What running a command requires so that it discloses no secret.
#[derive(Default)]
pub struct CommandPlan {
    /// Ordered by offset.
    pub insertions: Vec<(Offset, Insertion)>,
    pub named: NamedFiles,
    /// Whether the command only reads, and writes to nothing but its output.
    pub is_read_only: bool,
    /// Whether it can read files that were not checked by name.
    pub has_unknown_reads: bool,
    /// Whether the git setting must be passed through the environment.
    pub needs_git_environment: bool,
}

/// The part of a `Policy` that decides reads, for another process.
#[derive(Serialize, Deserialize)]
pub struct ReadPolicy {
    workspace: OsString,
    home: OsString,
    added_directories: Vec<OsString>,
    data_directory: Option<OsString>,
    output_directories: Vec<OsString>,
    reads_stay_inside: bool,
    rules: Vec<ExportedRule>,
}

#[derive(Serialize, Deserialize)]
struct ExportedRule {
    ruling: Ruling,
    /// An exception applies only to the rules of the same source.
    source_name: OsString,
    pattern: ExportedPattern,
}

#[derive(Serialize, Deserialize)]
enum ExportedPattern {
    AllFiles,
    Path { text: String, anchor_directories: [OsString; 2] },
    Regex(String),
}

impl Policy {
    /// Why a search must not read the file at the resolved path `real`. The file need not exist.
    pub fn find_restriction(&self, real: &Path) -> Option<Restriction> {
        self.find_place_restriction(Place::found(real))
    }

    fn find_place_restriction(&self, place: Place) -> Option<Restriction> {
        let finding = self.judge_touch(&Touch::new(Use::Read, Some(place)), "read", true);
        (finding.ruling != Ruling::Allow)
            .then(|| Restriction { is_denied: finding.ruling == Ruling::Deny, reason: finding.reason })
    }

    /// Whether the file at `real` is restricted, and is neither in `approved_paths` nor below one of them.
    pub fn must_omit(&self, real: &Path, approved_paths: &[PathBuf]) -> bool {
        self.find_restriction(real).is_some_and(|restriction| {
            restriction.is_denied || !approved_paths.iter().any(|approved| real.starts_with(approved))
        })
    }

    /// Whether only the built-in list of secret files can restrict `real`: no Read rule covers it.
    pub fn is_restricted_only_by_list(&self, real: &Path) -> bool {
        !self.hides(real, false) && !self.is_private_data(real) && !real.starts_with("/proc")
    }

    pub(super) fn is_private_data(&self, real: &Path) -> bool {
        let Some(data_directory) = &self.data_directory else { return false };
        let Ok(relative) = real.strip_prefix(data_directory) else { return false };
        let is_configuration = CONFIGURATION_ENTRIES.iter().any(|entry| relative.starts_with(entry));
        let is_project_file = self.working_dirs().any(|directory| {
            directory.starts_with(data_directory) && directory != data_directory && real.starts_with(directory)
        });
        !is_configuration && !is_project_file && !self.is_stored_output(real)
    }

    pub fn classify_named_file(&self, path: &Path) -> NamedFiles {
        let mut named = NamedFiles::default();
        self.add_named_file(&Place::new(path), &mut named);
        named
    }

    fn add_named_file(&self, place: &Place, named: &mut NamedFiles) {
        // A process's environment is masked even when reading it was approved.
        if place.real.starts_with("/proc") {
            return;
        }
        let is_output =
            place.real.extension().is_some_and(|extension| OUTPUT_EXTENSIONS.iter().any(|known| extension == *known));
        // An allow rule that names a secret file removes its restriction.
        if (place.exists && place.is_secret(&self.workspace)) || self.find_place_restriction(place.clone()).is_some() {
            named.approved.push(place.real.clone());
        } else if is_output {
            named.outputs.push(place.real.clone());
        } else if !place.is_dir && !place.is_protected(&self.workspace) && !self.is_own(&place.real) {
            named.sources.push(place.real.clone());
        }
    }

    /// `command` must have been allowed to run.
    pub fn plan_command(&self, command: &str, directory: &Path) -> CommandPlan {
        let analysis = self.analyse_command(command, directory);
        let mut plan = CommandPlan { is_read_only: true, ..CommandPlan::default() };
        let mut writes_output = false;
        for action in &analysis.actions {
            let touches = match action {
                Action::Run(run) => {
                    plan.is_read_only &= matches!(run.nature, Nature::ReadOnly | Nature::Guess);
                    &run.touches[..]
                }
                Action::Redirect { touch, .. } => {
                    writes_output |= touch.kind == Use::Write;
                    std::slice::from_ref(touch)
                }
                _ => {
                    plan.is_read_only = false;
                    continue;
                }
            };
            for touch in touches.iter().filter(|touch| matches!(touch.kind, Use::Read | Use::Sweep | Use::History)) {
                match &touch.place {
                    Some(place) => self.add_named_file(place, &mut plan.named),
                    None => plan.has_unknown_reads = true,
                }
            }
        }
        plan.is_read_only &= !writes_output;
        plan.has_unknown_reads |= !plan.is_read_only;

        let sites = analysis.sites;
        // The setting would break intended uses of bare repositories, and protects nothing where any program may run.
        let sets_git_setting = !sites.uses_bare_repository && !self.allows_every_command();
        // Other programs, such as a test suite, would inherit the variables, so beside them it is a git option instead.
        let uses_option = sites.runs_other_programs && !sites.has_git_without_offset;
        plan.needs_git_environment = sets_git_setting && sites.runs_git && !uses_option;
        plan.insertions = sites.into_insertions(plan.is_read_only);
        plan.insertions
            .retain(|(_, insertion)| (sets_git_setting && uses_option) || *insertion != Insertion::GitSetting);
        plan
    }

    fn allows_every_command(&self) -> bool {
        let is_blanket =
            |rule: &Rule| rule.ruling == Ruling::Allow && matches!(rule.scope, Scope::WholeTool) && rule.names("bash");
        self.mode == crate::protocol::Mode::BypassPermissions || self.rules.iter().any(is_blanket)
    }

    pub fn export_read_policy(&self) -> ReadPolicy {
        ReadPolicy {
            workspace: self.workspace.clone().into(),
            home: self.home.clone().into(),
            added_directories: self.working_dirs().skip(1).map(Into::into).collect(),
            data_directory: self.data_directory.clone().map(Into::into),
            output_directories: self.outputs.iter().map(Into::into).collect(),
            reads_stay_inside: self.locks.contains(&Lock::ReadsStayInside),
            rules: self.rules.iter().filter_map(export_rule).collect(),
        }
    }
}

/// None if `rule` does not govern reads.
fn export_rule(rule: &Rule) -> Option<ExportedRule> {
    let pattern = match &rule.scope {
        Scope::WholeTool if rule.names("read") => ExportedPattern::AllFiles,
        Scope::Regex(regex) if rule.names("read") => ExportedPattern::Regex(regex.as_str().into()),
        Scope::Path(_) | Scope::Except(_) if rule.files == Some(Files::Read) => ExportedPattern::Path {
            text: rule.text().into(),
            anchor_directories: rule.anchor_directories()?.clone().map(Into::into),
        },
        _ => return None,
    };
    let source_name = match &rule.source {
        Source::File { path, .. } => path.into(),
        other => other.to_string().into(),
    };
    Some(ExportedRule { ruling: rule.ruling, source_name, pattern })
}

impl ReadPolicy {
    pub fn import(self) -> Result<Policy, String> {
        let mut policy = Policy::new(self.workspace.as_ref(), self.home.as_ref());
        policy.added_dirs = self.added_directories.into_iter().map(|path| (path.into(), Source::Session)).collect();
        policy.data_directory = self.data_directory.map(Into::into);
        policy.outputs = self.output_directories.into_iter().map(Into::into).collect();
        policy.locks.extend(self.reads_stay_inside.then_some(Lock::ReadsStayInside));
        for ExportedRule { ruling, source_name, pattern } in self.rules {
            let source = Source::File { path: source_name.into(), line: 0 };
            let rule = match pattern {
                ExportedPattern::AllFiles => Rule::parse("Read", ruling, source, &policy.anchors()),
                ExportedPattern::Regex(regex) => Rule::regex("Read", &regex, ruling, source),
                ExportedPattern::Path { text, anchor_directories: [workspace, root] } => {
                    let anchors = Anchors { workspace: workspace.as_ref(), home: &policy.home, root: root.as_ref() };
                    Rule::parse(&text, ruling, source, &anchors)
                }
            };
            policy.rules.push(rule?);
        }
        Ok(policy)
    }
}
