//! Any CPU that has no file of its own. Names, lines and variables need only its ELF number.

use object::{elf, macho};

use super::cpu::Cpu;
use crate::record::Cie;

pub(super) const CPU: Cpu = Cpu {
    name: "a CPU of unknown kind",
    is_host: true,
    // Debug objects are 64-bit and little-endian.
    e_machine: cfg_select! {
        target_arch = "loongarch64" => elf::EM_LOONGARCH,
        all(target_arch = "powerpc64", target_endian = "little") => elf::EM_PPC64,
        target_arch = "riscv64" => elf::EM_RISCV,
        _ => elf::EM_NONE,
    },
    macho_cpu: macho::CPU_TYPE_ANY,
    page_size: 4096,
    frame_registers: None,
    entry_rules: Cie {
        version: 1,
        is_signal_frame: false,
        factors: &[1, 0x78, 0],
        instructions: &[],
    },
    frame_pointer_rules: &[],
    frame_pointer_prologues: &[],
    landing_pads: &[],
    starts_frame: |_| false,
    frame_pointer_exits: None,
    dialect: gimli::Vendor::Default,
    signing: None,
    relocations: |_| None,
    compact_unwind: |_| None,
};
