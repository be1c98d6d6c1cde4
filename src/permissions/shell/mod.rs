//! Turns a shell command into the list of things that it would do.
//!
//! This reads the disk, to expand globs and resolve paths, and knows nothing of rules.

mod builtin;
mod command;
mod danger;
mod equivalents;
mod faithful;
mod files;
mod implied;
mod insertion;
mod old_bash;
mod options;
mod reach;
mod script;
mod spelling;
mod suggestion;
mod sweep;
mod table;
mod template;
mod variants;
mod word;
mod words;
mod wrapper;

use std::path::{Path, PathBuf};

pub use danger::Danger;
pub use equivalents::canonicalize_pattern;
pub use insertion::{GIT_DIFF_SUBCOMMANDS, Insertion, Offset, Sites, resolve_revision_path};
pub use reach::Reach;
pub use spelling::Spellings;

use super::place::Place;

/// Linux refuses a longer argument, so no longer command could run.
pub const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;

#[derive(Debug)]
pub enum Action {
    Run(Box<Run>),
    Redirect {
        text: String,
        touch: Touch,
    },
    /// Valid shell that may run a program which cannot be told from its text.
    Unclear {
        text: String,
        why: &'static str,
    },
    /// The shell would run something else than the text says, so the command must not run.
    Refused {
        reason: String,
    },
    /// Not understood at all.
    Unparsed {
        why: &'static str,
    },
}

impl Action {
    pub fn as_run(&self) -> Option<&Run> {
        if let Self::Run(run) = self { Some(run) } else { None }
    }
}

/// One simple command.
#[derive(Debug)]
pub struct Run {
    pub text: String,
    pub spellings: Spellings,
    pub nature: Nature,
    pub touches: Vec<Touch>,
    pub danger: Option<Danger>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    ReadOnly,
    /// Changes only the files that it names.
    Edit,
    Other,
    /// A possible reading of a wrapper's arguments. Only deny and ask rules apply to it.
    Guess,
}

#[derive(Clone, Debug)]
pub struct Touch {
    pub kind: Use,
    /// None where the path is known only when the command runs.
    pub place: Option<Place>,
    /// Set if what is below a directory is touched too.
    pub below: Option<Reach>,
}

impl Touch {
    pub fn new(kind: Use, place: Option<Place>) -> Self {
        Self { kind, place, below: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Listed or measured, but not opened.
    List,
    Read,
    Write,
    /// An argument of a program that is not in the table.
    Mention,
    /// A secret that is read along with the rest of its directory.
    Sweep,
    /// Read from a git revision, so it need not exist.
    History,
    /// Read, unless it is secret: then the helper omits it.
    Filtered,
}

pub struct Analysis {
    pub actions: Vec<Action>,
    pub sites: Sites,
}

/// `has_helper` is whether the helper that omits secrets can be put in front of a program.
pub fn analyse(command: &str, dir: &Path, workspace: &Path, home: &Path, has_helper: bool) -> Analysis {
    if command.len() > MAX_COMMAND_BYTES {
        let actions = vec![Action::Unparsed { why: "the command is too long to check" }];
        return Analysis { actions, sites: Sites::default() };
    }
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(1);
    let create_walker = || Walker {
        actions: Vec::new(),
        dirs: Dirs(Some(vec![dir.into()])),
        workspace,
        home,
        loop_variables: Vec::new(),
        listed: None,
        moved_to: Vec::new(),
        nesting: 0,
        sites: Sites::new(command, has_helper),
        shell_program: "bash".into(),
        deadline,
    };
    let mut walker = create_walker();
    walker.script(command);
    // In a loop or a function's body, a name's use can precede its definition.
    let defined_names = std::mem::take(&mut walker.sites.defined_names);
    if !defined_names.is_empty() {
        walker = create_walker();
        walker.sites.defined_names = defined_names;
        walker.script(command);
    }
    Analysis { actions: walker.actions, sites: walker.sites }
}

/// The state of a walk through a script. Its methods are in the files beside this one.
struct Walker<'a> {
    actions: Vec<Action>,
    dirs: Dirs,
    workspace: &'a Path,
    home: &'a Path,
    /// The variables of the enclosing `for` loops, with their values where those are known.
    loop_variables: Vec<(String, Option<Vec<String>>)>,
    /// What the pipeline's previous command lists, if paths are all that it prints.
    listed: Option<word::Listing>,
    /// Where earlier commands copy or move things. What will be there is not on the disk to look at yet.
    moved_to: Vec<PathBuf>,
    /// Of shells and wrappers.
    nesting: usize,
    sites: Sites,
    /// The shell that runs the script being walked.
    shell_program: String,
    /// Hostile input can make the parser or the globs slow. Past this, the command counts as not understood.
    deadline: std::time::Instant,
}

/// The directories that the shell can be in at some point of a script. None is anywhere.
#[derive(Clone, Debug, PartialEq)]
struct Dirs(Option<Vec<PathBuf>>);

impl Dirs {
    const ANYWHERE: Self = Self(None);
    const MAX: usize = 16;

    fn or(&self, other: &Self) -> Self {
        let (Some(own), Some(other)) = (&self.0, &other.0) else { return Self::ANYWHERE };
        let all: Vec<_> = own.iter().chain(other.iter().filter(|dir| !own.contains(dir))).cloned().collect();
        Self(Some(all).filter(|all| all.len() <= Self::MAX))
    }
}

impl Walker<'_> {
    fn unclear(&mut self, text: &str, why: &'static str) {
        self.actions.push(Action::Unclear { text: text.into(), why });
    }

    fn unparsed(&mut self, why: &'static str) {
        if !self.actions.iter().any(|action| matches!(action, Action::Unparsed { .. })) {
            self.actions.push(Action::Unparsed { why });
        }
    }

    /// Whether to stop walking, in which case the command will ask.
    fn exhausted(&mut self) -> bool {
        let exhausted = self.nesting > 16 || self.actions.len() > 2000 || std::time::Instant::now() > self.deadline;
        if exhausted {
            self.unparsed("the command is too large or too deeply nested to check");
        }
        exhausted
    }

    /// Walks something that runs in a process of its own, so that its `cd` does not last.
    fn apart(&mut self, walk: impl FnOnce(&mut Self)) {
        let dirs = self.dirs.clone();
        walk(self);
        self.dirs = dirs;
    }
}
