//! The tool log: a row for each call, and the selected call in full below.

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::Span;
use ratatui::widgets::Widget;
use serde_json::Value;

use super::calls::{Calls, Row, State};
use super::document::{Body, Document};
use super::scroll::{Move, Scroll};
use super::wrap::Para;
use super::{diff, permission, theme};
use crate::protocol::{Call, CallResult, DROPPED, Ending, PastCall, Ruling, short_id};
use crate::text;

const DURATION_CELLS: usize = 7;

#[derive(Default)]
pub struct Log {
    /// None follows the current call.
    selected: Option<usize>,
    first_row: usize,
    /// Where the rows were last drawn.
    list: Rect,
    detail: Option<Detail>,
}

struct Detail {
    call: usize,
    version: u64,
    document: Document,
    scroll: Scroll,
}

impl Log {
    pub fn select(&mut self, by: isize, calls: &Calls) {
        let from = calls.place(self.chosen(calls).unwrap_or(0));
        self.selected = calls.order.get(from.saturating_add_signed(by)).copied();
    }

    pub fn chosen(&self, calls: &Calls) -> Option<usize> {
        self.selected.or(calls.current())
    }

    pub fn choose(&mut self, call: usize) {
        self.selected = Some(call);
    }

    pub fn is_following(&self) -> bool {
        self.selected.is_none()
    }

    pub fn row_at(&self, place: Position, calls: &Calls) -> Option<usize> {
        let row = place.y.checked_sub(self.list.y).filter(|row| *row < self.list.height)?;
        calls.order.get(self.first_row + usize::from(row)).copied()
    }

    pub fn follow(&mut self) {
        self.selected = None;
    }

    /// Whoever scrolls is reading, so the next call must not take the view.
    pub fn scroll(&mut self, movement: Move, calls: &Calls) {
        self.selected = self.selected.or(calls.current());
        if let Some(detail) = self.detail(calls) {
            detail.scroll.push(movement);
        }
    }

    fn detail(&mut self, calls: &Calls) -> Option<&mut Detail> {
        let call = self.selected.or(calls.current())?;
        let row = &calls[call];
        let detail = match self.detail.take() {
            Some(detail) if detail.call == call && detail.version == row.version => detail,
            old => {
                // What matters in a command's output is mostly at its end.
                let has_diff = row.changes().is_some_and(|changes| changes.count > 0)
                    && row.result().is_some_and(|result| result.ending == Ending::Done);
                let is_log = !has_diff
                    && (matches!(row.state, State::Running { .. }) || row.call().input["command"].is_string());
                let fresh = || if is_log { Scroll::default() } else { Scroll::at_start() };
                let scroll = old
                    .filter(|old| {
                        old.call == call
                            && row.call().input["command"].is_string()
                            && !(has_diff && old.scroll.follows())
                    })
                    .map_or_else(fresh, |old| old.scroll);
                Detail { call, version: row.version, document: describe(row, Vec::new()), scroll }
            }
        };
        Some(self.detail.insert(detail))
    }

    pub fn draw(&mut self, calls: &Calls, focused: bool, now: Instant, area: Rect, buffer: &mut Buffer) {
        let mut block = theme::pane("Tool log", focused, theme::ACCENT);
        let inner = block.inner(area);
        let Some(selected) = self.selected.or(calls.current()) else {
            Span::styled("No calls yet.", theme::FAINT).render(inner, buffer);
            return block.render(area, buffer);
        };
        let (count, selected) = (calls.count(), calls.place(selected));
        let position =
            if focused || self.selected.is_some() { format!("{} of {count}", selected + 1) } else { count.to_string() };
        block = block.title(theme::corner(&position, theme::PLAIN));
        let most_rows = if inner.height < 6 { inner.height } else { (inner.height / 3).min(12) };
        let rows = u16::try_from(count).map_or(most_rows, |count| count.min(most_rows));
        let [list, divider, below] =
            Layout::vertical([Constraint::Length(rows), Constraint::Length(1), Constraint::Fill(1)]).areas(inner);
        let list = Rect { height: rows, ..list };
        self.list = list;

        let rows = usize::from(rows).max(1);
        self.first_row =
            self.first_row.clamp((selected + 1).saturating_sub(rows), selected).min(count.saturating_sub(rows));
        for ((index, call), place) in calls.order.iter().enumerate().skip(self.first_row).zip(list.rows()) {
            let (row, depth) = (&calls[*call], calls.lineage(*call).count() - 1);
            let mut line = row.line(usize::from(place.width).saturating_sub(DURATION_CELLS + 2 * depth), true);
            line.spans.insert(0, Span::styled("┆ ".repeat(depth), theme::FAINT));
            line.push_span(Span::styled(format!("{:>DURATION_CELLS$}", row.duration(now)), theme::FAINT));
            if index == selected {
                buffer.set_string(place.x - 1, place.y, "▸", theme::ACCENT);
                if focused {
                    line.spans.iter_mut().for_each(|span| span.style = theme::SELECTED);
                }
            }
            line.render(place, buffer);
        }

        if let Some(detail) = self.detail(calls).filter(|_| !below.is_empty()) {
            let hidden = detail.scroll.draw(&mut detail.document, below, buffer);
            let rule =
                ratatui::widgets::Block::new().borders(ratatui::widgets::Borders::TOP).border_style(theme::FAINT);
            let rule = if hidden.above { rule.title(theme::corner("↑ more", theme::PLAIN)) } else { rule };
            rule.render(divider, buffer);
            if hidden.below {
                block = block.title_bottom(theme::corner("↓ more", theme::PLAIN));
            }
        }
        block.render(area, buffer);
    }
}

