//! A program that keeps running and is spoken to through its pipes, as an MCP server is.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::Pid;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::family::{self, Children, MARK_VARIABLE};
use super::spawn::detach;
use super::watchdog::{self, WatchedSession};
use crate::lock::lock;

/// How long it has to exit by itself once its input has ended.
const LEAVE: Duration = Duration::from_millis(200);

pub struct Program<'a> {
    pub command: &'a str,
    pub args: &'a [String],
    pub dir: &'a Path,
    /// From the settings, for every child. The model providers' keys are taken out.
    pub shared_env: Vec<(String, String)>,
    /// Written for this program, so it holds as it is.
    pub own_env: Vec<(String, String)>,
}

pub struct Service {
    child: Child,
    pid: Pid,
    mark: String,
    _registration: Registration,
    /// Ends whatever is left when the service is dropped.
    children: Children,
}

static RUNNING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// While it lives, the service is in `RUNNING` and known to the watchdog.
struct Registration {
    pid: Pid,
    _watched: WatchedSession,
}

impl Registration {
    fn new(pid: Pid) -> Self {
        lock(&RUNNING).push(pid);
        Self { pid, _watched: WatchedSession::new(pid) }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&RUNNING).retain(|pid| *pid != self.pid);
    }
}

pub(super) fn list_running() -> Vec<Pid> {
    lock(&RUNNING).clone()
}

impl Program<'_> {
    pub fn start(self) -> io::Result<(Service, ChildStdin, ChildStdout, ChildStderr)> {
        let children = Children::default();
        let mark = children.next_mark();
        let mut command = Command::new(self.command);
        command.args(self.args).current_dir(self.dir).envs(self.shared_env).env("PWD", self.dir);
        for name in super::key_variables() {
            command.env_remove(name);
        }
        for (name, value) in &self.own_env {
            crate::secrets::variables::register_variable(name, value);
        }
        command.envs(self.own_env).env(MARK_VARIABLE, &mark);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        detach(command.as_std_mut(), [], None);
        watchdog::ensure_started();
        let mut child = command.spawn()?;
        let pid = family::pid(child.id())?;
        children.started(pid);
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((Service { child, pid, mark, _registration: Registration::new(pid), children }, input, output, errors))
    }
}

impl Service {
    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// Its input should be closed first. What is still there after a moment gets SIGTERM, and then SIGKILL.
    pub async fn end(mut self) {
        let _ = tokio::time::timeout(LEAVE, self.child.wait()).await;
        let (pid, mark) = (self.pid, self.mark.clone());
        let _ = tokio::task::spawn_blocking(move || family::end(&[pid], &mark)).await;
        let _ = self.child.try_wait();
        self.children.forget();
    }
}

/// Shows an address in the person's browser, which is theirs and so outlives the program.
pub fn open_browser(url: &str) -> io::Result<()> {
    let system = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let browser = std::env::var("BROWSER").ok().filter(|browser| !browser.trim().is_empty());
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("exec {} \"$0\"", browser.as_deref().unwrap_or(system)), url]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    for name in super::key_variables() {
        command.env_remove(name);
    }
    detach(command.as_std_mut(), [], None);
    command.spawn().map(drop)
}
