//! The model in use: changing it, asking its server about it, listing others, and setting up a provider.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::future;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::desk::Desk;
use crate::config::Config;
use crate::model::{self, Dialect, Key, Model, Protocol, Provider, Thinking};
use crate::protocol::{Event, Level, ModelLine, SetUp};
use crate::text;

/// Less holds little more than one file.
const SMALL_WINDOW: u64 = 16_000;
const PATIENCE: Duration = Duration::from_millis(200);

/// The provider's usual model comes first.
fn lines(provider: &Provider, listed: Vec<Model>, config: &Config) -> Vec<ModelLine> {
    let mut models = config.catalogue.with_listed(&provider.name, listed);
    models.retain(|model| config.check_model_lists(model).is_ok());
    models.sort_by_key(|model| Some(model.id.as_str()) != provider.default_model());
    models.iter().map(|model| ModelLine { name: model.name(), detail: model.describe() }).collect()
}

impl Desk {
    pub(super) async fn change_model(&self, name: &str) -> Result<()> {
        let config = self.config();
        let model = config.resolve(name).map_err(anyhow::Error::msg)?;
        let provider = config.provider_of(&model).map_err(anyhow::Error::msg)?;
        config.check_model_lists(&model).map_err(anyhow::Error::msg)?;
        self.change(|config| {
            config.choose_provider_of(name);
            config.check_model(&model).map_err(anyhow::Error::msg)
        })?;
        provider.problem().map_or(Ok(()), |problem| Err(anyhow!(problem)))?;
        if model.context.is_none() && provider.dialect == Dialect::Plain {
            self.send(Event::Remark(
                Level::Info,
                format!("{name} is not in the catalogue, so its limits and prices are unknown."),
            ))
            .await;
        }
        self.set_model(model);
        self.send_status().await;
        Ok(())
    }

    pub(super) async fn change_effort(&self, effort: Option<String>) {
        let (config, model) = (self.config(), self.model());
        let is_unused = model.thinking != Some(Thinking::Adaptive)
            && config.provider_of(&model).is_ok_and(|provider| provider.protocol == Protocol::Messages);
        if is_unused && effort.is_some() {
            self.send(Event::Remark(
                Level::Info,
                format!("{} takes no effort, so this counts only for other models.", model.name()),
            ))
            .await;
        }
        self.change(|config| config.effort = config.limit_effort(effort.as_deref()));
        self.forget_refused_effort();
        self.send_status().await;
    }

    /// The catalogue's at once, and then with what the providers list. Only those that are set up are asked.
    pub(super) async fn list_models(&self) {
        let (config, current) = (self.config(), self.model().provider);
        let mut providers: Vec<_> = config
            .providers
            .0
            .iter()
            .filter(|provider| provider.name == current || provider.is_set_up())
            .filter(|provider| config.check_provider(provider).is_ok())
            .cloned()
            .collect();
        providers.sort_by_key(|provider| provider.name != current);
        let own = ModelLine { name: self.model().name(), detail: self.model().describe() };
        let with_own = move |mut models: Vec<ModelLine>| {
            if models.iter().all(|model| model.name != own.name) {
                models.insert(0, own.clone());
            }
            models
        };
        let models = with_own(providers.iter().flat_map(|provider| lines(provider, Vec::new(), &config)).collect());
        self.send(Event::Models { models, problems: None }).await;
        let (client, events) = (self.client.clone(), self.events.clone());
        let list = async move {
            let list = async |provider: &Provider| match provider.key.is_none()
                && provider.key_command.is_some()
                && provider.name != current
            {
                // A command may ask for a password.
                true => Ok(Vec::new()),
                false => client.models(provider).await,
            };
            let (mut models, mut problems, mut asked) = (Vec::new(), Vec::new(), Vec::new());
            providers.iter().for_each(|provider| asked.push(list(provider)));
            for (provider, listed) in providers.iter().zip(future::join_all(asked).await) {
                problems.extend(
                    listed
                        .as_ref()
                        .err()
                        .filter(|error| error.kind != model::Kind::NotFound)
                        .map(|error| format!("{}: {error}", provider.name)),
                );
                models.extend(lines(provider, listed.unwrap_or_default(), &config));
            }
            let _ = events.send(Event::Models { models: with_own(models), problems: Some(problems) }).await;
        };
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(list));
    }
}

