//! What the person's keys do.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, MouseEventKind};

use super::actions::{self, Action, Scope};
use super::app::{App, Effect, Pane, QUIET};
use super::composer::Composer;
use super::input::Input;
use super::models;
use super::overlay::Overlay;
use super::permission::{Field, Keys, Stage};
use super::scroll::Move;
use super::typing::get_character;
use crate::protocol::{Command, EFFORTS};

const QUIT_HINT: &str = "Press Ctrl+C again to quit.";

impl App {
    pub fn scope(&self) -> Scope {
        match self.focus {
            _ if let Some(top) = self.overlays.last() => top.scope(),
            Pane::Conversation if self.conversation.is_reading() => Scope::Reading,
            Pane::Conversation => Scope::Composer,
            Pane::Log => Scope::Log,

            Pane::Permission => self.permission.front().map_or(Scope::Question, |open| open.scope()),
        }
    }

    pub fn on_input(&mut self, input: Input, now: Instant) {
        match input {
            Input::Resize => return,
            Input::Focus(has_it) => return self.is_away = !has_it,
            Input::Mouse(event) => {
                // A click can change what the pending key applies to.
                if matches!(event.kind, MouseEventKind::Down(_)) {
                    self.pending_key = None;
                    self.recent_keys = None;
                }
                self.on_mouse(event, now);
                return self.refresh_overlay();
            }
            _ => {}
        }
        if self.resolve_pending_key(&input, now) {
            return;
        }
        self.flash.take_if(
            |_| !matches!(input, Input::Key(key) if matches!(actions::for_key(key, Scope::Everywhere), Some(Action::Cancel | Action::Escape))),
        );
        match input {
            Input::Key(key) => self.on_key(key, now),
            // A held key can come in a burst.
            Input::Burst(c) if self.scope() == Scope::Pager => self.on_key(KeyCode::Char(c).into(), now),
            Input::Burst(c) => {
                self.type_recent_keys(c, now);
                self.field(now).type_in(c);
            }
            Input::UnmarkedPaste(text) => {
                self.type_recent_keys(text.chars().next().unwrap_or_default(), now);
                self.paste(&text, now);
            }
            Input::Paste(text) => {
                self.recent_keys = None;
                self.paste(&text, now);
            }
            Input::Resize | Input::Focus(_) | Input::Mouse(_) => {}
            Input::Closed => self.quit = true,
        }
        if self.focus != Pane::Permission && self.last_answer != Some(now) {
            self.last_key = Some(now);
        }
        self.refresh_overlay();
        self.follow_draft();
    }

    /// The field that text goes to. Text that a pane has no use for belongs to the draft.
    pub fn field(&mut self, now: Instant) -> &mut Composer {
        while self.overlays.pop_if(|top| top.field().is_none()).is_some() {}
        // What is typed at a form is meant for its server, and must not end up with the model.
        if self.keys(now) == Keys::Live && self.scope() == Scope::Form {
            self.permission.front_mut().into_iter().for_each(|open| open.start_filling());
        }
        if self.keys(now) == Keys::Live && self.scope() == Scope::Choice {
            let open = self.permission.front_mut().filter(|open| open.choice().is_some_and(|choice| choice.takes_text));
            open.into_iter().for_each(|open| open.type_into(Field::OwnWords, ""));
        }
        let in_question = self.focus == Pane::Permission
            && self.permission.front().is_some_and(|open| matches!(open.stage, Stage::Typing(..)));
        if self.overlays.is_empty() && !in_question {
            // A question that loses the keyboard to typing takes it again once the draft is gone.
            if self.focus == Pane::Permission {
                self.offered = None;
            }
            if let Some(open) = self.permission.front_mut().filter(|open| matches!(open.stage, Stage::Confirming)) {
                open.enter(Stage::Choosing);
            }
            self.has_typed_since_review_request = true;
            self.focus = Pane::Conversation;
            self.conversation.stop_reading();
            self.zoomed.take_if(|pane| *pane != Pane::Conversation);
            self.last_key = Some(now);
        }
        match (
            self.overlays.last_mut().and_then(Overlay::field),
            self.permission.front_mut().map(|open| &mut open.stage),
        ) {
            (Some(field), _) => field,
            (_, Some(Stage::Typing(_, field))) if in_question => field,
            _ => &mut self.composer,
        }
    }

