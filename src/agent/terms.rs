//! What a skill or a subagent's file changes while it is in use: rules, hooks, the mode and the model.

use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::config::{Config, Grants};
use crate::knowledge::{self, Terms};
use crate::lock::lock;
use crate::model::Model;
use crate::protocol::{Answer, Call, Choice, EFFORTS, Preview};

#[derive(Clone, Default)]
pub(super) struct InForce {
    grants: Grants,
    model: Option<Model>,
    effort: Option<String>,
}

impl Worker<'_> {
    pub(super) fn config(&self) -> Arc<Config> {
        let (config, terms) = (self.desk.config(), lock(&self.terms));
        if terms.grants.is_empty() { config } else { config.with(&terms.grants).into() }
    }

    pub(super) fn model(&self) -> Model {
        lock(&self.terms).model.clone().unwrap_or_else(|| self.desk.model())
    }

    pub(super) fn effort(&self) -> Option<String> {
        lock(&self.terms).effort.clone().or_else(|| self.desk.effort())
    }

    /// Returns whether the terms named one.
    pub(super) fn give_up_own_effort(&self) -> bool {
        lock(&self.terms).effort.take().is_some()
    }

    pub(super) fn drop_terms(&self) {
        *lock(&self.terms) = InForce::default();
    }

    /// Only the person's own file can send the work to another provider, and only by naming it. An unknown alias is none.
    pub(super) fn fitting_model(&self, name: &str, is_persons: bool) -> Option<Model> {
        let current = self.model();
        let fits = |model: &Model| match name.contains('/') {
            true => is_persons || model.provider == current.provider,
            false => model.provider == current.provider && model.context.is_some(),
        };
        let config = self.desk.config();
        let model = config.resolve(name).ok().filter(|model| fits(model) && model.name() != current.name());
        model.filter(|model| config.check_model(model).is_ok())
    }

    pub(super) fn use_model(&self, model: Option<Model>) {
        model.into_iter().for_each(|model| lock(&self.terms).model = Some(model));
    }

    /// Puts them in force. What needs trust is put to the person first, as a question of `call`.
    pub(super) async fn accept(&self, terms: &Terms, call: &Call, cancel: &CancellationToken) -> Result<()> {
        let config = self.desk.config();
        let model = terms.model.as_ref().and_then(|name| self.fitting_model(name, terms.origin.project.is_none()));
        let is_dearer = model.as_ref().is_some_and(|model| model.costs_more_than(&self.model()));
        let (mut grants, file) =
            (config.grants(terms, is_dearer)?, knowledge::show(&terms.origin.path, &config.policy));
        let withheld = grants.withheld().iter().map(|does| format!("\n  {does}")).collect::<String>();
        let refusal = format!("Left out until you trust {file}, with `triptych trust` or --trust:{withheld}");
        if !withheld.is_empty() && !self.desk.has_remarked(&refusal) {
            let text = format!("While it is in use, {file} would:{withheld}");
            let question = Choice::consent("Trust this file?", text, ["Go on without that", "Trust it"]);
            match self.ask_own(call, Preview::Choice(question), cancel).await {
                Answer::Chosen(chosen) if chosen == [1] => config.trust_grants(&mut grants)?,
                _ if cancel.is_cancelled() => anyhow::bail!("Nothing was done."),
                _ => grants.notices.push(refusal),
            }
        }
        let named_model = terms.model.as_ref().and_then(|name| config.resolve(name).ok());
        if let Some(Err(why)) =
            named_model.filter(|named| named.context.is_some()).map(|named| config.check_model(&named))
        {
            grants.notices.push(format!("{file} runs on {}. {why}", self.model().name()));
        }
        self.desk.remark_once(std::mem::take(&mut grants.notices)).await;
        self.use_model(model.filter(|_| !grants.withholds_model()));
        let mut own = lock(&self.terms);
        own.grants.add(grants);
        let effort = terms.effort.as_deref().filter(|effort| EFFORTS.contains(effort));
        own.effort = effort.and_then(|effort| config.limit_effort(Some(effort))).or(own.effort.take());
        Ok(())
    }
}
