//! What a wrapped module registers, and when. tests/tests/embedding has the debuggers' view.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, panic};

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, SourceLoc, StackSlot};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};
use jitscope_cranelift::runtime::{flush, statistics, symbolize};
use jitscope_cranelift::{AutoRegister, DebugModule, Position, Type};

type Callback = extern "C-unwind" fn();

/// The tests count what is in the process's one registry, so they take turns.
fn module() -> (DebugModule, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let builder = JITBuilder::new(default_libcall_names()).expect("this CPU is supported");
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    (DebugModule::new(JITModule::new(builder)), turn)
}

/// Defines a function that calls its argument at source location 7, and returns at 8.
fn define(module: &mut DebugModule, name: Option<&str>) -> FuncId {
    let mut context = module.make_context();
    context.func.signature.params.push(AbiParam::new(I64));
    let id = match name {
        Some(name) => module.declare_function(name, Linkage::Local, &context.func.signature),
        None => module.declare_anonymous_function(&context.func.signature),
    };
    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let callback = builder.block_params(entry)[0];
    let signature = builder.import_signature(module.make_signature());
    builder.set_srcloc(SourceLoc::new(7));
    builder.ins().call_indirect(signature, callback, &[]);
    builder.set_srcloc(SourceLoc::new(8));
    builder.ins().return_(&[]);
    builder.seal_all_blocks();
    builder.finalize(module.target_config());

    let id = id.expect("the name is new");
    module.define_function(id, &mut context).expect("the function is valid");
    id
}

/// What the first bytes of a function symbolize as, without repeats.
fn places(start: *const u8) -> Vec<String> {
    let frames = (0..).map_while(|offset| symbolize(start.wrapping_add(offset)).pop());
    let name = symbolize(start).pop().map(|frame| frame.function);
    let own = frames.take_while(|frame| Some(&frame.function) == name.as_ref());
    let mut places: Vec<_> = own.map(|frame| frame.to_string()).collect();
    places.dedup();
    places
}

#[test]
fn every_function_has_a_name_and_one_finalization_is_one_rendezvous() {
    let (mut module, _turn) = module();
    let [named, anonymous] = [Some("named"), None].map(|name| define(&mut module, name));
    let [bytes, empty] = [("bytes", &[0_u8; 4][..]), ("empty", &[])].map(|(name, code)| {
        let id = module.declare_function(name, Linkage::Local, &module.make_signature()).unwrap();
        module.define_function_bytes(id, 16, code, &[]).unwrap();
        id
    });
    module.describe(empty).unwrap();
    let before = statistics();
    module.finalize_definitions().unwrap();
    let names = [named, anonymous, bytes].map(|id| places(module.get_finalized_function(id)));
    assert_eq!(names, [["named"], ["anonymous_1"], ["bytes"]]);
    assert_eq!(statistics().rendezvous, before.rendezvous + 1);
    assert_eq!(statistics().registrations, before.registrations + 3);
}

#[test]
fn source_locations_are_line_numbers_unless_the_engine_says_otherwise() {
    let (module, _turn) = module();
    let mut module = module.with_source_file("plain.toy");
    let [plain, mapped] = [Some("plain"), None].map(|name| define(&mut module, name));
    let at = |file, line| Position { file: Path::new(file), line, column: 0 };
    module.describe(mapped).unwrap().name("mapped").lines(at("a.toy", 1), |location| {
        at(if location.bits() == 7 { "b.toy" } else { "a.toy" }, location.bits() * 10)
    });
    module.finalize_definitions().unwrap();
    let [plain, mapped] = [plain, mapped].map(|id| places(module.get_finalized_function(id)));
    assert_eq!(plain, ["plain at plain.toy:7", "plain at plain.toy:8"]);
    assert_eq!(mapped, ["mapped at a.toy:1", "mapped at b.toy:70", "mapped at a.toy:80"]);
}

#[test]
fn a_panic_unwinds_through_a_function() {
    extern "C-unwind" fn throw() {
        panic::resume_unwind(Box::new(42));
    }
    let (mut module, _turn) = module();
    let id = define(&mut module, None);
    module.finalize_definitions().unwrap();
    #[expect(unsafe_code)]
    // SAFETY: that is the function's signature.
    let function: extern "C-unwind" fn(Callback) =
        unsafe { mem::transmute(module.get_finalized_function(id)) };
    let payload = panic::catch_unwind(|| function(throw)).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&42));
}

#[test]
fn with_auto_register_off_the_debugger_waits_for_a_flush() {
    let (module, _turn) = module();
    let (mut module, before) = (module.with_auto_register(AutoRegister::Off), statistics());
    for _ in 0..3 {
        define(&mut module, None);
        module.finalize_definitions().unwrap();
    }
    assert_eq!((statistics().rendezvous, statistics().pending), (before.rendezvous, 3));
    flush();
    assert_eq!(statistics().rendezvous, before.rendezvous + 1);
}

#[test]
fn code_stays_registered_until_its_memory_is_freed() {
    for frees in [false, true] {
        let (mut module, _turn) = module();
        let id = define(&mut module, Some("last"));
        module.finalize_definitions().unwrap();
        let start = module.get_finalized_function(id);
        if frees {
            #[expect(unsafe_code)]
            // SAFETY: the function is never called.
            unsafe {
                module.free_memory();
            }
        } else {
            drop(module);
        }
        assert_eq!(symbolize(start).is_empty(), frees);
    }
}

#[test]
fn a_mistake_is_reported_and_costs_only_that_functions_additions() {
    let (module, _turn) = module();
    let mut module = module.with_source_file("a.toy");
    let [wrong, right] = ["wrong", "right"].map(|name| define(&mut module, Some(name)));
    module.describe(wrong).unwrap().local("x", Type::I64, StackSlot::from_u32(3));
    let error = module.finalize_definitions().unwrap_err().to_string();
    assert!(error.contains("the frame of `wrong` has no known place for ss3"), "{error}");
    assert_eq!(places(module.get_finalized_function(wrong)), ["wrong"]);
    assert_eq!(places(module.get_finalized_function(right))[0], "right at a.toy:7");

    let late = module.describe(right).err().unwrap().to_string();
    assert!(late.contains("before finalize_definitions"), "{late}");

    let unbalanced = define(&mut module, Some("unbalanced"));
    module.describe(unbalanced).unwrap().function().end_scope();
    let error = module.finalize_definitions().unwrap_err().to_string();
    assert!(error.contains("cannot register `unbalanced`"), "{error}");
    assert_eq!(places(module.get_finalized_function(unbalanced)), ["unbalanced"]);
}
