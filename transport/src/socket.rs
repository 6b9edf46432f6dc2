//! Stream sockets of either family, and where a listener is.

use std::fmt;
use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt::{self, Timeout};
use rustix::net::{RecvFlags, SendFlags, Shutdown};

use crate::Connection;

/// A connected socket. Clones share one descriptor, and writing never raises `SIGPIPE`.
#[derive(Clone, Debug)]
pub struct Socket(Arc<OwnedFd>);

impl Socket {
    /// Wraps a connected stream socket.
    pub fn new(descriptor: impl Into<OwnedFd>) -> Self {
        Self(Arc::new(descriptor.into()))
    }

    /// Sets `stream` up for small messages, and to fail within two minutes if the other machine
    /// vanishes. Its kernel answers the probes, so a process stopped in a debugger stays connected.
    pub fn tcp(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, Duration::from_secs(60))?;
        sockopt::set_tcp_keepintvl(&stream, Duration::from_secs(10))?;
        sockopt::set_tcp_keepcnt(&stream, 6)?;
        Ok(Self::new(stream))
    }

    /// Makes reads that wait longer than `limit` fail.
    pub fn set_timeout(&self, limit: Option<Duration>) -> io::Result<()> {
        Ok(sockopt::set_socket_timeout(self, Timeout::Recv, limit)?)
    }

    /// Tells the other side that nothing more will come, whoever else holds the descriptor.
    pub fn finish_writing(&self) {
        // This fails only if the connection is over already.
        let _ = rustix::net::shutdown(self, Shutdown::Write);
    }

    /// Ends both directions, and wakes threads that wait on either. What has arrived can be read.
    pub fn hang_up(&self) {
        // This fails only if the connection is over already.
        let _ = rustix::net::shutdown(self, Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::net::recv(&self.0, buffer, RecvFlags::empty())?.0)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(&self.0, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<Socket> for Connection {
    fn from(socket: Socket) -> Self {
        Self::new(BufReader::new(socket.clone()), socket)
    }
}

/// Where a listener is: `tcp://HOST:PORT` or `unix://PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// `HOST:PORT`.
    Tcp(String),
    /// A socket file.
    Unix(PathBuf),
}

impl Endpoint {
    /// Connects, trying each of a host's addresses for up to `limit`.
    pub fn connect(&self, limit: Duration) -> io::Result<Socket> {
        match self {
            Self::Unix(path) => UnixStream::connect(path).map(Socket::new),
            Self::Tcp(address) => {
                let mut failure = io::Error::other("the host has no address");
                for address in address.to_socket_addrs()? {
                    match TcpStream::connect_timeout(&address, limit) {
                        Ok(stream) => return Socket::tcp(stream),
                        Err(error) => failure = error,
                    }
                }
                Err(failure)
            }
        }
    }
}

/// Text that is not an [`Endpoint`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected tcp://HOST:PORT, with a port from 0 to 65535, or unix://PATH")]
pub struct BadEndpoint;

impl FromStr for Endpoint {
    type Err = BadEndpoint;

    /// A port with no host is on loopback.
    fn from_str(text: &str) -> Result<Self, BadEndpoint> {
        match text.split_once("://") {
            Some(("unix", path)) if !path.is_empty() => Ok(Self::Unix(path.into())),
            Some(("tcp", address)) => {
                let address = address.trim_end_matches('/');
                let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
                let port: u16 = port.parse().map_err(|_| BadEndpoint)?;
                let host = if host.is_empty() { "127.0.0.1" } else { host };
                Ok(Self::Tcp(format!("{host}:{port}")))
            }
            _ => Err(BadEndpoint),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => write!(f, "tcp://{address}"),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endpoints_parse_and_default_to_loopback() {
        for (text, meaning) in [
            ("tcp://box:7000", "tcp://box:7000"),
            ("tcp://box:7000/", "tcp://box:7000"),
            ("tcp://[::1]:0", "tcp://[::1]:0"),
            ("tcp://:7000", "tcp://127.0.0.1:7000"),
            ("tcp://7000", "tcp://127.0.0.1:7000"),
            ("unix:///run/a:b", "unix:///run/a:b"),
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), meaning);
        }
        for text in ["", "box:7000", "tcp://box", "tcp://box:65536", "unix://", "http://box:80"] {
            assert_eq!(text.parse::<Endpoint>(), Err(BadEndpoint), "{text}");
        }
    }
}
