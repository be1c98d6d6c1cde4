//! The person's own programs, run at fixed points of a turn. `docs/hooks.md` gives the contract.

mod answer;
mod response;
mod run;
mod source;
mod stdout;

use std::fmt;
use std::time::Duration;

use fancy_regex::Regex;
use serde::Deserialize;

pub use answer::Effects;
pub use response::build_result_fields;
pub use run::Occasion;

use crate::permissions::{Anchors, Rule, Source};
use crate::protocol::Ruling;
use crate::spelling::normalize_key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    Stop,
    SubagentStart,
    SubagentStop,
    SessionStart,
    SessionEnd,
    Notification,
    PreCompact,
    PostCompact,
}

impl Event {
    pub const ALL: [Self; 13] = [
        Self::PreToolUse,
        Self::PermissionRequest,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::UserPromptSubmit,
        Self::Stop,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::SessionStart,
        Self::SessionEnd,
        Self::Notification,
        Self::PreCompact,
        Self::PostCompact,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|event| event.to_string().eq_ignore_ascii_case(name))
    }

    /// Whether a hook for it can stop a tool call or a prompt.
    pub fn is_guard(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PermissionRequest | Self::UserPromptSubmit)
    }

    pub fn is_guard_mentioned(text: &str) -> bool {
        let text = normalize_key(text);
        Self::ALL.iter().any(|event| event.is_guard() && text.contains(&event.to_string().to_lowercase()))
    }

    pub fn follows_tool_call(self) -> bool {
        matches!(self, Self::PostToolUse | Self::PostToolUseFailure)
    }

    /// The field of the hook's input that its matcher is tried on.
    fn matched_field(self) -> Option<&'static str> {
        match self {
            Self::PreToolUse | Self::PermissionRequest | Self::PostToolUse | Self::PostToolUseFailure => {
                Some("tool_name")
            }
            Self::SubagentStart | Self::SubagentStop => Some("agent_type"),
            Self::SessionStart => Some("source"),
            Self::SessionEnd => Some("reason"),
            Self::PreCompact | Self::PostCompact => Some("trigger"),
            Self::Notification => Some("notification_type"),
            Self::UserPromptSubmit | Self::Stop => None,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A hook as both settings formats write it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    pub matcher: Option<String>,
    pub r#type: Option<String>,
    pub command: String,
    /// With these, `command` is a program and no shell reads it.
    pub args: Option<Vec<String>>,
    pub r#if: Option<String>,
    /// In seconds.
    pub timeout: Option<f64>,
    pub r#async: bool,
    #[serde(alias = "onFailure")]
    pub on_failure: Option<String>,
}

impl Written {
    pub const KEYS: [&str; 7] = ["type", "command", "args", "if", "timeout", "async", "onFailure"];

    pub fn unsupported_type(&self) -> Option<&str> {
        self.r#type.as_deref().filter(|kind| !kind.eq_ignore_ascii_case("command"))
    }
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub event: Event,
    pub written: Written,
    pub source: Source,
    /// `if`, as a deny rule: the hook runs for the calls that it would match.
    pub condition: Option<Rule>,
    matcher: Matcher,
    timeout: Duration,
}

#[derive(Clone, Debug)]
enum Matcher {
    All,
    Names(Vec<String>),
    Pattern(Regex),
}

/// Whether `matcher` is one permission rule, such as `Bash(git commit *)`.
fn is_rule(matcher: &str) -> bool {
    let Some((tool, rest)) = matcher.split_once('(') else { return false };
    rest.ends_with(')') && Rule::is_known_tool(tool) && !tool.contains("__") && !rest.contains('|')
}

fn parse_condition(entry: &str, source: &Source, anchors: &Anchors<'_>) -> Result<Rule, String> {
    match &Rule::expand_entry(entry, Ruling::Deny)?.0[..] {
        [rule] => Rule::parse(rule, Ruling::Deny, source.clone(), anchors),
        _ => Err(format!("its `if` holds several rules, `{entry}`; write one hook for each")),
    }
}

fn matches_name(name: &str, subject: &str) -> bool {
    let is_server_of_tool =
        name.starts_with("mcp__") && subject.starts_with(&format!("{}__", name.trim_end_matches('_')));
    // The Agent tool was once called Task.
    name.eq_ignore_ascii_case(subject) || (name == "Task" && subject == "Agent") || is_server_of_tool
}

