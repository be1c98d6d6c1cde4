//! The one way into the conversation: a record is stored, kept for requests and shown, in that order.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Context as _;
use tokio::sync::mpsc;

use super::memory::Memory;
use crate::config::Config;
use crate::lock::lock;
use crate::protocol::{CallId, Entry, Event, Level, MAIN_AGENT, Record, Start, Stored, Topic, branch};
use crate::store::{self, Library, OUTPUTS, Output, Quota, Transcript};
use crate::text;
use crate::undo::{Copies, Ledger, Limits};

/// An id also names the agent in the header of the records that are nested in its call.
const MAX_ID_BYTES: usize = 100;

/// Calls that run together share it, which is why it locks.
pub struct Journal {
    events: mpsc::Sender<Event>,
    pub library: Library,
    quota: Quota,
    limits: Limits,
    state: Arc<Mutex<State>>,
    /// The call that its records are nested in, and what that agent knows. None for the main agent.
    nested: Option<(CallId, Mutex<Arc<Memory>>)>,
}

struct State {
    transcript: Transcript,
    /// Held back until there is something to follow it, so that only looking stores nothing.
    start: Option<Start>,
    memory: Arc<Memory>,
    /// The records that undo needs, also those that are rewound.
    ledger: Vec<Stored>,
    copies: Arc<Copies>,
    last_id: Option<u64>,
    /// Hashes, since taking a new id for a used one only costs it its name.
    call_ids: HashSet<u64>,
    /// Whether the next prompt starts a turn. Otherwise it steers the one that is running.
    is_turn_starting: bool,
    store_failed: bool,
    /// Bytes of outputs since the quota was last applied. None if it has not been.
    unchecked: Option<u64>,
}

fn hash(call: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(call)
}

impl State {
    /// `start` counts only if the records have none.
    fn new(transcript: Transcript, start: Start, records: &[Arc<Record>], limits: &Limits) -> Self {
        let copies = Copies::new(transcript.dir(), limits);
        let last_prompt = records.iter().rfind(|it| it.is_main() && matches!(it.entry, Entry::Prompt { .. }));
        copies.set_turn(last_prompt.map_or(0, |prompt| prompt.id));
        Self {
            memory: Memory::of(start.clone(), &branch(records)).into(),
            start: records.iter().all(|record| !matches!(record.entry, Entry::Start(_))).then_some(start),
            ledger: records
                .iter()
                .filter(|record| Ledger::is_about(&record.entry))
                .map(|record| Stored::new(record).released())
                .collect(),
            copies: copies.into(),
            is_turn_starting: false,
            last_id: records.iter().map(|record| record.id).max(),
            call_ids: records.iter().filter_map(|record| Some(hash(&record.entry.result()?.call))).collect(),
            store_failed: false,
            unchecked: None,
            transcript,
        }
    }

    /// Also returns a word for the person if storing has just begun to fail, or works again.
    fn append(&mut self, agent: &str, mut entry: Entry) -> (Arc<Record>, Option<Entry>) {
        if let Some(result) = entry.result_mut() {
            self.call_ids.insert(hash(&result.call));
            for image in &mut result.images {
                let extension = image.media_type.trim_start_matches("image/");
                image.file = store::keep(&self.transcript.dir().join(OUTPUTS), &image.bytes, extension).ok();
            }
        }
        let (id, time) = (self.last_id.map_or(0, |last| last + 1), jiff::Timestamp::now());
        let mut record = Record { id, parent: self.last_id.replace(id), agent: agent.into(), time, entry, place: None };
        let error = self.transcript.append(&mut record).err();
        let record = Arc::new(record);
        if record.is_main() {
            Arc::make_mut(&mut self.memory).take_in(&record);
            if matches!(record.entry, Entry::Prompt { .. }) && std::mem::take(&mut self.is_turn_starting) {
                self.copies.set_turn(record.id);
            }
        }
        self.ledger.extend(Ledger::is_about(&record.entry).then(|| Stored::new(&record).released()));
        let news = match (std::mem::replace(&mut self.store_failed, error.is_some()), error) {
            (false, Some(error)) => Some((
                Level::Error,
                format!(
                    "The conversation cannot be saved in {}: {error}. It goes on in memory, and is saved once that directory is writable and has room, so fix that before you quit.",
                    self.transcript.dir().display()
                ),
            )),
            (true, None) => Some((Level::Info, "The conversation is saved again, with nothing missing.".into())),
            _ => None,
        };
        let news = news.or_else(|| self.transcript.take_was_recreated().then(|| (Level::Error, format!(
            "{} was removed. The conversation is saved there again, but its earlier tool calls can no longer be undone.",
            self.transcript.dir().display()
        ))));
        (record, news.map(|(level, text)| Entry::Notice { level, text }))
    }
}

