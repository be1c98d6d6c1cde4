//! The walk over a project's files that Glob and Grep share.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::types::Types;
use ignore::{DirEntry, WalkBuilder, WalkState};

use super::{Context, file};
use crate::lock::lock;
use crate::paths;

/// The real path of the file or directory to search.
pub fn root(path: &Path, cx: &Context) -> Result<PathBuf> {
    let root = paths::resolve(path);
    let metadata = root.metadata().map_err(|error| file::missing(&root, &error, cx))?;
    ensure!(metadata.is_dir() || metadata.is_file(), "{} is not a regular file.", cx.show(&root));
    Ok(root)
}

/// Matches paths relative to the root. As in gitignore, a pattern that is not `anchored` matches at any depth.
/// Brackets also match themselves, as in `app/[id]/page.tsx`.
pub fn globs<'a>(patterns: impl IntoIterator<Item = (&'a str, bool)>) -> Result<GlobSet> {
    let mut set = GlobSetBuilder::new();
    for (pattern, anchored) in patterns {
        let pattern = if anchored { pattern.trim_start_matches("./").into() } else { format!("**/{pattern}") };
        let build = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build();
        set.add(build(&pattern)?);
        if let Some(literal) =
            pattern.contains('[').then(|| build(&pattern.replace('[', r"\[").replace(']', r"\]")).ok()).flatten()
        {
            set.add(literal);
        }
    }
    Ok(set.build()?)
}

pub fn walker(root: &Path, workspace: &Path) -> WalkBuilder {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false);
    // In a repository, git's own limits on which ignore files count apply. Outside one, a .gitignore still counts.
    let in_repository = paths::repository(root).is_some();
    walk.require_git(in_repository).parents(in_repository || root.starts_with(workspace));
    walk.filter_entry(|entry| ![".git", ".hg", ".jj", ".svn"].iter().any(|name| entry.file_name() == *name));
    walk
}

/// Visits the files that no ignore file excludes, hidden ones included, on all cores. Links are not followed.
/// Also returns a description of each directory that cannot be listed.
pub fn collect<T: Send, V: FnMut(&DirEntry) -> Option<T> + Send>(
    root: &Path,
    types: Types,
    cx: &Context,
    visitor: impl Fn() -> V,
) -> Result<(Vec<T>, Vec<String>)> {
    let found = Mutex::new(Vec::new());
    let unreadable = Mutex::new(Vec::new());
    let mut walk = walker(root, cx.policy().workspace());
    walk.current_dir(&cx.dir).types(types);
    walk.build_parallel().run(|| {
        let (mut visit, found) = (visitor(), &found);
        let unreadable = &unreadable;
        Box::new(move |entry| {
            if let Err(error) = &entry {
                lock(unreadable).extend(describe_walk_error(error, cx));
            }
            if let Some(item) = entry
                .ok()
                .filter(|entry| !entry.file_type().is_some_and(|kind| kind.is_dir()))
                .and_then(|entry| visit(&entry))
            {
                lock(found).push(item);
            }
            if cx.cancel.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
        })
    });
    ensure!(!cx.cancel.is_cancelled(), "Interrupted.");
    let mut unreadable = std::mem::take(&mut *lock(&unreadable));
    unreadable.sort();
    Ok((std::mem::take(&mut *lock(&found)), unreadable))
}

/// `path/ (cause)`. None if `error` is not about a directory that the model may know of.
fn describe_walk_error(error: &ignore::Error, cx: &Context) -> Option<String> {
    match error {
        ignore::Error::WithDepth { err, .. } => describe_walk_error(err, cx),
        ignore::Error::WithPath { path, err } if !cx.policy().hides(path, false) => {
            Some(format!("{}/ ({})", cx.show(path), err.io_error()?.kind()))
        }
        _ => None,
    }
}

/// A search as its row in the log shows it.
pub fn subject(pattern: &str, path: Option<&str>, cx: &Context) -> String {
    match cx.label(path.unwrap_or_default()).as_str() {
        "." => pattern.into(),
        place => format!("{pattern} in {place}"),
    }
}
