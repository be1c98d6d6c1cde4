//! Fitting styled text to a width, by display cells and whole characters.

use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;

const TAB: &str = "    ";
/// Each side then has some 60 cells for code.
const SIDE_BY_SIDE: usize = 136;

pub type Spans = Vec<Span<'static>>;

/// One line of text before it is wrapped.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Para {
    /// Stands before the first row.
    pub lead: Spans,
    /// Stands before the others, and is as wide as `lead`.
    pub hang: Spans,
    pub spans: Spans,
    /// Of its whole rows.
    pub style: Style,
    /// In a diff, the lines of each side in place of all the above.
    pub sides: Option<Box<Sides>>,
}

/// They stand beside each other where there is room, and else the old above the new.
#[derive(Clone, Debug, PartialEq)]
pub struct Sides {
    pub old: Vec<Para>,
    pub new: Vec<Para>,
    pub is_same: bool,
}

impl Sides {
    fn wrap(&self, full: usize) -> Vec<Line<'static>> {
        if !(SIDE_BY_SIDE..usize::MAX).contains(&full) {
            return self
                .old
                .iter()
                .filter(|_| !self.is_same)
                .chain(&self.new)
                .flat_map(|para| para.wrap(full))
                .collect();
        }
        let (half, mut rows) = ((full - 3) / 2, Vec::new());
        for n in 0..self.old.len().max(self.new.len()) {
            let [old, new] =
                [&self.old, &self.new].map(|side| side.get(n).map(|para| para.wrap(half - 1)).unwrap_or_default());
            let cell = |row: Option<&Line<'static>>| {
                let Line { spans, style, .. } = row.cloned().unwrap_or_default();
                let padding = Span::raw(" ".repeat(half.saturating_sub(width(&spans))));
                spans.into_iter().chain([padding]).map(move |span| Span { style: style.patch(span.style), ..span })
            };
            let row = |at| {
                cell(old.get(at))
                    .chain([Span::styled(" │ ", super::theme::FAINT)])
                    .chain(cell(new.get(at)))
                    .collect::<Line<'_>>()
            };
            rows.extend((0..old.len().max(new.len())).map(row));
        }
        rows
    }
}

pub fn cells(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(grapheme_cells).sum() }
}

fn grapheme_cells(grapheme: &str) -> usize {
    if grapheme.contains(char::is_control) { 0 } else { grapheme.cell_width().into() }
}

