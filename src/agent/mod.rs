//! The background task that owns the model client, the tools and the conversation.

mod attempt;
mod background;
mod brief;
mod browse;
mod commands;
mod compact;
mod consent;
mod context;
mod conversations;
mod desk;
mod execute;
mod files;
mod history;
mod hooks;
mod jobs;
mod journal;
mod memory;
mod mend;
mod mentions;
mod models;
mod pipeline;
mod recording;
mod rehearsal;
mod repeats;
mod request;
mod servers;
mod skills;
mod storage_checks;
mod subagent;
mod summary;
mod terms;
mod turn;
mod undo;
mod undoing;
mod web_search;

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::mpsc;

pub use conversations::Conversation;
pub(crate) use undoing::Undoing;

use self::background::Tasks;
use self::desk::Desk;
use self::journal::Journal;
use crate::config::Config;
use crate::knowledge::{Instructions, Role};
use crate::mcp::Servers;
use crate::protocol::Connection;
use crate::tools::{Registry, Session, Tool};

const COMMAND_QUEUE: usize = 64;
const EVENT_QUEUE: usize = 256;
const ERRAND_QUEUE: usize = 256;

/// An agent that has not started yet.
pub struct Agent {
    config: Config,
    tools: Registry,
    conversation: Option<Conversation>,
}

impl Agent {
    /// An agent with the built-in tools.
    pub fn new(config: Config) -> Self {
        Self::with_tools(config, Registry::built_in())
    }

    pub fn with_tools(config: Config, tools: Registry) -> Self {
        Self { config, tools, conversation: None }
    }

    /// Goes on with a saved conversation.
    #[must_use]
    pub fn resume(self, conversation: Conversation) -> Self {
        Self { conversation: Some(conversation), ..self }
    }

    #[must_use]
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.add(tool);
        self
    }

    /// Starts the task on the current tokio runtime.
    pub fn spawn(self) -> Connection {
        self.spawn_on(&Handle::current())
    }

    pub fn spawn_on(self, runtime: &Handle) -> Connection {
        let (commands, inbox) = mpsc::channel(COMMAND_QUEUE);
        let (outbox, events) = mpsc::channel(EVENT_QUEUE);
        runtime.spawn(async move {
            let Self { config, mut tools, conversation } = self;
            let (servers, news) = Servers::new();
            tools.supplier = Some(Box::new(servers.clone()));
            let first = conversation.unwrap_or_else(|| Conversation::new(config.library().new_dir(None)));
            let journal = Journal::new(&config, outbox.clone());
            let (session, (watched, watch_queue)) = (Arc::<Session>::default(), mpsc::unbounded_channel());
            let desk = Desk::new(config, servers, journal, Tasks::new(watched, session.detach.clone()), outbox);
            let (errands, errand_queue) = mpsc::channel(ERRAND_QUEUE);
            let worker = Worker {
                desk: &desk,
                journal: &desk.journal,
                tools: &tools,
                role: None,
                terms: Default::default(),
                instructions: Default::default(),
                repeats: Default::default(),
                session,
                workspace: Arc::default(),
                writers: Arc::default(),
                errands,
                has_waited: Default::default(),
                is_over_budget: false.into(),
            };
            // The events channel closes with the desk, which is after the worker has ended its children.
            let work = Box::pin(worker.work(first, errand_queue, watch_queue));
            tokio::join!(biased; work, desk.serve(inbox, news));
        });
        Connection { commands, events }
    }
}

/// Does the jobs. Its methods are in the files named for what they do.
struct Worker<'a> {
    desk: &'a Desk,
    journal: &'a Journal,
    repeats: std::sync::Mutex<repeats::Repeats>,
    tools: &'a Registry,
    /// None for the main agent.
    role: Option<&'a Role>,
    terms: std::sync::Mutex<terms::InForce>,
    instructions: std::sync::Mutex<Instructions>,
    session: Arc<Session>,
    /// The baselines for undo. A call that can write anywhere holds them while it runs.
    workspace: Arc<tokio::sync::Mutex<crate::undo::Workspace>>,
    /// Held by the one call that may write now, whichever agent made it.
    writers: Arc<tokio::sync::Mutex<()>>,
    /// Whether a request has waited for the MCP servers to start.
    has_waited: std::sync::atomic::AtomicBool,
    /// Whether the budget refused its last request.
    is_over_budget: std::sync::atomic::AtomicBool,
    errands: mpsc::Sender<hooks::Errand>,
}

impl<'a> Worker<'a> {
    /// For the records that are nested in one of its calls. It starts under this one's terms.
    fn nested(&self, journal: &'a Journal, role: Option<&'a Role>) -> Self {
        Self {
            journal,
            role,
            terms: crate::lock::lock(&self.terms).clone().into(),
            instructions: Default::default(),
            repeats: Default::default(),
            session: self.session.nested().into(),
            workspace: self.workspace.clone(),
            writers: self.writers.clone(),
            errands: self.errands.clone(),
            has_waited: true.into(),
            is_over_budget: false.into(),
            ..*self
        }
    }
}
