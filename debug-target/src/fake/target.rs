//! The fake process as a [`Target`].

use std::io;
use std::ops::Range;

use jitscope_inspect::Memory;
use jitscope_inspect::process::Program;

use super::{Fake, Process, Thread};
use crate::arch::{self, Cpu};
use crate::breakpoint::{Actions, Breakpoint};
use crate::error::{Error, Result};
use crate::event::{Action, Event, Freeze, Motion, Reason, Stop};
use crate::ids::{Address, NO_PROCESS, Pid, ThreadId, Threads, Tid};
use crate::target::{Instrumented, Target};

const STACK_POINTER: u64 = 0x7000_0000;

fn id(tid: Tid) -> ThreadId {
    ThreadId { pid: NO_PROCESS, tid }
}

impl Thread {
    fn may_run(&self, freeze: Freeze) -> bool {
        match &self.motion {
            None => false,
            Some(Motion::Continue) => freeze == Freeze::None,
            Some(Motion::Step(_)) => freeze != Freeze::All,
        }
    }

    fn runs_freely(&self) -> bool {
        self.motion == Some(Motion::Continue) && !self.is_pausing
    }
}

impl Fake {
    fn all_threads(&self, which: Threads, holds: fn(&Thread) -> bool) -> bool {
        let process = self.process.borrow();
        process.threads.iter().all(|(&tid, thread)| !which.contains(id(tid)) || holds(thread))
    }
}

impl Target for Fake {
    fn cpu(&self, _: Threads) -> &'static Cpu {
        arch::host()
    }

    fn processes(&self) -> Vec<Pid> {
        vec![NO_PROCESS]
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.process.borrow().threads.keys().copied().map(id).collect()
    }

    fn stop_reason(&self, thread: ThreadId) -> Option<Reason> {
        let process = self.process.borrow();
        let thread = process.threads.get(&thread.tid).filter(|thread| thread.motion.is_none())?;
        Some(thread.reported.clone().unwrap_or(Reason::Paused))
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        let process = self.process.borrow();
        let state = process.threads.get(&thread.tid).ok_or(Error::NoThread)?;
        if state.is_running {
            return Err(Error::Running(thread.tid));
        }
        let value = |number| if number == arch::host().pc { state.pc.0 } else { STACK_POINTER };
        Ok(numbers.map(|number| value(number).to_le_bytes().into()).collect())
    }

    fn set_registers(&mut self, _: ThreadId, _: &[(usize, &[u8])]) -> Result<()> {
        Err(Error::Unsupported)
    }

    fn read(&mut self, _: ThreadId, address: Address, into: &mut [u8]) -> usize {
        self.program.read(address, into).map_or(0, |()| into.len())
    }

    fn write(&mut self, _: ThreadId, address: Address, bytes: &[u8]) -> Result<()> {
        self.program.write(address, bytes);
        Ok(())
    }

    fn insert(&mut self, _: Pid, breakpoint: Breakpoint, _: Actions) -> Result<()> {
        let Breakpoint::Software(address) = breakpoint else { return Err(Error::Unsupported) };
        self.process.borrow_mut().breakpoints.insert(address);
        Ok(())
    }

    fn remove(&mut self, _: Pid, breakpoint: Breakpoint) -> Result<()> {
        let Breakpoint::Software(address) = breakpoint else { return Err(Error::Unsupported) };
        self.process.borrow_mut().breakpoints.remove(&address);
        Ok(())
    }

    fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> Result<Vec<Pid>> {
        let mut resumed = None;
        for (&tid, thread) in &mut self.process.borrow_mut().threads {
            match action(id(tid)) {
                Some(Action::Run(motion, _)) if thread.motion.is_none() => {
                    (thread.motion, thread.reported) = (Some(motion), None);
                    resumed = Some(NO_PROCESS);
                }
                Some(Action::Pause) => thread.is_pausing = thread.motion.is_some(),
                _ => {}
            }
        }
        Ok(resumed.into_iter().collect())
    }

    fn hold(&mut self, which: Threads) {
        for (&tid, thread) in &mut self.process.borrow_mut().threads {
            if which.contains(id(tid)) {
                (thread.motion, thread.is_pausing, thread.passes) = (None, false, false);
            }
        }
    }

    fn next_event(&mut self, freeze: Freeze) -> Option<Event> {
        let Process { threads, breakpoints, internal, has_started, found } =
            &mut *self.process.borrow_mut();
        if !std::mem::replace(has_started, true) {
            return Some(Event::Started(NO_PROCESS));
        }
        *found = None;
        for (&tid, thread) in threads.iter_mut().filter(|(_, thread)| !thread.is_running) {
            if thread.may_run(freeze) && thread.event.is_some() {
                let has_breakpoint = breakpoints.contains(&thread.pc);
                let has_trapped = thread.event != Some(Reason::Step);
                if (has_trapped || has_breakpoint)
                    && internal.contains(&thread.pc)
                    && !std::mem::replace(&mut thread.is_seen, true)
                {
                    return Some(Event::Hit(id(tid), thread.pc));
                } else if has_breakpoint || !has_trapped {
                    *found = Some(tid);
                    return Some(Event::Stop);
                }
                (thread.event, thread.passes) = (None, true);
            }
            if thread.is_pausing && freeze != Freeze::All {
                *found = Some(tid);
                return Some(Event::Stop);
            }
        }
        None
    }

    fn take_stop(&mut self) -> Option<Stop> {
        let stop = self.peek_stop()?;
        self.hold(stop.thread.into());
        let mut process = self.process.borrow_mut();
        let thread = process.threads.get_mut(&stop.thread.tid)?;
        thread.event.take_if(|event| *event == stop.reason);
        thread.reported = Some(stop.reason.clone());
        Some(stop)
    }

    fn detach(&mut self, _: Pid) -> Result<()> {
        Err(Error::Unsupported)
    }

    fn drive(&mut self, freeze: Freeze) {
        for thread in self.process.borrow_mut().threads.values_mut() {
            thread.is_running =
                thread.may_run(freeze) && !thread.is_pausing && thread.event.is_none();
        }
    }

    fn is_still(&self, which: Threads) -> bool {
        self.all_threads(which, |thread| !thread.is_running)
    }

    fn instrumented(&mut self) -> Option<&mut dyn Instrumented> {
        Some(self)
    }
}