impl Journal {
    /// It is empty until the first `switch`.
    pub fn new(config: &Config, events: mpsc::Sender<Event>) -> Self {
        let (library, quota, limits) = (config.library(), config.quota, config.undo);
        let state = State::new(Transcript::new(library.new_dir(None)), Start::default(), &[], &limits);
        Self { events, library, quota, limits, state: Mutex::new(state).into(), nested: None }
    }

    /// It writes to the same transcript, and has a memory of its own.
    pub fn nested(&self, call: &CallId) -> Self {
        let (events, library, state) = (self.events.clone(), self.library.clone(), self.state.clone());
        let nested = Some((call.clone(), Mutex::new(Memory::of(Start::default(), &[]).into())));
        Self { events, library, state, nested, ..*self }
    }

    pub fn agent(&self) -> &str {
        self.nested.as_ref().map_or(MAIN_AGENT, |(call, _)| call)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Leaves this conversation for another.
    pub fn switch(&self, transcript: Transcript, start: Start, records: &[Arc<Record>]) {
        *self.state() = State::new(transcript, start, records, &self.limits);
    }

    /// After a rewind, the model knows these records and no others.
    pub fn remember(&self, branch: &[Arc<Record>]) {
        let mut state = self.state();
        state.memory = Memory::of(Start::clone(&state.memory.start), branch).into();
    }

    /// The closure reads them, and so blocks.
    pub fn ledger(&self) -> impl FnOnce() -> anyhow::Result<Vec<Arc<Record>>> + use<> {
        let (path, ledger) = (self.transcript_path(), self.state().ledger.clone());
        move || {
            let records: Option<_> = ledger.iter().map(|stored| stored.get().cloned()).collect();
            records.with_context(|| {
                format!(
                    "{} has been changed, or cannot be read. Quit, and resume this conversation to read it anew.",
                    path.display()
                )
            })
        }
    }

    pub fn begin_turn(&self) {
        self.state().is_turn_starting = true;
    }

    pub fn is_undo_enabled(&self) -> bool {
        self.limits.is_enabled
    }

    /// Why the last record is only in memory, or why the next snapshot could not be stored.
    pub fn get_store_error(&self) -> Option<std::io::Error> {
        let mut state = self.state();
        let flushed = if state.store_failed { state.transcript.flush() } else { Ok(()) };
        flushed.and_then(|()| state.copies.check_writable()).err()
    }

    pub fn copies(&self) -> Arc<Copies> {
        self.state().copies.clone()
    }

    /// Fails if the disk is still too full for records that are only in memory.
    pub fn flush(&self) -> anyhow::Result<()> {
        let flushed = self.state().transcript.flush();
        flushed.map_err(|error| {
            anyhow::anyhow!("The end of this conversation is not saved yet: {error}. Make room on the disk, or make the data directory writable.")
        })
    }

    pub fn memory(&self) -> Arc<Memory> {
        self.nested.as_ref().map_or_else(|| self.state().memory.clone(), |(_, memory)| lock(memory).clone())
    }

    pub fn next_id(&self) -> u64 {
        self.state().last_id.map_or(0, |last| last + 1)
    }

    pub fn id(&self) -> String {
        self.state().transcript.id()
    }

    pub fn dir(&self) -> PathBuf {
        self.state().transcript.dir().into()
    }

    pub fn transcript_path(&self) -> PathBuf {
        self.state().transcript.path()
    }

    pub fn output_path(&self, call: &str) -> PathBuf {
        self.state().transcript.output_path(call)
    }

    pub fn new_output(&self, call: &str) -> Output {
        Output::new(self.output_path(call), self.quota.output_bytes.min(self.quota.total_bytes))
    }

    /// The model's id for a call, unless that is missing or was used before, as happens with small servers.
    pub fn claim_call_id(&self, wanted: &str) -> CallId {
        let ids = &mut self.state().call_ids;
        let usable =
            !wanted.is_empty() && wanted != MAIN_AGENT && wanted.len() <= MAX_ID_BYTES && !ids.contains(&hash(wanted));
        let id: CallId = if usable { wanted.into() } else { format!("call_{:016x}", fastrand::u64(..)) };
        ids.insert(hash(&id));
        id
    }

    pub async fn add(&self, entry: Entry) {
        let stored = entry.result().map_or(0, |result| {
            let file = result.output_file.as_ref().and_then(|file| file.metadata().ok());
            file.map_or(0, |file| file.len()) + result.images.iter().map(|image| image.bytes.len() as u64).sum::<u64>()
        });
        let added = {
            let mut state = self.state();
            let entries = state
                .start
                .take()
                .map(|start| (MAIN_AGENT, Entry::Start(start)))
                .into_iter()
                .chain([(self.agent(), entry)]);
            let (mut added, news): (Vec<_>, Vec<_>) = entries.map(|(agent, entry)| state.append(agent, entry)).unzip();
            added.extend(news.into_iter().flatten().last().map(|notice| state.append(MAIN_AGENT, notice).0));
            added
        };
        for record in added {
            if let Some((_, memory)) = self.nested.as_ref().filter(|_| !record.is_main()) {
                Arc::make_mut(&mut lock(memory)).take_in(&record);
            }
            let _ = self.events.send(Event::Record(record)).await;
        }
        if stored > 0 {
            self.apply_quota(stored).await;
        }
    }

    /// That looks at every conversation, so it waits until a share of the quota has been added.
    async fn apply_quota(&self, stored: u64) {
        let (library, total) = (self.library.clone(), self.quota.total_bytes);
        let is_due = {
            let unchecked = &mut self.state().unchecked;
            let pending = unchecked.map(|earlier| earlier + stored).filter(|pending| *pending < total / 64);
            *unchecked = Some(pending.unwrap_or(0));
            pending.is_none()
        };
        if is_due && let Ok(dropped @ 1..) = tokio::task::spawn_blocking(move || library.drop_oldest(total)).await {
            let remark = format!(
                "Dropped the oldest {} to stay under history.max_total_mib.",
                text::count(dropped, "stored output")
            );
            let _ = self.events.send(Event::Remark(Level::Info, remark)).await;
        }
    }

    pub async fn tell_person(&self, level: Level, text: impl Into<String>) {
        self.add(Entry::Notice { level, text: text.into() }).await;
    }

    pub async fn tell_model(&self, text: &str) {
        self.add(Entry::Note { text: text.into(), topic: None }).await;
    }

    /// Tells the model if it does not know already. `nothing` takes back what it was told, once there is nothing to tell.
    pub async fn keep_model_told(&self, topic: Topic, text: Option<String>, nothing: &str) {
        let text = text.unwrap_or_else(|| nothing.into());
        let is_known = match self.memory().told.get(&topic).map(|note| &note.entry) {
            Some(Entry::Note { text: told, .. }) => *told == text,
            _ => text == nothing,
        };
        if !is_known {
            self.add(Entry::Note { text, topic: Some(topic) }).await;
        }
    }
}
