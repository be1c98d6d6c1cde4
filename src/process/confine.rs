//! Confinement: Landlock and seccomp for read-only commands, and bubblewrap for `sandbox` mode and rehearsals.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use super::{Stage, kernel};

const INSTALL: &str = "install bubblewrap (the bwrap program)";
/// Without its capabilities, root inside cannot mount anything writable again.
const ISOLATION: [&str; 13] = [
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
    "--unshare-net",
    "--unshare-pid",
    "--unshare-ipc",
    "--unshare-uts",
    "--cap-drop",
    "ALL",
];

/// Every path is real. Each kind may write in its `temp`, and none has a network.
pub enum Confine {
    ReadOnly {
        temp: PathBuf,
    },
    /// The `visible` paths are readable although they are below a `hidden` directory.
    Sandbox {
        temp: PathBuf,
        writable: Vec<PathBuf>,
        read_only: Vec<PathBuf>,
        hidden: Vec<PathBuf>,
        visible: Vec<PathBuf>,
    },
    Rehearsal(Arc<Stage>),
}

/// Runs in the child, between fork and exec.
pub(super) type Restrict = Box<dyn FnMut() -> io::Result<()> + Send + Sync>;

pub fn confines_readers() -> bool {
    kernel::has_landlock()
}

static BWRAP: OnceLock<Result<PathBuf, String>> = OnceLock::new();

/// Why the sandbox cannot start. The first call finds bubblewrap and tries it.
pub fn sandbox_problem(workspace: &Path) -> Option<String> {
    BWRAP.get_or_init(|| probe(workspace)).clone().err()
}

fn probe(workspace: &Path) -> Result<PathBuf, String> {
    if !cfg!(target_os = "linux") {
        return Err("the sandbox needs Linux with bubblewrap".into());
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    // A sandboxed command could plant its own bwrap in the workspace.
    let candidates = std::env::split_paths(&path)
        .filter(|dir| dir.is_absolute())
        .filter_map(|dir| dir.join("bwrap").canonicalize().ok());
    let bwrap = candidates.into_iter().find(|bwrap| !bwrap.starts_with(workspace));
    let bwrap = bwrap.ok_or_else(|| format!("the sandbox cannot start: {INSTALL}"))?;
    let failure = |why| format!("the sandbox cannot start ({why}): {INSTALL} and allow it user namespaces");
    trial(&bwrap, &[]).map(|()| bwrap).map_err(failure)
}

fn trial(bwrap: &Path, mounts: &[OsString]) -> Result<(), String> {
    let mut trial = std::process::Command::new(bwrap);
    trial.args(ISOLATION).args(mounts).args(["--", "/bin/sh", "-c", ":"]).stdin(Stdio::null());
    super::remove_api_keys(&mut trial);
    match kernel::sandbox().and_then(|_| trial.output()) {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

fn bwrap() -> io::Result<&'static Path> {
    BWRAP.get().and_then(|found| found.as_deref().ok()).ok_or_else(|| io::Error::other("the sandbox is not available"))
}

pub(super) fn try_with(mounts: &[OsString]) -> Result<(), String> {
    trial(bwrap().map_err(|error| error.to_string())?, mounts)
}

impl Confine {
    pub(super) fn temp(&self) -> &Path {
        match self {
            Self::ReadOnly { temp } | Self::Sandbox { temp, .. } => temp,
            Self::Rehearsal(stage) => &stage.temp,
        }
    }

    /// The words to put before the command, and what to do to its process.
    pub(super) fn prepare(&self, dir: &Path) -> io::Result<(Vec<OsString>, Restrict)> {
        let (overlays, writable, read_only, hidden) = match self {
            Self::ReadOnly { temp } => return Ok((Vec::new(), kernel::read_only(temp)?)),
            Self::Sandbox { writable, read_only, hidden, .. } => (Vec::new(), &writable[..], &read_only[..], hidden),
            // Nothing that it starts may outlive the overlay.
            Self::Rehearsal(stage) => {
                ([stage.mounts(""), vec!["--die-with-parent".into()]].concat(), &[][..], &[][..], &stage.hidden)
            }
        };
        let mut words: Vec<OsString> =
            std::iter::once(bwrap()?.into()).chain(ISOLATION.map(Into::into)).chain(overlays).collect();
        // A later mount covers an earlier one.
        for (option, paths) in
            [("--bind-try", writable), ("--bind", &[self.temp().to_owned()][..]), ("--ro-bind-try", read_only)]
        {
            words.extend(paths.iter().flat_map(|path| [option.into(), path.into(), path.into()]));
        }
        words.extend(self.build_hiding_mounts(hidden)?);
        words.extend(["--chdir".into(), dir.into(), "--".into()]);
        Ok((words, kernel::sandbox()?))
    }

    fn build_hiding_mounts(&self, hidden: &[PathBuf]) -> io::Result<Vec<OsString>> {
        // Opening it fails with EACCES, even for root without capabilities. Commands cannot change it outside `temp`.
        let placeholder = self.temp().with_file_name("hidden-file");
        if let Err(error) = std::fs::File::options().write(true).create_new(true).mode(0o000).open(&placeholder)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        let writable = if let Self::Sandbox { writable, .. } = self { &writable[..] } else { &[] };
        let visible = if let Self::Sandbox { visible, .. } = self { &visible[..] } else { &[] };
        let mut words = Vec::new();
        for path in hidden {
            if path.is_dir() {
                // A copy of the workspace must fail here, instead of containing an empty directory.
                if writable.iter().any(|root| path.starts_with(root)) {
                    let has_visible_entry = visible.iter().any(|inner| inner.starts_with(path));
                    words.extend(["--perms".into(), if has_visible_entry { "0111" } else { "0000" }.into()]);
                }
                words.extend(["--tmpfs".into(), path.into()]);
                for inner in visible.iter().filter(|inner| inner.starts_with(path)) {
                    words.extend(["--ro-bind-try".into(), inner.into(), inner.into()]);
                }
                words.extend(["--remount-ro".into(), path.into()]);
            } else if path.exists() {
                words.extend(["--ro-bind".into(), placeholder.clone().into(), path.into()]);
            }
        }
        Ok(words)
    }

    /// Whether a command's output reads as if this confinement had refused it something. The kernel does not say.
    pub fn may_have_stopped(&self, output: &str) -> bool {
        let output = output.to_lowercase();
        let anywhere = ["operation not permitted", "permission denied", "eperm", "eacces"];
        let in_sandbox = [
            "read-only file system",
            "erofs",
            "could not write",
            "unable to write",
            "unable to create",
            "resource busy",
            "network is unreachable",
            "enetunreach",
            "could not resolve",
            "couldn't resolve",
            "name resolution",
            "eai_again",
            "enotfound",
            "connection refused",
            "econnrefused",
            "couldn't connect",
            "failed to connect",
            "dial tcp",
        ];
        let signs = anywhere.iter().chain(if matches!(self, Self::ReadOnly { .. }) { &[] } else { &in_sandbox[..] });
        signs.into_iter().any(|sign| output.contains(sign))
    }
}
