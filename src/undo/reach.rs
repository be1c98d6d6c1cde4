//! What a command's text shows to be out of undo's reach, before it runs.

use std::path::{Path, PathBuf};

use super::node::{Kind, Stat, Why};
use super::programs::{PROGRAMS, split_program};
use super::tree::Tree;
use super::workspace::{Workspace, not_covered};
use super::{Root, Setup, describe};
use crate::permissions::Effects;
use crate::text;

const MAX_WARNINGS: usize = 4;

fn is_outward(command: &str) -> bool {
    PROGRAMS.external_effects.contains(command)
}

pub fn changes_git(effects: &Effects) -> bool {
    effects.commands.iter().any(|command| split_program(command).0 == "git" && !is_outward(command))
}

pub fn outward(effects: &Effects) -> impl Iterator<Item = String> {
    let commands = effects.commands.iter().filter(|command| is_outward(command));
    commands.map(|command| format!("what `{}` does beyond these files", text::one_line(command, 60)))
}

fn git_clean(effects: &Effects) -> Option<&String> {
    effects.commands.iter().find(|command| command.starts_with("git clean"))
}

/// Whether its warnings depend on what is in the workspace.
pub fn names_files(effects: &Effects) -> bool {
    effects.writes.iter().any(|path| !path.starts_with("/dev"))
        || git_clean(effects).is_some()
        || list_package_directories(effects).next().is_some()
}

/// The names of the ignored directories that the command's package managers write.
fn list_package_directories(effects: &Effects) -> impl Iterator<Item = &'static String> {
    PROGRAMS.find_package_managers(&effects.commands).flat_map(|manager| &manager.directories)
}

fn find_package_gaps(tree: &Tree, effects: &Effects) -> Vec<(PathBuf, Why)> {
    let names: Vec<_> = list_package_directories(effects).collect();
    let mut gaps = if names.is_empty() { Vec::new() } else { tree.gaps_below(Path::new("")) };
    gaps.retain(|(path, why)| why.is_dir() && names.iter().any(|name| path.ends_with(name)));
    gaps
}

/// What a `git clean` could remove for good.
fn cleaned(tree: &Tree, effects: &Effects) -> Vec<(PathBuf, Why)> {
    let Some(command) = git_clean(effects) else {
        return Vec::new();
    };
    let takes_ignored = command.split_whitespace().any(|word| word.starts_with('-') && word.contains(['x', 'X']));
    let mut gaps = tree.gaps_below(Path::new(""));
    gaps.retain(|(_, why)| takes_ignored || !why.is_ignored());
    gaps
}

impl Workspace {
    /// Each path that the command names for writing and that is not covered, with the words for it.
    /// Without `with_watched`, only those of which the tree might not notice a change.
    pub(super) fn uncovered(&mut self, effects: &Effects, with_watched: bool, setup: &Setup) -> Vec<(PathBuf, String)> {
        let mut gap = |path: &PathBuf| {
            let holders = self.roots.iter_mut().map(|(root, tree)| (&root.path, tree));
            let holders = holders.filter(|(root, _)| path.starts_with(root));
            let holder = holders.max_by_key(|(root, tree)| (tree.is_ok(), root.as_os_str().len()));
            let Some((root, tree)) = holder else {
                let is_file = !setup.roots.iter().any(|root| path.starts_with(root))
                    && Stat::at(path).is_none_or(|stat| stat.kind != Kind::Other)
                    && !path.starts_with("/dev")
                    && !path.starts_with("/proc");
                return is_file.then(|| format!("{} (outside the workspace)", path.display()));
            };
            let (tree, inside) = (tree.as_mut().ok()?, path.strip_prefix(root).ok()?);
            let (place, why) = tree.gap_at(inside)?;
            (with_watched || why == Why::TooMany || place != inside)
                .then(|| describe::gap(&setup.name(&root.join(place)), why))
        };
        effects.writes.iter().filter_map(|path| Some((path.clone(), gap(path)?))).collect()
    }

    /// A file that the command overwrites and that has no snapshot.
    pub fn find_overwritten_gap(&mut self, effects: &Effects, setup: &Setup) -> Option<String> {
        let is_overwritten = |path: &PathBuf| {
            path.is_file() && !effects.moved.contains(path) && setup.roots.iter().any(|root| path.starts_with(root))
        };
        self.uncovered(effects, true, setup).into_iter().find(|(path, _)| is_overwritten(path)).map(|(_, gap)| gap)
    }

    /// The directories that the command's package managers write and that are too large to be watched whole.
    pub(super) fn list_unwatched_package_gaps(&self, effects: &Effects, setup: &Setup) -> Vec<String> {
        let trees = self.roots.iter().filter_map(|(_, tree)| tree.as_ref().ok());
        let unwatched = trees.filter(|tree| !tree.watcher.as_ref().is_some_and(|it| it.covers_ignored_directories()));
        let mut gaps = Vec::new();
        for tree in unwatched {
            for (path, why) in find_package_gaps(tree, effects) {
                gaps.push(describe::gap(&setup.name(&tree.root.join(path)), why));
            }
        }
        gaps
    }

    /// For the question about a command: what undo would not bring back.
    pub fn warnings(&mut self, effects: &Effects, setup: &Setup) -> Vec<String> {
        let mut all: Vec<_> = self.uncovered(effects, true, setup).into_iter().map(|(_, gap)| gap).collect();
        for (Root { path: root, .. }, tree) in &self.roots {
            match tree {
                Ok(tree) => {
                    let dirs = effects.emptied.iter().filter_map(|dir| dir.strip_prefix(root).ok());
                    let gaps = dirs.flat_map(|dir| tree.gaps_below(dir));
                    let gaps = gaps.chain(cleaned(tree, effects)).chain(find_package_gaps(tree, effects));
                    all.extend(gaps.map(|(path, why)| describe::gap(&setup.name(&root.join(path)), why)));
                }
                Err(why) => all.push(not_covered(root, why)),
            }
        }

        all.extend(changes_git(effects).then(|| "git's commits and index".into()));
        all.extend(outward(effects));
        text::few(all, MAX_WARNINGS)
    }
}
