//! The walk through one word: quotes, variables and the commands inside it.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::Walker;
use super::faithful::children;
use super::word::{self, Letters, Listing, Value, Word};

/// The forms of `${…}` that evaluate nothing. Subscripts, offsets, `!` and `@P` can all run a variable's content.
#[expect(clippy::unwrap_used, reason = "a constant pattern")]
static INERT_EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"#?([[:word:]]+|[@*?#])(\[([@*]|[0-9]+)\])?";
    let operation = r#"(:?[-+?]|[#%/^,])([^$`'"\\{}<>()]|\$[[:word:]])*|(: ?-?[0-9]+){1,2}"#;
    Regex::new(&format!(r"^\$\{{{name}({operation})?\}}$")).unwrap()
});

fn splits(value: &str) -> bool {
    value.is_empty() || value.contains(|c: char| c.is_whitespace() || "*?[".contains(c))
}

fn quoted(text: &str) -> Letters {
    text.chars().map(|c| (c, true)).collect()
}

/// In double quotes a backslash protects only a few characters.
fn unescape(text: &str, in_quotes: bool) -> Option<Letters> {
    let mut letters = Letters::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next_if(|next| !in_quotes || "$`\"\\\n".contains(*next)) {
                Some('\n') => {}
                escaped => letters.push((escaped.unwrap_or('\\'), true)),
            },
            // A variable that the grammar has missed.
            '$' if chars.peek().is_some_and(|next| next.is_ascii_alphanumeric() || "_@*#?$!-".contains(*next)) => {
                return None;
            }
            _ => letters.push((c, in_quotes)),
        }
    }
    Some(letters)
}

/// Every way to put one choice of each piece in a row.
fn product(pieces: impl IntoIterator<Item = Option<Vec<Letters>>>) -> Option<Vec<Letters>> {
    pieces.into_iter().try_fold(vec![Letters::new()], |mut starts, choices| match &choices?[..] {
        [only] => {
            starts.iter_mut().for_each(|start| start.extend(only));
            Some(starts)
        }
        choices if starts.len() * choices.len() > 2000 => None,
        choices => Some(
            starts.iter().flat_map(|start| choices.iter().map(move |choice| [&start[..], choice].concat())).collect(),
        ),
    })
}

