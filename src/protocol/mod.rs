//! What front ends and the agent task say to each other. Only `Stored` reads a file, through the store.

mod call;
mod diff;
mod history;
mod mode;
mod models;
mod record;
mod screen;
mod server;
mod stored;
mod undo;
mod undo_state;
mod work;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

pub use call::*;
pub use diff::*;
pub use history::*;
pub use mode::Mode;
pub use models::*;
pub use record::*;
pub use screen::*;
pub use server::*;
pub use stored::*;
pub use undo::*;
pub use undo_state::*;
pub use work::*;

/// A front end's two channels to one agent task. Dropping `commands` ends the task and all it started.
pub struct Connection {
    pub commands: mpsc::Sender<Command>,
    pub events: mpsc::Receiver<Event>,
}

/// Of text that is piped in or pasted. No model's context holds as much.
pub const MAX_INPUT_BYTES: u64 = 10 << 20;

impl Connection {
    /// Stops the agent, and waits until its records are written and its children are gone.
    /// Returns the remarks that no front end has seen.
    pub async fn close(mut self) -> Vec<String> {
        drop(self.commands);
        let mut remarks = Vec::new();
        while let Some(event) = self.events.recv().await {
            if let Event::Remark(_, remark) = event {
                remarks.push(remark);
            }
        }
        remarks
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Starts a turn or, during one, joins it at its next step.
    Prompt(String),
    Answer {
        question: QuestionId,
        answer: Answer,
    },
    Interrupt,
    /// Returns the prompts that wait, and stops nothing.
    TakeBack,
    /// Runs the person's own command once the turn has ended. The model is sent its output with the next prompt.
    Shell(String),
    /// Moves the commands that are running to the background.
    Background,
    /// Ends a command in the background.
    StopTask(CallId),
    /// Reads the skills again. Answered with `Event::Offer`.
    ListSkills,
    /// Answered with `Event::Files`, unless another overtakes it.
    FindFiles(String),
    /// Answered with `Event::Prompts`.
    ListPrompts,
    Remember(String),
    SaveDraft(String),
    /// Stores a PNG. Answered with `Event::ImageKept`.
    KeepImage(Vec<u8>),
    SaveTheme(Theme),
    SetMode(Mode),
    /// Takes effect with the next request.
    SetModel(String),
    /// As `SetModel`, and saves it as the default.
    AdoptModel(String),
    /// None is the model's own.
    SetEffort(Option<String>),
    /// Answered with `Event::Models`, twice.
    ListModels,
    SetUp(SetUp),
    /// Answered with `Event::Rules`.
    ListRules,
    /// Saves a rule for this project.
    AddRule(Ruling, String),
    RemoveRule(RuleLine),
    /// Takes up changes to the MCP servers' settings. Answered with `Event::Servers`.
    ListServers,
    Reconnect(String),
    /// Runs an MCP server's login in the browser.
    LogIn(String),
    /// Replaces the history by a summary that dwells on this, if anything. It and the next three wait for the turn's end.
    Compact(String),
    /// Starts a new conversation. The old one stays saved.
    Clear,
    /// By a conversation's id or name.
    Resume(String),
    /// Goes on in a copy, with this name if any.
    Fork(String),
    Rename(String),
    /// Answered with `Event::Context`.
    ShowContext,
    /// Answered with `Event::Conversations`.
    ListConversations,
    /// Reads the part of a saved conversation around an offset, or else its end. Answered with `Event::Peeked`.
    Peek {
        dir: PathBuf,
        offset: Option<u64>,
    },
    /// Ends the search before it. Answered with `Event::Found` and then `Event::SearchEnded`.
    Search {
        id: u64,
        reach: Reach,
        query: Query,
        most_calls: usize,
    },
    /// Sends a call and its result with the next prompt.
    Attach(Box<(Call, CallResult)>),
    /// Sends it with the next prompt, as data: it is not read for `@` or for a command's arguments.
    AttachText {
        label: String,
        text: String,
    },
    Detach,
    /// Answered with `Event::Review`. It replaces the review before it.
    Review(Request),
    /// Answered with `Event::Item`, if that file has a diff.
    ShowItem {
        review: u64,
        item: usize,
    },
    /// Does what the review said to the items that are ticked, once the turn has ended.
    Restore {
        review: u64,
        ticked: Vec<bool>,
    },
}

impl Command {
    /// What a message means where there is no screen with commands of its own.
    pub fn from_message(text: String) -> Self {
        let focus =
            text.strip_prefix("/compact").filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace));
        focus.map(|focus| Self::Compact(focus.trim().into())).unwrap_or(Self::Prompt(text))
    }
}

