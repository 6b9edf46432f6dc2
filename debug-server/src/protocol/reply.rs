//! Building a reply. Whatever comes from a program or a user goes in as hex or escaped.

use std::fmt::Display;
use std::io::Write;

use super::frame::hex_digits;

/// A packet's payload. The default is the empty reply, which means "not supported".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reply(Vec<u8>);

impl Reply {
    /// Starts with text of the server's own.
    pub(crate) fn new(text: impl Display) -> Self {
        Self::default().text(text)
    }

    pub(crate) fn ok() -> Self {
        Self::new("OK")
    }

    pub(crate) fn error() -> Self {
        Self::new("E01")
    }

    /// The part of a document that a `qXfer` read asks for, marked as the last or not.
    pub(crate) fn chunk(document: &[u8], offset: u64, length: u64) -> Self {
        let rest = document.get(offset as usize..).unwrap_or_default();
        let part = &rest[..rest.len().min(length as usize).min(super::PACKET_SIZE / 2)];
        Self::new(if part.len() < rest.len() { 'm' } else { 'l' }).binary(part)
    }

    /// Appends text of the server's own, which has none of `#$*}`.
    pub(crate) fn text(mut self, text: impl Display) -> Self {
        // Writing to a vector cannot fail.
        let _ = write!(self.0, "{text}");
        self
    }

    pub(crate) fn hex(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let (bytes, start) = (bytes.as_ref(), self.0.len());
        self.0.resize(start + 2 * bytes.len(), 0);
        for (digits, &byte) in self.0[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
            *digits = hex_digits(byte);
        }
        self
    }

    /// Appends `name:hex;`.
    pub(crate) fn hex_field(self, name: impl Display, value: impl AsRef<[u8]>) -> Self {
        self.text(name).text(':').hex(value).text(';')
    }

    /// Appends bytes, escaping the four that mean something in a frame.
    pub(crate) fn binary(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.reserve(bytes.as_ref().len());
        for &byte in bytes.as_ref() {
            match byte {
                b'#' | b'$' | b'*' | b'}' => self.0.extend([b'}', byte ^ 0x20]),
                _ => self.0.push(byte),
            }
        }
        self
    }

    /// Bytes as a whole reply, for lldb, which would take some for `OK` or an error. It gets fewer
    /// of those than it asked for, and asks again for the rest.
    pub(crate) fn unmistakable(self, bytes: &[u8]) -> Self {
        match bytes {
            [b'O', b'K'] | [b'E', _, _] | [b'E', _, _, b';', ..] => self.binary(&bytes[..1]),
            _ => self.binary(bytes),
        }
    }

    /// Writes each run of a byte as the byte, `*`, and 29 plus the number of repeats.
    pub(crate) fn compressed(&self) -> Self {
        let mut short = Vec::with_capacity(self.0.len());
        for piece in self.0.chunk_by(u8::eq).flat_map(|run| run.chunks(98)) {
            // Six or seven repeats would be written as `#` or `$`.
            let repeats = if matches!(piece.len(), 7 | 8) { 5 } else { piece.len() - 1 };
            if repeats < 3 {
                short.extend_from_slice(piece);
            } else {
                short.extend([piece[0], b'*', repeats as u8 + 29]);
                short.extend_from_slice(&piece[1 + repeats..]);
            }
        }
        Self(short)
    }

    pub(crate) fn append(mut self, more: &Self) -> Self {
        self.0.extend(&more.0);
        self
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}
