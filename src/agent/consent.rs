//! The gate in the pipeline: the verdict on a call and, where that is not enough, the person's answer.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::attempt::{Attempt, Author, Pending};
use super::{Worker, background, recording};
use crate::hooks::Event;

use crate::protocol::{
    Answer, Call, CallId, CallResult, Decider, Decision, Ending, Entry, Level, Mode, Preview, Question, Ruling, Verdict,
};
use crate::text;
use crate::tools::{Access, Context, Invocation};

/// How many of a reply's later calls are judged ahead, to show the length of the queue.
const LOOK_AHEAD: usize = 32;
/// A question that is answered sooner than this needs no notification.
const NOTIFY_AFTER: Duration = Duration::from_millis(300);

pub(super) const NOT_RUN: &str = "The turn was interrupted before this call ran.";

pub(super) enum Consent {
    Given(Box<Context>),
    Refused(Box<CallResult>),
    /// A hook or the person has changed the input, which must go through the checks again.
    Rewritten(Value, Author),
}

/// What a question is about. An answer holds only while this stays the same.
struct Facts {
    verdict: Verdict,
    preview: Preview,
}

impl Facts {
    fn covered_by(&self, shown: &Self) -> bool {
        let same_preview = match (&self.preview, &shown.preview) {
            (Preview::Diff(now), Preview::Diff(before)) => now.same_changes(before),
            (now, before) => now == before,
        };
        same_preview
            && self.verdict.decisive().all(|now| shown.verdict.decisive().any(|before| before.text == now.text))
    }
}

