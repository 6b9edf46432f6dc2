//! A connection: packets in, packets out, and the acknowledgements between them.
//!
//! A client that stops reading must not stall the others, so output that does not fit in the
//! socket waits here, and no more requests are taken until it has gone.

use std::os::fd::OwnedFd;

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::Reply;
use super::frame::{self, Decoder, Frame};

pub(crate) struct Link {
    input: OwnedFd,
    /// `None` if `input` is a socket that goes both ways.
    output: Option<OwnedFd>,
    decoder: Decoder,
    /// A packet that was put back.
    unread: Option<Vec<u8>>,
    scratch: Vec<u8>,
    unsent: Vec<u8>,
    /// The last reply, until the client has turned acknowledgements off.
    resendable: Option<Vec<u8>>,
    /// Whether the client has said all that it will. Requests may still be waiting.
    ended: bool,
    broken: bool,
}

impl Link {
    pub(crate) fn new(input: OwnedFd, output: Option<OwnedFd>) -> Self {
        Self {
            input,
            output,
            decoder: Decoder::default(),
            unread: None,
            scratch: Vec::with_capacity(64 << 10),
            unsent: Vec::new(),
            resendable: Some(Vec::new()),
            ended: false,
            broken: false,
        }
    }

    /// For a connection that goes on in another protocol, once its first packet is acknowledged.
    pub(crate) fn into_socket(self) -> OwnedFd {
        self.input
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.ended || self.broken
    }

    pub(crate) fn is_congested(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// What to wait for before calling [`Self::exchange`].
    pub(crate) fn interest(&self) -> PollFd<'_> {
        if self.is_congested() {
            PollFd::new(self.output.as_ref().unwrap_or(&self.input), PollFlags::OUT)
        } else if self.decoder.is_full() {
            PollFd::new(&self.input, PollFlags::RDHUP)
        } else {
            PollFd::new(&self.input, PollFlags::IN)
        }
    }

    /// Writes or reads what the descriptor is ready for.
    pub(crate) fn exchange(&mut self) {
        if self.is_congested() {
            return self.flush();
        }
        self.scratch.clear();
        match rustix::io::read(&self.input, spare_capacity(&mut self.scratch)) {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.ended = true,
            Ok(_) => self.decoder.push(&self.scratch),
        }
    }

    /// The next packet that has arrived. Ctrl-C comes as a packet of that one byte.
    pub(crate) fn next(&mut self) -> Option<Vec<u8>> {
        while self.unread.is_none() && !self.broken && !self.is_congested() {
            match self.decoder.next()? {
                Frame::Packet(packet) => {
                    if self.resendable.is_some() {
                        self.write(b"+");
                    }
                    if packet != b"QStartNoAckMode" {
                        return Some(packet);
                    }
                    self.send(&Reply::ok());
                    self.resendable = None;
                }
                Frame::Interrupt => return Some(vec![0x03]),
                Frame::Resend => self.write(&self.resendable.clone().unwrap_or_default()),
                Frame::BadChecksum if self.resendable.is_some() => self.write(b"-"),
                Frame::BadChecksum => self.send(&Reply::error()),
                Frame::Unusable => self.broken = true,
            }
        }
        self.unread.take()
    }

    /// Makes `packet` the next again.
    pub(crate) fn put_back(&mut self, packet: Vec<u8>) {
        self.unread = Some(packet);
    }

    pub(crate) fn send(&mut self, reply: &Reply) {
        let start = self.unsent.len();
        frame::encode(b'$', reply.bytes(), &mut self.unsent);
        if let Some(last) = &mut self.resendable {
            *last = self.unsent[start..].to_vec();
        }
        self.flush();
    }

    /// Sends what the client has not asked for, and will not acknowledge.
    pub(crate) fn notify(&mut self, notification: &Reply) {
        frame::encode(b'%', notification.bytes(), &mut self.unsent);
        self.flush();
    }

    fn write(&mut self, bytes: &[u8]) {
        self.unsent.extend_from_slice(bytes);
        self.flush();
    }

    fn flush(&mut self) {
        while self.is_congested() {
            match rustix::io::write(self.output.as_ref().unwrap_or(&self.input), &self.unsent) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => break,
                Err(_) => (self.broken, self.unsent) = (true, Vec::new()),
            }
        }
    }
}
