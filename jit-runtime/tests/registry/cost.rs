//! What scale costs, counted in bytes and entries so that the machine's speed does not matter.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;

use jitscope_jit_runtime::AutoRegister::{Off, On};
use jitscope_jit_runtime::{Registration, flush, register, statistics, symbolize};

use crate::{add, address, debugger, function, unwinding};

/// Counts the bytes that each thread holds.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: it passes every request on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The bytes of ELF that a debugger reads during `action`, as a multiple of one function's file.
fn files_read(action: impl FnOnce()) -> usize {
    debugger::with(|debugger| (debugger.is_counting, debugger.bytes_read) = (true, 0));
    action();
    let one = function(0).to_debug_object().unwrap().to_elf().bytes().len();
    debugger::with(|debugger| debugger.bytes_read) / one
}

/// The numbers below `count`, a power of two, in a scattered order.
fn scattered(count: usize) -> impl Iterator<Item = usize> {
    (0..count).map(move |index| index * 7919 % count)
}

#[test]
fn adding_one_at_a_time_keeps_both_lists_short_at_linear_cost() {
    let _turn = debugger::attach();
    let mut held = Vec::new();
    let cost = files_read(|| held.extend((0..10_000).map(|slot| add(slot, On))));
    assert!(cost < 3 * 10_000, "{cost}");
    assert_eq!(statistics().entries, 39 + 16);
    // Only libgcc 12 and older need help with many tables, and this function came with 13.
    // SAFETY: it only looks the name up.
    let is_old = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__truncsfbf2".as_ptr()) }.is_null();
    assert!(!is_old || statistics().unwind_tables <= 9, "{:?}", statistics());
    held.into_iter().for_each(|registration| registration.unregister(Off, || ()));
}

#[test]
fn emptying_a_merged_entry_in_any_order_costs_a_little_for_each() {
    let _turn = debugger::attach();
    let mut held: Vec<_> = (0..4096).map(|slot| Some(add(slot, Off))).collect();
    flush();
    let cost = files_read(|| scattered(4096).for_each(|slot| held[slot] = None));
    assert!(cost < 10 * 4096, "{cost}");
}

#[test]
fn replacing_functions_at_random_costs_the_same_among_eight_times_as_many() {
    let cost_of_each = |count| {
        let _turn = debugger::attach();
        let mut held: Vec<Option<Registration>> = Vec::new();
        files_read(|| held.extend((0..count).map(|slot| Some(add(slot, On)))));
        let cost = files_read(|| {
            for slot in scattered(count) {
                held[slot] = None;
                held[slot] = Some(add(slot, On));
            }
        });
        assert!(statistics().entries < count / 4, "{:?}", statistics());
        held.into_iter().flatten().for_each(|it| it.unregister(Off, || ()));
        cost / count
    };
    let (few, many) = (cost_of_each(512), cost_of_each(4096));
    assert!(many <= few + 2 && many < 16, "{few} {many}");
}

#[test]
fn in_no_order_does_one_registration_rewrite_much() {
    for slots in [Vec::from_iter(0..4100), scattered(4096).collect()] {
        let _turn = debugger::attach();
        let mut held = Vec::new();
        let costs = slots.into_iter().map(|slot| files_read(|| held.push(add(slot, On))));
        let (total, most) = costs.fold((0, 0), |(total, most), it| (total + it, it.max(most)));
        assert!(most < 400 && total < 6 * 4096 && statistics().entries < 60, "{most} {total}");
        held.into_iter().for_each(|registration| registration.unregister(Off, || ()));
    }
}

#[test]
fn a_lookup_parses_one_function_and_keeps_only_the_latest() {
    let _turn = debugger::attach();
    debugger::with(|debugger| debugger.is_counting = true);
    let held: Vec<_> = (0..3000).map(|slot| add(slot, Off)).collect();
    flush();
    let growth = |slots: Range<usize>| {
        let before = HELD.get();
        slots.for_each(|slot| assert_eq!(symbolize(address(slot))[0].line, Some(slot as u32 + 1)));
        HELD.get() - before
    };
    let [first, _, later] = [0..1, 1..1500, 1500..3000].map(growth);
    assert!(first < 16 << 10 && later < 16 << 10, "{first} {later}");
    held.into_iter().for_each(|registration| registration.unregister(Off, || ()));
}

#[test]
fn any_number_of_cycles_holds_no_more_memory() {
    let _turn = debugger::attach();
    let mut resident = Vec::new();
    files_read(|| resident.extend((0..31).map(|slot| add(slot, On))));
    let cycle = || {
        let _registration = add(31, On);
        unwinding::function_at(address(31)).unwrap();
    };
    (0..100).for_each(|_| cycle());
    let (before, rendezvous) = (HELD.get(), statistics().rendezvous);
    (0..5000).for_each(|_| cycle());
    assert_eq!(statistics().rendezvous - rendezvous, 10_000);
    assert_eq!(HELD.get(), before);
}

#[test]
fn the_dwarf_is_held_once() {
    let _turn = debugger::attach();
    debugger::with(|debugger| debugger.is_counting = true);
    let before = HELD.get();
    let large = |slot| function(slot).file("x".repeat(100_000)).to_debug_object().unwrap();
    let _held: Vec<_> = (0..40).map(|slot| register(large(slot), On).unwrap()).collect();
    let held = (HELD.get() - before) as usize;
    assert!(statistics().entries < 20 && statistics().bytes > 4_000_000);
    assert!(held < statistics().bytes * 21 / 20, "{held}");
}
