//! Mending what a crash has left of a conversation.

use std::collections::HashSet;
use std::sync::Arc;

use super::journal::Journal;
use crate::protocol::{Call, CallResult, Changes, Ending, Entry, Record};
use crate::undo::{self, Setup};

const MAY_HAVE_RUN: &str = "The call was interrupted: the program ended while it ran. It may have run in part or whole, so check before you repeat it.";
const DID_NOT_RUN: &str = "The call was interrupted: the program ended before it ran.";

const DAMAGED_RECORD: &str = "what this tool call changed, because its record is damaged";

/// The id of the prompt that started the turn of `reply`. A prompt that directly follows a result only steers one.
fn find_turn(records: &[Arc<Record>], reply: &Record) -> u64 {
    let mut turn = None;
    for record in records.iter().rev().filter(|record| record.id < reply.id && record.is_main()) {
        match (&record.entry, turn) {
            (Entry::Prompt { .. }, _) => turn = Some(record.id),
            (Entry::Result(result), Some(_)) if result.ending != Ending::Interrupted => turn = None,
            (Entry::Result(_) | Entry::Reply(_) | Entry::Notice { .. }, Some(_)) => break,
            _ => {}
        }
    }
    turn.unwrap_or(0)
}

/// Whether a record is missing between `reply` and the next reply of its agent.
fn has_damage_after(records: &[Arc<Record>], reply: &Record) -> bool {
    let step = records.iter().skip_while(|record| record.id < reply.id);
    let pairs = step.clone().zip(step.skip(1));
    let is_next_reply = |it: &Record| it.id > reply.id && it.agent == reply.agent && it.entry.reply().is_some();
    pairs.take_while(|(earlier, _)| !is_next_reply(earlier)).any(|(earlier, later)| later.parent != Some(earlier.id))
}

/// The calls that have no result, each with whether it was allowed to run, and its reply.
pub(super) fn open_calls(records: &[Arc<Record>]) -> Vec<(&Call, bool, &Record)> {
    let mut open = Vec::new();
    for record in records {
        match &record.entry {
            Entry::Reply(reply) => open.extend(reply.calls().map(|call| (call, false, &**record))),
            Entry::Decision(decision) if decision.allowed => open
                .iter_mut()
                .filter(|(call, ..)| call.id == decision.call)
                .for_each(|(_, is_allowed, _)| *is_allowed = true),
            Entry::Result(result) => open.retain(|(call, ..)| call.id != result.call),
            _ => {}
        }
    }
    open
}

/// The working directory after the last call, if that is not the workspace.
pub(super) fn last_dir(records: &[Arc<Record>]) -> Option<std::path::PathBuf> {
    let dir = |record: &Arc<Record>| match &record.entry {
        Entry::Aside { intro, .. } if intro.is_empty() => None,
        entry => entry.result().map(|result| result.dir.clone()),
    };
    records.iter().rev().filter(|record| record.is_main()).find_map(dir).flatten()
}

impl Journal {
    /// Gives each call a result, and leaves out the thinking if what it was signed over is not all there.
    pub(super) async fn mend(&self, records: &[Arc<Record>], setup: Arc<Setup>) {
        for (call, is_allowed, reply) in open_calls(records) {
            let nested = (!reply.is_main()).then(|| self.nested(&reply.agent));
            let (summary, text) = if is_allowed { ("interrupted", MAY_HAVE_RUN) } else { ("not run", DID_NOT_RUN) };
            let output_file = Some(self.output_path(&call.id)).filter(|file| file.exists());
            let so_far = output_file.as_ref().map(|file| format!(" Its output so far is in {}.", file.display()));
            let result = CallResult::not_run(
                call,
                Ending::Interrupted,
                summary,
                format!("{text}{}", so_far.unwrap_or_default()),
            );
            let (id, copies, setup) = (call.id.clone(), self.copies(), setup.clone());
            let changes =
                tokio::task::spawn_blocking(move || is_allowed.then(|| undo::recover(&id, &copies, &setup))?);
            let damage = (is_allowed && has_damage_after(records, reply))
                .then(|| Changes { gaps: vec![DAMAGED_RECORD.into()], ..Changes::default() });
            let changes = changes.await.ok().flatten().or(damage).map(|changes| {
                Changes { turn: Some(find_turn(records, reply)), time: Some(reply.time), ..changes }.into()
            });
            let result = CallResult { output_file, dir: last_dir(records), changes, ..result };
            nested.as_ref().unwrap_or(self).add(Entry::Result(result)).await;
        }
        let (mut last_id, mut has_gap, mut lost_images) = (None, false, HashSet::new());
        for record in records {
            has_gap |= last_id.replace(record.id) != record.parent;
            has_gap &= !(record.is_main()
                && matches!(record.entry, Entry::Omit { .. } | Entry::Declare { .. } | Entry::Compact(_)));
        }
        for record in &self.memory().live {
            match &record.entry {
                Entry::Result(result) | Entry::Aside { result, .. } => lost_images
                    .extend(result.images.iter().filter(|image| image.bytes.is_empty()).map(|image| image.id.clone())),
                Entry::Omit { images } => lost_images.retain(|id| !images.contains(id)),
                _ => {}
            }
        }
        if has_gap || !lost_images.is_empty() {
            self.add(Entry::Omit { images: lost_images.into_iter().collect() }).await;
        }
    }
}
