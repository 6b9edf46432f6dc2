//! The socket that debuggers connect to. Whoever connects can run code, so it is bound to exactly
//! the address that was asked for, a Unix socket is private from its first moment, and a loopback
//! port serves only the users that it should.

use std::fs;
use std::io;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvFlags, SocketAddrUnix, SocketFlags, SocketType, sockopt,
};

use super::{ListenAddress, ServerError, peer};
use crate::host;
use crate::protocol::Opening;

/// Beyond this many, the oldest connection that has said nothing makes room for a new one.
pub(super) const MOST_CONNECTIONS: usize = 256;

/// A bound socket. A Unix socket's file is removed when this is dropped.
#[derive(Debug)]
pub struct Listener {
    socket: OwnedFd,
    address: ListenAddress,
    /// Who may connect, if this is a loopback port.
    users: Option<Vec<u32>>,
}

impl Listener {
    /// Starts listening. [`ListenAddress::Stdio`] has no listener, and is an error.
    pub fn bind(address: &ListenAddress) -> Result<Self, ServerError> {
        let unbound = |error: io::Error| {
            let text = error.to_string();
            ServerError::Bind(address.clone(), text.split(" (os error").take(1).collect())
        };
        match address {
            ListenAddress::Stdio => Err(unbound(io::Error::other("it is not a socket"))),
            ListenAddress::Tcp { host, port } => {
                let unresolved =
                    |error: io::Error| ServerError::Resolve(address.clone(), error.to_string());
                let candidates: Vec<_> =
                    (&**host, *port).to_socket_addrs().map_err(unresolved)?.collect();
                let socket = TcpListener::bind(&candidates[..]).map_err(unbound)?;
                let bound = socket.local_addr()?;
                let address =
                    ListenAddress::Tcp { host: bound.ip().to_string(), port: bound.port() };
                let is_loopback = bound.ip().to_canonical().is_loopback();
                let users = is_loopback.then(|| vec![0, rustix::process::geteuid().as_raw()]);
                Ok(Self { socket: socket.into(), address, users })
            }
            ListenAddress::Unix(path) => {
                let socket = Self::bind_private(path).map_err(unbound)?.into();
                let address = ListenAddress::Unix(std::path::absolute(path)?);
                Ok(Self { socket, address, users: None })
            }
        }
    }

    /// Lets a loopback port serve `user`, a name or a number, as well as this user and root.
    pub fn allow(&mut self, user: &str) -> Result<(), ServerError> {
        let users = self.users.as_mut().ok_or(ServerError::NoUsers(self.address.clone()))?;
        let id = user.parse().ok().or_else(|| host::user_id(user));
        users.push(id.ok_or_else(|| ServerError::UnknownUser(user.to_owned()))?);
        Ok(())
    }

    /// What its user should be told, if other machines can reach it.
    pub fn warning(&self) -> Option<String> {
        let is_open = matches!(self.address, ListenAddress::Tcp { .. }) && self.users.is_none();
        let address = &self.address;
        is_open.then(|| format!("warning: whoever can reach {address} can run any code as you"))
    }

    /// Listens at a socket file of mode 0600. The file is the caller's to remove.
    pub fn bind_private(path: &Path) -> io::Result<UnixListener> {
        // A server that was killed leaves its socket behind.
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        let is_dead = || {
            UnixStream::connect(path).is_err_and(|it| it.kind() == io::ErrorKind::ConnectionRefused)
        };
        if is_socket && is_dead() {
            fs::remove_file(path)?;
        }
        let socket =
            net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        // The file takes its mode from the socket.
        rustix::fs::fchmod(&socket, rustix::fs::Mode::from_raw_mode(0o600))?;
        net::bind(&socket, &SocketAddrUnix::new(path)?)?;
        net::listen(&socket, 128)?;
        Ok(socket.into())
    }

    /// Takes over a socket that has no address to give.
    pub fn unnamed(socket: OwnedFd) -> Self {
        Self { socket, address: ListenAddress::Stdio, users: None }
    }

    /// Where it listens, with the real port if it was given zero.
    pub fn address(&self) -> &ListenAddress {
        &self.address
    }

    /// Waits for a connection. That of a user who may not have one is closed, with an error of the
    /// kind `PermissionDenied`.
    pub(super) fn accept(&self) -> io::Result<OwnedFd> {
        let stream = net::accept_with(&self.socket, SocketFlags::CLOEXEC)?;
        if !matches!(self.address, ListenAddress::Tcp { .. }) {
            return Ok(stream);
        }
        let stream = TcpStream::from(stream);
        if let Some(users) = &self.users {
            let refuse =
                |who| io::Error::new(io::ErrorKind::PermissionDenied, format!("Turned away {who}"));
            match peer::user(stream.peer_addr()?, stream.local_addr()?) {
                Some(user) if users.contains(&user) => {}
                Some(user) => return Err(refuse(format!("user {user}, who is not allowed"))),
                None => return Err(refuse("a connection whose user is not known".to_owned())),
            }
        }
        stream.set_nodelay(true)?;
        // A client whose machine has gone away sends nothing to say so.
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, std::time::Duration::from_secs(60))?;
        Ok(stream.into())
    }

    /// Waits for a connection that is allowed and has begun a packet, for passing on to a server
    /// that takes only one. Gives `None` if one of `ends` gets ready first.
    pub fn accept_debugger(
        &self,
        ends: &[BorrowedFd<'_>],
        on_notice: impl Fn(&str),
    ) -> io::Result<Option<OwnedFd>> {
        // A connection can be reset between the poll and the accept.
        rustix::io::ioctl_fionbio(self, true)?;
        let mut silent = Vec::<OwnedFd>::new();
        loop {
            let all =
                silent.iter().map(AsFd::as_fd).chain([self.as_fd()]).chain(ends.iter().copied());
            let mut waited: Vec<_> =
                all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
            retry_on_intr(|| poll(&mut waited, None))?;
            let Some(ready) = waited.iter().position(|it| !it.revents().is_empty()) else {
                continue;
            };
            if let Some(stream) = silent.get(ready) {
                match next_opening(stream) {
                    Opening::Packet => return Ok(Some(silent.remove(ready))),
                    Opening::Acknowledgement => {}
                    Opening::Foreign => drop(silent.remove(ready)),
                }
            } else if ready > silent.len() {
                return Ok(None);
            } else {
                match self.accept() {
                    Ok(stream) => silent.push(stream),
                    Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                        on_notice(&error.to_string());
                    }
                    Err(error) if is_out_of_descriptors(&error) => return Err(error),
                    Err(_) => {}
                }
                silent.drain(..silent.len().saturating_sub(MOST_CONNECTIONS));
            }
        }
    }
}

/// Checks the next byte of `stream`, and leaves it unread if it starts a packet.
fn next_opening(stream: &OwnedFd) -> Opening {
    let mut byte = [0];
    let opening = match net::recv(stream, &mut byte, RecvFlags::PEEK) {
        Ok((1, _)) => Opening::of(byte[0]),
        _ => Opening::Foreign,
    };
    if opening == Opening::Acknowledgement && rustix::io::read(stream, &mut byte).is_err() {
        return Opening::Foreign;
    }
    opening
}

pub(super) fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let ListenAddress::Unix(path) = &self.address {
            let _ = fs::remove_file(path);
        }
    }
}
