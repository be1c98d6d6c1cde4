//! Turns any list of records into messages that a provider accepts. Every request is built here.

use std::collections::HashMap;

use super::memory::Memory;
use crate::model::{Input, Message};
use crate::protocol::{Block, Call, Entry, Image, Reply};

/// Of the first `upto` live records. What the later ones say to leave out holds all the same.
pub fn messages<'a>(memory: &'a Memory, upto: usize, model: &str) -> Vec<Message<'a>> {
    let (mut results, mut omitted_at, mut last_omission) = (HashMap::new(), HashMap::new(), 0);
    for record in &memory.live {
        match &record.entry {
            Entry::Result(result) => drop(results.insert(&result.call, result)),
            Entry::Declare { .. } | Entry::Compact(_) => last_omission = record.id,
            Entry::Omit { images } => {
                last_omission = record.id;
                omitted_at.extend(images.iter().map(|image| (image, record.id)));
            }
            _ => {}
        }
    }
    let mut messages = Vec::new();
    memory.opening.iter().for_each(|opening| say(&mut messages, Input::Text(opening)));
    for record in &memory.live[..upto] {
        match &record.entry {
            Entry::Prompt { text } | Entry::Note { text, .. } | Entry::Restored { note: text, .. }
                if !text.trim().is_empty() =>
            {
                say(&mut messages, Input::Text(text))
            }
            Entry::Aside { result, intro, .. } => {
                let images =
                    result.images.iter().filter(|image| omitted_at.get(&image.id).is_none_or(|at| *at < record.id));
                let inputs =
                    [intro, &result.text].map(|text| Input::Text(text)).into_iter().chain(images.map(Input::Image));
                inputs.for_each(|input| say(&mut messages, input));
            }
            Entry::Reply(reply) => {
                // A signature holds only for its model, and only while all before it is unchanged.
                let blocks = sendable(reply, reply.model == model, record.id > last_omission);
                match messages.last_mut() {
                    _ if blocks.is_empty() => {}
                    Some(Message::Assistant(earlier)) => earlier.extend(blocks),
                    Some(_) => messages.push(Message::Assistant(blocks)),
                    None => {
                        messages = vec![
                            Message::User(vec![Input::Text("[The first message is lost.]")]),
                            Message::Assistant(blocks),
                        ]
                    }
                }
                let answer = |call: &'a Call| match results.get(&call.id) {
                    Some(result) => {
                        let kept = |image: &&Image| omitted_at.get(&image.id).is_none_or(|at| *at < record.id);
                        Input::Result { result, images: result.images.iter().filter(kept).collect() }
                    }
                    None => Input::Lost(&call.id),
                };
                reply.calls().map(answer).for_each(|result| say(&mut messages, result));
            }
            _ => {}
        }
    }
    messages
}

pub fn say<'a>(messages: &mut Vec<Message<'a>>, input: Input<'a>) {
    match messages.last_mut() {
        Some(Message::User(inputs)) => inputs.push(input),
        _ => messages.push(Message::User(vec![input])),
    }
}

fn sendable(reply: &Reply, is_own: bool, with_thinking: bool) -> Vec<&Block> {
    let keep = |block: &&Block| match block {
        Block::Text { text, .. } => !text.trim().is_empty(),
        Block::Thinking { .. } => is_own && with_thinking,
        Block::Other { .. } => is_own,
        Block::Call(_) => true,
    };
    let mut blocks: Vec<_> = reply.blocks.iter().filter(keep).collect();
    // A message may not end in thinking.
    while blocks.pop_if(|last| matches!(last, Block::Thinking { .. })).is_some() {}
    blocks
}

/// The images that the messages carry, oldest first, each with the index of its message.
pub fn images<'a>(messages: &[Message<'a>]) -> Vec<(usize, &'a Image)> {
    let of_message = |(at, message): (usize, &Message<'a>)| {
        let inputs = if let Message::User(inputs) = message { &inputs[..] } else { &[] };
        let images = inputs.iter().flat_map(|input| match input {
            Input::Result { images, .. } => &images[..],
            Input::Image(image) => std::slice::from_ref(image),
            _ => &[],
        });
        images.map(|image| (at, *image)).collect::<Vec<_>>()
    };
    messages.iter().enumerate().flat_map(of_message).collect()
}

pub fn has_thinking(messages: &[Message<'_>]) -> bool {
    let thinks = |blocks: &[&Block]| blocks.iter().any(|block| matches!(block, Block::Thinking { .. }));
    messages.iter().any(|message| matches!(message, Message::Assistant(blocks) if thinks(blocks)))
}
