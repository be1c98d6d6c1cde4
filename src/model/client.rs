//! Sending one request to any provider: its key, its protocol, and the stream that comes back.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder, Response, Url};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::wire::Assembler;
use super::{
    Dialect, Error, Key, Kind, Listener, Network, Protocol, Provider, Request, anthropic, chat, failure, http,
    responses, script,
};
use crate::lock::lock;
use crate::process::{Children, End, Shell, Stream};
use crate::protocol::{Block, Reply, Stop, Usage};
use crate::text;

/// A password manager may wait for a fingerprint.
const KEY_COMMAND_TIME: Duration = Duration::from_secs(60);
const MAX_KEY_BYTES: usize = 64 << 10;

pub struct Client {
    pub network: Network,
    /// For plain and for secure addresses. Built on first use, since loading certificates takes longer than the start.
    http: [OnceCell<reqwest::Client>; 2],
    /// What each key command has printed.
    keys: Mutex<HashMap<String, Key>>,
    children: Children,
}

impl Client {
    pub fn new(network: Network) -> Self {
        Self { network, http: Default::default(), keys: Mutex::default(), children: Children::default() }
    }

    async fn key(&self, provider: &Provider) -> Result<Option<Key>, Error> {
        let Some(command) = provider.key_command.as_ref().filter(|_| provider.key.is_none()) else {
            return Ok(provider.key.clone());
        };
        if let Some(key) = lock(&self.keys).get(command) {
            return Ok(Some(key.clone()));
        }
        let (mut output, mut errors) = (Vec::new(), Vec::new());
        let print = |stream, bytes: &[u8]| {
            let kept = if stream == Stream::Output { &mut output } else { &mut errors };
            kept.extend(bytes.iter().take(MAX_KEY_BYTES.saturating_sub(kept.len())));
        };
        let shell = Shell { separate_errors: true, ..Shell::new(command, &self.network.home, KEY_COMMAND_TIME) };
        let failure =
            match shell.run(&self.children, &CancellationToken::new(), print).await.map(|finished| finished.end) {
                Ok(End::Exited(0)) => {
                    // `pass` prints notes after the first line.
                    let output = String::from_utf8_lossy(&output);
                    let key = Key::new(
                        output.trim_start().lines().next().unwrap_or_default(),
                        format!("the output of the key command for {}", provider.name),
                    );
                    let key = key.map_err(|why| Error::new(Kind::Fatal, format!("No key: {why}")))?;
                    lock(&self.keys).insert(command.clone(), key.clone());
                    return Ok(Some(key));
                }
                Ok(End::Exited(code)) => {
                    format!("exited with {code}: {}", text::one_line(&String::from_utf8_lossy(&errors), 300))
                }
                Ok(_) => format!("took over {} s", KEY_COMMAND_TIME.as_secs()),
                Err(error) => format!("cannot start: {error}"),
            };
        Err(Error::new(
            Kind::Fatal,
            format!("The key command for {} {}", provider.name, failure.trim_end_matches([':', ' '])),
        ))
    }

    /// Sends a request with this provider's key, and no other's. A key from a command that is refused is fetched anew, once.
    pub(super) async fn send(
        &self,
        provider: &Provider,
        (method, url): (Method, Url),
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        provider.problem().map_or(Ok(()), |problem| Err(Error::new(Kind::Fatal, problem)))?;
        let secure = url.scheme() == "https";
        let http =
            self.http[usize::from(secure)].get_or_try_init(|| async { http::client(&self.network, secure) }).await?;
        let mut may_be_stale =
            provider.key_command.as_ref().is_some_and(|command| lock(&self.keys).contains_key(command));
        loop {
            let (key, mut request) = (self.key(provider).await?, http.request(method.clone(), url.clone()));
            let is_messages = provider.protocol == Protocol::Messages;
            if let Some(key) = &key {
                let is_token = key.origin == "ANTHROPIC_AUTH_TOKEN";
                // A helper's output can be either kind, so Claude Code sends it as both.
                let is_either = provider.key.is_none();
                request = if is_messages && !is_token { request.header("x-api-key", &key.secret) } else { request };
                request =
                    if !is_messages || is_token || is_either { request.bearer_auth(&key.secret) } else { request };
            }
            request = if is_messages { request.header("anthropic-version", &provider.version) } else { request };
            let response =
                http::send(complete(request).headers(provider.headers.clone()), provider, &self.network).await?;
            let kind = http::header(response.headers(), "content-type").unwrap_or_default();
            let wants_stream = method == Method::POST && !url.path().contains("/api/generate");
            if response.status().is_success() && !kind.contains("html") && !(wants_stream && kind.contains("json")) {
                return Ok(response);
            }
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = http::body(response, http::MAX_ERROR_BYTES, &self.network).await;
            let error =
                failure::of_response(status, &headers, &hide(&body, key.as_ref(), provider), provider, key.as_ref());
            if error.kind == Kind::Key {
                provider.key_command.iter().for_each(|command| drop(lock(&self.keys).remove(command)));
            }
            if error.kind != Kind::Key || !std::mem::take(&mut may_be_stale) {
                return Err(error);
            }
        }
    }

