//! The one table of actions. Keys, slash commands, hints, the palette, the help and `docs/keys.md` all come from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::Style;
use ratatui::text::Span;

use super::bindings::table;
use super::browse::Browse;
use super::draft::Draft;
use super::reading::Read;
use super::scroll::Move;
use super::undo::Undo;
use super::wrap::Spans;
use crate::protocol::Ruling;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Send,
    NewLine,
    Complete,
    Escape,
    Cancel,
    Quit,
    NextPane,
    Zoom,
    Repaint,
    Help,
    Palette,
    NextMode,
    PickMode,
    PickModel,
    PickEffort,
    Cost,
    SetUp,
    Scroll(Move),
    Select(isize),
    AllowOnce,
    AllowSession,
    Deny,
    DenyWithReason,
    Save,
    Edit,
    /// An option by its place, or else what is marked.
    Pick(Option<usize>),
    Tick,
    Background,
    Tasks,
    ShowTask,
    StopTask,
    /// By 0 it leaves the fields.
    NextField(isize),
    Permissions,
    AddRule(Ruling),
    /// By its place in the list of rules. The first asks, and the second acts.
    AskToRemove(usize),
    Remove(usize),
    Browse(Browse),
    Undo(Undo),
    Draft(Draft),
    Read(Read),
    /// By a share of the screen, for the conversation.
    Resize(i16),
    HidePanes,
    PickTheme,
    Suspend,
    Rehearse,
    Clear,
    Resume,
    Rename,
    Fork,
    Compact,
    Context,
    Detach,
    Servers,
    Reconnect,
    LogIn,
    Confirm,
    Back,
}

impl Action {
    /// Whether it responds to the open permission prompt.
    pub fn is_answer(self) -> bool {
        matches!(
            self,
            Self::AllowOnce
                | Self::AllowSession
                | Self::Deny
                | Self::DenyWithReason
                | Self::Save
                | Self::Edit
                | Self::Rehearse
                | Self::Pick(_)
                | Self::Tick
        )
    }
}

/// Where a key applies. A key of the focused scope wins over one that applies everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everywhere,
    Composer,
    Reading,
    Log,
    Question,
    Choice,
    Consent,
    Plan,
    Form,
    Field,
    Dialog,
    History,
    Pager,
    Peek,
    Changes,
    Preview,
    Server,
    RemoteServer,
    Trust,
}

impl Scope {
    pub const ALL: [Self; 19] = [
        Self::Everywhere,
        Self::Composer,
        Self::Reading,
        Self::Log,
        Self::Question,
        Self::Choice,
        Self::Consent,
        Self::Plan,
        Self::Form,
        Self::Field,
        Self::Dialog,
        Self::History,
        Self::Pager,
        Self::Peek,
        Self::Changes,
        Self::Preview,
        Self::Server,
        Self::RemoteServer,
        Self::Trust,
    ];

    /// Whose keys apply where it has none of its own.
    fn wider(self) -> Option<Self> {
        match self {
            Self::Everywhere => None,
            Self::Field | Self::Server | Self::History | Self::Pager | Self::Peek | Self::Changes | Self::Preview => {
                Some(Self::Dialog)
            }
            Self::RemoteServer => Some(Self::Server),
            _ => Some(Self::Everywhere),
        }
    }

    pub fn is_dialog(self) -> bool {
        self == Self::Dialog || self.wider().is_some_and(Self::is_dialog)
    }

    /// As `[keys]` in the settings has it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn takes_text(self) -> bool {
        matches!(self, Self::Everywhere | Self::Composer | Self::Field | Self::Dialog | Self::History)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Everywhere => "Everywhere",
            Self::Composer => "Writing a message",
            Self::Reading => "Reading the conversation",
            Self::Log => "Tool log",
            Self::Question => "Answering a question",
            Self::Choice => "Choosing among options",
            Self::Consent => "Giving consent in the middle of a call",
            Self::Plan => "Deciding on a plan",
            Self::Dialog => "Lists and dialogs",
            Self::Form => "Answering an MCP server",
            Self::Server => "An MCP server's page",
            Self::RemoteServer => "A remote MCP server's page",
            Self::History => "History browser",
            Self::Pager => "Pager",
            Self::Changes => "Looking at changes",
            Self::Preview => "The preview of an undo",
            Self::Peek => "Looking into another conversation",
            Self::Field => "Filling in a field",
            Self::Trust => "Trusting a project",
        }
    }
}

