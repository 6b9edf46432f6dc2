//! Everything in this crate that is specific to x86-64.

use object::elf;

pub(crate) const MACHINE: elf::Machine = elf::EM_X86_64;

/// The smallest page. A gap shorter than this cannot hold a mapping of someone else's.
pub(crate) const PAGE_SIZE: u64 = 4096;
