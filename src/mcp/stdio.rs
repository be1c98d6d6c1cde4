//! A server that is a program: one message to a line, with whatever else it prints going to its log.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ErrorCode, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleClient};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::Mutex;

use super::plan::Plan;
use super::wire::{Fault, Log, Wire, too_large};
use super::{MAX_MESSAGE_BYTES, lenient};
use crate::paths;
use crate::process::{Program, Service};

/// A server that has read the probe for the current revision and says nothing for this long is an older one.
/// Left to itself, rmcp would wait ten seconds.
const PROBE_SILENCE: Duration = Duration::from_millis(1500);

pub struct Pipes {
    input: Arc<Mutex<Option<ChildStdin>>>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    wire: Arc<Wire>,
    probe: Probe,
    /// Whether the probe was given up on. Then the server may be a current one that is only slow.
    pub gave_up: Arc<AtomicBool>,
}

enum Probe {
    None,
    /// With a copy of the server's input, to see whether it has been read.
    Sent(RequestId, OwnedFd),
    GivenUp(RequestId),
}

pub fn start(plan: &Plan, wire: &Arc<Wire>) -> Result<(Service, Pipes), Fault> {
    let (written, policy) = (&plan.written, &plan.config.policy);
    let mut command = written.command.clone().unwrap_or_default();
    if command.contains('/') && !command.contains(' ') || command.starts_with(['~', '.']) {
        command = paths::absolute(&command, &plan.dir, policy.home()).display().to_string();
    }
    let project = ("CLAUDE_PROJECT_DIR".into(), policy.workspace().display().to_string());
    let program = Program {
        command: &command,
        args: &written.args,
        dir: &plan.dir,
        shared_env: plan.config.env.clone().into_iter().chain([project]).collect(),
        own_env: written.env.clone().into_iter().collect(),
    };
    let (service, input, output, errors) = program.start().map_err(|error| {
        Fault::Other(match error.kind() {
            io::ErrorKind::NotFound if command.contains(' ') => {
                format!("there is no program `{command}`; put its arguments in `args`")
            }
            io::ErrorKind::NotFound => format!("there is no program `{command}`; install it, or give its full path"),
            _ => format!("`{command}` cannot be run: {error}"),
        })
    })?;
    tokio::spawn(drain(errors, wire.log.clone()));
    let pipes = Pipes {
        input: Arc::new(Mutex::new(Some(input))),
        output: BufReader::with_capacity(64 << 10, output),
        line: Vec::new(),
        wire: wire.clone(),
        probe: Probe::None,
        gave_up: Arc::default(),
    };
    Ok((service, pipes))
}

async fn drain(mut errors: ChildStderr, log: Arc<Log>) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(read @ 1..) = errors.read(&mut buffer).await {
        log.push(&buffer[..read]);
        tokio::task::yield_now().await;
    }
}

impl Pipes {
    /// A launcher such as npx may take long to start the server, and leaves the probe unread meanwhile.
    async fn probe_ignored(probe: &Probe) -> RequestId {
        let Probe::Sent(id, input) = probe else { return std::future::pending().await };
        while rustix::io::ioctl_fionread(input).is_ok_and(|unread| unread > 0) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        tokio::time::sleep(PROBE_SILENCE).await;
        id.clone()
    }

    /// A line that a server left open is glued to the front of its next message.
    fn parse(&self, line: &[u8]) -> Option<ServerJsonRpcMessage> {
        let text = String::from_utf8_lossy(line);
        let line = lenient::mend(&text);
        let line = line.as_bytes();
        let found = memchr::memchr_iter(b'{', line)
            .take(4)
            .find_map(|at| Some((at, serde_json::from_slice(&line[at..]).ok()?)));
        let noise = line[..found.as_ref().map_or(line.len(), |(at, _)| *at)].trim_ascii();
        if !noise.is_empty() {
            self.wire.log.push_line("stdout", noise);
        }
        found.map(|(_, message)| message).or_else(|| unreadable_answer(line))
    }
}

/// An answer that breaks the protocol fails its request now, and not at the time limit.
fn unreadable_answer(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    memchr::memmem::find(line, b"\"jsonrpc\"")?;
    #[derive(serde::Deserialize)]
    struct Envelope {
        id: RequestId,
        method: Option<serde::de::IgnoredAny>,
    }
    let envelope: Envelope = serde_json::from_slice(line).ok()?;
    let error = ErrorData::parse_error("its answer is not valid JSON-RPC; /mcp shows the start of it", None);
    envelope.method.is_none().then(|| ServerJsonRpcMessage::error(error, Some(envelope.id)))
}

fn answered(message: &ServerJsonRpcMessage) -> Option<Option<&RequestId>> {
    match message {
        ServerJsonRpcMessage::Response(response) => Some(Some(&response.id)),
        ServerJsonRpcMessage::Error(error) => Some(error.id.as_ref()),
        _ => None,
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let ClientJsonRpcMessage::Request(request) = &message
            && matches!(request.request, ClientRequest::DiscoverRequest(_))
            && let Some(input) =
                self.input.try_lock().ok().and_then(|input| input.as_ref()?.as_fd().try_clone_to_owned().ok())
        {
            self.probe = Probe::Sent(request.id.clone(), input);
        }
        let input = self.input.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            input.lock().await.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(&line).await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let mut bounded = (&mut self.output).take((MAX_MESSAGE_BYTES - self.line.len()) as u64);
            tokio::select! {
                biased;
                _ = bounded.read_until(b'\n', &mut self.line) => {}
                id = Self::probe_ignored(&self.probe) => {
                    self.probe = Probe::GivenUp(id.clone());
                    self.gave_up.store(true, Ordering::Relaxed);
                    let error = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "no answer", None);
                    return Some(ServerJsonRpcMessage::error(error, Some(id)));
                }
            }
            let line = std::mem::take(&mut self.line);
            if line.len() >= MAX_MESSAGE_BYTES {
                self.wire.fail(Fault::Other(too_large()));
                return None;
            }
            if line.is_empty() {
                self.wire.fail(Fault::Closed);
                return None;
            }
            let Some(message) = self.parse(&line) else {
                tokio::task::coop::consume_budget().await;
                continue;
            };
            match (&self.probe, answered(&message)) {
                (Probe::GivenUp(probe), Some(Some(id))) if probe == id => continue,
                (Probe::Sent(..), Some(_)) => self.probe = Probe::None,
                _ => {}
            }
            return Some(message);
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        // A write that the server never reads holds the lock, and ends with the server.
        let _ = self.input.try_lock().map(|mut input| input.take());
        Ok(())
    }
}
