//! The kinds of subagent: those built in, and those from files and `--agents`.

use std::num::NonZeroU32;

use serde_json::Value;

use super::front::{self, Front, SUBAGENT_RESTRICTIONS};
use super::{Origin, Shelf, Terms, show};
use crate::config::Config;
use crate::permissions::{Access, Opinion, Policy, Rule, Source, Wildcard};
use crate::protocol::{Call, Ruling};

pub const GENERAL: &str = "general-purpose";
const UNSUPPORTED: [&str; 5] = ["mcpServers", "memory", "background", "isolation", "initialPrompt"];
const BUILT_IN: [&str; 3] = [
    include_str!("../../assets/agents/general-purpose.md"),
    include_str!("../../assets/agents/explore.md"),
    include_str!("../../assets/agents/plan.md"),
];

#[derive(Clone, Debug)]
pub struct Role {
    pub name: String,
    pub description: String,
    pub prompt: String,
    pub max_turns: Option<NonZeroU32>,
    /// Loaded before it starts.
    pub skills: Vec<String>,
    pub omits_instructions: bool,
    pub terms: Terms,
    /// In lower case. None is all.
    tools: Option<Vec<String>>,
    /// The entries of `tools` as written, such as `Bash(git *)`.
    tool_entries: Vec<String>,
}

/// Returns the lower-case tool name of an entry such as `Bash(git *)`.
fn get_tool_name(entry: &str) -> String {
    entry.split('(').next().unwrap_or_default().trim().to_lowercase()
}

impl Role {
    fn new(name: String, origin: Origin, front: &Front, prompt: &str) -> Self {
        // Authors also use the skills' key, and mean it as the list of tools.
        let tools_key = if front.has("tools") { "tools" } else { "allowed-tools" };
        let tool_entries = front.names(tools_key);
        let tools: Vec<_> = tool_entries.iter().map(|entry| get_tool_name(entry)).collect();
        let is_all = !front.has(tools_key) || tools.first().is_some_and(|first| ["all", "inherit"].contains(&&**first));
        let mut terms = Terms::new(origin, front);
        // Its own end is the only Stop that such a hook can mean.
        if let Some(hooks) = terms.hooks.as_object_mut().and_then(|hooks| hooks.remove("Stop")) {
            terms.hooks["SubagentStop"] = hooks;
        }
        Self {
            name,
            description: front.text("description").replace("\\n", " ").split_whitespace().collect::<Vec<_>>().join(" "),
            prompt: prompt.trim().into(),
            max_turns: front.word("maxTurns").and_then(|most| most.parse().ok()),
            skills: front.names("skills"),
            omits_instructions: front.flag("omitClaudeMd") == Some(true),
            tools: (!is_all).then_some(tools),
            tool_entries,
            terms,
        }
    }

    pub(super) fn built_in() -> impl Iterator<Item = Self> {
        let role = |(front, body): (Front, _)| Self::new(front.text("name"), Origin::default(), &front, body);
        BUILT_IN.into_iter().map(front::split).map(role)
    }

    pub(super) fn given(name: &str, fields: &Value) -> Self {
        let (front, origin) = (Front::of(fields), Origin { path: "--agents".into(), project: None });
        Self::new(name.into(), origin, &front, &front.text("prompt"))
    }

    /// Fails if a restriction in the `--agents` entry `fields` cannot be applied.
    pub fn check_given(fields: &Value, policy: &Policy) -> Result<(), String> {
        Front::of(fields).check_restrictions(&SUBAGENT_RESTRICTIONS, &policy.anchors())
    }

    pub fn is_built_in(&self) -> bool {
        self.terms.origin.path.as_os_str().is_empty()
    }

    /// Denies a call of a tool that `tools` lists only with patterns, unless those patterns cover the call.
    pub fn check_tool_patterns(&self, call: &Call, access: &Access, policy: &Policy) -> Option<Opinion> {
        let names_tool = |entry: &&String| get_tool_name(entry).eq_ignore_ascii_case(&call.tool);
        let patterns: Vec<_> = self.tool_entries.iter().filter(names_tool).map(String::as_str).collect();
        if patterns.is_empty() || patterns.iter().any(|entry| !entry.contains('(')) {
            return None;
        }
        let is_covered = if matches!(access, Access::Command { .. }) {
            let mut patterns_only = Policy::new(policy.workspace(), policy.home());
            // A pattern that is not a rule covers nothing.
            let parse = |pattern: &&str| Rule::parse(pattern, Ruling::Allow, Source::Session, &policy.anchors()).ok();
            patterns_only.rules = patterns.iter().filter_map(parse).collect();
            patterns_only.judge(call, access, &[]).ruling() == Ruling::Allow
        } else {
            let parse = |pattern: &&str| Rule::parse(pattern, Ruling::Deny, Source::Session, &policy.anchors()).ok();
            patterns.iter().filter_map(parse).any(|rule| policy.could_match(&rule, call, access))
        };
        let reason = format!("the subagent {} has only {}", self.name, patterns.join(", "));
        (!is_covered).then_some(Opinion { ruling: Ruling::Deny, reason })
    }

    pub fn has_tool(&self, tool: &str) -> bool {
        let tool = tool.to_lowercase();
        let names = |own: &String| match &*tool {
            "toolsearch" | "toolcall" if own.starts_with("mcp__") => true,
            "edit" if own == "multiedit" => true,
            _ => {
                Wildcard::new(own).matches(&tool) || (own.starts_with("mcp__") && tool.starts_with(&format!("{own}__")))
            }
        };
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(names))
    }
}

impl Shelf {
    pub(super) fn add_roles(&mut self, folder: &Origin, config: &Config) {
        for file in folder.at(folder.path.join("agents")).markdown_files(&mut self.problems, config) {
            let Some((front, body)) = self.open(&file, &UNSUPPORTED, config) else { continue };
            let (stem, shown) =
                (file.path.file_stem().unwrap_or_default().to_string_lossy(), show(&file.path, &config.policy));
            if !self.accept_restrictions(&front, &SUBAGENT_RESTRICTIONS, &file, config) {
                continue;
            }
            if !front.has("description") {
                self.unsupported.push(format!("{shown} is not a subagent: its front matter has no description"));
                continue;
            }
            if front.names("tools").iter().any(|tool| tool.contains('(')) {
                self.unsupported.push(format!(
                    "{shown}: patterns in tools limit its calls, but approve none and do not limit read-only commands"
                ));
            }
            let is_unknown =
                |tool: &String| !Rule::is_known_tool(tool.split('(').next().unwrap_or_default()) && !tool.contains('*');
            let unknown: Vec<_> = front.names("tools").into_iter().filter(is_unknown).collect();
            self.unsupported.extend(
                (!unknown.is_empty()).then(|| format!("Not supported in {shown}: the tools {}", unknown.join(", "))),
            );
            let name = front.word("name").unwrap_or_else(|| stem.into());
            self.roles.push(Role::new(name, file, &front, &body));
        }
    }
}
