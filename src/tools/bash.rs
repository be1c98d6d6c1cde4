use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Running, Tool, Work};
use crate::lock::lock;
use crate::paths;
use crate::permissions::{CommandPlan, MAX_COMMAND_BYTES};
use crate::process::{self, Confine, Modifications};
use crate::protocol::{Confinement, Ending, Preview};
use crate::secrets::GuardedCommand;
use crate::text;

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
const MAX_TIMEOUT_MS: u64 = 600_000;

const READ_ONLY_NOTE: &str =
    "[This ran confined as a read-only command, with no writes and no network, which may have stopped it.]";
const SANDBOX_NOTE: &str = "[The sandbox may have stopped this: it has no network, and allows writes only in the workspace \
    (but not in .git) and in $TMPDIR. dangerouslyDisableSandbox asks to leave it.]";

const REHEARSAL_NOTE: &str =
    "[A rehearsal has no network and cannot write outside the workspace, which may have stopped this.]";

const BARE_REPOSITORY_NOTE: &str =
    "[A bare repository's configuration can run programs, so git uses one only when --git-dir names it.]";
const MAX_LISTED_PATHS: usize = 5;

pub struct Bash;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    command: String,
    /// In milliseconds. The default is 120000 and the most 600000
    timeout: Option<u64>,
    /// Only after a result says that confinement stopped the command. The person is asked
    #[serde(rename = "dangerouslyDisableSandbox")]
    unconfined: Option<bool>,
    /// For servers and long jobs. You are told when it ends
    run_in_background: Option<bool>,
}

impl Input {
    fn check(&self) -> Result<()> {
        ensure!(!self.command.trim().is_empty(), "The command is empty.");
        ensure!(!self.command.contains('\0'), "A command cannot hold a NUL character.");
        ensure!(
            self.command.len() <= MAX_COMMAND_BYTES,
            "The command is over the limit of {}. Put the text in a file with Write.",
            text::limit(MAX_COMMAND_BYTES as u64)
        );
        Ok(())
    }
}

impl Tool for Bash {
    type Input = Input;

    fn name(&self) -> &str {
        "Bash"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/bash.md")
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(input.command.clone())
    }

    fn editable_field(&self) -> Option<&'static str> {
        Some("command")
    }

    fn access(&self, input: &Input, cx: &Context) -> Access {
        Access::Command { text: input.command.clone(), dir: cx.dir.clone(), unconfined: input.unconfined == Some(true) }
    }

    async fn preview(&self, input: &Input, cx: &Context) -> Result<Preview> {
        input.check()?;
        let workspace = cx.policy().workspace();
        Ok(Preview::Command {
            text: input.command.clone(),
            dir: (cx.dir != workspace).then(|| paths::show(&cx.dir, workspace)),
        })
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        input.check()?;
        let timeout =
            Duration::from_millis(input.timeout.filter(|ms| *ms > 0).unwrap_or(DEFAULT_TIMEOUT_MS).min(MAX_TIMEOUT_MS));
        let (confine, guarded) = cx.blocking(&input.command, |command, cx| prepare_command(command, cx)).await?;
        let confine = confine.map(Arc::new);
        let start_time = match confine.as_deref() {
            Some(Confine::Sandbox { .. }) => Some(process::wait_for_timestamp_boundary().await),
            _ => None,
        };
        let (mut running, is_real) = (Running::new(&input.command, guarded, confine.clone(), cx), cx.stage.is_none());
        let finished = tokio::select! {
            biased;
            () = async {}, if is_real && input.run_in_background == Some(true) => None,
            finished = running.wait(timeout, cx) => Some(finished.context("Cannot run bash")?),
            () = cx.session.detach.notified(), if is_real => None,
        };
        let Some(finished) = finished else { return cx.have_done(Work::Watch(running)).await };

        let Outcome { ending, summary, text: note, .. } = running.outcome(finished.end, timeout);
        let note = Some(note).filter(|note| !note.is_empty());
        let dir = finished.dir.unwrap_or_else(|| cx.dir.clone());
        let lost = cx
            .lost_dir
            .as_ref()
            .map(|lost| format!("[{} is gone, so this ran in {}.]", lost.display(), cx.dir.display()));
        let moved = (dir != cx.dir).then(|| format!("[The working directory is now {}.]", dir.display()));
        // A pipeline hides a failure, but a reader that prints such words has mostly found them in a file.
        let is_suspect = ending == Ending::Failed || (ending == Ending::Done && cx.confinement == Confinement::Sandbox);
        let output = running.output_so_far();
        let refused = is_suspect && confine.as_ref().is_some_and(|confine| confine.may_have_stopped(&output));
        if cx.stage.is_some() {
            let notes: Vec<_> = [refused.then(|| REHEARSAL_NOTE.into()), note].into_iter().flatten().collect();
            return Ok(Outcome { ending, ..Outcome::new(notes.join("\n"), summary) });
        }
        let confined =
            refused.then(|| if cx.confinement == Confinement::Sandbox { SANDBOX_NOTE } else { READ_ONLY_NOTE }.into());
        let was_blocked = refused && ending == Ending::Failed;
        let partial_run = match start_time.filter(|_| was_blocked) {
            Some(start_time) => cx.blocking(&start_time, |time, cx| describe_partial_run(*time, cx)).await?,
            None => None,
        };
        let stopped = was_blocked && partial_run.is_none();
        let hidden = confine.and_then(|confine| describe_hidden_paths(&confine, ending, &output, cx));
        let bare_repository = output.contains("safe.bareRepository is 'explicit'").then(|| BARE_REPOSITORY_NOTE.into());
        // A command that may run again must start where it did.
        *lock(&cx.session.dir) = Some(if stopped { cx.dir.clone() } else { dir });
        let notes: Vec<_> = [lost, moved.filter(|_| !stopped), hidden, bare_repository, confined, partial_run, note]
            .into_iter()
            .flatten()
            .collect();
        Ok(Outcome { ending, stopped, ..Outcome::new(notes.join("\n"), summary) })
    }
}

