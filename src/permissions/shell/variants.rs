//! The rearrangements of a command's options and operands that deny and ask rules are tried on.

use super::equivalents::{EQUIVALENTS, OptionMeanings};
use super::options::is_option;
use crate::permissions::wildcard::{Wildcard, fold_case};

/// These limits bound the time for one command. Synonyms and implied options are found in all of its words.
const MAX_WORDS: usize = 64;
const MAX_OPERAND_BYTES: usize = 512;
const MAX_MOVED_OPTIONS: usize = 16;
const MAX_LETTERS: usize = 8;

/// A command split into its program, options and operands.
struct Command<'a> {
    program: &'a str,
    /// As written. One that takes a value is also listed with that value.
    options: Vec<String>,
    /// The letters of the short options, without attached values.
    letters: Vec<char>,
    operands: Vec<&'a str>,
    meanings: Vec<&'static OptionMeanings>,
}

impl<'a> Command<'a> {
    fn split(words: &'a [String]) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        let meanings = EQUIVALENTS.find_option_meanings(words);
        let is_attached = |option: &str| meanings.iter().flat_map(|entry| &entry.attached).any(|known| known == option);
        let is_valued = |option: &str| {
            is_attached(option) || meanings.iter().flat_map(|entry| &entry.valued).any(|known| known == option)
        };
        let mut options = Vec::new();
        let mut letters = Vec::new();
        let mut operands = Vec::new();
        let mut arguments = arguments.iter().peekable();
        while let Some(word) = arguments.next() {
            if !is_option(word) {
                operands.push(word.as_str());
                continue;
            }
            options.push(word.clone());
            let mut valued = None;
            if word.starts_with("--") {
                let (name, value) = word.split_once('=').unwrap_or((word, ""));
                options.extend((name != word).then(|| name.to_owned()));
                valued = is_valued(name).then(|| (name.to_owned(), value));
            } else {
                for (index, letter) in word.char_indices().skip(1) {
                    letters.push(letter);
                    if is_valued(&format!("-{letter}")) {
                        valued = Some((format!("-{letter}"), &word[index + letter.len_utf8()..]));
                        break;
                    }
                }
            }
            if let Some((name, attached)) = valued {
                let takes_next_word = attached.is_empty() && !word.ends_with('=') && !is_attached(&name);
                let value = arguments.next_if(|_| takes_next_word).map_or(attached, String::as_str);
                options.extend((!value.is_empty()).then(|| format!("{name} {value}")));
            }
        }
        Some(Self { program, options, letters, operands, meanings })
    }

    /// Whether `option` is given: as written, in a cluster, or abbreviated.
    fn has_option(&self, option: &str) -> bool {
        let is_abbreviation = |given: &str| given.len() > 3 && given.starts_with("--") && option.starts_with(given);
        self.options.iter().any(|given| given == option || is_abbreviation(given))
            || (option.len() == 2 && option.ends_with(&self.letters[..]))
    }

    /// Adds each synonym of a given option, and returns those that it added.
    fn add_synonyms(&mut self) -> Vec<String> {
        let mut added = Vec::new();
        for group in self.meanings.iter().flat_map(|entry| &entry.synonyms) {
            if group.iter().any(|option| self.has_option(option)) {
                added.extend(group.iter().cloned());
            }
            for (name, value) in self.options.iter().filter_map(|option| option.split_once(' ')) {
                let synonyms = group.iter().filter(|_| group.iter().any(|option| option == name));
                added.extend(synonyms.map(|option| format!("{option} {value}")));
            }
        }
        self.options.extend(added.iter().cloned());
        added
    }

    /// Adds the options that `arguments` amount to, and returns them.
    fn add_implied_options(&mut self, arguments: &[String]) -> Vec<String> {
        let is_given = |expected: &str| {
            if !expected.contains('*') {
                return (is_option(expected) && self.has_option(expected))
                    || arguments.iter().any(|word| word == expected);
            }
            let pattern = Wildcard::new(expected);
            arguments.iter().any(|word| pattern.matches(&fold_case(word)))
        };
        let entries = self.meanings.iter().flat_map(|entry| &entry.implies);
        let given = entries.filter(|(required, _)| required.split(' ').all(is_given));
        let added: Vec<_> = given.flat_map(|(_, implied)| implied.iter().cloned()).collect();
        self.options.extend(added.iter().cloned());
        added
    }

