//! Unwind rules for a JVM that was started without `-XX:+PreserveFramePointer`, on x86-64.
//!
//! Its compiled code uses `rbp` as it would any register. But such a frame has a fixed size, which
//! the blob gives, and starts with the caller's `rbp` as any other does.

use gimli::constants as dw;
use jitscope_debug_object::Address;
use jitscope_debug_object::described::{Register, Unwind, UnwindRules};
use jitscope_gpu::input::{Memory, ReadError};

use super::blob::{Blob, BlobKind};
use super::object;
use super::tables::Tables;

const FLAG: &[u8] = b"PreserveFramePointer\0";
/// JDK 25 has about 1,200.
const MAX_FLAGS: u64 = 1 << 14;

/// The interpreter makes room for locals above its frame, so it saves the caller's `rsp` in it.
#[rustfmt::skip]
const INTERPRETER: [u8; 7] = [
    dw::DW_CFA_def_cfa.0, RBP, 16,
    dw::DW_CFA_offset.0 | RBP, 2,
    dw::DW_CFA_offset.0 | RSP, 3,
];
const RBP: u8 = gimli::X86_64::RBP.0 as u8;
const RSP: u8 = gimli::X86_64::RSP.0 as u8;

pub(super) struct FrameLayout {
    words: u64,
    /// How far into the code the frame is whole.
    complete_at: u64,
}

impl FrameLayout {
    /// `None` if the JVM keeps frame pointers. They are better, since they also hold in an epilogue.
    pub(super) fn new(memory: &dyn Memory, tables: &Tables) -> Result<Option<Self>, ReadError> {
        let layout = Self {
            words: tables.offset("CodeBlob::_frame_size")?,
            complete_at: tables.offset("CodeBlob::_frame_complete_offset")?,
        };
        Ok((keeps_frame_pointers(memory, tables)? == Some(false)).then_some(layout))
    }

    /// `None` for the stubs that have no fixed size. They keep a frame pointer.
    pub(super) fn rules(&self, memory: &dyn Memory, blob: &Blob) -> Option<Unwind> {
        if matches!(&blob.kind, BlobKind::Other { name } if **name == *b"Interpreter") {
            return Some(Unwind::Instructions(INTERPRETER.into()));
        }
        let words = object::unsigned(memory, blob.header + self.words, 4)?;
        let size = u32::try_from(8 * words).ok().filter(|&size| size >= 16)?;
        // Newer JDKs have only 16 bits for it. It is -1 in a stub that does not say.
        let complete_at = object::unsigned(memory, blob.header + self.complete_at, 2)? as i16;
        let at = usize::try_from(complete_at).unwrap_or(1);
        (blob.code.start + at as u64 <= blob.code.end).then_some(())?;
        let mut rules = UnwindRules::new();
        rules.frame(at, Register::RSP, size).saved(at, Register::RBP, -16);
        Some(Unwind::Rules(rules))
    }
}

fn keeps_frame_pointers(memory: &dyn Memory, tables: &Tables) -> Result<Option<bool>, ReadError> {
    let [first] = memory.words(tables.address("JVMFlag::flags")?)?;
    let [count] = memory.words(tables.address("JVMFlag::numFlags")?)?;
    let (name, value) = (tables.offset("JVMFlag::_name")?, tables.offset("JVMFlag::_addr")?);
    let size = tables.size("JVMFlag")?;
    let mut flags = (0..count.min(MAX_FLAGS)).map(|index| Address(first) + index * size);
    let flag = flags.find(|&flag| {
        let text = &mut [0; FLAG.len()];
        object::follow(memory, flag + name).is_some_and(|at| memory.read(at, text).is_ok())
            && text == FLAG
    });
    let value = flag.and_then(|flag| object::follow(memory, flag + value));
    Ok(value.and_then(|at| object::unsigned(memory, at, 1)).map(|value| value != 0))
}
