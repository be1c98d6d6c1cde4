//! What the three protocols' encoders and assemblers have in common.

use std::borrow::Cow;

use base64::Engine;
use serde_json::{Value, json};

use super::{Error, Input, Model};
use crate::protocol::{Block, Call, Delta, Ending, Image, Stop, Usage};

/// Puts a reply together from its stream's events.
pub trait Assembler: Send {
    /// Returns whether the reply has ended.
    fn feed(&mut self, data: &str, deltas: &mut Vec<Delta>) -> Result<bool, Error>;

    /// Whether the reply is whole although its stream lacks the last event.
    fn is_whole(&self) -> bool {
        false
    }

    /// The usage that the stream has reported so far.
    fn get_usage(&self) -> Usage;

    fn finish(&mut self) -> Result<(Vec<Block>, Stop, Usage), Error>;
}

pub fn parse(data: &str) -> Result<Value, Error> {
    let event =
        serde_json::from_str(data).map_err(|error| Error::transient(format!("The stream is unreadable: {error}")))?;
    Ok(Some(event).filter(Value::is_object).unwrap_or_else(|| json!({})))
}

pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// No arguments at all mean `{}`. Any that are not an object make it malformed, which the model is told.
pub fn call(id: String, tool: &str, arguments: &str, raw: Value) -> Block {
    let input = if arguments.trim().is_empty() {
        Some(json!({}))
    } else {
        serde_json::from_str(arguments).ok().filter(Value::is_object)
    };
    let malformed = input.is_none().then(|| arguments.into());
    Block::Call(Call { id, malformed, raw, ..Call::new(tool, input.unwrap_or_else(|| json!({})), "") })
}

/// OpenAI's counts of input include those of the cache.
pub fn usage_with_cache(input: &Value, output: &Value, details: &Value) -> Usage {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let (cache_read, cache_write) = (count(&details["cached_tokens"]), count(&details["cache_write_tokens"]));
    let input = count(input).saturating_sub(cache_read).saturating_sub(cache_write);
    Usage { input, cache_write, cache_read, output: count(output), ..Usage::default() }
}

fn is_plain(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Another provider may have made an id that this one would refuse.
pub fn id(id: &str, longest: usize) -> Cow<'_, str> {
    if is_plain(id, longest) {
        id.into()
    } else {
        format!("call_{}", &blake3::hash(id.as_bytes()).to_hex()[..24]).into()
    }
}

/// A model can call a tool by a name that no provider takes back.
pub fn tool_name(name: &str) -> &str {
    if is_plain(name, 64) { name } else { "unknown_tool" }
}

pub fn base64(image: &Image) -> String {
    base64::engine::general_purpose::STANDARD.encode(&image.bytes)
}

pub fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, base64(image))
}

/// A call's result as any protocol needs it.
pub struct Answer<'a> {
    pub call: &'a str,
    /// With a note for each image that is left out.
    pub text: Cow<'a, str>,
    pub images: Vec<&'a Image>,
    pub is_error: bool,
}

pub enum Piece<'a> {
    Text(&'a str),
    Image(&'a Image),
    Answer(Answer<'a>),
}

impl<'a> Input<'a> {
    /// As this model can take it.
    pub(super) fn piece(&self, model: &Model) -> Piece<'a> {
        let (result, kept) = match self {
            Self::Text(text) => return Piece::Text(text),
            Self::Image(_) if model.images == Some(false) => {
                return Piece::Text("[You cannot see images, so it is left out.]");
            }
            Self::Image(image) => return Piece::Image(image),
            Self::Lost(call) => {
                let text = "The call was interrupted and its result is lost. It may have run.".into();
                return Piece::Answer(Answer { call, text, images: Vec::new(), is_error: true });
            }
            Self::Result { result, images } => (*result, images),
        };
        let is_sent = |image: &&Image| model.images != Some(false) && kept.iter().any(|kept| kept.id == image.id);
        let (images, left_out): (Vec<_>, Vec<_>) = result.images.iter().partition(is_sent);
        let mut text = Cow::from(&result.text);
        for image in left_out {
            *text.to_mut() += &format!("\n[The image {} is left out of this request.]", image.name);
        }
        Piece::Answer(Answer { call: &result.call, text, images, is_error: result.ending != Ending::Done })
    }
}
