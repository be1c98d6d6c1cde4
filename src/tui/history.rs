//! The history browser: past calls, searched as the person types.

use std::sync::Arc;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::calls::Row;
use super::composer::Composer;
use super::{pager, theme, wrap};
use crate::protocol::{Command, Ending, Found, FoundLine, PastCall, Query, Reach, short_id};
use crate::text;

const FIRST_CALLS: usize = 200;
const MATCHES_PER_CALL: usize = 3;
const ORIGIN_CELLS: usize = 22;

#[derive(Default)]
pub struct History {
    pub field: Composer,
    reach: Reach,
    /// Only the calls that ended so.
    only: Option<Ending>,
    is_regex: bool,
    /// The search that is on show or under way, with its id and the most calls that it gives.
    asked: Option<(Reach, Query, u64, usize)>,
    /// Whether `entries` are an earlier search's. They stay until the new ones come, so that nothing flickers.
    is_stale: bool,
    /// Once the search has ended: whether there is more, or what is wrong with it.
    outcome: Option<Result<bool, String>>,
    entries: Vec<Entry>,
    selected: usize,
    first: usize,
    /// Enter was pressed before the results had come.
    pub opens_first: bool,
}

struct Entry {
    past: Arc<PastCall>,
    row: Row,
    lines: Vec<FoundLine>,
}

impl History {
    pub fn next_reach(&mut self) {
        self.reach = match self.reach {
            Reach::Conversation => Reach::Project,
            Reach::Project => Reach::All,
            Reach::All => Reach::Conversation,
        };
    }

    pub fn next_ending(&mut self) {
        self.only = match self.only {
            None => Some(Ending::Failed),
            Some(Ending::Failed) => Some(Ending::Denied),
            Some(_) => None,
        };
    }

    pub fn toggle_regex(&mut self) {
        self.is_regex ^= true;
    }

    fn query(&self) -> Query {
        let mut query = Query {
            context: 1,
            most_per_call: Some(MATCHES_PER_CALL + 1),
            endings: self.only.into_iter().collect(),
            ..Query::default()
        };
        let typed = self.field.text().replace('\n', " ");
        let is_text = |word: &&str| {
            let given = |value: &str| (!value.is_empty()).then(|| value.to_owned());
            match word.split_once(':') {
                Some(("tool", name)) => query.tool = given(name),
                Some(("file", path)) => query.file = given(path),
                Some(("is", "failed")) => query.endings.push(Ending::Failed),
                Some(("is", "denied")) => query.endings.push(Ending::Denied),
                _ => return true,
            }
            false
        };
        let words: Vec<_> = typed.split(' ').filter(is_text).collect();
        Query { pattern: pager::pattern(words.join(" ").trim(), self.is_regex), ..query }
    }

    /// The search to start, if what is asked for has changed or the selection nears the end of what has come.
    pub fn refresh(&mut self, last_id: &mut u64) -> Option<Command> {
        let query = self.query();
        let most_calls = match &self.asked {
            Some((reach, asked, _, most)) if *reach == self.reach && *asked == query => {
                (self.outcome == Some(Ok(true)) && self.selected + 1 >= self.entries.len()).then_some(most * 2)?
            }
            _ => {
                (self.selected, self.first) = (0, 0);
                FIRST_CALLS
            }
        };
        *last_id += 1;
        (self.asked, self.is_stale, self.outcome) =
            (Some((self.reach, query.clone(), *last_id, most_calls)), true, None);
        Some(Command::Search { id: *last_id, reach: self.reach, query, most_calls })
    }

    fn accepts(&mut self, search: u64) -> bool {
        let is_current = self.asked.as_ref().is_some_and(|(.., id, _)| *id == search);
        if is_current && std::mem::take(&mut self.is_stale) {
            self.entries.clear();
        }
        is_current
    }

    pub fn add(&mut self, search: u64, Found { call, mut lines }: Found) {
        match (self.accepts(search), self.entries.last_mut()) {
            (false, _) => {}
            (true, Some(last)) if Arc::ptr_eq(&last.past, &call) => last.lines.append(&mut lines),
            (true, _) => self.entries.push(Entry { row: Row::past(&call), past: call, lines }),
        }
    }

    pub fn end(&mut self, search: u64, outcome: Result<bool, String>) {
        if self.accepts(search) {
            self.outcome = Some(outcome);
            self.opens_first &= !self.entries.is_empty();
        }
    }

    pub fn select(&mut self, by: isize) {
        self.selected = self.selected.saturating_add_signed(by).min(self.entries.len().saturating_sub(1));
    }

    pub fn is_searching(&self) -> bool {
        self.outcome.is_none()
    }

    /// With the pattern that found it.
    pub fn chosen(&self) -> Option<(&Arc<PastCall>, &str)> {
        Some((&self.entries.get(self.selected).filter(|_| !self.is_stale)?.past, &self.asked.as_ref()?.1.pattern))
    }

