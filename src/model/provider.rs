//! Where models are served: the built-in providers, and what the settings make of them.

use std::collections::BTreeMap;
use std::fmt;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

pub const ANTHROPIC: &str = "anthropic";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Messages,
    Responses,
    Chat,
    /// The tour's, which needs no server.
    #[serde(skip)]
    Scripted,
}

/// Whose quirks a server has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    Plain,
    Ollama,
    Llamacpp,
    Openrouter,
    Gemini,
    Deepseek,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    pub secret: String,
    /// Where the person can change it: a variable, a file or a command.
    pub origin: String,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}

impl Key {
    /// A pasted line break is dropped.
    pub fn new(secret: &str, origin: impl Into<String>) -> Result<Self, String> {
        let (secret, origin) = (secret.trim().to_owned(), origin.into());
        match secret.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
            _ if secret.is_empty() => Err(format!("{origin} is empty.")),
            true => {
                crate::secrets::variables::register_api_key(&secret);
                Ok(Self { secret, origin })
            }
            false => Err(format!("{origin} holds a character that no key has. Copy the key again.")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub dialect: Dialect,
    /// None is its usual address.
    pub base_url: Option<Url>,
    pub key: Option<Key>,
    /// The first that is set is used.
    pub key_variables: Vec<String>,
    pub key_command: Option<String>,
    /// The other server, if it has a stored key that belongs to one.
    pub key_stored_for: Option<String>,
    pub headers: HeaderMap,
    /// The `anthropic-version` header.
    pub version: String,
    built_in: Option<&'static BuiltIn>,
}

#[derive(Debug)]
struct BuiltIn {
    name: &'static str,
    protocol: Protocol,
    dialect: Dialect,
    base_url: &'static str,
    address_variable: &'static str,
    key_variables: &'static [&'static str],
    model: Option<&'static str>,
}

/// In the order in which one is chosen, where the settings name no model.
#[rustfmt::skip]
const BUILT_IN: [BuiltIn; 7] = {
    use Dialect::*;
    use Protocol::*;
    [
        BuiltIn { name: ANTHROPIC, protocol: Messages, dialect: Plain, base_url: "https://api.anthropic.com", address_variable: "ANTHROPIC_BASE_URL", key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], model: Some(super::DEFAULT_MODEL) },
        BuiltIn { name: "openai", protocol: Responses, dialect: Plain, base_url: "https://api.openai.com/v1", address_variable: "OPENAI_BASE_URL", key_variables: &["OPENAI_API_KEY"], model: Some("gpt-6.2-sol") },
        BuiltIn { name: "openrouter", protocol: Chat, dialect: Openrouter, base_url: "https://openrouter.ai/api/v1", address_variable: "OPENROUTER_BASE_URL", key_variables: &["OPENROUTER_API_KEY"], model: None },
        BuiltIn { name: "gemini", protocol: Chat, dialect: Gemini, base_url: "https://generativelanguage.googleapis.com/v1beta/openai", address_variable: "GEMINI_BASE_URL", key_variables: &["GEMINI_API_KEY"], model: Some("gemini-3.8-flash") },
        BuiltIn { name: "deepseek", protocol: Chat, dialect: Deepseek, base_url: "https://api.deepseek.com", address_variable: "DEEPSEEK_BASE_URL", key_variables: &["DEEPSEEK_API_KEY"], model: Some("deepseek-flash") },
        BuiltIn { name: "ollama", protocol: Chat, dialect: Ollama, base_url: "http://localhost:11434", address_variable: "OLLAMA_HOST", key_variables: &[], model: None },
        // It serves its one model under any name.
        BuiltIn { name: "llamacpp", protocol: Chat, dialect: Llamacpp, base_url: "http://localhost:8080", address_variable: "LLAMACPP_BASE_URL", key_variables: &["LLAMA_API_KEY"], model: Some("default") },
    ]
};

/// The variables that hold the built-in providers' credentials.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().flat_map(|provider| provider.key_variables).copied().chain(["ANTHROPIC_CUSTOM_HEADERS"])
}

pub fn parse_url(url: &str) -> Result<Url, String> {
    let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "the address must be a URL that starts with http:// or https://".into())
}

/// Also takes the forms that `OLLAMA_HOST` has: `host`, `host:port` and `:port`.
pub fn parse_host(host: &str, port: u16) -> Result<Url, String> {
    let host = host.trim();
    let mut url = if host.contains("://") {
        parse_url(host)?
    } else {
        let authority = host.split('/').next().unwrap_or_default();
        let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let mut url = parse_url(&format!("http://{}{host}", if host.starts_with(':') { "127.0.0.1" } else { "" }))?;
        if !has_port {
            let _ = url.set_port(Some(port));
        }
        url
    };
    // The address that a server listens on is not one to connect to.
    if matches!(url.host_str(), Some("0.0.0.0" | "[::]")) {
        let _ = url.set_host(Some("127.0.0.1"));
    }
    Ok(url)
}

