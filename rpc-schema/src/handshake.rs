//! The first bytes in each direction: [`MAGIC`], then a frame with a [`Hello`].
//!
//! This much is the same in every version, so that any two can at least name each other.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Tells jitscope from whatever else may be at an address.
pub const MAGIC: [u8; 8] = *b"jitscope";

/// The versions of the protocol that this build speaks.
pub const SUPPORTED: Versions = Versions { oldest: 2, newest: 3 };

/// Which end of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The side that links.
    Controller,
    /// The side that runs.
    Executor,
}

impl Role {
    /// The opposite end.
    #[must_use]
    pub fn other(self) -> Self {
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
    /// What it runs on. A controller links for its executor's.
    pub triple: String,
    /// Of its machine, in bytes.
    pub page_size: u64,
}

/// The [`Hello::triple`] of a machine with this kind of CPU.
pub fn triple_of(cpu: &str) -> String {
    format!("{cpu}-unknown-linux-gnu")
}

impl Hello {
    /// This build's, on this machine.
    pub fn ours() -> Self {
        Self {
            versions: SUPPORTED,
            triple: triple_of(std::env::consts::ARCH),
            page_size: rustix::param::page_size() as u64,
        }
    }

    /// The version in which this build talks to the sender, once the handshake has succeeded.
    pub fn common_version(&self) -> u32 {
        self.versions.newest.min(SUPPORTED.newest)
    }
}
