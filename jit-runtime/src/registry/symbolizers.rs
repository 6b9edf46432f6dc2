//! The parsed DWARF of the members that were last asked about.

use std::collections::BTreeMap;

use jitscope_debug_object::Symbolizer;

use super::ids::MemberId;

/// In bytes of DWARF, which take a few times as much once parsed.
const CAPACITY: usize = 16 << 20;
/// What a member is counted as, so that 1,024 of the smallest fit and 8 of the largest.
const LEAST: usize = CAPACITY / 1024;
const MOST: usize = CAPACITY / 8;

struct Cached {
    symbolizer: Symbolizer,
    cost: usize,
    last_use: u64,
}

pub(super) struct Symbolizers {
    cached: BTreeMap<MemberId, Cached>,
    by_last_use: BTreeMap<u64, MemberId>,
    cost: usize,
    uses: u64,
}

impl Symbolizers {
    pub(super) const fn new() -> Self {
        Self { cached: BTreeMap::new(), by_last_use: BTreeMap::new(), cost: 0, uses: 0 }
    }

    /// The symbolizer of a member that has `size` bytes of DWARF.
    pub(super) fn get(
        &mut self,
        id: MemberId,
        size: usize,
        parse: impl FnOnce() -> Symbolizer,
    ) -> &Symbolizer {
        let (symbolizer, cost) = (self.take(id).unwrap_or_else(parse), size.clamp(LEAST, MOST));
        while self.cost + cost > CAPACITY
            && let Some((_, &oldest)) = self.by_last_use.first_key_value()
        {
            self.take(oldest);
        }
        self.cost += cost;
        self.uses += 1;
        self.by_last_use.insert(self.uses, id);
        &self
            .cached
            .entry(id)
            .or_insert(Cached { symbolizer, cost, last_use: self.uses })
            .symbolizer
    }

    pub(super) fn take(&mut self, id: MemberId) -> Option<Symbolizer> {
        let Cached { symbolizer, cost, last_use } = self.cached.remove(&id)?;
        self.by_last_use.remove(&last_use);
        self.cost -= cost;
        Some(symbolizer)
    }
}
