//! Commands that run other commands: wrappers, nested shells, `xargs` and `find -exec`.

use super::command::Simple;
use super::options::{is_option, possible_starts};
use super::table::{self, TABLE, Wrapper};
use super::template::find_placeholder;
use super::word::{Listing, Value, Word};
use super::{Action, Dirs, Nature, Walker};

const UNTOLD: &str = "the command that it runs cannot be told from its text";

fn runs_for_fd(option: &str) -> bool {
    option.starts_with("--exec") || (is_option(option) && !option.starts_with("--") && option.contains(['x', 'X']))
}

impl Walker<'_> {
    /// Returns whether the command was one of them. `listed` is as in `Walker`.
    pub(super) fn wrapper(&mut self, name: &str, simple: &Simple, listed: Option<Listing>) -> bool {
        if matches!(name, "xargs" | "parallel" | "fd" | "fdfind") {
            self.check_script_template(&simple.words, find_placeholder(simple.args()), listed.as_ref());
        }
        if TABLE.shells.iter().any(|shell| shell == name) {
            self.shell(name, simple);
        } else if let ("fd" | "fdfind", Some(at)) =
            (name, simple.words.iter().position(|word| word.literal().is_some_and(runs_for_fd)))
        {
            self.program(name, simple, None);
            self.unclear(&simple.text(), UNTOLD);
            self.inner(Simple { guessed: true, ..simple.from(at + 1) });
        } else if name == "find" {
            self.find(simple);
        } else if let Some((wrapper, args)) = table::lookup(&TABLE.wrappers, name, simple.args()) {
            if table::lookup(&TABLE.readers, name, simple.args()).is_some() {
                return false;
            }
            match see_through(name, wrapper, simple, listed) {
                Some(inner) => {
                    // The wrapper itself needs no consent, but a rule may still deny it.
                    self.program(name, &Simple { guessed: true, ..simple.clone() }, None);
                    self.inner(inner);
                }
                None => self.guess(name, wrapper, simple, simple.words.len() - args.len()),
            }
        } else {
            return false;
        }
        true
    }

    /// The wrapper is judged as any program, and each reading of its arguments by the deny and ask rules.
    fn guess(&mut self, name: &str, wrapper: &Wrapper, simple: &Simple, first: usize) {
        self.program(name, simple, None);
        let args = &simple.words[first..];
        let splits_a_string = |word: &Word| {
            word.literal().is_some_and(|text| is_option(text) && (text.contains('S') || text.starts_with("--s")))
        };
        let sets_evaluated = |word: &Word| {
            word.literal().and_then(|text| text.split_once('=')).is_some_and(|(name, _)| TABLE.is_evaluated(name))
        };
        if matches!(name, "xargs" | "parallel")
            || args.iter().any(sets_evaluated)
            || (name == "env" && args.iter().any(splits_a_string))
        {
            self.unclear(&simple.text(), UNTOLD);
        }
        for start in possible_starts(args, wrapper.operands) {
            let inner = Simple { guessed: true, ..simple.from(first + start) };
            match inner.words[0].literal().filter(|text| text.contains([' ', ';', '&', '|', '$', '`', '\n'])) {
                Some(script) => self.guess_script(script, None),
                None => self.apart(|walker| walker.inner(inner.clone())),
            }
        }
        if name == "watch" {
            let words = args.iter().skip(possible_starts(args, 0).pop().unwrap_or_default());
            self.guess_script(
                &words.map(|word| word.literal().unwrap_or(&word.text)).collect::<Vec<_>>().join(" "),
                None,
            );
        }
    }

    fn guess_script(&mut self, script: &str, word: Option<&Word>) {
        let mark = self.actions.len();
        self.apart(|walker| walker.walk_nested_script(script, word));
        for action in &mut self.actions[mark..] {
            match action {
                Action::Run(run) => run.nature = Nature::Guess,
                Action::Unparsed { why } => *action = Action::Unclear { text: script.into(), why },
                _ => {}
            }
        }
    }

    fn shell(&mut self, name: &str, simple: &Simple) {
        let args = simple.args();
        let flags: Vec<_> =
            args.iter().map_while(Word::literal).take_while(|word| is_option(word) || *word == "pipefail").collect();
        let has_flag = |word: &Word, letter| {
            word.literal().is_some_and(|flag| is_option(flag) && !flag.starts_with("--") && flag.contains(letter))
        };
        let plain = |flag: &&str| *flag == "pipefail" || flag[1..].chars().all(|c| "ceuxo".contains(c));
        let script = args.get(flags.len()).and_then(Word::literal);
        let is_bash = matches!(simple.trusted_name(), Some("bash" | "sh")) && !simple.altered;
        // A loop's variables are not the inner shell's.
        let variables = std::mem::take(&mut self.loop_variables);
        // On macOS, `sh` and `/bin/bash` are bash 3 whichever bash comes first on PATH.
        let outer_shell = self.shell_program.clone();
        if matches!(simple.trusted_name(), Some("bash" | "sh")) {
            self.shell_program = simple.words[0].literal().unwrap_or(name).into();
        }
        match script.filter(|_| args[..flags.len()].iter().any(|word| has_flag(word, 'c'))) {
            Some(script) if is_bash && !simple.guessed && flags.iter().all(plain) => {
                self.program(name, &Simple { guessed: true, ..simple.clone() }, None);
                self.apart(|walker| walker.walk_nested_script(script, args.get(flags.len())));
            }
            Some(script) => {
                self.program(name, simple, None);
                self.guess_script(script, args.get(flags.len()).filter(|_| !simple.guessed));
            }
            None => {
                self.program(name, simple, None);
                let from_stream =
                    script.is_none_or(|file| file == "-" || file.starts_with("/dev/") || file.starts_with("/proc/"));
                let only_prints = flags == ["--version"] && args.len() == 1;
                if !only_prints
                    && (from_stream
                        || !flags.iter().all(|flag| plain(flag) || *flag == "-n")
                        || args.iter().any(|word| has_flag(word, 'c')))
                {
                    self.unclear(&simple.text(), "the script that it runs cannot be told from its text");
                } else if let Some(file) = script {
                    // `bash deploy` runs what `./deploy` would.
                    let words = [vec![Word::plain(file)], args[flags.len() + 1..].to_vec()].concat();
                    self.inner(Simple { words, guessed: true, ..Simple::default() });
                }
            }
        }
        self.loop_variables = variables;
        self.shell_program = outer_shell;
    }

    fn find(&mut self, simple: &Simple) {
        let mut own = Simple { words: Vec::new(), ..simple.clone() };
        let mut commands = Vec::new();
        let mut words = simple.words.iter();
        while let Some(word) = words.next() {
            if !["-exec", "-execdir", "-ok", "-okdir"].iter().any(|action| word.is(action)) {
                own.words.push(word.clone());
                continue;
            }
            let mut command: Vec<Word> = Vec::new();
            for next in words.by_ref() {
                if next.is(";") || (next.is("+") && command.last().is_some_and(|last| last.is("{}"))) {
                    break;
                }
                command.push(next.clone());
            }
            commands.push((command, word.is("-exec") || word.is("-ok")));
        }
        // A word that is not known could be `-exec`, or the `;` that ends one.
        if simple.words.iter().any(|word| {
            word.values().is_none_or(|values| {
                word.literal().is_none() && values.iter().any(|value| is_option(value) || value == ";")
            })
        }) {
            self.unclear(&simple.text(), "its arguments are known only when the command runs");
        }
        if !commands.is_empty() {
            self.program("find", &Simple { guessed: true, ..simple.clone() }, None);
        }
        self.program("find", &own, None);
        let listed = self.listed.take();
        let runs_nothing = commands.is_empty();
        for (words, same_directory) in commands {
            self.check_script_template(&words, "{}", listed.as_ref());
            let words = substitute(words, "{}", listed.clone().filter(|_| same_directory));
            self.apart(|walker| {
                if !same_directory {
                    walker.dirs = Dirs::ANYWHERE;
                }
                walker.inner(Simple { words, prefix: String::new(), ..*simple });
            });
        }
        self.listed = listed.filter(|_| runs_nothing);
    }
}

