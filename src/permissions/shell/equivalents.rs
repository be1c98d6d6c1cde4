//! `assets/equivalents.toml`, which documents the fields, and the canonical form of a command.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::options::is_option;
use crate::permissions::wildcard::{Wildcard, fold_case};

pub(super) static EQUIVALENTS: LazyLock<Equivalents> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/equivalents.toml")).expect("the built-in equivalents are valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Equivalents {
    pub inspection_words: Vec<String>,
    pub inspection_options: Vec<String>,
    pub exact_only: Vec<String>,
    pub runners: Vec<String>,
    pub single_purpose: Vec<String>,
    programs: HashMap<String, Vec<String>>,
    aliases: HashMap<String, Vec<String>>,
    substitutes: HashMap<String, Vec<String>>,
    module_options: HashMap<String, char>,
    options: HashMap<String, OptionMeanings>,
    pub writers: HashMap<String, FileWriter>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct OptionMeanings {
    pub synonyms: Vec<Vec<String>>,
    pub implies: HashMap<String, Vec<String>>,
    pub valued: Vec<String>,
    pub attached: Vec<String>,
    pub prefixes: Vec<String>,
    pub opaque: Vec<Wildcard>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FileWriter {
    pub when: Option<Vec<String>>,
    pub unless: Vec<String>,
    pub despite: Vec<String>,
    pub operands: WrittenOperands,
    pub outputs: Vec<String>,
    pub recursive: bool,
    pub tracked: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum WrittenOperands {
    #[default]
    All,
    First,
    Last,
    None,
}

/// Returns the number of words in `command` if `words` starts with them.
pub(super) fn match_prefix(words: &[String], command: &str) -> Option<usize> {
    let mut count = 0;
    for expected in command.split(' ') {
        words.get(count).filter(|word| *word == expected)?;
        count += 1;
    }
    Some(count)
}

/// Replaces the longest prefix of `words` that `table` lists with its key. Returns whether there was one.
fn replace_prefix(words: &mut Vec<String>, table: &HashMap<String, Vec<String>>) -> bool {
    let entries = table.iter().flat_map(|(key, aliases)| aliases.iter().map(move |alias| (key, alias)));
    let Some((count, key)) = entries.filter_map(|(key, alias)| Some((match_prefix(words, alias)?, key))).max() else {
        return false;
    };
    words.splice(..count, key.split(' ').map(str::to_owned));
    true
}

impl Equivalents {
    /// Returns the case-folded program name without a version or `.exe`: `pip` for `pip3.12`, `vercel` for `vercel@latest`.
    pub(super) fn canonicalize_program(&self, program: &str) -> String {
        let folded = fold_case(program);
        let name = folded.strip_suffix(".exe").unwrap_or(&folded);
        let name = name.rsplit_once('@').map(|(name, _)| name).filter(|name| !name.is_empty()).unwrap_or(name);
        let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
        let is_alias = |alias: &String| match alias.strip_suffix('*') {
            Some(stem) => name.strip_prefix(stem).is_some_and(is_version),
            None => alias == name,
        };
        let entry = self.programs.iter().find(|(_, aliases)| aliases.iter().any(is_alias));
        entry.map_or(name, |(canonical, _)| canonical).into()
    }

    pub(super) fn is_interpreter(&self, program: &str) -> bool {
        self.module_options.contains_key(&self.canonicalize_program(program))
    }

    /// For `python -u -m pip list`, returns `pip list`.
    pub(super) fn unwrap_module(&self, words: &[String]) -> Option<Vec<String>> {
        let letter = *self.module_options.get(&self.canonicalize_program(words.first()?))?;
        for (index, word) in words.iter().enumerate().skip(1) {
            // The script ends the interpreter's own options, but `-W error` and `-X dev` have a value.
            if !is_option(word) && !["-W", "-X"].contains(&words[index - 1].as_str()) {
                return None;
            }
            let Some((flags, attached)) = word.strip_prefix('-').and_then(|cluster| cluster.split_once(letter)) else {
                continue;
            };
            if !flags.contains(['-', 'W', 'X', 'c']) {
                let module = Some(attached.to_owned()).filter(|module| !module.is_empty());
                let inner: Vec<_> = module.into_iter().chain(words[index + 1..].iter().cloned()).collect();
                return Some(inner).filter(|inner| !inner.is_empty());
            }
        }
        None
    }

    /// Returns the one spelling that all equivalents of the command `words` share.
    pub(super) fn canonicalize(&self, words: &[String]) -> Vec<String> {
        let mut words = self.unwrap_module(words).unwrap_or_else(|| words.to_vec());
        if let Some(program) = words.first_mut() {
            *program = self.canonicalize_program(program.trim_end_matches(".__main__"));
        }
        replace_prefix(&mut words, &self.aliases);
        words
    }

    /// Returns the command that the canonical `words` are a substitute for.
    pub(super) fn find_substituted(&self, words: &[String]) -> Option<Vec<String>> {
        let mut words = words.to_vec();
        replace_prefix(&mut words, &self.substitutes).then_some(words)
    }

    /// Returns the entries for the canonical `words`: the program's and its subcommands'.
    pub(super) fn find_option_meanings(&self, words: &[String]) -> Vec<&OptionMeanings> {
        let operands: Vec<_> = words.iter().filter(|word| !is_option(word)).take(3).map(String::as_str).collect();
        (1..=operands.len()).filter_map(|count| self.options.get(&operands[..count].join(" "))).collect()
    }
}

/// Returns the pattern of a deny or ask rule in the canonical form of the commands that it is tried on. Returns None
/// where that would drop what the rule is about, as for `python3.8 *` or `yarn run *`.
pub fn canonicalize_pattern(pattern: &str) -> Option<String> {
    let words: Vec<_> = pattern.split(' ').map(str::to_owned).collect();
    let canonical = EQUIVALENTS.canonicalize(&words);
    let names_version = words[0].contains(['.', '@']);
    let names_program_only = canonical.get(1).is_none_or(|word| word == "*");
    let drops_subcommand = canonical.len() < words.len() && names_program_only && words[1] != "-m";
    (!names_version && !drops_subcommand).then(|| canonical.join(" "))
}
