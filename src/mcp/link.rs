//! Requests over an open connection: time limits, progress, cancelling, questions and pages.
//!
//! Results are read as plain JSON, so that one malformed entry costs only itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::plan::Patience;
use super::wire::{Fault, Signal, Wire};
use super::{form, http};
use crate::text;
use crate::tools::Context;

const MAX_ROUNDS: usize = 10;
const MAX_PAGES: usize = 1000;
pub const MAX_LISTED: usize = 10_000;
/// Before asking again, where a server only says that it is not done.
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Link {
    pub peer: Peer<RoleClient>,
    pub wire: Arc<Wire>,
}

/// Tells the server when nobody waits for the answer any more.
struct Outstanding(Option<RequestHandle<RoleClient>>);

impl Drop for Outstanding {
    fn drop(&mut self) {
        if let Some(request) = self.0.take() {
            tokio::spawn(request.cancel(Some("the client no longer waits for it".into())));
        }
    }
}

impl Link {
    /// The server's revision, capabilities and instructions.
    pub fn greeting(&self) -> Value {
        json!(self.peer.peer_info())
    }

    /// Dropping the future cancels the request. `cx` is shown the progress and asked the server's questions.
    pub async fn request(
        &self,
        method: &str,
        params: Value,
        patience: Patience,
        cx: Option<&Context>,
    ) -> Result<Value> {
        let mut request = json!({"method": method, "params": params});
        for _ in 0..MAX_ROUNDS {
            let mut result = self.exchange(&request, patience, cx).await?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let mut answers = Map::new();
            for (key, wanted) in result["inputRequests"].as_object().into_iter().flatten() {
                ensure!(
                    wanted["method"] == "elicitation/create",
                    "it needs {}, which is not supported",
                    wanted["method"]
                );
                answers.insert(key.clone(), form::fill(&wanted["params"], cx).await);
            }
            if answers.is_empty() {
                tokio::time::sleep(POLL).await;
            }
            request["params"]["inputResponses"] = json!((!answers.is_empty()).then_some(answers));
            request["params"]["requestState"] = result["requestState"].take();
            request["params"].as_object_mut().into_iter().for_each(|params| params.retain(|_, value| !value.is_null()));
        }
        bail!("it still wanted more input after {MAX_ROUNDS} rounds")
    }

    async fn exchange(&self, request: &Value, patience: Patience, cx: Option<&Context>) -> Result<Value> {
        let signals = self.wire.listen();
        let sent = self
            .peer
            .send_cancellable_request(serde::Deserialize::deserialize(request)?, PeerRequestOptions::no_options());
        let mut outstanding = Outstanding(None);
        let request = outstanding.0.insert(sent.await.map_err(|error| self.explain(error))?);
        let answer = tokio::select! {
            biased;
            answer = &mut request.rx => answer.unwrap_or(Err(ServiceError::TransportClosed)),
            _ = self.wire.failed() => Err(ServiceError::TransportClosed),
            late = attend(signals, &request.progress_token, patience, cx) => return Err(late),
        };
        outstanding.0 = None;
        Ok(json!(answer.map_err(|error| self.explain(error))?))
    }

    /// Also marks the connection as broken, if it is.
    fn explain(&self, error: ServiceError) -> anyhow::Error {
        let fault = match &error {
            ServiceError::McpError(refusal) => {
                let data = refusal.data.as_ref().map(|data| format!(" {}", text::of_value(data))).unwrap_or_default();
                return anyhow!("{} (error {}){data}", refusal.message, refusal.code.0);
            }
            _ if error.is_authorization_required() || error.auth_challenge().is_some() => {
                Fault::Unauthorised(error.auth_challenge().map(Into::into))
            }
            ServiceError::TransportSend(error) if !error.error.is::<std::io::Error>() => {
                Fault::Other(http::describe(error))
            }
            ServiceError::TransportSend(_) | ServiceError::TransportClosed => Fault::Closed,
            _ => return anyhow!("{error}"),
        };
        self.wire.fail(fault);
        anyhow!("the connection broke")
    }

    /// The entries under `field` on all pages, and whether a limit cut them short.
    pub async fn list(&self, method: &str, field: &str, patience: Patience) -> Result<(Vec<Value>, bool)> {
        let (mut entries, mut cursors, mut params) = (Vec::new(), HashSet::new(), json!({}));
        while cursors.len() < MAX_PAGES && entries.len() < MAX_LISTED {
            let mut page = self.request(method, params, patience, None).await?;
            if let Some(Value::Array(more)) = page.get_mut(field) {
                entries.append(more);
            }
            // An empty cursor is a cursor. One that comes again would never end.
            match page["nextCursor"].as_str().filter(|cursor| cursors.insert((*cursor).to_owned())) {
                Some(cursor) => params = json!({"cursor": cursor}),
                None if entries.len() <= MAX_LISTED => return Ok((entries, false)),
                None => break,
            }
        }
        entries.truncate(MAX_LISTED);
        Ok((entries, true))
    }
}

/// Handles what the server sends during a request, until that has taken too long.
async fn attend(
    mut signals: mpsc::Receiver<Signal>,
    token: &ProgressToken,
    patience: Patience,
    cx: Option<&Context>,
) -> anyhow::Error {
    let mut heard = Instant::now();
    let mut end = heard + patience.total;
    while let Ok(Some(signal)) = tokio::time::timeout_at(end.min(heard + patience.silence), signals.recv()).await {
        match signal {
            _ if Instant::now() > end => break,
            Signal::Progress(progress) if progress.progress_token != *token => continue,
            Signal::Progress(progress) => cx.into_iter().for_each(|cx| cx.report(describe(&progress))),
            Signal::Question(question, answered) => {
                let asked = Instant::now();
                let _ = answered.send(form::fill(&question, cx).await);
                // The person's time is not the server's.
                end += asked.elapsed();
            }
        }
        heard = Instant::now();
    }
    let limit = if Instant::now() >= end { patience.total } else { patience.silence };
    anyhow!("it gave no answer in {} s, so the request was cancelled", limit.as_secs_f32())
}

fn describe(progress: &ProgressNotificationParam) -> String {
    let total = progress.total.map(|total| format!(" of {total}")).unwrap_or_default();
    let message = progress.message.as_deref().map(|message| format!(": {}", text::one_line(message, 500)));
    format!("{}{total}{}", progress.progress, message.unwrap_or_default())
}
