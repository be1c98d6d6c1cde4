//! What is known of each model: limits, abilities and prices.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::Deserialize;

use super::ANTHROPIC;
use crate::protocol::Usage;

pub const DEFAULT_MODEL: &str = "claude-opus-5-6";
const CACHE_WRITE_FACTOR: f64 = 1.25;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    #[serde(skip)]
    pub provider: String,
    /// As its provider knows it.
    #[serde(skip)]
    pub id: String,
    pub alias: Option<String>,
    pub context: Option<NonZeroU64>,
    pub output: Option<NonZeroU64>,
    pub thinking: Option<Thinking>,
    /// Whether it can see images. Unless that is known, they are tried.
    pub images: Option<bool>,
    pub price: Option<Price>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thinking {
    /// Requests do not ask for thinking, which every server accepts.
    Unset,
    Adaptive,
}

/// In US dollars for a million tokens.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub(super) long_prompt: Option<LongPrompt>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LongPrompt {
    over: u64,
    input_times: f64,
    output_times: f64,
}

impl Model {
    /// As records and the person have it.
    pub fn name(&self) -> String {
        if self.provider == ANTHROPIC && !self.id.contains('/') {
            self.id.clone()
        } else {
            format!("{}/{}", self.provider, self.id)
        }
    }

    /// Takes over all that `other` knows.
    pub(super) fn overlay(&mut self, other: Self) {
        let Self { provider, id, alias, context, output, thinking, images, price } = std::mem::take(self);
        *self = Self {
            provider,
            id,
            alias: other.alias.or(alias),
            context: other.context.or(context),
            output: other.output.or(output),
            thinking: other.thinking.or(thinking),
            images: other.images.or(images),
            price: other.price.or(price),
        };
    }

    /// The limit to ask for after a prompt of this size. Thinking counts against it, so it is generous. Some servers count
    /// it against the window.
    pub fn max_tokens(&self, prompt: u64) -> Option<u64> {
        let room = self.context.map_or(u64::MAX, |window| window.get().saturating_sub(prompt).max(1024));
        self.output.map(|limit| limit.get().min(64_000).min(room))
    }

    pub fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        let by_price = |price: &Price| {
            let long = price.long_prompt.as_ref().filter(|long| usage.prompt() > long.over);
            let (input_times, output_times) = long.map_or((1.0, 1.0), |long| (long.input_times, long.output_times));
            let fresh = (usage.input as f64 + usage.cache_write as f64 * CACHE_WRITE_FACTOR) * price.input;
            let input = fresh + usage.cache_read as f64 * price.cache_read.unwrap_or(price.input);
            (input * input_times + usage.output as f64 * price.output * output_times) / 1e6
        };
        usage.billed_usd.or_else(|| self.price.as_ref().map(by_price))
    }

    /// An unknown price may be any.
    pub fn costs_more_than(&self, other: &Self) -> bool {
        self.price.as_ref().zip(other.price.as_ref()).is_none_or(|(own, other)| own.output > other.output)
    }

    pub fn describe(&self) -> String {
        let context = self.context.map(|tokens| format!("{}K context", tokens.get() / 1000));
        let price = self.price.as_ref().map(|price| format!("${} in, ${} out", price.input, price.output));
        [context, price].into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }

    fn is_called(&self, name: &str) -> bool {
        self.id.eq_ignore_ascii_case(name) || self.alias.as_ref().is_some_and(|alias| alias.eq_ignore_ascii_case(name))
    }
}

/// Later entries win an alias.
#[derive(Clone, Debug)]
pub struct Catalogue(Vec<Model>);

impl Default for Catalogue {
    fn default() -> Self {
        let entries: BTreeMap<String, Model> =
            toml::from_str(include_str!("../../assets/models.toml")).expect("the built-in catalogue is valid");
        let mut catalogue = Self(Vec::new());
        entries.into_iter().for_each(|(name, model)| catalogue.insert(&name, model));
        catalogue
    }
}

impl Catalogue {
    /// What the entry does not say stays as it was.
    pub fn insert(&mut self, name: &str, entry: Model) {
        let (provider, id) = name.split_once('/').unwrap_or_else(|| {
            (self.0.iter().find(|known| known.id == name).map_or(ANTHROPIC, |known| &known.provider), name)
        });
        let mut model = self.get(provider, id);
        model.overlay(entry);
        self.0.retain(|known| known.name() != model.name());
        self.0.push(model);
    }

    /// By its id or alias. An unknown one gets careful defaults.
    pub fn get(&self, provider: &str, id: &str) -> Model {
        let known = self.0.iter().rfind(|model| model.provider.eq_ignore_ascii_case(provider) && model.is_called(id));
        let generation = id.strip_prefix("gpt-").and_then(|rest| rest.chars().next()?.to_digit(10));
        let thinking = (provider == "openai" && generation >= Some(5)).then_some(Thinking::Adaptive);
        known.cloned().unwrap_or_else(|| Model {
            provider: provider.into(),
            id: id.into(),
            thinking,
            ..Model::default()
        })
    }

    /// As `get`, of any provider.
    pub fn find(&self, id: &str) -> Option<Model> {
        self.0.iter().rfind(|model| model.is_called(id)).cloned()
    }

    /// A provider's list with what is known here of each or, if it has none, its entries here.
    pub fn with_listed(&self, provider: &str, mut listed: Vec<Model>) -> Vec<Model> {
        if listed.is_empty() {
            return self.0.iter().filter(|model| model.provider == provider).cloned().collect();
        }
        listed.iter_mut().for_each(|model| model.overlay(self.get(provider, &model.id)));
        listed.sort_by(|a, b| (a.price.is_none(), &a.id).cmp(&(b.price.is_none(), &b.id)));
        listed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cost_counts_the_cache_and_long_prompts() {
        let cost = |name, usage| (Catalogue::default().find(name).unwrap().cost_usd(&usage).unwrap() * 1e6).round();
        assert_eq!(
            cost("opus", Usage { input: 100, cache_write: 1000, cache_read: 10_000, output: 50, ..Usage::default() }),
            8400.0
        );
        assert_eq!(cost("haiku", Usage { input: 100_000, ..Usage::default() }), 10_000.0);
        assert_eq!(cost("haiku", Usage { input: 200_000, ..Usage::default() }), 100_000.0);
        assert_eq!(cost("gpt-6.2-sol", Usage { input: 300_000, output: 1000, ..Usage::default() }), 1_215_000.0);
    }
}
