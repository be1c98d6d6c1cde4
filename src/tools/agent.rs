use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, Work};
use crate::knowledge::GENERAL;

pub struct Agent;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    /// A few words for the log
    description: Option<String>,
    prompt: String,
    subagent_type: Option<String>,
    #[schemars(skip)]
    model: Option<String>,
}

impl Input {
    fn role(&self) -> &str {
        self.subagent_type.as_deref().map(str::trim).filter(|name| !name.is_empty()).unwrap_or(GENERAL)
    }
}

impl Tool for Agent {
    type Input = Input;

    fn name(&self) -> &str {
        "Agent"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/agent.md")
    }

    /// Its calls take turns where they write.
    fn is_concurrency_safe(&self) -> bool {
        true
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(format!("{}: {}", input.role(), input.description.as_ref().unwrap_or(&input.prompt)))
    }

    fn access(&self, input: &Input, _: &Context) -> Access {
        Access::Kind(input.role().into())
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        anyhow::ensure!(!input.prompt.trim().is_empty(), "The prompt is empty.");
        let Input { prompt, model, .. } = input.clone();
        cx.have_done(Work::Delegate { role: input.role().into(), prompt, model }).await
    }
}
