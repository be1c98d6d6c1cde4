//! The tour's stand-in for a model: it plays `assets/tour/script.toml`.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::{Input, Listener, Message, Request};
use crate::protocol::{Block, Call, Delta, Ending};

const WORD_TIME: Duration = Duration::from_millis(15);

#[derive(Deserialize)]
struct Script {
    step: Vec<Step>,
    unscripted: String,
    declined: String,
    derailed: String,
}

#[derive(Deserialize)]
struct Step {
    draft: String,
    #[serde(default)]
    reply: Vec<Line>,
}

#[derive(Deserialize)]
struct Line {
    text: String,
    tool: Option<String>,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    fails: bool,
}

pub async fn play(request: &Request<'_>, listener: &mut impl Listener) -> Vec<Block> {
    let script: Script =
        toml::from_str(include_str!("../../assets/tour/script.toml")).expect("the tour's script is valid");
    let (mut lines, mut played, mut ending) = (&[][..], 0, None);
    for message in &request.messages {
        let Message::User(inputs) = message else {
            played += 1;
            continue;
        };
        for input in inputs {
            match input {
                Input::Text(text) => {
                    let step = script.step.iter().find(|step| step.draft == *text);
                    (lines, played, ending) = (step.map_or(&[][..], |step| &step.reply), 0, None);
                }
                Input::Result { result, .. } => ending = Some(result.ending),
                Input::Lost(_) | Input::Image(_) => {}
            }
        }
    }
    // The next line must not claim what did not happen.
    let expected = lines.get(played.max(1) - 1).map(|last| if last.fails { Ending::Failed } else { Ending::Done });
    let (text, line) = match (ending, lines.get(played)) {
        (Some(Ending::Denied), _) => (&script.declined, None),
        (Some(_), _) if ending != expected => (&script.derailed, None),
        (_, None) => (&script.unscripted, None),
        (_, Some(line)) => (&line.text, Some(line)),
    };
    for word in text.split_inclusive(' ') {
        listener.delta(Delta::Text(word.into())).await;
        tokio::time::sleep(WORD_TIME).await;
    }
    let call = line.and_then(|line| Some(Block::Call(Call::new(line.tool.as_ref()?, line.input.clone(), ""))));
    std::iter::once(Block::text(text.clone())).chain(call).collect()
}
