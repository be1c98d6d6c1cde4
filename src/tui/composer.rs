//! A text field with readline keys and the terminal's real cursor.

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use super::folds::Folds;
use super::theme;
use super::wrap::{self, Para};
use crate::text;

const UNDO_STEPS: usize = 2000;

pub struct Composer {
    area: TextArea<'static>,
    folds: Folds,
    /// Whether the last change was a key and not a paste.
    typed: bool,
    /// Grows with each change to the text.
    pub version: u64,
    last_kill: Option<u64>,
}

impl Default for Composer {
    fn default() -> Self {
        let mut area = TextArea::default();
        area.set_cursor_line_style(theme::PLAIN);
        area.set_cursor_style(theme::PLAIN);
        area.set_selection_style(theme::SELECTED);
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_max_histories(UNDO_STEPS);
        Self { area, folds: Folds::default(), typed: false, version: 0, last_kill: None }
    }
}

impl Composer {
    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    fn shown(&self) -> String {
        self.area.lines().join("\n")
    }

    /// With its pastes unfolded.
    pub fn text(&self) -> String {
        self.folds.expand(&self.shown())
    }

    pub fn has_folds(&self) -> bool {
        self.folds.is_used(|| self.shown())
    }

    pub fn was_typed(&self) -> bool {
        self.typed
    }

    pub fn starts_with(&self, first: char) -> bool {
        self.area.lines()[0].starts_with(first)
    }

    /// `![…](…)` is an image in markdown.
    pub fn is_shell_command(&self) -> bool {
        self.area.lines()[0].strip_prefix('!').is_some_and(|rest| !rest.trim().is_empty() && !rest.starts_with('['))
    }

    /// The text, if it is a single line.
    pub fn line(&self) -> Option<&str> {
        if let [line] = self.area.lines() { Some(line) } else { None }
    }

    /// What is before the cursor, back to a space or to a `@"` that is still open.
    pub fn word(&self) -> String {
        let cursor = self.area.cursor();
        let before: String = self.area.lines()[cursor.0].chars().take(cursor.1).collect();
        let quoted = before.rfind("@\"").filter(|at| !before[at + 2..].contains('"'));
        quoted.map_or_else(|| before.rsplit(char::is_whitespace).next().unwrap_or_default(), |at| &before[at..]).into()
    }

    pub fn replace_word(&mut self, new: &str) {
        self.word().chars().for_each(|_| _ = self.area.delete_char());
        self.insert(new);
    }

    /// Ctrl+Y brings the text back.
    pub fn take(&mut self) -> String {
        let (text, shown) = (self.text(), self.shown());
        let folds = if self.has_folds() { std::mem::take(&mut self.folds) } else { Folds::default() };
        *self = Self { folds, version: self.version + 1, ..Self::default() };
        self.area.set_yank_text(shown);
        text
    }

    /// It can be undone.
    pub fn replace(&mut self, text: &str) {
        self.area.select_all();
        self.insert(text);
    }

    pub fn insert(&mut self, pasted: &str) {
        self.change(false, |area| area.insert_str(text::plain(pasted)));
    }

    pub fn insert_folded(&mut self, pasted: &str) {
        let shown = self.folds.fold(text::plain(pasted));
        self.insert(&shown);
    }

    /// A character that came in a burst counts as typed.
    pub fn type_in(&mut self, c: char) {
        self.change(true, |area| area.insert_str(text::plain(c.encode_utf8(&mut [0; 4]))));
    }

    pub fn key(&mut self, key: KeyEvent) {
        // The library binds Ctrl+U to undo.
        let kills_line = super::actions::is_key(key, "Ctrl+U");
        let is_any = |keys: &[&str]| keys.iter().any(|name| super::actions::is_key(key, name));
        let is_backwards = kills_line || is_any(&["Ctrl+W", "Alt+Backspace"]);
        let before = (is_backwards || is_any(&["Ctrl+K", "Alt+d"])).then(|| self.shown());
        let killed = if self.last_kill == Some(self.version) { self.area.yank_text() } else { String::new() };
        self.change(true, |area| if kills_line { area.delete_line_by_head() } else { area.input(key) });
        // Kills in a row come back as one, line breaks included.
        if let Some(before) = before {
            let (cursor, size) =
                (self.area.cursor(), before.chars().count().saturating_sub(self.shown().chars().count()));
            let at =
                self.area.lines()[..cursor.0].iter().map(|line| line.chars().count() + 1).sum::<usize>() + cursor.1;
            let gone: String = before.chars().skip(at).take(size).collect();
            if size > 0 {
                self.area.set_yank_text(if is_backwards { gone + &killed } else { killed + &gone });
                self.last_kill = Some(self.version);
            }
        }
    }

