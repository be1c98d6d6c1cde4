//! The line diff between two versions of a file.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use crate::protocol::{Change, Diff, DiffLine, Extent};

const CONTEXT_LINES: usize = 3;
/// A diff is recorded and laid out whole, at many times the size of its lines.
const MAX_BYTES: usize = 2 << 20;
/// A longer stretch counts as replaced whole.
const MAX_COMPARED_LINES: usize = 1_000_000;
/// Of a shortened line, before its first difference.
const LEAD_BYTES: usize = 100;

/// How much of a diff is kept.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub lines: usize,
    pub line_bytes: usize,
}

impl Room {
    pub const MOST: Self = Self { lines: 20_000, line_bytes: MAX_BYTES / 8 };
}

/// Past it, a diff is still right but no longer the shortest.
pub fn deadline() -> Option<Instant> {
    Some(Instant::now() + Duration::from_secs(1))
}

pub fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    text.split_inclusive(|byte| *byte == b'\n')
}

pub fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.chunks_exact(256).zip(b.chunks_exact(256)).take_while(|(a, b)| a == b).count() * 256;
    blocks + a[blocks..].iter().zip(&b[blocks..]).take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.rchunks_exact(256).zip(b.rchunks_exact(256)).take_while(|(a, b)| a == b).count() * 256;
    blocks + a.iter().rev().skip(blocks).zip(b.iter().rev().skip(blocks)).take_while(|(a, b)| a == b).count()
}

/// Gives `diff` its lines. Past the room, its `whole` says what is left out.
pub fn fill(diff: &mut Diff, old: &[u8], new: &[u8], room: Room) {
    // Only the changed stretch and its context are split into lines, so a small edit to a huge file is quick.
    let prefix = common_prefix(old, new);
    let suffix = common_suffix(&old[prefix..], &new[prefix..]);
    let start = memchr::memrchr_iter(b'\n', &old[..prefix]).nth(CONTEXT_LINES).map_or(0, |at| at + 1);
    let unused =
        memchr::memchr_iter(b'\n', &old[old.len() - suffix..]).nth(CONTEXT_LINES).map_or(0, |at| suffix - at - 1);
    let first_number = memchr::memchr_iter(b'\n', &old[..start]).count() + 1;
    let (old, new) = (&old[start..old.len() - unused], &new[start..new.len() - unused]);

    let mut kept = Kept { room, bytes: MAX_BYTES, first_number, ..Kept::default() };
    if [old, new].iter().any(|side| memchr::memchr_iter(b'\n', side).count() > MAX_COMPARED_LINES) {
        kept.replace((lines(old), 0), (lines(new), 0));
        diff.hunks.push(std::mem::take(&mut kept.hunk));
    } else {
        let (old, new): (Vec<_>, Vec<_>) = (lines(old).collect(), lines(new).collect());
        let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline());
        for ops in similar::group_diff_ops(ops, CONTEXT_LINES) {
            for (tag, from, to) in ops.iter().map(DiffOp::as_tag_tuple) {
                let (removed, added) = (old[from.clone()].iter().copied(), new[to.clone()].iter().copied());
                match tag {
                    DiffTag::Equal => kept.take(Change::Kept, added, to.start, std::iter::empty()),
                    _ => kept.replace((removed, from.start), (added, to.start)),
                }
                kept.is_full = kept.whole.left_out > 0;
            }
            diff.hunks.extend(Some(std::mem::take(&mut kept.hunk)).filter(|hunk| !hunk.is_empty()));
        }
    }
    if kept.whole.left_out > 0 || kept.whole.has_shortened {
        diff.whole = Some(Extent { hash: kept.hasher.finalize().into(), ..kept.whole }.into());
    }
}

/// The lines that fit, and a measure of all.
#[derive(Default)]
struct Kept {
    /// What is left of it, as of `bytes`.
    room: Room,
    bytes: usize,
    first_number: usize,
    hunk: Vec<DiffLine>,
    is_full: bool,
    whole: Extent,
    hasher: blake3::Hasher,
}

