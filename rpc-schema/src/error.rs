//! Two kinds of failure: a [`Fault`] is an answer, and most other [`Error`]s end the connection.

use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::handshake::{Role, Versions};
use crate::version::Unsupported;

/// The other side's reason for refusing a request. The session stays usable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub String);

/// How an executor's process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Termination {
    /// With this exit status.
    Exited(u8),
    /// By this signal.
    Signalled(u8),
}

impl Termination {
    /// The status as a shell reports it: 128 plus the signal for a crash.
    pub fn status(&self) -> u8 {
        match *self {
            Self::Exited(status) => status,
            Self::Signalled(signal) => 128u8.saturating_add(signal),
        }
    }
}

/// Linux's standard signals, from 1.
const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
                       CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

impl fmt::Display for Termination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Signalled(signal) => {
                match SIGNALS.split(' ').nth(usize::from(*signal).wrapping_sub(1)) {
                    Some(name) => write!(f, "was killed by SIG{name} (signal {signal})"),
                    None => write!(f, "was killed by signal {signal}"),
                }
            }
        }
    }
}

/// Why a request got no successful reply.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The other side refused.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The other side is too old to be asked.
    #[error(transparent)]
    Unsupported(#[from] Unsupported),
    /// The executor's process is gone, and this is how.
    #[error("the executor {0}")]
    Ended(Termination),
    /// The other side went away without a word.
    #[error("the other side closed the connection")]
    Closed,
    /// Reading or writing failed.
    #[error("the connection failed: {0}")]
    Io(Arc<io::Error>),
    /// The other side did not answer while the connection was being set up.
    #[error("the other side did not answer in time")]
    TimedOut,
    /// The other side does not have this side's key.
    #[error("authentication failed; both sides need the same key file")]
    Unauthenticated,
    /// The supervisor gave up the session, for this reason.
    #[error("the executor ended the session: {0}")]
    Dismissed(Fault),
    /// The first bytes were not jitscope's.
    #[error("the other side is not a jitscope {expected}: it began with \"{}\"", .began.escape_ascii())]
    WrongMagic {
        /// Who should have been there.
        expected: Role,
        /// What came instead of the magic number.
        began: [u8; 8],
    },
    /// The two sides have no protocol version in common.
    #[error(
        "the {} speaks protocol {theirs}, this {us} {ours}; upgrade the {}",
        .us.other(),
        if .ours.newest < .theirs.newest { *.us } else { .us.other() }
    )]
    Version {
        /// Which side this is.
        us: Role,
        /// What this side speaks.
        ours: Versions,
        /// What the other side speaks.
        theirs: Versions,
    },
    /// The two sides are built for different machines.
    #[error("the {} targets {theirs}, this {us} {ours}", .us.other())]
    Target {
        /// Which side this is.
        us: Role,
        /// This side's triple.
        ours: String,
        /// The other side's.
        theirs: String,
    },
    /// A frame is over the limit.
    #[error("a message of {length} bytes is over the limit of {limit}")]
    TooLarge {
        /// Its length.
        length: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The bytes do not follow the protocol.
    #[error("malformed message: {0}")]
    Malformed(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof, WouldBlock};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Self::Closed,
            WouldBlock => Self::TimedOut,
            _ => Self::Io(Arc::new(error)),
        }
    }
}
