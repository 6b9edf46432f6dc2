//! What live processes offer beyond [`Target`](crate::Target).

use std::fs::File;
use std::io;
use std::ops::Range;

use jitscope_engines::Launches;
use jitscope_inspect::process::{Process, Program};

use super::thread::Thread;
use super::{FoundStop, Linux};
use crate::error::Result;
use crate::event::{Reason, Stop, Syscalls, ThreadOptions};
use crate::ids::{Address, Pid, ThreadId, Threads, Tid};
use crate::signal::SignalInfo;
use crate::sys::ptrace;
use crate::target::{Instrumented, System};

impl System for Linux {
    fn catch_syscalls(&mut self, pid: Pid, syscalls: Syscalls) -> Result<()> {
        self.inferior_mut(pid)?.caught_syscalls = syscalls;
        Ok(())
    }

    fn set_thread_options(&mut self, options: &[(Threads, ThreadOptions)]) {
        for thread in self.live_threads_mut() {
            let last = options.iter().rfind(|(which, _)| which.contains(thread.id));
            thread.options = last.map_or(thread.options, |&(_, options)| options);
        }
    }

    fn auxiliary_vector(&self, pid: Pid) -> Result<Vec<u8>> {
        self.inferior(pid)?.auxiliary_vector()
    }

    fn debug_pointer(&self, pid: Pid) -> Result<Address> {
        self.inferior(pid)?.debug_pointer()
    }

    fn save_core(&mut self, thread: ThreadId, file: &File) -> Result<()> {
        self.inferior_mut(thread.pid)?.dump(thread.tid, file)
    }

    fn thread_handle(&mut self, thread: ThreadId) -> Option<Address> {
        self.inferior_mut(thread.pid).ok()?.thread_handle(thread.tid)
    }

    fn thread_storage(&mut self, thread: ThreadId, link_map: Address) -> Result<Address> {
        self.inferior_mut(thread.pid)?.thread_storage(thread.tid, link_map)
    }

    fn signal_info(&mut self, thread: ThreadId) -> Result<SignalInfo> {
        self.inferior_mut(thread.pid)?.thread(thread.tid)?;
        Ok(ptrace::signal_info(thread.tid)?)
    }

    fn set_signal_info(&mut self, thread: ThreadId, info: &SignalInfo) -> Result<()> {
        self.inferior_mut(thread.pid)?.thread(thread.tid)?;
        Ok(ptrace::set_signal_info(thread.tid, info)?)
    }

    fn map(&mut self, pid: Pid, size: u64, protection: i32) -> Result<Address> {
        self.inferior_mut(pid)?.map(size, protection)
    }

    fn unmap(&mut self, pid: Pid, address: Address, size: u64) -> Result<()> {
        self.inferior_mut(pid)?.unmap(address, size)
    }
}

impl Instrumented for Linux {
    fn program(&self, pid: Pid) -> io::Result<Box<dyn Program>> {
        Ok(Box::new(Process::open(pid)?))
    }

    fn insert_internal(&mut self, pid: Pid, address: Address) -> Result<()> {
        self.inferior(pid)?.space.borrow_mut().insert(address)?.is_internal = true;
        Ok(())
    }

    fn remove_internal(&mut self, pid: Pid, address: Address) {
        if let Ok(inferior) = self.inferior(pid) {
            inferior.space.borrow_mut().release(address, |site| site.is_internal = false);
        }
    }

    fn has_breakpoint(&self, pid: Pid, range: Range<Address>) -> bool {
        self.inferior(pid).is_ok_and(|inferior| inferior.has_breakpoint_in(range))
    }

    fn runs_freely(&self, which: Threads) -> bool {
        self.all_threads(which, Thread::runs_freely)
    }

    fn spare_thread(&self, pid: Pid) -> Option<Tid> {
        let free = self.inferior(pid).ok()?.threads.values().filter(|thread| thread.runs_freely());
        let awake = free.filter(|thread| thread.is_stopped() || !thread.is_still());
        awake.min_by_key(|thread| !thread.is_stopped()).map(|thread| thread.id.tid)
    }

    fn peek_stop(&self) -> Option<Stop> {
        Some(match self.found? {
            FoundStop::Queued(pid, index) => {
                let event = self.inferiors.get(&pid)?.events.get(index)?;
                Stop { thread: ThreadId { pid, tid: event.tid }, reason: event.reason.clone() }
            }
            FoundStop::NoneRunning(thread) => Stop { thread, reason: Reason::NoneRunning },
        })
    }

    fn take_notices(&mut self) -> Vec<String> {
        self.launches.as_mut().map(Launches::take_notices).unwrap_or_default()
    }

    fn pass_stop(&mut self) {
        if let Some(Stop { thread, reason }) = self.peek_stop()
            && let Some(FoundStop::Queued(pid, index)) = self.found.take()
            && let Ok(inferior) = self.inferior_mut(pid)
        {
            inferior.events.remove(index);
            match reason {
                Reason::Breakpoint(address) => inferior.pass(thread.tid, address),
                Reason::Signal(signal) => inferior.queue(thread.tid, Reason::Delivery(signal)),
                _ => {}
            }
        }
    }
}
