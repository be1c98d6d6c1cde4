//! What a server sends unasked: its log, progress, questions and changed lists.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rmcp::model::{ClientConfig, ElicitRequestParams, ElicitResult, ProgressNotificationParam};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot, watch};

use crate::lock::lock;
use crate::text;

const LOG_BYTES: usize = 32 << 10;

/// The end of what a server wrote beside the protocol.
#[derive(Default)]
pub struct Log(Mutex<VecDeque<u8>>);

impl Log {
    pub fn push(&self, bytes: &[u8]) {
        let mut log = lock(&self.0);
        log.extend(&bytes[bytes.len().saturating_sub(LOG_BYTES)..]);
        let excess = log.len().saturating_sub(LOG_BYTES);
        log.drain(..excess);
    }

    pub fn push_line(&self, origin: &str, line: &[u8]) {
        let is_open = lock(&self.0).back().is_some_and(|last| *last != b'\n');
        let line = &line[..line.len().min(2000)];
        self.push(&[if is_open { b"\n[" } else { &b"["[..] }, origin.as_bytes(), b"] ", line, b"\n"].concat());
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(lock(&self.0).make_contiguous()).into_owned()
    }
}

/// Why a connection has ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The other end has gone. A program's exit code says more.
    Closed,
    /// With the server's `WWW-Authenticate` header, if it sent one.
    Unauthorised(Option<String>),
    Other(String),
}

pub fn too_large() -> String {
    format!("it sent a message over the limit of {}", text::limit(super::MAX_MESSAGE_BYTES as u64))
}

pub enum Signal {
    Progress(ProgressNotificationParam),
    Question(Value, oneshot::Sender<Value>),
}

/// Shared by one connection's transport, its requests and its supervisor.
pub struct Wire {
    pub log: Arc<Log>,
    /// How often the server has said that its lists have changed.
    pub changes: watch::Sender<u64>,
    fault: watch::Sender<Option<Fault>>,
    /// The requests that are under way, oldest first.
    listeners: Mutex<Vec<mpsc::Sender<Signal>>>,
}

impl Wire {
    pub fn new(log: Arc<Log>) -> Arc<Self> {
        Arc::new(Self { log, changes: Default::default(), fault: Default::default(), listeners: Mutex::default() })
    }

    /// The first fault is the one that counts.
    pub fn fail(&self, fault: Fault) {
        self.fault.send_modify(|first| *first = first.take().or(Some(fault)));
    }

    pub fn fault(&self) -> Option<Fault> {
        self.fault.borrow().clone()
    }

    pub async fn failed(&self) -> Fault {
        let _ = self.fault.subscribe().wait_for(Option::is_some).await;
        self.fault().unwrap_or(Fault::Closed)
    }

    pub fn lists_changed(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    pub fn listen(&self) -> mpsc::Receiver<Signal> {
        let (sender, signals) = mpsc::channel(64);
        let mut listeners = lock(&self.listeners);
        listeners.retain(|listener| !listener.is_closed());
        listeners.push(sender);
        signals
    }
}

impl ClientHandler for Wire {
    /// Roots are not offered: the filesystem server would take them in place of the folders that it was given.
    fn get_info(&self) -> ClientConfig {
        let info = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"elicitation": {"form": {}}},
            "clientInfo": {"name": "triptych", "version": env!("CARGO_PKG_VERSION")},
        });
        serde_json::from_value(info).unwrap_or_default()
    }

    /// The older revisions do not say which request a question belongs to, so it goes to the latest.
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let (answered, answer) = oneshot::channel();
        let asker = lock(&self.listeners).iter().rfind(|listener| !listener.is_closed()).cloned();
        let ask = async {
            asker?.send(Signal::Question(json!(request), answered)).await.ok()?;
            answer.await.ok()
        };
        let answer = context.ct.run_until_cancelled(ask).await.flatten().unwrap_or_else(|| json!({"action": "cancel"}));
        serde_json::from_value(answer).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn on_progress(&self, progress: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        for listener in lock(&self.listeners).iter() {
            let _ = listener.try_send(Signal::Progress(progress.clone()));
        }
    }

    #[expect(deprecated, reason = "servers of the older revisions still log this way")]
    async fn on_logging_message(
        &self,
        message: rmcp::model::LoggingMessageNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        self.log.push_line(&text::of_value(&json!(message.level)), text::of_value(&message.data).as_bytes());
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed();
    }
}
