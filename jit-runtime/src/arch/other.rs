//! Any CPU that has no file of its own.
//!
//! Without assembly the two symbols cannot be weak, so a program that has its own will not link.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::shared_lock::Extended;

pub(crate) type Instruction = [u8; 1];

/// Nobody has said what one looks like, so entries are merged whatever breakpoints are in them.
pub(crate) fn is_breakpoint(_: &Instruction) -> bool {
    false
}

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Extended = Extended::new();

/// Its lock serves for other JITs' descriptors.
#[unsafe(no_mangle)]
static mut __jitscope_descriptor: Extended = Extended::new();

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    // With no effect, its calls would be dropped and its code shared with other functions.
    static CALLED: AtomicU32 = AtomicU32::new(0);
    std::hint::black_box(&CALLED).store(1, Ordering::SeqCst);
}
