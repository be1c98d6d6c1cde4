//! The process that runs in front of `grep -r`, `git diff` and similar programs, and keeps secret files from them.
//!
//! It is this executable, started through a link as `LINK PROGRAM ARGUMENT...`. It sees the final arguments and working
//! directory, and acts before any pipe or redirection.

mod arguments;
mod git;
mod grep;
mod ripgrep;

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context as _, Result};
use rustix::fs::FileType;
use serde::{Deserialize, Serialize};

use crate::lock::lock;
use crate::permissions::{Policy, ReadPolicy};
use crate::{paths, process};

/// The link's name continues with the number of leading arguments that were literal in the command's text.
pub const HELPER_NAME_PREFIX: &str = "triptych-omit-secrets-";
/// Ends the link's name where the program's output is saved or applied, so that a diff must stay complete.
pub const KEEP_DIFF_SUFFIX: &str = "-keep-diff";
/// In the link's directory.
pub const REQUEST_FILE: &str = "request";
const EMPTY_FILE: &str = "/dev/null";
const CHECKSUM_PROGRAMS: [&str; 5] = ["cksum", "md5sum", "sha1sum", "sha256sum", "shasum"];

#[derive(Serialize, Deserialize)]
pub struct HelperRequest {
    pub policy: ReadPolicy,
    pub approved_paths: Vec<OsString>,
    /// Receives the omitted paths, each followed by NUL.
    pub report_file: OsString,
}

/// Runs the helper if this process was started through one of its links.
pub fn run_if_invoked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    let link = PathBuf::from(arguments.next()?);
    let parameters = link.file_name()?.to_str()?.strip_prefix(HELPER_NAME_PREFIX)?;
    let literal_count = parameters.trim_end_matches(KEEP_DIFF_SUFFIX).parse().ok()?;
    let keeps_diff = parameters.ends_with(KEEP_DIFF_SUFFIX);
    let program = arguments.next()?;
    let error = match run(&link, &program, arguments.collect(), literal_count, keeps_diff) {
        Ok(code) => return Some(ExitCode::from(code)),
        Err(error) => error,
    };
    let is_missing = error.is::<process::ProgramNotFound>();
    let _ = writeln!(io::stderr(), "{}: {error:#}", program.display());
    Some(ExitCode::from(if is_missing { 127 } else { 2 }))
}

fn run(link: &Path, program: &OsStr, arguments: Vec<OsString>, literal_count: usize, keeps_diff: bool) -> Result<u8> {
    let request = std::fs::read(link.with_file_name(REQUEST_FILE)).context("cannot read the secret policy")?;
    let request: HelperRequest = postcard::from_bytes(&request)?;
    let mut guard = Guard {
        policy: request.policy.import().map_err(anyhow::Error::msg)?,
        approved_paths: request.approved_paths.into_iter().map(Into::into).collect(),
        working_directory: std::env::current_dir()?,
        report_file: request.report_file.into(),
        reported_paths: Mutex::default(),
        prints_content: true,
    };
    let is_output_file =
        rustix::fs::fstat(io::stdout()).is_ok_and(|status| FileType::from_raw_mode(status.st_mode).is_file());
    let keeps_diff = keeps_diff || is_output_file;
    let arguments = match Path::new(program).file_name().and_then(OsStr::to_str) {
        Some("git") => return git::run(&mut guard, program, arguments, keeps_diff),
        Some("tee") if keeps_diff => arguments,
        Some("tee") => return git::run_tee(&guard, program, &arguments),
        Some("grep" | "egrep" | "fgrep") => grep::filter_arguments(&mut guard, arguments)?,
        Some("rg") => ripgrep::filter_arguments(&mut guard, program, arguments)?,
        name => {
            guard.prints_content = !name.is_some_and(|name| CHECKSUM_PROGRAMS.contains(&name));
            let (literal, computed) = arguments.split_at(literal_count.min(arguments.len()));
            [literal, &guard.filter_operands(computed)].concat()
        }
    };
    Err(process::replace_process(program, &arguments))
}

struct Guard {
    policy: Policy,
    approved_paths: Vec<PathBuf>,
    working_directory: PathBuf,
    report_file: PathBuf,
    reported_paths: Mutex<HashSet<PathBuf>>,
    /// False if the program prints only names or checksums. Then the built-in list of secret files does not apply.
    prints_content: bool,
}

impl Guard {
    fn must_omit(&self, real: &Path) -> bool {
        self.policy.must_omit(real, &self.approved_paths)
            && (self.prints_content || !self.policy.is_restricted_only_by_list(real))
    }

    /// Returns whether the file at the resolved path `real` must be omitted, and reports it if so.
    fn omit_file(&self, real: &Path) -> bool {
        let is_omitted = self.must_omit(real);
        if is_omitted {
            self.report_omission(real);
        }
        is_omitted
    }

    /// As `omit_file`, for a relative `path` or one that goes through symbolic links.
    fn omit_path(&self, path: &Path) -> bool {
        let absolute = self.working_directory.join(path);
        let named = paths::tidy(&absolute);
        let real = paths::resolve(&absolute);
        let is_inside = |path: &Path| self.policy.working_dirs().any(|directory| path.starts_with(directory));
        let is_approved = self.approved_paths.iter().any(|approved| real.starts_with(approved));
        if is_inside(&named) && !is_inside(&real) && !is_approved && !self.policy.may_read(&absolute) {
            self.report_omission(&named);
            return true;
        }
        self.omit_file(&real) || (named != real && !is_approved && self.omit_file(&named))
    }

    /// Reports at once, because a reader that closes the pipe can end this process at any time.
    fn report_omission(&self, path: &Path) {
        if lock(&self.reported_paths).insert(path.into()) {
            let record = [path.as_os_str().as_encoded_bytes(), b"\0"].concat();
            let file = std::fs::File::options().append(true).open(&self.report_file);
            let _ = file.and_then(|mut file| file.write_all(&record));
        }
    }

    /// Removes the secret files from `operands`. Where a program would then read its standard input, print no file
    /// names or miss an operand, they are replaced with an empty file instead.
    fn filter_operands(&self, operands: &[OsString]) -> Vec<OsString> {
        let is_file = |operand: &&OsString| Path::new(operand).metadata().is_ok_and(|metadata| !metadata.is_dir());
        let (omitted, kept): (HashSet<_>, HashSet<_>) =
            operands.iter().filter(is_file).partition(|operand| self.omit_path(operand.as_ref()));
        let mut filtered = Vec::new();
        for operand in operands {
            if !omitted.contains(operand) {
                filtered.push(operand.clone());
            } else if kept.len() < 2 {
                filtered.push(EMPTY_FILE.into());
            }
        }
        filtered
    }
}

/// The paths in a program's NUL-separated output.
fn split_listing(listing: &[u8]) -> impl Iterator<Item = &Path> {
    use std::os::unix::ffi::OsStrExt;
    listing.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).as_ref())
}
