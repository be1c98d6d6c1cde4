//! The front end without a screen: the answer on stdout, as text or as JSON, and all else on stderr.

mod json;

use std::collections::HashMap;
use std::io::{self, IsTerminal, Write};

use self::json::Messages;
use crate::protocol::{Answer, Command, Connection, Entry, Event, Level, Preview, Record, TurnEnd};
use crate::text;

pub use json::{Shape, prompt_of_line};

/// It can run one turn after another.
pub struct Headless {
    report: Report,
    messages: Option<Messages>,
}

impl Headless {
    /// With a `shape` it prints JSON, as Claude Code does.
    pub fn new(verbose: bool, shape: Option<Shape>) -> Self {
        Self {
            report: Report { verbose: verbose && shape.is_none(), ..Report::default() },
            messages: shape.map(Messages::new),
        }
    }

    /// Runs one turn and prints its answer. A call that would ask is denied.
    pub async fn run(&mut self, agent: &mut Connection, prompt: String) -> io::Result<TurnEnd> {
        let _ = agent.commands.send(Command::from_message(prompt)).await;
        self.report.answer.clear();
        while let Some(event) = agent.events.recv().await {
            self.messages.iter_mut().try_for_each(|messages| messages.take_in(&event, &self.report.answer))?;
            match event {
                Event::Record(record) => self.report.record(&record),
                Event::Remark(_, remark) => diagnose(&remark),
                Event::Waiting(Some(reason)) => diagnose(&format!("{reason}.")),
                Event::Question(question) => {
                    if let Preview::Form(form) = &question.preview {
                        let asked = text::one_line(&form.message, 300);
                        diagnose(&format!("{} asked, and nobody is here to answer: {asked}", question.call.tool));
                    }
                    let _ = agent
                        .commands
                        .send(Command::Answer { question: question.id, answer: Answer::Unattended })
                        .await;
                }
                Event::Retrying(retry) => {
                    let (reason, seconds) = (retry.reason.trim_end_matches('.'), retry.wait.as_secs_f32());
                    diagnose(&format!("{reason}. Retrying in {seconds:.1} s ({} of {}).", retry.attempt, retry.limit));
                }
                Event::TurnEnded(TurnEnd::Done) if self.messages.is_none() => {
                    return print(&self.report.answer).map(|()| TurnEnd::Done);
                }
                Event::TurnEnded(end) => return Ok(end),
                _ => {}
            }
        }
        Err(io::Error::other("The agent stopped unexpectedly."))
    }
}

/// Writes a line to stderr, which may be closed.
pub fn diagnose(message: &str) {
    let _ = writeln!(io::stderr(), "triptych: {}", text::plain(message));
}

pub(crate) fn print(answer: &str) -> io::Result<()> {
    if answer.trim().is_empty() {
        return Ok(());
    }
    let mut stdout = io::stdout().lock();
    // A pipe gets the model's exact text. A terminal would obey the control codes in it.
    let answer = if stdout.is_terminal() { &text::plain(answer) } else { answer };
    match writeln!(stdout, "{}", answer.strip_suffix('\n').unwrap_or(answer)) {
        // A reader such as `head` has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

#[derive(Default)]
struct Report {
    verbose: bool,
    calls: HashMap<String, String>,
    refused: Vec<String>,
    /// The text of the last reply, with that of the unfinished replies that led up to it.
    answer: String,
    continues: bool,
}

impl Report {
    fn record(&mut self, record: &Record) {
        match &record.entry {
            Entry::Reply(reply) => {
                let label = |tool: &str, subject| format!("{tool} {}", text::one_line(subject, 120));
                self.calls.extend(
                    reply
                        .calls()
                        .filter(|_| self.verbose)
                        .map(|call| (call.id.clone(), label(&call.tool, &call.subject))),
                );
                if record.is_main() {
                    self.answer.retain(|_| self.continues);
                    self.answer += &reply.text();
                    self.continues = reply.goes_on();
                }
            }
            Entry::Decision(decision) if !decision.allowed => self.refused.push(decision.call.clone()),
            // A command that confinement stopped has a result of its own, with the refusal at its end.
            Entry::Result(result) if self.refused.contains(&result.call) => {
                diagnose(result.text.rfind("Permission denied: `").map_or(&result.text, |at| &result.text[at..]));
            }
            Entry::Result(result) if self.verbose => {
                diagnose(&format!("{}: {}", self.calls.remove(&result.call).unwrap_or_default(), result.summary));
            }
            Entry::Aside { call, result, .. } if self.verbose => {
                diagnose(&format!("{}: {}", text::one_line(&call.subject, 120), result.summary))
            }
            Entry::Compact(compaction) => diagnose(&compaction.notice()),
            Entry::Notice { level: Level::Error, text } => diagnose(&format!("error: {text}")),
            Entry::Notice { text, .. } => diagnose(text),
            _ => {}
        }
    }
}
