//! Which of one inferior's events the client hears of.
//!
//! An event is filtered only while its thread is not held, and by the breakpoints of that moment.
//! So a hit of a breakpoint that has been deleted since simply lapses. Filtering an event that is to
//! be reported changes nothing, and can be done again.

use super::inferior::Inferior;
use crate::arch;
use crate::arch::native::BREAKPOINT;
use crate::breakpoint::{Actions, Trigger};
use crate::event::{Motion, Policy, Reason, Stop};
use crate::ids::{Address, Pid, ThreadId, Tid};
use crate::log::Log;

/// What filtering needs besides the inferior.
pub(super) struct Filter<'a> {
    pub(super) policy: &'a Policy,
    pub(super) log: &'a Log,
    /// Children of forks that have yet to stop, and so cannot be announced.
    pub(super) starting: Vec<Pid>,
    /// Whether only the threads that are stepping have a say.
    pub(super) is_frozen: bool,
}

pub(super) enum Found {
    /// By its place in the queue.
    Stop(usize),
    Hit(Tid, Address),
}

enum Outcome {
    Report(Reason),
    /// The thread is at an internal breakpoint. The event stays queued, to be filtered again.
    Hit(Address),
}

impl Inferior {
    /// Disposes of events in order, up to one that somebody should hear of.
    pub(super) fn next_to_report(&mut self, filter: &Filter<'_>) -> Option<Found> {
        if self.step_over.is_some() {
            return None;
        }
        if !filter.policy.non_stop
            && let Some(index) = self.finished_step()
            && let Some(found) = self.filter(index, filter)
        {
            return Some(found);
        }
        let mut index = 0;
        // The other threads are about to be stopped for a step-over, so none may be restarted.
        while index < self.events.len() && (filter.is_frozen || self.next_to_step_over().is_none())
        {
            let event = &self.events[index];
            let is_due = self.threads.get(&event.tid).is_none_or(|thread| {
                let waits =
                    filter.is_frozen && !thread.is_stepping() && event.reason != Reason::Paused;
                thread.motion.is_some() && thread.is_still() && !waits
            });
            let awaits_child = match event.reason {
                Reason::Cloned(new) => self.threads.get(&new).is_some_and(|new| !new.is_still()),
                ref other => other.child().is_some_and(|child| filter.starting.contains(&child)),
            };
            if !is_due || awaits_child {
                index += 1;
            } else if let Some(found) = self.filter(index, filter) {
                return Some(found);
            }
        }
        self.queue_requested_stop(filter.is_frozen).map(Found::Stop)
    }

    pub(super) fn finished_step(&self) -> Option<usize> {
        self.events.iter().position(|event| {
            matches!(event.reason, Reason::Step | Reason::Hardware(_))
                && self.threads.get(&event.tid).is_some_and(|thread| thread.is_stepping())
        })
    }

    /// A thread that was asked to stop, has stopped, and has nothing else to say, says that.
    fn queue_requested_stop(&mut self, is_frozen: bool) -> Option<usize> {
        let (tid, reason) = self.threads.values_mut().find_map(|thread| {
            let tid = thread.id.tid;
            let is_ready = thread.requested_stop.is_some() && thread.is_still();
            // Anything else that a frozen thread has to say waits until it is let go.
            let is_ready = is_ready
                && if is_frozen {
                    thread.is_pausing()
                } else {
                    self.events.iter().all(|event| event.tid != tid)
                };
            thread.requested_stop.take_if(|_| is_ready).map(|reason| (tid, reason))
        })?;
        self.queue(tid, reason);
        Some(self.events.len() - 1)
    }

    /// As [`Self::next_to_report`], among the events whose filtering restarts no thread.
    pub(super) fn next_simultaneous(&mut self, filter: &Filter<'_>) -> Option<Found> {
        self.events.retain(|event| event.reason != Reason::Interrupted);
        let mut index = 0;
        while let Some(event) = self.events.get(index) {
            let is_simple = match event.reason {
                Reason::Signal(signal) => !filter.policy.passed.contains(signal),
                Reason::Step | Reason::Breakpoint(_) | Reason::Hardware(_) => true,
                _ => false,
            };
            if !is_simple || self.stop_reason(event.tid).is_some() {
                index += 1;
            } else if let Some(found) = self.filter(index, filter) {
                return Some(found);
            }
        }
        None
    }

    pub(super) fn take_event(&mut self, index: usize) -> Option<Stop> {
        let event = self.events.remove(index)?;
        if let Some(thread) = self.threads.get_mut(&event.tid) {
            thread.hold();
            thread.reported = Some(event.reason.clone());
        }
        if let Reason::Cloned(new) = event.reason
            && let Some(new) = self.threads.get_mut(&new)
        {
            new.is_unannounced = false;
        }
        Some(Stop { thread: ThreadId { pid: self.pid(), tid: event.tid }, reason: event.reason })
    }

