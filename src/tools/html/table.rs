//! HTML tables as Markdown tables in which every cell keeps its column.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use htmd::Element;
use htmd::element_handler::{Context, ElementHandler, HandlerResult, Handlers};
use htmd::node::Node;

/// HTML's own limit.
const MAX_COLSPAN: usize = 1000;
/// A spanning cell's text is repeated in each position that it covers, up to this length.
const MAX_REPEATED_BYTES: usize = 100;
/// For all the positions that spans cover in one page. Without it the output could be quadratic in the input.
const MAX_SPAN_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct TableHandler {
    /// Whether the current element is inside a cell of a Markdown table.
    is_in_cell: AtomicBool,
    span_bytes: AtomicUsize,
}

struct Cell {
    text: String,
    is_header: bool,
    colspan: usize,
    rowspan: usize,
}

#[derive(Default)]
struct Table {
    caption: String,
    /// The rows of each `<thead>`, `<tbody>` and `<tfoot>`. A `rowspan` ends with its section.
    sections: Vec<Vec<Vec<Cell>>>,
    has_head: bool,
}

/// A cell from an earlier row that covers a column.
#[derive(Clone, Copy, Default)]
struct RowSpan<'a> {
    text: &'a str,
    /// The index of the first row that it does not cover.
    end_row: usize,
}

impl ElementHandler for TableHandler {
    fn handle(&self, handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
        let is_nested = self.is_in_cell.load(Ordering::Relaxed);
        if element.context.literal || (!is_nested && is_layout_table(element.node)) {
            return Some(format_as_blocks(handlers, element).into());
        }
        self.is_in_cell.store(true, Ordering::Relaxed);
        let table = read_table(handlers, element.node);
        self.is_in_cell.store(is_nested, Ordering::Relaxed);
        Some(if is_nested { format_as_html(&table) } else { self.format_as_markdown(&table) }.into())
    }
}

/// Whether the table only positions blocks, which read better one after another.
fn is_layout_table(table: &Node<'_>) -> bool {
    if table.attr("role").is_some_and(|role| matches!(&*role, "presentation" | "none")) {
        return true;
    }
    let mut column_count = 0;
    let mut has_header = false;
    for section in table.children().iter() {
        for row in section.children().iter() {
            let cells = row.children();
            column_count = column_count.max(cells.iter().filter(is_cell).count());
            has_header |= cells.iter().any(|cell| cell.tag_name() == Some("th"));
        }
    }
    let is_page_structure = |node: &Node<'_>| matches!(node.tag_name(), Some("h1" | "h2" | "h3" | "pre"));
    !has_header && (column_count < 2 || table.find(is_page_structure).is_some())
}

fn format_as_blocks(handlers: &dyn Handlers, table: &Element) -> String {
    let context = Context { literal: table.context.literal, ..Context::BLOCK };
    let mut blocks = Vec::new();
    for section in table.node.children().iter() {
        if section.tag_name() == Some("caption") {
            blocks.push(handlers.walk_children_content(&section, context));
            continue;
        }
        for row in section.children().iter() {
            for cell in row.children().iter().filter(is_cell) {
                blocks.push(handlers.walk_children_content(&cell, context));
            }
        }
    }
    let blocks: Vec<_> =
        blocks.iter().map(|block| block.trim_matches('\n')).filter(|block| !block.is_empty()).collect();
    format!("\n\n{}\n\n", blocks.join("\n\n"))
}

fn is_cell(node: &Node<'_>) -> bool {
    matches!(node.tag_name(), Some("td" | "th"))
}

fn read_table(handlers: &dyn Handlers, node: &Node<'_>) -> Table {
    let mut table = Table::default();
    let mut footers = Vec::new();
    for child in node.children().iter() {
        match child.tag_name() {
            Some("caption") => table.caption += &read_text(handlers, &child),
            Some("tfoot") => footers.push(read_rows(handlers, &child)),
            Some(tag @ ("thead" | "tbody")) => {
                table.has_head |= tag == "thead" && table.sections.is_empty();
                table.sections.push(read_rows(handlers, &child));
            }
            _ => {}
        }
    }
    table.sections.extend(footers);
    table
}

fn read_rows(handlers: &dyn Handlers, section: &Node<'_>) -> Vec<Vec<Cell>> {
    let read_cell = |node: Node<'_>| Cell {
        text: read_text(handlers, &node),
        is_header: node.tag_name() == Some("th"),
        colspan: read_span(&node, "colspan").clamp(1, MAX_COLSPAN),
        rowspan: match read_span(&node, "rowspan") {
            // It spans the rest of the section.
            0 => usize::MAX,
            rowspan => rowspan,
        },
    };
    let mut rows = Vec::new();
    for row in section.children().iter().filter(|row| row.tag_name() == Some("tr")) {
        rows.push(row.children().iter().filter(is_cell).map(read_cell).collect());
    }
    rows
}

