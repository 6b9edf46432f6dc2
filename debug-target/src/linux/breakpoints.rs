//! Setting breakpoints and watchpoints, and deciding whether one that was hit counts.
//!
//! Setting one twice, or removing one that is not there, changes nothing: the protocol asks for
//! that, and clients rely on it after a fork.

use std::ops::Range;
use std::rc::Rc;

use super::inferior::Inferior;
use crate::arch::native::Slots;
use crate::breakpoint::{Actions, Trigger, Watch};
use crate::bytecode::Context;
use crate::error::{Error, Result};
use crate::ids::{Address, Tid};

impl Inferior {
    /// Code in a shared read-only mapping cannot be written even by its tracer, and an engine will write
    /// over code that is still zeros. So a breakpoint in either takes a debug register.
    pub(super) fn insert_breakpoint(&mut self, address: Address, actions: Actions) -> Result<()> {
        if self.is_unwritten(address) {
            self.unwritten.insert(address, actions.clone());
            if self.insert_in_register(address, actions.clone()).is_ok() {
                return Ok(());
            }
        }
        match self.insert_in_memory(address, actions.clone()) {
            Err(error @ Error::Unwritable(_)) => {
                self.insert_in_register(address, actions).or(Err(error))
            }
            outcome => outcome,
        }
    }

    fn insert_in_memory(&mut self, address: Address, actions: Actions) -> Result<()> {
        self.space.borrow_mut().insert(address)?.client = Some(actions);
        Ok(())
    }

    fn insert_in_register(&mut self, address: Address, actions: Actions) -> Result<()> {
        self.insert_watch(execution_of(address), actions)?;
        self.in_registers.insert(address);
        Ok(())
    }

    fn is_unwritten(&self, address: Address) -> bool {
        let mut code = [1; 4];
        self.space.borrow().read(address, &mut code);
        code == [0; 4]
    }

    /// Puts in memory the breakpoints whose code has been written since they were set.
    pub(super) fn follow_unwritten(&mut self) {
        let mut waiting = std::mem::take(&mut self.unwritten);
        for (address, actions) in
            Vec::from_iter(waiting.extract_if(.., |&at, _| !self.is_unwritten(at)))
        {
            if self.insert_in_memory(address, actions).is_ok() {
                // Fewer watches always fit.
                let _ = self.release_register(address);
            }
        }
        self.unwritten = waiting;
    }

    pub(super) fn remove_breakpoint(&mut self, address: Address) -> Result<()> {
        self.space.borrow_mut().release(address, |site| site.client = None);
        self.unwritten.remove(&address);
        self.release_register(address)
    }

    fn release_register(&mut self, address: Address) -> Result<()> {
        if self.in_registers.remove(&address) {
            self.remove_watch(execution_of(address))
        } else {
            Ok(())
        }
    }

    /// Whether the client has a software breakpoint here at this moment.
    pub(super) fn has_breakpoint(&self, address: Address) -> bool {
        self.space.borrow().site(address).is_some_and(|site| site.client.is_some())
    }

    /// Whether it has one of either kind in `range`.
    pub(super) fn has_breakpoint_in(&self, range: Range<Address>) -> bool {
        self.watches
            .iter()
            .any(|(it, _)| it.trigger == Trigger::Execute && range.contains(&it.address))
            || self.space.borrow().sites_in(range).any(|site| site.client.is_some())
    }

    pub(super) fn has_internal(&self, address: Address) -> bool {
        self.space.borrow().site(address).is_some_and(|site| site.is_internal)
    }

    /// Whether a hardware breakpoint at `address` would fire again and again.
    pub(super) fn has_hardware_breakpoint(&self, address: Address) -> bool {
        self.slots.passing(address) != self.slots
    }

    pub(super) fn insert_watch(&mut self, watch: Watch, actions: Actions) -> Result<()> {
        let mut watches = self.watches.clone();
        watches.retain(|(other, _)| *other != watch);
        watches.push((watch, actions));
        self.set_watches(watches)
    }

    pub(super) fn remove_watch(&mut self, watch: Watch) -> Result<()> {
        let others = self.watches.iter().filter(|(other, _)| *other != watch);
        self.set_watches(others.cloned().collect())
    }

    fn set_watches(&mut self, watches: Vec<(Watch, Actions)>) -> Result<()> {
        let ranges: Vec<_> = watches.iter().map(|(watch, _)| *watch).collect();
        let slots = Slots::covering(&ranges).ok_or(Error::NoDebugRegister)?;
        // Threads get the new values as they restart. One gets them now, so that the client hears
        // if the kernel refuses them.
        if let Some(thread) = self.threads.values_mut().find(|thread| thread.is_stopped())
            && watches.len() > self.watches.len()
        {
            thread.slots = Slots::default();
            slots.write(thread.id.tid)?;
            thread.slots = slots;
        }
        (self.watches, self.slots) = (watches, slots);
        Ok(())
    }

    /// Leaves no breakpoint or watchpoint of any kind.
    pub(super) fn remove_all_breakpoints(&mut self) {
        if !self.borrows_space || Rc::strong_count(&self.space) == 1 {
            self.space.borrow_mut().remove_all();
        }
        (self.watches, self.in_registers, self.unwritten, self.slots) = Default::default();
    }

    /// Whether a hit should be reported. What commands print is added to `printed`.
    pub(super) fn perform(&mut self, tid: Tid, actions: &Actions, printed: &mut Vec<u8>) -> bool {
        actions.perform(&mut StoppedThread { inferior: self, tid, printed })
    }
}

fn execution_of(address: Address) -> Watch {
    Watch { trigger: Trigger::Execute, address, length: 1 }
}

struct StoppedThread<'a> {
    inferior: &'a mut Inferior,
    tid: Tid,
    printed: &'a mut Vec<u8>,
}

impl Context for StoppedThread<'_> {
    fn register(&mut self, number: usize) -> Option<Vec<u8>> {
        let general = self.inferior.general(self.tid).ok()?;
        general.values(self.tid, number..number + 1).ok()?.pop()
    }

    fn read(&mut self, address: Address, into: &mut [u8]) -> usize {
        self.inferior.read_some(address, into)
    }

    fn print(&mut self, text: &[u8]) {
        self.printed.extend(text);
    }
}
