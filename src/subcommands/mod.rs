//! The commands that run no agent. `permissions` and `trust` are here.

mod doctor;
mod history;
mod mcp;
mod models;
mod replay;
mod sessions;
mod undo;

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write as _};
use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;

use crate::cli::{Cli, Command, Permissions};
use crate::config::{Config, UsageError};
use crate::permissions::Access;
use crate::protocol::{Call, Confinement, Ruling, Withheld};
use crate::tools::convert;
use crate::{headless, paths, text};

/// Returns the exit code.
pub fn run(command: &Command, load: impl FnOnce() -> Result<Config>, workspace: &Path) -> Result<u8> {
    let mut text = Vec::new();
    match command {
        Command::Doctor => return until_stopped(doctor::run(load(), workspace)),
        Command::PdfText { first, last } => return convert::print_pdf(*first, *last).map(|()| 0),
        Command::HtmlText => return convert::print_html().map(|()| 0),
        Command::Completions { shell } => clap_complete::generate(*shell, &mut Cli::command(), "triptych", &mut text),
        Command::Man => clap_mangen::Man::new(Cli::command()).render(&mut text)?,
        _ => return with_settings(command, &load()?),
    }
    Ok(headless::print(&String::from_utf8_lossy(&text)).map(|()| 0)?)
}

fn with_settings(command: &Command, config: &Config) -> Result<u8> {
    let report = match command {
        Command::Models(flags) => return until_stopped(models::run(flags, config)),
        Command::Undo(flags) => return undo::run(flags, config),
        Command::Mcp(command) => return mcp::run(command, config),
        Command::History(flags) => return history::run(flags, &config.library(), config.policy.workspace()),
        Command::Sessions { command, list } => {
            return sessions::run(command.as_ref(), list, &config.library()).map(|()| 0);
        }
        Command::Permissions(permissions) => {
            config.remarks().iter().for_each(|remark| headless::diagnose(remark));
            match permissions {
                Permissions::Check { call, history: true, ruling } => {
                    replay::run(call, *ruling, config, &config.library())?
                }
                Permissions::Check { call, .. } => check(call, config)?,
                Permissions::List => list(config),
            }
        }
        Command::Trust { revoke: true } => {
            config.revoke_trust().map(|()| "This project is no longer trusted.".into())?
        }
        Command::Trust { .. } => {
            let (of_terms, claims): (Vec<_>, Vec<_>) = config.withheld_terms().into_iter().unzip();
            let item = |item: &Withheld| format!("  {}\n    {}\n", item.source, item.text.replace('\n', "\n    "));
            let items: String = config.withheld.iter().chain(&of_terms).map(item).collect();
            if items.is_empty() {
                return Ok(headless::print("There is nothing to trust that is not trusted already.").map(|()| 0)?);
            }
            headless::print(&text::reveal(&format!("This project's settings would:\n{items}")))?;
            if io::stdin().is_terminal() && !confirmed("Trust them?")? {
                return Ok(1);
            }
            config.trust()?;
            config.trust_also(claims).map(|()| "Trusted. A change to these settings will ask again.".into())?
        }
        _ => unreachable!("the others need no settings, and are taken before"),
    };
    headless::print(&text::reveal(&report))?;
    Ok(0)
}

/// Runs the work, unless a signal ends the program first.
fn until_stopped(work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let code = runtime.block_on(async {
        let stopped = crate::launch::stop_signal()?;
        tokio::select! { code = stopped => Ok(code), code = work => code }
    });
    runtime.shutdown_background();
    code
}

fn confirmed(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

fn list(config: &Config) -> String {
    let policy = &config.policy;
    let source = config.sources.get("mode").map_or("built in".into(), |source| policy.cite(source));
    let mut lines = vec![format!("mode   {}  · {source}", policy.mode)];
    lines.extend(
        policy.added_dirs.iter().map(|(dir, source)| format!("dir    {}  · {}", dir.display(), policy.cite(source))),
    );
    lines.extend(
        config
            .rule_lines()
            .iter()
            .map(|rule| format!("{:<6} {}  · {}", rule.ruling.name(), text::one_line(&rule.text, 500), rule.source)),
    );
    lines.join("\n")
}

fn check(written: &str, config: &Config) -> Result<String> {
    let usage = || {
        UsageError(format!(
            "`{written}` is not a call. Write it as 'Bash(git push -f)', 'Read(.env)' or 'Edit(src/main.rs)'."
        ))
    };
    let (tool, subject) = match written.trim().split_once('(') {
        Some((tool, rest)) => (tool, rest.strip_suffix(')').ok_or_else(usage)?),
        None => (written.trim(), ""),
    };
    let (policy, dir) = (&config.policy, config.policy.workspace());
    let path = paths::absolute(subject, dir, policy.home());
    let access = match tool.to_lowercase().as_str() {
        "bash" | "read" | "edit" | "write" if subject.is_empty() => return Err(usage().into()),
        "bash" => Access::Command { text: subject.into(), dir: dir.into(), unconfined: false },
        "read" | "grep" | "glob" => Access::Read(path),
        "edit" | "write" => Access::Write(path),
        "agent" | "skill" => Access::Kind(subject.into()),
        "webfetch" => {
            let address = subject.strip_prefix("domain:").map_or(subject.into(), |host| format!("https://{host}"));
            Access::Fetch(
                address.parse().map_err(|_| UsageError("Write it as 'WebFetch(https://example.com/page)'.".into()))?,
            )
        }
        name if name.is_empty() || name.contains(char::is_whitespace) => return Err(usage().into()),
        _ => Access::Unknown { read_only: false },
    };
    let verdict = policy.judge(&Call::new(tool, serde_json::json!({}), subject), &access, &[]);
    let confined = match verdict.confinement {
        Confinement::ReadOnly => ", confined to reading",
        Confinement::Sandbox if verdict.ruling() != Ruling::Deny => ", in the sandbox",
        _ => "",
    };
    let mut report = format!("{} in {} mode{confined}\n", verdict.ruling().name(), policy.mode);
    for part in &verdict.parts {
        writeln!(report, "  {:<5}  {}  ({})", part.ruling.name(), text::one_line(&part.text, 200), part.reason)?;
    }
    if verdict.ruling() == Ruling::Ask && !verdict.remedies().is_empty() {
        writeln!(report, "It would run unasked with: {}", text::one_line(&verdict.remedies().join(", "), 1000))?;
    }
    Ok(report)
}
