//! The proxy as a [`Target`].

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use jitscope_debug_target::arch::Cpu;
use jitscope_debug_target::{
    Action, Actions, Address, Breakpoint, Client, Error, Event, Freeze, Library, LibraryRange,
    Lifecycle, PacketReply, Pid, Policy, Reason, Result, Stop, System, Target, ThreadId, Threads,
};
use jitscope_inspect::process::procfs::Mapping;

use super::JitProxy;
use crate::monitor::Monitor;
use crate::synthetic;

impl Target for JitProxy {
    fn stop_reason(&self, thread: ThreadId) -> Option<Reason> {
        self.intercepted.stop_reason(thread).unwrap_or_else(|| self.inner.stop_reason(thread))
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        let mut values = self.inner.registers(thread, numbers.clone())?;
        let process = self.processes.get_mut(&thread.pid);
        if let Some(overrides) = process.and_then(|it| it.announcer.overrides(thread.tid)) {
            for (number, value) in numbers.zip(&mut values) {
                if let Some(shown) = overrides.get(&number) {
                    value.clone_from(shown);
                }
            }
        }
        Ok(values)
    }

    fn set_registers(&mut self, thread: ThreadId, values: &[(usize, &[u8])]) -> Result<()> {
        let process = self.processes.get_mut(&thread.pid);
        let Some(overrides) = process.and_then(|it| it.announcer.overrides(thread.tid)) else {
            return self.inner.set_registers(thread, values);
        };
        let sizes = &self.inner.cpu(thread.into()).register_sizes;
        if let Some(&(number, _)) =
            values.iter().find(|(at, value)| sizes.get(*at) != Some(&value.len()))
        {
            return Err(Error::NoRegister(number));
        }
        overrides.extend(values.iter().map(|&(number, value)| (number, value.into())));
        Ok(())
    }

    fn read(&mut self, thread: ThreadId, address: Address, into: &mut [u8]) -> usize {
        match (self.processes.get_mut(&thread.pid), self.inner.instrumented()) {
            (Some(process), Some(target)) => process.read(target, thread, address, into),
            _ => self.inner.read(thread, address, into),
        }
    }

    fn insert(&mut self, pid: Pid, breakpoint: Breakpoint, actions: Actions) -> Result<()> {
        if let Breakpoint::Software(address) = breakpoint
            && let Some(process) = self.processes.get_mut(&pid)
            && let Some(monitored) = self.monitor.process(pid)
            && let Some(target) = self.inner.instrumented()
        {
            return process.insert_breakpoint(target, &*monitored.program, address, actions);
        }
        self.inner.insert(pid, breakpoint, actions)
    }

    fn remove(&mut self, pid: Pid, breakpoint: Breakpoint) -> Result<()> {
        if let (Breakpoint::Software(address), Some(process)) =
            (breakpoint, self.processes.get_mut(&pid))
        {
            process.remove_breakpoint(address);
        }
        self.inner.remove(pid, breakpoint)
    }

    fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> Result<Vec<Pid>> {
        let (mut resumed, mut signalled) = (Vec::new(), Vec::new());
        let really_resumed = self.inner.resume(&mut |thread| {
            let action = action(thread)?;
            if self.intercepted.stop_reason(thread).is_none() {
                return Some(action);
            }
            let has_signal = matches!(action, Action::Run(_, Some(_)));
            if !self.intercepted.apply(thread, action.clone()) {
                return None;
            }
            resumed.push(thread.pid);
            signalled.extend(has_signal.then_some(thread));
            has_signal.then_some(action)
        })?;
        // The target keeps the signal for when the thread really runs, or is detached.
        signalled.into_iter().for_each(|thread| self.inner.hold(thread.into()));
        resumed.extend(really_resumed);
        resumed.sort_unstable();
        resumed.dedup();
        if !resumed.is_empty() {
            self.intercepted.thaw_if_left_out();
        }
        let is_held = |thread| {
            self.intercepted
                .stop_reason(thread)
                .unwrap_or_else(|| self.inner.stop_reason(thread))
                .is_some()
        };
        for pid in &resumed {
            if let Some(process) = self.processes.get_mut(pid) {
                process.resumed(is_held);
            }
        }
        resumed.iter().for_each(|&pid| self.catch_syscalls(pid));
        self.tell_gpus_of_conditions();
        Ok(resumed)
    }

