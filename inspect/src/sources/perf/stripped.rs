//! An engine that has been built with no unwind rules, as Bun is.
//!
//! Its own code lies between the frames that its records name. It keeps a frame pointer there, which
//! lldb would try and gdb would not.

use jitscope_debug_object::DebugObject;
use jitscope_debug_object::described::{Function, Unwind};
use jitscope_gpu::input::PAGE_SIZE;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

use crate::process::{FileMapping, Program};

/// Rules for all the code of the main program, if it has none.
pub(super) fn rules_for_program(program: &dyn Program) -> Option<DebugObject> {
    let mappings = program.mappings().ok()?;
    let (first, page) = (mappings.first()?, &mut [0; PAGE_SIZE as usize][..]);
    program.read(first.range.start, page).ok()?;
    let segments = elf::FileHeader64::<LE>::parse(&*page).ok()?.program_headers(LE, &*page).ok()?;
    let has = |kind| segments.iter().any(|segment| segment.p_type(LE) == kind);
    // A static program may have rules and no index of them.
    if has(elf::PT_GNU_EH_FRAME) || !has(elf::PT_INTERP) {
        return None;
    }
    let code = segments
        .iter()
        .find(|it| it.p_type(LE) == elf::PT_LOAD && it.p_flags(LE).contains(elf::PF_X))?;
    let start_in = |it: &FileMapping| {
        let start = it.range.start + code.p_offset(LE).checked_sub(it.offset)?;
        (it.path == first.path && it.range.contains(&start)).then_some(start)
    };
    // The page at which it starts may be mapped with the segment before it too.
    let start = mappings.iter().rev().find_map(start_in)?;
    let mut function = Function::new("program", start, usize::try_from(code.p_filesz(LE)).ok()?);
    let object = function.machine(program.machine()).unwind(Unwind::FramePointer).to_debug_object();
    Some(object.ok()?.only_unwind_rules())
}
