//! A list of files with the diff of one: what calls changed, or what an undo would do and to which of them.

use std::time::Instant;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::Widget;

use super::document::Document;
use super::scroll::Scroll;
use super::wrap::{self, Para};
use super::{diff, theme};
use crate::protocol::{self, Command, Diff, Item, Standing};
use crate::text;

pub struct Review {
    pub review: protocol::Review,
    pub ticked: Vec<bool>,
    /// Enter counts from here on, so that the one that asked for it cannot confirm it.
    pub armed: Instant,
    pub scroll: Scroll,
    selected: usize,
    first_row: usize,
    /// The item whose diff was last asked for.
    asked: Option<usize>,
    document: Document,
}

fn can_tick(item: &Item) -> bool {
    !matches!(item.standing, Standing::Impossible(_))
}

impl Review {
    pub fn new(review: protocol::Review, armed: Instant) -> Self {
        let ticked = review.items.iter().map(Item::is_clean).collect();
        let selected = review.items.iter().position(|item| !item.is_clean()).unwrap_or(0);
        Self {
            review,
            ticked,
            armed,
            scroll: Scroll::at_start(),
            selected,
            first_row: 0,
            asked: None,
            document: Document::default(),
        }
    }

    pub fn select(&mut self, by: isize) {
        self.selected = self.selected.saturating_add_signed(by).min(self.ticked.len().saturating_sub(1));
    }

    pub fn toggle(&mut self) {
        if self.review.items.get(self.selected).is_some_and(can_tick) {
            self.ticked[self.selected] ^= true;
        }
    }

    /// Ticks all that need no force, including those with no known writer. If they are all ticked, it unticks all.
    pub fn toggle_all(&mut self) {
        let needs_no_force = |item: &Item| item.is_clean() || item.standing == Standing::Unattributed;
        let mut rows = self.review.items.iter().zip(&self.ticked);
        let has_unticked = rows.any(|(item, is_ticked)| needs_no_force(item) && !is_ticked);
        for (item, is_ticked) in self.review.items.iter().zip(&mut self.ticked) {
            *is_ticked = has_unticked && (*is_ticked || needs_no_force(item));
        }
    }

    /// Asks for a diff when the selection has moved.
    pub fn refresh(&mut self) -> Option<Command> {
        let is_new = self.asked.replace(self.selected) != Some(self.selected) && !self.ticked.is_empty();
        is_new.then(|| {
            (self.document, self.scroll) = (Document::default(), Scroll::at_start());
            Command::ShowItem { review: self.review.id, item: self.selected }
        })
    }

    pub fn show(&mut self, review: u64, item: usize, change: &Diff) {
        if (review, item) == (self.review.id, self.selected) {
            self.document = Document::new(std::iter::once(diff::heading(change)).chain(diff::paras(change)).collect());
        }
    }

    fn row(&self, at: usize, column: usize, width: usize) -> Line<'static> {
        let (item, is_ticked) = (&self.review.items[at], self.ticked[at]);
        let (tick, outlook) = match () {
            () if self.review.request.is_view() => {
                ("", if can_tick(item) { item.about.clone() } else { "there is no copy".into() })
            }
            () if !can_tick(item) => ("[-] ", item.outlook(false)),
            () => (if is_ticked { "[x] " } else { "[ ] " }, item.outlook(is_ticked)),
        };
        let (mark, style) = if at == self.selected { ("▸ ", theme::ACCENT.bold()) } else { ("  ", theme::PLAIN) };
        let path = wrap::clip_start(&text::one_line(&item.path, 4096), column);
        let label = format!("{mark}{tick}{path}{}", " ".repeat(2 + column - wrap::cells(&path)));
        let outlook = wrap::clip(&text::one_line(&outlook, 500), width.saturating_sub(wrap::cells(&label)));
        Line::from(vec![
            Span::styled(label, style),
            Span::styled(outlook, if item.standing == Standing::Ready { theme::FAINT } else { theme::ATTENTION }),
        ])
    }

    fn remarks(&self) -> Vec<Para> {
        let protocol::Review { notes, gaps, items, request, .. } = &self.review;
        let conflicts = items.iter().filter(|item| matches!(item.standing, Standing::Conflict(_))).count();
        let advice = match () {
            () if conflicts > 0 => Some(format!(
                "{} may hold your own work. Ticking one overwrites it; /redo brings that version back.",
                text::count(conflicts, "file")
            )),
            () if items.iter().any(|item| item.standing == Standing::Unattributed) => {
                Some("A file with no known writer may be your own work. Space ticks one, and a ticks all.".into())
            }
            () if request.is_view() || items.iter().any(can_tick) || !notes.is_empty() => None,
            () => Some(
                "No file would change. Enter marks these calls as dealt with, and the next /undo goes further back."
                    .into(),
            ),
        };
        let notes =
            notes.iter().cloned().chain(advice).map(|note| Para::styled(text::one_line(&note, 500), theme::PLAIN));
        notes.chain(diff::gaps(gaps)).collect()
    }

    pub fn draw(&mut self, area: Rect, frame: &mut Frame<'_>) {
        let (width, count) = (usize::from(area.width.saturating_sub(4)), self.ticked.len());
        let mut remarks: Vec<_> = self.remarks().iter().flat_map(|para| para.wrap(width)).collect();
        let most = usize::from(area.height / 3).max(1);
        if remarks.len() > most {
            remarks.truncate(most - 1);
            remarks.push(Line::styled("… more than fits here", theme::ATTENTION));
        }
        let rows = count.min(usize::from(area.height / 3).max(3));
        let [top, bottom] =
            Layout::vertical([Constraint::Length((remarks.len() + rows).max(1) as u16 + 2), Constraint::Fill(1)])
                .areas(area);
        let tally = match self.ticked.iter().filter(|ticked| **ticked).count() {
            _ if self.review.request.is_view() => text::count(count, "file"),
            ticked => format!("{ticked} of {count} ticked"),
        };
        let title = wrap::clip(&text::one_line(&self.review.title, 200), width.saturating_sub(tally.len() + 4));
        let mut block = theme::pane(&title, true, theme::ACCENT).title(theme::corner(&tally, theme::PLAIN));
        let [above, list] =
            Layout::vertical([Constraint::Length(remarks.len() as u16), Constraint::Fill(1)]).areas(block.inner(top));
        frame.render_widget(Text::from(remarks), above);

        let rows = usize::from(list.height).max(1);
        self.first_row = self.first_row.clamp((self.selected + 1).saturating_sub(rows), self.selected);
        let shown = self.first_row..count.min(self.first_row + rows);
        let column = self.review.items[shown.clone()]
            .iter()
            .map(|item| wrap::cells(&text::one_line(&item.path, 4096)))
            .max()
            .unwrap_or(0)
            .min(width / 2);
        if count > rows {
            block = block.title_bottom(theme::corner(
                &format!("{} of {count} · ↑↓ ←→ more", self.selected + 1),
                theme::ATTENTION,
            ));
        }
        shown.zip(list.rows()).for_each(|(at, place)| self.row(at, column, width).render(place, frame.buffer_mut()));
        block.render(top, frame.buffer_mut());

        let mut block =
            theme::pane(if self.review.request.is_view() { "Diff" } else { "What would change" }, false, theme::ACCENT);
        if self.scroll.draw(&mut self.document, block.inner(bottom), frame.buffer_mut()).below {
            block = block.title_bottom(theme::corner("↓ more", theme::PLAIN));
        }
        block.render(bottom, frame.buffer_mut());
    }
}
