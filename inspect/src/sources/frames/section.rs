//! Copying an `.eh_frame` section of which only the start is known.

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, PAGE_SIZE};

/// Enough for the usual section, which has one function.
const FIRST_READ: u64 = 256;

/// A longer record is taken for memory that is no section.
const MAX_RECORD: u32 = 1 << 20;

/// The records up to the empty one that ends them.
pub(super) fn copy(memory: &dyn Memory, start: Address, budget: &mut Budget) -> Option<Vec<u8>> {
    let (mut bytes, mut record) = (Vec::new(), 0);
    loop {
        match bytes.get(record..).and_then(<[u8]>::first_chunk).copied().map(u32::from_le_bytes) {
            Some(0) => break,
            Some(MAX_RECORD..) => return None,
            Some(length) => record += 4 + length as usize,
            None => {
                // Read ahead, but touch no page that the section may not reach.
                let (at, needed) = (start + bytes.len() as u64, (record + 4 - bytes.len()) as u64);
                let rest_of_page = (start + record as u64 + 4).0.wrapping_neg() % PAGE_SIZE;
                let ahead = rest_of_page.min(FIRST_READ.max(bytes.len() as u64));
                let known = bytes.len();
                bytes.resize(known + budget.spend(needed + ahead).ok()?, 0);
                memory.read(at, &mut bytes[known..]).ok()?;
            }
        }
    }
    bytes.truncate(record);
    Some(bytes)
}
