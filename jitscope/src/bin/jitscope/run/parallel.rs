//! Opening inputs on several cores.

use std::sync::Mutex;
use std::{iter, panic, thread};

/// The most items that a thread takes at a time. Threads differ in speed, so there are many chunks.
const LARGEST: usize = 128;

/// What `work` adds for each of `items` and its index, in their order, or the first error. It takes
/// up to `threads`, of which the new ones call `prepare` first.
pub(super) fn collect<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    prepare: fn(),
    work: impl Fn(usize, &T, &mut Vec<R>) -> anyhow::Result<()> + Sync,
) -> anyhow::Result<Vec<R>> {
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let threads = if threads > 1 { threads.min(cores()) } else { 1 };
    let size = items.len().div_ceil(threads).clamp(1, LARGEST);
    let queue = Mutex::new(iter::zip((0..).step_by(size), items.chunks(size)));
    let take = |(first, chunk): (usize, &[T])| {
        let mut results = Vec::with_capacity(chunk.len());
        let outcome = (first..).zip(chunk).try_for_each(|(at, it)| work(at, it, &mut results));
        (first, outcome.map(|()| results))
    };
    let drain = || Vec::from_iter(iter::from_fn(|| queue.lock().ok()?.next()).map(take));
    let help = || {
        prepare();
        drain()
    };
    let mut done = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, help).ok();
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut done = drain();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|it| panic::resume_unwind(it)));
        }
        done
    });
    done.sort_by_key(|(first, _)| *first);
    let mut all = Vec::with_capacity(items.len());
    for (_, results) in done {
        all.extend(results?);
    }
    Ok(all)
}
