//! Telling a shortcut from the first letter of a message.
//!
//! Outside a text field, a letter can be either. A harmless shortcut runs at once and is remembered in `RecentKeys`. Any
//! other becomes a `PendingKey`. In both cases, text that follows moves the letters to the input.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::actions::{self, Action, Scope};
use super::app::App;
use super::browse::Browse;
use super::input::Input;
use super::permission::Stage;
use super::reading::Read;
use super::undo::Undo;
use crate::protocol::QuestionId;

/// The longest expected pause between the first two characters of a message.
pub const TYPING_TIMEOUT: Duration = Duration::from_millis(2500);
/// A lowercase letter this soon after the key that opened an empty field continues a word.
const FIELD_TIMEOUT: Duration = Duration::from_millis(700);

/// The character that `key` types, if any.
pub fn get_character(key: KeyEvent) -> Option<char> {
    key.code.as_char().filter(|_| (key.modifiers - KeyModifiers::SHIFT).is_empty())
}

/// `subject in 3 s`, with the keys that skip and cancel the countdown.
pub fn format_countdown(subject: &str, deadline: Instant, now: Instant) -> String {
    let seconds = deadline.saturating_duration_since(now).as_millis().div_ceil(1000).max(1);
    format!("{subject} · in {seconds} s · Enter confirms · Esc cancels")
}

/// When the seconds in `format_countdown` next change, or `deadline`.
pub fn get_next_countdown_tick(deadline: Instant, now: Instant) -> Instant {
    let remaining = deadline.saturating_duration_since(now).saturating_sub(Duration::from_nanos(1));
    deadline - Duration::from_secs(remaining.as_secs())
}

/// Shortcuts that have just run, or that a prompt ignored, and that may turn out to start a word.
pub struct RecentKeys {
    text: String,
    last_action: Action,
    pub deadline: Instant,
}

/// A shortcut whose effect depends on what follows it.
pub struct PendingKey {
    key: char,
    /// What goes to the input if text follows.
    text: String,
    action: Action,
    /// The argument for `action`.
    subject: String,
    scope: Scope,
    question: Option<QuestionId>,
    state: PendingState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PendingState {
    /// The action runs on Enter or at the deadline.
    Countdown(Instant),
    /// The key opened a dialog in which Enter runs the tool call. It takes no text until an editing key is pressed.
    Dialog,
    /// The key opened a field that runs nothing. It takes all text from the deadline on.
    Field(Instant),
}

fn is_navigation(action: Action) -> bool {
    matches!(
        action,
        Action::Select(_)
            | Action::Scroll(_)
            | Action::Read(Read::NextMatch(_))
            | Action::Browse(Browse::NextMatch | Browse::PreviousMatch)
    )
}

impl App {
    /// None if `action` is harmless, and so runs at once.
    fn classify_shortcut(&self, action: Action, now: Instant) -> Option<PendingState> {
        let countdown = PendingState::Countdown(now + TYPING_TIMEOUT);
        let field = PendingState::Field(now + FIELD_TIMEOUT);
        let prompt = self.permission.front();
        match action {
            Action::AllowSession if self.scope() == Scope::Plan => Some(countdown),
            Action::Edit if self.scope() == Scope::Form => Some(field),
            Action::AllowSession | Action::Save | Action::Edit => Some(PendingState::Dialog),
            Action::DenyWithReason => Some(field),
            Action::Pick(Some(_)) if prompt?.choice()?.takes_several => None,
            Action::Pick(Some(_))
            | Action::AllowOnce
            | Action::Deny
            | Action::Rehearse
            | Action::StopTask
            | Action::Resume
            | Action::Reconnect
            | Action::LogIn
            | Action::Browse(Browse::External | Browse::Attach) => Some(countdown),
            _ => None,
        }
    }

    /// Runs `action`, or starts its countdown. `character` is None for a key that types nothing.
    pub fn run_shortcut(&mut self, character: Option<char>, action: Action, subject: String, now: Instant) {
        let Some(key) = character else { return self.perform(action, &subject, now) };
        let state = self.classify_shortcut(action, now);
        let scope = self.scope();
        self.remember_key(key, action, now);
        if !matches!(state, Some(PendingState::Countdown(_))) {
            self.perform(action, &subject, now);
        }
        if let Some(state) = state {
            let text = self.recent_keys.take().map_or_else(|| key.into(), |recent| recent.text);
            let question = self.question().filter(|_| action.is_answer());
            self.pending_key = Some(PendingKey { key, text, action, subject, scope, question, state });
        } else if action.is_answer() {
            self.recent_keys = None;
        }
    }

    /// Adds `key`, the shortcut for `action`, to `recent_keys`.
    pub fn remember_key(&mut self, key: char, action: Action, now: Instant) {
        let is_navigating =
            is_navigation(action) && self.recent_keys.as_ref().is_some_and(|recent| is_navigation(recent.last_action));
        let mut text = self.take_recent_text(key);
        if is_navigating {
            text.clear();
        } else if key.is_alphanumeric() || (key == ' ' && !text.is_empty()) {
            text.push(key);
        } else {
            return;
        }
        self.recent_keys = Some(RecentKeys { text, last_action: action, deadline: now + TYPING_TIMEOUT });
    }

