//! A tool's input schema in the form that providers accept. One that they refuse would fail every request.

use serde_json::{Map, Value, json};

use super::names;

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
/// Bounds the work on references that lead in circles or fan out.
const MAX_MERGES: usize = 200;

pub struct Plain {
    pub schema: Value,
    /// Properties that had to be renamed: the new name and the server's.
    pub renamed: Vec<(String, String)>,
}

type Fields = Map<String, Value>;

/// A plain object with legal property names. It may accept more than the original; the server has the last word.
pub fn plain(original: &Value) -> Plain {
    let mut root = flatten(original, original, &mut { MAX_MERGES });
    for refused in ["$schema", "enum", "const", "not"] {
        root.shift_remove(refused);
    }
    root.insert("type".into(), "object".into());
    let properties = take_properties(&mut root);
    let originals: Vec<_> = properties.keys().map(String::as_str).collect();
    let legal = |name: &str| name.split('.').map(names::legal).collect::<Vec<_>>().join(".");
    let names = names::distinct("", &originals, legal);
    let pairs = names.iter().cloned().zip(properties.keys().cloned());
    let renamed: Vec<_> = pairs.filter(|(new, old)| new != old).collect();
    for required in root.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some((new, _)) = renamed.iter().find(|(_, old)| required == old) {
            *required = new.as_str().into();
        }
    }
    root.insert("properties".into(), names.into_iter().zip(properties.into_values()).collect());
    let mut schema = Value::Object(root);
    modernise(&mut schema);
    Plain { schema, renamed }
}

fn take_properties(fields: &mut Fields) -> Fields {
    if let Some(Value::Object(properties)) = fields.shift_remove("properties") { properties } else { Fields::new() }
}

fn required(fields: &Fields) -> Vec<Value> {
    fields.get("required").and_then(Value::as_array).cloned().unwrap_or_default()
}

/// Merges `$ref`, `allOf`, `anyOf` and `oneOf` into the schema's own properties. No reference leaves the document.
fn flatten(schema: &Value, document: &Value, merges: &mut usize) -> Fields {
    let mut fields = schema.as_object().cloned().unwrap_or_default();
    let (mut properties, mut needed) = (take_properties(&mut fields), required(&fields));
    for keyword in ["$ref", "allOf", "anyOf", "oneOf"] {
        let branches = match fields.shift_remove(keyword) {
            Some(Value::Array(branches)) => branches,
            Some(Value::String(target)) => {
                target.strip_prefix('#').and_then(|pointer| document.pointer(pointer)).cloned().into_iter().collect()
            }
            _ => continue,
        };
        let mut demands = Vec::new();
        for branch in branches {
            let Some(left) = merges.checked_sub(1) else { break };
            *merges = left;
            let mut branch = flatten(&branch, document, merges);
            demands.push(required(&branch));
            for (name, property) in take_properties(&mut branch) {
                let known = properties.entry(name).or_insert_with(|| property.clone());
                if *known != property {
                    *known = json!({"anyOf": [known.take(), property]});
                }
            }
            // What one branch forbids, another may need.
            fields.shift_remove("additionalProperties");
        }
        let is_choice = keyword.ends_with("yOf") || keyword == "oneOf";
        let holds = |name: &&Value| !is_choice || demands.iter().all(|demand| demand.contains(name));
        needed.extend(demands.iter().flatten().filter(holds).cloned());
        if is_choice && demands.iter().any(|demand| *demand != demands[0]) {
            let own = fields.get("description").and_then(Value::as_str).unwrap_or_default();
            let told = format!("{own} Give one of these sets of properties: {}", json!(demands));
            fields.insert("description".into(), told.trim().into());
        }
    }
    fields.insert("properties".into(), properties.into());
    fields.insert("required".into(), needed.into());
    fields
}

