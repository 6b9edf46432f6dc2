//! A target with no process behind it, for tests.
//!
//! The test plays the program. It picks a thread that [can run](Fake::can_run) and has that
//! [execute](Fake::execute) one instruction, so it decides how the threads interleave.

mod program;
mod target;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use self::program::FakeProgram;
use crate::event::{Motion, Reason};
use crate::ids::{Address, NO_PROCESS, ThreadId, Tid};

/// Clones are the same process.
#[derive(Clone)]
pub struct Fake {
    program: FakeProgram,
    process: Rc<RefCell<Process>>,
}

#[derive(Default)]
struct Process {
    threads: BTreeMap<Tid, Thread>,
    breakpoints: BTreeSet<Address>,
    internal: BTreeSet<Address>,
    has_started: bool,
    /// The thread whose stop is ready to be taken.
    found: Option<Tid>,
}

#[derive(Default)]
struct Thread {
    pc: Address,
    /// `None` while it is held.
    motion: Option<Motion>,
    is_running: bool,
    is_pausing: bool,
    event: Option<Reason>,
    reported: Option<Reason>,
    /// Whether its arrival at an internal breakpoint has been given out.
    is_seen: bool,
    /// Whether its next instruction is executed whatever breakpoint is there.
    passes: bool,
}

impl Fake {
    pub fn new(program: FakeProgram) -> Self {
        Self { program, process: Rc::default() }
    }

    /// A new thread runs if it is not the first.
    pub fn add_thread(&self, pc: Address) -> ThreadId {
        let threads = &mut self.process.borrow_mut().threads;
        let tid = Tid(threads.keys().next_back().map_or(1, |last| last.0 + 1));
        let motion = (!threads.is_empty()).then_some(Motion::Continue);
        threads.insert(tid, Thread { pc, motion, ..Thread::default() });
        ThreadId { pid: NO_PROCESS, tid }
    }

    pub fn end_thread(&self, thread: ThreadId) {
        self.process.borrow_mut().threads.remove(&thread.tid);
    }

    pub fn can_run(&self, thread: ThreadId) -> bool {
        self.process.borrow().threads.get(&thread.tid).is_some_and(|thread| thread.is_running)
    }

    /// Has a thread execute the instruction that it is at, which leads to `next`. Says whether it
    /// did, or trapped at a breakpoint instead.
    pub fn execute(&self, thread: ThreadId, next: Address) -> bool {
        let Process { threads, breakpoints, internal, .. } = &mut *self.process.borrow_mut();
        let Some(thread) = threads.get_mut(&thread.tid) else { return false };
        let is_stepping = matches!(thread.motion, Some(Motion::Step(_)));
        // As gdb does, a step passes the client's breakpoint by executing a copy of the instruction.
        let passes =
            std::mem::take(&mut thread.passes) || is_stepping && breakpoints.contains(&thread.pc);
        let traps = !passes && (breakpoints.contains(&thread.pc) || internal.contains(&thread.pc));
        if traps {
            thread.event = Some(Reason::Breakpoint(thread.pc));
        } else {
            (thread.pc, thread.is_seen) = (next, false);
            thread.event = is_stepping.then_some(Reason::Step);
        }
        thread.is_running = thread.event.is_none();
        !traps
    }
}
