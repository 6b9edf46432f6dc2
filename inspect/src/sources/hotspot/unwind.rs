//! Unwind rules for a JVM that was started without `-XX:+PreserveFramePointer`, on x86-64.
//!
//! Its compiled code uses `rbp` as it would any register. But such a frame has a fixed size, which
//! the blob gives, and starts with the caller's `rbp` as any other does.

use gimli::constants as dw;
use jitscope_debug_object::Address;
use jitscope_debug_object::described::Unwind;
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
}

impl FrameLayout {
    /// `None` if the JVM keeps frame pointers.
    pub(super) fn new(memory: &dyn Memory, tables: &Tables) -> Result<Option<Self>, ReadError> {
        let layout = Self { words: tables.offset("CodeBlob::_frame_size")? };
        Ok((keeps_frame_pointers(memory, tables)? == Some(false)).then_some(layout))
    }

    /// Those of the interpreter.
    pub(super) fn rules(&self, blob: &Blob) -> Option<Unwind> {
        let is_interpreter =
            matches!(&blob.kind, BlobKind::Other { name } if **name == *b"Interpreter");
        is_interpreter.then(|| Unwind::Instructions(INTERPRETER.into()))
    }

    /// `None` for the stubs that have no fixed size. They keep a frame pointer.
    pub(super) fn size(&self, memory: &dyn Memory, blob: &Blob) -> Option<u32> {
        let words = object::unsigned(memory, blob.header + self.words, 4)?;
        u32::try_from(8 * words).ok().filter(|&size| size >= 16)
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
