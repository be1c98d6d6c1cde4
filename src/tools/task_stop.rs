use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, Work};

pub struct TaskStop;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    #[serde(alias = "shell_id")]
    task_id: String,
}

impl Tool for TaskStop {
    type Input = Input;

    fn name(&self) -> &str {
        "TaskStop"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/task_stop.md")
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(input.task_id.clone())
    }

    fn access(&self, _: &Input, _: &Context) -> Access {
        Access::Nothing
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        cx.have_done(Work::StopTask(input.task_id.trim().into())).await
    }
}
