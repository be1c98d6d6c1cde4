//! A coding agent as a background task, and the front ends that talk to it.
//!
//! Build a [`Config`], give it to an [`Agent`], add any [`Tool`]s of your own, and spawn it. The
//! [`Connection`](protocol::Connection) that comes back takes commands and gives events. `examples/word_count.rs` is
//! a whole program.

mod acp;
mod agent;
mod atomic_file;
pub mod cli;
pub mod config;
mod diff;
#[cfg(test)]
mod fuzz;
pub mod headless;
pub mod hooks;
mod knowledge;
pub mod launch;
mod lock;
mod logging;
pub mod mcp;
pub mod model;
mod net;
mod paths;
pub mod permissions;
mod process;
pub mod protocol;
mod secrets;
mod spelling;
mod store;
mod subcommands;
mod text;
pub mod tools;
mod tour;
pub mod tui;
mod undo;

pub use agent::{Agent, Conversation};
pub use config::Config;
pub use tools::Tool;
