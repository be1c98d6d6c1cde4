//! One allow, ask or deny rule, and where it came from.

mod entry;
mod text_readings;
mod tool_names;

use std::fmt;
use std::path::{Path, PathBuf};

use regex::{Regex, RegexBuilder};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use self::entry::GuardEntry;
use self::text_readings::TextReadings;
use super::path_pattern::PathPattern;
use super::web::Domain;
use super::wildcard::{Wildcard, fold_case, fold_command, strip_quotes};
use crate::protocol::Ruling;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A flag or an environment variable, by name.
    Named(&'static str),
    File {
        path: PathBuf,
        line: usize,
    },
    Session,
}

impl Source {
    /// Short enough for a verdict: a file is named from the workspace or the home, where it is in one.
    pub fn cite(&self, workspace: &Path, home: &Path) -> String {
        let Self::File { path, line } = self else { return self.to_string() };
        let short = path
            .strip_prefix(workspace)
            .map(Path::to_owned)
            .or_else(|_| path.strip_prefix(home).map(|rest| Path::new("~").join(rest)));
        format!("{}:{line}", short.as_deref().unwrap_or(path).display())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => f.write_str(name),
            Self::File { path, line } => write!(f, "{}:{line}", path.display()),
            Self::Session => f.write_str("this session"),
        }
    }
}

/// What a rule's path is relative to.
#[derive(Clone, Copy)]
pub struct Anchors<'a> {
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// For a path with one leading slash.
    pub root: &'a Path,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub ruling: Ruling,
    pub source: Source,
    text: String,
    /// In lower case.
    tool: Wildcard,
    pub(super) scope: Scope,
    /// Which use of files its tool stands for. Known ahead, since every path is tried against every rule.
    pub(super) files: Option<Files>,
    /// For a deny or ask rule with a `Scope::Text`, the other patterns that it stands for.
    readings: Option<Box<TextReadings>>,
    /// The `workspace` and `root` of the `Anchors` that a path rule was parsed with.
    anchor_directories: Option<Box<[PathBuf; 2]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Files {
    Read,
    Edit,
}

impl Files {
    fn of(tool: &str) -> Option<Self> {
        path_family(tool).map(|family| if family == "read" { Self::Read } else { Self::Edit })
    }
}

#[derive(Clone, Debug)]
pub(super) enum Scope {
    WholeTool,
    /// A command or, for any other tool, the call's subject.
    Text(Wildcard),
    Path(PathPattern),
    /// `Read(!name)`, which takes paths out of the same source's earlier rules.
    Except(PathPattern),
    Domain(Domain),
    /// `Tool(field:value)`.
    Field(String, Wildcard),
    /// Tried on each simple command, on a resolved path or on the call's subject.
    Regex(Regex),
}

impl Rule {
    /// Reads `Tool` or `Tool(specifier)`.
    pub fn parse(text: &str, ruling: Ruling, source: Source, anchors: &Anchors<'_>) -> Result<Self, String> {
        let text = text.trim();
        let invalid = |why: &str| format!("`{text}` is not a rule: {why}");
        let (name, specifier) = match text.split_once('(') {
            Some((name, rest)) => {
                (name.trim(), Some(rest.strip_suffix(')').ok_or_else(|| invalid("it must end with `)`"))?.trim()))
            }
            None => (text, None),
        };
        let wide = ruling != Ruling::Allow;
        let mut tool = tool_name(name, ruling).map_err(invalid)?;
        // A zero-width character, as pasted from a web page, must not disarm a guard.
        let visible = specifier.filter(|_| wide).map(|text| text.replace(['\u{200b}', '\u{2060}', '\u{feff}'], ""));
        let specifier = visible.as_deref().or(specifier);
        let scope = match (
            specifier.map(|text| if wide && strip_quotes(text) == "*" { "*" } else { text }),
            path_family(&tool),
        ) {
            (None | Some("*"), _) => Scope::WholeTool,
            (Some(""), _) => return Err(invalid("the parentheses are empty")),
            (Some(pattern), Some(family)) => {
                tool = family.into();
                let scope = match pattern.strip_prefix('!') {
                    Some(exempt) if wide => PathPattern::new_exception(exempt, anchors).map(Scope::Except),
                    _ => PathPattern::new(pattern, wide, anchors).map(Scope::Path),
                };
                scope.map_err(|why| invalid(&why))?
            }
            (Some(pattern), None)
                if tool == "webfetch" && (pattern.starts_with("domain:") || !pattern.contains([':', '/'])) =>
            {
                Scope::Domain(Domain::new(pattern.trim_start_matches("domain:")).map_err(|why| invalid(&why))?)
            }
            (Some(pattern), None) if tool == "agent" || tool == "skill" => {
                text_scope(&tool, &pattern.trim_start_matches('/').to_lowercase(), wide)
            }
            // A double or a no-break space, as pasted from a web page, must not disarm a guard.
            (Some(pattern), None) if wide => {
                text_scope(&tool, &pattern.split_whitespace().collect::<Vec<_>>().join(" "), wide)
            }
            (Some(pattern), None) => text_scope(&tool, pattern, wide),
        };
        let mut readings = None;
        if let (Scope::Text(_), Some(pattern), true) = (&scope, specifier, wide) {
            text_readings::reject_regex(name, pattern).map_err(|why| invalid(&why))?;
            let pattern = if tool == "skill" { pattern.trim_start_matches('/') } else { pattern };
            let words: Vec<_> = pattern.split_whitespace().collect();
            readings = Some(Box::new(TextReadings::new(&words.join(" "), anchors.home)));
        }
        let files = Files::of(&tool);
        let anchor_directories = files.map(|_| Box::new([anchors.workspace.into(), anchors.root.into()]));
        let tool = Wildcard::new(&tool);
        Ok(Self { ruling, source, text: text.into(), tool, scope, files, readings, anchor_directories })
    }

