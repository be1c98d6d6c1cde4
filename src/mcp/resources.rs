//! The two tools for servers' resources, under Claude Code's names.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures_util::future;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Servers;
use super::content::{self, Reader};
use super::plan::Patience;
use super::server::Server;
use crate::text;
use crate::tools::{Access, Context, Outcome, Tool};

pub struct ListResources(pub Servers);

#[derive(Clone, Deserialize, JsonSchema)]
pub struct ListInput {
    server: Option<String>,
}

impl Tool for ListResources {
    type Input = ListInput;

    fn name(&self) -> &str {
        "ListMcpResourcesTool"
    }

    fn description(&self) -> &str {
        "Lists the resources and URI templates of one MCP server, or of all."
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn access(&self, _: &ListInput, _: &Context) -> Access {
        Access::Nothing
    }

    async fn call(&self, input: &ListInput, cx: &Context) -> Result<Outcome> {
        let mut servers = match input.server.as_deref().filter(|name| !name.is_empty()) {
            Some(name) => vec![self.0.named(name)?],
            None => self.0.all(),
        };
        servers.retain(|server| server.offer().has_resources && server.is_offered(cx.policy()));
        let lists = cx.cancel.run_until_cancelled(future::join_all(servers.iter().map(list))).await;
        ensure!(lists.is_some(), "Nothing was listed.");
        let (mut lines, mut count) = (Vec::new(), 0);
        for (server, list) in servers.iter().zip(lists.into_iter().flatten()) {
            lines.push(format!("Server {}:", server.name()));
            count += list.as_ref().map_or(0, Vec::len);
            lines.extend(list.unwrap_or_else(|error| vec![format!("{error:#}")]));
        }
        let text = if lines.is_empty() { "There are no resources.".into() } else { lines.join("\n") };
        Ok(Outcome::new(text, text::count(count, "resource")))
    }
}

async fn list(server: &Arc<Server>) -> Result<Vec<String>> {
    let (link, patience) = (server.link().await?, Patience::at_most(server.plan.startup));
    let (resources, cut) = match link.list("resources/list", "resources", patience).await {
        Ok(listed) => listed,
        Err(error) => return Err(server.explain(&link, &error).await),
    };
    // Many servers have no templates, and say so with an error.
    let (templates, _) = link.list("resources/templates/list", "resourceTemplates", patience).await.unwrap_or_default();
    let lines = resources.iter().chain(&templates).map(content::resource_line);
    Ok(lines.chain(cut.then(|| "[There are more than can be listed.]".into())).collect())
}

pub struct ReadResource(pub Servers);

#[derive(Clone, Deserialize, JsonSchema)]
pub struct ReadInput {
    server: String,
    uri: String,
}

impl Tool for ReadResource {
    type Input = ReadInput;

    fn name(&self) -> &str {
        "ReadMcpResourceTool"
    }

    fn description(&self) -> &str {
        "Reads a resource of an MCP server."
    }

    fn subject(&self, input: &ReadInput, _: &Context) -> Option<String> {
        let server = self.0.named(&input.server);
        Some(format!("{} {}", server.as_ref().map_or(&*input.server, |server| server.name()), input.uri))
    }

    fn access(&self, input: &ReadInput, _: &Context) -> Access {
        let server = self.0.named(&input.server);
        server.map_or(Access::Nothing, |server| Access::Resource { tools: server.definition.prefix() })
    }

    async fn call(&self, input: &ReadInput, cx: &Context) -> Result<Outcome> {
        let result = self.0.named(&input.server)?.request("resources/read", json!({"uri": input.uri}), cx).await?;
        cx.blocking(&Arc::new(result), |result, cx| {
            let mut reader = Reader::new(cx, true);
            result["contents"].as_array().into_iter().flatten().for_each(|resource| reader.resource(resource));
            Ok(reader.finish())
        })
        .await
    }
}
