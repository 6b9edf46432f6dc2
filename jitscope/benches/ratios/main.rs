//! The comparisons in docs/reference/performance.md that `jitscope bench` does not make, because
//! they are of the library.
//!
//! `cargo bench` runs them all, and `cargo bench -- calls throws` only those two.

#![allow(clippy::print_stdout, clippy::unwrap_used)]

mod calls;
#[allow(unsafe_code)]
mod churn;
mod executors;
mod lookup;
mod modules;
#[allow(unsafe_code)]
mod registration;
mod session;
mod transfers;

use std::env;
use std::time::{Duration, Instant};

const JITSCOPE: &str = env!("CARGO_BIN_EXE_jitscope");

const SCENARIOS: [(&str, fn()); 10] = [
    ("calls", calls::run),
    ("transfers", transfers::run),
    ("session", session::run),
    ("registration", registration::run),
    ("memory", modules::memory),
    ("mappings", modules::mappings),
    ("throws", modules::throws),
    ("churn", churn::run),
    ("pauses", churn::pauses),
    ("lookup", lookup::run),
];

fn main() {
    let mut names: Vec<_> = env::args().skip(1).collect();
    if names == [calls::ECHO] {
        return calls::echo();
    }
    if let [first, case, order] = &names[..]
        && first == churn::CHILD
    {
        return churn::child(case, order);
    }
    // Only `cargo bench` passes this, and `cargo test --all-targets` has nothing to check here.
    if names.extract_if(.., |word| word == "--bench").count() == 0 {
        return;
    }
    let known = SCENARIOS.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&name.as_str())), "choose among {known:?}");
    for (name, run) in SCENARIOS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            println!("{name}");
            run();
        }
    }
}

/// Measures both in turn, so that they share any change in load, and prints their medians.
fn compare(
    what: &str,
    rounds: usize,
    mut subject: impl FnMut() -> Duration,
    (name, mut baseline): (&str, impl FnMut() -> Duration),
) {
    let (ours, theirs) = (0..rounds).map(|_| (subject(), baseline())).unzip();
    let [(ours, our_text), (theirs, their_text)] = [ours, theirs].map(|mut times: Vec<_>| {
        times.sort();
        let (min, median, max) = (times[0], times[rounds / 2], times[rounds - 1]);
        (median, format!("{median:.2?} ({min:.2?} to {max:.2?})"))
    });
    let ratio = ours.div_duration_f64(theirs);
    println!("  {what}: {our_text}; {name}: {their_text}; ratio {ratio:.2}");
}

/// The mean time of `count` calls.
fn time_each(count: u32, action: impl FnMut(u32)) -> Duration {
    let started = Instant::now();
    (0..count).for_each(action);
    started.elapsed() / count
}
