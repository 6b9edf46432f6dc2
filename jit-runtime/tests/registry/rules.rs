//! The rules of registration, one by one.

use std::sync::mpsc;

use jitscope_jit_runtime::AutoRegister::{Off, On};
use jitscope_jit_runtime::{
    Error, Function, SourceText, flush, register, register_elf, set_compaction, statistics,
    symbolize, use_descriptor,
};

use crate::{add, address, debugger, function};

/// How many rendezvous `action` makes.
fn rendezvous<T>(action: impl FnOnce() -> T) -> (u64, T) {
    let before = statistics().rendezvous;
    let result = action();
    (statistics().rendezvous - before, result)
}

fn known() -> Vec<u64> {
    debugger::with(|debugger| debugger.functions())
}

#[test]
fn a_flush_is_one_entry_and_one_rendezvous() {
    let _turn = debugger::attach();
    let (count, _held) = rendezvous(|| (0..1000).map(|slot| add(slot, Off)).collect::<Vec<_>>());
    assert_eq!((count, statistics().pending, known()), (0, 1000, vec![]));
    assert_eq!(symbolize(address(7))[0].to_string(), "f7 at toy:8");

    assert_eq!(rendezvous(flush).0, 1);
    assert_eq!((statistics().entries, statistics().pending), (1, 0));
    assert_eq!(known(), (0..1000).map(address).collect::<Vec<_>>());
    assert_eq!(rendezvous(flush).0, 0);
}

#[test]
fn each_request_chooses_for_itself() {
    let _turn = debugger::attach();
    let (count, _held) = rendezvous(|| [add(0, Off), add(1, On), add(2, Off)]);
    assert_eq!((count, known()), (1, vec![address(1)]));
    assert_eq!(rendezvous(flush).0, 1);
    assert_eq!(known(), [0, 1, 2].map(address));
}

#[test]
fn memory_is_released_only_once_the_debugger_has_forgotten_it() {
    let _turn = debugger::attach();
    let (sender, releases) = mpsc::channel();
    let release = || {
        let sender = sender.clone();
        // Taking the registry's lock here shows that it is not held.
        move || sender.send((statistics().entries, known())).unwrap()
    };
    let [first, second] = [add(0, On), add(1, On)];

    assert_eq!(rendezvous(|| first.unregister(Off, release())).0, 0);
    assert!(releases.try_recv().is_err());
    let reuse = register(function(0).to_debug_object().unwrap(), On);
    assert!(matches!(reuse, Err(Error::Overlap { .. })));
    flush();
    assert_eq!(releases.try_recv(), Ok((1, vec![address(1)])));

    assert_eq!(rendezvous(|| add(2, Off).unregister(Off, release())).0, 0);
    assert_eq!(releases.try_recv(), Ok((1, vec![address(1)])));
    second.unregister(On, release());
    assert_eq!(releases.try_recv(), Ok((0, vec![])));
}

fn image(slot: usize) -> Vec<u8> {
    function(slot).to_debug_object().unwrap().to_elf().bytes().to_vec()
}

/// An image whose unwind rules are of a version that nobody knows.
fn unmergeable_image(slot: usize) -> Vec<u8> {
    let mut image = image(slot);
    let cie = image.array_windows().position(|bytes| *bytes == [255, 255, 255, 255, 1]).unwrap();
    image[cie + 4] = 9;
    image
}

#[test]
fn images_are_merged_in_a_flush_and_compacted_without_one() {
    let _turn = debugger::attach();
    let add_images = |slots: std::ops::Range<usize>, when| -> Vec<_> {
        slots.map(|slot| register_elf(image(slot), when).unwrap()).collect()
    };
    let mut held = add_images(0..1000, Off);
    assert_eq!((rendezvous(flush).0, statistics().entries), (1, 1));
    held.extend(add_images(1000..1100, On));
    assert_eq!(statistics().entries, 1 + 6 + 4);
    drop(held.remove(500));
    assert!(known().into_iter().eq((0..500).chain(501..1100).map(address)));
    assert_eq!(symbolize(address(1001))[0].to_string(), "f1001 at toy:1002");
    held.into_iter().for_each(|registration| registration.unregister(Off, || ()));
}

