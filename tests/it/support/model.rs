//! A scripted model server on loopback, for all three protocols. A request that the real API would refuse fails the test.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Call, openai, strict};

#[derive(Clone, Default)]
pub struct Reply {
    pub thinking: Option<String>,
    pub text: String,
    pub calls: Vec<Call>,
    /// Whole blocks of other kinds.
    pub other: Vec<Value>,
    pub stop: Option<&'static str>,
    /// The tokens of the prompt, in place of 20,000.
    pub tokens: Option<u64>,
    /// Sent in place of the stream, in pieces of a few bytes.
    pub raw: Option<String>,
    pub status: Option<u16>,
    pub headers: Vec<(&'static str, String)>,
    /// What happens once this many events are sent.
    pub fault: Option<(usize, Fault)>,
    /// The pause before each event.
    pub pace: Option<Duration>,
}

#[derive(Clone, Copy)]
pub enum Fault {
    Cut,
    /// Silence until `Model::release`.
    Hold,
    Pings(Duration),
    Overloaded,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn calls(calls: impl IntoIterator<Item = Call>) -> Self {
        Self { calls: calls.into_iter().collect(), ..Self::default() }
    }

    pub fn raw(body: &str) -> Self {
        Self { raw: Some(body.into()), ..Self::default() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self {
            status: Some(status),
            ..Self::raw(&json!({"type": "error", "error": {"type": "error", "message": message}}).to_string())
        }
    }

    pub fn saying(self, text: &str) -> Self {
        Self { text: text.into(), ..self }
    }

    pub fn thinking(self, thinking: &str) -> Self {
        Self { thinking: Some(thinking.into()), ..self }
    }

    pub fn stop(self, reason: &'static str) -> Self {
        Self { stop: Some(reason), ..self }
    }

    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn cut_after(self, events: usize) -> Self {
        Self { fault: Some((events, Fault::Cut)), ..self }
    }

    pub fn hold_after(self, events: usize) -> Self {
        Self { fault: Some((events, Fault::Hold)), ..self }
    }

    pub fn ping_after(self, events: usize, time: Duration) -> Self {
        Self { fault: Some((events, Fault::Pings(time))), ..self }
    }

    pub fn overloaded_after(self, events: usize) -> Self {
        Self { fault: Some((events, Fault::Overloaded)), ..self }
    }

    /// Text comes ten characters to an event, after two events that start the message and the block.
    fn events(&self, body: &Value, number: usize) -> Vec<Value> {
        let deltas = |kind: &str, field: &str, text: &str| -> Vec<Value> {
            let chars: Vec<_> = text.chars().collect();
            chars
                .chunks(10.max(chars.len() / 2000))
                .map(|piece| json!({"type": kind, field: String::from_iter(piece)}))
                .collect()
        };
        let mut blocks = Vec::new();
        if let Some(thinking) = &self.thinking {
            let signature = strict::sign(thinking, body, body["messages"].as_array().unwrap().len());
            let signed = [
                deltas("thinking_delta", "thinking", thinking),
                vec![json!({"type": "signature_delta", "signature": signature})],
            ];
            blocks.push((json!({"type": "thinking", "thinking": "", "signature": ""}), signed.concat()));
        }
        if !self.text.is_empty() {
            blocks.push((json!({"type": "text", "text": ""}), deltas("text_delta", "text", &self.text)));
        }
        blocks.extend(self.other.iter().map(|block| (block.clone(), Vec::new())));
        for (n, (name, input)) in self.calls.iter().enumerate() {
            // A string stands for JSON that is sent as it is.
            let input = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
            let start = json!({"type": "tool_use", "id": format!("toolu_{number}_{n}"), "name": name, "input": {}});
            blocks.push((start, deltas("input_json_delta", "partial_json", &input)));
        }
        let (input, cached) = self.tokens.map_or((2000, 18_000), |tokens| (tokens, 0));
        let usage = json!({"input_tokens": input, "cache_read_input_tokens": cached, "output_tokens": 1});
        let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}})];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
            events.extend(
                deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let stop = self.stop.unwrap_or(if self.calls.is_empty() { "end_turn" } else { "tool_use" });
        let details = (stop == "refusal").then(|| json!({"category": "cyber", "explanation": "looks like an exploit"}));
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop, "stop_details": details}, "usage": {"output_tokens": 100}}));
        events.push(json!({"type": "message_stop"}));
        events
    }
}