    /// Leaves an event in the queue, in its final form, if somebody should hear of it. Otherwise
    /// deals with it and removes it.
    fn filter(&mut self, index: usize, filter: &Filter<'_>) -> Option<Found> {
        let (tid, reason) = (self.events[index].tid, self.events[index].reason.clone());
        match self.outcome(tid, reason, filter) {
            Some(Outcome::Hit(address)) => Some(Found::Hit(tid, address)),
            Some(Outcome::Report(reason))
                if filter.policy.attended || matches!(reason, Reason::Exited(_)) =>
            {
                self.events[index].reason = reason;
                Some(Found::Stop(index))
            }
            _ => {
                self.events.remove(index);
                None
            }
        }
    }

    fn outcome(&mut self, tid: Tid, reason: Reason, filter: &Filter<'_>) -> Option<Outcome> {
        let policy = filter.policy;
        let is_reported = match reason {
            Reason::Step => return self.stepped(tid),
            Reason::Breakpoint(address) => return self.hit(tid, address, filter.log),
            Reason::Hardware(piece) if !self.slots.contains(piece) => {
                // The watch is gone, but a step that ended in the same trap has still ended.
                let has_executed =
                    piece.trigger != Trigger::Execute && !arch::host().watches_before_access;
                return if has_executed { self.stepped(tid) } else { None };
            }
            Reason::Hardware(piece)
                if piece.trigger == Trigger::Execute
                    && self.arrives_at_internal(tid, piece.address) =>
            {
                return Some(Outcome::Hit(piece.address));
            }
            Reason::Hardware(piece) => {
                let watch = self.watches.iter().find(|(watch, _)| *watch == piece).cloned();
                let counts = watch
                    .is_none_or(|(_, actions)| self.perform_and_log(tid, &actions, filter.log));
                if !counts && self.has_hardware_breakpoint(piece.address) {
                    // It is passed by a step, like a site, and along with any that is there too.
                    return self.hit(tid, piece.address, filter.log);
                }
                counts
            }
            Reason::Signal(signal) | Reason::Delivery(signal) => {
                let thread = self.threads.get_mut(&tid)?;
                // A step that entered a handler unannounced would leave the client lost.
                let runs_freely = !thread.is_stepping() && thread.requested_stop.is_none();
                if reason == Reason::Signal(signal)
                    && !(runs_freely && policy.passed.contains(signal))
                {
                    return Some(Outcome::Report(reason));
                }
                thread.signals.insert(0, signal);
                self.restart(tid);
                false
            }
            Reason::SyscallEntry(number) | Reason::SyscallReturn(number) => {
                self.caught_syscalls.contains(number)
            }
            Reason::Fork(_) => policy.forks,
            Reason::Vfork(_) | Reason::VforkDone => policy.vforks,
            Reason::ThreadCreated => policy.thread_events,
            Reason::ThreadExited(_) => policy.thread_events || policy.thread_options,
            _ => true,
        };
        is_reported.then_some(Outcome::Report(reason))
    }

    fn stepped(&mut self, tid: Tid) -> Option<Outcome> {
        let thread = self.threads.get_mut(&tid)?;
        let Some(Motion::Step(range)) = thread.motion.clone() else { return None };
        let Some(pc) = thread.pc() else { return Some(Outcome::Report(Reason::Step)) };
        let goes_on = range.contains(&pc) && thread.requested_stop.is_none();
        if goes_on && !arch::native::starts_atomic_sequence(self, pc) {
            return None;
        }
        // Where it has a breakpoint, the client takes this for a hit. It may then execute a copy of
        // the instruction elsewhere, so an internal breakpoint here would never trap.
        let is_hit = self.has_breakpoint(pc) && self.arrives_at_internal(tid, pc);
        Some(if is_hit { Outcome::Hit(pc) } else { Outcome::Report(Reason::Step) })
    }

    fn hit(&mut self, tid: Tid, address: Address, log: &Log) -> Option<Outcome> {
        // The client may have moved the thread since.
        if self.thread(tid).ok()?.pc() != Some(address) {
            return None;
        } else if self.arrives_at_internal(tid, address) {
            return Some(Outcome::Hit(address));
        }
        let client = self.space.borrow().site(address).map(|site| site.client.clone());
        let counts = match client {
            None => self.read_array(address).ok() == Some(BREAKPOINT),
            Some(None) if self.threads.get(&tid)?.runs_freely() => {
                self.pass(tid, address);
                return None;
            }
            Some(None) => false,
            Some(Some(actions)) => self.perform_and_log(tid, &actions, log),
        };
        self.threads.get_mut(&tid)?.skips_at = (!counts).then_some(address);
        counts.then_some(Outcome::Report(Reason::Breakpoint(address)))
    }

    /// True only once for each arrival.
    fn arrives_at_internal(&mut self, tid: Tid, address: Address) -> bool {
        self.has_internal(address)
            && self.thread(tid).is_ok_and(|it| it.seen_at.replace(address) != Some(address))
    }

    fn perform_and_log(&mut self, tid: Tid, actions: &Actions, log: &Log) -> bool {
        let mut printed = Vec::new();
        let counts = self.perform(tid, actions, &mut printed);
        String::from_utf8_lossy(&printed).lines().for_each(|line| log.notice(line));
        counts
    }
}
