//! Who is at the other end of a connection over loopback.
//!
//! TCP carries no credentials, but both ends are in this kernel, which lists each socket's owner.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// The kernel lists sockets a page at a time, and can skip one when others come and go.
const TRIES: usize = 3;

/// The user whose socket is at `peer` and connected to `local`, unless that has been closed.
pub(super) fn user(peer: SocketAddr, local: SocketAddr) -> Option<u32> {
    let ends = [peer, local].map(canonical);
    // An IPv6 socket can connect to an IPv4 address.
    let mut tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].iter().cycle().take(2 * TRIES);
    tables.find_map(|table| {
        let mut rows = BufReader::new(File::open(table).ok()?).lines().map_while(Result::ok);
        rows.find_map(|row| owner(&row, ends))
    })
}

/// From one row of the kernel's table.
pub(crate) fn owner(row: &str, ends: [SocketAddr; 2]) -> Option<u32> {
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, from, to, _, _, _, _, user, _, inode, ..] = fields[..] else { return None };
    // A socket that has been closed has no inode, and is listed as root's.
    ([address(from)?, address(to)?] == ends && inode != "0").then(|| user.parse().ok())?
}

/// Such as `0100007F:0929`. Each four bytes are printed as a number of this machine's.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |digits| u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let words = host.as_bytes().chunks(8).map(|digits| word(digits).map(u32::to_ne_bytes));
    let bytes = words.collect::<Option<Vec<_>>>()?.concat();
    let host = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(canonical(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?)))
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_peer_has_a_user_until_it_closes_its_socket() {
        for (bound, dialled) in [("127.0.0.1", "127.0.0.1"), ("127.0.0.2", "::ffff:127.0.0.2")] {
            let listener = TcpListener::bind((bound, 0)).unwrap();
            let local = listener.local_addr().unwrap();
            let client = TcpStream::connect((dialled, local.port())).unwrap();
            let (_server, peer) = listener.accept().unwrap();
            assert_eq!(user(peer, local), Some(rustix::process::geteuid().as_raw()));
            drop(client);
            assert_eq!(user(peer, local), None);
        }
    }
}
