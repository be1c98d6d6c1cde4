//! One server as the rest of the program sees it: its state, and requests that restart it when it has died.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::definition::Definition;
use super::link::Link;
use super::offer::Offer;
use super::plan::Plan;
use super::tokens::Tokens;
use super::wire::{Fault, Log};
use crate::protocol::{Level, Offered, ServerState, ServerView};
use crate::tools::Context;

/// How often in a row a server is started again without a call to it succeeding.
const MAX_RESTARTS: u32 = 3;

/// Something has changed, perhaps with a word for the person.
pub type News = Option<(Level, String)>;

pub struct Server {
    pub definition: Definition,
    pub plan: Plan,
    pub log: Arc<Log>,
    pub(super) state: watch::Sender<State>,
    /// A new order ends whatever the last one began.
    pub(super) order: watch::Sender<Order>,
    pub(super) news: mpsc::Sender<News>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Connect,
    /// As `Connect`, and the person is told when it has worked.
    Reconnect,
    LogIn,
    Stop,
}

#[derive(Clone)]
pub struct State {
    pub phase: Phase,
    /// Outlasts a connection, so that a crash does not change what the model is told.
    pub offer: Arc<Offer>,
    pub restarts: u32,
}

#[derive(Clone)]
pub enum Phase {
    Starting(Instant),
    /// With the count of announced changes that the offer reflects.
    Ready(Link, u64),
    Down {
        why: String,
        /// Since when it has needed a login, if it does.
        login: Option<SystemTime>,
    },
    Off,
}

impl State {
    /// Whether its offer is as good as it will get.
    pub fn is_settled(&self) -> bool {
        match &self.phase {
            Phase::Starting(_) => false,
            Phase::Ready(link, listed) => *link.wire.changes.borrow() == *listed,
            Phase::Down { .. } | Phase::Off => true,
        }
    }
}

