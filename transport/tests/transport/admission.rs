//! The encrypted stream, seen from the wire.

use std::io::{self, Read, Write};
use std::thread;

use jitscope_rpc_schema::{ByteBuf, Error};
use jitscope_transport::admission::{self, PendingConnection, Ticket};
use jitscope_transport::{Connection, Key, Socket, frame};

use crate::{pattern, sockets};

fn new_key() -> Key {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("key");
    Key::create(&file).unwrap();
    Key::load(Some(&file)).unwrap()
}

/// An admitted pair, with the wire between them in the test's hands.
struct Tapped {
    controller: Connection,
    listener: Connection,
    from_controller: Socket,
    to_listener: Socket,
}

fn tapped() -> Tapped {
    let (key, ticket) = (new_key(), Ticket::new().unwrap());
    let ([controller, mut from_controller], [mut to_listener, listener]) = (sockets(), sockets());
    let mut pending = PendingConnection::new(listener);
    let controller = thread::scope(|scope| {
        let applying = scope.spawn(|| admission::apply(controller, Some(&key), ticket).unwrap());
        let mut byte_by_byte = |from: &mut Socket, to: &mut Socket, count| {
            for _ in 0..count {
                assert_eq!(pending.ticket(), None);
                io::copy(&mut from.take(1), to).unwrap();
                pending.advance(Some(&key)).unwrap();
            }
        };
        byte_by_byte(&mut from_controller, &mut to_listener, 56);
        byte_by_byte(&mut to_listener, &mut from_controller, 48);
        byte_by_byte(&mut from_controller, &mut to_listener, 33);
        applying.join().unwrap()
    });
    assert_eq!(pending.ticket(), Some(ticket));
    Tapped { controller, listener: pending.into_connection(), from_controller, to_listener }
}

impl Tapped {
    /// What `text` looks like on the wire.
    fn record(&mut self, text: &str) -> Vec<u8> {
        self.controller.send(&text).unwrap();
        let mut record = vec![0; 1024];
        let length = self.from_controller.read(&mut record).unwrap();
        record[..length].to_vec()
    }

    fn deliver(&mut self, record: &[u8]) -> Result<String, Error> {
        self.to_listener.write_all(record).unwrap();
        self.listener.receive(frame::LIMIT)
    }
}

#[test]
fn the_wire_hides_the_message() {
    let mut tapped = tapped();
    let record = tapped.record("confidential");
    assert!(!record.windows(6).any(|window| window == b"confid"));
    assert_eq!(tapped.deliver(&record).unwrap(), "confidential");
}

#[test]
fn a_changed_repeated_or_moved_record_is_refused() {
    let refused = |outcome: Result<String, Error>| {
        assert!(outcome.unwrap_err().to_string().contains("a record was changed"));
    };
    let [mut changed, mut repeated, mut moved] = [(); 3].map(|()| tapped());

    let mut record = changed.record("one");
    record[8] ^= 1;
    refused(changed.deliver(&record));

    let record = repeated.record("one");
    repeated.deliver(&record).unwrap();
    refused(repeated.deliver(&record));

    let [_, second] = ["one", "two"].map(|text| moved.record(text));
    refused(moved.deliver(&second));
}

#[test]
fn a_frame_can_span_records() {
    let Tapped { mut controller, mut listener, mut from_controller, mut to_listener } = tapped();
    thread::spawn(move || io::copy(&mut from_controller, &mut to_listener));
    let big = ByteBuf::from(pattern(300_000));
    thread::scope(|scope| {
        scope.spawn(|| controller.send(&big).unwrap());
        assert!(listener.receive::<ByteBuf>(frame::LIMIT).unwrap() == big);
    });
}

#[test]
fn a_listener_without_the_key_gets_no_ticket() {
    let [controller, mut impostor] = sockets();
    impostor.write_all(&[7; 48]).unwrap();
    assert!(admission::apply(controller, Some(&new_key()), Ticket::new().unwrap()).is_err());
    assert_eq!(io::copy(&mut impostor, &mut io::sink()).unwrap(), 56);
}
