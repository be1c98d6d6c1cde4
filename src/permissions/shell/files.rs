//! Which files a program reads and writes, going by the table and its arguments.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::insertion::FILTERED_RECURSIVE_PROGRAMS;
use super::options::Arguments;
use super::table::{self, Copies, First, Reader, Reads, TABLE, Writer};
use super::word::{Value, Word};
use super::{Nature, Reach, Touch, Use, Walker};
use crate::permissions::place::Place;

/// A sed program of printing, deleting and plain substitution: no `w`, `r` or `e`.
#[expect(clippy::unwrap_used, reason = "a constant pattern")]
static PRINTING_SED: LazyLock<Regex> = LazyLock::new(|| {
    // In brackets a delimiter does not end the expression for every sed, so none may be there.
    let text = |end: char| format!(r"(?:[^\\\n\[\{end}]|\\.|\[\^?\]?(?:[^\]\[\n\\\{end}]|\[:[a-z]+:\])*\])*");
    let address = format!(r"(?:[0-9]+|\$|/{}/)", text('/'));
    let substitute = ['/', '|', '#']
        .map(|end| format!(r"s\{end}{0}\{end}(?:[^\\\n\{end}]|\\.)*\{end}[gpiI0-9]*", text(end)))
        .join("|");
    let command = format!(r"(?:{address}(?:,(?:{address}|\+[0-9]+))?)? *!? *(?:[pdq=]|\{{p;q;?\}}|{substitute})");
    Regex::new(&format!("^ *{command}(?: *; *{command})*;? *$")).unwrap()
});

fn only_prints_awk(program: &str) -> bool {
    let redirects = program.find("print").is_some_and(|at| program[at..].contains(['>', '|']));
    !redirects
        && !["system", "getline", "ARGV", "ENVIRON", "SYMTAB", "@", "\\\n"].iter().any(|word| program.contains(word))
}