/// Rewrites or drops what older drafts and hand-written schemas have, and JSON Schema 2020-12 does not allow.
fn modernise(schema: &mut Value) {
    let Value::Object(fields) = schema else {
        *schema = if schema.is_boolean() { schema.take() } else { json!({}) };
        return;
    };
    if let Some(tuple) = fields.get_mut("items").filter(|items| items.is_array()).map(Value::take) {
        fields.insert("prefixItems".into(), tuple);
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if fields.get(exclusive) == Some(&Value::Bool(true)) {
            fields[exclusive] = fields.shift_remove(bound).unwrap_or_default();
        }
    }
    let is_type = |kind: &Value| kind.as_str().is_some_and(|kind| TYPES.contains(&kind));
    fields.retain(|keyword, value| match (keyword.as_str(), value) {
        ("default" | "const", _) => true,
        (_, Value::Null) => false,
        ("type", Value::Array(kinds)) => !kinds.is_empty() && kinds.iter().all(is_type),
        ("type", kind) => is_type(kind),
        ("$ref", target) => target.as_str().is_some_and(|target| target.starts_with('#')),
        ("required", Value::Array(names)) => {
            let mut seen = std::collections::HashSet::new();
            names.retain(|name| name.is_string() && seen.insert(name.clone()));
            !names.is_empty()
        }
        ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(schemas)) => {
            schemas.values_mut().for_each(modernise);
            true
        }
        ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
            schemas.iter_mut().for_each(modernise);
            !schemas.is_empty()
        }
        ("items" | "additionalProperties" | "not" | "if" | "then" | "else" | "contains", schema) => {
            modernise(schema);
            true
        }
        ("required" | "properties" | "allOf" | "anyOf" | "oneOf", _) => false,
        ("enum" | "examples", list) => list.is_array(),
        ("description" | "title" | "pattern" | "format", text) => text.is_string(),
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", bound) => bound.is_number(),
        _ => true,
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn choices_merge_and_keep_only_what_all_require() {
        let branch = |kind: &str, own: &str| json!({"properties": {"kind": {"const": kind}, own: {"type": "string"}}, "required": ["kind", own]});
        let original =
            json!({"$defs": {"a": branch("a", "id")}, "oneOf": [{"$ref": "#/$defs/a"}, branch("b", "name")]});
        let schema = plain(&original).schema;
        assert_eq!(schema["required"], json!(["kind"]));
        assert_eq!(schema["properties"]["kind"], json!({"anyOf": [{"const": "a"}, {"const": "b"}]}));
        assert_eq!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(), ["kind", "id", "name"]);
        assert!(schema["description"].as_str().unwrap().ends_with(r#"[["kind","id"],["kind","name"]]"#));
    }

    #[test]
    fn old_and_broken_keywords_are_mended() {
        let original = json!({"$schema": "http://json-schema.org/draft-04/schema#", "required": ["a b", "a b"], "properties": {
            "a b": {"type": "int", "required": true, "minimum": 0, "exclusiveMinimum": true},
            "type": {"items": [{"type": "string"}, "number"], "description": null},
            "far": {"$ref": "https://example.com/schema"},
        }});
        let Plain { schema, renamed } = plain(&original);
        let properties =
            json!({"a_b": {"exclusiveMinimum": 0}, "type": {"prefixItems": [{"type": "string"}, {}]}, "far": {}});
        assert_eq!(schema, json!({"type": "object", "required": ["a_b"], "properties": properties}));
        assert_eq!(renamed, [("a_b".into(), "a b".into())]);
    }

    #[test]
    fn circles_and_nonsense_end_as_an_empty_object() {
        for original in [json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}]}), json!(null), json!({"type": "string"})] {
            assert_eq!(plain(&original).schema, json!({"type": "object", "properties": {}}));
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let sample = r##"{"anyOf":[{"$ref":"#"},{"$ref":"#/$defs/a"}],"required":["a b"],"$defs":{"a":{"allOf":[{"properties":{"a b":{"items":[true]}}}]}}}"##;
        crate::fuzz::texts(&[sample], |text| {
            let schema = plain(&serde_json::from_str(text).unwrap_or_default()).schema;
            assert!(schema["type"] == "object" && schema["anyOf"].is_null());
        });
    }
}
