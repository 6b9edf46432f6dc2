//! A CPU as the protocol sees it.

use std::ops::Range;

/// Registers go by the client's numbers, which are their places in `description`.
#[derive(Clone)]
pub(crate) struct Cpu {
    pub(crate) triple: &'static str,
    /// `target.xml`, from which a client learns the registers.
    pub(crate) description: String,
    /// Tells gdb the architecture and the system, and leaves the registers to its defaults.
    pub(crate) bare_description: &'static str,
    /// In bytes.
    pub(crate) register_sizes: Vec<usize>,
    /// The registers in the packet that carries them all. A client asks for the rest one by one.
    pub(crate) in_bulk: Range<usize>,
    /// The same, for a client that has not been given the description.
    pub(crate) in_bulk_by_default: Range<usize>,
    /// The registers that a stop reply carries.
    pub(crate) expedited: Range<usize>,
    pub(crate) pc: usize,
    pub(crate) sp: usize,
    pub(crate) frame_pointer: usize,
    /// Where a call puts the return address, if not on the stack.
    pub(crate) link_register: Option<usize>,
    /// Set to all ones, this keeps the kernel from restarting an interrupted system call.
    pub(crate) syscall_register: Option<usize>,
    /// The bytes below the stack pointer that a leaf function may use.
    pub(crate) red_zone: u64,
    /// How far past a breakpoint instruction its trap leaves the program counter.
    pub(crate) breakpoint_overshoot: u64,
    /// How many there are, which may be unknown until a thread has stopped.
    pub(crate) watchpoints: fn() -> usize,
    /// Whether a watchpoint can fire on reads alone.
    pub(crate) watches_reads: bool,
    /// Whether it fires before the instruction, which the client must then step over.
    pub(crate) watches_before_access: bool,
}

impl Cpu {
    /// Whether a register is one of those that unwinding starts from.
    pub(crate) fn starts_unwinding(&self, number: usize) -> bool {
        [self.pc, self.sp, self.frame_pointer].contains(&number)
            || self.link_register == Some(number)
    }
}
