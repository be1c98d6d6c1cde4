//! What the model is told of the servers' tools: which are declared, and a bounded list of the rest.

use std::collections::HashSet;

use super::Servers;
use super::offer::DECLARED_TEXT_BYTES;
use super::search::ToolSearch;
use super::server::Server;
use crate::permissions::Policy;
use crate::protocol::ToolSpec;
use crate::text;
use crate::tools::{self, ToolCall};

/// All tools are declared if together they stay under both of these.
const FEW_TOOLS: usize = 20;
const FEW_BYTES: usize = 16 << 10;
/// Shared among the servers, for the names of their other tools.
const LIST_BYTES: usize = 6000;
const HEADING: &str = "The MCP servers, as they are now. For a tool listed here, get its schema with ToolSearch, then run it with ToolCall.";

impl Servers {
    /// The tools to declare. With `direct`, and where there are few, that includes the servers' own.
    pub fn declaration(&self, policy: &Policy, direct: bool) -> Vec<ToolSpec> {
        let offers: Vec<_> =
            self.all().iter().map(|server| (server.plan.written.always_load == Some(true), server.offer())).collect();
        let tools = offers.iter().flat_map(|(always, offer)| offer.tools.iter().map(move |tool| (*always, tool)));
        let tools: Vec<_> = tools.filter(|(_, tool)| direct && policy.offers(&tool.full_name)).collect();
        let optional = || tools.iter().filter(|(always, _)| !always).map(|(_, tool)| &tool.spec);
        let size = |spec: &ToolSpec| spec.description.len() + spec.schema.to_string().len();
        let are_few = optional().count() <= FEW_TOOLS && optional().map(size).sum::<usize>() <= FEW_BYTES;
        let own = [tools::spec_of(&ToolSearch(self.clone())), tools::spec_of(&ToolCall)]
            .into_iter()
            .chain(self.resource_tools());
        let listed = tools.iter().filter(|(always, _)| *always || are_few).map(|(_, tool)| tool.spec.clone());
        let mut names = HashSet::new();
        own.filter(|spec| policy.offers(&spec.name))
            .chain(listed)
            .filter(|spec| names.insert(spec.name.clone()))
            .collect()
    }

    /// None if the declared tools say it all.
    pub fn announcement(&self, policy: &Policy, declared: &[ToolSpec]) -> Option<String> {
        let mut servers = self.all();
        servers.retain(|server| server.definition.is_enabled() && server.is_offered(policy));
        let share = LIST_BYTES / servers.len().max(1);
        let mut lines: Vec<_> = servers.iter().filter_map(|server| line(server, policy, declared, share)).collect();
        if declared.iter().all(|spec| spec.name != "ReadMcpResourceTool") {
            lines.extend(
                self.resource_tools()
                    .iter()
                    .filter(|spec| policy.offers(&spec.name))
                    .map(|spec| format!("- {}", spec.name)),
            );
        }
        (!lines.is_empty()).then(|| format!("{HEADING}\n{}", lines.join("\n")))
    }
}

fn line(server: &Server, policy: &Policy, declared: &[ToolSpec], share: usize) -> Option<String> {
    let (offer, prefix) = (server.offer(), server.definition.prefix());
    let tools: Vec<_> = offer.tools.iter().filter(|tool| policy.offers(&tool.full_name)).collect();
    let deferred: Vec<_> = tools.iter().filter(|tool| !declared.contains(&tool.spec)).collect();
    let mut line = format!("- {}", text::one_line(server.name(), 100));
    // A server that has been up keeps its line while it is down, since a call starts it again.
    if offer.revision.is_empty() {
        return Some(format!("{line}: {}.", text::start(&server.trouble()?, share.saturating_sub(line.len() + 8))));
    }
    if deferred.is_empty() && offer.instructions.is_empty() {
        return None;
    }
    let room = if deferred.is_empty() && !tools.is_empty() { DECLARED_TEXT_BYTES } else { (share / 8).min(300) };
    if !offer.instructions.is_empty() {
        line += &format!(" says: {:?}", text::start(&offer.instructions, room));
    }
    if !deferred.is_empty() {
        line += &format!(" has {}, each named {prefix}…:", text::count(deferred.len(), "tool"));
    }
    for (at, tool) in deferred.iter().enumerate() {
        let name = tool.spec.name.strip_prefix(&prefix).unwrap_or(&tool.spec.name);
        if line.len() + name.len() + 30 > share {
            return Some(format!("{line} and {} more to search", deferred.len() - at));
        }
        line += &format!(" {name}");
    }
    Some(line)
}
