//! Either side is killed at each step of a session: the other says so, and nothing is left.

use std::sync::{Mutex, mpsc};

use jitscope_tests::{Outcome, Run};
use rustix::process::Signal;

use crate::proxy;
use crate::support::{Lab, await_end, children, compile, descendants, exec_here, kill};

/// Admission twice, two handshakes, opening, two round trips for the link, and the start.
const FEWEST_STEPS: usize = 16;

/// For each piece of traffic in turn, runs a session in which the `victims` among the controller's
/// and the listener's processes die while that piece is on its way. Returns what the controller did.
fn at_each_step(victims: fn(u32, u32) -> Vec<u32>) -> Vec<Outcome> {
    let lab = Lab::tcp();
    let listener = lab.listener.id();
    let mut outcomes = Vec::new();
    for step in 0.. {
        let (started, controller) = mpsc::channel();
        let (reached, was_reached) = mpsc::channel();
        let state = Mutex::new((0, controller));
        let url = proxy::start(&lab.url, move |_| {
            let (passed, controller) = &mut *state.lock().unwrap();
            if *passed == step {
                let _ = reached.send(());
                let victims = victims(controller.recv().unwrap(), listener);
                victims.iter().copied().for_each(kill);
                victims.into_iter().for_each(await_end);
            }
            *passed += 1;
        });
        let controller = lab.behave(&url, "answer").background();
        started.send(controller.id()).unwrap();
        let outcome = controller.finish();
        lab.await_no_sessions();
        if was_reached.try_recv().is_err() {
            assert_eq!(outcome.success().text(), "answer 42\n");
            break;
        }
        outcomes.push(outcome);
    }
    assert!(outcomes.len() >= FEWEST_STEPS, "{outcomes:#?}");
    outcomes
}

/// A kill before the victim has started or after it has finished changes nothing.
#[track_caller]
fn assert_explained(outcomes: &[Outcome], reason: &str) {
    let failures: Vec<_> =
        outcomes.iter().filter(|it| it.text() != "answer 42\n" || it.status != 0).collect();
    assert!(failures.len() >= 6, "{outcomes:#?}");
    for Outcome { status, stderr, .. } in failures {
        assert!([125, 137].contains(status), "{status}: {stderr}");
        assert!(stderr.starts_with("error: ") && stderr.contains(reason), "{stderr}");
    }
}

#[test]
fn the_controller_at_each_step() {
    let outcomes = at_each_step(|controller, _| vec![controller]);
    assert!(outcomes[..FEWEST_STEPS].iter().all(|outcome| outcome.status == 137));
}

#[test]
fn the_executor_at_each_step() {
    let executors = |_, listener| children(listener).into_iter().flat_map(children).collect();
    assert_explained(&at_each_step(executors), "the executor was killed by SIGKILL");
}

#[test]
fn the_supervisor_at_each_step() {
    assert_explained(&at_each_step(|_, listener| children(listener)), "closed the connection");
}

/// Without a proxy, a session is held inside a step by code that never returns.
#[test]
fn either_side_of_a_spawn_or_a_command_while_it_loads_starts_and_runs() {
    let lab = Lab::tcp();
    compile(&lab.scratch, "prog");
    let text = r#"#include <stdio.h>
        #include <unistd.h>
        __attribute__((constructor)) static void hang(void) { dprintf(1, "waiting %d\n", getpid()); pause(); }"#;
    let source = lab.scratch.write("hang.c", text);
    let library = lab.scratch.build("gcc", &[&source], &["-shared", "-fPIC"], "hang.so");
    lab.scratch.build("gcc", &[&source], &["-c"], "hang.o");
    let loading = ["prog.o", library.to_str().unwrap()];
    for inputs in [&loading[..], &["prog.o", "hang.o"], &["behave.o", "--", "hang"]] {
        for executor in ["spawn", &exec_here()] {
            let mut controller = lab.controller(executor).args(inputs).background();
            kill(controller.await_stdout("waiting").parse().unwrap());
            let said = controller.finish().status(137).stderr;
            assert_eq!(said, "error: the executor was killed by SIGKILL (signal 9)\n");

            let mut controller = lab.controller(executor).args(inputs).background();
            controller.await_stdout("waiting");
            let others = descendants(controller.id());
            assert!(!others.is_empty());
            controller.signal(Signal::KILL);
            others.into_iter().for_each(await_end);
        }
    }
}
