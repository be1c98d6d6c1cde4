//! Undo in a saved conversation, with no agent: no model, hook or server is started.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::journal::Journal;
use super::undo::Proposal;
use super::{Conversation, mend};
use crate::config::Config;
use crate::protocol::{Entry, Request, Review, Start};
use crate::store;
use crate::undo::Ledger;

pub struct Undoing {
    journal: Journal,
    proposal: Proposal,
}

/// A conversation in which a request may have something to do.
struct Candidate<'a> {
    directory: &'a Path,
    /// Of the latest change that the request would reverse.
    time: Timestamp,
    /// The lists of changes that no undo in this conversation has been about. A fork has the same.
    fresh_lists: Vec<String>,
    /// Whether `time` is that of a tool call without a result, which may turn out to have changed nothing.
    is_uncertain: bool,
}

impl Undoing {
    /// Opens the conversation with the most recent change that `request` can reverse. `conversations` has each one's
    /// directory and the time of its last record, the latest first.
    pub async fn open_latest(
        conversations: &[(Timestamp, PathBuf)],
        request: &Request,
        config: &Config,
    ) -> Result<Option<Self>> {
        let mut candidates: Vec<Candidate<'_>> = Vec::new();
        let mut undone_lists = HashSet::new();
        for (modified, directory) in conversations {
            // A file's time lags behind the clock that stamps its records.
            let latest_possible = *modified + jiff::SignedDuration::from_secs(2);
            if candidates.iter().any(|candidate| !candidate.is_uncertain && candidate.time > latest_possible) {
                break;
            }
            candidates.extend(read_candidate(directory, request, &mut undone_lists)?);
            candidates.retain(|candidate| !candidate.fresh_lists.iter().any(|list| undone_lists.contains(list)));
        }
        candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.time));
        for candidate in &candidates {
            let undoing = Self::open(candidate.directory, request, config).await?;
            if candidate.is_uncertain {
                // Its open tool calls have their results now, so its time can be read.
                drop(undoing);
                return Box::pin(Self::open_latest(conversations, request, config)).await;
            }
            if undoing.is_some() {
                return Ok(undoing);
            }
        }
        Ok(None)
    }

    async fn open(directory: &Path, request: &Request, config: &Config) -> Result<Option<Self>> {
        let Conversation { transcript, contents, .. } =
            Conversation::open(directory).context("Use /undo where it is open")?;
        let (journal, setup) = (Journal::new(config, tokio::sync::mpsc::channel(1).0), config.undo_setup());
        journal.switch(transcript, Start::default(), &contents.records);
        journal.mend(&contents.records, setup.clone().into()).await;
        journal.flush()?;
        let proposal = journal.proposer(0, request.clone(), setup.into())().ok();
        Ok(proposal.map(|proposal| Self { journal, proposal }))
    }

    pub fn id(&self) -> String {
        self.journal.id()
    }

    pub fn review(&self) -> &Review {
        &self.proposal.review
    }

    /// Returns what was done, and whether no file was left alone.
    pub async fn restore(&self, ticked: Vec<bool>) -> Result<(String, bool)> {
        let (entry, is_whole) = self.journal.restore(&self.proposal, ticked).await?;
        let report = if let Entry::Restored { text, .. } = &entry { text.clone() } else { String::new() };
        self.journal.add(entry).await;
        self.journal.flush().map(|()| (report, is_whole))
    }
}

/// Also adds what the conversation has undone to `undone_lists`.
fn read_candidate<'a>(
    directory: &'a Path,
    request: &Request,
    undone_lists: &mut HashSet<String>,
) -> Result<Option<Candidate<'a>>> {
    let records = store::contents(directory)?.records;
    let ledger = Ledger::of(&records);
    undone_lists.extend(ledger.undone_lists());
    let open_calls = mend::open_calls(&records);
    let crash_time = open_calls.iter().filter(|(_, has_run, _)| *has_run).map(|(.., reply)| reply.time).max();
    let target = ledger.target(request).ok();
    let Some(time) = target.as_ref().map(|target| target.time).max(crash_time) else { return Ok(None) };
    let fresh_lists = target.filter(|_| crash_time.is_none()).map(|it| it.list_fresh_locations()).unwrap_or_default();
    Ok(Some(Candidate { directory, time, fresh_lists, is_uncertain: crash_time.is_some() }))
}
