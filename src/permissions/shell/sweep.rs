//! The secrets that a command would read along with a whole directory, where the helper cannot omit them.

use std::path::{Path, PathBuf};

use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};

use super::options::{Arguments, is_option};
use super::word::{Listing, Value, Word};
use super::{Reach, Touch, Use, Walker};
use crate::permissions::place::Place;

/// Past this many entries, a directory counts as containing a secret.
const MAX_ENTRIES: usize = 100_000;
const NOT_THE_PROJECTS: [&str; 6] = [".git", "node_modules", "target", "vendor", ".venv", "venv"];

/// None where they cannot all be told, or depend on the directory, so that any file may be chosen.
fn ripgrep_globs(split: &Arguments<'_>) -> Option<Override> {
    let gives_one = |option: &&&str| option.contains("glob") || (!option.starts_with("--") && option.contains('g'));
    let globs: Vec<_> = split.values_of(&["-g", "--glob"]).collect();
    if split.options.iter().filter(gives_one).count() != globs.len() {
        return None;
    }
    let mut builder = OverrideBuilder::new("/");
    for glob in globs {
        match (glob.contains('/'), glob.starts_with('!')) {
            (true, true) => {}
            (true, false) => return None,
            (false, _) => drop(builder.add(glob).ok()?),
        }
    }
    builder.build().ok()
}

/// None where they cannot all be told.
fn ripgrep_types(split: &Arguments<'_>) -> Option<Types> {
    let gives_one =
        |option: &&&str| option.starts_with("--type") || (!option.starts_with("--") && option.contains('t'));
    let names: Vec<_> = split.values_of(&["-t", "--type"]).collect();
    let mut builder = TypesBuilder::new();
    if !names.is_empty() {
        builder.add_defaults();
    }
    names.iter().for_each(|name| _ = builder.select(name));
    builder.build().ok().filter(|_| split.options.iter().filter(gives_one).count() == names.len())
}

/// Whether `diff` certainly has `-q`. After an option that takes a value, `-q` could be that value.
fn is_brief_diff(split: &Arguments<'_>) -> bool {
    let mut may_be_value = false;
    for option in &split.options {
        let is_flag_cluster = option[1..].chars().all(|letter| "abBiNqrsuw".contains(letter));
        if !may_be_value && (*option == "--brief" || (is_flag_cluster && option.contains('q'))) {
            return true;
        }
        may_be_value = !is_flag_cluster && !option.contains('=') && !["--recursive", "--new-file"].contains(option);
    }
    false
}

