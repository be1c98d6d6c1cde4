//! Opening a conversation: a new one, a saved one, a copy, or this one as it was earlier.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future::OptionFuture;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Worker, mend};
use crate::hooks::Event as Hook;
use crate::paths;
use crate::permissions::Source;
use crate::protocol::{Entry, Event, Level, Record, branch, short_id};
use crate::store::{self, Contents, OUTPUTS, Transcript};
use crate::undo::Ledger;

/// A conversation that is read and locked, and can be given to an agent.
pub struct Conversation {
    pub(super) transcript: Transcript,
    pub(super) contents: Contents,
    forked_from: Option<PathBuf>,
}

impl Conversation {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self { transcript: Transcript::new(dir), contents: Contents::default(), forked_from: None }
    }

    /// Fails if another instance has it open.
    pub fn open(dir: &Path) -> Result<Self> {
        let transcript = Transcript::open(dir.into())?;
        let mut contents = store::contents(dir)?;
        load_images(&mut contents.records);
        Ok(Self { transcript, contents, forked_from: None })
    }

    pub fn dir(&self) -> &Path {
        self.transcript.dir()
    }

    /// Set while some of its records could not be saved.
    pub(crate) fn get_unsaved_flag(&self) -> Arc<std::sync::atomic::AtomicBool> {
        self.transcript.get_unsaved_flag()
    }

    /// How SessionStart hooks are told that it came about.
    pub(super) fn source(&self) -> &'static str {
        match self.forked_from {
            Some(_) => "fork",
            None if self.contents.records.is_empty() => "startup",
            None => "resume",
        }
    }

    pub(crate) fn fork(from: &Path, to: &Path) -> Result<Self> {
        ensure!(from.exists(), "There is nothing to fork yet.");
        store::fork(from, to)?;
        Ok(Self { forked_from: Some(from.into()), ..Self::open(to)? })
    }
}

fn was_cut_short(last: &Entry) -> bool {
    matches!(last, Entry::Prompt { .. } | Entry::Decision(_) | Entry::Result(_))
        || matches!(last, Entry::Reply(reply) if reply.calls().next().is_some())
}

/// Only those that requests may still carry.
fn load_images(records: &mut [Arc<Record>]) {
    let kept_from = |record: &Arc<Record>| {
        if let Entry::Compact(compaction) = &record.entry { Some(compaction.kept_from) } else { None }
    };
    let (first, mut loaded) = (
        branch(records).iter().rev().filter(|record| record.is_main()).find_map(kept_from).unwrap_or(0),
        HashMap::new(),
    );
    for record in records.iter_mut().filter(|record| record.id >= first && record.is_main()) {
        if let Some(result) = Arc::get_mut(record).and_then(|record| record.entry.result_mut()) {
            for image in &mut result.images {
                let read = || image.file.as_ref().and_then(|file| std::fs::read(file).ok()).unwrap_or_default().into();
                image.bytes = Arc::clone(loaded.entry(image.id.clone()).or_insert_with(read));
            }
        }
    }
}

impl Worker<'_> {
    /// Goes to the conversation that `open` makes. If that fails, this one stays.
    pub(super) async fn switch(&self, open: impl FnOnce() -> Result<Conversation> + Send + 'static) -> Result<()> {
        self.journal.flush()?;
        let conversation = tokio::task::spawn_blocking(open).await??;
        let (reason, source) = match conversation.source() {
            "fork" => ("other", "fork"),
            "resume" => ("resume", "resume"),
            _ => ("clear", "clear"),
        };
        let stopped = self.end_tasks().await;
        self.leave(reason).await;
        self.enter(conversation, source, false).await;
        OptionFuture::from(stopped.map(|remark| self.desk.send(remark))).await;
        Ok(())
    }

    pub(super) async fn leave(&self, reason: &str) {
        self.fire(Hook::SessionEnd, None, &CancellationToken::new(), || json!({"reason": reason})).await;
        if let Err(error) = self.journal.flush() {
            self.desk.send(Event::Remark(Level::Error, error.to_string())).await;
        }
    }

    /// `source` is what SessionStart hooks are told.
    pub(super) async fn enter(&self, conversation: Conversation, source: &str, is_first: bool) {
        let Conversation { transcript, contents, forked_from } = conversation;
        let (dir, config, warning) =
            (transcript.dir().to_owned(), self.desk.config(), contents.warning(transcript.dir()));
        let records = contents.records;
        self.show(&branch(&records)).await;
        self.journal.switch(transcript, self.opening(), &records);

        let origins = records
            .iter()
            .filter_map(|record| if let Entry::Fork { from } = &record.entry { Some(from) } else { None });
        let outputs =
            [&dir].into_iter().chain(&forked_from).chain(origins).map(|dir| paths::resolve(&dir.join(OUTPUTS)));
        self.desk.change(|config| config.policy.outputs = outputs.collect());
        // The cache and the thinking are the earlier model's. A flag or a variable still overrules it.
        let keeps_model = source != "fork" || is_first;
        self.desk
            .take_up(&records, keeps_model && !matches!(config.sources.get("model"), Some(Source::Named(_))))
            .await;

        // The servers come after the status, since the first frame waits for that.
        if is_first {
            self.desk.sync_servers();
            self.desk.send_remarks().await;
        }
        if let Some(warning) = warning {
            self.desk.send(Event::Remark(Level::Error, warning)).await;
        }
        if forked_from.is_none() && records.last().is_some_and(|last| was_cut_short(&last.entry)) {
            self.desk.send(Event::Remark(Level::Info, "The program ended in the middle of this turn.".into())).await;
        }
        self.journal.mend(&records, self.undo_setup()).await;
        if let Some(from) = forked_from {
            let original = from.file_name().unwrap_or_default().to_string_lossy();
            let notice = format!("This is a copy from here on. The original stays as {}.", short_id(&original));
            self.journal.add(Entry::Fork { from }).await;
            self.journal.tell_person(Level::Info, notice).await;
        }
        let effects = self.fire(Hook::SessionStart, None, &self.desk.next_token(), || json!({"source": source})).await;
        self.pass_on(effects.context).await;
    }

    async fn show(&self, branch: &[Arc<Record>]) {
        self.desk.send(Event::Opened(branch.into())).await;
        for call in self.desk.tasks.calls() {
            self.desk.send(Event::AsideStarted(call)).await;
        }
        self.session.start_over(mend::last_dir(branch));
    }

    /// Adds the record of an undo, and goes to where that says the conversation is.
    pub(super) async fn conclude(&self, restored: Entry) -> Result<()> {
        let moved = if let Entry::Restored { deed, .. } = &restored {
            deed.goes_on_after.map(|after| (after, deed.is_redo))
        } else {
            None
        };
        self.journal.add(restored).await;
        let Some((after, is_redo)) = moved else { return Ok(()) };
        self.journal.flush()?;
        let dir = self.journal.dir();
        let mut records = tokio::task::spawn_blocking(move || store::contents(&dir)).await??.records;
        load_images(&mut records);
        let kept = branch(&records);
        self.journal.remember(&kept);
        self.show(&kept).await;
        self.journal.mend(&records, self.undo_setup()).await;
        self.desk.send_status().await;
        if let Some(prompt) = Ledger::of(&records).prompt_after(after).filter(|_| !is_redo) {
            self.desk.send(Event::PromptsReturned(vec![prompt.into()])).await;
        }
        Ok(())
    }
}
