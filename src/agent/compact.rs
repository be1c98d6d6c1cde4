//! Compaction: when it happens, what it keeps, and its hooks. It is one more record, so a failure changes nothing.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::context::{self, BYTES_PER_TOKEN};
use super::memory::Memory;
use super::summary::Task;
use crate::hooks::Event as Hook;
use crate::protocol::{Compaction, Entry, Event, Level};

/// Assumed for a model that has named no window and refused nothing.
const USUAL_WINDOW: u64 = 200_000;
const MAX_KEPT_BYTES: usize = 60_000;
const REQUEST_BYTES: std::ops::RangeInclusive<usize> = 4_000..=200_000;

pub(super) enum Cause {
    /// With what the person wants the summary to dwell on.
    Asked(String),
    NearlyFull,
    /// The provider has refused the request. `again` if a compaction has not been enough.
    Overflow {
        again: bool,
    },
}

/// Where the records that stay as they are begin: at a step or a prompt, and no later than an unanswered prompt.
fn kept_from(memory: &Memory, most_bytes: usize) -> usize {
    let live = &memory.live;
    let mut from = live.len() - memory.unanswered().len();
    let first_reply = live.iter().position(|record| matches!(record.entry, Entry::Reply(_))).unwrap_or(from);
    let mut size = 0;
    for at in (first_reply + 1..from).rev() {
        size += context::bytes(&live[at..=at]);
        if size > most_bytes {
            break;
        }
        if matches!(live[at].entry, Entry::Reply(_) | Entry::Prompt { .. }) {
            from = at;
        }
    }
    from
}

impl Worker<'_> {
    /// Returns whether it failed, so that the turn does not try at every step.
    pub(super) async fn compact_if_nearly_full(&self, cancel: &CancellationToken) -> bool {
        let (Some(limit), memory) = (self.desk.compacts_at(&self.model()), self.journal.memory()) else { return false };
        // If the last one left the window this full, another would not help either.
        let is_futile = || memory.opening.is_some() && memory.counts().last().is_none_or(|(_, first)| first >= limit);
        if memory.tokens() < limit || is_futile() || is_mostly_unanswered(&memory) {
            return false;
        }
        let Err(why) = self.compact(Cause::NearlyFull, cancel).await else { return false };
        if !cancel.is_cancelled() {
            self.journal.tell_person(Level::Error, why).await;
        }
        true
    }

    /// Returns whether there was anything to compact. The error is for the person.
    pub(super) async fn compact(&self, cause: Cause, cancel: &CancellationToken) -> Result<bool, String> {
        let (memory, model) = (self.journal.memory(), self.model());
        let window = usize::try_from(model.context.map_or(USUAL_WINDOW, u64::from))
            .unwrap_or(usize::MAX)
            .saturating_mul(BYTES_PER_TOKEN);
        let (trigger, focus, room, kept_share) = match cause {
            Cause::Asked(focus) => ("manual", focus, window, 0),
            Cause::NearlyFull => ("auto", String::new(), window, 1),
            Cause::Overflow { again } => ("auto", String::new(), window.min(memory.bytes()), usize::from(!again)),
        };
        let from = kept_from(&memory, (room / 10).min(MAX_KEPT_BYTES) * kept_share);
        if !memory.live[..from].iter().any(|record| matches!(record.entry, Entry::Reply(_))) {
            return Ok(false);
        }
        let unchanged = |why: String| format!("The conversation was not compacted, and is as it was. {why}");
        let effects = self
            .fire(Hook::PreCompact, None, cancel, || json!({"trigger": trigger, "custom_instructions": focus}))
            .await;
        if let Some(objection) = effects.objections.first() {
            return Err(unchanged(format!("It was stopped by {objection}")));
        }
        self.desk.send(Event::Waiting(Some("Compacting the conversation".into()))).await;
        let focus = [focus].into_iter().chain(effects.context).filter(|focus| !focus.trim().is_empty()).collect();
        let mut task = Task { memory: &memory, upto: from, model: &model, room, focus, usage: Default::default() };
        let summary = self.summarise(&mut task, cancel).await;
        if summary.is_err() && task.usage.total() > 0 {
            Box::pin(self.record_discarded_usage(&model, task.usage)).await;
        }
        self.desk.send(Event::Waiting(None)).await;
        let (summary, usage) = summary.map_err(unchanged)?;

        let compaction = Compaction {
            summary: summary.clone(),
            kept_from: memory.live.get(from).map_or_else(|| self.journal.next_id(), |first| first.id),
            request_bytes: (room / 6).clamp(*REQUEST_BYTES.start(), *REQUEST_BYTES.end()),
            tokens_before: memory.tokens(),
            model: model.name(),
            usage,
        };
        self.journal.add(Entry::Compact(compaction)).await;
        self.session.forget_files();
        self.desk.send_status().await;
        self.fire(Hook::PostCompact, None, cancel, || json!({"trigger": trigger, "compact_summary": summary})).await;
        if self.role.is_none() {
            self.pass_on(self.fire(Hook::SessionStart, None, cancel, || json!({"source": "compact"})).await.context)
                .await;
        }
        if trigger == "auto" {
            self.instruct().await;
            self.brief(cancel).await;
        }
        Ok(true)
    }
}

/// Then the message is what does not fit, and the history should not be given up for it.
pub(super) fn is_mostly_unanswered(memory: &Memory) -> bool {
    context::bytes(memory.unanswered()) > memory.bytes() / 10 * 9
}
