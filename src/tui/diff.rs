//! A diff as rows, with line numbers, syntax colours and the changed words marked. The sign says what the colour says.

use std::ops::Range;

use ratatui::text::Span;
use similar::{Algorithm, DiffTag};
use unicode_segmentation::UnicodeSegmentation;

use super::highlight::Highlighter;
use super::theme;
use super::wrap::{Para, Sides};
use crate::protocol::{Call, Change, Changes, Diff, DiffLine};
use crate::text;

/// Past these, colours and pairs are not worth a late frame.
const MAX_COLOURED: usize = 300;
const MAX_PAIRED: usize = 60;
const MAX_WORDED_BYTES: usize = 1000;

/// The parts of each line that the other lacks. None if they have little in common.
fn changed_words(old: &str, new: &str) -> Option<[Vec<Range<usize>>; 2]> {
    (old.len().max(new.len()) <= MAX_WORDED_BYTES).then_some(())?;
    // Unicode's words go on through `.` and `:`, as in `Date::naive`.
    let words = [old, new]
        .map(|line| line.split_word_bounds().flat_map(|word| word.split_inclusive(['.', ':'])).collect::<Vec<_>>());
    let offset = |side: usize, at: usize| words[side][..at].iter().map(|word| word.len()).sum::<usize>();
    let mut changed = [Vec::new(), Vec::new()];
    for op in similar::capture_diff_slices(Algorithm::Myers, &words[0], &words[1])
        .iter()
        .filter(|op| op.tag() != DiffTag::Equal)
    {
        for (side, range) in [op.old_range(), op.new_range()].into_iter().enumerate() {
            changed[side].push(offset(side, range.start)..offset(side, range.end));
        }
    }
    let bytes: usize = changed.iter().flatten().map(Range::len).sum();
    (bytes * 10 <= (old.trim().len() + new.trim().len()) * 7).then_some(changed)
}

struct Drawing<'a> {
    digits: usize,
    /// CRLF is worth a mark only where a line may differ in nothing else.
    all_crlf: bool,
    /// How far the old file's numbers are ahead of the new one's.
    shift: isize,
    coloured: std::vec::IntoIter<Vec<Span<'static>>>,
    diff: &'a Diff,
}

fn content(line: &DiffLine) -> String {
    text::reveal(line.text.strip_suffix("\r\n").or(line.text.strip_suffix('\n')).unwrap_or(&line.text))
}

impl Drawing<'_> {
    fn body(&mut self, line: &DiffLine) -> Para {
        let coloured = if line.change == Change::Removed { None } else { self.coloured.next() };
        let mut para = match (line.change, coloured.filter(|spans| spans.iter().any(|span| span.style != theme::PLAIN)))
        {
            (Change::Removed, _) => Para::styled(content(line), theme::BAD),
            (_, Some(spans)) => Para::new(spans),
            (change, None) => {
                Para::styled(content(line), if change == Change::Added { theme::GOOD } else { theme::PLAIN })
            }
        };
        para.style = match line.change {
            Change::Kept => theme::FAINT,
            Change::Removed => theme::PLAIN.bg(theme::REMOVED_TINT),
            Change::Added => theme::PLAIN.bg(theme::ADDED_TINT),
        };
        para
    }

    fn numbered(&self, mut para: Para, line: &DiffLine, number: usize) -> Para {
        let (sign, style) = match line.change {
            Change::Kept => ("  ", theme::PLAIN),
            Change::Removed => ("- ", theme::BAD.bold()),
            Change::Added => ("+ ", theme::GOOD.bold()),
        };
        let ending = match (line.text.ends_with("\r\n") && !self.all_crlf, line.text.ends_with('\n')) {
            (true, _) => " CRLF",
            (_, true) => "",
            _ => " (no line end)",
        };
        para.spans.push(Span::styled(ending, theme::FAINT));
        para.led_by(Span::styled(format!("{number:>0$} ", self.digits), style.not_bold()))
            .led_by(Span::styled(sign, style))
    }

    /// A kept line, or a run of removed and added ones.
    fn group(&mut self, lines: &[DiffLine]) -> Vec<Para> {
        let mut sides = [Vec::new(), Vec::new()];
        lines.iter().for_each(|line| sides[usize::from(line.change != Change::Removed)].push((self.body(line), line)));
        let [old, new] = &mut sides;
        for ((old, _), (new, _)) in old.iter_mut().zip(new.iter_mut()).take(MAX_PAIRED) {
            if let Some([removed, added]) = changed_words(&old.text(), &new.text()) {
                old.restyle(removed.into_iter(), |_| theme::BAD.reversed());
                new.restyle(added.into_iter(), |_| theme::GOOD.reversed());
            }
        }
        let is_same = lines[0].change == Change::Kept;
        let kept = new
            .first()
            .filter(|_| is_same)
            .map(|(para, line)| self.numbered(para.clone(), line, line.number.saturating_add_signed(self.shift)));
        let [mut old, new] = sides.map(|side| {
            side.into_iter().map(|(para, line)| self.numbered(para, line, line.number)).collect::<Vec<_>>()
        });
        old.extend(kept);
        self.shift += old.len().cast_signed() - new.len().cast_signed();
        let pair = |old, new| Para { sides: Some(Sides { old, new, is_same }.into()), ..Para::default() };
        match lines.len() {
            _ if self.diff.creates || self.diff.about.starts_with("deleted") => [old, new].concat(),
            count if count <= 2 * MAX_PAIRED => vec![pair(old, new)],
            _ => old
                .into_iter()
                .map(|old| pair(vec![old], Vec::new()))
                .chain(new.into_iter().map(|new| pair(Vec::new(), vec![new])))
                .collect(),
        }
    }
}

