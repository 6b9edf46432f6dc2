//! Unloading: what runs, what is refused, and what is left.

use jitscope::{AutoRegister, ErrorKind, Link};
use jitscope_tests::{Run, Scratch, TIME_LIMIT};

use crate::{c, call, cpp, in_each_executor, local, notebook};

const LIFETIMES: &str = r#"
    #include <cstdlib>
    extern "C" void note(char);
    struct Noisy { char name; ~Noisy() { note(name); } };
    static Noisy global{'g'};
    static thread_local Noisy per_thread{'t'};
    __attribute__((constructor)) static void begin() { note('C'); }
    __attribute__((destructor)) static void end() { note('D'); }
    extern "C" int use() { std::atexit([] { note('a'); }); return per_thread.name; }"#;

#[test]
fn destructors_run_as_at_exit_and_only_the_modules_own() {
    let module = cpp("lifetimes", LIFETIMES);
    in_each_executor(|session| {
        let notes = notebook(session);
        let neighbour = session.namespace("neighbour");
        neighbour.set_search_order(&[session.namespace("main")]).unwrap();
        let other = neighbour.link(module.clone()).unwrap();
        let loaded = session.link(module.clone()).unwrap();
        call(session, "use");
        session.unload(loaded, AutoRegister::On).unwrap();
        assert_eq!(notes(), "CCtagD");
        session.unload(other, AutoRegister::Off).unwrap();
        assert_eq!(notes(), "CCtagDgD");
    });
}

#[test]
fn a_module_stays_until_other_threads_have_destroyed_their_objects() {
    let module = cpp("lifetimes", LIFETIMES);
    let session = local();
    let notes = notebook(&session);
    let loaded = session.link(module).unwrap();
    let steps = std::sync::Barrier::new(2);
    std::thread::scope(|scope| {
        let user = scope.spawn(|| {
            call(&session, "use");
            steps.wait();
            steps.wait();
        });
        steps.wait();
        session.unload(loaded, AutoRegister::On).unwrap();
        let before = notes();
        steps.wait();
        user.join().unwrap();
        assert_eq!([before, notes()], ["C", "CtagD"]);
    });
}

#[test]
fn names_can_be_defined_again_once_nothing_uses_them() {
    let version = |value| c("base", &format!("int base(void) {{ return {value}; }}"));
    let (old, new) = (version(1), version(2));
    let user = c("user", "int base(void); int user(void) { return base() * 10; }");
    in_each_executor(|session| {
        let base = session.link(old.clone()).unwrap();
        let dependent = session.link(user.clone()).unwrap();
        assert_eq!(session.link(new.clone()).unwrap_err().kind(), ErrorKind::Duplicate);
        let refusal = session.unload(base, AutoRegister::On).unwrap_err();
        assert_eq!(
            refusal.to_string(),
            "cannot unload base.o: user.o uses its `base`; unload that first"
        );
        assert_eq!(call(session, "user"), 10);

        session.unload(dependent, AutoRegister::On).unwrap();
        session.unload(base, AutoRegister::On).unwrap();
        assert_eq!(session.unload(base, AutoRegister::On).unwrap_err().kind(), ErrorKind::Refused);
        assert_eq!(session.lookup("base").unwrap_err().kind(), ErrorKind::Undefined);
        session.link(Link::from(user.clone()).input(new.clone())).unwrap();
        assert_eq!(call(session, "user"), 20);
    });
}

#[test]
fn with_registration_off_an_address_is_not_reused_before_the_flush() {
    let module = c("f", "int f(void) { return 1; }");
    let session = crate::spawned();
    let load = || (session.link(module.clone()).unwrap(), session.lookup("f").unwrap());
    let (first, first_address) = load();
    session.unload(first, AutoRegister::Off).unwrap();
    let (second, second_address) = load();
    assert_ne!(first_address, second_address);
    session.unload(second, AutoRegister::Off).unwrap();
    session.flush().unwrap();
    assert_eq!(load().1, first_address);
}

/// How many resident pages and mappings `count` cycles of `source` add, after a warm-up.
fn growth(name: &str, source: &str, count: u32) -> [i64; 2] {
    let scratch = Scratch::new();
    let object = scratch.object(name, source, &[]);
    let steps = [200, count].map(|count| format!("cycle={count}={}", object.display()));
    let mut host = std::process::Command::new(env!("CARGO_BIN_EXE_session-host"));
    let output = host.args(steps).run_within(7 * TIME_LIMIT).success().stdout;
    let figures: Vec<i64> = output.split_whitespace().map(|it| it.parse().unwrap()).collect();
    [figures[2] - figures[0], figures[3] - figures[1]]
}

#[test]
fn a_hundred_thousand_cycles_keep_memory_and_mappings_flat() {
    let source = "long step = 1; long next(long value) { return value + step; }";
    let [pages, mappings] = growth("next.c", source, 100_000);
    // The smallest leak that malloc allows would come to 780 pages.
    assert!(pages < 100 && mappings == 0, "{pages} more pages, {mappings} more mappings");
}

#[test]
fn so_do_modules_with_thread_locals_and_destructors() {
    let source = "struct Step { long size = 1; ~Step() { size = 0; } };
                  Step global; thread_local Step step;
                  extern \"C\" long next(long value) { return value + step.size++ * global.size; }";
    let [pages, mappings] = growth("next.cpp", source, 5000);
    assert!(pages < 30 && mappings == 0, "{pages} more pages, {mappings} more mappings");
}

#[test]
fn a_descriptor_that_the_program_has_taken_over_stays_open() {
    let text = r#"#include <stdio.h>
        #include <string.h>
        #include <sys/stat.h>
        #include <unistd.h>
        int take_over(void) {
            for (int number = 3; number < 300; number++) {
                char path[32], file[64] = "";
                sprintf(path, "/proc/self/fd/%d", number);
                if (readlink(path, file, 63) > 0 && strstr(file, "memfd:jitscope")) return dup2(2, number);
            }
            return -1;
        }
        int is_kept(int number) {
            struct stat file, original;
            return !fstat(number, &file) && !fstat(2, &original) && file.st_ino == original.st_ino;
        }"#;
    let session = crate::spawned();
    session.link(c("descriptors", text)).unwrap();
    let program = |name| jitscope::Link::from(c(name, &format!("int {name};"))).program();
    session.link(program("first").defer_initializers(true)).unwrap();
    let number = call(&session, "take_over");
    session.link(program("second")).unwrap();
    assert_eq!(session.call("is_kept", &[number as u64]).unwrap() as i32, 1);
}
