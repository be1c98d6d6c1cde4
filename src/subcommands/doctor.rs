//! `triptych doctor`: what is set up, what is wrong, and how to mend it.

use std::io::IsTerminal;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future;

use crate::config::Config;
use crate::knowledge::{self, Instructions, Shelf};
use crate::mcp::Servers;
use crate::model::{Client, Dialect};
use crate::process::{self, Stage};
use crate::protocol::{Mode, ServerState};
use crate::{headless, paths, store, text};

#[derive(Default)]
struct Report {
    lines: Vec<String>,
    has_faults: bool,
}

impl Report {
    fn add(&mut self, mark: char, finding: &str, fix: &str) {
        self.lines.push(format!("  {mark} {}", text::one_line(finding, 1000)));
        self.lines.extend((!fix.is_empty()).then(|| format!("    Fix: {}", text::escape_controls(fix))));
    }

    fn good(&mut self, finding: &str) {
        self.add('✓', finding, "");
    }

    /// It works without, but less well.
    fn lacks(&mut self, finding: &str, fix: &str) {
        self.add('!', finding, fix);
    }

    fn fault(&mut self, finding: &str, fix: &str) {
        self.has_faults = true;
        self.add('✗', finding, fix);
    }

    /// Each section is printed when it is done, since some wait for servers.
    fn print(&mut self, heading: &str) -> Result<()> {
        Ok(headless::print(&format!("{heading}\n{}", std::mem::take(&mut self.lines).join("\n")))?)
    }
}

/// Returns 1 if something does not work. It also runs when the settings cannot be loaded.
pub async fn run(loaded: Result<Config>, workspace: &std::path::Path) -> Result<u8> {
    let mut report = Report::default();
    let is_loaded = loaded
        .as_ref()
        .inspect_err(|error| {
            report.fault(
                &format!("{error:#}"),
                "correct that, and run this again. The model and the MCP servers are not checked until then.",
            )
        })
        .is_ok();
    let config = loaded.or_else(|_| Config::new(workspace))?;
    settings(&config, is_loaded, &mut report);
    report.print("Settings")?;
    if is_loaded {
        knowledge(&config, &mut report);
        report.print("Instructions, skills and subagents")?;
        model(&config, &mut report).await;
        report.print("Model")?;
        servers(&config, &mut report).await;
        report.print("MCP servers")?;
    }
    safety(&config, &mut report);
    report.print("Commands and sandbox")?;
    terminal(&mut report);
    report.print("Terminal")?;
    Ok(report.has_faults.into())
}

fn settings(config: &Config, is_loaded: bool, report: &mut Report) {
    let show = |path: &std::path::Path| paths::show(path, config.policy.workspace());
    let files = config.settings_files();
    files.iter().for_each(|file| report.good(&format!("Read {}", show(file))));
    if files.is_empty() && is_loaded {
        report.good(&format!("No settings file, and none is needed. Yours would be {}", show(&config.settings_file())));
    }
    crate::tui::check_keys(&config.screen)
        .err()
        .into_iter()
        .for_each(|why| report.fault(&why, "correct that binding."));
    config.notices.iter().for_each(|notice| report.lacks(notice, ""));
    config
        .unsupported
        .iter()
        .for_each(|keys| report.lacks(keys, "nothing, unless you rely on one. Claude Code still reads them."));
    if !config.withheld.is_empty() {
        let finding =
            format!("Not trusted, and so left out: {} of this project", text::count(config.withheld.len(), "setting"));
        report.lacks(&finding, "look at them with `triptych trust`.");
    }
    match store::create_private_dir(&config.data_dir).and_then(|()| tempfile::tempfile_in(&config.data_dir)) {
        Ok(_) => report.good(&format!("Conversations are stored in {}", show(&config.data_dir))),
        Err(error) => report.fault(
            &format!("Cannot write in {}: {error}", show(&config.data_dir)),
            "make it writable, or set XDG_DATA_HOME.",
        ),
    }
}

fn knowledge(config: &Config, report: &mut Report) {
    let (instructions, shelf) = (Instructions::read(config), Shelf::read(config));
    instructions
        .general()
        .for_each(|found| report.good(&format!("Read {}", knowledge::show(&found.path, &config.policy))));
    let rules = instructions.count() - instructions.general().count();
    let skills: Vec<_> = shelf.skills.iter().filter(|skill| skill.dir().is_some()).collect();
    let roles: Vec<_> = shelf.roles.iter().filter(|role| !role.is_built_in()).collect();
    let counts = [(skills.len(), "skill"), (roles.len(), "subagent"), (rules, "rule")]
        .map(|(count, noun)| text::count(count, noun));
    report.good(&format!("{}, {} and {} for certain paths", counts[0], counts[1], counts[2]));
    instructions
        .problems
        .iter()
        .chain(&shelf.problems)
        .chain(&shelf.unsupported)
        .for_each(|problem| report.lacks(problem, ""));
    for terms in skills.iter().map(|skill| &skill.terms).chain(roles.iter().map(|role| &role.terms)) {
        match config.grants(terms, false) {
            Ok(grants) => grants.notices.iter().for_each(|notice| report.lacks(notice, "")),
            Err(error) => report.fault(&format!("{error:#}"), "correct that rule. Until then the file cannot be used."),
        }
    }
}

