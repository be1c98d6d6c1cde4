//! Text that Markdown would consume as markup, although a model that writes about code means it literally.

use std::ops::Range;

/// Each stands for a character while the source is parsed. The source holds no control characters of its own.
const PLACEHOLDERS: [(char, char); 8] = [
    ('\\', '\x01'),
    ('&', '\x02'),
    ('_', '\x03'),
    ('|', '\x04'),
    (':', '\x05'),
    ('=', '\x06'),
    ('>', '\x07'),
    ('#', '\x08'),
];

fn mask_character(character: char) -> char {
    PLACEHOLDERS.iter().find(|(original, _)| *original == character).map_or(character, |(_, placeholder)| *placeholder)
}

pub fn unmask(text: &str) -> String {
    let unmask_character = |character| {
        let found = PLACEHOLDERS.iter().find(|(_, placeholder)| *placeholder == character);
        found.map_or(character, |(original, _)| *original)
    };
    text.chars().map(unmask_character).collect()
}

/// Hides those characters from the parser. Byte offsets are unchanged.
pub fn mask(source: &str) -> String {
    let mut masked = String::with_capacity(source.len());
    for line in source.split_inclusive('\n') {
        let code_spans = if line.contains('|') { find_code_spans(line) } else { Vec::new() };
        let mut code_spans = code_spans.iter().peekable();
        let content_start = line.len() - line.trim_start().len();
        let closing_hashes_start = line.trim_end().trim_end_matches('#').len();
        let mut previous = '\n';
        for (index, character) in line.char_indices() {
            while code_spans.next_if(|span| span.end <= index).is_some() {}
            let is_literal = match character {
                // `C:\new\_x`, `&amp;` and `__init__`.
                '\\' | '&' | '_' => true,
                '|' => previous == '\\' || code_spans.peek().is_some_and(|span| span.contains(&index)),
                // `[ERROR]: failed` is not a link definition.
                ':' => previous == ']',
                // `=======` is not a heading's underline, and `>>> x` or `>= 5` is not a quote.
                '=' => index == content_start,
                '>' => index == content_start && line[index + 1..].starts_with(|next: char| !next.is_whitespace()),
                '#' => index >= closing_hashes_start,
                _ => false,
            };
            masked.push(if is_literal { mask_character(character) } else { character });
            previous = character;
        }
    }
    masked
}

/// The byte ranges of the inline code in `line`.
fn find_code_spans(line: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut opener: Option<Range<usize>> = None;
    let mut index = 0;
    for run in line.as_bytes().chunk_by(|left, right| left == right) {
        let range = index..index + run.len();
        index = range.end;
        match &opener {
            _ if run[0] != b'`' => {}
            None => opener = Some(range),
            Some(open) if open.len() == range.len() => {
                spans.push(open.start..range.end);
                opener = None;
            }
            Some(_) => {}
        }
    }
    spans
}

/// Whether the emphasis or strikethrough at `range` of `source` is formatting, unlike `a*b*c` or `**/*.rs`.
pub fn is_formatting(source: &str, range: Range<usize>, delimiter: &str) -> bool {
    let content = source[range.clone()].trim_matches(['*', '~']);
    let before = source[..range.start].trim_end_matches(['*', '~']).chars().next_back().unwrap_or(' ');
    let mut following = source[range.end..].trim_start_matches(['*', '~']).chars();
    let after = following.next().unwrap_or(' ');
    let starts_extension = after == '.' && following.next().is_some_and(|next| next.is_ascii_alphanumeric());

    // Chinese and Japanese have no spaces around emphasis, so only ASCII joins a word.
    let is_word_character = |character: char| character.is_ascii_alphanumeric() || "_\\".contains(character);
    let is_inside_word = is_word_character(before) || is_word_character(after) || starts_extension;
    let is_word_like = |character: char| character.is_alphanumeric() || character == '`';
    let is_code_like = match delimiter {
        "~" => true,
        "*" => {
            let is_phrase = content.contains(' ');
            let starts_like_prose = content.starts_with(|first: char| is_word_like(first) || "\"'([“‘".contains(first));
            let ends_like_pattern = content.ends_with(['/', '_', '-', '\\']) || (content.ends_with('.') && !is_phrase);
            !starts_like_prose || ends_like_pattern || "/.)]".contains(before) || "/([".contains(after)
        }
        _ => {
            let touches_slash = before == '/' || after == '/';
            let is_word = content.starts_with(is_word_like) && content.ends_with(is_word_like);
            (touches_slash && !is_word) || (content.starts_with('/') && content.ends_with('/'))
        }
    };
    !is_inside_word && !is_code_like
}

/// Whether the inline link at `range` of `source` is one, unlike `handlers[0](event)`.
pub fn is_link(source: &str, range: Range<usize>, destination: &str) -> bool {
    let follows_expression =
        source[..range.start].ends_with(|before: char| before.is_ascii_alphanumeric() || "_])\\".contains(before));
    !follows_expression && destination.contains(['/', '.', '#', ':'])
}
