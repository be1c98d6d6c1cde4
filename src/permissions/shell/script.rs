//! The walk through statements: lists, pipelines, loops and redirections.
//!
//! After a statement, `dirs` holds where the shell can be however it ended. The walk also returns where the shell
//! is if the statement succeeded, which is what the right side of `&&` starts from.

use std::ops::ControlFlow;
use std::time::Instant;

use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::command::Simple;
use super::faithful::{self, Flaw, children};
use super::word::Word;
use super::{Action, Dirs, Use, Walker};

const STREAMS: [&str; 6] = ["/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2"];

/// Whether `redirect` sends the standard output to a file or a process substitution.
fn redirects_output_to_file(redirect: Node<'_>, source: &str) -> bool {
    if redirect.kind() == "heredoc_redirect" {
        return children(redirect).into_iter().any(|part| redirects_output_to_file(part, source));
    }
    let read_field = |name| redirect.child_by_field_name(name).map(|node| &source[node.byte_range()]);
    let is_file = |target: &str| {
        let target = target.trim_matches(['"', '\'']);
        !STREAMS.contains(&target) && target != "-" && target.parse::<u8>().is_err()
    };
    redirect.kind() == "file_redirect"
        && children(redirect).iter().any(|part| !part.is_named() && part.kind().contains('>'))
        && read_field("descriptor").is_none_or(|descriptor| descriptor == "1")
        && read_field("destination").is_some_and(is_file)
}

