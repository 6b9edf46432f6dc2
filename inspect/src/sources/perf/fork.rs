//! The code that a process has inherited from those that it was forked from.
//!
//! Their files do not say which records were written before the fork. But inherited code is still the
//! same in both processes, while what the parent has compiled since is not in the child at all.

use std::iter;

use super::record::Record;
use super::unwind::MAX_CODE;
use crate::arch;
use crate::process::{Process, Program};

/// More generations than any server has between its engine and a worker.
const MAX_ANCESTORS: usize = 8;

/// The live processes that `program` descends from with no exec in between, oldest first.
pub(super) fn ancestors(program: &dyn Program) -> Vec<Process> {
    let parent = |child: &dyn Program| Process::open(child.identity().ok()?.forked_from?).ok();
    let mut ancestors: Vec<_> =
        iter::successors(parent(program), |child| parent(child)).take(MAX_ANCESTORS).collect();
    ancestors.reverse();
    ancestors
}

pub(super) fn is_inherited(record: &Record, ancestor: &dyn Program, child: &dyn Program) -> bool {
    let read = |program: &dyn Program| {
        let mut code = vec![0; record.size().min(MAX_CODE) as usize];
        program.read(record.code.start, &mut code).ok().map(|()| code)
    };
    let (Some(theirs), Some(ours), Ok(cpu)) =
        (read(ancestor), read(child), arch::cpu(child.machine()))
    else {
        return false;
    };
    // A debugger may have put breakpoints into either.
    let pairs = iter::zip(theirs.chunks(cpu.code_alignment), ours.chunks(cpu.code_alignment));
    let mut pairs =
        pairs.filter(|&(theirs, ours)| theirs != cpu.breakpoint && ours != cpu.breakpoint);
    let is_written = pairs.clone().any(|(_, ours)| ours.iter().any(|&byte| byte != 0));
    is_written && pairs.all(|(theirs, ours)| theirs == ours)
}
