//! The interface to a GPU vendor's plug-in.
//!
//! A plug-in asks for breakpoints in the native program in two ways. It names functions, and hears
//! of each call when that returns, with the arguments and the result. And it lists addresses, and
//! hears when a thread reaches one.

use jitscope_inspect::process::Program;

use super::state::Accelerator;
use crate::loaded_files::LoadedFiles;
use jitscope_debug_target::{Address, Error, Result, Target, ThreadId};
use jitscope_inspect::Memory;

/// The native program, as a plug-in sees it.
pub(crate) struct NativeProgram<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) files: &'a LoadedFiles,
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

    /// Other symbols that it will look for in [`NativeProgram::files`].
    fn variables(&self) -> &'static [&'static str] {
        &[]
    }

    /// The addresses that it wants to be [told of](Self::reached). Asked after each other call.
    fn addresses(&self) -> Vec<Address> {
        Vec::new()
    }

    /// The program has just been attached to or started, or has loaded or unloaded libraries.
    fn files_changed(&mut self, native: &NativeProgram, accelerator: &Accelerator);

    fn returned(
        &mut self,
        native: &NativeProgram,
        accelerator: &Accelerator,
        call: Call,
        result: u64,
    );

    fn reached(&mut self, _host: &NativeProgram, _accelerator: &Accelerator) {}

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
    pub(super) entries: Vec<(Address, &'static str)>,
    pending: Vec<Pending>,
}

impl Slot {
    pub(super) fn new(plugin: Box<dyn Plugin>) -> Self {
        Self { plugin, entries: Vec::new(), pending: Vec::new() }
    }

    pub(super) fn fork(&self) -> Self {
        Self {
            plugin: self.plugin.fork(),
            entries: self.entries.clone(),
            pending: self.pending.clone(),
        }
    }

    /// Its breakpoints that no function's name stands for.
    pub(super) fn addresses(&self) -> Vec<Address> {
        let returns = self.pending.iter().map(|pending| pending.return_address);
        returns.chain(self.plugin.addresses()).collect()
    }

    pub(super) fn hit(
        &mut self,
        native: &NativeProgram,
        accelerator: &Accelerator,
        target: &mut dyn Target,
        thread: ThreadId,
        pc: Address,
    ) -> Result<()> {
        let cpu = target.cpu(thread.into());
        let mut register = |number| target.pointer(thread, number);
        let sp = register(cpu.sp)?;
        let is_over = |it: &mut Pending| (it.return_address, it.stack_pointer) == (pc, sp);
        for Pending { call, .. } in self.pending.extract_if(.., is_over) {
            self.plugin.returned(native, accelerator, call, register(cpu.result)?.0);
        }
        if self.plugin.addresses().contains(&pc) {
            self.plugin.reached(native, accelerator);
        }
        if let Some(&(_, function)) = self.entries.iter().find(|&&(address, _)| address == pc) {
            let (return_address, stack_pointer) = match cpu.link_register {
                Some(link) => (register(link)?, sp),
                None => {
                    let memory: &dyn Memory = native.program;
                    let [pushed] = memory.words(sp).map_err(|_| Error::Memory(sp))?;
                    (Address(pushed), sp + 8)
                }
            };
            let arguments = [register(cpu.arguments[0])?.0, register(cpu.arguments[1])?.0];
            self.pending.push(Pending {
                call: Call { function, arguments },
                return_address,
                stack_pointer,
            });
        }
        Ok(())
    }
}
