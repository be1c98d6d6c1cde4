//! The task that keeps one server: it connects, follows its lists, says why it went down, and ends it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rmcp::service::Subscription;
use serde_json::json;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;

use super::connect::Connection;
use super::definition::Definition;
use super::link::Link;
use super::offer::Offer;
use super::plan::{Patience, Plan};
use super::server::{News, Order, Phase, Server, State};
use super::tokens::Tokens;
use super::wire::Fault;
use crate::config::Config;
use crate::protocol::Level;
use crate::text;

const LOG_LINES_SHOWN: usize = 5;
const WAKING: [Duration; 3] = [Duration::from_secs(2), Duration::from_secs(10), Duration::from_secs(45)];
const SUBSCRIBING: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Server {
    pub fn start(
        definition: Definition,
        config: Arc<Config>,
        news: mpsc::Sender<News>,
        tasks: &TaskTracker,
    ) -> Arc<Self> {
        let phase = if definition.is_enabled() { Phase::Starting(Instant::now()) } else { Phase::Off };
        let (order, orders) = watch::channel(Order::Connect);
        let server = Arc::new(Self {
            plan: Plan::new(&definition, config),
            definition,
            log: Arc::default(),
            state: watch::Sender::new(State { phase, offer: Arc::default(), restarts: 0 }),
            order,
            news,
        });
        if server.definition.is_enabled() {
            server.plan.warnings.iter().for_each(|warning| server.tell(Level::Info, &format!("{warning}.")));
            tasks.spawn(server.clone().supervise(orders));
        }
        server
    }

    fn tell(&self, level: Level, what: &str) {
        let _ = self.news.try_send(Some((level, format!("MCP server {}: {what}", self.name()))));
    }

    async fn supervise(self: Arc<Self>, mut orders: watch::Receiver<Order>) {
        let mut pauses = WAKING.into_iter();
        loop {
            let order = *orders.borrow_and_update();
            if order == Order::Stop {
                return;
            }
            let mut connection = Connection::default();
            let live = async {
                let fault = self.serve(order, &mut connection).await;
                self.go_down(fault, &mut connection).await;
            };
            let overtaken = tokio::select! { biased; _ = orders.changed() => true, () = live => false };
            connection.close().await;
            // A hosted server may only be asleep.
            let may_wake = self.plan.written.url.is_some()
                && self.offer().revision.is_empty()
                && matches!(self.state().phase, Phase::Down { login: None, .. });
            match pauses.next().filter(|_| may_wake) {
                _ if overtaken => {}
                Some(pause) => drop(timeout(pause, orders.changed()).await),
                None => drop(orders.changed().await),
            }
        }
    }

    /// Returns when the server can no longer be used.
    async fn serve(&self, order: Order, connection: &mut Connection) -> Fault {
        if order == Order::LogIn {
            let why = "it waits for the login in the browser".into();
            self.state.send_modify(|state| state.phase = Phase::Down { why, login: Some(SystemTime::now()) });
            let show = |url: &str| self.tell(Level::Info, &format!("log in with your browser, at\n{url}"));
            if let Err(error) = super::log_in(&self.plan, show, std::future::pending()).await {
                self.tell(Level::Error, &format!("the login failed: {error:#}"));
                return Fault::Unauthorised(None);
            }
        }
        let (limit, was_down) = (self.plan.startup, matches!(self.state().phase, Phase::Down { .. }));
        let late =
            |what| Fault::Other(format!("it did not {what} in {} s (startup_timeout_secs)", limit.as_secs_f32()));
        let began = Instant::now();
        let link = match timeout(limit, connection.open(&self.plan, &self.log)).await {
            Ok(Ok(link)) => link,
            Ok(Err(fault)) => return fault,
            Err(_) => return late("answer"),
        };
        let work = async {
            // Subscribing comes first, so that no change falls between the two.
            let subscription = timeout(SUBSCRIBING, subscribe(&link)).await.ok().flatten();
            match tokio::time::timeout_at(began + limit, self.list(&link)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return link.wire.fault().unwrap_or(Fault::Other(format!("{error:#}"))),
                Err(_) => return late("list its tools"),
            }
            if order != Order::Connect || was_down {
                self.tell(Level::Info, &format!("connected, with {}.", text::count(self.offer().tools.len(), "tool")));
            }
            tokio::join!(self.follow_changes(&link), stay_subscribed(&link, subscription)).0
        };
        tokio::select! {
            biased;
            fault = link.wire.failed() => fault,
            () = connection.exited() => {
                link.wire.fail(Fault::Closed);
                Fault::Closed
            }
            fault = work => fault,
        }
    }

    async fn list(&self, link: &Link) -> anyhow::Result<()> {
        let changes = *link.wire.changes.borrow();
        let offer = Offer::list(link, &self.definition.prefix(), Patience::at_most(self.plan.startup)).await?;
        let known = self.offer();
        for problem in offer.problems.iter().filter(|problem| !known.problems.contains(problem)) {
            self.tell(Level::Info, &format!("{problem}."));
        }
        self.state
            .send_modify(|state| (state.phase, state.offer) = (Phase::Ready(link.clone(), changes), offer.into()));
        let _ = self.news.try_send(None);
        Ok(())
    }

    async fn follow_changes(&self, link: &Link) -> Fault {
        let (mut changes, mut pause) = (link.wire.changes.subscribe(), SHORTEST_PAUSE);
        loop {
            let listed = if let Phase::Ready(_, listed) = self.state().phase { listed } else { 0 };
            let since = Instant::now();
            let count = changes.wait_for(|count| *count != listed).await.map_or(listed, |count| *count);
            // A server may announce a change each time that it is listed.
            pause = if since.elapsed() < SHORTEST_PAUSE { LONGEST_PAUSE.min(pause * 2) } else { SHORTEST_PAUSE };
            sleep(pause - SHORTEST_PAUSE).await;
            if let Err(error) = self.list(link).await {
                self.log.push_line("triptych", format!("{error:#}; the earlier list stays").as_bytes());
                self.state.send_modify(|state| state.phase = Phase::Ready(link.clone(), count));
            }
        }
    }

    async fn go_down(&self, fault: Fault, connection: &mut Connection) {
        let written = &self.plan.written;

        let (mut why, login) = match fault {
            Fault::Closed => (connection.epitaph().await, None),
            Fault::Other(why) => (text::one_line(&self.plan.redact(&why), 600), None),
            Fault::Unauthorised(_) if written.has_own_key() || written.renews_its_key() => {
                ("it refused the credentials from its settings".into(), None)
            }
            Fault::Unauthorised(challenge) => {
                Tokens::of(&self.plan).note_challenge(challenge);
                let name = text::word(self.name());
                (format!("it needs a login; use /mcp, or run `triptych mcp login {name}`"), Some(SystemTime::now()))
            }
        };
        if written.r#type.as_deref() == Some("sse") && login.is_none() {
            why +=
                ". The old SSE transport is not supported: give its streamable HTTP address, which often ends in /mcp";
        }
        // Lets the last of its stderr be read.
        tokio::task::yield_now().await;
        let log = text::plain(&self.log.text());
        let lines = text::last_lines(&log, LOG_LINES_SHOWN);
        let last_words: String = lines.iter().map(|line| format!("\n  {}", text::one_line(line, 300))).collect();
        tracing::warn!(server = self.name(), "an MCP server is down");
        if !matches!(self.state().phase, Phase::Down { why: told, .. } if told == why) {
            self.tell(if login.is_some() { Level::Info } else { Level::Error }, &format!("{why}.{last_words}"));
        }
        let _ = self.news.try_send(None);
        self.state.send_modify(|state| state.phase = Phase::Down { why, login });
    }
}

/// A server of the current revision announces changes only to those who ask.
async fn subscribe(link: &Link) -> Option<Subscription> {
    let info = link.peer.peer_info().filter(|info| !info.protocol_version.has_initialize())?;
    let capabilities = json!(info.capabilities);
    let [tools, prompts] = ["tools", "prompts"].map(|list| (capabilities[list]["listChanged"] == true).then_some(true));
    tools.or(prompts)?;
    let filter = serde_json::from_value(json!({"toolsListChanged": tools, "promptsListChanged": prompts})).ok()?;
    link.peer.listen(filter).await.ok()
}

async fn stay_subscribed(link: &Link, mut subscription: Option<Subscription>) {
    let mut pause = SUBSCRIBING;
    while let Some(mut open) = subscription {
        while let Ok(Some(_)) = open.next().await {
            link.wire.lists_changed();
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        subscription = subscribe(link).await.inspect(|_| link.wire.lists_changed());
    }
}
