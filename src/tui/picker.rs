//! The one list to choose from, narrowed by fuzzy search.

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::actions::Action;
use super::{theme, wrap};
use crate::text;

#[derive(Clone)]
pub struct Choice {
    pub label: String,
    pub detail: String,
    pub action: Action,
    /// As typed after a slash command.
    pub argument: String,
}

impl Choice {
    pub fn new(label: String, detail: &str, action: Action) -> Self {
        Self { label, detail: detail.into(), action, argument: String::new() }
    }
}

pub struct Picker {
    choices: Vec<Choice>,
    /// Indexes into `choices`, best first.
    matching: Vec<usize>,
    selected: usize,
    query: String,
}

impl Picker {
    pub fn new(choices: Vec<Choice>, selected: usize) -> Self {
        Self { matching: (0..choices.len()).collect(), choices, selected, query: String::new() }
    }

    pub fn filter(&mut self, query: &str) {
        if self.query == query {
            return;
        }
        let pattern = Pattern::parse(query, CaseMatching::Ignore, Normalization::Smart);
        let (mut matcher, mut scratch, lower) = (Matcher::new(Config::DEFAULT), Vec::new(), query.to_lowercase());
        let score = |(at, choice): (usize, &Choice)| {
            Some((
                at,
                pattern
                    .score(Utf32Str::new(&choice.label, &mut scratch), &mut matcher)
                    .map(|score| score + 1)
                    .or(choice.detail.to_lowercase().contains(&lower).then_some(0))?,
            ))
        };
        let mut scored: Vec<_> = self.choices.iter().enumerate().filter_map(score).collect();
        // Letters that are only scattered over a sentence match nearly any.
        let holds = |at: usize| {
            [&self.choices[at].label, &self.choices[at].detail].iter().any(|text| text.to_lowercase().contains(&lower))
        };
        let is_sentence = |at: usize| self.choices[at].label.contains(' ');
        if scored.iter().any(|(at, _)| holds(*at)) {
            scored.retain(|(at, _)| holds(*at) || !is_sentence(*at));
        }
        scored.sort_by_key(|(_, score)| std::cmp::Reverse(*score));
        self.matching = scored.into_iter().map(|(at, _)| at).collect();
        (self.selected, self.query) = (0, query.into());
    }

    /// Keeps the query and the entry that is selected, or else its place.
    pub fn replace(&mut self, choices: Vec<Choice>) {
        let chosen = self.chosen().map(|choice| choice.label.clone());
        let Self { query, selected, .. } = std::mem::replace(self, Self::new(choices, 0));
        self.filter(&query);
        let same = self.matching.iter().position(|at| Some(&self.choices[*at].label) == chosen.as_ref());
        self.selected = same.unwrap_or(selected).min(self.matching.len().saturating_sub(1));
    }

    pub fn select(&mut self, by: isize) {
        self.selected =
            (self.selected.cast_signed() + by).rem_euclid(self.matching.len().max(1).cast_signed()).cast_unsigned();
    }

    pub fn chosen(&self) -> Option<&Choice> {
        self.choices.get(*self.matching.get(self.selected)?)
    }

    /// Whether a whole `provider/id` is typed, which the chosen entry only resembles.
    pub fn is_loose(&self, typed: &str) -> bool {
        typed.contains('/') && self.chosen().is_some_and(|choice| !choice.label.contains(typed.trim()))
    }

    pub fn height(&self) -> u16 {
        self.matching.len().clamp(1, 14) as u16
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        if self.matching.is_empty() {
            return Span::styled("  Nothing matches.", theme::FAINT).render(area, buffer);
        }
        let column = self.choices.iter().map(|choice| wrap::cells(&choice.label)).max().unwrap_or(0).min(
            if self.choices.iter().all(|choice| choice.detail.is_empty()) {
                usize::from(area.width).saturating_sub(4)
            } else {
                usize::from(area.width) * 7 / 10
            },
        );
        let first = (self.selected + 1).saturating_sub(area.height.into());
        for ((n, at), row) in self.matching.iter().enumerate().skip(first).zip(area.rows()) {
            let Choice { label, detail, .. } = &self.choices[*at];
            let (mark, style) = if n == self.selected { ("▸ ", theme::ACCENT.bold()) } else { ("  ", theme::PLAIN) };
            let label = wrap::clip(&text::one_line(label, 200), column);
            let label = Span::styled(format!("{mark}{label}{}", " ".repeat(2 + column - wrap::cells(&label))), style);
            Line::from(vec![
                label,
                Span::styled(
                    wrap::clip(&text::one_line(detail, 200), usize::from(area.width).saturating_sub(column + 4)),
                    theme::FAINT,
                ),
            ])
            .render(row, buffer);
        }
    }
}
