//! The workspace's paths, for completing `@`.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tokio_util::sync::CancellationToken;

use super::desk::Desk;
use crate::lock::lock;
use crate::protocol::Event;
use crate::tools;

const MAX_FILES: usize = 1_000_000;
const OFFERED: usize = 50;
const FRESH: Duration = Duration::from_secs(5);

/// The workspace's paths, and when they were listed.
pub type Files = Arc<Mutex<Option<(Instant, Vec<String>)>>>;

fn list(workspace: &Path, cancel: &CancellationToken) -> Vec<String> {
    let found = Mutex::new(Vec::new());
    tools::walker(workspace, workspace).build_parallel().run(|| {
        Box::new(|entry| {
            let name = |entry: ignore::DirEntry| {
                let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
                Some(
                    entry.path().strip_prefix(workspace).ok()?.to_str().filter(|name| !name.is_empty())?.to_owned()
                        + slash,
                )
            };
            let (name, mut found) = (entry.ok().and_then(name), lock(&found));
            found.extend(name);
            if found.len() < MAX_FILES && !cancel.is_cancelled() {
                ignore::WalkState::Continue
            } else {
                ignore::WalkState::Quit
            }
        })
    });
    std::mem::take(&mut *lock(&found))
}

fn best(paths: &[String], query: &str) -> Vec<String> {
    let pattern = Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let (mut matcher, mut scratch) = (Matcher::new(Config::DEFAULT.match_paths()), Vec::new());
    let rank = |path| {
        let path: &String = path;
        let score = pattern.score(Utf32Str::new(path, &mut scratch), &mut matcher)?;
        Some((
            std::cmp::Reverse(score),
            path.trim_end_matches('/').matches('/').count(),
            path.starts_with('.'),
            path.len() * query.len().min(1),
            path,
        ))
    };
    let mut ranked: Vec<_> = paths.iter().filter_map(rank).collect();
    if ranked.len() > OFFERED {
        ranked.select_nth_unstable(OFFERED);
        ranked.truncate(OFFERED);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., path)| path.clone()).collect()
}

impl Desk {
    /// On another thread. A query that a later one has overtaken is not answered.
    pub(super) fn find_files(&self, query: String) {
        let (files, config, events) = (self.files.clone(), self.config(), self.events.downgrade());
        let (overtaken, closed) = (self.next_search(), self.closed.clone());
        tokio::task::spawn_blocking(move || {
            let mut files = lock(&files);
            files.take_if(|(listed, _)| listed.elapsed() > if query.len() < 2 { FRESH } else { 6 * FRESH });
            (!overtaken.is_cancelled()).then_some(())?;
            let (_, paths) = files.get_or_insert_with(|| {
                let paths = list(config.policy.workspace(), &closed);
                (Instant::now(), paths)
            });
            let paths = best(paths, &query);
            events.upgrade()?.blocking_send(Event::Files { query, paths }).ok()
        });
    }
}
