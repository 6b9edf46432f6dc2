//! When to compile. A function gets baseline code at its first call, and optimised code once hot.
//!
//! Each function has a slot that its callers read. While that is empty they ask the engine, which
//! counts the call. Filling the slot swaps the optimised code in for all of them. Frames that are
//! in the baseline code finish there, so it is never freed.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::ptr;
use std::rc::{Rc, Weak};

use anyhow::Result;
use cranelift_codegen::ir::AbiParam;
use cranelift_codegen::ir::types::I64;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use jitscope_cranelift::DebugModule;

use crate::describe;
use crate::lower::{self, Linkage, Tier};
use crate::syntax::Program;

/// The call at which a function is compiled again.
const HOT: u32 = 10;

pub struct Engine<'a> {
    program: &'a Program<'a>,
    source: &'a Path,
    module: RefCell<DebugModule>,
    /// For each function. Compiled code holds their addresses.
    callees: Vec<Callee<'a>>,
}

struct Callee<'a> {
    engine: Weak<Engine<'a>>,
    index: usize,
    calls: Cell<u32>,
    baseline: Cell<*const u8>,
    slot: Cell<*const u8>,
}

/// What compiled code calls when it finds a slot empty.
extern "C" fn resolve(callee: &Callee<'_>) -> *const u8 {
    let engine = callee.engine.upgrade().expect("the engine outlives the run");
    engine.code_to_run(callee.index).expect("the parser has checked the function")
}

impl<'a> Engine<'a> {
    pub fn new(program: &'a Program<'a>, source: &'a Path) -> Result<Rc<Self>> {
        let module = JITModule::new(JITBuilder::new(default_libcall_names())?);
        let module = RefCell::new(DebugModule::new(module));
        Ok(Rc::new_cyclic(|engine| {
            let callee = |index| Callee {
                engine: engine.clone(),
                index,
                calls: Cell::new(0),
                baseline: Cell::new(ptr::null()),
                slot: Cell::new(ptr::null()),
            };
            let callees = (0..program.functions.len()).map(callee).collect();
            Self { program, source, module, callees }
        }))
    }

    /// Counts a call of a function that is not yet optimised, and returns the code for it.
    pub fn code_to_run(&self, index: usize) -> Result<*const u8> {
        let Callee { calls, baseline, slot, .. } = &self.callees[index];
        calls.update(|calls| calls + 1);
        match calls.get() {
            1 => baseline.set(self.compile(index, Tier::Baseline)?),
            HOT => slot.set(self.compile(index, Tier::Optimised)?),
            _ => {}
        }
        Ok(if slot.get().is_null() { baseline.get() } else { slot.get() })
    }

    fn compile(&self, index: usize, tier: Tier) -> Result<*const u8> {
        let linkage = self.callees.iter().map(|callee| Linkage {
            slot: callee.slot.as_ptr() as usize,
            resolver: (resolve as *const () as usize, ptr::from_ref(callee) as usize),
        });
        let (linkage, mut module) = (linkage.collect::<Vec<_>>(), self.module.borrow_mut());
        let mut context = module.make_context();
        context.func.signature.params.push(AbiParam::new(I64));
        context.func.signature.returns.push(AbiParam::new(I64));
        let output = (&mut context.func, module.target_config());
        let notes = lower::function(self.program, index, tier, &linkage, output);

        let id = module.declare_anonymous_function(&context.func.signature)?;
        module.define_function(id, &mut context)?;
        describe::function(module.describe(id)?, self.program, &notes, self.source);
        module.finalize_definitions()?;
        Ok(module.get_finalized_function(id))
    }
}
