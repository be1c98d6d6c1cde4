//! How many bytes the user's other processes have written, which shows whether one of them can have saved a file.

use std::collections::HashMap;

use rustix::process::Pid;

/// The inode of the PID namespace from which every process is visible.
const INITIAL_PID_NAMESPACE: &str = "pid:[4026531836]";
const KERNEL_THREAD_FLAG: u64 = 0x0020_0000;

/// What one process has written since the previous sample.
pub struct OtherWrite {
    pub program: String,
    pub bytes: u64,
    /// Whether some of them went to a disk, and not only to a terminal or a pipe.
    pub has_reached_disk: bool,
}

struct Process {
    program: String,
    written_bytes: u64,
    disk_bytes: u64,
}

#[derive(Default)]
pub struct OtherWriters {
    /// `None` for a process that is this program's, or is no user's program.
    processes: HashMap<i32, Option<Process>>,
}

/// False in a container, where the user's editor may run on the host.
pub fn are_all_processes_visible() -> bool {
    std::fs::read_link("/proc/self/ns/pid").is_ok_and(|namespace| namespace.as_os_str() == INITIAL_PID_NAMESPACE)
}

impl OtherWriters {
    /// Leaves out this process and the members of `own_sessions`. The first call only sets the starting point.
    pub fn sample(&mut self, own_sessions: &[Pid]) -> Option<Vec<OtherWrite>> {
        let mut previous = std::mem::take(&mut self.processes);
        let is_first = previous.is_empty();
        let mut writes = Vec::new();
        for entry in std::fs::read_dir("/proc").ok()?.flatten() {
            let Some(pid) = entry.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
            let mut process = previous.remove(&pid).unwrap_or_else(|| identify(pid, own_sessions));
            // An exited process passes its counters to its parent, and another user's cannot be read.
            if let Some(process) = &mut process
                && let Some((written_bytes, disk_bytes)) = read_counters(pid)
            {
                let bytes = written_bytes.saturating_sub(std::mem::replace(&mut process.written_bytes, written_bytes));
                let has_reached_disk = disk_bytes > std::mem::replace(&mut process.disk_bytes, disk_bytes);
                if bytes > 0 {
                    writes.push(OtherWrite { program: process.program.clone(), bytes, has_reached_disk });
                }
            }
            self.processes.insert(pid, process);
        }
        (!is_first).then_some(writes)
    }
}

fn identify(pid: i32, own_sessions: &[Pid]) -> Option<Process> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (program, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    // After the name: state, parent, group, session, terminal, its group, flags.
    let fields: Vec<_> = rest.split_whitespace().take(7).collect();
    let session: i32 = fields.get(3)?.parse().ok()?;
    let flags: u64 = fields.get(6)?.parse().ok()?;
    let is_own =
        pid.cast_unsigned() == std::process::id() || own_sessions.iter().any(|own| own.as_raw_pid() == session);
    (!is_own && flags & KERNEL_THREAD_FLAG == 0).then(|| Process {
        program: program.into(),
        written_bytes: 0,
        disk_bytes: 0,
    })
}

/// `wchar` and `write_bytes`.
fn read_counters(pid: i32) -> Option<(u64, u64)> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    let get_field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    get_field("wchar:").zip(get_field("write_bytes:"))
}
