//! What a server offers, as last listed.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde_json::Value;

use super::link::{Link, MAX_LISTED};
use super::plan::Patience;
use super::{names, schema};
use crate::protocol::ToolSpec;
use crate::text;

/// Of a declared tool's description, and of a server's instructions in the first request.
pub const DECLARED_TEXT_BYTES: usize = 2048;

#[derive(Default)]
pub struct Offer {
    pub revision: String,
    pub instructions: String,
    pub tools: Vec<Arc<Listed>>,
    pub prompts: Vec<Prompt>,
    pub has_resources: bool,
    /// What was left out, and why.
    pub problems: Vec<String>,
}

pub struct Listed {
    /// The server's name for it.
    pub original: String,
    /// What rules, hooks and the log call it. The model's name for it, in `spec`, may be shorter.
    pub full_name: String,
    pub description: String,
    /// As the server wrote it.
    pub schema: Value,
    /// As a provider accepts it.
    pub spec: ToolSpec,
    /// Properties that the model knows by another name: that name and the server's.
    pub renamed: Vec<(String, String)>,
}

pub struct Prompt {
    pub original: String,
    /// The slash command, without its slash.
    pub command: String,
    pub description: String,
    /// Each with whether it is required.
    pub arguments: Vec<(String, bool)>,
}

fn description(entry: &Value) -> String {
    entry["description"].as_str().or(entry["title"].as_str()).unwrap_or_default().trim().into()
}

async fn entries(link: &Link, wanted: bool, field: &str, patience: Patience) -> Result<(Vec<Value>, bool)> {
    if wanted { link.list(&format!("{field}/list"), field, patience).await } else { Ok(Default::default()) }
}

impl Offer {
    pub async fn list(link: &Link, prefix: &str, patience: Patience) -> Result<Self> {
        let greeting = link.greeting();
        let capabilities = &greeting["capabilities"];
        let mut offer = Self {
            revision: text::of_value(&greeting["protocolVersion"]),
            instructions: greeting["instructions"].as_str().unwrap_or_default().trim().into(),
            has_resources: capabilities["resources"].is_object(),
            ..Self::default()
        };
        let (has_tools, has_prompts) = (capabilities["tools"].is_object(), capabilities["prompts"].is_object());
        // Small servers often leave their capabilities out.
        let may_have_tools = has_tools || !(has_prompts || offer.has_resources);
        // Prompts that never come must not hold up the tools for long.
        let (tools, prompts) = tokio::join!(
            entries(link, may_have_tools, "tools", patience),
            entries(link, has_prompts, "prompts", Patience::at_most(patience.total / 10))
        );
        let tools = if has_tools { tools.context("it did not list its tools")? } else { tools.unwrap_or_default() };
        let tools = offer.named("tools", tools);
        offer.add_tools(prefix, &tools);
        match prompts {
            Ok(prompts) => {
                offer.prompts = offer.named("prompts", prompts).iter().map(|entry| Prompt::new(prefix, entry)).collect()
            }
            Err(error) => offer.problems.push(format!("it did not list its prompts: {error}")),
        }
        Ok(offer)
    }

    /// The first entry of each name.
    fn named(&mut self, what: &str, (mut entries, cut): (Vec<Value>, bool)) -> Vec<Value> {
        let nameless = entries.extract_if(.., |entry| !entry["name"].is_string()).count();
        self.problems.extend((nameless > 0).then(|| format!("{nameless} of its {what} had no name")));
        self.problems
            .extend(cut.then(|| format!("its {what} past the limit of {MAX_LISTED}, or 1000 pages, are left out")));
        let mut seen = HashSet::new();
        entries.retain(|entry| seen.insert(entry["name"].clone()));
        entries
    }

    fn add_tools(&mut self, prefix: &str, entries: &[Value]) {
        let originals: Vec<_> = entries.iter().filter_map(|entry| entry["name"].as_str()).collect();
        let names = names::distinct(prefix, &originals, names::legal);
        for ((entry, original), name) in entries.iter().zip(originals).zip(names) {
            let schema::Plain { schema, renamed } = schema::plain(&entry["inputSchema"]);
            let description = description(entry);
            self.tools.push(Arc::new(Listed {
                original: original.into(),
                full_name: format!("{prefix}{}", names::legal(original)),
                spec: ToolSpec { name, description: text::start(&description, DECLARED_TEXT_BYTES), schema },
                description,
                schema: entry["inputSchema"].clone(),
                renamed,
            }));
        }
    }
}

impl Prompt {
    fn new(prefix: &str, entry: &Value) -> Self {
        let original = text::of_value(&entry["name"]);
        let argument = |argument: &Value| Some((argument["name"].as_str()?.into(), argument["required"] == true));
        Self {
            command: format!("{prefix}{}", names::legal(&original)),
            original,
            description: description(entry),
            arguments: entry["arguments"].as_array().into_iter().flatten().filter_map(argument).collect(),
        }
    }

    /// As `<required> [optional]`.
    pub fn usage(&self) -> String {
        let word =
            |(name, required): &(String, bool)| if *required { format!("<{name}>") } else { format!("[{name}]") };
        self.arguments.iter().map(word).collect::<Vec<_>>().join(" ")
    }
}
