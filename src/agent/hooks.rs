//! Firing hooks: choosing them, showing them in the log, and gathering what they ask for.

use std::path::PathBuf;
use std::time::Instant;

use futures_util::{StreamExt, future, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::attempt::Pending;
use super::recording::HookRecording;
use super::{Worker, recording};
use crate::hooks::{Effects, Event, Hook, Occasion, build_result_fields};
use crate::permissions::{Access, Opinion};
use crate::protocol::{self, Call, CallResult, Ending, Entry, Ruling};

/// The largest stored output that a hook receives in full. Its replacement must fit in the hook's stdout limit.
const MAX_HOOK_OUTPUT_BYTES: u64 = 4 << 20;
const WITHHELD_OUTPUT: &str = "[The output is withheld because a hook that filters it did not succeed.]";

/// A hook that nobody waits for.
pub(super) type Errand = (Hook, Occasion);

impl Worker<'_> {
    /// Runs the event's hooks together. `fields` is called only if there are any.
    /// A hook that ends the turn cancels `turn`.
    pub(super) async fn fire(
        &self,
        event: Event,
        call: Option<&Pending>,
        turn: &CancellationToken,
        fields: impl FnOnce() -> Value,
    ) -> Effects {
        Box::pin(self.fire_selected(event, call, turn, fields, |_, _| true)).await
    }

    /// As `fire`, for the hooks that `is_selected` accepts.
    async fn fire_selected(
        &self,
        event: Event,
        call: Option<&Pending>,
        turn: &CancellationToken,
        fields: impl FnOnce() -> Value,
        is_selected: impl Fn(&Hook, &Occasion) -> bool,
    ) -> Effects {
        let (config, mut effects) = (self.config(), Effects::default());
        if config.hooks.iter().all(|hook| hook.event != event) {
            return effects;
        }
        let cx = self.context(turn);
        let access = call.and_then(|pending| Some((&pending.call, pending.tool.as_ref().ok()?.access(&cx))));
        let mut input = json!({
            "session_id": self.journal.id(),
            "transcript_path": self.journal.transcript_path().to_string_lossy(),
            "cwd": cx.dir.to_string_lossy(),
            "hook_event_name": event.to_string(),
            "permission_mode": config.policy.mode.name(),
            "model": self.model().id,
        });
        let agent = self.role.map(|role| json!({"agent_id": self.journal.agent(), "agent_type": role.name}));
        for more in [agent, access.as_ref().map(|(call, access)| tool_fields(call, access)), Some(fields())] {
            if let (Some(input), Some(Value::Object(more))) = (input.as_object_mut(), more) {
                input.extend(more);
            }
        }
        if let Some(path) = input["tool_input"].get("file_path").cloned().filter(|_| event == Event::PostToolUse) {
            input["tool_response"]["filePath"] = path;
        }
        let mut env: Vec<_> = config.env.clone().into_iter().collect();
        env.push(("CLAUDE_PROJECT_DIR".into(), config.policy.workspace().display().to_string()));
        if event == Event::SessionStart {
            env.extend(self.session.env_file().ok().map(|file| ("CLAUDE_ENV_FILE".into(), file.display().to_string())));
        }
        let occasion = Occasion { event, input, dir: cx.dir, env };

        let applies = |hook: &&Hook| {
            let holds =
                |rule| access.as_ref().is_some_and(|(call, access)| config.policy.could_match(rule, call, access));
            hook.matches(&occasion) && is_selected(hook, &occasion) && hook.condition.as_ref().is_none_or(holds)
        };
        let is_errand =
            |hook: &&Hook| event == Event::Notification || (hook.written.r#async && event != Event::SessionEnd);
        let (errands, awaited): (Vec<_>, Vec<_>) = config.hooks.iter().filter(applies).partition(is_errand);
        if turn.is_cancelled() {
            effects.withholds_output = awaited.iter().any(|hook| hook.is_output_filter(&occasion));
            return effects;
        }
        for hook in errands {
            if self.errands.try_send((hook.clone(), occasion.clone())).is_err() {
                tracing::warn!("too many hooks are running in the background, so one was left out");
            }
        }
        // A hook for `git status` is also shown `git status; deploy`, but its consent is not for that.
        let may_allow = |hook: &Hook| {
            hook.condition
                .as_ref()
                .zip(access.as_ref())
                .is_none_or(|(rule, (call, access))| config.policy.would_allow(rule, call, access))
        };
        // The tool call's own recording covers the hooks that run after it.
        let may_write = call.is_some_and(|pending| pending.tool.as_ref().is_ok_and(|it| !it.is_concurrency_safe()));
        let is_recorded =
            matches!(event, Event::Stop | Event::SubagentStop) || (event == Event::PreToolUse && may_write);
        self.run_hooks(&awaited, &occasion, turn, may_allow, is_recorded, &mut effects).await;
        if effects.ends_turn {
            turn.cancel();
        }
        effects
    }

    /// Shows an input that the hook `author` rewrote to the other PreToolUse hooks. Returns their objections.
    pub(super) async fn check_rewritten_input(
        &self,
        pending: &Pending,
        author: &Hook,
        cancel: &CancellationToken,
    ) -> Vec<Opinion> {
        let is_other_guard = |hook: &Hook, _: &Occasion| hook.written != author.written && !hook.written.r#async;
        let effects =
            Box::pin(self.fire_selected(Event::PreToolUse, Some(pending), cancel, || json!({}), is_other_guard)).await;
        effects.opinions.into_iter().filter(|opinion| opinion.ruling != Ruling::Allow).collect()
    }

    /// Runs the PostToolUse or PostToolUseFailure hooks and applies their `updatedToolOutput` to `result`.
    pub(super) async fn run_post_tool_hooks(
        &self,
        pending: &Pending,
        result: &mut CallResult,
        cancel: &CancellationToken,
    ) -> Effects {
        if result.ending == Ending::Done {
            return self.run_output_hooks(Event::PostToolUse, pending, result, cancel, |_, _| true).await;
        }
        // A failing command prints secrets too. Write's `tool_response` holds its input, and not the error.
        if pending.call.tool != "Write" {
            self.run_output_hooks(Event::PostToolUse, pending, result, cancel, Hook::is_output_filter).await;
        }
        self.run_output_hooks(Event::PostToolUseFailure, pending, result, cancel, |_, _| true).await
    }

    /// Runs the hooks of `event` that `is_selected` accepts, and applies their `updatedToolOutput` to `result`.
    async fn run_output_hooks(
        &self,
        event: Event,
        pending: &Pending,
        result: &mut CallResult,
        cancel: &CancellationToken,
        is_selected: impl Fn(&Hook, &Occasion) -> bool,
    ) -> Effects {
        if self.config().hooks.iter().all(|hook| hook.event != event) {
            return Effects::default();
        }
        let stored_output = read_stored_output(result.output_file.clone()).await;
        let original = stored_output.as_deref().unwrap_or(&result.text);
        let fields = || build_result_fields(event, &pending.call, result, original);
        let mut effects = Box::pin(self.fire_selected(event, Some(pending), cancel, fields, is_selected)).await;

        let mut replacement: Option<String> = None;
        for (author, output) in std::mem::take(&mut effects.updated_outputs) {
            let Some(filtered) = &replacement else {
                // Write's `tool_response.content` is the file's text, so an unchanged response differs from the result.
                let is_unchanged = output == original || pending.call.input["content"] == output.as_str();
                replacement = (!is_unchanged).then_some(output);
                continue;
            };
            // Hooks run in parallel, so `output` still contains what the earlier hooks removed.
            let fields = || build_result_fields(event, &pending.call, result, filtered);
            let is_author = |hook: &Hook, _: &Occasion| hook.written == author.written;
            let mut repeated = Box::pin(self.fire_selected(event, Some(pending), cancel, fields, is_author)).await;
            effects.withholds_output |= repeated.withholds_output;
            if let Some((_, output)) = repeated.updated_outputs.pop() {
                replacement = Some(output);
            }
        }
        if effects.withholds_output {
            replacement = Some(WITHHELD_OUTPUT.into());
        }
        if effects.has_output_filter && result.output_file.is_some() && stored_output.is_none() {
            let inspected = replacement.as_deref().unwrap_or(original);
            replacement =
                Some(format!("{inspected}\n[The full output was too large for a hook to filter, and is not kept.]"));
        }
        if let Some(replacement) = replacement {
            self.replace_output(result, &replacement);
        }
        effects
    }

    /// Replaces the text, the images and the stored output of `result`.
    fn replace_output(&self, result: &mut CallResult, replacement: &str) {
        if let Some(file) = result.output_file.take()
            && let Err(error) = std::fs::remove_file(&file)
        {
            tracing::warn!(%error, "cannot remove the unfiltered output of a tool call");
        }
        let mut output = self.journal.new_output(&result.call);
        output.push(if replacement.trim().is_empty() { "(no output)" } else { replacement }.as_bytes());
        (result.text, result.output_file) = output.finish();
        result.images.clear();
    }

    /// Runs the hooks that nobody waits for, until the program ends.
    pub(super) async fn run_errands(&self, mut errands: mpsc::Receiver<Errand>, ended: &CancellationToken) {
        let errands = stream::poll_fn(|cx| errands.poll_recv(cx)).take_until(ended.cancelled());
        let run = |(hook, occasion): Errand| async move {
            self.run_hooks(&[&hook], &occasion, ended, |_| false, false, &mut Effects::default()).await
        };
        errands.for_each_concurrent(16, run).await;
    }

    /// With `is_recorded`, the first hook's row gets the changes of all, so that undo reverts them with the turn.
    async fn run_hooks(
        &self,
        hooks: &[&Hook],
        occasion: &Occasion,
        cancel: &CancellationToken,
        may_allow: impl Fn(&Hook) -> bool,
        is_recorded: bool,
        effects: &mut Effects,
    ) {
        let ids: Vec<_> = hooks.iter().map(|_| self.journal.claim_call_id("")).collect();
        let mut recorded = match ids.first().filter(|_| is_recorded) {
            Some(id) => self.begin_hook_recording(id, occasion.event != Event::PreToolUse, cancel).await,
            None => HookRecording::default(),
        };
        let policy = &self.desk.config().policy;
        let run = async |hook: &Hook, id| {
            let input =
                json!({"command": hook.command(), "event": hook.event.to_string(), "from": policy.cite(&hook.source)});
            let call = Call { id, ..Call::new("Hook", input, &format!("{}: {}", hook.event, hook.command())) };
            self.desk.send(protocol::Event::AsideStarted(call.clone())).await;
            let began = Instant::now();
            let ran = hook.run(occasion, &self.session.children, cancel).await;
            (call, ran, began.elapsed())
        };
        let mut runs = Vec::new();
        for (hook, id) in hooks.iter().zip(ids) {
            runs.push(run(hook, id));
        }
        let outcomes = recording::alive(&mut recorded.recording, future::join_all(runs)).await;
        let changes = self.finish_recording(&mut recorded.recording, true).await;
        // A hook that only reads must not make its turn the one to undo.
        let mut changes = changes.filter(|changes| changes.count > changes.unattributed_count);
        for (hook, (call, ran, took)) in hooks.iter().zip(outcomes) {
            let earlier = effects.opinions.len();
            let replacement_count = effects.updated_outputs.len();
            let interrupted = cancel.is_cancelled() && ran.code.is_err();
            let (ending, summary) =
                if interrupted { (Ending::Interrupted, "interrupted".into()) } else { effects.add(hook, &ran) };
            effects
                .opinions
                .extract_if(earlier.., |opinion| opinion.ruling == Ruling::Allow && !may_allow(hook))
                .for_each(drop);
            let has_replaced = effects.updated_outputs.len() > replacement_count;
            let is_filter = has_replaced || hook.is_output_filter(occasion);
            effects.has_output_filter |= is_filter;
            let has_failed = matches!(ending, Ending::Failed | Ending::Interrupted) || ran.code == Ok(2);
            effects.withholds_output |= is_filter && has_failed;
            // A filter's stdout can contain what another filter removes, and the model can read stored outputs.
            let stdout = if is_filter { &String::new() } else { &ran.stdout };
            let summary = if has_replaced { "replaced the output".into() } else { summary };
            let mut output = self.journal.new_output(&call.id);
            let problem = ran.code.as_ref().err().map(|why| format!("The hook {why}."));
            [stdout, &ran.stderr].into_iter().chain(&problem).for_each(|text| output.push_line(text));
            let (text, output_file) = output.finish();
            let result = CallResult {
                micros: took.as_micros().try_into().ok(),
                output_file,
                changes: changes.take(),
                ..CallResult::not_run(&call, ending, &summary, text)
            };
            self.journal.add(Entry::Aside { call: call.into(), result, intro: String::new() }).await;
        }
        for (level, notice) in effects.notices.drain(..) {
            self.journal.tell_person(level, notice).await;
        }
    }
}

fn tool_fields(call: &Call, access: &Access) -> Value {
    let mut input = call.input.clone();
    // Guards compare it with absolute paths, and a model may give a relative one.
    if let (Access::Read(path) | Access::Write(path), Some(given)) = (access, input.get_mut("file_path")) {
        let has_parent_step = path.components().any(|part| part == std::path::Component::ParentDir);
        *given = if has_parent_step { crate::paths::resolve(path) } else { crate::paths::tidy(path) }
            .to_string_lossy()
            .into();
    }
    json!({"tool_name": call.tool, "tool_input": input, "tool_use_id": call.id})
}

/// Returns the content of `file`, unless it is unreadable or larger than `MAX_HOOK_OUTPUT_BYTES`.
async fn read_stored_output(file: Option<PathBuf>) -> Option<String> {
    let file = file.filter(|file| file.metadata().is_ok_and(|file| file.len() <= MAX_HOOK_OUTPUT_BYTES))?;
    let bytes = tokio::task::spawn_blocking(|| std::fs::read(file)).await.ok()?.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
