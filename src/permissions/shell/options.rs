//! Telling a command's options from its operands, as getopt would.

use super::word::{Value, Word};

#[derive(Default)]
pub struct Arguments<'a> {
    /// As written: `-la`, `--color=auto`.
    pub options: Vec<&'a str>,
    /// The `valued` options, each with the word after it.
    pub values: Vec<(&'a str, &'a str)>,
    pub operands: Vec<&'a Word>,
    /// Whether some word could turn out to be an option.
    pub uncertain: bool,
    /// What looks like an option after a `--`, which could itself have been some option's value.
    pub after_dashes: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    /// The word after one of the `valued` options is neither an option nor an operand.
    pub fn split(args: &'a [Word], valued: &[String]) -> Self {
        let mut split = Self::default();
        let mut ended = false;
        let mut words = args.iter().peekable();
        while let Some(word) = words.next() {
            match &word.value {
                Value::Literal(text) if text == "--" && !ended => ended = true,
                Value::Literal(text) if is_option(text) && !ended => {
                    split.options.push(text);
                    if valued.contains(text) {
                        let value = words.next_if(|value| value.literal().is_some_and(|value| !is_option(value)));
                        split.values.extend(value.and_then(Word::literal).map(|value| (text.as_str(), value)));
                    }
                }
                value => {
                    split.uncertain |= match value {
                        Value::Literal(_) | Value::Below(_) => false,
                        // `--include=*.rs` is a glob that matches nothing, and so stays as it is.
                        Value::Among(values)
                            if !ended
                                && !values.is_empty()
                                && values.iter().all(|value| value.starts_with("--") && value.contains('=')) =>
                        {
                            split.options.extend(values.iter().map(String::as_str));
                            continue;
                        }
                        Value::Among(values) => values.iter().any(|value| is_option(value)),
                        Value::Unknown => true,
                    };
                    split.after_dashes.extend(word.literal().filter(|text| is_option(text)));
                    split.operands.push(word);
                }
            }
        }
        split
    }

    /// Whether any of `listed` may be given: alone, in a cluster, with a value or abbreviated.
    pub fn may_have(&self, listed: &[impl AsRef<str>]) -> bool {
        let gives = |option: &str, listed: &str| match (option.strip_prefix("--"), listed.strip_prefix("--")) {
            (Some(name), Some(full)) => !name.is_empty() && full.starts_with(name.split('=').next().unwrap_or(name)),
            (None, None) => listed.get(1..).is_some_and(|letter| option.contains(letter)),
            _ => false,
        };
        self.options
            .iter()
            .chain(&self.after_dashes)
            .any(|option| listed.iter().any(|listed| gives(option, listed.as_ref())))
    }

    /// Whether every option is certainly one of `known`.
    pub fn has_only(&self, known: &[String], valued: &[String]) -> bool {
        let is_known = |option: &str| {
            if option.starts_with("--") {
                return known.iter().any(|known| option.split('=').next() == Some(known));
            }
            for letter in option.chars().skip(1).map(|letter| format!("-{letter}")) {
                if !known.contains(&letter) || valued.contains(&letter) {
                    return known.contains(&letter);
                }
            }
            true
        };
        !self.uncertain && self.after_dashes.is_empty() && self.options.iter().all(|option| is_known(option))
    }

    /// The values of these options, whether they follow an `=` or a space.
    pub fn values_of(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        let attached = self.options.iter().filter_map(|option| option.split_once('='));
        attached
            .chain(self.values.iter().copied())
            .filter(move |(name, _)| names.contains(name))
            .map(|(_, value)| value)
    }

    /// The text in options that could be a path: `--file=PATH`, `-fPATH`.
    pub fn attached_values(&self) -> impl Iterator<Item = &'a str> {
        self.options.iter().flat_map(|option| match option.strip_prefix("--") {
            Some(long) => long.split_once('=').map(|(_, value)| value).into_iter().collect(),
            None => {
                let letters = option[1..].chars().take(8).take_while(char::is_ascii_alphanumeric).count();
                (2..=letters + 1)
                    .map(|at| &option[at..])
                    .filter(|value| !matches!(*value, "" | "/"))
                    .collect::<Vec<_>>()
            }
        })
    }
}

pub fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with('-')
}

/// The places where a subcommand or a wrapped command could start, without knowing which options take a value.
pub fn possible_starts(args: &[Word], mut operands: usize) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut after_option = false;
    for (at, word) in args.iter().enumerate().take(64) {
        let text = word.literal().unwrap_or_default();
        let assigns =
            word.text.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        if text.starts_with(['-', '+']) || assigns {
            after_option = !assigns && text != "--";
            continue;
        }
        starts.push(at);
        if !std::mem::take(&mut after_option) {
            let Some(left) = operands.checked_sub(1) else { break };
            operands = left;
        }
    }
    starts
}
