//! The pipeline's part in undo: a recording around each call or hook that can write, and the baseline behind it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::config::FrontEnd;
use crate::hooks::Event as Hook;
use crate::permissions::Effects;
use crate::protocol::{Call, CallId, Changes, Confinement, Event, Level, Mode};
use crate::tools::{Access, Context};
use crate::undo::{self, Heartbeat, Monitor, Recording, Setup, Writer};

/// The first frame and a run that is over at once come first.
const BASELINE_DELAY: Duration = Duration::from_millis(100);
/// A shorter wait is not worth a word.
const PATIENCE: Duration = Duration::from_millis(200);
/// How long the program's end waits to say what a clean-up has dropped.
const LAST_WAIT: Duration = Duration::from_secs(1);
const DROPPED: &str =
    "Dropped the oldest copies to stay under undo.max_store_mib. Some earlier calls can no longer be undone.";
const READING: &str = "Reading the workspace, so that this can be undone";
const CHECKING: &str = "Finding out what undo would cover";
/// A longer string in a tool's input is content, not a path.
const MAX_PATH_BYTES: usize = 4096;

/// Awaits `work`. Meanwhile it notes that the call is alive, and monitors its processes.
pub(super) async fn alive<T>(recording: &mut Option<Recording>, work: impl Future<Output = T>) -> T {
    let heartbeat = recording.as_mut().map(Recording::heartbeat).unwrap_or_default();
    let monitor = recording.as_ref().and_then(Recording::get_monitor);
    let beat = async {
        if let Some(monitor) = monitor {
            tokio::time::sleep(Monitor::START_DELAY).await;
            spawn_blocking(move || monitor.run());
        }
        loop {
            tokio::time::sleep(Heartbeat::INTERVAL).await;
            heartbeat.beat();
        }
    };
    tokio::select! { biased; done = work => done, never = beat => never }
}

/// Lends the recording to work that blocks. If `work` panics, the recording reports a gap.
pub(super) async fn with<T: Send + 'static>(
    recording: &mut Option<Recording>,
    work: impl FnOnce(&mut Recording) -> T + Send + 'static,
) -> Option<T> {
    let mut lent = recording.take()?;
    let guarded_work = move || {
        let result = catch_unwind(AssertUnwindSafe(|| work(&mut lent)));
        if let Err(panic) = &result {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            tracing::error!(panic = message, "recording a tool call's changes panicked");
            lent.abandon();
        }
        (result.ok(), lent)
    };
    let (result, lent) = spawn_blocking(guarded_work).await.ok()?;
    *recording = Some(lent);
    result
}

pub(super) fn can_write(access: &Access, confinement: Confinement) -> bool {
    match access {
        Access::Command { .. } => confinement != Confinement::ReadOnly,
        Access::Write(_) | Access::Unknown { read_only: false } => true,
        _ => false,
    }
}

/// The strings in the input of an MCP or library tool, taken as paths.
fn list_input_paths(call: &Call, cx: &Context) -> Vec<PathBuf> {
    let fields = call.input.as_object().into_iter().flat_map(|fields| fields.values());
    let values = fields.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    let is_path = |text: &&str| !text.is_empty() && text.len() < MAX_PATH_BYTES && !text.contains('\n');
    let texts = values.filter_map(|value| value.as_str()).filter(is_path);
    texts.map(|text| crate::paths::resolve(&cx.path(text))).collect()
}

/// A recording around hooks that belong to the turn but to no tool call.
#[derive(Default)]
pub(super) struct HookRecording {
    pub recording: Option<Recording>,
    _writer_turn: Option<OwnedMutexGuard<()>>,
}

