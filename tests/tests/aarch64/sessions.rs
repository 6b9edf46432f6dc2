//! The library on this machine, with an AArch64 executor.

use std::fs;

use jitscope::{Argument, AutoRegister, ErrorKind, Input, Link, Machine, Remote, Session};
use jitscope_tests::{Scratch, aarch64};

use crate::object;

fn connect() -> Session {
    Remote::exec(aarch64::executor("")).connect().unwrap()
}

fn c(text: &str) -> Input {
    let bytes = fs::read(object(&Scratch::new(), "module.c", text, &[])).unwrap();
    Input::from_bytes("module.o", bytes).unwrap()
}

#[test]
fn the_machine_comes_from_the_handshake() {
    let session = connect();
    assert_eq!(session.platform().machine(), Machine::Aarch64);
    assert_eq!(
        session.link(Input::library("m", &[]).unwrap()).unwrap_err().kind(),
        ErrorKind::Input
    );

    session.set_sysroot(aarch64::SYSROOT).unwrap();
    let libm = Input::library_for(session.platform(), "m", &[]).unwrap();
    let root = c("double cbrt(double); long root(long x) { return cbrt(x) + .5L; }");
    session.link(Link::from(root).input(libm)).unwrap();
    assert_eq!(session.call("root", &[27]).unwrap(), 3);
}

#[test]
fn arguments_arrive_in_order_beyond_the_registers() {
    let session = connect();
    // Both an odd and an even number of words go on the stack.
    for (name, extra) in [("odd", ""), ("even", ", int unused")] {
        let pairs = String::from_iter((0..10).map(|n| format!("long i{n}, double d{n}, ")));
        let sum = String::from_iter((0..10).map(|n| format!("sum = (sum * 3 + i{n}) * 3 + d{n};")));
        let text = format!(
            "double {name}({pairs} float last{extra}) {{
                if ((long)__builtin_frame_address(0) % 16) return -1;
                double sum = 0; {sum} return sum + last; }}"
        );
        session.link(c(&text)).unwrap();
        let pair = |n: i32| [Argument::from(-n), (f64::from(n) + 0.5).into()];
        let mut arguments: Vec<_> = (0..10).flat_map(pair).chain([0.25f32.into()]).collect();
        arguments.extend((!extra.is_empty()).then_some(Argument::from(1)));
        let expected = (0..10).map(f64::from).fold(0.0, |sum, n| (sum * 3.0 - n) * 3.0 + n + 0.5);
        let returned = session.invoke(session.lookup(name).unwrap(), &arguments).unwrap();
        assert_eq!(returned.f64(), expected + 0.25);
    }
}

#[test]
fn a_replaced_function_gets_its_arguments_and_the_place_for_its_result() {
    let version = |operator| {
        c(&format!(
            "typedef struct {{ long words[3]; }} Large;
             Large make(long a, double b) {{ return (Large){{{{0, 0, a {operator} b}}}}; }}"
        ))
    };
    let session = connect();
    session.link(Link::from(version('+')).replaceable()).unwrap();
    let user = "struct { long words[3]; } make(long, double);
                long use(void) { return make(6, 7).words[2]; }";
    session.link(c(user)).unwrap();
    assert_eq!(session.call("use", &[]).unwrap(), 13);
    let second = session.link(Link::from(version('*')).replace()).unwrap();
    assert_eq!(session.call("use", &[]).unwrap(), 42);
    session.unload(second, AutoRegister::On).unwrap();
    assert_eq!(session.call("use", &[]).unwrap(), 13);
}

#[test]
fn a_replacement_that_reaches_a_variable_from_an_anchor_is_refused() {
    let text = "int count; long next(void) { return ++count; }";
    let version = |flags| {
        let bytes = fs::read(object(&Scratch::new(), "module.c", text, flags)).unwrap();
        Link::from(Input::from_bytes("module.o", bytes).unwrap()).replace()
    };
    let session = connect();
    session.link(version(&["-O2", "-fPIC"])).unwrap();
    assert_eq!(session.call("next", &[]).unwrap(), 1);
    let error = session.link(version(&["-O2"])).unwrap_err().to_string();
    assert!(
        error.contains("`count`: it keeps its storage, and module.o would use a copy"),
        "{error}"
    );
    session.link(version(&["-O0"])).unwrap();
    assert_eq!(session.call("next", &[]).unwrap(), 2);
}

/// The emulator makes the signal handler slow, which must still leave `snprintf` the time to return.
#[test]
fn code_calls_the_controller_is_interrupted_and_has_its_string_read() {
    let text = r#"int jitscope_call_controller(const char *, const void *, long, char **, long *);
        unsigned sleep(unsigned);
        char *answer, bytes[1 << 24];
        void *memset(void *, int, unsigned long);
        int snprintf(char *, unsigned long, const char *, ...);
        void run(int way) {
            jitscope_call_controller("begun", "abc", 3, &answer, 0);
            while (way == 1) sleep(1000);
            while (way == 2) memset(bytes, 1, sizeof bytes);
            while (way == 3) snprintf(bytes, sizeof bytes, "%25000000d", way);
            for (;;);
        }"#;
    let (session, (sender, begun)) = (connect(), std::sync::mpsc::channel());
    session.link(c(text)).unwrap();
    session
        .on_call("begun", move |_, bytes| Ok(sender.send(()).map(|()| bytes.repeat(2))?))
        .unwrap();
    for way in 0..4 {
        std::thread::scope(|scope| {
            let call = scope.spawn(|| session.call("run", &[way]).unwrap_err().kind());
            begun.recv_timeout(jitscope_tests::TIME_LIMIT).unwrap();
            assert_eq!(session.interrupt().unwrap(), 1);
            assert_eq!(call.join().unwrap(), ErrorKind::Interrupted);
        });
    }
    let answer = session.read(session.lookup("answer").unwrap(), 8).unwrap();
    let answer = jitscope::ExecutorAddr(u64::from_le_bytes(answer.try_into().unwrap()));
    assert_eq!(session.read_string(answer).unwrap(), c"abcabc");
}
