//! Which stops gdb gets, and when.
//!
//! The server may hide a rendezvous only while gdb has every thread running freely. It is asked about
//! each stop that gdb could show, and has the held code announced first. So whenever the user can
//! look at a thread, gdb is up to date.

use std::collections::VecDeque;
use std::ffi::{c_int, c_uint};
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::announcement::{Announcement, abandon};
use crate::arch;
use crate::calls::Calls;
use crate::link::{Call, Link};
use crate::memory::Memory;
use crate::spin::spin;
use crate::step_over::step_over;
use crate::synthetic::Source;
use crate::sys::{self, Change, Registers, SignalInfo, Status};
use crate::threads::Threads;
use crate::wire::{Freedom, Pid, Position, Request, Stop, Tid, Verdict};

/// How often a server with nothing to announce hears of a stop that keeps coming. It looks for perf
/// files then.
const IDLE_INTERVAL: Duration = Duration::from_millis(10);
/// How long gdb may be kept from its event loop by an engine that registers code in a burst.
const LONGEST_BURST: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    New,
    /// The server has had something done first.
    Asked,
    /// It was stopped for a look at its stack, and stays so until gdb has dealt with the stop at hand.
    Surveyed,
    /// gdb has been told that it is a stop that gdb asked for. It is new again once gdb resumes the thread.
    Masked,
    /// It is for gdb as it is.
    Ready,
}

#[derive(Clone, Copy)]
struct Event {
    tid: Tid,
    status: Status,
    stage: Stage,
}

enum Outcome {
    Report(Status),
    Hidden,
    Waiting,
}

pub(crate) struct Tracer {
    pub(crate) link: Link,
    pub(crate) memory: Memory,
    threads: Threads,
    calls: Calls,
    /// What has been collected or made up, and gdb has yet to be given.
    queue: VecDeque<Event>,
    announcement: Option<Announcement>,
    /// The stops that an idle server has heard of lately, each with its breakpoint.
    recent: Vec<(Status, u64, Instant)>,
}

impl Tracer {
    pub(crate) fn new(link: Link, synthetic: Range<u64>) -> Self {
        Self {
            link,
            threads: Threads::default(),
            calls: Calls::default(),
            queue: VecDeque::new(),
            announcement: None,
            memory: Memory::new(synthetic),
            recent: Vec::new(),
        }
    }

    /// `waitpid`.
    pub(crate) fn wait(&mut self, which: Tid, flags: c_int) -> Result<(Tid, Status), Tid> {
        // gdb waits for one thread, or without its event loop, only when it cannot be put off.
        let can_defer = which == -1 && flags & sys::WNOHANG != 0;
        let (mut is_waiting, mut burst) = (false, None::<Instant>);
        loop {
            let is_deferring = can_defer && (is_waiting || self.announcement.is_some());
            let is_due = |event: &Event| {
                let can_wait = event.stage != Stage::Ready && self.threads.runs_freely(event.tid);
                let is_kept =
                    event.stage == Stage::Surveyed && can_defer && self.threads.is_handling_stop();
                [-1, event.tid].contains(&which)
                    && event.stage != Stage::Masked
                    && !(can_wait && (is_deferring || is_kept))
            };
            let Some(event) =
                self.queue.iter().position(is_due).and_then(|at| self.queue.remove(at))
            else {
                let is_burst = burst.is_some_and(|start| start.elapsed() < LONGEST_BURST);
                let poll = || Some(sys::wait(which, flags)).filter(|found| *found != Err(0));
                let (tid, status) = if is_burst { spin(poll) } else { poll() }.unwrap_or(Err(0))?;
                self.collect(tid, status);
                continue;
            };
            match self.judge(event, can_defer && !is_deferring) {
                Outcome::Report(status) => {
                    self.reporting(event.tid, status);
                    return Ok((event.tid, status));
                }
                Outcome::Hidden => _ = burst.get_or_insert_with(Instant::now),
                Outcome::Waiting => is_waiting = true,
            }
        }
    }

    fn collect(&mut self, tid: Tid, status: Status) {
        // A thread that had stopped can only have been killed.
        self.queue.retain(|event| event.tid != tid);
        if self.hides_at_once(tid, status) {
            return;
        }
        self.announcement.take_if(|it| it.tid == tid && !(it.is_there && status == Status::TRAP));
        let is_known = self.threads.request(tid).is_some();
        let stage =
            if is_known && status.change() != Change::Ended { Stage::New } else { Stage::Ready };
        if status.change() == Change::Signal(sys::SIGSTOP) && is_known {
            self.threads.has_stopped(tid);
        }
        self.queue.push_back(Event { tid, status, stage });
    }

