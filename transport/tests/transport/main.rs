//! The layers under the messages, over real sockets within this process.

#![allow(clippy::unwrap_used)]

mod admission;
mod frame;
mod peer;
mod relay;

use std::os::unix::net::UnixStream;
use std::time::Duration;

use jitscope_transport::Socket;
use proptest::test_runner::{Config, RngSeed};

/// Turns a hang into a failure.
const TIMEOUT: Duration = Duration::from_secs(60);

fn sockets() -> [Socket; 2] {
    <[_; 2]>::from(UnixStream::pair().unwrap()).map(|stream| {
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.set_write_timeout(Some(TIMEOUT)).unwrap();
        Socket::new(stream)
    })
}

/// Bytes in which any loss or change of order shows.
fn pattern(length: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut bytes = period.repeat(length.div_ceil(period.len()));
    bytes.truncate(length);
    bytes
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}
