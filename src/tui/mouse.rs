//! The mouse: focus, the wheel, and selecting text within one pane. It never answers a question.

use std::time::Instant;

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect};
use ratatui::style::Modifier;

use super::app::{ARMING, App, Pane};
use super::markdown::CODE_GUTTER;
use super::overlay::Overlay;
use super::scroll::Move;
use super::wrap;
use crate::text;

const WHEEL_ROWS: isize = 3;

#[derive(Default)]
pub struct Mouse {
    /// Where the last frame had the three panes, and all that is above the composer.
    pub panes: [Rect; 3],
    pub main: Rect,
    selection: Option<Selection>,
    holds_divider: bool,
}

struct Selection {
    within: Rect,
    from: Position,
    to: Position,
    /// As the last frame showed it.
    text: String,
    is_released: bool,
    /// Whether the conversation followed its end before it was held still for this.
    was_following: bool,
}

impl Mouse {
    /// Marks the selection in a finished frame, and reads its text from there.
    fn mark(&mut self, buffer: &mut Buffer) {
        let Some(selection) = self.selection.as_mut().filter(|selection| selection.from != selection.to) else {
            return;
        };
        let (mut ends, within) = ([selection.from, selection.to], selection.within.intersection(buffer.area));
        ends.sort_by_key(|end| (end.y, end.x));
        let mut lines = Vec::new();
        for y in (ends[0].y..=ends[1].y).filter(|y| (within.top()..within.bottom()).contains(y)) {
            let (first, last) =
                (if y == ends[0].y { ends[0].x } else { within.x }, if y == ends[1].y { ends[1].x } else { u16::MAX });
            let (mut line, mut covered) = (String::new(), 0);
            for x in within.left()..within.right() {
                let (cell, is_selected) = (&mut buffer[(x, y)], (first..=last).contains(&x));
                if covered == 0 {
                    covered = wrap::cells(cell.symbol()).max(1);
                    line.extend(is_selected.then(|| cell.symbol()));
                }
                covered -= 1;
                cell.modifier ^= if is_selected { Modifier::REVERSED } else { Modifier::empty() };
            }
            lines.push(line.trim_end().to_owned());
        }
        selection.text = lines.join("\n");
    }
}

/// The piece of the source that these rows show, with its own line breaks and indentation.
fn unwrapped(rows: &str, source: &str) -> Option<String> {
    let counts = |c: &char| !c.is_whitespace() && !CODE_GUTTER.iter().any(|mark| mark.starts_with(*c));
    let (places, letters): (Vec<_>, Vec<_>) = source.char_indices().filter(|(_, c)| counts(c)).unzip();
    let wanted: Vec<_> = rows.chars().filter(counts).collect();
    let first = letters.windows(wanted.len().max(1)).position(|found| found == wanted)?;
    let (start, end) = (places[first], source.ceil_char_boundary(places[first + wanted.len() - 1] + 1));
    let indent = source[..start]
        .rsplit('\n')
        .next()
        .filter(|before| before.trim().is_empty() && source[start..end].contains('\n'));
    Some(indent.unwrap_or_default().to_owned() + &source[start..end])
}