impl Worker<'_> {
    /// Asks the server about the model before its first request, where the catalogue cannot know.
    pub(super) async fn size_up(&self, cancel: &CancellationToken) {
        let (config, model) = (self.desk.config(), self.desk.model());
        let Ok(provider) = config.provider_of(&model) else { return };
        if config.check_model(&model).is_err() {
            return;
        }
        if self.desk.is_sized_up() || provider.problem().is_some() || (model.context.is_some() && !provider.is_local())
        {
            return;
        }
        let ask = cancel.run_until_cancelled(self.desk.client.size_up(provider, &model));
        let Some(known) =
            self.desk.holding_up(PATIENCE, &format!("Asking {} about {}", provider.name, model.id), ask).await
        else {
            return;
        };
        let way_out = match provider.dialect {
            Dialect::Ollama => "Start Ollama with OLLAMA_CONTEXT_LENGTH=64000 or more",
            _ => "Start the server with a larger context, such as --ctx-size 65536",
        };
        if let Some(window) = known.context.filter(|window| window.get() < SMALL_WINDOW && model.context.is_none()) {
            let remark = format!(
                "{} has a window of only {} tokens, so it will often be compacted. {way_out}.",
                model.name(),
                text::tokens(window.get())
            );
            self.desk.send(Event::Remark(Level::Info, remark)).await;
        }
        self.desk.learn(known);
        self.desk.send_status().await;
    }

    /// Returns the models to choose from.
    pub(super) async fn set_up(&self, what: SetUp) -> Result<Vec<ModelLine>> {
        let (config, client) = (self.desk.config(), &self.desk.client);
        let (provider, listed) = match what {
            SetUp::Key { provider, key } => {
                let mut provider = config
                    .providers
                    .get(&provider)
                    .ok_or_else(|| anyhow!(config.providers.unknown(&provider)))?
                    .clone();
                let key =
                    key.map(|key| Key::new(&key.0, "the field")).transpose().map_err(|why| anyhow!("No key: {why}"))?;
                provider.key = key.clone().or(provider.key);
                let listed = client.check(&provider).await?;
                if let Some(warning) = key
                    .map(|key| self.desk.change(|config| config.store_key(&provider.name, &key.secret)))
                    .transpose()?
                    .flatten()
                {
                    self.desk.send(Event::Remark(Level::Info, warning)).await;
                }
                (provider, listed)
            }
            SetUp::Server(address) => {
                let (provider, listed) = self.find_server(&address, &config).await?;
                self.desk.change(|config| config.store_server(&provider))?;
                (provider, listed)
            }
        };
        self.desk.send_status().await;
        Ok(lines(&provider, listed, &config))
    }

    async fn find_server(&self, address: &str, config: &Config) -> Result<(Provider, Vec<Model>)> {
        let places = match address.trim() {
            "" => config.providers.0.iter().filter(|provider| provider.is_local()).map(Provider::base).collect(),
            address => vec![model::parse_host(address, 11434).map_err(|why| anyhow!("Cannot use that: {why}."))?],
        };
        let mut failures = Vec::new();
        for url in places {
            // No key goes to an address that has only been typed.
            let mut provider = Provider::new("local", Protocol::Chat);
            provider.base_url = Some(url);
            let found = async {
                provider.dialect = self.desk.client.dialect(&provider).await?;
                provider.name = config.name_for_server(&provider);
                self.desk.client.models(&provider).await
            };
            match found.await {
                Ok(listed) if listed.is_empty() => failures
                    .push(format!("{} has no model yet. For Ollama, get one with `ollama pull`.", provider.origin())),
                Ok(listed) => return Ok((provider, listed)),
                Err(error) if error.kind == model::Kind::Unreachable => {
                    failures.push(format!("Nothing answers at {}.", provider.origin()))
                }
                Err(error) => failures.push(error.message),
            }
        }
        bail!("{} Start the server, or type its address.", failures.join(" "))
    }
}
