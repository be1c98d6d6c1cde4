//! What waits for the worker, and interrupting it.

use std::sync::{Arc, MutexGuard};

use tokio_util::sync::CancellationToken;

use super::{Desk, State};
use crate::agent::undo::Proposal;
use crate::protocol::{Event, SetUp};

/// What waits for the worker, in the order in which it was asked for.
pub enum Job {
    Prompt(String),
    Compact(String),
    Clear,
    Resume(String),
    Fork(String),
    Restore(Arc<Proposal>, Vec<bool>),
    SetUp(SetUp),
    Shell(String),
}

impl Job {
    /// As the person typed it. The front end keeps track of prompts itself.
    pub(super) fn command(&self) -> Option<&'static str> {
        match self {
            Self::Prompt(_) => None,
            Self::Compact(_) => Some("/compact"),
            Self::Clear => Some("/clear"),
            Self::Resume(_) => Some("/resume"),
            Self::Fork(_) => Some("/fork"),
            Self::Restore(..) => Some("/undo"),
            Self::Shell(_) => Some("your command"),
            Self::SetUp(_) => Some("/login"),
        }
    }
}

impl Desk {
    pub async fn queue(&self, job: Job) {
        let is_command = job.command().is_some();
        self.state().jobs.push_back(job);
        self.queued.notify_one();
        if is_command {
            self.send_status().await;
        }
    }

    /// Waits for a job, and returns the token that interrupts it. None once the front end has gone.
    /// A prompt stays in the queue for the turn to take, so that an interrupt can still give it back.
    pub async fn next_job(&self) -> Option<(Option<Job>, CancellationToken)> {
        let is_idle = |state: MutexGuard<'_, State>| state.jobs.is_empty() && (state.is_halted || !state.news.1);
        while is_idle(self.state()) && !self.closed.is_cancelled() {
            self.closed.run_until_cancelled(self.queued.notified()).await;
        }
        self.state().questions.clear();
        let job = self.state().jobs.pop_front_if(|job| !matches!(job, Job::Prompt(_)));
        (!self.closed.is_cancelled()).then(|| (job, self.next_token()))
    }

    /// A token that the next interrupt cancels.
    pub fn next_token(&self) -> CancellationToken {
        let token = self.closed.child_token();
        self.state().turn = token.clone();
        token
    }

    /// A token that interrupts cancel in place of the turn's, until the guard is dropped.
    pub fn divert_interrupts(&self) -> (CancellationToken, impl Drop) {
        struct Diverted<'a>(&'a Desk, CancellationToken);
        impl Drop for Diverted<'_> {
            fn drop(&mut self) {
                self.0.state().turn = self.1.clone();
            }
        }
        let token = self.state().turn.child_token();
        (token.clone(), Diverted(self, std::mem::replace(&mut self.state().turn, token)))
    }

    /// A token for a search, which ends the one before.
    pub fn next_search(&self) -> CancellationToken {
        let token = self.closed.child_token();
        std::mem::replace(&mut self.state().search, token.clone()).cancel();
        token
    }

    pub fn has_prompt(&self) -> bool {
        matches!(self.state().jobs.front(), Some(Job::Prompt(_)))
    }

    /// The next prompt, unless something else was asked for before it.
    pub fn take_prompt(&self) -> Option<String> {
        let job = self.state().jobs.pop_front_if(|job| matches!(job, Job::Prompt(_)));
        if let Some(Job::Prompt(text)) = job { Some(text) } else { None }
    }

    pub async fn interrupt(&self) {
        self.state().turn.cancel();
        self.return_prompts().await;
    }

    /// Whoever stops a turn does not want anything to start by itself.
    pub async fn return_prompts(&self) {
        self.take_back().await;
        if !std::mem::take(&mut self.state().jobs).is_empty() {
            self.send_status().await;
        }
    }

    pub async fn take_back(&self) {
        let mut prompts = Vec::new();
        self.state().jobs.retain_mut(|job| {
            let Job::Prompt(text) = job else { return true };
            prompts.push(std::mem::take(text));
            false
        });
        if !prompts.is_empty() {
            self.send(Event::PromptsReturned(prompts)).await;
        }
    }

    pub fn add_news(&self, news: String, wakes: bool) {
        let (all, is_worth_a_turn) = &mut self.state().news;
        all.push(news);
        *is_worth_a_turn |= wakes;
        self.queued.notify_one();
    }

    pub fn take_news(&self) -> (Vec<String>, bool) {
        std::mem::take(&mut self.state().news)
    }

    pub fn set_halted(&self, is_halted: bool) {
        self.state().is_halted = is_halted;
    }
}