async fn model(config: &Config, report: &mut Report) {
    let (model, client) = (config.resolve(&config.model).unwrap_or_default(), Client::new(config.network.clone()));
    let Ok(provider) = config.provider_of(&model) else { return };
    let source = config
        .sources
        .get("model")
        .map_or("the default".into(), |source| format!("from {}", config.policy.cite(source)));
    if let Err(error) = config.check_start() {
        return report.fault(&format!("{error:#}"), "change that setting. Until then no session can start.");
    }
    if provider.problem().is_some() {
        let fix = format!("start `triptych` and follow the set-up, or set {}.", provider.key_variables.join(" or "));
        return report.fault(&format!("{} ({source}) needs a key, and there is none", model.name()), &fix);
    }
    let listed = match client.check(provider).await {
        Ok(listed) => listed,
        Err(error) => {
            let key = if provider.key.is_none() && provider.key_command.is_some() {
                "the key command"
            } else {
                "the key (/login on the screen stores a new one)"
            };
            let fix = format!("check {key}, {} and the network.", provider.address_setting());
            return report.fault(&format!("{} ({source}): {error}", model.name()), &fix);
        }
    };
    let is_listed = |id: &String| {
        *id == model.id || id.strip_prefix(&model.id).is_some_and(|rest| rest == ":latest" || rest.starts_with("-20"))
    };
    if listed.is_empty() {
        report.lacks(
            &format!(
                "{} answers but lists no models, so the key and the model are not checked: {}",
                provider.name,
                provider.describe()
            ),
            "",
        );
    } else if listed.iter().any(|listed| is_listed(&listed.id)) || provider.dialect == Dialect::Llamacpp {
        report.good(&format!("{} answers: {}", provider.name, provider.describe()));
    } else {
        let fix = format!("choose one of `triptych models {}`.", provider.name);
        return report
            .fault(&format!("{} ({source}) is not among the models of {}", model.name(), provider.origin()), &fix);
    }
    let model = client.size_up(provider, &model).await;
    let finding = format!("{} ({source}): {}", model.name(), model.describe());
    match model.context.map(u64::from) {
        None => report.lacks(
            &format!("{} ({source}) has an unknown window", model.name()),
            &format!("set `context` under [models.\"{}\"] in config.toml.", model.name()),
        ),
        Some(..32_000) => report.lacks(
            &finding,
            "give it 64,000 tokens or more: OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp.",
        ),
        Some(_) => report.good(&finding),
    }
}

async fn servers(config: &Config, report: &mut Report) {
    let ((definitions, notices), (servers, _news)) = (config.mcp_servers(), Servers::new());
    notices.iter().for_each(|notice| report.lacks(notice, ""));
    servers.sync(definitions, &Arc::new(config.clone()));
    future::join_all(servers.all().iter().map(|server| server.started())).await;
    for server in servers.views() {
        let (finding, name) = (format!("{}: {}", server.name, server.summary()), text::word(&server.name));
        match server.state {
            ServerState::NeedsLogin(_) => report.fault(&finding, &format!("triptych mcp login {name}")),
            ServerState::Failed(_) => report.fault(
                &finding,
                &format!("correct it in {}. `triptych mcp list {name}` shows what it printed.", server.source),
            ),
            _ => report.good(&finding),
        }
    }
    if report.lines.is_empty() {
        report.good("None are set up");
    }
    servers.close().await;
}

fn safety(config: &Config, report: &mut Report) {
    let (policy, path) = (&config.policy, std::env::var_os("PATH").unwrap_or_default());
    match std::env::split_paths(&path).map(|dir| dir.join("bash")).find(|bash| bash.is_file()) {
        Some(bash) => report.good(&format!("Commands run in {}", bash.display())),
        None => report.fault("There is no bash on the PATH, so no command can run", "install bash."),
    }
    let on_linux = |fix| if cfg!(target_os = "linux") { fix } else { "none; it needs Linux." };
    match policy.confines_readers {
        true => report.good("Read-only commands are confined by Landlock"),
        false => report.lacks(
            "Read-only commands are not confined",
            on_linux("use Linux 5.13 or later, with Landlock switched on."),
        ),
    }
    let fix = on_linux("install bubblewrap 0.11 or later, and allow it user namespaces.");
    match process::sandbox_problem(policy.workspace()) {
        Some(problem) if policy.mode == Mode::Sandbox => {
            report.fault(&format!("The mode is sandbox, but {problem}"), fix)
        }
        Some(problem) => report.lacks(&format!("No sandbox mode and no rehearsals: {problem}"), fix),
        None => {
            report.good("The sandbox starts");
            match Stage::new(policy.workspace(), policy.working_dirs(), Vec::new()) {
                Ok(_) => report.good("Commands can be rehearsed"),
                Err(why) => report.lacks("Commands cannot be rehearsed", &why),
            }
        }
    }
    if policy.home().starts_with(policy.workspace()) {
        report.lacks("In your home directory, undo does not cover commands", "start triptych in a project's folder.");
    }
}

fn terminal(report: &mut Report) {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    match crossterm::terminal::size().ok().filter(|_| std::io::stdin().is_terminal()) {
        Some((columns @ 80.., rows @ 24..)) => report.good(&format!("{columns}×{rows} cells")),
        Some((columns, rows)) => {
            report.lacks(&format!("Only {columns}×{rows} cells"), "make the window 80×24 or larger.")
        }
        None => report.lacks("This is not a terminal, so only -p works here", "run triptych in a terminal."),
    }
    match variable("TERM") {
        Some(term) if term != "dumb" => report.good(&format!("TERM is {term}")),
        _ => report.lacks("TERM names no terminal that can draw the screen", "export TERM=xterm-256color"),
    }
    match ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable) {
        Some(locale) if locale.to_lowercase().replace('-', "").contains("utf8") => {
            report.good(&format!("The locale is {locale}"))
        }
        _ => report.lacks("The locale is not UTF-8, so borders may be garbled", "export LANG=C.UTF-8"),
    }
    if variable("TMUX").is_some() {
        report.lacks(
            "tmux holds back Shift+Enter and copying unless told",
            "in tmux.conf: set -s extended-keys on; set -s set-clipboard on",
        );
    }
}
