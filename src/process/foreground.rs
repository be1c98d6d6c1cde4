//! Runs a short program synchronously, in this process's session and with its environment.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};

#[derive(Debug, thiserror::Error)]
#[error("command not found")]
pub struct ProgramNotFound;

fn describe_start_error(error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::NotFound { ProgramNotFound.into() } else { error.into() }
}

/// Returns only if `program` cannot be executed.
pub fn replace_process(program: &OsStr, arguments: &[OsString]) -> anyhow::Error {
    describe_start_error(Command::new(program).args(arguments).exec())
}

/// The standard output of `program`, whatever its exit code.
pub fn capture_output(program: &OsStr, arguments: &[OsString]) -> Result<Vec<u8>> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stderr(Stdio::null());
    Ok(command.output().map_err(describe_start_error)?.stdout)
}

/// Passes the standard output of `program` to `consume`. Returns the exit code as a shell reports it.
pub fn stream_output(
    program: &OsStr,
    arguments: &[OsString],
    consume: impl FnOnce(&mut dyn Read) -> io::Result<()>,
) -> Result<u8> {
    let mut child =
        Command::new(program).args(arguments).stdout(Stdio::piped()).spawn().map_err(describe_start_error)?;
    // Dropping the pipe gives the child SIGPIPE if `consume` stops early.
    let consumed = consume(&mut child.stdout.take().context("the output pipe is missing")?);
    let status = child.wait()?;
    match consumed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(u8::try_from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))?),
    }
}

/// Git's configuration in `directory`, as repeated `ORIGIN NUL KEY LF VALUE NUL`. Empty if git cannot run.
pub fn list_git_config(directory: &Path) -> Vec<u8> {
    let mut command = Command::new("git");
    command.args(["config", "--list", "--null", "--show-origin"]).current_dir(directory);
    super::remove_api_keys(&mut command);
    command.stdin(Stdio::null()).stderr(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default()
}
