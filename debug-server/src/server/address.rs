//! Where a debugger is to connect.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use super::ServerError;

/// Where a debugger is to connect, in any of gdbserver's spellings or jitscope's own.
///
/// | Text | Meaning |
/// |---|---|
/// | `-`, `stdio` | standard input and output |
/// | `2345`, `:2345` | that port on the loopback interface; 0 picks a free one |
/// | `HOST:2345`, `[::1]:2345`, `tcp://HOST:2345`, `tcp4:HOST:2345`, `tcp6:HOST:2345` | that port of that address |
/// | `*:2345` | that port on every interface |
/// | `unix://PATH`, `unix:PATH` | a Unix socket |
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ListenAddress {
    /// Standard input and output.
    Stdio,
    /// A TCP port.
    Tcp {
        /// A name, or an address without brackets.
        host: String,
        /// Zero for any that is free.
        port: u16,
    },
    /// A Unix socket that only its owner can use.
    Unix(PathBuf),
}

impl FromStr for ListenAddress {
    type Err = ServerError;

    fn from_str(text: &str) -> Result<Self, ServerError> {
        let invalid = || ServerError::Address(text.to_owned());
        let after =
            |prefixes: &[&str]| prefixes.iter().find_map(|prefix| text.strip_prefix(prefix));
        if text == "-" || text == "stdio" {
            return Ok(Self::Stdio);
        } else if let Some(path) = after(&["unix://", "unix:"]) {
            return if path.is_empty() { Err(invalid()) } else { Ok(Self::Unix(path.into())) };
        }
        let rest = after(&["tcp://", "tcp:", "tcp4:", "tcp6:"]).unwrap_or(text);
        let (host, port) = rest.rsplit_once(':').unwrap_or(("", rest));
        let host = match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host)
        {
            "" | "localhost" if text.starts_with("tcp6:") => "::1",
            "" | "localhost" => "127.0.0.1",
            "*" => "0.0.0.0",
            host => host,
        };
        Ok(Self::Tcp { host: host.to_owned(), port: port.parse().map_err(|_| invalid())? })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdio => f.write_str("-"),
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_reads_as_documented_and_a_bare_port_is_loopback() {
        for (text, meaning) in [
            ("stdio", "-"),
            ("2345", "127.0.0.1:2345"),
            (":0", "127.0.0.1:0"),
            ("tcp://example.org:1", "example.org:1"),
            ("tcp6:::1:2", "[::1]:2"),
            ("tcp6::2", "[::1]:2"),
            ("[fe80::1]:3", "[fe80::1]:3"),
            ("*:4", "0.0.0.0:4"),
            ("unix:/run/a:b", "unix:///run/a:b"),
        ] {
            assert_eq!(text.parse::<ListenAddress>().unwrap().to_string(), meaning);
        }
        for text in ["", "host", "host:", ":65536", "unix:", "./program"] {
            assert!(text.parse::<ListenAddress>().is_err(), "{text}");
        }
    }
}
