//! Getting one reply: the retries, and the repairs to a history that the provider refuses.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::compact::{self, Cause};
use super::desk::Desk;
use super::{Worker, context, history};
use crate::model::{Dialect, Error, Kind, Listener, Message, Model, Request};
use crate::protocol::{Block, Delta, Entry, Event, Image, Level, Record, Reply, Retry, Stop, Usage};

/// As base64 this is 24 MB, which leaves room for the text in a request of at most 32 MB.
const IMAGE_BUDGET_BYTES: usize = 18_000_000;
const MAX_IMAGES: usize = 100;
pub(super) const CONTEXT_FULL: &str =
    "The conversation has outgrown the model's context window. Use /compact or /clear, or pick a larger model.";
/// The `agent` of a reply record that holds only the usage of a request whose reply was not kept.
const DISCARDED_AGENT: &str = "discarded";
const MAX_COMPACTIONS: u32 = 2;
const CUT_BY_OLLAMA: &str = "Ollama read far less than it was sent, so it has probably dropped the start of the conversation. Raise OLLAMA_CONTEXT_LENGTH.";

/// Passes deltas on if there is a desk, and keeps the text in case of an interrupt.
struct Relay<'a> {
    desk: Option<&'a Desk>,
    text: String,
    /// Of all that has come, thinking included.
    bytes: usize,
    usage: Usage,
}

impl Listener for Relay<'_> {
    async fn delta(&mut self, delta: Delta) {
        self.bytes += if let Delta::Text(piece) | Delta::Thinking(piece) = &delta { piece.len() } else { 1 };
        if let Delta::Text(text) = &delta {
            self.text += text;
        }
        if let Some(desk) = self.desk {
            desk.send(Event::Delta(delta)).await;
        }
    }

    fn report_usage(&mut self, usage: Usage) {
        self.usage = usage;
    }
}

