//! What one simple command is: a wrapper, a builtin or a program.

use super::spelling::Spellings;
use super::table::TABLE;
use super::word::{Listing, Word};
use super::{Action, Danger, Dirs, Nature, Run, Touch, Use, Walker};

const SYSTEM_DIRS: [&str; 3] = ["/bin", "/usr/bin", "/usr/local/bin"];
/// The grammar takes these for a program's name where it has lost track, as after `time`.
const KEYWORDS: [&str; 17] = [
    "!", "{", "}", "[[", "if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "select",
    "function",
];

#[derive(Clone, Default)]
pub struct Simple {
    /// The assignments and wrappers before `words`, as written and with a space after each.
    pub prefix: String,
    pub words: Vec<Word>,
    /// Whether something in the prefix can change what the program does.
    pub altered: bool,
    /// Whether the prefix sets a variable that a shell would run.
    pub evaluates: bool,
    /// Whether a pipe, a file or a here-document feeds it.
    pub has_input: bool,
    /// Whether this is only one possible reading of a wrapper's arguments.
    pub guessed: bool,
}

impl Simple {
    pub fn assign(&mut self, assignment: &str) {
        let name = assignment.split('=').next().unwrap_or_default();
        self.altered |= !TABLE.may_export(name) && !["IFS=", "PYTHONPATH=.", "PYTHONPATH=src"].contains(&assignment);
        self.evaluates |= TABLE.is_evaluated(name);
        self.prefix += assignment;
        self.prefix.push(' ');
    }

    pub fn own_text(&self) -> String {
        self.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.prefix, self.own_text())
    }

    pub fn args(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// The program's name without its directory.
    pub fn name(&self) -> Option<&str> {
        self.words.first()?.literal()?.rsplit('/').next()
    }

    /// The name, if the program is the one that is usually meant by it. `./ls` is not.
    pub fn trusted_name(&self) -> Option<&str> {
        let program = self.words.first()?.literal()?;
        program.rsplit_once('/').map_or(Some(program), |(dir, name)| SYSTEM_DIRS.contains(&dir).then_some(name))
    }

    /// The command that starts at word number `start`.
    pub fn from(&self, start: usize) -> Self {
        let prefix = self.words[..start].iter().fold(self.prefix.clone(), |prefix, word| prefix + &word.text + " ");
        Self { prefix, words: self.words[start..].to_vec(), ..*self }
    }
}

impl Walker<'_> {
    /// Returns where the shell is if the command succeeds.
    pub(super) fn run(&mut self, simple: Simple) -> Dirs {
        let listed = self.listed.take();
        if self.exhausted() || (simple.words.is_empty() && simple.prefix.is_empty()) {
            return self.dirs.clone();
        }
        if simple.evaluates {
            self.unclear(&simple.text(), "a shell would run what is in that variable");
        }
        match simple.name() {
            None => {
                self.unclear(&simple.text(), "the program is known only when the command runs");
                self.dirs = Dirs::ANYWHERE;
            }
            Some(name) if KEYWORDS.contains(&name) => {
                self.unparsed("its shell syntax is too unusual to check");
                self.inner(simple.from(1));
            }
            Some("cd" | "pushd" | "popd") => return self.change_directory(&simple),
            Some(name) => {
                self.walk_folded_program(name, &simple);
                if !self.builtin(name, &simple) && !self.wrapper(name, &simple, listed.clone()) {
                    self.program(name, &simple, listed);
                }
            }
        }
        self.dirs.clone()
    }

    /// Walks a command that another one runs.
    pub(super) fn inner(&mut self, simple: Simple) {
        self.nesting += 1;
        self.run(simple);
        self.nesting -= 1;
    }

    pub(super) fn program(&mut self, name: &str, simple: &Simple, listed: Option<Listing>) {
        let before = self.dirs.clone();
        let mut touches = Vec::new();
        let args = self.skip_global_options(name, simple.args(), &mut touches);
        let (nature, files) = self.files_with_insertions(name, simple, args);
        touches.extend(files);
        let danger = Danger::of(name, args, self);
        self.listed = self.lists(name, args, listed).filter(|_| nature == Nature::ReadOnly && self.dirs == before);
        self.record(simple, Spellings::of(simple, name, args), nature, touches, danger);
        if nature != Nature::ReadOnly {
            self.record_implied_writes(name, simple, args);
        }
        self.dirs = before;
    }

    /// `git -C dir --no-pager log` is `git log` in another directory.
    fn skip_global_options<'w>(&mut self, name: &str, mut args: &'w [Word], touches: &mut Vec<Touch>) -> &'w [Word] {
        loop {
            args = match (name, args) {
                ("git", [option, rest @ ..]) if option.is("--no-pager") || option.is("-P") => rest,
                ("git" | "go" | "make", [option, dir, rest @ ..])
                    if option.is("-C") && self.stays_in_workspace(dir) =>
                {
                    touches.extend(self.touches(dir, Use::List, false));
                    self.dirs = self.joined(dir, crate::paths::resolve);
                    rest
                }
                ("cargo", [option, rest @ ..])
                    if ["+stable", "+nightly", "-q", "--quiet", "--offline", "--locked"]
                        .iter()
                        .any(|known| option.is(known)) =>
                {
                    rest
                }
                _ => return args,
            };
        }
    }

    fn stays_in_workspace(&self, dir: &Word) -> bool {
        self.joined(dir, crate::paths::resolve)
            .0
            .is_some_and(|dirs| dirs.iter().all(|dir| dir.starts_with(self.workspace)))
    }

    pub(super) fn record(
        &mut self,
        simple: &Simple,
        spellings: Spellings,
        nature: Nature,
        touches: Vec<Touch>,
        danger: Option<Danger>,
    ) {
        let nature = match simple.trusted_name() {
            _ if simple.guessed => Nature::Guess,
            Some(_) if !simple.altered => nature,
            _ => Nature::Other,
        };
        self.actions.push(Action::Run(Box::new(Run { text: simple.text(), spellings, nature, touches, danger })));
    }
}
