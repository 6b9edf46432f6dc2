//! An empty remote call, against two processes that only pass bytes back and forth.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::{env, io};

use jitscope::{Input, Remote};
use jitscope_tests::Scratch;

use crate::executors::Listeners;
use crate::{JITSCOPE, compare, time_each};

/// The argument that makes this program the other end of a ping-pong.
pub(crate) const ECHO: &str = "--echo";

const CALLS: u32 = 2000;
type Message = [u8; 16];

pub(crate) fn run() {
    let scratch = Scratch::new();
    let source = scratch.write("empty.c", "void empty(void) {}");
    let empty = Input::open(scratch.build("cc", &[source], &["-c"], "empty.o")).unwrap();

    let (near, far) = UnixStream::pair().unwrap();
    race("spawned", Remote::spawn(JITSCOPE), &empty, [near.into(), far.into()]);

    let listeners = Listeners::start();
    let remote = listeners.tcp.parse::<Remote>().unwrap().key_file(&listeners.key);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let ends = [near, listener.accept().unwrap().0].map(|end| {
        end.set_nodelay(true).unwrap();
        end.into()
    });
    race("over encrypted TCP", remote, &empty, ends);
}

fn race(how: &str, remote: Remote, empty: &Input, [near, far]: [OwnedFd; 2]) {
    let session = remote.stdin(File::open("/dev/null").unwrap()).connect().unwrap();
    session.link(empty.clone()).unwrap();
    let function = session.lookup("empty").unwrap();
    let calls = || time_each(CALLS, |_| _ = session.call_at(function, &[]).unwrap());

    let mut echo = Command::new(env::current_exe().unwrap()).arg(ECHO).stdin(far).spawn().unwrap();
    let (mut socket, mut message) = (File::from(near), Message::default());
    let ping_pongs = move || {
        time_each(CALLS, |_| {
            socket.write_all(&message).unwrap();
            socket.read_exact(&mut message).unwrap();
        })
    };
    compare(&format!("an empty call, {how}"), 31, calls, ("a bare ping-pong", ping_pongs));
    echo.wait().unwrap();
}

pub(crate) fn echo() {
    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned().unwrap());
    let mut message = Message::default();
    while socket.read_exact(&mut message).is_ok() {
        socket.write_all(&message).unwrap();
    }
}
