//! The tour's guide: a hint above the composer, and the next message ready in it.

use serde::Deserialize;

use super::app::{App, Pane};
use crate::protocol::Ending;

#[derive(Deserialize)]
pub struct Guide {
    step: Vec<Step>,
    #[serde(skip)]
    at: usize,
    #[serde(skip)]
    state: State,
}

#[derive(Deserialize)]
struct Step {
    draft: String,
    hint: String,
    meanwhile: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// The draft is put in once nothing else is going on.
    #[default]
    Due,
    Offered,
    Sent,
    UnderWay,
}

impl Guide {
    pub fn new() -> Self {
        toml::from_str(include_str!("../../assets/tour/script.toml")).expect("the tour's script is valid")
    }

    pub fn hint(&self) -> String {
        let step = &self.step[self.at];
        let hint = if matches!(self.state, State::Sent | State::UnderWay) { &step.meanwhile } else { &step.hint };
        format!("Tour {} of {}: {hint}", self.at + 1, self.step.len())
    }

    /// After anything else, the step is offered again.
    pub fn submitted(&mut self, draft: &str) {
        match self.state {
            State::Offered if draft == self.step[self.at].draft => self.state = State::Sent,
            State::Offered => self.state = State::Due,
            _ => {}
        }
    }
}

impl App {
    pub fn follow_tour(&mut self) {
        let is_busy = self.is_busy() || !self.overlays.is_empty() || !self.queued.is_empty();
        let Some(guide) = &mut self.guide else { return };
        let last = self.calls.current().map(|at| &self.calls[at]).filter(|row| row.call().tool == "Bash");
        let has_fallen_short = last.and_then(|row| row.result()).is_none_or(|result| result.ending != Ending::Done);
        match guide.state {
            // A remark in place of a dialog says that there was nothing to show.
            State::Sent if is_busy || self.flash.is_some() => guide.state = State::UnderWay,
            // The later steps build on this one.
            State::UnderWay if !is_busy && has_fallen_short && !guide.step[guide.at].draft.starts_with('/') => {
                guide.state = State::Due
            }
            State::UnderWay if !is_busy => {
                (guide.at, guide.state) = ((guide.at + 1).min(guide.step.len() - 1), State::Due)
            }
            _ => {}
        }
        if guide.state == State::Due && !is_busy && self.composer.is_empty() {
            self.composer.insert(&guide.step[guide.at].draft);
            (guide.state, self.focus, self.zoomed) = (State::Offered, Pane::Conversation, None);
        }
    }
}
