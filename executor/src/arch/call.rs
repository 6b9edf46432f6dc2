//! The part of a call into linked code that is the same on every CPU.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use jitscope_rpc_schema::{Argument, Returned, returned};

/// A CPU's way into a function: it fills the frame's jump buffer if there is one, loads the
/// registers from the frame, copies `count` words from `spilled` to the stack, and stores the results.
type Enter = unsafe extern "C" fn(
    function: u64,
    frame: &mut CallFrame,
    spilled: *const u64,
    count: usize,
) -> Exit;

/// How a function was left.
#[repr(u8)]
pub(crate) enum Exit {
    Returned,
    /// By `pthread_exit`.
    ThreadExited,
    /// By a jump to the frame's buffer.
    Abandoned,
}

/// Room for any CPU's `jmp_buf`.
#[repr(C, align(16))]
pub(crate) struct JumpBuffer(MaybeUninit<[u64; 64]>);

impl JumpBuffer {
    pub(crate) fn new() -> Self {
        Self(MaybeUninit::uninit())
    }
}

/// Where a signal has stopped a thread.
pub(crate) struct Stop {
    pub(crate) pc: u64,
    pub(crate) stack_pointer: u64,
    pub(crate) frame_pointer: u64,
    /// Where the signal's context has it, on a CPU that has one.
    pub(crate) link_register: Option<*mut u64>,
    /// The register that would hold the result of a system call.
    pub(crate) result: i64,
}

/// A call's arguments where the ABI wants them, and afterwards its result.
#[derive(Default)]
#[repr(C)]
pub(crate) struct CallFrame {
    integers: [u64; 8],
    pub(super) floats: [u64; 8],
    /// Some ABIs tell a variadic function this.
    pub(super) float_count: usize,
    pub(super) jump_buffer: *mut JumpBuffer,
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

    /// # Safety
    ///
    /// `function` is a C function that takes these arguments, and `jump_buffer` is null or valid.
    pub(crate) unsafe fn call(
        &mut self,
        enter: Enter,
        function: u64,
        jump_buffer: *mut JumpBuffer,
    ) -> Exit {
        self.jump_buffer = jump_buffer;
        let (spilled, count) = (self.spilled.as_ptr(), self.spilled.len());
        // SAFETY: the caller's promise, and `self` keeps the words.
        unsafe { enter(function, self, spilled, count) }
    }

    /// What a function that has returned left in its registers.
    pub(crate) fn result(&self) -> Returned {
        returned(self.integers[0], self.floats[0])
    }
}

unsafe extern "C" {
    /// It returns twice, so only assembly may call it.
    pub(super) fn _setjmp(buffer: *mut JumpBuffer) -> c_int;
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
