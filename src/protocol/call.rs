//! A tool call's life: the request, its verdict, the question to the person, the decision and the result.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Changes, Choice, Diff, Form, Image};

/// Unique within a conversation.
pub type CallId = String;
pub type QuestionId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub tool: String,
    /// Always an object; an empty one if the input was `malformed`.
    pub input: Value,
    /// What the model sent, where that was not a JSON object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    /// What the call is about, in the tool's words: a path, a pattern, a command.
    pub subject: String,
    /// The tool and the input as the model wrote them, where that differs, as through `ToolCall`. Requests repeat these.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Box<(String, Value)>>,
    /// What its provider needs back with it, such as a signature.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub raw: Value,
}

impl Call {
    /// A call that has no id yet.
    pub fn new(tool: &str, input: Value, subject: &str) -> Self {
        Self {
            id: CallId::new(),
            tool: tool.into(),
            input,
            malformed: None,
            subject: subject.into(),
            written: None,
            raw: Value::Null,
        }
    }

    /// Stands in for a call whose record is damaged, so that its result is not lost too.
    pub fn lost(id: &str) -> Self {
        Self { id: id.into(), ..Self::new("?", serde_json::json!({}), "(its record is damaged)") }
    }

    /// Puts what the model meant in place of what it wrote.
    pub fn mean(&mut self, tool: String, input: Value) {
        let written = (std::mem::replace(&mut self.tool, tool), std::mem::replace(&mut self.input, input));
        self.written.get_or_insert(Box::new(written));
    }

    pub fn as_written(&self) -> (&str, &Value) {
        self.written.as_deref().map_or((&self.tool, &self.input), |(tool, input)| (tool, input))
    }
}

/// Ordered so that the strictest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Allow,
    Ask,
    Deny,
}

impl Ruling {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl std::str::FromStr for Ruling {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        [Self::Allow, Self::Ask, Self::Deny]
            .into_iter()
            .find(|ruling| ruling.name().eq_ignore_ascii_case(name))
            .ok_or(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    #[default]
    None,
    /// No network, and no writes but to a private temp.
    ReadOnly,
    /// No network, and no writes but to the workspace and a private temp.
    Sandbox,
}

/// One thing that a call would do, and what the rules say of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub text: String,
    pub ruling: Ruling,
    /// The rule and its source, or why no rule applies.
    pub reason: String,
    /// An allow rule that would settle this part, if it asks and one can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// A wider one, which is fit for a session but not for keeping.
    #[serde(skip)]
    pub wider_remedy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub parts: Vec<Part>,
    pub confinement: Confinement,
}

impl Verdict {
    pub fn ruling(&self) -> Ruling {
        self.parts.iter().map(|part| part.ruling).max().unwrap_or(Ruling::Allow)
    }

    /// The parts that make the ruling what it is.
    pub fn decisive(&self) -> impl Iterator<Item = &Part> {
        let ruling = self.ruling();
        self.parts.iter().filter(move |part| part.ruling == ruling)
    }

    /// That of the first part that decides.
    pub fn reason(&self) -> &str {
        self.decisive().next().map_or("", |part| &part.reason)
    }

    /// The allow rules under which the call would run unasked. Empty if no rules would do.
    pub fn remedies(&self) -> Vec<&str> {
        self.rules(|part| part.remedy.as_deref())
    }

    pub fn session_remedies(&self) -> Vec<&str> {
        self.rules(|part| part.wider_remedy.as_deref().or(part.remedy.as_deref()))
    }

    fn rules(&self, of: fn(&Part) -> Option<&str>) -> Vec<&str> {
        let all: Option<Vec<_>> = self.decisive().map(of).collect();
        let mut seen = std::collections::HashSet::new();
        all.into_iter().flatten().filter(|rule| seen.insert(*rule)).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub id: QuestionId,
    pub call: Call,
    pub verdict: Verdict,
    pub preview: Preview,
    /// The text that `Answer::Edited` replaces, if any can be.
    pub editable: Option<String>,
    /// If the call has run once and confinement seems to have stopped it, the last line that it printed.
    pub stopped_with: Option<String>,
    /// The reply's later calls that will ask in their turn, as things stand.
    pub upcoming: Vec<CallId>,
    /// What undo would not bring back.
    pub beyond_undo: Vec<String>,
    /// The last rehearsal of this command, or why there can be none.
    pub rehearsal: Option<Box<Result<CallResult, String>>>,
}

impl Question {
    /// From a call that is running.
    pub fn own(call: Call, preview: Preview) -> Self {
        Self {
            id: 0,
            call,
            verdict: Verdict::default(),
            editable: if let Preview::Plan(plan) = &preview { Some(plan.clone()) } else { None },
            preview,
            stopped_with: None,
            upcoming: Vec::new(),
            beyond_undo: Vec::new(),
            rehearsal: None,
        }
    }
}

/// What the person is shown of a call before it runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Preview {
    /// The call's input says it all.
    Input,
    /// `dir` is given where the command would not start in the workspace's root.
    Command {
        text: String,
        dir: Option<String>,
    },
    Diff(Diff),
    /// The call is running, and has a question of its own.
    Form(Form),
    Choice(Choice),
    /// In markdown. `Answer::Session` accepts it, and lets edits run unasked.
    Plan(String),
}

impl Preview {
    /// Whether it comes from a call that is running, and is not about letting one run.
    pub fn is_calls_own(&self) -> bool {
        matches!(self, Self::Form(_) | Self::Choice(_) | Self::Plan(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Once,
    /// Also adds the verdict's session remedies to the allow rules until the program ends.
    Session,
    /// Also saves these allow rules for the project.
    Save(Vec<String>),
    /// Runs the call with this in place of the question's editable text. Deny rules and hooks judge it anew.
    Edited(String),
    /// Runs the command on an overlay, and asks again.
    Rehearse,
    /// A value for each field of a form.
    Filled(Vec<String>),
    /// Options, by their places.
    Chosen(Vec<usize>),
    /// The person's own words, in place of an option.
    Said(String),
    /// Without a reason the turn ends, so that the person can say what they want instead.
    Deny {
        reason: Option<String>,
    },
    /// Nobody is there to ask. The call is denied and the turn goes on.
    Unattended,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub call: CallId,
    pub allowed: bool,
    pub by: Decider,
    pub verdict: Verdict,
    /// The call that was judged, where a hook or the person changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<Box<Call>>,
    /// What the person said in denying it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The working directory, if that was not the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Rules,
    Person,
    PersonForSession,
    PersonForGood,
    Unattended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Done,
    Failed,
    Denied,
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub call: CallId,
    pub ending: Ending,
    /// What the model is sent.
    pub text: String,
    /// A few words for the call's row: `88 lines`, `exit 1`.
    pub summary: String,
    /// How long the tool ran, without the wait for an answer. None if it never ran.
    pub micros: Option<u64>,
    /// The whole output, where `text` is shortened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_file: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<Diff>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Box<Changes>>,
    /// The working directory after the call, if that is not the workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
}

impl CallResult {
    pub fn not_run(call: &Call, ending: Ending, summary: &str, text: impl Into<String>) -> Self {
        let (call, text, summary) = (call.id.clone(), text.into(), summary.to_owned());
        Self {
            call,
            ending,
            text,
            summary,
            micros: None,
            output_file: None,
            images: Vec::new(),
            diff: None,
            changes: None,
            dir: None,
        }
    }

    /// Whether its whole output is no longer on disk.
    pub fn is_dropped(&self) -> bool {
        self.output_file.as_ref().is_some_and(|file| !file.exists())
    }
}
