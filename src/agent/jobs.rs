//! The worker's life: it opens the first conversation, and takes one job after the other until the front end has gone.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::background::Watched;
use super::compact::Cause;
use super::desk::Job;
use super::hooks::Errand;
use super::{Conversation, Worker};
use crate::hooks::Event as Hook;
use crate::protocol::{Event, Level, TurnEnd, short_id};

const IDLE_NOTICE: Duration = Duration::from_secs(60);

impl Worker<'_> {
    pub(super) async fn work(
        &self,
        first: Conversation,
        errands: mpsc::Receiver<Errand>,
        tasks: mpsc::UnboundedReceiver<Watched>,
    ) {
        let ended = CancellationToken::new();
        let jobs = async {
            let source = first.source();
            self.enter(first, source, true).await;
            self.take_jobs().await;
            if let Some(remark) = self.end_tasks().await {
                self.desk.send(remark).await;
            }
            self.leave("other").await;
            ended.cancel();
        };
        tokio::join!(jobs, self.run_errands(errands, &ended), self.watch_tasks(tasks, &ended), self.take_baseline());
    }

    async fn take_jobs(&self) {
        let mut has_answered = false;
        loop {
            let idle = async {
                if has_answered && self.desk.config().hooks.iter().any(|hook| hook.event == Hook::Notification) {
                    tokio::time::sleep(IDLE_NOTICE).await;
                    let fields =
                        || json!({"notification_type": "idle_prompt", "message": "triptych is waiting for your input"});
                    self.fire(Hook::Notification, None, &CancellationToken::new(), fields).await;
                }
                std::future::pending().await
            };
            let Some((job, cancel)) = (tokio::select! { next = self.desk.next_job() => next, never = idle => never })
            else {
                return;
            };
            has_answered = true;
            if job.is_some() {
                self.desk.send_status().await;
            }
            if let Err(error) = Box::pin(self.do_job(job, &cancel)).await {
                self.desk.send(Event::Remark(Level::Error, format!("{error:#}"))).await;
            }
        }
    }

    async fn do_job(&self, job: Option<Job>, cancel: &CancellationToken) -> anyhow::Result<()> {
        let (library, own) = (self.journal.library.clone(), self.journal.dir());
        match job {
            None | Some(Job::Prompt(_)) => self.as_turn(Box::pin(self.turn(cancel)), cancel).await,
            Some(Job::Compact(focus)) => {
                let compact = async {
                    self.size_up(cancel).await;
                    if !self.compact(Cause::Asked(focus), cancel).await? {
                        self.desk.send(Event::Remark(Level::Info, "There is nothing to compact.".into())).await;
                    }
                    Ok(TurnEnd::Done)
                };
                self.as_turn(Box::pin(compact), cancel).await;
            }
            Some(Job::Clear) => {
                let saved = self.journal.memory().has_reply.then(|| {
                    format!("The last conversation is saved. /resume {} goes back to it.", short_id(&self.journal.id()))
                });
                self.switch(move || Ok(Conversation::new(library.new_dir(None)))).await?;
                if let Some(saved) = saved {
                    self.desk.send(Event::Remark(Level::Info, saved)).await;
                }
            }
            Some(Job::Resume(wanted)) => {
                let open = move || {
                    let dir = library.find_here(&wanted)?.dir;
                    anyhow::ensure!(dir != own, "That is this conversation.");
                    if library.is_here(&dir) {
                        Conversation::open(&dir)
                    } else {
                        Conversation::fork(&dir, &library.new_dir(None))
                    }
                };
                self.switch(open).await?;
            }
            Some(Job::Restore(proposal, ticked)) => {
                self.conclude(self.journal.restore(&proposal, ticked).await?.0).await?
            }
            Some(Job::SetUp(what)) => {
                if let Some(models) = cancel.run_until_cancelled(Box::pin(self.set_up(what))).await {
                    self.desk.send(Event::SetUp(models.map_err(|error| format!("{error:#}")))).await;
                }
            }
            Some(Job::Shell(command)) => self.as_turn(Box::pin(self.run_for_person(&command, cancel)), cancel).await,
            Some(Job::Fork(name)) => {
                self.switch(move || Conversation::fork(&own, &library.new_dir(None))).await?;
                if !name.is_empty() {
                    self.desk.rename(&name).await?;
                }
            }
        }
        Ok(())
    }

    async fn as_turn(&self, work: impl Future<Output = Result<TurnEnd, String>>, cancel: &CancellationToken) {
        self.desk.send(Event::TurnStarted).await;
        let end = match (work.await, self.is_over_budget.swap(false, Ordering::Relaxed)) {
            (Ok(end), _) => end,
            _ if cancel.is_cancelled() => TurnEnd::Interrupted,
            (Err(why), true) => TurnEnd::OverBudget(why),
            (Err(why), false) => TurnEnd::Failed(why),
        };
        match end.failure() {
            Some(why) => self.journal.tell_person(Level::Error, why).await,
            None if end == TurnEnd::Interrupted => self.journal.tell_person(Level::Info, "Stopped.").await,
            None => {}
        }
        self.drop_terms();
        self.desk.set_halted(end != TurnEnd::Done);
        self.desk.send(Event::TurnEnded(end)).await;
    }
}
