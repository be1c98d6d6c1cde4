//! A skill's body with its arguments put in. An argument is text, in a command too, and is never read for commands.

use std::sync::LazyLock;

use regex::Regex;

use crate::text;

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(String),
    /// Its output takes its place.
    Command(String),
}

#[expect(clippy::unwrap_used, reason = "the patterns are fixed")]
static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let snippet = r"(?m)^[ \t]*```![ \t]*\n((?s:.*?))\n[ \t]*```[ \t]*$|(^|[ \t\n])!`([^`\n]+)`";
    let variable = r"\\?\$(?:ARGUMENTS\[([0-9]+)\]|\{([0-9A-Za-z_]+)\}|([0-9]+|[A-Za-z_][0-9A-Za-z_]*))";
    [snippet, variable].map(|pattern| Regex::new(pattern).unwrap())
});

/// Matches the text after a `$1` that starts an amount or a longer word: `$1,000`, `$1.50`, `$5k`, `$2 million`.
#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static AMOUNT_SUFFIX: LazyLock<Regex> = LazyLock::new(|| {
    let unit = "thousand|million|billion|trillion|dollars?|USD|(?:per|an?) (?:hour|day|week|month|year|user|seat)";
    Regex::new(&format!(r"\A(?:[,.][0-9]|[0-9A-Za-z]| (?:{unit})\b|/(?:hour|day|week|mo|month|year|user|seat)\b)"))
        .unwrap()
});

/// Whether the variable at `range` of `template` is a bare `$N` that is no argument: an amount, or a field in awk.
fn is_literal_number(template: &str, range: std::ops::Range<usize>) -> bool {
    let digits = &template[range.start + 1..range.end];
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    let line_start = template[..range.start].rsplit('\n').next().unwrap_or_default();
    let is_in_awk_program = line_start.rsplit_once("awk ").is_some_and(|(_, rest)| rest.matches('\'').count() % 2 == 1);
    let has_leading_zero = digits.len() > 1 && digits.starts_with('0');
    is_in_awk_program || has_leading_zero || AMOUNT_SUFFIX.is_match(&template[range.end..])
}

struct Values<'a> {
    typed: &'a str,
    words: Vec<String>,
    names: &'a [String],
    variables: &'a [(&'a str, String)],
    /// For each of `words`, whether a variable has taken it.
    used_words: Vec<bool>,
}

/// Follows the quotes of shell code. A mistake costs only a wrong text, since a value goes in as a variable.
#[derive(Default)]
struct Quotes {
    outer: Vec<Option<char>>,
    open: Option<char>,
    read: usize,
}

impl Quotes {
    /// The one that is open at the end of the code, which has grown since the last call.
    fn after(&mut self, code: &str) -> Option<char> {
        let mut chars = code[std::mem::replace(&mut self.read, code.len())..].chars().peekable();
        let mut is_word_start = true;
        while let Some(c) = chars.next() {
            match (c, self.open) {
                (_, Some('\'')) => self.open = self.open.filter(|_| c != '\''),
                ('\\', _) => drop(chars.next()),
                ('#', None) if is_word_start => while chars.next_if(|c| *c != '\n').is_some() {},
                ('$', _) if chars.next_if_eq(&'(').is_some() => self.outer.push(self.open.take()),
                (')', None) => self.open = self.outer.pop().flatten(),
                ('"', Some(_)) => self.open = None,
                ('"' | '\'', None) => self.open = Some(c),
                _ => {}
            }
            is_word_start = c.is_whitespace();
        }
        self.open
    }
}

impl Values<'_> {
    /// As one text, and as the words of a command.
    fn get(&mut self, name: &str) -> Option<(String, Vec<String>)> {
        let one = |value: &String| (value.clone(), vec![value.clone()]);
        if let Some((_, value)) = self.variables.iter().find(|(known, _)| *known == name) {
            return Some(one(value));
        }
        if name == "ARGUMENTS" {
            self.used_words.fill(true);
            return Some((self.typed.into(), self.words.clone()));
        }
        let index = match name.parse::<usize>() {
            Ok(index) => Some(index).filter(|index| *index < self.words.len())?,
            Err(_) => self.names.iter().position(|known| known == name)?,
        };
        if let Some(is_used) = self.used_words.get_mut(index) {
            *is_used = true;
        }
        Some(self.words.get(index).map(one).unwrap_or_default())
    }

    fn put_in(&mut self, template: &str, is_command: bool) -> String {
        let (mut quotes, mut assigned) = (Quotes::default(), Vec::<String>::new());
        let mut as_code = |value: &String, quote: Option<char>| {
            if text::word(value) == *value {
                return value.clone();
            }
            let at = assigned.iter().position(|known| known == value).unwrap_or(assigned.len());
            assigned.extend((at == assigned.len()).then(|| value.clone()));
            let quote = quote.map(String::from).unwrap_or_default();
            if quote == "\"" { format!("${{argument_{at}}}") } else { format!("{quote}\"${{argument_{at}}}\"{quote}") }
        };
        let fill = |found: &regex::Captures<'_>| {
            let (whole, name) = (found.get_match(), found.iter().skip(1).flatten().next());
            if is_literal_number(template, whole.range()) {
                return whole.as_str().into();
            }
            let used_before = self.used_words.clone();
            let Some((value, words)) = name.and_then(|name| self.get(name.as_str())) else {
                return whole.as_str().into();
            };
            if let Some(literal) = whole.as_str().strip_prefix('\\') {
                self.used_words = used_before;
                return literal.into();
            }
            match is_command.then(|| quotes.after(&template[..whole.start()])) {
                None => value,
                Some(None) => words.iter().map(|word| as_code(word, None)).collect::<Vec<_>>().join(" "),
                Some(quote) => as_code(&value, quote),
            }
        };
        let filled = PATTERNS[1].replace_all(template, fill);
        let assignment = |(at, value): (usize, &String)| format!("argument_{at}={}; ", text::single_quoted(value));
        assigned.iter().enumerate().map(assignment).collect::<String>() + &filled
    }
}

