//! Tests of the real binary, against a scripted model server. Names such as `a1_` and `f3_` number the fault classes:
//! `a` the model API, `f` files, `s` the shell, `p` permissions, `c` conversations, `m` MCP and `t` the terminal.
#![expect(clippy::unwrap_used, reason = "a failed step should fail its test")]

mod acp;
mod api;
mod architecture;
mod background;
mod browser;
mod compaction;
mod composer;
mod config;
#[cfg(target_os = "linux")]
mod confinement;
mod contract;
mod corpora;
mod crashes;
mod equivalent_commands;
mod files;
mod first_run;
mod headless;
mod history;
mod hook_guards;
mod hooks;
mod instructions;
mod library;
mod limits;
mod looks;
mod mcp;
mod mcp_faults;
mod mcp_http;
mod mcp_official;
mod mcp_settings;
mod mistyped_rules;
mod network;
mod planning;
mod prompt;
mod providers;
mod reading;
mod rehearsal;
mod rules;
mod screen;
mod scripts;
mod search;
mod sessions;
mod settings;
mod shell;
mod sizes;
mod skills;
mod soak;
mod subagents;
mod support;
mod terminal;
mod undo;
mod undo_limits;
mod undo_random;
mod undo_screen;
mod web;
