//! AArch64.

mod code;
mod debug_registers;
mod description;
mod layout;
mod registers;
mod tls;

pub use code::{BREAKPOINT, NOP, trivial};
pub(crate) use code::{
    SYSCALL, is_breakpoint, is_other_trap, is_step, returned, starts_atomic_sequence,
};
pub(crate) use debug_registers::Slots;
pub(crate) use registers::{General, RegisterFile, has_shadow_stack};
pub(crate) use tls::{block_vector_pointer, static_block, thread_handle};

use super::cpu::Cpu;

/// Where 2⁴⁷ bytes start that are beyond a program's reach, and that debuggers take for no tag.
/// They are the kernel's: any other high bits could be a tag or a signature, and be cleared.
pub const UNMAPPABLE: u64 = 0xffff_0000_0000_0000;

pub(super) fn cpu() -> Cpu {
    let registers = &*layout::REGISTERS;
    let core_and_vectors = 0..registers.iter().take_while(|it| it.feature != "tls").count();
    Cpu {
        triple: "aarch64-unknown-linux-gnu",
        description: description::target_description(registers),
        bare_description: "<target><architecture>aarch64</architecture>\
            <osabi>GNU/Linux</osabi></target>",
        register_sizes: registers.iter().map(|register| register.size).collect(),
        in_bulk: 0..registers.len(),
        in_bulk_by_default: core_and_vectors,
        // `x0` to `x30`, `sp`, `pc` and `cpsr`.
        expedited: 0..layout::PSTATE + 1,
        pc: layout::PC,
        sp: layout::SP,
        frame_pointer: layout::FP,
        arguments: [0, 1],
        result: 0,
        float_result: registers.iter().position(|register| register.name == "v0"),
        link_register: Some(layout::LR),
        // The kernel restarts a system call only if the program counter is where it left it.
        syscall_register: None,
        red_zone: 0,
        breakpoint_overshoot: 0,
        watchpoints: debug_registers::watchpoint_count,
        watches_reads: true,
        watches_before_access: true,
    }
}

/// Only a thread's tracer can ask for its guarded control stack. Others go by whether the CPU has them.
pub fn may_have_shadow_stack(_: crate::ids::Tid) -> bool {
    const HWCAP_GCS: usize = 1 << 32;
    rustix::param::linux_hwcap().0 & HWCAP_GCS != 0
}
