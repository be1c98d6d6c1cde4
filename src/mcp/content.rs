//! What a server returns, as text and images that a provider accepts. What cannot be sent is saved and named.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::protocol::{Ending, Image};
use crate::text;
use crate::tools::{Context, Outcome, picture};

/// More would crowd the rest out of a request.
const MAX_IMAGES: usize = 10;
const MAX_IMAGE_BYTES: usize = 10_000_000;

pub struct Reader<'a> {
    cx: &'a Context,
    lines: Vec<String>,
    /// None where the message cannot carry any.
    images: Option<Vec<Image>>,
}

impl<'a> Reader<'a> {
    pub fn new(cx: &'a Context, with_images: bool) -> Self {
        Self { cx, lines: Vec::new(), images: with_images.then(Vec::new) }
    }

    pub fn block(&mut self, block: &Value) {
        match block["type"].as_str() {
            Some("text") if block["text"].is_string() => self.lines.push(text::of_value(&block["text"])),
            Some("image" | "audio") => self.binary(&block["data"], block),
            Some("resource") => self.resource(&block["resource"]),
            Some("resource_link") => self.lines.push(format!("[Resource: {}]", resource_line(block))),
            _ => self.lines.push(text::of_value(block)),
        }
    }

    pub fn resource(&mut self, resource: &Value) {
        self.lines.push(format!("[Resource {}]", text::of_value(&resource["uri"])));
        match resource["text"].as_str() {
            Some(text) => self.lines.push(text.into()),
            None => self.binary(&resource["blob"], resource),
        }
    }

    /// Goes by the bytes, since the stated type is often wrong and a provider refuses a mismatch.
    fn binary(&mut self, data: &Value, about: &Value) {
        let kind = text::one_line(about["mimeType"].as_str().unwrap_or("unknown type"), 100);
        let data = data.as_str().unwrap_or_default();
        let data = data.strip_prefix("data:").and_then(|url| url.split_once(',')).map_or(data, |(_, data)| data);
        let mut data: Vec<u8> = data.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
        data.resize(data.len().next_multiple_of(4), b'=');
        let Ok(bytes) = STANDARD.decode(data) else {
            return self.lines.push(format!("[The server sent data ({kind}) that is not valid base64.]"));
        };
        let has_room = |images: &&mut Vec<Image>| {
            images.len() < MAX_IMAGES && images.iter().map(|image| image.bytes.len()).sum::<usize>() < MAX_IMAGE_BYTES
        };
        let mut why = String::new();
        if let Some((images, format)) = self.images.as_mut().filter(has_room).zip(picture::format(&bytes)) {
            match picture::fit(bytes.clone(), format, &format!("{} from the server", images.len() + 1)) {
                Ok(mut fitted) => {
                    self.lines.push(format!("[{}]", fitted.text));
                    return images.append(&mut fitted.images);
                }
                Err(error) => why = format!(" It is not shown: {error:#}."),
            }
        }
        let subtype = kind.rsplit('/').next().filter(|subtype| subtype.chars().all(|c| c.is_ascii_alphanumeric()));
        let place =
            match self.cx.keep(&bytes, subtype.filter(|subtype| (1..=8).contains(&subtype.len())).unwrap_or("bin")) {
                Ok(file) => format!("is saved as {}", file.display()),
                Err(error) => format!("could not be saved: {error}"),
            };
        self.lines.push(format!("[Data ({kind}, {}) {place}.{why}]", text::size(bytes.len() as u64)));
    }

    pub fn finish(self) -> Outcome {
        let (text, images) = (self.lines.join("\n"), self.images.unwrap_or_default());
        let summary = match images.len() {
            0 => text::count(text.lines().count(), "line"),
            count => text::count(count, "image"),
        };
        Outcome { images, ..Outcome::new(text, summary) }
    }
}

/// A listed resource, a template or a link.
pub fn resource_line(entry: &Value) -> String {
    let facts =
        ["uri", "uriTemplate", "name", "mimeType", "description"].into_iter().filter_map(|key| entry[key].as_str());
    facts.map(|fact| text::one_line(fact, 2000)).collect::<Vec<_>>().join(" · ")
}

/// A tool's result. Providers take no image in a result that is an error.
pub fn of_result(result: &Value, cx: &Context) -> Outcome {
    let failed = result["isError"] == true;
    let mut reader = Reader::new(cx, !failed);
    match &result["content"] {
        Value::Array(blocks) => blocks.iter().for_each(|block| reader.block(block)),
        Value::Null if result.is_object() => {}
        Value::Null => reader.block(result),
        other => reader.block(other),
    }
    let structured = &result["structuredContent"];
    if !structured.is_null() && !repeats(structured, &result["content"]) {
        reader.lines.push(structured.to_string());
    }
    let outcome = reader.finish();
    if failed { Outcome { ending: Ending::Failed, summary: "failed".into(), ..outcome } } else { outcome }
}

/// Most servers send the same thing both ways: as JSON in a text block, or with the blocks wrapped in an object.
fn repeats(structured: &Value, content: &Value) -> bool {
    fn leaves<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
            Value::Object(fields) => fields.values().for_each(|field| leaves(field, found)),
            leaf => found.push(leaf),
        }
    }
    let (mut own, mut shown) = (Vec::new(), Vec::new());
    leaves(structured, &mut own);
    leaves(content, &mut shown);
    let texts = || content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    let is_wrapper = structured.as_object().is_some_and(|fields| fields.len() == 1) && !own.is_empty();
    let shown: HashSet<_> = shown.into_iter().filter_map(Value::as_str).collect();
    let is_shown =
        |leaf: &Value| leaf.as_str().map_or_else(|| shown.contains(&*leaf.to_string()), |text| shown.contains(text));
    let parsed: Vec<Value> = texts().filter_map(|text| serde_json::from_str(text).ok()).collect();
    let wrapped = structured.as_object().filter(|_| is_wrapper).and_then(|fields| fields.values().next());
    (is_wrapper && own.into_iter().all(is_shown))
        || parsed.contains(structured)
        || wrapped.is_some_and(|inner| parsed.contains(inner) || inner.as_array() == Some(&parsed))
}
