//! What hooks' exit codes and output mean.

use serde_json::Value;

use super::response::extract_output_text;
use super::run::Ran;
use super::source::mentions_output_replacement;
use super::stdout::Stdout;
use super::{Event, Hook};
use crate::permissions::Opinion;
use crate::protocol::{Ending, Level, Ruling};
use crate::text;

/// The most of one hook's text that goes to the model or into a notice. The log has all of it.
const MAX_TEXT_BYTES: usize = 10_000;

/// What the hooks of one occasion ask for, together.
#[derive(Default)]
pub struct Effects {
    /// On a call that has not run yet.
    pub opinions: Vec<Opinion>,
    pub updated_input: Option<Value>,
    /// The hook that returned `updated_input`.
    pub input_author: Option<Hook>,
    /// Each `updatedToolOutput` as text, with its hook, in the order of the settings.
    pub updated_outputs: Vec<(Hook, String)>,
    /// Whether one of the hooks is written to replace the tool's output.
    pub has_output_filter: bool,
    /// Whether such a hook failed or was interrupted, so that the output must not be sent.
    pub withholds_output: bool,
    /// Why a prompt is refused, the turn must go on, or a finished call is objected to.
    pub objections: Vec<String>,
    /// For the model.
    pub context: Vec<String>,
    /// For the person.
    pub notices: Vec<(Level, String)>,
    pub ends_turn: bool,
}

/// Why a hook's run did not succeed. Each variant holds the message.
enum Failure {
    /// The hook ran and reported an error of its own, which by Claude Code's contract blocks nothing.
    Reported(String),
    /// The hook could not start or did not finish.
    Unanswered(String),
    /// The hook lacked part of its input, or its answer cannot be interpreted.
    Unchecked(String),
}

/// One decision field of an answer.
struct Decision<'a> {
    value: &'a Value,
    reason: &'a Value,
    /// False for a field that is misplaced for the event. Such a field can restrict, but cannot approve.
    may_allow: bool,
}

fn find_decisions(event: Event, answer: &Value) -> Vec<Decision<'_>> {
    let mut decisions = Vec::new();
    for (object, is_specific) in [(&answer["hookSpecificOutput"], true), (answer, false)] {
        decisions.push(Decision {
            value: &object["permissionDecision"],
            reason: &object["permissionDecisionReason"],
            may_allow: is_specific && event == Event::PreToolUse,
        });
        let decision = &object["decision"];
        decisions.push(match decision.get("behavior") {
            Some(value) => Decision {
                value,
                reason: &decision["message"],
                may_allow: is_specific && event == Event::PermissionRequest,
            },
            None => Decision {
                value: decision,
                reason: &object["reason"],
                may_allow: !is_specific && event == Event::PreToolUse,
            },
        });
    }
    decisions.retain(|decision| !decision.value.is_null());
    decisions
}

fn takes_text_as_context(event: Event) -> bool {
    matches!(event, Event::UserPromptSubmit | Event::SessionStart | Event::PreCompact)
}

fn mentions_block(stdout: &str) -> bool {
    stdout.contains("decision") && (stdout.contains("\"block") || stdout.contains("'block"))
}

fn short(text: &str) -> String {
    let end = text.floor_char_boundary(MAX_TEXT_BYTES);
    format!("{}{}", &text[..end], if end < text.len() { " [cut]" } else { "" })
}

fn said(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.trim().is_empty()).map(short)
}

