//! Accepting a debugger's connection, and joining it to one of the debug server's.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};

use jitscope_debug_server::Listener;
use jitscope_transport::Socket;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

/// Waits for a connection, unless one of `ends` gets ready first.
pub(super) fn await_connection(listener: &Listener, ends: &[BorrowedFd<'_>]) -> io::Result<bool> {
    let all = [listener.as_fd()].into_iter().chain(ends.iter().copied());
    let mut watched: Vec<_> = all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
    retry_on_intr(|| poll(&mut watched, None))?;
    Ok(!watched[0].revents().is_empty())
}

/// Joins the next debugger that connects to `server`, unless that or the `debugger` ends first.
pub(super) fn accept(
    listener: &Listener,
    server: UnixStream,
    debugger: Option<BorrowedFd<'_>>,
) -> io::Result<Option<JoinHandle<()>>> {
    let ends = Vec::from_iter(debugger.into_iter().chain([server.as_fd()]));
    let Some(client) = listener.accept_debugger(&ends, crate::debug_server::notice)? else {
        return Ok(None);
    };
    let client = Socket::new(client);
    join(server, client.clone(), client.clone(), move || client.finish_writing()).map(Some)
}

/// Copies in both directions, and returns the thread that carries replies. A failure of either end
/// shows at the other as an end of input.
pub(super) fn join(
    server: UnixStream,
    mut input: impl Read + Send + 'static,
    mut output: impl Write + Send + 'static,
    end_output: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let mut to_server = Socket::new(server);
    let mut from_server = to_server.clone();
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut input, &mut to_server);
        to_server.finish_writing();
    })?;
    thread::Builder::new().spawn(move || {
        let _ = io::copy(&mut from_server, &mut output);
        end_output();
    })
}
