//! Answering a permission prompt.

use std::time::Instant;

use super::actions::Action;
use super::app::{Activity, App};
use super::calls::State;
use super::permission::{Field, Stage};
use crate::protocol::{Answer, Command};

impl App {
    pub fn respond(&mut self, action: Action, now: Instant) {
        let legible = self.permission.legible;
        let Some(open) = self.permission.front_mut().filter(|open| open.offers(action)) else { return };
        let answer = match (action, &open.stage) {
            (Action::AllowOnce, _) if legible && let Some(form) = open.form() => {
                Answer::Filled(form.fields.iter().map(|field| field.value.clone()).collect())
            }
            (Action::Edit, _) if open.form().is_some() => return open.start_filling(),
            (Action::NextField(by), _) => return open.next_field(by),
            (Action::Pick(at), _) if legible => match open.pick(at, at.is_none()) {
                Some(answer) => answer,
                None => return,
            },
            (Action::Tick, _) => return drop(open.pick(None, false)),
            (Action::Confirm, Stage::Typing(Field::OwnWords, words)) if !words.is_empty() => {
                open.own_words(&words.text())
            }
            (Action::AllowSession, _) if open.is_plan() && legible => Answer::Session,
            (Action::AllowOnce, _) if legible => Answer::Once,
            (Action::Confirm, Stage::Confirming) if legible => Answer::Session,
            (Action::Confirm, Stage::Typing(Field::Reason, reason)) => {
                Answer::Deny { reason: Some(reason.text()).filter(|reason| !reason.trim().is_empty()) }
            }
            (Action::Confirm, Stage::Typing(Field::Input, input)) if legible => Answer::Edited(input.text()),
            (Action::Confirm, Stage::Typing(Field::Rules, rules)) if legible => {
                let (text, suggested) = (rules.text(), open.question.verdict.remedies());
                // A rule for a command of several lines has several lines itself.
                let rules: Vec<_> = if text == suggested.join("\n") {
                    suggested
                } else {
                    text.lines().filter(|line| !line.trim().is_empty()).collect()
                };
                Answer::Save(rules.into_iter().map(Into::into).collect())
            }
            (Action::Rehearse, _) => Answer::Rehearse,
            (Action::Deny, _) => Answer::Deny { reason: None },
            (Action::AllowSession, _) if !open.is_plan() => return open.enter(Stage::Confirming),
            (Action::DenyWithReason, _) => return open.type_into(Field::Reason, ""),
            (Action::Save, _) => return open.type_into(Field::Rules, &open.question.verdict.remedies().join("\n")),
            (Action::Edit, _) => {
                return open.type_into(Field::Input, &open.question.editable.clone().unwrap_or_default());
            }
            (Action::Back, _) => return open.enter(Stage::Choosing),
            _ => return,
        };
        let (question, call) = (open.question.id, open.question.call.id.clone());
        // A rehearsed question comes back.
        let settled = (answer == Answer::Rehearse).then_some(self.permission.settled);
        if settled.is_some() {
            self.calls.change(&call, |row| row.state = State::Queued);
            self.activity = Some((Activity::Running, now));
        }
        self.calls.change(&call, |row| row.awaits_answer = false);
        self.outbox.push(Command::Answer { question, answer });
        self.permission.close(&call);
        self.permission.settled = settled.unwrap_or(self.permission.settled);
        (self.last_answer, self.last_key) = (Some(now), None);
    }
}
