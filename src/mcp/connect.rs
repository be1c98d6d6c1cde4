//! Opening a connection in whichever revision the server speaks, and closing it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::auth::AuthClient;

use super::link::Link;
use super::plan::Plan;
use super::wire::{Fault, Log, Wire};
use super::{http, lenient, oauth, stdio};
use crate::process::Service;

/// For a last message to arrive after a program's exit, or for the exit after its output has ended.
const LAST_WORDS: Duration = Duration::from_millis(100);
const FAREWELL: Duration = Duration::from_millis(500);

type Running = RunningService<RoleClient, Arc<Wire>>;

/// What must be closed, however far opening it got.
#[derive(Default)]
pub struct Connection {
    running: Option<Running>,
    program: Option<Service>,
    /// Whether a probe for the current revision went unanswered.
    probe_ignored: bool,
}

fn current() -> Vec<ProtocolVersion> {
    vec![ProtocolVersion::V_2026_07_28]
}

impl Connection {
    pub async fn open(&mut self, plan: &Plan, log: &Arc<Log>) -> Result<Link, Fault> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: current(),
            legacy_version: Some(ProtocolVersion::V_2025_11_25),
        };
        let first = match self.attempt(plan, log, either).await {
            Err((fault, true)) => fault,
            done => return done.map_err(|(fault, _)| fault),
        };
        // Some older servers exit on the probe or name their own revisions, and a current one may have been slow.
        let only = match self.probe_ignored {
            true => ClientLifecycleMode::Discover { preferred_versions: current() },
            false => ClientLifecycleMode::Initialize,
        };
        let was_slow = self.probe_ignored;
        self.close().await;
        // A program that fails says the same again.
        log.clear();
        self.attempt(plan, log, only).await.map_err(|(second, _)| if was_slow { first } else { second })
    }

    /// A failure says whether another way of opening might work.
    async fn attempt(&mut self, plan: &Plan, log: &Arc<Log>, mode: ClientLifecycleMode) -> Result<Link, (Fault, bool)> {
        let wire = Wire::new(log.clone());
        let unusable = |error: anyhow::Error| (Fault::Other(format!("{error:#}")), false);
        let opened = if plan.written.url.is_some() {
            let settings = http::settings(plan).await.map_err(unusable)?;
            let plain = http::client(plan, settings.uri.starts_with("https:")).map_err(unusable)?;
            let logged_in =
                oauth::stored_login(plan).await.map_err(unusable)?.map(|login| AuthClient::new(plain.clone(), login));
            let transport = StreamableHttpClientTransport::with_client(
                lenient::Client { plain, logged_in, wire: wire.clone() },
                settings,
            );
            Box::pin(wire.clone().serve_with_lifecycle(transport, mode)).await
        } else {
            let (program, pipes) = stdio::start(plan, &wire).map_err(|fault| (fault, false))?;
            let gave_up = pipes.gave_up.clone();
            self.program = Some(program);
            let opened = tokio::select! {
                opened = Box::pin(wire.clone().serve_with_lifecycle(pipes, mode)) => opened,
                () = self.exited() => Err(ClientInitializeError::ConnectionClosed(String::new())),
            };
            self.probe_ignored = gave_up.load(Ordering::Relaxed);
            opened
        };
        match opened {
            Ok(running) => Ok(Link { peer: self.running.insert(running).peer().clone(), wire }),
            Err(error) => {
                let fault = wire.fault().unwrap_or_else(|| fault_of(&error, plan));
                let tried_both = matches!(error, ClientInitializeError::LegacyFallbackFailed { .. });
                let may_work = match fault {
                    Fault::Closed => true,
                    Fault::Unauthorised(_) => false,
                    Fault::Other(_) => self.probe_ignored || !tried_both,
                };
                Err((fault, may_work))
            }
        }
    }

    /// A child of the program may hold its output open, so the end of that is not enough to wait for.
    pub async fn exited(&mut self) {
        let Some(program) = &mut self.program else { return std::future::pending().await };
        program.exited().await;
        tokio::time::sleep(LAST_WORDS).await;
    }

    /// Says how the other end went.
    pub async fn epitaph(&mut self) -> String {
        use std::os::unix::process::ExitStatusExt;
        let Some(program) = &mut self.program else { return "the connection was closed".into() };
        let status = tokio::time::timeout(LAST_WORDS * 3, program.exited()).await.ok().flatten();
        match status.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => format!("it exited with code {code}"),
            Some((_, Some(signal))) => format!("it was killed by signal {signal}"),
            _ => "it closed its output".into(),
        }
    }

    pub async fn close(&mut self) {
        if let Some(mut running) = self.running.take() {
            let _ = running.close_with_timeout(FAREWELL).await;
        }
        if let Some(program) = self.program.take() {
            program.end().await;
        }
    }
}

fn fault_of(error: &ClientInitializeError, plan: &Plan) -> Fault {
    match error {
        _ if error.is_authorization_required() || error.auth_challenge().is_some() => {
            Fault::Unauthorised(error.auth_challenge().map(Into::into))
        }
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => fault_of(fallback, plan),
        ClientInitializeError::TransportError { error, .. } if plan.written.url.is_some() => {
            Fault::Other(http::describe(error))
        }
        ClientInitializeError::TransportError { .. } | ClientInitializeError::ConnectionClosed(_) => Fault::Closed,
        ClientInitializeError::JsonRpcError(refusal) => {
            Fault::Other(format!("it refused to start: {}", refusal.message))
        }
        ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
            Fault::Other(format!("it speaks only unknown revisions of MCP: {}", serde_json::json!(server_supported)))
        }
        other => Fault::Other(format!("its greeting is not MCP: {other}")),
    }
}
