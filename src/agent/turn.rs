//! The loop: stream a reply, run its calls, send the results, until the model stops.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::attempt::Pending;
use super::pipeline::Flow;
use super::repeats::MAX_FAILURES;
use crate::hooks::Event as Hook;
use crate::lock::lock;
use crate::protocol::{Block, Entry, Event, Level, Stop, TurnEnd};

/// How often in a row a reply may stop short before the turn gives up.
const MAX_UNFINISHED: u32 = 5;
const MAX_STOPS_REFUSED: u32 = 8;
const CUT_CALL: &str = "Your reply was cut off at the limit of output tokens, so none of its calls ran. Split the work into smaller calls.";
const CUT_TEXT: &str = "Your reply was cut off at the limit of output tokens. Go on from exactly where it stopped.";

impl Worker<'_> {
    pub(super) async fn turn(&self, cancel: &CancellationToken) -> Result<TurnEnd, String> {
        self.journal.begin_turn();
        if !self.catch_up(cancel).await {
            return Err("The message was not sent.".into());
        }
        self.converse(cancel).await
    }

    pub(super) async fn converse(&self, cancel: &CancellationToken) -> Result<TurnEnd, String> {
        let (mut unfinished, mut stops_refused, mut cannot_compact) = (0, 0, false);
        *lock(&self.repeats) = Default::default();
        let own_limit = self.role.and_then(|role| role.max_turns);
        let most = own_limit.or(self.desk.config().max_turns).map_or(u32::MAX, u32::from);
        for _ in 0..most {
            self.size_up(cancel).await;
            cannot_compact = cannot_compact || self.compact_if_nearly_full(cancel).await;
            let mut reply = Box::pin(self.request(cancel)).await?;
            self.wait_for_called(&reply, cancel).await;
            let calls = self.admit(&mut reply, cancel);
            let (stop, text) = (reply.stop.clone(), reply.text());
            let has_server_work = reply.blocks.iter().any(|block| matches!(block, Block::Other { .. }));
            self.journal.add(Entry::Reply(reply)).await;
            self.desk.send_status().await;
            unfinished = if stop == Stop::Finished { 0 } else { unfinished + 1 };
            match stop {
                Stop::Finished if calls.is_empty() && self.may_stop(&text, stops_refused, cancel).await => {
                    return Ok(TurnEnd::Done);
                }
                Stop::Finished if calls.is_empty() => stops_refused += 1,
                // With nothing for the server to take up, a last assistant turn would count as a prefill and be refused.
                Stop::Paused if calls.is_empty() && !has_server_work => self.journal.tell_model("Go on.").await,
                Stop::Finished | Stop::Paused if self.run_calls(&calls, cancel).await == Flow::GoOn => {}
                Stop::Finished | Stop::Paused | Stop::Interrupted => return Ok(TurnEnd::Interrupted),
                stop => self.recover(stop, &calls, unfinished > 1, cancel).await?,
            }
            self.check_workspace().map_err(|missing| missing.to_string())?;
            self.check_progress(unfinished)?;
            self.catch_up(cancel).await;
        }
        let limit = if own_limit.is_some() { "its maxTurns" } else { "--max-turns" };
        Ok(TurnEnd::OutOfTurns(format!(
            "Stopped after {}, the limit of {limit}.",
            crate::text::count(most as usize, "turn")
        )))
    }

    /// From a reply that stopped short. None of its calls run.
    async fn recover(
        &self,
        stop: Stop,
        calls: &[Pending],
        again: bool,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        match stop {
            Stop::ContextFull => {
                self.refuse_calls(calls, "not run", "The context window filled up, so this call did not run.").await;
                self.journal
                    .tell_model("The context window filled up during your reply. Go on from where it stopped.")
                    .await;
                if !self.make_room(again, cancel).await? {
                    return Err(super::request::CONTEXT_FULL.into());
                }
            }
            Stop::Refused(why) => {
                self.refuse_calls(calls, "not run", "The reply ended in a refusal, so this call did not run.").await;
                let why = if why.is_empty() { why } else { format!(" ({why})") };
                return Err(format!("The model declined to go on{why}. Rephrase the request, or try another model."));
            }
            _ if calls.is_empty() => self.journal.tell_model(CUT_TEXT).await,
            _ => self.refuse_calls(calls, "cut off", CUT_CALL).await,
        }
        Ok(())
    }

    fn check_progress(&self, unfinished: u32) -> Result<(), String> {
        if lock(&self.repeats).end_step() {
            let times = MAX_FAILURES + 1;
            return Err(format!(
                "Stopped: the model made the same failing call {times} times in a row. Tell it what to do instead."
            ));
        }
        if unfinished >= MAX_UNFINISHED {
            return Err(format!(
                "The model's reply stopped short {MAX_UNFINISHED} times in a row. Ask for less at once."
            ));
        }
        Ok(())
    }

    /// Asks the Stop hooks. `refused` is how often they have made this turn go on.
    async fn may_stop(&self, answer: &str, refused: u32, cancel: &CancellationToken) -> bool {
        if answer.trim().is_empty() {
            self.journal.tell_person(Level::Info, "The model ended its turn without an answer.").await;
        }
        let fields = || {
            let mut fields = json!({"stop_hook_active": refused > 0, "last_assistant_message": answer});
            if self.role.is_some() {
                fields["agent_transcript_path"] = self.journal.transcript_path().to_string_lossy().into();
            }
            fields
        };
        let effects =
            self.fire(if self.role.is_some() { Hook::SubagentStop } else { Hook::Stop }, None, cancel, fields).await;
        let demands: Vec<_> = effects
            .objections
            .iter()
            .map(|why| format!("You cannot stop yet, says {why}"))
            .chain(effects.context)
            .collect();
        if demands.is_empty() || cancel.is_cancelled() {
            return true;
        }
        if refused >= MAX_STOPS_REFUSED {
            self.journal
                .tell_person(
                    Level::Info,
                    format!("A Stop hook has kept the turn going {refused} times, so it ends here."),
                )
                .await;
            return true;
        }
        self.pass_on(demands).await;
        false
    }

    /// Returns whether a prompt, or news that is worth a turn, has come since the last request.
    async fn catch_up(&self, cancel: &CancellationToken) -> bool {
        self.brief(cancel).await;
        if self.role.is_some() {
            return false;
        }
        let (news, is_worth_a_turn) = self.desk.take_news();
        self.pass_on(news).await;
        let (has_prompt, mut any_sent) = (self.desk.has_prompt(), false);
        if has_prompt || is_worth_a_turn {
            self.desk.read_shelf().await;
            self.instruct().await;
        }
        while let Some(text) = self.desk.take_prompt() {
            let effects = self.fire(Hook::UserPromptSubmit, None, cancel, || json!({"prompt": text})).await;
            self.desk.send(Event::PromptTaken).await;
            // An interrupt must not carry a prompt past its guards.
            let is_guarded = self.desk.config().hooks.iter().any(|hook| hook.event == Hook::UserPromptSubmit);
            if !effects.objections.is_empty() || (is_guarded && cancel.is_cancelled()) {
                let by: String = effects.objections.iter().map(|why| format!(" by {why}")).collect();
                self.journal.tell_person(Level::Info, format!("This message was held back{by}\n{text}")).await;
            } else if let Err(error) = self.take_in(&text, effects.context, cancel).await {
                self.journal.tell_person(Level::Error, format!("{error:#}\n{text}")).await;
            } else {
                any_sent = true;
            }
        }
        any_sent || (is_worth_a_turn && !has_prompt)
    }

    /// Adds the person's message, with all that goes with it.
    async fn take_in(&self, text: &str, from_hooks: Vec<String>, cancel: &CancellationToken) -> anyhow::Result<()> {
        let expansion = self.expand(text, cancel).await?;
        self.journal.add(Entry::Prompt { text: text.into() }).await;
        let prompts = self.journal.memory().live.last().map(|prompt| prompt.id).into_iter().collect();
        if self.desk.shelf().command(text).is_none() {
            self.attach_mentioned("", text, cancel).await;
        } else if let Err(error) = self.run_command(text, cancel).await {
            self.journal.add(Entry::Withdraw { prompts }).await;
            return Err(error);
        }
        for (label, attached) in self.desk.take_attachments().await {
            self.journal.tell_model(&attached).await;
            self.journal.tell_person(Level::Info, format!("Attached: {label}")).await;
        }
        self.pass_on(expansion.into_iter().chain(from_hooks).collect()).await;
        Ok(())
    }

    pub(super) async fn pass_on(&self, notes: Vec<String>) {
        for note in notes {
            self.journal.tell_model(&note).await;
        }
    }
}