    fn hold(&mut self, which: Threads) {
        self.intercepted.hold(which, &Reason::Paused);
        self.inner.hold(which);
    }

    fn next_event(&mut self, freeze: Freeze) -> Option<Event> {
        self.find_event(freeze)
    }

    fn take_stop(&mut self) -> Option<Stop> {
        match self.ready() {
            Some(ready) => self.take_synthetic_stop(ready),
            None => self.take_real_stop(true),
        }
    }

    /// The stops are taken here, so that no synthetic one comes before them.
    fn next_simultaneous(&mut self, pid: Pid) -> Option<Event> {
        while self.intercepted.is_empty() {
            match self.inner.next_simultaneous(pid)? {
                Event::Stop if self.hides_stop() => {}
                Event::Stop => drop(self.take_real_stop(false)),
                event => self.observe(event),
            }
        }
        None
    }

    fn drive(&mut self, freeze: Freeze) {
        self.inner.drive(freeze.max(self.intercepted.freeze()));
    }

    fn is_running(&self) -> bool {
        !self.intercepted.is_empty() || self.inner.is_running()
    }

    fn disconnect(&mut self) {
        self.intercepted.end_all(&mut *self.inner);
        self.inner.disconnect();
        self.processes.clear();
        (self.client, self.library, self.monitor) = (None, None, Monitor::new(false, None));
    }

    fn monitor(&mut self, command: &str) -> Option<String> {
        let own = self.inner.instrumented().and_then(|_| self.monitor.command(command));
        // Both answer `help`.
        own.into_iter().chain(self.inner.monitor(command)).reduce(|all, more| all + &more)
    }

    fn packet(&mut self, selected: Option<Pid>, packet: &[u8]) -> Option<PacketReply> {
        match self.inner.instrumented() {
            Some(_) => self.monitor.packet(selected, packet),
            None => self.inner.packet(selected, packet),
        }
    }

    fn libraries(&mut self, pid: Pid, range: LibraryRange) -> Result<Vec<Library>> {
        let mut libraries = self.inner.libraries(pid, range)?;
        if let (LibraryRange::All, Some(process), Some(file)) =
            (range, self.processes.get_mut(&pid), &self.library)
        {
            process.add_library(file, &mut libraries);
        }
        Ok(libraries)
    }

    /// lldb takes a thread outside executable memory to have made no frame, and would lose its caller.
    fn mappings(&self, pid: Pid) -> Result<Vec<Mapping>> {
        let mut mappings = self.inner.mappings(pid)?;
        if self.processes.get(&pid).is_some_and(|process| process.announcer.is_busy()) {
            mappings.push(synthetic::code());
            mappings.sort_by_key(|mapping| mapping.start);
        }
        Ok(mappings)
    }

    // The rest is the inner target's alone.

    fn cpu(&self, which: Threads) -> &'static Cpu {
        self.inner.cpu(which)
    }

    fn processes(&self) -> Vec<Pid> {
        self.inner.processes()
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.inner.threads()
    }

    fn write(&mut self, thread: ThreadId, address: Address, bytes: &[u8]) -> Result<()> {
        self.inner.write(thread, address, bytes)
    }

    fn detach(&mut self, pid: Pid) -> Result<()> {
        self.inner.detach(pid)
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        self.inner.wakers()
    }

    fn is_still(&self, which: Threads) -> bool {
        self.inner.is_still(which)
    }

    fn set_interrupt(&mut self, is_wanted: bool) {
        self.inner.set_interrupt(is_wanted);
    }

    fn connect(&mut self, client: Client) {
        self.inner.connect(client);
    }

    fn set_policy(&mut self, policy: &Policy) {
        self.inner.set_policy(policy);
    }

    fn retained(&self) -> Vec<Pid> {
        self.inner.retained()
    }

    fn find(&self, which: Threads) -> Result<ThreadId> {
        self.inner.find(which)
    }

    fn name_and_core(&self, thread: ThreadId) -> Option<(String, u32)> {
        self.inner.name_and_core(thread)
    }

    fn exception(&self, thread: ThreadId) -> Option<String> {
        self.inner.exception(thread)
    }

    fn executable(&self, pid: Pid) -> Result<PathBuf> {
        self.inner.executable(pid)
    }

    fn lifecycle(&mut self) -> Option<&mut dyn Lifecycle> {
        self.inner.lifecycle()
    }

    fn system(&mut self) -> Option<&mut dyn System> {
        self.inner.system()
    }
}
