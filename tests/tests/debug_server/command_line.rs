//! gdbserver's arguments, and what is said when they cannot be obeyed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use jitscope_tests::{Run, Scratch, assert_in_order, jitscope};
use rustix::process::Signal;

use crate::support::{Client, Server, text};

#[test]
fn a_bare_port_is_bound_on_loopback_only() {
    let server = Server::start(&["--multi"], &[]);
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(table.contains(&format!("0100007F:{:04X} 00000000:0000 0A", server.port)), "{table}");

    let again = jitscope().args(["debug-server", "--multi", &server.port.to_string()]).run();
    assert!(again.status(125).stderr.ends_with("Can't bind address: Address already in use.\n"));
}

#[test]
fn a_unix_socket_is_private_and_is_removed() {
    let scratch = Scratch::new();
    let socket = scratch.path("socket");
    let address = format!("unix:{}", text(&socket));
    let mut server = jitscope().args(["debug-server", "--multi", &address]).background();
    server.await_stderr("Listening on");
    assert_eq!(fs::metadata(&socket).unwrap().permissions().mode() & 0o777, 0o600);
    server.signal(Signal::TERM);
    server.finish().success();
    assert!(!socket.exists());
}

#[test]
fn a_wrapper_runs_before_the_program_and_is_not_debugged() {
    for shell in ["--startup-with-shell", "--no-startup-with-shell"] {
        let options = [shell, "--once", "--wrapper", "env", "-u", "HOME", "WORD=wrapped", "--"];
        let server = Server::start(&options, &[&"printenv", &"--null", &"WORD"]);
        assert_in_order(
            &server.gdb(&["info inferiors", "continue"]).text(),
            &["printenv", "exited normally"],
        );
        assert_eq!(server.process.finish().success().stdout, "wrapped\0");
    }
}

#[test]
fn disabled_packets_are_not_used() {
    let server = Server::start(&["--disable-packet=T,qC,vCont"], &[&"true"]);
    let mut client = Client::debugger(server.port);
    assert_eq!(["?", "qC", "vCont?", "s"].map(|packet| client.ask(packet)), ["S05", "", "", "S05"]);
}

#[test]
fn failures_name_their_cause() {
    let scratch = Scratch::new();
    let data = scratch.write("data", "");
    for (arguments, message) in [
        (&["nowhere", "true"][..], "\"nowhere\" is not an address"),
        (&[":0"], "no program to debug"),
        (&["--attach", ":0", "me"], "me is not a process id"),
        (&["--attach", ":0", "2147483647"], "there is no such process"),
        (&["--platform", ":0", "true"], "--platform takes no program"),
        (&[":0", "/missing"], "During startup program exited with code 127."),
        (&["--no-startup-with-shell", ":0", text(&data)], "data: Permission denied"),
    ] {
        let outcome = jitscope().arg("debug-server").args(arguments).run().status(125);
        assert!(outcome.stderr.contains(message), "{arguments:?}: {}", outcome.stderr);
    }
}
