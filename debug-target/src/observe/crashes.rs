//! Telling a crash from a signal that an engine deals with.
//!
//! A signal with no handler is fatal. An engine's handler that gives up raises one, or exits. Either way
//! the backtrace starts where the first fault was, and not in the handler.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::rc::Rc;

use jitscope_inspect::process::Process;
use jitscope_inspect::stacks::{CRASHES, Code, Fault, Stacks, Thread};

use super::family::Observer;
use super::thread;
use crate::ids::{Pid, Tid};
use crate::procfs::Status;
use crate::signal::{Exit, Signal, SignalSet};
use crate::sys::ptrace;

/// A handler may fault in turn, and then abort. The JVM's does so dozens of times, in a few places.
const MOST_PLACES: usize = 32;

/// Calls `F` for each process that crashes.
pub struct Crashes<F> {
    report: F,
    /// For each thread, the latest fault at each place that has had a handler, oldest first.
    handled: HashMap<Tid, VecDeque<Fault>>,
    reported: HashSet<Pid>,
}

impl<F: FnMut(Stacks)> Crashes<F> {
    pub fn new(report: F) -> Self {
        Self { report, handled: HashMap::new(), reported: HashSet::new() }
    }

    /// Says whether a handler is about to run.
    fn take_fault(&mut self, tid: Tid, signal: Signal) -> io::Result<bool> {
        let info = ptrace::signal_info(tid)?.0;
        let info = std::array::from_fn(|index| u64::from_ne_bytes(info.as_chunks().0[index]));
        let (fault, status) =
            (Fault { info, registers: thread::registers(tid)? }, Status::read(tid)?);
        let is_in = |set| SignalSet(status.signals(set)).contains(signal);
        if is_in("SigCgt") {
            let faults = self.handled.entry(tid).or_default();
            faults.retain(|earlier| earlier.registers.pc() != fault.registers.pc());
            faults.drain(..faults.len().saturating_sub(MOST_PLACES));
            faults.push_back(fault);
        } else if !is_in("SigIgn") {
            self.report(tid, Some(fault))?;
        }
        Ok(is_in("SigCgt"))
    }

    /// With no `fatal` signal, the thread has crashed only if it is still in a handler.
    fn report(&mut self, tid: Tid, fatal: Option<Fault>) -> io::Result<()> {
        let pid = Status::read(tid)?.process().ok_or(io::ErrorKind::NotFound)?;
        if self.reported.contains(&pid) {
            return Ok(());
        }
        let process = Process::open(pid)?;
        let mut code = Code::of(&process, &Rc::default());
        code.look(&process);
        let registers = Some(thread::registers(tid)?);
        let mut thread = Thread { id: tid, name: thread::name(tid), registers, stack: None };

        // A signal that a handler has raised may wait until the handler returns.
        let here = fatal.and_then(|fault| fault.registers.pc());
        let backtrace = thread.backtrace(&code, &process);
        let mut places = backtrace.interrupted().rev().chain(here);
        let handled = self.handled.remove(&tid).unwrap_or_default();
        let first = places.find_map(|pc| handled.iter().rfind(|it| it.registers.pc() == Some(pc)));
        let Some(fault) = first.copied().or(fatal) else { return Ok(()) };

        thread.registers = Some(fault.registers);
        let name = thread::name(pid.leader()).unwrap_or_default();
        let mut stacks = Stacks::new(pid, name, &process, &code, &[thread]);
        stacks.blame(&fault, Some(&process));
        self.reported.insert(pid);
        (self.report)(stacks);
        Ok(())
    }
}

/// A request fails if the thread has been killed meanwhile, or runs a 32-bit program.
impl<F: FnMut(Stacks)> Observer for Crashes<F> {
    fn signalled(&mut self, tid: Tid, signal: Signal) -> bool {
        CRASHES.contains(&signal.0) && self.take_fault(tid, signal).unwrap_or(false)
    }

    fn exiting(&mut self, tid: Tid, exit: Exit) {
        if exit != Exit::Code(0) && self.handled.contains_key(&tid) {
            let _ = self.report(tid, None);
        }
    }

    fn forget(&mut self, tid: Tid) {
        self.handled.remove(&tid);
        self.reported.remove(&Pid(tid.0));
    }
}
