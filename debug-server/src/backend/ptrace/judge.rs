//! From events to reports.
//!
//! An event is judged only while the client believes its thread to be running, and by the
//! breakpoints of that moment. So a hit of a breakpoint that has been deleted since simply lapses.
//! Judging an event that is to be reported changes nothing, and can be done again.

use super::Tracer;
use super::inferior::{Inferior, Phase};
use super::observer::Observer;
use crate::arch;
use crate::arch::native::BREAKPOINT;
use crate::breakpoint::{Actions, Trigger};
use crate::event::{Motion, Policy, Reason, Stop};
use crate::ids::{Address, Pid, ThreadId, Tid};
use crate::log::Log;

/// What judging needs besides the inferior.
struct Court<'a> {
    policy: &'a Policy,
    observer: &'a mut dyn Observer,
    log: &'a Log,
    /// Children of forks that have yet to stop, and so cannot be announced.
    unborn: Vec<Pid>,
    /// Whether a thread has the floor.
    is_frozen: bool,
}

impl Tracer {
    pub(super) fn judge(&mut self, observer: &mut dyn Observer) {
        if !self.policy.non_stop && (!self.resumed || self.halting && !self.is_still()) {
            return;
        }
        self.halting = false;
        self.direct_interrupt();
        if self.act(observer) {
            return;
        }
        while let Some((pid, index)) = self.next_to_report(observer) {
            let is_all_stop = !self.policy.non_stop;
            if is_all_stop && !self.is_still() {
                self.halting = true;
                return;
            } else if is_all_stop && self.drop_if_doomed(pid, index) {
                continue;
            }
            if self.precede(pid, index, observer) {
                if self.act(observer) {
                    return;
                }
            } else if is_all_stop {
                return self.accept_and_hold(pid, index, observer);
            } else {
                self.accept(pid, index, observer);
            }
        }
        if !(self.interject(observer) && self.act(observer)) {
            self.report_if_none_running();
        }
    }

    /// Picks a running thread to bear an interrupt.
    fn direct_interrupt(&mut self) {
        if self.interrupt {
            let threads = self.inferiors().flat_map(|inferior| inferior.threads.values_mut());
            let running = threads.filter(|thread| thread.wish.is_some());
            if let Some(thread) = running.min_by_key(|thread| thread.ordinal) {
                thread.requested_stop = Some(Reason::Interrupted);
            }
        }
    }

    fn next_to_report(&mut self, observer: &mut dyn Observer) -> Option<(Pid, usize)> {
        let unborn = (self.inferiors.values())
            .filter(|child| matches!(child.phase, Phase::Unannounced) && !child.is_still())
            .map(Inferior::pid);
        let mut court = Court {
            policy: &self.policy,
            observer,
            log: &self.log,
            unborn: unborn.collect(),
            is_frozen: self.floor.is_some(),
        };
        let mut order: Vec<_> = self.inferiors.values_mut().filter(|it| it.is_live()).collect();
        // In all-stop mode a finished step goes first: the client has no use for one told late.
        let waits_for_step = |it: &Inferior| !court.policy.non_stop && it.finished_step().is_some();
        order.sort_by_key(|it| (!waits_for_step(it), it.pid() <= self.last_served));
        order.into_iter().find_map(|it| Some((it.pid(), it.next_to_report(&mut court)?)))
    }

    /// While the others were being stopped, one of them may have ended the process.
    fn drop_if_doomed(&mut self, pid: Pid, index: usize) -> bool {
        let Some(inferior) = self.inferiors.get_mut(&pid) else { return true };
        let tid = inferior.events[index].tid;
        let doomed = inferior.threads.get(&tid).is_some_and(|thread| thread.is_doomed());
        if doomed {
            inferior.events.remove(index);
        }
        doomed
    }

    /// Moves an event to the reports.
    fn accept(&mut self, pid: Pid, index: usize, observer: &mut dyn Observer) {
        let Some(inferior) = self.inferiors.get_mut(&pid) else { return };
        let Some(stop) = inferior.take_event(index) else { return };
        self.last_served = pid;
        self.log.event(format_args!("reporting {stop:?}"));
        match stop.reason {
            Reason::Interrupted => self.interrupt = false,
            Reason::Exited(exit) => {
                inferior.phase = Phase::Gone;
                self.log.notice(format_args!("Process {pid} {exit}"));
            }
            Reason::Fork(child) | Reason::Vfork(child) => self.announce(pid, child, observer),
            _ => {}
        }
        self.reports.push_back(stop);
    }

