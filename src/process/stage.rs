//! The throw-away overlay that a command is rehearsed on.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::confine;

const UNAVAILABLE: &str = "It needs Linux 5.11 and bubblewrap 0.11, or later ones, and a TMPDIR on a local disk";

pub struct Stage {
    dir: tempfile::TempDir,
    /// Each directory, with the layer that takes its writes.
    layers: Vec<(PathBuf, PathBuf)>,
    pub(super) temp: PathBuf,
    pub(super) hidden: Vec<PathBuf>,
}

impl Stage {
    /// It tries the overlay. The error says why there can be none.
    pub fn new<'a>(
        workspace: &Path,
        dirs: impl Iterator<Item = &'a Path>,
        hidden: Vec<PathBuf>,
    ) -> Result<Self, String> {
        if let Some(problem) = confine::sandbox_problem(workspace) {
            return Err(format!("A rehearsal runs in the sandbox, and {problem}."));
        }
        let mut dirs: Vec<_> = dirs.filter(|dir| dir.is_dir()).collect();
        dirs.sort_unstable();
        dirs.dedup_by(|dir, earlier| dir.starts_with(earlier));
        let stage = Self::create(&dirs, hidden).map_err(|error| format!("Cannot make the overlay: {error}."))?;
        if let Some(dir) = dirs.iter().find(|dir| stage.temp.starts_with(dir)) {
            return Err(format!("The overlay would lie inside {}. Set TMPDIR to a place outside it.", dir.display()));
        }
        confine::try_with(&stage.mounts("trial"))
            .map_err(|why| format!("Cannot mount the overlay ({why}). {UNAVAILABLE}."))?;
        Ok(stage)
    }

    fn create(dirs: &[&Path], hidden: Vec<PathBuf>) -> std::io::Result<Self> {
        let private = std::fs::Permissions::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("triptych-").permissions(private).tempdir()?;
        let real = dir.path().canonicalize()?;
        let layers: Vec<_> =
            dirs.iter().zip(0..).map(|(dir, n)| (dir.to_path_buf(), real.join(n.to_string()))).collect();
        for (lower, upper) in &layers {
            for part in ["", "work", "trial", "trial.work"] {
                std::fs::create_dir(upper.with_extension(part))?;
            }
            std::fs::set_permissions(upper, lower.metadata()?.permissions())?;
        }
        std::fs::create_dir(real.join("tmp"))?;
        Ok(Self { dir, layers, temp: real.join("tmp"), hidden })
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn layers(&self) -> &[(PathBuf, PathBuf)] {
        &self.layers
    }

    /// bubblewrap's arguments. The trial has layers of its own, since its mount may outlive it by a moment.
    pub(super) fn mounts(&self, kind: &str) -> Vec<OsString> {
        let mount = |(lower, upper): &(PathBuf, PathBuf)| {
            let upper = upper.with_extension(kind);
            let work = upper.with_added_extension("work");
            ["--overlay-src".into(), lower.into(), "--overlay".into(), upper.into(), work.into(), lower.into()]
        };
        self.layers.iter().flat_map(mount).collect()
    }
}

impl Drop for Stage {
    /// overlayfs leaves a directory that nobody may read, and the command may have left more.
    fn drop(&mut self) {
        let mut dirs = vec![self.dir.path().to_owned()];
        while let Some(dir) = dirs.pop() {
            let _ = std::fs::set_permissions(&dir, std::fs::Permissions::from_mode(0o700));
            let entries = crate::store::entries(&dir).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            dirs.extend(entries.map(|entry| entry.path()));
        }
    }
}
