//! The settings that come from environment variables.

use anyhow::{Context as _, Result, anyhow};

use super::Config;
use super::setting::Setting;
use crate::model::{self, ANTHROPIC, Key};
use crate::permissions::Source;

impl Config {
    /// The settings' `env` wins over the shell's. An empty variable counts as unset, and a pasted line break is dropped.
    pub(super) fn apply_environment(&mut self) -> Result<()> {
        let from_settings = self.env.clone();
        let variable = |name: &str| {
            let value =
                from_settings.get(name).cloned().or_else(|| Some(std::env::var_os(name)?.to_string_lossy().into()));
            value.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        for provider in &mut self.providers.0 {
            let key = provider.key_variables.iter().find_map(|name| Some(Key::new(&variable(name)?, name)));
            provider.key = key.transpose().map_err(anyhow::Error::msg)?;
            if let Some((name, address)) = provider.address_variable().and_then(|name| Some((name, variable(name)?))) {
                let url = if provider.is_local() {
                    model::parse_host(&address, provider.base().port().unwrap_or(80))
                } else {
                    model::parse_url(&address)
                };
                provider.base_url = Some(url.map_err(|why| anyhow!("{name}: {why}"))?);
            }
        }
        if let Some(Ok(setting)) = variable("ANTHROPIC_MODEL").map(|name| Setting::claude_model(&name)) {
            self.apply(setting, Source::Named("ANTHROPIC_MODEL"));
        }
        for line in variable("ANTHROPIC_CUSTOM_HEADERS")
            .iter()
            .flat_map(|all| all.lines())
            .filter(|line| !line.trim().is_empty())
        {
            let header = line.split_once(':').and_then(|(name, value)| model::header(name, value));
            let (name, value) = header.context("ANTHROPIC_CUSTOM_HEADERS: each line must be `Name: value`")?;
            self.providers.entry(ANTHROPIC).headers.append(name, value);
        }
        // Claude Code's users have it set already.
        self.network.ca_files.extend(variable("NODE_EXTRA_CA_CERTS").map(Into::into));
        Ok(())
    }
}
