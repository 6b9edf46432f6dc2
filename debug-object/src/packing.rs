//! Writing any number of debug objects as the fewest files that can hold them.

use std::borrow::{Borrow, BorrowMut};
use std::ops::Range;

use crate::{Address, DebugObject, Elf};

/// A file, and the objects that keep their bytes in it.
#[derive(Debug)]
pub struct Packed<T> {
    /// What a debugger reads.
    pub file: Elf,
    /// In order of address.
    pub members: Vec<T>,
}

/// [Packs](Elf::pack) `members` as one file, or in halves for as long as ELF cannot hold them.
/// No members make no file.
pub fn pack<T: BorrowMut<DebugObject>>(
    mut members: Vec<T>,
    is_vacant: &dyn Fn(Range<Address>) -> bool,
) -> Vec<Packed<T>> {
    if members.is_empty() {
        return Vec::new();
    }
    let start = |member: &T| Borrow::<DebugObject>::borrow(member).start();
    if !members.is_sorted_by_key(start) {
        members.sort_by_cached_key(start);
    }
    match Elf::pack(&mut members, is_vacant) {
        Ok(file) => vec![Packed { file, members }],
        // One object always fits, so halving ends.
        Err(_) => {
            let upper = members.split_off(members.len() / 2);
            [members, upper].into_iter().flat_map(|half| pack(half, is_vacant)).collect()
        }
    }
}
