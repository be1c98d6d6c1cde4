//! MCP servers as a front end sees them, and their questions to the person.

#[derive(Clone, Debug, PartialEq)]
pub struct ServerView {
    pub name: String,
    pub state: ServerState,
    /// Its command or address, with variables unexpanded.
    pub target: String,
    pub source: String,
    pub is_remote: bool,
    pub tools: Vec<Offered>,
    /// Each is a slash command.
    pub prompts: Vec<Offered>,
    pub problems: Vec<String>,
    /// The end of its stderr, with stray output and log messages.
    pub log: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServerState {
    Starting,
    Ready { revision: String },
    NeedsLogin(String),
    Failed(String),
    Off,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Offered {
    pub name: String,
    /// A prompt's arguments.
    pub usage: String,
    pub description: String,
}

impl ServerView {
    pub fn mark(&self) -> &'static str {
        match self.state {
            ServerState::Starting => "●",
            ServerState::Ready { .. } => "✓",
            ServerState::NeedsLogin(_) => "?",
            ServerState::Failed(_) => "✗",
            ServerState::Off => "·",
        }
    }

    pub fn summary(&self) -> String {
        use crate::text::count;
        match &self.state {
            ServerState::Starting => "starting".into(),
            ServerState::Ready { revision } => {
                let prompts = (!self.prompts.is_empty()).then(|| format!(", {}", count(self.prompts.len(), "prompt")));
                format!(
                    "connected: {}{} (MCP {revision})",
                    count(self.tools.len(), "tool"),
                    prompts.unwrap_or_default()
                )
            }
            ServerState::NeedsLogin(why) => why.clone(),
            ServerState::Failed(why) => format!("failed: {why}"),
            ServerState::Off => "switched off".into(),
        }
    }
}

/// What a running call wants to know. It is answered with `Answer::Filled` or a denial.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    pub message: String,
    pub fields: Vec<FormField>,
    /// What was wrong with the last answer, and in which field.
    pub problem: Option<String>,
    pub refused: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FormField {
    pub name: String,
    pub value: String,
    pub hint: String,
}
