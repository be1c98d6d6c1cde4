//! The screen's state, and what the agent's events and the passing of time do to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::calls::{Calls, State};
use super::composer::Composer;
use super::conversation::Conversation;
use super::draft::Drafts;
use super::log::Log;
use super::mouse::Mouse;
use super::overlay::Overlay;
use super::permission::{Keys, Permission};
use super::picker::Picker;
use super::tour::Guide;
use super::typing::{self, PendingKey, RecentKeys};
use crate::protocol::{
    Command, Delta, Entry, Event, Offered, QuestionId, Record, Retry, RuleLine, ServerView, Status, Theme,
};

/// A question takes the keyboard only after this long without a key.
pub const QUIET: Duration = Duration::from_secs(1);
/// And then ignores it for this long, so that a key that was already on its way answers nothing.
pub const ARMING: Duration = Duration::from_millis(400);
const FLASH: Duration = Duration::from_secs(3);
pub const SPINNER_STEP: Duration = Duration::from_millis(125);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pane {
    /// With the composer.
    Conversation,
    Log,
    Permission,
}

pub enum Activity {
    Waiting,
    HeldUp(String),
    Thinking,
    Writing,
    Calling { tool: String, bytes: usize },
    Running,
    Retrying(Retry),
}

/// What only the terminal's owner can do.
pub enum Effect {
    Copy(String),
    Page(Box<dyn Iterator<Item = String> + Send>),
    Edit(String),
    PasteImage,
    Suspend,
    Notify(String),
}

pub struct App {
    pub status: Status,
    pub calls: Calls,
    pub conversation: Conversation,
    pub log: Log,
    pub permission: Permission,
    pub composer: Composer,
    /// The slash commands or the files that fit what is being typed.
    pub completions: Option<Picker>,
    pub overlays: Vec<Overlay>,
    pub focus: Pane,
    pub zoomed: Option<Pane>,
    /// What the agent is doing and since when. None between turns.
    pub activity: Option<(Activity, Instant)>,
    /// Prompts that were sent and that the agent has not taken up yet.
    pub queued: Vec<String>,
    /// A remark for the status line, and when it goes.
    pub flash: Option<(String, Instant)>,
    pub outbox: Vec<Command>,
    pub effects: Vec<Effect>,
    pub last_search: u64,
    pub repaint: bool,
    /// Whether drawing the last frame has changed something itself.
    pub is_stale: bool,
    pub drafts: Drafts,
    pub mouse: Mouse,
    pub theme: Theme,
    /// The conversation's share of the screen, in percent.
    pub share: u16,
    pub hides_panes: bool,
    /// Whether the terminal has said that it lost the focus.
    pub is_away: bool,
    pub quit: bool,
    pub wants_tour: bool,
    pub guide: Option<Guide>,
    pub started: Instant,
    /// When a key last went anywhere but to a question.
    pub last_key: Option<Instant>,
    pub recent_keys: Option<RecentKeys>,
    pub pending_key: Option<PendingKey>,
    pub last_answer: Option<Instant>,
    /// Whether text has gone to the input since a diff or an undo preview was last requested.
    pub has_typed_since_review_request: bool,
    /// As last listed, for the dialogs that refer to them by number.
    pub rules: Vec<RuleLine>,
    pub servers: Vec<ServerView>,
    pub skills: Vec<Offered>,
    /// Where the keyboard goes back to after the questions.
    pub return_to: Pane,
    /// The question that has had the keyboard, and from when it listens. It does not take the keyboard twice.
    pub offered: Option<(QuestionId, Instant)>,
}

impl App {
    pub fn new(theme: Theme) -> Self {
        Self {
            status: Status::default(),
            calls: Calls::default(),
            conversation: Conversation::default(),
            log: Log::default(),
            permission: Permission::default(),
            composer: Composer::default(),
            completions: None,
            overlays: Vec::new(),
            focus: Pane::Conversation,
            zoomed: None,
            activity: None,
            queued: Vec::new(),
            flash: None,
            outbox: Vec::new(),
            effects: Vec::new(),
            last_search: 0,
            repaint: false,
            is_stale: false,
            drafts: Drafts::default(),
            mouse: Mouse::default(),
            theme,
            share: 50,
            hides_panes: false,
            is_away: false,
            quit: false,
            wants_tour: false,
            guide: None,
            started: Instant::now(),
            last_key: None,
            recent_keys: None,
            last_answer: None,
            pending_key: None,
            has_typed_since_review_request: false,
            rules: Vec::new(),
            servers: Vec::new(),
            skills: Vec::new(),
            return_to: Pane::Conversation,
            offered: None,
        }
    }

