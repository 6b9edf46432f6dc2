//! Why a request about an inferior failed. The client is told, and the connection goes on.

use std::io;
use std::path::PathBuf;

use jitscope_inspect::ReadError;

use crate::ids::{Address, Pid, Tid};
use crate::signal::Exit;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no such process is being debugged")]
    NoProcess,
    #[error("no such thread is being debugged")]
    NoThread,
    #[error("thread {0} is running; stop it first")]
    Running(Tid),
    #[error("there is no register {0} of that size")]
    NoRegister(usize),
    #[error("cannot access memory at {0}")]
    Memory(Address),
    #[error(
        "cannot insert a breakpoint at {0}: the code is read-only, and no debug register is free"
    )]
    Unwritable(Address),
    #[error("the four debug registers cannot cover that as well; watch fewer or smaller objects")]
    NoDebugRegister,
    #[error("the program has no list of libraries")]
    NoLibraryList,
    #[error("the thread has no storage for that file's thread-local variables yet")]
    NoThreadStorage,
    #[error("Cannot attach to process {pid}: {why}")]
    Attach { pid: Pid, why: String },
    #[error("cannot trace process {pid}: {why}")]
    Observe { pid: Pid, why: String },
    #[error(transparent)]
    Unreadable(#[from] jitscope_inspect::Error),
    #[error("Cannot run {}: {source}", program.display())]
    Launch { program: PathBuf, source: io::Error },
    // Scripts that drive gdbserver look for these words.
    #[error("During startup program {0}.")]
    Startup(Exit),
    #[error("{}: {source}", path.display())]
    Core { path: PathBuf, source: ReadError },
    #[error("{0}")]
    Gpu(String),
    /// The client is answered as if the packet were unknown, and so finds another way.
    #[error("that is not supported")]
    Unsupported,
    #[error("{0}")]
    Refused(&'static str),
    #[error(transparent)]
    System(#[from] io::Error),
}
