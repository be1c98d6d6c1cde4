use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use ignore::DirEntry;
use ignore::types::Types;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, walk};
use crate::text;

const MAX_FILES: usize = 200;

pub struct Glob;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
    /// The directory to search. The default is the working directory
    path: Option<String>,
}

impl Input {
    /// The pattern's leading folders belong to the root, so that the verdict is about where the search really goes.
    fn split(&self, cx: &Context) -> (PathBuf, &str) {
        let fixed = &self.pattern[..self.pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(self.pattern.len())];
        let (folders, rest) = self.pattern.split_at(fixed.rfind('/').map_or(0, |slash| slash + 1));
        let start = cx.path(self.path.as_deref().unwrap_or_default());
        (crate::paths::absolute(folders, &start, cx.policy().home()), if rest.is_empty() { "**" } else { rest })
    }
}

impl Tool for Glob {
    type Input = Input;

    fn name(&self) -> &str {
        "Glob"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/glob.md")
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn subject(&self, input: &Input, cx: &Context) -> Option<String> {
        Some(walk::subject(&input.pattern, input.path.as_deref(), cx))
    }

    fn access(&self, input: &Input, cx: &Context) -> Access {
        Access::Read(input.split(cx).0)
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        cx.blocking(input, list).await
    }
}

fn list(input: &Input, cx: &Context) -> Result<Outcome> {
    let (root, pattern) = input.split(cx);
    let root = walk::root(&root, cx)?;
    ensure!(root.is_dir(), "{} is not a directory.", cx.show(&root));
    let glob = walk::globs([(pattern, input.pattern.contains('/'))])?;
    let hidden_count = AtomicUsize::new(0);
    let visit = |entry: &DirEntry| {
        if !glob.is_match(entry.path().strip_prefix(&root).ok()?) {
            return None;
        }
        if cx.policy().hides(entry.path(), false) {
            hidden_count.fetch_add(1, Ordering::Relaxed);
            return None;
        }
        Some((Reverse(entry.metadata().ok().and_then(|file| file.modified().ok())), cx.show(entry.path())))
    };
    let (mut files, unreadable) = walk::collect(&root, Types::empty(), cx, || visit)?;
    files.sort_unstable();
    let mut lines: Vec<_> = files.iter().take(MAX_FILES).map(|(_, path)| path.clone()).collect();
    if files.is_empty() {
        lines.push("No files match.".into());
    } else if files.len() > MAX_FILES {
        lines.push(format!("[The newest {MAX_FILES} of {} files. Narrow the pattern to see the others.]", files.len()));
    }
    if let count @ 1.. = hidden_count.into_inner() {
        lines.push(format!("[Omitted {} under a deny or ask rule for Read.]", text::count(count, "file")));
    }
    if !unreadable.is_empty() {
        lines.push(format!("[Not searched: {}.]", text::few(unreadable, 5).join("; ")));
    }
    Ok(Outcome::new(lines.join("\n"), text::count(files.len(), "file")))
}
