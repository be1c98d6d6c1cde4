//! The verdict on each part of a shell command, and the confinement that it runs under.

use super::Policy;
use super::finding::{Finding, Findings, Weight, strictest};
use super::rule::{Rule, Scope};
use super::shell::{Action, Nature, Run, Spellings, Touch, Use};
use super::wildcard::Wildcard;
use crate::protocol::{Confinement, Mode, Ruling};

const NO_RULE: &str = "no rule";

/// The rules that bear on one command line.
struct Judge<'a> {
    policy: &'a Policy,
    guards: Vec<&'a Rule>,
    allows: Vec<&'a Rule>,
    /// The rule that allows the whole tool.
    blanket: Option<&'a Rule>,
    sandboxed: bool,
    /// Whether only the table of read-only commands has allowed anything so far.
    only_reads: bool,
}

impl Policy {
    pub(super) fn judge_script(
        &self,
        tool: &str,
        line: &str,
        actions: &[Action],
        unconfined: bool,
    ) -> (Findings, Confinement) {
        let own = self.rules.iter().filter(|rule| rule.names(tool) && !matches!(rule.scope, Scope::Field(..)));
        let (mut allows, guards): (Vec<_>, Vec<_>) = own.partition(|rule| rule.ruling == Ruling::Allow);
        let blanket = allows.iter().copied().find(|rule| matches!(rule.scope, Scope::WholeTool));
        let exits: Vec<_> =
            self.rules.iter().filter(|rule| rule.ruling == Ruling::Allow && rule.names("unconfined")).collect();
        let leaves = may_leave(&exits, line, actions);
        if leaves {
            allows.extend(exits);
        }
        let sandboxed = self.mode == Mode::Sandbox && self.sandbox_problem.is_none() && !unconfined && !leaves;
        let mut judge = Judge { policy: self, guards, allows, blanket, sandboxed, only_reads: true };
        let mut findings: Findings = actions.iter().flat_map(|action| judge.action(action, line)).collect();
        if findings.is_empty() {
            findings.push((line.into(), Finding::allow("read-only")));
        }
        // A rule such as `Bash(curl * | sh)` is about the whole line.
        let spans_parts =
            |rule: &&Rule| rule.spans_commands() && (rule.matches_text(line) || matches_in_order(rule, actions));
        findings.extend(
            strictest(judge.guards.iter().copied().filter(spans_parts)).map(|rule| (line.into(), self.by(rule))),
        );

        // What has no rule of its own can still be allowed as this very line.
        let exact = judge.allows.iter().copied().find(|rule| rule.allows_exactly(line));
        let whole_line = format!("Bash({})", Wildcard::escape(line));
        let needs_line = findings.iter().any(|(_, finding)| finding.ruling == Ruling::Ask && finding.remedy.is_none());
        for (_, finding) in
            findings.iter_mut().filter(|(_, finding)| finding.ruling == Ruling::Ask && finding.weight != Weight::Firm)
        {
            match exact {
                Some(rule) => *finding = self.by(rule),
                None if needs_line => (finding.remedy, finding.wider_remedy) = (Some(whole_line.clone()), None),
                None => {}
            }
        }

        let keeps_to_reading =
            judge.only_reads && self.confines_readers && exact.is_none() && self.mode != Mode::BypassPermissions;
        let confinement = match (sandboxed, keeps_to_reading && !unconfined) {
            (true, _) => Confinement::Sandbox,
            (_, true) => Confinement::ReadOnly,
            _ => Confinement::None,
        };
        let escapes = confinement == Confinement::None && !leaves && (self.mode == Mode::Sandbox || keeps_to_reading);
        if escapes && (unconfined || !judge.only_reads) {
            self.ask_to_leave(&mut findings, line, actions);
        }
        (findings, confinement)
    }

    /// Turns the findings into a question about running unconfined, which only `Unconfined(…)` rules settle.
    fn ask_to_leave(&self, findings: &mut Findings, line: &str, actions: &[Action]) {
        let problem = self.sandbox_problem.as_deref().filter(|_| self.mode == Mode::Sandbox);
        let reason =
            problem.map_or("it would run unconfined".into(), |problem| format!("it would run unconfined: {problem}"));
        let by_part = changers(actions).filter(|runs| !runs.is_empty()).and_then(|runs| {
            runs.iter()
                .map(|run| Some((run.text.clone(), run.spellings.suggestion.clone()?)))
                .collect::<Option<Vec<_>>>()
        });
        let whole_line = by_part.is_none();
        let parts = by_part.unwrap_or_else(|| vec![(line.into(), Wildcard::escape(line))]);
        findings.retain(|(text, finding)| {
            let is_replaced = whole_line || parts.iter().any(|(part, _)| part == text);
            !(is_replaced
                && (finding.ruling == Ruling::Allow || finding.weight == Weight::Default && finding.reason == NO_RULE))
        });
        findings.extend(parts.into_iter().map(|(text, specifier)| {
            let asked =
                Finding { remedy: Some(format!("Unconfined({specifier})")), ..Finding::firm(Ruling::Ask, &reason) };
            (text, if self.mode == Mode::Plan { Finding::plan_mode() } else { asked })
        }));
    }
}

/// The commands that are not read-only. None if the line may hold others that cannot be told.
fn changers(actions: &[Action]) -> Option<Vec<&Run>> {
    let is_clear = actions.iter().all(|action| matches!(action, Action::Run(_) | Action::Redirect { .. }));
    is_clear.then(|| {
        actions
            .iter()
            .filter_map(Action::as_run)
            .filter(|run| matches!(run.nature, Nature::Edit | Nature::Other))
            .collect()
    })
}

