//! What many modules, each linked by itself, cost the executor: memory, mappings, and the time of a throw.

use std::fs;

use jitscope::{AutoRegister, Input, Link, Remote, Session};
use jitscope_tests::Scratch;

use crate::{JITSCOPE, compare, time_each};

/// Code, constants and a variable. It exports nothing, so it can be linked any number of times.
const FILLER: &str = r#"
static int calls = 1;
__attribute__((used)) static const char *filler(void) { return calls++ ? "again" : "first"; }
"#;

const THROWER: &str = r#"
[[gnu::noinline]] static void fail() { throw 1; }
extern "C" long caught(long throws) {
    long count = 0;
    while (throws--)
        try { fail(); } catch (int) { count++; }
    return count;
}
"#;

const THROWS: u64 = 10_000;

fn compile(file: &str, source: &str) -> Input {
    let scratch = Scratch::new();
    let source = scratch.write(file, source);
    Input::open(scratch.build("cc", &[source], &["-g", "-fPIC", "-c"], "module.o")).unwrap()
}

fn spawn() -> Session {
    Remote::spawn(JITSCOPE).connect().unwrap()
}

fn link_many(session: &Session, input: &Input, count: usize) {
    (0..count).for_each(|_| _ = session.link(input.clone()).unwrap());
}

pub(crate) fn mappings() {
    let (session, filler) = (spawn(), compile("filler.c", FILLER));
    let maps = format!("/proc/{}/maps", session.call("getpid", &[]).unwrap() as i32);
    let mut linked = 0;
    for modules in [1, 10_000, 100_000] {
        link_many(&session, &filler, modules - linked);
        linked = modules;
        let mappings = fs::read_to_string(&maps).unwrap().lines().count();
        println!("  {modules} modules: {mappings} mappings");
    }
}

/// Controller and executor together, as modules are added, and then as they are replaced at random.
pub(crate) fn memory() {
    const MODULES: usize = 50_000;
    let (session, filler) = (spawn(), compile("filler.c", FILLER));
    let executor = (session.call("getpid", &[]).unwrap() as i32).to_string();
    let resident = || {
        let kilobytes = |process| {
            let summary = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap();
            let value = summary.lines().find_map(|line| line.strip_prefix("Anonymous:")).unwrap();
            value.trim_end_matches("kB").trim().parse::<f64>().unwrap()
        };
        1024.0 * (kilobytes("self") + kilobytes(&executor))
    };
    let before = resident();
    let report = |when| {
        let each = (resident() - before) / MODULES as f64;
        let mappings =
            fs::read_to_string(format!("/proc/{executor}/maps")).unwrap().lines().count();
        println!("  {MODULES} modules, {when}: {each:.0} bytes each, {mappings} mappings");
    };
    let link = || session.link(filler.clone()).unwrap();
    let mut modules: Vec<_> = (0..MODULES).map(|_| link()).collect();
    report("new");
    for when in ["all replaced", "and again"] {
        // A stride that is prime to their number visits each once, far from the last.
        for index in (0..MODULES).map(|turn| turn * 7919 % MODULES) {
            session.unload(modules[index], AutoRegister::On).unwrap();
            modules[index] = link();
        }
        report(when);
    }
}

pub(crate) fn throws() {
    let (filler, thrower) = (compile("filler.c", FILLER), compile("thrower.cpp", THROWER));
    let thrower = Link::from(thrower).input(Input::library("stdc++", &[]).unwrap());
    let thrower_between = |before, after| {
        let session = spawn();
        link_many(&session, &filler, before);
        session.link(thrower.clone()).unwrap();
        link_many(&session, &filler, after);
        let throw_all = move |_| assert_eq!(session.call("caught", &[THROWS]).unwrap(), THROWS);
        move || time_each(1, &throw_all) / THROWS as u32
    };
    for (which, before) in [("first", 0), ("middle", 5000), ("last", 9999)] {
        let what = format!("a throw in the {which} of 10000 modules");
        let alone = ("in the only module", thrower_between(0, 0));
        compare(&what, 11, thrower_between(before, 9999 - before), alone);
    }
}
