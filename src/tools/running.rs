//! A command that has been started. Any call can wait for it, so it can move from its own to one in the background.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Context, Outcome};
use crate::lock::lock;
use crate::process::{Confine, End, Finished, Shell};
use crate::protocol::Ending;
use crate::secrets::GuardedCommand;
use crate::text;

pub(crate) struct Running {
    pub command: String,
    work: BoxFuture<'static, io::Result<Finished>>,
    stop: CancellationToken,
    outlet: Arc<Mutex<Outlet>>,
}

/// The call that gets the output now.
struct Outlet {
    cx: Context,
    lines: usize,
    line_is_open: bool,
}

impl Running {
    /// It starts when it is first waited for.
    pub(super) fn new(command: &str, mut guarded: GuardedCommand, confine: Option<Arc<Confine>>, cx: &Context) -> Self {
        let outlet = Arc::new(Mutex::new(Outlet { cx: cx.clone(), lines: 0, line_is_open: false }));
        let stop = CancellationToken::new();
        let (cx, printed, stopped) = (cx.clone(), outlet.clone(), stop.clone());
        let work = async move {
            let mut print = |bytes: &[u8]| {
                let outlet = &mut *lock(&printed);
                outlet.lines += memchr::memchr_iter(b'\n', bytes).count();
                outlet.line_is_open = bytes.last().map_or(outlet.line_is_open, |last| *last != b'\n');
                outlet.cx.print(bytes);
            };
            let env_file = cx.session.written_env_file();
            let shell = Shell {
                env: std::mem::take(&mut guarded.environment),
                env_file: env_file.as_deref(),
                confine: confine.as_deref(),
                ..Shell::new(&guarded.text, &cx.dir, Duration::MAX)
            };
            let filter_and_print = |_, bytes: &[u8]| guarded.filter.push(bytes, &mut print);
            let finished = shell.run(&cx.session.children, &stopped, filter_and_print).await;
            for note in guarded.finish(&mut print) {
                if let Some(sink) = &lock(&printed).cx.sink {
                    sink.output().push_line(&note);
                }
            }
            finished
        };
        Self { command: command.into(), work: work.boxed(), stop, outlet }
    }

    /// Dropping the future leaves the command running.
    pub(super) async fn wait(&mut self, limit: Duration, cx: &Context) -> io::Result<Finished> {
        lock(&self.outlet).cx = cx.clone();
        let end = tokio::select! {
            biased;
            () = cx.cancel.cancelled() => End::Cancelled,
            () = tokio::time::sleep(limit) => End::TimedOut,
            finished = &mut self.work => return finished,
        };
        self.stop.cancel();
        (&mut self.work)
            .await
            .map(|finished| if finished.end == End::Cancelled { Finished { end, ..finished } } else { finished })
    }

    pub(super) fn outcome(&self, end: End, limit: Duration) -> Outcome {
        let outlet = lock(&self.outlet);
        match end {
            End::Exited(0) => Outcome::new("", text::count(outlet.lines + usize::from(outlet.line_is_open), "line")),
            End::Exited(code) => {
                Outcome::new(format!("Exit code: {code}"), format!("exit {code}")).ending(Ending::Failed)
            }
            End::TimedOut => {
                let note =
                    format!("The command timed out after {} s and was stopped.\nExit code: 124", limit.as_secs_f32());
                Outcome::new(note, "timed out").ending(Ending::Failed)
            }
            End::Cancelled => {
                Outcome::new("The person interrupted the command.", "interrupted").ending(Ending::Interrupted)
            }
        }
    }

    /// Its end, at least.
    pub fn output_so_far(&self) -> String {
        lock(&self.outlet).cx.sink.as_ref().map(|sink| sink.output().tail()).unwrap_or_default()
    }

    /// With no limit on its time.
    pub async fn watch(mut self, cx: Context) -> anyhow::Result<Outcome> {
        Ok(match self.wait(Duration::MAX, &cx).await?.end {
            End::Cancelled => Outcome::new("", "stopped").ending(Ending::Interrupted),
            End::Exited(0) => Outcome::new("", "exit 0"),
            end => self.outcome(end, Duration::MAX),
        })
    }
}
