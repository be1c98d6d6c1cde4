//! A subagent is one more worker, with the same loop and pipeline. Its records are nested in the call that started it.

use anyhow::{Result, anyhow};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::hooks::Event as Hook;
use crate::knowledge::Terms;
use crate::protocol::{Call, Ending, Entry, TurnEnd};
use crate::text;
use crate::tools::Outcome;

pub(super) struct Task<'a> {
    pub role: &'a str,
    pub prompt: String,
    pub model: Option<&'a str>,
    /// Those of the skill that it runs for.
    pub terms: Option<&'a Terms>,
}

impl Worker<'_> {
    pub(super) async fn delegate(&self, task: Task<'_>, call: &Call, cancel: &CancellationToken) -> Result<Outcome> {
        let (shelf, journal) = (self.desk.shelf(), self.journal.nested(&call.id));
        let role =
            shelf.role(task.role).ok_or_else(|| anyhow!(shelf.no_such_role(task.role, &self.config().policy)))?;
        let worker = self.nested(&journal, Some(role));
        worker.accept(&role.terms, call, cancel).await?;
        let mut preloaded = Vec::new();
        for skill in role.skills.iter().filter_map(|name| shelf.skill(name)) {
            worker.permit("Skill", &skill.name, call, cancel).await?;
            anyhow::ensure!(
                skill.is_for_model,
                "The subagent asks for the skill {}, which only the person may use.",
                skill.name
            );
            preloaded.push(worker.take_up(skill, "", call, cancel).await?);
        }
        if let Some(terms) = task.terms {
            // What the person's own skill allows is not for a prompt that a project wrote.
            let is_foreign = terms.origin.project.is_none() && role.terms.origin.project.is_some();
            worker
                .accept(
                    &Terms { allow: if is_foreign { Vec::new() } else { terms.allow.clone() }, ..terms.clone() },
                    call,
                    cancel,
                )
                .await?;
        }
        let asked_for = task.model.and_then(|name| worker.fitting_model(name, false));
        worker.use_model(asked_for.filter(|model| !model.costs_more_than(&worker.model())));

        journal.add(Entry::Start(worker.opening())).await;
        if let Some(declared) = self.journal.memory().declared.clone() {
            let tools =
                declared.iter().filter(|tool| worker.has_tool(&tool.name) && worker.config().policy.offers(&tool.name));
            journal.add(Entry::Declare { tools: tools.cloned().collect() }).await;
            if worker.has_tool("ToolSearch") {
                worker.announce_servers().await;
            }
        }
        worker.instruct().await;
        worker.pass_on(preloaded).await;
        worker.pass_on(worker.fire(Hook::SubagentStart, None, cancel, || json!({})).await.context).await;
        worker.brief(cancel).await;
        journal.add(Entry::Prompt { text: task.prompt }).await;
        let end = worker.converse(cancel).await.unwrap_or_else(TurnEnd::Failed);

        let memory = journal.memory();
        let calls = memory.live.iter().filter(|record| matches!(record.entry, Entry::Result(_))).count();
        let said = memory.answer().map(|answer| format!(" Its last words:\n{answer}")).unwrap_or_default();
        Ok(match end.failure() {
            _ if cancel.is_cancelled() || end == TurnEnd::Interrupted => {
                Outcome::new(format!("The person interrupted the subagent.{said}"), "interrupted")
                    .ending(Ending::Interrupted)
            }
            Some(why) => {
                Outcome::new(format!("The subagent did not finish. {why}{said}"), "failed").ending(Ending::Failed)
            }
            None => Outcome::new(memory.answer().unwrap_or_default(), text::count(calls, "call")),
        })
    }
}
