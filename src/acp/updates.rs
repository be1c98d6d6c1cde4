//! The agent's events as the updates that an editor shows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    self as acp, ContentChunk, SessionUpdate, ToolCallContent, ToolCallStatus, ToolKind,
};

use crate::protocol::*;
use crate::text;

#[derive(Default)]
pub struct Updates {
    pub status: Status,
    pub is_in_turn: bool,
    /// The calls that have no result yet, each with its title and its agent.
    open: HashMap<CallId, (String, String)>,
    /// The todo lists whose calls have no result yet.
    lists: HashMap<CallId, Vec<Todo>>,
    /// Whether any of the reply that is under way has been sent.
    has_streamed: bool,
    is_replaying: bool,
}

fn chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.into())
}

fn aside(text: &str) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk(chunk(&format!("\n\n> {}\n\n", text::plain(text).replace('\n', "\n> "))))
}

fn fenced(output: &str) -> ToolCallContent {
    let fence = "`".repeat(output.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}\n{}\n{fence}", text::plain(output).trim_end()).into()
}

/// One for each hunk.
fn diffs(diff: &Diff, status: &Status) -> Vec<ToolCallContent> {
    let content = |hunk: &Vec<DiffLine>| {
        let without = |change| {
            hunk.iter().filter(|line| line.change != change).map(|line| line.text.as_str()).collect::<String>()
        };
        let new = acp::Diff::new(Path::new(&status.workspace).join(&diff.path), without(Change::Removed));
        new.old_text((!diff.creates).then(|| without(Change::Added))).into()
    };
    diff.cut_notice().map(Into::into).into_iter().chain(diff.hunks.iter().map(content)).collect()
}

fn kind(call: &Call) -> ToolKind {
    match call.tool.as_str() {
        "Read" => ToolKind::Read,
        "Edit" | "Write" => ToolKind::Edit,
        "Glob" | "Grep" | "ToolSearch" => ToolKind::Search,
        "Bash" | BACKGROUND => ToolKind::Execute,
        "WebFetch" | "WebSearch" => ToolKind::Fetch,
        "Agent" | "TodoWrite" => ToolKind::Think,
        "ExitPlanMode" => ToolKind::SwitchMode,
        _ => ToolKind::Other,
    }
}

fn title(call: &Call) -> String {
    text::one_line(&format!("{} {}", call.tool, call.subject), 200)
}

fn announce(call: &Call, status: &Status) -> acp::ToolCall {
    let file = call.input["file_path"]
        .as_str()
        .map(|path| acp::ToolCallLocation::new(Path::new(&status.workspace).join(path)));
    acp::ToolCall::new(call.id.clone(), title(call))
        .kind(kind(call))
        .raw_input(call.input.clone())
        .locations(file.into_iter().collect())
}

fn update(call: &CallId, status: ToolCallStatus, content: Option<Vec<ToolCallContent>>) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(
        call.clone(),
        acp::ToolCallUpdateFields::new().status(status).content(content),
    ))
}

/// With the facts that the permission pane would show.
fn asking(question: &Question, author: Option<&String>, status: &Status) -> acp::ToolCallUpdate {
    let mut content = match &question.preview {
        Preview::Diff(diff) => diffs(diff, status),
        Preview::Command { text, dir } => [fenced(&text::reveal(text))]
            .into_iter()
            .chain(dir.iter().map(|dir| format!("In {}", text::reveal(dir)).into()))
            .collect(),
        Preview::Plan(plan) => vec![text::reveal(plan).into()],
        Preview::Choice(choice) => vec![text::reveal(&choice.text).into()],
        Preview::Input | Preview::Form(_) => vec![fenced(&text::reveal(&format!("{:#}", question.call.input)))],
    };
    let reasons = question.verdict.decisive().map(|part| format!("{}: {}", part.text, part.reason));
    let facts: Vec<_> =
        reasons.chain(question.beyond_undo.iter().map(|gap| format!("Not covered by undo: {gap}"))).collect();
    content.extend((!facts.is_empty()).then(|| fenced(&text::reveal(&facts.join("\n")))));
    let call = &question.call;
    acp::ToolCallUpdate::new(
        call.id.clone(),
        acp::ToolCallUpdateFields::new()
            .title(author.map(|author| format!("{author} › ")).unwrap_or_default() + &title(call))
            .kind(kind(call))
            .raw_input(call.input.clone())
            .content(content),
    )
}

impl Updates {
    pub fn asking(&self, question: &Question) -> acp::ToolCallUpdate {
        let author = self.open.get(&question.call.id).and_then(|(_, agent)| self.open.get(agent));
        asking(question, author.map(|(title, _)| title), &self.status)
    }

    pub fn replay(&mut self, records: &[Arc<Record>]) -> Vec<SessionUpdate> {
        self.is_replaying = true;
        let updates = records.iter().flat_map(|record| self.record(record)).collect();
        self.is_replaying = false;
        updates
    }