/// A call's whole input: the command, then the short fields on one line, then each long one under its name.
pub fn input(call: &Call) -> Vec<Para> {
    let (mut command, mut short, mut long) = (Vec::new(), Vec::new(), Vec::new());
    let fields = call.input.as_object().into_iter().flatten();
    let is_nested = |value: &Value| value.as_array().is_some_and(|items| items.iter().any(Value::is_object));
    let fields = fields.map(|(name, value)| {
        (name.as_str(), if is_nested(value) { format!("{value:#}") } else { text::of_value(value) })
    });
    for (name, value) in fields.chain(call.malformed.clone().map(|raw| ("input", raw))) {
        let (label, value) =
            (Span::styled(format!("{} ", text::one_line(name, 40)), theme::ACCENT), text::reveal(&value));
        if name == "todos" && call.todos().is_some() {
            continue;
        } else if name == "command" {
            command = Para::marked(&Span::styled("$ ", theme::ACCENT), &value, theme::BOLD);
        } else if value.contains('\n') {
            long.push(Para::new(vec![label]));
            long.extend(Para::marked(&Span::raw("  "), &value, theme::PLAIN));
        } else {
            short.extend([label, Span::raw(value + "  ")]);
        }
    }
    long.extend(call.todos().iter().flatten().map(super::todos::para));
    command.into_iter().chain((!short.is_empty()).then(|| Para::new(short))).chain(long).collect()
}

/// What the pager says of a call beyond the log: each part of the verdict, and when and where it ran.
pub fn particulars(row: &Row, past: Option<&PastCall>) -> Vec<Para> {
    let parts = row
        .decision()
        .into_iter()
        .map(|decision| &decision.verdict)
        .filter(|verdict| verdict.parts.len() > 1 || verdict.ruling() == Ruling::Ask)
        .flat_map(|verdict| &verdict.parts);
    let time = row.last_record().map(|record| text::date(record.time));
    let took = Some(row.duration(Instant::now())).filter(|took| !took.is_empty() && time.is_some());
    let facts: Vec<_> = [time, took, past.map(|past| format!("conversation {}", short_id(past.conversation())))]
        .into_iter()
        .flatten()
        .collect();
    parts.map(permission::part).chain([Para::styled(text::flat(&facts.join(" · ")), theme::FAINT)]).collect()
}

/// All of a call's output that there is.
pub fn body(row: &Row) -> Body {
    let (file, text) = match (&row.state, row.result()) {
        (_, Some(CallResult { diff: Some(diff), .. })) => return Body::Text(diff.to_string()),
        (_, Some(result)) => (result.output_file.as_deref(), &*result.text),
        (State::Running { tail, file, .. }, _) => (file.as_deref(), tail.as_str()),
        (State::Asking { tail, .. }, _) => (None, tail.as_str()),
        _ => (None, ""),
    };
    file.and_then(Body::open).unwrap_or_else(|| Body::Text(text.into()))
}

pub fn describe(row: &Row, particulars: Vec<Para>) -> Document {
    let diff = match &row.state {
        State::Asking { diff, .. } => diff.as_deref(),
        _ => row.result().and_then(|result| result.diff.as_ref()),
    };
    let mut paras =
        diff.map_or_else(|| input(row.call()), |diff| vec![Para::styled(text::reveal(&diff.path), theme::BOLD)]);
    paras.extend(diff.into_iter().flat_map(|diff| diff::cut(diff, row.call())));
    if let Some((allowed, grounds)) = row.grounds() {
        paras.push(Para::styled(format!("{} · {grounds}", if allowed { "allowed" } else { "denied" }), theme::FAINT));
    }
    paras.extend(particulars);
    paras.extend(row.result().filter(|result| result.is_dropped()).map(|_| Para::styled(DROPPED, theme::ATTENTION)));
    if let Some(changes) = row.changes() {
        paras.extend(diff::gaps(&changes.gaps));
        if diff.is_none() && changes.count > 0 {
            paras.push(Para::default());
            paras.extend(diff::files(changes));
        }
    }
    paras.push(Para::default());
    let mut document = Document::new(paras);
    match (row.result(), diff) {
        (_, Some(diff)) => document.paras.extend(diff::paras(diff)),
        (Some(result), _)
            if row.call().tool == "Read" && result.ending == Ending::Done && result.output_file.is_none() =>
        {
            document.paras.extend(numbered(&result.text))
        }
        _ => document.body = body(row),
    }
    document
}

/// Read's lines, with their numbers in a gutter.
fn numbered(page: &str) -> Vec<Para> {
    let digits = page.lines().filter_map(|line| line.find('\t')).max().unwrap_or(0);
    let para = |line: &str| match line.split_once('\t') {
        Some((number, line)) => Para::styled(text::reveal(line), theme::PLAIN)
            .led_by(Span::styled(format!("{:>digits$}  ", text::plain(number)), theme::FAINT)),
        None => Para::styled(text::reveal(line), theme::FAINT),
    };
    page.lines().map(para).collect()
}
