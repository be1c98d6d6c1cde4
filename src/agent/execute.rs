//! Running a call that may run: its live output, what it asks of the person and the agent, and its result.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::subagent::Task;
use crate::protocol::{Answer, Call, CallResult, Changes, Ending, Event, Preview, Question};
use crate::store::Output;
use crate::tools::{Asked, Context, Invocation, Outcome, Sink, Work, call_filtered};

const OUTPUT_INTERVAL: Duration = Duration::from_millis(50);
/// How long an interrupted tool has to return by itself.
const STOP_GRACE: Duration = Duration::from_secs(2);

impl Worker<'_> {
    /// Also returns whether confinement seems to have stopped the call.
    pub(super) async fn execute(
        &self,
        call: &Call,
        tool: &dyn Invocation,
        cx: Context,
        output: Output,
    ) -> (CallResult, bool) {
        self.attend(call, cx, output, |cx| call_filtered(tool, cx).boxed()).await
    }

    pub(super) async fn attend<'w>(
        &self,
        call: &Call,
        mut cx: Context,
        output: Output,
        work: impl FnOnce(Context) -> BoxFuture<'w, Result<Outcome>>,
    ) -> (CallResult, bool) {
        let ((asks, asked), returned) = (mpsc::channel(1), CancellationToken::new());
        let sink = Arc::new(Sink::new(output, asks));
        cx.sink = Some(sink.clone());
        let show_output = async {
            loop {
                // A quick call is over before its first update, and a flood costs the screen one update at a time.
                tokio::time::sleep(OUTPUT_INTERVAL).await;
                sink.grown.notified().await;
                sink.output().spill();
                let (tail, file) = (sink.latest(), sink.output().file());
                self.desk.send(Event::Output { call: call.id.clone(), tail, file }).await;
            }
        };
        let give_up = async {
            cx.cancel.cancelled().await;
            tokio::time::sleep(STOP_GRACE).await;
        };
        let began = Instant::now();
        let run = async {
            let _returned = returned.drop_guard_ref();
            tokio::select! {
                returned = AssertUnwindSafe(work(cx.clone())).catch_unwind() => returned.unwrap_or_else(|_| Err(anyhow::anyhow!("The tool crashed."))),
                () = give_up => Err(anyhow::anyhow!("It may have run in part.")),
                never = show_output => never,
            }
        };
        // Work for it is never dropped half-way, so each nested call gets its result.
        let (returned, ()) = tokio::join!(run, self.serve(call, asked, &cx.cancel, &returned));
        let micros = u64::try_from(began.elapsed().as_micros()).ok();
        let Outcome { text, summary, ending, images, diff, stopped, beyond_undo } = returned.unwrap_or_else(|error| {
            if cx.cancel.is_cancelled() {
                Outcome {
                    ending: Ending::Interrupted,
                    ..Outcome::new(format!("The person interrupted the call. {error:#}"), "interrupted")
                }
            } else {
                Outcome { ending: Ending::Failed, ..Outcome::new(format!("{error:#}"), "failed") }
            }
        });
        let (text, output_file) = {
            let mut output = sink.output();
            output.push_line(&text);
            output.finish()
        };
        if stopped {
            self.desk.send(Event::Output { call: call.id.clone(), tail: text.clone(), file: None }).await;
        }
        let text = if text.trim().is_empty() { "(no output)".into() } else { text };
        (
            CallResult {
                call: call.id.clone(),
                ending,
                text,
                summary,
                micros,
                output_file,
                images,
                diff,
                changes: beyond_undo.map(|gap| Changes { gaps: vec![gap.into()], ..Changes::default() }.into()),
                dir: None,
            },
            stopped,
        )
    }

    async fn serve(
        &self,
        call: &Call,
        mut asked: mpsc::Receiver<Asked>,
        cancel: &CancellationToken,
        returned: &CancellationToken,
    ) {
        while let Some(asked) = returned.run_until_cancelled(asked.recv()).await.flatten() {
            match asked {
                Asked::Work(work, done) => drop(done.send(self.do_work(*work, call, cancel).await)),
                Asked::Question(preview, mut answered) => tokio::select! {
                    answer = self.ask_own(call, preview, cancel) => drop(answered.send(answer)),
                    () = answered.closed() => {}
                },
            }
        }
    }

    /// Puts a running call's own question to the person.
    pub(super) async fn ask_own(&self, call: &Call, preview: Preview, cancel: &CancellationToken) -> Answer {
        let answer = self.desk.ask(Question::own(call.clone(), preview)).await;
        let answer = tokio::select! { answer = cancel.run_until_cancelled(answer) => answer, never = self.notify(call, cancel) => match never {} };
        answer.and_then(Result::ok).unwrap_or(Answer::Unattended)
    }

    /// Boxed, because the work makes calls in its turn.
    fn do_work<'a>(
        &'a self,
        work: Work,
        call: &'a Call,
        cancel: &'a CancellationToken,
    ) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(async move {
            match work {
                Work::Delegate { role, prompt, model } => {
                    self.delegate(Task { role: &role, prompt, model: model.as_deref(), terms: None }, call, cancel)
                        .await
                }
                Work::UseSkill { name, arguments, is_persons } => {
                    self.use_skill(&name, &arguments, is_persons, call, cancel).await
                }
                Work::Search { query, domains } => self.search_the_web(&query, &domains, call, cancel).await,
                Work::Watch(running) => self.start_task(running, call).await,
                Work::StopTask(id) => self.stop_task(&id).await,
                Work::LeavePlan(mode) => {
                    self.desk.change(|config| config.set_mode(mode)).map_err(anyhow::Error::msg)?;
                    self.desk.send_status().await;
                    Ok(Outcome::new("", "accepted"))
                }
            }
        })
    }
}