#[derive(Clone)]
pub struct Entry {
    pub action: Action,
    pub scope: Scope,
    pub keys: &'static [&'static str],
    /// The first is the one that is listed.
    pub slash: &'static [&'static str],
    /// For a hint beside the key. Empty for a key that gets none.
    pub label: &'static str,
    pub help: &'static str,
}

type Names = &'static [&'static str];

const fn entry(
    scope: Scope,
    action: Action,
    keys: Names,
    slash: Names,
    label: &'static str,
    help: &'static str,
) -> Entry {
    Entry { action, scope, keys, slash, label, help }
}

#[rustfmt::skip]
pub const TABLE: &[Entry] = {
    use Action::*;
    use Scope::*;

    use super::browse::Browse as B;
    use super::draft::Draft as D;
    use super::reading::Read as R;
    use super::undo::Undo as U;
    &[
        entry(Everywhere, NextPane, &["Tab"], &[], "pane", "Go to the next pane, or to a waiting question"),
        entry(Everywhere, Zoom, &["Ctrl+O"], &[], "zoom", "Zoom the focused pane to the whole screen, or back"),
        entry(Everywhere, Escape, &["Esc"], &[], "interrupt", "Leave the zoom, or else interrupt the agent; twice to rewind"),
        entry(Everywhere, Scroll(Move::Pages(-1)), &["PgUp"], &[], "scroll", "Scroll the focused pane up a page"),
        entry(Everywhere, Scroll(Move::Pages(1)), &["PgDn"], &[], "scroll", "Scroll down a page"),
        entry(Everywhere, Scroll(Move::Rows(-1)), &["Shift+Up", "Up"], &[], "scroll", "Scroll up a line"),
        entry(Everywhere, Scroll(Move::Rows(1)), &["Shift+Down", "Down"], &[], "scroll", "Scroll down a line"),
        entry(Everywhere, Scroll(Move::Start), &["Home", "Ctrl+Home"], &[], "start", "Scroll to the start"),
        entry(Everywhere, Scroll(Move::End), &["End", "Ctrl+End"], &[], "end", "Scroll to the end, and follow it"),
        entry(Everywhere, Read(R::Begin), &["Alt+Up", "Ctrl+Up"], &["read"], "read", "Move through the conversation, to copy or open a part"),
        entry(Everywhere, Read(R::Find), &["Ctrl+S"], &["search"], "search", "Search the conversation"),
        entry(Everywhere, Read(R::Unfold), &["Ctrl+T"], &["unfold"], "unfold", "Unfold all thinking and long messages, or fold them"),
        entry(Everywhere, Read(R::CopyAnswer), &[], &["copy"], "copy", "Copy the last answer as its markdown"),
        entry(Everywhere, HidePanes, &["F2"], &["panes"], "panes", "Hide the log and the permission pane, or show them"),
        entry(Everywhere, Resize(-5), &["F3", "Alt+-"], &[], "narrower", "Give the conversation less room"),
        entry(Everywhere, Resize(5), &["F4", "Alt+="], &[], "wider", "Give the conversation more room"),
        entry(Everywhere, PickTheme, &[], &["theme"], "theme", "Choose the colours"),
        entry(Everywhere, NextMode, &["Shift+Tab"], &[], "mode", "Cycle default, acceptEdits, plan and sandbox"),
        entry(Everywhere, PickMode, &[], &["mode"], "mode", "Choose the permission mode"),
        entry(Everywhere, Permissions, &[], &["permissions"], "rules", "List, add and remove permission rules"),
        entry(Everywhere, PickModel, &[], &["model"], "model", "Choose the model"),
        entry(Everywhere, PickEffort, &[], &["effort"], "effort", "Choose how hard the model thinks"),
        entry(Everywhere, Cost, &[], &["cost", "usage"], "cost", "Show the tokens, cache hits and cost so far"),
        entry(Everywhere, SetUp, &[], &["login", "setup"], "set up", "Add a key or a local server"),
        entry(Everywhere, Undo(U::Diff), &[], &["diff"], "diff", "Show the last turn's changes; `/diff all` shows all"),
        entry(Everywhere, Undo(U::Turn), &[], &["undo"], "undo", "Take back the last turn's changes to files"),
        entry(Everywhere, Undo(U::Redo), &[], &["redo"], "redo", "Take back the last undo or rewind"),
        entry(Everywhere, Undo(U::PickMessage), &[], &["rewind"], "rewind", "Go back to before an earlier message"),
        entry(Everywhere, Browse(B::History), &[], &["history"], "history", "Search the output of past calls"),
        entry(Everywhere, Resume, &[], &["resume", "continue"], "resume", "Go on with a saved conversation"),
        entry(Everywhere, Clear, &[], &["clear", "new", "reset"], "clear", "Start a new conversation; this one stays saved"),
        entry(Everywhere, Rename, &[], &["rename"], "rename", "Name this conversation"),
        entry(Everywhere, Fork, &[], &["fork", "branch"], "fork", "Go on in a copy of this conversation"),
        entry(Everywhere, Context, &[], &["context"], "context", "Show what fills the context window"),
        entry(Everywhere, Compact, &[], &["compact"], "compact", "Replace the history by a summary; takes a focus"),
        entry(Everywhere, Background, &["Ctrl+B"], &["background"], "background", "Move the running command to the background"),
        entry(Everywhere, Tasks, &[], &["tasks", "bashes"], "tasks", "Watch or stop a command in the background"),
        entry(Everywhere, Servers, &[], &["mcp"], "servers", "Show the MCP servers, and reconnect one"),
        entry(Everywhere, Palette, &["Ctrl+P"], &[], "actions", "Search the actions"),
        entry(Everywhere, Help, &["?", "F1"], &["help"], "help", "Show the keys and commands"),
        entry(Everywhere, Repaint, &["Ctrl+L"], &[], "redraw", "Draw the screen again"),
        entry(Everywhere, Suspend, &["Ctrl+Z"], &[], "suspend", "Go to the shell; fg comes back"),
        entry(Everywhere, Cancel, &["Ctrl+C"], &[], "cancel", "Interrupt, or else clear the draft; twice to quit"),
        entry(Everywhere, Quit, &["Ctrl+D"], &["quit", "exit"], "quit", "Quit"),
        entry(Composer, Send, &["Enter"], &[], "send", "Send; while the agent works, at its next step"),
        entry(Composer, NewLine, &["Ctrl+J", "Shift+Enter", "Alt+Enter"], &[], "new line", "Start a new line"),
        entry(Composer, Complete, &["Tab"], &[], "complete", "Complete a /command or an @file"),
        entry(Composer, Draft(D::Earlier), &["Up"], &[], "earlier", "Take back a waiting message, or recall an earlier one"),
        entry(Composer, Draft(D::Later), &["Down"], &[], "later", "Recall a later message, and at last the draft"),
        entry(Composer, Draft(D::Search), &["Ctrl+R"], &[], "earlier messages", "Search this project's earlier messages"),
        entry(Composer, Draft(D::Editor), &["Ctrl+G"], &[], "editor", "Write the draft in $EDITOR"),
        entry(Composer, Draft(D::Unfold), &["Ctrl+X"], &[], "unfold paste", "Unfold the pastes in the draft"),
        entry(Composer, Draft(D::PasteImage), &["Ctrl+V", "Alt+v"], &[], "paste image", "Paste the clipboard's image"),
        entry(Composer, Draft(D::Undo), &["Ctrl+_", "Ctrl+/"], &[], "undo", "Undo the last change to the draft"),
        entry(Composer, Draft(D::Redo), &["Alt+_"], &[], "redo", "Make that change again"),
        entry(Composer, Detach, &["Backspace"], &[], "detach", "In an empty draft, take off the attached calls"),
        entry(Reading, Select(-1), &["Up", "k", "Alt+Up", "Ctrl+Up"], &[], "select", "Select the part before"),
        entry(Reading, Select(1), &["Down", "j", "Alt+Down", "Ctrl+Down"], &[], "select", "Select the next part"),
        entry(Reading, Read(R::Open), &["Enter"], &[], "open", "Open a call, or unfold or fold the part"),
        entry(Reading, Read(R::CopyPart), &["c"], &[], "copy", "Copy the part as its source; of a code block, the code"),
        entry(Reading, Read(R::CopyMessage), &["m"], &[], "copy message", "Copy the whole message as its markdown"),
        entry(Reading, Read(R::Find), &["/"], &[], "search", "Search the conversation"),
        entry(Reading, Read(R::NextMatch(false)), &["n"], &[], "earlier match", "Go to the match before"),
        entry(Reading, Read(R::NextMatch(true)), &["N"], &[], "later match", "Go to the match after"),
        entry(Reading, Read(R::End), &["Esc"], &[], "back", "Go back to the draft"),
        entry(Log, Select(-1), &["Up", "k"], &[], "select", "Select the call before"),
        entry(Log, Select(1), &["Down", "j"], &[], "select", "Select the next call; past the last, follow new ones"),
        entry(Log, Select(-20), &["Left"], &[], "select", "Select 20 calls earlier"),
        entry(Log, Select(20), &["Right"], &[], "select", "Select 20 calls later"),
        entry(Log, Browse(B::Open), &["Enter"], &[], "open", "Open the selected call in the pager"),
        entry(Log, Browse(B::History), &["/"], &[], "history", "Search the output of past calls"),
        entry(Log, Undo(U::DiffCall), &["d"], &[], "diff", "Show all that it changed, file by file"),
        entry(Log, Undo(U::Call), &["u"], &[], "undo", "Take back what it changed"),
        entry(Log, StopTask, &["x"], &[], "stop", "Stop it, if it runs in the background"),
        entry(Log, Browse(B::Jump), &["o"], &[], "in conversation", "Show the call in its conversation"),
        entry(Log, Browse(B::Copy), &["c"], &[], "copy", "Copy its output"),
        entry(Log, Browse(B::Attach), &["a"], &[], "attach", "Attach it to your next message"),
        entry(Log, Browse(B::External), &["p"], &[], "$PAGER", "Open its output in $PAGER"),
        entry(Question, AllowOnce, &["y"], &[], "once", "Allow this call"),
        entry(Question, AllowSession, &["s"], &[], "session", "Allow its like until you quit; shows the rules first"),
        entry(Question, Save, &["p"], &[], "save rule", "Allow its like in this project; edit the rule first"),
        entry(Question, Deny, &["n"], &[], "deny", "Deny it and stop the turn"),
        entry(Question, DenyWithReason, &["f"], &[], "deny and say why", "Deny it with a reason, and let the agent go on"),
        entry(Question, Edit, &["e"], &[], "edit", "Change the command or the new text, then run it"),
        entry(Question, Rehearse, &["r"], &[], "rehearse", "Try the command on a throw-away overlay, and show what it does"),
        entry(Choice, Select(-1), &["Up"], &[], "select", "Mark the option before"),
        entry(Choice, Select(1), &["Down"], &[], "select", "Mark the next option"),
        entry(Choice, Pick(None), &["Enter"], &[], "answer", "Answer with what is ticked, or else marked"),
        entry(Choice, Tick, &["Space"], &[], "tick", "Tick or untick it, where several can be chosen"),
        entry(Choice, Pick(Some(0)), &["1"], &[], "", "Choose the first option"),
        entry(Choice, Pick(Some(1)), &["2"], &[], "", "Choose the second"),
        entry(Choice, Pick(Some(2)), &["3"], &[], "", "Choose the third"),
        entry(Choice, Pick(Some(3)), &["4"], &[], "", "Choose the fourth"),
        entry(Choice, Pick(Some(4)), &["5"], &[], "", "Choose the fifth"),
        entry(Consent, Pick(Some(1)), &["y"], &[], "yes", "Agree"),
        entry(Consent, Pick(Some(0)), &["n"], &[], "no", "Do not"),
        entry(Plan, AllowOnce, &["y"], &[], "accept", "Accept it; changes ask as usual"),
        entry(Plan, AllowSession, &["a"], &[], "accept, and let edits run", "Accept it, and go on in acceptEdits mode"),
        entry(Plan, Edit, &["e"], &[], "edit", "Change it, then accept that"),
        entry(Plan, DenyWithReason, &["f"], &[], "reject and say why", "Reject it with a reason, and let the agent plan on"),
        entry(Plan, Deny, &["n"], &[], "reject", "Reject it and stop the turn"),
        entry(Form, AllowOnce, &["y"], &[], "send", "Send the values that are shown"),
        entry(Form, Edit, &["e", "Enter"], &[], "edit", "Fill in or change the values; typing does too"),
        entry(Form, Deny, &["n"], &[], "decline", "Decline to answer"),
        entry(Field, NextField(1), &["Enter", "Tab", "Down"], &[], "next", "Go to the next field; after the last, review all"),
        entry(Field, NextField(-1), &["Shift+Tab", "Up"], &[], "back", "Go to the field before"),
        entry(Field, NextField(0), &["Esc"], &[], "review", "Review all values"),
        entry(Dialog, Select(-1), &["Up"], &[], "select", "Select the entry before"),
        entry(Dialog, Select(1), &["Down"], &[], "select", "Select the next entry"),
        entry(Dialog, Confirm, &["Enter"], &[], "confirm", "Confirm"),
        entry(Dialog, NewLine, &["Ctrl+J", "Shift+Enter", "Alt+Enter"], &[], "new line", "Start a new line"),
        entry(Dialog, Back, &["Esc", "Ctrl+C"], &[], "back", "Go back"),
        entry(History, Browse(B::Open), &["Enter"], &[], "open", "Open the call in the pager, at its first match"),
        entry(History, Browse(B::NextReach), &["Tab"], &[], "where", "Search this conversation, this project or all"),
        entry(History, Browse(B::NextEnding), &["Ctrl+F"], &[], "failed/denied", "Only failed calls, only denied ones, or all"),
        entry(History, Browse(B::ToggleRegex), &["Ctrl+R"], &[], "regex", "Search for a regular expression, or for text"),
        entry(Pager, Browse(B::Find), &["/"], &[], "search", "Search for text or a regular expression"),
        entry(Pager, Browse(B::NextMatch), &["n"], &[], "next", "Go to the next match"),
        entry(Pager, Browse(B::PreviousMatch), &["N"], &[], "previous", "Go to the match before"),
        entry(Pager, Browse(B::Jump), &["o"], &[], "in conversation", "Show the call in its conversation"),
        entry(Pager, Browse(B::Copy), &["c"], &[], "copy", "Copy its output"),
        entry(Pager, Browse(B::Attach), &["a"], &[], "attach", "Attach it to your next message"),
        entry(Pager, Browse(B::External), &["p"], &[], "$PAGER", "Open its output in $PAGER"),
        entry(Pager, Browse(B::ToggleWrap), &["w"], &[], "wrap", "Wrap long lines, or do not"),
        entry(Pager, Scroll(Move::End), &["G", "F"], &[], "follow", "Go to the end, and follow a running call"),
        entry(Pager, Scroll(Move::Start), &["g"], &[], "", "Go to the start"),
        entry(Pager, Scroll(Move::Rows(1)), &["j"], &[], "", "Scroll down a line"),
        entry(Pager, Scroll(Move::Rows(-1)), &["k"], &[], "", "Scroll up a line"),
        entry(Pager, Scroll(Move::Pages(1)), &["Space"], &[], "", "Scroll down a page"),
        entry(Pager, Scroll(Move::Pages(-1)), &["b"], &[], "", "Scroll up a page"),
        entry(Pager, Browse(B::Shift(-20)), &["Left"], &[], "", "Scroll left, where lines are not wrapped"),
        entry(Pager, Browse(B::Shift(20)), &["Right"], &[], "", "Scroll right"),
        entry(Pager, Back, &["q"], &[], "", "Close the pager"),
        entry(Peek, Resume, &["r"], &[], "resume", "Go on with that conversation"),
        entry(Changes, Undo(U::OtherSpan), &["Tab"], &[], "turn/all", "Show the last turn's changes, or all"),
        entry(Changes, Select(-20), &["Left"], &[], "", "Select 20 files earlier"),
        entry(Changes, Select(20), &["Right"], &[], "", "Select 20 files later"),
        entry(Changes, Back, &["q"], &[], "", "Go back"),
        entry(Preview, Undo(U::Confirm), &["Enter"], &[], "do it", "Do it to the files that are ticked"),
        entry(Preview, Undo(U::Toggle), &["Space"], &[], "tick", "Tick or untick the file; ticking a conflict forces it"),
        entry(Preview, Undo(U::ToggleAll), &["a"], &[], "all/none", "Tick all that need no force, also with no known writer; or untick all"),
        entry(Preview, Select(-20), &["Left"], &[], "", "Select 20 files earlier"),
        entry(Preview, Select(20), &["Right"], &[], "", "Select 20 files later"),
        entry(Server, Reconnect, &["r"], &[], "reconnect", "End the server and connect again"),
        entry(RemoteServer, LogIn, &["l"], &[], "log in", "Log in with the browser"),
        entry(Trust, AllowOnce, &["y"], &[], "trust", "Trust what is shown"),
        entry(Trust, Deny, &["n"], &[], "go on without", "Go on without it"),
        entry(Trust, Quit, &["q"], &[], "quit", "Quit"),
    ]
};