#[derive(Clone)]
pub struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
    /// In the shape of Messages, and as it was sent.
    pub body: Value,
    pub wire: Value,
    pub size: usize,
    pub arrived: Instant,
}

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub text: String,
    pub is_error: bool,
    pub image: Option<Value>,
}

impl Request {
    pub fn blocks(&self, kind: &str) -> Vec<Value> {
        let blocks =
            self.body["messages"].as_array().unwrap().iter().flat_map(|message| strict::blocks(&message["content"]));
        blocks.filter(|block| block["type"] == kind).collect()
    }

    pub fn tools(&self) -> Vec<String> {
        self.body["tools"].as_array().into_iter().flatten().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }

    /// Those after the built-in ones.
    pub fn later_tools(&self) -> Vec<String> {
        self.tools().into_iter().skip_while(|name| name != "WebSearch").skip(1).collect()
    }

    /// The text blocks of both roles.
    pub fn texts(&self) -> Vec<String> {
        self.blocks("text").iter().map(|block| block["text"].as_str().unwrap().into()).collect()
    }

    pub fn said(&self) -> String {
        self.texts().join("\n")
    }

    pub fn system(&self) -> &str {
        self.body["system"][0]["text"].as_str().unwrap_or_default()
    }

    pub fn results(&self) -> Vec<ToolResult> {
        let result = |block: Value| {
            let content = strict::blocks(&block["content"]);
            let text = content.iter().filter_map(|part| part["text"].as_str()).collect();
            ToolResult {
                text,
                is_error: block["is_error"] == true,
                image: content.iter().find_map(|part| part.get("source")).cloned(),
            }
        };
        self.blocks("tool_result").into_iter().map(result).collect()
    }
}

struct State {
    script: Box<dyn FnMut(&Request) -> Reply + Send>,
    requests: Vec<Request>,
    refused: Vec<String>,
    /// What other paths answer, in turn. The last answer stays.
    pages: HashMap<String, VecDeque<Value>>,
    visits: Vec<String>,
    key: Option<String>,
}

impl State {
    fn visit(&mut self, path: &str) -> Response {
        self.visits.push(path.into());
        let Some(answers) = self.pages.get_mut(path) else { return StatusCode::NOT_FOUND.into_response() };
        let answer = if answers.len() > 1 { answers.pop_front().unwrap() } else { answers[0].clone() };
        ([("content-type", "application/json")], answer.to_string()).into_response()
    }
}

pub struct Model {
    pub address: std::net::SocketAddr,
    pub runtime: tokio::runtime::Runtime,
    state: Arc<Mutex<State>>,
    gate: Arc<Semaphore>,
}

