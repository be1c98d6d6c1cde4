//! What each command from the front end does. Those that must wait for the turn join the desk's queue.

use tokio::sync::mpsc;

use super::context::BYTES_PER_TOKEN;
use super::desk::{Desk, Job};
use crate::knowledge::{self, Instructions};
use crate::lock::lock;
use crate::mcp::{News, Order};
use crate::protocol::{Answer, Command, Event, Level};
use crate::{paths, store, text};

const MAX_NAME_CHARS: usize = 100;

impl Desk {
    /// Handles commands until the front end has gone, and then ends the MCP servers.
    pub async fn serve(&self, mut commands: mpsc::Receiver<Command>, mut news: mpsc::Receiver<News>) {
        let pass_on_news = async {
            let mut heard = Vec::new();
            while news.recv_many(&mut heard, 64).await > 0 {
                for (level, remark) in std::mem::take(&mut heard).into_iter().flatten() {
                    self.send(Event::Remark(level, remark)).await;
                }
                self.send(Event::Servers(self.servers.views())).await;
            }
        };
        let take_commands = async {
            while let Some(command) = commands.recv().await {
                if let Err(error) = self.obey(command).await {
                    self.send(Event::Remark(Level::Error, format!("{error:#}"))).await;
                }
            }
        };
        tokio::select! { biased; () = pass_on_news => {}, () = take_commands => {} }
        self.closed.cancel();
        self.servers.close().await;
    }

