//! The texts of a simple command that rules are tried on.

use super::command::Simple;
use super::equivalents::EQUIVALENTS;
use super::options::possible_starts;
use super::suggestion::suggest_specifier;
use super::variants::{find_movable_options, has_opaque_argument, list_variants};
use super::word::Word;
use crate::permissions::wildcard::{Wildcard, fold_word};

/// Options are rearranged only for this many of the first and of the last possible positions of a subcommand.
const MAX_REARRANGED_STARTS: usize = 3;

#[derive(Debug, Default)]
pub struct Spellings {
    /// Texts that an allow rule may match, each with how much of its start the rule must spell out. That keeps
    /// `Bash(env *)` from allowing whatever `env` runs.
    pub exact: Vec<(String, usize)>,
    /// Every text that deny and ask rules are tried on.
    pub loose: Vec<String>,
    /// Texts of the command that this one stands in for, such as `pip install x` for `uv pip install x`.
    pub substituted: Vec<String>,
    /// Where some words are known only when the command runs: each loose text's part before the first of them.
    pub known_starts: Vec<String>,
    /// The specifier of the narrowest rule that is likely to be useful again. None if only the whole line will do.
    pub suggestion: Option<String>,
}

fn join<'a>(program: &str, args: impl IntoIterator<Item = &'a Word>, spell: impl Fn(&Word) -> String) -> String {
    args.into_iter().fold(program.to_owned(), |line, word| line + " " + &spell(word))
}

fn bare(word: &Word) -> String {
    word.literal().unwrap_or(&word.text).to_owned()
}

impl Spellings {
    pub(super) fn unknown_program(text: &str) -> Self {
        Self { exact: vec![(text.into(), text.len())], suggestion: Some(Wildcard::escape(text)), ..Self::default() }
    }

    /// `essential` is the arguments without the program's harmless global options.
    pub(super) fn of(simple: &Simple, name: &str, essential: &[Word]) -> Self {
        let (program, args) = (&simple.words[0], &simple.words[1..]);
        let written = simple.text();
        let mut spellings = Self::unknown_program(&written);
        spellings.exact[0].1 = if simple.prefix.is_empty() { 0 } else { simple.prefix.len() + program.text.len() };
        if !simple.altered {
            let program = if simple.trusted_name().is_some() { name.into() } else { program.canonical() };
            let texts =
                [simple.own_text(), join(&program, args, Word::canonical), join(&program, essential, Word::canonical)];
            spellings.exact.extend(texts.map(|text| (text, 0)));
            if simple.trusted_name().is_none() && !program.starts_with(['/', '\'']) {
                let other = program.strip_prefix("./").map_or_else(|| format!("./{program}"), str::to_owned);
                spellings.exact.extend(other.contains('/').then(|| (join(&other, args, Word::canonical), 0)));
            }
            // What `python3 -` does is in its input, which its own text does not show.
            let exact = || (!simple.has_input).then(|| Wildcard::escape(&simple.own_text()));
            let words: Vec<_> = std::iter::once(program).chain(essential.iter().map(Word::canonical)).collect();
            spellings.suggestion = suggest_specifier(&words).or_else(exact);
        } else if simple.has_input {
            spellings.suggestion = None;
        }

        spellings.loose =
            vec![written, simple.own_text(), join(&bare(program), args, bare), join(name, args, Word::canonical)];
        spellings.add_loose_texts(name, args);
        spellings.loose.sort();
        spellings.loose.dedup();
        spellings
    }

    /// Adds the command without its global options, its canonical form, and the rearrangements of both.
    fn add_loose_texts(&mut self, name: &str, args: &[Word]) {
        let written: Vec<_> = std::iter::once(name.to_owned()).chain(args.iter().map(bare)).collect();
        let folded: Vec<_> = written.iter().map(|word| fold_word(word).into_owned()).collect();
        let module = EQUIVALENTS.unwrap_module(&folded);
        // The module's own global options may come before its subcommand, as in `python -m pip -q install`.
        if let Some([module_name, module_args @ ..]) = module.as_deref() {
            let module_name = module_name.trim_end_matches(".__main__");
            if !EQUIVALENTS.is_interpreter(module_name) {
                self.add_loose_texts(module_name, &args[args.len() - module_args.len()..]);
            }
        }
        let program = EQUIVALENTS.canonicalize_program(name);
        let mut starts = possible_starts(args, 0);
        if has_opaque_argument(&program, &folded[1..=starts.last().copied().unwrap_or(0)]) {
            self.known_starts.push(format!("{program} "));
        }
        starts.insert(0, 0);
        starts.dedup();
        for (position, &start) in starts.iter().enumerate() {
            let is_rearranged = position < MAX_REARRANGED_STARTS || starts.len() - position <= MAX_REARRANGED_STARTS;
            let mut forms = vec![[&written[..1], &written[start + 1..]].concat()];
            let canonical = EQUIVALENTS.canonicalize(&[&folded[..1], &folded[start + 1..]].concat());
            let substituted = EQUIVALENTS.find_substituted(&canonical);
            self.substituted.extend(substituted.iter().flat_map(|words| list_variants(words, &folded)));
            self.substituted.extend(substituted.map(|words| words.join(" ")));
            forms.push(canonical);
            forms.dedup();
            let unknown_index = args[start..].iter().position(|word| word.literal().is_none());
            for mut words in forms {
                self.loose.push(words.join(" "));
                if let Some(index) = unknown_index {
                    let known_count = words.len().saturating_sub(args.len() - start - index).max(1);
                    self.known_starts.push(words[..known_count].join(" ") + " ");
                }
                words.extend(find_movable_options(&program, &folded[1..=start]));
                // `git push origin --force` is `git push --force origin`, and `rm -fr` is `rm -rf`.
                if is_rearranged {
                    self.loose.extend(list_variants(&words, &folded));
                }
            }
        }
    }
}
