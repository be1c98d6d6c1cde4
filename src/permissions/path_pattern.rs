//! The path in a `Read(…)` or `Edit(…)` rule: gitignore syntax with Claude Code's anchors.

mod readings;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};

use super::rule::Anchors;
use super::wildcard::fold_case;
use crate::paths;

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

#[derive(Clone, Debug)]
pub struct PathPattern {
    /// A path matches if any of these does. Only a deny or ask rule has more than one.
    readings: Vec<Reading>,
}

#[derive(Clone, Debug)]
struct Reading {
    /// The leading folders without wildcards: as written and, where links lead elsewhere, resolved.
    bases: Vec<PathBuf>,
    /// The rest, compiled on first use. None if the base is the whole pattern.
    glob: Option<(Glob, OnceLock<GlobMatcher>)>,
    /// Text that every match contains. Looking for it spares most paths the glob, and most globs their compiling.
    needle: String,
    literal: bool,
    /// Whether it ignores letter case and Unicode form.
    folds: bool,
}

impl PathPattern {
    /// A `wide` pattern, for deny and ask, errs on the side of matching.
    pub fn new(pattern: &str, wide: bool, anchors: &Anchors<'_>) -> Result<Self, String> {
        if !wide {
            return Ok(Self { readings: vec![Reading::new(pattern, false, false, anchors)?] });
        }
        let corrections = readings::list_corrections(pattern)?;
        let mut readings = Vec::new();
        for correction in &corrections {
            readings.push(Reading::new(correction, true, true, anchors)?);
        }
        if !corrections.iter().any(|correction| correction == pattern) {
            readings.extend(Reading::new(pattern, true, true, anchors));
        }
        // Folding narrows a negated class such as `[!a-z]`.
        if pattern.contains("[!") || pattern.contains("[^") {
            readings.extend(Reading::new(pattern, true, false, anchors));
        }
        Ok(Self { readings })
    }

    /// For `Read(!path)`, which is anchored as a deny rule is, but allows and so takes its path exactly as written.
    pub fn new_exception(pattern: &str, anchors: &Anchors<'_>) -> Result<Self, String> {
        Ok(Self { readings: vec![Reading::new(pattern, true, false, anchors)?] })
    }

    pub fn escape(path: &str) -> String {
        path.chars().flat_map(|c| "*?[]{}()\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
    }

    /// Whether it has no wildcards, so that its writer knew which file it names.
    pub fn is_literal(&self) -> bool {
        self.readings.iter().all(|reading| reading.literal)
    }

    /// A pattern that matches a folder matches all that is in it.
    pub fn matches(&self, path: &Path) -> bool {
        self.readings.iter().any(|reading| reading.matches(&fold_path(path, reading.folds)))
    }

    /// Whether anything below `dir` could match.
    pub fn reaches_into(&self, dir: &Path) -> bool {
        self.readings.iter().any(|reading| {
            let dir = fold_path(dir, reading.folds);
            reading.bases.iter().any(|base| base.starts_with(&dir) || dir.starts_with(base))
        })
    }
}

fn fold_path(path: &Path, folds: bool) -> Cow<'_, Path> {
    if !folds {
        return path.into();
    }
    match fold_case(&path.to_string_lossy()) {
        Cow::Borrowed(_) => path.into(),
        Cow::Owned(folded) => PathBuf::from(folded).into(),
    }
}

impl Reading {
    fn new(pattern: &str, wide: bool, folds: bool, anchors: &Anchors<'_>) -> Result<Self, String> {
        let (anchor, rest, may_float) = if let Some(rest) = pattern.strip_prefix("//") {
            (Path::new("/"), rest, false)
        } else if pattern == "~" || pattern.starts_with("~/") {
            (anchors.home, &pattern[1..], false)
        } else if let Some(rest) = pattern.strip_prefix('/') {
            (anchors.root, rest, false)
        } else {
            (anchors.workspace, pattern.trim_start_matches("./"), wide || !pattern.starts_with("./"))
        };
        let segments: Vec<_> = rest.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
        let one_name = segments.len() == 1 || (wide && matches!(segments[..], [_, "**"]));
        let floats = may_float && one_name && segments[0] != "..";
        let fixed = if floats { 0 } else { segments.iter().take_while(|segment| !segment.contains(SPECIAL)).count() };
        let folders = segments[..fixed].join("/");

        let mut bases = vec![paths::tidy(&anchor.join(&folders))];
        // Whoever writes `/etc/**` in a deny rule may well mean the real /etc.
        if wide && pattern.starts_with('/') && fixed > 0 {
            bases.push(paths::tidy(&Path::new("/").join(&folders)));
        }
        // A link in the workspace must not carry an allow rule out of it.
        if wide || anchor != anchors.workspace {
            bases.extend(bases.iter().map(|base| paths::resolve(base)).collect::<Vec<_>>());
        }
        let mut bases: Vec<_> = bases.iter().map(|base| fold_path(base, folds).into_owned()).collect();
        bases.sort();
        bases.dedup();

        let rest = format!("{}{}", if floats { "**/" } else { "" }, segments[fixed..].join("/"));
        let rest = if folds { fold_case(&rest).into_owned() } else { rest };
        let glob = if matches!(&*rest, "" | "**") {
            None
        } else {
            let mut builder = GlobBuilder::new(&rest);
            builder.literal_separator(true);
            Some((builder.build().map_err(|error| error.kind().to_string())?, OnceLock::new()))
        };
        let is_simple = !rest.contains(['[', '{', '\\']);
        let needle = rest
            .split(['*', '?', '/'])
            .max_by_key(|piece| piece.len())
            .filter(|_| is_simple)
            .unwrap_or_default()
            .into();
        let unescaped = pattern.split('\\').enumerate().map(|(n, piece)| piece.get(n.min(1)..).unwrap_or(piece));
        Ok(Self { bases, glob, needle, literal: !unescaped.collect::<String>().contains(SPECIAL), folds })
    }

    fn matches(&self, path: &Path) -> bool {
        self.bases.iter().filter_map(|base| below(path, base)).any(|rest| match &self.glob {
            None => true,
            Some(_) if rest.to_str().is_some_and(|rest| !rest.contains(&self.needle)) => false,
            Some((glob, matcher)) => {
                let matcher = matcher.get_or_init(|| glob.compile_matcher());
                rest.ancestors().any(|path| !path.as_os_str().is_empty() && matcher.is_match(path))
            }
        })
    }
}

/// `strip_prefix` for tidy paths, on bytes, which is many times faster than on components.
fn below<'a>(path: &'a Path, base: &Path) -> Option<&'a Path> {
    use std::os::unix::ffi::OsStrExt;
    let base = base.as_os_str().as_bytes();
    let rest = path.as_os_str().as_bytes().strip_prefix(base.strip_suffix(b"/").unwrap_or(base))?;
    let rest = if rest.is_empty() { rest } else { rest.strip_prefix(b"/")? };
    Some(Path::new(std::ffi::OsStr::from_bytes(rest)))
}
