//! A call on its way through the pipeline, with all that has been said of it and done to it so far.

use crate::permissions::Opinion;
use crate::protocol::{Call, CallResult, Ruling, Verdict};
use crate::store::SHOWN_BYTES;
use crate::text;
use crate::tools::{Access, Context, Invocation};
use crate::undo::Recording;

/// A call of the current reply, with its tool or the reason why it has none.
#[derive(Clone)]
pub struct Pending {
    pub call: Call,
    pub tool: Result<std::sync::Arc<dyn Invocation>, String>,
}

impl Pending {
    /// Gives the call its subject.
    pub fn new(mut call: Call, tool: Result<std::sync::Arc<dyn Invocation>, String>, cx: &Context) -> Self {
        let values = call.input.as_object().into_iter().flat_map(|fields| fields.values()).map(text::of_value);
        let subject = tool.as_ref().ok().and_then(|tool| tool.subject(cx));
        call.subject = subject.unwrap_or_else(|| values.collect::<Vec<_>>().join(" "));
        Self { call, tool }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    Model,
    Hook,
    Person,
}

pub struct Attempt<'a> {
    pub pending: Pending,
    /// Who wrote the input as it is now.
    pub author: Author,
    /// The reply's calls that come after it.
    pub later: &'a [Pending],
    pub opinions: Vec<Opinion>,
    /// Whether the PermissionRequest hooks have had their turn.
    pub asked_hooks: bool,
    /// The result of a first run that confinement stopped.
    pub stopped: Option<CallResult>,
    /// What it has changed, once it has begun to run.
    pub recording: Option<Recording>,
    /// Its turn to write.
    pub turn: Option<tokio::sync::OwnedMutexGuard<()>>,
    /// Of the input as it is now.
    pub rehearsal: Option<Box<Result<CallResult, String>>>,
    /// Whether the person has answered a question about it.
    pub was_answered: bool,
    /// Why the person has denied it.
    pub reason: Option<String>,
    /// What the model is told after the result.
    pub notes: Vec<String>,
}

impl<'a> Attempt<'a> {
    pub fn new(pending: Pending, later: &'a [Pending]) -> Self {
        Self {
            pending,
            author: Author::Model,
            later,
            opinions: Vec::new(),
            asked_hooks: false,
            stopped: None,
            recording: None,
            turn: None,
            rehearsal: None,
            was_answered: false,
            reason: None,
            notes: Vec::new(),
        }
    }

    pub fn judge(&self, tool: &dyn Invocation, cx: &Context) -> (Access, Verdict) {
        let mut access = tool.access(cx);
        if let Access::Command { unconfined, .. } = &mut access {
            *unconfined |= self.stopped.is_some();
        }
        let verdict = cx.policy().judge(&self.pending.call, &access, &self.opinions);
        (access, verdict)
    }

    /// The strictest of the hooks' opinions.
    pub fn hooks_say(&self) -> Ruling {
        self.opinions.iter().map(|opinion| opinion.ruling).max().unwrap_or(Ruling::Allow)
    }

    /// The result's text with what really ran before it and the notes after it.
    pub fn annotate(self, text: String) -> String {
        let changed_by = |who| {
            let input = text::start(&self.pending.call.input.to_string(), SHOWN_BYTES);
            format!("[{who} changed this call's input to: {input}]\n{text}")
        };
        let text = match self.author {
            Author::Model => text,
            Author::Hook => changed_by("A hook"),
            Author::Person => changed_by("The person"),
        };
        std::iter::once(text).chain(self.notes).collect::<Vec<_>>().join("\n\n")
    }
}
