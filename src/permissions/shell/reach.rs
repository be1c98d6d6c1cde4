//! Which files a command comes upon when it goes through a directory.

use std::path::Path;

use ignore::overrides::Override;
use ignore::types::Types;
use ignore::{DirEntry, WalkBuilder};

use crate::permissions::wildcard::Wildcard;

/// The default reaches everything.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub skips_hidden: bool,
    pub skips_ignored: bool,
    /// Globs of which a file's name must match one, if there are any.
    pub names: Vec<String>,
    pub excluded: Vec<String>,
    /// ripgrep's `-g` globs, which choose files in spite of its other filters.
    pub overrides: Option<Box<Override>>,
    /// ripgrep's `-t` types, which choose hidden files too: `sh` has `.env`.
    pub types: Option<Box<Types>>,
}

impl Reach {
    /// All that is below `dir`, directories too, without following links. `.git` holds only compressed content.
    pub fn walk(&self, dir: &Path) -> WalkBuilder {
        let mut walk = WalkBuilder::new(dir);
        walk.standard_filters(self.skips_ignored)
            .hidden(self.skips_hidden)
            .filter_entry(|entry| entry.file_name() != ".git");
        walk.overrides(self.overrides.as_deref().cloned().unwrap_or_else(Override::empty));
        walk.types(self.types.as_deref().cloned().unwrap_or_else(Types::empty));
        walk
    }

    pub fn opens(&self, entry: &DirEntry) -> bool {
        let name = entry.file_name().to_string_lossy();
        let matches = |glob: &String| Wildcard::new(glob).matches(&name);
        let is_wanted =
            self.names.is_empty() || self.names.iter().any(|glob| matches(glob) || glob.contains(['?', '[', '{']));
        is_wanted && !self.excluded.iter().any(matches) && entry.file_type().is_some_and(|kind| !kind.is_dir())
    }
}
