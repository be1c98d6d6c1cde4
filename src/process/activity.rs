//! Whether the processes of a tool call ran, and how many bytes they wrote to anything but their own output.
//!
//! The counters come from `/proc/PID/io`, which includes reaped children. Reading them does not affect the processes.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use rustix::process::Pid;

use crate::lock::lock;

/// The process trees that one recording observes.
#[derive(Default)]
pub struct Activity(Mutex<Vec<Arc<ObservedTree>>>);

/// What the observed processes did since the previous sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub is_active: bool,
    pub written_bytes: u64,
    /// Set if the system has no counters for one of them.
    pub is_unavailable: bool,
}

impl Activity {
    /// Observes the stdio MCP servers, which are already running.
    pub fn observe_services(&self) {
        for pid in super::service::list_running() {
            // Its earlier work is not this tool call's.
            self.observe(pid, &[], false).sample();
        }
    }

    /// Observes `pid` and its descendants. Bytes written to the `outputs` pipes do not count. If `is_sandboxed`,
    /// neither do those of `pid` and its child, which are bubblewrap's own processes.
    pub(super) fn observe(&self, pid: Pid, outputs: &[BorrowedFd<'_>], is_sandboxed: bool) -> Arc<ObservedTree> {
        let outputs = outputs.iter().filter_map(|pipe| pipe.try_clone_to_owned().ok()).collect();
        // After the process has exited, only root could open it.
        let root_counters = File::open(format!("/proc/{pid}/io")).ok();
        let state = Mutex::new(TreeState { outputs, ..TreeState::default() });
        let tree = Arc::new(ObservedTree { pid, is_sandboxed, root_counters, state });
        lock(&self.0).push(tree.clone());
        tree
    }

    /// Each observed tree is a session.
    pub fn list_sessions(&self) -> Vec<Pid> {
        lock(&self.0).iter().map(|tree| tree.pid).collect()
    }

    pub fn sample(&self) -> Usage {
        let mut total = Usage::default();
        for tree in lock(&self.0).iter() {
            let usage = tree.sample();
            total.is_active |= usage.is_active;
            total.written_bytes += usage.written_bytes;
            total.is_unavailable |= usage.is_unavailable;
        }
        total
    }
}

pub(super) struct ObservedTree {
    pid: Pid,
    is_sandboxed: bool,
    root_counters: Option<File>,
    state: Mutex<TreeState>,
}

#[derive(Default)]
struct TreeState {
    outputs: Vec<OwnedFd>,
    consumed_output_bytes: u64,
    /// Set once the root has exited.
    final_counters: Option<Counters>,
    final_output_bytes: u64,
    previous_counters: Counters,
    previous_net_bytes: u64,
    reported_net_bytes: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counters {
    read_bytes: u64,
    written_bytes: u64,
    cpu_nanoseconds: u64,
    process_count: u64,
}

impl Counters {
    fn add_process(&mut self, pid: Pid, io_counters: &File) -> Option<()> {
        let mut buffer = [0; 256];
        let length = io_counters.read_at(&mut buffer, 0).ok()?;
        // The file starts with `rchar: N` and `wchar: N`.
        let mut values = str::from_utf8(&buffer[..length]).ok()?.split_whitespace().skip(1).step_by(2);
        self.read_bytes += values.next()?.parse::<u64>().ok()?;
        self.written_bytes += values.next()?.parse::<u64>().ok()?;
        self.cpu_nanoseconds += read_cpu_nanoseconds(pid);
        self.process_count += 1;
        Some(())
    }
}

impl ObservedTree {
    /// Runs `read` on one of the output pipes, and counts its bytes before the next sample can miss them.
    pub(super) fn count_output(&self, read: impl FnOnce() -> io::Result<usize>) -> io::Result<usize> {
        let mut state = lock(&self.state);
        let length = read()?;
        state.consumed_output_bytes += length as u64;
        Ok(length)
    }

