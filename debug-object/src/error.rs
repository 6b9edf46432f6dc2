//! Why a description was refused.

use std::ops::Range;

use crate::section::DwarfSection;
use crate::{Address, Machine};

/// Why a debug object or an ELF file was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A range is empty, reversed or starts at address zero.
    #[error("the range {0:?} is empty or starts at zero; give the place where the code runs")]
    InvalidRange(Range<Address>),
    /// Two ranges share an address.
    #[error("the range {0:?} overlaps {1:?}; each address can have only one description")]
    Overlap(Range<Address>, Range<Address>),
    /// Code for two machines cannot share a debug object.
    #[error("cannot merge code for {0} with code for {1}")]
    MixedMachines(Machine, Machine),
    /// The code is for [`Machine::Other`], and that is none of those that can be described.
    #[error("cannot describe code for this CPU: it must be a known, 64-bit, little-endian one")]
    UnknownMachine,
    /// A name is empty or has a zero byte.
    #[error("the name {0:?} is empty or has a zero byte")]
    InvalidName(String),
    /// A symbol lies in none of the object's regions.
    #[error("symbol `{name}` at {address} lies in none of the object's regions")]
    StraySymbol {
        /// The symbol's name.
        name: String,
        /// Its address.
        address: Address,
    },
    /// A DWARF section was given twice.
    #[error("{0} was given twice; join its parts first")]
    DuplicateSection(DwarfSection),
    /// A reference is neither 4 nor 8 bytes wide, or reaches past the end of its section.
    #[error("{section}+{offset:#x}: a reference must be 4 or 8 bytes wide and inside its section")]
    InvalidReference {
        /// The section that holds the field.
        section: DwarfSection,
        /// Where the field starts.
        offset: u32,
    },
    /// An image's DWARF is damaged, or has something whose meaning could change if it moved.
    #[error("{section}+{offset:#x}: cannot merge the DWARF: {cause}")]
    UnmergeableDwarf {
        /// The section that is at fault.
        section: DwarfSection,
        /// Where in it.
        offset: u32,
        /// What is wrong there.
        cause: String,
    },
    /// A line was given before any file.
    #[error("line {line} has no file; name the file before its lines")]
    LineWithoutFile {
        /// The line.
        line: u32,
    },
    /// A line starts at or past the end of its function.
    #[error("line {line} starts at offset {offset}, outside the function's {size} bytes")]
    StrayLine {
        /// The line.
        line: u32,
        /// Where it was said to start.
        offset: u64,
        /// The size of the function.
        size: u64,
    },
    /// A function's types, variables or scopes contradict each other.
    #[error("{0}")]
    InvalidDescription(String),
    /// An `.eh_frame` section or call frame instructions cannot be used.
    #[error("cannot use the unwind rules: {0}")]
    InvalidUnwindRules(String),
    /// The result would not fit ELF's and DWARF's 32-bit fields.
    #[error("one debug object holds at most 2 GiB and 60,000 separate ranges; split it")]
    TooLarge,
    /// Bytes are not what [`DebugObject::to_bytes`](crate::DebugObject::to_bytes) writes.
    #[error("the encoded debug object is damaged: {0}")]
    InvalidEncoding(&'static str),
    /// Bytes come from a release with another format.
    #[error("the debug object has format version {0}, and this release reads only 1; upgrade it")]
    UnknownVersion(u8),
    /// Bytes are not an ELF image that a debugger could use.
    #[error("cannot use the ELF image: {0}")]
    InvalidElf(String),
    /// Bytes are not a relocatable file, or the addresses given do not suit it.
    #[error("cannot use the object file: {0}")]
    InvalidObjectFile(String),
}

impl Error {
    pub(crate) fn description(problem: impl std::fmt::Display) -> Self {
        Self::InvalidDescription(problem.to_string())
    }

    pub(crate) fn elf(error: object::Error) -> Self {
        Self::InvalidElf(error.to_string())
    }

    pub(crate) fn object_file(problem: impl std::fmt::Display) -> Self {
        Self::InvalidObjectFile(problem.to_string())
    }

    pub(crate) fn nothing_loaded() -> Self {
        Self::object_file("no code section or data section has an address; sections count from 0")
    }

    pub(crate) fn no_code() -> Self {
        let advice = "no code section has an address; set sh_addr to where the code runs";
        Self::InvalidElf(advice.to_owned())
    }

    pub(crate) fn eh_frame(error: gimli::Error) -> Self {
        Self::InvalidUnwindRules(error.to_string())
    }
}
