//! `triptych mcp`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use futures_util::future;

use crate::cli::{Mcp, NewServer, Scope};
use crate::config::{self, Config, UsageError};
use crate::mcp::{self, Definition, OAuth, Order, Plan, Servers, Tokens, Written};
use crate::permissions::Source;
use crate::protocol::{ServerState, ServerView};
use crate::{headless, launch, text};

const LOG_LINES: usize = 5;

/// Returns the exit code.
pub fn run(command: &Mcp, config: &Config) -> Result<u8> {
    let report = match command {
        Mcp::Add(new) => add(&new.name, written(new), new.scope, config)?,
        Mcp::AddJson { name, json, scope } => {
            let entry = serde_json::from_str(json).map_err(|error| format!("that is not valid JSON: {error}"));
            add(name, entry.and_then(|entry| config::server_from_json(&entry)), *scope, config)?
        }
        Mcp::Remove { name, scope } => {
            format!("Removed {name} from {}.", config.remove_server(*scope, name)?.display())
        }
        Mcp::Logout { name } => {
            match Tokens::of(&Plan::new(&named(name, config)?, Arc::new(config.clone()))).remove()? {
                true => format!("Removed the login to {name}."),
                false => format!("There was no login to {name}."),
            }
        }
        Mcp::List { name } => {
            let (mut definitions, notices) = config.mcp_servers();
            definitions.retain(|server| name.as_ref().is_none_or(|name| *name == server.name));
            ensure!(
                name.is_none() || !definitions.is_empty(),
                "There is no such MCP server in use. `triptych mcp list` shows them."
            );
            config.remarks().iter().chain(&notices).for_each(|remark| headless::diagnose(remark));
            return with_servers(definitions, config, async |servers| {
                let views = servers.views();
                let none = "There are no MCP servers in use. `triptych mcp add` adds one.";
                let offered = views
                    .iter()
                    .filter(|_| name.is_some())
                    .flat_map(|server| server.tools.iter().chain(&server.prompts));
                let offered = offered.map(|one| format!("  {} {} {}\n", one.name, one.usage, one.description));
                Ok(if views.is_empty() { none.into() } else { views.iter().map(describe).chain(offered).collect() })
            });
        }
        Mcp::Login { name } => return with_servers(vec![named(name, config)?], config, log_in),
    };
    headless::print(&text::reveal(&report))?;
    Ok(0)
}

fn add(name: &str, written: Result<Written, String>, scope: Scope, config: &Config) -> Result<String> {
    let server = written
        .and_then(|written| Definition::new(name, written, config.policy.workspace().into(), Source::Session))
        .map_err(UsageError)?;
    let file = config.add_server(scope, &server)?;
    let sse = (server.written.r#type.as_deref() == Some("sse")).then_some(
        "The old SSE transport is not supported, so this works only if the address speaks streamable HTTP too.\n",
    );
    Ok(format!(
        "Added {name} to {}: {}\n{}`triptych mcp list` tries it.",
        file.display(),
        server.target(),
        sse.unwrap_or_default()
    ))
}

fn named(name: &str, config: &Config) -> Result<Definition> {
    let found = config.mcp_servers().0.into_iter().find(|server| server.name == name && server.is_enabled());
    let found = found.with_context(|| {
        format!("There is no MCP server {name} that is on and trusted. `triptych mcp list` shows them.")
    })?;
    ensure!(found.written.url.is_some(), "{name} is a program. Only a server at an address has a login.");
    Ok(found)
}

/// Connects to the servers, prints what `work` makes of them, and ends them also on a signal.
fn with_servers(
    definitions: Vec<Definition>,
    config: &Config,
    work: impl AsyncFnOnce(&Servers) -> Result<String>,
) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let code = runtime.block_on(async {
        let ((servers, _news), stopped) = (Servers::new(), launch::stop_signal()?);
        servers.sync(definitions, &Arc::new(config.clone()));
        let report = async {
            future::join_all(servers.all().iter().map(|server| server.started())).await;
            Ok(headless::print(&text::reveal(&work(&servers).await?)).map(|()| 0)?)
        };
        let code = tokio::select! { code = stopped => Ok(code), code = report => code };
        servers.close().await;
        code
    });
    runtime.shutdown_background();
    code
}