impl Walker<'_> {
    pub(super) fn script(&mut self, source: &str) {
        // The grammar wants a here-document's last line ended, and loses a lone dash before one.
        let source = &format!("{source}\n").replace(" - <<", r" \- <<");
        let mut parser = Parser::new();
        let deadline = self.deadline;
        let mut in_time =
            |_: &ParseState| if Instant::now() > deadline { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        let tree = parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| {
            let options = ParseOptions::new().progress_callback(&mut in_time);
            parser.parse_with_options(&mut |at, _| source.as_bytes().get(at..).unwrap_or_default(), None, Some(options))
        });
        let Some(tree) = tree else { return self.unparsed("the command is too large to check") };
        match faithful::check(tree.root_node(), source) {
            Err(Flaw::Depth) => return self.unparsed("the command is too deeply nested to check"),
            // The walk goes on, because a denied command in the readable part still counts.
            Err(Flaw::Syntax) => self.unparsed("its shell syntax is broken, or cannot be parsed"),
            Err(Flaw::Unusual) => self.unclear(source.trim(), "its shell syntax is too unusual to check"),
            Ok(()) => {}
        }
        self.check_heredocs_for_old_bash(tree.root_node(), source);
        self.nesting += 1;
        self.statement(tree.root_node(), source, &[]);
        self.nesting -= 1;
    }

    /// `redirects` belong to the statement's last command; the grammar hangs them on the whole list or pipeline.
    pub(super) fn statement(&mut self, node: Node<'_>, source: &str, redirects: &[Node<'_>]) -> Dirs {
        if self.exhausted() {
            return Dirs::ANYWHERE;
        }
        let parts = children(node);
        let first_diff = self.sites.diff_offsets.len();
        match (node.kind(), &parts[..]) {
            ("command", _) => {
                let succeeded = self.command(&parts, source, redirects);
                self.keep_redirected_diffs(first_diff, &[&parts, redirects].concat(), source);
                return succeeded;
            }
            ("redirected_statement", [body, own @ ..]) if !body.kind().ends_with("redirect") => {
                return self.redirected(*body, &[own, redirects].concat(), source);
            }
            ("list", [left, operator, .., right]) => {
                let succeeded = self.statement(*left, source, &[]);
                return self.chain(succeeded, operator.kind(), *right, source, redirects);
            }
            ("pipeline", _) => self.pipeline(&parts, source, redirects),
            ("negated_command", [_, inner]) => drop(self.statement(*inner, source, redirects)),
            _ => {
                if !self.redirects(redirects, source).is_empty() {
                    self.unparsed("words follow a redirection where none can");
                }
                self.compound(node, &parts, source);
                self.keep_redirected_diffs(first_diff, redirects, source);
                if matches!(node.kind(), "variable_assignment" | "declaration_command") {
                    self.sites.assigned_diffs.push(first_diff..self.sites.diff_offsets.len());
                }
            }
        }
        self.dirs.clone()
    }

    /// If one of `nodes` redirects the output to a file, the diffs from index `first_diff` on stay complete.
    fn keep_redirected_diffs(&mut self, first_diff: usize, nodes: &[Node<'_>], source: &str) {
        if nodes.iter().any(|node| redirects_output_to_file(*node, source)) {
            self.sites.sink_count += 1;
            self.sites.keep_diffs(first_diff..self.sites.diff_offsets.len());
        }
    }

    fn compound(&mut self, node: Node<'_>, parts: &[Node<'_>], source: &str) {
        let text = &source[node.byte_range()];
        match node.kind() {
            "comment" => {}
            "subshell" => self.apart(|walker| walker.sequence(parts, source)),
            "compound_statement" if text.starts_with("((") => self.arithmetic(node, source),
            "program"
            | "compound_statement"
            | "do_group"
            | "if_statement"
            | "elif_clause"
            | "else_clause"
            | "case_statement"
            | "case_item"
            | "variable_assignments"
            | "ERROR" => self.sequence(parts, source),
            "while_statement" => self.repeat(parts, source),
            "for_statement" => self.for_loop(node, source),
            "c_style_for_statement" => {
                self.unclear(text.lines().next().unwrap_or(text), "arithmetic on a variable can run a command");
                self.substitutions(node, source);
                self.repeat(node.child_by_field_name("body").as_slice(), source);
            }
            "function_definition" => {
                self.unclear(text.lines().next().unwrap_or(text), "a function can change what a name means");
                let name = node.child_by_field_name("name").map(|name| source[name.byte_range()].to_owned());
                self.sites.defined_names.extend(name);
                self.walk_function_body(source, |walker| walker.repeat(&parts[1..], source));
            }
            "variable_assignment" => self.assignment(node, source, false),
            "declaration_command" | "unset_command" => self.declaration(parts, text, source),
            "test_command" => self.test(node, source),
            "redirected_statement" => drop(self.redirects(parts, source)),
            "file_redirect" | "heredoc_redirect" | "herestring_redirect" => drop(self.redirects(&[node], source)),
            // What is left is a word, such as the subject of a `case`.
            _ => drop(self.word(node, source)),
        }
    }

    pub(super) fn sequence(&mut self, parts: &[Node<'_>], source: &str) {
        for part in parts.iter().filter(|part| part.is_named()) {
            self.statement(*part, source, &[]);
        }
    }

    fn chain(
        &mut self,
        succeeded: Dirs,
        operator: &str,
        right: Node<'_>,
        source: &str,
        redirects: &[Node<'_>],
    ) -> Dirs {
        let after_left = self.dirs.clone();
        if operator == "&&" {
            self.dirs = succeeded.clone();
        }
        let right_succeeded = self.statement(right, source, redirects);
        self.dirs = self.dirs.or(&after_left);
        if operator == "&&" { right_succeeded } else { right_succeeded.or(&succeeded) }
    }

    fn pipeline(&mut self, parts: &[Node<'_>], source: &str, redirects: &[Node<'_>]) {
        let stages: Vec<_> = parts.iter().filter(|part| part.is_named()).collect();
        let before = self.dirs.clone();
        let mut after = before.clone();
        let mut listed = None;
        let first_diff = self.sites.diff_offsets.len();
        for (n, stage) in stages.iter().enumerate() {
            let redirects = if n + 1 == stages.len() { redirects } else { &[] };
            self.dirs = before.clone();
            let own_input = stage.kind() != "command"
                || redirects.iter().any(|redirect| source[redirect.byte_range()].contains('<'));
            self.listed = listed.filter(|_| !own_input);
            let upstream_diffs = first_diff..self.sites.diff_offsets.len();
            let sink_count = self.sites.sink_count;
            self.statement(**stage, source, redirects);
            if self.sites.sink_count > sink_count {
                self.sites.keep_diffs(upstream_diffs);
            }
            listed = self.listed.take().filter(|_| stage.kind() == "command");
            // The grammar sometimes takes a whole list for one stage, and a `cd` in that does last.
            if stage.kind() != "command" {
                after = after.or(&self.dirs);
            }
        }
        self.dirs = after;
    }

    /// A body that moves may start anywhere the next time round.
    fn repeat(&mut self, parts: &[Node<'_>], source: &str) {
        let (before, mark) = (self.dirs.clone(), self.actions.len());
        self.sequence(parts, source);
        if self.dirs != before {
            self.dirs = Dirs::ANYWHERE;
            let first_round = self.actions.split_off(mark);
            self.sequence(parts, source);
            // Only the first round knows its directory, and so can find a path that is denied.
            self.actions.extend(first_round);
        }
    }

    fn for_loop(&mut self, node: Node<'_>, source: &str) {
        let name = node.child_by_field_name("variable").map_or("", |name| &source[name.byte_range()]);
        let list: Vec<_> =
            node.children_by_field_name("value", &mut node.walk()).map(|value| self.word(value, source)).collect();
        let values: Option<Vec<_>> = list.iter().map(Word::values).collect();
        self.sets_variable(&format!("for {name}"), name, false);
        self.loop_variables
            .push((name.into(), values.map(|values| values.concat()).filter(|values| !values.is_empty())));
        self.repeat(node.child_by_field_name("body").as_slice(), source);
        self.loop_variables.pop();
    }

    /// The grammar puts what follows a here-document's marker on its line inside the redirection.
    fn redirected(&mut self, body: Node<'_>, redirects: &[Node<'_>], source: &str) -> Dirs {
        let before = self.dirs.clone();
        let mut succeeded = self.statement(body, source, redirects);
        for heredoc in redirects.iter().filter(|redirect| redirect.kind() == "heredoc_redirect") {
            if let (Some(operator), Some(right)) =
                (heredoc.child_by_field_name("operator"), heredoc.child_by_field_name("right"))
            {
                succeeded = self.chain(succeeded, operator.kind(), right, source, &[]).or(&self.dirs);
            } else if let Some(rest) = children(*heredoc).into_iter().find(|part| part.kind() == "pipeline") {
                self.dirs = self.dirs.or(&before);
                succeeded = self.statement(rest, source, &[]);
            }
        }
        succeeded
    }

    fn command(&mut self, parts: &[Node<'_>], source: &str, outer: &[Node<'_>]) -> Dirs {
        let listed = self.listed.take();
        let reads = |part: &Node<'_>| part.kind().ends_with("redirect") && source[part.byte_range()].starts_with('<');
        let is_piped = parts.first().is_some_and(|first| {
            source[..first.start_byte()].trim_end().strip_suffix('|').is_some_and(|before| !before.ends_with('|'))
        });
        let mut simple = Simple { has_input: is_piped || parts.iter().chain(outer).any(reads), ..Simple::default() };
        for part in parts {
            match part.kind() {
                "variable_assignment" => {
                    self.substitutions(*part, source);
                    simple.assign(&source[part.byte_range()]);
                }
                "comment" => {}
                kind if kind.ends_with("redirect") => simple.words.extend(self.redirects(&[*part], source)),
                _ => simple.words.push(self.word(*part, source)),
            }
        }
        let mark = self.actions.len();
        simple.words.extend(self.redirects(outer, source));
        let redirections = self.actions.split_off(mark);
        self.listed = listed.filter(|_| !parts.iter().any(|part| part.kind().ends_with("redirect")));
        let succeeded = self.run(simple);
        self.actions.extend(redirections);
        succeeded
    }

    /// Returns the command's arguments that the grammar took for part of a redirection.
    fn redirects(&mut self, redirects: &[Node<'_>], source: &str) -> Vec<Word> {
        let mut arguments = Vec::new();
        for redirect in redirects {
            let field = |name| redirect.children_by_field_name(name, &mut redirect.walk()).collect::<Vec<_>>();
            if redirect.kind() == "heredoc_redirect" {
                arguments.extend(field("argument").into_iter().map(|argument| self.word(argument, source)));
                arguments.extend(self.redirects(&field("redirect"), source));
                let bodies = children(*redirect).into_iter().filter(|part| part.kind() == "heredoc_body");
                bodies.for_each(|body| drop(self.substitutions(body, source)));
                continue;
            }
            let parts = children(*redirect);
            let Some(at) = parts.iter().position(|part| !part.is_named()) else { continue };
            let operator = parts[at].kind();
            let mut words = parts[at + 1..]
                .iter()
                .map(|part| (part.kind(), self.word(*part, source)))
                .collect::<Vec<_>>()
                .into_iter();
            let target = if operator.ends_with('-') { None } else { words.next() };
            arguments.extend(words.map(|(_, word)| word));
            let Some((kind, target)) = target else { continue };
            let duplicates = |to: &str| operator.ends_with('&') && to.chars().all(|c| c.is_ascii_digit() || c == '-');
            if operator == "<<<"
                || kind == "process_substitution"
                || target.literal().is_some_and(|to| duplicates(to) || STREAMS.contains(&to))
            {
                continue;
            }
            let text = format!("{operator} {}", target.text);
            if operator.ends_with('&')
                && target.literal().is_none_or(|to| !to.chars().all(|c| c.is_alphanumeric() || "./_-".contains(c)))
            {
                self.unclear(&text, "bash expands the word after `>&` twice, which can run a command");
            }
            let touches = self.touches(&target, if operator.contains('>') { Use::Write } else { Use::Read }, false);
            self.actions.extend(touches.into_iter().map(|touch| Action::Redirect { text: text.clone(), touch }));
        }
        arguments
    }
}
