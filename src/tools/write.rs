use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::file::{self, TextFile};
use super::{Access, Context, Outcome, Tool};
use crate::lock::lock;
use crate::protocol::Preview;

pub struct Write;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    file_path: String,
    content: String,
}

impl Tool for Write {
    type Input = Input;

    fn name(&self) -> &str {
        "Write"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/write.md")
    }

    fn subject(&self, input: &Input, cx: &Context) -> Option<String> {
        Some(cx.label(&input.file_path))
    }

    fn editable_field(&self) -> Option<&'static str> {
        Some("content")
    }

    fn access(&self, input: &Input, cx: &Context) -> Access {
        Access::Write(cx.path(&input.file_path))
    }

    async fn preview(&self, input: &Input, cx: &Context) -> Result<Preview> {
        cx.blocking(input, |input, cx| plan(input, cx).map(|(file, new)| Preview::Diff(file.diff(&new)))).await
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        cx.blocking(input, write).await
    }
}

fn write(input: &Input, cx: &Context) -> Result<Outcome> {
    let (file, new) = plan(input, cx)?;
    let outcome = file.save(&new, if file.exists { "Replaced" } else { "Created" })?;
    lock(&cx.session.seen).wrote(&file.path, &new);
    Ok(outcome)
}

fn plan(input: &Input, cx: &Context) -> Result<(TextFile, Vec<u8>)> {
    let file = TextFile::load(&input.file_path, cx)?;
    if let Err(problem) = lock(&cx.session.seen).check(&file.path, &file.text) {
        bail!("{} {problem}. Read all of it first, or change it with Edit.", file.name);
    }
    let content = if file.has_mark() { input.content.trim_start_matches('\u{feff}') } else { &input.content };
    file.accepts(content)?;
    let new = file::with_endings_of(&file.text, content, false);
    Ok((file, new))
}
