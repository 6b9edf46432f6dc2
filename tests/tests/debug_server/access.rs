//! Who and what a debug port serves.

use std::net::TcpStream;

use jitscope_tests::{Background, Run, Scratch, assert_in_order, gdb, jitscope, tool};

use crate::support::{Client, hex, jitted_object};

const STRANGER: &str = "65534";

/// Each way to open a port, with `options`, and that port.
fn servers(scratch: &Scratch, options: &[&str]) -> [(Background, u16); 3] {
    let object = jitted_object(scratch);
    let modes: [&[&str]; 3] = [
        &["debug-server", "--multi", "--once"],
        &["debug-server", "--platform"],
        &["run", object.to_str().unwrap()],
    ];
    modes.map(|mode| {
        let address = if mode[0] == "run" { "--debug-listen=:0" } else { ":0" };
        let mut server = jitscope()
            .args(mode)
            .args(options)
            .arg(address)
            .current_dir(scratch.root())
            .background();
        let said = server.await_stderr("Listening on");
        let port = said.rsplit([' ', ':']).next().unwrap().parse().unwrap();
        (server, port)
    })
}

/// What another user's gdb gets for a packet. Only root can be another user.
fn as_stranger(port: u16) -> String {
    let gdb = gdb(&[&format!("target extended-remote :{port}"), "maint packet qEcho:7"]);
    let mut command = tool(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.arg("setpriv");
    command.args(["--reuid", STRANGER, "--regid", STRANGER, "--clear-groups"]).current_dir("/");
    command.arg(gdb.get_program()).args(["-iex", "set sysroot /"]).args(gdb.get_args()).run().text()
}

#[test]
fn another_user_is_turned_away_unless_allowed() {
    let scratch = Scratch::new();
    for (mut server, port) in servers(&scratch, &[]) {
        assert!(!as_stranger(port).contains("received: "));
        assert_eq!(server.await_stderr("Turned away user 65534"), ", who is not allowed");
        assert_eq!(Client::debugger(port).ask("qEcho:7"), "qEcho:7");
    }
    for user in [STRANGER, "nobody"] {
        for (_server, port) in servers(&scratch, &["--allow-user", user]) {
            assert_in_order(&as_stranger(port), &["received: \"qEcho:7\""]);
        }
    }
}

#[test]
fn another_protocol_is_closed_before_its_packets_are_obeyed() {
    let scratch = Scratch::new();
    let made = scratch.path("made");
    let packet = format!("vFile:open:{},601,1a4", hex(made.to_str().unwrap()));
    let sum = packet.bytes().fold(0, u8::wrapping_add);
    for (_server, port) in servers(&scratch, &[]) {
        let _silent = TcpStream::connect(("127.0.0.1", port)).unwrap();
        for opening in ["POST / HTTP/1.1\r\nHost: localhost\r\n\r\n", "\x16\x03\x01", "+\x03\0"] {
            let mut browser = Client::connect(port);
            browser.send_bytes(format!("{opening}${packet}#{sum:02x}").as_bytes());
            assert_eq!(browser.receive(), None);
        }
        assert!(!made.exists());
        assert!(Client::debugger(port).ask(&packet).starts_with('F'));
        std::fs::remove_file(&made).unwrap();
    }
}

#[test]
fn a_port_beyond_loopback_says_what_it_means() {
    let mut alone = tool("unshare");
    alone.arg("-rn").arg(jitscope().get_program()).args(["debug-server", "--multi", "*:0"]);
    let warning = alone.background().await_stderr("warning: ");
    assert_in_order(&warning, &["whoever can reach 0.0.0.0:", "can run any code as you"]);
}

#[test]
fn a_user_is_allowed_only_where_that_can_be_honoured() {
    for (user, address, message) in
        [("0", "-", "not a loopback port"), ("no one", ":0", "has no user \"no one\"")]
    {
        let refused =
            jitscope().args(["debug-server", "--multi", "--allow-user", user, address]).run();
        assert_in_order(&refused.status(125).stderr, &[message]);
    }
}
