//! How sessions and listeners end.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use jitscope::Remote;
use jitscope_tests::{Background, Run, jitscope_path};
use rustix::process::Signal;

use crate::support::{Lab, await_end, children, configured, eventually, exec_here, kill, status};

/// A controller whose program waits, and the processes of that program and of its daemon.
fn busy(lab: &Lab, executor: &str) -> (Background, [u32; 2]) {
    let mut controller = lab.behave(executor, "daemon_and_hang").background();
    let processes = ["daemon", "waiting"].map(|it| controller.await_stdout(it).parse().unwrap());
    (controller, processes)
}

#[test]
fn a_sessions_processes_go_with_its_controller() {
    let lab = Lab::tcp();
    for executor in [&lab.url, &exec_here()] {
        let (controller, processes) = busy(&lab, executor);
        controller.signal(Signal::KILL);
        processes.into_iter().for_each(await_end);
    }
    lab.await_no_sessions();
}

#[test]
fn one_sessions_end_leaves_the_others_alone() {
    let lab = Lab::tcp();
    let mut other = lab.behave(&lab.url, "catch_interrupt").background();
    other.await_stdout("waiting");
    let first = children(lab.listener.id());

    let (controller, processes) = busy(&lab, &lab.url);
    children(lab.listener.id()).into_iter().filter(|it| !first.contains(it)).for_each(kill);
    processes.into_iter().for_each(await_end);
    controller.finish().status(125);
    lab.behave(&lab.url, "give_up").run().status(134);
    lab.behave(&lab.url, "leave").run().status(7);

    other.signal(Signal::INT);
    other.finish().status(3);
}

#[test]
fn sigterm_ends_every_session_and_tells_its_controller() {
    for (signal, status) in [(Signal::TERM, 0), (Signal::KILL, 137)] {
        let lab = Lab::unix();
        let (controller, processes) = busy(&lab, &lab.url);
        lab.listener.signal(signal);
        let said = controller.finish().status(125).stderr;
        assert_eq!(said, "error: the executor ended the session: it is shutting down\n");
        processes.into_iter().for_each(await_end);
        lab.listener.finish().status(status);
        assert_eq!(lab.scratch.path("socket").exists(), signal == Signal::KILL);
    }
}

#[test]
fn a_unix_socket_is_private_and_replaces_only_a_dead_one() {
    let lab = Lab::unix();
    let mode = fs::metadata(lab.scratch.path("socket")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let listen = |url| configured(&lab.scratch).args(["executor", "--listen", url]).background();
    for taken in [&lab.url[..], "unix://behave.o"] {
        assert!(listen(taken).finish().status(125).stderr.contains("Address already in use"));
    }
    lab.assert_serving();

    lab.listener.signal(Signal::KILL);
    await_end(lab.listener.id());
    let mut again = listen(&lab.url);
    again.await_stderr("Listening on");
    lab.assert_serving();
}

#[test]
fn a_reader_that_stalls_holds_the_program_back_but_not_its_signals() {
    let lab = Lab::tcp();
    let (mut output, sink) = std::io::pipe().unwrap();
    let (session, process) = lab.remote().stdout(sink).connect_process().unwrap();
    let executor = children(children(lab.listener.id())[0])[0];
    let main = crate::load::link(&session, &lab.scratch.path("behave.o"), "main");
    std::thread::scope(|scope| {
        let running = scope.spawn(|| session.run_program(main, &["behave", "flood"]).unwrap());
        let written = || {
            let counts = fs::read_to_string(format!("/proc/{executor}/io")).unwrap();
            counts.lines().find_map(|it| it.strip_prefix("wchar: ")?.parse::<u64>().ok()).unwrap()
        };
        let asleep = || status(executor, "State").unwrap().starts_with('S');
        eventually("the program blocks", || written() > 1 << 20 && asleep());
        process.signal(libc::SIGINT);
        await_end(executor);

        let mut text = String::new();
        output.read_to_string(&mut text).unwrap();
        assert!((1 << 20..2 << 20).contains(&text.len()), "{}", text.len());
        assert_eq!(running.join().unwrap().status(), 130);
    });
}

#[test]
fn dropping_a_session_flushes_its_output_and_ends_its_process() {
    let lab = Lab::tcp();
    let others = [&exec_here(), &lab.url].map(|text| text.parse::<Remote>().unwrap());
    for remote in others.into_iter().chain([Remote::spawn(jitscope_path())]) {
        let output = lab.scratch.path("output");
        let remote = remote.key_file(lab.key_file()).stdout(File::create(&output).unwrap());
        // A spawned executor must outlive the thread that asked for it.
        let session = std::thread::spawn(|| remote.connect().unwrap()).join().unwrap();
        let main = crate::load::link(&session, &lab.scratch.path("behave.o"), "main");
        assert_eq!(session.run_main(main, &["behave", "answer"]).unwrap(), 0);
        let process = session.call("getpid", &[]).unwrap() as u32;
        drop(session);
        assert_eq!(fs::read_to_string(output).unwrap(), "answer 42\n");
        assert_eq!(status(process, "State"), None);
    }
}
