//! A word of a command, expanded as far as that can be done without running anything.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::Offset;

/// A word that expands to more than this counts as unknown.
const MAX_VALUES: usize = 2000;
const MAX_ENTRIES_SEEN: usize = 200_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    /// As it was written.
    pub text: String,
    pub value: Value,
    /// Where it starts in the command line, if it stands there verbatim.
    pub offset: Option<Offset>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Literal(String),
    /// Some of these, from a glob, braces or a loop's variable.
    Among(Vec<String>),
    /// Known only when the command runs.
    Unknown,
    /// Paths that `find` or its like will list, none of which looks like an option.
    Below(Listing),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub roots: Vec<String>,
    /// Globs of which each listed name matches one. Empty if any name can be listed.
    pub names: Vec<String>,
}

impl Word {
    pub fn unknown(text: &str) -> Self {
        Self { text: text.into(), value: Value::Unknown, offset: None }
    }

    pub fn plain(value: &str) -> Self {
        Self { text: quote(value), value: Value::Literal(value.into()), offset: None }
    }

    pub fn literal(&self) -> Option<&str> {
        if let Value::Literal(value) = &self.value { Some(value) } else { None }
    }

    pub fn is(&self, text: &str) -> bool {
        self.literal() == Some(text)
    }

    /// Everything that the word can stand for, if that is known.
    pub fn values(&self) -> Option<&[String]> {
        match &self.value {
            Value::Literal(value) => Some(std::slice::from_ref(value)),
            Value::Among(values) => Some(values),
            Value::Unknown | Value::Below(_) => None,
        }
    }

    /// One spelling for all the ways to quote the same word.
    pub fn canonical(&self) -> String {
        self.literal().map_or_else(|| self.text.clone(), quote)
    }
}

fn quote(value: &str) -> String {
    let bare = !value.is_empty() && !value.contains(|c: char| c.is_whitespace() || "\"'\\$`;&|<>()*?#".contains(c));
    if bare { value.into() } else { crate::text::single_quoted(value) }
}

/// A word's characters after quotes are removed, each with whether it was quoted.
pub type Letters = Vec<(char, bool)>;

/// Applies brace, tilde and glob expansion. `dirs` is None where the current directory is unknown.
pub fn expand(spellings: Vec<Letters>, dirs: Option<&[PathBuf]>, home: &Path) -> Option<Value> {
    let mut pending = spellings;
    pending.reverse();
    let (mut values, mut globbed) = (Vec::new(), false);
    let mut budget = MAX_ENTRIES_SEEN;
    while let Some(letters) = pending.pop() {
        if let Some(choices) = braces(&letters)? {
            pending.extend(choices.into_iter().rev());
        } else {
            let letters = tilde(letters, home)?;
            if is_glob(&letters) {
                globbed = true;
                for dir in dirs? {
                    values.extend(glob(&letters, dir, &mut budget)?);
                }
            } else {
                values.push(text(&letters));
            }
        }
        if values.len() + pending.len() > MAX_VALUES {
            return None;
        }
    }
    Some(if values.len() == 1 && !globbed { Value::Literal(values.pop()?) } else { Value::Among(values) })
}

fn text(letters: &[(char, bool)]) -> String {
    letters.iter().map(|(c, _)| c).collect()
}

fn is_glob(letters: &[(char, bool)]) -> bool {
    let bracket = letters.iter().position(|letter| *letter == ('[', false));
    letters.contains(&('*', false))
        || letters.contains(&('?', false))
        || bracket.is_some_and(|at| letters[at..].contains(&(']', false)))
}

/// The choices of the first `{a,b}`. The outer None is for ranges and nesting, which are not worked out.
fn braces(letters: &Letters) -> Option<Option<Vec<Letters>>> {
    let find =
        |wanted, from: usize| letters[from..].iter().position(|letter| *letter == (wanted, false)).map(|at| from + at);
    let Some((open, close)) = find('{', 0).and_then(|open| Some((open, find('}', open)?))) else { return Some(None) };
    let inner = &letters[open + 1..close];
    if inner.contains(&('{', false)) || letters.len() > 1000 {
        return None;
    }
    if !inner.contains(&(',', false)) {
        let later = &letters[close..];
        return (!text(inner).contains("..") && !later[1..].contains(&('}', false))).then_some(None);
    }
    let choices = inner.split(|letter| *letter == (',', false));
    Some(Some(choices.map(|choice| [&letters[..open], choice, &letters[close + 1..]].concat()).collect()))
}

fn tilde(letters: Letters, home: &Path) -> Option<Letters> {
    match letters[..] {
        [('~', false)] | [('~', false), ('/', _), ..] => {
            Some(home.to_str()?.chars().map(|c| (c, true)).chain(letters.into_iter().skip(1)).collect())
        }
        [('~', false), ..] => None,
        // bash also expands it in an argument that looks like an assignment.
        _ if letters.first().is_some_and(|first| first.0 != '-')
            && letters.windows(2).any(|two| two == [('=', false), ('~', false)]) =>
        {
            None
        }
        _ => Some(letters),
    }
}

fn glob(letters: &Letters, dir: &Path, budget: &mut usize) -> Option<Vec<String>> {
    let mut found = vec![String::new()];
    for (depth, segment) in letters.split(|(c, _)| *c == '/').enumerate() {
        let separator = if depth == 0 { "" } else { "/" };
        if !is_glob(segment) {
            found.iter_mut().for_each(|path| *path = format!("{path}{separator}{}", text(segment)));
            continue;
        }
        // globset reads neither character classes nor escapes in brackets as bash does.
        let bracket = segment.iter().position(|letter| *letter == ('[', false));
        if bracket.is_some_and(|at| segment[at + 1..].iter().any(|(c, quoted)| *quoted || *c == ':')) {
            return None;
        }
        let escaped =
            segment.iter().flat_map(|&(c, quoted)| (quoted || "{}".contains(c)).then_some('\\').into_iter().chain([c]));
        let matcher = GlobBuilder::new(&escaped.collect::<String>()).build().ok()?.compile_matcher();
        let dotted = segment[0].0 == '.';
        let mut next = Vec::new();
        for parent in found {
            let parent = parent + separator;
            let entries = std::fs::read_dir(dir.join(&parent)).into_iter().flatten().flatten();
            // Before bash 5.2, `.*` also matches the parent directory.
            for name in entries.map(|entry| entry.file_name()).chain(dotted.then(|| "..".into())) {
                *budget = budget.checked_sub(1)?;
                let visible = dotted || !name.as_encoded_bytes().starts_with(b".");
                // globset's `?` is one byte, and bash's one character.
                let ascii: String =
                    name.to_string_lossy().chars().map(|c| if c.is_ascii() { c } else { '_' }).collect();
                if visible && (matcher.is_match(&name) || matcher.is_match(ascii)) {
                    next.push(format!("{parent}{}", name.to_str()?));
                }
            }
        }
        found = next;
    }
    found.retain(|path| dir.join(path).symlink_metadata().is_ok());
    found.sort();
    Some(if found.is_empty() { vec![text(letters)] } else { found })
}
