//! Running git's plumbing commands for undo.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

/// A repository's settings must not start a program, and the user's locks must not be contended.
const OPTIONS: [&str; 7] = [
    "--no-optional-locks",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "core.hooksPath=/dev/null",
    "-c",
    "log.showSignature=false",
];
/// Inside a git hook, these name the hook's repository whatever the directory is.
const REPOSITORY_VARIABLES: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// Returns the standard output. The error has git's message.
pub fn run_git(repository: &Path, arguments: &[&str]) -> io::Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(OPTIONS).args(arguments).current_dir(repository).stdin(Stdio::null());
    git.env("GIT_NO_LAZY_FETCH", "1");
    super::remove_api_keys(&mut git);
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    let output = git.output()?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
    }
}
