//! MCP servers. Each is kept by a task of its own, so that whatever goes wrong with one stays with it.

mod announce;
mod callback;
mod connect;
mod content;
mod definition;
mod form;
mod http;
mod lenient;
mod link;
mod machine;
mod names;
mod oauth;
mod offer;
mod plan;
mod prompt;
mod resources;
mod schema;
mod search;
mod server;
mod stdio;
mod supervise;
mod tokens;
mod tool;
mod wire;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures_util::future;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

pub use definition::{Definition, Grant, IdentityProvider, OAuth, Written};
pub(crate) use oauth::log_in;
pub(crate) use plan::Plan;
pub(crate) use prompt::command;
pub(crate) use server::{News, Order, Server};
pub(crate) use tokens::Tokens;

use self::resources::{ListResources, ReadResource};
use crate::config::Config;
use crate::lock::lock;
use crate::permissions::Policy;
use crate::protocol::{ServerView, ToolSpec};
use crate::tools::{self, AnyTool, Supplier, Tool};

/// Decoded, dense JSON takes some 45 times its size.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// A shorter wait needs no explaining.
const UNREMARKED: Duration = Duration::from_millis(300);

/// A handle on all of one agent's servers.
#[derive(Clone)]
pub(crate) struct Servers {
    list: Arc<Mutex<Vec<Arc<Server>>>>,
    news: mpsc::Sender<News>,
    tasks: TaskTracker,
}

impl Servers {
    pub fn new() -> (Self, mpsc::Receiver<News>) {
        let (news, heard) = mpsc::channel(1024);
        (Self { list: Arc::default(), news, tasks: TaskTracker::new() }, heard)
    }

    /// Starts the servers that are new or have changed, and ends those that are gone.
    pub fn sync(&self, definitions: Vec<Definition>, config: &Arc<Config>) {
        let mut list = lock(&self.list);
        let mut old = std::mem::take(&mut *list);
        let is_news = !(old.is_empty() && definitions.is_empty());
        for definition in definitions {
            let is_same = |server: &Arc<Server>| {
                let known = &server.definition;
                (&known.name, &known.written, &known.dir) == (&definition.name, &definition.written, &definition.dir)
            };
            list.push(match old.iter().position(is_same) {
                Some(at) => old.remove(at),
                None => Server::start(definition, config.clone(), self.news.clone(), &self.tasks),
            });
        }
        old.iter().for_each(|server| server.give(Order::Stop));
        if is_news {
            let _ = self.news.try_send(None);
        }
    }

    /// Returns once no server's process is left.
    pub async fn close(&self) {
        self.all().iter().for_each(|server| server.give(Order::Stop));
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn all(&self) -> Vec<Arc<Server>> {
        lock(&self.list).clone()
    }

    pub fn views(&self) -> Vec<ServerView> {
        self.all().iter().map(|server| server.view()).collect()
    }

    pub fn named(&self, name: &str) -> Result<Arc<Server>> {
        let all = self.all();
        let is_like = |server: &&Arc<Server>| names::legal(server.name()).eq_ignore_ascii_case(&names::legal(name));
        all.iter().find(|server| server.name() == name).or_else(|| all.iter().find(is_like)).cloned().with_context(
            || {
                let names: Vec<_> = all.iter().map(|server| server.name()).collect();
                format!(
                    "There is no MCP server {name}. The servers are: {}.",
                    if all.is_empty() { "none".into() } else { names.join(", ") }
                )
            },
        )
    }

    /// The servers that a tool or prompt of this name could belong to. A long name keeps only the start of its prefix.
    pub fn owners(&self, name: &str) -> Vec<Arc<Server>> {
        let owns = |server: &Arc<Server>| name.starts_with(names::kept(&server.definition.prefix()));
        self.all().into_iter().filter(owns).collect()
    }

    fn trouble_with(&self, name: &str) -> Option<String> {
        let trouble = |server: &Arc<Server>| Some(format!(" The MCP server {}: {}.", server.name(), server.trouble()?));
        self.owners(name).iter().find_map(trouble)
    }

    fn resource_tools(&self) -> Vec<ToolSpec> {
        let any = self.all().iter().any(|server| server.offer().has_resources);
        let both = || [tools::spec_of(&ListResources(self.clone())), tools::spec_of(&ReadResource(self.clone()))];
        any.then(both).into_iter().flatten().collect()
    }
}

impl Supplier for Servers {
    fn find(&self, name: &str) -> Option<Result<Box<dyn AnyTool>, String>> {
        fn fixed(tool: impl Tool, name: &str) -> Option<Box<dyn AnyTool>> {
            (tool.name() == name).then(|| Box::new(Arc::new(tool)) as _)
        }
        if !name.starts_with("mcp__") {
            let found =
                fixed(search::ToolSearch(self.clone()), name).or_else(|| fixed(ListResources(self.clone()), name));
            return found.or_else(|| fixed(ReadResource(self.clone()), name)).map(Ok);
        }
        let found = self.owners(name).into_iter().find_map(|server| {
            let offer = server.offer();
            let by_full_name = || offer.tools.iter().find(|tool| tool.full_name == name);
            let listed = offer.tools.iter().find(|tool| tool.spec.name == name).or_else(by_full_name)?.clone();
            Some(Box::new(Arc::new(tool::Remote { server, listed })) as _)
        });
        let why = || self.trouble_with(name).unwrap_or_else(|| " ToolSearch finds the ones that there are.".into());
        Some(found.ok_or_else(|| format!("There is no tool named {name}.{}", why())))
    }
}

impl Server {
    /// A server that is denied as a whole is not mentioned to the model.
    fn is_offered(&self, policy: &Policy) -> bool {
        policy.offers(&self.definition.prefix())
    }
}

/// Waits for the servers to start or list a change. `show` is told for which, each time that changes.
pub(crate) async fn settle<F: Future>(servers: &[Arc<Server>], deadline: Instant, show: impl Fn(String) -> F) {
    let unsettled = || servers.iter().filter(|server| !server.state.borrow().is_settled()).collect::<Vec<_>>();
    let _ = timeout_at(
        deadline.min(Instant::now() + UNREMARKED),
        future::join_all(servers.iter().map(|server| server.settled())),
    )
    .await;
    while let awaited @ [_, ..] = &unsettled()[..]
        && Instant::now() < deadline
    {
        let names: Vec<_> = awaited.iter().map(|server| server.name()).collect();
        show(format!("Waiting for the MCP server{} {}", if names.len() > 1 { "s" } else { "" }, names.join(", ")))
            .await;
        let _ = timeout_at(deadline, future::select_all(awaited.iter().map(|server| Box::pin(server.settled())))).await;
    }
}
