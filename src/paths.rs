//! Where a path really leads, and how to show it.

use std::path::{Component, Path, PathBuf};

/// The kernel's limit too.
const MAX_LINKS: u32 = 40;

/// Follows links and `..` as the kernel would, also where the path or a link's target does not exist yet.
pub fn resolve(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    follow(&mut real, path, &mut 0);
    real
}

fn follow(real: &mut PathBuf, path: &Path, links: &mut u32) {
    for component in path.components() {
        step(real, component);
        if *links <= MAX_LINKS
            && matches!(component, Component::Normal(_))
            && let Ok(target) = real.read_link()
        {
            *links += 1;
            real.pop();
            follow(real, &target, links);
        }
    }
}

/// Removes `.` and `..` without looking at the disk.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    path.components().for_each(|component| step(&mut tidy, component));
    tidy
}

fn step(path: &mut PathBuf, component: Component<'_>) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => drop(path.pop()),
        other => path.push(other),
    }
}

/// The absolute form of a path that may be relative to `dir` or start with `~/`.
pub fn absolute(path: &str, dir: &Path, home: &Path) -> PathBuf {
    Path::new(path).strip_prefix("~").map_or_else(|_| dir.join(path), |rest| home.join(rest))
}

/// The root of the git repository or worktree that `dir` is in.
pub fn repository(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|dir| dir.join(".git").exists())
}

/// Relative to `dir` if it is inside, else absolute.
pub fn show(path: &Path, dir: &Path) -> String {
    match path.strip_prefix(dir) {
        Ok(rest) if rest.as_os_str().is_empty() => ".".into(),
        Ok(rest) => rest.display().to_string(),
        Err(_) => path.display().to_string(),
    }
}