impl Model {
    /// Plays the replies in order, and then says `FINISHED`.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        let mut replies: VecDeque<_> = replies.into_iter().collect();
        Self::with(move |_| replies.pop_front().unwrap_or_else(|| Reply::text("FINISHED")))
    }

    /// One call to a reply.
    pub fn calling(calls: impl IntoIterator<Item = Call>) -> Self {
        Self::new(calls.into_iter().map(|call| Reply::calls([call])))
    }

    pub fn with(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let (requests, refused, pages, visits, key) = Default::default();
        let state = Arc::new(Mutex::new(State { script: Box::new(script), requests, refused, pages, visits, key }));
        let gate = Arc::new(Semaphore::new(0));
        let shared = (state.clone(), gate.clone());
        let handle = move |uri: Uri, headers: HeaderMap, bytes: Bytes| async move {
            let (mut state, arrived) = (shared.0.lock().unwrap(), Instant::now());
            if state
                .key
                .as_ref()
                .is_some_and(|key| !headers.values().any(|value| value.to_str().unwrap().ends_with(key)))
            {
                return (StatusCode::UNAUTHORIZED, r#"{"error": {"message": "Incorrect API key"}}"#).into_response();
            }
            let wire: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            let read = match uri.path().rsplit('/').next() {
                Some("messages") => Ok(wire.clone()),
                Some("responses") => openai::from_responses(&wire),
                Some("completions") => openai::from_chat(&wire),
                _ => return state.visit(uri.path()),
            };
            let checked = read.clone().and_then(|body| strict::check(&body));
            let request = Request { uri, headers, body: read.unwrap_or_default(), wire, size: bytes.len(), arrived };
            let reply = match checked {
                Ok(()) => (state.script)(&request),
                Err(why) => Reply::error(400, state.refused.push_mut(why)),
            };
            let response = respond(&reply, &request, state.requests.len(), shared.1);
            state.requests.push(request);
            response
        };
        let routes = axum::Router::new().fallback(handle).layer(axum::extract::DefaultBodyLimit::max(32 << 20));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let listener = axum::serve::ListenerExt::tap_io(listener, |connection| connection.set_nodelay(true).unwrap());
        runtime.spawn(async { axum::serve(listener, routes).await });
        Self { address, runtime, state, gate }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn page(&self, path: &str, answer: Value) {
        self.state.lock().unwrap().pages.entry(path.into()).or_default().push_back(answer);
    }

    pub fn visits(&self) -> Vec<String> {
        self.state.lock().unwrap().visits.clone()
    }

    /// From now on it refuses any other.
    pub fn wants_key(&self, key: &str) {
        self.state.lock().unwrap().key = Some(key.into());
    }

    /// Lets one held stream go on.
    pub fn release(&self) {
        self.gate.add_permits(1);
    }

    pub fn count(&self) -> usize {
        self.state.lock().unwrap().requests.len()
    }

    pub fn request(&self, n: usize) -> Request {
        assert!(super::eventually(|| self.count() > n), "request {n} never came");
        self.state.lock().unwrap().requests[n].clone()
    }

    pub fn all(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn last(&self) -> Request {
        self.request(self.count().saturating_sub(1))
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.state.lock().unwrap().refused, [""; 0], "the API would refuse a request");
        }
    }
}

fn frame(event: &Value) -> std::io::Result<Vec<u8>> {
    let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    Ok(format!("{name}data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), Into::into)).into())
}

fn respond(reply: &Reply, request: &Request, number: usize, gate: Arc<Semaphore>) -> Response {
    let mut before: Vec<_> = match &reply.raw {
        Some(raw) => raw.as_bytes().chunks(7).map(|piece| Ok(piece.to_vec())).collect(),
        None => match request.uri.path().rsplit('/').next() {
            Some("responses") => openai::responses_events(reply, &request.wire["model"], number),
            Some("completions") => openai::chat_events(reply, number),
            _ => reply.events(&request.body, number),
        }
        .iter()
        .map(frame)
        .collect(),
    };
    let after = before.split_off(reply.fault.map_or(before.len(), |(at, _)| at));
    let fault = match reply.fault.map(|(_, fault)| fault) {
        None => stream::empty().boxed(),
        Some(Fault::Cut) => stream::once(tokio::task::yield_now()).map(|()| Err(std::io::Error::other("cut"))).boxed(),
        Some(Fault::Hold) => {
            stream::once(async move { gate.acquire().await.unwrap().forget() }).map(|()| Ok(Vec::new())).boxed()
        }
        Some(Fault::Pings(time)) => stream::iter(0..20)
            .then(move |_| tokio::time::sleep(time / 20))
            .map(|()| frame(&json!({"type": "ping"})))
            .boxed(),
        Some(Fault::Overloaded) => stream::iter([frame(
            &json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        )])
        .boxed(),
    };
    let mut response = Response::builder().status(reply.status.unwrap_or(200));
    for (name, value) in &reply.headers {
        response = response.header(*name, value);
    }
    let kind = if reply.status.is_some() { "application/json" } else { "text/event-stream" };
    let pace = reply.pace;
    let events = stream::iter(before).chain(fault).chain(stream::iter(after)).then(move |event| async move {
        futures_util::future::OptionFuture::from(pace.map(tokio::time::sleep)).await;
        event
    });
    response.header("content-type", kind).body(Body::from_stream(events)).unwrap()
}