impl Instrumented for Fake {
    fn program(&self, _: Pid) -> io::Result<Box<dyn Program>> {
        Ok(Box::new(self.program.clone()))
    }

    fn insert_internal(&mut self, _: Pid, address: Address) -> Result<()> {
        self.process.borrow_mut().internal.insert(address);
        Ok(())
    }

    fn remove_internal(&mut self, _: Pid, address: Address) {
        self.process.borrow_mut().internal.remove(&address);
    }

    fn has_breakpoint(&self, _: Pid, range: Range<Address>) -> bool {
        self.process.borrow().breakpoints.range(range).next().is_some()
    }

    fn runs_freely(&self, which: Threads) -> bool {
        self.all_threads(which, Thread::runs_freely)
    }

    fn spare_thread(&self, _: Pid) -> Option<Tid> {
        let process = self.process.borrow();
        let free = process.threads.iter().filter(|(_, thread)| thread.runs_freely());
        free.min_by_key(|(_, thread)| thread.is_running).map(|(&tid, _)| tid)
    }

    fn peek_stop(&self) -> Option<Stop> {
        let process = self.process.borrow();
        let tid = process.found?;
        let thread = process.threads.get(&tid)?;
        // A pause goes first, and the thread's own event is kept for later.
        let reason = if thread.is_pausing { Reason::Paused } else { thread.event.clone()? };
        Some(Stop { thread: id(tid), reason })
    }

    fn pass_stop(&mut self) {
        let Process { threads, found, .. } = &mut *self.process.borrow_mut();
        if let Some(thread) = found.take().and_then(|tid| threads.get_mut(&tid)) {
            (thread.event, thread.passes) = (None, true);
        }
    }
}
