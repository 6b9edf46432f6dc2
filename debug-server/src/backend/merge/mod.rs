//! Standing between JIT engines and the debugger.
//!
//! A debugger pays a growing price for each entry that an engine registers. Here the server takes
//! the engine's rendezvous itself, and tells the debugger only when that could matter:
//!
//! - before any stop is reported, since the user is about to look;
//! - at once, if a breakpoint could lie in the new code or lay in code that has gone;
//! - at once, if it cannot tell: a thread is being stepped, or no [script](crate::script) says what
//!   the breakpoints are.
//!
//! The `catalogue` decides what the debugger is shown, and the `stage` shows it.

mod audience;
mod catalogue;
mod entry;
mod observing;
mod phantom;
mod process;
mod stage;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

pub(super) use self::audience::Audience;
pub(super) use self::observing::Merging;
use self::phantom::SymbolFile;
use self::process::Merged;
use super::error::Result;
use super::interface::Library;
use super::ptrace::Inferior;
use crate::arch::native::General;
use crate::breakpoint::Actions;
use crate::ids::{Address, Pid, ThreadId};

/// What one client is shown of its processes' JIT code.
pub(super) struct Merger {
    processes: BTreeMap<Pid, Merged>,
    audience: Rc<Audience>,
    /// `None` if it could not be made, and then only engines with a rendezvous are shown.
    phantom_library: Option<SymbolFile>,
}

impl Merger {
    pub(super) fn new(audience: Audience) -> Self {
        let phantom_library = SymbolFile::with_rendezvous()
            .inspect_err(|error| audience.warn(&format!("perf maps will not be read: {error}")))
            .ok();
        Self { processes: BTreeMap::new(), audience: Rc::new(audience), phantom_library }
    }

    /// The client has resumed some thread of a process.
    pub(super) fn resuming(&mut self, inferior: &Inferior) {
        if let Some(process) = self.processes.get_mut(&inferior.pid()) {
            process.resuming(inferior);
        }
    }

    /// The registers that a thread is said to have, if they are not its own.
    pub(super) fn mask(&mut self, thread: ThreadId) -> Option<&mut General> {
        self.processes.get_mut(&thread.pid)?.stage.registers(thread.tid)
    }

    pub(super) fn read(&mut self, inferior: &Inferior, address: Address, into: &mut [u8]) -> usize {
        match self.processes.get_mut(&inferior.pid()) {
            Some(process) => process.read(inferior, address, into),
            None => inferior.read_some(address, into),
        }
    }

    pub(super) fn insert_breakpoint(
        &mut self,
        inferior: &mut Inferior,
        address: Address,
        actions: Actions,
    ) -> Result<()> {
        match self.processes.get_mut(&inferior.pid()) {
            Some(process) => process.insert_breakpoint(inferior, address, actions),
            None => inferior.insert_breakpoint(address, actions),
        }
    }

    pub(super) fn remove_breakpoint(&mut self, inferior: &mut Inferior, address: Address) {
        match self.processes.get_mut(&inferior.pid()) {
            Some(process) => process.remove_breakpoint(inferior, address),
            None => inferior.remove_breakpoint(address),
        }
    }

    /// Adds the phantom library to a whole list. It comes right after the program, because gdb
    /// asks for what follows the last library that it knows.
    pub(super) fn add_library(&mut self, pid: Pid, libraries: &mut Vec<Library>) {
        if let (Some(process), Some(file)) = (self.processes.get_mut(&pid), &self.phantom_library)
            && let [program, _, ..] = &libraries[..]
            && *process.has_phantom.get_or_insert(process.venues.is_empty())
        {
            libraries.insert(1, file.as_library(program.namespace));
        }
    }
}