impl Worker<'_> {
    pub(super) async fn consent(
        &self,
        attempt: &mut Attempt<'_>,
        tool: &dyn Invocation,
        cancel: &CancellationToken,
    ) -> Consent {
        let call = attempt.pending.call.clone();
        let refuse =
            |ending, summary, text: &str| Consent::Refused(Box::new(CallResult::not_run(&call, ending, summary, text)));
        // What the person has just typed needs no question, unless a hook or confinement has objected since.
        let edited =
            attempt.author == Author::Person && attempt.stopped.is_none() && attempt.hooks_say() == Ruling::Allow;
        let mut approved: Option<(Facts, Decider)> = None;
        loop {
            if cancel.is_cancelled() {
                return refuse(Ending::Interrupted, "not run", NOT_RUN);
            }
            let mut cx = self.context(cancel);
            let (access, verdict) = attempt.judge(tool, &cx);
            cx.confinement = verdict.confinement;
            let by_person = approved.as_ref().map(|(_, by)| *by).or(edited.then_some(Decider::Person));
            let is_about_to_run = verdict.ruling() == Ruling::Allow || by_person.is_some();
            if is_about_to_run && attempt.turn.is_none() && recording::can_write(&access, verdict.confinement) {
                attempt.turn = self.writers.clone().try_lock_owned().ok();
                if attempt.turn.is_none() {
                    // The writer before it may change the facts.
                    attempt.turn = cancel.run_until_cancelled(self.writers.clone().lock_owned()).await;
                    continue;
                }
            }
            match verdict.ruling() {
                Ruling::Allow => {
                    self.decide(attempt, true, by_person.unwrap_or(Decider::Rules), verdict).await;
                    return Consent::Given(Box::new(cx));
                }
                Ruling::Deny => {
                    let text = denial(&verdict);
                    self.decide(attempt, false, Decider::Rules, verdict).await;
                    return refuse(Ending::Denied, "denied", &text);
                }
                Ruling::Ask => {}
            }
            let preview = match (tool.preview(&cx).await, &access) {
                (Ok(preview), _) => preview,
                // Why an edit fails tells of the file's content.
                (Err(_), Access::Write(path)) if !cx.policy().may_read(path) => Preview::Input,
                (Err(error), _) => return refuse(Ending::Failed, "failed", &format!("{error:#}")),
            };
            let facts = Facts { verdict, preview };
            // The file or a link may have changed while the person was thinking.
            let still_holds = approved.take().map_or(edited, |(shown, _)| facts.covered_by(&shown));
            if let Some(by) = by_person.filter(|_| still_holds) {
                self.decide(attempt, true, by, facts.verdict).await;
                return Consent::Given(Box::new(cx));
            }
            attempt.turn.take_if(|_| attempt.recording.is_none());
            if !std::mem::replace(&mut attempt.asked_hooks, true) {
                let mut effects =
                    self.fire(Event::PermissionRequest, Some(&attempt.pending), cancel, || json!({})).await;
                let decided = !effects.opinions.is_empty() || cancel.is_cancelled();
                attempt.opinions.append(&mut effects.opinions);
                match effects.updated_input {
                    Some(input) => return Consent::Rewritten(input, Author::Hook),
                    None if decided => continue,
                    None => {}
                }
            }
            let Some(answer) = self.ask(attempt, tool, &facts, &cx).await else { continue };
            attempt.was_answered |= answer != Answer::Unattended;
            attempt.reason = if let Answer::Deny { reason } = &answer { reason.clone() } else { None };
            let (by, text) = match answer {
                Answer::Deny { reason: Some(reason) } => {
                    (Decider::Person, format!("Permission denied: the person said: {reason}"))
                }
                Answer::Deny { reason: None } => {
                    cancel.cancel();
                    (Decider::Person, "Permission denied: the person declined this call.".into())
                }
                Answer::Unattended => (Decider::Unattended, unattended(&facts.verdict)),
                Answer::Rehearse if matches!(access, Access::Command { .. }) => {
                    attempt.rehearsal = Some(self.rehearse(&call, tool, &cx).await.into());
                    continue;
                }
                Answer::Filled(_) | Answer::Chosen(_) | Answer::Said(_) | Answer::Rehearse => continue,
                Answer::Edited(text) => {
                    let Some(field) = tool.editable_field() else { continue };
                    let mut input = call.input.clone();
                    input[field] = text.into();
                    return Consent::Rewritten(input, Author::Person);
                }
                Answer::Once | Answer::Session | Answer::Save(_) => {
                    approved = self.remember(&answer, &facts.verdict).await.map(|by| (facts, by));
                    continue;
                }
            };
            self.decide(attempt, false, by, facts.verdict).await;
            return refuse(Ending::Denied, "denied", &text);
        }
    }

    /// None if the question is overtaken by an interrupt or by new rules.
    async fn ask(
        &self,
        attempt: &mut Attempt<'_>,
        tool: &dyn Invocation,
        facts: &Facts,
        cx: &Context,
    ) -> Option<Answer> {
        let uncovered = self.beyond_undo(&mut attempt.recording, tool.access(cx), cx).await;
        if cx.cancel.is_cancelled() {
            return None;
        }
        let call = &attempt.pending.call;
        // The editor could not show, and would not keep, control and invisible characters.
        let editable = tool
            .editable_field()
            .and_then(|field| call.input[field].as_str())
            .filter(|text| text::reveal(text) == *text);
        let in_background =
            (call.tool == "Bash" && call.input["run_in_background"] == true).then(|| background::BEYOND_UNDO.into());
        let question = Question {
            id: 0,
            call: call.clone(),
            verdict: facts.verdict.clone(),
            preview: facts.preview.clone(),
            editable: editable.filter(|_| attempt.stopped.is_none()).map(Into::into),
            stopped_with: attempt.stopped.as_ref().map(|run| last_words(&run.text).into()),
            upcoming: upcoming(attempt.later, cx),
            beyond_undo: [uncovered, in_background.into_iter().collect()].concat(),
            rehearsal: attempt.rehearsal.clone(),
        };
        let mut changes = self.desk.watch_config();
        let answer = self.desk.ask(question).await;
        let overtaken = async {
            loop {
                // Shift+Tab passes through modes on its way, so a mode never answers a question that is on show.
                let now = self.context(&cx.cancel);
                let mode = now.policy().mode;
                let is_new = !Arc::ptr_eq(&now.config, &cx.config);
                if is_new
                    && (mode == cx.policy().mode || mode == Mode::Plan)
                    && attempt.judge(tool, &now).1.ruling() != Ruling::Ask
                {
                    break;
                }
                let _ = changes.changed().await;
            }
        };
        tokio::select! {
            biased;
            () = cx.cancel.cancelled() => None,
            answer = answer => Some(answer.unwrap_or(Answer::Unattended)),
            () = overtaken => None,
            never = self.notify(call, &cx.cancel) => match never {},
        }
    }

    /// Runs beside the wait for an answer.
    pub(super) async fn notify(&self, call: &Call, cancel: &CancellationToken) -> Infallible {
        tokio::time::sleep(NOTIFY_AFTER).await;
        let message = format!("triptych needs your permission to use {}", call.tool);
        self.fire(
            Event::Notification,
            None,
            cancel,
            || json!({"notification_type": "permission_prompt", "message": message}),
        )
        .await;
        std::future::pending().await
    }

    /// Adds the rules that come with an approval. None if they cannot be saved, and the question stands.
    async fn remember(&self, answer: &Answer, verdict: &Verdict) -> Option<Decider> {
        match answer {
            Answer::Session => {
                self.desk.allow_for_session(&verdict.session_remedies());
                Some(Decider::PersonForSession)
            }
            Answer::Save(rules) => match self.desk.change(|config| config.save_rules(Ruling::Allow, rules)) {
                Ok(()) => Some(Decider::PersonForGood),
                Err(error) => {
                    self.journal.tell_person(Level::Error, format!("{error:#}")).await;
                    None
                }
            },
            _ => Some(Decider::Person),
        }
    }

    async fn decide(&self, attempt: &Attempt<'_>, allowed: bool, by: Decider, verdict: Verdict) {
        let call = &attempt.pending.call;
        let rewritten = (attempt.author != Author::Model).then(|| Box::new(call.clone()));
        self.journal
            .add(Entry::Decision(Decision {
                call: call.id.clone(),
                allowed,
                by,
                verdict,
                rewritten,
                reason: attempt.reason.clone(),
                dir: self.moved_to(),
            }))
            .await;
    }
}