fn prepare_command(command: &str, cx: &Context) -> Result<(Option<Confine>, GuardedCommand)> {
    let mut plan = cx.policy().plan_command(command, &cx.dir);
    if cx.stage.is_some() {
        // A dry run cannot write the helper's report. Its secrets are hidden, and its output is only for the user.
        plan.insertions.clear();
    }
    let confine = confinement(&plan, cx).context("Cannot confine the command")?;
    let env_file = cx.session.written_env_file();
    let guarded = GuardedCommand::new(command, plan, &cx.config, &cx.dir, env_file.as_deref(), || cx.session.temp());
    Ok((confine, guarded.context("Cannot prepare the command")?))
}

fn confinement(plan: &CommandPlan, cx: &Context) -> std::io::Result<Option<Confine>> {
    Ok(match cx.confinement {
        _ if let Some(stage) = &cx.stage => Some(Confine::Rehearsal(stage.clone())),
        Confinement::None => None,
        Confinement::ReadOnly => Some(Confine::ReadOnly { temp: cx.session.temp()? }),
        Confinement::Sandbox => {
            let (mut read_only, mut hidden) = cx.policy().sandbox_exclusions();
            let writable: Vec<PathBuf> = cx.policy().working_dirs().map(Into::into).collect();
            // Where every read was checked, the workspace stays as it is, so that `git status` is accurate.
            let is_readable = |path: &mut PathBuf| {
                let is_below =
                    |directories: &[PathBuf]| directories.iter().any(|directory| path.starts_with(directory));
                (is_below(&plan.named.approved) && !cx.policy().must_omit(path, &plan.named.approved))
                    || (is_below(&writable) && !plan.has_unknown_reads)
            };
            read_only.extend(hidden.extract_if(.., is_readable));
            let visible = [&cx.policy().outputs[..], &plan.named.approved].concat();
            Some(Confine::Sandbox { temp: cx.session.temp()?, writable, read_only, hidden, visible })
        }
    })
}

/// A note on the hidden paths that the `output` mentions, or on all in the workspace if the command failed.
fn describe_hidden_paths(confine: &Confine, ending: Ending, output: &str, cx: &Context) -> Option<String> {
    let Confine::Sandbox { hidden, writable, .. } = confine else { return None };
    let mut names = Vec::new();
    for path in hidden {
        let is_in_workspace = writable.iter().any(|directory| path.starts_with(directory));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_relevant = if is_in_workspace {
            ending == Ending::Failed || output.contains(&*name)
        } else {
            output.contains(&*path.to_string_lossy())
        };
        if is_relevant {
            names.push(cx.show(path));
        }
    }
    let list = text::few(names, MAX_LISTED_PATHS).join(", ");
    (!list.is_empty()).then(|| format!("[The sandbox hides the content of {list}, which may hold secrets. Opening a hidden path fails, so a copy or an archive lacks it.]"))
}

/// None if the command, which started at `start_time`, changed no file and can therefore be repeated.
fn describe_partial_run(start_time: SystemTime, cx: &Context) -> Result<Option<String>> {
    let roots: Vec<PathBuf> = cx.policy().working_dirs().map(Into::into).collect();
    let effect = match process::find_modifications(&roots, &cx.session.temp()?, &cx.policy().own_dirs, start_time) {
        Modifications::None => return Ok(None),
        Modifications::Unknown => "may have changed files".into(),
        Modifications::Found(paths) => {
            let names = paths.iter().map(|path| cx.show(path)).collect();
            format!("changed {}", text::few(names, MAX_LISTED_PATHS).join(", "))
        }
    };
    Ok(Some(format!(
        "[Before it failed, the command {effect}, so it was not repeated outside the sandbox. \
         Run only the remaining steps with dangerouslyDisableSandbox.]"
    )))
}
