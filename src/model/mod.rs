//! Talking to a model: a provider-neutral request goes in, deltas and then a reply come out.

mod anthropic;
mod catalogue;
mod chat;
mod client;
mod discover;
mod error;
mod failure;
mod http;
mod provider;
mod responses;
mod script;
mod wire;

use std::path::PathBuf;
use std::time::Duration;

pub use catalogue::{Catalogue, DEFAULT_MODEL, Model, Price, Thinking};
pub use client::Client;
pub use error::{Error, Kind};
pub use provider::{ANTHROPIC, Dialect, Key, Protocol, Provider, Providers, Written};
pub(crate) use provider::{header, key_variables, parse_host, parse_url};

use crate::protocol::{Block, CallResult, Delta, Image, ToolSpec, Usage};

/// How to reach any provider, and how patient to be with it.
#[derive(Clone, Debug)]
pub struct Network {
    /// PEM files with certificates to trust beside the system's.
    pub ca_files: Vec<PathBuf>,
    pub(crate) variables: crate::net::Variables,
    pub first_byte_timeout: Duration,
    pub idle_timeout: Duration,
    pub max_retries: u32,
    /// Where key commands run.
    pub home: PathBuf,
}

impl Network {
    pub fn new(home: PathBuf) -> Self {
        Self {
            ca_files: Vec::new(),
            variables: crate::net::Variables::from_environment(),
            first_byte_timeout: Duration::from_secs(600),
            idle_timeout: Duration::from_secs(300),
            max_retries: 6,
            home,
        }
    }
}

#[derive(Clone)]
pub struct Request<'a> {
    pub model: &'a Model,
    /// The id of the conversation, by which some servers find its cache.
    pub conversation: &'a str,
    /// About how large it is.
    pub tokens: u64,
    /// None leaves the limit to the server.
    pub max_tokens: Option<u64>,
    pub effort: Option<&'a str>,
    pub system: &'a str,
    pub tools: Vec<&'a ToolSpec>,
    pub messages: Vec<Message<'a>>,
    /// Lets the provider search the web.
    pub search: Option<&'a Domains>,
}

/// Where a search may look, or where it may not.
#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
pub struct Domains {
    pub allowed_domains: Option<Vec<String>>,
    pub blocked_domains: Option<Vec<String>>,
}

impl<'a> Request<'a> {
    /// With no tools and no effort.
    pub fn new(
        model: &'a Model,
        conversation: &'a str,
        system: &'a str,
        messages: Vec<Message<'a>>,
        tokens: u64,
    ) -> Self {
        Self {
            model,
            conversation,
            tokens,
            max_tokens: model.max_tokens(tokens),
            effort: None,
            system,
            tools: Vec::new(),
            messages,
            search: None,
        }
    }
}

/// Roles alternate, and no message is empty.
#[derive(Clone, Debug, PartialEq)]
pub enum Message<'a> {
    User(Vec<Input<'a>>),
    Assistant(Vec<&'a Block>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input<'a> {
    Text(&'a str),
    Image(&'a Image),
    /// `images` are those of the result that are not left out.
    Result {
        result: &'a CallResult,
        images: Vec<&'a Image>,
    },
    /// Stands in for the result of this call, which a crash has lost.
    Lost(&'a str),
}

/// Receives a reply as it streams.
pub trait Listener {
    fn delta(&mut self, delta: Delta) -> impl Future<Output = ()> + Send;

    /// Receives the usage reported so far, which is billed even if the stream then fails.
    fn report_usage(&mut self, _usage: Usage) {}
}
