//! The versioned protocol between a jitscope controller and its executor.
//!
//! A [`Connection`] opens with a [`handshake`] and then carries [`frame`]s, each one postcard
//! [`Message`]. The controller sends [`Request`]s and the executor sends [`Callback`]s; a [`Peer`]
//! matches replies to them by id. An executor in the controller's own process takes the same
//! values with no connection at all, through the same [`Service`] trait.
//!
//! An executor on another machine has a supervisor as well, which exchanges [`control`] messages
//! with the controller through a [`relay`]. Connections to a listener begin with [`admission`].
//!
//! Within a protocol version no field changes. The files in `tests/golden` pin each message.

#![forbid(unsafe_code)]

mod address;
pub mod admission;
mod cipher;
mod connection;
pub mod control;
mod error;
pub mod frame;
pub mod handshake;
mod key;
mod link;
mod message;
mod peer;
pub mod relay;
mod request;
mod service;
mod socket;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use address::{ExecutorAddr, Place, Segment, Segments};
pub use connection::{Connection, Incoming};
pub use error::{Error, Fault, Termination};
pub use key::{Key, KeyError};
pub use link::{
    Action, AllocationId, Commit, Extent, ModuleId, Pointer, PointerBase, Prepare, Prepared,
    SharedLibrary, SymbolQuery, TlsAccess, TlsBlock, TlsImage, TlsQuery,
};
pub use message::{Message, RequestId};
pub use peer::Peer;
pub use request::{
    AutoRegister, Callback, Finalizer, LAZY_ENTRY, Main, PerfFormat, Registry, Reply, Request,
    Setting, Startup,
};
pub use serde_bytes::ByteBuf;
pub use service::{Executor, Service};
pub use socket::{BadEndpoint, Endpoint, Socket};

/// No code here panics while it holds a lock, so poison says nothing about the data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
