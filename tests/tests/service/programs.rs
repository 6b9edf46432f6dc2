//! Wherever it runs, a program finds a native process: streams, signals and exit status.

use std::fs;

use jitscope_tests::{Run, tool};
use rustix::process::Signal;

use crate::support::{Lab, exec_here, kill, source, wrap};

#[test]
fn output_and_status_are_the_native_ones() {
    let (lab, unix) = (Lab::tcp(), Lab::unix());
    let native = lab.scratch.build("gcc", &[source("behave")], &["-w"], "native");
    for action in ["answer", "leave", "fresh", "close_everything", "recover", "crash_in_child"] {
        let expected = std::process::Command::new(&native).arg(action).run();
        for executor in lab.all_executors().iter().chain([&unix.url]) {
            assert_eq!(lab.behave(executor, action).run(), expected, "{action} in {executor}");
        }
    }
    assert_eq!(lab.behave(&lab.url, "leave").run().status(7).text(), "unflushed");
}

#[test]
fn megabytes_pass_through_unchanged() {
    let lab = Lab::tcp();
    let bytes: Vec<u8> = (0..1_000_000u32).flat_map(u32::to_le_bytes).collect();
    lab.scratch.write("input", &bytes);
    for executor in lab.remote_executors() {
        let outcome = lab.shell(r#""$@" <input >output"#, &lab.behave(&executor, "copy")).run();
        assert_eq!(outcome.success().text(), "copied\n");
        assert!(fs::read(lab.scratch.path("output")).unwrap() == bytes, "{executor}");
    }
}

#[test]
fn output_and_error_keep_their_order() {
    let lab = Lab::tcp();
    let lines =
        |first, step| (first..2000).step_by(step).map(|n| format!("{n}\n")).collect::<String>();
    for executor in lab.remote_executors() {
        let mut command = lab.behave(&executor, "alternate");
        assert_eq!(lab.shell(r#""$@" 2>&1"#, &command).run().success().stdout, lines(0, 1));
        let apart = command.run().success();
        assert_eq!((apart.stdout, apart.stderr), (lines(0, 2), lines(1, 2)));
    }
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let lab = Lab::tcp();
    for executor in lab.all_executors() {
        let outcome = lab.shell(r#""$@" | head -n 2"#, &lab.behave(&executor, "flood")).run();
        assert_eq!(outcome.status(141).text(), "yes\nyes\n", "{executor}");
    }
}

#[test]
fn signals_reach_the_program() {
    let lab = Lab::tcp();
    for executor in lab.remote_executors() {
        for (action, signal, status, said) in [
            ("catch_interrupt", Signal::INT, 3, "caught 2"),
            ("hang", Signal::INT, 130, ""),
            ("hang", Signal::TERM, 143, ""),
        ] {
            let mut controller = lab.behave(&executor, action).background();
            controller.await_stdout("waiting");
            controller.signal(signal);
            assert!(controller.finish().status(status).stdout.contains(said), "{executor}");
        }
    }
}

#[test]
fn on_a_terminal_the_program_has_one_and_gets_ctrl_c() {
    let lab = Lab::tcp();
    for executor in lab.remote_executors() {
        let on_terminal = |action| {
            let script = r#"exec script -qec "exec ${*@Q}" /dev/null"#;
            lab.shell(script, &lab.behave(&executor, action)).env("SHELL", "bash").background()
        };
        let mut asking = on_terminal("terminals");
        assert_eq!(asking.await_stdout("terminals"), "1 1", "{executor}");
        asking.finish().success();

        let mut interrupted = on_terminal("catch_interrupt");
        interrupted.await_stdout("waiting");
        interrupted.send("\x03");
        assert_eq!(interrupted.await_stdout("caught"), "2");
        interrupted.finish().status(3);
    }
}

#[test]
fn a_child_of_the_program_does_not_keep_the_controller_waiting() {
    let lab = Lab::tcp();
    let daemon = |output: String| output.trim().strip_prefix("daemon ").unwrap().parse().unwrap();
    // A spawned program's child lives on, as it would natively.
    kill(daemon(lab.behave("spawn", "start_daemon").arg("quiet").run().success().stdout));
    for executor in [&exec_here(), &lab.url] {
        crate::support::await_end(daemon(
            lab.behave(executor, "start_daemon").run().success().stdout,
        ));
    }
}

#[test]
fn each_session_has_its_own_directory_and_environment() {
    let lab = Lab::tcp();
    let root = lab.scratch.root().canonicalize().unwrap();
    lab.scratch.write("elsewhere/file", "");
    for executor in lab.remote_executors() {
        let with = |options: &[&str]| {
            lab.controller(&executor).args(options).args(["behave.o", "--", "surroundings"]).run()
        };
        let chosen = with(&["--cwd", "elsewhere", "--env", "COLOUR=a=b"]).success();
        assert_eq!(chosen.text(), format!("{}/elsewhere a=b\n", root.display()));
        assert_eq!(with(&[]).success().text(), format!("{} unset\n", root.display()));
        let missing = with(&["--cwd", "nowhere"]).status(125).stderr;
        assert!(missing.contains("cannot enter nowhere: No such file"), "{missing}");
    }
}

#[test]
fn a_listener_under_nohup_gives_programs_their_signals_back() {
    let lab = Lab::tcp();
    let mut listen = crate::support::configured(&lab.scratch);
    listen.args(["executor", "--listen", "tcp://:0"]);
    let mut listener = wrap(tool("nohup"), &listen).background();
    let url = listener.await_stderr("Listening on");
    assert!(url.starts_with("tcp://127.0.0.1:"), "{url}");
    listener.signal(Signal::HUP);
    let mut controller = lab.behave(&url, "hang").background();
    controller.await_stdout("waiting");
    controller.signal(Signal::HUP);
    controller.finish().status(129);
}
