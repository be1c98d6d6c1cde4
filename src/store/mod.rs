//! Conversations on disk: an append-only transcript each, with whole outputs and images beside it.
//! `docs/history.md` has the format.

mod colourless;
mod list;
pub mod markdown;
mod output;
pub mod parallel;
mod prefilter;
mod prompts;
mod quota;
mod read;
mod search;
mod transcript;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub use list::{Library, name, rename};
pub use output::{Output, SHOWN_BYTES};
pub use prompts::Prompts;
pub use quota::Quota;
pub use read::{Contents, contents, peek};
pub use search::Search;
pub use transcript::{Transcript, fork, remove};

const TRANSCRIPT: &str = "transcript.jsonl";
pub const OUTPUTS: &str = "outputs";
/// The folder with what undo keeps for a conversation.
pub const COPIES: &str = "copies";

pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// The name under which a project's files are kept. The hash keeps apart projects of the same name.
pub fn project_name(workspace: &Path) -> String {
    let name: String = workspace.file_name().unwrap_or_default().to_string_lossy().chars().take(40).collect();
    format!("{name}-{}", &blake3::hash(workspace.as_os_str().as_encoded_bytes()).to_hex()[..16])
}

/// Opens a file for appending. It and any new folders above it are for the user's eyes only.
pub fn open_private(path: &Path) -> io::Result<File> {
    path.parent().map(create_private_dir).transpose()?;
    OpenOptions::new().create(true).append(true).mode(0o600).open(path)
}

/// Writes a private file whole or not at all.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = path.parent().ok_or(io::ErrorKind::NotFound)?;
    create_private_dir(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    Ok(file.persist(path).map(drop)?)
}

/// Stores the bytes once, under their hash.
pub fn keep(dir: &Path, bytes: &[u8], extension: &str) -> io::Result<PathBuf> {
    let path = dir.join(format!("{}.{extension}", &blake3::hash(bytes).to_hex()[..32]));
    if !path.exists() {
        replace(&path, bytes)?;
    }
    Ok(path)
}

pub fn entries(dir: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    dir.read_dir().into_iter().flatten().flatten()
}
