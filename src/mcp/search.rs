//! `ToolSearch`: the schemas of tools that are not declared, as text.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Servers;
use crate::protocol::Ending;
use crate::store::SHOWN_BYTES;
use crate::text;
use crate::tools::{Access, Context, Outcome, Tool};

const WAIT: Duration = Duration::from_secs(10);
const DEFAULT_RESULTS: usize = 5;
const TEXT_BYTES: usize = 8 << 10;

pub struct ToolSearch(pub Servers);

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    /// `select:name,name`, or keywords
    query: String,
    max_results: Option<usize>,
}

/// A tool that can be found.
struct Entry<'a> {
    /// What the model calls it comes first.
    names: [&'a str; 3],
    description: &'a str,
    schema: &'a Value,
    /// Its server's name and instructions.
    server: Option<(&'a str, &'a str)>,
}

impl Tool for ToolSearch {
    type Input = Input;

    fn name(&self) -> &str {
        "ToolSearch"
    }

    fn description(&self) -> &str {
        "Finds tools of MCP servers that are not declared here, and returns their schemas. Run one with ToolCall."
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(input.query.clone())
    }

    fn access(&self, _: &Input, _: &Context) -> Access {
        Access::Nothing
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        let mut servers = self.0.all();
        servers.retain(|server| server.is_offered(cx.policy()));
        let selected = input.query.trim().strip_prefix("select:");
        // A tool that is asked for by its whole name needs no other server.
        let owners = selected.and_then(|names| {
            let owners =
                names.split(',').map(|name| Some(self.0.owners(name.trim())).filter(|owners| !owners.is_empty()));
            owners.collect::<Option<Vec<_>>>()
        });
        let awaited = owners.map_or_else(|| servers.clone(), |owners| owners.concat());
        let wait = super::settle(&awaited, Instant::now() + WAIT, |label| async { cx.report(label) });
        ensure!(cx.cancel.run_until_cancelled(wait).await.is_some(), "Nothing was searched.");

        let offers: Vec<_> = servers.iter().map(|server| (server.name(), server.offer())).collect();
        let resource_tools = self.0.resource_tools();
        let listed = offers.iter().flat_map(|(name, offer)| {
            offer.tools.iter().map(|tool| Entry {
                names: [&tool.spec.name, &tool.full_name, &tool.original],
                description: &tool.description,
                schema: if tool.schema.is_object() { &tool.schema } else { &tool.spec.schema },
                server: Some((name, &offer.instructions)),
            })
        });
        let own = resource_tools.iter().map(|spec| Entry {
            names: [&spec.name; 3].map(String::as_str),
            description: &spec.description,
            schema: &spec.schema,
            server: None,
        });
        let entries: Vec<_> = listed.chain(own).filter(|entry| cx.policy().offers(entry.names[1])).collect();

        let (found, mut notes) = match selected {
            Some(names) => select(&entries, names),
            None => rank(&entries, &input.query, input.max_results.unwrap_or(DEFAULT_RESULTS).max(1)),
        };
        let troubles =
            servers.iter().filter_map(|server| Some(format!("The server {}: {}.", server.name(), server.trouble()?)));
        notes.extend(troubles);
        let outcome = Outcome::new(report(&found, &notes), text::count(found.len(), "tool"));
        Ok(if found.is_empty() && selected.is_some() { Outcome { ending: Ending::Failed, ..outcome } } else { outcome })
    }
}

type Found<'a> = (Vec<&'a Entry<'a>>, Vec<String>);

fn select<'a>(entries: &'a [Entry<'a>], names: &str) -> Found<'a> {
    let (mut found, mut notes) = (Vec::new(), Vec::new());
    for name in names.split(',').map(str::trim).filter(|name| !name.is_empty()) {
        let before = found.len();
        found.extend(entries.iter().filter(|entry| entry.names.iter().any(|known| known.eq_ignore_ascii_case(name))));
        notes.extend((found.len() == before).then(|| format!("There is no tool {name} to load. Try keywords.")));
    }
    (found, notes)
}

/// A word in the name counts for more than one in the description, and a rare word for more than a common one.
fn rank<'a>(entries: &'a [Entry<'a>], query: &str, most: usize) -> Found<'a> {
    let words = |text: &str| -> Vec<String> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let texts: Vec<_> =
        entries.iter().map(|entry| (entry.names[1].to_lowercase(), entry.description.to_lowercase())).collect();
    let mut scores = vec![if query.contains(char::is_alphanumeric) { 0.0 } else { 1.0 }; entries.len()];
    for word in words(query).iter().take(32) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weight = |(name, description): &(String, String)| match name.trim_start_matches("mcp__").contains(stem) {
            true if name.split(['_', '-']).any(|part| part == word) => 4.0,
            true => 3.0,
            false => f64::from(description.contains(stem)),
        };
        let weights: Vec<_> = texts.iter().map(weight).collect();
        let rarity =
            (1.0 + entries.len() as f64 / weights.iter().filter(|weight| **weight > 0.0).count().max(1) as f64).ln();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
    }
    let mut ranked: Vec<_> = entries.iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
    ranked
        .sort_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(a.names[1].len().cmp(&b.names[1].len())));
    let more: Vec<_> = ranked.iter().skip(most).map(|(entry, _)| entry.names[0]).collect();
    let note = match more.len() {
        _ if ranked.is_empty() => {
            Some(format!("None of the {} matches. Try other words.", text::count(entries.len(), "tool")))
        }
        0 => None,
        count => Some(format!("{count} more match, the best being {}.", more[..count.min(20)].join(", "))),
    };
    (ranked.into_iter().take(most).map(|(entry, _)| entry).collect(), note.into_iter().collect())
}

/// One line of JSON for each tool, as many as the model is shown whole.
fn report(found: &[&Entry<'_>], notes: &[String]) -> String {
    let (mut lines, mut servers, mut size) = (Vec::new(), Vec::new(), 0);
    for (at, entry) in found.iter().enumerate() {
        let description = text::start(entry.description, TEXT_BYTES);
        let mut line =
            json!({"name": entry.names[0], "description": description, "input_schema": entry.schema}).to_string();
        if let Some((server, instructions)) =
            entry.server.filter(|(server, said)| !said.is_empty() && !servers.contains(server))
        {
            servers.push(server);
            line += &format!("\nThe server {server} says of its tools: {}", text::start(instructions, TEXT_BYTES));
        }
        size += line.len();
        if at > 0 && size > SHOWN_BYTES - 4000 {
            let rest: Vec<_> = found[at..].iter().take(30).map(|entry| entry.names[0]).collect();
            lines.push(format!("No room for {} more. Select them again: {}", found.len() - at, rest.join(",")));
            break;
        }
        lines.push(line);
    }
    lines.extend_from_slice(notes);
    lines.join("\n")
}
