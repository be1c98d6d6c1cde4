//! A project's past messages, for Up and Ctrl+R, and the draft of each running instance.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{entries, open_private, project_name, replace};

/// The name holds the format's version. Each line is a JSON string.
const HISTORY: &str = "history-1.jsonl";
const DRAFT: &str = "draft-";
const MAX_PROMPTS: usize = 1000;
const MAX_BYTES: usize = 4 << 20;

pub struct Prompts {
    dir: PathBuf,
    /// Locked while this instance lives, so that no other takes it for one that was left.
    draft: Option<(PathBuf, File)>,
}

fn line(text: &str) -> String {
    format!("{}\n", serde_json::Value::from(text))
}

impl Prompts {
    pub fn new(data_dir: &Path, workspace: &Path) -> Self {
        Self { dir: data_dir.join("prompts").join(project_name(workspace)), draft: None }
    }

    pub fn add(&self, text: &str) {
        // A line that a full disk has torn must not take the next with it.
        let _ = open_private(&self.dir.join(HISTORY))
            .and_then(|mut file| file.write_all(format!("\n{}", line(text)).as_bytes()));
    }

    pub fn save_draft(&mut self, text: &str) {
        if self.draft.is_none() && !text.is_empty() {
            let path = self.dir.join(format!("{DRAFT}{:016x}", fastrand::u64(..)));
            let file = open_private(&path).and_then(|_| OpenOptions::new().write(true).open(&path));
            self.draft = file.ok().inspect(|file| drop(file.try_lock())).map(|file| (path, file));
        }
        if let Some((_, file)) = &self.draft {
            let _ = file.write_all_at(text.as_bytes(), 0).and_then(|()| file.set_len(text.len() as u64));
        }
    }

    /// Oldest first. Also returns whether a run has left a draft, which is then the last.
    pub fn load(&self) -> (Vec<String>, bool) {
        let mut has_draft = false;
        for path in entries(&self.dir)
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(DRAFT))
            .map(|entry| entry.path())
        {
            if File::open(&path).is_ok_and(|file| !matches!(file.try_lock(), Err(TryLockError::WouldBlock))) {
                let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
                if !text.trim().is_empty() {
                    self.add(&text);
                    has_draft = true;
                }
                let _ = std::fs::remove_file(path);
            }
        }
        let (bytes, mut room) = (std::fs::read(self.dir.join(HISTORY)).unwrap_or_default(), MAX_BYTES);
        let (all, mut seen) =
            (bytes.rsplit(|byte| *byte == b'\n').filter(|line| !line.is_empty()), std::collections::HashSet::new());
        // The latest stays whatever its size.
        let fits = |line: &&[u8]| {
            let had_room = room > 0;
            room = room.saturating_sub(line.len());
            had_room
        };
        let kept = all.filter(|line| seen.insert(*line)).take(MAX_PROMPTS).take_while(fits);
        let mut prompts: Vec<String> = kept.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        prompts.reverse();
        if bytes.len() > 2 * MAX_BYTES {
            let _ =
                replace(&self.dir.join(HISTORY), prompts.iter().map(|text| line(text)).collect::<String>().as_bytes());
        }
        (prompts, has_draft)
    }
}

impl Drop for Prompts {
    fn drop(&mut self) {
        let empty = self.draft.iter().filter(|(_, file)| file.metadata().is_ok_and(|file| file.len() == 0));
        empty.for_each(|(path, _)| drop(std::fs::remove_file(path)));
    }
}
