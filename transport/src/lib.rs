//! Carries the messages of `jitscope-rpc-schema` between a controller and its executor.
//!
//! From the bottom up: a `Socket` or a pair of pipes is a `Connection`. `admission` gets one past
//! a listener, and encrypts it under a `Key`. After the `handshake` it carries frames, either for
//! a `Peer`, which matches replies to requests, or for a `Relay`, which interleaves byte streams.
//!
//! Use it through the `jitscope` crate. It has no interface of its own.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod admission;
mod cipher;
mod connection;
#[doc(hidden)]
pub mod frame;
#[doc(hidden)]
pub mod handshake;
mod key;
mod peer;
#[doc(hidden)]
pub mod relay;
mod socket;
mod splice;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(hidden)]
pub use {
    connection::{Connection, Incoming},
    key::{Key, KeyError},
    peer::Peer,
    socket::{BadEndpoint, Endpoint, Socket},
};

/// No code here panics while it holds a lock, so poison says nothing about the data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