fn describe(server: &ServerView) -> String {
    let mut text = format!("{} {}  {}\n", server.mark(), server.name, server.summary());
    let origin = format!("{}  · {}", server.target, server.source);
    let log = text::plain(if matches!(server.state, ServerState::Failed(_)) { &server.log } else { "" });
    let last = text::last_lines(&log, LOG_LINES).into_iter().map(|line| format!("| {line}"));
    for line in std::iter::once(origin).chain(server.problems.iter().cloned()).chain(last) {
        let _ = writeln!(text, "    {}", text::one_line(&line, 500));
    }
    text
}

/// The server has been tried already, so its refusal is stored and says where to log in.
async fn log_in(servers: &Servers) -> Result<String> {
    let server = servers.all().pop().context("There is no such server.")?;
    let show = |url: &str| {
        let by_hand = if io::stdin().is_terminal() {
            "\nIf the browser is on another machine, paste the address that it ends on."
        } else {
            ""
        };
        headless::diagnose(&format!("Log in with your browser, at\n{url}{by_hand}"));
    };
    let pasted = async {
        let (typed, line) = tokio::sync::oneshot::channel();
        // A read of stdin cannot be cancelled, so it must not be one that the runtime waits for.
        std::thread::spawn(|| typed.send(io::stdin().lines().map_while(Result::ok).find(|line| line.contains("://"))));
        match line.await {
            Ok(Some(url)) => url,
            _ => future::pending().await,
        }
    };
    mcp::log_in(&server.plan, show, pasted).await.with_context(|| format!("Cannot log in to {}", server.name()))?;
    server.give(Order::Reconnect);
    server.started().await;
    Ok(format!("Logged in.\n{}", describe(&server.view())))
}

fn pairs(flag: &str, all: &[String], separator: char, form: &str) -> Result<BTreeMap<String, String>, String> {
    let pair = |pair: &String| {
        let (name, value) = pair.split_once(separator).filter(|(name, _)| !name.trim().is_empty())?;
        Some((name.trim().into(), if separator == ':' { value.trim() } else { value }.into()))
    };
    all.iter().map(pair).collect::<Option<_>>().ok_or_else(|| format!("{flag} takes {form}"))
}

fn written(new: &NewServer) -> Result<Written, String> {
    let mut words = new.target.clone();
    if let [line] = &words[..]
        && line.contains(' ')
        && !std::path::Path::new(line).exists()
    {
        words = shlex::split(line).filter(|words| !words.is_empty()).ok_or("the command's quotes do not match")?;
    }
    // As in a shell, and as `-e A=1 B=2 -- command` leaves them.
    let is_variable = |word: &&String| {
        word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
    };
    let env: Vec<_> =
        new.env.iter().cloned().chain(words.drain(..words.iter().take_while(is_variable).count())).collect();
    if words.is_empty() {
        return Err("the command is missing".into());
    }
    let first = words.remove(0);
    let looks_remote = first.starts_with("http://") || first.starts_with("https://");
    let is_remote = new.transport.as_deref().map_or(looks_remote, |transport| transport != "stdio");
    let mut written = Written {
        r#type: new.transport.clone().filter(|transport| transport == "sse"),
        env: pairs("--env", &env, '=', "NAME=value")?,
        headers: pairs("--header", &new.header, ':', "'Name: value'")?,
        oauth: OAuth { client_id: new.client_id.clone(), callback_port: new.callback_port, ..OAuth::default() },
        ..Written::default()
    };
    match is_remote {
        true if !looks_remote && !first.starts_with("${") => {
            return Err("an address starts with http:// or https://".into());
        }
        true if !words.is_empty() || !written.env.is_empty() => {
            return Err("a server at an address takes no arguments or --env".into());
        }
        true => written.url = Some(first),
        false if !written.headers.is_empty() || written.oauth != OAuth::default() => {
            return Err("headers and OAuth are for a server at an address".into());
        }
        false => (written.command, written.args) = (Some(first), words),
    }
    Ok(written)
}