impl Entry {
    /// Its keys and its slash command, as the help lists them.
    pub fn triggers(&self) -> Vec<String> {
        self.keys.iter().map(|key| (*key).to_owned()).chain(self.slash.first().map(|name| format!("/{name}"))).collect()
    }
}

/// The key's name as the table spells it.
fn name(key: KeyEvent) -> String {
    let held = |modifier, name| if key.modifiers.contains(modifier) { name } else { "" };
    let (shift, base) = match key.code {
        // Terminals send one byte for this and Ctrl+_.
        KeyCode::Char('7' | '-') if key.modifiers.contains(KeyModifiers::CONTROL) => ("", "_".into()),
        KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => ("", c.to_uppercase().to_string()),
        KeyCode::Char(' ') => ("", "Space".into()),
        KeyCode::Char(c) => ("", c.to_string()),
        KeyCode::BackTab => ("Shift+", "Tab".into()),
        KeyCode::PageUp => ("", "PgUp".into()),
        KeyCode::PageDown => ("", "PgDn".into()),
        KeyCode::F(n) => ("", format!("F{n}")),
        // Its `Display` differs between platforms.
        other => (held(KeyModifiers::SHIFT, "Shift+"), format!("{other:?}")),
    };
    [
        held(KeyModifiers::SUPER, "Super+"),
        held(KeyModifiers::CONTROL, "Ctrl+"),
        held(KeyModifiers::ALT, "Alt+"),
        shift,
        &base,
    ]
    .concat()
}

