//! The versioned protocol between a jitscope controller and its executor.
//!
//! A connection opens with a [`handshake`] and then carries frames, each one postcard [`Message`].
//! The controller sends [`Request`]s and the executor sends [`Callback`]s, and replies are matched
//! to them by id. An executor in the controller's own process takes the same values with no
//! connection at all. An executor on another machine has a supervisor as well, which exchanges
//! [`control`] messages with the controller.
//!
//! Within a protocol version no field changes. The files in `tests/golden` pin each message. The
//! code that carries them is hidden: it is for jitscope's own crates, and may change.

#![forbid(unsafe_code)]

mod address;
#[doc(hidden)]
pub mod admission;
mod cipher;
mod connection;
pub mod control;
mod error;
#[doc(hidden)]
pub mod frame;
pub mod handshake;
mod key;
mod link;
mod message;
mod peer;
#[doc(hidden)]
pub mod relay;
mod request;
mod service;
mod socket;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use address::{ExecutorAddr, Place, Segment, Segments};
pub use error::{Error, Fault, Termination};
pub use link::{
    Action, AllocationId, Commit, Extent, ModuleId, Pointer, PointerBase, Prepare, Prepared,
    SharedLibrary, SymbolQuery, TlsAccess, TlsBlock, TlsImage, TlsQuery,
};
pub use message::{Message, RequestId};
pub use request::{
    AutoRegister, Callback, Finalizer, LAZY_ENTRY, Main, PerfFormat, Registry, Reply, Request,
    Setting, Startup,
};
pub use serde_bytes::ByteBuf;
#[doc(hidden)]
pub use {
    connection::{Connection, Incoming},
    key::{Key, KeyError},
    peer::Peer,
    service::{Executor, Service},
    socket::{BadEndpoint, Endpoint, Socket},
};

/// No code here panics while it holds a lock, so poison says nothing about the data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