    /// Returns the rules in one entry of a list that the user wrote, as input for `parse`, and notices about them.
    /// A deny or ask entry may hold several rules or misspell its tool, and fails if it names no tool.
    pub fn expand_entry(entry: &str, ruling: Ruling) -> Result<(Vec<String>, Vec<String>), String> {
        if ruling == Ruling::Allow {
            return Ok((vec![entry.trim().into()], Vec::new()));
        }
        GuardEntry::parse(entry).map(|GuardEntry { rules, notices }| (rules, notices))
    }

    /// Returns the tool of which `name` is a misspelling.
    pub fn find_intended_tool(name: &str) -> Option<&'static str> {
        tool_names::find_intended_tool(name)
    }

    /// A rule with a regular expression, which for an allowed command must match from its start.
    pub fn regex(name: &str, pattern: &str, ruling: Ruling, source: Source) -> Result<Self, String> {
        let text = Self::regex_text(name, pattern);
        let tool = tool_name(name.trim(), ruling).map_err(|why| format!("`{text}` is not a rule: {why}"))?;
        let mut builder = RegexBuilder::new(pattern);
        if ruling != Ruling::Allow && path_family(&tool).is_some() {
            let forms = [pattern.nfc().collect::<String>(), pattern.nfd().collect()];
            if forms[0] != forms[1] {
                builder = RegexBuilder::new(&format!("(?:{})|(?:{})", forms[0], forms[1]));
            }
            builder.case_insensitive(true);
        }
        let regex = builder.build().map_err(|error| {
            format!(
                "`{pattern}` is not a usable regular expression: {}",
                error.to_string().lines().last().unwrap_or_default()
            )
        })?;
        Ok(Self {
            ruling,
            source,
            text,
            tool: Wildcard::new(path_family(&tool).unwrap_or(&tool)),
            scope: Scope::Regex(regex),
            files: Files::of(&tool),
            readings: None,
            anchor_directories: None,
        })
    }

    /// The `workspace` and `root` anchors with which another process can parse a path rule's `text` again.
    pub fn anchor_directories(&self) -> Option<&[PathBuf; 2]> {
        self.anchor_directories.as_deref()
    }

    pub fn regex_text(tool: &str, pattern: &str) -> String {
        format!("{tool} matching '{pattern}'")
    }

    /// Splits a flag's value at the commas and spaces outside parentheses.
    pub fn split_list(list: &str) -> impl Iterator<Item = &str> + Clone {
        let (mut depth, mut escaped) = (0_u32, false);
        let separates = move |c: char| {
            match c {
                '(' if !escaped => depth += 1,
                ')' if !escaped => depth = depth.saturating_sub(1),
                _ => {}
            }
            escaped = c == '\\' && !escaped;
            depth == 0 && (c == ',' || c.is_whitespace())
        };
        list.split(separates).filter(|rule| !rule.is_empty())
    }

    /// Whether a tool of this name exists here or in Claude Code, or can come from an MCP server.
    pub fn is_known_tool(name: &str) -> bool {
        tool_names::is_own_tool(name)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// `tool` is in lower case. `mcp__server` names all of that server's tools.
    pub(super) fn names(&self, tool: &str) -> bool {
        let server = || tool.strip_prefix(self.tool.prefix()).is_some_and(|rest| rest.starts_with("__"));
        self.tool.matches(tool) || (self.tool.is_exact() && self.tool.prefix().starts_with("mcp__") && server())
    }

    fn list_text_patterns(&self) -> impl Iterator<Item = &Wildcard> {
        let written = if let Scope::Text(pattern) = &self.scope { Some(pattern) } else { None };
        written.into_iter().chain(self.readings.iter().flat_map(|readings| readings.get_patterns()))
    }

    pub(super) fn matches_text(&self, text: &str) -> bool {
        match &self.scope {
            Scope::Text(pattern) if self.ruling == Ruling::Allow => pattern.matches_command(text),
            Scope::Text(_) => {
                let folded = fold_command(text);
                self.list_text_patterns().any(|pattern| {
                    pattern.matches_command(text) || (folded != text && pattern.matches_command(&folded))
                })
            }
            Scope::Regex(regex) if self.ruling == Ruling::Allow => {
                regex.find(text).is_some_and(|found| found.start() == 0)
            }
            Scope::Regex(regex) => regex.is_match(text),
            _ => false,
        }
    }

    /// `kind` is a name, and perhaps arguments. Names are found in any case, and a guard holds whatever the arguments.
    pub(super) fn matches_kind(&self, kind: &str) -> bool {
        let name = kind.split(' ').next().filter(|_| self.ruling != Ruling::Allow);
        name.into_iter().chain([kind]).any(|text| self.matches_text(text) || self.matches_text(&text.to_lowercase()))
    }

    pub(super) fn allows_exactly(&self, line: &str) -> bool {
        self.ruling == Ruling::Allow
            && matches!(&self.scope, Scope::Text(pattern) if pattern.is_exact() && pattern.matches(line))
    }

    /// Whether it is written for a pipeline, a list or a redirection, and not for one simple command.
    pub(super) fn spans_commands(&self) -> bool {
        let pipe = if matches!(self.scope, Scope::Regex(_)) { r"\|" } else { "|" };
        self.text.contains(pipe) || self.text.contains([';', '&', '>'])
    }

    /// The patterns between its pipes and list operators.
    pub(super) fn stages(&self) -> Vec<Wildcard> {
        let inner = self
            .text
            .split_once('(')
            .and_then(|(_, rest)| rest.strip_suffix(')'))
            .filter(|_| matches!(self.scope, Scope::Text(_)));
        let stages = inner
            .into_iter()
            .flat_map(|inner| inner.split(['|', ';', '&']))
            .map(str::trim)
            .filter(|stage| !stage.is_empty());
        stages.map(|stage| Wildcard::new(&fold_command(stage).replace(": *", " *").replace(":*", " *"))).collect()
    }

    /// Whether a command could match that starts so, and goes on with words that are not known yet.
    pub(super) fn could_match_after(&self, start: &str) -> bool {
        match &self.scope {
            Scope::Text(_) => self.list_text_patterns().any(|pattern| {
                pattern.prefix().starts_with(start) || (!pattern.is_exact() && start.starts_with(pattern.prefix()))
            }),
            // That cannot be worked out for a regular expression, so it is enough that it names the program.
            Scope::Regex(regex) => start.split(' ').next().is_some_and(|program| regex.as_str().contains(program)),
            _ => false,
        }
    }

    /// Whether it applies to a call as a whole, whatever the call would touch.
    pub(super) fn covers_call(&self, input: &Value) -> bool {
        match &self.scope {
            Scope::WholeTool => true,
            Scope::Field(field, pattern) => match &input[field] {
                Value::String(text) => pattern.matches(&fold_case(text)),
                Value::Null => false,
                other => pattern.matches(&other.to_string()),
            },
            _ => false,
        }
    }
}

