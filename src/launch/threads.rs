//! The front end has the main thread and the agents another, each with a runtime, so that neither can hold up the other.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rustix::process::Signal;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::protocol::Connection;
use crate::{Agent, headless, process};

/// Unoptimised, a subagent's calls inside a call outgrow the usual 2 MiB. Only what is used costs memory.
const AGENT_STACK: usize = 8 << 20;
/// A read that hangs on a dead network disk must not keep the program alive. The agents' thread counts as hung after
/// the first, and the others after the second.
const SILENCE: Duration = Duration::from_secs(5);
const LEAVING: Duration = Duration::from_secs(2);

pub struct Threads {
    pub agents: Handle,
    /// With the exit code, once a signal has asked the program to end.
    pub stopped: LocalBoxFuture<'static, u8>,
    /// Printed once the terminal is given back.
    pub last_words: Vec<String>,
}

impl Threads {
    pub fn run(front_end: impl AsyncFnOnce(&mut Self) -> Result<u8>) -> Result<u8> {
        let own = Builder::new_current_thread().enable_all().build()?;
        let theirs = Builder::new_current_thread().thread_stack_size(AGENT_STACK).enable_all().build()?;
        let (agents, (go_on, ended), (is_alive, gone)) =
            (theirs.handle().clone(), oneshot::channel::<()>(), mpsc::channel::<()>());
        std::thread::Builder::new().name("agents".into()).stack_size(AGENT_STACK).spawn(move || {
            let _ = theirs.block_on(ended);
            theirs.shutdown_timeout(LEAVING);
            drop(is_alive);
        })?;
        let code = own.block_on(async {
            let mut threads = Self { agents, stopped: stop_signal()?.boxed_local(), last_words: Vec::new() };
            let code = front_end(&mut threads).await;
            threads.last_words.iter().for_each(|line| headless::diagnose(line));
            code
        });
        drop(go_on);
        own.shutdown_background();
        let _ = gone.recv_timeout(LEAVING);
        code
    }

    /// Runs an agent under a front end, and closes it. The inner error is the exit code of a signal that came first.
    pub async fn attend<T>(
        &mut self,
        agent: Agent,
        front_end: impl AsyncFnOnce(&mut Connection) -> io::Result<T>,
    ) -> Result<Result<T, u8>> {
        let mut agent = agent.spawn_on(&self.agents);
        let end = tokio::select! { biased; code = &mut self.stopped => Ok(Err(code)), end = front_end(&mut agent) => end.map(Ok) };
        let remarks = self.unless_hung(agent.close()).await;
        self.last_words.extend(remarks.into_iter().flatten());
        Ok(end?)
    }

    /// Waits as long as the agents' thread shows signs of life.
    pub async fn unless_hung<T>(&mut self, closing: impl Future<Output = T>) -> Option<T> {
        let hung = async {
            while let Ok(Ok(())) = timeout(SILENCE, self.agents.spawn(async {})).await {
                sleep(SILENCE / 10).await;
            }
        };
        let closed = tokio::select! { closed = closing => Some(closed), () = hung => None };
        self.last_words.extend(closed.is_none().then(|| "The agent had stopped answering, and was cut off.".into()));
        closed
    }
}

/// Resolves to the exit code for the first signal that asks the program to end.
pub fn stop_signal() -> io::Result<impl Future<Output = u8>> {
    // With a handler, passing the file size limit is an error from `write` instead of the program's end.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
    let listen = |which: Signal| {
        let mut arrivals = signal(SignalKind::from_raw(which.as_raw()))?;
        Ok(Box::pin(async move {
            // While a pager has the terminal, its keys' signals are its own.
            while arrivals.recv().await.is_some()
                && [Signal::INT, Signal::QUIT].contains(&which)
                && process::terminal_is_lent()
            {}
            128 + which.as_raw() as u8
        }))
    };
    let all = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT]
        .into_iter()
        .map(listen)
        .collect::<io::Result<Vec<_>>>()?;
    Ok(async { futures_util::future::select_all(all).await.0 })
}
