//! The GDB remote serial protocol, with lldb's additions: bytes to [`Request`]s, [`Reply`]s to bytes.
//!
//! Nothing here touches a process. A client sends `$request#checksum` and waits for one reply in
//! the same frame. An empty reply means "not supported", and `E` starts an error.

mod client;
mod frame;
mod link;
mod parse;
mod parse_host;
mod reply;
mod request;
mod scan;
mod signals;
#[cfg(test)]
mod tests;

pub(crate) use client::{Dialect, identify_client};
pub(crate) use frame::{Decoder, Frame, Opening, PACKET_SIZE, encode};
pub(crate) use link::Link;
pub(crate) use reply::Reply;
pub(crate) use request::*;
pub(crate) use scan::unescape;
