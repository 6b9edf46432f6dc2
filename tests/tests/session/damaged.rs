//! Damaged objects and archives are linked or refused, and never panic, hang or eat memory.

use std::fs;

use jitscope_controller::fuzzing;
use jitscope_tests::{Scratch, fixture};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Small files that between them have groups, TLS, IFUNCs, merge sections and compressed DWARF.
fn samples() -> Vec<Vec<u8>> {
    let scratch = Scratch::new();
    let build = |compiler, source: &str, flags: &[&str]| {
        let flags = [&["-c", "-DUNIT=1"], flags].concat();
        scratch.build(
            compiler,
            &[fixture(&format!("native/{source}"))],
            &flags,
            &format!("{source}.o"),
        )
    };
    let files = [
        build("gcc", "everyday.c", &["-g", "-gz", "-O2", "-fcommon"]),
        build("clang++", "comdat.cpp", &["-std=c++17", "-gline-tables-only"]),
        build("gcc", "tls_models.c", &["-g", "-fPIC"]),
        build("gcc", "ifunc.c", &[]),
        scratch.archive("rcs", "indexed.a", &["everyday.c.o", "ifunc.c.o"]),
        scratch.archive("rcS", "bare.a", &["everyday.c.o"]),
    ];
    files.iter().map(|path| fs::read(path).unwrap()).collect()
}

#[test]
fn any_damage_gets_a_link_or_an_error() {
    let samples = samples();
    samples.iter().for_each(|sample| fuzzing::link(sample).unwrap());

    // Tables are made of aligned words, and the values at their edges find the most.
    let word =
        prop_oneof![0..70u32, any::<u32>(), Just(u32::MAX), (0..32u32).prop_map(|bit| 1 << bit)];
    let edits = prop::collection::vec((any::<Index>(), word), 1..6);
    let cases = (any::<Index>(), edits, prop::option::weighted(0.05, any::<Index>()));
    let config = Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let refused = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&cases, |(sample, edits, cut)| {
        let mut bytes = sample.get(&samples).clone();
        let words = bytes.as_chunks_mut().0;
        edits.iter().for_each(|(at, word)| *at.get_mut(words) = word.to_le_bytes());
        bytes.truncate(cut.map_or(usize::MAX, |at| at.index(bytes.len())));
        if let Err(error) = fuzzing::link(&bytes) {
            prop_assert!(!error.to_string().is_empty());
            refused.set(refused.get() + 1);
        }
        Ok(())
    });
    outcome.unwrap();
    // Both outcomes must be common, or the damage is not reaching the later phases.
    assert!((300..2700).contains(&refused.get()), "{} refused", refused.get());
}
