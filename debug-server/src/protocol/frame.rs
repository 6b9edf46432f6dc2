//! Finding packets in a stream of bytes.

/// The longest packet that a client is told it may send.
pub(crate) const PACKET_SIZE: usize = 0x20000;
/// lldb measures binary data before escaping it, which can double its length.
const LONGEST_PACKET: usize = 2 * PACKET_SIZE + 64;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Frame {
    /// What lies between `$` and `#`.
    Packet(Vec<u8>),
    /// Ctrl-C, which comes outside any packet.
    Interrupt,
    /// The peer asks for the last packet again.
    Resend,
    BadChecksum,
    /// A packet over the limit, or the start of another protocol. Nothing that follows can be trusted.
    Unusable,
}

/// What a byte before a connection's first packet says of it. A web page can have a browser send
/// HTTP to a loopback port, with packets in the body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    /// Or an interrupt, which gdb can be set to send first.
    Acknowledgement,
    Packet,
    Foreign,
}

impl Opening {
    pub(crate) fn of(byte: u8) -> Self {
        match byte {
            b'+' | b'-' | 0x03 => Self::Acknowledgement,
            b'$' => Self::Packet,
            _ => Self::Foreign,
        }
    }
}

#[derive(Default)]
pub(crate) struct Decoder {
    bytes: Vec<u8>,
    /// Where the next frame starts.
    start: usize,
    /// How far the packet at `start` is known to have no `#`.
    searched: usize,
    has_had_packet: bool,
}

impl Decoder {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(bytes);
    }

    /// Whether more input should wait until some frames have been taken.
    pub(crate) fn is_full(&self) -> bool {
        self.bytes.len() - self.start > 2 * LONGEST_PACKET
    }

    pub(crate) fn next(&mut self) -> Option<Frame> {
        loop {
            let frame = match *self.bytes.get(self.start)? {
                b'$' => return self.packet(),
                byte if !self.has_had_packet && Opening::of(byte) == Opening::Foreign => {
                    Some(Frame::Unusable)
                }
                _ if !self.has_had_packet => None,
                0x03 => Some(Frame::Interrupt),
                b'-' => Some(Frame::Resend),
                _ => None,
            };
            self.start += 1;
            if frame.is_some() {
                return frame;
            }
        }
    }

    fn packet(&mut self) -> Option<Frame> {
        let rest = &self.bytes[self.start + 1..];
        let end = rest[self.searched..].iter().position(|&byte| byte == b'#');
        self.searched = end.map_or(rest.len(), |end| self.searched + end);
        if self.searched > LONGEST_PACKET {
            *self = Self::default();
            return Some(Frame::Unusable);
        }
        let (payload, sum) = (&rest[..self.searched], rest.get(self.searched + 1..)?.get(..2)?);
        self.start += std::mem::take(&mut self.searched) + 4;
        let intact = sum.eq_ignore_ascii_case(&hex_digits(checksum(payload)));
        self.has_had_packet |= intact;
        Some(if intact { Frame::Packet(payload.to_vec()) } else { Frame::BadChecksum })
    }
}

/// Appends a frame. It opens with `$` for a reply and `%` for a notification.
pub(crate) fn encode(opening: u8, payload: &[u8], into: &mut Vec<u8>) {
    into.push(opening);
    into.extend_from_slice(payload);
    into.push(b'#');
    into.extend(hex_digits(checksum(payload)));
}

pub(super) fn hex_digits(byte: u8) -> [u8; 2] {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]
}

fn checksum(payload: &[u8]) -> u8 {
    payload.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}
