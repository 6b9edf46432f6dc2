//! Which entries to merge next, inside the runtime and in front of a debugger alike.
//!
//! Merging shortens the list, and makes each later removal rewrite more. Where code comes and goes
//! at random, a removal costs as much as the average entry holds, however the entries are arranged.
//! So the smallest entries are always merged, and the rest only on *credit*, which new code earns
//! and rewriting uses up. An engine that mostly adds gets large entries, and one that mostly
//! replaces gets entries of about six, at a flat cost.

use std::collections::BTreeMap;

use crate::tiers::LIMITS;

/// The most weight that is merged. It takes well under a millisecond.
pub const QUICK: usize = LIMITS[1];
/// An entry of up to this many members is rewritten whole when one goes, and a larger one is split.
pub const LEAF: usize = 10;
/// A heavier remnant stays out of the first tier, or every removal would set off a merge.
const SCRAP: usize = 3;

/// Enough to take a unit of weight through every tier twice.
const EARNINGS: isize = 2 * LIMITS.len() as isize;
/// Enough for a few dozen of the largest merges.
const MOST_CREDIT: isize = 32 * QUICK as isize;

/// Where an entry's members come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A request or a merge.
    Whole,
    /// A larger entry.
    Remnant,
}

/// Entries that are each lighter than `full`, and are merged once they weigh that together.
#[derive(Clone)]
struct Tier<Id> {
    full: usize,
    entries: BTreeMap<Id, usize>,
    weight: usize,
}

/// The entries that may be merged, by their ids.
#[derive(Clone)]
pub struct Schedule<Id> {
    tiers: [Tier<Id>; 2],
    credit: isize,
}

impl<Id: Copy + Ord> Default for Schedule<Id> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Id: Copy + Ord> Schedule<Id> {
    /// With no entry and no credit.
    pub const fn new() -> Self {
        const fn tier<Id>(full: usize) -> Tier<Id> {
            Tier { full, entries: BTreeMap::new(), weight: 0 }
        }
        Self { tiers: [tier(LIMITS[0]), tier(QUICK)], credit: 0 }
    }

    /// Images weigh nothing and heavy entries too much, so neither is ever merged.
    pub fn insert(&mut self, entry: Id, weight: usize, origin: Origin) {
        let lowest = usize::from(origin == Origin::Remnant && weight > SCRAP);
        let mut tiers = self.tiers[lowest..].iter_mut();
        if let Some(tier) = tiers.find(|tier| (1..tier.full).contains(&weight)) {
            tier.entries.insert(entry, weight);
            tier.weight += weight;
        }
    }

    /// Keeps an entry from being merged.
    pub fn remove(&mut self, entry: Id) {
        for tier in &mut self.tiers {
            tier.weight -= tier.entries.remove(&entry).unwrap_or(0);
        }
    }

    /// Pays in for new code.
    pub fn earn(&mut self, weight: usize) {
        self.credit = (self.credit + EARNINGS * weight as isize).min(MOST_CREDIT);
    }

    /// The debt is limited by how many `members` are left, so that it does not outlive them.
    pub fn charge(&mut self, weight: usize, members: usize) {
        self.credit = (self.credit - weight as isize).max(-2 * members as isize);
    }

    /// Takes enough entries to fill the highest tier that can be filled and paid for, if any.
    /// Fewer entries than `fewest` are left as they are.
    pub fn take_due(&mut self, fewest: usize) -> Vec<Id> {
        let is_due = |&top: &usize| {
            let full = self.tiers[top].full;
            let weight: usize = self.tiers[..=top].iter().map(|tier| tier.weight).sum();
            let count: usize = self.tiers[..=top].iter().map(|tier| tier.entries.len()).sum();
            let is_paid = top == 0 || self.credit >= full as isize;
            weight >= full && count >= fewest && is_paid
        };
        let Some(top) = (0..self.tiers.len()).rfind(is_due) else { return Vec::new() };
        let (mut taken, mut due) = (0, Vec::new());
        for tier in &mut self.tiers[..=top] {
            while taken < QUICK
                && let Some((entry, weight)) = tier.entries.pop_first()
            {
                tier.weight -= weight;
                taken += weight;
                due.push(entry);
            }
        }
        self.credit -= if top > 0 { taken as isize } else { 0 };
        due
    }
}
