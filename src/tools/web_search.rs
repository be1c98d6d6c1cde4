use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, Work};
use crate::model::Domains;

pub struct WebSearch;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    query: String,
    #[serde(flatten)]
    domains: Domains,
}

impl Tool for WebSearch {
    type Input = Input;

    fn name(&self) -> &str {
        "WebSearch"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/web_search.md")
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(input.query.clone())
    }

    fn access(&self, _: &Input, _: &Context) -> Access {
        Access::Unknown { read_only: true }
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        let Input { query, domains } = input.clone();
        cx.have_done(Work::Search { query, domains }).await
    }
}
