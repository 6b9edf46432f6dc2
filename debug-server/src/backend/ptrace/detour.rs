//! Having a thread run another function first, when it has just called one.
//!
//! The other function takes over the call, return address and all, so debuggers unwind and step as
//! they would have. The server catches the thread where it returns, and sends it back.

use jitscope_inspect::Memory;

use crate::arch::native::{self, General};
use crate::ids::Address;

#[derive(Clone, Copy)]
pub(crate) struct Detour {
    /// At the start of the function that the thread called.
    pub(crate) start: General,
    pub(super) returned: General,
}

impl Detour {
    pub(crate) fn new(memory: &dyn Memory, start: General) -> Option<Self> {
        Some(Self { start, returned: native::returned(memory, start)? })
    }

    /// Where the thread has to be caught.
    pub(super) fn end(&self) -> Address {
        self.returned.pc()
    }
}