pub fn header(name: &str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut value = HeaderValue::try_from(value.trim()).ok()?;
    value.set_sensitive(true);
    Some((HeaderName::try_from(name.trim()).ok()?, value))
}

/// A `[providers.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    pub protocol: Option<Protocol>,
    pub base_url: Option<String>,
    pub like: Option<Dialect>,
    pub key_env: Option<String>,
    pub key_command: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub version: Option<String>,
}

impl Written {
    pub fn check(&self, name: &str) -> Result<(), String> {
        let is_name = |name: &str, extra: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        self.base_url.as_deref().map(parse_url).transpose().map_err(|why| format!("base_url: {why}"))?;
        let problem = match () {
            () if !is_name(name, "_-.") => "a provider's name has only letters, digits, `_`, `-` and `.`".into(),
            () if self.base_url.is_none() && BUILT_IN.iter().all(|known| !known.name.eq_ignore_ascii_case(name)) => {
                "it needs a `base_url`".into()
            }
            () if self.key_env.as_ref().is_some_and(|name| !is_name(name, "_")) => {
                "`key_env` is the name of a variable, and not the key".into()
            }
            () if let Some((name, _)) = self.headers.iter().find(|(name, value)| header(name, value).is_none()) => {
                format!("`{name}` is not a valid header")
            }
            () => return Ok(()),
        };
        Err(problem)
    }

    /// All that it would do, for the question of trust.
    pub fn claim(&self, name: &str) -> String {
        let parts = [
            self.base_url.as_ref().map(|url| format!("send requests and your key to {url}")),
            self.key_env.as_ref().map(|variable| format!("send the key in {variable}")),
            self.key_command.as_ref().map(|command| format!("run for its key: {command}")),
            (!self.headers.is_empty()).then(|| format!("add the headers {:?}", self.headers)),
            self.protocol.map(|protocol| format!("speak {protocol:?}")),
            self.like.map(|dialect| format!("treat it as {dialect:?}")),
            self.version.as_ref().map(|version| format!("ask for version {version}")),
        ];
        format!("for {name}, {}", parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

impl Provider {
    pub fn new(name: &str, protocol: Protocol) -> Self {
        let (base_url, key, key_variables, key_command, headers) = Default::default();
        // Every compatible server knows this version, and the newer one adds nothing that is used here.
        let version = "2023-06-01".into();
        Self {
            name: name.into(),
            protocol,
            dialect: Dialect::Plain,
            base_url,
            key,
            key_variables,
            key_command,
            key_stored_for: None,
            headers,
            version,
            built_in: None,
        }
    }

    pub fn base(&self) -> Url {
        let usual = || {
            Url::parse(self.built_in.map_or("http://localhost", |known| known.base_url))
                .expect("the built-in addresses are valid")
        };
        self.base_url.clone().unwrap_or_else(usual)
    }

    /// The server, without a password or a path.
    pub fn origin(&self) -> String {
        self.base().origin().ascii_serialization()
    }

    /// A route of the server itself, beside its API.
    pub fn root_url(&self, route: &str) -> Url {
        let mut url = self.base();
        let path = format!("{}/{route}", url.path().trim_end_matches('/').trim_end_matches("/v1"));
        url.set_path(&path);
        url
    }

    /// People give the base with and without `/v1`. Where only one can be right, both work.
    pub fn url(&self, route: &str) -> Url {
        let mut url = self.base();
        let is_bare = url.path() == "/" && self.dialect != Dialect::Deepseek;
        if self.protocol == Protocol::Messages || self.is_local() || is_bare {
            return self.root_url(&format!("v1/{route}"));
        }
        let path = format!("{}/{route}", url.path().trim_end_matches('/'));
        url.set_path(&path);
        url
    }

    pub fn searches_the_web(&self) -> bool {
        matches!((self.name.as_str(), self.protocol), (ANTHROPIC, Protocol::Messages) | ("openai", Protocol::Responses))
    }

    pub fn is_local(&self) -> bool {
        matches!(self.dialect, Dialect::Ollama | Dialect::Llamacpp)
    }

    pub fn is_on_this_machine(&self) -> bool {
        let is_loopback =
            |host: &str| host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        self.base().host_str().is_some_and(|host| host == "localhost" || is_loopback(host))
    }

    pub fn address_variable(&self) -> Option<&'static str> {
        self.built_in.map(|known| known.address_variable)
    }

    /// Where its address is set.
    pub fn address_setting(&self) -> String {
        self.address_variable().map_or_else(|| format!("providers.{}.base_url", self.name), Into::into)
    }

    pub fn default_model(&self) -> Option<&'static str> {
        self.built_in?.model
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some() || self.key_command.is_some()
    }

    /// A built-in provider at another address, such as a local one, may need no key.
    pub fn needs_key(&self) -> bool {
        match self.built_in {
            Some(_) => self.base_url.is_none() && !self.is_local(),
            None => !self.key_variables.is_empty(),
        }
    }

    /// Whether the person has given it a key or an address.
    pub fn is_set_up(&self) -> bool {
        self.has_key() || (self.base_url.is_some() && !self.needs_key())
    }

    /// Why no request to it can succeed.
    pub fn problem(&self) -> Option<String> {
        let variable = self.key_variables.first().filter(|_| self.needs_key() && !self.has_key())?;
        Some(format!(
            "No API key for {}. Set {variable}, or add one with /login on the screen. `triptych tour` needs none.",
            self.name
        ))
    }

    pub fn describe(&self) -> String {
        let key = match (&self.key, &self.key_command) {
            (Some(key), _) => format!("key from {}", key.origin),
            (_, Some(_)) => "key from its command".into(),
            _ => "no key".into(),
        };
        format!("{}, {key}", self.origin())
    }
}

#[derive(Clone, Debug)]
pub struct Providers(pub Vec<Provider>);

impl Default for Providers {
    fn default() -> Self {
        let provider = |known: &'static BuiltIn| Provider {
            dialect: known.dialect,
            key_variables: known.key_variables.iter().map(|name| (*name).into()).collect(),
            built_in: Some(known),
            ..Provider::new(known.name, known.protocol)
        };
        Self(BUILT_IN.iter().map(provider).collect())
    }
}

