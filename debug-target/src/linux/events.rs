//! Finding the next event among all inferiors, and giving it out.

use super::filter::{Filter, Found};
use super::inferior::{Inferior, Phase};
use super::{FoundStop, Linux};
use crate::event::{Event, Freeze, Reason, Stop};
use crate::ids::{Pid, ThreadId};

impl Linux {
    pub(super) fn find_event(&mut self, freeze: Freeze) -> Option<Event> {
        self.found = None;
        self.collect();
        self.settle();
        if !self.changes.is_empty() || freeze == Freeze::All {
            return self.changes.pop_front();
        }
        self.direct_interrupt();
        if let Some((pid, found)) = self.next_to_report(freeze) {
            return Some(self.offer(pid, found));
        }
        // The filter may have passed over a fork, whose child is then let go.
        self.settle();
        self.changes.pop_front().or_else(|| self.find_none_running())
    }

    pub(super) fn find_simultaneous(&mut self, pid: Pid) -> Option<Event> {
        let (policy, log) = (&self.policy, &*self.log);
        let filter = Filter { policy, log, starting: Vec::new(), is_frozen: false };
        let found = self.inferiors.get_mut(&pid)?.next_simultaneous(&filter)?;
        Some(self.offer(pid, found))
    }

    fn offer(&mut self, pid: Pid, found: Found) -> Event {
        match found {
            Found::Hit(tid, address) => Event::Hit(ThreadId { pid, tid }, address),
            Found::Stop(index) => {
                self.found = Some(FoundStop::Queued(pid, index));
                Event::Stop
            }
        }
    }

    /// Picks a running thread to bear an interrupt, unless one does already.
    fn direct_interrupt(&mut self) {
        let bears_it = |inferior: &Inferior| {
            let is_due = |tid| inferior.stop_reason(tid).is_none();
            inferior.events.iter().any(|it| it.reason == Reason::Interrupted && is_due(it.tid))
                || inferior
                    .threads
                    .values()
                    .any(|it| it.requested_stop == Some(Reason::Interrupted))
        };
        if self.interrupt && !self.live().any(bears_it) {
            let running = self.live_threads_mut().filter(|thread| thread.motion.is_some());
            if let Some(thread) = running.min_by_key(|thread| thread.ordinal) {
                thread.requested_stop = Some(Reason::Interrupted);
            }
        }
    }

    /// Another thread may have been picked while the first was held.
    fn end_interrupt(&mut self) {
        self.interrupt = false;
        for inferior in self.inferiors.values_mut() {
            inferior.events.retain(|event| event.reason != Reason::Interrupted);
            for thread in inferior.threads.values_mut() {
                thread.requested_stop.take_if(|reason| *reason == Reason::Interrupted);
            }
        }
    }

    fn next_to_report(&mut self, freeze: Freeze) -> Option<(Pid, Found)> {
        let starting = (self.inferiors.values())
            .filter(|child| matches!(child.phase, Phase::Unannounced) && !child.is_still())
            .map(Inferior::pid);
        let filter = Filter {
            policy: &self.policy,
            log: &self.log,
            starting: starting.collect(),
            is_frozen: freeze != Freeze::None,
        };
        let mut order: Vec<_> = self.inferiors.values_mut().filter(|it| it.is_live()).collect();
        // In all-stop mode a finished step goes first: the client has no use for one told late.
        let waits_for_step =
            |it: &Inferior| !filter.policy.non_stop && it.finished_step().is_some();
        order.sort_by_key(|it| (!waits_for_step(it), it.pid() <= self.last_served));
        order.into_iter().find_map(|it| Some((it.pid(), it.next_to_report(&filter)?)))
    }

    /// A client that waits for threads which have all ended would wait for ever.
    fn find_none_running(&mut self) -> Option<Event> {
        let runs = |it: &Inferior| it.threads.values().any(|thread| thread.motion.is_some());
        self.lost_runner = self.lost_runner && !self.live().any(runs);
        if !self.lost_runner || self.live().any(Inferior::is_ending) {
            return None;
        }
        let first = self.live().flat_map(Inferior::thread_ids).next();
        self.found = first.map(FoundStop::NoneRunning);
        self.lost_runner = first.is_some();
        first.map(|_| Event::Stop)
    }

    pub(super) fn take_found(&mut self) -> Option<Stop> {
        let (pid, index) = match self.found.take()? {
            FoundStop::Queued(pid, index) => (pid, index),
            FoundStop::NoneRunning(thread) => {
                self.lost_runner = false;
                return Some(Stop { thread, reason: Reason::NoneRunning });
            }
        };
        let inferior = self.inferiors.get_mut(&pid)?;
        let thread = inferior.threads.get(&inferior.events.get(index)?.tid);
        // While the others were being stopped, one of them may have ended the process.
        if !self.policy.non_stop && thread.is_some_and(|thread| thread.is_killed()) {
            inferior.events.remove(index);
            return None;
        }
        let stop = inferior.take_event(index)?;
        self.last_served = pid;
        self.log.event(format_args!("reporting {stop:?}"));
        match stop.reason {
            Reason::Interrupted => self.end_interrupt(),
            Reason::Exited(exit) => {
                inferior.phase = Phase::Gone;
                self.log.notice(format_args!("Process {pid} {exit}"));
            }
            Reason::Fork(child) | Reason::Vfork(child) => self.announce(pid, child),
            _ => {}
        }
        Some(stop)
    }

    /// Gives a forked child the breakpoints that the client believes it to have inherited.
    fn announce(&mut self, parent: Pid, child: Pid) {
        let Some(mut new) = self.inferiors.remove(&child) else { return };
        if let Some(old) = self.inferiors.get(&parent) {
            if !new.borrows_space {
                new.space.borrow_mut().copy_sites(&old.space.borrow());
            }
            (new.watches, new.slots) = (old.watches.clone(), old.slots);
            new.in_registers = old.in_registers.clone();
        }
        (new.phase, new.is_known) = (Phase::Live, true);
        self.changes.push_back(Event::Forked { parent, child });
        self.inferiors.insert(child, new);
    }
}
