//! `-p`: where the prompts come from, and the flags that only a script has.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context as _, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::sync::mpsc;

use crate::cli::{Cli, Format};
use crate::config::{Config, UsageError};
use crate::headless::{self, Headless, Shape};
use crate::knowledge::Shelf;
use crate::protocol::{Command, Connection, MAX_INPUT_BYTES, TurnEnd};
use crate::text;
use crate::tui;

/// A pipe that stays silent this long may be one that a parent process left open, so the wait is explained.
const PIPE_PATIENCE: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

pub enum Input {
    Attachment(String),
    Prompt(String),
}

/// An error ends the run.
pub type Prompts = mpsc::Receiver<Result<Input, String>>;

pub fn prompts(cli: &Cli, config: &Config) -> Result<Prompts> {
    let first = cli.prompt.as_deref().filter(|prompt| !prompt.trim().is_empty());
    let slash = first
        .and_then(|prompt| prompt.strip_prefix('/')?.split(char::is_whitespace).next())
        .filter(|name| text::is_command_name(name));
    let is_path = |name| std::path::Path::new("/").join(name).exists();
    let is_command = match slash {
        Some(name)
            if name == "compact"
                || name.starts_with("mcp__")
                || Shelf::read(config).command(&format!("/{name}")).is_some() =>
        {
            true
        }
        Some(name) if tui::has_command(name) || !is_path(name) => {
            let fault = if tui::has_command(name) { "works only on the screen" } else { "is no skill or command" };
            bail!(UsageError(format!("/{name} {fault}. To send it as a message, start with a space.")));
        }
        _ => false,
    };
    let (sender, prompts) = mpsc::channel(2);
    if cli.input_format.as_deref() != Some("stream-json") {
        let piped = Some(piped_input()?).filter(|piped| !piped.trim().is_empty());
        // It is data, and must not become a command's arguments.
        let (attached, joined) = if is_command { (piped, None) } else { (None, piped) };
        attached.into_iter().try_for_each(|text| sender.try_send(Ok(Input::Attachment(text))))?;
        let parts: Vec<_> = first.into_iter().chain(joined.as_deref()).collect();
        ensure!(!parts.is_empty(), UsageError("-p needs a prompt, as an argument or on stdin.".into()));
        sender.try_send(Ok(Input::Prompt(parts.join("\n\n"))))?;
        return Ok(prompts);
    }
    first.into_iter().try_for_each(|prompt| sender.try_send(Ok(Input::Prompt(prompt.into()))))?;
    std::thread::spawn(move || {
        for number in 1.. {
            let mut line = String::new();
            let prompt = match io::stdin().lock().take(MAX_INPUT_BYTES + 1).read_line(&mut line) {
                Ok(0) => return,
                Ok(size) if size as u64 > MAX_INPUT_BYTES => {
                    Err(format!("it is over the limit of {}", text::limit(MAX_INPUT_BYTES)))
                }
                Ok(_) if line.trim().is_empty() => continue,
                Ok(_) => headless::prompt_of_line(&line),
                Err(error) => Err(error.to_string()),
            };
            let prompt = prompt
                .map(|prompt| prompt.filter(|text| !text.trim().is_empty()))
                .map_err(|why| format!("Line {number} of stdin: {why}."));
            if prompt.transpose().is_some_and(|prompt| sender.blocking_send(prompt.map(Input::Prompt)).is_err()) {
                return;
            }
        }
    });
    Ok(prompts)
}

/// Returns whether every turn was finished. Without a screen only a hook interrupts one.
pub async fn run(cli: &Cli, agent: &mut Connection, mut prompts: Prompts) -> io::Result<bool> {
    let shape = match cli.output_format {
        Format::Text => None,
        Format::Json => Some(if cli.verbose { Shape::Array } else { Shape::Result }),
        Format::StreamJson => Some(Shape::Lines { with_partial: cli.include_partial_messages }),
    };
    let (mut front_end, mut all_done) = (Headless::new(cli.verbose, shape), true);
    while let Some(input) = prompts.recv().await {
        match input.map_err(io::Error::other)? {
            Input::Attachment(text) => {
                drop(agent.commands.send(Command::AttachText { label: "the piped input".into(), text }).await)
            }
            Input::Prompt(text) => all_done &= front_end.run(agent, text).await? == TurnEnd::Done,
        }
    }
    Ok(all_done)
}

fn piped_input() -> Result<String> {
    let (stdin, mut piped) = (io::stdin(), Vec::new());
    if !stdin.is_terminal() {
        if rustix::event::poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&PIPE_PATIENCE)) == Ok(0) {
            headless::diagnose("Waiting for stdin to end. If nothing is meant to come, redirect it from /dev/null.");
        }
        stdin.lock().take(MAX_INPUT_BYTES + 1).read_to_end(&mut piped).context("Cannot read stdin")?;
    }
    if piped.len() as u64 > MAX_INPUT_BYTES {
        let most = text::limit(MAX_INPUT_BYTES);
        bail!(UsageError(format!(
            "The piped input is over the limit of {most}. Save it to a file and name that in the prompt."
        )));
    }
    Ok(encoding_rs::UTF_8.decode(&piped).0.into())
}
