//! Searching the web by a request of its own, so that the search passes the pipeline and the history stays neutral.

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::model::{Domains, Input, Message, Request};
use crate::protocol::{Block, Call, Entry, Stop};
use crate::text;
use crate::tools::Outcome;

const SYSTEM: &str = "Search the web for the query. Report briefly what you find, with the address of each source.";
/// Anthropic and OpenAI both charge this, beside the tokens.
const USD_PER_SEARCH: f64 = 0.01;

impl Worker<'_> {
    pub(super) async fn search_the_web(
        &self,
        query: &str,
        domains: &Domains,
        call: &Call,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        let (model, id) = (self.model(), self.journal.id());
        ensure!(
            self.config().provider_of(&model).is_ok_and(|provider| provider.searches_the_web()),
            "{} offers no web search. Use WebFetch on an address that you know.",
            model.provider
        );
        let avoided = domains.blocked_domains.iter().flatten().map(|domain| format!("\nUse nothing from {domain}."));
        let asked = format!("Query: {query}{}", avoided.collect::<String>());
        let messages = vec![Message::User(vec![Input::Text(&asked)])];
        let request =
            Request { search: Some(domains), effort: Some("low"), ..Request::new(&model, &id, SYSTEM, messages, 100) };
        let mut reply = self.send(&request, false, cancel).await.map_err(|error| anyhow::anyhow!(error.message))?;
        ensure!(reply.stop != Stop::Interrupted, "Nothing was found.");

        let raw: Vec<_> = reply
            .blocks
            .iter()
            .filter_map(|block| if let Block::Other { raw } = block { Some(raw) } else { None })
            .collect();
        let searches =
            raw.iter().filter(|raw| raw["type"] == "server_tool_use" || raw["type"] == "web_search_call").count();
        let hits = raw.iter().flat_map(|raw| raw["content"].as_array().into_iter().flatten());
        let hits = hits.filter_map(|hit| Some(format!("\n- [{}]({})", hit["title"].as_str()?, hit["url"].as_str()?)));
        let errors =
            raw.iter().filter_map(|raw| Some(format!("\nA search failed: {}", raw["content"]["error_code"].as_str()?)));
        let text = format!("{}\n{}", reply.text(), hits.chain(errors).collect::<String>());

        let fee = searches as f64 * USD_PER_SEARCH;
        self.desk.count(
            &model,
            &crate::protocol::Usage { billed_usd: model.price.as_ref().map(|_| fee), ..Default::default() },
        );
        (reply.usage.billed_usd, reply.blocks) = (model.cost_usd(&reply.usage).map(|tokens| tokens + fee), Vec::new());
        self.journal.nested(&call.id).add(Entry::Reply(reply)).await;
        ensure!(searches > 0, "The provider did not search. It said: {text}");
        Ok(Outcome::new(text.trim(), text::size(text.len() as u64)))
    }
}
