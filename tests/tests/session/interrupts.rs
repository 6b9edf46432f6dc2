//! Calls that run away are abandoned, and the session goes on.

use std::sync::mpsc;
use std::thread;

use jitscope::{Error, ErrorKind, Link, Remote, Session, Termination};
use jitscope_tests::{TIME_LIMIT, jitscope_path};
use rustix::process::{Pid, Signal, kill_process};

use crate::{call, each_remote, local, spawned, with_header};

const RUNAWAYS: &str = r#"#include <math.h>
    #include <pthread.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    static __thread int begun;
    static void begin(void) { begun++; jitscope_call_controller("begun", 0, 0, 0, 0); }
    int beginnings(void) { return begun; }
    void spins(void) { begin(); for (;;); }
    void sleeps(void) { begin(); for (;;) sleep(1000); }
    void prints(void) { begin(); for (int n = 0;; n++) printf("%d\n", n); }
    void complains(void) { begin(); for (;;) fputs("x", stderr); }
    void draws(void) { begin(); for (;;) rand(); }
    void clears(void) { static char bytes[1 << 24]; begin(); for (;;) memset(bytes, 1, sizeof bytes); }
    void allocates(void) { begin(); for (int n = 0;; n++) free(realloc(malloc(2000), n % 9000 + 1)); }
    void reads(void) { begin(); for (;;) getchar(); }
    void calls_back(void) { begin(); for (;;) jitscope_call_controller("nobody", 0, 0, 0, 0); }
    static void *use_libc(void *unused) { flockfile(stdin); flockfile(stdout); free(malloc(5000)); funlockfile(stdout); funlockfile(stdin); return 0; }
    int libc_works(void) { pthread_t thread; return !pthread_create(&thread, 0, use_libc, 0) && !pthread_join(thread, 0); }
    int released;
    int hides(void) {
        sigset_t all, before;
        sigfillset(&all), sigprocmask(SIG_BLOCK, &all, &before), begin();
        while (!*(volatile int *)&released) usleep(1000);
        return sigprocmask(SIG_SETMASK, &before, 0), 7;
    }"#;

/// Has the session tell of each function that begins.
fn beginnings(session: &Session) -> impl Fn() + use<> {
    let (sender, begun) = mpsc::channel();
    session.on_call("begun", move |_, _| Ok(sender.send(()).map(|()| Vec::new())?)).unwrap();
    move || begun.recv_timeout(TIME_LIMIT).unwrap()
}

/// Runs each of `calls` on a thread, and interrupts them once all have begun.
#[track_caller]
fn assert_interrupted(session: &Session, calls: usize, call: impl Fn() -> Error + Sync) {
    let await_beginning = beginnings(session);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..calls).map(|_| scope.spawn(&call)).collect();
        threads.iter().for_each(|_| await_beginning());
        assert_eq!(session.interrupt().unwrap(), calls);
        for thread in threads {
            assert_eq!(thread.join().unwrap().kind(), ErrorKind::Interrupted);
        }
    });
}

#[test]
fn whatever_the_call_does_the_thread_its_variables_and_libc_are_kept() {
    let runaways = with_header("runaways", RUNAWAYS);
    each_remote(|remote| {
        let (stdin, _open) = std::io::pipe().unwrap();
        let session = remote.stdin(stdin).capture_output(100).connect().unwrap();
        session.link(runaways.clone()).unwrap();
        let names = [
            "spins",
            "sleeps",
            "prints",
            "complains",
            "draws",
            "clears",
            "allocates",
            "reads",
            "calls_back",
        ]
        .repeat(3);
        for (count, name) in (1..).zip(names) {
            assert_interrupted(&session, 1, || session.call(name, &[]).unwrap_err());
            assert_eq!([call(&session, "beginnings"), call(&session, "libc_works")], [count, 1]);
        }
        assert_interrupted(&session, 3, || session.call("sleeps", &[]).unwrap_err());
        assert_eq!(session.interrupt().unwrap(), 0);
    });
}

#[test]
fn an_interrupted_constructor_or_cell_leaves_no_module() {
    let session = spawned();
    let runaways = session.link(with_header("runaways", RUNAWAYS)).unwrap();
    let text = "void spins(void); int cell(void) { spins(); return 0; }";
    let cell = with_header("cell", text);
    assert_interrupted(&session, 1, || session.evaluate(cell.clone(), "cell", &[]).unwrap_err());
    let module = Link::from(with_header(
        "start",
        &text.replace("int cell", "[[gnu::constructor]] int cell"),
    ));
    assert_interrupted(&session, 1, || session.link(module.clone()).unwrap_err());
    assert_eq!(session.lookup("cell").unwrap_err().kind(), ErrorKind::Undefined);
    session.unload(runaways, jitscope::AutoRegister::On).unwrap();
    assert_eq!(session.statistics().entries, 0);
}

#[test]
fn a_call_that_cannot_be_stopped_goes_on_and_that_is_said() {
    let session = spawned();
    session.link(with_header("runaways", RUNAWAYS)).unwrap();
    let await_beginning = beginnings(&session);
    thread::scope(|scope| {
        let hidden = scope.spawn(|| call(&session, "hides"));
        await_beginning();
        let error = session.interrupt().unwrap_err().to_string();
        assert!(error.starts_with("the call goes on: for 5s it has blocked signals"), "{error}");
        session.write(session.lookup("released").unwrap(), &[1]).unwrap();
        assert_eq!(hidden.join().unwrap(), 7);
    });
    let error = local().interrupt().unwrap_err().to_string();
    assert_eq!(error, "only an executor in a process of its own can interrupt a call");
}

#[test]
fn a_spawned_executor_outlives_only_the_sigint_that_is_not_meant_for_it() {
    let spawn = || Remote::spawn(jitscope_path()).connect_process().unwrap();
    let ended = Some(Termination::Signalled(libc::SIGINT as u8));
    let (session, process) = spawn();
    let executor = Pid::from_raw(session.process_id().unwrap() as i32).unwrap();
    kill_process(executor, Signal::INT).unwrap();
    // Its main thread has taken the signal before it can take the request.
    assert_eq!(session.call("abs", &[-7i64 as u64]).unwrap() as i32, 7);
    process.signal(libc::SIGINT);
    assert_eq!(session.call("abs", &[0]).unwrap_err().termination().copied(), ended);

    let raised = spawn().0.call("raise", &[libc::SIGINT as u64]).unwrap_err();
    assert_eq!(raised.termination().copied(), ended);
}
