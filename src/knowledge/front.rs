//! Front matter as people write it. Each field is read by itself, so one that is not YAML costs no other.

mod restrictions;

use std::collections::HashMap;

use serde_json::Value;

use self::restrictions::{
    Problem, find_restricting_key, find_stray_restrictions, is_plausible_value, parse_restriction,
};
pub use self::restrictions::{SKILL_RESTRICTIONS, SUBAGENT_RESTRICTIONS};
use crate::hooks::Event;
use crate::permissions::Rule;

#[derive(Default)]
pub struct Front {
    /// By `plain` names.
    fields: HashMap<String, Value>,
    /// The line number of each field, by `plain` names.
    lines: HashMap<String, usize>,
    /// The fields that need a structure and have none.
    pub unreadable: Vec<String>,
    problems: Vec<Problem>,
}

/// A field's source text, with its continuation lines.
struct Field<'a> {
    key: &'a str,
    text: String,
    line: usize,
}

/// `allowed-tools`, `allowed_tools` and `allowedTools` are all in use.
fn plain(key: &str) -> String {
    key.trim_matches(['"', '\'']).replace(['-', '_'], "").to_lowercase()
}

/// The key and what follows it, if the line starts a field.
fn field(line: &str) -> Option<(&str, &str)> {
    let (key, rest) = line.split_once(':')?;
    let is_key = |c: char| c.is_ascii_alphanumeric() || "-_\"'".contains(c);
    (key.trim_end().chars().all(is_key) && !key.starts_with(['-', ' ']) && !key.is_empty() && !rest.starts_with("//"))
        .then(|| (key.trim_end(), rest))
}

fn value(written: &str) -> Value {
    let text = written.trim();
    let first_line = written.lines().next().unwrap_or_default().trim();
    let is_yaml = first_line.is_empty() || first_line.starts_with(['"', '\'', '[', '{', '|', '>', '#']);
    let parsed = is_yaml.then(|| serde_saphyr::from_str::<Value>(&format!("value: {written}")).ok()).flatten();
    parsed
        .map_or_else(|| text.lines().map(str::trim).collect::<Vec<_>>().join(" ").into(), |mut all| all["value"].take())
}

/// The front matter and the body.
pub fn split(text: &str) -> (Front, &str) {
    let count_lines_before = |rest: &str| text[..text.len() - rest.len()].matches('\n').count();
    let start = skip_leading_comments(text);
    if let Some((block, body)) = split_at_fences(start) {
        let mut front = parse_block(block, count_lines_before(start) + 2);
        // After a heading, `---` can also be a horizontal rule.
        let is_at_top = start.len() == text.trim_start().len();
        let has_known_key = front
            .fields
            .keys()
            .any(|key| ["name", "description", "paths"].contains(&key.as_str()) || find_restricting_key(key).is_some());
        if has_known_key || (is_at_top && (!front.fields.is_empty() || block.trim().is_empty())) {
            let first_paragraph = body.trim_start().split("\n\n").next().filter(|start| !start.starts_with("```"));
            let line = count_lines_before(body.trim_start()) + 1;
            front.problems.extend(find_stray_restrictions(first_paragraph.unwrap_or_default(), line));
            return (front, body);
        }
    }
    (Front { problems: find_stray_restrictions(text, 1), ..Front::default() }, text)
}

/// Skips blank lines and comments, such as a licence header.
fn skip_leading_comments(text: &str) -> &str {
    let mut rest = text.trim_start();
    let delimiters = [("<!--", "-->"), ("/*", "*/"), ("//", "\n"), ("#", "\n")];
    while let Some((_, after)) = delimiters.iter().find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close))
    {
        rest = after.trim_start();
    }
    rest
}

/// Returns the text between two `---` lines at the start of `text`, and the text after them.
fn split_at_fences(text: &str) -> Option<(&str, &str)> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let (_, rest) = text.split_once('\n').filter(|(first, _)| is_fence(first))?;
    let mut offset = 0;
    for line in rest.split_inclusive('\n') {
        if is_fence(line) {
            return Some((&rest[..offset], &rest[offset + line.len()..]));
        }
        offset += line.len();
    }
    None
}

