//! A server's question to the person (elicitation), with each value as text.

use serde_json::{Map, Value, json};

use crate::protocol::{Answer, Form, FormField};
use crate::text;
use crate::tools::Context;

/// Returns the result for the server. Nothing is sent without the person's word, not even the defaults.
pub async fn fill(question: &Value, cx: Option<&Context>) -> Value {
    let Some(cx) = cx.filter(|_| question["mode"] != "url") else { return json!({"action": "cancel"}) };
    let schema = &question["requestedSchema"];
    let properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let is_required = |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
    let field = |(name, property): (&String, &Value)| FormField {
        name: name.clone(),
        value: spell(&property["default"]),
        hint: hint(property, is_required(name)),
    };
    let mut form = Form {
        message: text::of_value(&question["message"]),
        fields: properties.iter().map(field).collect(),
        problem: None,
        refused: None,
    };
    loop {
        match cx.ask(crate::protocol::Preview::Form(form.clone())).await {
            Answer::Filled(values) => form.fields.iter_mut().zip(values).for_each(|(field, value)| field.value = value),
            Answer::Deny { .. } => return json!({"action": "decline"}),
            _ => return json!({"action": "cancel"}),
        }
        let entry = |(at, (property, FormField { name, value, .. })): (usize, (&Value, &FormField))| match value.trim()
        {
            "" => is_required(name).then(|| Err((at, format!("{name} needs a value.")))),
            value => Some(
                parse(value, property)
                    .map(|value| (name.clone(), value))
                    .ok_or_else(|| (at, format!("{name} must be {}.", kind(property)))),
            ),
        };
        match properties.values().zip(&form.fields).enumerate().filter_map(entry).collect::<Result<Map<_, _>, _>>() {
            Ok(content) => return json!({"action": "accept", "content": content}),
            Err((at, problem)) => (form.refused, form.problem) = (Some(at), Some(problem)),
        }
    }
}

fn spell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
        Value::Array(items) => items.iter().map(spell).collect::<Vec<_>>().join(", "),
        other => text::of_value(other),
    }
}

/// Each value that may be chosen, with its title if it has one.
fn choices(property: &Value) -> Vec<(&Value, Option<&str>)> {
    let list = |key| property.get(key).and_then(Value::as_array).into_iter().flatten();
    let plain = list("enum").enumerate().map(|(at, value)| (value, property["enumNames"][at].as_str()));
    plain.chain(list("oneOf").chain(list("anyOf")).map(|choice| (&choice["const"], choice["title"].as_str()))).collect()
}

fn kind(property: &Value) -> String {
    let choice = |(value, title): (&Value, Option<&str>)| {
        spell(value) + &title.map(|title| format!(" ({title})")).unwrap_or_default()
    };
    let list = |property| choices(property).into_iter().map(choice).collect::<Vec<_>>().join(", ");
    let bound = |key, words| property.get(key).map(|bound| format!(", {words} {bound}")).unwrap_or_default();
    let range = bound("minimum", "at least") + &bound("maximum", "at most");
    match property["type"].as_str() {
        _ if !choices(property).is_empty() => format!("one of {}", list(property)),
        Some("array") => format!("any of {}, with commas", list(&property["items"])),
        Some("boolean") => "yes or no".into(),
        Some("integer") => format!("a whole number{range}"),
        Some("number") => format!("a number{range}"),
        _ => property["format"].as_str().unwrap_or("text").into(),
    }
}

fn hint(property: &Value, required: bool) -> String {
    let [title, about] = ["title", "description"].map(|key| property[key].as_str().map(str::to_owned));
    [title, about, Some(kind(property)), required.then(|| "required".into())]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" · ")
}

fn parse(typed: &str, property: &Value) -> Option<Value> {
    let choices = choices(property);
    if !choices.is_empty() {
        let is_it = |(value, title): &&(&Value, Option<&str>)| {
            spell(value).eq_ignore_ascii_case(typed) || title.is_some_and(|title| title.eq_ignore_ascii_case(typed))
        };
        let exact = choices.iter().find(|(value, _)| spell(value) == typed);
        return exact.or_else(|| choices.iter().find(is_it)).map(|(value, _)| (*value).clone());
    }
    let in_range = |number: &Value| {
        let [number, least, most] = [number, &property["minimum"], &property["maximum"]].map(Value::as_f64);
        number.is_some() && number >= least && most.is_none_or(|most| number <= Some(most))
    };
    match (property["type"].as_str(), typed.to_lowercase().as_str()) {
        (Some("array"), _) => typed.split(',').map(|item| parse(item.trim(), &property["items"])).collect(),
        (Some("boolean"), "yes" | "y" | "true") => Some(true.into()),
        (Some("boolean"), "no" | "n" | "false") => Some(false.into()),
        (Some("boolean"), _) => None,
        (Some("integer"), _) => {
            let whole = typed.strip_suffix(".0").unwrap_or(typed).parse::<i64>();
            whole.ok().map(Value::from).filter(in_range)
        }
        (Some("number"), _) => typed.parse::<f64>().ok().map(Value::from).filter(in_range),
        _ => Some(typed.into()),
    }
}
