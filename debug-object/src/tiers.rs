//! The arithmetic of compaction, shared by debug entries and unwind tables.
//!
//! Debuggers and libgcc both keep a list and pay for its length, so small things are merged in
//! tiers: sixteen of weight 1 make one of 16, sixteen of those one of 256, and so on. Each thing is
//! rewritten once for each tier.
//!
//! Taking one thing out of a merged group means rewriting the others. Rewritten as one group, they
//! would cost as much again at the next removal, so they are [`split`] in halves, quarters and so
//! on. Merging pays from a [`Budget`] that only new things fill, so no pattern of use can make
//! merges and splits undo each other without end. Together that is amortised logarithmic cost.

use crate::DebugObject;

/// The weight at which each tier is merged. What is heavier than the last is left alone, which
/// bounds the pause that one merge can cause.
pub const LIMITS: [usize; 3] = [16, 256, 4096];

/// A group of at most this many is cheaper to rewrite whole than to split further.
const SMALLEST_SPLIT: usize = 8;

/// What an object costs to rewrite: 1 if it is small, and 1 more for every 4 KiB.
pub fn weight(object: &DebugObject) -> usize {
    1 + object.size() / 4096
}

/// How much weight may be merged.
#[derive(Clone, Debug, Default)]
pub struct Budget(usize);

impl Budget {
    /// An empty budget.
    pub const fn new() -> Self {
        Self(0)
    }

    /// Pays in for a new thing: enough to take it through every tier twice.
    pub fn earn(&mut self, weight: usize) {
        self.0 = self.0.saturating_add(weight * 2 * LIMITS.len());
    }

    /// Pays for a merge, or says that it must wait.
    pub fn try_spend(&mut self, weight: usize) -> bool {
        self.0.checked_sub(weight).map(|rest| self.0 = rest).is_some()
    }
}

/// Cuts `items` into runs, in order, that get shorter towards the index `near`.
pub fn split<T>(items: Vec<T>, near: usize) -> Vec<Vec<T>> {
    split_down_to(SMALLEST_SPLIT, items, near)
}

/// As [`split`], but a run of up to `smallest` is left whole.
pub fn split_down_to<T>(smallest: usize, mut items: Vec<T>, mut near: usize) -> Vec<Vec<T>> {
    let (mut low, mut high) = (Vec::new(), Vec::new());
    while items.len() > smallest {
        let upper = items.split_off(items.len() / 2);
        if near < items.len() {
            high.push(upper);
        } else {
            near -= items.len();
            low.push(std::mem::replace(&mut items, upper));
        }
    }
    low.extend((!items.is_empty()).then_some(items));
    low.extend(high.into_iter().rev());
    low.iter_mut().filter(|run| run.capacity() >= 2 * run.len()).for_each(Vec::shrink_to_fit);
    low
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn runs_halve_towards_the_index_and_keep_their_order() {
        let runs = split((0..64).collect(), 40);
        assert_eq!(runs.iter().map(Vec::len).collect::<Vec<_>>(), [32, 8, 8, 16]);
        assert_eq!(runs.concat(), (0..64).collect::<Vec<_>>());
        assert!(split(Vec::<u8>::new(), 0).is_empty());
    }
}
