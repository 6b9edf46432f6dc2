//! The records that are live: engines never say that code has gone, but they do reuse its place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use jitscope_debug_object::Address;

use super::record::Record;

pub(super) const MAX_RECORDS: usize = 1 << 20;

/// Names a record for as long as it is live, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(u64);

impl RecordId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileKind {
    Map,
    Jitdump,
    /// Either, of a process that this one was forked from.
    Inherited,
}

struct Live {
    id: RecordId,
    record: Record,
    /// `Map` if both files have it.
    format: FileKind,
    is_reported: bool,
}

#[derive(Default)]
pub(super) struct Table {
    /// By start. No two overlap.
    live: BTreeMap<Address, Live>,
    /// The starts of the records that have come since the last report.
    fresh: BTreeSet<Address>,
    removed: Vec<RecordId>,
    /// Whether a record was turned away for lack of room.
    pub(super) overflowed: bool,
}

impl Table {
    /// Adds a record in place of all that it overlaps.
    ///
    /// An engine may write both files, and nothing orders the records of one against the other's.
    /// Then the map says what is live, since V8 holds back its jitdump, and that adds the lines.
    pub(super) fn insert(&mut self, mut record: Record, mut format: FileKind) {
        let overlapped: Vec<_> = self.overlapping(&record.code).collect();
        let overlaps_map = overlapped.iter().any(|at| self.live[at].format == FileKind::Map);
        let twin = self.live.get(&record.code.start);
        match twin.filter(|live| live.format != format && live.record.is_twin_of(&record)) {
            Some(twin) if format == FileKind::Map => record.lines.clone_from(&twin.record.lines),
            Some(twin) if twin.format == FileKind::Map => {
                if record.lines.is_empty() {
                    return;
                }
                (record.name, format) = (twin.record.name.clone(), FileKind::Map);
            }
            None if format == FileKind::Jitdump && overlaps_map => return,
            _ => {}
        }
        // A debugger is spared hearing of the same record again.
        if let Some(twin) = self.live.get_mut(&record.code.start)
            && (twin.format != format && twin.record == record)
        {
            return twin.format = format;
        }
        for start in overlapped {
            let rest =
                self.remove(start).and_then(|it| it.record.without_last_jump(record.code.start));
            rest.into_iter().for_each(|rest| self.insert(rest, format));
        }
        if self.live.len() == MAX_RECORDS {
            return self.overflowed = true;
        }
        let (start, id) = (record.code.start, RecordId::next());
        self.fresh.insert(start);
        self.live.insert(start, Live { id, record, format, is_reported: false });
    }

    pub(super) fn relocate(&mut self, from: Address, to: Address) {
        let Some(Live { record, format, .. }) = self.remove(from) else { return };
        if let Some(moved) = record.moved_to(to) {
            self.insert(moved, format);
        }
    }

    /// Drops what came from a file that has been written anew.
    pub(super) fn clear(&mut self, format: FileKind) {
        let stale = self.live.iter().filter(|(_, live)| live.format == format);
        let stale: Vec<_> = stale.map(|(&start, _)| start).collect();
        stale.into_iter().for_each(|start| _ = self.remove(start));
    }

    /// Drops the records that overlap `range`, but for those to `keep`.
    pub(super) fn retain_in(&mut self, range: &Range<Address>, keep: impl Fn(&Record) -> bool) {
        let stale = self.overlapping(range).filter(|start| !keep(&self.live[start].record));
        Vec::from_iter(stale).into_iter().for_each(|start| _ = self.remove(start));
    }

    pub(super) fn into_records(self) -> impl Iterator<Item = Record> {
        self.live.into_values().map(|live| live.record)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.live.is_empty()
    }

    /// Whether any record has come since the last report.
    pub(super) fn has_news(&self) -> bool {
        !self.fresh.is_empty()
    }

    fn overlapping(&self, code: &Range<Address>) -> impl Iterator<Item = Address> {
        let below_end = self.live.range(..code.end).rev();
        below_end.take_while(|(_, live)| live.record.code.end > code.start).map(|(&start, _)| start)
    }

