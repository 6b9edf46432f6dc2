//! Functions that their engine describes to nobody, found by reading its code.
//!
//! LLVM writes no unwind rules for a function that cannot throw, and Halide's pipelines and Taichi's
//! kernels cannot. But each module gets executable pages of its own, which hold nothing but
//! functions end to end. Other engines mix data with code, so only these two are tried.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use jitscope_debug_object::Address;
use jitscope_debug_object::described::Unwind;
use jitscope_gpu::input::{Budget, Memory, PAGE_SIZE};

use super::table::RecordId;
use super::unwind::{self, Entry};
use crate::arch::{self, Cpu, Flow};
use crate::process::{FileMapping, Program};
use crate::sources::pace::{Depth, Pace};

/// How the names of the engines' files start.
const ENGINES: [&str; 3] = ["libHalide", "taichi_python", "libtaichi"];
/// For the code that one look reads.
const SIZE_LIMIT: u64 = 64 << 20;
/// LLVM starts a function at a multiple of this, and pads with `nop`s.
const ALIGNMENT: usize = 16;

/// What has happened since the last look. Apply `removed` first.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) added: Vec<(RecordId, Range<Address>, Unwind)>,
    pub(super) removed: Vec<RecordId>,
}

#[derive(Default)]
pub(super) struct BareCode {
    /// `None` if the program has neither engine.
    pub(super) engine: Option<PathBuf>,
    /// Each with its code as it was first read.
    functions: BTreeMap<Address, (RecordId, Vec<u8>)>,
    /// The memory that they were found in.
    searched: Vec<Range<Address>>,
    has_new_mappings: bool,
    /// About how many reads a look at everything takes.
    reads: usize,
    pace: Pace,
}

impl BareCode {
    pub(super) fn follow_mappings(&mut self, mappings: &[FileMapping]) {
        let mut paths = mappings.iter().map(FileMapping::original_path);
        let engine = paths.find(|path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            ENGINES.iter().any(|engine| name.starts_with(engine.as_bytes()))
        });
        self.engine = engine.map(PathBuf::from).or(self.engine.take());
        self.has_new_mappings = true;
    }

    pub(super) fn changes(&mut self, program: &dyn Program) -> Changes {
        let mut changes = Changes::default();
        let (Some(_), Ok(cpu)) = (&self.engine, arch::cpu(program.machine())) else {
            return changes;
        };
        let depth = self.pace.depth(self.reads);
        if !std::mem::take(&mut self.has_new_mappings) && depth == Depth::Changes {
            return changes;
        }

        let ranges = program.anonymous_code();
        let mut earlier = std::mem::take(&mut self.functions);
        let budget = &mut Budget::new(SIZE_LIMIT);
        for range in &ranges {
            if depth == Depth::Changes && self.searched.contains(range) {
                self.functions.extend(earlier.extract_if(range.clone(), |_, _| true));
            } else if let Ok(code) =
                (program as &dyn Memory).copy(range.start, range.end.0 - range.start.0, budget)
            {
                self.search(cpu, range.start, &code, &mut earlier, &mut changes);
            }
        }
        changes.removed.extend(earlier.into_values().map(|(id, _)| id));
        let pages: u64 = ranges.iter().map(|it| (it.end.0 - it.start.0) / PAGE_SIZE).sum();
        // Listing the mappings costs as much as many reads.
        self.reads = 1000 + 4 * pages as usize;
        self.searched = ranges;
        self.pace.finished(depth);
        changes
    }

    /// Takes the functions that are still there from `earlier`, and adds the new ones.
    fn search(
        &mut self,
        cpu: &Cpu,
        base: Address,
        code: &[u8],
        earlier: &mut BTreeMap<Address, (RecordId, Vec<u8>)>,
        changes: &mut Changes,
    ) {
        let mut offset = 0;
        while let Some(rest) = code.get(offset..).filter(|rest| !rest.is_empty()) {
            let start = base + offset as u64;
            let is_known = earlier.get(&start).is_some_and(|(_, then)| is_same(cpu, then, rest));
            let function = if is_known {
                earlier.remove(&start)
            } else {
                first_function(cpu, rest).map(|code| {
                    let (id, size) = (RecordId::next(), code.len());
                    let rules = unwind::read(cpu, Entry::Unknown, code, size).rules;
                    changes.added.push((id, start..start + size as u64, Unwind::Rules(rules)));
                    (id, code.to_vec())
                })
            };
            offset +=
                function.as_ref().map_or(1, |(_, code)| code.len()).next_multiple_of(ALIGNMENT);
            self.functions.extend(function.map(|function| (start, function)));
        }
    }
}

