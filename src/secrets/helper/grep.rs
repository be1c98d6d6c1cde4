//! Rewrites the operands of `grep` so that it never opens a secret file.
//!
//! `--exclude` matches only base names and would also skip unrelated files. Instead, a directory that contains a secret
//! is replaced with its other entries, which leaves the output and the exit code as they would otherwise be.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use globset::{Glob, GlobMatcher};
use ignore::{WalkBuilder, WalkState};

use super::arguments::{ParsedArguments, ParsedOption, Syntax};
use super::{EMPTY_FILE, Guard};
use crate::lock::lock;
use crate::paths;

const SYNTAX: Syntax = Syntax {
    short_with_value: "efmABCdDX",
    long_with_value: "regexp file max-count after-context before-context context directories devices binary-files \
        label include include-dir exclude exclude-from exclude-dir group-separator",
    long_without_value: "binary",
};

struct Search<'a> {
    guard: &'a Guard,
    follows_links: bool,
    /// `--include` (true) and `--exclude` (false) globs, in order.
    file_globs: Vec<(bool, GlobMatcher)>,
    excluded_directories: Vec<GlobMatcher>,
}

pub fn filter_arguments(guard: &mut Guard, arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let parsed = ParsedArguments::parse(&arguments, &SYNTAX);
    guard.prints_content = !parsed.prints_only_names(&["-L", "--silent"]);
    let (patterns, operands) = parsed.operands.split_at(parsed.count_pattern_operands());
    let mut filtered = guard.filter_operands(operands);
    let selects_recursion = |option: &ParsedOption| {
        option.is_any(&["-d", "--directories"])
            && option.value.as_ref().is_some_and(|value| value.as_encoded_bytes().starts_with(b"rec"))
    };
    let follows_links = parsed.has_option(&["-R", "-S", "--dereference-recursive"]);
    if follows_links || parsed.has_option(&["-r", "--recursive"]) || parsed.options.iter().any(selects_recursion) {
        let search = Search::new(guard, &parsed, follows_links);
        if operands.is_empty() {
            // GNU grep prints the names in the implicit working directory without `./`.
            filtered = search.expand_operand(OsStr::new("")).unwrap_or_default();
        } else {
            let expand = |operand: OsString| search.expand_operand(&operand).unwrap_or_else(|| vec![operand]);
            filtered = filtered.into_iter().flat_map(expand).collect();
        }
    }
    if filtered == operands {
        return Ok(arguments);
    }
    // The user's own `-h` comes later and wins.
    let mut rewritten: Vec<OsString> = Vec::new();
    if operands.len() != 1 || Path::new(&operands[0]).is_dir() {
        rewritten.push("-H".into());
    }
    let names_empty_files = parsed.has_option(&["-c", "--count", "-L", "--files-without-match"]);
    rewritten.extend(parsed.option_words);
    if names_empty_files {
        rewritten.push(format!("--exclude={EMPTY_FILE}").into());
    }
    rewritten.push("--".into());
    rewritten.extend_from_slice(patterns);
    rewritten.extend(filtered);
    Ok(rewritten)
}

impl<'a> Search<'a> {
    fn new(guard: &'a Guard, parsed: &ParsedArguments, follows_links: bool) -> Self {
        let mut search = Self { guard, follows_links, file_globs: Vec::new(), excluded_directories: Vec::new() };
        for option in &parsed.options {
            let Some(pattern) = option.value.as_ref().and_then(|value| value.to_str()) else { continue };
            let compile = || Glob::new(pattern.trim_end_matches('/')).ok().map(|glob| glob.compile_matcher());
            // Only where `globset` and `fnmatch` agree may a directory be left unchecked.
            let is_portable = !pattern.contains(['{', '[', '\\']) && !pattern.contains("**");
            match option.name.as_str() {
                "--include" => search.file_globs.extend(compile().map(|glob| (true, glob))),
                "--exclude" => search.file_globs.extend(compile().map(|glob| (false, glob))),
                "--exclude-dir" if is_portable && !pattern.ends_with('/') && cfg!(target_os = "linux") => {
                    search.excluded_directories.extend(compile());
                }
                _ => {}
            }
        }
        search
    }

    /// Whether grep would have opened a file of this name. This decides only whether its omission is reported.
    fn selects_file(&self, name: &OsStr) -> bool {
        match self.file_globs.iter().rfind(|(_, glob)| glob.is_match(name)) {
            Some((is_included, _)) => *is_included,
            None => self.file_globs.first().is_none_or(|(is_included, _)| !is_included),
        }
    }

    /// The operands that replace `operand`. None if it is not a directory with a secret below it.
    fn expand_operand(&self, operand: &OsStr) -> Option<Vec<OsString>> {
        let root = self.guard.working_directory.join(operand);
        if !root.is_dir() {
            return None;
        }
        let secrets = self.find_secrets(&paths::resolve(&root));
        if secrets.is_empty() {
            return None;
        }
        let ancestors = secrets.iter().flat_map(|secret| secret.ancestors().skip(1)).collect();
        let mut expansion = Expansion { root: &root, secrets: &secrets, ancestors, kept: Vec::new() };
        expansion.add_entries(Path::new(""), self.follows_links);
        let to_operand = |relative: PathBuf| match Path::new(operand).join(relative) {
            standard_input if standard_input == Path::new("-") => "./-".into(),
            path => path.into_os_string(),
        };
        let mut operands: Vec<_> = expansion.kept.into_iter().map(to_operand).collect();
        if operands.is_empty() {
            operands.push(EMPTY_FILE.into());
        }
        Some(operands)
    }

    /// The secret files below the resolved directory `root`, relative to it.
    fn find_secrets(&self, root: &Path) -> HashSet<PathBuf> {
        let guard = self.guard;
        let secrets = Mutex::new(HashSet::new());
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(false).follow_links(self.follows_links);
        walk.build_parallel().run(|| {
            Box::new(|entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let Some(file_type) = entry.file_type() else { return WalkState::Continue };
                let name = entry.file_name();
                if file_type.is_dir() {
                    let is_excluded = self.excluded_directories.iter().any(|glob| glob.is_match(name));
                    return if is_excluded && entry.depth() > 0 { WalkState::Skip } else { WalkState::Continue };
                }
                let real = if self.follows_links { paths::resolve(entry.path()) } else { entry.path().into() };
                if !file_type.is_symlink() && guard.must_omit(&real) {
                    if self.selects_file(name) {
                        guard.report_omission(&real);
                    }
                    lock(&secrets).extend(entry.path().strip_prefix(root).ok().map(PathBuf::from));
                }
                WalkState::Continue
            })
        });
        std::mem::take(&mut *lock(&secrets))
    }
}

/// All paths but `root` are relative to `root`.
struct Expansion<'a> {
    root: &'a Path,
    secrets: &'a HashSet<PathBuf>,
    ancestors: HashSet<&'a Path>,
    kept: Vec<PathBuf>,
}

impl Expansion<'_> {
    fn add_entries(&mut self, directory: &Path, follows_links: bool) {
        for entry in crate::store::entries(&self.root.join(directory)) {
            let path = directory.join(entry.file_name());
            // A recursive search skips links and devices, but grep opens them when they are operands.
            let is_searched = entry.file_type().is_ok_and(|file_type| {
                file_type.is_file() || file_type.is_dir() || (file_type.is_symlink() && follows_links)
            });
            if self.ancestors.contains(path.as_path()) {
                self.add_entries(&path, follows_links);
            } else if is_searched && !self.secrets.contains(&path) {
                self.kept.push(path);
            }
        }
    }
}
