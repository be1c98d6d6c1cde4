//! Checks that a syntax tree says all that bash would do.
//!
//! tree-sitter-bash is built for highlighting. It passes over some substitutions and splits some words and
//! here-documents otherwise than bash. A command with any such spot is never taken as understood.

use tree_sitter::Node;

const MAX_DEPTH: usize = 200;

pub enum Flaw {
    /// Too deep to walk at all.
    Depth,
    Syntax,
    /// It may well be valid, but the tree is not all that bash would see.
    Unusual,
}

pub fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

pub fn check(root: Node<'_>, source: &str) -> Result<(), Flaw> {
    let mut sound = !source.contains('\0');
    let mut end = 0;
    let mut pending = vec![(root, 0, false)];
    while let Some((node, depth, in_text)) = pending.pop() {
        if depth > MAX_DEPTH {
            return Err(Flaw::Depth);
        }
        let children = children(node);
        let is_text = matches!(node.kind(), "string" | "heredoc_body");
        if children.is_empty() || is_text {
            // Text is checked as a whole, so the gaps between its pieces are no gaps between tokens.
            let gap = source.get(end..node.start_byte()).unwrap_or_default();
            sound &=
                in_text || node.kind() == "heredoc_body" || node.kind() == "heredoc_end" || is_blank(gap, end == 0);
            sound &= node.kind() != "comment" || node.start_byte() == 0 || !gap.is_empty();
            end = end.max(node.end_byte());
        }
        sound &= node_is_sound(node, &children, source);
        if is_text {
            // A substitution in it is a script again, with gaps of its own.
            for inner in children.into_iter().filter(|child| !is_plain_text(*child)) {
                sound &= gaps_are_blank(inner, source);
                pending.push((inner, depth + 1, true));
            }
        } else {
            sound &= !in_text || gaps_are_blank(node, source);
            pending.extend(children.into_iter().rev().map(|child| (child, depth + 1, in_text)));
        }
    }
    if root.has_error() {
        return Err(Flaw::Syntax);
    }
    if sound && source.get(end..).is_some_and(|rest| is_blank(rest, true)) { Ok(()) } else { Err(Flaw::Unusual) }
}

fn is_plain_text(node: Node<'_>) -> bool {
    !node.is_named() || matches!(node.kind(), "string_content" | "heredoc_content")
}

/// A line continuation with no space beside it joins two words, which tree-sitter keeps apart.
fn is_blank(gap: &str, at_edge: bool) -> bool {
    let rest = gap.replace("\\\n", "");
    rest.chars().all(|c| matches!(c, ' ' | '\t' | '\n')) && (at_edge || gap.is_empty() || !rest.is_empty())
}

fn gaps_are_blank(node: Node<'_>, source: &str) -> bool {
    children(node).windows(2).all(|pair| {
        let gap = between(pair[0], pair[1], source);
        (is_blank(gap, false) && (pair[1].kind() != "comment" || !gap.is_empty()))
            || pair[1].kind().starts_with("heredoc_")
    })
}

fn between<'s>(left: Node<'_>, right: Node<'_>, source: &'s str) -> &'s str {
    source.get(left.end_byte()..right.start_byte()).unwrap_or_default()
}

fn is_word(node: Node<'_>) -> bool {
    let kind = node.kind();
    matches!(kind, "word" | "number" | "concatenation")
        || ["string", "expansion", "substitution"].iter().any(|end| kind.ends_with(end))
}

fn has_line_break(gap: &str) -> bool {
    gap.replace("\\\n", "").contains('\n')
}