/// Passes over the notes that follow a command's own output.
fn last_words(result: &str) -> &str {
    result
        .lines()
        .rfind(|line| !line.trim().is_empty() && !line.starts_with('[') && !line.starts_with("Exit code: "))
        .unwrap_or_default()
}

fn upcoming(later: &[Pending], cx: &Context) -> Vec<CallId> {
    let asks = |pending: &&Pending| {
        pending
            .tool
            .as_ref()
            .is_ok_and(|tool| cx.policy().judge(&pending.call, &tool.access(cx), &[]).ruling() == Ruling::Ask)
    };
    later.iter().take(LOOK_AHEAD).filter(asks).map(|pending| pending.call.id.clone()).collect()
}

fn reasons(verdict: &Verdict, link: &str) -> String {
    let parts = verdict
        .decisive()
        .take(5)
        .map(|part| format!("`{}` {link} ({})", text::one_line(&part.text, 200), part.reason));
    parts.collect::<Vec<_>>().join("; ")
}

fn way_out(verdict: &Verdict) -> String {
    let quoted = verdict.remedies().into_iter().map(text::single_quoted);
    let rules = quoted.collect::<Vec<_>>().join(",");
    if rules.is_empty() || rules.len() > 1000 { String::new() } else { format!(" To allow it: --allowedTools {rules}") }
}

fn denial(verdict: &Verdict) -> String {
    format!("Permission denied: {}.{}", reasons(verdict, "is refused"), way_out(verdict))
}

fn unattended(verdict: &Verdict) -> String {
    format!("Permission denied: {}, and nobody is here to ask.{}", reasons(verdict, "needs consent"), way_out(verdict))
}
