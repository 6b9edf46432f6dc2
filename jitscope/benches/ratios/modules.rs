//! What many modules, each linked by itself, cost the executor: mappings, and the time of a throw.

use std::fs;

use jitscope::{Input, Link, Remote, Session};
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
