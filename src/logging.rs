//! The diagnostic log: private, capped in size, and holding only this crate's own events.
//!
//! Events name what happened and never carry keys, headers, prompts or outputs.

use std::io::{self, Write};
use std::path::PathBuf;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::store::open_private;

/// A full log becomes `.old`, so at most twice this is kept.
const MAX_BYTES: u64 = 1 << 20;

pub fn init(path: PathBuf) {
    let own_events = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let format = tracing_subscriber::fmt().log_internal_errors(false).with_writer(move || Log(path.clone()));
    let _ = format.finish().with(own_events).try_init();
}

/// Opens the file for each event, since several instances share it and any of them may rotate it.
struct Log(PathBuf);

impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if self.0.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
            std::fs::rename(&self.0, self.0.with_extension("log.old"))?;
        }
        open_private(&self.0)?.write(event)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
