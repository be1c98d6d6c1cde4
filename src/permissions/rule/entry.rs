//! One entry of a deny or ask list, which may hold several rules or misspell a tool.

use super::tool_names::{find_intended_tool, is_foreign_tool, is_own_tool, may_be_future_tool};

const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];

/// The rules that an entry stands for.
#[derive(Default)]
pub struct GuardEntry {
    /// Each is input for `Rule::parse`.
    pub rules: Vec<String>,
    pub notices: Vec<String>,
}

impl GuardEntry {
    /// Fails, with the fix, if `entry` names no tool and would therefore restrict nothing.
    pub fn parse(entry: &str) -> Result<Self, String> {
        let mut parsed = Self::default();
        for rule in split_rules(entry.trim()) {
            let (name, rest) = rule.split_at(rule.find('(').unwrap_or(rule.len()));
            let tool = parsed.resolve_tool(name.trim(), !rest.is_empty())?;
            let specifier = rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
            match specifier.and_then(|specifier| expand_specifier(&tool, specifier.trim())) {
                Some(rules) => parsed.rules.extend(rules),
                None if tool == name.trim() => parsed.rules.push(rule.into()),
                None => parsed.rules.push(format!("{tool}{rest}")),
            }
        }
        Ok(parsed)
    }

    fn resolve_tool(&mut self, name: &str, has_specifier: bool) -> Result<String, String> {
        if name.to_lowercase().starts_with("mcp__") {
            return Ok(name.trim_end_matches('_').replace(".*", "*"));
        }
        if name == ".*" {
            return Ok("*".into());
        }
        // `Rule::parse` reports a name with other characters.
        if is_own_tool(name) || is_foreign_tool(name) || !is_identifier(name) {
            return Ok(name.strip_suffix(".*").unwrap_or(name).into());
        }
        if let Some(tool) = find_intended_tool(name) {
            self.notices.push(format!("`{name}` names no tool, and is taken as `{tool}`."));
            return Ok(tool.into());
        }
        if may_be_future_tool(name) && !has_specifier {
            self.notices.push(format!("`{name}` names no tool that triptych has."));
            return Ok(name.into());
        }
        Err(format!(
            "no tool is called `{name}`. Write Bash({name} *) for a command, Read(PATH) or Edit(PATH) for a file, \
             or mcp__SERVER__TOOL for an MCP tool."
        ))
    }
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

/// Splits `entry` outside parentheses if every piece has the form of a rule. Otherwise returns it whole.
fn split_rules(entry: &str) -> Vec<&str> {
    let mut depth = 0_u32;
    let mut is_escaped = false;
    let is_separator = |c: char| c.is_whitespace() || ",;|[]".contains(c) || QUOTES.contains(&c);
    let ends_piece = |c: char| {
        let is_literal = std::mem::take(&mut is_escaped);
        match c {
            '\\' if !is_literal => is_escaped = true,
            '(' if !is_literal => depth += 1,
            ')' if !is_literal => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ')' || is_separator(c))
    };
    let mut pieces: Vec<_> = entry.split_inclusive(ends_piece).map(|piece| piece.trim_matches(is_separator)).collect();
    pieces.retain(|piece| !piece.is_empty());
    let is_rule = |piece: &&str| match piece.split_once('(') {
        Some((name, rest)) => is_identifier(name) && rest.ends_with(')'),
        None => is_own_tool(piece) || is_foreign_tool(piece) || (entry.contains('(') && is_identifier(piece)),
    };
    if !pieces.is_empty() && pieces.iter().all(is_rule) { pieces } else { vec![entry] }
}

/// Rewrites a specifier that could never match in the form that it is written in.
fn expand_specifier(tool: &str, specifier: &str) -> Option<Vec<String>> {
    let mcp_name = tool.to_lowercase();
    let is_mcp_server = mcp_name.strip_prefix("mcp__").is_some_and(|server| !server.contains("__"));
    if is_mcp_server && specifier != "*" && split_items(specifier).all(|item| is_identifier(&item.replace('*', "_"))) {
        return Some(split_items(specifier).map(|item| format!("{tool}__{item}")).collect());
    }
    if !tool.eq_ignore_ascii_case("WebFetch") || specifier == "*" || specifier.starts_with("url:") {
        return None;
    }
    let rules: Vec<_> = split_items(specifier).map(|item| format!("{tool}({})", normalize_address(item))).collect();
    let is_unchanged = matches!(&rules[..], [rule] if *rule == format!("{tool}({specifier})"));
    (!is_unchanged && !rules.is_empty()).then_some(rules)
}

fn split_items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '|']).map(|item| item.trim().trim_matches(QUOTES)).filter(|item| !item.is_empty())
}

/// Returns `domain:HOST` for a whole host, and a URL pattern for a part of one.
fn normalize_address(written: &str) -> String {
    if let Some((label, host)) = written.split_once([':', '='])
        && ["domain", "domains", "host", "site"].contains(&label.trim().to_lowercase().as_str())
    {
        return format!("domain:{}", host.trim().trim_matches(QUOTES).trim_end_matches(":*"));
    }
    let (scheme, address) = written.split_once("://").unwrap_or(("*", written));
    match address.split_once('/').unwrap_or((address, "")) {
        ("*" | "", _) => written.into(),
        (host, _) if host == written && !host.contains(':') => written.into(),
        (host, "" | "*" | "**") => format!("domain:{}", host.trim_end_matches(":*")),
        _ => format!("{scheme}://{address}"),
    }
}
