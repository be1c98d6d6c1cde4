//! Splitting markdown into parts that can be laid out one at a time.

use std::borrow::Cow;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::markdown::OPTIONS;

/// A long code block or list is cut after about this many lines, so that one which is still growing costs no more.
const PART_LINES: usize = 24;
/// Whatever it is, a part is cut at this size.
pub const PART_BYTES: usize = 32 << 10;
/// By this length a line has shown what it is, and a fence is too long to put before each part.
const LONG_LINE: usize = 1000;

pub struct Part<'a> {
    /// A later part of a code block has its opening fence put before it.
    pub source: Cow<'a, str>,
    pub joins: Joins,
}

/// How a part goes on from the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joins {
    NewBlock,
    List,
    /// In the middle of a block that is too large, so that it cannot be read as markdown.
    Verbatim,
    Code,
}

impl Joins {
    /// As it stood in the message.
    pub fn own_text(self, source: &str) -> &str {
        if self == Self::Code { source.split_once('\n').map_or("", |(_, own)| own) } else { source }
    }
}

#[derive(Clone, Copy)]
struct Cut<'a> {
    at: usize,
    joins: Joins,
    /// Of the code block that it is in.
    fence: &'a str,
}

/// More text can change only the last part.
pub fn parts(source: &str) -> Vec<Part<'_>> {
    cut_up(source, &cuts(source))
}

/// The parts of one that has grown. Where a verbatim block ends can be told only from the whole text.
pub fn parts_after(joins: Joins, source: &str) -> Vec<Part<'_>> {
    if joins == Joins::Verbatim { cut_up(source, &[Cut { at: 0, joins, fence: "" }]) } else { parts(source) }
}

fn cut_up<'a>(source: &'a str, cuts: &[Cut<'_>]) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    for (cut, end) in cuts.iter().zip(cuts.iter().skip(1).map(|cut| cut.at).chain([source.len()])) {
        let (mut rest, mut joins) = (&source[cut.at..end], cut.joins);
        loop {
            let (own, after) = rest.split_at(first_part(rest));
            parts.push(Part {
                source: if joins == Joins::Code { [cut.fence, own].concat().into() } else { own.into() },
                joins,
            });
            (rest, joins) = (after, if cut.fence.is_empty() { Joins::Verbatim } else { Joins::Code });
            if rest.is_empty() {
                break;
            }
        }
    }
    parts
}

/// Its length: up to the end of a line if one is near, or else of a word.
fn first_part(text: &str) -> usize {
    let most = text.floor_char_boundary(PART_BYTES);
    let after = |mark| text[..most].rfind(mark).filter(|at| *at > PART_BYTES / 2).map(|at| at + 1);
    if most == text.len() { most } else { after('\n').or_else(|| after(' ')).unwrap_or(most) }
}

/// Where the markdown itself allows a cut.
fn cuts(source: &str) -> Vec<Cut<'_>> {
    let line_start = |at: usize| source[..at].rfind('\n').map_or(0, |at| at + 1);
    // Half a line may yet turn out to continue the block before it.
    let settled = Some(line_start(source.len())).filter(|last| source.len() - last < LONG_LINE).unwrap_or(source.len());
    let (mut cuts, mut depth, mut has_block) = (vec![Cut { at: 0, joins: Joins::NewBlock, fence: "" }], 0, false);
    for (event, range) in Parser::new_ext(&source[..settled], OPTIONS).into_offset_iter() {
        if depth == 0 && std::mem::replace(&mut has_block, true) {
            cuts.push(Cut { at: line_start(range.start), joins: Joins::NewBlock, fence: "" });
        }
        let last = cuts.len() - 1;
        match (&event, depth) {
            (Event::Start(Tag::Item), 1) => {
                let at = line_start(range.start).max(cuts[last].at);
                let is_due = source[cuts[last].at..at].matches('\n').count() >= PART_LINES;
                cuts.extend(is_due.then_some(Cut { at, joins: Joins::List, fence: "" }));
            }
            (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))), 0) => {
                let start = line_start(range.start);
                let mut lines = source[start..range.end].split_inclusive('\n');
                if let Some(fence) = lines.next().filter(|fence| fence.len() < LONG_LINE && fence.ends_with('\n')) {
                    cuts[last].fence = fence;
                    let (mut at, mut count, mut was_blank) = (start + fence.len(), 0, false);
                    for line in lines {
                        // Colours start afresh in each part, which is least wrong after an empty line.
                        if count >= 2 * PART_LINES || (count >= PART_LINES && was_blank) {
                            cuts.push(Cut { at, joins: Joins::Code, fence });
                            count = 0;
                        }
                        (at, count, was_blank) = (at + line.len(), count + 1, line.trim().is_empty());
                    }
                }
            }
            _ => {}
        }
        depth += i32::from(matches!(event, Event::Start(_))) - i32::from(matches!(event, Event::End(_)));
    }
    cuts
}

/// The code in a block, without its fences and indentation. None if it has none, or several pieces.
pub fn code(source: &str) -> Option<String> {
    let (mut pieces, mut is_inside) = (Vec::<String>::new(), false);
    for event in Parser::new_ext(source, OPTIONS) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => {
                pieces.push(String::new());
                is_inside = true;
            }
            Event::Text(text) if is_inside => pieces.last_mut().into_iter().for_each(|code| *code += &text),
            _ => is_inside = false,
        }
    }
    pieces.pop().filter(|_| pieces.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_is_large_and_none_is_lost() {
        let starts = ["", "> ", "- ", "```rust\n", "|a|b|\n|-|-|\n", "<div>\n", "```\na\n```\n"];
        for (start, piece) in
            starts.iter().flat_map(|start| ["é", "a `b` ", "word\n", "|c|d|\n"].map(|piece| (start, piece)))
        {
            let text = format!("{start}{}", piece.repeat(50_000));
            let all = parts(&text);
            assert!(all.iter().all(|part| part.source.len() <= PART_BYTES + start.len()), "{start:?} {piece:?}");
            assert!(all.iter().map(|part| part.joins.own_text(&part.source)).collect::<String>() == text);
            assert_eq!(all[all.len() - 1].joins == Joins::Code, *start == "```rust\n", "{start:?} {piece:?}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let long = format!(
            "# a\n\n> - [b](c)\n\n|a|b|\n|-:|-|\n|é|\n\n  ```rust\n{}  ```\n{}",
            "x\n\n".repeat(30),
            "1. y\n".repeat(30)
        );
        let mut highlighter = crate::tui::highlight::Highlighter::default();
        crate::fuzz::texts(&[&long], |text| {
            assert_eq!(parts(text).iter().map(|part| part.joins.own_text(&part.source)).collect::<String>(), text);
            crate::tui::markdown::render(text, text.len() % 30, Default::default(), &mut highlighter);
        });
    }
}
