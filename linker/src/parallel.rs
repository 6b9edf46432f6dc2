//! More cores for large links.
//!
//! Threads last only as long as their piece of work, because the linker lives in other people's
//! processes. A small link starts none, and if none can be had, the work is done all the same.

use std::sync::Mutex;
use std::{iter, thread};

use once_cell::sync::Lazy;

/// A thread pays for itself on this many small objects.
const SHARE: usize = 256;

static CORES: Lazy<usize> = Lazy::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Whether inputs of this many bytes are worth a second thread.
pub(crate) fn is_large(bytes: usize) -> bool {
    bytes >= 1 << 20 && *CORES > 1
}

/// How many threads it is worth to parse `objects`.
pub(crate) fn threads_for(objects: usize) -> usize {
    if objects < 2 * SHARE { 1 } else { CORES.min(objects / SHARE) }
}

/// Does both, side by side if that is `worthwhile`.
pub(crate) fn join<A, B: Send + Sync>(
    worthwhile: bool,
    here: impl FnOnce() -> A,
    elsewhere: impl FnOnce() -> B + Send,
) -> (A, B) {
    if !worthwhile {
        return (here(), elsewhere());
    }
    // Whichever thread comes to it first does it.
    let second = Lazy::new(elsewhere);
    let first = thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, || Lazy::force(&second));
        let first = here();
        Lazy::force(&second);
        first
    });
    (first, Lazy::into_value(second).unwrap_or_else(|work| work()))
}

/// Does `work` for each of some objects, and returns the results in order.
pub(crate) fn map<T: Sync, R: Send>(objects: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    map_on(threads_for(objects.len()), objects, work)
}

/// Threads take a few items at a time, because a new one is slower: it has a heap to fault in.
fn map_on<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    const FEW: usize = 32;
    if threads < 2 {
        return items.iter().map(work).collect();
    }
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.chunks(FEW).zip(results.chunks_mut(FEW)));
    let next = || queue.lock().ok()?.next();
    let drain = || {
        for (item, result) in iter::from_fn(next).flat_map(|(items, slots)| iter::zip(items, slots))
        {
            *result = Some(work(item));
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            let _ = thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
    results.into_iter().map_while(|result| result).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn results_keep_their_order_on_any_number_of_threads() {
        let items: Vec<_> = (0..1001).collect();
        for threads in 1..8 {
            assert_eq!(super::map_on(threads, &items, |item| *item), items);
        }
    }
}
