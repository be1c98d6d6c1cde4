//! Longer work: the todo list, choices for the person, and what is on offer as slash commands and subagents.

use serde::Deserialize;

use super::{Call, Offered};

/// The tool of the call that stands for a command in the background, from its start there to its end.
pub const BACKGROUND: &str = "Background";

#[derive(Clone, Debug, PartialEq, Deserialize, schemars::JsonSchema)]
pub struct Todo {
    pub content: String,
    pub status: Progress,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Pending,
    InProgress,
    Completed,
}

impl Call {
    /// The whole list, if this call sets it.
    pub fn todos(&self) -> Option<Vec<Todo>> {
        Vec::deserialize((self.tool == "TodoWrite").then(|| &self.input["todos"])?).ok()
    }
}

/// Answered with `Answer::Chosen` or, if it `takes_text`, `Answer::Said`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub title: String,
    pub text: String,
    /// Each with a description.
    pub options: Vec<(String, String)>,
    pub takes_several: bool,
    pub takes_text: bool,
}

impl Choice {
    /// A choice that takes no text is between no and yes, in that order.
    pub fn consent(title: &str, text: String, [no, yes]: [&str; 2]) -> Self {
        Self {
            title: title.into(),
            text,
            options: [no, yes].map(|label| (label.into(), String::new())).into(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offer {
    /// The skills that a person can call.
    pub commands: Vec<Offered>,
    pub subagents: Vec<String>,
}
