//! What the front end asks about saved conversations and their changes. It runs on other threads, also during a turn.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

use super::desk::Desk;
use crate::lock::lock;
use crate::permissions::Source;
use crate::protocol::{Decider, Event, Level, Query, Reach, Request, RuleLine, Ruling};
use crate::store::{self, Search};

/// A rule is suggested once the person has approved this many calls that it would have allowed.
const APPROVALS: usize = 3;
const RECENT_CONVERSATIONS: usize = 100;

impl Desk {
    fn aside(&self, work: impl FnOnce(&Sender<Event>) -> Event + Send + 'static) {
        let events = self.events.clone();
        tokio::task::spawn_blocking(move || events.blocking_send(work(&events)).is_ok());
    }

    pub(super) fn list_conversations(&self) {
        let library = self.journal.library.clone();
        self.aside(move |_| Event::Conversations(library.list(Reach::Project).collect()));
    }

    pub(super) fn peek(&self, dir: PathBuf, offset: Option<u64>) {
        self.aside(move |_| match store::peek(&dir, offset) {
            Ok(records) => Event::Peeked { dir, records },
            Err(error) => Event::Remark(Level::Error, format!("Cannot read {}: {error}", dir.display())),
        });
    }

    pub(super) fn propose(&self, request: Request) {
        let (latest, id) = (self.review.clone(), lock(&self.review).0 + 1);
        *lock(&latest) = (id, None);
        let (propose, events) =
            (self.journal.proposer(id, request, self.config().undo_setup().into()), self.events.clone());
        tokio::task::spawn_blocking(move || {
            let proposal = propose().map(std::sync::Arc::new).map_err(|error| error.to_string());
            let review = proposal.clone().map(|proposal| proposal.review.clone());
            let is_latest = Some(lock(&latest))
                .filter(|latest| latest.0 == id)
                .map(|mut latest| latest.1 = proposal.ok())
                .is_some();
            is_latest && events.blocking_send(Event::Review(review)).is_ok()
        });
    }

    pub(super) fn show_item(&self, review: u64, item: usize) {
        let (proposal, events) =
            (lock(&self.review).1.clone().filter(|proposal| proposal.review.id == review), self.events.clone());
        tokio::task::spawn_blocking(move || {
            events.blocking_send(Event::Item { review, item, diff: proposal?.diff(item)? }).ok()
        });
    }

    pub(super) fn search(&self, id: u64, reach: Reach, query: Query, most_calls: usize, cancel: CancellationToken) {
        let (library, own) = (self.journal.library.clone(), self.journal.dir());
        self.aside(move |events| {
            let search = match Search::new(query, cancel) {
                Ok(search) => search,
                Err(error) => return Event::SearchEnded { search: id, more: Err(error.to_string()) },
            };
            // This conversation comes first, so that a call that it shares with a fork is found here.
            let others = if reach == Reach::Conversation { Vec::new() } else { library.dirs(reach) };
            let dirs: Vec<_> = [own.clone()].into_iter().chain(others.into_iter().filter(|dir| *dir != own)).collect();
            let more = search.run(&dirs, |all| {
                let (mut calls, mut last) = (0, None);
                for found in all {
                    calls += usize::from(
                        last.replace(found.call.clone()).is_none_or(|last| !std::sync::Arc::ptr_eq(&last, &found.call)),
                    );
                    if calls > most_calls || events.blocking_send(Event::Found { search: id, found }).is_err() {
                        return true;
                    }
                }
                false
            });
            Event::SearchEnded { search: id, more: Ok(more) }
        });
    }

    /// With allow rules for what the person keeps approving in this project, and has never declined.
    pub(super) fn list_rules(&self, cancel: CancellationToken) {
        let (library, rules) = (self.journal.library.clone(), self.config().rule_lines());
        self.aside(move |_| {
            let mut dirs = library.dirs(Reach::Project);
            dirs.truncate(RECENT_CONVERSATIONS);
            let mut approvals: BTreeMap<String, Option<usize>> = BTreeMap::new();
            Search::for_answers(cancel).run(&dirs, |all| {
                for found in all {
                    let by_person = |by| matches!(by, Decider::Person | Decider::PersonForSession);
                    let Some(decision) = found.call.decision().filter(|decision| by_person(decision.by)) else {
                        continue;
                    };
                    for rule in decision.verdict.remedies() {
                        let count = approvals.entry(rule.into()).or_insert(Some(0));
                        *count = count.filter(|_| decision.allowed).map(|count| count + 1);
                    }
                }
            });
            let is_saved = |rule: &str| {
                rules.iter().any(|line: &RuleLine| {
                    line.text == rule && (line.ruling != Ruling::Allow || line.source != Source::Session.to_string())
                })
            };
            let suggested = approvals.into_iter().filter_map(|(rule, count)| Some((rule, count?)));
            let mut suggested: Vec<_> =
                suggested.filter(|(rule, count)| *count >= APPROVALS && !is_saved(rule)).collect();
            suggested.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            suggested.truncate(10);
            Event::Rules { rules, suggested }
        });
    }
}
