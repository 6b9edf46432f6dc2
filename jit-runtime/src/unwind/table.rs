//! The handle to one registered `.eh_frame` section.

use std::ops::Range;

use super::tables;
use super::unwinder::EhFrame;
use crate::{Address, Error};

/// Keeps an `.eh_frame` section registered with the process's unwinder, libgcc's or LLVM's.
#[derive(Debug)]
#[must_use = "dropping an unwind table deregisters it; `std::mem::forget` keeps it for good"]
pub struct UnwindTable {
    start: Address,
    /// The section, if the caller did not keep it. Fields drop after `drop` has run.
    _section: Vec<u8>,
}

impl UnwindTable {
    /// Lets exceptions, panics and backtraces pass through `code`.
    ///
    /// # Errors
    /// If the section has no terminator, or `code` is empty or overlaps another table's; or on
    /// a system with no such unwinder, like Windows.
    ///
    /// # Safety
    /// The `size` bytes at `eh_frame` are a relocated `.eh_frame` section with correct rules, all
    /// of them for addresses in `code`. They stay readable and unchanged until the table is
    /// dropped, and no thread is in `code` or unwinding through it at that time.
    pub unsafe fn register(
        eh_frame: *const u8,
        size: usize,
        code: Range<Address>,
    ) -> Result<Self, Error> {
        crate::system::unwinder::require()?;
        if code.is_empty() {
            return Err(jitscope_debug_object::Error::InvalidRange(code).into());
        }
        let start = code.start;
        // SAFETY: the caller promises this, and dropping `Self` drops the section.
        let section = unsafe { EhFrame::new(eh_frame, size) }?;
        tables::add(code, section)?;
        Ok(Self { start, _section: Vec::new() })
    }

    /// # Safety
    /// As for [`register`](Self::register), except that the table keeps the section alive.
    pub(crate) unsafe fn register_owned(
        section: Vec<u8>,
        code: Range<Address>,
    ) -> Result<Self, Error> {
        // SAFETY: moving the vector leaves its bytes in place.
        let mut table = unsafe { Self::register(section.as_ptr(), section.len(), code) }?;
        table._section = section;
        Ok(table)
    }
}

impl Drop for UnwindTable {
    fn drop(&mut self) {
        tables::remove(self.start);
    }
}
