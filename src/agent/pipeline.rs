//! The one path of every call: validate, PreToolUse hooks, verdict and question, snapshot, run, PostToolUse hooks, record.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, Author, Pending};
use super::consent::{Consent, NOT_RUN};
use super::repeats::MAX_FAILURES;
use super::{Worker, recording};
use crate::hooks::Event as Hook;
use crate::lock::lock;
use crate::permissions::Opinion;
use crate::protocol::{Block, Call, CallResult, Ending, Entry, Reply, Ruling};
use crate::tools::{Access, Context};
use crate::undo::Recording;

const MAX_AT_ONCE: usize = 16;

#[derive(PartialEq, Eq)]
pub(super) enum Flow {
    GoOn,
    Stop,
}

impl Worker<'_> {
    pub(super) fn context(&self, cancel: &CancellationToken) -> Context {
        Context::new(&self.session, self.config(), cancel.clone())
    }

    pub(super) fn moved_to(&self) -> Option<std::path::PathBuf> {
        self.session.moved_from(self.desk.config().policy.workspace())
    }

    /// Validates a reply's calls, and gives each its id and subject.
    pub(super) fn admit(&self, reply: &mut Reply, cancel: &CancellationToken) -> Vec<Pending> {
        let cx = self.context(cancel);
        let admit = |call: &mut Call| {
            call.id = self.journal.claim_call_id(&call.id);
            let tool = self.tools.bind(call);
            let tool =
                if self.has_tool(&call.tool) { tool } else { Err(format!("You have no tool named {}.", call.tool)) };
            let pending = Pending::new(call.clone(), tool, &cx);
            call.subject.clone_from(&pending.call.subject);
            pending
        };
        reply
            .blocks
            .iter_mut()
            .filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None })
            .map(admit)
            .collect()
    }

    pub(super) async fn refuse_calls(&self, calls: &[Pending], summary: &str, why: &str) {
        for Pending { call, .. } in calls {
            let result = CallResult { dir: self.moved_to(), ..CallResult::not_run(call, Ending::Failed, summary, why) };
            self.journal.add(Entry::Result(result)).await;
        }
    }

    /// Neighbours that are concurrency-safe run together, and all others in order.
    pub(super) async fn run_calls(&self, calls: &[Pending], cancel: &CancellationToken) -> Flow {
        let is_safe = |pending: &Pending| pending.tool.as_ref().is_ok_and(|tool| tool.is_concurrency_safe());
        let mut later = calls;
        while let Some(first) = later.first() {
            let size = if is_safe(first) { later.iter().take_while(|pending| is_safe(pending)).count() } else { 1 };
            let (group, rest) = later.split_at(size);
            self.desk.refresh().await;
            // Boxed, because an unoptimised build copies a future at each level and would overflow a 2 MiB stack.
            let runs: Vec<_> = group.iter().map(|pending| Box::pin(self.run_call(pending, rest, cancel))).collect();
            stream::iter(runs).buffer_unordered(MAX_AT_ONCE).count().await;
            later = rest;
        }
        if cancel.is_cancelled() { Flow::Stop } else { Flow::GoOn }
    }

    async fn run_call(&self, pending: &Pending, later: &[Pending], cancel: &CancellationToken) {
        let mut attempt = Attempt::new(pending.clone(), later);
        self.before_call(&mut attempt, cancel).await;
        let is_stuck = lock(&self.repeats).is_stuck_on(&pending.call);
        let reason = || format!("it has failed {MAX_FAILURES} times in a row");
        attempt.opinions.extend(is_stuck.then(|| Opinion { ruling: Ruling::Ask, reason: reason() }));
        let mut result = match self.check_storage(&mut attempt, cancel).await {
            Ok(()) => self.run_if_allowed(&mut attempt, cancel).await,
            Err(missing) => CallResult::not_run(&pending.call, Ending::Failed, "not run", missing.to_string()),
        };
        // What a PostToolUse hook changes, as a formatter does, is part of the call.
        let mut recording = attempt.recording.take();
        if result.micros.is_some() {
            let event = if result.ending == Ending::Done { Hook::PostToolUse } else { Hook::PostToolUseFailure };
            self.record_post_tool_hooks(&mut recording, event, &attempt.pending.call.tool, cancel).await;
            recording::alive(&mut recording, self.after_call(&mut attempt, &mut result, cancel)).await;
        }
        let own =
            std::mem::replace(&mut result.changes, self.finish_recording(&mut recording, result.diff.is_none()).await);
        if let Some(own) = own {
            let changes = result.changes.get_or_insert_default();
            changes.gaps.extend(own.gaps);
            changes.turn = Some(self.journal.copies().get_turn());
        }
        let ran = attempt.pending.tool.as_ref().ok().filter(|_| result.ending == Ending::Done);
        let touched = ran.map(|tool| tool.access(&self.context(cancel)));
        lock(&self.repeats).note(&pending.call, &result, attempt.was_answered);
        // Undo needs the results in the order of their changes.
        let _turn = attempt.turn.take();
        (result.text, result.dir) = (attempt.annotate(result.text), self.moved_to());
        tracing::info!(tool = pending.call.tool, ending = ?result.ending, micros = result.micros, "call");
        self.journal.add(Entry::Result(result)).await;
        if let Some(Access::Read(path) | Access::Write(path)) = touched {
            self.tell_instructions(Some(&path)).await;
        }
    }

    pub(super) async fn before_call(&self, attempt: &mut Attempt<'_>, cancel: &CancellationToken) {
        if attempt.pending.tool.is_ok() {
            let effects = self.fire(Hook::PreToolUse, Some(&attempt.pending), cancel, || json!({})).await;
            attempt.opinions = effects.opinions;
            attempt.notes.extend(effects.context);
            if let Some(input) = effects
                .updated_input
                .filter(|input| *input != attempt.pending.call.input && attempt.hooks_say() != Ruling::Deny)
            {
                self.rewrite(attempt, input, Author::Hook, cancel);
                if let Some(author) = effects.input_author.filter(|_| attempt.pending.tool.is_ok()) {
                    attempt.opinions.extend(self.check_rewritten_input(&attempt.pending, &author, cancel).await);
                }
            }
        }
        if let (Some(role), Ok(tool)) = (self.role, &attempt.pending.tool) {
            let cx = self.context(cancel);
            attempt.opinions.extend(role.check_tool_patterns(&attempt.pending.call, &tool.access(&cx), cx.policy()));
        }
    }

    fn rewrite(&self, attempt: &mut Attempt<'_>, input: Value, author: Author, cancel: &CancellationToken) {
        let Pending { call, tool } = attempt.pending.clone();
        let tool = tool.and_then(|tool| tool.with(&input));
        let (input, malformed) = if input.is_object() { (input, None) } else { (json!({}), Some(input.to_string())) };
        attempt.pending = Pending::new(Call { input, malformed, written: None, ..call }, tool, &self.context(cancel));
        (attempt.author, attempt.rehearsal) = (author, None);
    }

    /// Goes round again when the input is changed, and once more if confinement stops the call.
    async fn run_if_allowed(&self, attempt: &mut Attempt<'_>, cancel: &CancellationToken) -> CallResult {
        loop {
            let tool = match attempt.pending.tool.clone() {
                Ok(tool) => tool,
                Err(why) => return CallResult::not_run(&attempt.pending.call, Ending::Failed, "invalid", why),
            };
            match self.consent(attempt, tool.as_ref(), cancel).await {
                Consent::Rewritten(input, author) => {
                    self.rewrite(attempt, input, author, cancel);
                    // Guards must see what the person typed.
                    if author == Author::Person {
                        self.before_call(attempt, cancel).await;
                    }
                }
                Consent::Refused(refusal) => {
                    let Some(first_run) = attempt.stopped.take() else { return *refusal };
                    attempt.notes.push(format!("It was not run again unconfined. {}", refusal.text));
                    return first_run;
                }
                Consent::Given(cx) => {
                    let call = &attempt.pending.call;
                    if let Err(error) = self.begin_recording(&mut attempt.recording, call, tool.access(&cx), &cx).await
                    {
                        return CallResult::not_run(call, Ending::Failed, "failed", format!("Cannot write: {error}."));
                    }
                    if cancel.is_cancelled() {
                        return CallResult::not_run(call, Ending::Interrupted, "not run", NOT_RUN);
                    }
                    let run = self.execute(call, tool.as_ref(), *cx, self.journal.new_output(&call.id));
                    match (recording::alive(&mut attempt.recording, run).await, &attempt.stopped) {
                        ((result, true), None) => {
                            recording::with(&mut attempt.recording, Recording::pause).await;
                            attempt.stopped = Some(result);
                        }
                        ((result, _), None) => return result,
                        ((result, _), Some(_)) => {
                            attempt
                                .notes
                                .push("Confinement stopped the first run. This is the second, without it.".into());
                            return result;
                        }
                    }
                }
            }
        }
    }

    async fn after_call(&self, attempt: &mut Attempt<'_>, result: &mut CallResult, cancel: &CancellationToken) {
        let effects = self.run_post_tool_hooks(&attempt.pending, result, cancel).await;
        attempt
            .notes
            .extend(effects.objections.into_iter().map(|objection| format!("From {objection}")).chain(effects.context));
    }
}
