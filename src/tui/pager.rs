//! One call on the whole screen, however large its output, with search.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use regex::{Regex, RegexBuilder};

use super::calls::{Calls, Row, State};
use super::composer::Composer;
use super::document::{Document, Look};
use super::scroll::{Content, Move, Position, Rows, Scroll};
use super::{log, theme, wrap};
use crate::protocol::PastCall;
use crate::text;

/// A search runs this long between frames, so that keys are heard all through a large output.
const SLICE: Duration = Duration::from_millis(15);

pub enum Subject {
    /// By its place in the log.
    Live(usize),
    Past(Arc<PastCall>, Box<Row>),
}

impl Subject {
    pub fn past(past: &Arc<PastCall>) -> Self {
        Self::Past(past.clone(), Row::past(past).into())
    }

    pub fn row<'a>(&'a self, calls: &'a Calls) -> &'a Row {
        match self {
            Self::Live(at) => &calls[*at],
            Self::Past(_, row) => row,
        }
    }
}

pub struct Pager {
    pub subject: Subject,
    pub scroll: Scroll,
    /// The pattern that is being typed.
    pub typing: Option<Box<Composer>>,
    version: Option<u64>,
    document: Document,
    look: Look,
    /// How many cells of each line are off to the left.
    shift: usize,
    /// The row of the match that was last gone to.
    current: Option<Position>,
    seek: Option<Seek>,
    remark: &'static str,
}

struct Seek {
    forward: bool,
    /// The next item to look at, and how many have been.
    item: Option<usize>,
    seen: usize,
}

/// Ignores case unless the text has a capital letter. With `is_regex` the text is taken as it is.
pub fn pattern(text: &str, is_regex: bool) -> String {
    let has_capital =
        text.chars().scan(' ', |last, c| Some(std::mem::replace(last, c) != '\\' && c.is_uppercase())).any(|it| it);
    let pattern = if is_regex { text.into() } else { regex::escape(text) };
    if has_capital || text.is_empty() { pattern } else { format!("(?i){pattern}") }
}

pub fn compile(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build().ok().filter(|_| !pattern.is_empty())
}

/// The cell at which the row's first match starts.
fn marked_at(row: &Line<'_>) -> Option<usize> {
    Some(wrap::width(&row.spans[..row.spans.iter().position(|span| span.style == theme::MATCH)?]))
}

impl Pager {
    /// With a pattern it starts at the first match.
    pub fn new(subject: Subject, pattern: &str, calls: &Calls) -> Self {
        let is_running = matches!(subject.row(calls).state, State::Running { .. });
        let look = Look { marks: compile(pattern), unwrapped: false };
        Self {
            subject,
            scroll: if is_running { Scroll::default() } else { Scroll::at_start() },
            typing: None,
            version: None,
            document: Document::default(),
            seek: look.marks.as_ref().map(|_| Seek { forward: true, item: None, seen: 0 }),
            look,
            shift: 0,
            current: None,
            remark: "",
        }
    }

    pub fn is_seeking(&self) -> bool {
        self.seek.is_some()
    }

    /// Ends the typing or the search. Returns whether there was one.
    pub fn back(&mut self) -> bool {
        self.typing.take().is_some() | self.seek.take().is_some()
    }

    /// What is typed is found as text, and also as a regular expression if it is one.
    pub fn submit(&mut self) {
        let Some(typed) = self.typing.take().map(|field| field.text()) else { return };
        if !typed.is_empty() {
            let literal = pattern(&typed, false);
            let as_regex =
                compile(&pattern(&typed, true)).filter(|regex| !regex.is_match("") && !typed.starts_with('['));
            self.look.marks =
                as_regex.and_then(|regex| compile(&format!("(?:{literal})|(?:{regex})"))).or_else(|| compile(&literal));
            self.document.set_look(self.look.clone());
            self.current = None;
        }
        self.next_match(true);
    }

    pub fn next_match(&mut self, forward: bool) {
        self.remark = if self.look.marks.is_some() { "" } else { "Press / to search." };
        self.seek = self.look.marks.as_ref().map(|_| Seek { forward, item: None, seen: 0 });
    }

    pub fn move_by(&mut self, movement: Move) {
        self.scroll.push(movement);
        (self.current, self.seek, self.remark) = (None, None, "");
    }

    pub fn toggle_wrap(&mut self) {
        self.look.unwrapped ^= true;
        self.document.set_look(self.look.clone());
        (self.shift, self.current) = (0, None);
    }

    pub fn shift_by(&mut self, cells: isize) {
        self.remark = if self.look.unwrapped { "" } else { "Press w to stop wrapping first." };
        self.shift = if self.look.unwrapped { self.shift.saturating_add_signed(cells) } else { 0 };
    }