impl App {
    pub fn on_mouse(&mut self, event: MouseEvent, now: Instant) {
        let at = Position::new(event.column, event.row);
        let panes = [Pane::Conversation, Pane::Log, Pane::Permission].into_iter().zip(self.mouse.panes);
        let under = panes.filter(|_| self.overlays.is_empty()).find(|(_, area)| area.contains(at));
        match (event.kind, &mut self.mouse.selection) {
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, _) => {
                let by = if event.kind == MouseEventKind::ScrollUp { -1 } else { 1 };
                match (under, self.overlays.last_mut()) {
                    (Some((Pane::Log, _)), _) if self.log.row_at(at, &self.calls).is_some() => self.select_call(by),
                    (Some((pane, _)), _) => self.scroll(pane, Move::Rows(by * WHEEL_ROWS)),
                    (_, Some(top @ (Overlay::List { .. } | Overlay::History(_) | Overlay::Setup(_)))) => top.select(by),
                    (_, Some(top)) => top.scroll(Move::Rows(by * WHEEL_ROWS)),
                    _ => {}
                }
            }
            (MouseEventKind::Down(MouseButton::Left), _)
                if under.is_some()
                    && self.mouse.panes[1].x > 0
                    && [at.x, at.x + 1].contains(&self.mouse.panes[1].x) =>
            {
                self.mouse.holds_divider = true
            }
            (MouseEventKind::Drag(MouseButton::Left), _) if self.mouse.holds_divider => {
                self.share = (u32::from(at.x) * 100 / u32::from(self.mouse.main.width.max(1))).clamp(25, 80) as u16
            }
            (MouseEventKind::Up(_), _) if self.mouse.holds_divider => self.mouse.holds_divider = false,
            (MouseEventKind::Down(MouseButton::Left), _) => {
                self.end_selection();
                let was_following = matches!(under, Some((Pane::Conversation, _))) && self.conversation.scroll.hold();
                let within = match self.overlays.last() {
                    Some(Overlay::Pager(_)) => Rect { x: 1, ..self.mouse.main }.intersection(self.mouse.main),
                    _ => under.map_or(self.mouse.main, |(_, area)| area).inner(Margin::new(2, 1)),
                };
                self.mouse.selection = Some(Selection {
                    within,
                    from: at,
                    to: at,
                    text: String::new(),
                    is_released: false,
                    was_following,
                });
            }
            (MouseEventKind::Drag(MouseButton::Left), Some(selection)) => selection.to = at,
            (MouseEventKind::Up(MouseButton::Left), Some(selection)) if selection.from != selection.to => {
                selection.is_released = true
            }
            (MouseEventKind::Up(MouseButton::Left), Some(_)) => {
                self.end_selection();
                self.click(under.map(|(pane, _)| pane), at, now);
            }
            _ => {}
        }
    }

    fn click(&mut self, pane: Option<Pane>, at: Position, now: Instant) {
        match pane {
            Some(Pane::Permission) if self.focus == Pane::Permission => {}
            Some(Pane::Permission) => self.offer(now + ARMING),
            Some(Pane::Log) => {
                self.focus = Pane::Log;
                self.log.row_at(at, &self.calls).into_iter().for_each(|call| self.log.choose(call));
                self.select_call(0);
            }
            Some(Pane::Conversation) => {
                self.focus = Pane::Conversation;
                self.conversation.click(at).into_iter().for_each(|call| self.log.choose(call));
            }
            None if self.overlays.is_empty() => {
                self.focus = Pane::Conversation;
                self.conversation.stop_reading();
            }
            None => {}
        }
    }

    fn end_selection(&mut self) {
        if self.mouse.selection.take().is_some_and(|selection| selection.was_following) {
            self.conversation.scroll.push(Move::End);
        }
    }

    /// The last step of a frame. A selection is copied once the frame that shows all of it is drawn.
    pub fn finish_selection(&mut self, buffer: &mut Buffer, now: Instant) {
        self.mouse.mark(buffer);
        if let Some(text) = self
            .mouse
            .selection
            .as_ref()
            .filter(|selection| selection.is_released)
            .map(|selection| selection.text.clone())
        {
            self.end_selection();
            if !text.trim().is_empty() {
                let row = self.log.chosen(&self.calls).map(|at| &self.calls[at]);
                let output =
                    row.and_then(|row| row.result()).map(|result| text::plain(&result.text)).unwrap_or_default();
                let source =
                    [self.conversation.shown_source(), output].iter().find_map(|source| unwrapped(&text, source));
                self.copy(&source.unwrap_or_else(|| text.replace(CODE_GUTTER[0], "")), "the selection", now);
            }
            self.is_stale = true;
        }
    }
}
