//! The one writer of a conversation. It holds a lock on the file for as long as it lives.

use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};

use super::read::Source;
use super::{COPIES, OUTPUTS, TRANSCRIPT, create_private_dir, entries, open_private};
use crate::protocol::{Location, Record, short_id};

pub struct Transcript {
    dir: PathBuf,
    file: Option<File>,
    /// Apart from `file`, since records that outlive this must not keep the lock.
    source: Option<Arc<Source>>,
    /// Records that a full disk held back. They are written with the next one.
    unwritten: Vec<u8>,
    was_recreated: bool,
    is_unsaved: Arc<AtomicBool>,
}

fn id(dir: &Path) -> String {
    dir.file_name().unwrap_or_default().to_string_lossy().into()
}

fn claim(dir: &Path, way_out: &str) -> Result<File> {
    let path = dir.join(TRANSCRIPT);
    let file = OpenOptions::new()
        .read(true)
        .append(true)
        .open(&path)
        .with_context(|| format!("Cannot open {}", path.display()))?;
    // A process that has just been killed may hold the lock a moment longer, through a child that it was starting.
    for _ in 0..20 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            // Some network disks have no locks.
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(file),
        }
    }
    bail!("The conversation {} is open in another triptych. {way_out}", short_id(&id(dir)))
}

impl Transcript {
    /// Nothing is created on disk before the first record.
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, file: None, source: None, unwritten: Vec::new(), was_recreated: false, is_unsaved: Arc::default() }
    }

    pub fn open(dir: PathBuf) -> Result<Self> {
        let way_out =
            format!("Quit that one, or go on in a copy: triptych --resume {} --fork-session", short_id(&id(&dir)));
        let (file, mut last) = (claim(&dir, &way_out)?, [b'\n']);
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        // The next record must not be joined to a torn one.
        let unwritten = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
        Ok(Self {
            source: Source::open(&dir).ok(),
            dir,
            file: Some(file),
            unwritten,
            was_recreated: false,
            is_unsaved: Arc::default(),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn id(&self) -> String {
        id(&self.dir)
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join(TRANSCRIPT)
    }

    /// Hands the record to the operating system at once, so that a crash of the program cannot lose it.
    pub fn append(&mut self, record: &mut Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        let bytes = line.len() as u64;
        self.unwritten.append(&mut line);
        self.flush()?;
        let end = self.file.as_mut().and_then(|file| file.stream_position().ok());
        record.place = self.source.clone().zip(end).map(|(archive, end)| Location { archive, bytes: end - bytes..end });
        Ok(())
    }

    /// Whether the file was removed, and written again, since the last call.
    pub fn take_was_recreated(&mut self) -> bool {
        std::mem::take(&mut self.was_recreated)
    }

    /// Writes to a removed file would succeed and be lost, so its content is queued for a new one.
    fn requeue_if_removed(&mut self) -> io::Result<()> {
        let Some((file, source)) = self.file.as_ref().zip(self.source.as_ref()) else { return Ok(()) };
        if file.metadata()?.nlink() == 0 {
            self.unwritten = [source.read_all()?, std::mem::take(&mut self.unwritten)].concat();
            self.file = None;
            self.was_recreated = true;
        }
        Ok(())
    }

    /// Set while some records are only in memory. It outlives the transcript.
    pub fn get_unsaved_flag(&self) -> Arc<AtomicBool> {
        self.is_unsaved.clone()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let result = self.write_unwritten();
        self.is_unsaved.store(result.is_err(), Ordering::Relaxed);
        result
    }

    fn write_unwritten(&mut self) -> io::Result<()> {
        self.requeue_if_removed()?;
        if self.file.is_none() && !self.unwritten.is_empty() {
            let file = open_private(&self.path())?;
            // Two instances can be given the same new id.
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || file.metadata()?.len() > 0 {
                return Err(io::Error::other("another triptych has taken its id"));
            }
            (self.file, self.source) = (Some(file), Source::open(&self.dir).ok());
        }
        while let Some(file) = self.file.as_mut().filter(|_| !self.unwritten.is_empty()) {
            let written = file.write(&self.unwritten)?;
            self.unwritten.drain(..written);
        }
        Ok(())
    }

    /// The name follows from the call, so that what a crash has left can be found again.
    pub fn output_path(&self, call: &str) -> PathBuf {
        self.dir.join(OUTPUTS).join(format!("{}.txt", &blake3::hash(call.as_bytes()).to_hex()[..12]))
    }
}

/// Copies a conversation to the folder `to`. The two share their outputs and copies on disk.
pub fn fork(from: &Path, to: &Path) -> Result<()> {
    let copy = || {
        for folder in [OUTPUTS, COPIES] {
            for file in entries(&from.join(folder)) {
                let target = to.join(folder).join(file.file_name());
                create_private_dir(&to.join(folder))?;
                std::fs::hard_link(file.path(), &target).or_else(|_| std::fs::copy(file.path(), &target).map(drop))?;
            }
        }
        create_private_dir(to)?;
        std::fs::copy(from.join(TRANSCRIPT), to.join(TRANSCRIPT))
    };
    let copied = copy().inspect_err(|_| drop(std::fs::remove_dir_all(to)));
    copied.map(drop).with_context(|| format!("Cannot copy the conversation to {}", to.display()))
}

pub fn remove(dir: &Path) -> Result<()> {
    let _lock = claim(dir, "Quit that one first.")?;
    std::fs::remove_dir_all(dir).with_context(|| format!("Cannot remove {}", dir.display()))
}
