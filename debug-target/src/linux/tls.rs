//! Where a thread keeps a file's thread-local variables, under glibc.
//!
//! A file's block either lies at a fixed distance from the thread pointer, or is allocated on first
//! use and found through the thread's vector of blocks. The file's `link_map` says which.

use super::glibc::Glibc;
use super::inferior::Inferior;
use crate::arch::native;
use crate::error::{Error, Result};
use crate::ids::{Address, Tid};

impl Inferior {
    /// The start of a thread's block for the file that `link_map` describes. A static program has
    /// no `link_map`, and is named by zero.
    pub(super) fn thread_storage(&mut self, tid: Tid, link_map: Address) -> Result<Address> {
        let thread_pointer = self.general(tid)?.thread_pointer();
        let mut module = 1;
        if link_map.0 != 0 && thread_pointer.0 != 0 {
            let fields = self.glibc().ok_or(Error::NoThreadStorage)?;
            if let offset @ 1.. =
                self.read_pointer(link_map + fields.static_offset)?.0.cast_signed()
            {
                return Ok(native::static_block(thread_pointer, offset.cast_unsigned()));
            }
            module = self.read_pointer(link_map + fields.module_id)?.0;
        }
        // Entries are two words long, and the one before the first holds the vector's length.
        let vector = self.read_pointer(native::block_vector_pointer(thread_pointer))?;
        if !(1..=self.read_pointer(vector - 16)?.0).contains(&module) {
            return Err(Error::NoThreadStorage);
        }
        match self.read_pointer(vector + module.wrapping_mul(16))? {
            Address(0 | u64::MAX) => Err(Error::NoThreadStorage),
            block => Ok(block),
        }
    }

    /// The thread's `pthread_t`, once it has one.
    pub(super) fn thread_handle(&mut self, tid: Tid) -> Option<Address> {
        if self.thread(tid).ok()?.handle.is_none() {
            let pointer = Some(self.general(tid).ok()?.thread_pointer()).filter(|at| at.0 != 0)?;
            let handle = native::thread_handle(pointer, || Some(self.glibc()?.thread_size));
            self.thread(tid).ok()?.handle = handle;
        }
        self.thread(tid).ok()?.handle
    }

    /// Ask only once a thread has a thread pointer. Before that, libc may not have been loaded.
    fn glibc(&self) -> Option<Glibc> {
        *self.glibc.get_or_init(|| Glibc::of(self.any_thread()))
    }
}
