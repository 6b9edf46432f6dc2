//! The frame decoder, on bytes that are whole, split, cut short or damaged.

use std::io::{self, Read};

use jitscope_rpc_schema::control::Control;
use jitscope_rpc_schema::*;
use jitscope_transport::frame;
use proptest::prelude::*;
use proptest::sample::Index;

type Sent = Message<Request>;

fn message() -> impl Strategy<Value = Sent> {
    let bytes = || any::<Vec<u8>>().prop_map(ByteBuf::from);
    let address = || any::<u64>().prop_map(ExecutorAddr);
    let id = || any::<u64>().prop_map(RequestId);
    let request = prop_oneof![
        Just(Request::Flush),
        bytes().prop_map(Request::Lookup),
        (address(), bytes()).prop_map(|(address, bytes)| Request::Write { address, bytes }),
        (address(), any::<Vec<u64>>())
            .prop_map(|(function, arguments)| Request::Call { function, arguments }),
    ];
    let outcome = prop_oneof![
        bytes().prop_map(|bytes| Ok(Reply::Bytes(bytes))),
        ".*".prop_map(|text| Err(Fault(text))),
    ];
    prop_oneof![
        (id(), request).prop_map(|(id, request)| Message::Request(id, request)),
        (id(), outcome).prop_map(|(id, outcome)| Message::Reply(id, outcome)),
    ]
}

fn decode(mut bytes: &[u8]) -> Result<Sent, Error> {
    frame::read(&mut bytes, frame::LIMIT)
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

/// Gives at most so many bytes at a time.
struct Trickle<'a>(&'a [u8], u64);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(self.1).read(buffer)
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn messages_come_back_however_the_stream_is_split(
        messages in prop::collection::vec(message(), 1..5),
        step in 1..40u64,
    ) {
        let stream: Vec<u8> = messages.iter().flat_map(|it| frame::encode(it).unwrap()).collect();
        let mut stream = Trickle(&stream, step);
        for message in messages {
            prop_assert_eq!(frame::read::<Sent>(&mut stream, frame::LIMIT).unwrap(), message);
        }
        prop_assert!(stream.0.is_empty());
    }

    #[test]
    fn a_frame_cut_short_is_a_closed_connection(message in message(), cut: Index) {
        let bytes = frame::encode(&message).unwrap();
        prop_assert!(matches!(decode(&bytes[..cut.index(bytes.len())]), Err(Error::Closed)));
    }

    #[test]
    fn a_body_with_too_few_or_too_many_bytes_is_malformed(message in message(), cut: Index, extra: u8) {
        let body = &frame::encode(&message).unwrap()[4..];
        for body in [body[..cut.index(body.len())].to_vec(), [body, &[extra]].concat()] {
            prop_assert!(matches!(decode(&framed(&body)), Err(Error::Malformed(_))));
        }
    }

    #[test]
    fn a_frame_over_the_limit_is_refused_unread(message in message()) {
        let bytes = frame::encode(&message).unwrap();
        let (mut stream, length) = (&bytes[..], bytes.len() - 4);
        let refused = frame::read::<Sent>(&mut stream, length - 1);
        prop_assert!(matches!(refused, Err(Error::TooLarge { .. })), "{:?}", refused);
        prop_assert_eq!(stream.len(), length);
        prop_assert!(frame::read::<Sent>(&mut &bytes[..], length).is_ok());
    }

    #[test]
    fn a_damaged_frame_is_an_error_or_a_message(message in message(), at: Index, flip in 1..=255u8) {
        let mut bytes = frame::encode(&message).unwrap();
        *at.get_mut(&mut bytes) ^= flip;
        if let Ok(other) = decode(&bytes) {
            prop_assert_eq!(decode(&frame::encode(&other).unwrap()).unwrap(), other);
        }
    }

    #[test]
    fn any_body_is_consumed_exactly(body: Vec<u8>) {
        let bytes = [framed(&body), b"next".to_vec()].concat();
        let mut stream = &bytes[..];
        let outcome = frame::read::<Control>(&mut stream, frame::LIMIT);
        prop_assert!(matches!(outcome, Ok(_) | Err(Error::Malformed(_))));
        prop_assert_eq!(stream, b"next");
    }
}

#[test]
fn a_claimed_count_allocates_nothing() {
    // A `Call` with 2⁶³ arguments.
    let body = [&[0, 0, 6, 0][..], &[0x80; 9], &[1]].concat();
    assert!(matches!(decode(&framed(&body)), Err(Error::Malformed(_))));
}
