//! What the keys do in the history browser, the pager and the list of conversations, and to any one call.

use std::time::Instant;

use super::actions::Action;
use super::app::{App, Effect, Pane};
use super::history::History;
use super::log;
use super::overlay::Overlay;
use super::pager::{Pager, Subject};
use super::reading::MAX_COPY_BYTES;
use super::sessions::{Peek, Sessions};
use crate::protocol::{Command, Event, Level};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Browse {
    History,
    NextReach,
    NextEnding,
    ToggleRegex,
    Open,
    Find,
    NextMatch,
    PreviousMatch,
    ToggleWrap,
    Shift(isize),
    Jump,
    Copy,
    External,
    Attach,
}

impl App {
    /// The call that a key is about: the pager's, the browser's or the log's.
    fn subject(&self) -> Option<Subject> {
        match self.overlays.last() {
            Some(Overlay::Pager(pager)) => Some(match &pager.subject {
                Subject::Live(at) => Subject::Live(*at),
                Subject::Past(past, _) => Subject::past(past),
            }),
            Some(Overlay::History(history)) => history.chosen().map(|(past, _)| Subject::past(past)),
            _ => self.log.chosen(&self.calls).map(Subject::Live),
        }
    }

    pub fn browse(&mut self, action: Browse, argument: &str, now: Instant) {
        match (action, self.overlays.last_mut()) {
            (Browse::History, _) => {
                let mut history = Box::<History>::default();
                history.field.insert(argument);
                if self.calls.count() == 0 {
                    history.next_reach();
                }
                self.overlays = vec![Overlay::History(history)];
            }
            (Browse::NextReach, _) if self.permission.front().is_some() => self.perform(Action::NextPane, "", now),
            (Browse::NextReach, Some(Overlay::History(history))) => history.next_reach(),
            (Browse::NextEnding, Some(Overlay::History(history))) => history.next_ending(),
            (Browse::ToggleRegex, Some(Overlay::History(history))) => history.toggle_regex(),
            (Browse::Open, Some(Overlay::History(history))) => {
                let pager =
                    history.chosen().map(|(past, pattern)| Pager::new(Subject::past(past), pattern, &self.calls));
                history.opens_first = pager.is_none() && history.is_searching();
                self.overlays.extend(pager.map(|pager| Overlay::Pager(pager.into())));
            }
            (Browse::Find, Some(Overlay::Pager(pager))) => pager.typing = Some(Box::default()),
            (Browse::NextMatch | Browse::PreviousMatch, Some(Overlay::Pager(pager))) => {
                pager.next_match(action == Browse::NextMatch)
            }
            (Browse::ToggleWrap, Some(Overlay::Pager(pager))) => pager.toggle_wrap(),
            (Browse::Shift(cells), Some(Overlay::Pager(pager))) => pager.shift_by(cells),
            _ => self.subject().into_iter().for_each(|subject| self.act_on(subject, action, now)),
        }
    }

    fn act_on(&mut self, subject: Subject, action: Browse, now: Instant) {
        let row = subject.row(&self.calls);
        match action {
            Browse::Open => self.overlays.push(Overlay::Pager(Pager::new(subject, "", &self.calls).into())),
            Browse::Jump => self.jump(subject),
            Browse::Copy => {
                let (body, shortened) = (log::body(row), row.result().map(|result| &result.text));
                let (text, what) = match shortened.filter(|_| body.size() > MAX_COPY_BYTES as u64) {
                    Some(text) => (text.clone(), "its start and end"),
                    None if body.size() > MAX_COPY_BYTES as u64 => return self.refuse_copy(now),
                    None => (body.into_chunks().collect(), "the output"),
                };
                self.copy(&text, what, now);
            }
            Browse::External => self
                .effects
                .push(Effect::Page(Box::new(log::body(row).into_chunks().map(|chunk| text::keep_colours(&chunk))))),
            Browse::Attach => match row.result() {
                Some(result) => {
                    self.outbox.push(Command::Attach(Box::new((row.call().clone(), result.clone()))));
                    self.return_to_draft();
                }
                None => self.say("A call can be attached once it has ended.", now),
            },
            _ => {}
        }
    }

    fn return_to_draft(&mut self) {
        self.overlays.clear();
        (self.focus, self.zoomed) = (Pane::Conversation, None);
    }

    fn jump(&mut self, subject: Subject) {
        let at = match &subject {
            Subject::Live(at) => Some(*at),
            Subject::Past(past, _) if past.conversation() == self.status.conversation => {
                self.calls.position(&past.call.id)
            }
            Subject::Past(past, _) => {
                let (peek, command) = Peek::new(past.dir.to_path_buf(), Some((past.call.id.clone(), past.offset)));
                self.outbox.push(command);
                return self.overlays.push(Overlay::Peek(peek.into()));
            }
        };
        if let Some(at) = at {
            self.return_to_draft();
            self.log.choose(at);
            self.conversation.show_call(at, &self.calls);
        }
    }

    /// Moves the log's selection, and shows that call in the conversation too.
    pub fn select_call(&mut self, by: isize) {
        self.log.select(by, &self.calls);
        match self.log.chosen(&self.calls).filter(|_| !self.log.is_following()) {
            Some(call) => self.conversation.show_call(call, &self.calls),
            None => self.show_latest(),
        }
    }

    /// The agent's answers to what these screens have asked.
    pub fn on_browsed(&mut self, event: Event, now: Instant) {
        let history = self
            .overlays
            .iter_mut()
            .find_map(|overlay| if let Overlay::History(history) = overlay { Some(history) } else { None });
        match (event, history) {
            (Event::Found { search, found }, Some(history)) => history.add(search, found),
            (Event::SearchEnded { search, more }, Some(history)) => history.end(search, more),
            (Event::Conversations(mut listings), _) => {
                listings.retain(|listing| listing.id != self.status.conversation);
                match listings.is_empty() {
                    true => self.conversation.remark(Level::Info, "This project has no other saved conversation."),
                    false => self.overlays = vec![Overlay::Sessions(Sessions::new(listings).into())],
                }
                self.refresh_overlay();
            }
            (Event::Peeked { dir, records }, _) => match self.overlays.last_mut() {
                Some(Overlay::Peek(peek)) if peek.dir == dir => peek.fill(&records, now),
                Some(Overlay::Sessions(sessions)) if sessions.preview.dir == dir => {
                    sessions.preview.fill(&records, now)
                }
                _ => {}
            },
            _ => {}
        }
        if matches!(self.overlays.last(), Some(Overlay::History(history)) if history.opens_first) {
            self.browse(Browse::Open, "", now);
        }
    }

    /// Follows up on what has been typed or selected in the dialog on top.
    pub fn refresh_overlay(&mut self) {
        match self.overlays.last_mut() {
            Some(Overlay::List { query, picker, .. }) => picker.filter(&query.text()),
            Some(Overlay::Sessions(sessions)) => self.outbox.extend(sessions.refresh()),
            Some(Overlay::Setup(setup)) => setup.refresh(),
            Some(Overlay::Review(review)) => self.outbox.extend(review.refresh()),
            Some(Overlay::History(history)) => {
                if let Some(search) = history.refresh(&mut self.last_search) {
                    self.outbox.retain(|command| !matches!(command, Command::Search { .. }));
                    self.outbox.push(search);
                }
            }
            _ => {}
        }
    }
}