    /// Reads the last counters. Call it after the root has exited and before it is reaped.
    pub(super) fn record_exit(&self) {
        let mut state = lock(&self.state);
        let mut counters = Counters::default();
        let is_read = self.root_counters.as_ref().and_then(|file| counters.add_process(self.pid, file)).is_some();
        let counters = if is_read && !self.is_sandboxed { counters } else { state.previous_counters };
        // Exiting is activity, so `process_count` must differ from that of every earlier sample.
        state.final_counters = Some(Counters { process_count: 0, ..counters });
        // What a surviving child prints from here on is in no counter.
        let outputs = std::mem::take(&mut state.outputs);
        state.final_output_bytes = state.consumed_output_bytes + count_unread_bytes(&outputs);
    }

    /// Replaces the last counter with `written_bytes`, as reported from inside a PID namespace, and subtracts the
    /// `report_length` bytes that the shell wrote on triptych's behalf.
    pub(super) fn correct_exit(&self, written_bytes: Option<u64>, report_length: u64) {
        if let Some(counters) = &mut lock(&self.state).final_counters {
            counters.written_bytes = written_bytes.unwrap_or(counters.written_bytes.saturating_sub(report_length));
        }
    }

    fn sample(&self) -> Usage {
        let mut state = lock(&self.state);
        let read = || match self.read_counters()? {
            first if first == state.previous_counters => Some(first),
            // A child that is reaped during one pass is in neither its own counters nor its parent's.
            first => [first].into_iter().chain(self.read_counters()).max_by_key(|counters| counters.written_bytes),
        };
        let Some(counters) = self.root_counters.as_ref().and(state.final_counters.or_else(read)) else {
            return Usage { is_unavailable: true, ..Usage::default() };
        };
        // The output is measured after the counters, and a parent before its children, so a race can only lower the
        // result. A later sample then makes up for it.
        let output_bytes = match state.final_counters {
            Some(_) => state.final_output_bytes,
            None => state.consumed_output_bytes + count_unread_bytes(&state.outputs),
        };
        let net_bytes = counters.written_bytes.saturating_sub(output_bytes);
        let written_bytes = net_bytes.saturating_sub(state.reported_net_bytes);
        // A lower value that persists is no race: an orphan has taken its counters out of the tree.
        if written_bytes > 0 || net_bytes == state.previous_net_bytes {
            state.reported_net_bytes = net_bytes;
        }
        state.previous_net_bytes = net_bytes;
        let is_active = std::mem::replace(&mut state.previous_counters, counters) != counters;
        Usage { is_active, written_bytes, is_unavailable: false }
    }

    fn read_counters(&self) -> Option<Counters> {
        let mut counters = Counters::default();
        counters.add_process(self.pid, self.root_counters.as_ref()?)?;
        let mut pending = list_children(self.pid)?;
        if self.is_sandboxed {
            counters.written_bytes = 0;
            pending = pending.into_iter().filter_map(list_children).flatten().collect();
        }
        while let Some(pid) = pending.pop() {
            // It may have exited, or run as another user. Its parent gets its counters by reaping it.
            if let Ok(file) = File::open(format!("/proc/{pid}/io")) {
                counters.add_process(pid, &file);
            }
            pending.extend(list_children(pid).into_iter().flatten());
        }
        Some(counters)
    }
}

fn count_unread_bytes(pipes: &[OwnedFd]) -> u64 {
    pipes.iter().filter_map(|pipe| rustix::io::ioctl_fionread(pipe.as_fd()).ok()).sum()
}

/// `None` if the kernel does not list children.
fn list_children(pid: Pid) -> Option<Vec<Pid>> {
    let mut children = None;
    for thread in std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten() {
        if let Ok(list) = std::fs::read_to_string(thread.path().join("children")) {
            let pids = list.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?));
            children.get_or_insert_with(Vec::new).extend(pids);
        }
    }
    children
}

/// Of all its threads. `/proc/PID/stat` counts in ticks of 10 ms, which would miss a single `unlink`.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "no safe wrapper reads another process's CPU clock")]
fn read_cpu_nanoseconds(pid: Pid) -> u64 {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both functions only write through the pointers, which refer to live local variables.
    unsafe {
        if libc::clock_getcpuclockid(pid.as_raw_pid(), &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(not(target_os = "linux"))]
fn read_cpu_nanoseconds(_: Pid) -> u64 {
    0
}
