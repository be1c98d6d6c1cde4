//! What a search's walk leaves out, for a result with no matches.

use std::collections::HashSet;
use std::path::Path;

use crate::tools::{Context, walk};

/// In a larger tree, only the general rule is reported.
const MAX_ENTRIES: usize = 5000;
const VERSION_CONTROL_DIRECTORIES: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// Describes the entries under `root` that were not searched. `passes_filters` is the call's own file filter.
pub fn list_skipped(root: &Path, passes_filters: impl Fn(&Path) -> bool, cx: &Context) -> Vec<String> {
    let entries: Vec<_> = walk::walker(root, cx.policy().workspace()).build().flatten().take(MAX_ENTRIES).collect();
    if entries.len() == MAX_ENTRIES {
        return vec!["any ignored files and symbolic links".into()];
    }
    let visited: HashSet<_> = entries.iter().map(|entry| entry.path()).collect();
    let mut skipped = Vec::new();
    for directory in entries.iter().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir())) {
        let Ok(children) = directory.path().read_dir() else { continue };
        for child in children.flatten() {
            let path = child.path();
            let Ok(file_type) = child.file_type() else { continue };
            let is_version_control = VERSION_CONTROL_DIRECTORIES.iter().any(|name| child.file_name() == *name);
            let is_directory = file_type.is_dir() || (file_type.is_symlink() && path.is_dir());
            if is_version_control || !(is_directory || passes_filters(&path)) {
                continue;
            }
            let reason = match file_type.is_symlink() {
                true => "symbolic link",
                false if visited.contains(path.as_path()) => continue,
                false => "ignored",
            };
            if !cx.policy().hides(&path, false) {
                skipped.push(format!("{}{} ({reason})", cx.show(&path), if is_directory { "/" } else { "" }));
            }
        }
    }
    skipped.sort();
    skipped
}
