//! Inspection of a hook's source text, which decides whether a failure of that hook must fail closed.

use std::path::PathBuf;

use regex::Regex;

use super::{Hook, Occasion};

/// A larger file is a compiled program or data, not a hook script.
const MAX_SCRIPT_BYTES: u64 = 256 << 10;

impl Hook {
    /// Returns whether the hook is written to replace a tool's output, as a redaction hook is.
    pub fn is_output_filter(&self, occasion: &Occasion) -> bool {
        self.event.follows_tool_call() && mentions_output_replacement(&self.read_source(occasion))
    }

    /// Returns the first of `names` that the hook reads from its environment.
    pub(super) fn find_variable_use(&self, names: &[String], occasion: &Occasion) -> Option<String> {
        if names.is_empty() {
            return None;
        }
        let source = self.read_source(occasion);
        names.iter().find(|name| reads_variable(&source, name)).cloned()
    }

    /// Returns the command line followed by the text of each script that it names.
    fn read_source(&self, occasion: &Occasion) -> String {
        let mut source = self.command();
        let words = shlex::split(&source).unwrap_or_default();
        let mut is_redirection_target = false;
        for word in &words {
            let path = resolve_script_path(word.trim_end_matches(';'), occasion);
            let is_script = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SCRIPT_BYTES);
            if is_script
                && !is_redirection_target
                && let Ok(script) = std::fs::read(&path)
            {
                source.push('\n');
                source.push_str(&String::from_utf8_lossy(&script));
            }
            is_redirection_target = word.ends_with('>');
        }
        source
    }
}

pub(super) fn mentions_output_replacement(text: &str) -> bool {
    text.contains("updatedToolOutput") || text.contains("updatedMCPToolOutput")
}

/// Expands a leading `~`, `$NAME` or `${NAME}` in `word` and resolves it against the hook's working directory.
fn resolve_script_path(word: &str, occasion: &Occasion) -> PathBuf {
    let (first, rest) = word.split_once('/').unwrap_or((word, ""));
    let variable = if first == "~" { Some("HOME") } else { first.strip_prefix('$') };
    let Some(name) = variable.map(|name| name.trim_matches(['{', '}'])) else { return occasion.dir.join(word) };
    let configured = occasion.env.iter().rfind(|(known, _)| known == name).map(|(_, value)| value.clone());
    occasion.dir.join(configured.or_else(|| std::env::var(name).ok()).unwrap_or_default()).join(rest)
}

/// Recognises `$name`, `${name}` and lookups such as `os.environ["name"]` or `process.env.name`.
/// A script that assigns `name` itself, usually from stdin, does not depend on the environment.
fn reads_variable(source: &str, name: &str) -> bool {
    let name = regex::escape(name);
    let is_found = |pattern: String| Regex::new(&pattern).is_ok_and(|regex| regex.is_match(source));
    is_found(format!(r"(?i:env)\w*(\.get|\.fetch)?[^\w\n]{{1,3}}{name}\b"))
        || (is_found(format!(r"\$\{{?#?{name}\b")) && !is_found(format!(r"\b{name}=")))
}
