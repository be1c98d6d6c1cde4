use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, Work};

pub struct Skill;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    #[serde(alias = "command", alias = "name")]
    skill: String,
    args: Option<String>,
}

impl Input {
    fn line(&self) -> String {
        format!("{} {}", self.skill.trim().trim_start_matches('/'), self.args.as_deref().unwrap_or_default())
            .trim()
            .into()
    }
}

impl Tool for Skill {
    type Input = Input;

    fn name(&self) -> &str {
        "Skill"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/skill.md")
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(input.line())
    }

    fn access(&self, input: &Input, _: &Context) -> Access {
        Access::Kind(input.line())
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        let (name, arguments) = (input.skill.clone(), input.args.clone().unwrap_or_default());
        cx.have_done(Work::UseSkill { name, arguments, is_persons: false }).await
    }
}