    pub fn send(&mut self, prompt: String) {
        if !prompt.trim().is_empty() {
            self.queued.push(prompt.clone());
            self.outbox.push(Command::Prompt(prompt));
            self.show_latest();
        }
    }

    pub fn show_latest(&mut self) {
        self.conversation.follow();
        self.log.follow();
    }

    /// For the terminal's window.
    pub fn title(&self) -> String {
        let mark = if self.question().is_some() {
            "? "
        } else if self.activity.is_some() {
            "● "
        } else {
            ""
        };
        let place = self.status.name.as_deref().or(self.status.workspace.rsplit('/').next()).unwrap_or_default();
        format!("{mark}{place} · triptych")
    }

    fn call_back(&mut self, why: String) {
        self.effects.extend(self.is_away.then_some(Effect::Notify(why)));
    }

    /// A SessionStart hook runs before any turn.
    pub fn is_busy(&self) -> bool {
        self.activity.is_some()
            || self.calls.count().checked_sub(1).is_some_and(|last| self.calls[last].is_in_foreground())
    }

    pub fn say(&mut self, remark: impl Into<String>, now: Instant) {
        self.flash = Some((remark.into(), now + FLASH));
    }

    pub fn on_event(&mut self, event: Event, now: Instant) {
        match event {
            Event::Status(status) => self.status = status,
            Event::Models { models, problems } => self.show_models(&models, problems, now),
            Event::SetUp(answer) => {
                if let Some(Overlay::Setup(setup)) = self.overlays.last_mut() {
                    setup.answered(answer)
                }
            }
            Event::Record(record) => self.on_record(&record, now),
            Event::Remark(level, remark) => self.conversation.remark(level, &remark),
            Event::Rules { rules, suggested } => {
                self.overlays.push(Overlay::rules(&rules, &suggested));
                self.rules = rules;
            }
            Event::Opened(records) => {
                (self.focus, self.zoomed) = (Pane::Conversation, None);
                (self.calls, self.conversation, self.log, self.permission, self.overlays) = Default::default();
                records.iter().for_each(|record| self.conversation.record(record, &mut self.calls, now));
            }
            Event::Context(report) => self.overlays.push(Overlay::page("Context", super::context::paras(&report))),
            Event::Conversations(_) | Event::Peeked { .. } | Event::Found { .. } | Event::SearchEnded { .. } => {
                self.on_browsed(event, now)
            }
            // A preview that opened now would take the rest of the message, and its Enter would confirm the undo.
            Event::Review(_) if self.has_typed_since_review_request => {}
            Event::Review(_) | Event::Item { .. } => self.on_reviewed(event, now),
            Event::Offer(_) | Event::Files { .. } | Event::Prompts { .. } | Event::ImageKept(_) => {
                self.on_drafted(event, now)
            }
            Event::Servers(servers) => self.show_servers(servers),
            Event::Waiting(reason) => self.activity = Some((reason.map_or(Activity::Waiting, Activity::HeldUp), now)),
            Event::PromptTaken => drop(self.queued.drain(..self.queued.len().min(1))),
            Event::PromptsReturned(prompts) => {
                self.queued.drain(..self.queued.len().min(prompts.len()));
                let draft = Some(self.composer.take()).filter(|draft| !draft.is_empty());
                self.composer.insert(&prompts.into_iter().chain(draft).collect::<Vec<_>>().join("\n"));
                self.follow_draft();
            }
            Event::AsideStarted(call) => self.calls.start_aside(&call, now),
            Event::TurnStarted => self.activity = Some((Activity::Waiting, now)),
            Event::Delta(delta) => {
                let activity = match delta {
                    Delta::Text(piece) => {
                        self.conversation.stream(&piece, false);
                        Activity::Writing
                    }
                    Delta::Thinking(piece) => {
                        self.conversation.stream(&piece, true);
                        Activity::Thinking
                    }
                    Delta::Call { tool, bytes } => Activity::Calling { tool, bytes },
                };
                self.activity = Some((activity, now));
            }
            Event::Retrying(retry) => {
                self.conversation.discard_streamed();
                self.activity = Some((Activity::Retrying(retry), now));
            }
            Event::Question(question) => {
                self.call_back(format!("{} is waiting for your answer", question.call.tool));
                self.calls.ask(&question);
                let author = self.calls.author(&question.call.id);
                self.permission.ask(question, author);
            }
            Event::Output { call, tail: latest, file: whole } => self.calls.change(&call, |row| {
                if let State::Running { tail, file, .. } = &mut row.state {
                    (*tail, *file) = (latest, whole);
                }
            }),
            Event::TurnEnded(_) => {
                self.call_back("The turn has ended".into());
                self.activity = None;
            }
        }
    }

