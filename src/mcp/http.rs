//! A server at an address: its HTTP client, its headers, and what a failed request means.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{StatusCode, Url, redirect};
use rmcp::transport::streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError};
use rmcp::transport::{DynamicTransportError, common::client_side_sse::ExponentialBackoff};
use tokio_util::sync::CancellationToken;

use super::plan::Plan;
use super::wire::too_large;
use crate::process::{Children, End, Shell, Stream};
use crate::{net, text};

const HELPER_TIMEOUT: Duration = Duration::from_secs(10);

pub fn url(plan: &Plan) -> Result<Url> {
    let url = Url::parse(plan.written.url.as_deref().context("it is a program, and has no address")?).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https")).context("its `url` must start with http:// or https://")
}

pub fn client(plan: &Plan, secure: bool) -> Result<reqwest::Client> {
    // Headers hold secrets, so a redirect is followed only on the same server, as from `/mcp` to `/mcp/`.
    let same_server = redirect::Policy::custom(|attempt| {
        let keeps_body = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        let stays = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
        if keeps_body && stays && attempt.previous().len() < 5 { attempt.follow() } else { attempt.stop() }
    });
    let builder = net::builder(&plan.config.network.ca_files, &plan.config.network.variables, secure)
        .map_err(|why| anyhow!(why))?;
    Ok(builder.redirect(same_server).build()?)
}

pub async fn settings(plan: &Plan) -> Result<StreamableHttpClientTransportConfig> {
    let mut headers = HashMap::new();
    for (name, value) in plan.written.headers.clone().into_iter().chain(helper_headers(plan).await?) {
        let header = HeaderName::try_from(name.trim()).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) =
            header.with_context(|| format!("its header `{name}` has a character that no header may"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    let mut settings = StreamableHttpClientTransportConfig::with_uri(url(plan)?.as_str()).custom_headers(headers);
    if plan.written.oauth.is_unattended() {
        settings.auth_header =
            Some(Box::pin(super::machine::token(plan)).await.context("no token could be had for it")?);
    }
    // A cut stream is taken up again where the server allows that, but a dead server is soon given up.
    let mut resuming = ExponentialBackoff::default();
    (resuming.max_times, resuming.base_duration) = (Some(3), Duration::from_millis(200));
    settings.retry_config = std::sync::Arc::new(resuming);
    Ok(settings)
}

async fn helper_headers(plan: &Plan) -> Result<BTreeMap<String, String>> {
    let Some(helper) = &plan.written.headers_helper else { return Ok(BTreeMap::new()) };
    let env = plan.config.env.clone().into_iter().collect();
    let shell = Shell { env, separate_errors: true, ..Shell::new(helper, &plan.dir, HELPER_TIMEOUT) };
    let (mut output, mut errors) = (Vec::new(), Vec::new());
    let keep = |stream, bytes: &[u8]| {
        let kept = if stream == Stream::Output { &mut output } else { &mut errors };
        kept.extend(bytes.iter().take((64_usize << 10).saturating_sub(kept.len())));
    };
    let end = shell.run(&Children::default(), &CancellationToken::new(), keep).await?.end;
    ensure!(end != End::TimedOut, "its headers helper took over {} s", HELPER_TIMEOUT.as_secs());
    ensure!(
        end == End::Exited(0),
        "its headers helper failed: {}",
        text::one_line(&String::from_utf8_lossy(&errors), 300)
    );
    serde_json::from_slice(&output).ok().context("its headers helper must print a JSON object of strings")
}

/// rmcp's own words are Rust type names around the cause.
pub fn describe(error: &DynamicTransportError) -> String {
    let said = match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) if error.is_connect() => {
            format!("it cannot be reached: {}", net::cause(error))
        }
        Some(StreamableHttpError::Client(error)) => format!("the connection failed: {}", net::cause(error)),
        Some(StreamableHttpError::ResponseBodyTooLarge { .. }) => too_large(),
        Some(StreamableHttpError::UnexpectedContentType(kind)) => format!(
            "it answered with {}, which is not MCP; check the address",
            kind.as_deref().unwrap_or("no content type")
        ),
        Some(StreamableHttpError::UnexpectedServerResponse(answer)) if answer.starts_with("could not parse") => {
            "its answer is not valid JSON-RPC".into()
        }
        Some(StreamableHttpError::UnexpectedServerResponse(answer)) => format!("it answered {answer}"),
        _ => net::cause(error.error.as_ref()),
    };
    text::one_line(&said, 400)
}
