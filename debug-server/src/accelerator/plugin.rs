//! The interface to a GPU vendor's plug-in, and the plug-ins of one inferior.
//!
//! A plug-in asks for breakpoints in the native program in two ways. It names functions, and hears
//! of each call when that returns, with the arguments and the result. And it lists addresses, and
//! hears when a thread reaches one.

use jitscope_inspect::memory::{Memory, Program};

use super::lldb::Conversation;
use super::state::Accelerator;
use crate::ids::{Address, Pid};
use crate::inspect::follow::Files;
use crate::x86_64::General;

/// The native program, as a plug-in sees it.
pub(crate) struct Host<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) files: &'a Files,
}

/// A call of one of the functions that a plug-in named.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) function: &'static str,
    pub(super) arguments: [u64; 2],
}

/// One vendor's knowledge, and its state for one inferior.
pub(super) trait Plugin {
    fn name(&self) -> &'static str;

    /// The functions whose calls it wants to hear of, in whatever files define them.
    fn functions(&self) -> &'static [&'static str];

    /// Other symbols that it will look for in [`Host::files`].
    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// The addresses that it wants to be [told of](Self::reached). Asked after each other call.
    fn addresses(&self) -> Vec<Address> {
        Vec::new()
    }

    /// The program has just been attached to or started, or has loaded or unloaded libraries.
    fn files_changed(&mut self, host: &Host, accelerator: &Accelerator);

    fn returned(&mut self, host: &Host, accelerator: &Accelerator, call: Call, result: u64);

    fn reached(&mut self, _host: &Host, _accelerator: &Accelerator) {}

    /// Its state for a forked child.
    fn fork(&self) -> Box<dyn Plugin>;
}

/// A call that has yet to return.
#[derive(Clone, Copy)]
struct Pending {
    call: Call,
    return_address: Address,
    /// After the return. It tells apart threads, and calls within calls.
    stack_pointer: Address,
}

/// A plug-in, with the breakpoints that serve it.
pub(super) struct Slot {
    pub(super) plugin: Box<dyn Plugin>,
    entries: Vec<(Address, &'static str)>,
    pending: Vec<Pending>,
}

impl Slot {
    /// Its breakpoints that no function's name stands for.
    pub(super) fn addresses(&self) -> Vec<Address> {
        let returns = self.pending.iter().map(|pending| pending.return_address);
        returns.chain(self.plugin.addresses()).collect()
    }

    fn hit(&mut self, host: &Host, accelerator: &Accelerator, registers: &General) {
        let (pc, sp) = (registers.pc(), registers.sp());
        let returned = |it: &mut Pending| (it.return_address, it.stack_pointer) == (pc, sp);
        for Pending { call, .. } in self.pending.extract_if(.., returned) {
            self.plugin.returned(host, accelerator, call, registers.result());
        }
        if self.plugin.addresses().contains(&pc) {
            self.plugin.reached(host, accelerator);
        }
        if let Some(&(_, function)) = self.entries.iter().find(|&&(address, _)| address == pc)
            && let Ok([return_address]) = (host.program as &dyn Memory).words(sp)
        {
            self.pending.push(Pending {
                call: Call { function, arguments: [0, 1].map(|it| registers.argument(it)) },
                return_address: Address(return_address),
                stack_pointer: sp + size_of::<u64>() as u64,
            });
        }
    }
}

pub(crate) struct Plugins {
    pub(crate) accelerator: Accelerator,
    pub(super) slots: Vec<Slot>,
    pub(super) lldb: Conversation,
}

impl Plugins {
    pub(crate) fn new(pid: Pid) -> Self {
        let slot = |plugin| Slot { plugin, entries: Vec::new(), pending: Vec::new() };
        let slots = super::all_plugins().into_iter().map(slot).collect();
        Self { accelerator: Accelerator::new(pid), slots, lldb: Conversation::default() }
    }

    pub(crate) fn fork(&self, child: Pid) -> Self {
        let fork = |slot: &Slot| Slot {
            plugin: slot.plugin.fork(),
            entries: slot.entries.clone(),
            pending: slot.pending.clone(),
        };
        let slots = self.slots.iter().map(fork).collect();
        Self { accelerator: self.accelerator.fork(child), slots, lldb: Conversation::default() }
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

    pub(crate) fn files_changed(&mut self, host: &Host) {
        for slot in &mut self.slots {
            let definitions = |&name| host.files.symbols(name).map(move |address| (address, name));
            slot.entries = slot.plugin.functions().iter().flat_map(definitions).collect();
            slot.plugin.files_changed(host, &self.accelerator);
        }
    }

    /// A thread has reached a probe, which may be none of theirs.
    pub(crate) fn hit(&mut self, host: &Host, registers: &General) {
        self.slots.iter_mut().for_each(|slot| slot.hit(host, &self.accelerator, registers));
    }
}
