//! Where text must be inserted into a command: the helper that omits secrets, and a git setting.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::command::Simple;
use super::options::{Arguments, is_option};
use super::table::{self, Reads, TABLE};
use super::word::{Value, Word};
use super::{Nature, Touch, Use, Walker};
use crate::paths;
use crate::permissions::place::Place;

/// The git subcommands that can print diffs.
pub const GIT_DIFF_SUBCOMMANDS: [&str; 12] = [
    "diff",
    "diff-files",
    "diff-index",
    "diff-tree",
    "format-patch",
    "log",
    "reflog",
    "show",
    "stash",
    "status",
    "whatchanged",
    "range-diff",
];
/// Of those, the ones that print a diff only when an option selects it.
const GIT_LISTING_SUBCOMMANDS: [&str; 5] = ["log", "reflog", "stash", "status", "whatchanged"];
const GIT_PATCH_OPTIONS: [&str; 11] = [
    "--pat",
    "--unified",
    "--cc",
    "--dd",
    "--word-diff",
    "--color-words",
    "--binary",
    "--remerge",
    "--diff-merges",
    "--check",
    "--verbose",
];
/// The git subcommands that print files in another format.
const GIT_FILE_SUBCOMMANDS: [&str; 4] = ["annotate", "blame", "cat-file", "grep"];
const GREP_PROGRAMS: [&str; 3] = ["grep", "egrep", "fgrep"];
/// The programs whose recursion the helper understands.
pub(super) const FILTERED_RECURSIVE_PROGRAMS: [&str; 5] = ["grep", "egrep", "fgrep", "rg", "git"];
const GREP_RECURSIVE_OPTIONS: [&str; 6] = ["-r", "-R", "-d", "--recursive", "--dereference-recursive", "--directories"];
/// The helper cannot filter these.
const OTHER_SEARCH_PROGRAMS: [&str; 4] = ["ack", "ag", "rgrep", "ugrep"];
const BARE_REPOSITORY: &str = "the directory is a bare repository, whose configuration can run programs";

/// A byte offset in the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset {
    pub index: usize,
    pub quoting: Quoting,
}

/// The quotes around the script of a nested `bash -c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quoting {
    None,
    Single,
    Double,
}

