//! The traced processes (*inferiors*), with no knowledge of packets.
//!
//! The client says what it wishes each thread to do, and [`Tracer::advance`] brings the kernel in
//! line with those wishes. It never waits: it is called again whenever something has happened.
//!
//! 1. `collect` turns an inferior's wait statuses into events, and queues them.
//! 2. `judge` takes the events of threads that the client believes to be running. Most are dealt
//!    with in silence: a false condition, a signal to pass on. The others become reports.
//! 3. `drive` restarts and interrupts threads, and steps them over breakpoints.
//!
//! That is non-stop mode. All-stop mode adds one rule: a report is held back until every thread
//! has stopped. Events that arrive meanwhile wait in their queues for a later resume.

mod births;
mod breakpoints;
mod collect;
mod detour;
mod detouring;
mod drive;
mod dump;
mod glibc;
mod inferior;
mod inject;
mod interlude;
mod judge;
mod libraries;
mod lifecycle;
mod observer;
mod space;
mod thread;
mod tls;
mod waits;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

pub(crate) use self::detour::Detour;
pub(crate) use inferior::Inferior;
pub(crate) use observer::{Observer, Unobserved};
pub(crate) use waits::Waits;

use super::error::{Error, Result};
use crate::event::{Action, Policy, Reason, Stop, ThreadOptions};
use crate::ids::{Pid, ThreadId, Threads};
use crate::log::Log;
use inferior::Phase;

/// The inferiors of one client. [`Execution`](super::Execution) says what most of its methods do.
pub(crate) struct Tracer {
    pub(crate) policy: Policy,
    inferiors: BTreeMap<Pid, Inferior>,
    /// What the client is yet to be told.
    reports: VecDeque<Stop>,
    /// In non-stop mode, what the client has been told and has not acknowledged.
    unacknowledged: Option<Stop>,
    /// In all-stop mode, whether the client is waiting for a report.
    resumed: bool,
    /// In all-stop mode, whether a report is waiting for the other threads to stop.
    halting: bool,
    /// Whether the client has asked for an interrupt that has not been reported yet.
    interrupt: bool,
    /// The thread whose interlude holds up the others.
    floor: Option<ThreadId>,
    /// Whether a running thread has ended since the last look for others.
    lost_runner: bool,
    /// The inferior whose event was reported last, so that the others have their turn.
    last_served: Pid,
    /// Why the last launch or attach came to nothing.
    failure: Option<Error>,
    waits: Rc<Waits>,
    log: Rc<Log>,
}

impl Tracer {
    pub(crate) fn new(waits: Rc<Waits>, log: Rc<Log>) -> Self {
        Self {
            policy: Policy::unattended(),
            inferiors: BTreeMap::new(),
            reports: VecDeque::new(),
            unacknowledged: None,
            resumed: false,
            halting: false,
            interrupt: false,
            floor: None,
            lost_runner: false,
            last_served: Pid(0),
            failure: None,
            waits,
            log,
        }
    }

    /// Whether no process is traced any more.
    pub(crate) fn is_empty(&self) -> bool {
        self.inferiors.is_empty()
    }

    /// Whether a process is traced, even if it is only starting or on its way out.
    pub(crate) fn holds(&self, pid: Pid) -> bool {
        self.inferiors.contains_key(&pid)
    }

    /// The inferiors that the client may know of.
    pub(crate) fn inferiors(&mut self) -> impl Iterator<Item = &mut Inferior> {
        self.inferiors.values_mut().filter(|inferior| inferior.is_live())
    }

    pub(crate) fn inferior(&mut self, pid: Pid) -> Result<&mut Inferior> {
        let inferior = self.inferiors.get_mut(&pid);
        inferior.filter(|inferior| inferior.is_live()).ok_or(Error::NoProcess)
    }

    /// The threads that the client may know of, each inferior's in order of birth.
    pub(crate) fn threads(&mut self) -> Vec<ThreadId> {
        self.inferiors().flat_map(|inferior| inferior.thread_ids()).collect()
    }

    /// The first of `which`.
    pub(crate) fn find(&mut self, which: Threads) -> Result<ThreadId> {
        let found = self.inferiors().find_map(|inferior| {
            let thread = ThreadId { pid: inferior.pid(), tid: inferior.find(which.tid)? };
            which.contains(thread).then_some(thread)
        });
        found.ok_or(Error::NoThread)
    }

