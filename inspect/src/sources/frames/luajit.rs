//! Unwind rules for LuaJIT's traces on x86-64.
//!
//! LuaJIT registers one FDE for each area of traces, with a personality routine and no rules: its
//! own errors never unwind past a trace. Nor is there a frame pointer, and each trace moves the stack
//! pointer by its own amount.
//!
//! But a trace only extends the interpreter's frame, and the running `lua_State` records where that
//! is. Traces keep `r14` pointing into the global state, which names that `lua_State`. A trace cannot
//! call back into Lua, so the record is always of the trace's own frame.

use gimli::constants as dw;
use gimli::{X86_64, leb128};
use jitscope_debug_object::described::Unwind;
use jitscope_debug_object::{Address, Machine};
use jitscope_gpu::input::{Budget, Memory};

use crate::process::{FileMapping, Program};

/// For the code of the file that LuaJIT is linked into.
const MAX_CODE: u64 = 256 << 20;

/// The interpreter's frame, with the return address.
const FRAME_SIZE: u8 = 80;
/// The low bits of the record are flags.
const FLAGS: u8 = 3;
/// Where the caller's registers are, in words below the frame's top. The last two are saved on
/// entering a trace.
const SAVED: [(gimli::Register, u8); 6] = [
    (X86_64::RBP, 2),
    (X86_64::RBX, 3),
    (X86_64::R15, 4),
    (X86_64::R14, 5),
    (X86_64::R12, 10),
    (X86_64::R13, 11),
];

/// `None` unless `personality` is in a file with LuaJIT's interpreter.
pub(super) fn rules(
    program: &dyn Program,
    mappings: &[FileMapping],
    personality: Address,
) -> Option<Unwind> {
    let text =
        FileMapping::at(mappings, personality).filter(|_| program.machine() == Machine::X86_64);
    let (start, end) = text.map(|it| (it.range.start, it.range.end))?;
    let code = (program as &dyn Memory).copy(start, end.0 - start.0, &mut Budget::new(MAX_CODE));
    rules_from(&code.ok()?)
}

/// The two fields move between versions, so their offsets are taken from the code that sets them.
pub(super) fn rules_from(code: &[u8]) -> Option<Unwind> {
    let (frame_field, state_field) = code.windows(11).find_map(|code| match *code {
        // mov [rbp + frame], rsp; mov [r14 + state], rbp
        [0x48, 0x89, 0x65, frame @ ..0x80, 0x49, 0x89, 0xae, a, b, c, d] => {
            Some((frame, i32::from_le_bytes([a, b, c, d])))
        }
        _ => None,
    })?;

    let mut top = vec![dw::DW_OP_breg14.0];
    leb128::write::signed(&mut top, state_field.into()).ok()?;
    top.extend([dw::DW_OP_deref.0, dw::DW_OP_plus_uconst.0, frame_field, dw::DW_OP_deref.0]);
    top.extend([dw::DW_OP_const1s.0, !FLAGS, dw::DW_OP_and.0, dw::DW_OP_plus_uconst.0, FRAME_SIZE]);

    let mut rules = [&[dw::DW_CFA_def_cfa_expression.0, top.len() as u8], &top[..]].concat();
    for (register, words) in SAVED {
        rules.extend([dw::DW_CFA_offset.0 | register.0 as u8, words]);
    }
    Some(Unwind::Instructions(rules))
}
