//! A copy of one of HotSpot's C++ objects, whose fields are then read by their offsets.

use jitscope_debug_object::Address;
use jitscope_debug_object::cursor::Cursor;
use jitscope_gpu::input::Memory;

#[derive(PartialEq, Eq)]
pub(super) struct Object {
    pub(super) address: Address,
    bytes: Vec<u8>,
}

impl Object {
    /// `size` must come from the [tables](super::tables), which keep it small.
    pub(super) fn read(memory: &dyn Memory, address: Address, size: u64) -> Option<Self> {
        let mut bytes = vec![0; size as usize];
        memory.read(address, &mut bytes).ok()?;
        Some(Self { address, bytes })
    }

    pub(super) fn unsigned(&self, offset: u64, width: u8) -> Option<u64> {
        Cursor::new("an object", &self.bytes).at(offset as usize).fixed(width).ok()
    }

    /// `None` if it is null.
    pub(super) fn pointer(&self, offset: u64) -> Option<Address> {
        self.unsigned(offset, 8).filter(|&it| it != 0).map(Address)
    }
}

/// The pointer at `address`, unless it is null.
pub(super) fn follow(memory: &dyn Memory, address: Address) -> Option<Address> {
    Object::read(memory, address, 8)?.pointer(0)
}

pub(super) fn unsigned(memory: &dyn Memory, address: Address, width: u8) -> Option<u64> {
    Object::read(memory, address, width.into())?.unsigned(0, width)
}
