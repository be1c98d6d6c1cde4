//! What a tool is given to work with.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::seen::Seen;
use super::{Asked, Outcome, Work};
use crate::config::Config;
use crate::lock::lock;
use crate::paths;
use crate::permissions::Policy;
use crate::process::{Children, Stage};
use crate::protocol::{Answer, Confinement, Preview};
use crate::secrets::OutputFilter;
use crate::store::{self, Output};

/// What the built-in tools keep from one call to the next.
#[derive(Default)]
pub(crate) struct Session {
    /// Where the last command left the shell, if that is not the workspace's root.
    pub(super) dir: Mutex<Option<PathBuf>>,
    pub(super) seen: Mutex<Seen>,
    pub children: Arc<Children>,
    /// Moves the commands that are running to the background.
    pub detach: Arc<Notify>,
    /// Removed with the session, after its children have ended.
    scratch: Arc<OnceLock<tempfile::TempDir>>,
}

impl Session {
    /// For a subagent, which has read nothing and has a working directory of its own.
    pub fn nested(&self) -> Self {
        let (children, detach, scratch) = (self.children.clone(), self.detach.clone(), self.scratch.clone());
        Self { dir: Mutex::default(), seen: Mutex::default(), children, detach, scratch }
    }

    /// For another conversation. What runs in the background goes on.
    pub fn start_over(&self, dir: Option<PathBuf>) {
        *lock(&self.dir) = dir;
        self.forget_files();
    }

    /// The model no longer knows what it has read.
    pub fn forget_files(&self) {
        *lock(&self.seen) = Seen::default();
    }

    /// The working directory, if it is not the workspace. A record can hold only a name that is text.
    pub fn moved_from(&self, workspace: &Path) -> Option<PathBuf> {
        lock(&self.dir).clone().filter(|dir| dir != workspace && dir.to_str().is_some())
    }

    fn scratch(&self) -> io::Result<PathBuf> {
        if self.scratch.get().is_none() {
            let private = std::fs::Permissions::from_mode(0o700);
            let _ = self.scratch.set(tempfile::Builder::new().prefix("triptych-").permissions(private).tempdir()?);
        }
        self.scratch.get().ok_or(io::ErrorKind::NotFound)?.path().canonicalize()
    }

    /// The one place outside the workspace where confined commands may write.
    pub(super) fn temp(&self) -> io::Result<PathBuf> {
        let temp = self.scratch()?.join("tmp");
        std::fs::create_dir_all(&temp).map(|()| temp)
    }

    /// Where SessionStart hooks put shell code that runs before each command. Confined commands cannot write it.
    pub fn env_file(&self) -> io::Result<PathBuf> {
        Ok(self.scratch()?.join("env"))
    }

    pub(super) fn written_env_file(&self) -> Option<PathBuf> {
        self.scratch.get().and_then(|_| self.env_file().ok()).filter(|file| file.exists())
    }
}

/// What a running call has for the person: its output, its progress and its questions.
pub(crate) struct Sink {
    output: Mutex<Output>,
    progress: Mutex<Option<String>>,
    pub grown: Notify,
    asks: mpsc::Sender<Asked>,
}

impl Sink {
    pub fn new(output: Output, asks: mpsc::Sender<Asked>) -> Self {
        Self { output: Mutex::new(output), progress: Mutex::default(), grown: Notify::new(), asks }
    }

    pub fn latest(&self) -> String {
        self.output().tail() + lock(&self.progress).as_deref().unwrap_or_default()
    }

    pub fn output(&self) -> MutexGuard<'_, Output> {
        lock(&self.output)
    }
}

#[derive(Clone)]
pub struct Context {
    /// The working directory, which follows a `cd` in an earlier command.
    pub dir: PathBuf,
    pub cancel: CancellationToken,
    pub(crate) config: Arc<Config>,
    /// What the verdict requires of a command.
    pub(crate) confinement: Confinement,
    /// Set if the call is only rehearsed.
    pub(super) stage: Option<Arc<Stage>>,
    pub(crate) sink: Option<Arc<Sink>>,
    /// Applied to everything that the call prints.
    pub(super) output_filter: Option<Arc<Mutex<OutputFilter>>>,
    pub(super) session: Arc<Session>,
    /// The previous working directory, if it has been removed.
    pub(super) lost_dir: Option<PathBuf>,
}

