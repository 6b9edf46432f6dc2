//! One session, many threads.

use std::thread;

use jitscope::AutoRegister;

use crate::{c, call, in_each_executor, local, object};

#[test]
fn a_call_that_blocks_holds_up_neither_links_nor_calls() {
    let text = "#include <semaphore.h>
                sem_t entered, released;
                __attribute__((constructor)) static void start(void) { sem_init(&entered, 0, 0); sem_init(&released, 0, 0); }
                int block(void) { sem_post(&entered); sem_wait(&released); return 5; }
                int await(void) { return sem_wait(&entered); }";
    let blocks = c("blocks", text);
    let releases = c(
        "releases",
        "#include <semaphore.h>\nextern sem_t released; int release(void) { return sem_post(&released); }",
    );
    in_each_executor(|session| {
        session.link(blocks.clone()).unwrap();
        thread::scope(|scope| {
            let blocked = scope.spawn(|| call(session, "block"));
            call(session, "await");
            session.link(releases.clone()).unwrap();
            call(session, "release");
            assert_eq!(blocked.join().unwrap(), 5);
        });
    });
}

#[test]
fn threads_link_call_and_unload_side_by_side() {
    let module = c("add", "long total; long add(long more) { return total += more; }");
    in_each_executor(|session| {
        thread::scope(|scope| {
            for thread in 1..=8 {
                let (namespace, module) = (session.namespace(&thread.to_string()), &module);
                scope.spawn(move || {
                    for _ in 0..25 {
                        let loaded = namespace.link(module.clone()).unwrap();
                        let sums = [(); 2].map(|()| namespace.call("add", &[thread]).unwrap());
                        assert_eq!(sums, [thread, 2 * thread]);
                        session.unload(loaded, AutoRegister::On).unwrap();
                    }
                });
            }
        });
    });
}

#[test]
fn a_thread_older_than_the_module_gets_its_own_variables() {
    let models = [
        &["-fPIE"][..],
        &["-fPIC"],
        &["-fPIC", "-ftls-model=initial-exec"],
        &["-fPIC", "-mtls-dialect=gnu2"],
    ];
    for flags in models {
        let text = "__thread int shared = 10; static __thread int own = 100; int next(void) { return ++shared + ++own; }";
        let (session, (sender, linked)) = (local(), std::sync::mpsc::channel());
        thread::scope(|scope| {
            let session = &session;
            let old = scope
                .spawn(move || linked.iter().map(|()| call(session, "next")).collect::<Vec<_>>());
            session.link(object("tls.c", text, flags)).unwrap();
            assert_eq!([call(session, "next"), call(session, "next")], [112, 114]);
            sender.send(()).unwrap();
            drop(sender);
            assert_eq!(old.join().unwrap(), [112], "{flags:?}");
        });
    }
}
