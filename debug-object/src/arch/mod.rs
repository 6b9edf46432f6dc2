//! The CPUs that code can be described for. Each has a file here, and a line in `machines!`.

mod aarch64;
mod cpu;
mod gpu;
mod other;
mod x86_64;

use std::fmt;

pub(crate) use self::cpu::{Cpu, Formula};
pub use self::cpu::{FrameRegisters, Register};

macro_rules! machines {
    ($($(#[$doc:meta])* $variant:ident => $cpu:path,)*) => {
        /// The CPU that some code is for, which need not be the one that this program runs on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Machine {
            $($(#[$doc])* $variant,)*
            /// The CPU that this program runs on, where that is none of the above. Its code can be
            /// described if it is RISC-V, LoongArch or POWER, 64-bit and little-endian.
            Other,
        }

        impl Machine {
            /// Every machine but [`Other`](Self::Other).
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) const fn cpu(self) -> &'static Cpu {
                match self {
                    $(Self::$variant => &$cpu,)*
                    Self::Other => &other::CPU,
                }
            }
        }
    };
}

machines! {
    /// x86-64.
    X86_64 => x86_64::CPU,
    /// 64-bit Arm, little-endian.
    Aarch64 => aarch64::CPU,
}

impl Machine {
    /// The one machine of the first release, whose encoded objects name none.
    pub(crate) const FIRST: Self = Self::X86_64;

    /// The machine that this program runs on.
    pub const HOST: Self = {
        let mut index = 0;
        while index < Self::ALL.len() && !Self::ALL[index].cpu().is_host {
            index += 1;
        }
        if index < Self::ALL.len() { Self::ALL[index] } else { Self::Other }
    };

    /// The machine that an ELF header's `e_machine` names.
    pub fn from_elf(e_machine: u16) -> Option<Self> {
        let mut all = Self::ALL.iter().copied().chain([Self::Other]);
        all.find(|machine| machine.to_elf() == e_machine && machine.can_be_described())
    }

    /// Its `e_machine` in an ELF header.
    pub const fn to_elf(self) -> u16 {
        self.cpu().e_machine.0
    }

    pub(crate) fn can_be_described(self) -> bool {
        self.cpu().e_machine != object::elf::EM_NONE
    }
}

impl FrameRegisters {
    /// `None` for [`Machine::Other`].
    pub const fn of(machine: Machine) -> Option<Self> {
        machine.cpu().frame_registers
    }
}

/// The relocations of any processor whose images are read.
pub(crate) fn relocations(e_machine: object::elf::Machine) -> cpu::Relocations {
    match Machine::from_elf(e_machine.0) {
        Some(machine) => machine.cpu().relocations,
        None => gpu::relocations(e_machine),
    }
}

impl Default for Machine {
    fn default() -> Self {
        Self::HOST
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.cpu().name)
    }
}
