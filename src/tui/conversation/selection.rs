//! Choosing, searching and copying the conversation's parts.

use std::ops::Range;

use ratatui::layout::Position;

use super::{Conversation, Item, Kind};
use crate::tui::blocks::{self, Joins};
use crate::tui::calls::Calls;

impl Conversation {
    /// The items that make up one block. A run of thinking counts as one.
    pub(super) fn part(&self, item: usize) -> Range<usize> {
        let goes_on = |at: &usize| {
            self.items[*at].joins != Joins::NewBlock
                || (*at > 0 && [*at - 1, *at].iter().all(|at| self.items[*at].kind == Kind::Thinking))
        };
        (0..=item).rfind(|at| !goes_on(at)).unwrap_or(0)
            ..(item + 1..self.items.len()).find(|at| !goes_on(at)).unwrap_or(self.items.len())
    }

    fn source(&self, items: Range<usize>) -> String {
        self.items[items].iter().map(|item| item.joins.own_text(&item.source)).collect()
    }

    /// Of the parts in view.
    pub fn shown_source(&self) -> String {
        let drawn = self.scroll.drawn.iter().copied().filter(|item| *item < self.items.len());
        drawn.clone().min().zip(drawn.max()).map(|(first, last)| self.source(first..last + 1)).unwrap_or_default()
    }

    pub fn is_reading(&self) -> bool {
        self.selected.is_some()
    }

    pub fn stop_reading(&mut self) {
        (self.selected, self.marks) = (None, None);
    }

    pub fn follow(&mut self) {
        self.stop_reading();
        (self.scroll, self.marked) = Default::default();
    }

    /// From no selection, it starts at the last part in view.
    pub fn select(&mut self, by: isize) {
        let Some(last) = self.items.len().checked_sub(1) else { return };
        let to = match self.selected.map(|selected| self.part(selected)) {
            None => self.scroll.drawn.last().copied().filter(|_| !self.scroll.follows()).unwrap_or(last),
            Some(part) if by > 0 => part.end,
            Some(part) => part.start.saturating_add_signed(by),
        };
        (self.selected, self.must_reveal) = (Some(self.part(to.min(last)).start), true);
    }

    pub fn selected_call(&self) -> Option<usize> {
        if let Kind::Call(call) = self.items[self.selected?].kind { Some(call) } else { None }
    }

    fn toggle(&mut self, item: usize) {
        let (part, is_toggled) = (self.part(item), !self.items[item].is_toggled);
        self.items[part].iter_mut().for_each(|item| item.is_toggled = is_toggled);
    }

    pub fn toggle_selected(&mut self) {
        self.selected.into_iter().for_each(|selected| self.toggle(selected));
    }

    /// Returns the call that is there, if one is.
    pub fn click(&mut self, place: Position) -> Option<usize> {
        self.stop_reading();
        let item = self.scroll.item_at(place).filter(|item| *item < self.items.len())?;
        self.toggle(item);
        self.marked = if let Kind::Call(call) = self.items[item].kind { Some(call) } else { None };
        self.marked
    }

    /// Goes to the next part with a match, round the ends. Returns its number, and how many there are.
    pub fn find(&mut self, is_later: bool, calls: &Calls) -> Option<(usize, usize)> {
        let marks = self.marks.as_ref()?;
        let has_it = |item: &Item| match item.kind {
            Kind::Call(call) => calls.is_about(call, marks),
            _ => marks.is_match(&item.source),
        };
        let (mut found, mut end) = (Vec::new(), 0);
        for at in (0..self.items.len()).filter(|at| has_it(&self.items[*at])) {
            if at >= end {
                let part = self.part(at);
                found.push(part.start);
                end = part.end;
            }
        }
        let from = self.selected.unwrap_or(usize::MAX);
        let next = match is_later {
            true => found.iter().position(|at| *at > from).unwrap_or(0),
            false => found.iter().rposition(|at| *at < from).unwrap_or(found.len().saturating_sub(1)),
        };
        let Some(selected) = found.get(next).copied() else { return self.marks.take().and(None) };
        if self.items[selected].is_toggled == self.is_unfolded {
            self.toggle(selected);
        }
        (self.selected, self.must_reveal) = (Some(selected), true);
        Some((next + 1, found.len()))
    }

    /// Its source, and what to call it.
    pub fn selected_part(&self) -> Option<(String, &'static str)> {
        let source = self.source(self.part(self.selected?));
        let code = blocks::code(&source).filter(|_| self.items[self.selected.unwrap_or(0)].kind == Kind::Text);
        Some(code.map_or_else(|| (source.trim_end().into(), "this part"), |code| (code, "the code")))
    }

    /// The source of the message that the selection is in, or of the last answer.
    pub fn message(&self, is_last_answer: bool) -> Option<String> {
        let at = self
            .selected
            .filter(|_| !is_last_answer)
            .or_else(|| self.items.iter().rposition(|item| item.kind == Kind::Text))?;
        let is_other = |other: &usize| {
            self.items[*other].kind != self.items[at].kind
                || !matches!(self.items[at].kind, Kind::Text | Kind::Thinking)
        };
        let (start, end) = (
            (0..at).rfind(is_other).map_or(0, |before| before + 1),
            (at + 1..self.items.len()).find(is_other).unwrap_or(self.items.len()),
        );
        Some(self.source(start..end)).filter(|source| !source.is_empty())
    }
}
