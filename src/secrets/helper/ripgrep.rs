//! Adds globs to `rg` that exclude the secret files which it would otherwise search.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::fs::FileType;

use super::arguments::{ParsedArguments, Syntax};
use super::{Guard, split_listing};
use crate::{paths, process};

const SYNTAX: Syntax = Syntax {
    short_with_value: "efEmjgdtTABCMr",
    long_with_value: "regexp file pre pre-glob dfa-size-limit encoding engine max-count regex-size-limit threads glob \
        iglob ignore-file max-depth maxdepth max-filesize type type-not type-add type-clear after-context \
        before-context color colors context context-separator field-context-separator field-match-separator \
        hostname-bin hyperlink-format max-columns path-separator replace sort sortr generate",
    long_without_value: "ignore",
};
/// These would suppress or alter the output of `--files`.
const UNLISTED_OPTIONS: [&str; 8] = ["-q", "--quiet", "-e", "--regexp", "-f", "--file", "--path-separator", "--json"];

pub fn filter_arguments(guard: &mut Guard, program: &OsStr, arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let parsed = ParsedArguments::parse(&arguments, &SYNTAX);
    guard.prints_content = !parsed.prints_only_names(&[]);
    let (patterns, operands) = parsed.operands.split_at(parsed.count_pattern_operands());
    let has_option = |names: &[&str]| parsed.options.iter().any(|option| names.contains(&option.name.as_str()));
    let has_patterns = !patterns.is_empty() || has_option(&["-e", "--regexp", "-f", "--file"]);
    let reads_standard_input = operands.is_empty() && has_piped_input() && !has_option(&["-f", "--file"]);
    if !has_patterns || reads_standard_input || has_option(&["--files"]) {
        return Ok(arguments);
    }
    let operands = guard.filter_operands(operands);
    let directories: Vec<_> = operands.iter().filter(|operand| Path::new(operand).is_dir()).cloned().collect();

    let mut globs = Vec::new();
    if operands.is_empty() || !directories.is_empty() {
        let listed_options = parsed.options.iter().filter(|option| !UNLISTED_OPTIONS.contains(&option.name.as_str()));
        let options: Vec<_> = listed_options.flat_map(|option| option.to_words()).collect();
        let list_secrets = |globs: &[OsString]| -> Result<Vec<PathBuf>> {
            let listing_options = ["--files", "--null", "--color=never", "--"].map(OsString::from);
            let listing =
                process::capture_output(program, &[&options, globs, &listing_options, &directories].concat())?;
            Ok(find_secrets(guard, &listing, has_option(&["-L", "--follow"])))
        };
        // The last matching glob wins, and every `--iglob` comes after every `--glob`.
        let option = if has_option(&["--iglob"]) { "--iglob" } else { "--glob" };
        for secret in list_secrets(&[])? {
            globs.push(format!("{option}=!{}", build_glob(&secret, &guard.working_directory)).into());
        }
        ensure!(
            globs.is_empty() || list_secrets(&globs)?.is_empty(),
            "not run, because a secret file cannot be excluded from this search. Search a narrower directory."
        );
    }
    Ok([&parsed.option_words[..], &globs, &["--".into()], patterns, &operands].concat())
}

fn has_piped_input() -> bool {
    let file_type = rustix::fs::fstat(std::io::stdin()).map(|status| FileType::from_raw_mode(status.st_mode));
    matches!(file_type, Ok(FileType::Fifo | FileType::RegularFile | FileType::Socket))
}

fn find_secrets(guard: &Guard, listing: &[u8], follows_links: bool) -> Vec<PathBuf> {
    let mut real_directories = HashMap::new();
    let mut secrets = Vec::new();
    for path in split_listing(listing) {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { continue };
        let real = if follows_links {
            paths::resolve(&guard.working_directory.join(path))
        } else {
            let resolve_directory = || paths::resolve(&guard.working_directory.join(directory));
            real_directories.entry(directory).or_insert_with(resolve_directory).join(name)
        };
        if guard.omit_file(&real) {
            secrets.push(path.into());
        }
    }
    secrets
}

/// ripgrep matches a glob against the path as listed, after removing `./` or the working directory from its start.
fn build_glob(listed: &Path, working_directory: &Path) -> String {
    let path = listed.strip_prefix(".").or_else(|_| listed.strip_prefix(working_directory)).unwrap_or(listed);
    let mut glob = String::from(if path.is_absolute() { "**" } else { "/" });
    for character in path.to_string_lossy().chars() {
        match character {
            char::REPLACEMENT_CHARACTER => glob.push('*'),
            '*' | '?' | '[' | ']' | '{' | '}' | '\\' | ' ' => glob.extend(['\\', character]),
            _ => glob.push(character),
        }
    }
    glob
}
