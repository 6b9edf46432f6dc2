//! Replacing code while it runs.

use std::process::Command;
use std::thread;

use jitscope::{AutoRegister, ErrorKind, Input, Link, Module, Session};
use jitscope_tests::{Run, Scratch, assert_in_order, fixture, jitscope_path};

use crate::{c, call, cpp, in_each_executor, notebook, object};

fn first(session: &Session, input: Input) -> Module {
    session.link(Link::from(input).replaceable()).unwrap()
}

fn replace(session: &Session, input: Input) -> Module {
    session.link(Link::from(input).replace()).unwrap()
}

fn unload(session: &Session, module: Module) {
    session.unload(module, AutoRegister::On).unwrap();
}

fn counter(step: i32) -> Input {
    let text = format!(
        "int count = {step}; _Thread_local int mine; const char *label = \"v{step}\"; const int step = {step};
         int next(void) {{ mine++; return count += step; }}
         int own(void) {{ return mine * 1000 + label[1] - '0'; }}"
    );
    c(&format!("v{step}"), &text)
}

#[test]
fn pointers_and_variables_outlast_the_versions() {
    let user =
        c("user", "int next(void); int (*kept)(void) = next; int use(void) { return kept(); }");
    let versions = [1, 2, 3].map(counter);
    in_each_executor(|session| {
        let one = first(session, versions[0].clone());
        let user = session.link(user.clone()).unwrap();
        let addresses = || ["next", "count"].map(|name| session.lookup(name).unwrap());
        let before = addresses();
        // One indirect jump.
        assert_eq!(session.read(before[0], 2).unwrap(), [0xff, 0x25]);
        assert_eq!(call(session, "use"), 2);
        let two = replace(session, versions[1].clone());
        unload(session, one);
        assert_eq!(call(session, "use"), 4);
        let three = replace(session, versions[2].clone());
        assert_eq!((call(session, "use"), call(session, "own"), addresses()), (7, 3001, before));

        unload(session, three);
        assert_eq!(call(session, "use"), 9, "the version before is back");
        let error = session.unload(two, AutoRegister::On).unwrap_err();
        assert_eq!(
            error.to_string(),
            "cannot unload v2.o: user.o uses its `next`; unload that first"
        );
        assert_eq!(session.unload(one, AutoRegister::On).unwrap_err().kind(), ErrorKind::Refused);
        unload(session, user);
        unload(session, two);
        first(session, versions[0].clone());
        assert_eq!(call(session, "next"), 2);
    });
}

#[test]
fn nothing_is_left_once_every_version_has_gone() {
    let session = crate::spawned();
    let modules = [first(&session, counter(1)), replace(&session, counter(2))];
    let addresses = ["next", "count"].map(|name| session.lookup(name).unwrap());
    modules.into_iter().for_each(|module| unload(&session, module));
    assert!(addresses.iter().all(|address| session.read(*address, 1).is_err()));
    assert_eq!(session.statistics().entries, 0);
}