    fn change(&mut self, typed: bool, change: impl FnOnce(&mut TextArea<'static>) -> bool) {
        let before = self.has_folds().then(|| self.shown());
        self.version += u64::from(change(&mut self.area));
        self.typed = typed;
        if let Some((mended, cursor)) = before.and_then(|before| self.folds.mend(&before, &self.shown())) {
            self.area.undo();
            self.area.select_all();
            self.area.insert_str(&mended);
            mended[cursor..].chars().for_each(|_| self.area.move_cursor(CursorMove::Back));
        }
    }

    /// Takes back typing a word at a time.
    pub fn undo(&mut self, is_redo: bool) {
        let size = |area: &TextArea<'_>| area.lines().iter().map(|line| line.chars().count() + 1).sum::<usize>();
        let was_empty = self.is_empty();
        loop {
            let before = size(&self.area);
            let has_stepped = if is_redo { self.area.redo() } else { self.area.undo() };
            // Replacing all is two steps, with nothing between them.
            let is_half_way = self.area.is_empty() && before > 2;
            if !has_stepped || !(is_half_way || (before.abs_diff(size(&self.area)) == 1 && !self.word().is_empty())) {
                break;
            }
        }
        // What was cleared or sent has no steps left.
        if !is_redo && was_empty && self.is_empty() {
            self.area.paste();
        }
        self.version += 1;
    }

    /// Returns whether there was a row to go to.
    pub fn move_line(&mut self, is_down: bool) -> bool {
        let before = self.area.cursor();
        self.area.move_cursor(if is_down { CursorMove::Down } else { CursorMove::Up });
        self.area.cursor() != before
    }

    /// Turns a backslash before the cursor into a line break, for terminals with no other way to type one.
    pub fn continue_line(&mut self) -> bool {
        let cursor = self.area.cursor();
        let continues = self.typed
            && cursor.1.checked_sub(1).and_then(|at| self.area.lines()[cursor.0].chars().nth(at)) == Some('\\');
        if continues {
            self.area.delete_char();
            self.area.insert_newline();
        }
        continues
    }

    pub fn height(&self, width: u16, limit: u16) -> u16 {
        let (width, limit) = (usize::from(width), usize::from(limit.max(1)));
        // The cursor needs a cell after the text.
        let rows = |line: &String| {
            Para::styled(line.chars().take(width * limit).chain(['_']).collect::<String>(), theme::PLAIN)
                .wrap(width)
                .len()
        };
        self.area.lines().iter().take(limit).map(rows).sum::<usize>().min(limit) as u16
    }

    pub fn draw(&mut self, prompt: &'static str, focused: bool, area: Rect, frame: &mut Frame<'_>) {
        let [mark, field] =
            Layout::horizontal([Constraint::Length(wrap::cells(prompt) as u16), Constraint::Fill(1)]).areas(area);
        frame.render_widget(Span::styled(prompt, if focused { theme::ACCENT.bold() } else { theme::FAINT }), mark);
        if field.is_empty() {
            return;
        }
        frame.render_widget(&self.area, field);
        if focused {
            let (cursor, (top, left)) = (self.area.screen_cursor(), self.area.scroll_offset());
            let within = |at: usize, scrolled: u16, size: u16| {
                at.saturating_sub(scrolled.into()).min(usize::from(size - 1)) as u16
            };
            frame.set_cursor_position((
                field.x + within(cursor.col, left, field.width),
                field.y + within(cursor.row, top, field.height),
            ));
        }
    }
}
