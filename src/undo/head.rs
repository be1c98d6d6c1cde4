//! Where a repository's HEAD is. It only reads, and starts no git, which would cost more than the step itself.

use std::path::{Path, PathBuf};

fn line(path: &Path) -> Option<String> {
    path.is_file().then(|| std::fs::read_to_string(path).ok())?.map(|text| text.trim().to_owned())
}

pub fn git_dir(root: &Path) -> PathBuf {
    let dir = root.join(".git");
    line(&dir).and_then(|link| Some(root.join(link.strip_prefix("gitdir: ")?))).unwrap_or(dir)
}

/// The directory with the references, which a worktree shares with its main checkout.
pub fn get_common_dir(root: &Path) -> PathBuf {
    let dir = git_dir(root);
    dir.join(line(&dir.join("commondir")).unwrap_or_default())
}

#[derive(PartialEq, Eq)]
pub struct Head {
    branch: Option<String>,
    commit: Option<String>,
    /// With the reftable format, all that can be told is that some reference has changed.
    tables: Option<String>,
}

impl Head {
    /// Of the repository, worktree or submodule whose root this is.
    pub fn of(root: &Path) -> Option<Self> {
        let dir = git_dir(root);
        let head = line(&dir.join("HEAD"))?;
        let Some(name) = head.strip_prefix("ref: ") else {
            return Some(Self { branch: None, commit: Some(head), tables: None });
        };
        if name == "refs/heads/.invalid" {
            return Some(Self { branch: None, commit: None, tables: line(&dir.join("reftable/tables.list")) });
        }
        let common = get_common_dir(root);
        let packed = || {
            let all = line(&common.join("packed-refs"))?;
            all.lines()
                .find_map(|line| line.split_once(' ').filter(|(_, known)| *known == name))
                .map(|(id, _)| id.into())
        };
        let commit = line(&common.join(name)).or_else(packed);
        Some(Self { branch: Some(name.trim_start_matches("refs/heads/").into()), commit, tables: None })
    }

    /// `name` is a full reference name.
    pub fn is_on(&self, name: &str) -> bool {
        self.branch.is_some() && name.strip_prefix("refs/heads/") == self.branch.as_deref()
    }

    fn text(&self) -> String {
        let commit = self.commit.as_deref().map(|id| id.get(..7).unwrap_or(id));
        [self.branch.as_deref(), commit].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// For the person. `place` names the repository if it is not the workspace's own.
    pub fn moved_to(&self, now: &Self, place: Option<String>) -> String {
        let of = place.map(|place| format!(" of {place}")).unwrap_or_default();
        match now.tables {
            Some(_) => format!("HEAD{of} or another reference moved, and stays there"),
            None => format!("HEAD{of} moved from {} to {}, and stays there", self.text(), now.text()),
        }
    }
}
