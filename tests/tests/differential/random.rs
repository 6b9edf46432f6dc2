//! Random choices that depend on nothing but the seed, so that it names the same session everywhere.

use std::ops::RangeInclusive;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        let count = (range.end() - range.start() + 1) as u64;
        range.start() + ((mixed ^ (mixed >> 31)) % count) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.within(1..=odds) == 1
    }

    pub fn pick<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices: Vec<_> = choices.into_iter().collect();
        let last = choices.len().checked_sub(1)?;
        Some(choices.swap_remove(self.within(0..=last)))
    }
}