/// The wrapped command, if the wrapper changes nothing that matters and its arguments are all understood.
fn see_through(name: &str, wrapper: &Wrapper, simple: &Simple, listed: Option<Listing>) -> Option<Simple> {
    let flags = wrapper.flags.as_ref()?;
    simple.trusted_name()?;
    let (mut at, mut placeholder) = (1, None);
    while let Some(option) = simple.words.get(at)?.literal().filter(|word| is_option(word)) {
        at += 1;
        if option == "--" {
            break;
        } else if !flags.iter().any(|flag| flag == option) {
            let (known, attached) =
                wrapper.valued.iter().find_map(|known| Some((known, option.strip_prefix(known.as_str())?)))?;
            let value = if attached.is_empty() { simple.words.get(at)?.literal()? } else { attached };
            at += usize::from(attached.is_empty());
            placeholder = (known == "-I").then_some(value).or(placeholder);
        }
    }
    simple.words.get(at..at + wrapper.operands)?.iter().try_for_each(|word| word.literal().map(drop))?;
    let mut inner = simple.from(at + wrapper.operands);
    // `time` is a keyword, and assignments after it are the shell's own.
    while matches!(name, "env" | "time") && inner.words.first()?.literal().is_some_and(|word| word.contains('=')) {
        let assignment = inner.words.remove(0);
        inner.assign(assignment.literal()?);
    }
    if inner.words.first()?.is("-") {
        return None;
    }
    // Another separator could cut a listed path into any text.
    let listed = listed
        .filter(|_| !simple.words[..at].iter().any(|word| word.literal().is_some_and(|word| word.starts_with("-d"))));
    match (name, placeholder) {
        ("xargs", Some(placeholder)) => inner.words = substitute(inner.words, placeholder, listed),
        ("xargs", None) => {
            inner.words.push(Word { value: listed.map_or(Value::Unknown, Value::Below), ..Word::unknown("…") })
        }
        _ => {}
    }
    Some(inner)
}

fn substitute(mut words: Vec<Word>, placeholder: &str, listed: Option<Listing>) -> Vec<Word> {
    for word in &mut words {
        if word.is(placeholder) {
            word.value = listed.clone().map_or(Value::Unknown, Value::Below);
        } else if word.values().is_some_and(|values| values.iter().any(|value| value.contains(placeholder))) {
            word.value = Value::Unknown;
        }
    }
    words
}