fn node_is_sound(node: Node<'_>, children: &[Node<'_>], source: &str) -> bool {
    let Some(text) = source.get(node.byte_range()) else { return false };
    let gaps = || children.windows(2).map(|pair| between(pair[0], pair[1], source));
    // One word to bash, which the grammar has made two.
    let is_split_word =
        |pair: &[Node<'_>]| pair.iter().all(|part| is_word(*part)) && pair[0].end_byte() == pair[1].start_byte();
    if !matches!(node.kind(), "concatenation" | "string" | "heredoc_body" | "expansion")
        && children.windows(2).any(is_split_word)
    {
        return false;
    }
    match node.kind() {
        "raw_string" | "comment" | "heredoc_start" | "heredoc_end" | "heredoc_body" => true,
        "ansi_c_string" => !text.contains("\\'"),
        "command" | "declaration_command" | "unset_command" => {
            let joined =
                |pair: &[Node<'_>]| pair[0].end_byte() == pair[1].start_byte() && !pair[1].kind().ends_with("redirect");
            !gaps().any(has_line_break)
                && !children.windows(2).any(joined)
                && !children.iter().any(|child| child.kind() == "subshell")
        }
        "redirected_statement" | "file_redirect" | "herestring_redirect" | "variable_assignments" => {
            !gaps().any(has_line_break)
        }
        "concatenation" | "variable_assignment" | "simple_expansion" | "translated_string" => gaps().all(str::is_empty),
        "test_command" => {
            (text.strip_prefix("[[").is_some_and(|inner| inner.starts_with([' ', '\t', '\n'])))
                || (!has_line_break(text) && text.starts_with("[ ") && text.ends_with(" ]"))
        }
        // bash ends it at the next backtick, whatever quotes or comments lie between.
        "command_substitution" if text.trim_start().starts_with('`') => !text
            .trim_start()
            .get(1..text.trim_start().len().saturating_sub(1))
            .unwrap_or("`")
            .contains(['`', '\\', '#']),
        "string" => hides_nothing(node, children, source),
        "heredoc_redirect" => heredoc_is_sound(children, source).unwrap_or(false),
        _ if children.is_empty() && node.is_named() => {
            let may_hold_operators = || {
                let mut around = std::iter::successors(node.parent(), Node::parent)
                    .skip_while(|outer| outer.kind().ends_with("_expression"));
                around.next().is_some_and(|outer| {
                    outer.kind() == "expansion"
                        || (node.kind() == "regex"
                            && outer.kind() == "test_command"
                            && source[outer.byte_range()].starts_with("[["))
                })
            };
            let splits = unescaped(text).any(|(c, _)| " \t\n;&|<>()'\"".contains(c));
            !has_substitution(text) && !text.contains("\\\n") && (!splits || may_hold_operators())
        }
        _ => true,
    }
}

/// Each character that no backslash protects, with the one after it.
fn unescaped(text: &str) -> impl Iterator<Item = (char, Option<char>)> {
    let mut chars = text.chars().peekable();
    std::iter::from_fn(move || {
        while chars.next_if_eq(&'\\').is_some() {
            chars.next();
        }
        Some((chars.next()?, chars.peek().copied()))
    })
}

fn has_substitution(text: &str) -> bool {
    unescaped(&text.replace("$\\\n", "$(")).any(|pair| matches!(pair, ('`', _) | ('$', Some('(' | '[' | '{'))))
}

/// Whether every substitution in a string or a here-document has a node.
fn hides_nothing(node: Node<'_>, children: &[Node<'_>], source: &str) -> bool {
    let mut from = node.start_byte();
    let ranges = children.iter().filter(|child| !is_plain_text(**child)).map(Node::byte_range);
    ranges.chain(std::iter::once(node.end_byte()..node.end_byte())).all(|range| {
        let plain = source.get(std::mem::replace(&mut from, range.end)..range.start);
        plain.is_some_and(|plain| !has_substitution(plain))
    })
}

/// Whether bash would end the here-document at the same line, and expand in it only what the tree shows.
fn heredoc_is_sound(parts: &[Node<'_>], source: &str) -> Option<bool> {
    let part = |kind| parts.iter().copied().find(|part| part.kind() == kind);
    let (start, end) = (part("heredoc_start")?, part("heredoc_end")?);
    let written = source.get(start.byte_range())?;
    let unquote = |mark| written.strip_prefix(mark)?.strip_suffix(mark);
    let quoted = unquote('\'').or_else(|| unquote('"')).or_else(|| written.strip_prefix('\\'));
    let marker = quoted.unwrap_or(written);
    if marker.is_empty() || !marker.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        return None;
    }
    let first_line = start.end_byte() + source[start.end_byte()..].find('\n')? + 1;
    let head_ends = parts
        .iter()
        .filter(|part| !matches!(part.kind(), "heredoc_body" | "heredoc_end"))
        .all(|part| part.end_byte() < first_line);
    let line_end = source[end.end_byte()..].find('\n').map_or(source.len(), |at| end.end_byte() + at);
    let lines = source.get(first_line..line_end)?;
    let joined = if quoted.is_some() { lines.into() } else { lines.replace("\\\n", "") };
    let strips_tabs = part("<<-").is_some();
    let is_marker = |line: &str| marker == if strips_tabs { line.trim_start_matches('\t') } else { line };
    let ends_there = [lines, &joined]
        .into_iter()
        .all(|text| text.split('\n').position(is_marker) == Some(text.matches('\n').count()));
    let shown = |body: Node<'_>| {
        !has_substitution(source.get(first_line..body.start_byte()).unwrap_or_default())
            && hides_nothing(body, &children(body), source)
    };
    Some(head_ends && ends_there && (quoted.is_some() || part("heredoc_body").is_some_and(shown)))
}
