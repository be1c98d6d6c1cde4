//! What a provider says of itself: its models, and how large a model's window really is.

use std::num::NonZeroU64;
use std::time::Duration;

use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::catalogue::Price;
use super::{Client, Dialect, Error, Kind, Model, Protocol, Provider, Thinking, http};

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_LIST_BYTES: usize = 16 << 20;
/// Providers list these beside the models that can hold a conversation.
const OTHER_KINDS: [&str; 14] = [
    "embed",
    "whisper",
    "tts",
    "dall-e",
    "moderation",
    "transcribe",
    "realtime",
    "audio",
    "imagen",
    "-image",
    "sora",
    "veo-",
    "davinci",
    "babbage",
];

fn size(value: &Value) -> Option<NonZeroU64> {
    NonZeroU64::new(value.as_u64()?)
}

fn listed(provider: &Provider, entry: &Value) -> Option<Model> {
    let id = entry["id"].as_str()?;
    let id = id.strip_prefix("models/").filter(|_| provider.dialect == Dialect::Gemini).unwrap_or(id);
    let has = |list: &Value, name: &str| list.as_array().map(|list| list.iter().any(|item| item == name));
    if OTHER_KINDS.iter().any(|kind| id.contains(kind)) || has(&entry["supported_parameters"], "tools") == Some(false) {
        return None;
    }
    let per_million = |field: &str| {
        entry["pricing"][field]
            .as_str()?
            .parse()
            .ok()
            .filter(|price: &f64| *price >= 0.0)
            .map(|price| (price * 1e12).round() / 1e6)
    };
    let abilities = &entry["capabilities"];
    Some(Model {
        provider: provider.name.clone(),
        id: id.into(),
        alias: None,
        context: ["max_input_tokens", "max_model_len", "context_length", "context_window"]
            .iter()
            .find_map(|field| size(&entry[field])),
        output: size(&entry["max_tokens"]).filter(|_| provider.protocol == Protocol::Messages),
        thinking: (abilities["thinking"]["types"]["adaptive"]["supported"] == true).then_some(Thinking::Adaptive),
        images: abilities["image_input"]["supported"]
            .as_bool()
            .or(has(&entry["architecture"]["input_modalities"], "image")),
        price: per_million("prompt").zip(per_million("completion")).map(|(input, output)| Price {
            input,
            output,
            cache_read: per_million("input_cache_read"),
            long_prompt: None,
        }),
    })
}

impl Client {
    async fn get(&self, provider: &Provider, url: Url) -> Result<Value, Error> {
        let response = self.send(provider, (Method::GET, url), |get| get.timeout(PATIENCE)).await?;
        let body = http::body(response, MAX_LIST_BYTES, &self.network).await;
        serde_json::from_str(&body).map_err(|_| {
            Error::new(
                Kind::Fatal,
                format!("{} did not answer with JSON. Check {}.", provider.origin(), provider.address_setting()),
            )
        })
    }

    pub async fn models(&self, provider: &Provider) -> Result<Vec<Model>, Error> {
        if provider.protocol == Protocol::Scripted {
            return Ok(Vec::new());
        }
        let mut url = provider.url("models");
        if provider.protocol == Protocol::Messages {
            url.query_pairs_mut().append_pair("limit", "1000");
        }
        let list = self.get(provider, url).await?;
        let entries = list["data"].as_array().or(list.as_array()).into_iter().flatten();
        Ok(entries.filter_map(|entry| listed(provider, entry)).collect())
    }

    /// As `models`, and it also finds out whether the key is good. A gateway may have no list.
    pub async fn check(&self, provider: &Provider) -> Result<Vec<Model>, Error> {
        // Its list needs no key.
        if provider.dialect == Dialect::Openrouter {
            self.get(provider, provider.url("key")).await?;
        }
        self.models(provider)
            .await
            .or_else(|error| if error.kind == Kind::NotFound { Ok(Vec::new()) } else { Err(error) })
    }

    /// Which local server is at this address, if it is one of the two that say.
    pub async fn dialect(&self, provider: &Provider) -> Result<Dialect, Error> {
        match self.get(provider, provider.root_url("api/version")).await {
            Ok(answer) if answer["version"].is_string() => Ok(Dialect::Ollama),
            Err(error) if matches!(error.kind, Kind::Unreachable) => Err(error),
            _ if self.served_window(provider, "").await.is_some() => Ok(Dialect::Llamacpp),
            _ => Ok(Dialect::Plain),
        }
    }

    async fn served_window(&self, provider: &Provider, model: &str) -> Option<NonZeroU64> {
        let mut url = provider.root_url("props");
        // With several models behind one server, it needs to know which.
        url.query_pairs_mut().extend_pairs(Some(("model", model)).filter(|_| !model.is_empty()));
        let props = self.get(provider, url).await.ok()?;
        size(&props["default_generation_settings"]["n_ctx"]).or(size(&props["n_ctx"]))
    }

    /// Ollama tells the window only of a model that is loaded.
    async fn loaded_window(&self, provider: &Provider, model: &str) -> Option<NonZeroU64> {
        let loaded = async || {
            let running = self.get(provider, provider.root_url("api/ps")).await.ok()?;
            let is_it = |entry: &&Value| {
                entry["name"].as_str().is_some_and(|name| {
                    [model, &format!("{model}:latest")].iter().any(|own| own.eq_ignore_ascii_case(name))
                })
            };
            Some(
                running["models"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .find(is_it)
                    .and_then(|entry| size(&entry["context_length"])),
            )
        };
        if let Some(window) = loaded().await? {
            return Some(window);
        }
        let load = json!({"model": model, "stream": false}).to_string();
        let response = self
            .send(provider, (Method::POST, provider.root_url("api/generate")), |post| post.body(load.clone()))
            .await
            .ok()?;
        http::body(response, http::MAX_ERROR_BYTES, &self.network).await;
        loaded().await?
    }

    /// The model with what its server says of it. A local server's window counts for more than the catalogue's.
    pub async fn size_up(&self, provider: &Provider, model: &Model) -> Model {
        let served = match provider.dialect {
            Dialect::Ollama => self.loaded_window(provider, &model.id).await,
            Dialect::Llamacpp => self.served_window(provider, &model.id).await,
            Dialect::Plain if provider.is_on_this_machine() && model.context.is_none() => {
                self.served_window(provider, &model.id).await
            }
            _ => None,
        };
        let listed = match served.or(model.context) {
            None if provider.dialect != Dialect::Ollama => self.models(provider).await.unwrap_or_default(),
            _ => Vec::new(),
        };
        let mut known = listed.into_iter().find(|listed| listed.id == model.id).unwrap_or_default();
        known.overlay(model.clone());
        Model { context: served.or(known.context), provider: model.provider.clone(), id: model.id.clone(), ..known }
    }
}
