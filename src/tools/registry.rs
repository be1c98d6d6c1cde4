//! The set of tools, behind one interface that hides their input types.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::{Access, Context, Outcome, Tool, bash, deferred, edit, fields, glob, grep, read, write};
use crate::protocol::{Call, Preview, ToolSpec};

/// Models still use them.
const FORMER_NAMES: [(&str, &str); 3] = [("Task", "Agent"), ("KillShell", "TaskStop"), ("KillBash", "TaskStop")];

#[derive(Default)]
pub struct Registry {
    tools: Vec<Box<dyn AnyTool>>,
    pub(crate) supplier: Option<Box<dyn Supplier>>,
}

/// Has tools that come and go.
pub(crate) trait Supplier: Send + Sync {
    /// None if the name is not its business. The error is for the model.
    fn find(&self, name: &str) -> Option<Result<Box<dyn AnyTool>, String>>;
}

impl Registry {
    pub fn built_in() -> Self {
        let mut registry = Self::default();
        registry.add(read::Read);
        registry.add(write::Write);
        registry.add(edit::Edit);
        registry.add(bash::Bash);
        registry.add(glob::Glob);
        registry.add(grep::Grep);
        registry.add(super::agent::Agent);
        registry.add(super::skill::Skill);
        registry.add(super::todo::TodoWrite);
        registry.add(super::ask::AskUserQuestion);
        registry.add(super::plan::ExitPlanMode);
        registry.add(super::task_stop::TaskStop);
        registry.add(super::fetch::WebFetch);
        registry.add(super::web_search::WebSearch);
        registry
    }

    /// Replaces any tool of the same name.
    pub fn add(&mut self, tool: impl Tool) {
        self.tools.retain(|known| known.name() != tool.name());
        if tool.is_enabled() {
            self.tools.push(Box::new(Arc::new(tool)));
        }
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = ToolSpec> {
        self.tools.iter().map(|tool| tool.spec())
    }

    /// Checks a call's name and input, and makes them those of the real tool. The error is for the model.
    pub(crate) fn bind(&self, call: &mut Call) -> Result<Arc<dyn Invocation>, String> {
        if call.malformed.is_some() {
            return Err(malformed(&call.tool));
        }
        deferred::unwrap(call)?;
        if let Some((_, name)) = FORMER_NAMES.iter().find(|(former, _)| *former == call.tool) {
            call.mean((*name).into(), call.input.clone());
        }
        let supplied = self.supplier.as_ref().and_then(|supplier| supplier.find(&call.tool));
        let tool = match (self.tools.iter().find(|tool| tool.name() == call.tool), &supplied) {
            (Some(tool), _) | (_, Some(Ok(tool))) => tool,
            (_, Some(Err(why))) => return Err(why.clone()),
            (None, None) => {
                let names: Vec<_> = self.tools.iter().map(|tool| tool.name()).collect();
                return Err(format!("There is no tool named {}. The tools are {}.", call.tool, names.join(", ")));
            }
        };
        let restored = tool.restore(&call.input);
        if restored.is_some() || tool.name() != call.tool {
            call.mean(tool.name().into(), restored.unwrap_or_else(|| call.input.clone()));
        }
        let renamed = fields::rename_aliases(tool.name(), &tool.spec().schema, &call.input);
        if let Some(input) = renamed.map_err(|why| format!("Invalid input for {}: {why}.", tool.name()))? {
            call.mean(tool.name().into(), input);
        }
        tool.bind(&call.input)
    }
}

fn malformed(tool: &str) -> String {
    format!("The input for {tool} was not a valid JSON object. Send the call again.")
}

pub(crate) trait AnyTool: Send + Sync {
    fn name(&self) -> &str;
    fn spec(&self) -> ToolSpec;
    fn restore(&self, input: &Value) -> Option<Value>;
    fn bind(&self, input: &Value) -> Result<Arc<dyn Invocation>, String>;
}

impl<T: Tool> AnyTool for Arc<T> {
    fn name(&self) -> &str {
        T::name(self)
    }

    fn spec(&self) -> ToolSpec {
        spec_of::<T>(self)
    }

    fn restore(&self, input: &Value) -> Option<Value> {
        T::restore(self, input)
    }

    fn bind(&self, input: &Value) -> Result<Arc<dyn Invocation>, String> {
        if !input.is_object() {
            return Err(malformed(T::name(self)));
        }
        let invalid = |why: String| format!("Invalid input for {}: {why}.", T::name(self));
        fields::check_fields(T::name(self), &self.spec().schema, input).map_err(invalid)?;
        let input = serde_path_to_error::deserialize(input).map_err(|error| invalid(error.to_string()))?;
        Ok(Arc::new(Bound { tool: self.clone(), input }))
    }
}

pub(crate) fn spec_of<T: Tool>(tool: &T) -> ToolSpec {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema =
        settings.with_transform(RecursiveTransform(trim)).into_generator().into_root_schema_for::<T::Input>();
    schema.remove("title");
    schema.remove("description");
    ToolSpec { name: tool.name().into(), description: tool.description().trim().into(), schema: schema.to_value() }
}

/// Drops what costs tokens and tells a model nothing: Rust's number formats, and `null` for optional fields.
fn trim(schema: &mut schemars::Schema) {
    if schema.get("format").and_then(Value::as_str).is_some_and(|format| format.contains("int")) {
        schema.remove("format");
        schema.remove("minimum");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some([kind, null]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice)
        && null == "null"
    {
        schema.insert("type".into(), kind.clone());
    }
}

/// A tool with a valid input.
pub(crate) trait Invocation: Send + Sync {
    /// The same tool with another input.
    fn with(&self, input: &Value) -> Result<Arc<dyn Invocation>, String>;
    fn is_concurrency_safe(&self) -> bool;
    fn editable_field(&self) -> Option<&'static str>;
    fn subject(&self, cx: &Context) -> Option<String>;
    fn access(&self, cx: &Context) -> Access;
    fn preview<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, anyhow::Result<Preview>>;
    fn call<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, anyhow::Result<Outcome>>;
}

struct Bound<T: Tool> {
    tool: Arc<T>,
    input: T::Input,
}

impl<T: Tool> Invocation for Bound<T> {
    fn with(&self, input: &Value) -> Result<Arc<dyn Invocation>, String> {
        self.tool.bind(input)
    }

    fn is_concurrency_safe(&self) -> bool {
        self.tool.is_concurrency_safe()
    }

    fn editable_field(&self) -> Option<&'static str> {
        self.tool.editable_field()
    }

    fn subject(&self, cx: &Context) -> Option<String> {
        self.tool.subject(&self.input, cx)
    }

    fn access(&self, cx: &Context) -> Access {
        self.tool.access(&self.input, cx)
    }

    fn preview<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, anyhow::Result<Preview>> {
        Box::pin(self.tool.preview(&self.input, cx))
    }

    fn call<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, anyhow::Result<Outcome>> {
        Box::pin(self.tool.call(&self.input, cx))
    }
}