impl Walker<'_> {
    pub(super) fn word(&mut self, node: Node<'_>, source: &str) -> Word {
        let text = &source[node.byte_range()];
        let listed = self.substitutions(node, source);
        let value = match node.kind() {
            _ if listed.is_some() => listed.map(Value::Below),
            "process_substitution" => Some(Value::Among(vec!["/dev/null".into()])),
            _ if self.exhausted() => None,
            _ => {
                self.spellings(node, source, false).and_then(|all| word::expand(all, self.dirs.0.as_deref(), self.home))
            }
        };
        let offset = self.sites.locate(source, node.start_byte(), node.end_byte());
        Word { text: if text == r"\-" { "-" } else { text }.into(), value: value.unwrap_or(Value::Unknown), offset }
    }

    /// Walks the commands anywhere inside a word. If the word is one substitution that lists paths, returns those.
    pub(super) fn substitutions(&mut self, node: Node<'_>, source: &str) -> Option<Listing> {
        let text = source[node.byte_range()].trim_start();
        match node.kind() {
            "command_substitution" | "process_substitution" => {
                // The grammar takes arithmetic in a here-document for a subshell.
                if text.starts_with("$((") {
                    self.unclear(text, "arithmetic on a variable can run a command");
                }
                let (outer, parts) = (self.listed.take(), children(node));
                let first_diff = self.sites.diff_offsets.len();
                self.apart(|walker| walker.sequence(&parts, source));
                if node.kind() == "process_substitution" {
                    self.sites.substituted_diffs.push(first_diff..self.sites.diff_offsets.len());
                }
                let is_one_command = matches!(&parts[..], [_, only, _] if only.kind() == "command")
                    && node.kind() == "command_substitution";
                return std::mem::replace(&mut self.listed, outer).filter(|_| is_one_command);
            }
            "arithmetic_expansion" => {
                self.arithmetic(node, source);
                return None;
            }
            "do_group" => return None,
            "expansion" if !INERT_EXPANSION.is_match(text) => self.unclear(text, "this expansion can run a command"),
            "array" | "subscript"
                if text.contains('[') && node.parent().is_none_or(|parent| parent.kind() != "expansion") =>
            {
                self.unclear(text, "an array's subscript can run a command");
            }
            _ => {}
        }
        children(node).into_iter().for_each(|child| drop(self.substitutions(child, source)));
        None
    }

    pub(super) fn arithmetic(&mut self, node: Node<'_>, source: &str) {
        let text = &source[node.byte_range()];
        if text.trim_start().chars().skip(1).any(|c| c.is_alphabetic() || "_$`".contains(c)) {
            self.unclear(text, "arithmetic on a variable can run a command");
        }
        children(node).into_iter().for_each(|child| drop(self.substitutions(child, source)));
    }

    fn spellings(&self, node: Node<'_>, source: &str, in_quotes: bool) -> Option<Vec<Letters>> {
        let text = &source[node.byte_range()];
        let parts = children(node);
        match node.kind() {
            "raw_string" => Some(vec![quoted(text.get(1..text.len() - 1)?)]),
            "ansi_c_string" if !text.contains('\\') => Some(vec![quoted(text.get(2..text.len() - 1)?)]),
            "command_name" | "concatenation" => {
                let joins_dollar = parts.iter().rev().skip(1).any(|part| source[part.byte_range()].ends_with('$'));
                product(parts.into_iter().map(|part| self.spellings(part, source, false))).filter(|_| !joins_dollar)
            }
            "string" => {
                let (mut pieces, mut from) = (Vec::new(), node.start_byte() + 1);
                let plain = |range| Some(vec![unescape(source.get(range)?, true)?]);
                for part in parts.into_iter().filter(|part| part.is_named() && part.kind() != "string_content") {
                    // The grammar lets an expansion start with the spaces before it.
                    let start = part.end_byte() - source[part.byte_range()].trim_start().len();
                    pieces.extend([plain(from..start), self.spellings(part, source, true)]);
                    from = part.end_byte();
                }
                pieces.push(plain(from..node.end_byte() - 1));
                product(pieces)
            }
            "command_substitution" => {
                let values = self.printed(text.trim_start().strip_prefix("$(")?.strip_suffix(')')?)?;
                (in_quotes || !values.iter().any(|value| splits(value)))
                    .then(|| values.iter().map(|value| quoted(value)).collect())
            }
            "simple_expansion" | "expansion" => {
                let name = text.trim_start().strip_prefix('$')?;
                let values =
                    self.variable(name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name))?;
                (in_quotes || !values.iter().any(|value| splits(value)))
                    .then(|| values.iter().map(|value| quoted(value)).collect())
            }
            "word" | "number" | "$" | "==" | "=~" if parts.is_empty() => Some(vec![unescape(text, false)?]),
            _ => None,
        }
    }

    /// What a few common substitutions print. The commands in them are judged all the same.
    fn printed(&self, command: &str) -> Option<Vec<String>> {
        let is_revision = |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "/_~^".contains(c));
        match &command.split(' ').collect::<Vec<_>>()[..] {
            ["pwd"] => self.variable("PWD"),
            ["git", "rev-parse", "--show-toplevel"] => {
                let top = |dir: &std::path::PathBuf| {
                    Some(crate::paths::repository(&crate::paths::resolve(dir))?.to_str()?.to_owned())
                };
                self.dirs.0.as_ref()?.iter().map(top).collect()
            }
            // Two values, so that it counts as varying.
            ["git", "merge-base", revisions @ ..] if revisions.iter().all(is_revision) => {
                Some(vec!["0".repeat(40), "f".repeat(40)])
            }
            _ => None,
        }
    }

    /// Assigning any of these makes a command ask, so their values can be trusted.
    fn variable(&self, name: &str) -> Option<Vec<String>> {
        if let Some((_, values)) = self.loop_variables.iter().rfind(|(variable, _)| variable == name) {
            return values.clone();
        }
        match name {
            "HOME" => Some(vec![self.home.to_str()?.into()]),
            "PWD" => self.dirs.0.as_ref()?.iter().map(|dir| Some(dir.to_str()?.into())).collect(),
            "?" => Some(vec!["0".into(), "1".into()]),
            _ => None,
        }
    }
}