impl Kept {
    /// Each side with the index of its first line.
    fn replace<'a, L: Iterator<Item = &'a [u8]> + Clone>(&mut self, (old, from): (L, usize), (new, to): (L, usize)) {
        // Removed lines leave up to half of the room to those that replace them.
        let lines = new.clone().take(self.room.lines / 2).count();
        let bytes = new.clone().take(lines).map(<[u8]>::len).sum::<usize>().min(self.bytes / 2);
        (self.room.lines, self.bytes) = (self.room.lines - lines, self.bytes - bytes);
        self.take(Change::Removed, old.clone(), from, new.clone());
        (self.room.lines, self.bytes) = (self.room.lines + lines, self.bytes + bytes);
        self.take(Change::Added, new, to, old);
    }

    /// `others` are the lines on the other side of the change.
    fn take<'a>(
        &mut self,
        change: Change,
        lines: impl Iterator<Item = &'a [u8]>,
        start: usize,
        mut others: impl Iterator<Item = &'a [u8]>,
    ) {
        for (line, number) in lines.zip(self.first_number + start..) {
            let is_left_out = self.is_full || self.room.lines == 0 || self.bytes == 0;
            if change != Change::Kept {
                *if change == Change::Added { &mut self.whole.added } else { &mut self.whole.removed } += 1;
                if is_left_out || line.len() > self.room.line_bytes {
                    self.hasher.update(&[change as u8]).update(line);
                }
            }
            if is_left_out {
                self.whole.left_out += 1;
                continue;
            }
            let text = self.text(line, others.next().unwrap_or_default());
            (self.room.lines, self.bytes) = (self.room.lines - 1, self.bytes.saturating_sub(text.len()));
            self.hunk.push(DiffLine { change, number, text });
        }
    }

    /// Of a long line, the part where it starts to differ from the other.
    fn text(&mut self, line: &[u8], other: &[u8]) -> String {
        let most = self.room.line_bytes;
        if line.len() <= most {
            return String::from_utf8_lossy(line).into_owned();
        }
        self.whole.has_shortened = true;
        let from = common_prefix(line, other).saturating_sub(LEAD_BYTES.min(most / 2));
        let part = String::from_utf8_lossy(&line[from..line.len().min(from + most)]);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        format!("{}{}{}\n", mark(from > 0), part.trim_matches(['\u{fffd}', '\r', '\n']), mark(from + most < line.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_that_is_cut_still_counts_and_compares_all_of_the_change() {
        let of = |new: &str| {
            let mut diff = Diff::default();
            fill(&mut diff, b"a\nb\n", new.as_bytes(), Room { lines: 3, line_bytes: 5 });
            diff
        };
        let cut = of("1\n2\n3\n");
        assert_eq!((&*cut.summary(), &*cut.caption(), cut.hunks[0].len()), ("+3 −2", "3 of 5 lines", 3));
        assert_eq!(cut.hunks[0][2], DiffLine { change: Change::Added, number: 1, text: "1\n".into() });
        assert!(cut.same_changes(&of("1\n2\n3\n")) && !cut.same_changes(&of("1\n2\n4\n")));
        assert!(!of("a\nlonger 1\n").same_changes(&of("a\nlonger 2\n")));
        assert_eq!((&*of("a\nlonger\n").caption(), of("a\nc\n").whole), ("long lines shortened", None));
    }

    #[test]
    fn a_shortened_line_shows_where_it_differs() {
        let (mut diff, line) = (Diff::default(), |call| format!("{0}{call}{0}\n", "é".repeat(100)));
        fill(&mut diff, line("safe()").as_bytes(), line("evil()").as_bytes(), Room { lines: 9, line_bytes: 18 });
        assert_eq!([&diff.hunks[0][0].text, &diff.hunks[0][1].text], ["…éééésafe()é…\n", "…ééééevil()é…\n"]);
    }
}
