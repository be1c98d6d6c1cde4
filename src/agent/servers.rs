//! Bringing the MCP servers into the conversation: waiting for them, and telling the model what they offer.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::mcp::{self, Server};
use crate::protocol::{Entry, Event, Level, Reply, Topic};
use crate::tools;

/// The first request waits for a server until this long after its start.
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// Any request waits this long for a list that a server has said is changed.
const LIST_WAIT: Duration = Duration::from_millis(250);

impl Worker<'_> {
    async fn wait_for(&self, servers: &[Arc<Server>], deadline: Instant, cancel: &CancellationToken) {
        let wait = mcp::settle(servers, deadline, |label| self.desk.send(Event::Waiting(Some(label))));
        if servers.iter().any(|server| !server.state().is_settled()) {
            cancel.run_until_cancelled(wait).await;
            self.desk.send(Event::Waiting(None)).await;
        }
    }

    /// Runs before each request. Tools are declared once, since a change costs the cache and the thinking.
    pub(super) async fn offer_servers(&self, cancel: &CancellationToken) {
        let (servers, declared) = (&self.desk.servers, self.journal.memory().declared.clone());
        let all = servers.all();
        if declared.is_none() && !all.iter().any(|server| server.definition.is_enabled()) {
            return;
        }
        all.iter().for_each(|server| server.take_up_login());
        let is_first = declared.is_none() && !self.journal.memory().has_reply;
        if let Some(latest) = all
            .iter()
            .filter_map(|server| server.starting_since())
            .max()
            .filter(|_| is_first || !self.has_waited.load(Ordering::Relaxed))
        {
            self.wait_for(&all, latest + FIRST_WAIT, cancel).await;
        }
        let (starting, running): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|server| server.starting_since().is_some());
        self.wait_for(&running, Instant::now() + LIST_WAIT, cancel).await;
        if cancel.is_cancelled() {
            return;
        }
        self.has_waited.store(true, Ordering::Relaxed);
        if declared.is_none() {
            for server in starting.iter().filter(|_| is_first) {
                let text = format!(
                    "The MCP server {} is still starting. Its tools will come through ToolSearch.",
                    server.name()
                );
                self.desk.send(Event::Remark(Level::Info, text)).await;
            }
            self.journal.add(Entry::Declare { tools: servers.declaration(&self.desk.config().policy, is_first) }).await;
        }
        self.announce_servers().await;
    }

    pub(super) async fn announce_servers(&self) {
        let news = self
            .desk
            .servers
            .announcement(&self.desk.config().policy, &self.journal.memory().declared.clone().unwrap_or_default());
        self.journal
            .keep_model_told(Topic::Servers, news, "The MCP servers now have no tools but the declared ones.")
            .await;
    }

    /// A call or a slash command may name a server that is still starting.
    pub(super) async fn wait_for_owners(&self, name: &str, cancel: &CancellationToken) {
        for server in self.desk.servers.owners(name) {
            server.retry_if_never_up();
            self.wait_for(std::slice::from_ref(&server), Instant::now() + server.plan.startup, cancel).await;
        }
    }

    pub(super) async fn wait_for_called(&self, reply: &Reply, cancel: &CancellationToken) {
        for name in reply.calls().map(tools::target).filter(|name| name.starts_with("mcp__")) {
            self.wait_for_owners(name, cancel).await;
        }
    }

    /// What a message stands for, if it is a slash command for a server's prompt.
    pub(super) async fn expand(&self, message: &str, cancel: &CancellationToken) -> anyhow::Result<Option<String>> {
        let Some((name, arguments)) = mcp::command(message) else { return Ok(None) };
        self.wait_for_owners(name, cancel).await;
        let text = self.desk.servers.expand(name, arguments, &self.context(cancel)).await?;
        self.desk.send(Event::Remark(Level::Info, format!("/{name} says:\n{}", crate::text::start(&text, 2000)))).await;
        Ok(Some(text))
    }
}
