//! The table of registers: their names and numbers for the client, and where the kernel keeps them.

use once_cell::sync::Lazy;

// The client's numbers of the integer registers are also their places in `user_pt_regs`.
pub(super) const FP: usize = 29;
pub(super) const LR: usize = 30;
pub(super) const SP: usize = 31;
pub(super) const PC: usize = 32;
pub(super) const PSTATE: usize = 33;
/// `tpidr`, which the server keeps behind those.
pub(super) const THREAD_POINTER: usize = 34;

pub(super) type Register = crate::arch::register::Register<Place>;

#[derive(Clone, Copy)]
pub(super) enum Place {
    /// An index into the general registers.
    General(usize),
    /// An offset in `user_fpsimd_state`.
    Vector(usize),
    /// An offset in `user_pac_mask`, which says what bits of a pointer hold its signature.
    Mask(usize),
}

pub(super) static REGISTERS: Lazy<Vec<Register>> = Lazy::new(|| {
    let mut table = Vec::new();
    let mut push = |feature, name: &str, type_name, size, place| {
        table.push(Register { name: name.to_owned(), feature, type_name, size, place });
    };
    for number in 0..=LR {
        push("core", &format!("x{number}"), "int", 8, Place::General(number));
    }
    push("core", "sp", "data_ptr", 8, Place::General(SP));
    push("core", "pc", "code_ptr", 8, Place::General(PC));
    push("core", "cpsr", "cpsr_flags", 4, Place::General(PSTATE));
    for number in 0..32 {
        push("fpu", &format!("v{number}"), "aarch64v", 16, Place::Vector(16 * number));
    }
    push("fpu", "fpsr", "fpsr_flags", 4, Place::Vector(512));
    push("fpu", "fpcr", "fpcr_flags", 4, Place::Vector(516));
    push("tls", "tpidr", "data_ptr", 8, Place::General(THREAD_POINTER));
    if signs_pointers() {
        push("pauth", "pauth_dmask", "int", 8, Place::Mask(0));
        push("pauth", "pauth_cmask", "int", 8, Place::Mask(8));
    }
    table
});

pub(super) fn signs_pointers() -> bool {
    std::arch::is_aarch64_feature_detected!("paca")
}
