//! Stops that never happened.
//!
//! An observer can have the client see a thread stop some number of times before anything else is
//! reported. That is an *interlude*. The thread does not run during it: each time that the client
//! resumes it, the observer gives the next stop. Its real event, if it has one, waits in the queue.
//!
//! Meanwhile the thread has the *floor*: threads that were told to continue are frozen, and their
//! events wait too. Threads that were told to step carry on, since gdb may need such a step to end
//! before it can resume anything else.

use super::Tracer;
use super::inferior::Inferior;
use super::observer::Observer;
use super::thread::Thread;
use crate::event::{Reason, Stop};
use crate::ids::{Pid, ThreadId, Tid};

impl Tracer {
    /// Starts an interlude before an event is reported, if the observer wants one.
    pub(super) fn precede(&mut self, pid: Pid, index: usize, observer: &mut dyn Observer) -> bool {
        let Some(inferior) = self.inferiors.get_mut(&pid) else { return false };
        let (tid, reason) = (inferior.events[index].tid, inferior.events[index].reason.clone());
        let may_start = self.floor.is_none() && reason != Reason::Paused && inferior.can_act(tid);
        let starts = observer.precedes(inferior, tid, &reason, may_start);
        if starts {
            self.give_floor(ThreadId { pid, tid });
        }
        starts
    }

    /// Starts an interlude though there is nothing to report, if the observer wants one.
    pub(super) fn interject(&mut self, observer: &mut dyn Observer) -> bool {
        if self.floor.is_some() {
            return false;
        }
        let mut inferiors = self.inferiors.values_mut().filter(|it| it.is_live());
        let actor = inferiors.find_map(|inferior| {
            let tid = inferior.actor()?;
            observer.interjects(inferior).then(|| ThreadId { pid: inferior.pid(), tid })
        });
        actor.inspect(|&actor| self.give_floor(actor)).is_some()
    }

    fn give_floor(&mut self, actor: ThreadId) {
        if let Some(thread) = self.thread(actor) {
            thread.is_acting = true;
            self.floor = Some(actor);
        }
    }

    /// A client that resumes others and leaves the actor stopped would otherwise wait for ever.
    pub(super) fn yield_floor(&mut self) {
        if self.floor.and_then(|actor| self.thread(actor)).is_none_or(|it| it.wish.is_none()) {
            self.floor = None;
        }
    }

    /// Gives the next stop of each actor that has been resumed, or ends its interlude. Says whether
    /// judging is over for now, which happens only in all-stop mode.
    pub(super) fn act(&mut self, observer: &mut dyn Observer) -> bool {
        // The actor's process may have been killed, or have called `exec`.
        if !self.floor.and_then(|actor| self.thread(actor)).is_some_and(|it| it.is_acting) {
            self.floor = None;
        }
        let threads = self.inferiors().flat_map(|inferior| inferior.threads.values());
        let actors = threads.filter(|thread| thread.is_acting);
        let resumed: Vec<_> = actors.filter_map(|it| Some((it.id, it.wish.clone()?))).collect();
        for (actor, motion) in resumed {
            if !self.policy.non_stop && !self.is_still() {
                self.halting = true;
                return true;
            }
            let has_floor = self.floor == Some(actor);
            let Some(inferior) = self.inferiors.get_mut(&actor.pid) else { continue };
            if !inferior.thread(actor.tid).is_ok_and(|thread| thread.is_still()) {
                continue;
            }
            let reason = observer.acts(inferior, actor.tid, &motion, has_floor);
            let Ok(thread) = inferior.thread(actor.tid) else { continue };
            let Some(reason) = reason else {
                thread.is_acting = false;
                self.floor.take_if(|_| has_floor);
                continue;
            };
            thread.hold();
            thread.reported = Some(reason.clone());
            self.reports.push_back(Stop { thread: actor, reason });
            if !self.policy.non_stop {
                self.halt();
                return true;
            }
        }
        false
    }

    /// Whether the client has anything to look at: it has every thread stopped, and not for show.
    pub(crate) fn is_at_rest(&mut self) -> bool {
        let mut threads = self.inferiors().flat_map(|inferior| inferior.threads.values());
        threads.all(|thread| thread.wish.is_none() && !thread.is_acting)
    }

    fn thread(&mut self, id: ThreadId) -> Option<&mut Thread> {
        self.inferior(id.pid).ok()?.thread(id.tid).ok()
    }
}

impl Inferior {
    /// Whether the client has told every thread to continue, and so is looking at none.
    pub(crate) fn runs_freely(&self) -> bool {
        self.threads.values().all(Thread::runs_freely)
    }

    pub(crate) fn thread_runs_freely(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(Thread::runs_freely)
    }

    /// Whether a thread's next report will be of a breakpoint.
    pub(crate) fn has_trapped(&self, tid: Tid) -> bool {
        self.events.iter().any(|it| it.tid == tid && matches!(it.reason, Reason::Breakpoint(_)))
    }

    /// A stop that the client did not expect would derail a step.
    fn can_act(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.runs_freely() && !thread.is_acting)
    }

    /// A thread that could act, and if possible one that is stopped already.
    fn actor(&self) -> Option<Tid> {
        let able = self.threads.values().filter(|thread| self.can_act(thread.id.tid));
        let awake = able.filter(|thread| thread.is_stopped() || !thread.is_still());
        awake.min_by_key(|thread| !thread.is_stopped()).map(|thread| thread.id.tid)
    }
}