fn measure_indent(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 2 } else { 1 }).sum()
}

impl Field<'_> {
    /// Whether YAML would take the following line `line` as nested in this field's value.
    fn nests(&self, line: &str) -> bool {
        let mut lines = self.text.lines();
        let inline_value = lines.next().unwrap_or_default().trim();
        match lines.find(|continuation| !continuation.trim().is_empty()) {
            Some(first) if first.trim_start().starts_with("- ") => {
                measure_indent(line) > measure_indent(first) || line.trim_start().starts_with("- ")
            }
            Some(first) => measure_indent(line) >= measure_indent(first),
            None if inline_value.is_empty() => ["metadata", "hooks", "mcpservers"].contains(&plain(self.key).as_str()),
            None => inline_value.starts_with(['|', '>']),
        }
    }
}

/// `first_line` is the line number at which `block` starts.
fn parse_block(block: &str, first_line: usize) -> Front {
    let is_content = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let margin = block.lines().find(is_content).map_or("", |line| &line[..line.len() - line.trim_start().len()]);
    let mut fields: Vec<Field<'_>> = Vec::new();
    // Restrictions inside another field's value. They count only where the key is not also set at the top level.
    let mut nested = Vec::new();
    for (index, text) in block.split_inclusive('\n').enumerate() {
        let text = text.strip_prefix(margin).unwrap_or(text);
        let line = first_line + index;
        if let Some((key, value)) = field(text) {
            let key = find_restricting_key(key.trim_matches(['"', '\''])).unwrap_or(key);
            fields.push(Field { key, text: value.into(), line });
            continue;
        }
        if text.starts_with('#') {
            continue;
        }
        if let Some((key, value)) = parse_restriction(text) {
            let is_plausible = is_plausible_value(key, value);
            let is_key = text.trim_start().starts_with(char::is_lowercase) && text.contains([':', '=']);
            let restriction = Field { key, text: value.into(), line };
            if (is_plausible || is_key) && !fields.last().is_some_and(|previous| previous.nests(text)) {
                fields.push(restriction);
                continue;
            }
            nested.extend((is_plausible && is_key).then_some(restriction));
        }
        if let Some(previous) = fields.last_mut() {
            previous.text += &text.replace('\t', "  ");
        }
    }
    let mut front = Front::default();
    for field in fields {
        front.add_field(&field);
    }
    for field in nested {
        if !front.has(field.key) {
            front.add_field(&field);
        }
    }
    front
}

