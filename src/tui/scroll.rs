//! A view that is anchored to its content, so that new output moves nothing and only what shows is laid out.

use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

pub type Rows = Rc<[Line<'static>]>;

/// A list of items, each of which is some rows high at a given width.
pub trait Content {
    fn count(&self) -> usize;
    fn rows(&mut self, item: usize, width: usize) -> Rows;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Rows(isize),
    Pages(isize),
    Start,
    End,
    /// With a little of what comes before it.
    To(Position),
    /// As `To`, unless it is in view.
    Reveal(Position),
}

/// An item, and a row in it.
pub type Position = (usize, usize);

#[derive(Default)]
pub struct Scroll {
    /// None follows the end.
    top: Option<Position>,
    /// Applied when next drawn, which is when the size is known.
    moves: Vec<Move>,
    pub drawn_top: Position,
    /// Where it was last drawn, and the item in each row there.
    area: Rect,
    pub drawn: Vec<usize>,
}

/// Whether there is more than was drawn.
#[derive(Clone, Copy, Default)]
pub struct Hidden {
    pub above: bool,
    pub below: bool,
}

impl Scroll {
    pub fn at_start() -> Self {
        Self { top: Some((0, 0)), ..Self::default() }
    }

    pub fn follows(&self) -> bool {
        self.top.is_none()
    }

    /// Stops following the end. Returns whether it did follow.
    pub fn hold(&mut self) -> bool {
        self.top.replace(self.drawn_top).is_none()
    }

    pub fn item_at(&self, place: ratatui::layout::Position) -> Option<usize> {
        self.drawn.get(usize::from(place.y.checked_sub(self.area.y)?)).copied()
    }

    pub fn push(&mut self, movement: Move) {
        self.moves.push(movement);
    }

    pub fn draw(&mut self, content: &mut impl Content, area: Rect, buffer: &mut Buffer) -> Hidden {
        if area.is_empty() {
            return Hidden { above: false, below: true };
        }
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let old_width = usize::from(std::mem::replace(&mut self.area, area).width);
        if old_width != width && old_width > 0 {
            self.top = self.top.map(|top| rewrap(content, old_width, width, top));
        }
        let last_top = back(content, width, (content.count(), 0), height);
        for movement in std::mem::take(&mut self.moves) {
            let from = self.top.map_or(last_top, |top| top.min(last_top));
            let by = |content: &mut _, rows: isize| {
                if rows < 0 {
                    back(content, width, from, rows.unsigned_abs())
                } else {
                    forward(content, width, from, rows.unsigned_abs())
                }
            };
            let to = match movement {
                Move::Rows(rows) => by(content, rows),
                Move::Pages(pages) => by(content, pages * height.saturating_sub(1).max(1).cast_signed()),
                Move::Start => (0, 0),
                Move::End => last_top,
                // Streamed items can be gone by now.
                Move::To((item, _)) | Move::Reveal((item, _)) if item >= content.count() => last_top,
                Move::Reveal(place) if from <= place && place < forward(content, width, from, height) => continue,
                Move::To(place) | Move::Reveal(place) => back(content, width, place, height / 4),
            };
            self.top = (to < last_top).then_some(to);
        }
        let top = self.top.map_or(last_top, |top| settle(content, width, top).min(last_top));
        self.drawn_top = top;
        self.drawn.clear();
        let (mut y, mut skip) = (area.y, top.1);
        for item in top.0..content.count() {
            for row in
                content.rows(item, width).iter().skip(std::mem::take(&mut skip)).take(usize::from(area.bottom() - y))
            {
                if row.style != Style::new() {
                    buffer.set_style(Rect { y, height: 1, ..area }, row.style);
                }
                buffer.set_line(area.x, y, row, area.width);
                self.drawn.push(item);
                y += 1;
            }
            if y == area.bottom() {
                break;
            }
        }
        Hidden { above: top > (0, 0), below: top < last_top }
    }
}

/// The height of all the content, counted no further than `limit`.
pub fn height(content: &mut impl Content, width: usize, limit: u16) -> u16 {
    let mut rows = 0;
    for item in 0..content.count() {
        rows += content.rows(item, width).len();
        if rows >= limit.into() {
            break;
        }
    }
    u16::try_from(rows).map_or(limit, |rows| rows.min(limit))
}

/// The row that has, at the new width, the letter with which the old row began.
fn rewrap(content: &mut impl Content, old: usize, new: usize, (item, row): Position) -> Position {
    if row == 0 || item >= content.count() {
        return (item, row);
    }
    let letters =
        |row: &Line<'_>| row.spans.iter().flat_map(|span| span.content.chars()).filter(|c| c.is_alphanumeric()).count();
    let mut before: usize = content.rows(item, old).iter().take(row).map(letters).sum();
    let has_it = |row: &Line<'_>| before.checked_sub(letters(row)).map(|rest| before = rest).is_none();
    (item, content.rows(item, new).iter().position(has_it).unwrap_or(row))
}

/// A wider window can leave an item with fewer rows than the anchor's.
fn settle(content: &mut impl Content, width: usize, (item, row): Position) -> Position {
    if item < content.count() { (item, row.min(content.rows(item, width).len().saturating_sub(1))) } else { (item, 0) }
}

fn back(content: &mut impl Content, width: usize, (mut item, mut row): Position, mut by: usize) -> Position {
    while by > row && item > 0 {
        by -= row;
        item -= 1;
        row = content.rows(item, width).len();
    }
    (item, row.saturating_sub(by))
}

fn forward(content: &mut impl Content, width: usize, (mut item, row): Position, by: usize) -> Position {
    let mut row = row + by;
    while item < content.count()
        && let Some(further) = row.checked_sub(content.rows(item, width).len())
    {
        (item, row) = (item + 1, further);
    }
    (item, row)
}
