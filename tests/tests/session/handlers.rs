//! Linked code calls the controller by name.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier, mpsc};

use jitscope::{ExecutorAddr, Input, Session};
use jitscope_tests::TIME_LIMIT;

use crate::{call, in_each_executor, local, spawned, with_header};

pub fn callers() -> Input {
    let text = r#"#include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        char said[200];
        char *ask(const char *name) {
            void *answer;
            size_t size;
            int status = jitscope_call_controller(name, "a\0b", 3, &answer, &size);
            snprintf(said, sizeof said, "%d: %s (%zu)", status, (char *)answer, size);
            return free(answer), said;
        }
        long factorial(long n) {
            long less = n - 1, *rest, product;
            if (n == 0) return 1;
            if (jitscope_call_controller("factorial", &less, 8, (void **)&rest, 0)) return -1;
            return product = n * *rest, free(rest), product;
        }
        static void *meet(void *unused) { return (void *)(long)jitscope_call_controller("meet", 0, 0, 0, 0); }
        long from_threads(void) {
            pthread_t threads[4];
            long failures = 0, status;
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, meet, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], (void **)&status), failures += status;
            return failures;
        }
        int in_the_background(void) { pthread_t thread; return pthread_create(&thread, 0, meet, 0); }
        int from_a_child(void) {
            int status;
            if (!fork()) _exit((long)meet(0));
            return wait(&status), WEXITSTATUS(status);
        }"#;
    with_header("callers", text)
}

pub fn ask(session: &Session, name: Option<&str>) -> String {
    let name = name.map_or(0, |name| session.allocate_copy(name.as_bytes()).unwrap().0);
    let said = ExecutorAddr(session.call("ask", &[name]).unwrap());
    let said = session.read(said, 200).unwrap();
    String::from_utf8_lossy(said.split(|&byte| byte == 0).next().unwrap()).into()
}

#[test]
fn bytes_go_both_ways_and_each_failure_has_its_message() {
    let callers = callers();
    in_each_executor(|session| {
        session.link(callers.clone()).unwrap();
        session.on_call("show", |_, _| Ok(Vec::new())).unwrap();
        assert_eq!(ask(session, Some("show")), "0:  (0)");
        session.on_call("show", |_, bytes| Ok(format!("{bytes:?}").into())).unwrap();
        session.on_call("fail", |_, _| Err("no".into())).unwrap();
        session.on_call("panic", |_, _| panic!("as it should")).unwrap();
        for (name, said) in [
            (Some("show"), "0: [97, 0, 98] (11)"),
            (Some("fail"), "10: no (2)"),
            (Some("panic"), "10: the controller panicked in its handler `panic` (46)"),
            (Some("other"), "10: the controller has no handler called `other` (44)"),
            (None, "1: the argument `name` is NULL (27)"),
        ] {
            assert_eq!(ask(session, name), said);
        }
    });
}

#[test]
fn a_handler_calls_back_in_and_threads_call_at_once() {
    let callers = callers();
    in_each_executor(|session| {
        session.link(callers.clone()).unwrap();
        let factorial = |session: &Session, bytes: &[u8]| {
            let n = u64::from_le_bytes(bytes.try_into()?);
            Ok(session.call("factorial", &[n])?.to_le_bytes().into())
        };
        session.on_call("factorial", factorial).unwrap();
        assert_eq!(session.call("factorial", &[10]).unwrap(), 3_628_800);

        let all = Barrier::new(4);
        session.on_call("meet", move |_, _| Ok(vec![all.wait().is_leader().into()])).unwrap();
        assert_eq!(call(session, "from_threads"), 0);
    });
}

#[test]
fn sessions_in_one_process_have_their_own_handlers() {
    let (sessions, callers) = ([("one", local()), ("two", local())], callers());
    for &(name, ref session) in &sessions {
        session.link(callers.clone()).unwrap();
        session.on_call("who", move |_, _| Ok(name.into())).unwrap();
    }
    for (name, session) in &sessions {
        assert_eq!(ask(session, Some("who")), format!("0: {name} (3)"));
    }
}

#[test]
fn a_forked_child_is_refused_and_a_session_outlasts_its_handlers() {
    let session = spawned();
    session.link(callers()).unwrap();
    let ((began, has_begun), has_ended) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
    let ended = Arc::clone(&has_ended);
    let until_the_session_ends = move |session: &Session, _: &[u8]| {
        began.send(())?;
        while !ask(session, Some("other")).contains("the session is ending") {}
        ended.store(true, Ordering::Relaxed);
        Ok(Vec::new())
    };
    session.on_call("meet", until_the_session_ends).unwrap();
    assert_eq!(call(&session, "from_a_child"), 10);
    assert_eq!(call(&session, "in_the_background"), 0);
    has_begun.recv_timeout(TIME_LIMIT).unwrap();
    drop(session);
    assert!(has_ended.load(Ordering::Relaxed));
}
