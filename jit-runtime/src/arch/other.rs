//! Any CPU that has no file of its own.
//!
//! Without assembly the two symbols cannot be weak, so a program that has its own will not link.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::shared_lock::Extended;

pub(crate) type Instruction = [u8; 1];

/// Nobody has said what one looks like, so [`SEES_BREAKPOINTS`](super::SEES_BREAKPOINTS) is false.
pub(crate) fn is_breakpoint(_: &Instruction) -> bool {
    false
}

/// None is known.
#[cfg(target_os = "linux")]
pub(crate) const EMPTY_FUNCTION: &[u8] = &[];

/// The kinds of relocation are not known, so any with no addend is taken to store an address.
#[cfg(target_os = "linux")]
pub(crate) fn addend_to_symbol(_: object::elf::RelocationType, addend: u64) -> Option<u64> {
    (addend == 0).then_some(0)
}

#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Extended = Extended::new();

/// Its lock serves for other JITs' descriptors.
#[unsafe(no_mangle)]
static mut __jitscope_descriptor: Extended = Extended::new();

#[unsafe(no_mangle)]
extern "C" fn __jitscope_register_code() {}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    // With no effect, its calls would be dropped and its code shared with other functions.
    static CALLED: AtomicU32 = AtomicU32::new(0);
    std::hint::black_box(&CALLED).store(1, Ordering::SeqCst);
}