pub fn is_key(key: KeyEvent, wanted: &str) -> bool {
    name(key) == wanted
}

pub fn for_key(key: KeyEvent, scope: Scope) -> Option<Action> {
    let name = name(key);
    let within = |scope| table().iter().find(|entry| entry.scope == scope && entry.keys.contains(&name.as_str()));
    std::iter::successors(Some(scope), |scope| scope.wider()).find_map(within).map(|entry| entry.action)
}

pub fn for_slash(name: &str) -> Option<Action> {
    table()
        .iter()
        .find(|entry| entry.slash.iter().any(|known| known.eq_ignore_ascii_case(name)))
        .map(|entry| entry.action)
}

/// The actions that a dialog has beyond those of all dialogs.
pub fn of_dialog(scope: Scope) -> Vec<(Action, Scope)> {
    let scopes: Vec<_> =
        std::iter::successors(Some(scope), |scope| scope.wider()).take_while(|scope| *scope != Scope::Dialog).collect();
    table()
        .iter()
        .filter(|entry| scopes.contains(&entry.scope) && !entry.label.is_empty())
        .map(|entry| (entry.action, entry.scope))
        .collect()
}

/// The help text of `action` in `scope` or a wider one.
pub fn get_help(action: Action, scope: Scope) -> &'static str {
    let find_entry = |scope| table().iter().find(|entry| entry.scope == scope && entry.action == action);
    std::iter::successors(Some(scope), |scope| scope.wider()).find_map(find_entry).map_or("", |entry| entry.help)
}

