//! `triptych models`.

use anyhow::Result;
use futures_util::future;
use serde_json::json;

use crate::cli::Models;
use crate::config::{Config, UsageError};
use crate::model::{Client, Kind, Model};
use crate::{headless, text};

/// Returns 1 if a provider could not be asked.
pub async fn run(flags: &Models, config: &Config) -> Result<u8> {
    let current = config.resolve(&config.model).unwrap_or_default();
    let providers: Vec<_> = match &flags.provider {
        Some(name) => vec![config.providers.get(name).ok_or_else(|| UsageError(config.providers.unknown(name)))?],
        None if config
            .providers
            .0
            .iter()
            .any(|provider| provider.is_set_up() || (provider.name == current.provider && provider.is_local())) =>
        {
            config
                .providers
                .0
                .iter()
                .filter(|provider| provider.is_set_up() || provider.name == current.provider)
                .collect()
        }
        None => {
            headless::diagnose(
                "No provider is set up, so this is the catalogue alone. Start `triptych` to set one up.",
            );
            config.providers.0.iter().filter(|provider| provider.needs_key()).collect()
        }
    };
    let client = Client::new(config.network.clone());
    let asked = providers.iter().map(|provider| async {
        let may_request = config.check_provider(provider).is_ok() || flags.provider.is_some();
        if provider.problem().is_some() || !may_request { Ok(Vec::new()) } else { client.models(provider).await }
    });
    let (mut models, mut code) = (Vec::new(), 0);
    for (provider, listed) in providers.iter().zip(future::join_all(asked).await) {
        let problem = listed.as_ref().err().filter(|error| error.kind != Kind::NotFound).map(ToString::to_string);
        if let Some(problem) = problem.or(provider.problem().filter(|_| flags.provider.is_some())) {
            headless::diagnose(&format!("{}: {problem}", provider.name));
            code = 1;
        }
        models.extend(config.catalogue.with_listed(&provider.name, listed.unwrap_or_default()));
    }
    let width = models.iter().map(|model| model.name().len()).max().unwrap_or(0).min(50);
    let line = |model: &Model| match flags.json {
        true => {
            let price = model
                .price
                .as_ref()
                .map(|price| json!({"input": price.input, "output": price.output, "cache_read": price.cache_read}));
            let line = json!({"name": model.name(), "provider": model.provider, "id": model.id, "context": model.context, "output": model.output, "price": price});
            text::escape_json_controls(&line.to_string())
        }
        false => {
            let mark = if model.name() == current.name() { '*' } else { ' ' };
            format!("{mark} {:<width$}  {}", text::one_line(&model.name(), 200), model.describe()).trim_end().into()
        }
    };
    headless::print(&models.iter().map(line).collect::<Vec<_>>().join("\n"))?;
    Ok(code)
}
