//! The body of `jitscope executor`: an executor in a process of its own.
//!
//! ```text
//! spawn:   controller ── requests ── executor
//! stdio:   controller ── control ── supervisor ── executor
//! listen:  controller ── control ── supervisor          both forked by the listener
//!              └──────── requests ───── executor
//! ```
//!
//! These functions fork, take over signals and run the controller's code, so they need the whole
//! process to themselves. They also start the running binary again, as `executor --debug-attach`
//! and `executor --report-crash`.

mod children;
mod listener;
mod port;
#[allow(unsafe_code)]
mod process;
mod serve;
mod streams;
mod supervisor;

use std::io;

use jitscope_transport::Endpoint;

pub use listener::{Limits, Listener};
pub use process::{WholeProcess, restore_sigpipe};
pub use serve::serve_parent;
pub use supervisor::supervise_stdio;

/// The running binary, even if its file has been replaced since.
pub const THIS_BINARY: &str = "/proc/self/exe";

/// Why an executor stopped serving.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The port or socket file could not be opened.
    #[error("cannot listen on {0}: {1}")]
    Listen(Endpoint, io::Error),
    /// The key file is unusable.
    #[error(transparent)]
    Key(#[from] jitscope_transport::KeyError),
    /// The controller broke the protocol, or speaks another.
    #[error("the executor dropped its controller")]
    Controller(#[from] jitscope_rpc_schema::Error),
    /// The system is out of something.
    #[error("the executor cannot go on")]
    System(#[from] io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(error: rustix::io::Errno) -> Self {
        Self::System(error.into())
    }
}