    /// Makes the one report of all-stop mode.
    fn accept_and_hold(&mut self, pid: Pid, index: usize, observer: &mut dyn Observer) {
        self.accept(pid, index, observer);
        if self.policy.all_at_once
            && let Some(inferior) = self.inferiors.get_mut(&pid)
        {
            let policy = &self.policy;
            inferior.settle_others(&mut Court {
                policy,
                observer,
                log: &self.log,
                unborn: vec![],
                is_frozen: false,
            });
        }
        self.halt();
    }

    /// Gives a forked child the breakpoints that the client believes it to have inherited.
    fn announce(&mut self, parent: Pid, child: Pid, observer: &mut dyn Observer) {
        let Some(mut new) = self.inferiors.remove(&child) else { return };
        if let Some(old) = self.inferiors.get(&parent) {
            if !new.borrows_space {
                new.space.borrow_mut().copy_sites(&old.space.borrow());
            }
            (new.watches, new.slots) = (old.watches.clone(), old.slots);
        }
        (new.phase, new.observed) = (Phase::Live, true);
        observer.forked(parent, &mut new);
        self.inferiors.insert(child, new);
    }

    /// A client that waits for threads which have all ended would wait for ever.
    fn report_if_none_running(&mut self) {
        if self.policy.non_stop && !self.lost_runner {
            return;
        }
        let runs = |it: &mut Inferior| it.threads.values().any(|thread| thread.wish.is_some());
        if self.inferiors().any(runs) {
            self.lost_runner = false;
        } else if !self.inferiors().any(|inferior| inferior.is_ending()) {
            self.lost_runner = false;
            let Some(&thread) = self.threads().first() else { return };
            if self.policy.none_running {
                self.reports.push_back(Stop { thread, reason: Reason::NoneRunning });
            } else if !self.policy.non_stop {
                self.reports.push_back(Stop { thread, reason: Reason::Interrupted });
            }
            self.resumed = false;
        }
    }
}

impl Inferior {
    /// Disposes of events in order, up to one that should be reported, and returns its index.
    fn next_to_report(&mut self, court: &mut Court<'_>) -> Option<usize> {
        if self.step_over.is_some() {
            return None;
        }
        if !court.policy.non_stop
            && let Some(index) = self.finished_step()
            && self.judge(index, court)
        {
            return Some(index);
        }
        let mut index = 0;
        // The other threads are about to be stopped for a step-over, so none may be restarted.
        while index < self.events.len() && (court.is_frozen || self.next_to_step_over().is_none()) {
            let event = &self.events[index];
            let is_due = (self.threads.get(&event.tid)).is_none_or(|thread| {
                let waits = thread.is_acting || court.is_frozen && !thread.is_stepping();
                thread.wish.is_some() && thread.is_still() && !waits
            });
            let awaits_birth = match event.reason {
                Reason::Cloned(new) => self.threads.get(&new).is_some_and(|new| !new.is_still()),
                ref other => other.child().is_some_and(|child| court.unborn.contains(&child)),
            };
            if !is_due || awaits_birth {
                index += 1;
            } else if self.judge(index, court) {
                return Some(index);
            }
        }
        self.queue_requested_stop(court.is_frozen)
    }

