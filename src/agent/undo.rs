//! The person's side of undo: a review of what would happen, then doing it and telling the model.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};

use super::journal::Journal;
use crate::protocol::{Deed, Diff, Entry, Item, Request, Review, Standing, UndoState, UndoStatus};
use crate::text;
use crate::undo::{Ledger, Outcome, Plan, Setup, Survey, Target};

const NAMED_FILES: usize = 10;
const NAMED_FOR_MODEL: usize = 50;

/// A review that is on show, with what it takes to act on it.
pub struct Proposal {
    pub review: Review,
    subject: Subject,
}

enum Subject {
    Survey(Survey),
    Plan {
        plan: Arc<Plan>,
        target: Box<Target>,
        /// The files that a rewind of the conversation alone leaves changed.
        standing: Vec<String>,
    },
}

impl Proposal {
    pub fn diff(&self, item: usize) -> Option<Diff> {
        match &self.subject {
            Subject::Survey(survey) => survey.diff(item),
            Subject::Plan { plan, .. } => plan.diff(item),
        }
    }
}

fn list(names: impl IntoIterator<Item = String>, most: usize) -> String {
    text::few(names.into_iter().map(|name| text::one_line(&name, 300)).collect(), most).join(", ")
}

fn list_notes(target: &Target, request: &Request) -> Vec<String> {
    let note = match target.deed.goes_on_after {
        Some(_) if target.deed.is_redo => "The conversation goes back to where it was before the rewind.",
        Some(_) => "That message goes back to your draft. All after it leaves the conversation, and stays in /history.",
        None if matches!(request, Request::Undo { .. }) && target.is_revisit() => {
            "An earlier undo left these. If you keep them all, the next undo goes further back."
        }
        None => return Vec::new(),
    };
    vec![note.into()]
}

impl Journal {
    /// It reads files, and so blocks.
    pub fn proposer(&self, id: u64, request: Request, setup: Arc<Setup>) -> impl FnOnce() -> Result<Proposal> + use<> {
        let (records, copies) = (self.ledger(), self.copies());
        move || {
            let records = records()?;
            let ledger = Ledger::of(&records);
            let target = ledger.target(&request).map_err(|why| anyhow!(why))?;
            let gaps = text::few(target.lists.iter().flat_map(|list| list.changes.gaps.clone()).collect(), NAMED_FILES);
            let notes = list_notes(&target, &request);
            let title = target.title.clone();
            let (items, subject) = if request.is_view() {
                let survey = Survey::new(&target.lists, copies, &setup);
                (survey.items(), Subject::Survey(survey))
            } else {
                let plan = Plan::new(&target, setup, copies);
                let deed = &target.deed;
                let after = deed.goes_on_after.filter(|_| !deed.is_redo && deed.calls.is_empty());
                let standing = after.map(|after| ledger.files_since(after)).unwrap_or_default();
                (plan.items(), Subject::Plan { plan: plan.into(), target: target.into(), standing })
            };
            Ok(Proposal { review: Review { id, request, title, notes, gaps, items }, subject })
        }
    }

    /// Returns the record that says what was done, for the caller to add, and whether every file was as wanted.
    pub async fn restore(&self, proposal: &Proposal, ticked: Vec<bool>) -> Result<(Entry, bool)> {
        let Subject::Plan { plan, target, standing } = &proposal.subject else {
            return Err(anyhow!("That was only a view."));
        };
        let is_empty_selection = !ticked.contains(&true);
        let is_selectable = |item: &Item| !matches!(item.standing, Standing::Impossible(_));
        anyhow::ensure!(
            !(target.is_replay && is_empty_selection && proposal.review.items.iter().any(is_selectable))
                || target.deed.goes_on_after.is_some(),
            "Nothing was changed: every file is left alone."
        );
        // Only the second refusal counts, so that one stray confirmation cannot send the next undo further back.
        let is_final = is_empty_selection && target.is_revisit();
        let plan = plan.clone();
        let prepared = tokio::task::spawn_blocking(move || {
            let restoring = plan.prepare(&ticked, is_final);
            restoring.intent().map(|intent| (restoring.compute_states(), restoring, intent))
        });
        let (planned_states, restoring, intent) =
            prepared.await?.context("Nothing was changed, because the files cannot be copied first")?;
        if let Some(changes) = intent {
            let deed = Deed { states: Some(planned_states), ..target.deed.clone() };
            self.add(Entry::Restoring { deed, changes: changes.into() }).await;
            self.flush().context("Nothing was changed")?;
        }
        let outcome = tokio::task::spawn_blocking(move || restoring.run()).await?;
        let has_unreverted = !proposal.review.gaps.is_empty() || !outcome.unattributed.is_empty();
        let has_lost_files = target.lists.iter().any(|list| list.changes.has_lost_files);
        let is_whole = outcome.left.is_empty() && !has_lost_files && (!outcome.done.is_empty() || !has_unreverted);
        let report = Report { target, outcome: &outcome, gaps: &proposal.review.gaps };
        Ok((report.build_record(standing), is_whole))
    }
}

