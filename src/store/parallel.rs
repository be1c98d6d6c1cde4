//! Work on all cores whose results come in the order of the jobs, in bounded memory.

use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};

use crate::lock::lock;

/// More threads than this only wait for the disk or for the reader.
const MAX_THREADS: usize = 8;
/// How many results of one job, and how many jobs for each thread, may wait to be read.
const AHEAD: usize = 8;
const CHUNK: usize = 64;

/// Each thread has one `scratch`. `work` should stop when a send fails, which it does once `read` has returned.
pub fn in_order<J, S, T: Send, R>(
    jobs: impl Iterator<Item = J> + Send,
    scratch: impl Fn() -> S + Sync,
    work: impl Fn(J, &mut S, &SyncSender<T>) + Sync,
    read: impl FnOnce(&mut (dyn Iterator<Item = T> + Send)) -> R,
) -> R {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let (turns, queue) = sync_channel(threads * AHEAD);
    let source = Mutex::new((jobs, Some(turns)));
    let next = || {
        let (jobs, turns) = &mut *lock(&source);
        let (open, (results, turn)) = (turns.take()?, sync_channel(AHEAD));
        let job = jobs.next().filter(|_| open.send(turn).is_ok())?;
        *turns = Some(open);
        Some((job, results))
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let mut scratch = scratch();
                std::iter::from_fn(next).for_each(|(job, results)| work(job, &mut scratch, &results))
            });
        }
        let mut results = queue.into_iter().flatten();
        read(&mut results)
    })
}

/// A short list is done on this thread.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() <= CHUNK {
        return items.iter().map(work).collect();
    }
    let chunk =
        |items: &[T], (): &mut (), done: &SyncSender<Vec<R>>| drop(done.send(items.iter().map(&work).collect()));
    in_order(items.chunks(CHUNK), || (), chunk, |done| done.flatten().collect())
}
