//! Text on its way to a person. Whatever a model, tool or file wrote passes through here first.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::{Captures, Regex};

#[expect(clippy::unwrap_used, reason = "a constant pattern")]
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    // A string sequence must end on its own line, so that an open one cannot swallow what follows.
    Regex::new(r"(\x1b\[[0-9;:]*m)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]?")
        .unwrap()
});

/// Removes every control code but tabs, line breaks and colours.
pub fn keep_colours(text: &str) -> String {
    sanitise(text, true)
}

/// Removes every control code but tabs and line breaks.
pub fn plain(text: &str) -> String {
    sanitise(text, false)
}

fn sanitise(text: &str, colours: bool) -> String {
    let text = if text.contains('\x1b') {
        ESCAPE.replace_all(text, |found: &Captures| {
            found.get(1).filter(|_| colours).map_or("", |m| m.as_str()).to_owned()
        })
    } else {
        Cow::Borrowed(text)
    };
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            // A bare carriage return would hide what came before it.
            '\r' if !matches!(chars.peek(), Some('\n' | '\r')) => clean.push('\n'),
            '\n' | '\t' | '\x1b' => clean.push(c),
            _ if c.is_control() || changes_direction(c) => {}
            _ => clean.push(c),
        }
    }
    clean
}

fn changes_direction(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control, invisible and look-alike space characters, for text that a person decides on.
pub fn reveal(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let is_picture =
        |c: Option<char>| matches!(c, Some('\u{2600}'..='\u{2bff}' | '\u{fe0f}' | '\u{1f300}'..='\u{1faff}'));
    for (at, c) in text.char_indices() {
        // Between two emoji it makes one of them, and so can be seen.
        if c == '\u{200d}' && is_picture(text[..at].chars().next_back()) && is_picture(text[at..].chars().nth(1)) {
            shown.push(c);
            continue;
        }
        let invisible = matches!(c, '\u{ad}' | '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{e0000}'..='\u{e01ef}');
        if !matches!(c, ' ' | '\n' | '\t') && (c.is_control() || c.is_whitespace() || invisible || changes_direction(c))
        {
            let _ = write!(shown, "<U+{:04X}>", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Whether `character` could command a terminal, reorder text or carry hidden text.
fn is_unsafe_control(character: char) -> bool {
    let is_tag = matches!(character, '\u{e0000}'..='\u{e007f}');
    (character.is_control() && !matches!(character, '\n' | '\t')) || changes_direction(character) || is_tag
}

/// Spells out control and direction-changing characters for an export. Unlike `reveal`, it keeps all spaces and CRLF.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        if is_unsafe_control(character) && !text[index..].starts_with("\r\n") {
            let _ = write!(escaped, "<U+{:04X}>", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Writes those characters as `\u` escapes, so that `json` parses to the same value.
pub fn escape_json_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_unsafe_control(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Removes escape sequences, and no other control code.
pub fn strip_escape_sequences(text: &str) -> Cow<'_, str> {
    ESCAPE.replace_all(text, "")
}

/// The start of `text` as one revealed line of at most `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let text = text.trim();
    let start: String = text.chars().take(limit).collect();
    let cut = if start.len() < text.len() { "…" } else { "" };
    reveal(&start).replace('\n', " ⏎ ").replace('\t', " ") + cut
}

/// A string as it is, and any other value as JSON.
pub fn of_value(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// As one word for a shell.
pub fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// As one word for a shell, with quotes only if it needs them.
pub fn word(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_./:@=+,".contains(c));
    if is_plain { text.into() } else { single_quoted(text) }
}

/// At most `bytes` of `text`, with a mark if that is not all.
pub fn start(text: &str, bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(bytes)];
    format!("{start}{}", if start.len() < text.len() { "…" } else { "" })
}

/// The start and the end of `text`, in about `bytes`.
pub fn ends(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.into();
    }
    let (head, tail) = (text.floor_char_boundary(bytes / 2), text.ceil_char_boundary(text.len() - bytes / 2));
    format!("{}\n[… {} left out …]\n{}", &text[..head], size((tail - head) as u64), &text[tail..])
}

/// A line of output with no control codes and no line breaks.
pub fn flat(line: &str) -> String {
    if line.bytes().all(|byte| byte == b'\t' || (b' '..0x7f).contains(&byte)) {
        line.into()
    } else {
        plain(line).replace('\n', " ")
    }
}

/// In the person's time zone, to the minute.
pub fn date(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

pub fn age(time: jiff::Timestamp, now: jiff::Timestamp) -> String {
    match now.duration_since(time).as_mins() {
        ..1 => "just now".into(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes @ ..43_200 => format!("{} d ago", minutes / 1440),
        _ => date(time).split(' ').next().unwrap_or_default().into(),
    }
}

/// `950`, `12.3K`, `1.0M`.
pub fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{:.1}K", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// The last lines that are not blank.
pub fn last_lines(text: &str, count: usize) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().rev().filter(|line| !line.trim().is_empty()).take(count).collect();
    lines.reverse();
    lines
}

/// The first of them, each once, and how many more there are.
pub fn few(mut all: Vec<String>, most: usize) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    all.retain(|text| seen.insert(text.clone()));
    if all.len() > most + 1 {
        let more = all.split_off(most).len();
        all.push(format!("{more} more"));
    }
    all
}

/// The first line that says something, without a heading's marks.
pub fn headline(markdown: &str) -> Option<&str> {
    markdown.lines().map(|line| line.trim_start_matches('#').trim()).find(|line| !line.is_empty())
}

/// Whether it could follow the slash of a command, as the rest of a path could not.
pub fn is_command_name(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || "_-:".contains(c))
}

/// `1 line`, `2 lines`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// In whole KiB or MiB.
pub fn limit(bytes: u64) -> String {
    if bytes < 1 << 20 { format!("{} KiB", bytes.div_ceil(1 << 10)) } else { format!("{} MiB", bytes >> 20) }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_survive_and_other_escapes_do_not() {
        let text = "\x1b[2J\x1b]0;title\x07\x1b[31mred\x1b[0m\x07\x08\u{9b}\r\na\rb\x1b]52;open\nkept";
        assert_eq!(keep_colours(text), "\x1b[31mred\x1b[0m\na\nb52;open\nkept");
        assert_eq!(plain(text), "red\na\nb52;open\nkept");
    }

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(reveal("a\u{202e}b\x1b[8m\r\u{a0}é\n"), "a<U+202E>b<U+001B>[8m<U+000D><U+00A0>é\n");
        assert_eq!(reveal("👩‍💻 a\u{200d}💻"), "👩‍💻 a<U+200D>💻");
    }

    #[test]
    fn no_text_makes_it_panic() {
        crate::fuzz::texts(&["\x1b[1;31ma\x1b]0;b\x07\x1bPc\x1b\\\r\n\u{9b}\u{202e}👩‍💻"], |text| {
            let is_harmless = |c: char| !c.is_control() || "\n\t".contains(c);
            assert!([plain(text), reveal(text), one_line(text, 9), flat(text)].concat().chars().all(is_harmless));
            assert_eq!(plain(&keep_colours(text)), plain(text));
            drop((ends(text, 9), start(text, 9)));
        });
    }
}