pub fn width(spans: &[Span<'_>]) -> usize {
    spans.iter().map(|span| cells(&span.content)).sum()
}

/// At most `limit` cells of `text`, with a mark if that is not all.
pub fn clip(text: &str, limit: usize) -> String {
    if cells(text) <= limit {
        return text.into();
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += grapheme_cells(grapheme);
        used <= limit
    };
    text.graphemes(true).take_while(fits).chain((limit > 0).then_some("…")).collect()
}

/// As `clip`, but keeps the end.
pub fn clip_start(text: &str, limit: usize) -> String {
    let reversed = |text: &str| text.graphemes(true).rev().collect::<String>();
    reversed(&clip(&reversed(text), limit))
}

/// The row without its first `cells` cells.
pub fn skip(row: &Line<'static>, cells: usize) -> Line<'static> {
    let mut left = cells;
    let rest = |span: &Span<'static>| {
        let is_skipped = |grapheme: &&str| {
            let was_left = left > 0;
            left = left.saturating_sub(grapheme_cells(grapheme));
            was_left
        };
        Span::styled(span.content.graphemes(true).skip_while(is_skipped).collect::<String>(), span.style)
    };
    if cells == 0 { row.clone() } else { row.spans.iter().map(rest).collect() }
}

impl Para {
    pub fn new(spans: Spans) -> Self {
        Self { spans, ..Self::default() }
    }

    pub fn styled(text: impl Into<String>, style: Style) -> Self {
        Self::new(vec![Span::styled(text.into(), style)])
    }

    /// One for each line of `text`, the first led by `mark` and all indented as far.
    pub fn marked(mark: &Span<'static>, text: &str, style: Style) -> Vec<Self> {
        let blank = Span::raw(" ".repeat(cells(&mark.content)));
        let para = |(n, line)| Self::styled(line, style).led_by(if n == 0 { mark.clone() } else { blank.clone() });
        text.split('\n').enumerate().map(para).collect()
    }

    #[must_use]
    pub fn led_by(mut self, lead: Span<'static>) -> Self {
        self.hang.push(Span::raw(" ".repeat(cells(&lead.content))));
        self.lead.push(lead);
        self
    }

    pub fn text(&self) -> String {
        let sides =
            self.sides.iter().flat_map(|sides| sides.old.iter().chain(&sides.new)).map(|para| para.text() + "\n");
        self.spans.iter().map(|span| span.content.to_string()).chain(sides).collect()
    }

    pub fn mark(&mut self, marks: &regex::Regex) {
        self.sides
            .iter_mut()
            .flat_map(|sides| sides.old.iter_mut().chain(&mut sides.new))
            .for_each(|para| para.mark(marks));
        self.restyle(marks.find_iter(&self.text()).map(|found| found.range()), |_| super::theme::MATCH);
    }

    /// Gives these parts of `text` another style. They come in order.
    pub fn restyle(&mut self, parts: impl Iterator<Item = std::ops::Range<usize>>, style: impl Fn(Style) -> Style) {
        let mut edges = parts.flat_map(|part| [part.start, part.end]).peekable();
        let (mut at, mut is_inside) = (0, false);
        for span in std::mem::take(&mut self.spans) {
            let mut rest = &*span.content;
            while !rest.is_empty() {
                while edges.next_if(|edge| *edge <= at).is_some() {
                    is_inside ^= true;
                }
                let (piece, after) = rest.split_at(edges.peek().map_or(rest.len(), |edge| rest.len().min(edge - at)));
                self.spans.push(Span::styled(piece.to_owned(), if is_inside { style(span.style) } else { span.style }));
                (at, rest) = (at + piece.len(), after);
            }
        }
    }

    /// Breaks after spaces where it can. No character is dropped, so what is shown is what is there.
    pub fn wrap(&self, full_width: usize) -> Vec<Line<'static>> {
        if let Some(sides) = &self.sides {
            return sides.wrap(full_width);
        }
        let indent = width(&self.lead);
        // An indent that leaves no room would push the text out of sight.
        let indented = indent + 2 <= full_width;
        let room = if indented { full_width - indent } else { full_width.max(2) };
        let spans: Vec<_> = self.spans.iter().map(|span| (span.content.replace('\t', TAB), span.style)).collect();
        let text: String = spans.iter().map(|(text, _)| text.as_str()).collect();

        let (mut ends, mut used, mut last_gap) = (Vec::new(), 0, None);
        if !text.is_ascii() || text.len() > room {
            for (at, grapheme) in text.grapheme_indices(true) {
                let cells = grapheme_cells(grapheme);
                // One space may hang over the edge, where it is as good as shown.
                while used + cells > room && !(grapheme == " " && used == room) {
                    let (end, cells_before) = last_gap.take().unwrap_or((at, used));
                    ends.push(end);
                    used -= cells_before;
                }
                used += cells;
                if (grapheme == " " && used > room / 3) || cells > 1 {
                    last_gap = Some((at + grapheme.len(), used));
                }
            }
        }
        ends.push(text.len());

        let mut pieces = spans.iter().map(|(text, style)| (text.len(), *style));
        let (mut from, mut left, mut style) = (0, 0, Style::new());
        let row = |(n, end): (usize, usize)| {
            let mut row = if !indented {
                Vec::new()
            } else if n == 0 {
                self.lead.clone()
            } else {
                self.hang.clone()
            };
            while from < end {
                if left == 0 {
                    (left, style) = pieces.next().unwrap_or((end - from, style));
                }
                let taken = left.min(end - from);
                row.push(Span::styled(text[from..from + taken].to_owned(), style));
                (from, left) = (from + taken, left - taken);
            }
            Line::from(row).style(self.style)
        };
        ends.into_iter().enumerate().map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn rows_fit_and_lose_nothing(parts in prop::collection::vec("(a|word| |가|👩‍💻|e\u{301}){0,20}", 0..4), room in 2..30_usize) {
            let rows = Para::new(parts.iter().cloned().map(Span::raw).collect()).wrap(room);
            let rows: Vec<_> = rows.iter().map(ToString::to_string).collect();
            prop_assert_eq!(rows.concat(), parts.concat());
            for row in rows {
                prop_assert!(cells(row.trim_end()) <= room && !row.starts_with(['\u{301}', '\u{200d}', '💻']), "{row:?}");
            }
        }
    }
}
