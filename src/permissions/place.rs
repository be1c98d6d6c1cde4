//! A path with the facts about it that a verdict needs.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::wildcard::Wildcard;
use crate::paths;

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// Absolute, with its links as they were named.
    pub named: PathBuf,
    pub real: PathBuf,
    pub exists: bool,
    pub is_dir: bool,
}

impl Place {
    pub fn new(absolute: &Path) -> Self {
        let real = paths::resolve(absolute);
        let metadata = real.symlink_metadata().ok();
        Self {
            named: paths::tidy(absolute),
            real,
            exists: metadata.is_some(),
            is_dir: metadata.is_some_and(|m| m.is_dir()),
        }
    }

    /// For a file that a walk has found, and so is known to be real.
    pub fn found(real: &Path) -> Self {
        Self { named: real.into(), real: real.into(), exists: true, is_dir: false }
    }

    pub fn both(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.real.as_path()).chain((self.named != self.real).then_some(self.named.as_path()))
    }

    /// A virtual environment is often a directory called `.env`.
    pub fn is_secret(&self, workspace: &Path) -> bool {
        let is_process_environment = self.real.ends_with("environ") && self.real.starts_with("/proc");
        is_process_environment || self.both().any(|path| LISTS.secrets.covers(path, self.is_dir, workspace))
    }

    pub fn is_protected(&self, workspace: &Path) -> bool {
        self.both().any(|path| LISTS.protected.covers(path, self.is_dir, workspace))
    }
}

#[derive(Deserialize)]
struct Lists {
    secrets: List,
    protected: List,
}

#[derive(Deserialize)]
struct List {
    files: Vec<Wildcard>,
    except: Vec<Wildcard>,
    directories: Vec<String>,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default)]
    mixed: Vec<String>,
}

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/paths.toml")).expect("the built-in path lists are valid")
});

/// The locations of the listed credential files under `home` and `XDG_CONFIG_HOME`.
pub fn list_home_secrets(home: &Path) -> Vec<PathBuf> {
    let config_home = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let mut locations = Vec::new();
    for path in &LISTS.secrets.paths {
        locations.push(home.join(path));
        if let (Some(config_home), Some(relative)) = (&config_home, path.strip_prefix(".config/")) {
            locations.push(config_home.join(relative));
        }
    }
    locations
}

/// Whether `path` is a listed file that holds ordinary settings, and only sometimes a credential.
pub fn is_mixed_configuration(path: &Path) -> bool {
    LISTS.secrets.mixed.iter().any(|suffix| path.ends_with(suffix))
}

impl List {
    /// Whether one of `paths` occurs in `path` as consecutive components.
    fn contains_listed_path(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        // Every listed path starts with a dot.
        memchr::memmem::find_iter(bytes, b"/.").any(|slash| {
            let rest = &bytes[slash + 1..];
            self.paths.iter().any(|listed| {
                rest.get(..listed.len()).is_some_and(|start| start.eq_ignore_ascii_case(listed.as_bytes()))
                    && rest.get(listed.len()).is_none_or(|next| *next == b'/')
            })
        })
    }

    /// Folders above the workspace do not count: a project may well live below `.cargo` or `.claude`.
    fn covers(&self, path: &Path, is_dir: bool, workspace: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let any = |patterns: &[Wildcard]| patterns.iter().any(|pattern| pattern.matches(&name));
        let mut folders = path.strip_prefix(workspace).unwrap_or(path).iter();
        (!is_dir && any(&self.files) && !any(&self.except))
            || self.contains_listed_path(path)
            || folders.any(|folder| self.directories.iter().any(|listed| folder.eq_ignore_ascii_case(listed)))
    }
}
