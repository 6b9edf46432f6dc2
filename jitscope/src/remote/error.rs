//! What was being tried with a remote executor, and why it failed.

use std::io;

use jitscope_rpc_schema as rpc;
use jitscope_transport::KeyError;

use super::output::Loss;

/// Why an executor in another process could not be named, reached or debugged, or why its output
/// was lost.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct RemoteError(pub(super) Attempt);

#[derive(Debug, thiserror::Error)]
pub(super) enum Attempt {
    #[error("`{0}` names no executor; use spawn, tcp://HOST:PORT, unix://PATH or exec:COMMAND")]
    Spelling(String),
    #[error("cannot use the executor {0}: {1}")]
    Connect(String, Cause),
    #[error("cannot debug the executor: {0}")]
    Debug(Cause),
    #[error(transparent)]
    Output(Loss),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    System(#[from] io::Error),
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Protocol(#[from] rpc::Error),
    #[error(transparent)]
    Refused(#[from] rpc::Fault),
    #[error("the command {0} before it answered; it should run `jitscope executor --stdio`")]
    Command(rpc::Termination),
    #[error("it is a child process, so attach a debugger to it directly, or use `exec:`")]
    Unsupervised,
    #[error("its output cannot be both captured and sent to a descriptor")]
    CapturedAndRedirected,
    #[error("a session takes one debugger")]
    DebuggedAlready,
}