impl Quoting {
    pub fn escape(self, text: &str) -> String {
        match self {
            Self::None => text.into(),
            Self::Single => text.replace('\'', r"'\''"),
            Self::Double => text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('`', r"\`"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Insertion {
    /// Before a program's name. The first `literal_count` arguments are literal, and the verdict has checked them.
    /// With `keeps_diff`, the program's output is saved or applied, so no section of a diff may be omitted.
    Helper { literal_count: usize, keeps_diff: bool },
    /// After `git`.
    GitSetting,
}

#[derive(Default)]
pub struct Sites {
    has_helper: bool,
    /// The script being walked and its offset, if it stands verbatim in the command line.
    script: Option<(String, Offset)>,
    insertions: BTreeMap<Offset, Insertion>,
    /// The helpers that filter a diff, in the order of the walk.
    pub(super) diff_offsets: Vec<Offset>,
    /// The ranges of `diff_offsets` inside process substitutions.
    pub(super) substituted_diffs: Vec<Range<usize>>,
    /// The ranges of `diff_offsets` inside variable assignments.
    pub(super) assigned_diffs: Vec<Range<usize>>,
    /// The number of commands so far that write their input or their output to a file.
    pub(super) sink_count: usize,
    applies_piped_patch: bool,
    /// The functions and aliases that the line defines. The helper would bypass them.
    pub(super) defined_names: BTreeSet<String>,
    pub uses_bare_repository: bool,
    pub runs_git: bool,
    pub has_git_without_offset: bool,
    /// Whether it runs a program besides git that is not known to only read or edit files.
    pub runs_other_programs: bool,
}

impl Sites {
    pub(super) fn new(command: &str, has_helper: bool) -> Self {
        let script = Some((command.into(), Offset { index: 0, quoting: Quoting::None }));
        Self { has_helper, script, ..Self::default() }
    }

    /// The offset of `source[start..end]`. None if `source` differs from the command line up to `end`.
    pub(super) fn locate(&self, source: &str, start: usize, end: usize) -> Option<Offset> {
        let (script, base) = self.script.as_ref()?;
        let is_verbatim = source.len() >= script.len() && script.starts_with(source.get(..end)?);
        is_verbatim.then_some(Offset { index: base.index + start, ..*base })
    }

    /// Disables the diff filter of the helpers in this `range` of `diff_offsets`.
    pub(super) fn keep_diffs(&mut self, range: Range<usize>) {
        for offset in &self.diff_offsets[range] {
            if let Some(Insertion::Helper { keeps_diff, .. }) = self.insertions.get_mut(offset) {
                *keeps_diff = true;
            }
        }
    }

    /// A line that `is_read_only` cannot save a diff, so its process substitutions stay filtered.
    pub fn into_insertions(mut self, is_read_only: bool) -> Vec<(Offset, Insertion)> {
        let mut ranges = Vec::new();
        if !is_read_only {
            ranges.append(&mut self.substituted_diffs);
        }
        if self.sink_count > 0 {
            ranges.append(&mut self.assigned_diffs);
        }
        if self.applies_piped_patch {
            ranges.push(0..self.diff_offsets.len());
        }
        for range in ranges {
            self.keep_diffs(range);
        }
        self.insertions.into_iter().collect()
    }
}

/// The path that a `REVISION:PATH` or `:STAGE:PATH` operand names, in the repository at `root`.
pub fn resolve_revision_path(operand: &str, root: &Path, directory: &Path) -> Option<PathBuf> {
    // A revision such as `main@{10:00}` can contain colons.
    let mut depth = 0;
    let is_separator = |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0 && character == ':'
    };
    let (revision, mut path) = operand.split_once(is_separator)?;
    if revision.is_empty() && matches!(path.as_bytes(), [b'0'..=b'3', b':', ..]) {
        path = &path[2..];
    }
    let base = if path.starts_with("./") || path.starts_with("../") { directory } else { root };
    (!path.starts_with(['/', '(', '!', '^'])).then(|| paths::tidy(&base.join(path)))
}

impl Walker<'_> {
    /// Walks `script`, which a nested shell or `eval` runs. `word` is the argument that it came from.
    pub(super) fn walk_nested_script(&mut self, script: &str, word: Option<&Word>) {
        let locate = |word: &Word| {
            let offset = word.offset.filter(|offset| offset.quoting == Quoting::None)?;
            let is_quoted_with = |quote| word.text == format!("{quote}{script}{quote}");
            let (_, quoting) = [('\'', Quoting::Single), ('"', Quoting::Double)]
                .into_iter()
                .find(|(quote, _)| is_quoted_with(*quote))?;
            Some((script.to_owned(), Offset { index: offset.index + 1, quoting }))
        };
        let outer = std::mem::replace(&mut self.sites.script, word.and_then(locate));
        self.script(script);
        self.sites.script = outer;
    }

    /// Runs `walk` on a function's body. Nothing is inserted there if the line prints function definitions.
    pub(super) fn walk_function_body(&mut self, source: &str, walk: impl FnOnce(&mut Self)) {
        let script = self.sites.script.clone();
        if ["declare -f", "typeset -f"].iter().any(|command| source.contains(command)) {
            self.sites.script = None;
        }
        walk(self);
        self.sites.script = script;
    }

    /// As `files`, and records the insertions that the command needs. `args` lacks the global options that are known.
    pub(super) fn files_with_insertions(&mut self, name: &str, simple: &Simple, args: &[Word]) -> (Nature, Vec<Touch>) {
        // `xargs` with an unknown option still runs the command that follows its options.
        let is_run_by_xargs = simple.prefix.split(' ').any(|word| word == "xargs");
        let is_certain = !simple.guessed || is_run_by_xargs;
        let is_redefined = simple.words[0].literal().is_some_and(|word| self.sites.defined_names.contains(word));
        let offset =
            simple.words[0].offset.filter(|_| is_certain && !is_redefined && simple.trusted_name() == Some(name));
        let helper_offset = offset.filter(|_| self.sites.has_helper);
        let (nature, mut touches) = self.files(name, args, helper_offset.is_some());

        let split = Arguments::split(args, &[]);
        let literal_count = simple.args().iter().take_while(|word| word.literal().is_some()).count();
        let has_computed_operand = is_run_by_xargs || args.iter().any(|word| word.values().is_none());
        let is_grep = GREP_PROGRAMS.contains(&name);
        let is_search = name == "rg" || (is_grep && split.may_have(&GREP_RECURSIVE_OPTIONS));
        let prints_diff = name == "git" && prints_git_diff(args);
        let prints_git_files = name == "git" && has_any_word(args, &GIT_FILE_SUBCOMMANDS);
        let reads_files = is_grep
            || (nature == Nature::ReadOnly
                && name != "git"
                && table::lookup(&TABLE.readers, name, args).is_some_and(|(reader, _)| reader.reads == Reads::Files));
        // `tee` receives a complete diff, so the copy that it prints is filtered instead.
        let copies_diff = name == "tee" && !self.sites.diff_offsets.is_empty();
        let needs_helper =
            is_search || prints_diff || copies_diff || prints_git_files || (reads_files && has_computed_operand);

        match helper_offset {
            Some(offset) if needs_helper => {
                self.sites.insertions.insert(offset, Insertion::Helper { literal_count, keeps_diff: false });
                if prints_diff || copies_diff {
                    self.sites.diff_offsets.push(offset);
                }
                if is_search {
                    self.mark_globbed_operands(&split, &mut touches);
                }
            }
            _ if (is_search && nature != Nature::ReadOnly) || OTHER_SEARCH_PROGRAMS.contains(&name) => {
                touches.extend(self.sweep_operands(name, &split));
            }
            _ if (prints_diff || prints_git_files) && is_redefined => {
                touches.extend(self.sweep_operands(name, &Arguments::default()));
            }
            _ if (prints_diff || prints_git_files) && self.sites.has_helper && !simple.guessed => {
                touches.push(Touch::new(Use::Sweep, None));
            }
            _ => {}
        }
        if !simple.guessed {
            let applies_patch = name == "patch" || (name == "git" && has_any_word(args, &["apply", "am"]));
            self.sites.applies_piped_patch |= applies_patch && simple.has_input;
            self.sites.sink_count += usize::from(applies_patch || saves_input(name, args));
            self.sites.runs_other_programs |= name != "git" && nature == Nature::Other;
            if name == "git" {
                // `xargs -I` would substitute inside an inserted option.
                self.record_git_command(simple, args, offset.filter(|_| !is_run_by_xargs));
                touches.extend(self.list_revision_paths(args));
            }
        }
        (nature, touches)
    }

    /// The helper omits the secrets among a search's globbed operands, so these need no approval.
    fn mark_globbed_operands(&self, split: &Arguments<'_>, touches: &mut [Touch]) {
        let globbed = split.operands.iter().filter(|word| matches!(word.value, Value::Among(_)));
        let values = globbed.filter_map(|word| word.values()).flatten();
        let absolute_paths = values.filter_map(|value| self.absolute(value)).flatten();
        let named: std::collections::HashSet<_> = absolute_paths.map(|path| paths::tidy(&path)).collect();
        for touch in touches.iter_mut().filter(|touch| touch.kind == Use::Read) {
            if touch.place.as_ref().is_some_and(|place| named.contains(&place.named)) {
                touch.kind = Use::Filtered;
            }
        }
    }

    fn record_git_command(&mut self, simple: &Simple, args: &[Word], offset: Option<Offset>) {
        let subcommand = args.first().and_then(Word::literal).unwrap_or_default();
        self.sites.uses_bare_repository |=
            ["init", "clone"].contains(&subcommand) && has_any_word(args, &["--bare", "--mirror"]);
        // A command with another global option is neither read-only nor matched by a rule for its subcommand.
        if is_option(subcommand) {
            return;
        }
        if self.dirs.0.iter().flatten().any(|directory| is_in_bare_repository(directory)) {
            self.sites.uses_bare_repository = true;
            self.unclear(&simple.text(), BARE_REPOSITORY);
        }
        self.sites.runs_git = true;
        match offset {
            Some(offset) => {
                let end = Offset { index: offset.index + simple.words[0].text.len(), ..offset };
                self.sites.insertions.insert(end, Insertion::GitSetting);
            }
            None => self.sites.has_git_without_offset = true,
        }
    }

    /// The files that operands such as `HEAD:.env` name.
    fn list_revision_paths(&self, args: &[Word]) -> Vec<Touch> {
        let mut touches = Vec::new();
        let prints_objects =
            args.first().is_some_and(|word| ["show", "cat-file", "diff"].iter().any(|name| word.is(name)));
        if !prints_objects {
            return touches;
        }
        for directory in self.dirs.0.iter().flatten().map(|directory| paths::resolve(directory)) {
            let root = paths::repository(&directory).unwrap_or(&directory);
            let operands = args.iter().filter_map(Word::literal).filter(|word| !is_option(word));
            for path in operands.filter_map(|operand| resolve_revision_path(operand, root, &directory)) {
                touches.push(Touch::new(Use::History, Some(Place::found(&path))));
            }
        }
        touches
    }
}

fn has_any_word(args: &[Word], candidates: &[&str]) -> bool {
    args.iter().any(|word| candidates.iter().any(|candidate| word.is(candidate)))
}

/// Whether the program writes its standard input to a file that `args` names.
fn saves_input(name: &str, args: &[Word]) -> bool {
    match name {
        "tee" | "sponge" | "split" | "csplit" => true,
        "dd" => args.iter().any(|word| word.text.starts_with("of=")),
        "cp" | "install" => has_any_word(args, &["/dev/stdin"]),
        _ => false,
    }
}

fn prints_git_diff(args: &[Word]) -> bool {
    let selects_patch = |word: &Word| match word.literal() {
        Some(option) if option.starts_with("--") => GIT_PATCH_OPTIONS.iter().any(|start| option.starts_with(start)),
        Some(option) if is_option(option) => option.contains(['p', 'u', 'U', 'L', 'c', 'v']),
        Some(operand) => operand == "show",
        None => true,
    };
    match args.split_first() {
        Some((first, rest)) => match first.literal() {
            Some(option) if is_option(option) => has_any_word(rest, &GIT_DIFF_SUBCOMMANDS),
            Some(subcommand) if GIT_LISTING_SUBCOMMANDS.contains(&subcommand) => rest.iter().any(selects_patch),
            Some(subcommand) => GIT_DIFF_SUBCOMMANDS.contains(&subcommand),
            None => true,
        },
        None => false,
    }
}

/// Whether git would take `directory` or a parent for a repository although it is not a protected `.git` directory.
fn is_in_bare_repository(directory: &Path) -> bool {
    for ancestor in directory.ancestors() {
        if ancestor.join(".git").exists() {
            return false;
        }
        if ancestor.join("HEAD").is_file() && (ancestor.join("objects").is_dir() || ancestor.join("commondir").exists())
        {
            return !ancestor.iter().any(|component| component == ".git");
        }
    }
    false
}
