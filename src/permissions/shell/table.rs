//! `assets/commands.toml`, which documents the fields.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::word::Word;
use crate::permissions::wildcard::Wildcard;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/commands.toml")).expect("the built-in command table is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    harmless_variables: Vec<Wildcard>,
    evaluated_variables: Vec<Wildcard>,
    pub shells: Vec<String>,
    pub indirect: Vec<String>,
    pub versioned: Vec<String>,
    pub drastic: Vec<String>,
    pub families: HashMap<String, Vec<String>>,
    pub readers: HashMap<String, Reader>,
    pub writers: HashMap<String, Writer>,
    pub wrappers: HashMap<String, Wrapper>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reader {
    pub reads: Reads,
    pub r#unsafe: Vec<String>,
    pub only: Option<Vec<String>>,
    pub operands: Option<usize>,
    pub first: Option<First>,
    pub valued: Vec<String>,
    pub recursive: Vec<String>,
    pub single_dash: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reads {
    #[default]
    Files,
    Names,
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum First {
    Pattern,
    Format,
    Sed,
    Awk,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Writer {
    pub edit: Option<Vec<String>>,
    pub copies: Option<Copies>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Copies {
    Cp,
    Mv,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wrapper {
    pub flags: Option<Vec<String>>,
    pub valued: Vec<String>,
    pub operands: usize,
}

impl Table {
    /// Whether programs may be started with this variable set.
    pub fn may_export(&self, name: &str) -> bool {
        self.harmless_variables.iter().any(|pattern| pattern.matches(name))
    }

    pub fn is_evaluated(&self, name: &str) -> bool {
        self.evaluated_variables.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether a script may set this variable for its own use. Those that steer the shell or other programs are
    /// in capitals, with a few known exceptions.
    pub fn may_assign(&self, name: &str) -> bool {
        let own = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        self.may_export(name) || (own && !name.is_empty() && !name.ends_with("_proxy") && !name.starts_with("npm_"))
    }
}

/// The entry with the longest name that the command starts with, and the arguments after that name.
pub fn lookup<'t, 'w, T>(
    entries: &'t HashMap<String, T>,
    program: &str,
    args: &'w [Word],
) -> Option<(&'t T, &'w [Word])> {
    let mut name = program.to_owned();
    let mut found = entries.get(&name).map(|entry| (entry, args));
    for (taken, word) in args.iter().take(2).map_while(Word::literal).enumerate() {
        if word.contains(' ') {
            break;
        }
        name = format!("{name} {word}");
        found = entries.get(&name).map(|entry| (entry, &args[taken + 1..])).or(found);
    }
    found
}