    /// Returns the operands without prefixes such as the `+` and `HEAD:` of a refspec.
    fn strip_operand_prefixes(&self) -> Vec<&'a str> {
        let mut operands = self.operands.clone();
        for operand in &mut operands {
            for prefix in self.meanings.iter().flat_map(|entry| &entry.prefixes) {
                let rest = match prefix.strip_prefix('*') {
                    Some(delimiter) => operand.split_once(delimiter).map(|(_, rest)| rest),
                    None => operand.strip_prefix(prefix.as_str()),
                };
                *operand = rest.unwrap_or(operand);
            }
        }
        operands
    }
}

/// Returns the command `words` with each of its options, or a synonym of it, moved before each of its first operands,
/// and with all options last. `arguments` also holds the global options before the subcommand.
pub(super) fn list_variants(words: &[String], arguments: &[String]) -> Vec<String> {
    let Some(mut command) = Command::split(words) else { return Vec::new() };
    let mut moved: Vec<_> = command.options.iter().take(MAX_MOVED_OPTIONS).cloned().collect();
    let written_options = moved.join(" ");
    let mut known = command.add_synonyms();
    known.extend(command.add_implied_options(arguments));
    known.extend(command.add_synonyms());

    let is_short = |option: &&String| option.len() == 2;
    let mut letters: Vec<_> = known.iter().filter(is_short).filter_map(|option| option.chars().nth(1)).collect();
    letters.sort_unstable();
    letters.dedup();
    for letter in &command.letters {
        if !letters.contains(letter) && letters.len() < MAX_LETTERS {
            letters.push(*letter);
        }
    }
    moved.extend(known);
    for first in &letters {
        moved.push(format!("-{first}"));
        moved.extend(letters.iter().filter(|second| *second != first).map(|second| format!("-{first}{second}")));
    }
    moved.sort();
    moved.dedup();

    let mut operand_lists = vec![command.operands.clone(), command.strip_operand_prefixes()];
    operand_lists.dedup();
    let mut variants = Vec::new();
    for mut operands in operand_lists {
        operands.truncate(MAX_WORDS);
        for operand in &mut operands {
            *operand = &operand[..operand.floor_char_boundary(MAX_OPERAND_BYTES)];
        }
        operands.insert(0, command.program);
        variants.push(format!("{} {written_options}", operands.join(" ")).trim_end().to_owned());
        for index in 1..=operands.len().min(4) {
            let before = operands[..index].join(" ");
            let after: String = operands[index..].iter().flat_map(|operand| [" ", operand]).collect();
            variants.extend(moved.iter().map(|option| format!("{before} {option}{after}")));
        }
    }
    variants
}

/// Returns those of `global_arguments` that mean the same after the subcommand, as in `npm -g install`.
pub(super) fn find_movable_options(program: &str, global_arguments: &[String]) -> Vec<String> {
    let meanings = EQUIVALENTS.find_option_meanings(&[program.to_owned()]);
    let is_known = |word: &&String| meanings.iter().flat_map(|entry| &entry.synonyms).any(|group| group.contains(word));
    global_arguments.iter().filter(is_known).cloned().collect()
}

/// Whether an argument, such as `git -c alias.x=push`, can turn the command into any subcommand of its program.
pub(super) fn has_opaque_argument(program: &str, arguments: &[String]) -> bool {
    let meanings = EQUIVALENTS.find_option_meanings(&[program.to_owned()]);
    let mut patterns = meanings.iter().flat_map(|entry| &entry.opaque);
    patterns.any(|pattern| arguments.iter().any(|word| pattern.matches(&fold_case(word))))
}
