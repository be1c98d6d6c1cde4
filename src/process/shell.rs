//! Running one command in a fresh `bash -c`, with no terminal and no input.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::Pid;
use tokio::net::unix::pipe::Receiver;
use tokio_util::sync::CancellationToken;

use super::activity::ObservedTree;
use super::confine::Confine;
use super::family::{self, Children, MARK_VARIABLE};
use super::spawn;
use super::watchdog::{self, WatchedSession};

/// Nobody can answer a pager, an editor or a password prompt, so none may start.
const UNATTENDED: [(&str, &str); 7] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    // Otherwise `git status` rewrites the index, and races with the person's own git.
    ("GIT_OPTIONAL_LOCKS", "0"),
];
/// `GPG_TTY` leads a passphrase prompt to the screen. The others move a `cd` to where no verdict expects it.
const WITHHELD: [&str; 3] = ["GPG_TTY", "CDPATH", "OLDPWD"];
/// Scripts pick low numbers for their own descriptors.
const FIRST_PRIVATE_FD: RawFd = 100;
const PIPE_BYTES: usize = 1 << 20;
/// The sandbox's init process is never reaped by bubblewrap, so its counters are lost unless the shell reports them.
const REPORT_WRITTEN_BYTES: &str =
    r#"{ builtin read -r _; IFS=" " builtin read -r _ _written; } </proc/$$/io || :; builtin echo "${_written-}";"#;

pub struct Shell<'a> {
    pub command: &'a str,
    pub dir: &'a Path,
    pub timeout: Duration,
    /// `$0` and the arguments after it.
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Shell code to run first.
    pub env_file: Option<&'a Path>,
    pub stdin: Option<File>,
    pub separate_errors: bool,
    pub confine: Option<&'a Confine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// With stderr in it, unless `separate_errors` is set.
    Output,
    Errors,
}

struct Pipes {
    output: Receiver,
    errors: Option<Receiver>,
    /// The shell writes its last directory here.
    last_dir: Receiver,
    prelude: Option<HeldPrelude>,
}

/// bash reads its prelude to the end before it runs the command, so holding back the end keeps it waiting until it is
/// watched. What it has by then is the command `exit`, which runs if this program dies first.
struct HeldPrelude {
    pipe: io::PipeWriter,
    code: String,
}

impl HeldPrelude {
    fn new(mut pipe: io::PipeWriter, code: String) -> io::Result<Self> {
        pipe.write_all(b"exit")?;
        Ok(Self { pipe, code })
    }

    fn release(mut self) {
        // This turns `exit` into the start of an assignment.
        let _ = self.pipe.write_all(format!("_unwatched=; unset exit_unwatched\n{}", self.code).as_bytes());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// As a shell reports it: 128 plus the signal for a process that was killed.
    Exited(i32),
    TimedOut,
    Cancelled,
}

pub struct Finished {
    pub end: End,
    /// Where the shell was when it exited.
    pub dir: Option<PathBuf>,
}

impl<'a> Shell<'a> {
    pub fn new(command: &'a str, dir: &'a Path, timeout: Duration) -> Self {
        let (args, env) = Default::default();
        Self { command, dir, timeout, args, env, env_file: None, stdin: None, separate_errors: false, confine: None }
    }

    /// Waits for the shell and not for its pipes, which a background child may hold for ever.
    pub async fn run(
        mut self,
        children: &Children,
        cancel: &CancellationToken,
        mut sink: impl FnMut(Stream, &[u8]),
    ) -> io::Result<Finished> {
        let mark = children.next_mark();
        watchdog::ensure_started();
        let (pid, Pipes { output, mut errors, last_dir, prelude }) = self.spawn(&mark)?;
        let watched = WatchedSession::new(pid);
        // A command that cannot write to the workspace may run beside the one that is being recorded.
        let observer = children.get_observer().filter(|_| self.confine.is_none() || self.is_sandboxed());
        let observed = observer.map(|activity| {
            let outputs: Vec<_> = [&output].into_iter().chain(&errors).map(AsFd::as_fd).collect();
            activity.observe(pid, &outputs, self.is_sandboxed())
        });
        if let Some(prelude) = prelude {
            prelude.release();
        }
        let mut exit_code = std::pin::pin!(spawn::exit_code(pid, observed.clone()));
        let observed = observed.as_deref();
        children.started(pid);

        let mut buffer = vec![0; 16 << 10];
        let (mut open, mut error_buffer) = (true, [0; 4096]);
        let mut deadline = std::pin::pin!(tokio::time::sleep(self.timeout));
        let end = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break End::Cancelled,
                () = &mut deadline => break End::TimedOut,
                code = &mut exit_code => break End::Exited(code?),
                Some(read) = async { read_output(errors.as_ref()?, &mut error_buffer, observed).await.ok() } => {
                    sink(Stream::Errors, &error_buffer[..read]);
                    errors.take_if(|_| read == 0);
                }
                read = read_output(&output, &mut buffer, observed), if open => {
                    let read = read.unwrap_or_default();
                    open = read > 0;
                    sink(Stream::Output, &buffer[..read]);
                    if read == buffer.len() && read < PIPE_BYTES {
                        widen(&output, &mut buffer);
                    }
                    tokio::task::yield_now().await;
                }
            }
        };
        if !matches!(end, End::Exited(_)) {
            tokio::task::spawn_blocking(move || family::end(&[pid], &mark)).await?;
            exit_code.await?;
        }
        children.exited(pid);
        drop(watched);

