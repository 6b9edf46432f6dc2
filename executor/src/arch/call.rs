//! The part of a call into linked code that is the same on every CPU.

use std::ffi::{c_int, c_void};

use jitscope_rpc_schema::{Argument, Returned, returned};

/// A CPU's way into a function: it loads the registers from the frame, copies `count` words from
/// `spilled` to the stack, and stores the results. It returns whether the function did.
type Enter = unsafe extern "C" fn(
    function: u64,
    frame: &mut CallFrame,
    spilled: *const u64,
    count: usize,
) -> bool;

/// A call's arguments where the ABI wants them, and afterwards its result.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CallFrame {
    integers: [u64; 8],
    pub(super) floats: [u64; 8],
    /// Some ABIs tell a variadic function this.
    pub(super) float_count: usize,
    /// The words that do not fit in registers, in an even number to keep the stack aligned.
    spilled: Vec<u64>,
}

impl CallFrame {
    /// The first `registers` integers go in registers.
    pub(crate) fn new(arguments: &[Argument], registers: usize) -> Option<Self> {
        let mut frame = Self::default();
        let mut integers = frame.integers.iter_mut().take(registers);
        let mut floats = frame.floats.iter_mut();
        for argument in arguments {
            let (register, word) = match *argument {
                Argument::Integer(word) => (integers.next(), word),
                Argument::Float(word) => (floats.next(), word),
                _ => return None,
            };
            match register {
                Some(register) => *register = word,
                None => frame.spilled.push(word),
            }
        }
        let unused = floats.len();
        frame.float_count = frame.floats.len() - unused;
        frame.spilled.resize(frame.spilled.len().next_multiple_of(2), 0);
        Some(frame)
    }

    /// Returns `None` if the function called `pthread_exit` instead of returning.
    ///
    /// # Safety
    ///
    /// `function` is a C function that takes these arguments.
    pub(crate) unsafe fn call(mut self, enter: Enter, function: u64) -> Option<Returned> {
        let (spilled, count) = (self.spilled.as_ptr(), self.spilled.len());
        // SAFETY: the caller's promise, and `self` keeps the words.
        let has_returned = unsafe { enter(function, &mut self, spilled, count) };
        has_returned.then(|| returned(self.integers[0], self.floats[0]))
    }
}

unsafe extern "C" {
    fn _Unwind_GetLanguageSpecificData(context: *mut c_void) -> usize;
    fn _Unwind_SetIP(context: *mut c_void, address: usize);
}

/// Ends all unwinding at an [`Enter`]. An exception finds no handler, so its runtime terminates as it
/// would natively; `pthread_exit` lands on the pad.
pub(super) unsafe extern "C" fn personality(
    _version: c_int,
    actions: c_int,
    _class: u64,
    _exception: *mut c_void,
    context: *mut c_void,
) -> c_int {
    const FORCE_UNWIND: c_int = 8;
    const FATAL_PHASE1_ERROR: c_int = 3;
    const INSTALL_CONTEXT: c_int = 7;
    if actions & FORCE_UNWIND == 0 {
        return FATAL_PHASE1_ERROR;
    }
    // SAFETY: the context is the unwinder's for that function, whose LSDA is its landing pad.
    unsafe { _Unwind_SetIP(context, _Unwind_GetLanguageSpecificData(context)) };
    INSTALL_CONTEXT
}
