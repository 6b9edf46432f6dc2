//! Who sees which definition.

use jitscope::{ErrorKind, ExecutorAddr, Input, Link};
use jitscope_tests::Scratch;

use crate::{c, call, cpp, in_each_executor, local, object};

#[test]
fn later_modules_use_earlier_ones_and_the_host() {
    let first = c(
        "first",
        "int count = 40; __thread int mine = 1; int bump(int by) { return count += by; }",
    );
    let text = "extern int count; extern __thread int mine; int bump(int), abs(int);
                int twice(int by) { bump(by); return bump(abs(by)) + count * 1000 + mine++; }";
    let second = object("second.c", text, &["-fno-builtin"]);
    in_each_executor(|session| {
        session.link(first.clone()).unwrap();
        session.link(second.clone()).unwrap();
        assert_eq!(session.call("twice", &[1]).unwrap() as i32, 42_043);
        let count = session.lookup("count").unwrap();
        session.write(count, &7i32.to_le_bytes()).unwrap();
        assert_eq!(session.call("twice", &[0]).unwrap() as i32, 7009);
        assert_eq!(session.call("labs", &[-5i64 as u64]).unwrap(), 5);
        assert_eq!(session.lookup("mine").unwrap_err().kind(), ErrorKind::Refused);
        assert_eq!(session.lookup("nobody").unwrap_err().kind(), ErrorKind::Undefined);
    });
}

#[test]
fn the_search_order_decides_and_hidden_symbols_stay_at_home() {
    let provider = |value| {
        let hidden = "__attribute__((visibility(\"hidden\"))) int secret(void) { return 9; }";
        c("provider", &format!("int which(void) {{ return {value}; }} {hidden}"))
    };
    let (one, two) = (provider(1), provider(2));
    let asks = c("asks", "int which(void); int ask(void) { return which(); }");
    let pries = c("pries", "int secret(void); int pry(void) { return secret(); }");
    in_each_executor(|session| {
        let [a, b, forwards, backwards] =
            ["a", "b", "forwards", "backwards"].map(|it| session.namespace(it));
        a.link(one.clone()).unwrap();
        b.link(two.clone()).unwrap();
        assert_eq!(forwards.link(asks.clone()).unwrap_err().kind(), ErrorKind::Undefined);
        for (namespace, order, expected) in [(forwards, [a, b], 1), (backwards, [b, a], 2)] {
            namespace.set_search_order(&order).unwrap();
            namespace.link(asks.clone()).unwrap();
            assert_eq!(namespace.call("ask", &[]).unwrap() as i32, expected);
        }
        assert_eq!(forwards.link(pries.clone()).unwrap_err().kind(), ErrorKind::Undefined);
        a.link(pries.clone()).unwrap();

        // A definition of its own shadows the search order, for what is linked from then on.
        forwards.link(two.clone()).unwrap();
        assert_eq!(["which", "ask"].map(|name| forwards.call(name, &[]).unwrap() as i32), [2, 1]);
        assert!(a.set_search_order(&[local().namespace("b")]).is_err());
    });
}

#[test]
fn the_host_defines_symbols_wherever_they_lie() {
    extern "C" fn triple(value: i32) -> i32 {
        value * 3
    }
    static FOURTEEN: i32 = 14;
    // This executable is far from libc, and the variable is reached by a displacement.
    let session = local();
    let address = |pointer: *const ()| ExecutorAddr(pointer as u64);
    session.define("triple", address(triple as _)).unwrap();
    session.define("fourteen", address((&raw const FOURTEEN).cast())).unwrap();
    let text = "extern int fourteen; int triple(int), getpid(void); int go(void) { getpid(); return triple(fourteen); }";
    session.link(c("go", text)).unwrap();
    assert_eq!(call(&session, "go"), 42);
    assert_eq!(session.define("go", ExecutorAddr(1)).unwrap_err().kind(), ErrorKind::Duplicate);

    let torn = "extern int fourteen, optind; int torn(void) { return fourteen + optind; }";
    let error = session.link(c("torn", torn)).unwrap_err().to_string();
    assert!(error.contains("cannot reach") && error.contains("-fPIC"), "{error}");
    session.link(object("torn.c", torn, &["-fPIC"])).unwrap();
    assert_eq!(call(&session, "torn"), 15);
}

#[test]
fn a_weak_singleton_exists_once_among_modules_and_the_host() {
    let counter = |function| {
        format!(
            "inline int &count() {{ static int value; return value; }}
             extern \"C\" int {function}() {{ return ++count(); }}"
        )
    };
    let scratch = Scratch::new();
    scratch.write("host.cpp", counter("in_host"));
    let library = scratch.build("g++", &["host.cpp"], &["-shared", "-fPIC"], "libhost.so");
    let (first, second) = (cpp("first", &counter("first")), cpp("second", &counter("second")));
    in_each_executor(|session| {
        session.link(Link::from(Input::open(&library).unwrap()).input(first.clone())).unwrap();
        session.link(second.clone()).unwrap();
        assert_eq!(["first", "in_host", "second"].map(|name| call(session, name)), [1, 2, 3]);
    });
}
