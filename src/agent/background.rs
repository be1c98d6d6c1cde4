//! Commands in the background. Each has a row of its own, and the model hears of its end between two requests.

use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, ensure};
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::json;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::config::FrontEnd;
use crate::lock::lock;
use crate::protocol::{BACKGROUND, Call, Ending, Entry, Event, Level};
use crate::store::Output;
use crate::text;
use crate::tools::{Outcome, Running};

pub(super) const BEYOND_UNDO: &str = "what it changes in the background";
const MAX_TASKS: usize = 32;
const NEWS_LINES: usize = 30;

#[derive(Clone)]
pub struct Task {
    call: Call,
    stop: CancellationToken,
    ended: CancellationToken,
}

pub type Watched = (Task, Running, Output);

pub struct Tasks {
    running: Mutex<Vec<Task>>,
    watched: mpsc::UnboundedSender<Watched>,
    pub detach: Arc<Notify>,
}

impl Tasks {
    pub fn new(watched: mpsc::UnboundedSender<Watched>, detach: Arc<Notify>) -> Self {
        Self { running: Mutex::default(), watched, detach }
    }

    pub fn calls(&self) -> Vec<Call> {
        lock(&self.running).iter().map(|task| task.call.clone()).collect()
    }

    /// Returns the token that tells of its end, if it is running.
    pub fn stop(&self, id: &str) -> Option<CancellationToken> {
        let task = lock(&self.running).iter().find(|task| task.call.id == id).cloned()?;
        task.stop.cancel();
        Some(task.ended)
    }
}

impl Worker<'_> {
    /// One that is running already is taken whatever the limit, since the person moved it.
    pub(super) async fn start_task(&self, running: Running, from: &Call) -> Result<Outcome> {
        let (tasks, was_moved) = (&self.desk.tasks, from.input["run_in_background"] != true);
        ensure!(
            was_moved || tasks.calls().len() < MAX_TASKS,
            "{MAX_TASKS} commands are in the background already. End one with TaskStop."
        );
        let id = self.journal.claim_call_id(&format!("bg_{:05x}", fastrand::u32(..1 << 20)));
        let call = Call { id, ..Call::new(BACKGROUND, json!({"command": running.command}), &running.command) };
        let next = match self.desk.config().front_end {
            FrontEnd::OneTurn => "It is stopped when you end your turn",
            _ if self.role.is_some() => "It goes on after your report",
            _ => "You are told when it ends, so do not poll",
        };
        let text = format!(
            "{} the background as {}. Read its output in {}. {next}. TaskStop ends it.",
            if was_moved { "The person moved this command to" } else { "It runs in" },
            call.id,
            self.journal.output_path(&call.id).display()
        );
        let task = Task { call: call.clone(), stop: CancellationToken::new(), ended: CancellationToken::new() };
        lock(&tasks.running).push(task.clone());
        let mut output = self.journal.new_output(&call.id).lasting();
        output.push(running.output_so_far().as_bytes());
        self.desk.send(Event::AsideStarted(call)).await;
        let _ = tasks.watched.send((task, running, output));
        self.desk.send_status().await;
        Ok(Outcome { beyond_undo: Some(BEYOND_UNDO), ..Outcome::new(text, "in the background") })
    }

    pub(super) async fn stop_task(&self, id: &str) -> Result<Outcome> {
        let ended = self.desk.tasks.stop(id).with_context(|| {
            let ids: Vec<_> = self.desk.tasks.calls().into_iter().map(|call| call.id).collect();
            format!(
                "{id} is not running. In the background now: {}.",
                if ids.is_empty() { "nothing".into() } else { ids.join(", ") }
            )
        })?;
        ended.cancelled().await;
        Ok(Outcome::new(format!("{id} is stopped."), "stopped"))
    }

    /// They belong to the conversation that is being left. Returns a word for the person, if there were any.
    pub(super) async fn end_tasks(&self) -> Option<Event> {
        let calls = self.desk.tasks.calls();
        for ended in calls.iter().filter_map(|call| self.desk.tasks.stop(&call.id)).collect::<Vec<_>>() {
            ended.cancelled().await;
        }
        self.pass_on(self.desk.take_news().0).await;
        (!calls.is_empty()).then(|| {
            Event::Remark(Level::Error, format!("Stopped {} in the background.", text::count(calls.len(), "command")))
        })
    }

    pub(super) async fn watch_tasks(&self, mut watched: mpsc::UnboundedReceiver<Watched>, ended: &CancellationToken) {
        let watched = stream::poll_fn(|cx| watched.poll_recv(cx)).take_until(ended.cancelled());
        watched.for_each_concurrent(None, |task| self.watch(task)).await;
    }

    async fn watch(&self, (Task { call, stop, ended }, running, output): Watched) {
        let (result, _) = self.attend(&call, self.context(&stop), output, |cx| running.watch(cx).boxed()).await;
        let news = format!(
            "The background command {} (`{}`) has ended: {}. Its output is in {}, and ends:\n{}",
            call.id,
            text::one_line(&call.subject, 200),
            result.summary,
            self.journal.output_path(&call.id).display(),
            text::ends(&text::last_lines(&result.text, NEWS_LINES).join("\n"), 3000)
        );
        let is_by_itself = result.ending != Ending::Interrupted;
        lock(&self.desk.tasks.running).retain(|task| task.call.id != call.id);
        self.journal.add(Entry::Aside { call: call.into(), result, intro: String::new() }).await;
        // A note in the middle of a request would come before a reply that was written without it.
        self.desk.add_news(news, is_by_itself && self.desk.config().front_end == FrontEnd::Screen);
        self.desk.send_status().await;
        ended.cancel();
    }
}
