//! What the keys and commands for diffs, undo and rewinding do.

use std::time::Instant;

use super::actions::Action;
use super::app::{ARMING, App};
use super::overlay::Overlay;
use super::picker::{Choice, Picker};
use super::review::Review;
use crate::protocol::{Command, Event, Request};
use crate::text;

const REWIND_HINT: &str = "Press Esc again to rewind to an earlier message.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    Diff,
    DiffCall,
    OtherSpan,
    Call,
    Turn,
    Redo,
    PickMessage,
    /// By the id of the prompt's record.
    PickWhat(u64),
    Rewind {
        prompt: u64,
        files: bool,
        conversation: bool,
    },
    Toggle,
    ToggleAll,
    Confirm,
}

impl App {
    pub fn undo(&mut self, action: Undo, argument: &str, now: Instant) {
        let is_busy = self.is_busy();
        let review = if let Some(Overlay::Review(review)) = self.overlays.last_mut() { Some(review) } else { None };
        let call = self.log.chosen(&self.calls).map(|at| self.calls[at].call().id.clone());
        let request = match (action, review) {
            (Undo::Toggle, Some(review)) => return review.toggle(),
            (Undo::ToggleAll, Some(review)) => return review.toggle_all(),
            (Undo::Confirm, Some(review)) if review.armed <= now => {
                self.outbox.push(Command::Restore { review: review.review.id, ticked: review.ticked.clone() });
                return self.overlays.clear();
            }
            (Undo::OtherSpan, _) if self.permission.front().is_some() => {
                return self.perform(Action::NextPane, "", now);
            }
            (Undo::OtherSpan, Some(review)) if review.review.request == Request::ShowTurn => Request::ShowAll,
            (Undo::Diff, _) if !argument.is_empty() && argument != "turn" => Request::ShowAll,
            (Undo::Diff | Undo::OtherSpan, _) => Request::ShowTurn,
            (Undo::DiffCall, _) => Request::ShowCall(call.unwrap_or_default()),
            _ if is_busy => return self.say("The agent is at work. Stop it with Esc first.", now),
            (Undo::Call, _) => Request::UndoCall(call.unwrap_or_default()),
            (Undo::Turn, _) => Request::Undo { includes_unattributed: false },
            (Undo::Redo, _) => Request::Redo { forced: false },
            (Undo::PickMessage, _) if self.conversation.prompts.is_empty() => {
                return self.say("There is no message to go back to.", now);
            }
            (Undo::PickMessage, _) => return self.overlays.push(self.messages()),
            (Undo::PickWhat(prompt), _) => return self.overlays.push(what_to_rewind(prompt)),
            (Undo::Rewind { prompt, files, conversation }, _) => Request::Rewind { prompt, files, conversation },
            (Undo::Toggle | Undo::ToggleAll | Undo::Confirm, _) => return,
        };
        self.outbox.push(Command::Review(request));
    }

    /// From when the preview on show listens to Enter.
    pub fn preview_arms(&self) -> Option<Instant> {
        if let Some(Overlay::Review(review)) = self.overlays.last() { Some(review.armed) } else { None }
    }

    /// The first Esc with nothing else to do says what a second would.
    pub fn escape_again(&mut self, now: Instant) {
        if self.flash.take_if(|(remark, _)| remark == REWIND_HINT).is_some() {
            self.undo(Undo::PickMessage, "", now);
        } else if !self.conversation.prompts.is_empty() {
            self.say(REWIND_HINT, now);
        }
    }

    fn messages(&self) -> Overlay {
        let (now, mut end) = (jiff::Timestamp::now(), self.calls.count());
        let choice = |prompt: &super::conversation::Prompt| {
            let changes = self.calls.standing(prompt.first_call..std::mem::replace(&mut end, prompt.first_call));
            let changes = if changes == 0 { String::new() } else { text::count(changes, "change") };
            let detail = format!("{:>10}  {changes}", text::age(prompt.time, now));
            Choice::new(prompt.text.clone(), &detail, Action::Undo(Undo::PickWhat(prompt.record)))
        };
        let choices = self.conversation.prompts.iter().rev().map(choice).collect();
        Overlay::List {
            title: "Rewind to before which message?",
            query: Box::default(),
            picker: Picker::new(choices, 0),
        }
    }

    /// The agent's answers.
    pub fn on_reviewed(&mut self, event: Event, now: Instant) {
        match (event, self.overlays.last_mut()) {
            (Event::Review(Ok(review)), _) => {
                self.overlays = vec![Overlay::Review(Review::new(review, now + ARMING).into())]
            }
            (Event::Review(Err(why)), _) => self.say(why, now),
            (Event::Item { review, item, diff }, Some(Overlay::Review(shown))) => shown.show(review, item, &diff),
            _ => {}
        }
        self.refresh_overlay();
    }
}

fn what_to_rewind(prompt: u64) -> Overlay {
    let choice = |(label, detail, files, conversation): (&str, &str, bool, bool)| {
        Choice::new(label.into(), detail, Action::Undo(Undo::Rewind { prompt, files, conversation }))
    };
    let choices = [
        ("Files and conversation", "as if you had not sent it", true, true),
        ("Conversation only", "the files stay as they are", false, true),
        ("Files only", "the model is told", true, false),
    ];
    Overlay::List {
        title: "Rewind what? A preview follows",
        query: Box::default(),
        picker: Picker::new(choices.map(choice).into(), 0),
    }
}
