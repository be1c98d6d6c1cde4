//! The files from which git takes settings or runs programs, wherever its configuration puts them.
//!
//! Writing one would let a later git command, even a read-only one, run code without approval.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::wildcard::Wildcard;
use crate::lock::lock;
use crate::{paths, process};

/// The settings whose value is a command line, in lower case.
const COMMAND_SETTINGS: [&str; 17] = [
    "core.fsmonitor",
    "core.askpass",
    "core.sshcommand",
    "core.gitproxy",
    "core.alternaterefscommand",
    "credential.*helper",
    "diff.external",
    "diff.*.command",
    "diff.*.textconv",
    "filter.*.clean",
    "filter.*.smudge",
    "filter.*.process",
    "gpg.*program",
    "gpg.ssh.defaultkeycommand",
    "hook.*.command",
    "merge.*.driver",
    "remote.*.uploadpack",
];

struct CachedPaths {
    /// Each file that the result depends on, with its inode and change time.
    inputs: Vec<(PathBuf, Option<[i64; 3]>)>,
    paths: Arc<[PathBuf]>,
}

static CACHE: Mutex<BTreeMap<PathBuf, CachedPaths>> = Mutex::new(BTreeMap::new());

/// The resolved files and directories that configure git, or that it runs, in the repository at `root`.
pub fn list_git_program_paths(root: &Path, home: &Path) -> Arc<[PathBuf]> {
    if let Some(cached) = lock(&CACHE).get(root)
        && cached.inputs.iter().all(|(path, stamp)| read_stamp(path) == *stamp)
    {
        return cached.paths.clone();
    }
    let mut config_files = vec![root.join(".git/config"), home.join(".gitconfig"), home.join(".config/git/config")];
    let mut hook_directories = vec![root.join(".git/hooks")];
    let mut programs = Vec::new();
    let listing = process::list_git_config(root);
    let mut fields = listing.split(|byte| *byte == 0);
    while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
        let origin = origin.strip_prefix(b"file:").map(|file| root.join(OsStr::from_bytes(file)));
        let setting = String::from_utf8_lossy(setting);
        let (key, value) = setting.split_once('\n').unwrap_or((&setting, ""));
        let key = key.to_lowercase();
        if key == "core.hookspath" {
            hook_directories.push(paths::absolute(value, root, home));
        } else if key.starts_with("include") && key.ends_with(".path") {
            let directory = origin.as_deref().and_then(Path::parent).unwrap_or(root);
            config_files.push(paths::absolute(value, directory, home));
        } else if COMMAND_SETTINGS.iter().any(|pattern| Wildcard::new(pattern).matches(&key)) {
            programs.extend(list_command_files(value, root, home));
        }
        if let Some(origin) = origin.filter(|origin| !config_files.contains(origin)) {
            config_files.push(origin);
        }
    }
    for directory in &hook_directories {
        // A hook is often a link to a script in the working tree.
        programs.extend(crate::store::entries(directory).map(|entry| entry.path()).filter(|hook| hook.is_symlink()));
    }

    let inputs = [config_files, hook_directories].concat();
    let resolved = inputs.iter().chain(&programs).map(|path| paths::resolve(path));
    let paths: Arc<[PathBuf]> = resolved.filter(|path| !root.starts_with(path) && path != "/dev/null").collect();
    let inputs = inputs.into_iter().map(|path| (read_stamp(&path), path)).map(|(stamp, path)| (path, stamp)).collect();
    lock(&CACHE).insert(root.into(), CachedPaths { inputs, paths: paths.clone() });
    paths
}

fn read_stamp(path: &Path) -> Option<[i64; 3]> {
    path.metadata().ok().map(|metadata| [metadata.ino().cast_signed(), metadata.ctime(), metadata.ctime_nsec()])
}

/// The words of `command` that name a file: those with a slash, and existing scripts such as in `sh clean.sh`.
fn list_command_files(command: &str, root: &Path, home: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for word in shlex::Shlex::new(command.trim_start_matches('!')) {
        let path = paths::absolute(&word, root, home);
        if path.is_file() || (word.contains('/') && !path.is_dir()) {
            files.push(path);
        }
    }
    files
}
