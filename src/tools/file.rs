//! Opening a text file, and changing it so that every byte and attribute that was not asked about stays.

use std::borrow::Cow;
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use similar::{Algorithm, DiffTag};

use super::{Context, Outcome};
use crate::atomic_file::FileWrite;
use crate::protocol::Diff;
use crate::{diff, paths, text};

pub const MAX_EDIT_BYTES: u64 = 256 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Opens a regular file. A pipe or a device is refused, and never waited for.
pub fn open(path: &Path, cx: &Context) -> Result<File> {
    let name = cx.show(path);
    let metadata = path.metadata().map_err(|error| missing(path, &error, cx))?;
    ensure!(!metadata.is_dir(), "{name} is a directory. Use Glob to list its files.");
    ensure!(metadata.is_file(), "{name} is not a regular file.");
    let no_waiting = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    OpenOptions::new().read(true).custom_flags(no_waiting).open(path).with_context(|| format!("Cannot read {name}"))
}

pub fn missing(path: &Path, error: &io::Error, cx: &Context) -> anyhow::Error {
    let name = cx.show(path);
    if error.kind() != io::ErrorKind::NotFound {
        return anyhow!("Cannot read {name}: {error}");
    }
    if cx.policy().is_stored_output(path) {
        return anyhow!("{name} does not exist. {}", crate::protocol::DROPPED);
    }
    match look_alike(path) {
        Some(twin) => anyhow!("{name} does not exist, but {} does. Its exact name is \"{twin}\".", text::reveal(&twin)),
        None => anyhow!("{name} does not exist. The working directory is {}.", cx.dir.display()),
    }
}

/// A file beside `path` whose name differs only in case, or in the kind of its spaces, quotes and dashes.
fn look_alike(path: &Path) -> Option<String> {
    let fold = |name: &str| -> String {
        let plain = |c: char| match c {
            '‘' | '’' => '\'',
            '‐'..='—' => '-',
            _ if c.is_whitespace() => ' ',
            _ => c,
        };
        name.to_lowercase().chars().map(plain).collect()
    };
    let asked = path.file_name()?.to_str()?;
    let wanted = fold(asked);
    let names = path.parent()?.read_dir().ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    names.take(100_000).find(|name| name != asked && fold(name) == wanted)
}

pub struct TextFile {
    pub path: PathBuf,
    pub name: String,
    pub exists: bool,
    /// As it was before `text` was read.
    version: Option<FileVersion>,
    /// Named by a byte order mark.
    encoding: Option<&'static Encoding>,
    /// UTF-8 if there is a mark. Without one, the bytes as they are.
    pub text: Vec<u8>,
}

impl TextFile {
    /// A file that does not exist is loaded as an empty one.
    pub fn load(given: &str, cx: &Context) -> Result<Self> {
        ensure!(!given.is_empty() && !given.ends_with('/'), "file_path must name a file.");
        let (path, name) = (paths::resolve(&cx.path(given)), cx.label(given));
        let version = FileVersion::read(&path);
        let mut file = Self { exists: version.is_some(), version, path, name, encoding: None, text: Vec::new() };
        if !file.exists {
            return Ok(file);
        }
        let mut opened = open(&file.path, cx)?;
        ensure!(
            opened.metadata()?.len() <= MAX_EDIT_BYTES,
            "{} is over the limit of {} for changing a file.",
            file.name,
            text::limit(MAX_EDIT_BYTES)
        );
        opened.read_to_end(&mut file.text)?;
        if let Some((encoding, mark)) = Encoding::for_bom(&file.text) {
            file.encoding = Some(encoding);
            file.text.drain(..mark);
            if encoding != UTF_8 {
                let decoded = encoding.decode_without_bom_handling_and_without_replacement(&file.text);
                file.text = decoded
                    .with_context(|| format!("{} is not valid {}.", file.name, encoding.name()))?
                    .into_owned()
                    .into();
            }
        }
        Ok(file)
    }

    pub fn has_mark(&self) -> bool {
        self.encoding.is_some()
    }

    /// Refuses text that would leave the file in two encodings.
    pub fn accepts(&self, addition: &str) -> Result<()> {
        if !self.has_mark() && !addition.is_ascii() && str::from_utf8(&self.text).is_err() {
            bail!(
                "{} is not UTF-8 and has no byte order mark to name its encoding, so new text must be ASCII.",
                self.name
            );
        }
        Ok(())
    }

