//! The front-matter keys that restrict a skill or a subagent, which must never be dropped silently.

use std::num::NonZeroU32;

use super::{Front, parse_flag};
use crate::permissions::{Anchors, Rule, Source};
use crate::protocol::{Mode, Ruling};
use crate::spelling::{find_intended, normalize_key};

pub const SKILL_RESTRICTIONS: [&str; 4] = ["disable-model-invocation", "user-invocable", "disallowed-tools", "hooks"];
pub const SUBAGENT_RESTRICTIONS: [&str; 6] =
    ["tools", "allowed-tools", "disallowed-tools", "permissionMode", "maxTurns", "hooks"];

/// A restriction that cannot be applied as it is written.
pub(super) struct Problem {
    pub key: &'static str,
    pub line: usize,
    pub fix: String,
}

/// Returns the restricting key that `written` is a spelling of.
pub(super) fn find_restricting_key(written: &str) -> Option<&'static str> {
    let normalized = normalize_key(written);
    if normalized.starts_with("disablemodel") {
        return Some("disable-model-invocation");
    }
    if ["deniedtools", "denytools", "blockedtools", "forbiddentools", "excludetools"].contains(&normalized.as_str()) {
        return Some("disallowed-tools");
    }
    find_intended(written, SKILL_RESTRICTIONS).or_else(|| find_intended(written, SUBAGENT_RESTRICTIONS))
}

/// Returns the key and the value of a line that sets a restriction, whatever its indentation, quotes and separator.
pub(super) fn parse_restriction(line: &str) -> Option<(&'static str, &str)> {
    let (key, value) = line.split_once([':', '=', '：']).or_else(|| line.trim_start().split_once(' '))?;
    let key = key.trim_matches(|c: char| c.is_whitespace() || "\"'*-\u{200b}\u{feff}".contains(c));
    Some((find_restricting_key(Some(key).filter(|key| key.len() < 40)?)?, value))
}

/// Whether `value` is one that `key` takes, as opposed to prose that starts with the same word.
pub(super) fn is_plausible_value(key: &str, value: &str) -> bool {
    let value = super::without_comment(value).trim_matches(['"', '\'', '[', ']']);
    match key {
        "disable-model-invocation" | "user-invocable" => parse_flag(value).is_some(),
        "permissionMode" => value.parse::<Mode>().is_ok(),
        "maxTurns" => value.parse::<NonZeroU32>().is_ok(),
        "hooks" => false,
        _ => Rule::split_list(value).next().is_some_and(|first| {
            Rule::is_known_tool(first.trim_matches(['"', '\'']).split('(').next().unwrap_or(first))
        }),
    }
}

/// Returns the restrictions in `text` that are outside any front matter and outside code examples.
/// `first_line` is the line number at which `text` starts.
pub(super) fn find_stray_restrictions(text: &str, first_line: usize) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut is_in_code = false;
    // A code fence around the whole file, as copied from a chat, is no example.
    let mut skips_fence = text.trim_start().starts_with("```");
    let mut lines = text.lines().enumerate().peekable();
    while let Some((index, line)) = lines.next() {
        if line.trim_start().starts_with("```") {
            is_in_code ^= !std::mem::take(&mut skips_fence);
        }
        let Some((key, value)) = parse_restriction(line).filter(|_| !is_in_code && line.contains([':', '='])) else {
            continue;
        };
        let next_line = lines.peek().map_or("", |(_, next)| next.trim_start().trim_start_matches("- "));
        let value = if value.trim().is_empty() { next_line } else { value };
        let is_guard_hook = key == "hooks" && crate::hooks::Event::is_guard_mentioned(value);
        if line.trim_start().starts_with(char::is_lowercase) && (is_guard_hook || is_plausible_value(key, value)) {
            let fix = "it is outside the front matter; put it between two `---` lines at the top of the file".into();
            problems.push(Problem { key, line: first_line + index, fix });
        }
    }
    problems
}

impl Front {
    /// Fails with `LINE: KEY: FIX` if one of `keys` is present and cannot be applied.
    pub fn check_restrictions(&self, keys: &[&str], anchors: &Anchors<'_>) -> Result<(), String> {
        if let Some(Problem { key, line, fix }) = self.problems.iter().find(|problem| keys.contains(&problem.key)) {
            return Err(format!("{line}: {key}: {fix}"));
        }
        for key in keys.iter().filter(|key| self.has(key)) {
            let line = self.lines.get(&normalize_key(key)).unwrap_or(&1);
            self.check_value(key, anchors).map_err(|fix| format!("{line}: {key}: {fix}"))?;
        }
        Ok(())
    }

    fn check_value(&self, key: &str, anchors: &Anchors<'_>) -> Result<(), String> {
        let word = self.word(key).unwrap_or_default();
        match key {
            "disable-model-invocation" | "user-invocable" if self.flag(key).is_none() => {
                Err("use true or false".into())
            }
            "maxTurns" if word.parse::<NonZeroU32>().is_err() => Err("use a whole number above 0".into()),
            "permissionMode" if word != "auto" => word.parse::<Mode>().map(drop),
            "hooks" if !self.get(key).is_some_and(|hooks| hooks.is_object()) => {
                let fix = "it must be valid YAML that maps each event to a list of hooks";
                if crate::hooks::Event::is_guard_mentioned(&self.text(key)) { Err(fix.into()) } else { Ok(()) }
            }
            "tools" => match &self.names(key)[..] {
                [first, rest @ ..]
                    if first.eq_ignore_ascii_case("all") && rest.iter().any(|name| Rule::is_known_tool(name)) =>
                {
                    Err("list the tools, or leave it out and list the exceptions in disallowedTools".into())
                }
                _ => Ok(()),
            },
            "disallowed-tools" => {
                for entry in self.names(key) {
                    for rule in Rule::expand_entry(&entry, Ruling::Deny)?.0 {
                        Rule::parse(&rule, Ruling::Deny, Source::Session, anchors)?;
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