    async fn obey(&self, command: Command) -> anyhow::Result<()> {
        let say = |remark| self.send(Event::Remark(Level::Info, remark));
        match command {
            Command::Prompt(text) if text.trim().is_empty() => {}
            Command::Prompt(text) => self.queue(Job::Prompt(text)).await,
            Command::Compact(focus) => self.queue(Job::Compact(focus)).await,
            Command::Clear => self.queue(Job::Clear).await,
            Command::Resume(wanted) => self.queue(Job::Resume(wanted)).await,
            Command::Fork(name) => self.queue(Job::Fork(name)).await,
            Command::Answer { question, answer } => {
                // A late answer must not stop the next turn.
                if answer == (Answer::Deny { reason: None }) && self.is_open(question) {
                    self.return_prompts().await;
                }
                self.answer(question, answer);
            }
            Command::TakeBack => self.take_back().await,
            Command::Shell(command) => self.queue(Job::Shell(command)).await,
            Command::Background => self.tasks.detach.notify_waiters(),
            Command::StopTask(id) => drop(self.tasks.stop(&id)),
            Command::ListSkills => self.read_shelf().await,
            Command::FindFiles(query) => self.find_files(query),
            Command::ListPrompts => {
                let (past, has_draft) = lock(&self.prompts).load();
                self.send(Event::Prompts { past, has_draft }).await
            }
            Command::Remember(text) => lock(&self.prompts).add(&text),
            Command::SaveDraft(text) => lock(&self.prompts).save_draft(&text),
            Command::KeepImage(bytes) => {
                let kept = store::keep(&self.journal.dir().join(store::OUTPUTS), &bytes, "png");
                let shown = |path: std::path::PathBuf| knowledge::show(&path, &self.config().policy);
                self.send(Event::ImageKept(kept.map(shown).map_err(|error| format!("Cannot store the image: {error}"))))
                    .await
            }
            Command::SaveTheme(theme) => self.config().store_theme(theme)?,
            Command::Interrupt => self.interrupt().await,
            Command::SetMode(mode) => {
                let outcome = self.change(|config| config.set_mode(mode));
                self.send_status().await;
                self.send_remarks().await;
                outcome.map_err(anyhow::Error::msg)?;
            }
            Command::SetModel(name) => self.change_model(&name).await?,
            Command::AdoptModel(name) => {
                self.change_model(&name).await?;
                let (config, name) = (self.config(), self.model().name());
                config.store_model(&name)?;
                say(format!("{name} is your default now, in {}.", config.settings_file().display())).await;
            }
            Command::SetEffort(effort) => self.change_effort(effort).await,
            Command::ListModels => self.list_models().await,
            Command::SetUp(what) => self.queue(Job::SetUp(what)).await,
            Command::ListRules => {
                self.refresh().await;
                self.list_rules(self.closed.child_token());
            }
            Command::AddRule(ruling, rule) => {
                self.change(|config| config.save_rules(ruling, std::slice::from_ref(&rule)))?;
                say(format!("Saved for this project: {} {rule}", ruling.name())).await;
            }
            Command::RemoveRule(rule) => {
                self.change(|config| config.remove_rule(&rule))?;
                say(format!("Removed: {} {}", rule.ruling.name(), rule.text)).await;
            }
            Command::ListServers => {
                self.refresh().await;
                self.sync_servers();
                self.send_remarks().await;
                self.servers.all().iter().for_each(|server| server.take_up_login());
                self.send(Event::Servers(self.servers.views())).await;
            }
            Command::Reconnect(server) => self.order(&server, Order::Reconnect)?,
            Command::LogIn(server) => self.order(&server, Order::LogIn)?,
            Command::Rename(name) => self.rename(&name).await?,
            Command::ShowContext => {
                let mut report =
                    self.journal.memory().report(self.model().context.map(u64::from), self.compacts_at(&self.model()));
                // Before the first message, these are what will go with it.
                if report.files.is_empty() && report.skills.is_none() {
                    let config = self.config();
                    let line = |path, text: &str| {
                        (knowledge::show(path, &config.policy), (text.len() / BYTES_PER_TOKEN) as u64)
                    };
                    let instructions = Instructions::read(&config);
                    report.files = instructions.general().map(|found| line(&found.path, &found.text)).collect();
                    report.skills = self.shelf().announcement(&config.policy, true, true);
                }
                self.send(Event::Context(report)).await;
            }
            Command::ListConversations => self.list_conversations(),
            Command::Peek { dir, offset } => self.peek(dir, offset),
            Command::Search { id, reach, query, most_calls } => {
                self.search(id, reach, query, most_calls, self.next_search())
            }
            Command::Attach(attached) => {
                let (call, result) = *attached;
                // The model may read the rest of it, also if it is from another conversation.
                self.change(|config| config.policy.outputs.extend(result.output_file.as_deref().map(paths::resolve)));
                let label = text::one_line(&format!("{} {}", call.tool, call.subject), 100);
                let call = store::markdown::call(&call, Some(&result), usize::MAX);
                self.attach(Some((label, format!("The person attached this earlier call:\n\n{call}")))).await;
            }
            Command::AttachText { label, text } => {
                let text = format!("The person attached {label}:\n\n{text}");
                self.attach(Some((label, text))).await
            }
            Command::Review(request) => self.propose(request),
            Command::ShowItem { review, item } => self.show_item(review, item),
            Command::Restore { review, ticked } => {
                let proposal = lock(&self.review).1.take_if(|proposal| proposal.review.id == review);
                self.queue(Job::Restore(
                    proposal.ok_or_else(|| anyhow::anyhow!("That preview is out of date."))?,
                    ticked,
                ))
                .await
            }
            Command::Detach => self.attach(None).await,
        }
        Ok(())
    }

    fn order(&self, server: &str, order: Order) -> anyhow::Result<()> {
        let server = self.servers.named(server)?;
        anyhow::ensure!(
            server.definition.is_enabled(),
            "{} is switched off in {}.",
            server.name(),
            server.definition.source
        );
        server.give(order);
        Ok(())
    }

    pub(super) async fn rename(&self, name: &str) -> anyhow::Result<()> {
        let name = text::one_line(name, MAX_NAME_CHARS);
        store::rename(&self.journal.dir(), &name).map_err(|error| anyhow::anyhow!("Cannot store the name: {error}"))?;
        self.set_name(Some(name).filter(|name| !name.is_empty()));
        self.send_status().await;
        Ok(())
    }
}