        for (stream, mut pipe) in
            [(Stream::Output, output)].into_iter().chain(errors.map(|pipe| (Stream::Errors, pipe)))
        {
            if !drain(&pipe, &mut buffer, |bytes| sink(stream, bytes)) {
                // A background child still holds the pipe. It must neither block on it nor die of SIGPIPE.
                tokio::spawn(async move { tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await });
            }
        }
        let mut report = Vec::new();
        drain(&last_dir, &mut buffer, |bytes| report.extend_from_slice(bytes));
        let counter_length = memchr::memchr(b'\n', &report).filter(|_| self.is_sandboxed()).map_or(0, |end| end + 1);
        let (written_bytes, dir) = report.split_at(counter_length);
        if let Some(observed) = observed {
            observed.correct_exit(String::from_utf8_lossy(written_bytes).trim().parse().ok(), report.len() as u64);
        }
        let dir = dir.strip_suffix(b"\n").map(|dir| PathBuf::from(OsStr::from_bytes(dir)));
        Ok(Finished { end, dir: dir.filter(|_| matches!(end, End::Exited(_))) })
    }

    fn is_sandboxed(&self) -> bool {
        matches!(self.confine, Some(Confine::Sandbox { .. }))
    }

    fn spawn(&mut self, mark: &str) -> io::Result<(Pid, Pipes)> {
        let (output, output_end) = io::pipe()?;
        let (errors, errors_end) = self.separate_errors.then(io::pipe).transpose()?.unzip();
        let (last_dir, last_dir_end) = io::pipe()?;
        let (prelude, prelude_end) = io::pipe()?;
        let last_dir_end = fcntl_dupfd_cloexec(last_dir_end, FIRST_PRIVATE_FD)?;
        let prelude = fcntl_dupfd_cloexec(prelude, FIRST_PRIVATE_FD)?;
        let (prelude_fd, last_dir_fd) = (prelude.as_raw_fd(), last_dir_end.as_raw_fd());
        let report = if self.is_sandboxed() { REPORT_WRITTEN_BYTES } else { "" };
        // bash reads this through BASH_ENV, so the command itself reaches it unchanged.
        let mut code = format!(
            "exec {prelude_fd}<&-; unset BASH_ENV; trap '{{ {{ {report} builtin pwd -P; }} >&{last_dir_fd} || :; }} 2>/dev/null' EXIT\n"
        );
        if self.env_file.is_some() {
            code += ". \"$TRIPTYCH_ENV_FILE\"\n";
        }
        let mut held_prelude = Some(HeldPrelude::new(prelude_end, code)?);
        // bash 3, as on macOS, reads only what is in the pipe when it starts.
        if let Some(prelude) = held_prelude.take_if(|_| !cfg!(target_os = "linux")) {
            prelude.release();
        }

        let (wrapper, restrict) = self.confine.map(|confine| confine.prepare(self.dir)).transpose()?.unzip();
        // Without `--norc`, a bash that believes sshd started it reads ~/.bashrc instead of BASH_ENV.
        let bash = ["bash", "--norc", "-c", "--", self.command];
        let words: Vec<OsString> = wrapper.into_iter().flatten().chain(bash.map(Into::into)).collect();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(&self.args).current_dir(self.dir);
        command.envs(UNATTENDED).envs(std::mem::take(&mut self.env));
        for name in super::key_variables().into_iter().chain(WITHHELD.map(Into::into)) {
            command.env_remove(name);
        }
        command.env(MARK_VARIABLE, mark).env("PWD", self.dir).env("BASH_ENV", format!("/dev/fd/{prelude_fd}"));
        command
            .envs(self.env_file.map(|file| ("TRIPTYCH_ENV_FILE", file)))
            .envs(self.confine.map(|confine| ("TMPDIR", confine.temp())));
        let stdin = self.stdin.take().map_or_else(|| File::open("/dev/null"), Ok)?;
        let errors_end = errors_end.map_or_else(|| output_end.try_clone(), Ok)?;
        let streams = [stdin.into(), output_end.into(), errors_end.into()];
        let receiver = |pipe: io::PipeReader| Receiver::from_owned_fd(pipe.into());
        let pipes = Pipes {
            output: receiver(output)?,
            errors: errors.map(receiver).transpose()?,
            last_dir: receiver(last_dir)?,
            prelude: held_prelude,
        };
        Ok((spawn::start(command, streams, [prelude, last_dir_end], restrict)?, pipes))
    }
}

async fn read_output(pipe: &Receiver, buffer: &mut [u8], observed: Option<&ObservedTree>) -> io::Result<usize> {
    loop {
        pipe.readable().await?;
        let result = match observed {
            Some(observed) => observed.count_output(|| pipe.try_read(buffer)),
            None => pipe.try_read(buffer),
        };
        if !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            return result;
        }
    }
}

/// A flood goes faster in large pieces. Pipe memory is rationed per user, so only a flood gets it.
fn widen(pipe: &Receiver, buffer: &mut Vec<u8>) {
    buffer.resize(PIPE_BYTES, 0);
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, PIPE_BYTES);
    #[cfg(not(target_os = "linux"))]
    let _ = pipe;
}

/// Reads what the pipe holds now, and no more than it can hold. Returns whether it has ended.
fn drain(pipe: &Receiver, buffer: &mut [u8], mut sink: impl FnMut(&[u8])) -> bool {
    let mut total = 0;
    while total <= PIPE_BYTES {
        match rustix::io::read(pipe, &mut *buffer) {
            Ok(0) => return true,
            Ok(read) => {
                sink(&buffer[..read]);
                total += read;
            }
            Err(_) => break,
        }
    }
    false
}