    /// Deals with a stop that gdb has not asked for, or that will come again. Says whether it was one.
    fn hides_at_once(&mut self, tid: Tid, status: Status) -> bool {
        let has_code = |code| {
            status == Status::TRAP && SignalInfo::read(tid).is_some_and(|it| it.code() == code)
        };
        let is_at_guard = self.memory.unwritten.release(tid) && has_code(sys::TRAP_HWBKPT);
        let is_at_call = status == Status::CALL && self.threads.request(tid) == Some(sys::CONT);
        if is_at_guard || is_at_call {
            self.look_for_code(tid);
            self.pass(tid, 0);
            return true;
        }
        if status.has_dumped_core() {
            self.link.ask(&Request::Dumped(tid));
        }
        // gdb asks for events only once its program has started. Until then an exec raises a signal.
        let is_launch =
            status == Status::TRAP && self.link.process_of(tid).is_none() && has_code(sys::SI_USER);
        (is_launch || status.change() == Change::Exec) && self.repeats_exec(tid, is_launch)
    }

    fn look_for_code(&mut self, tid: Tid) -> Option<()> {
        let pid = self.link.process_of(tid)?;
        if self.memory.unwritten.check(pid, tid) {
            self.threads.interrupt(pid, tid);
        }
        let registers = self.link.reply.wants_calls.then(|| Registers::read(tid))??;
        let stops = self.calls.count(registers.call_number())?;
        self.link.ask(&Request::Called { pid, tid, stops });
        Some(())
    }

    /// Whether the server has had a process execute its program again, with an engine's switches.
    fn repeats_exec(&mut self, pid: Pid, is_launch: bool) -> bool {
        let executed = Registers::read(pid).map(|it| Request::Executed {
            pid,
            position: it.position(),
            is_launch,
        });
        let repeats = executed.is_some_and(|request| self.link.ask(&request) == Verdict::Resume);
        if repeats {
            if let Some(former) = sys::event_message(pid).filter(|&it| !is_launch && it != pid) {
                self.threads.remove(former);
            }
            sys::request(sys::CONT, pid, 0, 0);
        }
        repeats
    }

    fn judge(&mut self, event: Event, can_defer: bool) -> Outcome {
        let Event { tid, status, stage } = event;
        if stage == Stage::Ready {
            return Outcome::Report(status);
        }
        if self.would_cut_announcement(event) {
            self.queue.push_back(Event { stage: Stage::Masked, ..event });
            self.threads.owes_stop(tid);
            return Outcome::Report(Status::STOP);
        }
        let is_ours = self.is_our_stop(tid, status);
        let is_shown = match status.change() {
            Change::Signal(sys::SIGSTOP) => {
                !self.threads.is_stopping(tid) && stage != Stage::Surveyed
            }
            Change::Clone | Change::Exec | Change::Ended => false,
            Change::Signal(_) | Change::Fork | Change::Other => true,
        };
        // A stop that gdb did not expect would derail a step.
        let is_stepping = self.threads.request(tid) == Some(sys::SINGLESTEP);
        let verdict = if is_shown && !is_stepping { self.ask(event, can_defer) } else { None };
        match verdict.unwrap_or_default() {
            Verdict::Report if is_ours => self.pass(tid, 0),
            Verdict::Resume => self.pass(tid, status.signal()),
            // It has been killed while its stop waited, as by another thread's exec, and its end will follow.
            Verdict::Report if self.link.reply.has_code && sys::event_message(tid).is_none() => {
                Outcome::Hidden
            }
            Verdict::Report => Outcome::Report(status),
            Verdict::Skip { pc, sp } => {
                Registers::read(tid).inspect(|registers| registers.at(pc, sp).write(tid));
                self.pass(tid, 0)
            }
            Verdict::StepOver { original } => match step_over(tid, original) {
                // After a signal the thread comes to the breakpoint again, with no change to its list.
                Some(other) if other != Status::TRAP => {
                    self.collect(tid, other);
                    Outcome::Hidden
                }
                _ => self.pass(tid, 0),
            },
            Verdict::Announce(rendezvous) if self.announcement.is_none() => {
                self.announcement = Announcement::begin(tid, status, rendezvous);
                Outcome::Report(if self.announcement.is_some() { Status::TRAP } else { status })
            }
            Verdict::Announce(_) => Outcome::Report(status),
            Verdict::Wait => {
                self.queue.push_front(event);
                (self.link.script)(Call::AddLibrary, 0);
                Outcome::Waiting
            }
        }
    }

    /// gdb may stop every thread to step one off a rendezvous. If it found another at a stop of its own,
    /// it could show that first, with entries unread and the first thread not where it really is.
    fn would_cut_announcement(&self, Event { tid, status, .. }: Event) -> bool {
        self.announcement.as_ref().is_some_and(|it| it.tid != tid)
            && self.threads.is_stopping(tid)
            && self.threads.request(tid) != Some(sys::SINGLESTEP)
            && matches!(status.change(), Change::Signal(signal) if signal != sys::SIGSTOP)
    }