pub fn paras(diff: &Diff) -> Vec<Para> {
    let lines = || diff.hunks.iter().flatten();
    let digits = lines().map(|line| line.number).max().unwrap_or(0).to_string().len();
    let all_crlf = lines().all(|line| line.text.ends_with("\r\n") || !line.text.ends_with('\n'));
    let mut drawing = Drawing { digits, all_crlf, shift: 0, coloured: Vec::new().into_iter(), diff };
    let (language, mut room, mut paras) =
        (diff.path.rsplit(['/', '.']).next().unwrap_or_default(), MAX_COLOURED, Vec::new());
    for hunk in &diff.hunks {
        paras.extend((!paras.is_empty()).then(|| Para::styled(format!("{:>digits$}", "⋮"), theme::FAINT)));
        let code: Vec<_> = hunk
            .iter()
            .filter(|line| line.change != Change::Removed)
            .take(room)
            .map(|line| content(line) + "\n")
            .collect();
        room -= code.len();
        drawing.coloured =
            if code.is_empty() { Vec::new() } else { Highlighter::default().lines(language, &code.concat()) }
                .into_iter();
        let is_one_run = |a: &DiffLine, b: &DiffLine| a.change != Change::Kept && b.change != Change::Kept;
        paras.extend(hunk.chunk_by(is_one_run).flat_map(|lines| drawing.group(lines)));
    }
    paras
}

pub fn heading(diff: &Diff) -> Para {
    let lines = if diff.hunks.is_empty() { String::new() } else { format!("  {}", diff.summary()) };
    let about = Span::styled(format!("  {}{lines}", text::one_line(&diff.caption(), 500)), theme::FAINT);
    Para::new(vec![Span::styled(text::one_line(&diff.path, 4096), theme::BOLD), about])
}

/// Where the diff is not whole, the call's input is.
pub fn cut(diff: &Diff, call: &Call) -> Vec<Para> {
    let Some(notice) = diff.cut_notice() else { return Vec::new() };
    let notice = Para::styled(text::flat(&notice), theme::ATTENTION).led_by(Span::styled("! ", theme::ATTENTION));
    [notice].into_iter().chain(super::log::input(call)).collect()
}

pub fn gaps(gaps: &[String]) -> impl Iterator<Item = Para> {
    let para =
        |gap: &String| Para::styled(format!("Not covered by undo: {}", text::one_line(gap, 500)), theme::ATTENTION);
    gaps.iter().map(move |gap| para(gap).led_by(Span::styled("! ", theme::ATTENTION)))
}

/// The files that a call changed, as far as its record has them.
pub fn files(changes: &Changes) -> Vec<Para> {
    let files = changes.files.iter().flat_map(|file| std::iter::once(heading(file)).chain(paras(file)));
    let more = match changes.count - changes.files.len().min(changes.count) {
        _ if changes.is_whole => None,
        0 => Some("d in the tool log shows each in full.".into()),
        more => Some(format!("And {}. d in the tool log shows all.", text::count(more, "more file"))),
    };
    files.chain(more.map(|more: String| Para::styled(more, theme::FAINT))).collect()
}
