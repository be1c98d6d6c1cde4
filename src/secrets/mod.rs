//! Keeps secrets out of what the model receives.
//!
//! `permissions::secrets` decides which files are secret and `variables` which values are. The rest applies those
//! decisions: `command` prepares a shell command, `helper` runs in front of the programs that read many files, and
//! `output` filters every tool result.

mod command;
mod diff;
mod helper;
mod mask;
mod output;
mod saved_diff;
mod url;
pub mod variables;

pub use command::GuardedCommand;
pub use helper::run_if_invoked;
pub use output::{OutputFilter, describe_omissions};
