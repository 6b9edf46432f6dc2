//! Handing sections to the process's unwinder, in the form that it takes.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::Arc;
use std::{iter, ptr, slice};

use jitscope_debug_object::Error;
use smallvec::SmallVec;

use super::probe::{UNWINDER, Unwinder};
use crate::Address;
use crate::system::unwinder::{
    __deregister_frame, __deregister_frame_info, __register_frame, __register_frame_info_table,
};

/// Whether several sections can, and should, be registered as one.
pub(super) fn wants_merging() -> bool {
    *UNWINDER == Unwinder::LibgccList
}

/// An `.eh_frame` section that is valid for as long as this value lives, or the unwinder has it.
pub(super) struct EhFrame(*const [u8]);

// SAFETY: the section is never written to.
unsafe impl Send for EhFrame {}

impl EhFrame {
    /// # Safety
    /// As for [`UnwindTable::register`](crate::UnwindTable::register).
    pub(super) unsafe fn new(start: *const u8, size: usize) -> Result<Self, Error> {
        // SAFETY: the caller promises that the bytes are readable.
        let bytes = unsafe { slice::from_raw_parts(start, size) };
        let records: usize = records(bytes).map(<[u8]>::len).sum();
        if !bytes[records..].starts_with(&[0; 4]) {
            return Err(Error::InvalidUnwindRules(format!(
                "at offset {records:#x} is neither a whole record nor the four zero bytes that end it"
            )));
        }
        Ok(Self(bytes))
    }

    /// The code and the address of each FDE, in order of code.
    pub(super) fn functions(&self) -> Option<Vec<(Range<Address>, Address)>> {
        // SAFETY: the type's invariant.
        jitscope_debug_object::index_eh_frame(unsafe { &*self.0 }, self.0.cast::<u8>().into())
    }

    fn fdes(&self) -> impl Iterator<Item = *const u8> {
        // SAFETY: the type's invariant.
        let records = records(unsafe { &*self.0 });
        records.filter(|record| record[4..8] != [0; 4]).map(<[u8]>::as_ptr)
    }
}

/// The CIEs and FDEs of a section, up to the terminator or the first that is cut short.
fn records(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let length = u32::from_le_bytes(*rest.first_chunk()?) as usize;
        if length < 4 { None } else { rest.split_off(..4 + length) }
    })
}

/// Room for libgcc's `struct object`, which is six words.
pub(super) struct Record(UnsafeCell<[usize; 8]>);

// SAFETY: libgcc writes to a record only under its own lock.
unsafe impl Sync for Record {}

/// One section that the unwinder knows until this is dropped: what `__register_frame` was given.
pub(super) struct Single(SmallVec<[*const u8; 1]>);

// SAFETY: the pointers are only passed to the unwinder, which is thread-safe.
unsafe impl Send for Single {}

impl Single {
    pub(super) fn hand_over(section: &EhFrame) -> Self {
        let frames: SmallVec<_> = match *UNWINDER {
            Unwinder::Llvm => section.fdes().collect(),
            _ => section.fdes().take(1).map(|_| section.0.cast()).collect(),
        };
        // SAFETY: each is what this unwinder takes, and is valid by the invariant of `EhFrame`.
        frames.iter().for_each(|&frame| unsafe { __register_frame(frame) });
        Self(frames)
    }
}

impl Drop for Single {
    fn drop(&mut self) {
        // SAFETY: `hand_over` registered each of them.
        self.0.iter().for_each(|&frame| unsafe { __deregister_frame(frame) });
    }
}

/// Sections that an unwinder which [`wants_merging`] knows as one, until [`Merged::take_back`].
pub(super) struct Merged {
    /// Ends in null.
    array: Vec<*const u8>,
    record: Arc<Record>,
}

// SAFETY: the pointers are only passed to the unwinder, which is thread-safe.
unsafe impl Send for Merged {}

impl Merged {
    pub(super) fn hand_over<'a>(sections: impl ExactSizeIterator<Item = &'a EhFrame>) -> Self {
        // libgcc will not deregister an array whose first 32 bits are zero, taking it for an empty
        // section. So the first pointer is to an empty section at an address ending in 4.
        static EMPTY: u64 = 0;
        let mut array = Vec::with_capacity(sections.len() + 2);
        array.push((&raw const EMPTY).cast::<u8>().wrapping_add(4));
        array.extend(sections.map(|section| section.0.cast::<u8>()));
        array.push(ptr::null());
        let record = Arc::new(Record(UnsafeCell::new([0; 8])));
        // SAFETY: the sections are valid, and the array and the record live until `take_back`.
        unsafe { __register_frame_info_table(array.as_ptr(), record.0.get().cast()) };
        Self { array, record }
    }

    /// Deregisters the sections.
    ///
    /// libgcc reads its record once more after releasing its lock, so if any lookup has used the
    /// record it is returned, and must live as long as any of the sections' code can be unwound.
    pub(super) fn take_back(self) -> Option<Arc<Record>> {
        // SAFETY: `hand_over` registered it, and libgcc no longer writes to the record afterwards.
        // Its first word is the lowest address covered, which is -1 until the first lookup.
        unsafe {
            __deregister_frame_info(self.array.as_ptr().cast());
            ((*self.record.0.get())[0] != usize::MAX).then_some(self.record)
        }
    }
}
