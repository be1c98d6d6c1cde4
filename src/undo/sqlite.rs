//! A SQLite database and its sidecar files, which are consistent only as a set.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::process::{FlockType, fcntl_getlk};

use super::node::{Kind, Stat};
use super::plan::Step;
use crate::protocol::Standing;

const MAGIC: &[u8; 16] = b"SQLite format 3\0";
/// SQLite rebuilds the last from the first, so only the first two hold data.
const SIDECAR_SUFFIXES: [&str; 3] = ["-wal", "-journal", "-shm"];
const DATABASE_EXTENSIONS: [&str; 4] = ["db", "db3", "sqlite", "sqlite3"];

pub fn has_database_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| DATABASE_EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)))
}

/// SQLite writes this file through a memory map.
pub fn is_shared_memory(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"-shm")
}

pub fn list_sidecars(database: &Path) -> [PathBuf; 3] {
    SIDECAR_SUFFIXES.map(|suffix| {
        let mut path = database.as_os_str().to_owned();
        path.push(suffix);
        path.into()
    })
}

/// The database that `path` belongs to if it is a sidecar, and otherwise `path` itself.
fn get_database_path(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    let database = SIDECAR_SUFFIXES.iter().find_map(|suffix| bytes.strip_suffix(suffix.as_bytes()));
    database.map_or(path, |database| OsStr::from_bytes(database).as_ref())
}

fn has_magic(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    Stat::at(path).is_some_and(|stat| stat.kind == Kind::File)
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *MAGIC
}

/// Whether the absolute `path` is a database or one of its sidecars.
pub fn is_member(path: &Path) -> bool {
    let database = get_database_path(path);
    has_database_extension(database) || has_magic(database)
}

pub fn describe_dependency(other: &Path) -> String {
    format!("it can be restored only together with {}", other.display())
}

/// The indexes of the steps that must be made together or not at all, with the database's first.
pub type Group = Vec<usize>;

/// Makes the steps of each incomplete set impossible, and returns the complete sets. A file that was last
/// modified before `unchanged_before` is as the tool calls found it, and needs no step.
pub fn group_steps(steps: &mut [Step], workspace: &Path, unchanged_before: Option<Timestamp>) -> Vec<Group> {
    let mut sets: HashMap<PathBuf, Group> = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        let is_binary = |node: &super::node::Node| node.blob().is_none_or(|blob| blob.size.is_multiple_of(512));
        let database = get_database_path(step.change.path());
        // A database is a whole number of pages, which spares opening most files.
        let may_be_member = database != step.change.path() || is_binary(&step.change.before);
        if may_be_member && !step.change.is_directory() && is_member(&workspace.join(database)) {
            sets.entry(database.into()).or_default().push(index);
        }
    }
    let mut groups = Vec::new();
    for (database, group) in sets {
        let members: Vec<_> = group.iter().map(|index| &steps[*index]).collect();
        let Some(reason) = find_obstacle(&database, &members, workspace, unchanged_before) else {
            groups.push(group);
            continue;
        };
        for index in group {
            let step = &mut steps[index];
            if !matches!(step.standing, Standing::Impossible(_)) {
                step.standing = Standing::Impossible(reason.clone());
                step.is_retryable = true;
            }
        }
    }
    groups
}

fn find_obstacle(
    database: &Path,
    members: &[&Step],
    workspace: &Path,
    unchanged_before: Option<Timestamp>,
) -> Option<String> {
    if is_in_use(&workspace.join(database)) {
        return Some(format!("a program has {} open; close it and undo again", database.display()));
    }
    if let Some(step) = members.iter().find(|step| matches!(step.standing, Standing::Impossible(_))) {
        return Some(describe_dependency(step.change.path()));
    }
    let [wal, journal, _] = list_sidecars(database);
    let is_omitted = |path: &PathBuf| {
        let Some(stat) = Stat::at(&workspace.join(path)).filter(|stat| stat.size > 0) else { return false };
        let is_unchanged =
            unchanged_before.is_some_and(|time| Timestamp::try_from(stat.modified).is_ok_and(|it| it < time));
        !is_unchanged && members.iter().all(|step| step.change.path() != path)
    };
    [database.to_owned(), wal, journal].into_iter().find(is_omitted).map(|path| describe_dependency(&path))
}

/// A connection in WAL mode, and any transaction, holds a lock. It would go on using the files that undo replaces.
fn is_in_use(database: &Path) -> bool {
    let Ok(file) = std::fs::File::open(database) else { return false };
    matches!(fcntl_getlk(&file, &FlockType::WriteLock.into()), Ok(Some(_)))
}
