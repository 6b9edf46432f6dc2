//! The plug-ins of one inferior.

use super::invitations::Invitations;
use super::lldb::Conversation;
use super::plugin::{NativeProgram, Slot};
use super::state::Accelerator;
use super::vendors;
use jitscope_debug_target::{Address, PacketReply, Pid, Target, ThreadId};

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
    pub(crate) fn answer(
        &mut self,
        packet: &[u8],
        invitations: &mut Invitations,
    ) -> Option<PacketReply> {
        self.lldb.answer(packet, &self.slots, &self.accelerator, invitations)
    }

    /// The symbols to look for in each file.
    pub(crate) fn symbols(&self) -> Vec<&'static str> {
        let plugins = self.slots.iter().map(|slot| &slot.plugin);
        plugins.flat_map(|it| it.functions().iter().chain(it.variables()).copied()).collect()
    }

    pub(crate) fn breakpoints(&self) -> impl Iterator<Item = Address> {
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

    /// A thread has reached an internal breakpoint, which may be none of theirs.
    pub(crate) fn hit(
        &mut self,
        native: &NativeProgram,
        target: &mut dyn Target,
        thread: ThreadId,
        pc: Address,
    ) {
        if !self.breakpoints().any(|address| address == pc) {
            return;
        }
        for slot in &mut self.slots {
            if let Err(error) = slot.hit(native, &self.accelerator, target, thread, pc) {
                tracing::warn!(
                    "cannot follow {} in thread {}: {error}",
                    slot.plugin.name(),
                    thread.tid
                );
            }
        }
    }
}

impl Drop for Plugins {
    fn drop(&mut self) {
        self.accelerator.end();
    }
}
