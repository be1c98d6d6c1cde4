//! The tool names that rules, hook matchers and front matter may use.

/// The tools that exist here, and the aliases that rules accept for them.
const OWN_TOOLS: &str = "Read Write Edit Bash Glob Grep Unconfined MultiEdit NotebookEdit WebFetch WebSearch Agent Task \
    Skill TodoWrite TaskStop ToolSearch ToolCall ListMcpResourcesTool ReadMcpResourceTool AskUserQuestion EnterPlanMode \
    ExitPlanMode";

/// Current and former tools of Claude Code that do not exist here, so that a rule for one has nothing to restrict.
const FOREIGN_TOOLS: &str = "AgentOutputTool Artifact BashOutput ClaudeDesign Computer Config CronCreate CronDelete CronList \
    EndConversation EnterWorktree ExitWorktree KillBash KillShell ListAgents LS LSP MCPSearch Monitor NotebookRead \
    OfferChromeSetup PowerShell Projects propose_skills PushNotification ReadMcpResourceDirTool ReadNotifications \
    RemoteTrigger REPL ReportFindings ScheduleWakeup SendFeedback SendMessage SendUserFile SendUserMessage SetGoal \
    SlashCommand Sleep TaskCreate TaskGet TaskList TaskOutput TaskUpdate TeamCreate TeamDelete TodoRead \
    WaitForMcpServers Workflow";

pub(super) fn is_own_tool(name: &str) -> bool {
    name.to_lowercase().starts_with("mcp__") || OWN_TOOLS.split(' ').any(|tool| tool.eq_ignore_ascii_case(name))
}

pub(super) fn is_foreign_tool(name: &str) -> bool {
    FOREIGN_TOOLS.split(' ').any(|tool| tool.eq_ignore_ascii_case(name))
}

/// Returns the tool of which `name` is a misspelling.
pub(super) fn find_intended_tool(name: &str) -> Option<&'static str> {
    if is_own_tool(name) || is_foreign_tool(name) {
        return None;
    }
    crate::spelling::find_intended(name, OWN_TOOLS.split(' '))
}

/// Returns whether `name` could be a tool of a later Claude Code, such as `CronPause`, rather than a program or
/// another agent's name for one of the tools here, such as `rm`, `Shell` or `WriteFile`.
pub(super) fn may_be_future_tool(name: &str) -> bool {
    const SYNONYMS: [&str; 10] =
        ["Read", "Write", "Edit", "Bash", "Shell", "Command", "Terminal", "File", "Fetch", "Web"];
    name.starts_with(char::is_uppercase)
        && name.chars().all(char::is_alphanumeric)
        && name.contains(char::is_lowercase)
        && name.chars().filter(|c| c.is_uppercase()).count() > 1
        && !SYNONYMS.iter().any(|word| name.contains(word))
}
