//! The patterns that the text of a deny or ask rule can be meant as. The rule matches if any of them does.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::permissions::shell::canonicalize_pattern;
use crate::permissions::wildcard::{Wildcard, fold_command, strip_quotes};

/// Bounds the expansion of alternations.
const MAX_READINGS: usize = 256;

/// Computed on first use, so that rules cost no start-up time.
#[derive(Clone, Debug)]
pub(super) struct TextReadings {
    specifier: String,
    home: PathBuf,
    patterns: OnceLock<Vec<Wildcard>>,
}

impl TextReadings {
    pub(super) fn new(specifier: &str, home: &Path) -> Self {
        Self { specifier: specifier.into(), home: home.into(), patterns: OnceLock::new() }
    }

    pub(super) fn get_patterns(&self) -> &[Wildcard] {
        let compile = || list_readings(&self.specifier, &self.home).iter().map(|text| Wildcard::new(text)).collect();
        self.patterns.get_or_init(compile)
    }
}

/// Fails if `specifier` is a regular expression, which as a wildcard pattern would match nothing.
pub(super) fn reject_regex(tool: &str, specifier: &str) -> Result<(), String> {
    let program = specifier.split(' ').next().unwrap_or_default();
    if program.starts_with('^') || [r"\s", r"\b"].iter().any(|class| program.contains(class)) {
        return Err(format!(
            "`*` is its only wildcard. For a regular expression write {{\"tool\": \"{tool}\", \"pattern\": \"…\"}}, \
             or the same as a TOML table"
        ));
    }
    Ok(())
}

/// Returns `specifier` and its corrections, each also case-folded and in canonical form.
fn list_readings(specifier: &str, home: &Path) -> Vec<String> {
    let unlabelled = specifier.strip_prefix("command:").unwrap_or(specifier);
    let unquoted = strip_quotes(unlabelled.trim());
    let mut readings = vec![specifier.to_owned()];
    for item in split_list(unquoted) {
        readings.extend(expand_alternations(strip_quotes(item)).iter().map(|text| correct_syntax(text)));
    }
    for reading in readings.clone() {
        readings.push(reading.replace(['"', '\''], ""));
        readings.push(merge_short_options(&reading));
        if reading.contains(['~', '$']) {
            let with_tilde = reading.replace('"', "").replace("${HOME}", "~").replace("$HOME", "~");
            readings.push(with_tilde.replace('~', &home.to_string_lossy()));
            readings.push(with_tilde.replace('~', "$HOME"));
            readings.push(with_tilde);
        }
    }
    readings.sort();
    readings.dedup();
    for reading in readings.clone() {
        let folded = fold_command(&reading).into_owned();
        readings.extend(canonicalize_pattern(&folded));
        readings.push(folded);
    }
    // A correction must never widen the rule to every command.
    readings.retain(|reading| reading == specifier || reading.contains(|c| !"* ".contains(c)));
    readings.sort();
    readings.dedup();
    readings
}

/// Returns `text` and, if it is a list such as `rm *, mv *` or `Explore, Plan`, its items.
fn split_list(text: &str) -> Vec<&str> {
    let items: Vec<_> = text.split(',').map(str::trim).collect();
    let is_item = |item: &&str| item.ends_with('*') || !item.contains(' ');
    let is_list = !text.contains('{') && items.iter().all(is_item);
    std::iter::once(text).chain(items.into_iter().filter(|_| is_list)).collect()
}

/// Returns `text` and the expansions of each `{a,b}` and `(a|b)` in it.
fn expand_alternations(text: &str) -> Vec<String> {
    let mut expansions = vec![text.to_owned()];
    let mut index = 0;
    while index < expansions.len() && expansions.len() < MAX_READINGS {
        let current = expansions[index].clone();
        index += 1;
        for (open, separator, close) in [('{', ',', '}'), ('(', '|', ')')] {
            if let Some((before, rest)) = current.split_once(open)
                && let Some((choices, after)) = rest.split_once(close)
                && choices.contains(separator)
                && !choices.contains([';', '&'])
            {
                expansions.extend(choices.split(separator).map(|choice| format!("{before}{}{after}", choice.trim())));
                break;
            }
        }
    }
    expansions
}

/// Corrects the ways in which "with any arguments" is mistyped, a stray parenthesis and typographic dashes.
fn correct_syntax(text: &str) -> String {
    let mut text = text.replace(" —", " --").replace(" –", " --");
    if text.starts_with('(') || !text.contains('(') {
        text = text.trim_matches(['(', ')']).into();
    }
    while text.contains("**") {
        text = text.replace("**", "*");
    }
    let suffixes = [": *", ":*", ":", "...", "…"];
    if let Some(prefix) = suffixes.iter().find_map(|suffix| text.strip_suffix(suffix)) {
        text = format!("{} *", prefix.trim_end());
    } else if let Some(prefix) = text.strip_suffix(".*").filter(|prefix| prefix.ends_with(char::is_alphabetic)) {
        text = format!("{prefix} *");
    }
    // As in `git:push *` and `git:* push`.
    match text.split_once(':') {
        Some((program, rest)) if !program.contains([' ', '*']) && !program.is_empty() && !rest.starts_with('/') => {
            format!("{program} {}", rest.trim_start())
        }
        _ => text,
    }
}

/// Turns `rm -r -f *` into `rm -rf *`, the form in which a command's options are combined for matching.
fn merge_short_options(text: &str) -> String {
    let mut words: Vec<String> = Vec::new();
    let is_short_option = |word: &str| word.len() == 2 && word.starts_with('-') && word.ends_with(char::is_alphabetic);
    for word in text.split(' ') {
        match words.last_mut() {
            Some(last) if is_short_option(last) && is_short_option(word) => last.push_str(&word[1..]),
            _ => words.push(word.into()),
        }
    }
    words.join(" ")
}
