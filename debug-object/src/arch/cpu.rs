//! What this crate must know about a CPU.

use object::{elf, macho};

use crate::record::Cie;

pub(crate) struct Cpu {
    pub(crate) name: &'static str,
    pub(crate) is_host: bool,
    pub(crate) e_machine: elf::Machine,
    pub(crate) macho_cpu: macho::CpuType,
    /// The smallest page. A gap shorter than this cannot hold a mapping of someone else's.
    pub(crate) page_size: u64,
    pub(crate) frame_registers: Option<FrameRegisters>,
    /// The state on entry to any function, as compilers write it. No instructions: it is not known.
    pub(crate) entry_rules: Cie<'static>,
    /// What follows those for a function with the usual frame pointer prologue.
    pub(crate) frame_pointer_rules: Steps,
    /// The ways in which such a function can start, and what may come before them.
    pub(crate) frame_pointer_prologues: &'static [&'static [u8]],
    pub(crate) landing_pads: &'static [&'static [u8]],
    /// Whether code starts by moving the stack pointer, as a leaf does not.
    pub(crate) starts_frame: fn(code: &[u8]) -> bool,
    /// What follows those in turn for such code, where a rule cannot tell that it is leaving.
    pub(crate) frame_pointer_exits: Option<FindSteps>,
    /// How to read call frame instructions, and the one which says that signing has changed.
    pub(crate) dialect: gimli::Vendor,
    pub(crate) signing: Option<gimli::DwCfa>,
    pub(crate) relocations: Relocations,
    /// Decodes an encoding from Mach-O's `__compact_unwind`, unless it refers to something else.
    pub(crate) compact_unwind: fn(u32) -> Option<BodyRules>,
}

/// The DWARF numbers by which a debugger finds a frame.
#[derive(Clone, Copy, Debug)]
pub struct FrameRegisters {
    /// Where the stack ends.
    pub stack_pointer: usize,
    /// Where the code is.
    pub program_counter: usize,
    /// The column of the unwind rules that holds the return address.
    pub return_address: usize,
}

/// How to unwind from the body of a function.
pub(crate) struct BodyRules {
    /// The first offset at which the prologue could have ended.
    pub(crate) from: usize,
    /// The frame is `distance` bytes above the value of `base`.
    pub(crate) base: Register,
    pub(crate) distance: u32,
    /// Where registers are saved, from the frame.
    pub(crate) saved: Vec<(Register, i32)>,
}

impl Cpu {
    /// What the offset of every instruction is a multiple of.
    pub(crate) fn code_alignment(&self) -> u64 {
        self.entry_rules.factors[0].into()
    }
}

/// Call frame instructions, with the offset in the function from which they apply.
pub(crate) type Step = (u64, &'static [u8]);
pub(crate) type Steps = &'static [Step];
pub(crate) type FindSteps = fn(code: &[u8]) -> Vec<Step>;

/// The relocations that compilers leave in DWARF and unwind rules: each one's formula and width.
pub(crate) type Relocations = fn(elf::RelocationType) -> Option<(Formula, usize)>;

/// What a relocation stores.
#[derive(Clone, Copy)]
pub(crate) enum Formula {
    /// The target's address.
    Absolute,
    /// Its distance from the field.
    Relative,
    /// Its offset in its own section, as for a thread-local variable.
    InSection,
}

/// A processor register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u16);

macro_rules! registers {
    ($cpu:literal: $($name:ident = $number:literal),*) => {
        impl Register {
            $(
                #[doc = concat!("`", stringify!($name), "` of ", $cpu, ".")]
                pub const $name: Self = Self($number);
            )*
        }
    };
}

pub(super) use registers;
