//! Which models and providers the settings permit.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};

use super::layers::is_own_format;
use super::{Config, UsageError};
use crate::model::{ANTHROPIC, DEFAULT_MODEL, Model, Provider};
use crate::permissions::Source;
use crate::protocol::{EFFORTS, Mode};

/// The variables with which Claude Code's users send all requests to a cloud, and that cloud's name.
pub(super) const CLOUD_VARIABLES: [(&str, &str); 5] = [
    ("CLAUDE_CODE_USE_BEDROCK", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_MANTLE", "Amazon Bedrock"),
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", "Claude Platform on AWS"),
    ("CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    ("CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
];
const FAMILIES: [&str; 4] = ["opus", "sonnet", "haiku", "fable"];
/// The effort that providers use when a request names none.
const DEFAULT_EFFORT: &str = "high";

pub(super) fn is_cloud_variable(name: &str) -> bool {
    CLOUD_VARIABLES.iter().any(|(variable, _)| *variable == name)
}

pub(super) fn is_truthy(value: &str) -> bool {
    !["", "0", "false", "no", "off"].contains(&value.trim().to_lowercase().as_str())
}

#[derive(Clone, Debug)]
pub enum ModelLimit {
    Available(Vec<String>),
    Denied(Vec<String>),
    ExactMatch,
    Providers(Vec<String>),
    MaxEffort(&'static str),
}

#[derive(Clone, Debug, Default)]
pub(super) struct ModelLimits {
    pub limits: Vec<(ModelLimit, Source)>,
    /// The cloud variables that are on, and where each is set.
    pub cloud_variables: BTreeMap<String, Source>,
    /// The providers that the user has named in triptych's own flags, files or commands.
    pub chosen_providers: Vec<String>,
}

/// Returns a Claude model's id from its family on, such as `opus-5-6-v1` for `us.anthropic.claude-opus-5-6-v1`.
fn normalize_id(id: &str) -> String {
    let id = id.trim().trim_end_matches("[1m]").to_lowercase();
    id.rsplit("claude-").next().unwrap_or_default().replace(['.', '@', ':'], "-")
}

fn find_family(normalized_id: &str) -> Option<&'static str> {
    FAMILIES.into_iter().find(|family| normalized_id.split('-').any(|part| part == *family))
}

/// Whether the list entry `entry` names `model`: by its name, alias, provider, family or a prefix of its version.
fn matches_entry(entry: &str, model: &Model, is_exact: bool) -> bool {
    let entry = entry.trim_end_matches("[1m]");
    let qualified_name = format!("{}/{}", model.provider, model.id);
    let names = [Some(&qualified_name), Some(&model.id), Some(&model.provider), model.alias.as_ref()];
    if names.into_iter().flatten().any(|name| name.eq_ignore_ascii_case(entry)) {
        return true;
    }
    let (entry, id) = (normalize_id(entry).replace("anthropic/", ""), normalize_id(&model.id));
    if FAMILIES.contains(&entry.as_str()) {
        return (model.provider == ANTHROPIC || model.id.contains("claude")) && find_family(&id) == Some(&entry);
    }
    let is_minor_version = |part: &str| part.len() < 8 && part.chars().all(|c| c.is_ascii_digit());
    match id.strip_prefix(&entry).filter(|_| find_family(&entry).is_some()) {
        Some("") => true,
        Some(rest) => rest.starts_with('-') && !(is_exact && rest.split('-').nth(1).is_some_and(is_minor_version)),
        None => false,
    }
}

impl ModelLimits {
    /// Returns the entries of all `availableModels` lists, and the source of the last list.
    fn merge_available(&self) -> Option<(Vec<&str>, &Source)> {
        let mut entries = Vec::new();
        let mut last_source = None;
        for (limit, source) in &self.limits {
            if let ModelLimit::Available(names) = limit {
                entries.extend(names.iter().map(String::as_str));
                last_source = Some(source);
            }
        }
        Some((entries, last_source?))
    }

    fn check_lists(&self, model: &Model) -> Result<(), String> {
        let name = model.name();
        for (limit, source) in &self.limits {
            if let ModelLimit::Denied(entries) = limit
                && entries.iter().any(|entry| matches_entry(entry, model, false))
            {
                return Err(format!("{name} is in deniedModels ({source}). Choose another with --model or /model."));
            }
        }
        let Some((entries, source)) = self.merge_available() else { return Ok(()) };
        let is_exact = self.limits.iter().any(|(limit, _)| matches!(limit, ModelLimit::ExactMatch));
        // `opus` stands for the whole family only while no entry names one of its versions.
        let is_narrowed = |family: &str| {
            entries.iter().map(|entry| normalize_id(entry)).any(|id| id != family && find_family(&id) == Some(family))
        };
        // An entry for a gateway's route does not allow the same model elsewhere.
        let is_other_route = |entry: &str| {
            entry.split_once('/').is_some_and(|(route, _)| route != model.provider && !model.id.starts_with(route))
        };
        let allows = |entry: &&str| {
            !is_narrowed(&entry.to_lowercase()) && !is_other_route(entry) && matches_entry(entry, model, is_exact)
        };
        let choices = if entries.is_empty() { vec![DEFAULT_MODEL] } else { entries.clone() };
        if choices.iter().any(allows) {
            return Ok(());
        }
        Err(format!("{name} is not in availableModels ({source}). Choose one of: {}.", choices.join(", ")))
    }
}

impl Config {
    /// Fails, with the cause and the fix, if the settings permit no request to `model`.
    pub fn check_model(&self, model: &Model) -> Result<(), String> {
        self.check_provider(self.provider_of(model)?)?;
        self.check_model_lists(model)
    }

    /// As `check_model`, for `availableModels` and `deniedModels` alone.
    pub(crate) fn check_model_lists(&self, model: &Model) -> Result<(), String> {
        self.model_limits.check_lists(model)
    }

    /// Fails, with the cause and the fix, if the settings permit no request to `provider`.
    pub fn check_provider(&self, provider: &Provider) -> Result<(), String> {
        let ModelLimits { limits, cloud_variables, chosen_providers } = &self.model_limits;
        let is_chosen = chosen_providers.iter().any(|name| name.eq_ignore_ascii_case(&provider.name));
        if let Some((variable, source)) = cloud_variables.first_key_value().filter(|_| !is_chosen) {
            let cloud = CLOUD_VARIABLES.iter().find(|(name, _)| name == variable).map_or("a cloud", |(_, cloud)| cloud);
            return Err(format!(
                "{variable} is set in {source}, and triptych cannot connect to {cloud}, so no request is sent. To use \
                 another provider, name it with --model PROVIDER/MODEL (such as anthropic/sonnet) or with `model` in \
                 config.toml, or unset {variable}."
            ));
        }
        let kind = if provider.origin() == "https://api.anthropic.com" { ANTHROPIC } else { "customEndpoint" };
        for (limit, source) in limits {
            if let ModelLimit::Providers(allowed) = limit
                && !(provider.name == ANTHROPIC && allowed.iter().any(|name| name.eq_ignore_ascii_case(kind)))
            {
                let (origin, allowed) = (provider.origin(), allowed.join(", "));
                return Err(format!(
                    "{origin} is not permitted by allowedProviders ({source}), which lists: {allowed}."
                ));
            }
        }
        Ok(())
    }

    /// Fails if a restriction forbids a session with these settings. Subcommands such as `undo` do not depend on it.
    pub fn check_start(&self) -> Result<()> {
        if let Some((key, source)) = &self.unenforceable_key {
            bail!(
                "{source}: {key}: triptych cannot enforce this managed setting. Ask your administrator to remove it."
            );
        }
        if self.policy.mode != Mode::Plan {
            self.check_sandbox_requirement(self.policy.mode).map_err(|why| anyhow!(why))?;
        }
        self.network.variables.check().map_err(|why| anyhow!(why))?;
        let Err(why) = self.check_model(&self.resolve_or_strand(&self.model)) else { return Ok(()) };
        match self.sources.get("model") {
            Some(Source::Named("--model")) => bail!(UsageError(format!("--model: {why}"))),
            Some(source) => bail!("{source}: {why}"),
            None => bail!("{why}"),
        }
    }

    /// Records that the user chose the provider of the model `name`. A bare Claude name chooses none: to a user of
    /// Bedrock, `sonnet` means Sonnet on Bedrock.
    pub(crate) fn choose_provider_of(&mut self, name: &str) {
        let Ok(model) = self.resolve(name) else { return };
        let names_provider = name.trim().split('/').next().is_some_and(|first| first.eq_ignore_ascii_case(ANTHROPIC));
        if model.provider != ANTHROPIC || names_provider {
            self.model_limits.chosen_providers.push(model.provider);
        }
    }

    /// Called once the flags are applied. Replaces a default model that the lists forbid with the first permitted one.
    pub(super) fn apply_model_limits(&mut self) {
        self.effort = self.limit_effort(self.effort.as_deref());
        match self.sources.get("model") {
            Some(Source::Named("--model")) => self.choose_provider_of(&self.model.clone()),
            Some(Source::File { path, .. }) if is_own_format(path) => self.choose_provider_of(&self.model.clone()),
            Some(_) => {}
            None if self.check_model_lists(&self.resolve_or_strand(&self.model)).is_ok() => {}
            None => {
                let (entries, source) = self.model_limits.merge_available().unzip();
                let entries = entries.unwrap_or_default();
                // A project's list needs no trust, so it must not select another provider or a more expensive model.
                let is_from_project = source.is_some_and(|source| self.is_project_source(source));
                let default = self.resolve_or_strand(&self.model);
                let is_safe = |model: &Model| model.provider == default.provider && !model.costs_more_than(&default);
                let listed = entries.iter().filter_map(|entry| self.resolve(entry).ok());
                let (known, unknown): (Vec<_>, Vec<_>) = listed.partition(|model| model.context.is_some());
                let mut catalogue = self.catalogue.with_listed(ANTHROPIC, Vec::new());
                catalogue.sort_by_key(|model| model.alias.as_deref() != Some("sonnet"));
                let mut candidates = known
                    .into_iter()
                    .chain(catalogue)
                    .chain(unknown)
                    .filter(|model| !is_from_project || is_safe(model));
                if let Some(model) = candidates.find(|model| self.check_model_lists(model).is_ok()) {
                    self.model = model.name();
                }
            }
        }
    }

    /// Returns `effort`, lowered to the `maxEffortLevel` of the settings.
    pub(crate) fn limit_effort(&self, effort: Option<&str>) -> Option<String> {
        let rank = |level: &str| EFFORTS.iter().position(|known| *known == level);
        let mut effort = effort;
        for (limit, _) in &self.model_limits.limits {
            if let ModelLimit::MaxEffort(maximum) = limit
                && rank(effort.unwrap_or(DEFAULT_EFFORT)) > rank(maximum)
            {
                effort = Some(maximum);
            }
        }
        effort.map(Into::into)
    }
}