/// The operands that name files, if the arguments keep the command read-only.
fn read_operands<'a>(reader: &Reader, split: &Arguments<'a>) -> Option<Vec<&'a Word>> {
    let is_unsafe = if reader.single_dash {
        split
            .options
            .iter()
            .chain(&split.after_dashes)
            .any(|option| reader.r#unsafe.iter().any(|listed| listed == option))
    } else {
        split.may_have(&reader.r#unsafe)
    };
    let count = split.operands.iter().try_fold(0, |count, word| Some(count + word.values()?.len()));
    if is_unsafe
        || (split.uncertain && !reader.r#unsafe.is_empty())
        || reader.only.as_ref().is_some_and(|only| !split.has_only(only, &reader.valued))
        || reader.operands.is_some_and(|most| count.is_none_or(|count| count > most))
    {
        return None;
    }
    let Some(kind) = reader.first else { return Some(split.operands.clone()) };
    let Some((first, rest)) = split.operands.split_first() else {
        return (kind != First::Sed && kind != First::Awk).then(Vec::new);
    };
    let safe = match kind {
        First::Pattern
            if split.uncertain
                || first.literal().is_none()
                || split.may_have(&["-e", "-f", "--regexp", "--files", "--from-file"]) =>
        {
            return Some(split.operands.clone());
        }
        First::Pattern => true,
        First::Format => first.literal()?.starts_with('+'),
        First::Sed => PRINTING_SED.is_match(first.literal()?),
        First::Awk => only_prints_awk(first.literal()?) && !rest.iter().any(|word| word.text.contains("inet")),
    };
    safe.then(|| rest.to_vec())
}

impl Walker<'_> {
    /// `has_helper` means that the helper which omits secrets can be put in front of this command.
    pub(super) fn files(&mut self, name: &str, args: &[Word], has_helper: bool) -> (Nature, Vec<Touch>) {
        if matches!(args, [only] if only.is("--version")) && TABLE.versioned.iter().any(|program| program == name) {
            return (Nature::ReadOnly, Vec::new());
        }
        if let Some((reader, args)) = table::lookup(&TABLE.readers, name, args) {
            let split = Arguments::split(args, &reader.valued);
            if let Some(operands) = read_operands(reader, &split) {
                let mut touches = self.reads(reader, &split, &operands);
                if has_helper && (reader.recursive.is_empty() || FILTERED_RECURSIVE_PROGRAMS.contains(&name)) {
                    for touch in &mut touches {
                        touch.below = None;
                    }
                } else {
                    self.sweep(name, &split, &mut touches);
                }
                return (Nature::ReadOnly, touches);
            }
        }
        let split = Arguments::split(args, &[]);
        if let Some(writer) = TABLE.writers.get(name).filter(|_| name != "sed" || split.may_have(&["-i", "--in-place"]))
        {
            return self.writes(writer, &split, name);
        }
        let values = split.operands.iter().filter_map(|word| word.values()).flatten().map(String::as_str);
        // As in `if=FILE` and `@FILE`.
        let values = values
            .chain(split.attached_values())
            .flat_map(|value| [Some(value), value.rsplit_once(['=', '@']).map(|(_, path)| path)]);
        (Nature::Other, self.existing(values.flatten(), Use::Mention, false))
    }

    fn reads(&self, reader: &Reader, split: &Arguments<'_>, operands: &[&Word]) -> Vec<Touch> {
        let kind = match reader.reads {
            Reads::Nothing => return Vec::new(),
            Reads::Names => Use::List,
            Reads::Files => Use::Read,
        };
        let recursive = reader.recursive.iter().any(String::is_empty) || split.may_have(&reader.recursive);
        let mut touches =
            if reader.single_dash { Vec::new() } else { self.existing(split.attached_values(), kind, false) };
        let mut names_a_path = false;
        for operand in operands {
            let found = match operand.values() {
                Some(values) if !split.uncertain => self.existing(values.iter().map(String::as_str), kind, recursive),
                Some(_) => self.touches(&Word::unknown(""), kind, recursive),
                None => self.touches(operand, kind, recursive),
            };
            names_a_path |= !found.is_empty();
            touches.extend(found);
        }
        // An operand that exists may still be some option's value, which leaves the current directory to be searched.
        let may_be_value = reader.first.is_some()
            && operands.len() == 1
            && split.options.iter().any(|option| !option[1..].chars().all(|c| "rnilwEFHhocsv".contains(c)));
        if (recursive && reader.first.is_some() && (!names_a_path || may_be_value))
            || (kind == Use::List && !names_a_path)
        {
            touches.extend(self.touches(&Word::plain("."), kind, recursive));
        }
        touches
    }

    fn writes(&mut self, writer: &Writer, split: &Arguments<'_>, name: &str) -> (Nature, Vec<Touch>) {
        let is_edit = writer.edit.as_ref().is_some_and(|options| split.has_only(options, &[]));
        let recursive = name == "mv" || split.may_have(&["-r", "-R", "-a", "--recursive", "--archive"]);
        let mut touches = self.existing(split.attached_values(), Use::Mention, false);
        match (writer.copies, split.operands.split_last()) {
            (Some(copies), Some((destination, sources))) if !split.may_have(&["-t", "--target-directory"]) => {
                let mut written = Vec::new();
                for source in sources {
                    touches.extend(self.touches(source, Use::Read, recursive));
                    if copies == Copies::Mv {
                        touches.extend(self.touches(source, Use::Write, true));
                    }
                    written.extend(self.copied(source, destination, recursive));
                }
                if sources.is_empty() {
                    written.extend(self.touches(&Word::unknown(""), Use::Write, false));
                }
                if recursive {
                    self.moved_to.extend(written.iter().filter_map(|touch| Some(touch.place.as_ref()?.real.clone())));
                }
                touches.extend(written);
            }
            _ => {
                let files = split.operands.iter().filter(|word| !word.is("/dev/null"));
                touches.extend(files.flat_map(|word| self.touches(word, Use::Write, recursive)));
            }
        }
        (if is_edit { Nature::Edit } else { Nature::Other }, touches)
    }

    /// What a copy of `source` to `destination` writes.
    fn copied(&self, source: &Word, destination: &Word, recursive: bool) -> Vec<Touch> {
        let unknown = Touch { kind: Use::Write, place: None, below: None };
        let mut written = Vec::new();
        for touch in self.touches(destination, Use::Write, recursive) {
            let Some(dir) = touch.place.as_ref().filter(|place| place.is_dir || !place.exists) else {
                written.push(touch);
                continue;
            };
            for source in source.values().unwrap_or(&[String::new()]) {
                let name =
                    source.trim_end_matches('/').rsplit('/').next().filter(|name| !matches!(*name, "" | "." | ".."));
                let inside = name.map(|name| self.touch(&dir.real.join(name), Use::Write, recursive));
                // Merged into a directory, a tree can overwrite anything in it.
                written.push(
                    inside
                        .filter(|inside| !inside.place.as_ref().is_some_and(|place| place.is_dir))
                        .unwrap_or_else(|| unknown.clone()),
                );
            }
            // One that does not exist yet may become a directory or the copy itself.
            if !dir.is_dir {
                written.push(touch);
            }
        }
        written
    }

    /// Every absolute path that `path` can be, or None if it depends on an unknown directory.
    pub(super) fn absolute(&self, path: &str) -> Option<Vec<PathBuf>> {
        if path.starts_with('/') {
            Some(vec![path.into()])
        } else {
            Some(self.dirs.0.as_ref()?.iter().map(|dir| dir.join(path)).collect())
        }
    }

    pub(super) fn touch(&self, path: &Path, kind: Use, recursive: bool) -> Touch {
        let place = Place::new(path);
        // These lead elsewhere for the command than for this process.
        let per_process = ["/proc/self", "/proc/thread-self", "/dev/fd"].iter().any(|dir| place.named.starts_with(dir));
        let not_there_yet = self.moved_to.iter().any(|moved| place.real.starts_with(moved) && place.real != *moved);
        Touch { kind, below: recursive.then(Reach::default), place: (!per_process && !not_there_yet).then_some(place) }
    }

    pub(super) fn touches(&self, word: &Word, kind: Use, recursive: bool) -> Vec<Touch> {
        match (&word.value, word.values()) {
            (Value::Below(listing), _) => {
                listing.roots.iter().flat_map(|root| self.touches_of(root, kind, true)).collect()
            }
            (_, Some(values)) => values.iter().flat_map(|value| self.touches_of(value, kind, recursive)).collect(),
            (_, None) => vec![Touch { kind, place: None, below: None }],
        }
    }

    fn touches_of(&self, path: &str, kind: Use, recursive: bool) -> Vec<Touch> {
        match self.absolute(path) {
            Some(paths) => paths.iter().map(|path| self.touch(path, kind, recursive)).collect(),
            None => vec![Touch { kind, place: None, below: None }],
        }
    }

    /// Arguments that name no file are patterns, numbers or revisions, and nothing can be read from them.
    fn existing<'v>(&self, values: impl Iterator<Item = &'v str>, kind: Use, recursive: bool) -> Vec<Touch> {
        let paths = values.filter(|value| !["", "-", "/dev/null", "/dev/stdin"].contains(value) && value.len() < 4096);
        let touches = paths.flat_map(|path| self.touches_of(path, kind, recursive));
        touches.filter(|touch| touch.place.as_ref().map_or(kind != Use::Mention, |place| place.exists)).collect()
    }
}