impl Server {
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn state(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn offer(&self) -> Arc<Offer> {
        self.state.borrow().offer.clone()
    }

    pub fn starting_since(&self) -> Option<Instant> {
        if let Phase::Starting(since) = self.state.borrow().phase { Some(since) } else { None }
    }

    pub async fn settled(&self) {
        let _ = self.state.subscribe().wait_for(State::is_settled).await;
    }

    pub async fn started(&self) {
        let _ = self.state.subscribe().wait_for(|state| !matches!(state.phase, Phase::Starting(_))).await;
    }

    pub fn give(&self, order: Order) {
        if self.definition.is_enabled() && *self.order.borrow() != Order::Stop {
            self.state.send_modify(|state| {
                state.phase = if order == Order::Stop { Phase::Off } else { Phase::Starting(Instant::now()) };
                state.restarts = if order == Order::Connect { state.restarts + 1 } else { 0 };
            });
            self.order.send_replace(order);
            let _ = self.news.try_send(None);
        }
    }

    /// Connects if the person has logged in from a shell since it was refused.
    pub fn take_up_login(&self) {
        if let Phase::Down { login: Some(since), .. } = self.state().phase
            && Tokens::of(&self.plan).logged_in_since(since)
        {
            self.give(Order::Reconnect);
        }
    }

    /// It has no tools whose calls would start it again, so naming one does.
    pub fn retry_if_never_up(&self) {
        let State { phase, offer, restarts } = self.state();
        if matches!(phase, Phase::Down { login: None, .. }) && offer.revision.is_empty() && restarts < MAX_RESTARTS {
            self.give(Order::Connect);
        }
    }

    /// Why it cannot be used now.
    pub fn trouble(&self) -> Option<String> {
        match &self.state.borrow().phase {
            Phase::Starting(_) => Some("it is still starting".into()),
            Phase::Ready(..) => None,
            Phase::Down { why, .. } => Some(why.clone()),
            Phase::Off => Some("it is switched off".into()),
        }
    }

    /// Starts a server again that has gone down, a few times.
    pub async fn link(&self) -> Result<Link> {
        self.take_up_login();
        let is_over = |state: &State| !matches!(&state.phase, Phase::Ready(link, _) if link.wire.fault().is_some());
        let _ = self.state.subscribe().wait_for(is_over).await;
        if let State { phase: Phase::Down { login: None, why }, restarts, .. } = self.state() {
            if restarts >= MAX_RESTARTS {
                bail!("The MCP server {} is down after {restarts} restarts: {why}. /mcp reconnects it.", self.name());
            }
            self.give(Order::Connect);
        }
        self.started().await;
        match self.state().phase {
            Phase::Ready(link, _) => Ok(link),
            _ => bail!("The MCP server {} cannot be used: {}.", self.name(), self.trouble().unwrap_or_default()),
        }
    }

    /// If the server dies, nobody knows what it did, so the request is never sent again.
    pub async fn request(&self, method: &str, params: Value, cx: &Context) -> Result<Value> {
        let exchange = async {
            let mut link = self.link().await?;
            let mut outcome = link.request(method, params.clone(), self.plan.patience, Some(cx)).await;
            // A request that was turned away has not run, and a new connection fetches a new token.
            if outcome.is_err()
                && self.plan.written.renews_its_key()
                && matches!(link.wire.fault(), Some(Fault::Unauthorised(_)))
            {
                link = self.link().await?;
                outcome = link.request(method, params, self.plan.patience, Some(cx)).await;
            }
            match outcome {
                Ok(result) => {
                    self.state.send_if_modified(|state| std::mem::take(&mut state.restarts) > 0);
                    Ok(result)
                }
                Err(error) => Err(self.explain(&link, &error).await),
            }
        };
        let cancelled = || Err(anyhow!("The server was told to stop, and may have done part of it."));
        cx.cancel.run_until_cancelled(exchange).await.unwrap_or_else(cancelled)
    }

    pub async fn explain(&self, link: &Link, error: &anyhow::Error) -> anyhow::Error {
        if link.wire.fault().is_none() {
            return anyhow!("The MCP server {}: {}", self.name(), self.plan.redact(&format!("{error:#}")));
        }
        let has_moved_on =
            |state: &State| !matches!(&state.phase, Phase::Ready(now, _) if Arc::ptr_eq(&now.wire, &link.wire));
        let _ = self.state.subscribe().wait_for(has_moved_on).await;
        let why = match self.state().phase {
            Phase::Down { why, login: Some(_) } => return anyhow!("The MCP server {} refused: {why}.", self.name()),
            Phase::Down { why, .. } => why,
            _ => "it was reconnected or removed".into(),
        };
        anyhow!(
            "The MCP server {} failed during the call: {why}. The call may have run in part, and was not sent again.",
            self.name()
        )
    }

    pub fn view(&self) -> ServerView {
        let State { phase, offer, .. } = self.state();
        let offered = |name: &str, usage: String, description: &str| Offered {
            name: name.into(),
            usage,
            description: crate::text::one_line(description.lines().next().unwrap_or_default(), 200),
        };
        ServerView {
            name: self.name().into(),
            state: match phase {
                Phase::Starting(_) => ServerState::Starting,
                Phase::Ready(..) => ServerState::Ready { revision: offer.revision.clone() },
                Phase::Down { why, login: Some(_) } => ServerState::NeedsLogin(why),
                Phase::Down { why, .. } => ServerState::Failed(why),
                Phase::Off => ServerState::Off,
            },
            target: self.definition.target(),
            source: self.plan.config.policy.cite(&self.definition.source),
            is_remote: self.plan.written.url.is_some(),
            tools: offer.tools.iter().map(|tool| offered(&tool.full_name, String::new(), &tool.description)).collect(),
            prompts: offer
                .prompts
                .iter()
                .map(|prompt| offered(&prompt.command, prompt.usage(), &prompt.description))
                .collect(),
            problems: self.plan.warnings.iter().chain(&offer.problems).cloned().collect(),
            log: self.log.text(),
        }
    }
}