#[test]
fn what_cannot_be_replaced_is_refused_by_name_and_changes_nothing() {
    let session = crate::spawned();
    first(&session, counter(1));
    session.link(c("fixed", "int fixed(void) { return 0; }")).unwrap();
    let next = "int fresh(void) { return 0; } extern \"C\" int next(void) { return -1; }";
    for (text, expected) in [
        (
            "long count;",
            "`count`: it is a variable of 4 bytes in v1.o, and a variable of 8 bytes in new.o",
        ),
        ("int mine;", "`mine`: it is a thread-local variable of 4 bytes in v1.o"),
        ("int own;", "`own`: it is a function in v1.o"),
        (
            "int count = fresh();",
            "`count`: it keeps its storage, which new.o would initialise again",
        ),
        (
            "extern \"C\" int fixed() { return 1; }",
            "in fixed.o and in new.o; only what was linked as replaceable",
        ),
        ("extern \"C\" int lost(); int f() { return lost(); }", "`lost`, wanted by new.o"),
    ] {
        let entries = session.statistics().entries;
        let error =
            session.link(Link::from(cpp("new", &format!("{next} {text}"))).replace()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        session.flush().unwrap();
        assert_eq!(session.statistics().entries, entries);
    }
    assert_eq!(session.link(counter(2)).unwrap_err().kind(), ErrorKind::Duplicate);
    assert_eq!(call(&session, "next"), 2);
}

#[test]
fn a_thread_finishes_in_old_code_that_is_unloaded_under_it() {
    let old = c(
        "old",
        "_Atomic int stage; int wait(void) { stage = 1; while (stage != 2) {} return 1; }",
    );
    let new = c("new", "_Atomic int stage; int wait(void) { return 3; }");
    let middle = c(
        "middle",
        "extern _Atomic int stage; int wait(void) { stage = 1; while (stage != 2) {} return 2; }",
    );
    in_each_executor(|session| {
        first(session, old.clone());
        let middle = replace(session, middle.clone());
        let stage = session.lookup("stage").unwrap();
        thread::scope(|scope| {
            let inside = scope.spawn(|| call(session, "wait"));
            while session.read(stage, 1).unwrap() != [1] {
                thread::yield_now();
            }
            replace(session, new.clone());
            unload(session, middle);
            assert_eq!(call(session, "wait"), 3);
            session.write(stage, &[2]).unwrap();
            assert_eq!(inside.join().unwrap(), 2);
        });
    });
}

#[test]
fn old_code_calls_the_new_and_objects_get_new_methods() {
    let shape = |sides| {
        let text = format!(
            "struct Shape {{ virtual int sides() {{ return {sides}; }} }}; Shape *shape;
             extern \"C\" void make() {{ shape = new (__builtin_malloc(8)) Shape; }}
             extern \"C\" int sides() {{ return shape->sides(); }}"
        );
        object("shape.cpp", &format!("#include <new>\n{text}"), &["-fno-rtti", "-fno-exceptions"])
    };
    let session = crate::spawned();
    let three = first(&session, shape(3));
    call(&session, "make");
    replace(&session, shape(4));
    unload(&session, three);
    assert_eq!(call(&session, "sides"), 4);

    first(
        &session,
        c("both", "int inner(void) { return 1; } int outer(void) { return 10 * inner(); }"),
    );
    replace(&session, c("inner", "int inner(void) { return 2; }"));
    assert_eq!(call(&session, "outer"), 20);
}

#[test]
fn constructors_finish_first_unless_they_could_reach_the_old_code() {
    let session = crate::spawned();
    let notes = notebook(&session);
    let version = |name: char, body: &str| {
        let start = format!("__attribute__((constructor)) static void start(void) {{ {body}; }}");
        c(
            "version",
            &format!("void note(char), probe(void); void f(void) {{ note('{name}'); }} {start}"),
        )
    };
    first(&session, version('a', "f()"));
    session.link(c("probe", "void f(void); void probe(void) { f(); }")).unwrap();
    replace(&session, version('b', "probe()"));
    call(&session, "probe");
    replace(&session, version('c', "f()"));
    session.link(Link::from(version('d', "note('!')")).replace().defer_initializers(true)).unwrap();
    call(&session, "probe");
    session.initialize().unwrap();
    call(&session, "probe");
    assert_eq!(notes(), "aabcc!d");
}

#[test]
fn a_destructor_finds_a_later_version_when_the_session_ends() {
    let scratch = Scratch::new();
    let path = scratch.path("said");
    let say = |word| {
        let body = format!("FILE *f = fopen({path:?}, \"a\"); fputs(\"{word}\", f); fclose(f);");
        c("say", &format!("#include <stdio.h>\nvoid say(void) {{ {body} }}"))
    };
    let user = "void say(void); __attribute__((destructor)) static void end(void) { say(); }";
    in_each_executor(|session| {
        let one = first(session, say("one "));
        session.link(c("user", user)).unwrap();
        replace(session, say("two "));
        unload(session, one);
    });
    assert_eq!(std::fs::read_to_string(path).unwrap(), "two two ");
}

#[test]
fn lazy_modules_replace_and_are_replaced() {
    let versions = [1, 2, 3].map(counter);
    in_each_executor(|session| {
        let lazy =
            |version: usize| Link::from(versions[version].clone()).lazy(|error| panic!("{error}"));
        let one = session.link(lazy(0).replaceable()).unwrap();
        let next = session.lookup("next").unwrap();
        let two = session.link(lazy(1).replace()).unwrap();
        assert_eq!(session.statistics().links, 1, "only the variables of the first");
        assert_eq!(session.call_at(next, &[]).unwrap() as i32, 3);
        replace(session, versions[2].clone());
        [one, two].into_iter().for_each(|module| unload(session, module));
        assert_eq!(session.call_at(next, &[]).unwrap() as i32, 6);
    });
}

#[test]
fn four_threads_call_through_a_thousand_versions_in_flat_memory() {
    let scratch = Scratch::new();
    let text = std::fs::read_to_string(fixture("session/version.c")).unwrap();
    scratch.object("version.c", &text, &[]);
    let text = std::fs::read_to_string(fixture("session/callers.c")).unwrap();
    scratch.object("callers.c", &text, &[]);
    for executor in ["local".as_ref(), jitscope_path().as_os_str()] {
        let mut host = Command::new(env!("CARGO_BIN_EXE_swap-host"));
        let output = host.current_dir(scratch.root()).arg(executor).run().success().stdout;
        let figures: Vec<i64> = output.split_whitespace().map(|it| it.parse().unwrap()).collect();
        let [torn, lost, pages] = figures[..] else { panic!("{output}") };
        // A version that stayed would take three pages.
        assert!(torn == 0 && lost == 0 && pages < 300, "{output}");
    }
}

#[test]
fn a_class_whose_vtable_or_bases_change_is_refused() {
    let door = |name: &str, class: &str| {
        let text = format!(
            "struct Base {{ virtual int open() {{ return 1; }} virtual int close() {{ return 2; }} }};
             struct Other {{ virtual int open() {{ return 1; }} virtual int close() {{ return 2; }} }};
             {class}; extern \"C\" int tick() {{ Door door, *volatile it = &door; return it->open(); }}"
        );
        Link::from(cpp(name, &text)).input(Input::library("stdc++", &[]).unwrap())
    };
    let own = |a, b| format!("struct Door {{ virtual int {a} virtual int {b} }}");
    let (open, close) = ("open() { return 3; }", "close() { return 4; }");
    let both = "{ int open() override { return 5; } int close() override { return 6; } }";
    let local =
        "namespace { struct Own { virtual int open() { return 7; } }; } struct Door : Own {}";
    for (old, new, changed) in [
        (own(open, close), own(close, open), "vtable for Door"),
        (
            "struct Door : Base {}".into(),
            "struct Door : Base { int open() override { return 5; } }".into(),
            "vtable for Door",
        ),
        (
            format!("struct Door : Base {both}"),
            format!("struct Door : Other {both}"),
            "typeinfo for Door",
        ),
        (local.into(), local.replace('7', "8"), "Door"),
    ] {
        let session = crate::spawned();
        session.link(door("old", &old).replaceable()).unwrap();
        let before = call(&session, "tick");
        let error = session.link(door("new", &new).replace()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        assert_in_order(
            &error.to_string(),
            &["cannot replace", changed, "new.o has other virtual"],
        );
        assert_eq!(call(&session, "tick"), before);
    }
}

fn compiled(compiler: &str, flags: &str, text: &str) -> Input {
    let scratch = Scratch::new();
    let flags: Vec<_> = ["-c"].into_iter().chain(flags.split_whitespace()).collect();
    let path = scratch.build(compiler, &[scratch.write("both.c", text)], &flags, "both.o");
    Input::from_bytes("both.o", std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn part_of_an_optimised_file_is_replaced_only_where_its_callers_follow() {
    let both =
        |n| format!("int inner(void) {{ return {n}; }} int outer(void) {{ return 10 * inner(); }}");
    let inner = c("inner", "int inner(void) { return 2; }");
    for (compiler, flags, is_replaceable) in [
        ("gcc", "", true),
        ("clang", "", true),
        ("gcc", "-O2 -fPIC", false),
        ("gcc", "-O2 -fPIC -g", true),
        ("clang", "-O2 -fPIC -fsemantic-interposition -g -grecord-command-line", true),
        ("clang", "-O2 -fPIC -g -grecord-command-line", false),
        ("gcc", "-O2", false),
        ("gcc", "-O1 -g", false),
        ("gcc", "-O2 -g -fno-inline", false),
        ("gcc", "-O2 -g -fPIC -fvisibility=hidden", false),
        ("gcc", "-O2 -fPIC -fno-semantic-interposition", false),
        ("clang", "-O2 -g -fPIC", false),
    ] {
        let session = crate::spawned();
        first(&session, compiled(compiler, flags, &both(1)));
        match session.link(Link::from(inner.clone()).replace()) {
            Ok(_) => assert!(is_replaceable && call(&session, "outer") == 20, "{compiler} {flags}"),
            Err(error) => {
                assert!(!is_replaceable, "{compiler} {flags}: {error}");
                assert_in_order(
                    &error.to_string(),
                    &["`inner` without `outer`", "both.o", "-fPIC"],
                );
                assert_eq!((call(&session, "inner"), call(&session, "outer")), (1, 10));
            }
        }
        replace(&session, compiled(compiler, flags, &both(3)));
        assert_eq!(call(&session, "outer"), 30);
    }
}