    /// Looks on from the last match, or from the top of the view, and goes round at the end.
    fn go_on_seeking(&mut self, width: usize) {
        let Some(mut seek) = self.seek.take() else { return };
        let (count, began, origin) =
            (self.document.count(), Instant::now(), self.current.unwrap_or(self.scroll.drawn_top));
        while seek.seen <= count && began.elapsed() < SLICE {
            let item = seek.item.unwrap_or(origin.0) % count;
            if self.document.has_mark(item) {
                let is_ahead = |row: usize| match seek.forward {
                    _ if seek.seen > 0 => true,
                    true => row > origin.1 || (row == origin.1 && self.current.is_none()),
                    false => row < origin.1,
                };
                let rows = self.document.rows(item, width);
                let mut marked = rows
                    .iter()
                    .enumerate()
                    .filter(|(row, _)| is_ahead(*row))
                    .filter_map(|(row, line)| Some((row, marked_at(line)?)));
                if let Some((row, cell)) = if seek.forward { marked.next() } else { marked.next_back() } {
                    let went_round = seek.seen > 0 && if seek.forward { item <= origin.0 } else { item >= origin.0 };
                    self.remark = if went_round { "The search went round." } else { "" };
                    if self.look.unwrapped && !(self.shift..self.shift + width * 3 / 4).contains(&cell) {
                        self.shift = cell.saturating_sub(width / 2);
                    }
                    self.current = Some((item, row));
                    return self.scroll.push(Move::To((item, row)));
                }
            }
            (seek.item, seek.seen) = (Some(if seek.forward { item + 1 } else { item + count - 1 }), seek.seen + 1);
        }
        if seek.seen > count {
            self.remark = "No match.";
        } else {
            self.seek = Some(seek);
        }
    }

    pub fn draw(&mut self, calls: &Calls, area: Rect, frame: &mut Frame<'_>) {
        let row = self.subject.row(calls);
        if self.version.replace(row.version) != Some(row.version) {
            let past = if let Subject::Past(past, _) = &self.subject { Some(&**past) } else { None };
            self.document = log::describe(row, log::particulars(row, past));
            self.document.set_look(self.look.clone());
        }
        let is_running = matches!(row.state, State::Running { .. });
        let [title, body, bottom] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(area);
        let mut heading = row.line(usize::from(title.width).saturating_sub(1), true);
        heading.spans.insert(0, Span::raw(" "));
        heading.style(theme::PLAIN.underlined()).render(title, frame.buffer_mut());

        // No borders, so that the terminal's own selection copies only the text.
        let [_, body] = Layout::horizontal([Constraint::Length(1), Constraint::Fill(1)]).areas(body);
        self.go_on_seeking(body.width.into());
        let mut shifted = Shifted { document: &mut self.document, shift: self.shift, current: self.current };
        let hidden = self.scroll.draw(&mut shifted, body, frame.buffer_mut());

        let percent = |item: usize| item * 100 / self.document.count().max(1);
        let place = match (&self.seek, hidden.above, hidden.below) {
            (Some(seek), ..) => format!("searching, {}%", percent(seek.seen)),
            (_, _, false) if is_running && self.scroll.follows() => "following".into(),
            (_, false, false) => "all".into(),
            (_, false, _) => "start".into(),
            (_, _, false) => "end".into(),
            _ => format!("{}%", percent(self.scroll.drawn_top.0)),
        };
        let size = Some(self.document.body.size()).filter(|size| *size > 0).map(text::size);
        let facts: Vec<_> =
            [Some(place), size, self.look.unwrapped.then(|| "not wrapped".into())].into_iter().flatten().collect();
        match &mut self.typing {
            Some(field) => field.draw(" /", true, bottom, frame),
            None => {
                let line = vec![
                    Span::styled(format!(" {}  ", facts.join(" · ")), theme::FAINT),
                    Span::styled(self.remark, theme::ATTENTION),
                ];
                Line::from(line).render(bottom, frame.buffer_mut());
            }
        }
    }
}

struct Shifted<'a> {
    document: &'a mut Document,
    shift: usize,
    current: Option<Position>,
}

impl Content for Shifted<'_> {
    fn count(&self) -> usize {
        self.document.count()
    }

    fn rows(&mut self, item: usize, width: usize) -> Rows {
        let rows = self.document.rows(item, width);
        if self.shift == 0 && self.current.is_none_or(|(current, _)| current != item) {
            return rows;
        }
        let adjust = |(at, row): (usize, &Line<'static>)| {
            let mut row = wrap::skip(row, self.shift);
            let marks =
                row.spans.iter_mut().filter(|span| span.style == theme::MATCH && self.current == Some((item, at)));
            marks.for_each(|span| span.style = theme::CURRENT_MATCH);
            row
        };
        rows.iter().enumerate().map(adjust).collect()
    }
}
