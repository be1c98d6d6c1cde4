//! JSON that remembers where in its file each value stands.

use anyhow::{Result, anyhow};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::setting::Sheet;

/// A value, unparsed, so that its place in the file is known.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    raw: &'a RawValue,
    pub at: usize,
}

/// An object's entries in order. A key that stands twice counts twice, so that no deny list is lost to a later one.
struct Entries<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl<'a> Node<'a> {
    fn child(self, raw: &'a RawValue) -> Self {
        Self { raw, at: self.at + (raw.get().as_ptr().addr() - self.raw.get().as_ptr().addr()) }
    }

    pub fn entries(self) -> Option<Vec<(String, Self)>> {
        let entries: Option<Entries<'a>> = serde_json::from_str(self.raw.get()).ok()?;
        Some(entries.into_iter().flat_map(|entries| entries.0).map(|(key, raw)| (key, self.child(raw))).collect())
    }

    pub fn items(self) -> Option<Vec<Self>> {
        let items: Option<Vec<&RawValue>> = serde_json::from_str(self.raw.get()).ok()?;
        Some(items.into_iter().flatten().map(|raw| self.child(raw)).collect())
    }

    pub fn value(self) -> Value {
        serde_json::from_str(self.raw.get()).unwrap_or_default()
    }

    pub fn text(self) -> String {
        self.value().as_str().map_or_else(|| self.raw.get().into(), str::to_owned)
    }

    pub fn is_true(self) -> bool {
        self.raw.get() == "true"
    }
}

/// The entries of the file's one object. An empty file has none.
pub fn root<'a>(sheet: &Sheet<'a>) -> Result<Vec<(String, Node<'a>)>> {
    if sheet.text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let raw: &RawValue = serde_json::from_str(sheet.text).map_err(|error| {
        // The typed parser has the better words for a stray comma.
        let error = serde_json::from_str::<Value>(sheet.text).err().unwrap_or(error);
        anyhow!(
            "{}:{}: not valid JSON: {error}. Comments and trailing commas are not allowed.",
            sheet.path.display(),
            error.line()
        )
    })?;
    let root = Node { raw, at: sheet.text.len() - sheet.text.trim_start().len() };
    root.entries().ok_or_else(|| sheet.invalid(root.at, "the file", "it must hold one JSON object"))
}
