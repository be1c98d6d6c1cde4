use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Access, Context, Outcome, Tool};
use crate::protocol::{Answer, Choice, Ending, Preview};

const MAX_QUESTIONS: usize = 8;
const MAX_OPTIONS: usize = 8;

pub struct AskUserQuestion;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Input {
    questions: Vec<Question>,
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Question {
    question: String,
    #[schemars(skip)]
    header: Option<String>,
    options: Vec<Suggestion>,
    #[serde(rename = "multiSelect")]
    takes_several: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
struct Suggestion {
    label: String,
    description: Option<String>,
}

impl Tool for AskUserQuestion {
    type Input = Input;

    fn name(&self) -> &str {
        "AskUserQuestion"
    }

    fn description(&self) -> &str {
        include_str!("../../assets/tools/ask.md")
    }

    fn subject(&self, input: &Input, _: &Context) -> Option<String> {
        input.questions.first().map(|first| first.question.clone())
    }

    fn access(&self, _: &Input, _: &Context) -> Access {
        Access::Nothing
    }

    async fn call(&self, input: &Input, cx: &Context) -> Result<Outcome> {
        let is_usable =
            |question: &Question| question.options.len() <= MAX_OPTIONS && !question.question.trim().is_empty();
        anyhow::ensure!(
            (1..=MAX_QUESTIONS).contains(&input.questions.len()) && input.questions.iter().all(is_usable),
            "Ask 1 to {MAX_QUESTIONS} questions, with at most {MAX_OPTIONS} options each."
        );
        let (mut lines, mut answers) = (Vec::new(), Vec::new());
        for (at, question) in input.questions.iter().enumerate() {
            let place = (input.questions.len() > 1).then(|| format!("{} of {}", at + 1, input.questions.len()));
            let title: Vec<_> = question.header.iter().cloned().chain(place).collect();
            let options = question
                .options
                .iter()
                .map(|option| (option.label.clone(), option.description.clone().unwrap_or_default()));
            let choice = Choice {
                title: title.join(" · "),
                text: question.question.clone(),
                options: options.collect(),
                takes_several: question.takes_several == Some(true),
                takes_text: true,
            };
            let answer = match cx.ask(Preview::Choice(choice)).await {
                Answer::Said(text) => text,
                Answer::Chosen(chosen) => chosen
                    .iter()
                    .filter_map(|at| Some(&*question.options.get(*at)?.label))
                    .collect::<Vec<_>>()
                    .join(", "),
                _ => {
                    anyhow::ensure!(!cx.cancel.is_cancelled(), "{}", lines.join("\n"));
                    lines.push("Nobody answers. Choose what seems best, and say so.".into());
                    return Ok(Outcome::new(lines.join("\n"), "no answer").ending(Ending::Denied));
                }
            };
            lines.push(format!("{}\nThe person answers: {answer}", question.question));
            answers.push(answer);
        }
        Ok(Outcome::new(lines.join("\n\n"), answers.join("; ")))
    }
}
