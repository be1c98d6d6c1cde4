//! The version of a bash executable, queried once on first use.

use std::collections::BTreeMap;
use std::fmt;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use crate::lock::lock;

static VERSIONS: Mutex<BTreeMap<String, Option<BashVersion>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy, Debug)]
pub struct BashVersion {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for BashVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Returns None if `program` is another shell, such as dash, or cannot start.
pub fn query_bash_version(program: &str) -> Option<BashVersion> {
    if let Some(version) = lock(&VERSIONS).get(program) {
        return *version;
    }
    let mut command = Command::new(program);
    command.arg("--version").env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let output = command.stdin(Stdio::null()).output().ok()?;
    let version = parse_version(&String::from_utf8_lossy(&output.stdout));
    lock(&VERSIONS).insert(program.into(), version);
    version
}

/// Parses `GNU bash, version 3.2.57(1)-release`.
fn parse_version(output: &str) -> Option<BashVersion> {
    let mut numbers = output.split_once("bash, version ")?.1.split('.');
    Some(BashVersion { major: numbers.next()?.parse().ok()?, minor: numbers.next()?.parse().ok()? })
}