    /// Whether a thread has stopped for a SIGSTOP that the shim or the server sent, and that gdb is not
    /// waiting for. If gdb took one of those for its own, that one is left over in its place.
    fn is_our_stop(&self, tid: Tid, status: Status) -> bool {
        let senders = [self.link.server, std::process::id().cast_signed()];
        status.change() == Change::Signal(sys::SIGSTOP)
            && !self.threads.is_stopping(tid)
            && SignalInfo::read(tid)
                .and_then(|it| it.sender())
                .is_some_and(|it| senders.contains(&it))
    }

    /// `None` if the server has no interest.
    fn ask(&mut self, Event { tid, status, stage }: Event, can_defer: bool) -> Option<Verdict> {
        let mut position = Registers::read(tid)?.position();
        let info = SignalInfo::read(tid);
        let is_breakpoint = status == Status::TRAP && info?.code() == arch::BREAKPOINT_CODE;
        let place = if is_breakpoint { position.pc.wrapping_sub(arch::PAST_BREAKPOINT) } else { 0 };
        position.pc = if is_breakpoint { place } else { position.pc };
        let is_rendezvous = self.link.is_rendezvous(place);
        self.recent.retain(|(.., time)| time.elapsed() < IDLE_INTERVAL);
        let is_idle = |link: &Link| {
            !link.reply.wants_every_stop && link.reply.verdict == Verdict::Report && !is_rendezvous
        };
        if is_idle(&self.link) && self.recent.iter().any(|it| (it.0, it.1) == (status, place)) {
            return None;
        }

        let pid = self.link.process_of(tid)?;
        let freedom = if can_defer { self.threads.freedom() } else { Freedom::None };
        if is_rendezvous {
            (self.link.script)(Call::CheckBreakpoints, 0);
        }
        let is_surveyed = self.link.reply.wants_stacks
            && stage == Stage::New
            && !is_rendezvous
            && freedom > Freedom::None;
        let others = if is_surveyed { self.survey(pid, tid) } else { Vec::new() };
        let is_repeat = stage == Stage::Asked;
        let has_lost_breakpoint = !is_repeat
            && self.memory.unwritten.check(pid, tid)
            && self.memory.unwritten.take_loss(pid);
        let stop = Stop {
            pid,
            tid,
            position,
            is_breakpoint,
            signal: status.signal(),
            fault_address: info.map_or(0, |it| it.address()),
            has_lost_breakpoint,
            freedom,
            is_repeat,
            others,
        };
        let verdict = self.link.ask(&Request::Stopped(stop));
        self.recent.extend(is_idle(&self.link).then(|| (status, place, Instant::now())));
        Some(verdict)
    }

    fn survey(&mut self, pid: Pid, except: Tid) -> Vec<(Tid, Position)> {
        let mut stopped = Vec::new();
        let positions = self.threads.survey(pid, except, &mut stopped);
        for (tid, status) in stopped {
            self.collect(tid, status);
            if self.is_our_stop(tid, status)
                && let Some(event) = self.queue.back_mut()
            {
                event.stage = Stage::Surveyed;
            }
        }
        positions
    }

    /// Has a thread go on as gdb last told it to.
    fn pass(&mut self, tid: Tid, signal: c_int) -> Outcome {
        let request = self.prepare(tid, self.threads.request(tid).unwrap_or(sys::CONT));
        sys::request(request, tid, 0, signal as usize);
        Outcome::Hidden
    }

    /// A thread is about to run. Returns the request that is to reach the kernel in place of gdb's.
    pub(crate) fn prepare(&mut self, tid: Tid, request: c_uint) -> c_uint {
        let Memory { unwritten, watched, .. } = &mut self.memory;
        if request == sys::CONT
            && unwritten.exist()
            && !watched.uses_registers()
            && let Some(pid) = self.link.process_of(tid)
        {
            unwritten.guard(pid, tid);
        }
        let wants_calls = unwritten.exist() || self.link.reply.wants_calls;
        // One that is being launched would report a call as an ordinary trap.
        if request == sys::CONT && wants_calls && self.link.process_of(tid).is_some() {
            sys::SYSCALL
        } else {
            request
        }
    }

