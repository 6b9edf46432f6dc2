//! The encrypted stream: records of a big-endian `u16` length and one Noise transport message.
//!
//! Each direction counts its records and uses the count as the nonce, so a record that is changed,
//! dropped, repeated or moved fails to decrypt.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use snow::StatelessTransportState;

use crate::{Connection, Incoming, Socket};

/// What encryption adds to a message.
pub(crate) const TAG: usize = 16;

const HEADER: usize = size_of::<u16>();
const PAYLOAD_LIMIT: usize = u16::MAX as usize - TAG;

/// Admission has used nonce 0.
const FIRST_NONCE: u64 = 1;

pub(crate) fn encrypt(socket: Socket, keys: StatelessTransportState) -> Connection {
    let keys = Arc::new(keys);
    let direction =
        || Direction { keys: Arc::clone(&keys), nonce: FIRST_NONCE, record: Vec::new() };
    let incoming = Decrypting {
        from: BufReader::new(socket.clone()),
        direction: direction(),
        plain: io::Cursor::default(),
    };
    Connection::new(incoming, Encrypting { to: socket, direction: direction() })
}

struct Direction {
    keys: Arc<StatelessTransportState>,
    nonce: u64,
    record: Vec<u8>,
}

struct Encrypting {
    to: Socket,
    direction: Direction,
}

impl Write for Encrypting {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Direction { keys, nonce, record } = &mut self.direction;
        let payload = &bytes[..bytes.len().min(PAYLOAD_LIMIT)];
        let length = payload.len() + TAG;
        record.resize(HEADER + length, 0);
        record[..HEADER].copy_from_slice(&(length as u16).to_be_bytes());
        keys.write_message(*nonce, payload, &mut record[HEADER..]).map_err(io::Error::other)?;
        *nonce += 1;
        self.to.write_all(record)?;
        Ok(payload.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Decrypting {
    from: BufReader<Socket>,
    direction: Direction,
    plain: io::Cursor<Vec<u8>>,
}

impl Decrypting {
    fn has_plain(&self) -> bool {
        self.plain.position() < self.plain.get_ref().len() as u64
    }

    fn next_record(&mut self) -> io::Result<()> {
        let Direction { keys, nonce, record } = &mut self.direction;
        let mut header = [0; HEADER];
        self.from.read_exact(&mut header)?;
        record.resize(u16::from_be_bytes(header).into(), 0);
        self.from.read_exact(record)?;
        let mut plain = std::mem::take(&mut self.plain).into_inner();
        plain.resize(record.len(), 0);
        let length = keys.read_message(*nonce, record, &mut plain).map_err(|_| {
            io::Error::new(io::ErrorKind::InvalidData, "a record was changed on its way")
        })?;
        *nonce += 1;
        plain.truncate(length);
        self.plain = io::Cursor::new(plain);
        Ok(())
    }
}

impl Read for Decrypting {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.has_plain() && !buffer.is_empty() {
            self.next_record()?;
        }
        self.plain.read(buffer)
    }
}

impl Incoming for Decrypting {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.from.descriptor()
    }

    fn has_buffered(&self) -> bool {
        self.has_plain() || self.from.has_buffered()
    }
}