impl Worker<'_> {
    pub(super) fn undo_setup(&self) -> Arc<Setup> {
        let mut setup = self.desk.config().undo_setup();
        setup.limits.is_enabled = self.journal.is_undo_enabled();
        setup.into()
    }

    /// Runs beside the jobs, from the start.
    pub(super) async fn take_baseline(&self) {
        let take = async {
            tokio::time::sleep(BASELINE_DELAY).await;
            let config = self.desk.config();
            // Whoever has no model yet may well be in no project either.
            let has_model = config.provider_of(&self.desk.model()).is_ok_and(|provider| provider.problem().is_none());
            if !has_model || config.policy.mode == Mode::Plan || !self.journal.is_undo_enabled() {
                return;
            }
            let (mut workspace, setup, stop) =
                (self.workspace.clone().lock_owned().await, self.undo_setup(), self.desk.closed.clone());
            let news = spawn_blocking(move || {
                workspace.refresh(&setup, &Effects::default(), &stop);
                std::mem::take(&mut workspace.news)
            });
            self.tell_news(news.await.unwrap_or_default()).await;
            self.clean_up(SystemTime::now());
        };
        self.desk.closed.run_until_cancelled(take).await;
    }

    async fn tell_news(&self, news: Vec<String>) {
        for remark in news {
            self.desk.send(Event::Remark(Level::Info, remark)).await;
        }
    }

    fn clean_up(&self, spared: SystemTime) {
        let setup = self.undo_setup();
        if !self.journal.copies().needs_clean_up(&setup) {
            return;
        }
        let (events, closed) = (self.desk.events.clone(), self.desk.closed.clone());
        let cleaning = spawn_blocking(move || undo::clean_up(&setup, spared));
        tokio::spawn(async move {
            let given_up = closed.cancelled().then(|()| tokio::time::sleep(LAST_WAIT));
            if tokio::select! { dropped = cleaning => dropped.unwrap_or(false), () = given_up => false } {
                let _ = events.send(Event::Remark(Level::Info, DROPPED.into())).await;
            }
        });
    }

    fn new_recording(&self, call: &CallId) -> Recording {
        Recording::new(call.clone(), self.undo_setup(), self.journal.copies())
    }

    /// Starts or resumes the call's recording, if it can write. The error says why the call must not run.
    pub(super) async fn begin_recording(
        &self,
        recording: &mut Option<Recording>,
        call: &Call,
        access: Access,
        cx: &Context,
    ) -> std::io::Result<()> {
        if recording.is_some() {
            let stop = self.desk.closed.clone();
            let news = with(recording, move |recording| recording.resume(&stop)).await;
            self.tell_news(news.unwrap_or_default()).await;
            return Ok(());
        }
        if !can_write(&access, cx.confinement) {
            return Ok(());
        }
        *recording = Some(self.new_recording(&call.id));
        match access {
            Access::Write(path) => {
                // After a store error, the user has approved a write that cannot be undone.
                let requires_snapshot = self.journal.get_store_error().is_none();
                let checkpoint = with(recording, move |it| it.checkpoint_file(&path, requires_snapshot));
                return checkpoint.await.unwrap_or(Ok(()));
            }
            Access::Command { .. } => {
                let config = cx.config.clone();
                let get_writer = move || Writer::Command(config.policy.effects(&access));
                self.checkpoint_workspace(recording, get_writer, &cx.cancel).await;
            }
            _ => {
                let paths = list_input_paths(call, cx);
                self.checkpoint_workspace(recording, || Writer::ExternalTool(paths), &cx.cancel).await;
            }
        }
        Ok(())
    }

    /// `cancel` ends the wait for the baseline. `get_writer` may block.
    async fn checkpoint_workspace(
        &self,
        recording: &mut Option<Recording>,
        get_writer: impl FnOnce() -> Writer + Send + 'static,
        cancel: &CancellationToken,
    ) {
        let children = self.session.children.clone();
        let stop = self.desk.closed.clone();
        let has_file = recording.as_ref().is_some_and(|recording| recording.get_file_path().is_some());
        let checkpoint = async {
            let workspace = cancel.run_until_cancelled(self.workspace.clone().lock_owned()).await?;
            let start = with(recording, move |it| it.checkpoint_workspace(workspace, get_writer(), children, &stop));
            // Dropping `start` drops the recording, and with it the changes that it already has.
            if has_file { start.await } else { cancel.run_until_cancelled(start).await? }
        };
        let news = Box::pin(self.desk.holding_up(PATIENCE, READING, checkpoint)).await;
        self.tell_news(news.unwrap_or_default()).await;
    }

    /// Makes what the hooks of `event` change part of the call, as far as they apply to its `tool`.
    pub(super) async fn record_post_tool_hooks(
        &self,
        recording: &mut Option<Recording>,
        event: Hook,
        tool: &str,
        cancel: &CancellationToken,
    ) {
        let has_hooks = || self.config().hooks.iter().any(|hook| !hook.written.r#async && hook.applies_to(event, tool));
        let Some(current) = recording.as_mut().filter(|_| has_hooks()) else { return };
        if current.holds_workspace() {
            return current.expect_hooks();
        }
        let path = current.get_file_path();
        with(recording, Recording::pause).await;
        self.checkpoint_workspace(recording, || Writer::Hooks(path), cancel).await;
    }

    /// Starts a recording for the hook row `call`. Unless `must_wait`, there is none while another agent writes.
    pub(super) async fn begin_hook_recording(
        &self,
        call: &CallId,
        must_wait: bool,
        cancel: &CancellationToken,
    ) -> HookRecording {
        let writer_turn = match must_wait {
            true => cancel.run_until_cancelled(self.writers.clone().lock_owned()).await,
            false => self.writers.clone().try_lock_owned().ok(),
        };
        let mut recording = writer_turn.is_some().then(|| self.new_recording(call));
        if recording.is_some() {
            self.checkpoint_workspace(&mut recording, || Writer::Hooks(None), cancel).await;
        }
        HookRecording { recording, _writer_turn: writer_turn }
    }

    pub(super) async fn finish_recording(
        &self,
        recording: &mut Option<Recording>,
        with_diffs: bool,
    ) -> Option<Box<Changes>> {
        let began = recording.as_ref()?.began;
        let changes = match with(recording, move |recording| recording.finish(with_diffs)).await {
            Some(changes) => changes,
            // It has panicked, and now holds only the gap.
            None => recording.as_mut()?.finish(false),
        };
        // Files' times come from a coarser clock.
        self.clean_up(began - Duration::from_millis(20));
        changes.map(Into::into)
    }

    /// What undo would not bring back of this call, as far as that can be told beforehand.
    pub(super) async fn beyond_undo(
        &self,
        recording: &mut Option<Recording>,
        access: Access,
        cx: &Context,
    ) -> Vec<String> {
        match access {
            // Nobody reads the question.
            _ if cx.config.front_end == FrontEnd::OneTurn => Vec::new(),
            Access::Command { .. } => self.list_undo_warnings(recording, &access, cx).await,
            Access::Unknown { read_only: false } => vec!["what it does beyond the workspace's files".into()],
            _ => Vec::new(),
        }
    }

    async fn list_undo_warnings(
        &self,
        recording: &mut Option<Recording>,
        access: &Access,
        cx: &Context,
    ) -> Vec<String> {
        let (setup, stop) = (self.undo_setup(), self.desk.closed.clone());
        let effects = cx.config.policy.effects(access);
        let (unchecked, names_files) =
            (undo::Workspace::default().warnings(&effects, &setup), undo::names_files(&effects));
        // After a confined run, the call itself still holds the workspace.
        if recording.is_some() {
            return with(recording, move |recording| recording.warnings(&effects)).await.flatten().unwrap_or(unchecked);
        }
        let checked = async {
            let mut workspace = self.workspace.clone().lock_owned().await;
            let warnings = spawn_blocking(move || {
                workspace.refresh(&setup, &effects, &stop);
                workspace.warnings(&effects, &setup)
            });
            warnings.await.ok()
        };
        // Only a command that names files is worth waiting for the baseline, or for another agent's command.
        let checked = match names_files {
            true => self.desk.holding_up(PATIENCE, CHECKING, cx.cancel.run_until_cancelled(checked)).await,
            false => tokio::time::timeout(PATIENCE, checked).await.ok(),
        };
        checked.flatten().unwrap_or(unchecked)
    }
}
