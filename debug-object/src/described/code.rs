//! Where a function's code lies: in one part, or in several.
//!
//! An engine names a place in the code by its *offset*, which counts through the parts as if they
//! lay end to end.

use std::iter;
use std::ops::Range;

use crate::{Address, Error};

pub(super) type Offsets = Range<u64>;

#[derive(Clone, Debug)]
pub(super) struct Code {
    /// The part that starts with the entry point.
    pub(super) first: Range<Address>,
    pub(super) others: Vec<Range<Address>>,
}

/// One stretch of a function's code.
pub(super) struct Part {
    pub(super) offsets: Offsets,
    pub(super) addresses: Range<Address>,
}

impl Code {
    pub(super) fn parts(&self) -> impl Iterator<Item = Part> {
        iter::once(&self.first).chain(&self.others).scan(0_u64, |offset, addresses| {
            let start = *offset;
            *offset = start.saturating_add(addresses.end.0.saturating_sub(addresses.start.0));
            Some(Part { offsets: start..*offset, addresses: addresses.clone() })
        })
    }

    pub(super) fn size(&self) -> u64 {
        self.parts().last().map_or(0, |last| last.offsets.end)
    }

    pub(super) fn is_split(&self) -> bool {
        !self.others.is_empty()
    }

    /// The addresses of `offsets`, a range for each part that they touch.
    pub(super) fn addresses(&self, offsets: Offsets) -> impl Iterator<Item = Range<Address>> {
        self.parts().filter_map(move |Part { offsets: own, addresses }| {
            let (start, end) = (offsets.start.max(own.start), offsets.end.min(own.end));
            let address = |offset| Address(addresses.start.0 + (offset - own.start));
            (start < end).then(|| address(start)..address(end))
        })
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let empty = self.parts().find(|part| part.addresses.is_empty());
        empty.map_or(Ok(()), |part| Err(Error::InvalidRange(part.addresses)))
    }
}
