//! Tables that the unwinder is never given, and finds by [asking](crate::system::intercept).
//!
//! Two of the three unwinders search what they are given one table at a time, and merging helps
//! only libgcc, and only where nobody else's code can come to lie in between. Here each change and
//! each search is one step in an ordered map, wherever the code lies.
//!
//! A search may come from a signal handler that has interrupted a change, so it cannot wait. The map
//! is therefore kept twice, and changes are made to one copy after the other.

use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, TryLockError};

use jitscope_debug_object::ranges::RangeMap;

use crate::Address;
use crate::system::unwinder::Answer;

/// For each table, its functions in order of address.
type Map = RangeMap<Arc<[Function]>>;

static COPIES: [RwLock<Map>; 2] = [const { RwLock::new(Map::new()) }; 2];

struct Function {
    code: Range<Address>,
    header: [u8; Answer::HEADER],
}

impl Function {
    /// The header leads to the one FDE both ways: libgcc reads on from where it says the section
    /// starts, and LLVM's unwinder uses its table.
    fn new((code, fde): (Range<Address>, Address)) -> Self {
        const FOUR_BYTES: u8 = 3;
        const EIGHT_BYTES: u8 = 4;
        let mut header = [0; Answer::HEADER];
        header[..4].copy_from_slice(&[1, EIGHT_BYTES, FOUR_BYTES, EIGHT_BYTES]);
        header[4..12].copy_from_slice(&fde.0.to_ne_bytes());
        header[12..16].copy_from_slice(&1_u32.to_ne_bytes());
        header[16..24].copy_from_slice(&code.start.0.to_ne_bytes());
        header[24..].copy_from_slice(&fde.0.to_ne_bytes());
        Self { code, header }
    }
}

pub(super) fn answer(address: Address) -> Option<Answer> {
    read(|map| {
        let functions = map.get(address)?;
        let after = functions.partition_point(|function| function.code.start <= address);
        let Function { code, header } = functions[..after].last()?;
        code.contains(&address).then(|| Answer { code: code.clone(), header: header.as_ptr() })
    })
}

fn read<T>(look: impl Fn(&Map) -> T) -> T {
    let mut copy = 0;
    loop {
        match COPIES[copy].try_read() {
            Ok(map) => return look(&map),
            Err(TryLockError::Poisoned(map)) => return look(&map.into_inner()),
            Err(TryLockError::WouldBlock) => copy = 1 - copy,
        }
    }
}

/// The right to change the map. There is one, so that one copy is always free.
pub(super) struct Directory;

impl Directory {
    fn write<T>(&mut self, change: impl Fn(&mut Map) -> T) -> [T; 2] {
        COPIES.each_ref().map(|it| change(&mut it.write().unwrap_or_else(PoisonError::into_inner)))
    }

    pub(super) fn is_empty(&self) -> bool {
        read(Map::is_empty)
    }

    pub(super) fn overlap(&self, code: &Range<Address>) -> Option<Range<Address>> {
        read(|map| Some(map.overlapping(code).next()?.0))
    }

    /// Adds the table for `code`, given the code and the address of each FDE in order.
    pub(super) fn add(&mut self, code: &Range<Address>, functions: Vec<(Range<Address>, Address)>) {
        let functions: Arc<[_]> = functions.into_iter().map(Function::new).collect();
        self.write(|map| map.insert(code.clone(), Arc::clone(&functions)));
    }

    /// Says whether there was a table whose code begins at `start`.
    pub(super) fn remove(&mut self, start: Address) -> bool {
        self.write(|map| map.remove(start))[0].is_some()
    }
}
