//! Choosing a model, setting up a provider, and what the requests have cost.

use std::fmt;

use super::Usage;

pub const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// A key on its way to the agent. No log can print it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[key]")
    }
}

/// Each is answered with `Event::SetUp`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SetUp {
    /// Checks the key and stores it. Without one, checks the key that the provider has.
    Key { provider: String, key: Option<Secret> },
    /// Finds the local server at this address, or else at the usual ones, and saves it.
    Server(String),
}

/// A provider that takes a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderLine {
    pub name: String,
    /// Its address, and where its key comes from.
    pub detail: String,
    pub has_key: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelLine {
    /// As `--model` takes it.
    pub name: String,
    pub detail: String,
}

/// What one model's requests have come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spent {
    pub model: String,
    pub requests: usize,
    pub usage: Usage,
    /// None if its prices are unknown.
    pub usd: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spending {
    pub by_model: Vec<Spent>,
    /// What this run has spent, and may.
    pub budget: Option<(f64, f64)>,
}

impl Spending {
    pub fn add(&mut self, model: &str, usage: Usage, usd: Option<f64>) {
        let spent = match self.by_model.iter().position(|spent| spent.model == model) {
            Some(at) => &mut self.by_model[at],
            None => self.by_model.push_mut(Spent { model: model.into(), usd: Some(0.0), ..Spent::default() }),
        };
        spent.requests += 1;
        spent.usage += usage;
        spent.usd = spent.usd.zip(usd).map(|(before, now)| before + now);
    }

    /// What has been added to an earlier state of it.
    pub fn since(&self, earlier: &Self) -> Vec<Spent> {
        let added = |now: &Spent| {
            let then = earlier.by_model.iter().find(|then| then.model == now.model).cloned().unwrap_or_default();
            let less = |of: fn(&Usage) -> u64| of(&now.usage).saturating_sub(of(&then.usage));
            let (input, output) = (less(|usage| usage.input), less(|usage| usage.output));
            let (cache_read, cache_write) = (less(|usage| usage.cache_read), less(|usage| usage.cache_write));
            Spent {
                model: now.model.clone(),
                requests: now.requests.saturating_sub(then.requests),
                usage: Usage { input, output, cache_read, cache_write, ..Usage::default() },
                usd: now.usd.map(|usd| usd - then.usd.unwrap_or(0.0)),
            }
        };
        self.by_model.iter().map(added).filter(|spent| spent.requests > 0).collect()
    }

    pub fn usage(&self) -> Usage {
        let mut all = Usage::default();
        self.by_model.iter().for_each(|spent| all += spent.usage);
        all
    }

    pub fn usd(&self) -> Option<f64> {
        self.by_model.iter().try_fold(0.0, |sum, spent| Some(sum + spent.usd?))
    }
}
