//! Reading the conversation: choosing a part of it, searching, folding and copying.

use std::time::Instant;

use super::actions::Action;
use super::app::{App, Effect, Pane};
use super::browse::Browse;
use super::overlay::Overlay;
use super::pager;
use crate::text;

/// Terminals drop a longer text for the clipboard without a word.
pub const MAX_COPY_BYTES: usize = 700_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Begin,
    End,
    Open,
    Unfold,
    Find,
    /// By whether it goes to the later one.
    NextMatch(bool),
    CopyPart,
    CopyMessage,
    CopyAnswer,
}

impl App {
    pub fn read(&mut self, action: Read, argument: &str, now: Instant) {
        let conversation = &mut self.conversation;
        match action {
            Read::Begin => {
                conversation.select(0);
                (self.focus, self.zoomed) =
                    (Pane::Conversation, self.zoomed.filter(|pane| *pane == Pane::Conversation));
            }
            Read::End => conversation.stop_reading(),
            Read::Open if conversation.selected_call().is_some() => return self.browse(Browse::Open, "", now),
            Read::Open => conversation.toggle_selected(),
            Read::Unfold => {
                conversation.is_unfolded ^= true;
                let state = if conversation.is_unfolded { "unfolded" } else { "folded" };
                self.say(format!("Thinking and long messages are {state}."), now);
            }
            Read::Find if argument.is_empty() => self.overlays.push(Overlay::Line {
                title: "Search the conversation",
                field: Box::default(),
                action: Action::Read(Read::Find),
            }),
            Read::Find | Read::NextMatch(_) => {
                if action == Read::Find {
                    conversation.marks = pager::compile(&pager::pattern(argument, false));
                    self.focus = Pane::Conversation;
                }
                let remark = match conversation.find(action == Read::NextMatch(true), &self.calls) {
                    Some((at, count)) => format!("Match {at} of {count}"),
                    None => "No match in the conversation. /history searches the calls' output.".into(),
                };
                self.say(remark, now);
            }
            Read::CopyPart if conversation.selected_call().is_some() => return self.browse(Browse::Copy, "", now),
            Read::CopyPart | Read::CopyMessage | Read::CopyAnswer => {
                let found = match action {
                    Read::CopyPart => conversation.selected_part(),
                    _ => conversation.message(action == Read::CopyAnswer).map(|source| (source, "the message")),
                };
                match found {
                    Some((source, what)) => self.copy(&source, what, now),
                    None => self.say("There is no message to copy.", now),
                }
            }
        }
        self.show_in_log();
    }

    pub fn show_in_log(&mut self) {
        self.conversation.selected_call().into_iter().for_each(|call| self.log.choose(call));
    }

    pub fn refuse_copy(&mut self, now: Instant) {
        let most = MAX_COPY_BYTES / 1000;
        self.say(
            format!("That is over the clipboard's limit of {most} KB. `triptych sessions export` writes it to a file."),
            now,
        );
    }

    pub fn copy(&mut self, text: &str, what: &str, now: Instant) {
        if text.len() > MAX_COPY_BYTES {
            return self.refuse_copy(now);
        }
        self.say(format!("Sent {what} to the terminal's clipboard ({}).", text::size(text.len() as u64)), now);
        self.effects.push(Effect::Copy(text::plain(text)));
    }
}
