//! Looking at and changing live processes.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use jitscope_inspect::process::r_debug;

use super::Live;
use crate::arch::{self, Cpu};
use crate::backend::error::{Error, Result};
use crate::backend::interface::{Library, LibraryRange, State};
use crate::breakpoint::{Actions, Breakpoint};
use crate::event::Reason;
use crate::ids::{Address, Pid, ThreadId, Threads};
use crate::procfs::{self, Mapping};
use crate::sys::ptrace::SignalInfo;

impl State for Live {
    fn cpu(&self) -> &'static Cpu {
        arch::host()
    }

    fn processes(&mut self) -> Vec<Pid> {
        self.tracer.inferiors().map(|inferior| inferior.pid()).collect()
    }

    fn threads(&mut self) -> Vec<ThreadId> {
        self.tracer.threads()
    }

    fn find(&mut self, which: Threads) -> Result<ThreadId> {
        self.tracer.find(which)
    }

    fn was_attached(&mut self, pid: Pid) -> Result<bool> {
        Ok(self.tracer.inferior(pid)?.attached)
    }

    fn executable(&mut self, pid: Pid) -> Result<PathBuf> {
        Ok(procfs::executable(self.tracer.inferior(pid)?.any_thread())?)
    }

    fn auxiliary_vector(&mut self, pid: Pid) -> Result<Vec<u8>> {
        self.tracer.inferior(pid)?.auxiliary_vector()
    }

    fn mappings(&mut self, pid: Pid) -> Result<Vec<Mapping>> {
        Ok(procfs::mappings(self.tracer.inferior(pid)?.any_thread())?)
    }

    fn debug_pointer(&mut self, pid: Pid) -> Result<Address> {
        self.tracer.inferior(pid)?.debug_pointer()
    }

    fn libraries(&mut self, pid: Pid, range: LibraryRange) -> Result<Vec<Library>> {
        let inferior = self.tracer.inferior(pid)?;
        match range {
            LibraryRange::All => {
                let mut libraries = inferior.libraries()?;
                self.merger.iter_mut().for_each(|merger| merger.add_library(pid, &mut libraries));
                Ok(libraries)
            }
            LibraryRange::From { namespace, link_map, previous } => {
                Ok(r_debug::libraries_from(inferior, namespace, link_map, previous))
            }
        }
    }

    fn save_core(&mut self, thread: ThreadId, file: &File) -> Result<()> {
        self.tracer.inferior(thread.pid)?.dump(thread.tid, file)
    }

    fn stop_reason(&mut self, thread: ThreadId) -> Option<Reason> {
        self.tracer.inferior(thread.pid).ok()?.stop_reason(thread.tid)
    }

    fn name_and_core(&mut self, thread: ThreadId) -> Option<(String, u32)> {
        // gdbserver finds no name for a thread that the kernel counts as another process.
        let is_guest = self.tracer.inferior(thread.pid).is_ok_and(|it| it.is_guest(thread.tid));
        procfs::name_and_core(thread.tid).filter(|_| !is_guest)
    }

    fn thread_handle(&mut self, thread: ThreadId) -> Option<Address> {
        self.tracer.inferior(thread.pid).ok()?.thread_handle(thread.tid)
    }

    fn thread_storage(&mut self, thread: ThreadId, link_map: Address) -> Result<Address> {
        self.tracer.inferior(thread.pid)?.thread_storage(thread.tid, link_map)
    }

    fn signal_info(&mut self, thread: ThreadId) -> Result<SignalInfo> {
        self.tracer.inferior(thread.pid)?.signal_info(thread.tid)
    }

    fn set_signal_info(&mut self, thread: ThreadId, info: &SignalInfo) -> Result<()> {
        self.tracer.inferior(thread.pid)?.set_signal_info(thread.tid, info)
    }

    fn registers(&mut self, thread: ThreadId, numbers: Range<usize>) -> Result<Vec<Vec<u8>>> {
        let own = self.tracer.inferior(thread.pid)?.general(thread.tid)?;
        let mask = self.merger.as_mut().and_then(|merger| merger.mask(thread));
        Ok(mask.map_or(own, |mask| *mask).values(thread.tid, numbers)?)
    }

    fn set_registers(&mut self, thread: ThreadId, values: &[(usize, &[u8])]) -> Result<()> {
        let inferior = self.tracer.inferior(thread.pid)?;
        let mut file = inferior.registers(thread.tid)?;
        let mask = self.merger.as_mut().and_then(|merger| merger.mask(thread));
        file.general = mask.as_deref().copied().unwrap_or(file.general);
        for &(number, value) in values {
            file.set(number, value).ok_or(Error::NoRegister(number))?;
        }
        match mask {
            Some(mask) => *mask = file.general,
            None => inferior.set_registers(thread.tid, &file)?,
        }
        Ok(())
    }

    fn read(&mut self, pid: Pid, address: Address, into: &mut [u8]) -> usize {
        let Ok(inferior) = self.tracer.inferior(pid) else { return 0 };
        if let Some(merger) = &mut self.merger {
            return merger.read(inferior, address, into);
        }
        let length = inferior.read_some(address, into);
        self.follower.patch_read(pid, address, &mut into[..length]);
        length
    }

    fn write(&mut self, pid: Pid, address: Address, bytes: &[u8]) -> Result<()> {
        self.tracer.inferior(pid)?.write(address, bytes)
    }

    fn map(&mut self, pid: Pid, size: u64, protection: i32) -> Result<Address> {
        self.tracer.inferior(pid)?.map(size, protection)
    }

    fn unmap(&mut self, pid: Pid, address: Address, size: u64) -> Result<()> {
        self.tracer.inferior(pid)?.unmap(address, size)
    }

    fn insert(&mut self, pid: Pid, breakpoint: Breakpoint, actions: Actions) -> Result<()> {
        let inferior = self.tracer.inferior(pid)?;
        match (breakpoint, &mut self.merger) {
            (Breakpoint::Software(address), Some(merger)) => {
                merger.insert_breakpoint(inferior, address, actions)
            }
            (Breakpoint::Software(address), None) => {
                inferior.insert_breakpoint(address, actions)?;
                self.follower.breakpoint_inserted(pid, address);
                Ok(())
            }
            (Breakpoint::Hardware(watch), _) => inferior.insert_watch(watch, actions),
        }
    }

    fn remove(&mut self, pid: Pid, breakpoint: Breakpoint) -> Result<()> {
        let inferior = self.tracer.inferior(pid)?;
        match (breakpoint, &mut self.merger) {
            (Breakpoint::Software(address), Some(merger)) => {
                merger.remove_breakpoint(inferior, address)
            }
            (Breakpoint::Software(address), None) => inferior.remove_breakpoint(address),
            (Breakpoint::Hardware(watch), _) => inferior.remove_watch(watch)?,
        }
        Ok(())
    }
}