#[test]
fn a_flush_loses_no_image() {
    let _turn = debugger::attach();
    let images = [1, 3].map(|slot| register_elf(unmergeable_image(slot), Off).unwrap());
    let _held = [0, 2, 4].map(|slot| add(slot, Off));
    assert_eq!(rendezvous(flush).0, 3);
    assert_eq!(known(), [0, 1, 2, 3, 4].map(address));
    assert_eq!(symbolize(address(3))[0].to_string(), "f3 at toy:4");
    assert!(matches!(register_elf(image(2), On), Err(Error::Overlap { .. })));
    drop(images);
    assert_eq!(known(), [0, 2, 4].map(address));
}

#[test]
fn code_in_a_gap_splits_the_entry_around_it_even_behind_pending_code() {
    let _turn = debugger::attach();
    let _ends = [add(0, Off), add(3, Off)];
    flush();
    let _between = [add(1, Off), add(2, On)];
    assert_eq!(known(), [0, 2, 3].map(address));
}

#[test]
fn a_refused_function_leaves_nothing_behind() {
    let _turn = debugger::attach();
    let _held = register(Function::new("f", address(1) + 23, 1).to_debug_object().unwrap(), On);
    let before = statistics();
    // SAFETY: no code lies there.
    let refused = unsafe { jitscope_jit_runtime::register_function(&function(1), On) };
    assert_eq!(
        refused.unwrap_err().to_string().split(',').next(),
        Some("the range 0x1000000020..0x1000000038 overlaps 0x1000000037..0x1000000038")
    );
    assert_eq!(statistics(), before);
}

#[test]
fn no_function_is_lost_at_any_step_of_compacting_or_unloading() {
    for slots in [(0..300).collect::<Vec<_>>(), (0..300).rev().collect()] {
        let _turn = debugger::attach();
        let mut held = Vec::new();
        for &slot in &slots {
            held.push((slot, add(slot, On)));
            debugger::with(|debugger| debugger.watched.insert(address(slot)));
        }
        assert_eq!(statistics().entries, 1 + 2 + 12);
        for index in [150, 0, 17, 100, 253, 101] {
            debugger::with(|debugger| debugger.watched.remove(&address(held[index].0)));
            drop(held.remove(index));
        }
        debugger::with(|debugger| assert_eq!(debugger.lost, []));
        debugger::with(|debugger| debugger.watched.clear());
    }
}

#[test]
fn no_function_is_hidden_by_one_of_a_single_byte_before_it() {
    let _turn = debugger::attach();
    let named = |start, size| Function::new("f", start, size).to_debug_object().unwrap();
    let _byte = register(named(address(1) - 1, 1), On).unwrap();
    let [_stays, leaves] = [add(1, Off), add(2, Off)];
    flush();
    drop(leaves);
    assert!(debugger::with(|it| it.finds(address(1) - 1) && it.finds(address(1))));
}

#[test]
fn compaction_can_be_turned_off() {
    let _turn = debugger::attach();
    set_compaction(false);
    let (count, _held) = rendezvous(|| (0..100).map(|slot| add(slot, On)).collect::<Vec<_>>());
    assert_eq!((count, statistics().entries, statistics().unwind_tables), (100, 100, 100));
    set_compaction(true);
    let _last = add(100, On);
    assert_eq!(statistics().entries, 2);
}

#[test]
fn a_descriptor_is_refused_if_it_is_not_one_or_comes_too_late() {
    extern "C" fn unused() {}
    let _turn = debugger::attach();
    let _held = add(0, On);
    // SAFETY: both offers are refused after a look at the version.
    let offer = |version: u64| unsafe {
        use_descriptor([version, 0, 0].as_mut_ptr().cast(), unused, |change| change())
    };
    assert!(matches!(offer(2), Err(Error::DescriptorVersion(2))));
    assert!(matches!(offer(1), Err(Error::DescriptorInUse)));
}

#[test]
fn source_text_is_a_file_until_it_is_dropped() {
    let [first, second] = ["one", "two"].map(|text| SourceText::new("a b.toy", text).unwrap());
    let path = first.as_ref().to_owned();
    assert!(path.is_absolute() && path.ends_with("a b.toy"));
    assert_eq!(std::fs::read(&first).unwrap(), b"one");
    drop(first);
    assert!(!path.parent().unwrap().exists());
    assert_eq!(std::fs::read(&second).unwrap(), b"two");
    for name in ["", "..", "../up", "/root", "a/b"] {
        assert!(SourceText::new(name, "").unwrap_err().to_string().contains("plain file name"));
    }
}