    fn remove(&mut self, start: Address) -> Option<Live> {
        let live = self.live.remove(&start)?;
        self.fresh.remove(&start);
        self.removed.extend(live.is_reported.then_some(live.id));
        Some(live)
    }

    /// What has come and what has gone since this was last called. A record that `describe` makes
    /// nothing of is in neither, now or later.
    pub(super) fn report<T>(
        &mut self,
        mut describe: impl FnMut(&Record) -> Option<T>,
    ) -> (Vec<(RecordId, T)>, Vec<RecordId>) {
        let added = std::mem::take(&mut self.fresh).into_iter().filter_map(|start| {
            let live = self.live.get_mut(&start)?;
            let description = describe(&live.record)?;
            live.is_reported = true;
            Some((live.id, description))
        });
        (added.collect(), std::mem::take(&mut self.removed))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::sources::perf::record::Line;

    fn record(name: &str, start: u64, size: u64) -> Record {
        Record::new(name.as_bytes(), start, size).unwrap()
    }

    #[test]
    fn a_jitdump_that_lags_adds_lines_and_revives_nothing() {
        let line = Line { offset: 0, file: std::path::Path::new("a.js").into(), number: 3 };
        let with_line = |name| Record { lines: vec![line.clone()], ..record(name, 16, 8) };
        let mut table = Table::default();
        let live = |table: &mut Table| {
            let added = table.report(|record| Some(record.clone())).0;
            added.into_iter().map(|(_, record)| record).collect::<Vec<_>>()
        };
        table.insert(record("old", 16, 8), FileKind::Map);
        table.insert(record("new", 16, 8), FileKind::Map);
        table.insert(with_line("old"), FileKind::Jitdump);
        assert_eq!(live(&mut table), [record("new", 16, 8)]);
        table.insert(with_line("new"), FileKind::Jitdump);
        assert_eq!(live(&mut table), [with_line("new")]);
    }

    fn live(table: Table) -> Vec<Record> {
        table.into_records().collect()
    }

    #[test]
    fn erlangs_function_has_the_maps_name_and_the_jitdumps_lines_in_either_order() {
        let lines = vec![Line { offset: 0, file: std::path::Path::new("m.erl").into(), number: 3 }];
        let mapped = (record("$m:f/1", 16, 8), FileKind::Map);
        let dumped = (Record { lines: lines.clone(), ..record("m:f/1", 16, 8) }, FileKind::Jitdump);
        for order in [[&mapped, &dumped], [&dumped, &mapped]] {
            let mut table = Table::default();
            order.into_iter().for_each(|(record, kind)| table.insert(record.clone(), *kind));
            assert_eq!(live(table), [Record { lines: lines.clone(), ..mapped.0.clone() }]);
        }
    }

    #[test]
    fn a_block_of_rubys_outlives_its_last_jump() {
        let (name, mut table) = ("[JIT] fib@a.rb:2", Table::default());
        table.insert(record(name, 16, 14), FileKind::Map);
        table.insert(record(name, 25, 48), FileKind::Map);
        assert_eq!(live(table), [record(name, 16, 9), record(name, 25, 48)]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() })]

        #[test]
        fn the_changes_add_up_to_the_records_that_no_later_one_overlaps(
            steps in prop::collection::vec((1..60u64, 1..12u64, any::<bool>()), 1..30),
        ) {
            let (mut table, mut seen, mut model) = (Table::default(), BTreeMap::new(), Vec::new());
            for (start, size, look) in steps {
                table.insert(record("f", start, size), FileKind::Map);
                model.retain(|&(from, to)| to <= start || start + size <= from);
                model.push((start, start + size));
                if look {
                    let (added, removed) = table.report(|it| Some((it.code.start.0, it.code.end.0)));
                    prop_assert!(removed.iter().all(|id| seen.remove(id).is_some()));
                    seen.extend(added);
                    prop_assert_eq!(&seen.values().copied().collect::<Vec<_>>(), &model);
                }
            }
        }
    }
}
