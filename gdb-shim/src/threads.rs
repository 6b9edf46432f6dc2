//! What gdb believes of each thread.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::time::{Duration, Instant};

use crate::sys::{self, Change, Registers, Status};
use crate::wire::{Freedom, Pid, Position, Tid, position_if_still};

/// Looking at every thread may take one part in so many of the time, after the first few looks.
const SURVEY_SHARE: u32 = 20;
const SURVEY_BURST: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Resumed by this ptrace request.
    Running(c_uint),
    /// At a trap for which gdb has not read a descriptor.
    Trapped,
    Stopped,
}

struct Thread {
    state: State,
    /// Whether gdb has sent it a SIGSTOP that has yet to arrive.
    is_stopping: bool,
    /// Whether the shim has.
    has_our_signal: bool,
}

#[derive(Default)]
pub(crate) struct Threads {
    threads: BTreeMap<Tid, Thread>,
    /// Those whose stops gdb has been given, and has neither resumed nor shown.
    unsettled: BTreeMap<Tid, Change>,
    /// When the looks at all threads so far will have been paid for.
    surveys_paid: Option<Instant>,
}

impl Threads {
    fn get(&mut self, tid: Tid) -> &mut Thread {
        self.threads.entry(tid).or_insert(Thread {
            state: State::Running(sys::CONT),
            is_stopping: false,
            has_our_signal: false,
        })
    }

    pub(crate) fn resumed(&mut self, tid: Tid, request: c_uint) {
        self.get(tid).state = State::Running(request);
        // gdb may leave a parent stopped, to follow its child.
        self.unsettled.retain(|&other, change| other != tid && *change != Change::Fork);
    }

    /// gdb is being given a stop.
    pub(crate) fn stopped(&mut self, tid: Tid, status: Status) {
        let thread = self.get(tid);
        thread.state = if status == Status::TRAP { State::Trapped } else { State::Stopped };
        if status.change() == Change::Signal(sys::SIGSTOP) && thread.is_stopping {
            thread.is_stopping = false;
        } else {
            self.unsettled.insert(tid, status.change());
        }
    }

    pub(crate) fn set_stopping(&mut self, tid: Tid) {
        self.get(tid).is_stopping = true;
    }

    /// Has a thread stop for a SIGSTOP before it runs on, unless one is on its way.
    pub(crate) fn interrupt(&mut self, pid: Pid, tid: Tid) {
        let thread = self.get(tid);
        thread.has_our_signal |= !thread.is_stopping && sys::stop(pid, tid);
    }

    /// gdb will believe that its SIGSTOP has arrived, so that one is now the shim's.
    pub(crate) fn owes_stop(&mut self, tid: Tid) {
        self.get(tid).has_our_signal = true;
    }

    /// A SIGSTOP has arrived, and any other that was pending has merged with it.
    pub(crate) fn has_stopped(&mut self, tid: Tid) {
        self.get(tid).has_our_signal = false;
    }

    /// Says whether a SIGSTOP of the shim's has yet to arrive.
    pub(crate) fn remove(&mut self, tid: Tid) -> bool {
        self.unsettled.remove(&tid);
        self.threads.remove(&tid).is_some_and(|thread| thread.has_our_signal)
    }

    pub(crate) fn is_handling_stop(&self) -> bool {
        !self.unsettled.is_empty()
    }

    pub(crate) fn is_stopping(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.is_stopping)
    }

    /// How gdb has resumed a thread, unless that is stopped or has never run.
    pub(crate) fn request(&self, tid: Tid) -> Option<c_uint> {
        match self.threads.get(&tid)?.state {
            State::Running(request) => Some(request),
            State::Trapped | State::Stopped => None,
        }
    }

    /// Whether gdb has told a thread to continue, and can do without its next stop for a while.
    pub(crate) fn runs_freely(&self, tid: Tid) -> bool {
        self.threads.get(&tid).is_some_and(Thread::runs_freely)
    }

    pub(crate) fn freedom(&self) -> Freedom {
        let is_awaited = |it: &Thread| matches!(it.state, State::Running(_)) && !it.runs_freely();
        if self.threads.values().all(Thread::runs_freely) {
            Freedom::Hide
        } else if self.is_handling_stop() || self.threads.values().any(is_awaited) {
            Freedom::None
        } else {
            Freedom::Announce
        }
    }

    /// The rendezvous at which a thread of `pid` has trapped or ended a step. Each counts once.
    pub(crate) fn take_rendezvous(
        &mut self,
        pid: Pid,
        is_rendezvous: impl Fn(u64) -> bool,
    ) -> Option<u64> {
        let mut trapped = self.threads.iter_mut().filter(|(_, it)| it.state == State::Trapped);
        trapped.find_map(|(&tid, thread)| {
            let pc = Registers::read(tid)?.position().pc;
            (is_rendezvous(pc) && sys::is_in_process(tid, pid))
                .then(|| thread.state = State::Stopped)?;
            Some(pc)
        })
    }

    /// Where the other threads of `pid` are. That is none of them if stops are coming too fast, as at a
    /// breakpoint with a condition.
    ///
    /// The kernel tells that of one that is asleep. One that is running is stopped, and its status
    /// goes to `collect`.
    pub(crate) fn survey(
        &mut self,
        pid: Pid,
        except: Tid,
        collect: &mut Vec<(Tid, Status)>,
    ) -> Vec<(Tid, Position)> {
        let start = Instant::now();
        let paid = self.surveys_paid.map_or(start, |paid| paid.max(start));
        if paid > start + SURVEY_BURST * SURVEY_SHARE {
            return Vec::new();
        }
        let (mut found, mut running) = (Vec::new(), Vec::new());
        for (&tid, thread) in self.threads.iter_mut().filter(|(tid, _)| **tid != except) {
            if let Some(position) = position_if_still(pid, tid) {
                found.push((tid, position));
            } else if thread.runs_freely() && sys::stop(pid, tid) {
                thread.has_our_signal = true;
                running.push(tid);
            }
        }
        for tid in running {
            collect.extend(sys::wait_briefly(tid).map(|status| (tid, status)));
            found.extend(Registers::read(tid).map(|registers| (tid, registers.position())));
        }
        self.surveys_paid = Some(paid + start.elapsed() * SURVEY_SHARE);
        found
    }

    /// The user is in control, so the next stop is worth a look at every thread.
    pub(crate) fn shown(&mut self) {
        self.surveys_paid = None;
        self.unsettled.clear();
    }
}

impl Thread {
    fn runs_freely(&self) -> bool {
        matches!(self.state, State::Running(sys::CONT | sys::SYSCALL)) && !self.is_stopping
    }
}
