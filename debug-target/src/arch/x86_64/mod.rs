//! x86-64.

mod code;
mod debug_registers;
mod description;
#[allow(unsafe_code)]
mod layout;
mod registers;
mod tls;

pub use code::{BREAKPOINT, NOP, trivial};
pub(crate) use code::{
    SYSCALL, is_breakpoint, is_other_trap, is_step, returned, starts_atomic_sequence,
};
pub(crate) use debug_registers::Slots;
pub(crate) use registers::{General, RegisterFile};
pub(crate) use tls::{block_vector_pointer, static_block, thread_handle};

use super::cpu::Cpu;

/// Where 2⁴⁷ bytes start that are beyond a program's reach, and that debuggers take for no tag.
pub const UNMAPPABLE: u64 = 0x00a0_0000_0000_0000;

pub(super) fn cpu() -> Cpu {
    let registers = &*layout::REGISTERS;
    let before = |feature| 0..registers.iter().take_while(|it| it.feature != feature).count();
    let number = |name| registers.iter().position(|register| register.name == name);
    Cpu {
        triple: "x86_64-pc-linux-gnu",
        description: description::target_description(),
        bare_description: "<target><architecture>i386:x86-64</architecture>\
            <osabi>GNU/Linux</osabi></target>",
        register_sizes: registers.iter().map(|register| register.size).collect(),
        // AMX's tiles are four times the rest.
        in_bulk: before("tiles"),
        in_bulk_by_default: before("avx"),
        // The sixteen general registers, `rip` and `eflags`.
        expedited: 0..18,
        pc: layout::PC,
        sp: 7,
        frame_pointer: 6,
        // `rdi` and `rsi`.
        arguments: [5, 4],
        result: 0,
        float_result: number("xmm0"),
        link_register: None,
        syscall_register: number("orig_rax"),
        red_zone: 128,
        breakpoint_overshoot: 1,
        watchpoints: || debug_registers::SLOT_COUNT,
        watches_reads: false,
        watches_before_access: false,
    }
}

/// A shadow stack makes a return fault unless a real `call` came before it.
pub(crate) use may_have_shadow_stack as has_shadow_stack;

/// The same, for a caller that is not the thread's tracer.
pub fn may_have_shadow_stack(tid: crate::ids::Tid) -> bool {
    let status = crate::procfs::Status::read(tid);
    status.is_ok_and(|it| it.text("x86_Thread_features").is_some_and(|on| on.contains("shstk")))
}
