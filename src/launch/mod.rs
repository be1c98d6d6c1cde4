//! The program: connects the configuration, the agent and a front end, and turns the outcome into an exit code.

mod script;
mod threads;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};

use self::threads::Threads;
pub(crate) use self::threads::stop_signal;
use crate::cli::{Cli, Command, Options};
use crate::config::{Config, FrontEnd, UsageError};
pub use crate::process::erase_initial_secrets;
use crate::protocol::{self, Connection, Reach};
pub use crate::secrets::run_if_invoked as run_secret_helper;
use crate::{Agent, Conversation, acp, headless, logging, process, store, subcommands, tour, tui};

pub fn run(cli: &Cli) -> ExitCode {
    ExitCode::from(start(cli).unwrap_or_else(|error| {
        headless::diagnose(&format!("error: {error:#}"));
        if error.is::<UsageError>() { 2 } else { 1 }
    }))
}

fn start(cli: &Cli) -> Result<u8> {
    let workspace = std::env::current_dir().context("Cannot use the current directory")?;
    let front_end = match (cli.print, cli.input_format.as_deref()) {
        (false, _) => FrontEnd::Screen,
        (_, Some("stream-json")) => FrontEnd::Prompts,
        _ => FrontEnd::OneTurn,
    };
    let load = || load(&workspace, &cli.options, front_end);
    let is_tour = match &cli.command {
        Some(Command::Acp) => return serve_editor(cli.options.clone()),
        Some(Command::Tour) => true,
        Some(command) => return subcommands::run(command, load, &workspace),
        None => false,
    };
    let load = || load().and_then(|config| config.check_start().map(|()| config));
    // The tour works whatever is wrong with the settings.
    let config = (!is_tour).then(load).transpose()?;
    let prompts = match (io::stdin().is_terminal() && io::stdout().is_terminal(), &config) {
        (_, Some(config)) if cli.print => Some(script::prompts(cli, config)?),
        (true, _) => None,
        (_, None) => bail!(UsageError("The tour needs a terminal.".into())),
        _ => bail!(UsageError(
            "The screen needs a terminal. For scripts and pipes use -p: triptych -p \"your request\"".into()
        )),
    };
    let own = config.map(|config| conversation(cli, &config).map(|conversation| (config, conversation))).transpose()?;
    own.iter().for_each(|(config, _)| logging::init(config.data_dir.join("triptych.log")));
    Threads::run(async |threads| match (own, prompts) {
        (Some((mut config, conversation)), Some(prompts)) => {
            config.undo.is_enabled = !cli.no_session_persistence;
            let dir = conversation.dir().to_owned();
            let unsaved_flag = conversation.get_unsaved_flag();
            let front_end = async |agent: &mut Connection| script::run(cli, named(agent, cli), prompts).await;
            let end = threads.attend(Agent::new(config).resume(conversation), front_end).await;
            if cli.no_session_persistence && dir.exists() {
                store::remove(&dir)?;
            }
            let is_lost = unsaved_flag.load(std::sync::atomic::Ordering::Relaxed) && !cli.no_session_persistence;
            end.map(|end| end.map_or_else(|code| code, |all_done| u8::from(!all_done || is_lost)))
        }
        (own, _) => on_screen(cli, own, load, threads).await,
    })
}

fn load(workspace: &Path, options: &Options, front_end: FrontEnd) -> Result<Config> {
    let mut config = Config::load_with(workspace, options)?;
    (config.front_end, config.program) = (front_end, std::env::current_exe().unwrap_or(config.program));
    config.policy.helper_program = std::env::current_exe().ok();
    Ok(config)
}

fn named<'a>(agent: &'a mut Connection, cli: &Cli) -> &'a mut Connection {
    cli.name.iter().for_each(|name| drop(agent.commands.try_send(protocol::Command::Rename(name.clone()))));
    agent
}

fn open_for_editor(wanted: acp::Wanted, mut options: Options) -> Result<Agent> {
    let acp::Wanted { workspace, more_dirs, servers, saved } = wanted;
    options.mcp_config.push(servers.to_string());
    options.add_dir.extend(more_dirs);
    let config = load(&workspace, &options, FrontEnd::Prompts)?;
    config.check_start()?;
    logging::init(config.data_dir.join("triptych.log"));
    let library = config.library();
    let conversation = match saved {
        Some(id) => Conversation::open(&library.find_here(&id)?.dir)?,
        None => Conversation::new(library.new_dir(None)),
    };
    Ok(Agent::new(config).resume(conversation))
}