    /// Sends the request once. Dropping the future abandons it.
    pub async fn stream(
        &self,
        provider: &Provider,
        request: &Request<'_>,
        listener: &mut impl Listener,
    ) -> Result<Reply, Error> {
        let model = request.model.name();
        if let Some(window) =
            request.model.context.filter(|window| provider.dialect == Dialect::Ollama && request.tokens > window.get())
        {
            let said = format!(
                "The request has about {} tokens, and Ollama would silently cut it to {window}. Raise OLLAMA_CONTEXT_LENGTH.",
                request.tokens
            );
            return Err(Error::new(Kind::ContextFull, said));
        }
        let (route, body, mut assembler): (_, _, Box<dyn Assembler>) = match provider.protocol {
            Protocol::Messages => ("messages", anthropic::encode(request), Box::<anthropic::Assembly>::default()),
            Protocol::Responses => ("responses", responses::encode(request), Box::<responses::Assembly>::default()),
            Protocol::Chat => {
                ("chat/completions", chat::encode(request, provider), Box::new(chat::Assembly::new(model.clone())))
            }
            Protocol::Scripted => {
                return Ok(Reply {
                    model,
                    blocks: script::play(request, listener).await,
                    stop: Stop::Finished,
                    usage: Usage::default(),
                });
            }
        };
        let body = http::Bytes::from(body.map_err(|error| Error::new(Kind::Fatal, error.to_string()))?);
        let complete = |post: RequestBuilder| post.header("content-type", "application/json").body(body.clone());
        let response = self.send(provider, (Method::POST, provider.url(route)), complete).await?;
        // Ollama is silent while it writes a call.
        let silence =
            if provider.dialect == Dialect::Ollama { self.network.first_byte_timeout } else { Duration::ZERO };
        let events = http::events(response.bytes_stream(), self.network.idle_timeout.max(silence));
        let (blocks, stop, usage) = assemble(events, assembler.as_mut(), listener).await.map_err(|mut error| {
            let from_command = provider.key_command.as_ref().and_then(|command| lock(&self.keys).get(command).cloned());
            error.message = hide(&error.message, provider.key.as_ref().or(from_command.as_ref()), provider);
            error
        })?;
        Ok(Reply { model, blocks, stop, usage })
    }
}

/// Servers and proxies quote the key that they refuse.
fn hide(said: &str, key: Option<&Key>, provider: &Provider) -> String {
    let base = provider.base();
    let login = base.password().map(|password| {
        [
            password.into(),
            base64::Engine::encode(
                &base64::engine::general_purpose::STANDARD,
                format!("{}:{password}", base.username()),
            ),
        ]
    });
    let headers =
        provider.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next()).map(String::from);
    let secrets = key.map(|key| key.secret.clone()).into_iter().chain(headers).chain(login.into_iter().flatten());
    secrets.filter(|secret| secret.len() >= 8).fold(said.into(), |said, secret| said.replace(&secret, "[key]"))
}

