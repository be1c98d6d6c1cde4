//! Making do with what real servers send: JSON that only their own language reads, stray events, and a lost session.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use regex::{Captures, Regex};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Response,
    StreamableHttpResponseLimits,
};
use rmcp_sse::Sse;

use super::MAX_MESSAGE_BYTES;
use super::wire::{Fault, Wire, too_large};

#[expect(clippy::unwrap_used, reason = "constant patterns")]
static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    let half = r"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)";
    [r"\\u[dD]|NaN|Infinity", half, r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#].map(|pattern| Regex::new(pattern).unwrap())
});

/// Python writes `NaN`, and JavaScript half an emoji where it has cut a string.
pub fn mend(json: &str) -> Cow<'_, str> {
    let [suspect, half, number] = &*PATTERNS;
    if !suspect.is_match(json) {
        return json.into();
    }
    let instead = |better: &'static str| move |found: &Captures| found.get(1).map_or(&found[0], |_| better).to_owned();
    number.replace_all(&half.replace_all(json, instead("\u{fffd}")), instead("null")).into_owned().into()
}

type Events = BoxStream<'static, Result<Sse, SseError>>;
type Failure = StreamableHttpError<reqwest::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct Client {
    pub plain: reqwest::Client,
    /// The same with a login, where there is one. As two types, they would double the size of rmcp's transport.
    pub logged_in: Option<AuthClient<reqwest::Client>>,
    pub wire: Arc<Wire>,
}

impl Client {
    /// An event that is no message keeps only its id, from which a cut stream is taken up.
    fn sift(&self, events: Events) -> Events {
        let (log, wire) = (self.wire.log.clone(), self.wire.clone());
        let sift = move |mut event: Sse| {
            match event.data.take().filter(|data| !data.trim().is_empty()) {
                Some(data) if data.contains("\"jsonrpc\"") => event.data = Some(mend(&data).into()),
                Some(data) => log.push_line("event", data.as_bytes()),
                None => {}
            }
            event
        };
        // rmcp would only close the stream, and its error's type is private.
        let explain = move |error: &SseError| {
            if error.to_string().contains("exceeded the maximum size") {
                wire.fail(Fault::Other(too_large()));
            }
        };
        events.map_ok(sift).inspect_err(explain).boxed()
    }
}

/// The makers' own examples answer 400 to a session that they do not know, where the protocol says 404.
fn is_lost_session(said: &str) -> bool {
    let said = said.to_lowercase();
    (said.contains("bad request") || said.starts_with("http 400")) && said.contains("session")
}

impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Response, Failure> {
        let (had_session, mut limits) = (session.is_some(), StreamableHttpResponseLimits::default());
        (limits.max_sse_event_size, limits.max_json_response_size) = (MAX_MESSAGE_BYTES, MAX_MESSAGE_BYTES);
        let response = match &self.logged_in {
            Some(client) => {
                client.post_message_with_response_limits(uri, message, session, token, headers, limits).await
            }
            None => self.plain.post_message_with_response_limits(uri, message, session, token, headers, limits).await,
        };
        match response {
            Ok(Response::Sse(events, session)) => Ok(Response::Sse(self.sift(events), session)),
            Ok(Response::Json(ServerJsonRpcMessage::Error(refusal), _))
                if had_session && is_lost_session(&refusal.error.message) =>
            {
                Err(Failure::SessionExpired)
            }
            Err(Failure::UnexpectedServerResponse(said)) if had_session && is_lost_session(&said) => {
                Err(Failure::SessionExpired)
            }
            other => other,
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        match &self.logged_in {
            Some(client) => client.delete_session(uri, session, token, headers).await,
            None => self.plain.delete_session(uri, session, token, headers).await,
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Failure> {
        let events = match &self.logged_in {
            Some(client) => {
                client
                    .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, MAX_MESSAGE_BYTES)
                    .await
            }
            None => {
                self.plain
                    .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, MAX_MESSAGE_BYTES)
                    .await
            }
        };
        Ok(self.sift(events?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_makes_it_panic() {
        crate::fuzz::texts(
            &[r#"{"a": [NaN, -Infinity, "NaN \ud83d \ud83d\ude00 \\ud83d"]}"#, r#"{"a": "NaN \ud83d\ude00"}"#],
            |text| {
                let (before, after) =
                    (serde_json::from_str::<serde_json::Value>(text).ok(), serde_json::from_str(&mend(text)).ok());
                assert!(before.is_none() || before == after);
            },
        );
    }
}
