use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, convert, encoding, picture};
use crate::permissions::web;
use crate::protocol::{Answer, Call, Choice, Ending, Preview, Ruling};
use crate::{net, text};

const MAX_BYTES: usize = 10 << 20;
const MAX_REDIRECTS: usize = 10;
const LIMIT: Duration = Duration::from_secs(60);

pub struct WebFetch;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    #[serde(deserialize_with = "address")]
    #[schemars(with = "String")]
    url: Url,
}

fn checked(url: Url) -> Result<Url> {
    ensure!(
        ["http", "https"].contains(&url.scheme()) && url.has_host(),
        "only http and https addresses can be fetched"
    );
    Ok(url)
}

fn address<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Url, D::Error> {
    let text = String::deserialize(from)?;
    let url = Url::parse(&if text.contains("://") { text } else { format!("https://{}", text.trim()) });
    url.map_err(Into::into).and_then(checked).map_err(serde::de::Error::custom)
}

impl Tool for WebFetch {
    type Input = Input;

    fn name(&self) -> &str {
        "WebFetch"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/web_fetch.md")
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(input.url.to_string())
    }

    fn access(&self, input: &Input, _: &Context) -> Access {
        Access::Fetch(input.url.clone())
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        cx.cancel.run_until_cancelled(follow(&input.url, cx)).await.context("Nothing was fetched.")?
    }
}

/// Consent to a host holds for its other pages, and for its secure ones.
fn is_same_site(first: &Url, next: &Url) -> bool {
    first.origin() == next.origin()
        || (first.host() == next.host() && next.scheme() == "https" && first.port().or(next.port()).is_none())
}

async fn follow(first: &Url, cx: &Context) -> Result<Outcome> {
    let (mut url, mut private_hosts) = (first.clone(), Vec::new());
    for _ in 0..=MAX_REDIRECTS {
        let response = get(&url, &mut private_hosts, cx).await?;
        let Some(location) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) else {
            return read(response, url != *first, cx).await;
        };
        let next = url.join(&String::from_utf8_lossy(location.as_bytes())).map_err(Into::into).and_then(checked);
        url = next.with_context(|| format!("{url} redirects to an unusable address"))?;
        let call = Call::new(WebFetch.name(), serde_json::json!({"url": url.as_str()}), url.as_str());
        let verdict = cx.policy().judge(&call, &Access::Fetch(url.clone()), &[]);
        let is_for_lack_of_a_rule = !verdict.remedies().is_empty();
        match verdict.ruling() {
            Ruling::Allow => {}
            _ if is_for_lack_of_a_rule && is_same_site(first, &url) => {}
            Ruling::Ask => {
                let text = format!("It redirects to {url}, which needs its own consent. Fetch that to go on.");
                return Ok(Outcome::new(text, "redirects"));
            }
            Ruling::Deny => {
                let why = verdict.reason();
                let text = format!("Permission denied: it redirects to {url}, which is refused ({why}).");
                return Ok(Outcome::new(text, "denied").ending(Ending::Denied));
            }
        }
    }
    bail!("It redirects more than {MAX_REDIRECTS} times.")
}

/// It connects to the addresses that were checked, so a second look-up cannot lead elsewhere.
async fn get(url: &Url, private_hosts: &mut Vec<String>, cx: &Context) -> Result<Response> {
    let (host, mut client) = (
        web::host(url),
        net::builder(&cx.config.network.ca_files, &cx.config.network.variables, url.scheme() == "https")
            .map_err(anyhow::Error::msg)?,
    );
    let mut unknown = None;
    if let Some(name) = url.domain() {
        // Behind a proxy, only the proxy may know the name.
        let found = tokio::net::lookup_host((name, 0)).await.map_err(|error| unknown = Some(error));
        let addresses: Vec<SocketAddr> = found.into_iter().flatten().collect();
        let is_settled =
            web::looks_private(url) || cx.policy().names_host(url) || private_hosts.iter().any(|known| known == host);
        if let Some(private) =
            addresses.iter().map(SocketAddr::ip).find(|address| web::is_private(*address) && !is_settled)
        {
            let fact = format!("{host} leads to {private}, which is a local or private address.");
            let question = Choice::consent("WebFetch", format!("{fact}\n{url}"), ["Do not fetch it", "Fetch it"]);
            ensure!(
                cx.ask(Preview::Choice(question)).await == Answer::Chosen(vec![1]),
                "Permission denied: {fact} To allow it: --allowedTools 'WebFetch(domain:{host})'"
            );
            private_hosts.push(host.into());
        }
        client = client.resolve_to_addrs(name, &addresses);
    }
    let request = client.redirect(reqwest::redirect::Policy::none()).timeout(LIMIT).build()?.get(url.clone());
    let sent = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8").send().await;
    sent.map_err(|error| {
        anyhow!("Cannot reach {host}: {}", unknown.map_or_else(|| cause(&error), |why| why.to_string()))
    })
}

fn cause(error: &reqwest::Error) -> String {
    match error.is_timeout() && !error.is_connect() {
        true => format!("it took over the limit of {} s", LIMIT.as_secs()),
        false => net::cause(error),
    }
}

async fn read(mut response: Response, has_moved: bool, cx: &Context) -> Result<Outcome> {
    let (url, status, mut body) = (response.url().to_string(), response.status(), Vec::new());
    let kind =
        response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_lowercase();
    while let Some(chunk) = response.chunk().await.map_err(|error| anyhow!("The page was cut: {}", cause(&error)))? {
        body.extend_from_slice(&chunk);
        ensure!(
            body.len() <= MAX_BYTES,
            "{url} is over the limit of {}. Download it with a command.",
            text::limit(MAX_BYTES as u64)
        );
    }
    if has_moved {
        cx.print(format!("[Redirected to {url}]\n").as_bytes());
    }
    if body.starts_with(convert::PDF_MAGIC) {
        cx.print(format!("[Saved as {}, for Read.]\n", cx.keep(&body, "pdf")?.display()).as_bytes());
        return convert::pdf(convert::as_file(&body)?, None, &url, cx).await;
    }
    if let Some(format) = picture::format(&body).filter(|_| status.is_success()) {
        return tokio::task::spawn_blocking(move || picture::fit(body, format, &url)).await?;
    }
    let (text, page_encoding, has_errors) = encoding::find_page_encoding(&body, &kind).decode(&body);
    ensure!(!text.contains('\0'), "It is binary ({kind}). Download it with a command.");
    if has_errors {
        cx.print(format!("[Bytes that are not valid {} are shown as \u{fffd}.]\n", page_encoding.name()).as_bytes());
    }
    if kind.contains("html") {
        convert::html(&text, &url, cx).await?
    } else {
        cx.print(text.as_bytes())
    }
    Ok(match status.is_success() {
        true => Outcome::new("", text::size(body.len() as u64)),
        false => Outcome::new(format!("HTTP {status}"), format!("HTTP {}", status.as_u16())).ending(Ending::Failed),
    })
}