    pub fn of(&mut self, event: &Event) -> Vec<SessionUpdate> {
        let update = match event {
            Event::Record(record) => return self.record(record),
            Event::Delta(delta) => {
                self.has_streamed = true;
                match delta {
                    Delta::Text(piece) => Some(SessionUpdate::AgentMessageChunk(chunk(piece))),
                    Delta::Thinking(piece) => Some(SessionUpdate::AgentThoughtChunk(chunk(piece))),
                    Delta::Call { .. } => None,
                }
            }
            // What has been sent cannot be taken back.
            Event::Retrying(retry) => Some(aside(&format!("{} Trying again.", retry.reason))),
            Event::Remark(_, remark) => Some(aside(remark)),
            Event::Output { call, tail, .. } => {
                Some(update(call, ToolCallStatus::InProgress, Some(vec![fenced(&text::ends(tail, 4000))])))
            }
            Event::AsideStarted(call) if call.tool != "Hook" => {
                Some(SessionUpdate::ToolCall(announce(call, &self.status).status(ToolCallStatus::InProgress)))
            }
            Event::Status(status) => {
                let is_new = std::mem::replace(&mut self.status, status.clone()).mode != status.mode;
                is_new.then(|| SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(status.mode.name())))
            }
            Event::Offer(offer) => {
                let command = |offered: &Offered| {
                    acp::AvailableCommand::new(
                        &offered.name,
                        format!("{} {}", offered.usage, offered.description).trim(),
                    )
                };
                let compact = acp::AvailableCommand::new("compact", "Replace the history by a summary");
                Some(SessionUpdate::AvailableCommandsUpdate(acp::AvailableCommandsUpdate::new(
                    offer.commands.iter().map(command).chain([compact]).collect(),
                )))
            }
            Event::TurnStarted | Event::TurnEnded(_) => {
                self.is_in_turn = *event == Event::TurnStarted;
                None
            }
            _ => None,
        };
        update.into_iter().collect()
    }

    fn record(&mut self, record: &Record) -> Vec<SessionUpdate> {
        match &record.entry {
            Entry::Prompt { text } if self.is_replaying && record.is_main() => {
                vec![SessionUpdate::UserMessageChunk(chunk(text))]
            }
            Entry::Notice { text, .. } => vec![aside(text)],
            Entry::Compact(compaction) if record.is_main() => vec![aside(&compaction.notice())],
            Entry::Reply(reply) => {
                self.open.extend(reply.calls().map(|call| (call.id.clone(), (title(call), record.agent.clone()))));
                self.lists.extend(reply.calls().filter_map(|call| Some((call.id.clone(), call.todos()?))));
                let is_unsent = record.is_main() && !std::mem::take(&mut self.has_streamed);
                let block = |block: &Block| match block {
                    Block::Text { text, .. } if is_unsent => Some(SessionUpdate::AgentMessageChunk(chunk(text))),
                    Block::Thinking { text, .. } if is_unsent && !text.is_empty() => {
                        Some(SessionUpdate::AgentThoughtChunk(chunk(text)))
                    }
                    Block::Call(call) => Some(SessionUpdate::ToolCall(announce(call, &self.status))),
                    _ => None,
                };
                reply.blocks.iter().filter_map(block).collect()
            }
            Entry::Decision(decision) if decision.allowed && !self.is_replaying => {
                vec![update(&decision.call, ToolCallStatus::InProgress, None)]
            }
            Entry::Aside { call, result, .. } if call.tool != "Hook" => {
                let announced = self.is_replaying.then(|| SessionUpdate::ToolCall(announce(call, &self.status)));
                announced.into_iter().chain(self.result(result)).collect()
            }
            Entry::Result(result) => self.result(result),
            _ => Vec::new(),
        }
    }

    fn result(&mut self, result: &CallResult) -> Vec<SessionUpdate> {
        let content = match &result.diff {
            Some(diff) => diffs(diff, &self.status),
            None => {
                let changed =
                    result.changes.iter().flat_map(|changes| &changes.files).flat_map(|diff| diffs(diff, &self.status));
                [fenced(&result.text)].into_iter().chain(changed).collect()
            }
        };
        let entry = |todo: Todo| {
            let status = match todo.status {
                Progress::Pending => acp::PlanEntryStatus::Pending,
                Progress::InProgress => acp::PlanEntryStatus::InProgress,
                Progress::Completed => acp::PlanEntryStatus::Completed,
            };
            acp::PlanEntry::new(todo.content, acp::PlanEntryPriority::Medium, status)
        };
        self.open.remove(&result.call);
        let is_done = result.ending == Ending::Done;
        let plan = self
            .lists
            .remove(&result.call)
            .filter(|_| is_done)
            .map(|todos| SessionUpdate::Plan(acp::Plan::new(todos.into_iter().map(entry).collect())));
        [update(&result.call, if is_done { ToolCallStatus::Completed } else { ToolCallStatus::Failed }, Some(content))]
            .into_iter()
            .chain(plan)
            .collect()
    }
}
