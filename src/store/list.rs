//! Finding and naming conversations. Only the start of a transcript is ever read for it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Deserialize;

use super::{TRANSCRIPT, entries, project_name};
use crate::protocol::{FORMAT_VERSION, Listing, Reach, short_id};
use crate::text;

const NAME: &str = "name";
/// Hooks and declared tools come before the first prompt.
const HEAD_BYTES: u64 = 2 << 20;
/// Of each line. The longest path fits in it.
const LINE_BYTES: u64 = 5000;

/// All saved conversations, as seen from one project.
#[derive(Clone)]
pub struct Library {
    root: PathBuf,
    project: PathBuf,
}

pub struct Head {
    pub version: u32,
    workspace: String,
    /// None if nothing was ever sent.
    opening: Option<String>,
}

pub(super) fn head(dir: &Path) -> io::Result<Head> {
    #[derive(Deserialize)]
    struct Line {
        version: Option<u32>,
        workspace: Option<String>,
        text: Option<String>,
    }
    let mut head = Head { version: FORMAT_VERSION, workspace: String::new(), opening: None };
    let mut reader = BufReader::new(File::open(dir.join(TRANSCRIPT))?.take(HEAD_BYTES));
    let mut line = Vec::new();
    while head.opening.is_none() && (&mut reader).take(LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
        let is = |kind: &str| {
            memchr::memmem::find(&line[..line.len().min(200)], format!(r#""type":"{kind}""#).as_bytes()).is_some()
        };
        // What is wanted comes early in its line, so the line is cut there and closed.
        let parse = |end: usize, closing: &str| {
            serde_json::from_slice::<Line>(&[&line[..end], closing.as_bytes()].concat()).ok()
        };
        if is("prompt") || is("reply") {
            let whole_or_cut =
                parse(line.len(), "").or_else(|| (0..=line.len()).rev().take(8).find_map(|end| parse(end, "\"}")));
            head.opening =
                Some(whole_or_cut.and_then(|line| line.text).unwrap_or_else(|| "(its start is damaged)".into()));
        } else if let Some(start) = is("start")
            .then(|| {
                memchr::memmem::find(&line, br#","system":"#)
                    .map_or_else(|| parse(line.len(), ""), |end| parse(end, "}"))
            })
            .flatten()
        {
            (head.version, head.workspace) =
                (start.version.unwrap_or(head.version), start.workspace.unwrap_or_default());
        }
        if head.opening.is_none() && !line.ends_with(b"\n") {
            reader.skip_until(b'\n')?;
        }
        line.clear();
    }
    if reader.get_ref().limit() == 0 {
        head.opening.get_or_insert_default();
    }
    Ok(head)
}

pub fn name(dir: &Path) -> Option<String> {
    Some(std::fs::read_to_string(dir.join(NAME)).ok()?.trim().to_owned()).filter(|name| !name.is_empty())
}

pub fn rename(dir: &Path, name: &str) -> io::Result<()> {
    super::replace(&dir.join(NAME), format!("{name}\n").as_bytes())
}

/// A conversation's folder, with the time and size of its transcript.
type Stat = (jiff::Timestamp, PathBuf, u64);

fn describe((changed, dir, bytes): Stat) -> Option<Listing> {
    let Head { workspace, opening, .. } = head(&dir).ok()?;
    let (id, opening) = (dir.file_name()?.to_str()?.into(), text::one_line(&opening?, 200));
    Some(Listing { id, workspace, name: name(&dir), opening, changed, bytes, dir })
}

impl Library {
    pub fn new(data_dir: &Path, workspace: &Path) -> Self {
        let root = data_dir.join("projects");
        Self { project: root.join(project_name(workspace)), root }
    }

    /// The folder for a conversation that has not begun.
    pub fn new_dir(&self, id: Option<uuid::Uuid>) -> PathBuf {
        self.project.join(id.unwrap_or_else(uuid::Uuid::now_v7).to_string())
    }

    /// In no order.
    pub fn folders(&self, reach: Reach) -> impl Iterator<Item = PathBuf> + use<> {
        let projects = match reach {
            Reach::All => entries(&self.root).map(|project| project.path()).collect(),
            Reach::Project | Reach::Conversation => vec![self.project.clone()],
        };
        projects.into_iter().flat_map(|project| entries(&project)).map(|conversation| conversation.path())
    }

    fn stats(&self, reach: Reach) -> Vec<Stat> {
        let stat = |dir: PathBuf| {
            let file = dir.join(TRANSCRIPT).metadata().ok().filter(|file| file.is_file())?;
            Some((file.modified().ok()?.try_into().ok()?, dir, file.len()))
        };
        let mut all: Vec<Stat> = self.folders(reach).filter_map(stat).collect();
        all.sort_unstable_by(|a, b| b.cmp(a));
        all
    }

    /// The latest first.
    pub fn dirs(&self, reach: Reach) -> Vec<PathBuf> {
        self.stats(reach).into_iter().map(|(_, dir, _)| dir).collect()
    }

    /// As `dirs`, each with the time of its last record.
    pub fn list_dated_dirs(&self, reach: Reach) -> Vec<(jiff::Timestamp, PathBuf)> {
        self.stats(reach).into_iter().map(|(modified, dir, _)| (modified, dir)).collect()
    }

    /// The latest first, without those in which nothing was sent.
    pub fn list(&self, reach: Reach) -> impl Iterator<Item = Listing> + use<> {
        self.stats(reach).into_iter().filter_map(describe)
    }

    /// By its id, the start or the end of that, or its name. This project's come first.
    pub fn find(&self, wanted: &str) -> Result<Listing> {
        let wanted = wanted.trim().to_lowercase();
        let has_id = |(_, dir, _): &Stat| {
            let id = dir.file_name().unwrap_or_default().to_string_lossy();
            wanted.len() >= 4 && (id.starts_with(&wanted) || id.ends_with(&wanted))
        };
        let has_name = |(_, dir, _): &Stat| name(dir).is_some_and(|name| name.to_lowercase() == wanted);
        for reach in [Reach::Project, Reach::All] {
            let mut found: Vec<_> =
                self.stats(reach).into_iter().filter(|it| has_id(it) || has_name(it)).filter_map(describe).collect();
            if found.len() > 1 {
                let ids: Vec<_> = found.iter().take(10).map(|listing| short_id(&listing.id)).collect();
                bail!("`{wanted}` fits {} conversations. Give one's id: {}.", found.len(), ids.join(", "));
            }
            if let Some(listing) = found.pop() {
                return Ok(listing);
            }
        }
        bail!("There is no conversation `{wanted}`. `triptych sessions` lists them.")
    }

    pub fn is_here(&self, dir: &Path) -> bool {
        dir.starts_with(&self.project)
    }

    /// As `find`, for one that is to go on here. Its system prompt and its paths are about its own project.
    /// One whose folder is gone, as after a move, is given too, and must be forked.
    pub fn find_here(&self, wanted: &str) -> Result<Listing> {
        let found = self.find(wanted)?;
        if !self.is_here(&found.dir) && Path::new(&found.workspace).is_dir() {
            let (place, id) = (text::word(&found.workspace), short_id(&found.id));
            bail!("That conversation belongs to another folder. To resume it: cd {place} && triptych --resume {id}");
        }
        Ok(found)
    }
}
