//! Random sessions, each run in the plain debugger and under the wrapper, which must show the same.
//!
//! `JITSCOPE_SEEDS=0..500` chooses the seeds, and keeps the folder with the engine and each seed's
//! script, transcripts and `.sh` file to replay it. `JITSCOPE_UNWRAPPED=1` compares the plain debugger
//! with itself, which shows whether the sessions are repeatable.

mod commands;
mod engine;
mod orders;
mod random;
mod script;
mod session;
mod transcript;

use std::env;
use std::ops::Range;

use session::{Session, Verdict};

const USUAL_SEEDS: Range<u64> = 0..4;

#[derive(Clone, Copy, PartialEq)]
enum Debugger {
    Gdb,
    Lldb,
}

impl Debugger {
    fn either<T>(self, gdb: T, lldb: T) -> T {
        match self {
            Self::Gdb => gdb,
            Self::Lldb => lldb,
        }
    }

    fn name(self) -> &'static str {
        self.either("gdb", "lldb")
    }
}

#[test]
fn random_sessions_are_the_same_in_gdb() {
    compare(Debugger::Gdb);
}

#[test]
fn random_sessions_are_the_same_in_lldb() {
    compare(Debugger::Lldb);
}

fn compare(debugger: Debugger) {
    let chosen = chosen_seeds();
    let wrap = env::var_os("JITSCOPE_UNWRAPPED").is_none();
    let scratch = engine::build();
    let name = debugger.name();
    let (mut same, mut different, mut refused, mut not_judged) = (0, vec![], vec![], vec![]);
    for seed in chosen.clone().unwrap_or(USUAL_SEEDS) {
        match Session::new(debugger, seed, scratch.root()).judge(wrap) {
            Verdict::Same => same += 1,
            Verdict::Refused => refused.push(seed),
            Verdict::Different(how) => {
                println!("{name}, seed {seed}: different at {how}\n");
                different.push(seed);
            }
            Verdict::NotJudged(why) => {
                println!("{name}, seed {seed}: not judged: {why}\n");
                not_judged.push(seed);
            }
        }
    }
    println!(
        "{name}: {same} same, {} different {different:?}, {} refused {refused:?}, {} not judged {not_judged:?}",
        different.len(),
        refused.len(),
        not_judged.len(),
    );
    if chosen.is_some() || !different.is_empty() {
        println!("The scripts and transcripts are in {}", scratch.root().display());
        std::mem::forget(scratch);
    }
    assert!(different.is_empty(), "the wrapper changed some sessions");
    assert!(same > 0 && not_judged.len() <= 1 + same / 10, "too few sessions could be judged");
}

/// A range such as `0..500`, or one seed.
fn chosen_seeds() -> Option<Range<u64>> {
    let text = env::var("JITSCOPE_SEEDS").ok()?;
    let number = |text: &str| text.parse::<u64>().expect("JITSCOPE_SEEDS is like 7 or 0..500");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}
