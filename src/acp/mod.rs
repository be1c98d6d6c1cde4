//! The front end for editors: the Agent Client Protocol on stdin and stdout, with an agent for each session.

mod session;
mod updates;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Agent, Error, Stdio, on_receive_notification, on_receive_request};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use self::session::{Opening, Order};
use crate::protocol::Connection;

/// What an editor asks for in a session.
pub struct Wanted {
    pub workspace: PathBuf,
    pub more_dirs: Vec<PathBuf>,
    /// In the format of `.mcp.json`.
    pub servers: Value,
    /// The id of a saved conversation.
    pub saved: Option<String>,
}

type Open = dyn Fn(Wanted) -> anyhow::Result<Connection> + Send + Sync;

#[derive(Clone)]
pub struct Sessions {
    open: Arc<Open>,
    orders: Arc<Mutex<HashMap<SessionId, mpsc::UnboundedSender<Order>>>>,
    tasks: TaskTracker,
}

fn failure(why: impl Into<String>) -> Error {
    Error::new(-32603, why)
}

fn servers(all: &[McpServer]) -> Value {
    let pairs = |pairs: Vec<(&String, &String)>| {
        pairs.into_iter().map(|(name, value)| (name.clone(), json!(value))).collect::<Value>()
    };
    let entry = |server: &McpServer| match server {
        McpServer::Stdio(own) => {
            let env = pairs(own.env.iter().map(|variable| (&variable.name, &variable.value)).collect());
            Some((own.name.clone(), json!({"command": own.command, "args": own.args, "env": env})))
        }
        McpServer::Http(own) => {
            let headers = pairs(own.headers.iter().map(|header| (&header.name, &header.value)).collect());
            Some((own.name.clone(), json!({"type": "http", "url": own.url, "headers": headers})))
        }
        _ => None,
    };
    json!({"mcpServers": all.iter().filter_map(entry).collect::<Value>()})
}

impl Sessions {
    pub fn new(open: impl Fn(Wanted) -> anyhow::Result<Connection> + Send + Sync + 'static) -> Self {
        Self { open: Arc::new(open), orders: Arc::default(), tasks: TaskTracker::new() }
    }

    fn orders(&self) -> std::sync::MutexGuard<'_, HashMap<SessionId, mpsc::UnboundedSender<Order>>> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start(&self, wanted: Wanted, opening: Opening, editor: session::Editor) -> Result<(), Error> {
        // An editor loads a session again when it reopens its panel.
        let running = wanted.saved.as_ref().and_then(|id| self.orders().remove(&SessionId::new(id.as_str())));
        let sessions = self.clone();
        self.tasks.spawn(async move {
            if let Some(running) = running.filter(|running| running.send(Order::Close).is_ok()) {
                running.closed().await;
            }
            let is_usable = wanted.workspace.is_absolute() && wanted.workspace.is_dir();
            let opened = if is_usable {
                (sessions.open)(wanted)
            } else {
                Err(anyhow::anyhow!("cwd must be the absolute path of a directory."))
            };
            match opened {
                Ok(agent) => {
                    session::run(agent, opening, editor, |id, orders| drop(sessions.orders().insert(id, orders))).await
                }
                Err(error) => opening.refuse(failure(format!("{error:#}"))),
            }
        });
        Ok(())
    }

    /// Gives the order back if there is no such session.
    fn give(&self, session: &SessionId, order: Order) -> Result<(), Error> {
        let unsent = match self.orders().get(session) {
            Some(orders) => orders.send(order).err().map(|unsent| unsent.0),
            None => Some(order),
        };
        unsent.map_or(Ok(()), |order| order.refuse(Error::new(-32002, format!("There is no open session {session}."))))
    }

    /// Runs until the editor closes stdin.
    pub async fn serve(&self) -> Result<(), Error> {
        let prompts = PromptCapabilities::new().image(true).embedded_context(true);
        let abilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(prompts)
            .mcp_capabilities(McpCapabilities::new().http(true));
        let about = InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(abilities)
            .agent_info(Implementation::new("triptych", env!("CARGO_PKG_VERSION")));
        Agent
            .v1()
            .on_receive_request(
                async |_: InitializeRequest, responder, _| responder.respond(about.clone()),
                on_receive_request!(),
            )
            .on_receive_request(
                async |new: NewSessionRequest, responder, editor| {
                    let wanted = Wanted {
                        workspace: new.cwd,
                        more_dirs: new.additional_directories,
                        servers: servers(&new.mcp_servers),
                        saved: None,
                    };
                    self.start(wanted, Opening::New(responder), editor)
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |load: LoadSessionRequest, responder, editor| {
                    let (servers, saved) = (servers(&load.mcp_servers), Some(load.session_id.to_string()));
                    self.start(
                        Wanted { workspace: load.cwd, more_dirs: load.additional_directories, servers, saved },
                        Opening::Load(load.session_id, responder),
                        editor,
                    )
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |prompt: PromptRequest, responder, _| {
                    self.give(&prompt.session_id, Order::Prompt(prompt.prompt, responder))
                },
                on_receive_request!(),
            )
            .on_receive_request(
                async |mode: SetSessionModeRequest, responder, _| {
                    self.give(&mode.session_id, Order::SetMode(mode.mode_id.to_string(), responder))
                },
                on_receive_request!(),
            )
            .on_receive_notification(
                async |cancel: CancelNotification, _| self.give(&cancel.session_id, Order::Cancel),
                on_receive_notification!(),
            )
            .connect_to(Stdio::new())
            .await
    }

    /// Returns once every agent has ended its children.
    pub async fn close(&self) {
        self.orders().drain().for_each(|(_, orders)| drop(orders.send(Order::Close)));
        self.tasks.close();
        self.tasks.wait().await;
    }
}
