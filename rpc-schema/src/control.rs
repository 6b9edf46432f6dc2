//! What a controller and the supervisor of its executor tell each other.
//!
//! The supervisor is the executor's parent process. It stands in for the terminal and the shell of
//! a program on another machine: it passes on streams and signals, and sees how the program ends.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Fault, Termination};

/// A byte stream within a control connection. Its two directions are independent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    /// The program's standard input.
    Stdin,
    /// The program's standard output.
    Stdout,
    /// The program's standard error.
    Stderr,
    /// Requests and replies, where they have no connection of their own.
    Requests,
    /// A connection to the debug server.
    Debug,
    /// Another, since lldb fetches files over one of its own.
    SecondDebug,
}

impl Channel {
    /// The debug server's.
    pub const DEBUG: [Self; 2] = [Self::Debug, Self::SecondDebug];
}

/// What one frame of a control connection holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Control {
    /// Traffic of one channel.
    Flow(Channel, Flow),
    /// Anything else.
    Notice(Notice),
}

/// A step of one direction of a [`Channel`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flow {
    /// From the sender: more bytes.
    Data(ByteBuf),
    /// From the sender: there are no more.
    End,
    /// From the receiver: this many have been passed on, so as many more may be sent.
    Delivered(u32),
    /// From the receiver: nobody reads any more.
    Unwanted,
}

/// An event in the life of a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// From the controller, first: start an executor. Answered by [`Notice::Opened`].
    Open(Open),
    /// The executor is there.
    Opened,
    /// From the controller: send this signal to the program's process group.
    Signal(u8),
    /// From the controller: stop the executor and serve a debugger on [`Channel::DEBUG`]. Answered
    /// by [`Notice::Debugging`].
    Debug,
    /// The executor is stopped, or why not.
    Debugging(Result<(), Fault>),
    /// From the supervisor, last: how the executor ended. All its output came before.
    Ended(Termination),
    /// From the supervisor, last: why there is no executor, or no longer.
    Failed(Fault),
}

/// The directory, environment and streams that a session's process starts in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Open {
    /// Its working directory, if not the supervisor's.
    pub directory: Option<ByteBuf>,
    /// Names and values to add to the supervisor's environment.
    pub environment: Vec<(ByteBuf, ByteBuf)>,
    /// What its standard output is.
    pub stdout: Output,
    /// What its standard error is. `None` is the same open file as standard output, which keeps
    /// the order between the two.
    pub stderr: Option<Output>,
}

/// What a program finds behind an output descriptor. The C library buffers accordingly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    /// A pipe.
    #[default]
    Pipe,
    /// A terminal of this size.
    Terminal {
        /// In characters.
        rows: u16,
        /// In characters.
        columns: u16,
    },
}
