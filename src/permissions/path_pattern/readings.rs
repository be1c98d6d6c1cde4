//! The patterns that the path of a deny or ask rule can be meant as. The rule matches if any of them does.

use crate::permissions::wildcard::strip_quotes;

/// Variables that users write at the start of a path, and the anchor that each one means.
const ANCHOR_VARIABLES: [(&str, &str); 7] = [
    ("HOME", "~"),
    ("USERPROFILE", "~"),
    ("userHome", "~"),
    ("PWD", "."),
    ("CLAUDE_PROJECT_DIR", "."),
    ("workspaceFolder", "."),
    ("workspaceRoot", "."),
];

/// Returns the corrections of `pattern`. Fails, with the fix, if its meaning cannot be determined.
pub(super) fn list_corrections(pattern: &str) -> Result<Vec<String>, String> {
    if pattern.starts_with('^') || pattern.ends_with('$') || pattern.contains(r".*\.") {
        return Err("a path uses gitignore syntax, such as `**/*.pem`, and not a regular expression".into());
    }
    let unlabelled = ["file_path:", "path:", "file://"].iter().find_map(|label| pattern.strip_prefix(label));
    let pattern = strip_quotes(unlabelled.unwrap_or(pattern).trim());
    let mut items = vec![pattern];
    if !pattern.contains(['{', '[', '(']) {
        items.extend(pattern.split([',', '|', ';']).map(|item| strip_quotes(item.trim())));
    }
    let mut corrections = Vec::new();
    for item in items {
        let item = item.strip_suffix(":*").or(item.strip_suffix(": *")).unwrap_or(item);
        let item = if item.contains('(') { item } else { item.trim_end_matches(')') };
        // `\.` is a separator before a dotfile, or a dot that is escaped as in a regular expression.
        for text in [convert_backslashes(item), convert_backslashes(&item.replace(r"\.", "."))] {
            let segments: Vec<_> = text.split('/').map(str::trim).collect();
            corrections.push(expand_anchor(&segments.join("/").replace("**.", "**/*."))?);
        }
    }
    corrections.retain(|correction| !correction.is_empty());
    corrections.sort();
    corrections.dedup();
    Ok(corrections)
}

/// Turns Windows separators into slashes, and keeps the backslashes that escape a special character.
fn convert_backslashes(pattern: &str) -> String {
    let mut converted = String::new();
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        if c != '\\' || chars.peek().is_some_and(|next| "()[]{}?$%!#~ ".contains(*next)) {
            converted.push(c);
        } else if !converted.ends_with('/') {
            converted.push('/');
        }
    }
    converted
}

/// Replaces a leading variable or drive letter with its anchor.
fn expand_anchor(pattern: &str) -> Result<String, String> {
    let (first, rest) = pattern.trim_start_matches('/').split_once('/').unwrap_or((pattern, ""));
    let name = first.trim_matches(['$', '{', '}', '%', '"']).trim_start_matches("env:");
    let anchor = ANCHOR_VARIABLES.iter().find(|(variable, _)| first.contains(['$', '%']) && *variable == name);
    let expanded = match (anchor, first.strip_suffix(':')) {
        (Some((_, anchor)), _) => format!("{anchor}/{rest}"),
        // WSL mounts Windows drives there.
        (_, Some(drive)) if drive.len() == 1 => format!("//mnt/{drive}/{rest}"),
        _ if first == "~" => format!("~/{rest}"),
        _ if first.starts_with('~') && !rest.is_empty() && first[1..].chars().all(char::is_alphanumeric) => {
            return Err(format!("`{first}` is not expanded; write `~/` for your home directory, or `//` and the path"));
        }
        _ => pattern.into(),
    };
    match expanded.split('/').find(|segment| contains_variable(segment)) {
        Some(segment) => Err(format!(
            "the variable in `{segment}` is not expanded; write the path, starting with `~/`, `//` or `./`, \
             or `\\$` for a dollar sign"
        )),
        None => Ok(expanded),
    }
}

/// A `$` before lower-case letters is common in file names, such as `routes/$id.tsx`, and is no variable.
fn contains_variable(segment: &str) -> bool {
    let unescaped = segment.replace(r"\$", "");
    let starts_variable = |text: &str| text.starts_with(|c: char| c.is_ascii_uppercase() || "{(".contains(c));
    let is_windows_variable = segment.len() > 2 && segment.starts_with('%') && segment.ends_with('%');
    is_windows_variable || unescaped.split('$').skip(1).any(starts_variable)
}
