//! Where threads have frames. Any word on a stack may be a return address, which errs on the safe side
//! and needs no unwind rules.

use std::ops::Range;

use jitscope_debug_object::ranges::RangeMap;
use jitscope_debug_target::{Address, Pid, Tid};
use jitscope_gdb_shim::wire::{Position, position_if_still};
use jitscope_inspect::Memory;
use jitscope_inspect::process::procfs::{self, Mapping};

/// The usual limit on a stack. One that lies in a larger mapping has no end that can be seen.
const DEEPEST: u64 = 8 << 20;
/// Erlang's stacks lie among its heaps, which are full of the addresses of code.
const NEAR: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct Stack {
    pub(super) tid: Tid,
    pub(super) pc: Address,
    /// Sorted and distinct.
    pub(super) returns: Vec<Address>,
    /// Those of them that are within [`NEAR`] of the stack pointer.
    pub(super) near: Vec<Address>,
}

impl Stack {
    pub(crate) fn may_have_frame_in(&self, code: &Range<Address>) -> bool {
        let first = self.returns.partition_point(|&it| it <= code.start);
        code.contains(&self.pc) || self.returns.get(first).is_some_and(|&it| it < code.end)
    }
}

/// Reads the stacks of one process.
#[derive(Clone, Default)]
pub(crate) struct Stacks {
    /// As last seen. A stack grows only downwards, so its end stays.
    mappings: RangeMap<()>,
}

impl Stacks {
    /// `link` is the link register, or null.
    pub(crate) fn read(
        &mut self,
        memory: &dyn Memory,
        mappings: impl FnOnce() -> Vec<Mapping>,
        tid: Tid,
        [pc, sp, link]: [Address; 3],
    ) -> Stack {
        let start = Address(sp.0 & !7);
        if self.mapping_at(start).is_none() {
            self.mappings = RangeMap::new();
            mappings().into_iter().for_each(|it| self.mappings.insert(it.start..it.end, ()));
        }
        let stack = self.mapping_at(start).unwrap_or(start..start);
        let mut bytes = vec![0; (stack.end.0 - start.0).min(DEEPEST) as usize];
        if memory.read(start, &mut bytes).is_err() {
            self.mappings = RangeMap::new();
        }
        let returns_in = |bytes: &[u8]| {
            let words = bytes.as_chunks().0.iter().map(|&word| Address(u64::from_le_bytes(word)));
            // A signed return address has its signature in the high bits.
            let words = words.chain([link]).map(|word| Address(word.0 & ((1 << 48) - 1)));
            let mut returns: Vec<_> =
                words.filter(|word| word.0 >= 1 << 16 && !stack.contains(word)).collect();
            returns.sort_unstable();
            returns.dedup();
            returns
        };
        Stack {
            tid,
            pc,
            returns: returns_in(&bytes),
            near: returns_in(&bytes[..bytes.len().min(NEAR)]),
        }
    }

    /// Those of a process's threads that are asleep or stopped, as far as the kernel tells us.
    pub(crate) fn read_still(&mut self, memory: &dyn Memory, pid: Pid) -> Vec<Stack> {
        let read = |tid: Tid| {
            let Position { pc, sp, link } = position_if_still(pid.0, tid.0)?;
            let mappings = || procfs::mappings(tid).unwrap_or_default();
            Some(self.read(memory, mappings, tid, [pc, sp, link].map(Address)))
        };
        procfs::threads(pid).into_iter().filter_map(read).collect()
    }

    fn mapping_at(&self, address: Address) -> Option<Range<Address>> {
        Some(self.mappings.overlapping(&(address..address + 1)).next()?.0)
    }
}