impl Providers {
    pub fn get(&self, name: &str) -> Option<&Provider> {
        self.0.iter().find(|provider| provider.name.eq_ignore_ascii_case(name))
    }

    /// One that is new speaks Chat Completions.
    pub fn entry(&mut self, name: &str) -> &mut Provider {
        match self.0.iter().position(|provider| provider.name.eq_ignore_ascii_case(name)) {
            Some(at) => &mut self.0[at],
            None => self.0.push_mut(Provider::new(name, Protocol::Chat)),
        }
    }

    /// The table must have passed its `check`.
    pub fn apply(&mut self, name: &str, written: Written) {
        let provider = self.entry(name);
        provider.protocol = written.protocol.unwrap_or(provider.protocol);
        provider.dialect = written.like.unwrap_or(provider.dialect);
        provider.base_url = written.base_url.and_then(|url| parse_url(&url).ok()).or(provider.base_url.take());
        written.key_env.into_iter().for_each(|variable| provider.key_variables = vec![variable]);
        provider.key_command = written.key_command.or(provider.key_command.take());
        provider.headers.extend(written.headers.iter().filter_map(|(name, value)| header(name, value)));
        written.version.into_iter().for_each(|version| provider.version = version);
    }

    pub fn unknown(&self, name: &str) -> String {
        let names: Vec<_> = self.0.iter().map(|provider| provider.name.as_str()).collect();
        format!(
            "There is no provider `{name}`. Give --model one of {}, or add it under [providers] in config.toml. A gateway's own ids go after its provider, as in anthropic/{name}/ID.",
            names.join(", ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_work_as_people_write_them() {
        let route = |name: &str, url: Url| {
            let mut provider = Providers::default().entry(name).clone();
            provider.base_url = Some(url);
            provider.url("x").to_string()
        };
        for (host, url) in [
            ("0.0.0.0", "http://127.0.0.1:11434/v1/x"),
            (":1", "http://127.0.0.1:1/v1/x"),
            ("box:80", "http://box/v1/x"),
            ("[::1]", "http://[::1]:11434/v1/x"),
            ("https://box/llm/v1/", "https://box/llm/v1/x"),
        ] {
            assert_eq!(route("ollama", parse_host(host, 11434).unwrap()), url);
        }
        for (name, base, url) in [
            ("anthropic", "http://a/v1", "http://a/v1/x"),
            ("anthropic", "http://a/b", "http://a/b/v1/x"),
            ("openai", "http://a", "http://a/v1/x"),
            ("other", "http://a/b/?v=1", "http://a/b/x?v=1"),
            ("deepseek", "http://a", "http://a/x"),
        ] {
            assert_eq!(route(name, parse_url(base).unwrap()), url);
        }
    }
}
