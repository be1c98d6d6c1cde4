//! What the model can do. A new tool is one file and one line in `Registry::built_in`.

mod agent;
mod ask;
mod bash;
mod context;
pub(crate) mod convert;
mod deferred;
mod edit;
mod encoding;
mod fetch;
mod fields;
mod file;
mod filtered;
mod glob;
mod grep;
mod html;
mod legacy_encoding;
mod pdf_forms;
pub(crate) mod picture;
mod plan;
mod read;
mod registry;
mod running;
mod seen;
mod skill;
mod task_stop;
mod todo;
mod walk;
mod web_search;
mod work;
mod write;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use context::Context;
pub(crate) use context::{Session, Sink};
pub(crate) use deferred::{ToolCall, target};
pub(crate) use filtered::call_filtered;
pub use registry::Registry;
pub(crate) use registry::{AnyTool, Invocation, Supplier, spec_of};
pub(crate) use running::Running;
pub(crate) use work::{Asked, Work};

pub(crate) use walk::walker;

pub use crate::permissions::Access;
use crate::protocol::{Diff, Ending, Image, Preview};

/// An error from a tool goes to the model as the call's result, so it should name the cause and the way out.
pub trait Tool: Send + Sync + 'static {
    /// Its schema, with the doc comments of its fields, is what the model is given.
    type Input: DeserializeOwned + JsonSchema + Clone + Send + Sync + 'static;

    fn name(&self) -> &str;

    fn description(&self) -> &str;

    fn is_enabled(&self) -> bool {
        true
    }

    fn is_read_only(&self) -> bool {
        false
    }

    /// Whether it can run at the same time as its neighbours that say the same.
    fn is_concurrency_safe(&self) -> bool {
        self.is_read_only()
    }

    /// A short text for the call's row in the log. Without one, the row shows the input's values.
    fn subject(&self, _input: &Self::Input, _cx: &Context) -> Option<String> {
        None
    }

    /// The input as it is meant, where the model had to be given other names for its fields.
    fn restore(&self, _input: &serde_json::Value) -> Option<serde_json::Value> {
        None
    }

    /// The text field of the input that the person may change before the call runs.
    fn editable_field(&self) -> Option<&'static str> {
        None
    }

    /// What the call would touch, for the verdict.
    fn access(&self, _input: &Self::Input, _cx: &Context) -> Access {
        Access::Unknown { read_only: self.is_read_only() }
    }

    /// What to show when the person is asked. It must change nothing. An error spares them the question.
    fn preview(&self, _input: &Self::Input, _cx: &Context) -> impl Future<Output = anyhow::Result<Preview>> + Send {
        async { Ok(Preview::Input) }
    }

    /// It should return soon after `cx.cancel` fires. A call that does not is dropped.
    fn call(&self, input: &Self::Input, cx: &Context) -> impl Future<Output = anyhow::Result<Outcome>> + Send;
}

#[derive(Debug)]
pub struct Outcome {
    /// Follows whatever the tool sent to `Context::print`.
    pub text: String,
    /// A few words for the call's row.
    pub summary: String,
    pub ending: Ending,
    pub images: Vec<Image>,
    pub diff: Option<Diff>,
    /// Whether confinement seems to have made it fail, so that the person is offered a run without.
    pub stopped: bool,
    /// What it goes on to change, which undo cannot know of.
    pub beyond_undo: Option<&'static str>,
}

impl Outcome {
    pub fn new(text: impl Into<String>, summary: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            summary: summary.into(),
            ending: Ending::Done,
            images: Vec::new(),
            diff: None,
            stopped: false,
            beyond_undo: None,
        }
    }

    #[must_use]
    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}
