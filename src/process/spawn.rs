//! Starting a program in a session of its own, and waiting for it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};

use super::activity::ObservedTree;
use super::confine::Restrict;
use super::family;

/// `streams` become its stdin, stdout and stderr. The `inherited` keep their numbers.
pub(super) fn start<const N: usize>(
    mut command: Command,
    streams: [OwnedFd; 3],
    inherited: [OwnedFd; N],
    restrict: Option<Restrict>,
) -> io::Result<Pid> {
    #[cfg(target_os = "linux")]
    if restrict.is_none()
        && let Some(started) = super::unforked::start(&command, &streams, &inherited)
    {
        return started;
    }
    let [stdin, stdout, stderr] = streams;
    detach(command.stdin(stdin).stdout(stdout).stderr(stderr), inherited, restrict);
    family::pid(Some(command.spawn()?.id()))
}

/// Its code as a shell reports it. The child is reaped even if this is dropped, but only after `observed` has
/// read its last counters.
pub(super) fn exit_code(child: Pid, observed: Option<Arc<ObservedTree>>) -> impl Future<Output = io::Result<i32>> {
    let waiting = tokio::task::spawn_blocking(move || {
        if let Some(observed) = observed {
            retry_on_intr(|| waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT))?;
            observed.record_exit();
        }
        retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))
    });
    async {
        let (_, status) = waiting.await??.ok_or(io::ErrorKind::NotFound)?;
        Ok(status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or_default()))
    }
}

/// Gives the child a session of its own, which has no terminal, lets it inherit these descriptors, and restricts it.
#[expect(unsafe_code, reason = "the standard library has no safe way to do any of these")]
pub(super) fn detach<const N: usize>(command: &mut Command, inherited: [OwnedFd; N], mut restrict: Option<Restrict>) {
    let prepare = move || {
        rustix::process::setsid()?;
        inherited.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::empty()))?;
        restrict.as_mut().map_or(Ok(()), |restrict| restrict())
    };
    // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}
