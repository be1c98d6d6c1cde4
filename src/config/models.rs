//! From a model's name to the model and its provider, and storing what the set-up screen finds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::Deserialize;
use toml_edit::{DocumentMut, Item, TableLike, value};

use super::{Config, saved, setting};
use crate::model::{ANTHROPIC, Key, Model, Provider};

const CREDENTIALS_VERSION: u32 = 1;

#[derive(Deserialize)]
struct Credentials {
    version: u32,
    #[serde(default)]
    keys: BTreeMap<String, Stored>,
}

#[derive(Deserialize)]
struct Stored {
    key: String,
    /// The server that accepted it. It goes to no other.
    server: String,
}

/// The table `[outer.name]`, which is made if it is missing.
fn table<'a>(document: &'a mut DocumentMut, outer: &str, name: &str) -> Result<&'a mut dyn TableLike> {
    let implicit = || {
        let mut table = toml_edit::Table::new();
        table.set_implicit(true);
        Item::Table(table)
    };
    let outer = document.entry(outer).or_insert_with(implicit).as_table_like_mut();
    outer
        .and_then(|outer| outer.entry(name).or_insert_with(toml_edit::table).as_table_like_mut())
        .with_context(|| format!("{name} is not a table"))
}

impl Config {
    /// Takes `provider/id`, a catalogue's id or alias, or a provider's name for its usual model. Any other name is
    /// Anthropic's, or that of the server in its place.
    pub fn resolve(&self, name: &str) -> Result<Model, String> {
        let name = name.trim().trim_end_matches("[1m]");
        let (first, rest) = name.split_once('/').unwrap_or((name, ""));
        match self.providers.get(first) {
            Some(provider) => {
                let unnamed =
                    || format!("Name one of its models, as in {first}/MODEL. `triptych models {first}` lists them.");
                let id = Some(rest).filter(|id| !id.is_empty()).or(provider.default_model()).ok_or_else(unnamed)?;
                Ok(self.catalogue.get(&provider.name, id))
            }
            None => match self.catalogue.find(name) {
                Some(model) if self.providers.get(&model.provider).is_some() => Ok(model),
                Some(model) => Err(self.providers.unknown(&model.provider)),
                None if self.providers.get(ANTHROPIC).is_none() || name.contains('/') => {
                    Err(self.providers.unknown(first))
                }
                None => Ok(self.catalogue.get(ANTHROPIC, name)),
            },
        }
    }

    /// For a name that leads nowhere, a model whose every request says so. Another provider must not get the conversation.
    pub(crate) fn resolve_or_strand(&self, name: &str) -> Model {
        let (provider, id) = name.split_once('/').unwrap_or((name, ""));
        self.resolve(name).unwrap_or_else(|_| Model { provider: provider.into(), id: id.into(), ..Model::default() })
    }

    pub fn provider_of(&self, model: &Model) -> Result<&Provider, String> {
        self.providers.get(&model.provider).ok_or_else(|| self.providers.unknown(&model.provider))
    }

    /// Where no model is named, the first provider that has a key serves.
    pub(super) fn choose_model(&mut self) {
        let is_usable = |provider: &&Provider| {
            provider.default_model().is_some()
                && (provider.has_key() || provider.name == ANTHROPIC && provider.is_set_up())
        };
        let is_permitted = |provider: &&Provider| {
            self.check_model(&self.catalogue.get(&provider.name, provider.default_model().unwrap_or_default())).is_ok()
        };
        let first = self.providers.0.iter().find(is_usable).filter(|_| !self.sources.contains_key("model"));
        let first = first.filter(is_permitted);
        if let Some(provider) = first.filter(|provider| provider.name != ANTHROPIC) {
            self.model = format!("{}/{}", provider.name, provider.default_model().unwrap_or_default());
            self.notices.push(format!(
                "No model is named, so {} serves: {}. --model or /model picks another.",
                self.model,
                provider.describe()
            ));
        }
    }