fn serve_editor(options: Options) -> Result<u8> {
    Threads::run(async |threads| {
        let agents = threads.agents.clone();
        let sessions =
            acp::Sessions::new(move |wanted| Ok(open_for_editor(wanted, options.clone())?.spawn_on(&agents)));
        let end = tokio::select! { code = &mut threads.stopped => Ok(code), end = sessions.serve() => end.map(|()| 0) };
        threads.unless_hung(sessions.close()).await;
        Ok(end?)
    })
}

/// Without settings and a conversation of the person's `own`, it is the tour alone.
async fn on_screen(
    cli: &Cli,
    mut own: Option<(Config, Conversation)>,
    load: impl Fn() -> Result<Config>,
    threads: &mut Threads,
) -> Result<u8> {
    let host = tui::Host {
        page: process::page,
        edit: process::edit,
        paste_image: process::paste_image,
        copy: process::copy_in_tmux,
    };
    let preferences = own.as_ref().map(|(config, _)| config.screen.clone()).unwrap_or_default();
    let (mut terminal, is_tour) = (tui::Terminal::open(host, preferences)?, own.is_none());
    if let Some((config, _)) = own.as_mut().filter(|(config, _)| !config.withheld.is_empty()) {
        let answer = tokio::select! { code = &mut threads.stopped => return Ok(code), answer = terminal.ask_for_trust(&config.withheld) => answer? };
        match answer {
            tui::Trust::Given => *config = config.trust().and_then(|()| load())?,
            tui::Trust::Withheld => {}
            tui::Trust::Quit => return Ok(0),
        }
    }
    loop {
        if let Some((config, conversation)) = own {
            let opening = if cli.resume.as_deref() == Some("") { tui::Opening::Choose } else { tui::Opening::Send };
            let front_end =
                async |agent: &mut Connection| terminal.run(named(agent, cli), cli.prompt.clone(), opening).await;
            match threads.attend(Agent::new(config).resume(conversation), front_end).await? {
                Ok(tui::Exit::ToTour) => {}
                Ok(tui::Exit::Quit(conversation)) => {
                    threads.last_words.extend(
                        conversation.map(|id| format!("To go on with this conversation: triptych --resume {id}")),
                    );
                    return Ok(0);
                }
                Err(code) => return Ok(code),
            }
        }
        let (config, _sample) = tour::set_up()?;
        let front_end = async |agent: &mut Connection| terminal.run(agent, None, tui::Opening::Tour).await;
        let end = threads.attend(Agent::new(config), front_end).await?;
        if is_tour || end.is_err() {
            return Ok(end.err().unwrap_or(0));
        }
        let config = load()?;
        own = Some((config.clone(), conversation(cli, &config)?));
    }
}

/// The one to start in. With a bare `--resume` that is a new one, until the person has chosen.
fn conversation(cli: &Cli, config: &Config) -> Result<Conversation> {
    let library = config.library();
    let earlier = match cli.resume.as_deref() {
        Some("") if cli.print || cli.fork_session => {
            bail!(UsageError("Here --resume needs an id or a name. `triptych sessions` lists them.".into()))
        }
        Some("") => None,
        Some(wanted) => Some(library.find_here(wanted)?),
        None if cli.r#continue => Some(library.list(Reach::Project).next().context(
            "This project has no conversation to continue. `triptych sessions --all` lists every project's.",
        )?),
        None => None,
    };
    let new = library.new_dir(cli.session_id);
    match earlier {
        Some(_) if !cli.fork_session && cli.session_id.is_some() => {
            bail!(UsageError("--session-id names a new conversation, so here it needs --fork-session.".into()))
        }
        Some(earlier) if !cli.fork_session && library.is_here(&earlier.dir) => Conversation::open(&earlier.dir),
        _ if new.exists() => bail!("A conversation with that id exists. Go on with it by --resume."),
        Some(earlier) => Conversation::fork(&earlier.dir, &new),
        None => Ok(Conversation::new(new)),
    }
}
