//! A small shell that ends the running commands and MCP servers if this program dies with no chance to clean up, as
//! under SIGKILL. It starts before the first of them, and sleeps until this program ends.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::Mutex;

use rustix::process::Pid;

use super::spawn;
use crate::lock::lock;

/// Standard input ends only when this program does. The first line of the file on standard output lists the session
/// ids. `/proc` finds the members of a session that have left its process group, as `timeout` does.
const SCRIPT: &str = r#"
read -r _
read -r sessions <&1
[ -n "$sessions" ] || exit
end_sessions() {
  signal=$1
  for session in $sessions; do kill -s "$signal" -- "-$session"; done
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" || continue
    set -- ${line##*) }
    case " $sessions " in *" $4 "*) kill -s "$signal" "${line%% *}" ;; esac
  done
}
end_sessions TERM
sleep 1
end_sessions KILL
"#;

struct Watchdog {
    _input: PipeWriter,
    session_list: File,
    sessions: Vec<Pid>,
}

static WATCHDOG: Mutex<Option<Watchdog>> = Mutex::new(None);

/// While it lives, the watchdog would end its session.
pub(super) struct WatchedSession(Pid);

/// Starts the watchdog unless it is running. Call it before spawning, so that no session is ever unwatched for long.
pub(super) fn ensure_started() {
    let mut watchdog = lock(&WATCHDOG);
    if watchdog.is_none() {
        *watchdog = start().inspect_err(|error| tracing::warn!(%error, "cannot start the watchdog")).ok();
    }
}

fn start() -> io::Result<Watchdog> {
    let (input_reader, input) = io::pipe()?;
    let session_list = tempfile::tempfile()?;
    let mut shell = Command::new("/usr/bin/env");
    shell.args(["-i", "PATH=/usr/bin:/bin", "/bin/sh", "-c", SCRIPT]).current_dir("/");
    let null = File::options().write(true).open("/dev/null")?;
    spawn::start(shell, [input_reader.into(), session_list.try_clone()?.into(), null.into()], [], None)?;
    Ok(Watchdog { _input: input, session_list, sessions: Vec::new() })
}

fn update_sessions(update: impl FnOnce(&mut Vec<Pid>)) {
    if let Some(watchdog) = &mut *lock(&WATCHDOG) {
        update(&mut watchdog.sessions);
        let ids: Vec<_> = watchdog.sessions.iter().map(Pid::to_string).collect();
        // A positional write leaves the offset, which the shell shares, at the start.
        let _ = watchdog.session_list.write_all_at(format!("{}\n", ids.join(" ")).as_bytes(), 0);
    }
}

impl WatchedSession {
    pub(super) fn new(leader: Pid) -> Self {
        update_sessions(|sessions| sessions.push(leader));
        Self(leader)
    }
}

impl Drop for WatchedSession {
    fn drop(&mut self) {
        update_sessions(|sessions| sessions.retain(|session| *session != self.0));
    }
}