    fn on_key(&mut self, key: KeyEvent, now: Instant) {
        let scope = self.scope();
        let action = actions::for_key(key, scope);
        let has_field = match self.overlays.last_mut() {
            Some(top) => top.field().is_some(),
            None => {
                scope == Scope::Composer
                    || (scope.is_dialog()
                        && self.permission.front().is_some_and(|open| matches!(open.stage, Stage::Typing(..))))
            }
        };
        let character = get_character(key);
        if character.is_none() {
            self.recent_keys = None;
        }
        let is_text = match action {
            // These have a second meaning in a field with text in it.
            Some(Action::Help | Action::Quit) => {
                has_field
                    && (character.is_some() || actions::is_key(key, "Ctrl+D"))
                    && (scope != Scope::Composer || !self.composer.is_empty())
            }
            Some(Action::Scroll(Move::Start | Move::End)) => {
                has_field && key.modifiers.is_empty() && (scope != Scope::Composer || !self.composer.is_empty())
            }
            Some(Action::Detach) => !self.composer.is_empty() || self.status.attachments.is_empty(),
            Some(Action::Background) => has_field && !self.runs_command(),
            Some(Action::Pick(None)) => false,
            Some(Action::Select(_)) => has_field && self.overlays.is_empty(),
            Some(action) if character.is_some_and(|character| self.continues_word(character, action)) => true,
            // A second press of the key that answered the last prompt is not the start of a message.
            Some(action) if action.is_answer() && self.keys(now) != Keys::Live => {
                self.last_answer.is_none_or(|answered| now > answered + QUIET)
            }
            Some(action) if action.is_answer() => {
                character.is_some_and(char::is_alphanumeric)
                    && self.permission.front().is_some_and(|open| !open.offers(action))
            }
            Some(_) => false,
            None => has_field || character.is_some(),
        };
        match action {
            _ if is_text => {
                if let Some(character) = character {
                    self.type_recent_keys(character, now);
                }
                self.field(now).key(key);
            }
            None if actions::is_key(key, "Enter")
                && matches!(scope, Scope::Question | Scope::Plan | Scope::Consent) =>
            {
                let [yes, no] = [Action::AllowOnce, Action::Deny].map(actions::key_of);
                self.say(format!("Enter never answers by itself. {yes} allows it, and {no} does not."), now)
            }
            // In a pager this key scrolls, and a conversation should not end on a habit.
            Some(Action::Quit) if scope != Scope::Composer => self.say("Ctrl+D quits from an empty composer.", now),
            Some(action) if action.is_answer() && self.keys(now) != Keys::Live => {
                if let Some(character) = character {
                    self.remember_key(character, action, now);
                }
            }
            Some(action) => {
                let is_own = actions::of_dialog(scope).iter().any(|(own, _)| *own == action);
                let subject = self.overlays.last().filter(|_| is_own).map(Overlay::subject).unwrap_or_default();
                self.run_shortcut(character, action, subject, now);
            }
            None => {}
        }
    }

