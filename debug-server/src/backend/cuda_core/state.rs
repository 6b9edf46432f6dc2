//! Looking at a core.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use jitscope_gpu::cuda_core::Pointers;

use super::{CudaCore, READ_ONLY, place_of};
use crate::arch::Cpu;
use crate::backend::error::{Error, Result};
use crate::backend::interface::{Library, LibraryRange, State};
use crate::breakpoint::{Actions, Breakpoint};
use crate::event::Reason;
use crate::ids::{Address, NO_PROCESS, Pid, ThreadId, Threads};
use crate::procfs::Mapping;
use crate::protocol::Client;
use crate::sys::ptrace::SignalInfo;

impl State for CudaCore {
    fn cpu(&self) -> &'static Cpu {
        self.disguise().cpu
    }

    fn processes(&mut self) -> Vec<Pid> {
        self.is_held.then_some(NO_PROCESS).into_iter().collect()
    }

    fn threads(&mut self) -> Vec<ThreadId> {
        self.all_threads().collect()
    }

    fn find(&mut self, which: Threads) -> Result<ThreadId> {
        self.all_threads().find(|&thread| which.contains(thread)).ok_or(Error::NoThread)
    }

    fn was_attached(&mut self, _: Pid) -> Result<bool> {
        Ok(true)
    }

    fn executable(&mut self, _: Pid) -> Result<PathBuf> {
        Ok(self.symbol_file())
    }

    fn auxiliary_vector(&mut self, _: Pid) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn mappings(&mut self, _: Pid) -> Result<Vec<Mapping>> {
        Ok(self.view.mappings())
    }

    fn debug_pointer(&mut self, _: Pid) -> Result<Address> {
        Err(Error::NoLibraryList)
    }

    /// gdb takes the symbol file as the program, for which lldb does not ask.
    fn libraries(&mut self, _: Pid, _: LibraryRange) -> Result<Vec<Library>> {
        let library = |name| Library {
            name,
            link_map: Address::NULL,
            bias: 0,
            dynamic: Address::NULL,
            namespace: Address::NULL,
        };
        let both = [PathBuf::new(), self.symbol_file()].map(library);
        Ok(if self.client == Client::Lldb { both.into() } else { Vec::new() })
    }

    fn save_core(&mut self, _: ThreadId, _: &File) -> Result<()> {
        Err(READ_ONLY)
    }

    fn stop_reason(&mut self, thread: ThreadId) -> Option<Reason> {
        Some(self.reason(thread.tid))
    }

    fn name_and_core(&mut self, thread: ThreadId) -> Option<(String, u32)> {
        self.view.name(place_of(thread.tid))
    }

    fn thread_handle(&mut self, _: ThreadId) -> Option<Address> {
        None
    }

    fn thread_storage(&mut self, _: ThreadId, _: Address) -> Result<Address> {
        Err(Error::NoThreadStorage)
    }

    fn signal_info(&mut self, _: ThreadId) -> Result<SignalInfo> {
        Err(Error::Refused("a GPU has no signals"))
    }

    fn set_signal_info(&mut self, _: ThreadId, _: &SignalInfo) -> Result<()> {
        Err(READ_ONLY)
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        let registers = numbers.map_while(|number| self.disguise().registers.get(number));
        let values = registers.map(|it| self.view.register(place_of(thread.tid), it.as_ref()?));
        Ok(values.map(Option::unwrap_or_default).collect())
    }

    fn set_registers(&mut self, _: ThreadId, _: &[(usize, &[u8])]) -> Result<()> {
        Err(READ_ONLY)
    }

    fn read(&mut self, _: Pid, address: Address, into: &mut [u8]) -> usize {
        let pointers = match self.client {
            Client::Gdb => Pointers::Of(place_of(self.focus)),
            Client::Lldb => Pointers::Mapped,
        };
        self.view.read(address, into, pointers)
    }

    fn write(&mut self, _: Pid, _: Address, _: &[u8]) -> Result<()> {
        Err(READ_ONLY)
    }

    /// lldb then evaluates expressions in memory of its own.
    fn map(&mut self, _: Pid, _: u64, _: i32) -> Result<Address> {
        Err(Error::Unsupported)
    }

    fn unmap(&mut self, _: Pid, _: Address, _: u64) -> Result<()> {
        Err(READ_ONLY)
    }

    fn insert(&mut self, _: Pid, _: Breakpoint, _: Actions) -> Result<()> {
        Err(READ_ONLY)
    }

    fn remove(&mut self, _: Pid, _: Breakpoint) -> Result<()> {
        Err(READ_ONLY)
    }

    fn lacks_loader(&self) -> bool {
        true
    }

    fn focus(&mut self, selected: Threads) {
        self.focus = selected.tid.unwrap_or(self.current);
    }

    fn exception(&mut self, thread: ThreadId) -> Option<String> {
        self.view.exception(place_of(thread.tid)).map(|(_, name)| name)
    }
}
