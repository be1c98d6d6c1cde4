//! A server's prompts, as slash commands.

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::Servers;
use super::content::Reader;
use super::offer::Prompt;
use crate::tools::Context;

/// The name and the arguments, if the message is a command for a server.
pub fn command(message: &str) -> Option<(&str, &str)> {
    let line = message.trim_end().strip_prefix('/').filter(|line| line.starts_with("mcp__"))?;
    Some(line.split_once(char::is_whitespace).unwrap_or((line, "")))
}

impl Servers {
    /// The text that a slash command stands for.
    pub async fn expand(&self, name: &str, typed: &str, cx: &Context) -> Result<String> {
        for server in self.owners(name) {
            let offer = server.offer();
            let Some(prompt) = offer.prompts.iter().find(|prompt| prompt.command.eq_ignore_ascii_case(name)) else {
                continue;
            };
            let arguments =
                arguments(prompt, typed.trim()).with_context(|| format!("Use /{name} {}", prompt.usage()))?;
            let result =
                server.request("prompts/get", json!({"name": prompt.original, "arguments": arguments}), cx).await?;
            let mut reader = Reader::new(cx, false);
            for message in result["messages"].as_array().into_iter().flatten() {
                if message["role"] == "assistant" {
                    reader.block(&json!("[The prompt has this as your earlier reply:]"));
                }
                reader.block(&message["content"]);
            }
            return Ok(reader.finish().text);
        }
        bail!("There is no /{name}.{}", self.trouble_with(name).unwrap_or_default())
    }
}

/// In order or as `name=value`, with quotes as in a shell. The last one takes all that is left.
fn arguments(prompt: &Prompt, typed: &str) -> Result<Map<String, Value>> {
    let names: Vec<_> = prompt.arguments.iter().map(|(name, _)| name.as_str()).collect();
    let named = |word: &str| {
        word.split_once('=')
            .filter(|(name, _)| names.contains(name))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let is_prose = names.len() == 1 && !typed.is_empty() && !typed.starts_with(['"', '\'']) && named(typed).is_none();
    // The shell's comments and a lone apostrophe mean nothing here.
    let quoted = shlex::split(typed).filter(|_| typed.contains(['"', '\'']) && !typed.contains('#'));
    let words = match quoted {
        _ if is_prose => vec![typed.into()],
        Some(words) => words,
        None => typed.split_whitespace().map(Into::into).collect(),
    };
    let mut given: Map<_, _> =
        words.iter().filter_map(|word| named(word)).map(|(name, value)| (name, value.into())).collect();
    let open: Vec<_> = names.iter().filter(|name| !given.contains_key(**name)).collect();
    let mut rest: Vec<_> = words.into_iter().filter(|word| named(word).is_none()).collect();
    ensure!(rest.is_empty() || !open.is_empty(), "it has no place for `{}`", rest.join(" "));
    if rest.len() > open.len() {
        let last = rest.split_off(open.len() - 1).join(" ");
        rest.push(last);
    }
    given.extend(open.into_iter().map(|name| (*name).to_owned()).zip(rest.into_iter().map(Value::from)));
    let missing = prompt.arguments.iter().find(|(name, required)| *required && !given.contains_key(name));
    missing.map_or(Ok(given), |(name, _)| bail!("{name} is missing"))
}
