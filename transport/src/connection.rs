//! A two-way byte stream, in halves that different threads can use.

use std::io::{BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use jitscope_rpc_schema::Error;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::frame;

/// The receiving half of a [`Connection`].
pub trait Incoming: Read + Send {
    /// What to poll for more input.
    fn descriptor(&self) -> BorrowedFd<'_>;

    /// Whether input has been taken from the descriptor already, where polling cannot see it.
    fn has_buffered(&self) -> bool;
}

impl<R: Read + AsFd + Send> Incoming for BufReader<R> {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.get_ref().as_fd()
    }

    fn has_buffered(&self) -> bool {
        !self.buffer().is_empty()
    }
}

/// A socket, a pair of pipes, or an encrypted stream over either.
pub struct Connection {
    pub(crate) incoming: Box<dyn Incoming>,
    pub(crate) outgoing: Box<dyn Write + Send>,
}

impl Connection {
    /// Joins two halves. `outgoing` is flushed after each message.
    pub fn new(incoming: impl Incoming + 'static, outgoing: impl Write + Send + 'static) -> Self {
        Self { incoming: Box::new(incoming), outgoing: Box::new(outgoing) }
    }

    /// Writes one frame.
    pub fn send(&mut self, value: &impl Serialize) -> Result<(), Error> {
        self.outgoing.write_all(&frame::encode(value)?)?;
        Ok(self.outgoing.flush()?)
    }

    /// Reads one frame of at most `limit` bytes.
    pub fn receive<T: DeserializeOwned>(&mut self, limit: usize) -> Result<T, Error> {
        frame::read(&mut self.incoming, limit)
    }
}
