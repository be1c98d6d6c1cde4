use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool, Work};
use crate::protocol::{Answer, Ending, Mode, Preview};

const ACCEPTED: &str = "The person accepted the plan. Carry it out.";

pub struct ExitPlanMode;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    plan: String,
}

impl Tool for ExitPlanMode {
    type Input = Input;

    fn name(&self) -> &str {
        "ExitPlanMode"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/plan.md")
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        crate::text::headline(&input.plan).map(Into::into)
    }

    fn access(&self, _: &Input, _: &Context) -> Access {
        Access::Nothing
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        anyhow::ensure!(cx.policy().mode == Mode::Plan, "Plan mode is off, so go on with the work.");
        anyhow::ensure!(!input.plan.trim().is_empty(), "The plan is empty.");
        let rejected =
            |text: &str| Ok(Outcome::new(format!("{text} Plan mode stays on."), "not accepted").ending(Ending::Denied));
        let (mode, text) = match cx.ask(Preview::Plan(input.plan.clone())).await {
            Answer::Once => (Mode::Default, ACCEPTED.into()),
            Answer::Session => (Mode::AcceptEdits, ACCEPTED.into()),
            Answer::Edited(plan) => {
                (Mode::Default, format!("The person changed the plan and accepted that. Carry out this one:\n\n{plan}"))
            }
            Answer::Deny { reason: Some(reason) } => {
                return rejected(&format!("The person rejected the plan, and said: {reason}\n"));
            }
            Answer::Unattended if !cx.cancel.is_cancelled() => {
                return rejected("Nobody is here to accept it. Give the whole plan as your answer.");
            }
            _ => {
                cx.cancel.cancel();
                return rejected("The person did not accept the plan.");
            }
        };
        cx.have_done(Work::LeavePlan(mode)).await.map(|outcome| Outcome { text, ..outcome })
    }
}
