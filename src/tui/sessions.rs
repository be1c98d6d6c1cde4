//! Saved conversations: the list to resume from, and a look into one without leaving this one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::widgets::Widget;

use super::actions::Action;
use super::calls::Calls;
use super::composer::Composer;
use super::conversation::Conversation;
use super::picker::{Choice, Picker};
use super::theme;
use crate::protocol::{CallId, Command, Listing, Record, short_id};
use crate::text;

/// A part of a saved conversation, drawn as the live one is.
#[derive(Default)]
pub struct Peek {
    pub dir: PathBuf,
    pub conversation: Conversation,
    calls: Option<Calls>,
    /// The call to show, in place of the end.
    at: Option<CallId>,
}

impl Peek {
    pub fn new(dir: PathBuf, at: Option<(CallId, u64)>) -> (Self, Command) {
        let (at, offset) = at.unzip();
        (Self { dir: dir.clone(), at, ..Self::default() }, Command::Peek { dir, offset })
    }

    pub fn id(&self) -> String {
        self.dir.file_name().unwrap_or_default().to_string_lossy().into()
    }

    pub fn fill(&mut self, records: &[Arc<Record>], now: Instant) {
        let calls = self.calls.insert(Calls::default());
        self.conversation = Conversation::default();
        records.iter().for_each(|record| self.conversation.record(record, calls, now));
        self.at.iter().filter_map(|call| calls.position(call)).for_each(|at| self.conversation.show_call(at, calls));
    }

    pub fn draw(&mut self, focused: bool, area: Rect, buffer: &mut Buffer) {
        let title = format!("Conversation {}", short_id(&self.id()));
        match &self.calls {
            Some(calls) => self.conversation.draw(calls, &title, None, focused, area, buffer),
            None => theme::pane(&text::flat(&title), focused, theme::ACCENT).render(area, buffer),
        }
    }
}

pub struct Sessions {
    pub field: Composer,
    pub picker: Picker,
    listings: Vec<Listing>,
    pub preview: Peek,
}

impl Sessions {
    pub fn new(listings: Vec<Listing>) -> Self {
        let now = jiff::Timestamp::now();
        let choice = |listing: &Listing| {
            let detail = format!("{:>10}  {}", text::age(listing.changed, now), short_id(&listing.id));
            Choice { argument: listing.id.clone(), ..Choice::new(listing.title().into(), &detail, Action::Resume) }
        };
        Self {
            field: Composer::default(),
            picker: Picker::new(listings.iter().map(choice).collect(), 0),
            listings,
            preview: Peek::default(),
        }
    }

    /// Asks for a preview when the selection has moved.
    pub fn refresh(&mut self) -> Option<Command> {
        self.picker.filter(&self.field.text());
        let chosen =
            self.picker.chosen().and_then(|choice| self.listings.iter().find(|listing| listing.id == choice.argument));
        let dir = chosen.map(|listing| listing.dir.clone()).unwrap_or_default();
        if dir == self.preview.dir {
            return None;
        }
        let (preview, command) = Peek::new(dir, None);
        self.preview = preview;
        chosen.map(|_| command)
    }

    pub fn draw(&mut self, area: Rect, frame: &mut Frame<'_>) {
        let height = (self.picker.height() + 3).min(area.height / 2).max(4);
        let [top, preview] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area);
        let block = theme::pane("Resume", true, theme::ACCENT)
            .title(theme::corner(&text::count(self.listings.len(), "conversation"), theme::PLAIN));
        let [field, list] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(block.inner(top));
        self.field.draw("› ", true, field, frame);
        self.picker.draw(list, frame.buffer_mut());
        block.render(top, frame.buffer_mut());
        if self.picker.chosen().is_some() {
            self.preview.draw(false, preview, frame.buffer_mut());
        }
    }
}
