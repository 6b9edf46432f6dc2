//! Streams that share a connection but not their fate.

use std::fs::File;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, mpsc};
use std::thread;

use jitscope_rpc_schema::control::{Channel, Control, Flow, Notice};
use jitscope_transport::relay::{Relay, WINDOW};
use jitscope_transport::{Connection, Socket};

use crate::{TIMEOUT, pattern, sockets};

fn start(socket: Socket) -> (Arc<Relay>, mpsc::Receiver<Notice>) {
    let (relay, mut notices) = Relay::new(socket.into()).unwrap();
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || while notices.wait().is_ok_and(|notice| sender.send(notice).is_ok()) {});
    (relay, receiver)
}

/// The two outer ends of `channel`.
fn stream(from: &Arc<Relay>, to: &Arc<Relay>, channel: Channel) -> (PipeWriter, PipeReader) {
    let ((source, writer), (reader, sink)) = (io::pipe().unwrap(), io::pipe().unwrap());
    from.send(channel, source).unwrap();
    to.receive(channel, File::from(OwnedFd::from(sink))).unwrap();
    (writer, reader)
}

#[test]
fn a_stream_that_nobody_reads_stalls_its_writer_and_nothing_else() {
    let [(near, _near_notices), (far, notices)] = sockets().map(start);
    let (mut flood, mut unread) = stream(&near, &far, Channel::Stdout);
    let (mut writer, reader) = stream(&near, &far, Channel::Stderr);
    let bytes = pattern(4 * WINDOW);
    thread::scope(|scope| {
        let flooding = scope.spawn(|| flood.write_all(&bytes).map(|()| drop(flood)).unwrap());
        // As much as the flood, on the same connection, gets through meanwhile.
        scope.spawn(|| writer.write_all(&bytes).map(|()| drop(writer)).unwrap());
        assert_eq!(io::copy(&mut &reader, &mut io::sink()).unwrap(), bytes.len() as u64);
        near.notify(Notice::Signal(2)).unwrap();
        assert_eq!(notices.recv_timeout(TIMEOUT), Ok(Notice::Signal(2)));
        assert!(!flooding.is_finished());

        let mut arrived = Vec::new();
        unread.read_to_end(&mut arrived).unwrap();
        assert!(arrived == bytes);
    });
}

#[test]
fn closing_the_far_end_breaks_the_pipe() {
    let [(near, _near_notices), (far, _far_notices)] = sockets().map(start);
    let (mut writer, reader) = stream(&near, &far, Channel::Stdout);
    drop(reader);
    assert_eq!(writer.write_all(&pattern(4 * WINDOW)).unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[test]
fn a_sender_that_ignores_the_window_is_cut_off() {
    let [ours, theirs] = sockets();
    let (_, mut notices) = Relay::new(ours.into()).unwrap();
    thread::spawn(move || {
        let mut connection = Connection::from(theirs);
        let data = Control::Flow(Channel::Stdin, Flow::Data(pattern(WINDOW / 2).into()));
        (0..3).try_for_each(|_| connection.send(&data))
    });
    let error = notices.wait().unwrap_err();
    assert_eq!(error.to_string(), "malformed message: a stream overran its window");
}