    pub fn diff(&self, new: &[u8]) -> Diff {
        let mut diff = Diff { path: self.name.clone(), creates: !self.exists, ..Diff::default() };
        diff::fill(&mut diff, &self.text, new, diff::Room::MOST);
        diff
    }

    /// Fails, and changes nothing, if another program has written the file since `load`.
    pub fn save(&self, new: &[u8], verb: &str) -> Result<Outcome> {
        self.write(new).with_context(|| format!("Cannot write {}", self.name))?;
        let diff = self.diff(new);
        let summary = diff.summary();
        Ok(Outcome { diff: Some(diff), ..Outcome::new(format!("{verb} {} ({summary}).", self.name), summary) })
    }

    fn write(&self, new: &[u8]) -> io::Result<()> {
        if self.exists {
            // A rename would replace a read-only file too.
            rustix::fs::access(&self.path, rustix::fs::Access::WRITE_OK)?;
        } else if let Some(directory) = self.path.parent() {
            std::fs::create_dir_all(directory)?;
        }
        let verify = || {
            if FileVersion::read(&self.path) == self.version {
                return Ok(());
            }
            Err(io::Error::other("another program changed it during this tool call. Read it again"))
        };
        FileWrite::new(&self.path, &self.encode(new)).commit(verify)
    }

    /// `text` in the file's encoding, after its byte order mark.
    fn encode<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(encoding) = self.encoding else { return text.into() };
        let marked = [BYTE_ORDER_MARK.as_bytes(), text].concat();
        if encoding == UTF_8 {
            return marked.into();
        }
        let to_bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        String::from_utf8_lossy(&marked).encode_utf16().flat_map(to_bytes).collect()
    }
}

/// The metadata that any write to a file, or its replacement, changes.
#[derive(PartialEq, Eq)]
struct FileVersion {
    inode: u64,
    size: u64,
    change_time: (i64, i64),
}

impl FileVersion {
    fn read(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        Some(Self {
            inode: metadata.ino(),
            size: metadata.len(),
            change_time: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }
}

pub fn ends_in_crlf(line: &[u8]) -> bool {
    line.ends_with(b"\r\n")
}

/// `new` with the line endings of the `old` text that it replaces. A line that stays keeps its own ending. A new one
/// gets that of its old neighbour or, if there is none, CRLF where `crlf` is set.
pub fn with_endings_of(old: &[u8], new: &str, crlf: bool) -> Vec<u8> {
    if !crlf && !old.contains(&b'\r') {
        return new.into();
    }
    let (old_lines, new_lines): (Vec<_>, Vec<_>) = (diff::lines(old).collect(), diff::lines(new.as_bytes()).collect());
    let endings: Vec<_> =
        old_lines.iter().filter(|line| line.ends_with(b"\n")).map(|line| ends_in_crlf(line)).collect();
    let mut wanted = vec![endings.last().copied().unwrap_or(crlf); new_lines.len()];
    if endings.contains(&true) && endings.contains(&false) {
        let (old_bare, new_bare): (Vec<_>, Vec<_>) = (
            old_lines.iter().map(|line| line.trim_ascii_end()).collect(),
            new_lines.iter().map(|line| line.trim_ascii_end()).collect(),
        );
        for op in similar::capture_diff_slices_deadline(Algorithm::Myers, &old_bare, &new_bare, diff::deadline()) {
            for (n, ending) in wanted[op.new_range()].iter_mut().enumerate() {
                let along = if op.tag() == DiffTag::Insert { 0 } else { n.min(op.old_range().len() - 1) };
                *ending = endings.get(op.old_range().start + along).copied().unwrap_or(*ending);
            }
        }
    }
    let mut text = Vec::with_capacity(new.len() + new_lines.len());
    for (line, crlf) in new_lines.into_iter().zip(wanted) {
        match line.strip_suffix(b"\n").filter(|_| crlf && !ends_in_crlf(line)) {
            Some(bare) => text.extend([bare, b"\r\n"].concat()),
            None => text.extend(line),
        }
    }
    text
}
