//! Any sequence of requests leaves the debugger, the lookup and the unwinder with the live code.

use std::collections::{BTreeMap, BTreeSet};

use jitscope_jit_runtime::AutoRegister::{Off, On};
use jitscope_jit_runtime::{flush, symbolize};
use proptest::prelude::*;

use crate::{add, address, debugger, seeded, unwinding};

const SLOTS: usize = 160;

#[derive(Clone, Debug)]
enum Step {
    /// Registers the slots that are free, or unregisters those that are not.
    Set {
        first: usize,
        count: usize,
        stride: usize,
        is_live: bool,
        at_once: bool,
    },
    Flush,
}

fn step() -> impl Strategy<Value = Step> {
    let set = (0..SLOTS, 1..40_usize, 1..4_usize, prop::bool::weighted(0.7), any::<bool>());
    let set = set.prop_map(|(first, count, stride, is_live, at_once)| Step::Set {
        first,
        count,
        stride,
        is_live,
        at_once,
    });
    prop_oneof![4 => set, 1 => Just(Step::Flush)]
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn everyone_agrees_with_the_model(steps in prop::collection::vec(step(), 1..30), spread in 1..200_usize) {
        // From close neighbours to functions that are pages apart.
        let place = |slot: usize| slot + slot / 8 * spread;
        let _turn = debugger::attach();
        let (mut live, mut listed) = (BTreeMap::new(), BTreeSet::new());
        for step in steps {
            match step {
                Step::Flush => {
                    flush();
                    listed = live.keys().copied().collect();
                }
                Step::Set { first, count, stride, is_live, at_once } => {
                    let when = if at_once { On } else { Off };
                    for slot in (first..SLOTS).step_by(stride).take(count).map(place) {
                        if is_live && !live.contains_key(&slot) && !listed.contains(&slot) {
                            live.insert(slot, add(slot, when));
                            listed.extend(at_once.then_some(slot));
                        } else if !is_live && let Some(registration) = live.remove(&slot) {
                            registration.unregister(when, || ());
                            listed.retain(|&other| other != slot || !at_once);
                        }
                    }
                }
            }
            let expected: Vec<_> = listed.iter().copied().map(address).collect();
            prop_assert_eq!(&debugger::with(|debugger| debugger.functions()), &expected);
            prop_assert!(debugger::with(|debugger| expected.iter().all(|&at| debugger.finds(at))));
            for slot in (0..SLOTS).map(place) {
                let is_live = live.contains_key(&slot);
                let lines: Vec<_> = symbolize(address(slot)).iter().map(|frame| frame.line).collect();
                let is_known = is_live || listed.contains(&slot);
                prop_assert_eq!(lines, Vec::from_iter(is_known.then_some(Some(slot as u32 + 1))));
                prop_assert_eq!(unwinding::function_at(address(slot) + 5), is_live.then_some(address(slot)));
            }
        }
    }
}
