//! What a C runtime does before and after `main`.

use std::process;
use std::sync::atomic::Ordering;

use jitscope_rpc_schema::{ExecutorAddr, Main, Startup};

use crate::error::RequestError;
use crate::existing_threads::ExistingThreads;
use crate::module::Module;
use crate::native::{self, Arguments, Trust};
use crate::{arch, program};

/// Returns what `main` did, or zero without one.
pub(crate) fn start(
    trust: Trust,
    startup: Startup,
    is_program: bool,
    existing_threads: &ExistingThreads,
) -> Result<u64, RequestError> {
    let arguments = Arguments::new(startup.arguments)?;
    if startup.main.is_some_and(|main| main.then_exit) {
        trust.rename_program(&arguments);
    }
    let first = if is_program { program::start(trust)? } else { Vec::new() };
    startup.indirect_slots.into_iter().try_for_each(|slot| resolve_indirect(trust, slot))?;
    let initialize = |function| {
        let _loaded = Module::at(function);
        trust.call(function, &arguments.registers()).map(drop)
    };
    // C promises a program that this starts as zero.
    native::replace_errno(0);
    first.into_iter().try_for_each(initialize)?;
    startup.finalizers.into_iter().try_for_each(|finalizer| trust.at_exit(finalizer))?;
    startup.initializers.into_iter().try_for_each(initialize)?;
    startup.main.map_or(Ok(0), |main| run_main(trust, main, &arguments, existing_threads))
}

fn resolve_indirect(trust: Trust, slot: ExecutorAddr) -> Result<(), RequestError> {
    let outside = || RequestError::unwritable(slot, 8);
    let (_loaded, memory) = Module::with_memory_at(slot).ok_or_else(outside)?;
    let word = memory.slot(slot).ok_or_else(outside)?;
    let resolver = ExecutorAddr(word.load(Ordering::Relaxed));
    word.store(trust.call(resolver, &arch::ifunc_arguments())?, Ordering::Release);
    Ok(())
}

fn run_main(
    trust: Trust,
    main: Main,
    arguments: &Arguments,
    existing_threads: &ExistingThreads,
) -> Result<u64, RequestError> {
    let (code, _loaded) = Module::pin(main.function)?;
    let original = process::id();
    let status = match trust.call(code, &arguments.registers()) {
        Err(RequestError::ThreadExited(_)) if main.then_exit => {
            existing_threads.await_other_threads();
            0
        }
        outcome => outcome?,
    };
    // A forked child that returns from main must not answer in its parent's place.
    if main.then_exit || process::id() != original {
        trust.exit(status as i32);
    }
    Ok(status)
}
