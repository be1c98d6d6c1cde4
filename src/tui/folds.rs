//! Large pastes, which stand in the draft as short labels.

use std::ops::Range;

use crate::text;

const MAX_LINES: usize = 12;
const MAX_BYTES: usize = 1500;

/// Each label with its text.
#[derive(Clone, Default)]
pub struct Folds(Vec<(String, String)>);

impl Folds {
    /// What to put in the draft for it.
    pub fn fold(&mut self, pasted: String) -> String {
        let lines = pasted.lines().count();
        if lines <= MAX_LINES && pasted.len() <= MAX_BYTES {
            return pasted;
        }
        let label = format!(
            "[paste {}: {}, {}]",
            self.0.len() + 1,
            text::count(lines, "line"),
            text::size(pasted.len() as u64)
        );
        self.0.push_mut((label, pasted)).0.clone()
    }

    /// Where each stands in the draft, in order.
    fn places<'a>(&'a self, draft: &str) -> Vec<(Range<usize>, &'a str)> {
        let all = self.0.iter().flat_map(|(label, whole)| {
            draft.match_indices(label).map(|(at, _)| (at..at + label.len(), whole.as_str()))
        });
        let mut all: Vec<_> = all.collect();
        all.sort_by_key(|(place, _)| place.start);
        all
    }

    pub fn is_used(&self, draft: impl FnOnce() -> String) -> bool {
        !self.0.is_empty() && !self.places(&draft()).is_empty()
    }

    pub fn expand(&self, draft: &str) -> String {
        let (mut whole, mut from) = (String::new(), 0);
        for (place, text) in self.places(draft) {
            whole.extend([&draft[from..place.start], text]);
            from = place.end;
        }
        whole + &draft[from..]
    }

    /// A label goes whole or stays whole. For an edit that would break one, the draft to have and its cursor.
    pub fn mend(&self, before: &str, after: &str) -> Option<(String, usize)> {
        let same = |pairs: &mut dyn Iterator<Item = (char, char)>| {
            pairs.take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum::<usize>()
        };
        let start = same(&mut before.chars().zip(after.chars()));
        let rest = same(&mut before[start..].chars().rev().zip(after[start..].chars().rev()));
        let (mut removed, added) = (start..before.len() - rest, &after[start..after.len() - rest]);
        let is_inside = |place: &Range<usize>, at: usize| place.start < at && at < place.end;
        let places = self.places(before);
        if places.iter().all(|(place, _)| !is_inside(place, removed.start) && !is_inside(place, removed.end))
            || self.places(after).len() >= places.len()
        {
            return None;
        }
        for (place, _) in places {
            if is_inside(&place, removed.start) {
                removed.start = if removed.is_empty() { place.end } else { place.start };
            }
            removed.end = if is_inside(&place, removed.end) { place.end } else { removed.end };
        }
        Some(([&before[..removed.start], added, &before[removed.end..]].concat(), removed.start + added.len()))
    }
}