/// Checks a rule's tool name, and returns it in lower case.
fn tool_name(name: &str, ruling: Ruling) -> Result<String, &'static str> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-*.".contains(c)) {
        return Err("write a tool's name, alone or as in `Bash(git commit *)`");
    }
    // A dot in the name of an MCP server or tool becomes an underscore.
    let tool =
        if name.to_lowercase().starts_with("mcp__") { name.replace('.', "_") } else { name.into() }.to_lowercase();
    let tool = if tool == "task" { "agent".into() } else { tool };
    let server = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map(|(server, _)| server);
    if ruling == Ruling::Allow && tool.contains('*') && server.is_none_or(|server| server.contains('*')) {
        return Err("an allow rule must name its tool");
    }
    Ok(tool)
}

/// A path given to any of these tools means the same as one given to `read` or `edit`.
pub(super) fn path_family(tool: &str) -> Option<&'static str> {
    match tool {
        "read" | "grep" | "glob" => Some("read"),
        "edit" | "write" | "multiedit" | "notebookedit" => Some("edit"),
        _ => None,
    }
}

fn text_scope(tool: &str, pattern: &str, wide: bool) -> Scope {
    let is_field = |name: &str| match tool {
        "bash" => ["run_in_background", "dangerouslyDisableSandbox"].contains(&name),
        "skill" => ["skill", "args"].contains(&name),
        "agent" => {
            ["subagent_type", "model", "description", "prompt", "effort", "name", "isolation", "run_in_background"]
                .contains(&name)
        }
        "webfetch" => name == "url",
        _ => name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
    };
    match (pattern.split_once(':'), pattern.strip_suffix(":*")) {
        (Some((field, value)), _) if wide && is_field(field) => {
            Scope::Field(field.into(), Wildcard::new(&fold_case(strip_quotes(value.trim()))))
        }
        (_, Some(prefix)) => Scope::Text(Wildcard::new(&format!("{} *", prefix.trim_end()))),
        _ => Scope::Text(Wildcard::new(pattern)),
    }
}