impl Worker<'_> {
    /// After an interrupt, the reply holds only the text so far. The error is for the person.
    pub(super) async fn request(&self, cancel: &CancellationToken) -> Result<Reply, String> {
        let (config, id, mut compactions) = (self.desk.config(), self.journal.id(), 0);
        loop {
            let (memory, model, effort) = (self.journal.memory(), self.model(), self.effort());
            let messages = history::messages(&memory, memory.live.len(), &model.name());
            let images = history::images(&messages);
            if images.len() > MAX_IMAGES
                || images.iter().map(|(_, image)| image.bytes.len()).sum::<usize>() > IMAGE_BUDGET_BYTES
            {
                self.omit(older_half(&images), "The request has grown too large").await;
                continue;
            }
            let request = Request {
                effort: effort.as_deref(),
                tools: memory.tools().collect(),
                ..Request::new(&model, &id, &memory.start.system, messages, memory.tokens())
            };
            let error = match self.send(&request, self.role.is_none(), cancel).await {
                Ok(reply) => return Ok(reply),
                Err(error) if self.repair(&error, &request.messages, &images).await => continue,
                Err(error) if error.is_overflow() => error,
                Err(error) => return Err(error.message),
            };
            compactions += 1;
            let is_the_message = compact::is_mostly_unanswered(&memory);
            if !is_the_message && config.compact_at_percent == 0 && memory.has_reply {
                return Err(format!("{CONTEXT_FULL} {error}"));
            }
            let explain = |why| format!("{error}\n{why}");
            if !is_the_message
                && compactions <= MAX_COMPACTIONS
                && self.make_room(compactions > 1, cancel).await.map_err(explain)?
            {
                continue;
            }
            let is_message = |record: &&Arc<Record>| {
                matches!(record.entry, Entry::Prompt { .. } | Entry::Note { topic: None, .. } | Entry::Aside { .. })
            };
            let prompts: Vec<_> = memory.unanswered().iter().filter(is_message).map(|record| record.id).collect();
            if prompts.is_empty() {
                return Err(format!("{CONTEXT_FULL} {error}"));
            }
            // Left in, they would make every later request fail too.
            self.journal.add(Entry::Withdraw { prompts }).await;
            return Err(format!(
                "The message does not fit in the model's context window, and was taken out. Send less, or use /clear. {error}"
            ));
        }
    }

    /// Compacts after an overflow, if the settings allow. Returns whether it did.
    pub(super) async fn make_room(&self, again: bool, cancel: &CancellationToken) -> Result<bool, String> {
        if self.desk.config().compact_at_percent == 0 {
            return Ok(false);
        }
        self.compact(Cause::Overflow { again }, cancel).await
    }

    /// Sends one request, again after a passing failure. With `is_shown` the person sees the reply stream.
    pub(super) async fn send(
        &self,
        request: &Request<'_>,
        is_shown: bool,
        cancel: &CancellationToken,
    ) -> Result<Reply, Error> {
        let (model, config) = (request.model, self.desk.config());
        let (limit, fatal) = (config.network.max_retries, |why| Error::new(Kind::Fatal, why));
        let provider = config.provider_of(model).map_err(fatal)?;
        config.check_model(model).map_err(fatal)?;
        let check_budget = || {
            let refusal = self.desk.over_budget(model).filter(|_| provider.problem().is_none());
            self.is_over_budget.store(refusal.is_some(), Ordering::Relaxed);
            refusal.map_or(Ok(()), |why| Err(fatal(why)))
        };
        let interrupted = |text| Reply {
            model: model.name(),
            blocks: vec![Block::text(text)],
            stop: Stop::Interrupted,
            usage: Usage::default(),
        };
        let (mut request, mut attempt) = (Cow::Borrowed(request), 0);
        loop {
            check_budget()?;
            let desk = is_shown.then_some(self.desk);
            let mut relay = Relay { desk, text: String::new(), bytes: 0, usage: Usage::default() };
            let began = Instant::now();
            let mut error =
                match cancel.run_until_cancelled(self.desk.client.stream(provider, &request, &mut relay)).await {
                    None => {
                        let usage = self.count_partial_usage(&request, &relay).unwrap_or_default();
                        return Ok(Reply { usage, ..interrupted(relay.text) });
                    }
                    Some(Ok(mut reply)) => {
                        if reply.usage.prompt() == 0 {
                            let output = (context::reply_bytes(&reply) / context::BYTES_PER_TOKEN) as u64;
                            reply.usage = Usage {
                                input: request.tokens,
                                output: output.max(reply.usage.output),
                                is_estimate: true,
                                ..reply.usage
                            };
                        } else if provider.dialect == Dialect::Ollama
                            && model.context.is_none()
                            && request.tokens > 4000
                            && reply.usage.prompt() < request.tokens / 2
                        {
                            self.desk.send(Event::Remark(Level::Error, CUT_BY_OLLAMA.into())).await;
                        }
                        tracing::info!(model = model.name(), took = ?began.elapsed(), usage = ?reply.usage, "reply");
                        self.desk.count(model, &reply.usage);
                        return Ok(reply);
                    }
                    Some(Err(error)) => error,
                };
            let is_billed = relay.usage != Usage::default() || (error.is_stream_cut && model.price.is_some());
            if is_billed && let Some(usage) = self.count_partial_usage(&request, &relay) {
                Box::pin(self.record_discarded_usage(model, usage)).await;
            }
            tracing::warn!(model = model.name(), kind = ?error.kind, "request failed: {error}");
            error.window.into_iter().for_each(|window| self.desk.learn_window(model, window));
            attempt += 1;
            // Waiting will not start a local server.
            let limit = if error.kind == Kind::Unreachable && provider.is_local() { limit.min(1) } else { limit };
            match (&error.kind, error.back_off(attempt)) {
                (_, Some(_)) if attempt > limit => {
                    error.message = format!("{error} (tried {})", crate::text::count(attempt as usize, "time"));
                    return Err(error);
                }
                (_, Some(wait)) => {
                    check_budget()?;
                    self.desk.send(Event::Retrying(Retry { reason: error.message, wait, attempt, limit })).await;
                    if cancel.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
                        return Ok(interrupted(String::new()));
                    }
                }
                (Kind::OutputRoom(room) | Kind::Affordable(room), _)
                    if request.max_tokens.is_none_or(|most| *room < most) =>
                {
                    request.to_mut().max_tokens = Some(*room)
                }
                _ => return Err(error),
            }
        }
    }

    /// Counts what a stream that failed or was interrupted has cost. None if the provider had not started on it.
    fn count_partial_usage(&self, request: &Request<'_>, relay: &Relay<'_>) -> Option<Usage> {
        if relay.bytes == 0 && relay.usage == Usage::default() {
            return None;
        }
        let output = relay.usage.output.max((relay.bytes / context::BYTES_PER_TOKEN) as u64);
        let mut usage = Usage { output, is_estimate: true, ..relay.usage };
        if usage.prompt() == 0 {
            // Most of a later request comes from the cache.
            usage.cache_read = self.journal.memory().counts().next().map_or(0, |(_, count)| count.min(request.tokens));
            usage.input = request.tokens - usage.cache_read;
        }
        self.desk.count(request.model, &usage);
        Some(usage)
    }

    /// Stores `usage` in the transcript, so that the cost still includes it after a resume.
    pub(super) async fn record_discarded_usage(&self, model: &Model, usage: Usage) {
        // A price that the server listed is unknown after a resume.
        let usage = Usage { billed_usd: model.cost_usd(&usage), ..usage };
        let reply = Reply { model: model.name(), blocks: Vec::new(), stop: Stop::Interrupted, usage };
        self.journal.nested(&DISCARDED_AGENT.into()).add(Entry::Reply(reply)).await;
        self.desk.send_status().await;
    }

    /// Returns whether anything was left out. Each repair leaves less to leave out, so they come to an end.
    async fn repair(&self, error: &Error, messages: &[Message<'_>], images: &[(usize, &Image)]) -> bool {
        let declared = self.journal.memory().declared.clone().unwrap_or_default();
        match &error.kind {
            Kind::Tools if declared.iter().any(|tool| tool.name.starts_with("mcp__")) => {
                let tools = declared.iter().filter(|tool| !tool.name.starts_with("mcp__")).cloned().collect();
                self.journal.add(Entry::Declare { tools }).await;
                let text = format!("The provider refused an MCP tool, so they now come through ToolSearch. {error}");
                self.journal.tell_person(Level::Info, text).await;
                self.announce_servers().await;
            }
            Kind::Effort if self.give_up_own_effort() => {}
            Kind::Effort if self.desk.ask_for_less_thought() => {
                let now = self.desk.effort().unwrap_or("its own".into());
                self.journal
                    .tell_person(Level::Info, format!("The model refused that effort, so it gets {now}. {error}"))
                    .await;
            }
            Kind::Thinking if history::has_thinking(messages) => {
                self.journal.add(Entry::Omit { images: Vec::new() }).await;
                self.journal
                    .tell_person(Level::Info, "The provider refused the earlier thinking, so it is left out.")
                    .await;
            }
            Kind::TooManyBytes if !images.is_empty() => {
                self.omit(older_half(images), "The request was too large").await
            }
            Kind::Image { messages: blamed } if !images.is_empty() => {
                let named: Vec<_> = images.iter().copied().filter(|(at, _)| blamed.contains(at)).collect();
                // All but the newest were accepted before.
                let suspects = if named.is_empty() { &images[images.len() - 1..] } else { &named };
                self.omit(suspects, "The provider refused an image").await;
            }
            _ => return false,
        }
        true
    }

    async fn omit(&self, images: &[(usize, &Image)], why: &str) {
        self.journal.add(Entry::Omit { images: images.iter().map(|(_, image)| image.id.clone()).collect() }).await;
        let names: Vec<_> = images.iter().map(|(_, image)| image.name.as_str()).collect();
        self.journal
            .tell_person(Level::Info, format!("{why}, so the model no longer sees {}.", names.join(", ")))
            .await;
    }
}

/// Each omission costs the prompt cache, so it makes room for many more images at once.
fn older_half<T>(images: &[T]) -> &[T] {
    &images[..images.len().div_ceil(2)]
}