impl Effects {
    /// Adds one hook's answer. Returns how its row in the log ends.
    pub fn add(&mut self, hook: &Hook, ran: &Ran) -> (Ending, String) {
        let name = format!("the {} hook `{}`", hook.event, text::one_line(&hook.command(), 80));
        let objections = self.objection_count();
        let outcome = match (&ran.code, &ran.missing_variable) {
            (Err(why), _) => Err(Failure::Unanswered(why.clone())),
            // Python exits 2 when the script is missing, and no work of the model's would mend that.
            (Ok(2), _)
                if matches!(hook.event, Event::Stop | Event::SubagentStop)
                    && ran.stderr.contains("can't open file")
                    && !ran.stderr.contains('\n') =>
            {
                Err(Failure::Unanswered("could not start".into()))
            }
            (Ok(2), _) => {
                self.object(hook.event, &name, Some(short(&ran.stderr)));
                return (Ending::Denied, "exit 2".into());
            }
            (Ok(code), None) => self.read_stdout(hook, &name, *code, &ran.stdout),
            (Ok(code), Some(variable)) => {
                self.read_stdout(hook, &name, *code, &ran.stdout).and(Err(Failure::Unchecked(format!(
                    "reads ${variable}, which is unset because its value is over 100 KB or contains a NUL; \
                     read it from the JSON on stdin"
                ))))
            }
        };
        match outcome {
            Ok(_) if self.objection_count() > objections => (Ending::Denied, "objects".into()),
            Ok(summary) => (Ending::Done, summary.into()),
            Err(failure) => {
                self.add_failure(hook, &name, &failure, ran);
                (Ending::Failed, "failed".into())
            }
        }
    }