    /// Gives each thread the first action that names it, and returns the processes that it resumed.
    pub(crate) fn resume(&mut self, actions: &[(Threads, Action)]) -> Vec<Pid> {
        let mut resumed = Vec::new();
        for inferior in self.inferiors.values_mut().filter(|inferior| inferior.is_live()) {
            for thread in inferior.threads.values_mut() {
                // The client sent this before it saw the stop, so it cannot mean to undo it.
                let mut untaken = self.reports.iter().chain(&self.unacknowledged);
                let unseen = thread.is_unannounced || untaken.any(|stop| stop.concerns(thread.id));
                let action = actions.iter().find(|(which, _)| !unseen && which.contains(thread.id));
                match action.map(|(_, action)| action) {
                    Some(Action::Run(motion, signal)) if thread.wish.is_none() => {
                        (thread.wish, thread.reported) = (Some(motion.clone()), None);
                        thread.signals.extend(signal);
                        resumed.push(thread.id.pid);
                    }
                    Some(Action::Pause) if thread.wish.is_some() => {
                        thread.requested_stop.get_or_insert(Reason::Paused);
                    }
                    _ => {}
                }
            }
        }
        self.resumed = true;
        if !resumed.is_empty() {
            self.yield_floor();
        }
        resumed.dedup();
        resumed
    }

    pub(crate) fn set_thread_options(&mut self, options: &[(Threads, ThreadOptions)]) {
        for thread in self.inferiors().flat_map(|inferior| inferior.threads.values_mut()) {
            let last = options.iter().rfind(|(which, _)| which.contains(thread.id));
            thread.options = last.map_or(thread.options, |&(_, options)| options);
        }
    }

    /// Asks for a stop as if by Ctrl-C, now or at the next resume. No signal is sent, so it works
    /// on a program that blocks or ignores SIGINT.
    pub(crate) fn set_interrupt(&mut self, is_wanted: bool) {
        self.interrupt = is_wanted;
    }

    /// Stops every thread and reports nothing. It is done when [`Self::is_still`].
    pub(crate) fn halt(&mut self) {
        self.inferiors.values_mut().for_each(Inferior::hold);
        (self.resumed, self.halting) = (false, false);
    }

    pub(crate) fn is_still(&self) -> bool {
        self.inferiors.values().filter(|inferior| inferior.is_live()).all(Inferior::is_still)
    }

    /// Whether there is a report, and the client is not still busy with the last.
    pub(crate) fn has_news(&self) -> bool {
        self.unacknowledged.is_none() && !self.reports.is_empty()
    }

    /// Takes the oldest report. In non-stop mode, asking for it acknowledges the one before.
    pub(crate) fn next_report(&mut self) -> Option<Stop> {
        let stop = self.reports.pop_front();
        self.unacknowledged = stop.clone().filter(|_| self.policy.non_stop);
        stop
    }

    /// Drops the reports that [`Self::stops`] can give again.
    pub(crate) fn forget_reports(&mut self) {
        self.reports.retain(|stop| matches!(stop.reason, Reason::Exited(_)));
    }

    /// The stop of each thread that the client believes to be stopped.
    pub(crate) fn stops(&mut self) -> Vec<Stop> {
        let stop = |thread: ThreadId, this: &Self| {
            Some(Stop { thread, reason: this.inferiors[&thread.pid].stop_reason(thread.tid)? })
        };
        self.threads().into_iter().filter_map(|thread| stop(thread, self)).collect()
    }

    pub(crate) fn report_again(&mut self, stops: Vec<Stop>) {
        self.reports.extend(stops);
    }

    /// Does all that can be done without waiting.
    pub(crate) fn advance(&mut self, observer: &mut dyn Observer) {
        self.collect();
        self.settle(observer);
        self.judge(observer);
        // Judging may have passed over a fork, whose child is then let go.
        self.settle(observer);
        for inferior in self.inferiors.values_mut() {
            match inferior.phase {
                Phase::Launching { .. } | Phase::Dying => {}
                _ => inferior.drive(self.halting, self.floor.is_some()),
            }
        }
    }
}
