//! The module that stands in for a `JITModule`.

use std::collections::BTreeMap;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Signature;
use cranelift_codegen::isa::TargetIsa;
use cranelift_jit::JITModule;
use cranelift_module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleReloc, ModuleResult,
};
use jitscope_jit_runtime::{AutoRegister, Registration, flush, register_function};

use crate::compiled::Compiled;
use crate::{Description, Error};

/// A `JITModule` that registers its functions as they are finalized.
///
/// Dropping a `JITModule` leaves its code in place, so dropping this leaves the code registered.
/// Use [`free_memory`](Self::free_memory) to end both.
pub struct DebugModule {
    module: JITModule,
    source_file: Option<PathBuf>,
    when: AutoRegister,
    /// Defined, and not yet finalized.
    pending: BTreeMap<FuncId, Description>,
    registrations: Vec<ManuallyDrop<Registration>>,
}

impl DebugModule {
    /// Wraps `module`. The functions that it has defined already are not registered.
    pub fn new(module: JITModule) -> Self {
        Self {
            module,
            source_file: None,
            when: AutoRegister::On,
            pending: BTreeMap::new(),
            registrations: Vec::new(),
        }
    }

    /// Takes each `SourceLoc` for the number of a line in `path`, counted from 1. A function's
    /// prologue ends with its first instruction that has one.
    #[must_use]
    pub fn with_source_file(mut self, path: impl AsRef<Path>) -> Self {
        self.source_file = Some(path.as_ref().into());
        self
    }

    /// With [`AutoRegister::Off`], a debugger hears of new functions only at the next [`flush`].
    #[must_use]
    pub fn with_auto_register(mut self, when: AutoRegister) -> Self {
        self.when = when;
        self
    }

    /// The description of a function, to add to.
    ///
    /// # Errors
    /// Unless the function has been defined, and not yet finalized.
    pub fn describe(&mut self, id: FuncId) -> Result<&mut Description, Error> {
        self.pending.get_mut(&id).ok_or(Error::NotPending(id))
    }

    /// Finalizes the definitions as `JITModule` does, and registers the new functions, all in one
    /// rendezvous.
    ///
    /// # Errors
    /// If `JITModule` fails. Or else with the first [`Error`] in a description: all the code can then
    /// run, and a function whose description was wrong has only its name and unwind rules.
    #[expect(clippy::result_large_err, reason = "it is JITModule's signature")]
    pub fn finalize_definitions(&mut self) -> ModuleResult<()> {
        self.module.finalize_definitions()?;
        let mut first_error = None;
        for (id, mut description) in mem::take(&mut self.pending) {
            if let Err(error) = self.register(id, &mut description) {
                first_error.get_or_insert(error);
                // If this fails too, it is for the same reason.
                let _ = self.register(id, &mut description.without_additions());
            }
        }
        if self.when == AutoRegister::On {
            flush();
        }
        first_error.map_or(Ok(()), |error| Err(error.into()))
    }

    /// Unregisters the functions, and frees their memory.
    ///
    /// # Safety
    /// As for `JITModule::free_memory`: none of the functions is running, or is called afterwards.
    pub unsafe fn free_memory(self) {
        for registration in self.registrations {
            ManuallyDrop::into_inner(registration).unregister_without_waiting(AutoRegister::Off);
        }
        flush();
        // SAFETY: the caller's promise.
        unsafe { self.module.free_memory() };
    }

    fn register(&mut self, id: FuncId, description: &mut Description) -> Result<(), Error> {
        if description.is_empty() {
            return Ok(());
        }
        let function = description.finish(self.module.get_finalized_function(id))?;
        // SAFETY: `finish` has set the rules to Cranelift's own, or to none. The registration ends
        // only in `free_memory`, whose caller promises that no thread is in the code.
        let outcome = unsafe { register_function(function, AutoRegister::Off) };
        let registration = outcome.map_err(|cause| description.refusal(cause))?;
        self.registrations.push(ManuallyDrop::new(registration));
        Ok(())
    }

    fn add_pending(&mut self, id: FuncId, compiled: Compiled) {
        let declared = self.declarations().get_function_decl(id).name.clone();
        let name = declared.unwrap_or_else(|| format!("anonymous_{}", id.as_u32()));
        self.pending.insert(id, Description::new(name, compiled, self.source_file.clone()));
    }
}

/// For `get_finalized_function` and its like.
impl Deref for DebugModule {
    type Target = JITModule;

    fn deref(&self) -> &JITModule {
        &self.module
    }
}

impl Module for DebugModule {
    fn isa(&self) -> &dyn TargetIsa {
        self.module.isa()
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.module.declarations()
    }

    // Cranelift ignores value labels unless it is told to collect them.
    fn make_context(&self) -> Context {
        let mut context = self.module.make_context();
        context.func.collect_debug_info();
        context
    }

    fn clear_context(&self, context: &mut Context) {
        self.module.clear_context(context);
        context.func.collect_debug_info();
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        self.module.declare_function(name, linkage, signature)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.module.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.module.declare_data(name, linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.module.declare_anonymous_data(writable, tls)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        control: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.module.define_function_with_control_plane(id, context, control)?;
        if let Some(code) = context.compiled_code() {
            self.add_pending(id, Compiled::of(code, self.isa())?);
        }
        Ok(())
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocations: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.module.define_function_bytes(id, alignment, bytes, relocations)?;
        self.add_pending(id, Compiled::of_bytes(bytes));
        Ok(())
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.module.define_data(id, data)
    }
}
