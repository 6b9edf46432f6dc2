//! A debugger that, like gdb and lldb, reads only the relevant entry at each rendezvous.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{ptr, slice};

use jitscope_jit_runtime::{flush, set_compaction, statistics, use_descriptor};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: *const Entry,
    first: *const Entry,
}

#[repr(C)]
struct Entry {
    next: *const Entry,
    previous: *const Entry,
    file: *const u8,
    size: usize,
}

static mut DESCRIPTOR: Descriptor =
    Descriptor { version: 1, action: 0, relevant: ptr::null(), first: ptr::null() };

struct File {
    /// What lldb files the file under: its segments, or else its sections.
    ranges: Vec<Range<u64>>,
    functions: BTreeSet<u64>,
}

#[derive(Default)]
pub(crate) struct Debugger {
    files: BTreeMap<usize, File>,
    /// lldb's map from a start address to the end and the file.
    starts: BTreeMap<u64, (u64, usize)>,
    /// Whether to count only, and parse nothing.
    pub(crate) is_counting: bool,
    pub(crate) bytes_read: usize,
    /// Functions to look up at every rendezvous.
    pub(crate) watched: BTreeSet<u64>,
    pub(crate) lost: Vec<u64>,
}

static DEBUGGER: Mutex<Option<Debugger>> = Mutex::new(None);

pub(crate) fn with<T>(action: impl FnOnce(&mut Debugger) -> T) -> T {
    action(DEBUGGER.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
}

/// Gives a test the process's one registry, empty, with a new debugger attached.
pub(crate) fn attach() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    static ATTACHED: Once = Once::new();
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the descriptor is static, and only the registry writes to it.
    ATTACHED.call_once(|| unsafe {
        use_descriptor((&raw mut DESCRIPTOR).cast(), rendezvous, |change| change()).unwrap();
    });
    flush();
    set_compaction(true);
    let left = statistics();
    assert_eq!((left.entries, left.registrations, left.bytes, left.unwind_tables), (0, 0, 0, 0));
    with(|debugger| *debugger = Debugger::default());
    turn
}

extern "C" fn rendezvous() {
    // SAFETY: during a rendezvous the relevant entry and its file are live.
    let (action, bytes) = unsafe {
        let entry = &*DESCRIPTOR.relevant;
        (DESCRIPTOR.action, slice::from_raw_parts(entry.file, entry.size))
    };
    with(|debugger| {
        debugger.bytes_read += if action == 1 { bytes.len() } else { 0 };
        match action {
            _ if debugger.is_counting => {}
            1 => debugger.load(bytes),
            _ => debugger.unload(bytes),
        }
        let lost = debugger.watched.iter().filter(|&&address| !debugger.finds(address));
        debugger.lost.extend(lost.collect::<Vec<_>>());
    });
}

impl Debugger {
    fn load(&mut self, bytes: &[u8]) {
        let file = object::File::parse(bytes).unwrap();
        let mut ranges: Vec<_> =
            file.segments().map(|it| it.address()..it.address() + it.size()).collect();
        if ranges.is_empty() {
            let placed = file.sections().filter(|it| it.address() != 0);
            ranges.extend(placed.map(|it| it.address()..it.address() + it.size()));
        }
        let key = bytes.as_ptr().addr();
        self.starts.extend(ranges.iter().map(|range| (range.start, (range.end, key))));
        let functions = file.symbols().map(|symbol| symbol.address()).collect();
        self.files.insert(key, File { ranges, functions });
    }

    fn unload(&mut self, bytes: &[u8]) {
        for range in self.files.remove(&bytes.as_ptr().addr()).unwrap().ranges {
            self.starts.remove(&range.start);
        }
    }

    pub(crate) fn finds(&self, function: u64) -> bool {
        self.starts.range(..=function).next_back().is_some_and(|(_, (end, key))| {
            function < *end && self.files[key].functions.contains(&function)
        })
    }

    /// Checks that the list is well formed, holds the files that the debugger knows, and has no
    /// two sections that overlap. Returns the address of every function in it, in order.
    pub(crate) fn functions(&self) -> Vec<u64> {
        let mut listed = Vec::new();
        // SAFETY: the test's thread is the only one that changes the list.
        unsafe {
            assert!(DESCRIPTOR.relevant.is_null() || DESCRIPTOR.relevant == DESCRIPTOR.first);
            let (mut previous, mut entry) = (ptr::null(), DESCRIPTOR.first);
            while !entry.is_null() {
                assert_eq!((*entry).previous, previous);
                listed.push((*entry).file.addr());
                (previous, entry) = (entry, (*entry).next);
            }
        }
        listed.sort();
        assert!(listed.iter().eq(self.files.keys()));

        let mut ranges: Vec<_> = self.files.values().flat_map(|file| &file.ranges).collect();
        ranges.sort_by_key(|range| range.start);
        assert!(ranges.is_sorted_by(|low, high| low.end <= high.start), "{ranges:x?}");

        let mut functions: Vec<_> =
            self.files.values().flat_map(|file| file.functions.iter().copied()).collect();
        functions.sort();
        functions
    }
}
