//! Moving a large buffer, against what carries it: a bare socket, or the cipher.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::Duration;

use jitscope::{ExecutorAddr, Remote};

use crate::executors::Listeners;
use crate::{JITSCOPE, compare, time_each};

const SIZE: usize = 128 << 20;
const ROUNDS: usize = 11;

pub(crate) fn run() {
    race("spawned", Remote::spawn(JITSCOPE), ("a bare socket", bare_socket()));
    let listeners = Listeners::start();
    let remote = listeners.tcp.parse::<Remote>().unwrap().key_file(&listeners.key);
    race("over encrypted TCP", remote, ("encrypting it", cipher()));
}

/// No page on either side is touched for the first time, here or in a baseline.
fn race(how: &str, remote: Remote, (name, mut baseline): (&str, impl FnMut() -> Duration)) {
    let session = remote.stdin(File::open("/dev/null").unwrap()).connect().unwrap();
    let mut bytes = vec![1; SIZE];
    let heap = ExecutorAddr(session.call("malloc", &[SIZE as u64]).unwrap());
    for (place, address) in [("a block", session.allocate(SIZE).unwrap()), ("the heap", heap)] {
        session.write(address, &bytes).unwrap();
        let write = || time_each(1, |_| session.write(address, &bytes).unwrap());
        compare(&format!("128 MiB to {place}, {how}"), ROUNDS, write, (name, &mut baseline));
        let read = || time_each(1, |_| session.read_into(address, &mut bytes).unwrap());
        compare(&format!("128 MiB from {place}, {how}"), ROUNDS, read, (name, &mut baseline));
    }
}

/// From one buffer straight into another, on two threads.
fn bare_socket() -> impl FnMut() -> Duration {
    let (mut near, mut far) = UnixStream::pair().unwrap();
    let (source, mut destination) = (vec![1; SIZE], vec![2; SIZE]);
    move || {
        time_each(1, |_| {
            thread::scope(|scope| {
                scope.spawn(|| near.write_all(&source).unwrap());
                far.read_exact(&mut destination).unwrap();
            });
        })
    }
}

/// One thread encrypts, in the protocol's records, and sends nothing.
fn cipher() -> impl FnMut() -> Duration {
    let builder = || snow::Builder::new("Noise_NN_25519_AESGCM_BLAKE2s".parse().unwrap());
    let (mut ours, mut theirs) =
        (builder().build_initiator().unwrap(), builder().build_responder().unwrap());
    let (source, mut record) = (vec![1; SIZE], vec![0; u16::MAX.into()]);
    let length = ours.write_message(&[], &mut record).unwrap();
    theirs.read_message(&record[..length], &mut []).unwrap();
    theirs.write_message(&[], &mut record).unwrap();
    let mut keys = theirs.into_transport_mode().unwrap();
    move || {
        let payloads = || source.chunks(usize::from(u16::MAX) - 16);
        time_each(1, |_| payloads().for_each(|it| _ = keys.write_message(it, &mut record).unwrap()))
    }
}
