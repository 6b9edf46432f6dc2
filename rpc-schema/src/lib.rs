//! The versioned messages between a jitscope controller and its executor.
//!
//! A connection opens with a [`handshake`] and then carries frames, each one postcard [`Message`].
//! The controller sends [`Request`]s and the executor sends [`Callback`]s, and replies are matched
//! to them by id. An executor in the controller's own process takes the same values with no
//! connection at all. An executor on another machine has a supervisor as well, which exchanges
//! [`control`] messages with the controller.
//!
//! Within a protocol version no field changes. The files in `tests/golden` pin each message. The
//! code that carries them is in `jitscope-transport`.
//!
//! **This crate is internal to jitscope**: the bytes are stable, and its Rust interface is not.
//! Depend on `jitscope`.

#![forbid(unsafe_code)]

mod address;
mod call;
pub mod control;
mod error;
pub mod handshake;
mod link;
mod message;
mod program;
mod request;
mod service;
mod version;

pub use address::{ExecutorAddr, Place, Segment, Segments};
pub use call::{Argument, Returned, returned};
pub use error::{Error, Fault, Termination};
pub use link::{
    Action, AllocationId, AutoRegister, Commit, Extent, ModuleId, Pointer, PointerBase, Prepare,
    Prepared, SharedLibrary, SymbolQuery, TlsAccess, TlsBlock, TlsImage, TlsQuery,
};
pub use message::{MESSAGE_LIMIT, Message, RequestId};
pub use program::{Export, Program, Requirements, Site};
pub use request::{
    Batch, Callback, Finalizer, LAZY_RESOLVER, Main, PerfFormat, Registry, Replies, Reply, Request,
    Route, Setting, SourceFrame, Startup,
};
pub use serde_bytes::ByteBuf;
pub use service::{Executor, Service};
pub use version::{Feature, Unsupported, Versioned};
