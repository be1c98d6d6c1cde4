//! Finds the lines of secret files in a saved patch, so that they are masked when a tool prints only part of it.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memchr::memmem;

use super::diff::{DiffFilter, PathCheck};
use super::variables::Secret;

const LABEL: &str = "line of a secret file";
/// A file without a diff header in this many leading bytes is not read further.
const PROBE_BYTES: u64 = 64 << 10;
pub const MAX_PATCH_BYTES: u64 = 16 << 20;
/// Shorter text is masked only together with its diff marker and line break.
const MIN_UNMARKED_BYTES: usize = 6;
/// A longer line is masked in pieces of this size, because tools truncate long lines.
const PIECE_BYTES: usize = 128;
const MAX_MASKED_PIECES: usize = 5000;

/// The file through which the helper passes the secret lines of a complete diff to the running command's filter.
pub struct SecretLineLog {
    path: PathBuf,
    consumed_bytes: u64,
}

impl SecretLineLog {
    /// The log is created beside the helper's `report_file` at the first `append`.
    pub fn new(report_file: &Path) -> Self {
        Self { path: report_file.with_extension("lines"), consumed_bytes: 0 }
    }

    pub fn append(&self, secrets: &[Secret]) -> io::Result<()> {
        if secrets.is_empty() {
            return Ok(());
        }
        let records: String = secrets.iter().flat_map(|secret| [&secret.value, "\0"]).collect();
        std::fs::File::options().create(true).append(true).mode(0o600).open(&self.path)?.write_all(records.as_bytes())
    }

    /// The secrets that were appended since the previous call.
    pub fn read_new_secrets(&mut self) -> Vec<Secret> {
        let size = self.path.symlink_metadata().map_or(0, |metadata| metadata.len()).min(MAX_PATCH_BYTES);
        if size <= self.consumed_bytes {
            return Vec::new();
        }
        let mut records = vec![0; (size - self.consumed_bytes) as usize];
        if std::fs::File::open(&self.path)
            .and_then(|file| file.read_exact_at(&mut records, self.consumed_bytes))
            .is_err()
        {
            return Vec::new();
        }
        records.truncate(memchr::memrchr(0, &records).map_or(0, |index| index + 1));
        self.consumed_bytes += records.len() as u64;
        let records = String::from_utf8_lossy(&records);
        let values = records.split('\0').filter(|value| !value.is_empty());
        values.map(|value| Secret { label: LABEL.into(), value: value.into() }).collect()
    }

    pub fn remove_file(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// The text that occurs only in those sections of `patch` whose file `is_secret`.
pub fn find_secret_lines(patch: &[u8], is_secret: PathCheck<'_>) -> Vec<Secret> {
    let mut filter = DiffFilter::default();
    let mut kept = Vec::new();
    let mut values = BTreeSet::new();
    for line in patch.split_inclusive(|byte| *byte == b'\n') {
        let kept_length = kept.len();
        filter.push(line, is_secret, &mut |bytes| kept.extend_from_slice(bytes));
        let is_header = [b"--- ", b"+++ ", b"inde"].iter().any(|start| line.starts_with(*start));
        if kept.len() > kept_length || is_header || values.len() >= MAX_MASKED_PIECES {
            continue;
        }
        let text = line[1..].trim_ascii();
        if text.len() >= MIN_UNMARKED_BYTES {
            values.extend(text.chunks_exact(PIECE_BYTES));
            values.insert(&text[text.len().saturating_sub(PIECE_BYTES)..]);
        } else if text.iter().any(u8::is_ascii_alphanumeric) {
            values.insert(line);
        }
    }
    let mut secrets = Vec::new();
    for value in values.into_iter().filter(|value| memmem::find(&kept, value).is_none()) {
        let value = String::from_utf8_lossy(value).trim_matches(char::REPLACEMENT_CHARACTER).to_owned();
        if !value.is_empty() {
            secrets.push(Secret { label: LABEL.into(), value });
        }
    }
    secrets
}

/// None if `path` is not a regular file in git's diff format.
pub fn read_patch(path: &Path) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    let mut file = std::fs::File::open(path).ok()?;
    let mut patch = Vec::new();
    (&mut file).take(PROBE_BYTES).read_to_end(&mut patch).ok()?;
    memmem::find(&patch, b"diff --git ")?;
    file.take(MAX_PATCH_BYTES).read_to_end(&mut patch).ok()?;
    Some(patch)
}
