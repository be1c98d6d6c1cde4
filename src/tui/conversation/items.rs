//! The conversation's items as rows, folded or whole.

use ratatui::text::{Line, Span};
use regex::Regex;

use super::{Item, Kind};
use crate::protocol::Level;
use crate::text;
use crate::tui::actions::{self, Action};
use crate::tui::blocks::Joins;
use crate::tui::calls::Calls;
use crate::tui::highlight::Highlighter;
use crate::tui::reading::Read;
use crate::tui::scroll::{Content, Rows};
use crate::tui::wrap::Para;
use crate::tui::{document, markdown, theme};

/// What shows of a message while it is folded.
const PROMPT_ROWS: usize = 12;
const THINKING_ROWS: usize = 2;

pub(super) struct Items<'a> {
    pub items: &'a mut [Item],
    pub highlighter: &'a mut Highlighter,
    pub layouts: &'a mut usize,
    pub calls: &'a Calls,
    pub marked: Option<usize>,
    pub marks: Option<&'a Regex>,
    pub is_unfolded: bool,
    pub settled: usize,
}

/// The end of what the person's own command printed.
fn own_output(printed: &str, width: usize) -> Vec<Line<'static>> {
    let lines: Vec<_> = printed.lines().collect();
    let cut = lines.len().saturating_sub(PROMPT_ROWS);
    let note = (cut > 0)
        .then(|| Para::styled(format!("… {} before these, in the tool log", text::count(cut, "line")), theme::FAINT));
    let end = lines[cut..].iter().map(|line| text::start(line, 4 * width)).collect::<Vec<_>>().join("\n");
    note.into_iter().chain(document::output(&end)).flat_map(|para| para.led_by(Span::raw("    ")).wrap(width)).collect()
}

impl Items<'_> {
    fn lay_out(&mut self, index: usize, width: usize) -> Rows {
        let before = index.checked_sub(1).map(|before| self.items[before].kind);
        let item = &mut self.items[index];
        if let Some((_, rows)) = item.laid_out.as_ref().filter(|(for_width, _)| *for_width == width) {
            return rows.clone();
        }
        let marked = |mark, style, text_style, row_style| {
            let paras = Para::marked(&Span::styled(mark, style), text::plain(&item.source).trim_end(), text_style);
            paras.into_iter().flat_map(|para| Para { style: row_style, ..para }.wrap(width)).collect()
        };
        let is_thought = |before| if before == Kind::Thinking && item.kind == before { "┊" } else { "" };
        let gap = before
            .filter(|_| item.joins == Joins::NewBlock)
            .map(|before| Line::from(Span::styled(is_thought(before), theme::FAINT)));
        let mut render = |width, style| match item.joins {
            Joins::Verbatim => {
                text::plain(&item.source).lines().flat_map(|line| Para::styled(line, style).wrap(width)).collect()
            }
            _ => markdown::render(&item.source, width, style, self.highlighter),
        };
        let body: Vec<_> = match item.kind {
            Kind::Call(call) => {
                let mut line = self.calls[call].line(width.saturating_sub(2), false);
                line.spans
                    .insert(0, Span::styled(if self.marked == Some(call) { "▸ " } else { "  " }, theme::ACCENT.bold()));
                let row = &self.calls[call];
                let is_apart = before == Some(Kind::Prompt) || row.is_shared;
                let output = row
                    .result()
                    .filter(|_| row.is_shared && row.call().tool == "Bash")
                    .map(|result| own_output(&result.text, width));
                return gap
                    .filter(|_| is_apart)
                    .into_iter()
                    .chain([line])
                    .chain(output.into_iter().flatten())
                    .collect();
            }
            Kind::Prompt => marked("› ", theme::ACCENT.bold(), theme::BOLD, theme::PLAIN.bg(theme::BAND_TINT)),
            Kind::Notice(Level::Info) => marked("■ ", theme::ATTENTION, theme::PLAIN, theme::PLAIN),
            Kind::Notice(Level::Error) => marked("✗ ", theme::BAD, theme::BAD, theme::PLAIN),
            Kind::Text => render(width, theme::PLAIN),
            // Not every terminal draws dim or italic text.
            Kind::Thinking => {
                let mut rows = render(width.saturating_sub(2), theme::FAINT.italic());
                rows.iter_mut().for_each(|row| row.spans.insert(0, Span::styled("┊ ", theme::FAINT)));
                rows
            }
        };
        *self.layouts += 1;
        item.laid_out.insert((width, gap.into_iter().chain(body).collect())).1.clone()
    }

    /// Of folded thinking only the start shows and, while it streams, the latest line.
    fn folded(&mut self, index: usize, width: usize) -> Rows {
        let is_thinking =
            |at: Option<usize>| at.and_then(|at| self.items.get(at)).is_some_and(|item| item.kind == Kind::Thinking);
        let (goes_on, has_more) = (is_thinking(index.checked_sub(1)), is_thinking(Some(index + 1)));
        let most = match self.items[index].kind {
            Kind::Prompt => PROMPT_ROWS,
            Kind::Thinking if !goes_on => THINKING_ROWS,
            Kind::Thinking if index >= self.settled && index + 1 == self.items.len() => {
                return self.lay_out(index, width).last().cloned().into_iter().collect();
            }
            Kind::Thinking => return Rows::default(),
            _ => return self.lay_out(index, width),
        };
        let (rows, most) = (self.lay_out(index, width), most + usize::from(index > 0));
        if rows.len() <= most + 1 && !(has_more && self.items[index].kind == Kind::Thinking) {
            return rows;
        }
        let hint = format!("┊ … {} unfolds", actions::key_of(Action::Read(Read::Unfold)));
        rows.iter().take(most).cloned().chain([Line::from(Span::styled(hint, theme::FAINT))]).collect()
    }
}

impl Content for Items<'_> {
    fn count(&self) -> usize {
        self.items.len()
    }

    fn rows(&mut self, index: usize, width: usize) -> Rows {
        let rows = if self.items[index].is_toggled == self.is_unfolded {
            self.folded(index, width)
        } else {
            self.lay_out(index, width)
        };
        let Some(marks) = self.marks else { return rows };
        let mark = |row: &Line<'static>| {
            let mut para = Para::new(row.spans.clone());
            para.mark(marks);
            Line::from(para.spans).style(row.style)
        };
        rows.iter().map(mark).collect()
    }
}
