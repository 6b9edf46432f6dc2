//! What the server and an agent say. Both are the same build, so the messages have no version.
//!
//! The agent starts by saying how it has started. Then it answers each request with an [`Answer`].

use std::io::{self, Read, Write};

use jitscope_gpu::cuda::{Bank, Space};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The text says which call failed, and how.
pub(super) type Answer<T> = Result<T, String>;

/// What the program's copy of the driver must be told.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Started {
    pub(super) agent: u32,
    pub(super) revision: u32,
    pub(super) capabilities: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Warp {
    pub(super) device: u32,
    pub(super) sm: u32,
    pub(super) index: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Lane(pub(super) Warp, pub(super) u32);

/// Each with what its answer holds.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// `Events`
    Events,
    Acknowledge,
    Suspend,
    Resume,
    /// The agent also wakes the server when it has answered.
    Step(Lane),
    Breakpoint {
        device: u32,
        address: u64,
        is_set: bool,
    },
    /// `Vec<Warp>`
    Warps(Selection),
    /// `Option<(u32, Option<u64>)>`: an SM's exception, and where it was raised.
    Exception,
    /// `Option<WarpState>`
    Warp(Warp),
    /// `Grid`
    Grid {
        device: u32,
        id: u64,
    },
    /// `Vec<u64>`
    Callers(Lane),
    /// `u32`
    Register(Lane, Bank, u32),
    SetRegister(Lane, Bank, u32, u32),
    /// `ByteBuf`: as much as can be read.
    Read {
        lane: Lane,
        space: Space,
        address: u64,
        length: u32,
    },
    Write {
        lane: Lane,
        space: Space,
        address: u64,
        bytes: Vec<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Selection {
    All,
    Trapped,
    /// All of the SMs that have an exception.
    NearException,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Events {
    pub(super) events: Vec<Event>,
    /// Whether the program waits for [`Request::Acknowledge`].
    pub(super) holds_program: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    /// A module has been loaded, or more of its functions have. The cubin is at its addresses.
    Image {
        module: u64,
        device: u32,
        cubin: serde_bytes::ByteBuf,
    },
    Unloaded {
        module: u64,
    },
    Stopped,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WarpState {
    pub(super) grid: u64,
    pub(super) block: [u32; 3],
    /// The instruction that raised an exception. The lanes may have run on since.
    pub(super) error_pc: Option<u64>,
    /// Those that have yet to exit.
    pub(super) lanes: Vec<LaneState>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LaneState {
    pub(super) index: u32,
    pub(super) pc: u64,
    pub(super) thread: [u32; 3],
    pub(super) is_active: bool,
    /// Zero for none.
    pub(super) exception: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Grid {
    pub(super) entry: u64,
    pub(super) blocks: [u32; 3],
    pub(super) threads: [u32; 3],
}

pub(super) fn send(mut line: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    line.write_all(&frame)
}

pub(super) fn receive<T: DeserializeOwned>(mut line: impl Read) -> io::Result<T> {
    let (mut length, mut body) = ([0; 4], Vec::new());
    line.read_exact(&mut length)?;
    line.take(u32::from_le_bytes(length).into()).read_to_end(&mut body)?;
    postcard::from_bytes(&body).map_err(io::Error::other)
}