/// Whether `now` starts with `then`, but for a debugger's breakpoints.
fn is_same(cpu: &Cpu, then: &[u8], now: &[u8]) -> bool {
    let step = cpu.breakpoint.len();
    let mut pairs = then.chunks(step).zip(now.chunks(step));
    now.starts_with(then)
        || now.len() >= then.len() && pairs.all(|(then, now)| then == now || now == cpu.breakpoint)
}

/// The function that `code` starts with. It ends where execution cannot run on, no branch leads
/// further, and padding or the next multiple of the alignment follows.
fn first_function<'a>(cpu: &Cpu, code: &'a [u8]) -> Option<&'a [u8]> {
    let code = &code[..code.len().min(unwind::MAX_CODE as usize)];
    let (mut end, mut furthest_target) = (0, 0);
    while let Some(instruction) = (cpu.decode)(&code[end..]) {
        if let Flow::Branch(distance) | Flow::Jump(distance) = instruction.flow {
            // A target outside is a tail call's.
            let target = end.checked_add_signed(distance as isize).filter(|&it| it < code.len());
            furthest_target = furthest_target.max(target.unwrap_or(0));
        }
        end += instruction.length;
        let runs_on = matches!(instruction.flow, Flow::Next | Flow::Call | Flow::Branch(_));
        if !runs_on && end > furthest_target && is_padded(code, end) {
            break;
        }
    }
    code.get(..end).filter(|code| !code.is_empty())
}

/// Whether nothing that runs lies between `end` and the next multiple of the alignment.
fn is_padded(code: &[u8], end: usize) -> bool {
    /// x86-64's two forms, which may have prefixes, and AArch64's.
    const NOPS: [&[u8]; 3] = [b"\x90", b"\x0f\x1f", b"\x1f\x20\x03\xd5"];
    let gap = code.get(end..end.next_multiple_of(ALIGNMENT)).unwrap_or_default();
    let prefixes = gap.iter().take_while(|byte| matches!(byte, 0x66 | 0x2e)).count();
    gap.iter().all(|&byte| byte == 0) || NOPS.iter().any(|nop| gap[prefixes..].starts_with(nop))
}

/// Checks that the functions found in `code` lie in it, and are recognised at the next look.
#[cfg(any(test, feature = "fuzzing"))]
pub(super) fn fuzz(code: &[u8]) {
    for cpu in jitscope_debug_object::Machine::ALL.iter().filter_map(|&it| arch::cpu(it).ok()) {
        let (mut bare, mut changes) = (BareCode::default(), Changes::default());
        bare.search(cpu, Address::NULL, code, &mut BTreeMap::new(), &mut changes);
        assert!(changes.added.drain(..).all(|(_, found, _)| found.end.0 <= code.len() as u64));
        let earlier = &mut std::mem::take(&mut bare.functions);
        bare.search(cpu, Address::NULL, code, earlier, &mut changes);
        assert!(earlier.is_empty() && changes.added.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use jitscope_debug_object::Machine;

    use super::*;

    #[test]
    fn a_function_ends_after_its_last_branch_and_outlasts_a_breakpoint() {
        let cpu = arch::cpu(Machine::X86_64).unwrap();
        // je 16; ret; nop...   16: ret; nop...   32: push rax; pop rax; ret
        let mut code = [0x90; 64];
        code[..3].copy_from_slice(b"\x74\x0e\xc3");
        code[16] = 0xc3;
        code[32..].copy_from_slice(&[&b"\x50\x58\xc3"[..], &[0; 29]].concat());
        fuzz(&code);

        let mut bare = BareCode::default();
        let mut new_in = |code: &[u8]| {
            let (mut earlier, mut changes) =
                (std::mem::take(&mut bare.functions), Changes::default());
            bare.search(cpu, Address::NULL, code, &mut earlier, &mut changes);
            changes.added.iter().map(|(_, code, _)| (code.start.0, code.end.0)).collect::<Vec<_>>()
        };
        assert_eq!(new_in(&code), [(0, 17), (32, 35)]);
        (code[0], code[33]) = (0xcc, 0x59);
        assert_eq!(new_in(&code), [(32, 35)]);
    }
}
