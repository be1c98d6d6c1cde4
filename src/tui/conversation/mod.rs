//! The conversation pane. Each part of a message is an item, laid out when it is seen and then kept a while.

mod items;
mod selection;

use std::sync::Arc;
use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::Widget;
use regex::Regex;

use self::items::Items;
use super::blocks::{self, Joins, Part};
use super::calls::Calls;
use super::highlight::Highlighter;
use super::scroll::{Content, Move, Rows, Scroll};
use super::theme;
use super::wrap::{self, Para};
use crate::protocol::{Block, Ending, Entry, Level, Record, Reply};
use crate::text;

/// Rows weigh many times their source, so after this many layouts those out of view are dropped.
const KEPT_LAYOUTS: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Prompt,
    Text,
    Thinking,
    Notice(Level),
    Call(usize),
}

struct Item {
    kind: Kind,
    source: String,
    joins: Joins,
    /// Whether the person has turned its folding round.
    is_toggled: bool,
    /// The rows, and the width that they are for.
    laid_out: Option<(usize, Rows)>,
}

impl Item {
    fn new(kind: Kind, Part { source, joins }: Part<'_>) -> Self {
        Self { kind, source: source.into(), joins, is_toggled: false, laid_out: None }
    }
}

fn whole(source: &str) -> Part<'_> {
    Part { source: source.into(), joins: Joins::NewBlock }
}

/// A message that can be rewound to.
pub struct Prompt {
    pub record: u64,
    pub time: jiff::Timestamp,
    pub text: String,
    pub first_call: usize,
}

#[derive(Default)]
pub struct Conversation {
    pub scroll: Scroll,
    pub prompts: Vec<Prompt>,
    items: Vec<Item>,
    /// The items from here on are the reply that is streaming.
    settled: usize,
    /// Whether the last item has gained a line or grown large, and so may be several parts by now.
    unsplit: bool,
    highlighter: Highlighter,
    /// How many items were laid out since the last were dropped.
    layouts: usize,
    /// The call that was jumped to.
    marked: Option<usize>,
    /// The first item of the part that is being read.
    selected: Option<usize>,
    /// Whether to bring the selection into view, which needs the width.
    must_reveal: bool,
    pub marks: Option<Regex>,
    pub is_unfolded: bool,
    /// Then End moves the cursor.
    pub has_draft: bool,
}

impl Conversation {
    /// A live conversation and a saved one are both built by this.
    pub fn record(&mut self, record: &Arc<Record>, calls: &mut Calls, now: Instant) {
        match &record.entry {
            Entry::Reply(reply) if !record.is_main() => drop(calls.add_made(record, reply)),
            Entry::Prompt { .. } | Entry::Compact(_) if !record.is_main() => {}
            Entry::Prompt { text } => {
                self.marked = None;
                self.prompts.push(Prompt {
                    record: record.id,
                    time: record.time,
                    text: text::one_line(text, 200),
                    first_call: calls.count(),
                });
                self.settle([(Kind::Prompt, whole(text))]);
            }
            Entry::Notice { level: Level::Info, text } => self.remark(Level::Info, text),
            Entry::Notice { level, text } => self.notice(*level, text),
            Entry::Compact(compaction) => {
                self.remark(Level::Info, &format!("{} /context shows the summary.", compaction.notice()))
            }
            Entry::Restored { deed, text, failed, conflicts, note } => {
                for call in &deed.calls {
                    calls.change(call, |row| {
                        row.set_undo_state(&deed.get_state(call, row.changes(), failed, conflicts))
                    });
                }
                let is_reversible = !deed.is_redo && (deed.goes_on_after.is_some() || !note.is_empty());
                self.remark(
                    Level::Info,
                    &format!("{text}{}", if is_reversible { " /redo takes that back." } else { "" }),
                );
            }
            Entry::Reply(reply) => self.reply(record, reply, calls),
            Entry::Decision(decision) => calls.decide(record, decision, now),
            Entry::Aside { call, intro, .. } => {
                calls.start_aside(call, now);
                let at = calls.position(&call.id).filter(|_| !intro.is_empty());
                calls.change(&call.id, |row| row.is_shared |= at.is_some());
                let shown = at.or(calls.position(&call.id).filter(|at| calls[*at].is_background()));
                shown.into_iter().for_each(|at| self.insert(Item::new(Kind::Call(at), whole(""))));
            }
            Entry::Result(result) if calls.position(&result.call).is_none() => {
                self.settle([(Kind::Call(calls.add_lost(&result.call)), whole(""))])
            }
            _ => {}
        }
        if let Some(result) = record.entry.result() {
            calls.change(&result.call, |row| row.end(record));
            if let Some(todos) =
                calls.get(&result.call).filter(|_| result.ending == Ending::Done).and_then(|row| row.call().todos())
            {
                calls.todos = todos;
            }
        }
    }

