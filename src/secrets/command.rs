//! Prepares a shell command so that it cannot print secrets that the user has not approved.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{NamedTempFile, TempDir};

use super::helper::{HELPER_NAME_PREFIX, HelperRequest, KEEP_DIFF_SUFFIX, REQUEST_FILE};
use super::output::OutputFilter;
use super::saved_diff::SecretLineLog;
use super::variables;
use crate::config::Config;
use crate::permissions::{CommandPlan, Insertion};
use crate::text;

/// Without it, git reads the configuration of any directory that looks like a bare repository.
const GIT_SETTING: (&str, &str) = ("safe.bareRepository", "explicit");

pub struct GuardedCommand {
    /// The text that bash runs.
    pub text: String,
    /// The configured variables, followed by the overrides for this command.
    pub environment: Vec<(String, String)>,
    pub filter: OutputFilter,
    /// The helper's links and request, and the file in which it lists the paths that it omits.
    helper_files: Option<(TempDir, NamedTempFile)>,
}

impl GuardedCommand {
    /// `get_temp_directory` returns the directory that sandboxed commands can write. They cannot write its parent.
    pub fn new(
        command: &str,
        plan: CommandPlan,
        config: &Arc<Config>,
        working_directory: &Path,
        env_file: Option<&Path>,
        get_temp_directory: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<Self> {
        if let Some(env_file) = env_file {
            register_exports(env_file);
        }
        let mut helper_files = None;
        if plan.insertions.iter().any(|(_, insertion)| *insertion != Insertion::GitSetting) {
            helper_files = Some(create_helper_files(&plan, config, &get_temp_directory()?)?);
        }

        let mut text = command.to_owned();
        for (offset, insertion) in plan.insertions.iter().rev() {
            let inserted = match (insertion, &helper_files, &config.policy.helper_program) {
                (Insertion::Helper { literal_count, keeps_diff }, Some((directory, _)), Some(program)) => {
                    // One word without arguments, because `xargs -I` substitutes inside arguments.
                    let suffix = if *keeps_diff { KEEP_DIFF_SUFFIX } else { "" };
                    let link = directory.path().join(format!("{HELPER_NAME_PREFIX}{literal_count}{suffix}"));
                    if !link.is_symlink() {
                        std::os::unix::fs::symlink(program, &link)?;
                    }
                    format!(" {} ", text::word(link.to_str().ok_or(io::ErrorKind::InvalidFilename)?))
                }
                _ => format!(" -c {}={}", GIT_SETTING.0, GIT_SETTING.1),
            };
            text.insert_str(offset.index, &offset.quoting.escape(&inserted));
        }

        let mut filter = OutputFilter::new(config.clone(), plan.named, Some(working_directory.into()));
        filter.secret_line_log = helper_files.as_ref().map(|(_, report)| SecretLineLog::new(report.path()));
        let mut environment: Vec<_> = config.env.clone().into_iter().collect();
        if plan.needs_git_environment {
            environment.extend(append_git_setting(config));
        }
        if plan.is_read_only {
            environment.extend(mask_variables(command, config, &mut filter));
        }
        Ok(Self { text, environment, filter, helper_files })
    }

    /// Call this after the command has ended. Returns the notes for the model.
    pub fn finish(mut self, emit: &mut dyn FnMut(&[u8])) -> Vec<String> {
        self.filter.flush(emit);
        if let Some((directory, report)) = self.helper_files {
            SecretLineLog::new(report.path()).remove_file();
            let listing = std::fs::read(report.path()).unwrap_or_default();
            let paths = listing.split(|byte| *byte == 0).filter(|path| !path.is_empty());
            self.filter.add_omitted_paths(paths.map(|path| OsStr::from_bytes(path).into()));
            // A job that was started with `&` can still need it. It is removed with the session's directory.
            if self.text.replace("&&", "").replace(">&", "").contains('&') {
                let _ = directory.keep();
            }
        }
        self.filter.describe_changes()
    }
}

fn create_helper_files(plan: &CommandPlan, config: &Config, temp: &Path) -> io::Result<(TempDir, NamedTempFile)> {
    let directory = tempfile::tempdir_in(temp.parent().unwrap_or(temp))?;
    let report = NamedTempFile::new_in(temp)?;
    let request = HelperRequest {
        policy: config.policy.export_read_policy(),
        approved_paths: plan.named.approved.iter().map(Into::into).collect(),
        report_file: report.path().into(),
    };
    std::fs::write(directory.path().join(REQUEST_FILE), postcard::to_stdvec(&request).map_err(io::Error::other)?)?;
    Ok((directory, report))
}

fn get_variable(config: &Config, name: &str) -> Option<String> {
    config.env.get(name).cloned().or_else(|| std::env::var(name).ok())
}

/// The variables that add `GIT_SETTING` after the user's own `GIT_CONFIG_COUNT` entries.
fn append_git_setting(config: &Config) -> [(String, String); 3] {
    let index: usize = get_variable(config, "GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
    [
        ("GIT_CONFIG_COUNT".into(), (index + 1).to_string()),
        (format!("GIT_CONFIG_KEY_{index}"), GIT_SETTING.0.into()),
        (format!("GIT_CONFIG_VALUE_{index}"), GIT_SETTING.1.into()),
    ]
}

/// A read-only command can only print a variable, possibly encoded or cut, so it gets the masked value.
fn mask_variables(command: &str, config: &Config, filter: &mut OutputFilter) -> Vec<(String, String)> {
    let reads_all = command.contains("jq") && (command.contains("env") || command.contains("ENV"));
    if !reads_all && !command.contains('$') {
        return Vec::new();
    }
    let inherited_names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let withheld_names = crate::process::key_variables();
    let mut overrides = Vec::new();
    for name in inherited_names.chain(config.env.keys().cloned()) {
        let is_expanded = ["$", "${"].iter().any(|start| command.contains(&format!("{start}{name}")));
        if (reads_all || is_expanded)
            && !withheld_names.contains(&name)
            && let Some(value) = get_variable(config, &name)
        {
            let masked = filter.filter_text(&value);
            if masked != value {
                filter.add_replaced_variable(&name);
                overrides.push((name, masked));
            }
        }
    }
    overrides
}

/// Registers the secrets that the shell code in `env_file` assigns.
fn register_exports(env_file: &Path) {
    for line in std::fs::read_to_string(env_file).unwrap_or_default().lines() {
        for word in shlex::Shlex::new(line) {
            if let Some((name, value)) = word.split_once('=').filter(|(_, value)| !value.starts_with('$')) {
                variables::register_variable(name, value);
            }
        }
    }
}
