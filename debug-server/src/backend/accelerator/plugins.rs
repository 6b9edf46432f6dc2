//! The plug-ins of one inferior.

use super::lldb::Conversation;
use super::plugin::{NativeProgram, Slot};
use super::state::Accelerator;
use super::targets::Targets;
use super::vendors;
use crate::arch::native::General;
use crate::ids::{Address, Pid};
use crate::protocol::Reply;

pub(crate) struct Plugins {
    pub(crate) accelerator: Accelerator,
    slots: Vec<Slot>,
    lldb: Conversation,
}

impl Plugins {
    pub(crate) fn new(pid: Pid) -> Self {
        let slots = vendors::all().into_iter().map(Slot::new).collect();
        Self { accelerator: Accelerator::new(pid), slots, lldb: Conversation::default() }
    }

    pub(crate) fn fork(&self, child: Pid) -> Self {
        let slots = self.slots.iter().map(Slot::fork).collect();
        Self { accelerator: self.accelerator.fork(child), slots, lldb: Conversation::default() }
    }

    /// The reply to a packet, or `None` if it is not one of LLDB's for accelerators.
    pub(crate) fn answer(&mut self, packet: &[u8], targets: &mut Targets) -> Option<Reply> {
        self.lldb.answer(packet, &self.slots, &self.accelerator, targets)
    }

    /// The symbols to look for in each file.
    pub(crate) fn symbols(&self) -> Vec<&'static str> {
        let plugins = self.slots.iter().map(|slot| &slot.plugin);
        plugins.flat_map(|it| it.functions().iter().chain(it.variables()).copied()).collect()
    }

    pub(crate) fn probes(&self) -> impl Iterator<Item = Address> {
        let entries = self.slots.iter().flat_map(|slot| &slot.entries).map(|&(address, _)| address);
        entries.chain(self.slots.iter().flat_map(Slot::addresses))
    }

    pub(crate) fn files_changed(&mut self, native: &NativeProgram) {
        for slot in &mut self.slots {
            let definitions =
                |&name| native.files.symbols(name).map(move |address| (address, name));
            slot.entries = slot.plugin.functions().iter().flat_map(definitions).collect();
            slot.plugin.files_changed(native, &self.accelerator);
        }
    }

    /// A thread has reached a probe, which may be none of theirs.
    pub(crate) fn hit(&mut self, native: &NativeProgram, registers: &General) {
        self.slots.iter_mut().for_each(|slot| slot.hit(native, &self.accelerator, registers));
    }
}
