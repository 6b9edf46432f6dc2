//! Every registered table, and the choice of how the unwinder finds each.
//!
//! The first few are handed over, so that a process with little JIT-compiled code is left as it is.
//! The rest go into the directory, wherever that proves to work.

use std::ops::Range;
use std::sync::Mutex;

use jitscope_debug_object::ranges::RangeMap;

use super::directory::{self, Directory};
use super::groups::Groups;
use super::probe::{UNWINDER, Unwinder, fde_at};
use super::unwinder::{self, EhFrame, Single};
use crate::lock::lock;
use crate::{Address, Error, system};

static TABLES: Mutex<Tables> = Mutex::new(Tables {
    singles: RangeMap::new(),
    groups: Groups::new(),
    directory: Directory,
    interception: Interception::Untried,
    compaction: true,
});

const FEW: usize = 8;

struct Tables {
    /// What has been handed over is in one of these two, as the unwinder likes it.
    singles: RangeMap<Single>,
    groups: Groups,
    directory: Directory,
    interception: Interception,
    compaction: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Interception {
    Untried,
    /// It is being tried, or has failed.
    Absent,
    Installed,
    /// It is known to work for any address.
    Proven,
}

pub(super) fn add(code: Range<Address>, section: EhFrame) -> Result<(), Error> {
    let mut tables = lock(&TABLES);
    if let Some(registered) = tables.overlap(&code) {
        return Err(Error::Overlap { new: code, registered });
    }
    if tables.add_to_directory(&code, &section) {
        return Ok(());
    }
    tables.hand_over(code, section);
    let is_slow = tables.compaction && tables.handed() >= FEW && *UNWINDER != Unwinder::LibgccTree;
    if is_slow && tables.interception == Interception::Untried {
        tables.interception = Interception::Absent;
        drop(tables);
        if system::intercept(directory::answer) {
            lock(&TABLES).interception = Interception::Installed;
        }
    }
    Ok(())
}

/// Removes the table whose code begins at `start`.
pub(super) fn remove(start: Address) {
    let mut tables = lock(&TABLES);
    if !tables.directory.remove(start) && tables.singles.remove(start).is_none() {
        tables.groups.remove(start);
    }
}

pub(crate) fn set_compaction(enabled: bool) {
    lock(&TABLES).compaction = enabled;
}

pub(crate) fn count() -> usize {
    let tables = lock(&TABLES);
    tables.handed() + usize::from(!tables.directory.is_empty())
}

impl Tables {
    fn handed(&self) -> usize {
        self.singles.len() + self.groups.count()
    }

    fn overlap(&self, code: &Range<Address>) -> Option<Range<Address>> {
        let single = self.singles.overlapping(code).next().map(|(code, _)| code);
        single.or_else(|| self.directory.overlap(code)).or_else(|| self.groups.overlap(code))
    }

    fn hand_over(&mut self, code: Range<Address>, section: EhFrame) {
        if unwinder::wants_merging() {
            self.groups.add(code, section, self.compaction);
        } else {
            self.singles.insert(code, Single::hand_over(&section));
        }
    }

    fn add_to_directory(&mut self, code: &Range<Address>, section: &EhFrame) -> bool {
        let is_open = matches!(self.interception, Interception::Installed | Interception::Proven);
        let functions = (is_open && self.compaction).then(|| section.functions());
        let Some(functions) = functions.flatten() else { return false };
        let sample = functions.first().map(|(function, fde)| (function.start, *fde));
        self.directory.add(code, functions);
        system::keep_intercepting();
        if let Some((function, fde)) = sample.filter(|_| self.interception != Interception::Proven)
        {
            if fde_at(function) != Some(fde) {
                self.directory.remove(code.start);
                return false;
            }
            // LLVM's unwinder has a second way to the loader, and finds by it code that is in a file.
            if *UNWINDER == Unwinder::LibgccList {
                self.interception = Interception::Proven;
            }
        }
        true
    }
}
