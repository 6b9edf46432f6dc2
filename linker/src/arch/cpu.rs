//! All that the linker asks of a CPU.

use jitscope_debug_object::Machine;
use jitscope_rpc_schema::ExecutorAddr;
use object::elf;

use crate::relocation::Howto;

/// How a CPU whose branches do not span a link gets further.
#[derive(Clone, Copy)]
pub struct Veneers {
    /// How far a call goes, either way.
    pub reach: u64,
    pub size: u64,
    /// Code to lie at `at`, which jumps to `to` anywhere in the link.
    pub write: fn(at: ExecutorAddr, to: ExecutorAddr) -> Option<Vec<u8>>,
}

/// Methods that make code return `None` if it would not reach what it refers to.
pub trait Cpu: Sync {
    fn machine(&self) -> Machine;

    /// The first part of its GNU triple, as in `/usr/lib/x86_64-linux-gnu`.
    fn triple_name(&self) -> &'static str;

    /// What its ABI with 32-bit pointers is called, to refuse such files by name.
    fn narrow_abi(&self) -> &'static str;

    /// What each relocation computes, and what it must fit.
    fn howto(&self, kind: elf::RelocationType) -> Option<Howto>;

    /// Turns the instruction whose field is at `at` in `code` from a load of a GOT entry into a
    /// direct use of the entry's value. Says whether it knew the instruction.
    fn relax(&self, _code: &mut [u8], _at: usize, _addend: i64) -> bool {
        false
    }

    /// Whether the instruction whose field is at `at` in `code` only calls through a GOT entry.
    fn calls_through_got(&self, _code: &[u8], _at: usize) -> bool {
        false
    }

    /// Whether `code` starts with the prologue that compilers give every function at `-O0`.
    fn looks_unoptimised(&self, code: &[u8]) -> bool;

    /// Whether optimised code takes one address for a section's variables, and adds offsets to it.
    fn has_section_anchors(&self) -> bool {
        false
    }

    /// Whether `section` is where the CPU's ABI keeps common symbols of its own kind.
    fn is_common(&self, _section: elf::SymbolSection) -> bool {
        false
    }

    /// Whether a section with these flags may lie beyond the reach of a displacement.
    fn is_large(&self, _flags: elf::SectionFlags) -> bool {
        false
    }

    /// Whether a local symbol of this name is a note for disassemblers, and names nothing.
    fn is_marker(&self, _name: &[u8]) -> bool {
        false
    }

    /// The DWARF number by which lldb knows the thread pointer, if it has one below 128.
    fn thread_pointer(&self) -> Option<u8> {
        None
    }

    /// What fills the gaps between functions, and faults if it is run.
    fn trap(&self) -> u8;

    /// What `crti.o` and `crtn.o` put around `.init` and `.fini`.
    fn around_fragment(&self) -> [&'static [u8]; 2];

    fn veneers(&self) -> Option<Veneers> {
        None
    }

    /// The size and alignment of a [`stub`](Self::stub).
    fn stub_size(&self) -> u64;

    /// Code to lie at `at`, which jumps to the address in `slot`.
    fn stub(&self, at: ExecutorAddr, slot: ExecutorAddr) -> Option<Vec<u8>>;

    fn thunk_size(&self) -> u64;

    /// Code that puts the address of `slot` in a scratch register, where the executor's lazy
    /// resolver expects it, and jumps to `next`.
    fn thunk(&self, at: ExecutorAddr, slot: ExecutorAddr, next: ExecutorAddr) -> Option<Vec<u8>>;

    /// Code of at most a thunk's size that calls `resolver`, and jumps to what that leaves in the
    /// scratch register.
    fn resolve_and_jump(&self, at: ExecutorAddr, resolver: ExecutorAddr) -> Option<Vec<u8>>;

    /// Whether a call of `function` may lose that register.
    fn can_be_lazy(&self, _function: &[u8]) -> bool {
        true
    }

    fn stub_frames_size(&self) -> u64;

    /// A CIE and an FDE, to lie at `at`, for `size` bytes of stubs, thunks or veneers, none of which
    /// moves the stack. `resolving` is the offset of any [`resolve_and_jump`](Self::resolve_and_jump).
    fn stub_frames(
        &self,
        at: ExecutorAddr,
        stubs: ExecutorAddr,
        size: u32,
        resolving: Option<u32>,
    ) -> Option<Vec<u8>>;
}
