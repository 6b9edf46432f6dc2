//! The first bytes in each direction: [`MAGIC`], then a frame with a [`Hello`].
//!
//! This much is the same in every version, so that any two can at least name each other. Both
//! sides speak first and judge afterwards, so both can give the reason for a refusal.

use std::fmt;
use std::io::{Read, Write};

use serde::{Deserialize, Serialize};

use crate::{Connection, Error, frame};

/// Tells jitscope from whatever else may be at an address.
pub const MAGIC: [u8; 8] = *b"jitscope";

const HELLO_LIMIT: usize = 256;

/// Which end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The side that links.
    Controller,
    /// The side that runs.
    Executor,
}

impl Role {
    pub(crate) fn other(self) -> Self {
        match self {
            Self::Controller => Self::Executor,
            Self::Executor => Self::Controller,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Controller => "controller",
            Self::Executor => "executor",
        })
    }
}

/// A range of protocol versions, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions {
    /// The first.
    pub oldest: u32,
    /// The last.
    pub newest: u32,
}

impl fmt::Display for Versions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { oldest, newest } if oldest == newest => write!(f, "version {newest} only"),
            Self { oldest, newest } => write!(f, "versions {oldest} to {newest}"),
        }
    }
}

/// How a side introduces itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// What it speaks. The newest version that both do is used.
    pub versions: Versions,
    /// What it links for, or runs on.
    pub triple: String,
    /// Of its machine, in bytes.
    pub page_size: u64,
}

impl Hello {
    /// This build's, on this machine.
    pub fn ours() -> Self {
        Self {
            versions: Versions { oldest: 1, newest: 1 },
            triple: format!("{}-unknown-linux-gnu", std::env::consts::ARCH),
            page_size: rustix::param::page_size() as u64,
        }
    }
}

/// This side's half of an [`exchange`], for a side that will not stay for the answer.
#[doc(hidden)]
pub fn introduce(connection: &mut Connection, ours: &Hello) -> Result<(), Error> {
    connection.outgoing.write_all(&[&MAGIC[..], &frame::encode(ours)?].concat())?;
    Ok(connection.outgoing.flush()?)
}

/// Introduces this side as `ours`, and returns the other side's [`Hello`] if the two can talk.
#[doc(hidden)]
pub fn exchange(connection: &mut Connection, us: Role, ours: &Hello) -> Result<Hello, Error> {
    // A side that refused us may be gone already, and what it said is the better explanation.
    let sent = introduce(connection, ours);
    let mut began = [0; MAGIC.len()];
    connection.incoming.read_exact(&mut began)?;
    if began != MAGIC {
        return Err(Error::Stranger { expected: us.other(), began });
    }
    let theirs: Hello = frame::read(&mut connection.incoming, HELLO_LIMIT)?;
    let (a, b) = (ours.versions, theirs.versions);
    if a.oldest.max(b.oldest) > a.newest.min(b.newest) {
        return Err(Error::Version { us, ours: a, theirs: b });
    }
    if theirs.triple != ours.triple {
        let theirs = theirs.triple.escape_debug().to_string();
        return Err(Error::Target { us, ours: ours.triple.clone(), theirs });
    }
    sent?;
    Ok(theirs)
}