    /// A hook has no line here, so the call before it stands for it. For a nested call, the outermost does.
    pub fn show_call(&mut self, call: usize, calls: &Calls) {
        let call = calls.lineage(call).last().unwrap_or(call);
        let own = self.items.iter().rposition(|item| item.kind == Kind::Call(call));
        let item =
            own.or_else(|| self.items.iter().rposition(|item| matches!(item.kind, Kind::Call(own) if own < call)));
        self.scroll.push(Move::Reveal((item.unwrap_or(0), 0)));
        self.marked = Some(call);
    }

    pub fn notice(&mut self, level: Level, text: &str) {
        self.settle([(Kind::Notice(level), whole(text))]);
    }

    pub fn remark(&mut self, level: Level, text: &str) {
        self.insert(Item::new(Kind::Notice(level), whole(text)));
    }

    /// Goes before a reply that is streaming, and leaves that alone.
    fn insert(&mut self, item: Item) {
        self.items.insert(self.settled, item);
        self.items[self.settled..].iter_mut().for_each(|item| item.laid_out = None);
        self.settled += 1;
    }

    fn reply(&mut self, record: &Arc<Record>, reply: &Reply, calls: &mut Calls) {
        let (mut items, mut made) = (Vec::new(), calls.add_made(record, reply));
        for block in &reply.blocks {
            match block {
                Block::Text { text, .. } => {
                    items.extend(blocks::parts(text).into_iter().map(|source| (Kind::Text, source)))
                }
                Block::Thinking { text, .. } => {
                    items.extend(blocks::parts(text).into_iter().map(|source| (Kind::Thinking, source)))
                }
                Block::Call(_) => items.extend(made.next().map(|call| (Kind::Call(call), whole("")))),
                Block::Other { .. } => {}
            }
        }
        self.settle(items);
    }

