//! The shell's own commands, which change its directory and variables or turn text into commands.

use std::path::{Path, PathBuf};

use tree_sitter::Node;

use super::command::Simple;
use super::faithful::children;
use super::options::Arguments;
use super::spelling::Spellings;
use super::table::TABLE;
use super::word::{Value, Word};
use super::{Action, Dirs, Nature, Run, Use, Walker};
use crate::paths;

const EVALUATES: &str = "it can turn text into a command";
/// The verdict takes these to have their usual values.
const RELIED_ON: [&str; 5] = ["HOME", "PWD", "IFS", "CDPATH", "GLOBIGNORE"];

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Walker<'_> {
    /// Returns whether the command was one of them.
    pub(super) fn builtin(&mut self, name: &str, simple: &Simple) -> bool {
        let (args, text) = (simple.args(), simple.text());
        let literals = || args.iter().map(Word::literal).collect::<Option<Vec<_>>>();
        if name == "alias" {
            let definitions = args.iter().filter_map(|word| word.literal().unwrap_or(&word.text).split_once('='));
            self.sites.defined_names.extend(definitions.map(|(alias, _)| alias.to_owned()));
        }
        let inert = match name {
            "eval" | "trap" => {
                let script = literals().map(|all| {
                    let all = all.strip_prefix(&["--"]).unwrap_or(&all);
                    if name == "eval" { all.join(" ") } else { all.first().copied().unwrap_or_default().into() }
                });
                let Some(script) = script else { return self.evaluates(&text) };
                if name == "eval" {
                    self.walk_nested_script(&script, args.first().filter(|_| args.len() == 1));
                } else {
                    // A trap runs later, wherever the shell is by then.
                    self.apart(|walker| {
                        walker.dirs = Dirs::ANYWHERE;
                        walker.walk_nested_script(&script, None);
                    });
                }
                false
            }
            "source" | "." => {
                if args
                    .first()
                    .and_then(Word::literal)
                    .is_none_or(|file| file.starts_with("/dev/") || file.starts_with("/proc/"))
                {
                    self.unclear(&text, EVALUATES);
                } else {
                    self.inner(Simple { guessed: true, ..simple.from(1) });
                }
                return false;
            }
            "printf" => {
                // `-v` and `%n` assign to a variable whose name can hold a subscript.
                let assigns = |format: &str| {
                    let conversions = format.replace("%%", "");
                    let mut after_percent = conversions.split('%').skip(1);
                    format.starts_with("-v")
                        || after_percent.any(|rest| {
                            rest.trim_start_matches(|c: char| !c.is_alphabetic() || "hljztL".contains(c))
                                .starts_with('n')
                        })
                };
                let format = args.iter().find(|word| !word.is("--"));
                let known =
                    |word: &Word| word.values().is_some_and(|formats| !formats.iter().any(|format| assigns(format)));
                if !format.is_some_and(known) {
                    return self.evaluates(&text);
                }
                true
            }
            "read" => {
                let split = Arguments::split(args, &[]);
                if !split.has_only(&["-r".into()], &[])
                    || !split.operands.iter().all(|name| name.literal().is_some_and(is_name))
                {
                    return self.evaluates(&text);
                }
                split
                    .operands
                    .iter()
                    .filter_map(|name| name.literal())
                    .for_each(|name| self.sets_variable(&text, name, false));
                true
            }
            "test" | "[" => {
                if !test_is_inert(args) {
                    return self.evaluates(&text);
                }
                true
            }
            "set" => {
                let harmless = |word: &&str| {
                    let letters = word
                        .strip_prefix(['-', '+'])
                        .is_some_and(|letters| letters.chars().all(|c| "euxo".contains(c)));
                    letters || ["pipefail", "errexit", "nounset", "xtrace"].contains(word)
                };
                literals().is_some_and(|all| !all.is_empty() && all.iter().all(harmless))
            }
            "export" | "unset" => return self.evaluates(&text),
            "wait"
                if args.iter().any(|word| {
                    word.literal().map_or(word.text != "$!", |arg| arg.starts_with('-') && arg.contains('p'))
                }) =>
            {
                return self.evaluates(&text);
            }
            _ if TABLE.indirect.iter().any(|builtin| builtin == name) => return self.evaluates(&text),
            _ => return false,
        };
        let nature = if inert { Nature::ReadOnly } else { Nature::Other };
        self.record(simple, Spellings::of(simple, name, args), nature, Vec::new(), None);
        true
    }

    fn evaluates(&mut self, text: &str) -> bool {
        self.unclear(text, EVALUATES);
        true
    }

    pub(super) fn change_directory(&mut self, simple: &Simple) -> Dirs {
        let home = Word::plain(&self.home.to_string_lossy());
        let target = match (simple.name(), simple.args()) {
            (Some("cd"), []) => home,
            (Some("cd" | "pushd"), [dir]) if !dir.literal().is_some_and(|dir| dir.starts_with(['-', '+'])) => {
                dir.clone()
            }
            _ => Word::unknown(""),
        };
        // bash tries `..` as text first, and then as the disk has it.
        let moved = self
            .joined(&target, |path| if paths::tidy(path).is_dir() { paths::tidy(path) } else { paths::resolve(path) });
        let touches = match &moved.0 {
            Some(dirs) => dirs.iter().map(|dir| self.touch(dir, Use::List, false)).collect(),
            None => self.touches(&Word::unknown(""), Use::Read, false),
        };
        let spellings = Spellings::of(simple, simple.name().unwrap_or_default(), simple.args());
        self.record(simple, spellings, Nature::ReadOnly, touches, None);
        self.dirs = self.dirs.or(&moved);
        if simple.prefix.is_empty() && simple.words[0].literal() == simple.name() { moved } else { self.dirs.clone() }
    }

    /// The directories that a word can name.
    pub(super) fn joined(&self, word: &Word, settle: impl Fn(&Path) -> PathBuf) -> Dirs {
        let all = word
            .values()
            .and_then(|values| values.iter().map(|value| self.absolute(value)).collect::<Option<Vec<_>>>());
        Dirs(Some(Vec::new())).or(&Dirs(all.map(|all| all.concat().iter().map(|path| settle(path)).collect())))
    }

    pub(super) fn assignment(&mut self, node: Node<'_>, source: &str, exported: bool) {
        self.substitutions(node, source);
        let name = node.child_by_field_name("name").map_or("", |name| &source[name.byte_range()]);
        self.sets_variable(&source[node.byte_range()], name, exported);
    }

    pub(super) fn sets_variable(&mut self, text: &str, name: &str, exported: bool) {
        if RELIED_ON.contains(&name)
            || TABLE.is_evaluated(name)
            || self.loop_variables.iter().any(|(variable, _)| variable == name)
        {
            self.unclear(text, "it changes what later words mean");
        } else if !(if exported { TABLE.may_export(name) } else { TABLE.may_assign(name) }) {
            let text = if exported { format!("export {text}") } else { text.into() };
            let mut spellings = Spellings::unknown_program(&text);
            spellings.exact[0].1 = 0;
            spellings.loose.push(text.clone());
            self.actions.push(Action::Run(Box::new(Run {
                text,
                spellings,
                nature: Nature::Other,
                touches: Vec::new(),
                danger: None,
            })));
        }
    }

    pub(super) fn declaration(&mut self, parts: &[Node<'_>], text: &str, source: &str) {
        let Some((keyword, rest)) = parts.split_first() else { return };
        let mut plain = matches!(keyword.kind(), "export" | "unset") && !rest.is_empty();
        for part in rest {
            match part.kind() {
                "variable_assignment" => self.assignment(*part, source, keyword.kind() == "export"),
                "variable_name" => self.sets_variable(
                    &source[part.byte_range()],
                    &source[part.byte_range()],
                    keyword.kind() == "export",
                ),
                _ => {
                    self.substitutions(*part, source);
                    plain = false;
                }
            }
        }
        if !plain {
            self.unclear(text, EVALUATES);
        }
    }

    /// `[ … ]` and `[[ … ]]`.
    pub(super) fn test(&mut self, node: Node<'_>, source: &str) {
        let text = &source[node.byte_range()];
        let (mut words, mut pending) = (Vec::new(), vec![node]);
        let double = text.starts_with("[[");
        while let Some(part) = pending.pop() {
            let written = &source[part.byte_range()];
            if part == node || part.kind().ends_with("_expression") && part.kind() != "brace_expression" {
                pending.extend(children(part).into_iter().rev());
            } else if part.kind() == "redirected_statement"
                || (!double && !part.is_named() && !["[", "]", "=", "==", "!=", "!"].contains(&written))
            {
                // To bash, `>` or `||` between single brackets is a redirection or the start of another command.
                self.unparsed("its shell syntax is too unusual to check");
            } else if part.is_named() && part.kind() != "test_operator" {
                words.push(self.word(part, source));
            } else {
                words.push(Word::plain(written));
            }
        }
        let compares_numbers =
            words.iter().any(|word| ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"].iter().any(|test| word.is(test)));
        let is_number = |word: &Word| {
            word.values().is_some_and(|all| {
                all.iter().all(|value| value.starts_with('-') || !value.contains(char::is_alphabetic))
            })
        };
        let inert = if double {
            !words.iter().any(|word| word.is("-v")) && (!compares_numbers || words.iter().all(is_number))
        } else {
            test_is_inert(&words)
        };
        if !inert {
            self.unclear(text, EVALUATES);
        }
    }
}

/// `test -v 'a[$(command)]'` runs the command, so neither may be there, nor be able to come out of a variable.
fn test_is_inert(args: &[Word]) -> bool {
    let may_be_v = |word: &Word| word.values().is_none_or(|values| values.iter().any(|value| value == "-v"));
    let may_hold_subscript =
        |word: &Word| word.values().is_none_or(|values| values.iter().any(|value| value.contains('[')));
    let splits = |word: &Word| {
        word.value == Value::Unknown
            && !(word.text.starts_with('"') && word.text.ends_with('"') && !word.text.contains('@'))
    };
    !args.iter().any(splits) && !args.windows(2).any(|pair| may_be_v(&pair[0]) && may_hold_subscript(&pair[1]))
}
