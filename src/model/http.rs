//! The HTTP side of any provider: proxies, certificates, time limits and the event stream.

use std::pin::Pin;
use std::time::{Duration, SystemTime};

use futures_util::{Stream, StreamExt, stream};
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Response};
use sse_stream::SseByteStream;
use tokio::time::timeout;
pub use tokio_util::bytes::Bytes;

use super::{Error, Kind, Network, Provider};
use crate::net;
use crate::text;

/// Several times the longest reply that any model can write, with all its framing.
const MAX_STREAM_BYTES: usize = 128 << 20;
pub const MAX_ERROR_BYTES: usize = 64 << 10;

pub type Events = Pin<Box<dyn Stream<Item = Result<String, Error>> + Send>>;

pub fn client(network: &Network, secure: bool) -> Result<reqwest::Client, Error> {
    let builder =
        net::builder(&network.ca_files, &network.variables, secure).map_err(|why| Error::new(Kind::Fatal, why))?;
    // A redirect would carry the key to an address that nobody configured.
    let client = builder.redirect(reqwest::redirect::Policy::none()).build();
    client.map_err(|error| Error::new(Kind::Fatal, format!("Cannot set up HTTP: {}", net::cause(&error))))
}

pub async fn send(request: RequestBuilder, provider: &Provider, network: &Network) -> Result<Response, Error> {
    let limit = network.first_byte_timeout;
    // A local server says nothing until it has read the prompt, so a retry would only start its work again.
    let sent = timeout(limit, request.send()).await.map_err(|_| {
        let message = format!(
            "No answer within {} s. For a slow server, raise network.first_byte_timeout_secs.",
            limit.as_secs()
        );
        Error::new(Kind::Fatal, message)
    })?;
    sent.map_err(|error| {
        let place = provider.origin();
        let cause = net::cause(&error);
        if cause.contains("certificate") {
            let way_out = "To trust its issuer, name a PEM file in network.ca_file or NODE_EXTRA_CA_CERTS.";
            Error::new(Kind::Fatal, format!("Cannot trust {place}: {cause}. {way_out}"))
        } else if error.is_builder() {
            Error::new(
                Kind::Fatal,
                format!("Cannot build the request: {cause}. Check the key and the provider's settings."),
            )
        } else if error.is_connect() && provider.is_local() {
            Error::new(
                Kind::Unreachable,
                format!(
                    "Cannot reach {} at {place}: {cause}. Start it, or set {}",
                    provider.name,
                    provider.address_setting()
                ),
            )
        } else {
            Error::new(Kind::Unreachable, format!("Cannot reach {place}: {cause}"))
        }
    })
}

/// The start of a body that is not a stream.
pub async fn body(mut response: Response, most: usize, network: &Network) -> String {
    let mut body = Vec::new();
    while body.len() < most
        && let Ok(Ok(Some(chunk))) = timeout(network.idle_timeout, response.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body).into_owned()
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

pub fn requested_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? / per_second).ok()
    };
    let date =
        || httpdate::parse_http_date(header(headers, "retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date)
}

/// The data of each server-sent event. Any bytes, even a comment's, count as a sign of life.
pub fn events(body: impl Stream<Item = reqwest::Result<Bytes>> + Send + 'static, idle: Duration) -> Events {
    let chunks = stream::try_unfold((Box::pin(body), 0), move |(mut body, received)| async move {
        let chunk = timeout(idle, body.next())
            .await
            .map_err(|_| Error::transient(format!("The stream stalled: no data for {} s", idle.as_secs_f32())))?
            .transpose()
            .map_err(|error| Error::transient(format!("The stream was cut: {}", net::cause(&error))))?;
        let received = received + chunk.as_ref().map_or(0, |chunk| chunk.len());
        if received > MAX_STREAM_BYTES {
            return Err(Error::new(
                Kind::Fatal,
                format!("The reply passed the limit of {}", text::limit(MAX_STREAM_BYTES as u64)),
            ));
        }
        Ok(chunk.map(|chunk| (chunk, (body, received))))
    });
    Box::pin(SseByteStream::new(chunks).filter_map(|event| async {
        let unreadable = |error: &dyn std::fmt::Display| Error::transient(format!("The stream is unreadable: {error}"));
        match event {
            Ok(event) => event.data.map(Ok),
            Err(sse_stream::Error::Body(error)) => {
                Some(Err(error.downcast().map_or_else(|other| unreadable(&other), |own| *own)))
            }
            Err(error) => Some(Err(unreadable(&error))),
        }
    }))
}
