//! Markdown as rows. Only unambiguous markup is consumed: every other character is shown as the model wrote it.

use std::ops::Range;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::highlight::Highlighter;
use super::wrap::{self, Para, Spans};
use super::{literals, theme};
use crate::text;

pub const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
/// Deeper quotes and lists are indented no further.
const MAX_INDENTS: usize = 12;
/// What a table is fitted to where the width is not known yet.
const USUAL_WIDTH: usize = 74;
/// Beside a line of code, and beside its further rows.
pub const CODE_GUTTER: [&str; 2] = ["▏ ", "↪ "];

pub fn render(source: &str, width: usize, base: Style, highlighter: &mut Highlighter) -> Vec<Line<'static>> {
    write(source, width, base, highlighter).iter().flat_map(|para| para.wrap(width)).collect()
}

/// For a document, which wraps them to any width.
pub fn paras(source: &str, highlighter: &mut Highlighter) -> Vec<Para> {
    write(source, USUAL_WIDTH, theme::PLAIN, highlighter)
}

fn write(source: &str, width: usize, base: Style, highlighter: &mut Highlighter) -> Vec<Para> {
    let source = text::plain(source);
    let masked = literals::mask(&source);
    let mut writer = Writer { source: &source, width, styles: vec![base], ..Writer::default() };
    for (event, range) in Parser::new_ext(&masked, OPTIONS).into_offset_iter() {
        writer.event(event, range, highlighter);
    }
    writer.rows
}

#[derive(Default)]
struct Writer<'a> {
    source: &'a str,
    /// The offset in `source` at which the last text or inline element ended.
    offset: usize,
    /// For each open emphasis, the delimiter to show if it is not formatting.
    delimiters: Vec<&'a str>,
    width: usize,
    rows: Vec<Para>,
    spans: Spans,
    styles: Vec<Style>,
    /// For each enclosing quote or list item: what leads its next row, and what leads the ones after.
    indents: Vec<(Span<'static>, Span<'static>)>,
    list_depth: usize,
    /// For each open link, where its text starts in `spans`. None if it is shown as its source.
    links: Vec<Option<usize>>,
    /// The language and the text of an open code block.
    code: Option<(String, String)>,
    table: Vec<Vec<Spans>>,
    alignments: Vec<Alignment>,
}