/// As in a browser, text after the digits is ignored.
fn read_span(cell: &Node<'_>, attribute: &str) -> usize {
    let Some(value) = cell.attr(attribute) else { return 1 };
    let digits = value.trim().split(|character: char| !character.is_ascii_digit()).next().unwrap_or_default();
    digits.parse().unwrap_or(1)
}

/// The content of `node` as one line.
fn read_text(handlers: &dyn Handlers, node: &Node<'_>) -> String {
    let content = handlers.walk_children_content(node, Context::BLOCK);
    let lines: Vec<_> = content.trim().lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    lines.join("<br>")
}

/// Markdown has no syntax for a table inside a cell.
fn format_as_html(table: &Table) -> String {
    let mut html = String::from("<table>");
    if !table.caption.is_empty() {
        html += &format!("<caption>{}</caption>", table.caption);
    }
    for row in table.sections.iter().flatten() {
        html += "<tr>";
        for cell in row {
            let tag = if cell.is_header { "th" } else { "td" };
            html += &format!("<{tag}");
            for (attribute, span) in [("colspan", cell.colspan), ("rowspan", cell.rowspan)] {
                if span > 1 {
                    html += &format!(" {attribute}={}", if span == usize::MAX { 0 } else { span });
                }
            }
            html += &format!(">{}</{tag}>", cell.text);
        }
        html += "</tr>";
    }
    html + "</table>"
}

impl TableHandler {
    fn format_as_markdown(&self, table: &Table) -> String {
        let sections: Option<Vec<_>> = table.sections.iter().map(|section| self.expand_spans(section)).collect();
        let Some(sections) = sections else { return format!("\n\n{}\n\n", format_as_html(table)) };
        let mut rows: Vec<_> = sections.into_iter().flatten().filter(|row| !row.is_empty()).collect();
        let Some(column_count) = rows.iter().map(Vec::len).max() else { return format!("\n\n{}\n\n", table.caption) };
        let first_row = table.sections.iter().flatten().find(|row| !row.is_empty());
        let is_header_row = |row: &Vec<Cell>| row.iter().all(|cell| cell.is_header || cell.text.is_empty());
        if !table.has_head && !first_row.is_some_and(is_header_row) {
            rows.insert(0, Vec::new());
        }
        rows[0].resize(column_count, "");
        rows.insert(1, vec!["---"; column_count]);

        let mut markdown = format!("\n\n{}\n\n", table.caption);
        for row in rows {
            for text in row {
                markdown.extend(["| ", &text.replace('|', "\\|"), " "]);
            }
            markdown += "|\n";
        }
        markdown + "\n"
    }

    /// The text at each position of `section`. None once the page is over `MAX_SPAN_BYTES`.
    fn expand_spans<'a>(&self, section: &'a [Vec<Cell>]) -> Option<Vec<Vec<&'a str>>> {
        let mut row_spans: Vec<RowSpan<'a>> = Vec::new();
        let mut rows = Vec::new();
        for (row_index, cells) in section.iter().enumerate() {
            while row_spans.pop_if(|span| span.end_row <= row_index).is_some() {}
            let mut row = Vec::new();
            for cell in cells {
                while let Some(span) = row_spans.get(row.len()).filter(|span| span.end_row > row_index) {
                    row.push(self.repeat_text(span.text, "(same as above)")?);
                }
                let first_column = row.len();
                row.push(&*cell.text);
                for _ in 1..cell.colspan {
                    row.push(self.repeat_text(&cell.text, "(same as left)")?);
                }
                if cell.rowspan > 1 {
                    row_spans.resize(row_spans.len().max(row.len()), RowSpan::default());
                    let span = RowSpan { text: &cell.text, end_row: row_index.saturating_add(cell.rowspan) };
                    row_spans[first_column..row.len()].fill(span);
                }
            }
            for span in row_spans.iter().skip(row.len()) {
                row.push(self.repeat_text(if span.end_row > row_index { span.text } else { "" }, "(same as above)")?);
            }
            rows.push(row);
        }
        Some(rows)
    }

    /// `text`, or `reference` in place of a long one. None once the page is over `MAX_SPAN_BYTES`.
    fn repeat_text<'a>(&self, text: &'a str, reference: &'static str) -> Option<&'a str> {
        let repeated = if text.len() > MAX_REPEATED_BYTES { reference } else { text };
        let used_bytes = self.span_bytes.fetch_add(repeated.len() + " | ".len(), Ordering::Relaxed);
        (used_bytes < MAX_SPAN_BYTES).then_some(repeated)
    }
}
