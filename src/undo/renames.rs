//! Which paths hand their content to which, so that undo does not remove a file that cannot go back to its old name.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};

use super::node::{Change, Node};

/// The changes in which something that is not copied leaves a place, each with that in which it comes to another.
pub fn of_unkept<'a>(changes: impl Iterator<Item = (usize, &'a Change)> + Clone) -> Vec<(usize, usize)> {
    let id = |node: &Node, other: &Node| node.unkept_id().filter(|_| !other.exists());
    let mut left: HashMap<_, _> =
        changes.clone().filter_map(|(at, it)| Some((id(&it.before, &it.after)?, at))).collect();
    changes.filter_map(|(at, it)| Some((left.remove(&id(&it.after, &it.before)?)?, at))).collect()
}

/// For each path, those that give up what it is to get.
#[derive(Default)]
pub struct Givers(HashMap<OsString, Vec<OsString>>);

impl Givers {
    pub fn of(calls: &[Vec<Change>]) -> Self {
        let content = |node: &Node| node.blob().filter(|blob| blob.size > 0).map(|blob| blob.hash);
        let moved = || calls.iter().flatten().filter(|change| content(&change.before) != content(&change.after));
        let (mut givers, mut had, mut paired) = (Self::default(), HashMap::<_, Vec<_>>::new(), HashSet::new());
        for change in moved().rev() {
            content(&change.before).into_iter().for_each(|hash| had.entry(hash).or_default().push(&change.path));
        }
        for change in moved() {
            if let Some(giver) = content(&change.after).and_then(|hash| had.get_mut(&hash)?.pop()) {
                givers.add(&change.path, giver);
                paired.extend([giver, &change.path]);
            }
        }
        // A file that was renamed and changed in one call can be any of those that came for any of those that went.
        for (n, call) in calls.iter().enumerate() {
            let pool = OsString::from(format!("\0{n}"));
            for change in call.iter().filter(|change| !paired.contains(&change.path) && !change.is_unattributed()) {
                if content(&change.after).is_some() && !change.before.exists() {
                    givers.add(&change.path, &pool);
                } else if content(&change.before).is_some() && !change.after.exists() {
                    givers.add(&pool, &change.path);
                }
            }
        }
        givers
    }

    fn add(&mut self, taker: &OsStr, giver: &OsStr) {
        self.0.entry(taker.into()).or_default().push(giver.into());
    }

    /// The paths that must keep their content because these do not get it, each with the one that it waits for.
    pub fn held_by<'a>(&'a self, blocked: impl Iterator<Item = &'a OsStr>) -> HashMap<&'a OsStr, &'a OsStr> {
        let (mut held, mut next) = (HashMap::new(), blocked.map(|path| (path, path)).collect::<Vec<_>>());
        while let Some((taker, home)) = next.pop() {
            for giver in self.0.get(taker).into_iter().flatten() {
                if !held.contains_key(&**giver) {
                    held.insert(&**giver, home);
                    next.push((giver, home));
                }
            }
        }
        held
    }
}
