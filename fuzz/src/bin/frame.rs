//! The frame decoder, for every type that a connection carries, and a listener's admission.

#![no_main]

use std::io::Write;
use std::os::unix::net::UnixStream;

use jitscope_rpc_schema::control::Control;
use jitscope_rpc_schema::handshake::Hello;
use jitscope_rpc_schema::{Callback, Message, Request};
use jitscope_transport::admission::PendingConnection;
use jitscope_transport::{Socket, frame};

/// Whatever decodes must encode, and then decode to the same value.
macro_rules! round_trip {
    ($bytes:expr, $($kind:ty),*) => {$({
        let mut stream = $bytes;
        while let Ok(value) = frame::read::<$kind>(&mut stream, frame::LIMIT) {
            let again = frame::encode(&value).unwrap();
            assert_eq!(frame::read::<$kind>(&mut &again[..], frame::LIMIT).unwrap(), value);
        }
    })*};
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    round_trip!(bytes, Message<Request>, Message<Callback>, Control, Hello);

    if bytes.starts_with(b"j") {
        let (mut client, accepted) = UnixStream::pair().unwrap();
        client.write_all(&bytes[..bytes.len().min(256)]).unwrap();
        let mut pending = PendingConnection::new(Socket::new(accepted));
        let outcome = pending.advance(None);
        assert!(pending.ticket().is_none() || outcome.is_ok() && bytes.starts_with(b"jitscope"));
    }
});
