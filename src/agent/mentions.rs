//! What the person brings into the conversation: files named with `@`, and commands run with `!`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::attempt::{Attempt, Pending};
use crate::protocol::{Call, Ending, Entry, Event, Level, Ruling, TurnEnd};
use crate::tools::Access;

const MAX_MENTIONS: usize = 20;

#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
static MENTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?:^|[\s(])@(?:"([^"\n]+)"|(\S+))"#).unwrap());

impl Worker<'_> {
    fn own_call(&self, tool: &str, input: serde_json::Value, cancel: &CancellationToken) -> Pending {
        let mut call = Call { id: self.journal.claim_call_id(""), ..Call::new(tool, input, "") };
        let tool = self.tools.bind(&mut call);
        Pending::new(call, tool, &self.context(cancel))
    }

    /// Runs it, and gives the model its result after `intro`. A read that fails is the person's news alone.
    async fn share(&self, Pending { call, tool }: Pending, intro: String, cancel: &CancellationToken) {
        let Ok(tool) = tool else { return };
        self.desk.send(Event::AsideStarted(call.clone())).await;
        let (mut result, _) =
            self.execute(&call, tool.as_ref(), self.context(cancel), self.journal.new_output(&call.id)).await;
        let intro = if call.tool == "Read" && result.ending != Ending::Done {
            self.journal.tell_person(Level::Error, format!("Not attached: {}", result.text)).await;
            String::new()
        } else {
            intro
        };
        result.dir = self.moved_to();
        self.journal.add(Entry::Aside { call: call.into(), result, intro }).await;
    }

    /// It is the person's own, so no rule judges it and undo leaves it alone.
    pub(super) async fn run_for_person(&self, command: &str, cancel: &CancellationToken) -> Result<TurnEnd, String> {
        let mut pending = self.own_call("Bash", json!({"command": command, "timeout": 600_000}), cancel);
        pending.call.input = json!({"command": command});
        self.share(pending, format!("The person ran this command themselves:\n$ {command}\nIts output:"), cancel).await;
        Ok(TurnEnd::Done)
    }

    /// A message may hold pasted text, so it brings only what the model could read unasked.
    /// What the person has `typed`, and not what a skill has `written`, can also name an image outside the workspace.
    pub(super) async fn attach_mentioned(&self, written: &str, typed: &str, cancel: &CancellationToken) {
        if !written.contains('@') && !typed.contains('@') {
            return;
        }
        let (cx, mut seen) = (self.context(cancel), std::collections::HashSet::new());
        let file = |found: regex::Captures<'_>| {
            let name = found.get(1).or(found.get(2))?.as_str();
            let names = [name, name.trim_end_matches(['.', ',', ';', ':', '?', '!', ')'])];
            names
                .into_iter()
                .flat_map(|name| [cx.policy().workspace().join(name), cx.path(name)])
                .find(|path| path.is_file())
        };
        let named =
            |text, is_typed| MENTION.captures_iter(text).take(1000).filter_map(&file).map(move |path| (path, is_typed));
        let files = named(typed, true).chain(named(written, false)).filter(|(path, _)| seen.insert(path.clone()));
        let files: Vec<_> = files.take(MAX_MENTIONS + 1).collect();
        if let Some((first, _)) = files.get(MAX_MENTIONS) {
            let notice = format!(
                "A message attaches {MAX_MENTIONS} files at most, so those from {} on are not.",
                cx.show(first)
            );
            self.journal.tell_person(Level::Info, notice).await;
        }
        for (path, is_typed) in files.into_iter().take(MAX_MENTIONS) {
            let mut attempt = Attempt::new(self.own_call("Read", json!({"file_path": cx.show(&path)}), cancel), &[]);
            self.before_call(&mut attempt, cancel).await;
            let Ok(tool) = attempt.pending.tool.clone() else { continue };
            let (access, verdict) = attempt.judge(tool.as_ref(), &cx);
            let is_picture = access == Access::Read(path.clone())
                && image::ImageFormat::from_path(crate::paths::resolve(&path)).is_ok();
            // A part that an allow rule would settle asks only because the file lies outside.
            let is_only_outside = verdict.ruling() == Ruling::Ask && !verdict.remedies().is_empty();
            let name = attempt.pending.call.subject.clone();
            if verdict.ruling() == Ruling::Allow || (is_typed && is_picture && is_only_outside) {
                self.share(attempt.pending, format!("The person attached {name}. As Read gives it:"), cancel).await;
                self.tell_instructions(Some(&path)).await;
            } else {
                let why = verdict.reason();
                self.journal.tell_person(Level::Info, format!("{name} is not attached ({why}).")).await;
            }
        }
    }
}