/// For a sentence about it.
pub fn key_of(action: Action) -> String {
    let triggers = table().iter().filter(|entry| entry.action == action).flat_map(Entry::triggers);
    triggers.into_iter().next().unwrap_or_else(|| "its key".into())
}

/// The action's first key and its label.
pub fn hint(action: Action, scope: Scope, key_style: Style) -> Spans {
    let entry = table().iter().find(|entry| entry.action == action && entry.scope == scope && !entry.label.is_empty());
    let spans = entry.and_then(|entry| {
        let key = match action {
            Action::Select(_) => "↑↓",
            Action::Scroll(Move::Pages(_)) => "PgUp/Dn",
            _ => entry.keys.first()?,
        };
        Some(vec![Span::styled(key, key_style), Span::raw(" "), Span::raw(entry.label)])
    });
    spans.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_in_one_scope() {
        let mut seen = std::collections::HashSet::new();
        for (entry, key) in TABLE.iter().flat_map(|entry| entry.keys.iter().map(move |key| (entry, key))) {
            assert!(seen.insert((entry.scope.title(), key)), "{key}");
        }
    }

    #[test]
    fn the_manual_lists_the_table() {
        let section = |scope: Scope| {
            let row = |entry: &Entry| format!("| `{}` | {} |\n", entry.triggers().join("`, `"), entry.help);
            let rows: String = TABLE.iter().filter(|entry| entry.scope == scope).map(row).collect();
            format!("### {} (`{}`)\n\n| Key | Action |\n|---|---|\n{rows}\n", scope.title(), scope.name())
        };
        let tables = Scope::ALL.map(section).concat();
        assert!(include_str!("../../docs/keys.md").contains(tables.trim_end()), "docs/keys.md should hold:\n{tables}");
    }
}
