//! Here-documents that bash 3 parses differently from later versions.
//!
//! bash 3 finds the end of `$(…)` by matching parentheses and quotes, and does not skip a here-document's body. A `)` in
//! the body can therefore end the substitution, and the rest of the body then runs as shell code.

use tree_sitter::Node;

use super::faithful::children;
use super::{Action, Walker};
use crate::process::query_bash_version;

const FIRST_FIXED_VERSION: u32 = 4;

impl Walker<'_> {
    /// Refuses the script if it has such a here-document and its shell is bash 3. Only then is the version queried.
    pub(super) fn check_heredocs_for_old_bash(&mut self, root: Node<'_>, source: &str) {
        if !source.contains("<<") || !has_ambiguous_heredoc(root, source) {
            return;
        }
        if let Some(version) =
            query_bash_version(&self.shell_program).filter(|version| version.major < FIRST_FIXED_VERSION)
        {
            self.actions.push(Action::Refused {
                reason: format!(
                    "the shell is bash {version}, which misparses a here-document inside $(…) whose text has an \
                     unmatched parenthesis or quote; pass the text on stdin or in a file"
                ),
            });
        }
    }
}

fn has_ambiguous_heredoc(root: Node<'_>, source: &str) -> bool {
    let mut pending = vec![(root, false)];
    while let Some((node, is_in_substitution)) = pending.pop() {
        if is_in_substitution && node.kind() == "heredoc_body" {
            // The grammar leaves leading whitespace out of the body, which does not matter here.
            if !source.get(node.byte_range()).is_some_and(is_balanced) {
                return true;
            }
        }
        let is_substitution = matches!(node.kind(), "command_substitution" | "process_substitution");
        pending.extend(children(node).into_iter().map(|child| (child, is_in_substitution || is_substitution)));
    }
    false
}

/// Whether a scan for the closing parenthesis passes over `body` and ends in the state that it started in.
fn is_balanced(body: &str) -> bool {
    let mut depth = 0_usize;
    let mut open_quote = None;
    let mut is_in_comment = false;
    let mut previous = '\n';
    // Whether a comment counts depends on the patch level, so what opens in one must close in it, and the reverse.
    let mut depth_before_comment = 0;
    for c in body.chars() {
        let is_special = "()'\"`".contains(c);
        match (open_quote, c) {
            _ if previous == '\\' && is_special => return false,
            (Some(_), '\n') if is_in_comment => return false,
            (Some(quote), _) if c == quote => open_quote = None,
            // Substitutions nest inside double quotes.
            (Some('"'), '`') => return false,
            (Some('"'), '(' | '{' | '[') if previous == '$' => return false,
            (Some(_), _) => {}
            (None, '\'' | '"' | '`') => open_quote = Some(c),
            (None, '(') => depth += 1,
            (None, ')') if depth == 0 || (is_in_comment && depth == depth_before_comment) => return false,
            (None, ')') => depth -= 1,
            (None, '#') if previous.is_whitespace() && !is_in_comment => {
                is_in_comment = true;
                depth_before_comment = depth;
            }
            (None, '\n') if is_in_comment && depth != depth_before_comment => return false,
            (None, '\n') => is_in_comment = false,
            (None, _) => {}
        }
        previous = c;
    }
    depth == 0 && open_quote.is_none()
}