impl Hook {
    pub fn new(event: Event, mut written: Written, source: Source, anchors: &Anchors<'_>) -> Result<Self, String> {
        let is_tool_event = event.matched_field() == Some("tool_name");
        // As a regular expression, `Bash(git commit *)` would match no tool's name.
        if is_tool_event
            && written.r#if.is_none()
            && let Some(rule) = written.matcher.take_if(|matcher| is_rule(matcher.trim()))
        {
            written.matcher = rule.split('(').next().map(Into::into);
            written.r#if = Some(rule);
        }
        written.on_failure = match written.on_failure.as_deref().map(normalize_key).as_deref() {
            None | Some("continue") => None,
            Some("block" | "deny") => Some("block".into()),
            Some(other) => return Err(format!("its onFailure is `{other}`; use \"block\" or \"continue\"")),
        };
        let matcher = match written.matcher.as_deref().map_or("", str::trim) {
            "" | "*" => Matcher::All,
            names if names.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c)) => {
                let mut names: Vec<_> = names.split([',', '|']).map(str::trim).collect();
                if is_tool_event {
                    names = names.iter().flat_map(|name| name.split_whitespace()).collect();
                    for name in names.clone() {
                        if let Some(intended) = Rule::find_intended_tool(name) {
                            names.push(intended);
                        }
                    }
                }
                Matcher::Names(names.into_iter().map(Into::into).collect())
            }
            rules if is_rule(rules) || (rules.contains(")|") && rules.split('|').any(is_rule)) => {
                return Err(format!(
                    "its matcher `{rules}` is a rule, and would never match a tool's name; put one rule in `if`"
                ));
            }
            pattern => Matcher::Pattern(
                Regex::new(pattern)
                    .map_err(|_| format!("its matcher `{pattern}` is not a usable regular expression"))?,
            ),
        };
        let default_seconds = match event {
            Event::SessionEnd => 1.5,
            Event::UserPromptSubmit => 30.0,
            _ => 600.0,
        };
        let longest = if event == Event::SessionEnd { 60.0 } else { 86_400.0 };
        let timeout = Duration::from_secs_f64(
            written.timeout.filter(|seconds| *seconds > 0.0).unwrap_or(default_seconds).min(longest),
        );
        let condition = written.r#if.as_ref().map(|rule| parse_condition(rule, &source, anchors)).transpose()?;
        let hook = Self { event, written, source, condition, matcher, timeout };
        match hook.unsupported_type() {
            // It stays, and fails each time, so that the calls that it guards ask.
            Some(_) if event == Event::PreToolUse => Ok(hook),
            Some(kind) => Err(format!("hooks of type `{kind}` are not supported")),
            None if hook.written.command.trim().is_empty() => Err("it has no command".into()),
            None => Ok(hook),
        }
    }

    fn unsupported_type(&self) -> Option<&str> {
        self.written.unsupported_type()
    }

    pub fn matches(&self, occasion: &Occasion) -> bool {
        let subject = self.event.matched_field().and_then(|field| occasion.input[field].as_str());
        subject.map_or(self.event == occasion.event, |subject| self.applies_to(occasion.event, subject))
    }

    /// `subject` is the value of the event's matched field, such as a tool's name.
    pub fn applies_to(&self, event: Event, subject: &str) -> bool {
        self.event == event
            && match &self.matcher {
                Matcher::All => true,
                Matcher::Names(names) => names.iter().any(|name| matches_name(name, subject)),
                Matcher::Pattern(pattern) => pattern.is_match(subject).unwrap_or(true),
            }
    }

    /// What runs.
    pub fn command(&self) -> String {
        let args = self.written.args.iter().flatten().map(|arg| format!(" {arg:?}"));
        self.unsupported_type().map_or_else(
            || self.written.command.clone() + &args.collect::<String>(),
            |kind| format!("a hook of type {kind}"),
        )
    }
}

/// All that decides what runs and when, for the person who is asked to trust it.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Written { matcher, r#if, .. } = &self.written;
        let matcher = matcher
            .as_ref()
            .filter(|_| !matches!(self.matcher, Matcher::All))
            .map(|matcher| format!(" for {matcher:?}"));
        let condition = r#if.as_ref().map(|rule| format!(" if {rule:?}"));
        write!(
            f,
            "on {}{}{} run: {}",
            self.event,
            matcher.unwrap_or_default(),
            condition.unwrap_or_default(),
            self.command()
        )
    }
}