fn parse_flag(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn without_comment(text: &str) -> &str {
    text.split(" #").next().unwrap_or_default().trim()
}

impl Front {
    pub fn of(fields: &Value) -> Self {
        let mut front = Self::default();
        for (key, value) in fields.as_object().into_iter().flatten() {
            front.fields.insert(plain(find_restricting_key(key).unwrap_or(key)), value.clone());
        }
        front
    }

    fn add_field(&mut self, Field { key, text, line }: &Field<'_>) {
        let (name, value) = (plain(key), value(text));
        // Prose in a description can look like a field, and must not replace one.
        if let Some(first) = self.fields.get(&name).filter(|first| !first.is_null()) {
            if let Some(key) = find_restricting_key(key).filter(|_| *first != value) {
                self.problems.push(Problem { key, line: *line, fix: "it is set twice; keep one".into() });
            }
            return;
        }
        // `check_restrictions` rejects the whole file if the unreadable hooks hold a guard.
        if name == "hooks" && !value.is_object() && !value.is_null() && !Event::is_guard_mentioned(text) {
            self.unreadable.push((*key).into());
        }
        self.lines.insert(name.clone(), *line);
        self.fields.insert(name, value);
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.fields.get(&plain(key)).filter(|value| !value.is_null())
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// A hint such as `[file]` is a list to YAML, and goes back into its brackets.
    pub fn text(&self, key: &str) -> String {
        fn written(value: &Value) -> String {
            match value {
                Value::Array(items) => format!("[{}]", items.iter().map(written).collect::<Vec<_>>().join(", ")),
                Value::Object(fields) => {
                    fields.iter().map(|(key, value)| format!("{key}: {}", written(value))).collect::<Vec<_>>().join(" ")
                }
                other => crate::text::of_value(other).trim().into(),
            }
        }
        self.get(key).map(written).unwrap_or_default()
    }

    pub fn word(&self, key: &str) -> Option<String> {
        Some(without_comment(&self.text(key)).to_owned()).filter(|word| !word.is_empty())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        parse_flag(&self.word(key)?)
    }

    /// Of a list, or the one text that stands for a list.
    pub fn items(&self, key: &str) -> Vec<String> {
        match self.get(key) {
            Some(Value::Array(items)) => items.iter().map(crate::text::of_value).collect(),
            Some(Value::Object(switches)) => {
                switches.iter().filter(|(_, is_on)| **is_on == true).map(|(name, _)| name.clone()).collect()
            }
            // An item that starts with a star is no YAML.
            Some(Value::String(text)) if let Some(list) = text.strip_prefix("- ") => {
                list.split(" - ").map(Into::into).collect()
            }
            Some(Value::String(text)) => {
                let text = without_comment(text);
                vec![text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text).into()]
            }
            _ => Vec::new(),
        }
    }

    /// Names or rules. YAML cuts `[Bash(a, b)]` at its comma, so the items are joined first.
    pub fn names(&self, key: &str) -> Vec<String> {
        let all = self.items(key).join(", ");
        let names = Rule::split_list(&all).map(|name| name.trim_matches(['"', '\'']));
        names.filter(|name| !["", "-"].contains(name)).map(Into::into).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_survive_what_yaml_would_refuse() {
        let (front, body) = split(
            "\n---\nName: x # short\ndescription: Use when: it fails, as in issue #4\n  or here\nargument-hint: [a] [b: c]\n\
             when_to_use: \"Quoted\" at the start\nallowedTools: [Read, Bash(git diff:*), \"Bash(a, b)\"]\nname: later\n\
             paths:\n\t- \"*.rs\"\n\t- src/**\nlong: >\n  one\n  two\nuser-invocable: No\nhooks:\n  a: [\n---  \nBody\n---\nMore",
        );
        assert_eq!(front.word("name").unwrap(), "x");
        assert_eq!(front.text("description"), "Use when: it fails, as in issue #4 or here");
        assert_eq!([front.text("argument-hint"), front.text("when_to_use")], ["[a] [b: c]", "\"Quoted\" at the start"]);
        assert_eq!(front.names("allowed-tools"), ["Read", "Bash(git diff:*)", "Bash(a, b)"]);
        assert_eq!(
            (front.items("paths"), front.text("long")),
            (vec!["*.rs".into(), "src/**".into()], "one two".into())
        );
        assert_eq!((front.flag("user-invocable"), body), (Some(false), "Body\n---\nMore"));
        assert_eq!(front.unreadable, ["hooks"]);
    }

    #[test]
    fn lists_come_in_many_forms() {
        for list in [
            "A, B",
            "A B",
            "[A, B]",
            "[\"A\", \"B\"]",
            "[\n  A,\n  B,\n]",
            "\n- A\n\n- B",
            "\n  - A # first\n  - B",
            "'A, B'",
            "\n  A: true\n  C: false\n  B: true",
        ] {
            assert_eq!(split(&format!("---\ntools: {list}\nmodel: m\n---\n")).0.names("tools"), ["A", "B"], "{list}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        crate::fuzz::texts(
            &[
                "---\nname: a\ndescription: >\n  b: c\ntools: [A, \"B(c)\"]\nhooks:\n  Stop:\n    - &x {a: *x}\n---\nBody",
            ],
            |text| {
                let (front, body) = split(text);
                assert!(text.ends_with(body) && front.names("tools").iter().all(|name| !name.is_empty()));
                crate::knowledge::Terms::new(Default::default(), &front).settings();
            },
        );
    }

    #[test]
    fn a_rule_in_the_text_is_not_front_matter() {
        for text in ["---\nJust prose.\n---\nMore", "---\nname: never closed\n", "Title\n---\na: b\n---\n"] {
            assert_eq!(split(text).1, text);
        }
    }
}