impl Context {
    pub(crate) fn new(session: &Arc<Session>, config: Arc<Config>, cancel: CancellationToken) -> Self {
        let (dir, lost_dir) = match lock(&session.dir).clone() {
            Some(dir) if dir.is_dir() => (dir, None),
            lost => (config.policy.workspace().into(), lost),
        };
        Self {
            dir,
            cancel,
            config,
            confinement: Confinement::None,
            stage: None,
            sink: None,
            output_filter: None,
            session: session.clone(),
            lost_dir,
        }
    }

    pub(crate) fn on_stage(&self, stage: Arc<Stage>, cancel: CancellationToken) -> Self {
        Self { stage: Some(stage), cancel, ..self.clone() }
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.config.policy
    }

    /// Adds to the call's output. The person sees it at once, and all of it is stored.
    pub fn print(&self, bytes: &[u8]) {
        if let Some(sink) = self.sink.as_ref().filter(|_| !bytes.is_empty()) {
            match &self.output_filter {
                Some(filter) => lock(filter).push(bytes, &mut |filtered| sink.output().push(filtered)),
                None => sink.output().push(bytes),
            }
            sink.grown.notify_one();
        }
    }

    /// Shows the person how far the call is. It replaces the last report, and is neither stored nor sent to the model.
    pub fn report(&self, progress: String) {
        if let Some(sink) = &self.sink {
            *lock(&sink.progress) = Some(progress);
            sink.grown.notify_one();
        }
    }

    async fn request<T>(&self, asked: impl FnOnce(oneshot::Sender<T>) -> Asked) -> Option<T> {
        let (answered, answer) = oneshot::channel();
        self.sink.as_ref()?.asks.send(asked(answered)).await.ok()?;
        answer.await.ok()
    }

    pub(crate) async fn ask(&self, question: Preview) -> Answer {
        self.request(|answered| Asked::Question(question, answered)).await.unwrap_or(Answer::Unattended)
    }

    pub(crate) async fn have_done(&self, work: Work) -> anyhow::Result<Outcome> {
        self.request(|done| Asked::Work(work.into(), done))
            .await
            .unwrap_or_else(|| Err(anyhow::anyhow!("No agent is there to do it.")))
    }

    /// Stores data beside the conversation's outputs, where the model may read it.
    pub(crate) fn keep(&self, bytes: &[u8], extension: &str) -> io::Result<PathBuf> {
        store::keep(self.policy().outputs.first().ok_or(io::ErrorKind::NotFound)?, bytes, extension)
    }

    /// The absolute form of a path from the model.
    pub fn path(&self, path: &str) -> PathBuf {
        let path = paths::absolute(path, &self.dir, self.policy().home());
        // A fork's earlier messages name its original's outputs. It has its own, also once the original is removed.
        let own = || Some(self.policy().outputs.first()?.join(path.file_name()?)).filter(|own| own.exists());
        (self.policy().is_stored_output(&path) && !path.exists()).then(own).flatten().unwrap_or(path)
    }

    /// A path as the model can give it back.
    pub fn show(&self, path: &Path) -> String {
        paths::show(path, &self.dir)
    }

    /// A path from the model as the person knows it.
    pub(super) fn label(&self, path: &str) -> String {
        paths::show(&paths::tidy(&self.path(path)), self.policy().workspace())
    }

    /// Runs work that blocks on a thread of its own, so that an interrupt is still heard.
    pub fn blocking<I: Clone + Send + 'static, T: Send + 'static>(
        &self,
        input: &I,
        work: fn(&I, &Self) -> anyhow::Result<T>,
    ) -> impl Future<Output = anyhow::Result<T>> + use<I, T> {
        let (input, cx) = (input.clone(), self.clone());
        async move { tokio::task::spawn_blocking(move || work(&input, &cx)).await? }
    }
}