/// `Opened` and `Record` events alone rebuild a conversation. The others describe what is under way.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Sent after `Opened`, and again whenever something in it changes.
    Status(Status),
    Record(Arc<Record>),
    /// For the person, about the set-up and not the conversation, so it is not recorded.
    Remark(Level, String),
    /// Each suggestion is an allow rule, with how often the person has approved what it would allow.
    Rules {
        rules: Vec<RuleLine>,
        suggested: Vec<(String, usize)>,
    },
    /// A conversation has been opened, with these records. What was shown before belongs to another.
    Opened(Arc<[Arc<Record>]>),
    Context(ContextReport),
    /// Also sent before each turn.
    Offer(Offer),
    /// The workspace's paths that fit best.
    Files {
        query: String,
        paths: Vec<String>,
    },
    /// This project's earlier messages, oldest first. With `has_draft` the last is one that a run has left unsent.
    Prompts {
        past: Vec<String>,
        has_draft: bool,
    },
    /// Its path, or why it could not be stored.
    ImageKept(Result<String, String>),
    /// First the catalogue's, and then the providers' own, with why any of them could not be asked.
    Models {
        models: Vec<ModelLine>,
        problems: Option<Vec<String>>,
    },
    /// The models to choose from, or what is wrong.
    SetUp(Result<Vec<ModelLine>, String>),
    /// This project's, latest first.
    Conversations(Vec<Listing>),
    Peeked {
        dir: PathBuf,
        records: Vec<Arc<Record>>,
    },
    Found {
        search: u64,
        found: Found,
    },
    /// With whether there are more calls than were asked for, or why the query is unusable.
    SearchEnded {
        search: u64,
        more: Result<bool, String>,
    },
    /// Or why there is nothing to review.
    Review(Result<Review, String>),
    Item {
        review: u64,
        item: usize,
        diff: Diff,
    },
    /// All MCP servers, whenever one of them changes.
    Servers(Vec<ServerView>),
    TurnStarted,
    /// What holds up the turn, or None once nothing does.
    Waiting(Option<String>),
    /// The oldest waiting prompt has been taken up. A hook may still refuse it.
    PromptTaken,
    /// These go back to the person: they were waiting when the turn was stopped, or have been rewound.
    PromptsReturned(Vec<String>),
    /// A call that the model did not make is running. Its record has the same call.
    AsideStarted(Call),
    /// A piece of the reply that is streaming. The reply's record replaces all pieces.
    Delta(Delta),
    /// The pieces streamed so far are void; the request is sent again after `wait`.
    Retrying(Retry),
    Question(Question),
    /// A running call's latest output, which replaces the one sent before.
    Output {
        call: CallId,
        tail: String,
        /// All of it so far, once that is more.
        file: Option<PathBuf>,
    },
    TurnEnded(TurnEnd),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Thinking(String),
    /// The model is writing a call's input, and has written this many bytes.
    Call {
        tool: String,
        bytes: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub reason: String,
    pub wait: Duration,
    pub attempt: u32,
    pub limit: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TurnEnd {
    Done,
    Interrupted,
    Failed(String),
    OutOfTurns(String),
    OverBudget(String),
}

impl TurnEnd {
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Done | Self::Interrupted => None,
            Self::Failed(why) | Self::OutOfTurns(why) | Self::OverBudget(why) => Some(why),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub workspace: String,
    /// Its id.
    pub conversation: String,
    pub name: Option<String>,
    /// The slash commands that wait for the turn's end.
    pub pending: Vec<&'static str>,
    /// The calls that will go with the next prompt.
    pub attachments: Vec<String>,
    /// The commands in the background.
    pub tasks: Vec<CallId>,
    pub mode: Mode,
    pub model: String,
    pub effort: Option<String>,
    pub providers: Vec<ProviderLine>,
    pub spending: Spending,
    /// The share of the context window in use, where the window is known.
    pub context_percent: Option<u64>,
    /// Unknown once a model without prices has answered.
    pub cost_usd: Option<f64>,
    /// Why no request can succeed as things are set up.
    pub setup_problem: Option<String>,
}

/// A project's setting that does nothing until the person trusts it.
#[derive(Clone, Debug, PartialEq)]
pub struct Withheld {
    /// Its file and line.
    pub source: String,
    /// All that it would do.
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleLine {
    pub ruling: Ruling,
    pub text: String,
    pub source: String,
    /// False for a rule in one of Claude Code's files.
    pub removable: bool,
}