/// Whether `Unconfined(…)` rules name this very line, or each command in it that is not read-only.
fn may_leave(exits: &[&Rule], line: &str, actions: &[Action]) -> bool {
    let named = |run: &&Run| exits.iter().any(|rule| allows(rule, &run.spellings));
    let by_part = || {
        changers(actions).is_some_and(|runs| runs.iter().all(named))
            && actions.iter().filter_map(Action::as_run).any(|run| named(&run))
    };
    !exits.is_empty() && (exits.iter().any(|rule| rule.allows_exactly(line)) || by_part())
}

/// Whether the commands of a rule such as `Bash(curl * | sh)` occur in that order, whatever stands around them.
fn matches_in_order(rule: &Rule, actions: &[Action]) -> bool {
    let mut runs = actions.iter().filter_map(Action::as_run);
    let stages = rule.stages();
    stages.len() > 1
        && stages.iter().all(|stage| runs.any(|run| run.spellings.loose.iter().any(|text| stage.matches_command(text))))
}

impl Judge<'_> {
    fn action(&mut self, action: &Action, line: &str) -> Findings {
        let (text, why) = match action {
            Action::Run(run) => return self.run(run),
            Action::Redirect { text, touch } => {
                self.only_reads &= touch.kind != Use::Write;
                return vec![(text.clone(), self.touch(touch, self.blanket.is_some() || self.sandboxed))];
            }
            Action::Refused { reason } => return vec![(line.into(), Finding::deny(reason))],
            Action::Unclear { text, why } => (text.as_str(), *why),
            Action::Unparsed { why } => (line, *why),
        };
        self.only_reads = false;
        let finding = match (action, self.blanket) {
            _ if self.policy.mode == Mode::Plan => Finding::plan_mode(),
            _ if !self.guards.is_empty() => Finding::doubt(why),
            (Action::Unclear { .. }, Some(rule)) => self.policy.by(rule),
            (Action::Unclear { .. }, None) if self.sandboxed => Finding::allow("sandbox mode"),
            _ => Finding::ask(why, None),
        };
        vec![(text.into(), finding)]
    }

    fn touch(&self, touch: &Touch, vouched: bool) -> Finding {
        self.policy.judge_touch(touch, if touch.kind == Use::Write { "write" } else { "read" }, vouched)
    }

    fn run(&mut self, run: &Run) -> Findings {
        let allowed_by = self.allows.iter().copied().find(|rule| allows(rule, &run.spellings));
        let own = self.run_itself(run, allowed_by);
        self.only_reads &= run.nature == Nature::Guess || (run.nature == Nature::ReadOnly && allowed_by.is_none());
        let ruling = own.as_ref().map(|own| own.ruling);
        // The files of a command that will be asked about anyway matter only where the rules guard them.
        let vouched = allowed_by.is_some() || self.sandboxed || ruling != Some(Ruling::Allow);
        let files = run
            .touches
            .iter()
            .filter(|_| ruling != Some(Ruling::Deny))
            .map(|touch| (touch, self.touch(touch, vouched)));
        let files = files
            .filter(|(_, finding)| finding.ruling != Ruling::Allow)
            .map(|(touch, finding)| (self.policy.describe(touch), finding));
        own.map(|own| (run.text.clone(), own)).into_iter().chain(files).collect()
    }

    /// None for a guess that no rule objects to.
    fn run_itself(&self, run: &Run, allowed_by: Option<&Rule>) -> Option<Finding> {
        let Spellings { loose, substituted, known_starts, suggestion, .. } = &run.spellings;
        let matches =
            |rule: &&Rule| matches!(rule.scope, Scope::WholeTool) || loose.iter().any(|text| rule.matches_text(text));
        let guard = strictest(self.guards.iter().copied().filter(matches));
        let danger = run.danger.filter(|danger| !self.policy.lifted.contains(danger));
        let is_named_by_allow_rule = allowed_by.is_some_and(|rule| !matches!(rule.scope, Scope::WholeTool));
        let could_match = |rule: &&&Rule| {
            known_starts.iter().any(|start| rule.could_match_after(start))
                || (!is_named_by_allow_rule && substituted.iter().any(|text| rule.matches_text(text)))
        };
        let mode = self.policy.mode;
        Some(match (guard, danger) {
            (Some(rule), _) if rule.ruling == Ruling::Deny => self.policy.by(rule),
            (_, Some(danger)) => Finding::deny(danger.to_string()),
            _ if mode == Mode::Plan && matches!(run.nature, Nature::Edit | Nature::Other) => Finding::plan_mode(),
            (Some(rule), _) => self.policy.by(rule),
            (None, None) => match (self.guards.iter().find(could_match), run.nature, allowed_by) {
                (Some(rule), ..) => Finding::doubt(format!("could turn out to match {}", self.policy.quote(rule))),
                (_, Nature::Guess, _) => return None,
                (.., Some(rule)) => self.policy.by(rule),
                (_, Nature::ReadOnly, _) => Finding::allow("read-only"),
                (_, Nature::Edit, _) if mode == Mode::AcceptEdits => Finding::allow("acceptEdits mode"),
                _ if self.sandboxed => Finding::allow("sandbox mode"),
                _ => Finding::ask(NO_RULE, suggestion.as_ref().map(|specifier| format!("Bash({specifier})"))),
            },
        })
    }
}

fn allows(rule: &Rule, spellings: &Spellings) -> bool {
    spellings.exact.iter().any(|(text, spelled_out)| match &rule.scope {
        Scope::WholeTool => true,
        Scope::Text(pattern) => pattern.prefix().len() >= *spelled_out && pattern.matches_command(text),
        _ => *spelled_out == 0 && rule.matches_text(text),
    })
}