impl Walker<'_> {
    /// Narrows a reader's recursive touches to what it really opens, and adds the secrets among that.
    pub(super) fn sweep(&self, name: &str, split: &Arguments<'_>, touches: &mut Vec<Touch>) {
        let listed = split
            .operands
            .iter()
            .find_map(|word| if let Value::Below(listing) = &word.value { Some(listing) } else { None });
        let values = |option| split.values_of(&[option]).map(str::to_owned).collect();
        let overrides = (name == "rg").then(|| ripgrep_globs(split)).flatten().map(Box::new);
        let types = (name == "rg").then(|| ripgrep_types(split)).flatten().map(Box::new);
        let unignores = split.options.iter().any(|option| option.starts_with("--no-"));
        let reach = match (name, listed) {
            ("rg", None) if overrides.is_some() && !split.may_have(&["-u", "--unrestricted"]) => Reach {
                skips_hidden: types.is_some() && !split.may_have(&["-.", "--hidden"]),
                types,
                skips_ignored: !unignores,
                overrides,
                ..Reach::default()
            },
            ("ag", None) if split.options.is_empty() => {
                Reach { skips_hidden: true, skips_ignored: true, ..Reach::default() }
            }
            ("git", None) => Reach { skips_ignored: !unignores, ..Reach::default() },
            (_, None) => Reach { names: values("--include"), excluded: values("--exclude"), ..Reach::default() },
            (_, Some(listing)) => Reach {
                names: if split.operands.len() <= 2 { listing.names.clone() } else { Vec::new() },
                ..Reach::default()
            },
        };
        let prints_only_names = if name == "diff" {
            is_brief_diff(split)
        } else {
            split.options.iter().any(|option| ["-l", "-rl", "-rln", "-rli", "-ril", "-rnl", "--files"].contains(option))
        };
        let mut secrets = Vec::new();
        for touch in touches.iter_mut().filter(|touch| touch.below.is_some() && touch.kind == Use::Read) {
            touch.below = Some(reach.clone());
            if let Some(dir) = touch.place.as_ref().filter(|place| place.is_dir && !prints_only_names) {
                secrets.extend(self.secrets_below(&dir.real, &reach, listed.is_some()));
            }
        }
        touches.extend(secrets.into_iter().map(|place| Touch::new(Use::Sweep, place)));
    }

    /// A link that is handed to a program by name is followed, unlike one that a search comes upon.
    /// None stands for the entries past `MAX_ENTRIES`.
    fn secrets_below(&self, dir: &Path, reach: &Reach, follows_links: bool) -> Vec<Option<Place>> {
        let secret = |entry: ignore::DirEntry| match entry.path_is_symlink() {
            true => Some(Place::new(entry.path())).filter(|link| {
                follows_links && (!link.real.starts_with(self.workspace) || link.is_secret(self.workspace))
            }),
            false => Some(Place::found(entry.path())).filter(|file| file.is_secret(self.workspace)),
        };
        let mut walk = reach.walk(dir);
        walk.filter_entry(|entry| !NOT_THE_PROJECTS.iter().any(|name| entry.file_name() == *name));
        let mut entries = walk.build().flatten();
        let opened = entries.by_ref().take(MAX_ENTRIES).filter(|entry| reach.opens(entry));
        let mut secrets: Vec<_> = opened.filter_map(secret).map(Some).collect();
        secrets.extend(entries.next().map(|_| None));
        secrets
    }

    /// The secrets below the operands of a search program whose options are not understood.
    pub(super) fn sweep_operands(&self, name: &str, split: &Arguments<'_>) -> Vec<Touch> {
        let existing = |word: &&Word| {
            let mut touches = self.touches(word, Use::Read, true);
            touches.retain(|touch| touch.place.as_ref().is_some_and(|place| place.exists));
            touches
        };
        let mut touches: Vec<_> = split.operands.iter().skip(1).flat_map(existing).collect();
        if touches.is_empty() {
            touches = self.touches(&Word::plain("."), Use::Read, true);
        }
        self.sweep(name, split, &mut touches);
        touches
    }

    /// What this command lists, if paths are all that it prints. `input` is what the command before it lists.
    pub(super) fn lists(&self, name: &str, args: &[Word], input: Option<Listing>) -> Option<Listing> {
        let words: Vec<_> = args.iter().map(Word::literal).collect::<Option<_>>()?;

        let flags_within = |letters: &str, words: &[&str]| {
            words
                .iter()
                .all(|word| is_option(word) && word[1..].chars().all(|c| letters.contains(c) || c.is_ascii_digit()))
        };
        let has_option_like_name = |dir: &PathBuf| {
            dir.read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"-"))
        };
        let below = |roots: &[&str], names| {
            if name != "find" && self.dirs.0.as_ref()?.iter().any(has_option_like_name) {
                return None;
            }
            let roots: Vec<String> =
                if roots.is_empty() { &["."] } else { roots }.iter().map(|root| (*root).into()).collect();
            (!roots.iter().any(|root| root.contains(char::is_whitespace) || is_option(root)))
                .then_some(Listing { roots, names })
        };
        match (name, &words[..]) {
            ("find", _)
                if !words.iter().any(|word| {
                    ["-printf", "-ls", "-L", "-H", "-follow", "-help", "--help", "-version", "--version"].contains(word)
                }) =>
            {
                let roots = words.iter().take_while(|word| !is_option(word) && !["(", "!"].contains(word)).count();
                let wanted = words.windows(3).filter(|three| three[1] == "-name" && !["!", "-not"].contains(&three[0]));
                let names: Vec<_> = wanted.map(|three| three[2].to_owned()).collect();
                let each_branch_has_one =
                    names.len() > words.iter().filter(|word| ["-o", "-or", ","].contains(word)).count();
                below(&words[..roots], if each_branch_has_one { names } else { Vec::new() })
            }
            ("git", ["ls-files", globs @ ..])
                if globs.iter().all(|glob| {
                    *glob == "-z" || !(is_option(glob) || glob.contains("..") || glob.starts_with([':', '/']))
                }) =>
            {
                let names: Option<Vec<_>> = globs
                    .iter()
                    .filter(|glob| **glob != "-z")
                    .map(|glob| glob.starts_with("*.").then(|| (*glob).to_owned()))
                    .collect();
                below(&[], names.unwrap_or_default())
            }
            ("grep" | "rg", [flags, pattern, roots @ ..])
                if flags_within("rlinEFw", &[flags])
                    && flags.contains('l')
                    && !is_option(pattern)
                    && (name == "grep" && flags.contains('r') || *flags == "-l") =>
            {
                below(roots, Vec::new())
            }
            ("git", ["diff", "--name-only"] | ["diff", "--name-only", "--cached" | "--staged" | "HEAD"]) => {
                below(&[], Vec::new())
            }
            ("sort" | "head" | "tail", _) if flags_within("nu", &words) => input,
            ("grep", [pattern] | ["-v" | "-E" | "-vE", pattern]) if !is_option(pattern) => input,
            _ => None,
        }
    }
}
