//! A throw-away home and project, a scripted model, and a pseudo-terminal.

mod model;
mod openai;
mod pit;
mod pty;
mod server;
mod strict;

use std::time::{Duration, Instant};

pub use model::{Model, Reply, Request, ToolResult};
pub use openai::chunk;
pub use pit::{KEY, Pit, Run, Tree};
pub use pty::Pty;
use serde_json::{Value, json};
pub use server::{Act, Server, says, tool};

pub type Call = (&'static str, Value);

pub fn bash(command: &str) -> Call {
    ("Bash", json!({"command": command}))
}

pub fn read(path: &str) -> Call {
    ("Read", json!({"file_path": path}))
}

pub fn write(path: &str, content: &str) -> Call {
    ("Write", json!({"file_path": path, "content": content}))
}

pub fn edit(path: &str, old: &str, new: &str) -> Call {
    ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

/// Returns whether the condition came true in good time.
#[must_use]
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "expected {wanted:?} in:\n{}", text.chars().take(4000).collect::<String>());
}