    pub fn perform(&mut self, action: Action, argument: &str, now: Instant) {
        match action {
            Action::Send => self.submit(now),
            Action::NewLine => self.field(now).insert("\n"),
            Action::Complete if self.complete() => {}
            Action::Complete | Action::NextPane => self.next_pane(now),
            Action::Draft(action) => self.draft(action, argument, now),
            Action::Read(action) => self.read(action, argument, now),
            Action::Resize(by) => {
                (self.share, self.hides_panes) = (self.share.saturating_add_signed(by).clamp(25, 80), false)
            }
            Action::HidePanes => {
                (self.hides_panes, self.focus) =
                    (!self.hides_panes, if self.focus == Pane::Log { Pane::Conversation } else { self.focus })
            }
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::PickTheme if argument.is_empty() => self.overlays.push(Overlay::themes(self.theme)),
            Action::PickTheme => match argument.parse() {
                Ok(theme) => {
                    self.theme = theme;
                    self.outbox.push(Command::SaveTheme(theme));
                }
                Err(why) => self.say(why, now),
            },
            Action::Escape if self.dismiss_completions() => {}
            Action::Zoom => self.zoomed = (self.zoomed != Some(self.focus)).then_some(self.focus),
            Action::Escape if self.zoomed.is_some() => self.zoomed = None,
            // A message may have started its turn before the screen has heard of that.
            Action::Escape | Action::Cancel if self.activity.is_some() || !self.queued.is_empty() => {
                self.outbox.push(Command::Interrupt)
            }
            Action::Escape if self.focus == Pane::Conversation => self.escape_again(now),
            Action::Escape => self.focus = Pane::Conversation,
            Action::Cancel
                if self.flash.as_ref().is_some_and(|(remark, _)| remark == QUIT_HINT) && self.composer.is_empty() =>
            {
                self.quit = true
            }
            Action::Cancel => {
                if !self.composer.is_empty() {
                    self.discard_draft();
                }
                self.say(QUIT_HINT, now);
            }
            Action::Quit => self.quit = true,
            Action::Repaint => self.repaint = true,
            Action::Help => match self.overlays.pop_if(|top| matches!(top, Overlay::Page { .. })) {
                Some(_) => {}
                None => self.overlays.push(Overlay::help(self.scope())),
            },
            Action::Palette => self.overlays = vec![Overlay::palette()],
            Action::NextMode => {
                self.status.mode = self.status.mode.next();
                self.outbox.push(Command::SetMode(self.status.mode));
            }
            Action::PickMode if argument.is_empty() => self.overlays.push(Overlay::modes(&self.status)),
            Action::PickMode => match argument.parse() {
                Ok(mode) => self.outbox.push(Command::SetMode(mode)),
                Err(why) => self.say(why, now),
            },
            Action::PickModel if argument.is_empty() => self.outbox.push(Command::ListModels),
            Action::PickModel => self.outbox.push(Command::SetModel(argument.into())),
            Action::PickEffort if argument.is_empty() => self.overlays.push(models::efforts(&self.status)),
            Action::PickEffort => match EFFORTS.iter().find(|effort| effort.eq_ignore_ascii_case(argument)) {
                None if !["default", "auto"].contains(&argument) => {
                    self.say(format!("Use default, {}.", EFFORTS.join(", ")), now)
                }
                effort => self.outbox.push(Command::SetEffort(effort.map(|effort| (*effort).into()))),
            },
            Action::Cost => self.overlays.push(models::cost(&self.status.spending)),
            Action::SetUp if self.guide.is_some() => self.say("Leave the tour first, with /quit.", now),
            Action::SetUp => self.open_setup(),
            Action::Confirm | Action::Back if matches!(self.overlays.last(), Some(Overlay::Setup(_))) => {
                self.step_setup(action == Action::Back, now)
            }
            Action::Scroll(movement) => self.scroll(self.focus, movement),
            Action::Select(by) => match (self.overlays.last_mut(), self.focus) {
                (Some(top), _) => top.select(by),
                (None, Pane::Log) => self.select_call(by),
                (None, Pane::Conversation) => {
                    self.conversation.select(by);
                    self.show_in_log();
                }
                (None, Pane::Permission) => self.permission.front_mut().into_iter().for_each(|open| open.move_pick(by)),
            },
            Action::Background if self.runs_command() => self.outbox.push(Command::Background),
            Action::Background => self.say("No command is running.", now),
            Action::Tasks | Action::ShowTask | Action::StopTask => self.on_task(action, argument, now),
            Action::Permissions => {
                match argument.split_once(' ').and_then(|(ruling, rule)| Some((ruling.parse().ok()?, rule))) {
                    Some((ruling, rule)) => self.perform(Action::AddRule(ruling), rule, now),
                    None => self.outbox.push(Command::ListRules),
                }
            }
            Action::AddRule(ruling) if argument.trim().is_empty() => self.overlays.push(Overlay::new_rule(ruling)),
            Action::AddRule(ruling) => self.outbox.push(Command::AddRule(ruling, argument.trim().into())),
            Action::AskToRemove(at) if self.rules.get(at).is_some_and(|rule| rule.removable) => {
                self.overlays.push(Overlay::removal(at, &self.rules[at]))
            }
            // For a rule that cannot be removed, the agent says why.
            Action::AskToRemove(at) | Action::Remove(at) => {
                self.outbox.extend(self.rules.get(at).cloned().map(Command::RemoveRule))
            }
            Action::Undo(action) => {
                self.has_typed_since_review_request = false;
                self.undo(action, argument, now);
            }
            Action::Browse(action) => self.browse(action, argument, now),
            Action::Resume if argument.is_empty() => self.outbox.push(Command::ListConversations),
            Action::Resume => self.outbox.push(Command::Resume(argument.into())),
            Action::Clear => self.outbox.push(Command::Clear),
            Action::Fork => self.outbox.push(Command::Fork(argument.into())),
            Action::Compact => self.outbox.push(Command::Compact(argument.into())),
            Action::Rename if argument.is_empty() => {
                self.overlays.push(Overlay::new_name(self.status.name.as_deref().unwrap_or_default()))
            }
            Action::Rename => self.outbox.push(Command::Rename(argument.into())),
            Action::Context => self.outbox.push(Command::ShowContext),
            Action::Detach => self.outbox.push(Command::Detach),
            Action::Confirm if let Some(Overlay::Pager(pager)) = self.overlays.last_mut() => match pager.typing {
                Some(_) => pager.submit(),
                None => pager.move_by(Move::Rows(1)),
            },
            Action::Back
                if self
                    .overlays
                    .last_mut()
                    .is_some_and(|top| if let Overlay::Pager(pager) = top { pager.back() } else { false }) => {}
            Action::Servers => self.open_servers(argument),
            Action::Reconnect => self.outbox.push(Command::Reconnect(argument.into())),
            Action::LogIn => {
                // The address to visit comes in the conversation.
                self.overlays.clear();
                self.outbox.push(Command::LogIn(argument.into()));
            }
            Action::Confirm | Action::Back if !self.overlays.is_empty() => {
                if let Some((action, argument)) =
                    self.overlays.pop().and_then(Overlay::chosen).filter(|_| action == Action::Confirm)
                {
                    self.perform(action, &argument, now);
                }
            }
            Action::Save
            | Action::Edit
            | Action::Rehearse
            | Action::NextField(_)
            | Action::Pick(_)
            | Action::Tick
            | Action::AllowOnce
            | Action::AllowSession
            | Action::Deny
            | Action::DenyWithReason
            | Action::Confirm
            | Action::Back => self.respond(action, now),
        }
    }

    fn next_pane(&mut self, now: Instant) {
        let (had_dialog, asking) = (!std::mem::take(&mut self.overlays).is_empty(), self.permission.front().is_some());
        match self.focus {
            _ if asking && had_dialog => self.offer(now),
            // Going there is deliberate, so the question listens at once.
            Pane::Conversation if asking => self.offer(now),
            Pane::Conversation => self.focus = Pane::Log,
            Pane::Log if asking => self.focus = Pane::Conversation,
            Pane::Log => self.focus = Pane::Permission,
            Pane::Permission if asking => self.focus = Pane::Log,
            Pane::Permission => self.focus = Pane::Conversation,
        }
        self.zoomed = self.zoomed.map(|_| self.focus);
    }

    pub fn scroll(&mut self, pane: Pane, movement: Move) {
        match (self.overlays.last_mut(), pane) {
            (Some(top), _) => top.scroll(movement),
            (None, Pane::Conversation) => self.conversation.scroll.push(movement),
            (None, Pane::Log) => self.log.scroll(movement, &self.calls),
            (None, Pane::Permission) => self.permission.front_mut().into_iter().for_each(|open| open.scroll(movement)),
        }
    }
}
