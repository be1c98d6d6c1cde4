//! Keeps the content of secret files, in any revision, out of git's output.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::arguments::{ParsedArguments, Syntax};
use super::{Guard, split_listing};
use crate::permissions::{GIT_DIFF_SUBCOMMANDS, resolve_revision_path};
use crate::secrets::diff::{DiffFilter, DiffFormat};
use crate::secrets::saved_diff::{MAX_PATCH_BYTES, SecretLineLog, find_secret_lines};
use crate::{paths, process};

const GLOBAL_OPTIONS_WITH_VALUE: [&str; 7] =
    ["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];
const GREP_SYNTAX: Syntax = Syntax {
    short_with_value: "efmABC",
    long_with_value: "max-count max-depth after-context before-context context threads",
    long_without_value: "",
};
/// The options that select the files which `git grep` searches.
const GREP_FILE_OPTIONS: [&str; 8] = [
    "--cached",
    "--untracked",
    "--no-index",
    "--exclude-standard",
    "--no-exclude-standard",
    "--recurse-submodules",
    "--no-recursive",
    "--max-depth",
];

struct Git<'a> {
    guard: &'a Guard,
    program: &'a OsStr,
    global_options: &'a [OsString],
    /// The working directory after every `-C`.
    directory: PathBuf,
    root: PathBuf,
}

/// Runs `tee`, which saves a complete diff, and filters the copy on its standard output.
pub fn run_tee(guard: &Guard, program: &OsStr, arguments: &[OsString]) -> Result<u8> {
    let directory = guard.working_directory.clone();
    let root = paths::repository(&directory).unwrap_or(&directory).to_owned();
    let git = Git { guard, program: "git".as_ref(), global_options: &[], directory, root };
    process::stream_output(program, arguments, |output| git.filter_diff(output, &[]))
}

pub fn run(guard: &mut Guard, program: &OsStr, arguments: Vec<OsString>, keeps_diff: bool) -> Result<u8> {
    let mut directory = guard.working_directory.clone();
    let mut index = 0;
    while let Some(option) = arguments.get(index).filter(|word| word.as_bytes().starts_with(b"-")) {
        if let Some(target) = arguments.get(index + 1).filter(|_| option == "-C") {
            directory = paths::resolve(&directory.join(target));
        }
        index += 1 + usize::from(GLOBAL_OPTIONS_WITH_VALUE.iter().any(|name| option == name));
    }
    let Some(subcommand) = arguments.get(index).and_then(|word| word.to_str()) else {
        return Err(process::replace_process(program, &arguments));
    };
    let root = paths::repository(&directory).unwrap_or(&directory).to_owned();
    if subcommand == "grep" {
        let parsed = ParsedArguments::parse(&arguments[index + 1..], &GREP_SYNTAX);
        guard.prints_content = !parsed.prints_only_names(&["-L", "--name-only"]);
    }
    let git = Git { guard, program, global_options: &arguments[..index], directory, root };
    let mut own_arguments = arguments[index + 1..].to_vec();
    match subcommand {
        "grep" => git.exclude_secrets_from_grep(&mut own_arguments)?,
        "blame" | "annotate" => git.check_blamed_paths(&own_arguments)?,
        "show" | "cat-file" | "diff" => git.check_objects(subcommand, &own_arguments)?,
        _ => {}
    }

    let filters_diff = GIT_DIFF_SUBCOMMANDS.contains(&subcommand) && !keeps_diff;
    if filters_diff && subcommand == "diff" {
        // An external diff program prints a format in which the files cannot be told apart.
        own_arguments.insert(0, "--no-ext-diff".into());
    }
    let all_arguments = [&arguments[..=index], &own_arguments].concat();
    if filters_diff {
        return process::stream_output(program, &all_arguments, |output| git.filter_diff(output, &own_arguments));
    }
    if GIT_DIFF_SUBCOMMANDS.contains(&subcommand) {
        return process::stream_output(program, &all_arguments, |output| git.copy_complete_diff(output));
    }
    Err(process::replace_process(program, &all_arguments))
}

