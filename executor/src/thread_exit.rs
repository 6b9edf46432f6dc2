//! Destructors of `thread_local` objects.
//!
//! glibc keeps a shared library loaded while any thread still has to run one of its destructors,
//! but cannot do that for memory it knows nothing of. So linked code registers them here. Each
//! holds on to its module, and glibc is only asked to call back when its turn comes.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use jitscope_rpc_schema::ExecutorAddr;

use crate::module::Module;
use crate::{interrupt, native};

struct Destructor {
    function: ExecutorAddr,
    object: u64,
    module: Arc<Module>,
}

thread_local! {
    /// One element for each callback that glibc owes this thread, emptied if it ran early. The
    /// stack must outlive every other thread-local, so it has no destructor of its own.
    static PENDING: ManuallyDrop<RefCell<Vec<Option<Destructor>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// Stands in for `__cxa_thread_atexit`.
pub(crate) extern "C" fn add_destructor(function: u64, object: u64, dso_handle: u64) -> c_int {
    interrupt::shielded(|| add(ExecutorAddr(function), object, ExecutorAddr(dso_handle)))
}

fn add(function: ExecutorAddr, object: u64, dso_handle: ExecutorAddr) -> c_int {
    let module = Module::at(dso_handle).or_else(|| Module::at(function));
    // The module is being torn down, so the object will not outlast it.
    let Some(module) = module else { return 0 };
    let destructor = Some(Destructor { function, object, module });
    PENDING.with(|pending| {
        let mut pending = pending.borrow_mut();
        // Reusing a callback keeps a thread that loads and unloads for ever from growing.
        let spare = pending.iter().rev().take_while(|destructor| destructor.is_none()).count();
        let length = pending.len();
        if let Some(slot) = pending.get_mut(length - spare) {
            *slot = destructor;
            return 0;
        }
        pending.push(destructor);
        native::at_thread_exit(run_last)
    })
}

extern "C" fn run_last(_: *mut c_void) {
    let destructor = PENDING.with(|pending| {
        let mut pending = pending.borrow_mut();
        let last = pending.pop();
        if pending.is_empty() {
            drop(mem::take(&mut *pending));
        }
        last
    });
    destructor.flatten().into_iter().for_each(Destructor::run);
}

/// Runs this thread's destructors for `module` now, the latest first.
pub(crate) fn run_destructors_of(module: &Arc<Module>) {
    let is_its = |destructor: &mut Destructor| Arc::ptr_eq(&destructor.module, module);
    while let Some(destructor) = PENDING
        .with(|pending| pending.borrow_mut().iter_mut().rev().find_map(|slot| slot.take_if(is_its)))
    {
        destructor.run();
    }
}

impl Destructor {
    fn run(self) {
        // It fails only if it is interrupted or calls `pthread_exit`, and nobody is left to tell.
        let _ = self.module.trust.call(self.function, &[self.object]);
    }
}