    fn on_record(&mut self, record: &Arc<Record>, now: Instant) {
        self.conversation.record(record, &mut self.calls, now);
        let activity = match &record.entry {
            Entry::Aside { call, .. } => return self.permission.close(&call.id),
            Entry::Reply(_) if record.is_main() => {
                self.permission.settled = 0;
                Activity::Waiting
            }
            Entry::Decision(decision) => {
                self.permission.close(&decision.call);
                Activity::Running
            }
            Entry::Result(result) => {
                self.permission.close(&result.call);
                if self.calls.current().is_none_or(|current| self.calls[current].result().is_none()) {
                    return;
                }
                Activity::Waiting
            }
            _ => return,
        };
        // What a crash has left is mended outside any turn.
        if self.activity.is_some() {
            self.activity = Some((activity, now));
        }
    }

    pub fn question(&self) -> Option<QuestionId> {
        self.permission.front().map(|open| open.question.id)
    }

    /// When the waiting question may take the keyboard, if it has not had it and nothing stands in the way.
    fn offer_time(&self, now: Instant) -> Option<Instant> {
        let is_new = self.question().is_some() && self.question() != self.offered.map(|(question, _)| question);
        let is_free = self.composer.is_empty() && self.overlays.is_empty() && self.pending_key.is_none();
        let quiet_from =
            self.last_key.map(|key| key + QUIET).max(self.recent_keys.as_ref().map(|recent| recent.deadline));
        match self.focus {
            Pane::Permission => is_new.then_some(now),
            _ => (is_new && is_free).then(|| quiet_from.unwrap_or(now)),
        }
    }

    /// Moves the keyboard to the question, which listens from `armed` on.
    pub fn offer(&mut self, armed: Instant) {
        if self.focus != Pane::Permission {
            self.return_to = std::mem::replace(&mut self.focus, Pane::Permission);
        }
        self.offered = self.question().map(|question| (question, armed));
    }

    pub fn keys(&self, now: Instant) -> Keys {
        match self.offered {
            _ if self.focus != Pane::Permission || !self.overlays.is_empty() => Keys::Elsewhere,
            Some((question, armed)) if Some(question) == self.question() && armed <= now => Keys::Live,
            _ => Keys::Arming,
        }
    }

    /// Runs just before each frame, so that a question's clock starts when it is on the screen.
    pub fn tick(&mut self, now: Instant) {
        self.follow_tour();
        self.calls.release_old();
        self.flash.take_if(|(_, until)| *until <= now);
        self.advance_countdown(now);
        if self.offer_time(now).is_some_and(|time| time <= now) {
            self.offer(now + ARMING);
        }
        if self.question().is_none() && self.offered.take().is_some() && self.focus == Pane::Permission {
            self.focus = self.return_to;
            self.zoomed.take_if(|pane| *pane == Pane::Permission);
        }
    }

    /// When the screen next changes by itself. None while idle.
    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let spinner = (self.activity.is_some() && self.question().is_none()).then(|| now + SPINNER_STEP);
        let clock = (!self.status.tasks.is_empty()).then(|| now + Duration::from_secs(1));
        let armed = self.offered.map(|(_, armed)| armed).filter(|armed| *armed > now);
        [
            matches!(self.overlays.last(), Some(Overlay::Pager(pager)) if pager.is_seeking()).then_some(now),
            spinner,
            clock,
            armed,
            self.preview_arms().filter(|armed| *armed > now),
            self.get_countdown_deadline().map(|deadline| typing::get_next_countdown_tick(deadline, now)),
            self.offer_time(now),
            self.flash.as_ref().map(|(_, until)| *until),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}
