//! Carries the messages of `jitscope-rpc-schema` between a controller and its executor.
//!
//! From the bottom up: a `Socket` or a pair of pipes is a `Connection`. `admission` gets one past
//! a listener, and encrypts it under a `Key`. After the `handshake` it carries frames, either for
//! a `Peer`, which matches replies to requests, or for a `Relay`, which interleaves byte streams.
//!
//! **This crate is internal to jitscope**, and any release may change it. Depend on `jitscope`.

#![forbid(unsafe_code)]

pub mod admission;
mod cipher;
mod connection;
pub mod frame;
pub mod handshake;
mod key;
mod peer;
pub mod relay;
mod socket;
mod splice;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use connection::{Connection, Incoming};
pub use key::{Key, KeyError};
pub use peer::Peer;
pub use socket::{BadEndpoint, Endpoint, Socket};

/// No code here panics while it holds a lock, so poison says nothing about the data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
