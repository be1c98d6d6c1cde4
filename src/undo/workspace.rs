//! The trees that commands are recorded in: the workspace and the directories added to it.

use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::baseline::Slot;
use super::git_refs::RefCache;
use super::node::Why;
use super::tree::Tree;
use super::{Root, Setup, describe, recovery};
use crate::permissions::Effects;
use crate::{paths, store, text};

/// More instances than this in one directory are not covered.
const MAX_SLOTS: usize = 32;

#[derive(Default)]
pub struct Workspace {
    /// Each with its tree, or with why it has none.
    pub(super) roots: Vec<(Root, Result<Tree, String>)>,
    pub(super) refs: RefCache,
    /// What the person has yet to be told.
    pub news: Vec<String>,
}

/// Baselines that exclude different directories are not interchangeable.
pub(super) fn get_baseline_name(root: &Root) -> String {
    let names: Vec<_> = [&root.path].into_iter().chain(&root.excluded).map(|path| store::project_name(path)).collect();
    match &names[..] {
        [name] => name.clone(),
        _ => format!("{}-{}", names[0], &blake3::hash(names.concat().as_bytes()).to_hex()[..8]),
    }
}

pub(super) fn slots(root: &Root, setup: &Setup) -> impl Iterator<Item = PathBuf> + use<> {
    let dir = setup.baselines().join(get_baseline_name(root));
    (0..MAX_SLOTS).map(move |n| dir.join(n.to_string()))
}

fn open(root: &Root, setup: &Setup) -> Result<Tree, String> {
    if setup.home.starts_with(&root.path) {
        return Err("it holds your whole home directory".into());
    }
    if setup.limits.files == 0 {
        return Err("undo.max_files is 0".into());
    }
    let free = slots(root, setup).find_map(|dir| Slot::take(dir).transpose()).ok_or("too many instances run in it")?;
    let tree = free.and_then(|slot| recovery::open(root, slot, setup));
    tree.map(Tree::watched).map_err(|error| format!("its baseline cannot be stored: {error}"))
}

pub(super) fn not_covered(root: &Path, why: &str) -> String {
    format!("what commands change in {} is not recorded, because {why}", root.display())
}

impl Workspace {
    /// Brings every baseline up to date, and takes those that are missing.
    pub fn refresh(&mut self, setup: &Setup, effects: &Effects, stop: &CancellationToken) {
        let expected_roots = setup.list_roots();
        // A baseline that was deleted could not be recovered after a crash.
        let is_stored = |tree: &Result<Tree, String>| !tree.as_ref().is_ok_and(|it| it.baseline.contents.is_unlinked());
        self.roots.retain(|(root, tree)| expected_roots.contains(root) && is_stored(tree));
        for root in &expected_roots {
            let known = self.roots.iter().position(|(known, _)| known == root);
            let at = known.unwrap_or_else(|| {
                self.roots.push((root.clone(), open(root, setup)));
                self.roots.len() - 1
            });
            let tree = &mut self.roots[at].1;
            let was_told = known.is_some() && tree.is_err();
            match tree.as_mut().map(|tree| tree.refresh(effects, stop)) {
                Ok(Ok(gaps)) => self.news.extend(announce(&root.path, gaps, setup)),
                // Any other failure may pass, and is named on each call until then.
                Ok(Err(error)) if error.to_string() == Why::TooMany.text() => *tree = Err(format!("it is {error}")),
                _ => {}
            }
            if let Some(why) = tree.as_ref().err().filter(|_| !was_told) {
                self.news.push(format!("Undo covers only Write and Edit: {}.", not_covered(&root.path, why)));
            }
        }
    }

    pub(super) fn trees(&mut self) -> impl Iterator<Item = &mut Tree> {
        self.roots.iter_mut().filter_map(|(_, tree)| tree.as_mut().ok())
    }

    /// The roots of the repositories that the trees are in or hold.
    pub(super) fn repositories(&mut self) -> Vec<PathBuf> {
        let around = self.roots.iter().filter_map(|(root, _)| paths::repository(&root.path).map(PathBuf::from));
        let mut all: Vec<_> = around.collect();
        all.dedup();
        for tree in self.trees() {
            let nested = tree.repositories.iter().filter(|dir| !dir.as_os_str().is_empty());
            all.extend(nested.map(|dir| tree.root.join(dir)));
        }
        all
    }
}

/// Only what is over a limit is news. That ignored things are not covered is said where it matters.
fn announce(root: &Path, mut gaps: Vec<(PathBuf, Why)>, setup: &Setup) -> Option<String> {
    gaps.retain(|(_, why)| matches!(why, Why::Large { .. } | Why::NoRoom { .. } | Why::DiskFull { .. } | Why::TooMany));
    let named: Vec<_> =
        gaps.iter().take(5).map(|(path, why)| describe::gap(&setup.name(&root.join(path)), *why)).collect();
    let more = Some(gaps.len() - named.len()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    let named = text::one_line(&named.join(", "), 1000);
    (!gaps.is_empty()).then(|| format!("Undo does not cover what commands do to {named}{}.", more.unwrap_or_default()))
}
