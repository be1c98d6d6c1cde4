//! What the model knows of the conversation: a view of the records, made the same way live and on a resume.

use std::collections::HashMap;
use std::sync::Arc;

use crate::protocol::{Call, Compaction, Entry, Record, Reply, Start, ToolSpec, Topic};
use crate::text;

const SUMMARY: &str =
    "The earlier part of this conversation was compacted to make room. This is your own summary of it:";
const REQUESTS: &str =
    "These were the person's messages in that part, oldest first. They still hold, unless done or overruled:";
/// A shorter piece of a request says nothing.
const SHORTEST_REQUEST: usize = 300;

#[derive(Clone)]
pub struct Memory {
    pub start: Arc<Start>,
    /// The tools beside those of the start. None until some have been declared.
    pub declared: Option<Arc<[ToolSpec]>>,
    /// What stands for the part that was compacted.
    pub opening: Option<String>,
    /// The records since then that requests are made of.
    pub live: Vec<Arc<Record>>,
    /// The latest note on each topic among those.
    pub told: HashMap<Topic, Arc<Record>>,
    /// All that the person has said since the start: prompts, and reasons for denials.
    requests: Vec<Arc<Record>>,
    pub has_reply: bool,
    /// The last reply that set the todo list.
    listed: Option<Arc<Record>>,
}

impl Memory {
    /// `start` counts only if the records have none.
    pub fn of(start: Start, records: &[Arc<Record>]) -> Self {
        let (declared, opening, live, told, requests, has_reply) = Default::default();
        let mut memory = Self { start: start.into(), declared, opening, live, told, requests, has_reply, listed: None };
        records.iter().filter(|record| record.is_main()).for_each(|record| memory.take_in(record));
        memory
    }

    pub fn take_in(&mut self, record: &Arc<Record>) {
        match &record.entry {
            Entry::Start(start) => return self.start = start.clone().into(),
            Entry::Withdraw { prompts } => {
                self.live.retain(|record| !prompts.contains(&record.id));
                return self.requests.retain(|record| !prompts.contains(&record.id));
            }
            Entry::Decision(decision) if decision.reason.is_some() => return self.requests.push(record.clone()),
            Entry::Notice { .. } | Entry::Decision(_) | Entry::Fork { .. } | Entry::Restoring { .. } => return,
            Entry::Aside { intro, .. } if intro.is_empty() => return,
            Entry::Prompt { .. } => self.requests.push(record.clone()),
            Entry::Note { topic, .. } => self.told.extend(topic.clone().map(|topic| (topic, record.clone()))),
            Entry::Declare { tools } => self.declared = Some(tools[..].into()),
            Entry::Reply(reply) => {
                self.has_reply = true;
                self.listed = reply.calls().find_map(Call::todos).map(|_| record.clone()).or(self.listed.take());
            }
            Entry::Compact(compaction) => {
                self.live.retain(|kept| kept.id >= compaction.kept_from);
                self.told.retain(|_, note| note.id >= compaction.kept_from);
                self.opening = Some(self.opening_after(compaction));
            }
            Entry::Result(_) | Entry::Aside { .. } | Entry::Omit { .. } | Entry::Restored { .. } => {}
        }
        self.live.push(record.clone());
    }

    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.start.tools.iter().chain(self.declared.as_deref().unwrap_or_default())
    }

    /// The prompts since the last reply, and what came with them.
    pub fn unanswered(&self) -> &[Arc<Record>] {
        let since = self
            .live
            .iter()
            .rposition(|record| matches!(record.entry, Entry::Reply(_) | Entry::Result(_)))
            .map_or(0, |at| at + 1);
        let first = self.live[since..].iter().position(|record| matches!(record.entry, Entry::Prompt { .. }));
        first.map_or(&[], |first| &self.live[since + first..])
    }

    /// A summary can forget what was asked, so the person's own words stand beside it.
    fn opening_after(&self, compaction: &Compaction) -> String {
        let earlier = self.requests.iter().filter(|record| record.id < compaction.kept_from);
        let words = |record: &Arc<Record>| match &record.entry {
            Entry::Prompt { text } => Some(text.clone()),
            other => {
                let decision = other.decision()?;
                let denied = decision.verdict.decisive().next().map(|part| text::one_line(&part.text, 100));
                Some(format!("(On denying `{}`:) {}", denied.unwrap_or_default(), decision.reason.as_ref()?))
            }
        };
        let texts: Vec<_> = earlier.filter_map(words).collect();
        let requests: String = within(texts.iter().map(String::as_str).collect(), compaction.request_bytes)
            .iter()
            .map(|text| format!("\n\n<message>\n{text}\n</message>"))
            .collect();
        let requests = if requests.is_empty() { requests } else { format!("\n\n{REQUESTS}{requests}") };
        let todos =
            self.listed.as_ref().and_then(|record| record.entry.reply()?.calls().filter_map(Call::todos).last());
        let todos: String =
            todos.iter().flatten().map(|todo| format!("\n- {:?}: {}", todo.status, todo.content)).collect();
        let todos = if todos.is_empty() { todos } else { format!("\n\nYour todo list:{todos}") };
        format!("{SUMMARY}\n\n{}{todos}{requests}", compaction.summary)
    }

    /// The text of the last reply that has any, with that of the replies that were cut on the way to it.
    pub fn answer(&self) -> Option<String> {
        let mut replies = self.live.iter().rev().filter_map(|record| record.entry.reply());
        let last = replies.by_ref().map(Reply::text).find(|text| !text.trim().is_empty())?;
        Some(replies.take_while(|reply| reply.goes_on()).fold(last, |later, reply| reply.text() + &later))
    }
}

/// The longest are shortened first. If there are too many even so, those after the first give way to the latest.
fn within(texts: Vec<&str>, bytes: usize) -> Vec<String> {
    let size = |texts: &[&str], most: usize| texts.iter().map(|text| text.len().min(most) + 25).sum::<usize>();
    let (mut excess, mut left_out) = (size(&texts, SHORTEST_REQUEST).saturating_sub(bytes), 0);
    while excess > 0 && left_out + 2 < texts.len() {
        left_out += 1;
        excess = excess.saturating_sub(size(&texts[left_out..=left_out], SHORTEST_REQUEST));
    }
    let gap = format!("[{} are left out here.]", text::count(left_out, "message"));
    let texts = if left_out > 0 { [&texts[..1], &[&gap], &texts[left_out + 1..]].concat() } else { texts };
    let limits = std::iter::successors(Some(bytes), |most| Some(most * 9 / 10).filter(|most| *most > SHORTEST_REQUEST));
    let most = limits.into_iter().find(|most| size(&texts, *most) <= bytes).unwrap_or(SHORTEST_REQUEST);
    texts.iter().map(|text| text::ends(text, most)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_requests_stay_whole_and_the_first_and_latest_always_stay() {
        let long = format!("start{}end", "x".repeat(50_000));
        let kept = within(vec!["first", &long, "last"], 4000);
        assert_eq!([&kept[0], &kept[2]], ["first", "last"]);
        assert!(kept[1].starts_with("start") && kept[1].ends_with("end") && (3000..4000).contains(&kept[1].len()));

        let many: Vec<_> = (0..1000).map(|n| format!("request {n}")).collect();
        let kept = within(many.iter().map(String::as_str).collect(), 4000);
        assert_eq!(
            [&kept[0], &kept[1], &kept[kept.len() - 1]],
            ["request 0", "[889 messages are left out here.]", "request 999"]
        );
    }
}
