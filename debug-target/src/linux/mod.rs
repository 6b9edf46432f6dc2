//! Live processes (*inferiors*), traced with ptrace.
//!
//! 1. `collect` turns wait statuses into events, and queues them.
//! 2. `filter` takes the events of threads that are not held. Most are dealt with in silence: a
//!    false condition, a signal to pass on. The others become stops.
//! 3. `drive` restarts and interrupts threads, and steps them over breakpoints.

mod breakpoints;
mod capabilities;
mod collect;
mod drive;
mod dump;
mod events;
mod filter;
mod glibc;
mod inferior;
mod inject;
mod libraries;
mod lifecycle;
mod new_threads;
mod space;
mod switches;
mod target;
mod thread;
mod tls;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use jitscope_engines::Launches;

use self::inferior::Inferior;
use self::thread::Thread;
pub use self::waits::Waits;
use crate::error::{Error, Result};
use crate::event::{Event, Policy};
use crate::ids::{Pid, ThreadId, Threads};
use crate::log::Log;

/// The inferiors of one client.
pub struct Linux {
    policy: Policy,
    inferiors: BTreeMap<Pid, Inferior>,
    /// The starts, forks and ends that are yet to be given out.
    changes: VecDeque<Event>,
    found: Option<FoundStop>,
    /// Whether the client has asked for an interrupt that has not been reported yet.
    interrupt: bool,
    /// Whether the client may be waiting for threads that have all ended.
    lost_runner: bool,
    /// The inferior whose event was reported last, so that the others have their turn.
    last_served: Pid,
    /// Why the last launch or attach came to nothing.
    failure: Option<Error>,
    /// `None` if programs are run just as they are given.
    pub launches: Option<Launches>,
    waits: Rc<Waits>,
    log: Rc<Log>,
}

/// The stop that is ready to be taken.
#[derive(Clone, Copy)]
enum FoundStop {
    /// By its place in an inferior's queue.
    Queued(Pid, usize),
    NoneRunning(ThreadId),
}

impl Linux {
    /// With no process yet.
    pub fn new(waits: &Rc<Waits>, log: &Rc<Log>) -> Self {
        Self {
            policy: Policy::unattended(),
            inferiors: BTreeMap::new(),
            changes: VecDeque::new(),
            found: None,
            interrupt: false,
            lost_runner: false,
            last_served: Pid(0),
            failure: None,
            launches: None,
            waits: Rc::clone(waits),
            log: Rc::clone(log),
        }
    }

    /// The inferiors that the client may know of.
    fn live(&self) -> impl Iterator<Item = &Inferior> {
        self.inferiors.values().filter(|inferior| inferior.is_live())
    }

    fn live_threads_mut(&mut self) -> impl Iterator<Item = &mut Thread> {
        let live = self.inferiors.values_mut().filter(|inferior| inferior.is_live());
        live.flat_map(|inferior| inferior.threads.values_mut())
    }

    fn inferior(&self, pid: Pid) -> Result<&Inferior> {
        self.inferiors.get(&pid).filter(|inferior| inferior.is_live()).ok_or(Error::NoProcess)
    }

    fn inferior_mut(&mut self, pid: Pid) -> Result<&mut Inferior> {
        self.inferiors.get_mut(&pid).filter(|inferior| inferior.is_live()).ok_or(Error::NoProcess)
    }

    /// Whether `holds` is true of each of `which`.
    fn all_threads(&self, which: Threads, holds: fn(&Thread) -> bool) -> bool {
        let mut inferiors = self.live().filter(|it| which.pid.is_none_or(|pid| pid == it.pid()));
        inferiors.all(|inferior| match which.tid {
            Some(tid) => inferior.threads.get(&tid).is_none_or(holds),
            None => inferior.threads.values().all(holds),
        })
    }
}