impl Git<'_> {
    fn query(&self, options: &[&str], arguments: &[OsString]) -> Result<Vec<u8>> {
        let options: Vec<_> = options.iter().map(OsString::from).collect();
        process::capture_output(self.program, &[self.global_options, &options, arguments].concat())
    }

    /// Copies `input` unchanged. Its secret lines are logged first, so that they are masked if the line prints them.
    fn copy_complete_diff(&self, input: &mut dyn Read) -> io::Result<()> {
        let mut patch = Vec::new();
        (&mut *input).take(MAX_PATCH_BYTES).read_to_end(&mut patch)?;
        let mut is_secret = |_: &[u8], path: &Path| {
            [&self.root, &self.directory].iter().any(|base| self.guard.must_omit(&paths::tidy(&base.join(path))))
        };
        // A background job can outlive the log's directory, and must still save its diff.
        let _ = SecretLineLog::new(&self.guard.report_file).append(&find_secret_lines(&patch, &mut is_secret));
        let mut stdout = io::stdout().lock();
        io::copy(&mut patch.as_slice().chain(input), &mut stdout)?;
        stdout.flush()
    }

    fn filter_diff(&self, input: &mut dyn Read, arguments: &[OsString]) -> io::Result<()> {
        let mut format = DiffFormat::default();
        // The paths are relative to the repository, or to another directory under `--relative` and `--no-index`.
        let mut bases = vec![self.root.clone(), self.directory.clone()];
        for argument in arguments.iter().map(|argument| argument.to_string_lossy()) {
            let (name, value) = argument.split_once('=').unwrap_or((&argument, ""));
            match name {
                "--graph" => format.prefix_characters.extend(b"|\\/_.- "),
                "--line-prefix" => format.prefix_characters.extend(value.bytes()),
                _ if !name.starts_with("--") && name.starts_with('-') && name.contains('z') => {
                    format.has_nul_separators = true
                }
                "--check" => format.is_whitespace_check = true,
                "--relative" => bases.push(self.root.join(value)),
                "--no-index" => bases.push("/".into()),
                _ => {
                    let unmarked_options = ["--word-diff", "--color-words", "--output-indicator"];
                    format.is_unmarked |= unmarked_options.iter().any(|option| name.starts_with(option));
                }
            }
        }
        bases.dedup();
        let mut is_secret =
            |_: &[u8], path: &Path| bases.iter().any(|base| self.guard.omit_file(&paths::tidy(&base.join(path))));

        let mut filter = DiffFilter::new(format);
        let mut buffer = vec![0; 64 << 10];
        let mut stdout = io::stdout().lock();
        loop {
            let length = input.read(&mut buffer)?;
            let mut output = Vec::new();
            if length == 0 {
                filter.flush(&mut is_secret, &mut |bytes| output.extend_from_slice(bytes));
                return stdout.write_all(&output).and_then(|()| stdout.flush());
            }
            filter.push(&buffer[..length], &mut is_secret, &mut |bytes| output.extend_from_slice(bytes));
            stdout.write_all(&output)?;
        }
    }

    fn refuse_if_secret(&self, path: &Path) -> Result<()> {
        ensure!(!self.guard.omit_file(path), "not run, because it would print {}", paths::show(path, &self.root));
        Ok(())
    }

    fn check_blamed_paths(&self, arguments: &[OsString]) -> Result<()> {
        for argument in arguments {
            let path = argument.as_bytes().strip_prefix(b"--contents=").unwrap_or(argument.as_bytes());
            if !path.starts_with(b"-") {
                self.refuse_if_secret(&paths::tidy(&self.directory.join(OsStr::from_bytes(path))))?;
            }
        }
        Ok(())
    }

    /// Refuses `REVISION:PATH` operands and object ids that name a secret file's content.
    fn check_objects(&self, subcommand: &str, arguments: &[OsString]) -> Result<()> {
        let words: Vec<_> =
            arguments.iter().take_while(|word| *word != "--").map(|word| word.to_string_lossy()).collect();
        if subcommand == "cat-file" {
            if words.iter().any(|word| ["-t", "-s", "-e"].contains(&&**word)) {
                return Ok(());
            }
            let prints_batch =
                |word: &str| ["--batch", "--batch-command"].contains(&word.split('=').next().unwrap_or(word));
            if words.iter().any(|word| prints_batch(word))
                && self.list_objects()?.iter().any(|(_, path)| self.guard.omit_file(path))
            {
                bail!(
                    "not run, because --batch can print any object and the history contains secret files. Run `git show REVISION:PATH` for each file, or use --batch-check."
                );
            }
        }
        for word in words.iter().filter(|word| !word.starts_with('-')) {
            for path in self.resolve_object_paths(word)? {
                self.refuse_if_secret(&path)?;
            }
        }
        Ok(())
    }

    /// The paths at which the object `name` is stored. Empty for a commit.
    fn resolve_object_paths(&self, name: &str) -> Result<Vec<PathBuf>> {
        let mut found = Vec::from_iter(resolve_revision_path(name, &self.root, &self.directory));
        let id = name.split([':', '^']).next().unwrap_or(name).to_ascii_lowercase();
        if id.len() >= 4
            && id.bytes().all(|byte| byte.is_ascii_hexdigit())
            && matches!(self.query(&["cat-file", "-t", &id], &[])?.trim_ascii(), b"blob" | b"tree")
        {
            let below = name.split_once(':').map_or("", |(_, path)| path);
            let objects = self.list_objects()?.into_iter().filter(|(object_id, _)| object_id.starts_with(&id));
            found.extend(objects.map(|(_, path)| paths::tidy(&path.join(below))));
        }
        Ok(found)
    }

    /// The id and a path of every blob and tree in the history and the index.
    fn list_objects(&self) -> Result<Vec<(String, PathBuf)>> {
        let options = ["rev-list", "--objects", "--all", "--reflog", "--indexed-objects", "--missing=allow-any"];
        let listing = self.query(&options, &[])?;
        let listing = String::from_utf8_lossy(&listing);
        let objects = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(objects.map(|(id, path)| (id.into(), self.root.join(path))).collect())
    }

    fn exclude_secrets_from_grep(&self, arguments: &mut Vec<OsString>) -> Result<()> {
        let mut parsed = ParsedArguments::parse(arguments, &GREP_SYNTAX);
        let pattern_count = parsed.count_pattern_operands();
        if let Some(index) = parsed.separator_index.filter(|index| *index >= pattern_count) {
            parsed.operands.insert(index, "--".into());
        }
        let mut operands = parsed.operands.split_off(pattern_count);
        operands.retain(|operand| operand != "(" && operand != ")");
        let file_options = parsed.options.iter().filter(|option| option.is_any(&GREP_FILE_OPTIONS));
        let file_options: Vec<_> = file_options.flat_map(|option| option.to_words()).collect();
        let mut possible_revisions = operands.iter().take_while(|operand| *operand != "--");
        let has_separator = operands.iter().any(|operand| operand == "--");
        let searches_tracked_files = file_options.is_empty()
            && !self.root.join(".gitmodules").exists()
            && self.root.join(".git").exists()
            && possible_revisions.all(|operand| !has_separator && self.directory.join(operand).exists());
        let list_secrets = |exclusions: &[OsString]| -> Result<Vec<PathBuf>> {
            if searches_tracked_files {
                let listing = self.query(&["ls-files", "-z"], &[&operands, exclusions].concat())?;
                return self.find_listed_secrets(&listing, &[]);
            }
            // The empty pattern matches the first line of every file.
            let options = ["-c", "grep.fullName=false", "grep", "-l", "-z", "--no-color", "-F", "-e", ""];
            let listing = self.query(&options, &[&file_options, &operands, exclusions].concat())?;
            self.find_listed_secrets(&listing, &operands)
        };
        let to_exclusion = |path: PathBuf| [OsStr::new(":(exclude,literal)"), path.as_os_str()].join(OsStr::new(""));
        let mut exclusions: Vec<_> = list_secrets(&[])?.into_iter().map(to_exclusion).collect();
        exclusions.sort();
        exclusions.dedup();
        ensure!(
            exclusions.is_empty() || list_secrets(&exclusions)?.is_empty(),
            "not run, because a secret file cannot be excluded from this search. Search a commit, or narrower paths."
        );
        arguments.extend(exclusions);
        Ok(())
    }

    /// The secret files in the output of `git grep -l`, which starts each name with its revision.
    fn find_listed_secrets(&self, listing: &[u8], operands: &[OsString]) -> Result<Vec<PathBuf>> {
        let mut revisions = Vec::new();
        for operand in operands.iter().take_while(|operand| *operand != "--") {
            revisions.push((operand.as_bytes(), self.resolve_object_paths(&operand.to_string_lossy())?));
        }
        let mut secrets = Vec::new();
        for name in split_listing(listing) {
            let mut path = name;
            let mut bases = std::slice::from_ref(&self.directory);
            for (revision, tree_paths) in &revisions {
                match name.as_os_str().as_bytes().strip_prefix(*revision) {
                    Some([b':', rest @ ..]) => path = OsStr::from_bytes(rest).as_ref(),
                    Some([b'/', rest @ ..] | rest) if !tree_paths.is_empty() => path = OsStr::from_bytes(rest).as_ref(),
                    _ => continue,
                }
                if !tree_paths.is_empty() {
                    bases = tree_paths;
                }
            }
            if bases.iter().any(|base| self.guard.omit_file(&paths::tidy(&base.join(path)))) {
                secrets.push(path.into());
            }
        }
        Ok(secrets)
    }
}
