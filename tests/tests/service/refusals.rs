//! What a listener turns away. Each time, it serves the next controller.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use jitscope_rpc_schema::control::{Control, Notice, Open};
use jitscope_rpc_schema::handshake::{Hello, Role};
use jitscope_rpc_schema::{ByteBuf, Callback, Error, ExecutorAddr, Request, Service, Termination};
use jitscope_tests::{Run, TIME_LIMIT, jitscope};
use jitscope_transport::{Connection, Peer, frame, handshake, relay};

use crate::proxy;
use crate::support::{Lab, children};

fn dial(lab: &Lab) -> TcpStream {
    let stream = TcpStream::connect(lab.url.strip_prefix("tcp://").unwrap()).unwrap();
    stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    stream
}

/// All that the listener says before it hangs up.
fn last_words(mut stream: TcpStream) -> Vec<u8> {
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    answer
}

#[track_caller]
fn assert_refused(mut lab: Lab, reason: &str) {
    let logged = lab.listener.await_stderr("refused a connection:");
    assert!(logged.contains(reason), "{logged}");
    assert_eq!(children(lab.listener.id()).len(), 0);
    lab.assert_serving();
}

/// An open session, for a controller that goes on to misbehave.
fn opened(lab: &Lab) -> [Connection; 2] {
    let [mut control, mut requests] = lab.admitted();
    handshake::exchange(&mut control, Role::Controller, &Hello::ours()).unwrap();
    control.send(&Control::Notice(Notice::Open(Open::default()))).unwrap();
    assert_eq!(control.receive::<Control>(99).unwrap(), Control::Notice(Notice::Opened));
    handshake::exchange(&mut requests, Role::Controller, &Hello::ours()).unwrap();
    [control, requests]
}

#[test]
fn a_wrong_key() {
    let lab = Lab::tcp();
    jitscope().arg("keygen").arg(lab.scratch.path("other")).run().success();
    let outcome = lab.controller(&lab.url).args(["--key-file", "other", "behave.o"]).run();
    let reason = "authentication failed; both sides need the same key file";
    let expected = format!("error: cannot use the executor at {}: {reason}\n", lab.url);
    assert_eq!(outcome.status(125).text(), expected);
    assert_refused(lab, reason);
}

#[test]
fn a_replayed_session() {
    let lab = Lab::tcp();
    let recording = Arc::new(Mutex::new([Vec::<u8>::new(), Vec::new()]));
    let tape = Arc::clone(&recording);
    let url = proxy::start(&lab.url, move |passing| {
        if passing.from_controller {
            tape.lock().unwrap()[passing.connection].extend(passing.bytes);
        }
    });
    lab.behave(&url, "answer").run().success();
    lab.await_no_sessions();

    let recording = recording.lock().unwrap();
    assert!(!recording.concat().windows(6).any(|bytes| bytes == b"answer"));
    let replays = recording.each_ref().map(|bytes| {
        let mut stream = dial(&lab);
        // The listener may hang up before the end.
        let _ = stream.write_all(bytes);
        stream
    });
    for stream in replays {
        assert!(last_words(stream).len() <= 48, "it said more than its fresh public key");
    }
    assert_refused(lab, "authentication failed");
}

#[test]
fn an_http_request() {
    let lab = Lab::tcp();
    let mut stream = dial(&lab);
    stream.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    assert_eq!(last_words(stream), b"");
    assert_refused(lab, "not a jitscope controller: it began with \"GET / HT\"");
}

#[test]
fn an_idle_connection() {
    let lab = Lab::with(&["--handshake-timeout", "3"]);
    let (silent, mut slow) = (dial(&lab), dial(&lab));
    slow.write_all(b"jitsc").unwrap();
    assert_eq!([silent, slow].map(last_words), [b"", b""]);
    assert_refused(lab, "did not answer in time");
}

#[test]
fn idle_connections_cannot_keep_a_controller_out() {
    let lab = Lab::with(&["--max-handshakes", "8", "--handshake-timeout", "9999"]);
    let mut idle: Vec<_> = (0..20).map(|_| dial(&lab)).collect();
    idle.drain(..12).for_each(|oldest| assert_eq!(last_words(oldest), b""));
    assert_refused(lab, "too many handshakes");
}

#[test]
fn an_oversized_frame() {
    let mut lab = Lab::tcp();
    let [mut control, _requests] = opened(&lab);
    // The supervisor may hang up before the end.
    let _ = control.send(&ByteBuf::from(vec![0; relay::FRAME_LIMIT + 1]));
    assert!(lab.listener.await_stderr("is over the limit of").starts_with("1048576"));
    lab.await_no_sessions();

    // No encoder makes this frame, but a handshake's magic number is the start of one.
    let [mut control, mut requests] = opened(&lab);
    assert!(u32::from_le_bytes(*b"jits") as usize > frame::LIMIT);
    handshake::introduce(&mut requests, &Hello::ours()).unwrap();
    let mut said = String::new();
    let end = loop {
        match control.receive(relay::FRAME_LIMIT).unwrap() {
            Control::Flow(_, jitscope_rpc_schema::control::Flow::Data(bytes)) => {
                said += &String::from_utf8_lossy(&bytes);
            }
            Control::Flow(..) => {}
            Control::Notice(notice) => break notice,
        }
    };
    assert_eq!(end, Notice::Ended(Termination::Exited(125)));
    assert!(said.contains("is over the limit of 1073741824"), "{said}");
    lab.assert_serving();
}

#[test]
fn memory_that_is_not_there_or_would_not_fit_a_message() {
    let lab = Lab::tcp();
    let [_control, requests] = opened(&lab);
    let peer = Peer::<Request, Callback>::new(requests, Hello::ours().common_version()).unwrap();
    let address = ExecutorAddr(8);
    for (request, reason) in [
        (Request::Read { address, length: 8 }, "cannot read 8 bytes at 0x8"),
        (Request::Write { address, bytes: ByteBuf::from([0; 8]) }, "cannot write 8 bytes at 0x8"),
        (Request::Read { address, length: u64::MAX }, "more than a message can hold"),
        (Request::ReadString { address, limit: u64::MAX }, "more than a message can hold"),
    ] {
        let Err(Error::Fault(fault)) = peer.request(request) else { panic!("it was allowed") };
        assert!(fault.0.contains(reason), "{fault}");
    }
    lab.assert_serving();
}

#[test]
fn one_session_too_many() {
    let lab = Lab::with(&["--max-sessions", "2"]);
    let sessions = [lab.session(), lab.session()];
    let said = lab.behave(&lab.url, "answer").run().status(125).stderr;
    assert!(said.contains("at its limit of 2 sessions"), "{said}");
    drop(sessions);
    lab.await_no_sessions();
    lab.assert_serving();
}
