//! Definitions on demand.

use std::sync::{Arc, Barrier, Mutex};
use std::thread;

use jitscope::{AutoRegister, Definition, ErrorKind, Input, Link, Namespace, Session};

use crate::{c, call, in_each_executor, object};

/// Answers with `objects`, and returns a way to take the names that were asked for.
fn supply(
    namespace: Namespace<'_>,
    objects: &[(&'static str, Input)],
) -> impl Fn() -> String + use<> {
    let (objects, asked) = (objects.to_vec(), Arc::new(Mutex::new(Vec::new())));
    let log = Arc::clone(&asked);
    namespace.on_demand(move |name| {
        log.lock().unwrap().push(name.to_owned());
        let found = objects.iter().find(|(its, _)| *its == name);
        Ok(found.map_or(Definition::Nothing, |(_, input)| Definition::Object(input.clone())))
    });
    move || std::mem::take(&mut *asked.lock().unwrap()).join(" ")
}

/// `even` and `odd` call each other, and `odd` has a constructor, a variable and a call of libc.
fn parity(flags: &[&str]) -> [(&'static str, Input); 3] {
    let odd = "int even(int), atoi(const char *); extern int no; static int yes;
               __attribute__((constructor)) static void start(void) { yes = 1; }
               int odd(int n) { return n ? even(n - 1) * yes : no + atoi(\"0\"); }";
    [
        (
            "even",
            object("even.c", "int odd(int); int even(int n) { return n ? odd(n - 1) : 1; }", flags),
        ),
        ("odd", object("odd.c", odd, flags)),
        ("no", c("no", "int no;")),
    ]
}

fn even(session: &Session, n: u64) -> i32 {
    session.call("even", &[n]).unwrap() as i32
}

#[test]
fn a_lookup_or_a_link_gets_all_that_it_needs_at_once() {
    let (objects, user) =
        (parity(&[]), c("user", "int odd(int); int three(void) { return odd(3); }"));
    in_each_executor(|session| {
        let asked = supply(session.namespace("main"), &objects);
        assert_eq!((even(session, 4), even(session, 3)), (1, 0));
        assert_eq!(asked(), "even odd atoi no");
        session
            .unload(session.namespace("main").module_of("odd").unwrap(), AutoRegister::On)
            .unwrap();

        let module = session.link(user.clone()).unwrap();
        assert_eq!((asked(), call(session, "three")), ("odd even atoi no".into(), 1));
        assert_eq!(session.namespace("main").module_of("even"), Some(module));
        assert_eq!(session.lookup("absent").unwrap_err().kind(), ErrorKind::Undefined);
    });
}

#[test]
fn a_lazy_module_asks_at_the_first_call_and_its_answers_can_be_replaced() {
    for flags in [&[][..], &["-fno-plt"]] {
        let (objects, other) = (parity(flags), c("other", "int odd(int n) { return 7; }"));
        in_each_executor(|session| {
            let asked = supply(session.namespace("main"), &objects);
            let link = Link::from(objects[0].1.clone()).lazy(|error| panic!("{error}"));
            session.link(link.replaceable()).unwrap();
            assert_eq!((even(session, 0), asked()), (1, String::new()));
            assert_eq!((even(session, 2), asked()), (1, "odd no".into()));
            assert_eq!((even(session, 1), asked()), (0, "atoi".into()));
            session.link(Link::from(other.clone()).replace()).unwrap();
            assert_eq!((even(session, 1), asked()), (7, String::new()));
        });
    }
}

#[test]
fn racing_threads_ask_once() {
    let objects = parity(&[]);
    in_each_executor(|session| {
        let answers = [("odd", c("odd", "int odd(int n) { return 5; }"))];
        let asked = supply(session.namespace("main"), &answers);
        session.link(Link::from(objects[0].1.clone()).lazy(|error| panic!("{error}"))).unwrap();
        let start = Barrier::new(8);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!((start.wait(), even(session, 1)).1, 5));
            }
        });
        assert_eq!(asked(), "odd");
    });
}

#[test]
fn a_callback_may_use_the_session_answer_with_an_address_or_fail() {
    let session = Arc::new(crate::spawned());
    let (weak, wrong) = (Arc::downgrade(&session), c("wrong", "int other;"));
    session.on_demand(move |name| {
        let session = weak.upgrade().unwrap();
        Ok(match name {
            "parse" if session.lookup(name).is_err() => {
                Definition::Address(session.lookup("atoi")?)
            }
            "wrong" => Definition::Object(wrong.clone()),
            "unreadable" => Definition::Object(Input::open("absent.o")?),
            _ => Definition::Nothing,
        })
    });
    assert_eq!(session.lookup("parse").unwrap(), session.lookup("atoi").unwrap());
    for (name, expected) in [
        ("wrong", "wrong.o was the answer for `wrong`, but does not define it"),
        ("unreadable", "absent.o: No such file"),
        ("declined", "`declined`, wanted by user.o"),
    ] {
        let user = c("user", &format!("int {name}(void); int user(void) {{ return {name}(); }}"));
        let error = session.link(user).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    assert_eq!(session.namespace("main").module_of("user"), None);
}

#[test]
fn a_namespace_in_the_search_order_is_asked_and_keeps_its_answers() {
    let session = crate::spawned();
    let (main, library) = (session.namespace("main"), session.namespace("library"));
    main.set_search_order(&[library]).unwrap();
    let asked = supply(library, &parity(&[]));
    session.link(c("user", "int odd(int); int three(void) { return odd(3); }")).unwrap();
    assert_eq!((call(&session, "three"), asked()), (1, "odd even atoi no".into()));
    assert!(library.module_of("odd").is_some());
}