pub fn fill(body: &str, typed: &str, names: &[String], variables: &[(&str, String)]) -> Vec<Piece> {
    // `#12` is an issue and no comment, and a lone apostrophe is prose.
    let words = shlex::split(&typed.replace('#', "\u{e000}"))
        .map(|words| words.iter().map(|word| word.replace('\u{e000}', "#")).collect());
    let words: Vec<String> = words.unwrap_or_else(|| typed.split_whitespace().map(Into::into).collect());
    let mut values = Values { typed, used_words: vec![false; words.len()], words, names, variables };
    let mut pieces = Vec::new();
    let mut from = 0;
    for found in PATTERNS[0].captures_iter(body) {
        let start = found.get(2).map_or(found.get_match().start(), |space| space.end());
        pieces.push(Piece::Text(values.put_in(&body[from..start], false)));
        pieces.extend(found.get(1).or(found.get(3)).map(|code| Piece::Command(values.put_in(code.as_str(), true))));
        from = found.get_match().end();
    }
    pieces.push(Piece::Text(values.put_in(&body[from..], false)));
    pieces.extend(values.used_words.contains(&false).then(|| Piece::Text(format!("\n\nARGUMENTS: {typed}"))));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(body: &str, typed: &str) -> String {
        let pieces =
            fill(body, typed, &["first".into(), "b".into(), "missing".into()], &[("CLAUDE_SKILL_DIR", "/s k".into())]);
        let show = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Command(code) => format!("<{code}>"),
        };
        pieces.into_iter().map(show).collect()
    }

    #[test]
    fn arguments_count_from_zero_and_are_added_if_nothing_takes_them() {
        assert_eq!(filled("$0|$ARGUMENTS[1]|$2|$first|$missing|\\$0|$HOME", "#4 'a b'"), "#4|a b|$2|#4||$0|$HOME");
        assert_eq!(filled("Fix $ARGUMENTS.", "it's $0 !`x`"), "Fix it's $0 !`x`.");
        assert_eq!(filled("In ${CLAUDE_SKILL_DIR}, wow!`a`", "x"), "In /s k, wow!`a`\n\nARGUMENTS: x");
        assert_eq!(filled("A !`ls $0`\n```!\none\ntwo\n```\nB", "x"), "A <ls x>\n<one\ntwo>\nB");
    }

    #[test]
    fn in_a_command_an_argument_is_a_variable_whatever_the_quotes() {
        for (code, wanted) in [
            ("$0 $1", r#""${argument_0}" plain"#),
            (r#""-$0" '-$0'"#, r#""-${argument_0}" '-'"${argument_0}"''"#),
            (r#""$(cat $0)""#, r#""$(cat "${argument_0}")""#),
        ] {
            let typed = if code.contains("$1") { "'a; b' plain" } else { "'a; b'" };
            assert_eq!(filled(&format!("!`echo {code}`"), typed), format!("<argument_0='a; b'; echo {wanted}>"));
        }
        assert!(filled("```!\n# don't\necho $0\n```", "'a; b'").ends_with(r#"echo "${argument_0}">"#));
    }

    #[test]
    fn no_text_makes_it_panic() {
        crate::fuzz::texts(
            &["A $0 !`echo \"$(cat '$1')\"` ${CLAUDE_SKILL_DIR} \\$ARGUMENTS[1]\n```!\nls $first\n```\n|a 'b c' #d"],
            |text| {
                let (body, typed) = text.split_once('|').unwrap_or((text, ""));
                let commands = |typed| {
                    fill(body, typed, &[], &[]).iter().filter(|piece| matches!(piece, Piece::Command(_))).count()
                };
                assert_eq!(commands(typed), commands(""));
            },
        );
    }
}