    /// The start of the word that `next` continues.
    fn take_recent_text(&mut self, next: char) -> String {
        match self.recent_keys.take() {
            // A message often follows the `q` that closes a dialog, and a word that starts with `q` continues with `u`.
            Some(recent) if recent.last_action != Action::Back || next == 'u' => recent.text,
            _ => String::new(),
        }
    }

    /// Whether `key`, the shortcut for `action`, continues a word that the recent keys started.
    pub fn continues_word(&self, key: char, action: Action) -> bool {
        let Some(recent) = &self.recent_keys else { return false };
        match recent.last_action {
            _ if action.is_answer() => recent.text.chars().any(|earlier| earlier != key),
            // The dialog that the last key requested has not opened yet.
            Action::Undo(Undo::Call | Undo::DiffCall) => self.scope() == Scope::Log && !is_navigation(action),
            Action::Browse(Browse::Copy) => action == Action::Undo(Undo::Call),
            _ => false,
        }
    }

    /// Moves the recent keys to the input, ahead of the character `next`.
    pub fn type_recent_keys(&mut self, next: char, now: Instant) {
        let text = self.take_recent_text(next);
        self.type_text(&text, now);
    }

    pub fn type_text(&mut self, text: &str, now: Instant) {
        for character in text.chars() {
            self.field(now).type_in(character);
        }
    }

    /// Decides what the pending key meant, given the `input` after it. Returns whether that consumed `input`.
    pub fn resolve_pending_key(&mut self, input: &Input, now: Instant) -> bool {
        self.drop_stale_keys(now);
        let Some(mut pending) = self.pending_key.take() else { return false };
        let key = if let Input::Key(key) = input { Some(*key) } else { None };
        let character = key.and_then(get_character);
        let is_typed = character.is_some() || matches!(input, Input::Burst(_) | Input::UnmarkedPaste(_));
        let is_text = match pending.state {
            PendingState::Field(deadline) => now < deadline && character.is_some_and(char::is_lowercase),
            // An impatient second press, or auto-repeat.
            _ if character == Some(pending.key) => {
                pending.text.push(pending.key);
                if let PendingState::Countdown(deadline) = &mut pending.state {
                    *deadline = now + TYPING_TIMEOUT;
                }
                self.pending_key = Some(pending);
                return true;
            }
            PendingState::Dialog if self.is_editing_prompt() => is_typed,
            PendingState::Dialog | PendingState::Countdown(_) => is_typed || matches!(input, Input::Paste(_)),
        };
        if is_text {
            if let Some(prompt) = self.permission.front_mut().filter(|_| pending.question.is_some()) {
                prompt.enter(Stage::Choosing);
            }
            self.type_text(&pending.text, now);
            return false;
        }
        let (PendingState::Countdown(_), Some(key)) = (pending.state, key) else { return false };
        let is_confirmed = actions::is_key(key, "Enter");
        if is_confirmed {
            self.perform(pending.action, &pending.subject, now);
        }
        is_confirmed || matches!(key.code, KeyCode::Esc | KeyCode::Backspace)
    }

    /// Forgets expired recent keys, and cancels a pending key whose prompt or dialog has gone.
    fn drop_stale_keys(&mut self, now: Instant) {
        self.recent_keys.take_if(|recent| recent.deadline <= now);
        let scope = self.scope();
        let question = self.question();
        let is_stale = |pending: &mut PendingKey| {
            let has_left_scope = matches!(pending.state, PendingState::Countdown(_)) && pending.scope != scope;
            has_left_scope || (pending.question.is_some() && pending.question != question)
        };
        if let Some(PendingKey { text, action, .. }) = self.pending_key.take_if(is_stale) {
            self.recent_keys = Some(RecentKeys { text, last_action: action, deadline: now + TYPING_TIMEOUT });
        }
    }

    /// Runs the pending key's action if its countdown has ended.
    pub fn advance_countdown(&mut self, now: Instant) {
        self.drop_stale_keys(now);
        if self.get_countdown_deadline().is_some_and(|deadline| deadline <= now)
            && let Some(pending) = self.pending_key.take()
        {
            self.perform(pending.action, &pending.subject, now);
        }
    }

    pub fn get_countdown_deadline(&self) -> Option<Instant> {
        match self.pending_key.as_ref()?.state {
            PendingState::Countdown(deadline) => Some(deadline),
            PendingState::Dialog | PendingState::Field(_) => None,
        }
    }

    /// The line above the input that says what the pending key will do.
    pub fn describe_pending_key(&self, now: Instant) -> Option<String> {
        let pending = self.pending_key.as_ref()?;
        match pending.state {
            PendingState::Countdown(deadline) => {
                Some(format_countdown(actions::get_help(pending.action, pending.scope), deadline, now))
            }
            PendingState::Dialog if self.is_editing_prompt() => {
                Some("Press → or another editing key first. Until then, typed text goes to the input.".into())
            }
            PendingState::Dialog | PendingState::Field(_) => None,
        }
    }

    fn is_editing_prompt(&self) -> bool {
        self.permission.front().is_some_and(|prompt| matches!(prompt.stage, Stage::Typing(..)))
    }
}
