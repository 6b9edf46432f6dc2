//! The server's end of the connection to the shim.

use std::fs::File;
use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use jitscope_gdb_shim::wire::{Reply, Request, read_words};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

pub(super) struct Connection(UnixStream);

impl Connection {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self(socket)
    }

    /// The next request, and the file that came with it. `None` if gdb has gone.
    pub(super) fn receive(&mut self) -> io::Result<Option<(Request, Option<File>)>> {
        let mut start = [0; 512];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let length = recvmsg(
            &self.0,
            &mut [IoSliceMut::new(&mut start)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )?
        .bytes;
        if length == 0 {
            return Ok(None);
        }
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next().map(File::from),
            _ => None,
        });
        // The shim sends nothing more until it has a reply, so no reading ahead can go too far.
        let words = read_words(&mut (&start[..length]).chain(io::BufReader::new(&self.0)))?;
        Ok(Some((Request::decode(&words).ok_or(io::ErrorKind::InvalidData)?, file)))
    }

    pub(super) fn send(&mut self, reply: Reply) -> io::Result<()> {
        self.0.write_all(&reply.encode())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