/// What an undo or a redo has done, in words for the user and for the model.
struct Report<'a> {
    target: &'a Target,
    outcome: &'a Outcome,
    gaps: &'a [String],
}

impl Report<'_> {
    fn build_record(&self, standing: &[String]) -> Entry {
        let Outcome { failed, conflicts, states, .. } = self.outcome;
        Entry::Restored {
            deed: Deed { states: Some(states.clone()), ..self.target.deed.clone() },
            failed: failed.clone(),
            conflicts: conflicts.clone(),
            text: self.describe_for_user(),
            note: self.describe_for_model(standing).unwrap_or_default(),
        }
    }

    fn describe_done(&self, max_names: usize) -> String {
        let verb = if self.target.deed.is_redo { "Redid" } else { "Undid" };
        match &self.outcome.done[..] {
            [] => "No file was changed.".into(),
            done => format!(
                "{verb} the changes to {}: {}.",
                text::count(done.len(), "file"),
                list(done.to_vec(), max_names)
            ),
        }
    }

    fn describe_rest(&self, max_names: usize) -> Vec<String> {
        let Outcome { left, unticked, unattributed, .. } = self.outcome;
        let skipped = left.iter().map(|(path, why)| format!("{path} ({why})")).chain(unticked.clone());
        let sentences = [
            ("Left alone", list(skipped, max_names)),
            ("Left alone, with no known writer", list(unattributed.clone(), max_names)),
            ("Not undone", self.gaps.join("; ")),
        ];
        sentences
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(lead, names)| format!("{lead}: {names}."))
            .collect()
    }

    fn describe_for_user(&self) -> String {
        let deed = &self.target.deed;
        let mut sentences = Vec::new();
        if deed.goes_on_after.is_some() {
            sentences.push(if deed.is_redo { "The conversation is back." } else { "Rewound the conversation." }.into());
        }
        if !deed.calls.is_empty() {
            sentences.push(self.describe_done(NAMED_FILES));
            sentences.extend(self.describe_rest(NAMED_FILES));
        }
        sentences.join(" ")
    }

    fn describe_for_model(&self, standing: &[String]) -> Option<String> {
        let (deed, outcome) = (&self.target.deed, self.outcome);
        if deed.goes_on_after.is_some() && !deed.is_redo {
            // The model no longer knows of those calls, so only what is left of them matters.
            let skipped = outcome.left.iter().map(|(path, _)| path).chain(&outcome.unticked);
            let names = list(skipped.chain(&outcome.unattributed).chain(standing).cloned(), NAMED_FOR_MODEL);
            return (!names.is_empty()).then(|| {
                format!("The person rewound the conversation to here. These files have changed since: {names}.")
            });
        }
        let transitions = self.target.transitions.iter().zip(&outcome.states);
        let has_changed =
            |current: &UndoState, state: &UndoState| state != current && state.status != UndoStatus::NotUndone;
        let changed: Vec<_> =
            transitions.filter(|(it, state)| has_changed(&it.current, state)).map(|(_, state)| state).collect();
        if outcome.done.is_empty() {
            return None;
        }
        let verb = if deed.is_redo { "took back their undo of" } else { "undid" };
        let calls = list(changed.iter().map(|state| state.call.clone()), NAMED_FILES);
        let mut sentences = vec![format!("The person {verb} your calls {calls}."), self.describe_done(NAMED_FOR_MODEL)];
        if changed.iter().any(|state| state.status == UndoStatus::PartlyUndone) {
            sentences.extend(self.describe_rest(NAMED_FOR_MODEL));
        }
        sentences.push("Read a file again before you change it.".into());
        Some(sentences.join(" "))
    }
}
