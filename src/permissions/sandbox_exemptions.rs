//! The listed secret files that the sandbox leaves readable: tracked files, and settings without a credential.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Policy;
use super::place::is_mixed_configuration;
use crate::store::entries;
use crate::{paths, process};

const CREDENTIAL_KEYWORDS: [&str; 7] = ["auth", "token", "pass", "pwd", "secret", "key", "credential"];
/// With more paths than this, the whole index is listed instead.
const MAX_PATHSPECS: usize = 100;

impl Policy {
    /// Removes the exempt files from `hidden` and returns them. A file that a Read rule covers is never exempt.
    pub(super) fn remove_exempt_files(&self, hidden: &mut Vec<PathBuf>) -> Vec<PathBuf> {
        let mut pending: Vec<_> = hidden.extract_if(.., |path| self.is_restricted_only_by_list(path)).collect();
        let tracked_files = self.list_tracked_files(&pending);
        let mut exempt = Vec::new();
        while let Some(path) = pending.pop() {
            // A tracked link can lead to an untracked file.
            let is_tracked = !path.is_symlink()
                && tracked_files.range(path.clone()..).next().is_some_and(|file| file.starts_with(&path));
            if !self.is_restricted_only_by_list(&path) {
                hidden.push(path);
            } else if is_tracked && path.is_dir() {
                pending.extend(entries(&path).map(|entry| entry.path()));
                exempt.push(path);
            } else if is_tracked || (is_mixed_configuration(&path) && !may_contain_credential(&path)) {
                exempt.push(path);
            } else {
                hidden.push(path);
            }
        }
        exempt
    }

    /// The tracked files of the working directories, including at least those at or below `candidates`.
    fn list_tracked_files(&self, candidates: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut tracked_files = BTreeSet::new();
        for root in self.working_dirs().filter(|root| paths::repository(root).is_some()) {
            let pathspecs: Vec<_> =
                candidates.iter().filter_map(|path| path.strip_prefix(root).ok()?.to_str()).collect();
            if pathspecs.is_empty() {
                continue;
            }
            let mut arguments = vec!["--literal-pathspecs", "ls-files", "-z", "--"];
            if pathspecs.len() <= MAX_PATHSPECS {
                arguments.extend(pathspecs);
            }
            let listing = process::run_git(root, &arguments).unwrap_or_default();
            for name in listing.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
                tracked_files.insert(root.join(OsStr::from_bytes(name)));
            }
        }
        tracked_files
    }
}

/// True also if `path` is not a readable text file.
fn may_contain_credential(path: &Path) -> bool {
    if !path.is_file() {
        return true;
    }
    let Ok(content) = std::fs::read_to_string(path) else { return true };
    content.to_lowercase().lines().any(is_credential_line)
}

/// True also for a `line` that is neither a setting, a section header nor a comment.
fn is_credential_line(line: &str) -> bool {
    let line = line.trim();
    if !line.is_empty() && !line.contains('=') && !line.starts_with(['#', ';', '[']) {
        return true;
    }
    let value = line.split_once('=').map_or("", |(_, value)| value.trim().trim_matches('"'));
    let variable_name = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let is_variable = variable_name.is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
    if is_variable || ["true", "false"].contains(&value) {
        return false;
    }
    let has_url_credential = line.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    has_url_credential || CREDENTIAL_KEYWORDS.iter().any(|keyword| line.contains(keyword))
}
