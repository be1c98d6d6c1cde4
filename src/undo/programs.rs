//! `assets/undo.toml`, which documents the fields.

use std::sync::LazyLock;

use serde::Deserialize;

pub static PROGRAMS: LazyLock<Programs> =
    LazyLock::new(|| toml::from_str(include_str!("../../assets/undo.toml")).expect("the built-in undo table is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Programs {
    pub external_effects: CommandList,
    pub argument_writers: CommandList,
    pub block_writers: CommandList,
    pub source_writers: CommandList,
    editors: Vec<String>,
    package_managers: Vec<PackageManager>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackageManager {
    commands: CommandList,
    pub files: Vec<String>,
    #[serde(default)]
    pub directories: Vec<String>,
}

#[derive(Deserialize)]
pub struct CommandList(Vec<String>);

impl CommandList {
    /// `command` is the text of one simple command.
    pub fn contains(&self, command: &str) -> bool {
        let (program, arguments) = split_program(command);
        self.0.iter().any(|entry| match entry.split_once(' ') {
            Some((name, subcommand)) => name == program && arguments.clone().take(3).any(|word| word == subcommand),
            None => entry == program,
        })
    }
}

/// The program's name, without its directory and the variable assignments before it, and its arguments.
pub fn split_program(command: &str) -> (&str, impl Iterator<Item = &str> + Clone) {
    let mut words = command.split_whitespace();
    let path = words.find(|word| !word.contains('=')).unwrap_or_default();
    (path.rsplit('/').next().unwrap_or(path), words)
}

impl Programs {
    pub fn is_editor(&self, process_name: &str) -> bool {
        let name = process_name.to_lowercase();
        self.editors.iter().any(|editor| name.starts_with(editor))
    }

    pub fn find_package_managers(&self, commands: &[String]) -> impl Iterator<Item = &PackageManager> {
        self.package_managers.iter().filter(|manager| commands.iter().any(|command| manager.commands.contains(command)))
    }
}
