//! Compaction of the tables that are handed to an old libgcc, as all are in a static program.
//!
//! libgcc 12 keeps its tables in a list sorted by address. To find a frame it walks to the nearest
//! table that starts below, and looks only there. So merged tables must never interleave, with each
//! other or with those of another JIT: a *group* is a run of tables with less than a page between
//! neighbours, and a table that lands inside a group splits it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jitscope_debug_object::tiers::{self, Budget, LIMITS};

use super::unwinder::{EhFrame, Merged, Record};
use crate::Address;
use crate::arch::PAGE_SIZE;

/// A table that has to keep this many old records alive is not merged again, to bound memory.
const MAX_RETIRED: usize = 32;

struct Table {
    code: Range<Address>,
    section: EhFrame,
    /// The records of earlier groups, which a thread that is unwinding may still read.
    retired: Vec<Arc<Record>>,
}

struct Group {
    /// In order of address, and never empty.
    tables: Vec<Table>,
    end: Address,
    may_merge: bool,
    handed: Merged,
}

/// The tables, by the start of its group.
pub(super) struct Groups {
    groups: BTreeMap<Address, Group>,
    budget: Budget,
}

impl Groups {
    pub(super) const fn new() -> Self {
        Self { groups: BTreeMap::new(), budget: Budget::new() }
    }

    pub(super) fn count(&self) -> usize {
        self.groups.len()
    }

    /// The group that spans any of `code`, and the first of its tables that is not below it.
    fn spanning(&self, code: &Range<Address>) -> Option<(Address, usize)> {
        let (&start, group) = self.groups.range(..code.end).next_back()?;
        let index = || group.tables.partition_point(|table| table.code.end <= code.start);
        (group.end > code.start).then(|| (start, index()))
    }

    pub(super) fn overlap(&self, code: &Range<Address>) -> Option<Range<Address>> {
        let (start, index) = self.spanning(code)?;
        Some(self.groups[&start].tables[index].code.clone()).filter(|next| next.start < code.end)
    }

    /// `code` must [overlap](Self::overlap) no table.
    pub(super) fn add(&mut self, code: Range<Address>, section: EhFrame, may_merge: bool) {
        if let Some((start, index)) = self.spanning(&code) {
            self.regroup(&[start], |mut below| {
                let above = below.split_off(index);
                around_hole(below, above)
            });
        }
        let start = code.start;
        self.insert(vec![Table { code, section, retired: Vec::new() }]);
        self.budget.earn(1);
        if may_merge {
            self.compact(start);
        }
    }

    /// Removes the table whose code begins at `start`.
    pub(super) fn remove(&mut self, start: Address) {
        let Some((&group, _)) = self.groups.range(..=start).next_back() else { return };
        self.regroup(&[group], |mut below| {
            // The hole it leaves may go to anyone, so no group can span it.
            let index = below.partition_point(|table| table.code.start < start);
            let above = below.split_off(index + 1);
            below.pop();
            around_hole(below, above)
        });
    }

    /// Merges the small groups around the one at `start`, tier by tier, while there are enough.
    fn compact(&mut self, mut start: Address) {
        for limit in LIMITS {
            let weight: usize = self.neighbours(start, limit).map(|(_, size)| size).sum();
            if weight < limit || !self.budget.try_spend(weight) {
                return;
            }
            let mut run: Vec<_> = self.neighbours(start, limit).map(|(start, _)| start).collect();
            run.sort();
            start = run[0];
            self.regroup(&run, |tables| vec![tables]);
        }
    }

    /// The starts and sizes of the unbroken run of groups smaller than `limit` around `start`, as
    /// far as it takes to reach that size on each side.
    fn neighbours(&self, start: Address, limit: usize) -> impl Iterator<Item = (Address, usize)> {
        let joins = move |gap: Range<Address>, group: &Group, total: usize| {
            let is_small = group.tables.len() < limit && total < limit;
            group.may_merge && is_small && gap.end.0 - gap.start.0 < PAGE_SIZE
        };
        let below = self.groups.range(..start).rev();
        let below = below.scan((start, 0), move |(edge, total), (&start, group)| {
            let joins = joins(group.end..*edge, group, *total);
            (*edge, *total) = (start, *total + group.tables.len());
            joins.then_some((start, group.tables.len()))
        });
        let rest = self.groups.range(start..);
        below.chain(rest.scan((start, 0), move |(edge, total), (&start, group)| {
            let joins = joins(*edge..start, group, *total);
            (*edge, *total) = (group.end, *total + group.tables.len());
            joins.then_some((start, group.tables.len()))
        }))
    }

    /// Replaces the groups at `starts` by the runs that `rearrange` makes of their tables, all in
    /// order of address.
    ///
    /// Other threads may be throwing. New groups come in from the top down and then old ones leave
    /// from the bottom up, so that the nearest table below an address always covers it.
    fn regroup(
        &mut self,
        starts: &[Address],
        rearrange: impl FnOnce(Vec<Table>) -> Vec<Vec<Table>>,
    ) {
        let (mut tables, mut old) = (Vec::new(), Vec::new());
        for start in starts {
            if let Some(group) = self.groups.remove(start) {
                old.push((*start..group.end, group.handed));
                tables.extend(group.tables);
            }
        }
        for run in rearrange(tables).into_iter().rev() {
            self.insert(run);
        }
        for (span, handed) in old {
            if let Some(record) = handed.take_back() {
                self.retire(&span, &record);
            }
        }
    }

    /// Has every table in `span` keep `record` alive.
    fn retire(&mut self, span: &Range<Address>, record: &Arc<Record>) {
        let groups = self.groups.range_mut(..span.end).rev().map(|(_, group)| group);
        for group in groups.take_while(|group| group.end > span.start) {
            let first = group.tables.partition_point(|table| table.code.start < span.start);
            let tables = group.tables[first..].iter_mut();
            for table in tables.take_while(|table| table.code.start < span.end) {
                table.retired.push(Arc::clone(record));
                group.may_merge &= table.retired.len() < MAX_RETIRED;
            }
        }
    }

    fn insert(&mut self, tables: Vec<Table>) {
        let (Some(first), Some(last)) = (tables.first(), tables.last()) else { return };
        let (start, end) = (first.code.start, last.code.end);
        let may_merge = tables.iter().all(|table| table.retired.len() < MAX_RETIRED);
        let handed = Merged::hand_over(tables.iter().map(|table| &table.section));
        self.groups.insert(start, Group { tables, end, may_merge, handed });
    }
}

/// Cuts the tables on each side of a hole into runs that get shorter towards it.
fn around_hole(below: Vec<Table>, above: Vec<Table>) -> Vec<Vec<Table>> {
    let top = below.len();
    let mut runs = tiers::split(below, top);
    runs.extend(tiers::split(above, 0));
    runs
}
