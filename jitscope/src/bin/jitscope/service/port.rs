//! The listening socket, and who may come through it.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use jitscope_debug_server::Listener;
use jitscope_transport::{Endpoint, Key, Socket};
use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;

use super::error::Error;

/// The kernel cuts this down to its own limit.
const BACKLOG: i32 = 4096;

pub(super) enum Port {
    Tcp(TcpListener, Key),
    Unix(UnixListener, PathBuf),
}

impl Port {
    pub(super) fn open(endpoint: &Endpoint, key_file: Option<&Path>) -> Result<Self, Error> {
        let port = match endpoint {
            Endpoint::Tcp(address) => {
                let key = Key::load(key_file)?;
                TcpListener::bind(address).map(|socket| Self::Tcp(socket, key))
            }
            Endpoint::Unix(path) => {
                Listener::bind_private(path).map(|socket| Self::Unix(socket, path.clone()))
            }
        };
        let port = port.map_err(|error| Error::Listen(endpoint.clone(), error))?;
        rustix::net::listen(&port, BACKLOG)?;
        rustix::io::ioctl_fionbio(&port, true)?;
        Ok(port)
    }

    /// With the real port, if any was asked for.
    pub(super) fn endpoint(&self) -> io::Result<Endpoint> {
        Ok(match self {
            Self::Tcp(socket, _) => Endpoint::Tcp(socket.local_addr()?.to_string()),
            Self::Unix(_, path) => Endpoint::Unix(path.clone()),
        })
    }

    pub(super) fn key(&self) -> Option<&Key> {
        match self {
            Self::Tcp(_, key) => Some(key),
            Self::Unix(..) => None,
        }
    }

    /// A connection, and what to call its far end in the log.
    pub(super) fn accept(&self) -> io::Result<(Socket, String)> {
        match self {
            Self::Tcp(socket, _) => {
                let (stream, address) = socket.accept()?;
                Ok((Socket::tcp(stream)?, address.to_string()))
            }
            Self::Unix(socket, _) => {
                let (stream, _) = socket.accept()?;
                let peer = socket_peercred(&stream)?;
                // The file's mode keeps others out, unless somebody has loosened it.
                if peer.uid != geteuid() && !peer.uid.is_root() {
                    let why = format!("user {} does not own the socket", peer.uid.as_raw());
                    return Err(io::Error::new(ErrorKind::PermissionDenied, why));
                }
                Ok((Socket::new(stream), format!("process {}", peer.pid)))
            }
        }
    }

    /// Not a `Drop`, since every session's process drops its copy.
    pub(super) fn remove(self) -> io::Result<()> {
        match self {
            Self::Unix(_, path) if path.exists() => fs::remove_file(path),
            _ => Ok(()),
        }
    }
}

impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(socket, _) => socket.as_fd(),
            Self::Unix(socket, _) => socket.as_fd(),
        }
    }
}