async fn assemble(
    mut events: http::Events,
    assembler: &mut dyn Assembler,
    listener: &mut impl Listener,
) -> Result<(Vec<Block>, Stop, Usage), Error> {
    let mut deltas = Vec::new();
    let mark_as_cut = |error| Error { is_stream_cut: true, ..error };
    while let Some(data) = events.next().await.transpose().map_err(mark_as_cut)? {
        if data.trim().is_empty() {
            continue;
        }
        let fed = assembler.feed(&data, &mut deltas);
        listener.report_usage(assembler.get_usage());
        let has_ended = fed?;
        for delta in deltas.drain(..) {
            listener.delta(delta).await;
        }
        if has_ended {
            // Only a body that was read to its end leaves the connection fit for the next request.
            tokio::spawn(events.take(4).count());
            return assembler.finish();
        }
    }
    if assembler.is_whole() {
        assembler.finish()
    } else {
        Err(mark_as_cut(Error::transient("The stream was cut: it ended before the reply did")))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::protocol::Delta;

    impl Listener for Vec<Delta> {
        async fn delta(&mut self, delta: Delta) {
            self.push(delta);
        }
    }

    /// The recorded streams, with text of several bytes to a character and each kind of line ending.
    fn streams() -> Vec<(String, Vec<u8>)> {
        let files = crate::store::entries(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/streams").as_ref());
        let mut streams = Vec::new();
        for file in files.map(|file| file.path()).filter(|file| file.extension().is_some_and(|kind| kind == "sse")) {
            let text = std::fs::read_to_string(&file)
                .unwrap()
                .replace("main", "mäin 解🦀")
                .replace("\n\ndata", "\n\n: alive\n\ndata");
            streams.extend(
                ["\n", "\r\n"]
                    .map(|end| (file.file_name().unwrap().display().to_string(), text.replace('\n', end).into())),
            );
        }
        streams.sort();
        streams
    }

    fn parse(name: &str, bytes: &[u8], cuts: &[usize]) -> String {
        let mut assembler: Box<dyn Assembler> = match name.split('-').next() {
            Some("messages") => Box::<anthropic::Assembly>::default(),
            Some("responses") => Box::<responses::Assembly>::default(),
            _ => Box::<chat::Assembly>::default(),
        };
        let mut edges: Vec<_> = cuts.iter().map(|cut| cut % bytes.len()).chain([0, bytes.len()]).collect();
        edges.sort_unstable();
        let chunks: Vec<_> =
            edges.windows(2).map(|edge| Ok(http::Bytes::copy_from_slice(&bytes[edge[0]..edge[1]]))).collect();
        let (runtime, mut deltas) =
            (tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap(), Vec::new());
        let events = http::events(futures_util::stream::iter(chunks), Duration::from_secs(60));
        let reply = runtime.block_on(assemble(events, assembler.as_mut(), &mut deltas)).unwrap();
        format!("{reply:?} {deltas:?}")
    }

    #[test]
    fn a_stream_parses_alike_byte_by_byte() {
        for (name, bytes) in streams() {
            assert_eq!(
                parse(&name, &bytes, &(0..bytes.len()).collect::<Vec<_>>()),
                parse(&name, &bytes, &[]),
                "{name}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_stream_parses_alike_wherever_it_is_split((name, bytes) in proptest::sample::select(streams()), cuts in proptest::collection::vec(any::<usize>(), 1..40)) {
            prop_assert_eq!(parse(&name, &bytes, &cuts), parse(&name, &bytes, &[]));
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let streams = streams();
        crate::fuzz::bytes(&streams.iter().map(|(_, bytes)| &bytes[..]).collect::<Vec<_>>(), |bytes| {
            let assemblers: [Box<dyn Assembler>; 3] = [
                Box::<anthropic::Assembly>::default(),
                Box::<responses::Assembly>::default(),
                Box::<chat::Assembly>::default(),
            ];
            for mut assembler in assemblers {
                let text = String::from_utf8_lossy(bytes);
                text.lines()
                    .filter_map(|line| line.strip_prefix("data:"))
                    .for_each(|data| drop(assembler.feed(data, &mut Vec::new())));
                let blocks = assembler.finish().map(|(blocks, ..)| blocks).unwrap_or_default();
                assert!(
                    blocks
                        .iter()
                        .all(|block| !matches!(block, crate::protocol::Block::Call(call) if !call.input.is_object()))
                );
            }
        });
    }
}
