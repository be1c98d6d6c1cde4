//! The allow rule that is suggested for a command. For a command that only reports, it must allow none that writes.

use super::equivalents::{EQUIVALENTS, match_prefix};
use super::options::is_option;
use super::table::TABLE;

/// Returns the specifier for the command `words`, or None if only the exact command is safe to suggest.
pub(super) fn suggest_specifier(words: &[String]) -> Option<String> {
    let kept_count = count_kept_words(words, false)?;
    Some(format!("{} *", words[..kept_count].join(" ")))
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && !word.starts_with('-') && word.chars().all(|c| c.is_alphanumeric() || "-_:.".contains(c))
}

/// Returns how many of `words` the rule spells out. `is_wrapped` is set for the command of a runner such as `npx`.
fn count_kept_words(words: &[String], is_wrapped: bool) -> Option<usize> {
    let program = words.first()?;
    let runner_length = if EQUIVALENTS.is_interpreter(program) && words.get(1)? == "-m" {
        Some(2)
    } else {
        EQUIVALENTS.runners.iter().find_map(|runner| match_prefix(words, runner))
    };
    if let Some(length) = runner_length {
        words.get(length).filter(|inner| is_name(inner))?;
        return Some(length + count_kept_words(&words[length..], true)?).filter(|_| is_name(program));
    }

    let name_count = words.iter().take_while(|word| is_name(word)).count();
    let mut count = match TABLE.families.get(program) {
        _ if EQUIVALENTS.single_purpose.contains(program) => 1,
        Some(groups) if groups.contains(words.get(1)?) => 3,
        Some(_) => 2,
        None if !is_wrapped || runs_arbitrary_code(program) => return None,
        // Nothing is known of this tool's subcommands, so all are kept.
        None => words.iter().take_while(|word| is_name(word) && !word.contains('.')).count().max(1),
    };
    let is_listed = |commands: &[String]| commands.iter().any(|command| match_prefix(words, command).is_some());
    if count > name_count || is_listed(&TABLE.drastic) || is_listed(&EQUIVALENTS.exact_only) {
        return None;
    }
    let is_inspection = |word: &String| EQUIVALENTS.inspection_words.contains(word);
    if let Some(index) = words[..name_count].iter().position(is_inspection) {
        count = count.max(index + 1);
    }
    let is_inspection_option = |word: &String| {
        let name = word.split('=').next().unwrap_or_default();
        EQUIVALENTS.inspection_options.iter().any(|entry| match entry.rsplit_once(' ') {
            Some((command, option)) => option == name && match_prefix(words, command).is_some(),
            None => entry == name,
        })
    };
    match words.iter().position(|word| is_option(word) && is_inspection_option(word)) {
        Some(index) if index == count && is_name(words[index].trim_start_matches('-')) => Some(count + 1),
        Some(_) => None,
        None => Some(count),
    }
}

/// `uv run python *` would allow any program, and `uv run rm *` any deletion.
fn runs_arbitrary_code(program: &String) -> bool {
    EQUIVALENTS.is_interpreter(program)
        || TABLE.versioned.contains(program)
        || TABLE.shells.contains(program)
        || TABLE.wrappers.contains_key(program)
        || TABLE.writers.contains_key(program)
        || TABLE.readers.contains_key(program)
}