    /// Puts finished items in place of the streamed ones, and keeps the layout of those that are the same.
    fn settle<'a>(&mut self, items: impl IntoIterator<Item = (Kind, Part<'a>)>) {
        let mut streamed = self.items.split_off(self.settled).into_iter();
        for (kind, part) in
            items.into_iter().filter(|(kind, part)| matches!(kind, Kind::Call(_)) || !part.source.trim().is_empty())
        {
            let same = streamed.next().filter(|item| item.kind == kind && item.source == part.source);
            self.items.push(same.unwrap_or_else(|| Item::new(kind, part)));
        }
        self.selected = self.selected.filter(|selected| *selected < self.items.len());
        (self.settled, self.unsplit) = (self.items.len(), false);
    }

    pub fn discard_streamed(&mut self) {
        self.settle([]);
    }

    pub fn stream(&mut self, piece: &str, thinking: bool) {
        let kind = if thinking { Kind::Thinking } else { Kind::Text };
        if self.items[self.settled..].last().is_none_or(|last| last.kind != kind) {
            if piece.is_empty() {
                return;
            }
            self.split();
            self.items.push(Item::new(kind, whole("")));
        }
        if let Some(last) = self.items.last_mut() {
            last.source += piece;
            last.laid_out = None;
            self.unsplit |= piece.contains('\n') || last.source.len() > blocks::PART_BYTES;
        }
    }

    /// Done once a frame and not once a delta, since it parses the open block again.
    fn split(&mut self) {
        if std::mem::take(&mut self.unsplit)
            && let Some(Item { kind, source, joins, is_toggled, .. }) = self.items.pop()
        {
            let first = self.items.len();
            self.items.extend(blocks::parts_after(joins, &source).into_iter().map(|part| Item::new(kind, part)));
            (self.items[first].joins, self.items[first].is_toggled) = (joins, is_toggled);
        }
    }

    /// With a `workspace`, an empty one shows a welcome.
    pub fn draw(
        &mut self,
        calls: &Calls,
        title: &str,
        workspace: Option<&str>,
        focused: bool,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        self.split();
        let mut block = theme::pane(
            &wrap::clip(&text::one_line(title, 200), usize::from(area.width).saturating_sub(4)),
            focused,
            theme::ACCENT,
        );
        let inner = block.inner(area);
        if let Some(workspace) = workspace.filter(|_| self.items.is_empty()) {
            let welcome = [
                Para::new(vec![
                    Span::styled("triptych", theme::ACCENT.bold()),
                    Span::raw(format!("  {}", text::one_line(workspace, 200))),
                ]),
                Para::default(),
                Para::styled("Ask for a change, or about the code.", theme::PLAIN),
                Para::styled(
                    "Every action gets a row in the tool log, and whatever needs your consent waits in the permission pane.",
                    theme::FAINT,
                ),
            ];
            ratatui::text::Text::from_iter(welcome.iter().flat_map(|para| para.wrap(inner.width.into())))
                .render(inner, buffer);
        }
        let part = self.selected.map(|selected| self.part(selected)).unwrap_or_default();
        let mut content = Items {
            items: &mut self.items,
            highlighter: &mut self.highlighter,
            layouts: &mut self.layouts,
            calls,
            marked: self.marked,
            marks: self.marks.as_ref(),
            is_unfolded: self.is_unfolded,
            settled: self.settled,
        };
        if std::mem::take(&mut self.must_reveal) && !part.is_empty() {
            let mut marked_row = |item| {
                Some((
                    item,
                    content
                        .rows(item, inner.width.into())
                        .iter()
                        .position(|row| row.spans.iter().any(|span| span.style == theme::MATCH))?,
                ))
            };
            let first_match = part.clone().filter(|_| self.marks.is_some()).find_map(&mut marked_row);
            self.scroll.push(Move::Reveal(first_match.unwrap_or((
                part.start,
                usize::from(part.start > 0).min(content.rows(part.start, inner.width.into()).len().saturating_sub(1)),
            ))));
        }
        if self.scroll.draw(&mut content, inner, buffer).below {
            block = block.title_bottom(theme::corner(
                &format!("↓ more · {}End follows", if self.has_draft { "Ctrl+" } else { "" }),
                theme::ATTENTION,
            ));
        }
        for (_, row) in self.scroll.drawn.iter().zip(inner.rows()).filter(|(item, _)| part.contains(item)) {
            buffer.set_string(row.x - 1, row.y, "▌", theme::ACCENT);
        }
        block.render(area, buffer);
        if self.layouts > KEPT_LAYOUTS {
            let unseen =
                self.items.iter_mut().enumerate().filter(|(at, _)| self.scroll.drawn.binary_search(at).is_err());
            unseen.for_each(|(_, item)| item.laid_out = None);
            self.layouts = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::protocol::{Stop, Usage};

    fn picture(conversation: &mut Conversation) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, 30, 900));
        conversation.draw(&Calls::default(), "", None, false, buffer.area, &mut buffer);
        buffer
    }

    #[test]
    fn rows_that_have_scrolled_away_are_not_kept() {
        let (mut conversation, mut buffer) = (Conversation::default(), Buffer::empty(Rect::new(0, 0, 30, 10)));
        for n in 0..3 * KEPT_LAYOUTS {
            conversation.notice(Level::Info, &n.to_string());
            conversation.draw(&Calls::default(), "", None, false, buffer.area, &mut buffer);
        }
        assert!(conversation.items.iter().filter(|item| item.laid_out.is_some()).count() <= KEPT_LAYOUTS + 10);
    }

    #[test]
    fn huge_code_in_a_list_keeps_its_stars_and_underscores() {
        let (mut conversation, line) = (Conversation::default(), "  __a__(*b, *c)\n");
        conversation.stream("- item\n  ```\n", false);
        for _ in 0..8 {
            conversation.stream(&line.repeat(400), false);
            let shown: String = picture(&mut conversation).content.iter().map(|cell| cell.symbol()).collect();
            assert!(shown.contains(line.trim()) && !shown.contains(" a("));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_streamed_reply_looks_as_the_stored_one_does(
            text in "start\n(\n|text \\*a\\* `b`\n|- item\n|  - inner\n|2\\. two\n|# title\n|===\n|> quote\n|```rust\n|```\n|let x = 1;\n|(let y = 2;\n){30,50}|(- many\n){20,30}|\\|a\\|b\\|\n\\|-\\|-\\|\n){0,20}",
            piece in 1..12_usize,
        ) {
            let (mut streamed, mut stored) = (Conversation::default(), Conversation::default());
            for bytes in text.as_bytes().chunks(piece) {
                streamed.stream(str::from_utf8(bytes).unwrap(), false);
                picture(&mut streamed);
            }
            let reply = Reply { model: String::new(), blocks: vec![Block::text(text)], stop: Stop::Finished, usage: Usage::default() };
            let record = Record { id: 0, parent: None, agent: "main".into(), time: Default::default(), entry: Entry::Reply(reply), place: None };
            stored.record(&record.into(), &mut Calls::default(), Instant::now());
            prop_assert_eq!(picture(&mut streamed), picture(&mut stored));
        }
    }
}
