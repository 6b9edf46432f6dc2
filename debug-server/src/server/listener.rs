//! The socket that debuggers connect to. Whoever connects can run code, so it is bound to exactly
//! the address that was asked for, and a Unix socket is private from its first moment.

use std::fs;
use std::io;
use std::net::{TcpListener, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::{ListenAddress, ServerError};

/// A bound socket. A Unix socket's file is removed when this is dropped.
#[derive(Debug)]
pub struct Listener {
    socket: OwnedFd,
    address: ListenAddress,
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
                Ok(Self { socket: socket.into(), address })
            }
            ListenAddress::Unix(path) => {
                let socket = Self::bind_private(path).map_err(unbound)?.into();
                Ok(Self { socket, address: ListenAddress::Unix(std::path::absolute(path)?) })
            }
        }
    }

    /// Listens at a socket file of mode 0600. The file is the caller's to remove.
    #[doc(hidden)]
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
    #[doc(hidden)]
    pub fn unnamed(socket: OwnedFd) -> Self {
        Self { socket, address: ListenAddress::Stdio }
    }

    /// Where it listens, with the real port if it was given zero.
    pub fn address(&self) -> &ListenAddress {
        &self.address
    }

    /// Waits for a connection.
    pub fn accept(&self) -> io::Result<OwnedFd> {
        let stream = net::accept_with(&self.socket, SocketFlags::CLOEXEC)?;
        if matches!(self.address, ListenAddress::Tcp { .. }) {
            sockopt::set_tcp_nodelay(&stream, true)?;
            // A client whose machine has gone away sends nothing to say so.
            sockopt::set_socket_keepalive(&stream, true)?;
            sockopt::set_tcp_keepidle(&stream, std::time::Duration::from_secs(60))?;
        }
        Ok(stream)
    }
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
