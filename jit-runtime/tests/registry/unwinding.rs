//! Unwind tables, as the process's real unwinder sees them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use jitscope_jit_runtime::AutoRegister::Off;
use jitscope_jit_runtime::{Address, Error, UnwindTable};

use crate::{add, address, debugger, function};

unsafe extern "C" {
    fn _Unwind_Find_FDE(pc: u64, bases: *mut [u64; 3]) -> *const u8;
    fn __register_frame(section: *const u8);
    fn __deregister_frame(section: *const u8);
}

/// The start of the function whose rules the unwinder finds for `address`.
pub(crate) fn function_at(address: u64) -> Option<u64> {
    let mut bases = [0; 3];
    // SAFETY: it only looks the address up.
    let fde = unsafe { _Unwind_Find_FDE(address, &mut bases) };
    (!fde.is_null()).then_some(bases[2])
}

#[test]
fn lookups_succeed_while_neighbours_come_and_go() {
    let _turn = debugger::attach();
    let steady = || (0..600).step_by(20);
    let _held: Vec<_> = steady().map(|slot| add(slot, Off)).collect();
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                steady()
                    .for_each(|slot| assert_eq!(function_at(address(slot)), Some(address(slot))));
            }
        });
        for _ in 0..20 {
            let others = (0..600).filter(|slot| slot % 20 != 0);
            drop(others.map(|slot| add(slot, Off)).collect::<Vec<_>>());
        }
        is_done.store(true, Ordering::Relaxed);
    });
}

#[test]
fn another_jits_table_between_ours_hides_none() {
    let _turn = debugger::attach();
    let ours = || (0..12).chain(256..268);
    let _held: Vec<_> = ours().map(|slot| add(slot, Off)).collect();
    let theirs = function(128).to_eh_frame().unwrap();
    // SAFETY: the section is well formed, and is deregistered before it is freed.
    unsafe { __register_frame(theirs.as_ptr()) };
    let found = ours().chain([128]).all(|slot| function_at(address(slot)) == Some(address(slot)));
    // SAFETY: as above.
    unsafe { __deregister_frame(theirs.as_ptr()) };
    assert!(found);
}

#[test]
fn a_section_needs_its_terminator_and_a_range_of_its_own() {
    let _turn = debugger::attach();
    let (section, code) = (function(0).to_eh_frame().unwrap(), function(0).range());
    // SAFETY: the section outlives the tables, and no code lies there.
    let register = |size, code| unsafe { UnwindTable::register(section.as_ptr(), size, code) };
    for size in [0, 30, section.len() - 4] {
        let message = register(size, code.clone()).unwrap_err().to_string();
        assert!(message.contains("four zero bytes"), "{message}");
    }
    assert!(matches!(register(section.len(), Address(9)..Address(9)), Err(Error::Invalid(_))));
    let _table = register(section.len(), code.clone()).unwrap();
    assert!(matches!(register(section.len(), code), Err(Error::Overlap { .. })));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn ready_made_rules_are_refused_for_code_that_starts_otherwise() {
    use jitscope_jit_runtime::Unwind::{FramePointer, Leaf};
    use jitscope_jit_runtime::{Function, register_function};

    let _turn = debugger::attach();
    let register = |code: &[u8], unwind| {
        let mut function = Function::new("f", code.as_ptr(), code.len());
        function.unwind(unwind);
        // SAFETY: nothing runs the code.
        unsafe { register_function(&function, Off) }.map(drop).map_err(|error| error.to_string())
    };
    let (framed, frameless) =
        ([0x55, 0x48, 0x89, 0xe5, 0x5d, 0xc3], [0x48, 0x83, 0xec, 0x08, 0xff, 0xd7]);
    let after_endbr64 = [&[0xf3, 0x0f, 0x1e, 0xfa], &framed[..]].concat();
    for code in [&framed[..], &[0x55, 0x48, 0x8b, 0xec], &after_endbr64, &[0; 8], &[0xcc; 8]] {
        assert_eq!(register(code, FramePointer), Ok(()), "{code:x?}");
    }
    let refusal = register(&frameless, FramePointer).unwrap_err();
    assert!(
        refusal.contains("[48, 83, ec, 08, ff, d7], which is not the frame pointer's"),
        "{refusal}"
    );
    for code in [&framed[..], &frameless, &after_endbr64] {
        assert!(register(code, Leaf).unwrap_err().contains("no leaf"), "{code:x?}");
    }
    assert_eq!(register(&[0x48, 0x8d, 0x04, 0x37, 0xc3], Leaf), Ok(()));
}
