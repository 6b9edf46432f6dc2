//! Stacks for the crash handler. A thread that has overflowed its own cannot run one without.

use std::cell::OnceCell;
use std::ffi::{c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;

/// For a signal frame with every vector register, and then some.
const SIZE: usize = 64 << 10;

fn allocate() -> Box<[MaybeUninit<u8>]> {
    Box::new_uninit_slice(SIZE)
}

/// This thread's, until it is dropped.
struct Installed(Box<[MaybeUninit<u8>]>);

impl Installed {
    fn new(mut memory: Box<[MaybeUninit<u8>]>) -> Self {
        let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: SIZE };
        // SAFETY: the memory stays until `drop` has withdrawn it.
        unsafe { libc::sigaltstack(&stack, ptr::null_mut()) };
        Self(memory)
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: this gives the kernel no memory.
        if unsafe { libc::sigaltstack(&none, ptr::null_mut()) } != 0 {
            // The thread is exiting from a handler, and so still running on it.
            mem::forget(mem::take(&mut self.0));
        }
    }
}

/// Gives this thread one for good, so that it covers exit handlers too.
pub(super) fn install() {
    mem::forget(Installed::new(allocate()));
}

/// `pthread_exit` and cancellation unwind through it.
type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

struct Start {
    routine: Routine,
    argument: *mut c_void,
    stack: Box<[MaybeUninit<u8>]>,
}

/// What linked code gets for `pthread_create` while crashes are reported.
pub(super) unsafe extern "C" fn create_thread(
    thread: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let start = Box::into_raw(Box::new(Start { routine, argument, stack: allocate() }));
    // SAFETY: the caller vouches for its arguments, the two ABIs differ only in unwinding, and
    // exactly one of `begin` and this function frees `start`.
    unsafe {
        let begin = mem::transmute::<Routine, extern "C" fn(*mut c_void) -> *mut c_void>(begin);
        let failure = libc::pthread_create(thread, attributes, begin, start.cast());
        if failure != 0 {
            drop(Box::from_raw(start));
        }
        failure
    }
}

unsafe extern "C-unwind" fn begin(start: *mut c_void) -> *mut c_void {
    thread_local!(static STACK: OnceCell<Installed> = const { OnceCell::new() });
    // SAFETY: `create_thread` made the box for this thread.
    let Start { routine, argument, stack } = *unsafe { Box::from_raw(start.cast()) };
    STACK.with(|slot| drop(slot.set(Installed::new(stack))));
    // SAFETY: this is the call that the program asked for, and nothing here is left to drop.
    unsafe { routine(argument) }
}
