//! Which of a program's system calls may have come with new code.
//!
//! An engine that only writes a perf file has no rendezvous. It writes a record before it runs the code,
//! so a stop at each write is in time for a breakpoint. Others are looked at now and then.

use std::time::{Duration, Instant};

use crate::arch::SYS_WRITES;

const INTERVAL: Duration = Duration::from_millis(50);
const MOST_STOPS: u32 = 256;

#[derive(Default)]
pub struct Calls {
    stops: u32,
    last_look: Option<Instant>,
}

impl Calls {
    /// A thread has stopped at a call. If that is worth a look, returns how many have since the last.
    pub fn count(&mut self, number: u64) -> Option<u32> {
        self.stops += 1;
        let is_due = SYS_WRITES.contains(&number)
            || self.stops == MOST_STOPS
            || self.last_look.is_none_or(|time| time.elapsed() > INTERVAL);
        is_due.then(|| self.last_look = Some(Instant::now()))?;
        Some(std::mem::take(&mut self.stops))
    }
}
