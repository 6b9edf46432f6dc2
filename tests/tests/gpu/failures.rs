//! When there is no GPU to debug, or the vendor's library misbehaves, the program runs on.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::process::Command;
use std::time::Duration;

use jitscope_tests::{Run, assert_in_order, gdb, jitscope, lldb, wrapped, wrapped_with};
use rustix::process::Signal;

use crate::{Program, RIGHT_RESULT};

fn lines_about_the_gpu(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.contains("--gpu")).collect()
}

#[test]
fn without_a_device_one_line_says_so_and_the_program_gets_its_usual_error() {
    let program = Program::new();
    for mut debugger in [program.gdb("mirror 1", &["run"]), program.lldb("mirror 1", &["run"])] {
        let text = debugger.env("STAND_IN", "no-device").run().text();
        assert_in_order(&text, &["cuInit gave error 100"]);
        let [line] = lines_about_the_gpu(&text)[..] else { panic!("{text}") };
        assert_in_order(line, &["runs without it", "there is no GPU"]);
    }
}

#[test]
fn without_a_driver_one_line_says_so() {
    for plain in [gdb(&["run"]).arg("/bin/true"), lldb(&["run"]).arg("/bin/true")] {
        let text = wrapped_with(&["--gpu"], plain).run().success().text();
        let [line] = lines_about_the_gpu(&text)[..] else { panic!("{text}") };
        assert_in_order(line, &["never called cuInit"]);
    }
}

#[test]
fn without_the_option_the_driver_is_left_alone() {
    let program = Program::new();
    let mut gdb = gdb(&["break twice", "run"]);
    gdb.args(["--args", "./host", "kernels.cubin", "mirror", "1"]).current_dir(program.0.root());
    let text = wrapped(&gdb).env("STAND_IN", "listens").run().success().text();
    assert!(text.contains(RIGHT_RESULT) && !text.contains("listens"), "{text}");
    assert_eq!(lines_about_the_gpu(&text), [""; 0]);
}

#[test]
fn a_library_that_crashes_or_hangs_costs_only_the_view_of_the_gpu() {
    let program = Program::new();
    for (way, cause) in [("crashes", "has crashed"), ("hangs", "has stopped answering")] {
        let commands = ["tbreak twice", "run", "break exit", "next", "continue", "continue"];
        let mut gdb = program.gdb("mirror 2", &commands).env("STAND_IN", way).background();
        if way == "hangs" {
            // A step may rightly take any time, until the user has had enough.
            gdb.await_stderr("the stand-in hangs");
            gdb.signal(Signal::INT);
        }
        let outcome = gdb.finish();
        assert_in_order(&outcome.stderr, &["is no longer debugged", cause]);
        assert_in_order(&outcome.stdout, &["twice (value=1)", RIGHT_RESULT, "Breakpoint 2, "]);
    }
}

#[test]
fn the_port_that_the_library_opens_cannot_be_reached() {
    let program = Program::new();
    let commands = ["break twice", "run", "shell echo stopped; read line"];
    let mut gdb = program.gdb("mirror 1", &commands).env("STAND_IN", "listens").background();
    let port = gdb.await_stderr("the stand-in listens on port").parse().unwrap();
    gdb.await_stdout("stopped");
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let outcome = TcpStream::connect_timeout(&address, Duration::from_secs(1));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn attaching_to_a_running_kernel_is_refused_by_name_and_the_host_is_debugged() {
    let program = Program::new();
    let mut host = Command::new(program.0.path("host"));
    let mut host =
        host.args(["kernels.cubin", "spin", "1"]).current_dir(program.0.root()).background();
    host.await_stdout("launched");
    let pid = host.id().to_string();
    for plain in
        [gdb(&["backtrace"]).args(["--pid", &pid]), lldb(&["bt"]).args(["--attach-pid", &pid])]
    {
        let text = wrapped_with(&["--gpu"], plain).run().success().text();
        assert_in_order(&text, &["attaching to a GPU is not supported"]);
        assert_in_order(&text, &["launch", "main"]);
    }
}

#[test]
fn the_option_belongs_before_a_debugger() {
    let outcome = jitscope().args(["--gpu", "inspect"]).run();
    assert_ne!(outcome.status, 0);
    assert_in_order(&outcome.stderr, &["--gpu must be followed by gdb, lldb or lldb-dap"]);
}