impl Writer<'_> {
    fn event(&mut self, event: Event<'_>, range: Range<usize>, highlighter: &mut Highlighter) {
        let end_offset = if matches!(event, Event::Start(_)) { range.start } else { range.end };
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range, highlighter),
            Event::Text(piece) if let Some((_, code)) = &mut self.code => *code += &literals::unmask(&piece),
            Event::Text(piece) | Event::InlineHtml(piece) => self.push(&piece, theme::PLAIN),
            Event::Code(_) if self.source[..range.start].ends_with('\\') => {
                self.push(&self.source[range], theme::PLAIN)
            }
            Event::Code(code) => self.push(&code, theme::ACCENT),
            Event::Html(lines) => lines.lines().for_each(|line| self.emit(vec![Span::raw(literals::unmask(line))])),
            // Models mean their line breaks.
            Event::SoftBreak | Event::HardBreak => self.flush(),
            Event::Rule => {
                self.separate();
                self.emit(vec![Span::styled("─".repeat(self.width.min(40)), theme::FAINT)]);
            }
            Event::TaskListMarker(done) => self.push(if done { "[x] " } else { "[ ] " }, theme::PLAIN),
            _ => {}
        }
        self.offset = end_offset;
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let source = self.source;
        let starts_block = matches!(
            tag,
            Tag::Paragraph
                | Tag::Heading { .. }
                | Tag::BlockQuote(_)
                | Tag::CodeBlock(_)
                | Tag::List(_)
                | Tag::Table(_)
                | Tag::HtmlBlock
        );
        if starts_block {
            self.separate();
        }
        let mut style = theme::PLAIN;
        match tag {
            Tag::Heading { .. } => style = theme::ACCENT.bold(),
            Tag::Strong | Tag::Emphasis | Tag::Strikethrough => {
                let (delimiter, formatting) = match tag {
                    Tag::Strong => ("**", theme::BOLD),
                    Tag::Emphasis => ("*", style.italic()),
                    _ if source[range.clone()].starts_with("~~") => ("~~", style.crossed_out()),
                    _ => ("~", style),
                };
                if literals::is_formatting(source, range, delimiter) {
                    style = formatting;
                    self.delimiters.push("");
                } else {
                    self.push(delimiter, theme::PLAIN);
                    self.delimiters.push(delimiter);
                }
            }
            Tag::Link { link_type: LinkType::Inline, ref dest_url, .. }
                if literals::is_link(source, range.clone(), dest_url) =>
            {
                style = style.underlined();
                self.links.push(Some(self.spans.len()));
            }
            Tag::Link { .. } | Tag::Image { .. } => {
                let opener_length = if matches!(tag, Tag::Image { .. }) { "![".len() } else { 1 };
                self.push(&source[range][..opener_length], theme::PLAIN);
                self.links.push(None);
            }
            Tag::BlockQuote(_) => {
                self.indents.push((Span::styled("▎ ", theme::FAINT), Span::styled("▎ ", theme::FAINT)))
            }
            Tag::Table(ref alignments) => self.alignments.clone_from(alignments),
            Tag::List(_) => self.list_depth += 1,
            Tag::Item => {
                let marker = match source[range].trim_start_matches(['>', ' ', '\t', '\n']).split_whitespace().next() {
                    Some("-" | "*") | None => "• ".into(),
                    Some(written) => format!("{written} "),
                };
                self.indents
                    .push((Span::styled(marker.clone(), theme::ACCENT), Span::raw(" ".repeat(wrap::cells(&marker)))));
            }
            Tag::CodeBlock(kind) => {
                let info = if let CodeBlockKind::Fenced(info) = &kind { literals::unmask(info) } else { String::new() };
                // More than a language, such as a file name.
                if info.contains([' ', ':', '/', '.']) {
                    self.emit(vec![Span::styled(info.clone(), theme::FAINT)]);
                }
                self.code = Some((info.split([' ', ',', ':']).next().unwrap_or_default().into(), String::new()));
            }
            Tag::TableHead | Tag::TableRow => {
                style = if tag == Tag::TableHead { theme::BOLD } else { style };
                self.table.push(Vec::new());
            }
            _ => {}
        }
        self.styles.push(self.style().patch(style));
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>, highlighter: &mut Highlighter) {
        let source = self.source;
        // The part of the element after its last child.
        let tail = source.get(self.offset..range.end).unwrap_or_default();
        self.styles.pop();
        match tag {
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough => {
                let delimiter = self.delimiters.pop().unwrap_or_default();
                self.push(delimiter, theme::PLAIN);
            }
            TagEnd::Paragraph | TagEnd::Heading(_) => self.flush(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush();
                if self.indents.last().is_some_and(|(lead, hang)| lead != hang) {
                    self.emit(Vec::new());
                }
                self.indents.pop();
            }
            TagEnd::List(_) => self.list_depth -= 1,
            TagEnd::Link | TagEnd::Image => {
                // Without text, the tail still includes the opening bracket.
                let tail = if self.offset == range.start { &tail[tail.find(']').unwrap_or(0)..] } else { tail };
                match self.links.pop().flatten() {
                    Some(start) => {
                        let text: String = self.spans.iter().skip(start).map(|span| &*span.content).collect();
                        let destination = tail.trim_start_matches(']');
                        if destination != format!("({text})") {
                            self.push(&format!(" {destination}"), theme::FAINT);
                        }
                    }
                    None => self.push(tail, theme::PLAIN),
                }
            }
            // The parser drops the cells beyond the header's count, so they join the last cell.
            TagEnd::TableRow => {
                let surplus = tail.trim().strip_suffix('|').unwrap_or(tail).trim();
                if let Some(cell) = self.table.last_mut().and_then(|row| row.last_mut())
                    && !surplus.trim_matches(['|', ' ']).is_empty()
                {
                    cell.push(Span::styled(format!(" {surplus}"), theme::PLAIN));
                }
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                for line in highlighter.lines(&language, &code) {
                    self.indents.push(CODE_GUTTER.map(|mark| Span::styled(mark, theme::FAINT)).into());
                    self.emit(line);
                    self.indents.pop();
                }
            }
            TagEnd::TableCell => {
                self.table.last_mut().into_iter().for_each(|row| row.push(std::mem::take(&mut self.spans)))
            }
            TagEnd::Table => {
                let room = self.width.saturating_sub(self.indents.iter().map(|(lead, _)| lead.width()).sum());
                table(&std::mem::take(&mut self.table), &self.alignments, room)
                    .into_iter()
                    .for_each(|row| self.emit(row));
            }
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn push(&mut self, piece: &str, style: Style) {
        let mut text = literals::unmask(piece).replace('\n', " ");
        if !self.table.is_empty() {
            text = text.replace("\\|", "|");
        }
        if !text.is_empty() {
            self.spans.push(Span::styled(text, self.style().patch(style)));
        }
    }

    fn flush(&mut self) {
        if !self.spans.is_empty() {
            let spans = std::mem::take(&mut self.spans);
            self.emit(spans);
        }
    }

    /// Blocks stand a line apart, except in lists.
    fn separate(&mut self) {
        self.flush();
        if self.list_depth == 0
            && self.rows.last().is_some_and(|row| !row.text().trim().is_empty() || row.lead != row.hang)
        {
            self.emit(Vec::new());
        }
    }

    fn emit(&mut self, spans: Spans) {
        let indents = self.indents.iter_mut().take(MAX_INDENTS);
        let (lead, hang) = indents.map(|(lead, hang)| (std::mem::replace(lead, hang.clone()), hang.clone())).unzip();
        self.rows.push(Para { lead, hang, spans, ..Para::default() });
    }
}

/// Where the columns do not fit, the widest give way and their cells wrap.
fn table(rows: &[Vec<Spans>], alignments: &[Alignment], room: usize) -> Vec<Spans> {
    let columns = rows.first().map_or(0, Vec::len);
    let natural: Vec<_> = (0..columns)
        .map(|n| rows.iter().filter_map(|row| row.get(n)).map(|cell| wrap::width(cell)).max().unwrap_or(0))
        .collect();
    let total = |cap: usize| natural.iter().map(|width| cap.min(*width) + 3).sum::<usize>().saturating_sub(3);
    let cap = (4..=room).rev().find(|cap| total(*cap) <= room).unwrap_or(4);
    let widths: Vec<_> = natural.iter().map(|width| cap.min(*width)).collect();
    let mut lines = Vec::new();
    for (n, row) in rows.iter().enumerate() {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| Para::new(cell.clone()).wrap(*width)).collect();
        for depth in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut line = Spans::new();
            for (column, (cell, width)) in cells.iter().zip(&widths).enumerate() {
                let mut spans = cell.get(depth).map(|row| row.spans.clone()).unwrap_or_default();
                spans.last_mut().into_iter().for_each(|last| last.content = last.content.trim_end().to_owned().into());
                line.extend((column > 0).then(|| Span::styled(" │ ", theme::FAINT)));
                let free = width.saturating_sub(wrap::width(&spans));
                let before = match alignments.get(column) {
                    Some(Alignment::Right) => free,
                    Some(Alignment::Center) => free / 2,
                    _ => 0,
                };
                let padding = |cells| [Span::raw(" ".repeat(cells))];
                line.extend(padding(before).into_iter().chain(spans).chain(padding(free - before)));
            }
            lines.push(line);
        }
        if n == 0 {
            lines.push(vec![Span::styled(
                widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─"),
                theme::FAINT,
            )]);
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Fragments of code that contain Markdown's special characters.
    #[rustfmt::skip]
    const FRAGMENTS: [&str; 30] = [
        "word", "__init__", "pkg/__main__.py", "_private_", "a_b_c", "a*b*c", "*.rs", "src/**/*.ts", "**/dist/**",
        "2**8", "test_*", "(char*)p", "Vec<T>", "<T>", "</div>", "<a::b>", "<!--x-->", r"C:\_a\*.b", r"\\host\d$",
        r"dir\", r"\.", "&lt;", "&#27;", "a[0](x)", "m[i][j]", "vec![1](a.b)", "[x]:", "~/a", "b~", "日本語",
    ];

    fn generate_line(random: &mut Rng) -> String {
        let fragments: Vec<_> = (0..random.usize(1..6)).map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())]).collect();
        fragments.join(" ")
    }

    #[test]
    fn rendering_keeps_every_character_that_is_not_markup() {
        let mut highlighter = Highlighter::default();
        for seed in 0..5000 {
            let mut random = Rng::with_seed(seed);
            let [first, second, third] = [(); 3].map(|()| generate_line(&mut random));
            let (source, expected) = match seed % 7 {
                0 => (format!("{first}\n{second}\n\n{third}"), format!("{first}{second}{third}")),
                1 => (format!("## a {first}\n{second}"), format!("a{first}{second}")),
                2 => (format!("- a {first}\n- b {second}"), format!("•a{first}•b{second}")),
                3 => (format!("3. a {first}\n8. b {second}"), format!("3.a{first}8.b{second}")),
                4 => (format!("> a {first}\n> b {second}"), format!("▎a{first}▎b{second}")),
                5 => (format!("a `{first}` b\n```\n{second}\n```"), format!("a{first}b▏{second}")),
                _ => (
                    format!("| a | b |\n|-|-|\n| `{first} | x` | {second} | {third} |"),
                    format!("a│b┼{first}|x│{second}|{third}"),
                ),
            };
            let rows = render(&source, 1000, theme::PLAIN, &mut highlighter);
            let rendered: String = rows.iter().map(ToString::to_string).collect();
            assert_eq!(rendered.replace([' ', '─'], ""), expected.replace(' ', ""), "seed {seed}:\n{source}");
        }
    }
}