    fn filters(&self) -> Line<'static> {
        let reaches = [
            (Reach::Conversation, "this conversation"),
            (Reach::Project, "this project"),
            (Reach::All, "all projects"),
        ];
        let tab = |(reach, name): (Reach, &str)| match reach == self.reach {
            true => Span::styled(format!("[{name}]"), theme::ACCENT.bold()),
            false => Span::styled(format!(" {name} "), theme::FAINT),
        };
        let only = self.only.map(|ending| if ending == Ending::Failed { "  failed" } else { "  denied" });
        let set = [only, self.is_regex.then_some("  regex")]
            .into_iter()
            .flatten()
            .map(|name| Span::styled(name, theme::ATTENTION));
        reaches.into_iter().map(tab).chain(set).collect()
    }

    pub fn draw(&mut self, area: Rect, frame: &mut Frame<'_>) {
        let count = match &self.outcome {
            None => "searching".into(),
            Some(Ok(true)) => format!("{}+ calls", self.entries.len()),
            Some(_) => text::count(self.entries.len(), "call"),
        };
        let block = theme::pane("History", true, theme::ACCENT).title(theme::corner(&count, theme::PLAIN));
        let heights = [Constraint::Length(1), Constraint::Length(1), Constraint::Length(1), Constraint::Fill(1)];
        let [field, filters, syntax, list] = Layout::vertical(heights).areas(block.inner(area));
        self.field.draw("› ", true, field, frame);
        let buffer = frame.buffer_mut();
        block.render(area, buffer);
        self.filters().render(filters, buffer);
        Span::styled(" tool:NAME  file:PATH  is:failed  is:denied", theme::FAINT).render(syntax, buffer);
        match &self.outcome {
            Some(Err(why)) => return Span::styled(text::one_line(why, 300), theme::BAD).render(list, buffer),
            Some(_) if self.entries.is_empty() && self.reach != Reach::All => {
                return Span::raw("No call here matches. Tab looks further.").render(list, buffer);
            }
            Some(_) if self.entries.is_empty() => return Span::raw("No call matches.").render(list, buffer),
            _ => {}
        }
        let Some(selected) = self.entries.len().checked_sub(1).map(|last| self.selected.min(last)) else { return };
        let mut room = usize::from(list.height);
        let fitting = self.entries[..=selected]
            .iter()
            .rev()
            .take_while(|entry| room.checked_sub(entry.height()).inspect(|left| room = *left).is_some());
        self.first = self.first.clamp(selected + 1 - fitting.count().max(1), selected);
        let now = jiff::Timestamp::now();
        let rows = self
            .entries
            .iter()
            .enumerate()
            .skip(self.first)
            .flat_map(|(at, entry)| entry.rows(list.width.into(), at == selected, now));
        rows.zip(list.rows()).for_each(|(row, place)| row.render(place, buffer));
    }
}

impl Entry {
    /// The lines that are shown, and whether there is a match past them.
    fn shown(&self) -> (&[FoundLine], bool) {
        let extra = self.lines.iter().enumerate().filter(|(_, line)| line.matched.is_some()).nth(MATCHES_PER_CALL);
        extra.map_or((&self.lines, false), |(at, _)| (&self.lines[..at], true))
    }

    fn height(&self) -> usize {
        let (lines, more) = self.shown();
        1 + lines.len() + usize::from(more)
    }

    fn rows(&self, width: usize, is_selected: bool, now: jiff::Timestamp) -> Vec<Line<'static>> {
        let origin_cells = if width >= 70 { ORIGIN_CELLS } else { 0 };
        let mut heading = self.row.line(width.saturating_sub(2 + origin_cells), true);
        let origin = format!("{:>12}  {}", text::age(self.past.record.time, now), short_id(self.past.conversation()));
        heading.spans.extend((origin_cells > 0).then(|| Span::styled(text::flat(&origin), theme::FAINT)));
        if is_selected {
            heading.spans.iter_mut().for_each(|span| span.style = theme::SELECTED);
        }
        heading.spans.insert(0, Span::styled(if is_selected { "▸ " } else { "  " }, theme::ACCENT));
        let line = |line: &FoundLine| {
            let [before, matched, after] = line.parts().map(|part| text::flat(part).replace('\t', "  "));
            let style = if line.matched.is_some() { theme::PLAIN } else { theme::FAINT };
            // The match must show, however far along its line it is.
            let before = wrap::clip_start(
                &before,
                width.saturating_sub(12 + wrap::cells(&matched) + wrap::cells(&after).min(width / 3)).max(10),
            );
            let number = Span::styled(
                format!("{:>9}{} ", line.number, if line.matched.is_some() { ':' } else { ' ' }),
                theme::FAINT,
            );
            Line::from(vec![
                number,
                Span::styled(before, style),
                Span::styled(matched, theme::MATCH),
                Span::styled(after, style),
            ])
        };
        let (lines, more) = self.shown();
        let more = more.then(|| Line::styled(format!("{:>9}  more matches", "⋮"), theme::FAINT));
        std::iter::once(heading).chain(lines.iter().map(line)).chain(more).collect()
    }
}
