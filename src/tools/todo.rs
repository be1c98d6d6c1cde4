//! The list is the call's own input, so whoever has the records has the list.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool};
use crate::protocol::{Progress, Todo};

pub struct TodoWrite;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    todos: Vec<Todo>,
}

impl Tool for TodoWrite {
    type Input = Input;

    fn name(&self) -> &str {
        "TodoWrite"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/todo.md")
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        Some(
            input
                .todos
                .iter()
                .find(|todo| todo.status == Progress::InProgress)
                .map(|todo| todo.content.clone())
                .unwrap_or_default(),
        )
    }

    fn access(&self, _: &Input, _: &Context) -> Access {
        Access::Nothing
    }

    async fn call(&self, input: &Input, _: &Context) -> Result<Outcome> {
        let done = input.todos.iter().filter(|todo| todo.status == Progress::Completed).count();
        Ok(Outcome::new("The person sees the list.", format!("{done} of {} done", input.todos.len())))
    }
}
