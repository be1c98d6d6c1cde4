//! Finding and ending everything that a command started.
//!
//! Each command leads a session of its own. That catches its pipelines and jobs, and programs such as `timeout` that
//! make a new process group. A daemon leaves the session, so it is recognised by a mark in its environment. Both
//! need `/proc`; without it only the command's process group is found.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process, test_kill_process_group};

use super::Activity;
use crate::lock::lock;

pub(super) const MARK_VARIABLE: &str = "TRIPTYCH_COMMAND";
/// The time between SIGTERM and SIGKILL, in which a program can remove its lock files.
const GRACE: Duration = Duration::from_millis(500);

/// Every command of one conversation. Dropping it ends what they left running.
pub struct Children {
    mark: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    started: u64,
    running: Vec<Pid>,
    /// Sessions whose shell has exited and whose process group had not.
    lingering: Vec<Pid>,
    observer: Weak<Activity>,
}

impl Default for Children {
    fn default() -> Self {
        Self { mark: format!("{:016x}", fastrand::u64(..)), state: Mutex::default() }
    }
}

impl Children {
    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Observes the commands and hooks that start from now on, until the next call or until the result is dropped.
    pub fn observe_new_commands(&self) -> Arc<Activity> {
        let activity = Arc::default();
        self.state().observer = Arc::downgrade(&activity);
        activity
    }

    pub(super) fn get_observer(&self) -> Option<Arc<Activity>> {
        self.state().observer.upgrade()
    }

    pub(super) fn next_mark(&self) -> String {
        let mut state = self.state();
        state.started += 1;
        format!("{}.{}.", self.mark, state.started)
    }

    pub(super) fn started(&self, shell: Pid) {
        self.state().running.push(shell);
    }

    /// For when `end` has dealt with them all.
    pub(super) fn forget(&self) {
        *self.state() = State::default();
    }

    pub(super) fn exited(&self, shell: Pid) {
        let mut state = self.state();
        state.running.retain(|running| *running != shell);
        state.lingering.push(shell);
        state.lingering.retain(|group| test_kill_process_group(*group).is_ok());
    }
}

impl Drop for Children {
    fn drop(&mut self) {
        let State { started, mut running, lingering, .. } = std::mem::take(&mut *self.state());
        // A live process with the id of a shell that has exited is a stranger, and so is its session.
        running.extend(lingering.into_iter().filter(|shell| test_kill_process(*shell).is_err()));
        if started > 0 {
            end(&running, &self.mark);
        }
    }
}

pub(super) fn pid(id: Option<u32>) -> std::io::Result<Pid> {
    Ok(id.and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(std::io::ErrorKind::NotFound)?)
}

/// Ends the members of these sessions and the processes whose mark starts with `mark`. Blocks for at most `GRACE`.
pub(super) fn end(sessions: &[Pid], mark: &str) {
    let signal = |signal| {
        let members = members(sessions, mark);
        let grouped = sessions.iter().filter(|group| kill_process_group(**group, signal).is_ok()).count();
        members.map_or(grouped, |all| all.into_iter().filter(|pid| kill_process(*pid, signal).is_ok()).count()) > 0
    };
    let alive = || match members(sessions, mark) {
        Some(members) => !members.is_empty(),
        None => sessions.iter().any(|group| test_kill_process_group(*group).is_ok()),
    };
    if !signal(Signal::TERM) {
        return;
    }
    let deadline = Instant::now() + GRACE;
    while alive() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    // A process can fork between the scan and the signal.
    for _ in 0..20 {
        if !signal(Signal::KILL) {
            break;
        }
    }
}

fn members(sessions: &[Pid], mark: &str) -> Option<Vec<Pid>> {
    let mark = format!("{MARK_VARIABLE}={mark}");
    let member = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // After the name: state, parent, group, session. That is -1 for a process that is going.
        let mut fields = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace();
        let (state, session) = (fields.next()?, Pid::from_raw(fields.nth(2)?.parse::<i32>().ok()?.max(0)));
        let marked = || {
            let environment = std::fs::read(entry.path().join("environ")).unwrap_or_default();
            environment.split(|byte| *byte == 0).any(|variable| variable.starts_with(mark.as_bytes()))
        };
        (state != "Z" && (session.is_some_and(|session| sessions.contains(&session)) || marked())).then_some(pid)
    };
    Some(std::fs::read_dir("/proc").ok()?.flatten().filter_map(member).collect())
}