    pub fn settings_file(&self) -> PathBuf {
        self.config_dir.join("config.toml")
    }

    fn credentials_file(&self) -> PathBuf {
        self.config_dir.join("credentials.toml")
    }

    /// For the providers that have no other.
    pub(super) fn apply_stored_keys(&mut self) -> Result<()> {
        let file = self.credentials_file();
        let Some(text) = setting::read_text(&file)?.filter(|text| !text.trim().is_empty()) else { return Ok(()) };
        // The parser's own message would quote the line, key and all.
        let credentials: Credentials = toml::from_str(&text).map_err(|error| {
            let line = error.span().map_or(1, |span| text[..text.floor_char_boundary(span.start)].split('\n').count());
            anyhow!("{}:{line} is damaged. Mend it, or delete the file and add the keys again.", file.display())
        })?;
        ensure!(
            credentials.version <= CREDENTIALS_VERSION,
            "{} is from a later triptych. Upgrade to use it.",
            file.display()
        );
        for provider in self.providers.0.iter_mut().filter(|provider| !provider.has_key()) {
            let stored = credentials.keys.get(&provider.name);
            provider.key_stored_for =
                stored.map(|stored| stored.server.clone()).filter(|server| *server != provider.origin());
            let stored = stored.filter(|_| provider.key_stored_for.is_none());
            provider.key = stored
                .map(|stored| Key::new(&stored.key, file.display().to_string()))
                .transpose()
                .map_err(anyhow::Error::msg)?;
        }
        Ok(())
    }

    /// Returns a warning if another key will win at the next start.
    pub(crate) fn store_key(&mut self, name: &str, secret: &str) -> Result<Option<String>> {
        let (file, provider) = (self.credentials_file(), self.providers.entry(name));
        saved::edit(&file, &format!("version = {CREDENTIALS_VERSION}\n"), |document| {
            let entry = table(document, "keys", &provider.name)?;
            entry.insert("key", value(secret));
            entry.insert("server", value(provider.origin()));
            Ok(())
        })?;
        let origin = file.display().to_string();
        let other = provider.key.replace(Key { secret: secret.into(), origin: origin.clone() }).map(|old| old.origin);
        let other =
            other.filter(|other| *other != origin).or(provider.key_command.as_ref().map(|_| "the key command".into()));
        Ok(other.map(|other| format!("At the next start {other} wins over the stored key again.")))
    }

    /// A provider that is set up keeps its address, or its key would go to the new one.
    pub(crate) fn name_for_server(&self, found: &Provider) -> String {
        let all = || {
            self.providers.0.iter().filter(|known| known.protocol == found.protocol && known.dialect == found.dialect)
        };
        let known = all()
            .find(|known| known.url("") == found.url(""))
            .or_else(|| all().find(|known| known.is_local() && !known.is_set_up()));
        let mut fresh = std::iter::once("local".into()).chain((2..).map(|n| format!("local-{n}")));
        known
            .map(|known| known.name.clone())
            .or_else(|| fresh.find(|name| self.providers.get(name).is_none()))
            .unwrap_or_default()
    }

    pub(crate) fn store_server(&mut self, found: &Provider) -> Result<()> {
        let like = self.providers.get(&found.name).is_none().then(|| format!("{:?}", found.dialect).to_lowercase());
        saved::edit(&self.settings_file(), "", |document| {
            let entry = table(document, "providers", &found.name)?;
            entry.insert("base_url", value(found.base().as_str()));
            like.into_iter().filter(|_| found.is_local()).for_each(|like| drop(entry.insert("like", value(like))));
            Ok(())
        })?;
        let provider = self.providers.entry(&found.name);
        (provider.base_url, provider.dialect) = (Some(found.base()), found.dialect);
        Ok(())
    }

    pub(crate) fn store_model(&self, name: &str) -> Result<()> {
        saved::edit(&self.settings_file(), "", |document| {
            document["model"] = value(name);
            Ok(())
        })
    }
}
