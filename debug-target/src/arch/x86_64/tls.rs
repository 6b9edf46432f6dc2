//! What lies around the thread pointer: variables below, and glibc's record of the thread above.

use crate::ids::Address;

/// A file's block, by the offset that its `link_map` holds.
pub(crate) fn static_block(thread_pointer: Address, offset: u64) -> Address {
    thread_pointer - offset
}

/// Where the address of the thread's vector of blocks is kept.
pub(crate) fn block_vector_pointer(thread_pointer: Address) -> Address {
    thread_pointer + 8
}

/// The `pthread_t`, which is the address of that record.
pub(crate) fn thread_handle(
    thread_pointer: Address,
    _record_size: impl FnOnce() -> Option<u64>,
) -> Option<Address> {
    Some(thread_pointer)
}
