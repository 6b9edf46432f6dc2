//! Waiting for what is about to happen. Waking an idle CPU takes longer than the server needs to
//! answer, or a busy engine to make its next function.

use std::time::{Duration, Instant};

const LONGEST: Duration = Duration::from_micros(150);

/// Tries for a moment, before the caller goes to sleep.
pub fn spin<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + LONGEST;
    loop {
        match attempt() {
            None if Instant::now() < deadline => std::thread::yield_now(),
            outcome => return outcome,
        }
    }
}
