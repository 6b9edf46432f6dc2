//! The real command against a peer that speaks another version, or another protocol.

use std::io::Write;
use std::net::TcpListener;
use std::thread;

use jitscope_rpc_schema::handshake::{Hello, MAGIC, Role, Versions};
use jitscope_tests::Run;
use jitscope_transport::admission::PendingConnection;
use jitscope_transport::{Key, Socket, frame, handshake};

use crate::support::{Lab, configured, eventually};

fn newer() -> Hello {
    Hello { versions: Versions { oldest: 4, newest: 5 }, ..Hello::ours() }
}

const TO_CONTROLLER: &str = "the executor speaks protocol versions 4 to 5, this controller versions 2 to 3; upgrade the controller";
const TO_EXECUTOR: &str = "the controller speaks protocol versions 4 to 5, this executor versions 2 to 3; upgrade the executor";

#[test]
fn a_listener_refuses_a_newer_controller_and_both_name_both_versions() {
    let mut lab = Lab::tcp();
    let [mut control, _requests] = lab.admitted();
    let error = handshake::exchange(&mut control, Role::Controller, &newer()).unwrap_err();
    let expected = "the executor speaks protocol versions 2 to 3, this controller versions 4 to 5; upgrade the executor";
    assert_eq!(error.to_string(), expected);
    assert_eq!(lab.listener.await_stderr(TO_EXECUTOR), "");
    lab.assert_serving();
}

#[test]
fn a_controller_refuses_a_newer_listener() {
    let lab = Lab::tcp();
    let key = Key::load(Some(&lab.key_file())).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", listener.local_addr().unwrap());
    let listening = thread::spawn(move || {
        let [mut control, _requests] = [(); 2].map(|()| {
            let mut pending = PendingConnection::new(Socket::new(listener.accept().unwrap().0));
            eventually("it is admitted", || {
                pending.advance(Some(&key)).unwrap();
                pending.ticket().is_some()
            });
            pending.into_connection()
        });
        handshake::exchange(&mut control, Role::Executor, &newer()).unwrap_err()
    });
    let said = lab.behave(&url, "answer").run().status(125).text();
    assert_eq!(said, format!("error: cannot use the executor at {url}: {TO_CONTROLLER}\n"));
    assert!(
        listening
            .join()
            .unwrap()
            .to_string()
            .contains("controller speaks protocol versions 2 to 3")
    );
}

#[test]
fn over_standard_streams_too() {
    let lab = Lab::tcp();
    lab.scratch.write("hello", [&MAGIC[..], &frame::encode(&newer()).unwrap()].concat());
    let said = lab.behave("exec:cat hello", "answer").run().status(125).stderr;
    assert!(said.contains(TO_CONTROLLER), "{said}");
    let executor =
        lab.shell(r#""$@" <hello"#, configured(&lab.scratch).args(["executor", "--stdio"])).run();
    assert!(executor.status(125).stderr.contains(TO_EXECUTOR));
}

#[test]
fn what_is_no_executor_is_named() {
    let lab = Lab::tcp();
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("tcp://{}", other.local_addr().unwrap());
    thread::spawn(move || other.accept().unwrap().0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"));
    for (executor, reason) in [
        (&url[..], "not a jitscope executor: it began with \"HTTP/1.1\""),
        ("exec:echo Welcome to the lab", "it began with \"Welcome \""),
        ("exec:exit 9", "the command exited with status 9 before it answered"),
        ("exec:cat", "a notice out of turn"),
        ("unix://nowhere", "at unix://nowhere: No such file"),
        ("tcp://box", "use spawn, tcp://HOST:PORT, unix://PATH or exec:COMMAND"),
    ] {
        let said = lab.behave(executor, "answer").run().status(125).stderr;
        assert!(said.contains(reason), "{executor}: {said}");
    }
}
