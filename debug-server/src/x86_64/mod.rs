//! Everything that the server knows about the CPU.

mod debug_registers;
mod description;
mod layout;
mod registers;

pub(crate) use debug_registers::{SLOT_COUNT, Slots};
pub(crate) use description::target_description;
pub(crate) use layout::{EXPEDITED, FRAME_REGISTERS, PC};
pub(crate) use registers::{General, RegisterFile};

/// `int3`. When it traps, the program counter is already past it.
pub(crate) const BREAKPOINT: u8 = 0xcc;
/// `int $3`, which raises the same signal and is never one of ours.
pub(crate) const LONG_BREAKPOINT: [u8; 2] = [0xcd, 0x03];
/// `ret`.
pub(crate) const RETURN: u8 = 0xc3;
/// `syscall`.
pub(crate) const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// The bytes below the stack pointer that a leaf function may use.
pub(crate) const RED_ZONE: u64 = 128;
pub(crate) const TRIPLE: &str = "x86_64-pc-linux-gnu";
/// Tells gdb the architecture and the system, and leaves the registers to its defaults.
pub(crate) const BARE_DESCRIPTION: &str =
    "<target><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi></target>";

/// A shadow stack makes a return fault unless a real `call` came before it.
pub(crate) fn has_shadow_stack(tid: crate::ids::Tid) -> bool {
    let status = crate::procfs::Status::read(tid);
    status.is_ok_and(|it| it.text("x86_Thread_features").is_some_and(|on| on.contains("shstk")))
}