    /// gdb is being given a status.
    fn reporting(&mut self, tid: Tid, status: Status) {
        self.memory.synthetic.invalidate();
        let is_new = self.threads.request(tid).is_none() && !self.threads.is_stopping(tid);
        match status.change() {
            Change::Ended => return self.forget(tid),
            // gdb resumes both threads without a look.
            Change::Clone => return,
            Change::Signal(sys::SIGSTOP) if is_new => return,
            Change::Exec => {
                // The thread has taken its leader's id.
                self.threads.remove(sys::event_message(tid).unwrap_or(tid));
                self.memory.forget(tid);
                if self.link.process_of(tid).is_some() {
                    self.link.ask(&Request::Started(tid));
                }
            }
            Change::Fork => {
                if let (Some(parent), Some(child)) =
                    (self.link.process_of(tid), sys::event_message(tid))
                {
                    self.link.forked(parent, child);
                }
            }
            Change::Signal(_) | Change::Other => {}
        }
        self.threads.stopped(tid, status);
    }

    pub(crate) fn forget(&mut self, tid: Tid) {
        self.threads.remove(tid);
        self.memory.forget(tid);
        self.link.forget(tid);
    }

    /// gdb is resuming a thread. Says whether that is to reach the kernel.
    pub(crate) fn resume(&mut self, tid: Tid, request: c_uint) -> bool {
        self.memory.resumed(tid);
        // gdb steps a child once before it detaches from it.
        if request != sys::SINGLESTEP || self.link.process_of(tid).is_some() {
            self.link.introduce_children();
        }
        self.threads.resumed(tid, request);
        self.wake_if_due();
        if let Some(event) =
            self.queue.iter_mut().find(|it| it.tid == tid && it.stage == Stage::Masked)
        {
            event.stage = Stage::New;
            return false;
        }
        let Some(mut announcement) = self.announcement.take_if(|it| it.tid == tid) else {
            return true;
        };
        let is_step = request == sys::SINGLESTEP;
        if is_step && !std::mem::replace(&mut announcement.has_stepped, true) {
            let is_real = announcement.is_there;
            if !is_real {
                // No breakpoint lies there, whatever gdb adds for a displaced step.
                announcement.seem_to_step(self.memory.synthetic.range.start + 0x100);
                self.enqueue(Event { tid, status: Status::TRAP, stage: Stage::Ready });
            }
            self.announcement = Some(announcement);
            return is_real;
        }
        if is_step && announcement.is_there {
            // The user has taken over, and the thread really is where it seems to be.
            return true;
        }
        announcement.restore();
        self.enqueue(Event { tid, status: announcement.status, stage: Stage::Asked });
        false
    }

    fn enqueue(&mut self, event: Event) {
        self.queue.push_front(event);
        sys::wake_debugger();
    }

    /// gdb is detaching from a thread. Returns a signal that it has not heard of.
    pub(crate) fn detach(&mut self, tid: Tid) -> Option<c_int> {
        let announcement = self.announcement.take_if(|it| it.tid == tid).filter(|it| !it.is_there);
        let masked = self.queue.iter().position(|it| it.tid == tid && it.stage == Stage::Masked);
        let masked = masked.and_then(|at| self.queue.remove(at)).map(|event| event.status);
        let unheard = announcement.inspect(Announcement::restore).map(|it| it.status).or(masked);
        if let (true, Some(pid)) = (self.threads.remove(tid), self.link.process_of(tid)) {
            sys::cancel_stops(pid, tid);
        }
        self.forget(tid);
        abandon(tid, unheard?)
    }

    fn wake_if_due(&self) {
        if !self.queue.is_empty() {
            sys::wake_debugger();
        }
    }

    /// gdb wants to send a thread SIGSTOP, and will wait for its next status. Says whether it has to.
    pub(crate) fn stopping(&mut self, tid: Tid) -> bool {
        let has_stopped =
            self.queue.iter().any(|it| it.tid == tid && self.is_our_stop(tid, it.status));
        self.threads.set_stopping(tid);
        self.wake_if_due();
        !has_stopped
    }

    pub(crate) fn announcement(&self) -> Option<&Announcement> {
        self.announcement.as_ref()
    }

    /// Answers a read that is not for the kernel, and returns how many bytes that was.
    pub(crate) fn read(&mut self, source: Source, address: u64, into: &mut [u8]) -> Option<usize> {
        self.memory.read(&mut self.link, &mut self.threads, source, address, into)
    }

    /// The kernel has answered a read.
    pub(crate) fn has_read(&mut self, address: u64, bytes: &mut [u8]) {
        match self.announcement {
            Some(_) => self.memory.watched.recall(address, bytes),
            None => self.memory.watched.remember(address, bytes),
        }
    }

    /// gdb has shown the user a stop, or the script has done what a stop was waiting for.
    pub(crate) fn wake(&mut self) {
        self.threads.shown();
        self.wake_if_due();
    }

    /// The user has given a command with this thread selected. It may change what the server wants.
    pub(crate) fn selected(&mut self, tid: Tid) {
        self.recent.clear();
        if let (Some(pid), Some(registers)) = (self.link.process_of(tid), Registers::read(tid)) {
            self.link.ask(&Request::Selected { pid, tid, position: registers.position() });
        }
    }
}
