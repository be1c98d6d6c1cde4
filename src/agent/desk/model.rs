//! The model in use, its effort, and what it has cost.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::Arc;

use super::Desk;
use crate::model::Model;
use crate::protocol::{Entry, Event, Level, Record, Spending, Usage};
use crate::store;

impl Desk {
    /// Takes the name, the cost and perhaps the model of the conversation that has just been opened.
    pub async fn take_up(&self, records: &[Arc<Record>], with_model: bool) {
        let (config, mut models, mut last, mut spending) = (self.config(), HashMap::new(), None, Spending::default());
        for record in records {
            let (id, usage) = match &record.entry {
                Entry::Reply(reply) => (&reply.model, &reply.usage),
                Entry::Compact(compaction) => (&compaction.model, &compaction.usage),
                _ => continue,
            };
            let model = models.entry(id).or_insert_with(|| config.resolve_or_strand(id));
            spending.add(id, *usage, model.cost_usd(usage));
            last = if record.is_main() { Some(id) } else { last };
        }
        if let Some(model) =
            last.and_then(|id| models.remove(id)).filter(|model| with_model && model.name() != self.model().name())
        {
            // A provider that is no longer configured is reported by the next request.
            match config.check_model(&model) {
                Err(why) if config.provider_of(&model).is_ok() => {
                    let remark = format!("This conversation continues with {}. {why}", self.model().name());
                    self.send(Event::Remark(Level::Info, remark)).await;
                }
                _ => self.set_model(model),
            }
        }
        {
            let mut state = self.state();
            (state.spending, state.name) = (spending, store::name(&self.journal.dir()));
        }
        self.send_status().await;
    }

    pub fn model(&self) -> Model {
        self.state().model.clone()
    }

    pub fn set_model(&self, model: Model) {
        let mut state = self.state();
        (state.model, state.is_sized_up, state.efforts_refused) = (model, false, 0);
    }

    pub fn is_sized_up(&self) -> bool {
        self.state().is_sized_up
    }

    /// Takes what the server says of the model, unless the person has changed that meanwhile.
    pub fn learn(&self, model: Model) {
        let mut state = self.state();
        if state.model.name() == model.name() {
            (state.model, state.is_sized_up) = (model, true);
        }
    }

    pub fn effort(&self) -> Option<String> {
        let milder = |effort: &&str| match *effort {
            "none" | "minimal" => Some("low"),
            "max" => Some("xhigh"),
            "xhigh" => Some("high"),
            _ => None,
        };
        let config = self.config();
        std::iter::successors(config.effort.as_deref(), milder).nth(self.state().efforts_refused).map(Into::into)
    }

    /// A milder effort, then none, and then nothing about thinking. Returns whether there was anything left to give up.
    pub fn ask_for_less_thought(&self) -> bool {
        let (has_effort, mut state) = (self.effort().is_some(), self.state());
        state.efforts_refused += 1;
        has_effort || state.model.thinking.take().is_some()
    }

    pub fn forget_refused_effort(&self) {
        self.state().efforts_refused = 0;
    }

    /// Why the budget allows no more requests to this model.
    pub fn over_budget(&self, model: &Model) -> Option<String> {
        let (most, spent) = (self.config().max_budget_usd?, self.state().spent_usd);
        match model.price {
            _ if spent >= most => {
                Some(format!("Stopped: this run has cost ${spent:.4}, and --max-budget-usd is {most}."))
            }
            None => Some(format!(
                "--max-budget-usd cannot be kept, because the prices of {0} are unknown. Set `price` under [models.\"{0}\"] in config.toml.",
                model.name()
            )),
            Some(_) => None,
        }
    }

    /// The provider's word on the model's window counts for more than the catalogue's.
    pub fn learn_window(&self, model: &Model, tokens: NonZeroU64) {
        let own = &mut self.state().model;
        own.context = if own.name() == model.name() { Some(tokens) } else { own.context };
    }

    /// The count of tokens from which the conversation is compacted, if it is.
    pub fn compacts_at(&self, model: &Model) -> Option<u64> {
        let percent = Some(self.config().compact_at_percent).filter(|percent| *percent > 0)?;
        Some(model.context?.get().saturating_mul(percent.into()) / 100)
    }

    pub fn count(&self, model: &Model, usage: &Usage) {
        let mut state = self.state();
        state.spending.add(&model.name(), *usage, model.cost_usd(usage));
        state.spent_usd += model.cost_usd(usage).unwrap_or(0.0);
    }
}
