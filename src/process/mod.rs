//! The only place that starts programs, and the one that makes sure they end.

mod activity;
mod bash_version;
mod clipboard;
mod confine;
mod family;
mod foreground;
mod git;
#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod kernel;

mod modified;
mod other_writers;
mod secrets;
mod service;
mod shell;
mod spawn;
mod stage;
mod terminal;
#[cfg(target_os = "linux")]
mod unforked;
mod watchdog;

pub use activity::Activity;
pub use bash_version::query_bash_version;
pub use clipboard::{copy_in_tmux, paste_image};
pub use confine::{Confine, confines_readers, sandbox_problem};
pub use family::Children;
pub use foreground::{ProgramNotFound, capture_output, list_git_config, replace_process, stream_output};
pub use git::run_git;
pub use modified::{Modifications, find_modifications, wait_for_timestamp_boundary};
pub use other_writers::{OtherWriters, are_all_processes_visible};
use secrets::remove_api_keys;
pub use secrets::{erase_initial_secrets, key_variables, withhold};
pub use service::{Program, Service, open_browser};
pub use shell::{End, Finished, Shell, Stream};
pub use stage::Stage;
pub use terminal::{edit, page, terminal_is_lent};

/// Other systems confine nothing, and the verdict knows that.
#[cfg(not(target_os = "linux"))]
mod kernel {
    use super::confine::Restrict;

    pub fn has_landlock() -> bool {
        false
    }

    pub fn read_only(_: &std::path::Path) -> std::io::Result<Restrict> {
        sandbox()
    }

    pub fn sandbox() -> std::io::Result<Restrict> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
