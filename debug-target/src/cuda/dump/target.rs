//! A core as a [`Target`].

use std::ops::Range;
use std::path::PathBuf;

use jitscope_gpu::cuda::Pointers;

use super::{CudaCore, HELP, READ_ONLY, place_of};
use crate::arch::Cpu;
use crate::breakpoint::{Actions, Breakpoint};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::event::{Action, Event, Freeze, Reason, Stop};
use crate::ids::{Address, NO_PROCESS, Pid, ThreadId, Threads};
use crate::procfs::Mapping;
use crate::target::{Library, LibraryRange, Target};

impl Target for CudaCore {
    fn cpu(&self, _: Threads) -> &'static Cpu {
        self.host_view().cpu
    }

    fn processes(&self) -> Vec<Pid> {
        self.is_attached.then_some(NO_PROCESS).into_iter().collect()
    }

    fn threads(&self) -> Vec<ThreadId> {
        self.all_threads().collect()
    }

    fn stop_reason(&self, thread: ThreadId) -> Option<Reason> {
        Some(self.reason(thread.tid))
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        let registers = numbers.map_while(|number| self.host_view().registers.get(number));
        let values = registers.map(|it| self.view.register(place_of(thread.tid), it.as_ref()?));
        Ok(values.map(Option::unwrap_or_default).collect())
    }

    fn set_registers(&mut self, _: ThreadId, _: &[(usize, &[u8])]) -> Result<()> {
        Err(READ_ONLY)
    }

    fn read(&mut self, thread: ThreadId, address: Address, into: &mut [u8]) -> usize {
        // No lane has the leader's id, which a client gives when it has selected none.
        let tid = if thread.tid == NO_PROCESS.leader() { self.current } else { thread.tid };
        let pointers = match self.client {
            Client::Gdb => Pointers::Of(place_of(tid)),
            Client::Lldb => Pointers::Mapped,
        };
        self.view.read(address, into, pointers)
    }

    fn write(&mut self, _: ThreadId, _: Address, _: &[u8]) -> Result<()> {
        Err(READ_ONLY)
    }

    fn insert(&mut self, _: Pid, _: Breakpoint, _: Actions) -> Result<()> {
        Err(READ_ONLY)
    }

    fn remove(&mut self, _: Pid, _: Breakpoint) -> Result<()> {
        Err(READ_ONLY)
    }

    fn resume(&mut self, action: &mut dyn FnMut(ThreadId) -> Option<Action>) -> Result<Vec<Pid>> {
        let mut is_named = false;
        for thread in self.all_threads() {
            match action(thread) {
                Some(Action::Run(..)) if thread.tid == self.current => {
                    self.resumed.push_front(thread)
                }
                Some(Action::Run(..)) => self.resumed.push_back(thread),
                Some(Action::Pause) => {}
                None => continue,
            }
            is_named = true;
        }
        let resumed = self.resumed.front().map(|thread| thread.pid);
        if is_named { Ok(resumed.into_iter().collect()) } else { Err(Error::NoThread) }
    }

    fn hold(&mut self, which: Threads) {
        self.resumed.retain(|&thread| !which.contains(thread));
    }

    fn next_event(&mut self, freeze: Freeze) -> Option<Event> {
        (freeze == Freeze::None && !self.resumed.is_empty()).then_some(Event::Stop)
    }

    fn take_stop(&mut self) -> Option<Stop> {
        let thread = self.resumed.pop_front()?;
        // Told of a trap, a client that steps would try again for ever.
        Some(Stop { thread, reason: self.fault(thread.tid).unwrap_or(Reason::Interrupted) })
    }

    fn detach(&mut self, _: Pid) -> Result<()> {
        self.is_attached = false;
        Ok(())
    }

    fn connect(&mut self, client: Client) {
        (self.client, self.is_attached) = (client, true);
        self.resumed.clear();
    }

    fn monitor(&mut self, command: &str) -> Option<String> {
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["help"] => Some(HELP.to_owned()),
            ["cuda", "report"] => Some(self.view.report()),
            ["cuda", "thread", ref indices @ ..] => Some(self.choose(indices)),
            _ => None,
        }
    }

    fn find(&self, which: Threads) -> Result<ThreadId> {
        self.all_threads().find(|&thread| which.contains(thread)).ok_or(Error::NoThread)
    }

    fn name_and_core(&self, thread: ThreadId) -> Option<(String, u32)> {
        self.view.name(place_of(thread.tid))
    }

    fn exception(&self, thread: ThreadId) -> Option<String> {
        self.view.exception(place_of(thread.tid)).map(|(_, name)| name)
    }

    fn executable(&self, _: Pid) -> Result<PathBuf> {
        Ok(self.symbol_file())
    }

    fn mappings(&self, _: Pid) -> Result<Vec<Mapping>> {
        Ok(self.view.mappings())
    }

    /// gdb takes the symbol file as the program, for which lldb does not ask.
    fn libraries(&mut self, _: Pid, _: LibraryRange) -> Result<Vec<Library>> {
        let both =
            [PathBuf::new(), self.symbol_file()].map(|name| Library { name, ..Library::default() });
        Ok(if self.client == Client::Lldb { both.into() } else { Vec::new() })
    }
}
