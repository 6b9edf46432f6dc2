//! Who describes each address. Debuggers go wrong where two descriptions overlap.

use std::collections::BTreeMap;
use std::ops::Range;

use jitscope_debug_object::Region;

use super::member_id::MemberId;
use crate::arch::PAGE_SIZE;
use crate::{Address, Error};

/// Disjoint ranges, by their start.
pub(super) struct Claims(BTreeMap<Address, Claim>);

struct Claim {
    end: Address,
    owner: MemberId,
}

impl Claims {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Gives `owner` all of `regions`, or none.
    pub(super) fn claim(&mut self, regions: &[Region], owner: MemberId) -> Result<(), Error> {
        for Region { range, .. } in regions {
            if let Some(registered) = self.overlap(range) {
                return Err(Error::Overlap { new: range.clone(), registered });
            }
        }
        for Region { range, .. } in regions {
            self.0.insert(range.start, Claim { end: range.end, owner });
        }
        Ok(())
    }

    pub(super) fn release(&mut self, regions: &[Region]) {
        for region in regions {
            self.0.remove(&region.range.start);
        }
    }

    /// The last claimed range that overlaps `range`.
    pub(super) fn overlap(&self, range: &Range<Address>) -> Option<Range<Address>> {
        let (&start, claim) = self.0.range(..range.end).next_back()?;
        (claim.end > range.start).then_some(start..claim.end)
    }

    pub(super) fn starts_at(&self, address: Address) -> bool {
        self.0.contains_key(&address)
    }

    pub(super) fn owner(&self, address: Address) -> Option<MemberId> {
        let (_, claim) = self.0.range(..=address).next_back()?;
        (address < claim.end).then_some(claim.owner)
    }

    /// The owners of the ranges that end less than a page before `address`, nearest first.
    pub(super) fn owners_just_before(&self, address: Address) -> impl Iterator<Item = MemberId> {
        let claims = self.0.range(..address).rev().map(|(_, claim)| claim);
        claims.take_while(move |claim| address.0 - claim.end.0 < PAGE_SIZE).map(|claim| claim.owner)
    }
}
