//! The counts that tests and benchmarks go by.

/// What the registry holds and has done, in the whole process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Calls so far of `__jit_debug_register_code`, each of which stops a debugged process.
    pub rendezvous: u64,
    /// Functions, objects and images that are registered or pending.
    pub registrations: usize,
    /// ELF files on the debugger's list.
    pub entries: usize,
    /// Requests, to register or to unregister, that wait for a flush.
    pub pending: usize,
    /// Bytes of debug information held, on the list or pending.
    pub bytes: usize,
    /// Unwind tables as the unwinder counts them, that is, after compaction. All that it finds by
    /// asking this crate count as one.
    pub unwind_tables: usize,
}