    /// Applies `stdout` and returns the summary for the hook's row in the log.
    fn read_stdout(&mut self, hook: &Hook, name: &str, code: i32, stdout: &str) -> Result<&'static str, Failure> {
        match Stdout::parse(stdout) {
            Stdout::Answer(answer) => {
                self.read_answer(hook, name, &answer).map_err(Failure::Unchecked)?;
                return Ok("answered");
            }
            Stdout::Embedded(answers) => {
                let objections = self.objection_count();
                for answer in &answers {
                    self.read_embedded_answer(hook, name, answer).map_err(Failure::Unchecked)?;
                }
                if self.objection_count() > objections {
                    return Ok("answered");
                }
            }
            // These events take any text as context, so only an attempt to block counts as an answer.
            Stdout::Malformed(_)
                if takes_text_as_context(hook.event) && !stdout.starts_with('{') && !mentions_block(stdout) => {}
            Stdout::Malformed(error) => {
                let message = format!("printed invalid JSON ({error})");
                let is_guard = !takes_text_as_context(hook.event) || mentions_block(stdout);
                return Err(if is_guard { Failure::Unchecked(message) } else { Failure::Reported(message) });
            }
            Stdout::Text => {}
        }
        if code != 0 {
            return Err(Failure::Reported(format!("failed with exit {code}")));
        }
        if takes_text_as_context(hook.event) && !stdout.is_empty() {
            self.context.push(short(stdout));
        }
        Ok("ok")
    }

    /// Applies only what restricts: the text around `answer` may be an echo of input that the model wrote.
    fn read_embedded_answer(&mut self, hook: &Hook, name: &str, answer: &Value) -> Result<(), String> {
        let mut effects = Self::default();
        effects.read_answer(hook, name, answer)?;
        self.opinions.extend(effects.opinions.into_iter().filter(|opinion| opinion.ruling != Ruling::Allow));
        self.objections.append(&mut effects.objections);
        self.updated_outputs.append(&mut effects.updated_outputs);
        self.notices.append(&mut effects.notices);
        self.ends_turn |= effects.ends_turn;
        if effects.updated_input.is_some() {
            return Err("printed other text around its `updatedInput`; print only the JSON object on stdout".into());
        }
        Ok(())
    }

    fn add_failure(&mut self, hook: &Hook, name: &str, failure: &Failure, ran: &Ran) {
        let (Failure::Reported(cause) | Failure::Unanswered(cause) | Failure::Unchecked(cause)) = failure;
        let message = with_reason(cause, Some(text::one_line(&ran.stderr, 300)));
        self.withholds_output |= hook.event.follows_tool_call() && mentions_output_replacement(&ran.stdout);
        match (hook.event, failure) {
            (event, _)
                if hook.written.on_failure.as_deref() == Some("block")
                    && !matches!(event, Event::Stop | Event::SubagentStop) =>
            {
                self.object(event, name, Some(message));
            }
            (Event::PreToolUse, Failure::Unanswered(_) | Failure::Unchecked(_))
            | (Event::PermissionRequest, Failure::Unchecked(_)) => {
                self.opinions.push(Opinion { ruling: Ruling::Ask, reason: format!("{name} {message}") });
            }
            (Event::UserPromptSubmit, Failure::Unchecked(_)) => self.object(hook.event, name, Some(message)),
            _ => self.notices.push((Level::Info, format!("T{} {message} ({})", &name[1..], hook.source))),
        }
    }

    fn objection_count(&self) -> usize {
        self.objections.len() + self.opinions.iter().filter(|opinion| opinion.ruling == Ruling::Deny).count()
    }

    fn opine(&mut self, ruling: Ruling, name: &str, reason: Option<String>) {
        self.opinions.push(Opinion { ruling, reason: with_reason(name, reason) });
    }

    fn object(&mut self, event: Event, name: &str, reason: Option<String>) {
        match event {
            Event::PreToolUse => self.opine(Ruling::Deny, name, reason),
            Event::PostToolUse
            | Event::PostToolUseFailure
            | Event::UserPromptSubmit
            | Event::Stop
            | Event::SubagentStop
            | Event::PreCompact => self.objections.push(with_reason(name, reason)),
            Event::PermissionRequest
            | Event::SubagentStart
            | Event::SessionStart
            | Event::SessionEnd
            | Event::Notification
            | Event::PostCompact => {
                self.notices.push((Level::Info, format!("From {}", with_reason(name, reason))));
            }
        }
    }

    fn read_answer(&mut self, hook: &Hook, name: &str, json: &Value) -> Result<(), String> {
        let event = hook.event;
        let own = &json["hookSpecificOutput"];
        let decides = matches!(event, Event::PreToolUse | Event::PermissionRequest);
        for Decision { value, reason, may_allow } in find_decisions(event, json) {
            match (text::of_value(value).trim().to_lowercase().as_str(), decides) {
                ("approve" | "allow", true) if may_allow => self.opine(Ruling::Allow, name, said(reason)),
                ("approve" | "allow", _) => {}
                ("ask" | "defer", true) => self.opine(Ruling::Ask, name, said(reason)),
                ("block" | "deny", true) => self.opine(Ruling::Deny, name, said(reason)),
                ("block" | "deny", false) => self.object(event, name, said(reason)),
                (other, _) => return Err(format!("gave the unknown decision `{}`", text::one_line(other, 80))),
            }
        }
        let input =
            if event == Event::PermissionRequest { &own["decision"]["updatedInput"] } else { &own["updatedInput"] };
        if decides && !input.is_null() {
            self.updated_input = Some(input.clone());
            self.input_author = Some(hook.clone());
        }
        if event.follows_tool_call() {
            let candidates = [own, json].map(|object| [&object["updatedToolOutput"], &object["updatedMCPToolOutput"]]);
            if let Some(output) = candidates.into_iter().flatten().find(|output| !output.is_null()) {
                self.updated_outputs.push((hook.clone(), extract_output_text(output)));
            }
        }
        self.context.extend(said(&own["additionalContext"]));
        self.notices.extend(said(&json["systemMessage"]).map(|message| (Level::Info, message)));
        if json["continue"] == false || own["decision"]["interrupt"] == true {
            self.ends_turn = true;
            self.notices
                .push((Level::Info, format!("The turn was ended by {}", with_reason(name, said(&json["stopReason"])))));
        }
        Ok(())
    }
}

fn with_reason(name: &str, reason: Option<String>) -> String {
    reason.filter(|reason| !reason.is_empty()).map_or_else(|| name.into(), |reason| format!("{name}: {reason}"))
}
