//! Splits a search program's arguments as `getopt_long` does.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

const NAME_OPTIONS: [&str; 5] = ["-l", "-q", "--quiet", "--files-with-matches", "--files-without-match"];
/// The options that override `-l`, `-L` or `-q`, or open the matching files in a pager.
const OVERRIDING_OPTION_PREFIXES: [&str; 7] = ["-O", "--json", "--no-fi", "--no-na", "--no-q", "--no-json", "--op"];

/// The options of one program that take a value.
pub struct Syntax {
    pub short_with_value: &'static str,
    /// Separated by spaces.
    pub long_with_value: &'static str,
    /// Options without a value whose names are also abbreviations of the above. Separated by spaces.
    pub long_without_value: &'static str,
}

pub struct ParsedOption {
    /// With its dashes. A cluster of short options is split into single ones.
    pub name: String,
    pub value: Option<OsString>,
}

#[derive(Default)]
pub struct ParsedArguments {
    pub options: Vec<ParsedOption>,
    /// The options and their values as they were given.
    pub option_words: Vec<OsString>,
    pub operands: Vec<OsString>,
    /// The number of `operands` before `--`, if it was given.
    pub separator_index: Option<usize>,
}

impl ParsedOption {
    /// Whether it is one of `names`, or an abbreviation of one.
    pub fn is_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| *name == self.name || (self.name.len() > 4 && name.starts_with(&self.name)))
    }

    pub fn to_words(&self) -> Vec<OsString> {
        match &self.value {
            Some(value) if self.name.starts_with("--") => {
                vec![[self.name.as_ref(), value.as_os_str()].join("=".as_ref())]
            }
            Some(value) => vec![self.name.clone().into(), value.clone()],
            None => vec![self.name.clone().into()],
        }
    }
}

impl ParsedArguments {
    pub fn parse(arguments: &[OsString], syntax: &Syntax) -> Self {
        let mut parsed = Self::default();
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            let bytes = word.as_bytes();
            if parsed.separator_index.is_some() || bytes.len() < 2 || bytes[0] != b'-' {
                parsed.operands.push(word.clone());
            } else if bytes == b"--" {
                parsed.separator_index = Some(parsed.operands.len());
            } else {
                parsed.option_words.push(word.clone());
                let needs_next_word = if bytes[1] == b'-' {
                    parsed.add_long_option(bytes, syntax)
                } else {
                    parsed.add_short_options(&bytes[1..], syntax)
                };
                if needs_next_word && let Some(option) = parsed.options.last_mut() {
                    option.value = words.next().cloned();
                    parsed.option_words.extend(option.value.clone());
                }
            }
        }
        parsed
    }

    /// Returns whether the next word is the option's value.
    fn add_long_option(&mut self, word: &[u8], syntax: &Syntax) -> bool {
        let mut parts = word.splitn(2, |byte| *byte == b'=');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
        let value = parts.next().map(|value| OsStr::from_bytes(value).to_owned());
        let takes_value = syntax.long_with_value.split(' ').any(|known| known.starts_with(&name[2..]))
            && !syntax.long_without_value.split(' ').any(|known| known == &name[2..]);
        let needs_next_word = takes_value && value.is_none();
        self.options.push(ParsedOption { name, value });
        needs_next_word
    }

    /// Returns whether the next word is the last option's value.
    fn add_short_options(&mut self, letters: &[u8], syntax: &Syntax) -> bool {
        for (index, letter) in letters.iter().enumerate() {
            let name = format!("-{}", char::from(*letter));
            if syntax.short_with_value.as_bytes().contains(letter) {
                let attached = &letters[index + 1..];
                self.options.push(ParsedOption { name, value: Some(OsStr::from_bytes(attached).into()) });
                return attached.is_empty();
            }
            self.options.push(ParsedOption { name, value: None });
        }
        false
    }

    pub fn has_option(&self, names: &[&str]) -> bool {
        self.options.iter().any(|option| option.is_any(names))
    }

    /// Whether a search prints only file names or nothing: it has one of `NAME_OPTIONS` or `own_options`, and
    /// no option that can override them.
    pub fn prints_only_names(&self, own_options: &[&str]) -> bool {
        let mut prints_only_names = false;
        for name in self.options.iter().map(|option| option.name.as_str()) {
            if OVERRIDING_OPTION_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                return false;
            }
            prints_only_names |= NAME_OPTIONS.contains(&name) || own_options.contains(&name);
        }
        prints_only_names
    }

    /// The number of leading `operands` that are patterns: 0 if an option supplies the patterns.
    pub fn count_pattern_operands(&self) -> usize {
        let is_pattern = |option: &ParsedOption| option.is_any(&["-e", "-f", "--regexp"]) || option.name == "--file";
        usize::from(!self.options.iter().any(is_pattern)).min(self.operands.len())
    }
}
