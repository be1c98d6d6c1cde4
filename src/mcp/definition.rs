//! A server as the settings describe it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::permissions::Source;
use crate::text;

const MAX_NAME_CHARS: usize = 100;

/// As `config.toml` writes it; the aliases are Codex's names. Claude Code's JSON is brought into this shape.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    pub r#type: Option<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    #[serde(alias = "http_headers")]
    pub headers: BTreeMap<String, String>,
    /// A shell command that prints more headers, as a JSON object.
    pub headers_helper: Option<String>,
    pub oauth: OAuth,
    #[serde(alias = "tool_timeout_sec")]
    pub timeout_secs: Option<f64>,
    #[serde(alias = "startup_timeout_sec")]
    pub startup_timeout_secs: Option<f64>,
    /// Declares its tools directly, however many there are.
    pub always_load: Option<bool>,
    pub enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub callback_port: Option<u16>,
    /// With spaces between them.
    pub scopes: Option<String>,
    pub grant: Option<Grant>,
    /// A PEM file whose key signs for the client, in place of a secret.
    pub private_key_file: Option<String>,
    pub identity_provider: Option<IdentityProvider>,
}

/// A company's sign-on, whose ID token is exchanged for the server's token.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct IdentityProvider {
    pub issuer: String,
    pub token_endpoint: String,
    pub client_id: String,
    pub id_token: String,
}

impl OAuth {
    pub(super) fn is_unattended(&self) -> bool {
        self.grant == Some(Grant::ClientCredentials) || self.identity_provider.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    AuthorizationCode,
    /// The client logs in as itself, with no browser.
    ClientCredentials,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub written: Written,
    /// Where its program starts, and what its relative paths start from.
    pub dir: PathBuf,
    pub source: Source,
}

impl Written {
    /// Only the keys that say something.
    pub fn to_value(&self) -> Value {
        fn prune(value: &mut Value) -> bool {
            match value {
                Value::Object(fields) => {
                    fields.retain(|_, field| prune(field));
                    !fields.is_empty()
                }
                Value::Array(items) => !items.is_empty(),
                other => !other.is_null(),
            }
        }
        let mut value = serde_json::to_value(self).unwrap_or_default();
        prune(&mut value);
        value
    }

    pub(super) fn renews_its_key(&self) -> bool {
        self.headers_helper.is_some() || self.oauth.is_unattended()
    }

    pub(super) fn has_own_key(&self) -> bool {
        self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Every text in which variables are expanded, and whether it goes to another machine.
    pub(super) fn texts(&mut self) -> impl Iterator<Item = (&mut String, bool)> {
        let OAuth { client_id, client_secret, private_key_file, identity_provider, .. } = &mut self.oauth;
        let local = self.command.iter_mut().chain(&mut self.args).chain(self.env.values_mut()).chain(&mut self.cwd);
        let remote = self.url.iter_mut().chain(self.headers.values_mut()).chain(client_id).chain(client_secret);
        let remote = remote.chain(identity_provider.as_mut().map(|provider| &mut provider.id_token));
        local.chain(private_key_file).map(|text| (text, false)).chain(remote.map(|text| (text, true)))
    }
}

impl Definition {
    pub fn new(name: &str, mut written: Written, dir: PathBuf, source: Source) -> Result<Self, String> {
        for text in [&mut written.command, &mut written.url, &mut written.r#type] {
            *text = text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(Into::into);
        }
        written.r#type.iter_mut().for_each(|kind| kind.make_ascii_lowercase());
        let is_time = |seconds: &f64| Duration::try_from_secs_f64(*seconds).is_ok_and(|time| !time.is_zero());
        let problem = match (written.r#type.as_deref(), &written.command, &written.url) {
            _ if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARS => {
                Some(format!("a server's name has 1 to {MAX_NAME_CHARS} characters"))
            }
            _ if !written.timeout_secs.iter().chain(&written.startup_timeout_secs).all(is_time) => {
                Some("a time limit must be more than 0".into())
            }
            _ if written.enabled == Some(false) => None,
            (_, Some(_), Some(_)) => Some("give it a `command` or a `url`, not both".into()),
            (None | Some("stdio"), Some(_), _) => None,
            (None | Some("http" | "streamable-http" | "streamablehttp" | "streamable_http" | "sse"), _, Some(_)) => {
                None
            }
            (_, None, None) => Some("it needs a `command` or a `url`".into()),
            (Some(kind), ..) => {
                Some(format!("the type `{kind}` does not fit; use stdio with a `command`, or http with a `url`"))
            }
        };
        problem.map_or_else(|| Ok(Self { name: name.trim().into(), written, dir, source }), Err)
    }

    pub fn is_enabled(&self) -> bool {
        self.written.enabled != Some(false)
    }

    /// What the names of its tools and prompts start with.
    pub fn prefix(&self) -> String {
        format!("mcp__{}__", super::names::legal(&self.name))
    }

    /// For showing: no variable is expanded, and an address is without its query, which often holds a key.
    pub fn target(&self) -> String {
        let whole = self.whole_target();
        whole
            .split_once('?')
            .filter(|_| self.written.url.is_some())
            .map_or(whole.clone(), |(address, _)| format!("{address}?…"))
    }

    fn whole_target(&self) -> String {
        let words = self
            .written
            .command
            .iter()
            .chain(&self.written.args)
            .map(|word| text::word(word))
            .chain(self.written.url.clone());
        words.collect::<Vec<_>>().join(" ")
    }

    /// All that it would do, for the person who is asked to trust it.
    pub fn claim(&self) -> String {
        let rest = Written { r#type: None, command: None, args: Vec::new(), url: None, ..self.written.clone() };
        let rest = if rest == Written::default() { String::new() } else { format!("\nwith {}", rest.to_value()) };
        let verb = if self.written.url.is_some() { "connect to" } else { "run" };
        format!("{verb} the MCP server {:?}: {}{rest}", self.name, self.whole_target())
    }
}
