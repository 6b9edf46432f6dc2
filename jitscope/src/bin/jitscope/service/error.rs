//! Why an executor stopped serving.

use std::io;

use jitscope_transport::Endpoint;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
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