    fn finished_step(&self) -> Option<usize> {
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
            // What a frozen thread has to say waits for the end of the interlude.
            let is_ready = is_ready
                && if is_frozen || thread.is_acting {
                    thread.is_pausing()
                } else {
                    self.events.iter().all(|event| event.tid != tid)
                };
            thread.requested_stop.take_if(|_| is_ready).map(|reason| (tid, reason))
        })?;
        self.queue(tid, reason);
        Some(self.events.len() - 1)
    }

    /// Gives each other thread that stopped for a simple reason that reason, with no report.
    fn settle_others(&mut self, court: &mut Court<'_>) {
        let mut index = 0;
        while let Some(event) = self.events.get(index) {
            let is_simple = match event.reason {
                Reason::Signal(signal) => !court.policy.passed.contains(signal),
                Reason::Step | Reason::Breakpoint(_) | Reason::Hardware(_) => true,
                _ => false,
            };
            if event.reason == Reason::Interrupted {
                self.events.remove(index);
            } else if !is_simple || self.stop_reason(event.tid).is_some() {
                index += 1;
            } else if self.judge(index, court) {
                let (tid, reason) = (self.events[index].tid, self.events[index].reason.clone());
                court.observer.precedes(self, tid, &reason, false);
                self.take_event(index);
            }
        }
    }

    fn take_event(&mut self, index: usize) -> Option<Stop> {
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

    /// Leaves an event in the queue, in its final form, if it should be reported. Otherwise deals
    /// with it and removes it.
    fn judge(&mut self, index: usize, court: &mut Court<'_>) -> bool {
        let (tid, reason) = (self.events[index].tid, self.events[index].reason.clone());
        let wanted = |reason: &Reason| court.policy.attended || matches!(reason, Reason::Exited(_));
        match self.verdict(tid, reason, court).filter(wanted) {
            Some(reason) => self.events[index].reason = reason,
            None => return self.events.remove(index).is_none(),
        }
        true
    }

    fn verdict(&mut self, tid: Tid, reason: Reason, court: &mut Court<'_>) -> Option<Reason> {
        let policy = court.policy;
        let wanted = match reason {
            Reason::Step => return self.stepped(tid, court),
            Reason::Breakpoint(address) => return self.hit(tid, address, court),
            Reason::Hardware(piece) if !self.slots.contains(piece) => {
                // The watch is gone, but a step that ended in the same trap has still ended.
                let has_executed =
                    piece.trigger != Trigger::Execute && !arch::host().watches_before_access;
                return if has_executed { self.stepped(tid, court) } else { None };
            }
            Reason::Hardware(piece) => {
                let watch = self.watches.iter().find(|(watch, _)| *watch == piece).cloned();
                let counts =
                    watch.is_none_or(|(_, actions)| self.perform_and_log(tid, &actions, court.log));
                if !counts && self.bars(piece.address) {
                    // It is passed by a step, like a site, and along with any that is there too.
                    return self.hit(tid, piece.address, court);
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
                    return Some(reason);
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
        wanted.then_some(reason)
    }

    fn stepped(&mut self, tid: Tid, court: &mut Court<'_>) -> Option<Reason> {
        let thread = self.threads.get_mut(&tid)?;
        let Some(Motion::Step(range)) = thread.wish.clone() else { return None };
        let Some(pc) = thread.pc() else { return Some(Reason::Step) };
        let goes_on = range.contains(&pc) && thread.requested_stop.is_none();
        if goes_on && !arch::native::starts_atomic_sequence(self, pc) {
            return None;
        }
        let thread = self.threads.get_mut(&tid)?;
        // Where it has a breakpoint, the client takes this for a hit. It may then execute a copy of
        // the instruction elsewhere, so the probe would never trap.
        match thread.finished_detour() {
            None if self.has_breakpoint(pc) => self.observe(tid, pc, court),
            // A detour through a lone `ret` leads to where the step began. gdb has only lifted its
            // breakpoint there, but lldb would take that for no step at all.
            Some(detour) if !court.policy.steps_in_place => {
                self.observe(tid, pc, court);
                self.observe(tid, detour.start.pc(), court);
            }
            _ => {}
        }
        Some(Reason::Step)
    }

    fn hit(&mut self, tid: Tid, address: Address, court: &mut Court<'_>) -> Option<Reason> {
        // The client may have moved the thread since, and so may the observer.
        let is_there = |this: &mut Self| this.thread(tid).ok()?.pc().filter(|pc| *pc == address);
        is_there(self)?;
        self.observe(tid, address, court);
        is_there(self)?;
        if self.has_probe(address) && court.observer.absorbs(self, tid, address) {
            self.pass(tid, address);
            return None;
        }
        let client = self.space.borrow().site(address).map(|site| site.client.clone());
        let counts = match client {
            None => self.read_array(address).ok() == Some(BREAKPOINT),
            Some(None) => false,
            Some(Some(actions)) => self.perform_and_log(tid, &actions, court.log),
        };
        self.threads.get_mut(&tid)?.excused_at = (!counts).then_some(address);
        counts.then_some(Reason::Breakpoint(address))
    }

    /// Shows the observer a thread's arrival at a probe, unless it has seen this one.
    fn observe(&mut self, tid: Tid, address: Address, court: &mut Court<'_>) {
        if self.has_probe(address)
            && self.thread(tid).is_ok_and(|it| it.probed_at.replace(address) != Some(address))
        {
            court.observer.hit(self, tid, address);
        }
    }

    fn perform_and_log(&mut self, tid: Tid, actions: &Actions, log: &Log) -> bool {
        let mut printed = Vec::new();
        let counts = self.perform(tid, actions, &mut printed);
        String::from_utf8_lossy(&printed).lines().for_each(|line| log.notice(line));
        counts
    }
}
