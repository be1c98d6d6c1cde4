//! What a tool call's input says about the paths that it will write.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::permissions::Effects;
use crate::undo::programs::PROGRAMS;

/// Stored for crash recovery: the order of the fields is the format. Paths are absolute.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Expectation {
    paths: BTreeSet<OsString>,
    /// The directories above `paths`.
    parents: BTreeSet<OsString>,
    /// Directories whose whole content is named.
    trees: BTreeSet<OsString>,
    /// Named in any directory, such as a package manager's lock file.
    file_names: Vec<String>,
    /// Whether it can write nothing but the named paths.
    pub names_all_writes: bool,
    /// The next two are as in `assets/undo.toml`.
    pub may_write_blocks: bool,
    pub rewrites_sources: bool,
    /// Whether the writer is not a process that the tool call starts.
    pub is_external: bool,
}

impl Expectation {
    pub fn for_command(effects: &Effects) -> Self {
        let runs_any = |list: &crate::undo::programs::CommandList| effects.commands.iter().any(|it| list.contains(it));
        let has_opaque_writer = effects.opaque_commands.iter().any(|it| !PROGRAMS.argument_writers.contains(it));
        // In `cargo fmt && cargo test`, the build's writes would pass for the formatter's.
        let is_listed = |it: &String| PROGRAMS.source_writers.contains(it) || PROGRAMS.argument_writers.contains(it);
        let has_only_source_writers = has_opaque_writer && effects.opaque_commands.iter().all(is_listed);
        let managers = PROGRAMS.find_package_managers(&effects.commands);
        Self {
            trees: effects.emptied.iter().map(Into::into).collect(),
            file_names: managers.flat_map(|manager| manager.files.clone()).collect(),
            names_all_writes: !effects.is_dynamic && !has_opaque_writer,
            may_write_blocks: runs_any(&PROGRAMS.block_writers),
            rewrites_sources: has_only_source_writers,
            ..Self::naming(effects.writes.iter().chain(&effects.mentions))
        }
    }

    /// For an MCP or library tool whose input holds `paths`.
    pub fn for_external_tool(paths: &[PathBuf]) -> Self {
        Self { is_external: true, ..Self::naming(paths.iter()) }
    }

    pub fn naming<'a>(paths: impl Iterator<Item = &'a PathBuf> + Clone) -> Self {
        Self {
            parents: paths.clone().flat_map(|path| path.ancestors().skip(1)).map(Into::into).collect(),
            paths: paths.map(Into::into).collect(),
            ..Self::default()
        }
    }

    pub(super) fn names(&self, path: &Path, is_directory: bool) -> bool {
        self.paths.contains(path.as_os_str())
            || (is_directory && self.parents.contains(path.as_os_str()))
            || path.ancestors().any(|directory| self.trees.contains(directory.as_os_str()))
            || self.file_names.iter().any(|name| path.ends_with(name))
    }
}
