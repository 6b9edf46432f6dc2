//! Framing: a little-endian `u32` length, then that many bytes of postcard.
//!
//! Fresh pages cost more than a socket does, so a large frame is never built in memory, and a
//! connection reads one frame after another into the same buffer.

use std::io::{self, Read, Write};

use jitscope_rpc_schema::{Error, MESSAGE_LIMIT};
use postcard::ser_flavors::{Flavor, Size};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most that one frame may hold.
pub const LIMIT: usize = MESSAGE_LIMIT;

const HEADER: usize = size_of::<u32>();

/// The most memory that is set aside on the word of a length alone.
const TRUSTED_LENGTH: usize = 1 << 20;

/// The most memory that a [`Reader`] keeps for the next frame: enough for a piece of a large buffer.
const KEPT_LENGTH: usize = 5 << 20;

/// Fewer bytes than this are cheaper to copy than to write by themselves.
const GATHERED_LENGTH: usize = 64 << 10;

/// A value that is known to fit a frame.
pub(crate) struct Frame<T> {
    value: T,
    length: usize,
}

impl<T: Serialize> Frame<T> {
    pub(crate) fn new(value: T) -> Result<Self, Error> {
        let length = postcard::serialize_with_flavor(&value, Size::default()).map_err(malformed)?;
        if length > LIMIT {
            return Err(Error::TooLarge { length, limit: LIMIT });
        }
        Ok(Self { value, length })
    }

    /// With its header.
    pub(crate) fn size(&self) -> usize {
        HEADER + self.length
    }

    pub(crate) fn write_to(&self, to: &mut dyn Write) -> io::Result<()> {
        let mut gathered = Vec::with_capacity(self.size().min(GATHERED_LENGTH));
        gathered.extend((self.length as u32).to_le_bytes());
        let mut failure = None;
        let writer = Gathering { to, gathered, failure: &mut failure };
        let written = postcard::serialize_with_flavor(&self.value, writer);
        written.map_err(|error| failure.unwrap_or_else(|| io::Error::other(error)))
    }
}

/// Collects a frame's small fields, and writes its large ones from where they lie.
struct Gathering<'w> {
    to: &'w mut dyn Write,
    gathered: Vec<u8>,
    /// postcard's errors cannot carry a cause.
    failure: &'w mut Option<io::Error>,
}

impl Gathering<'_> {
    fn write(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        *self.failure =
            [&self.gathered, bytes].iter().try_for_each(|it| self.to.write_all(it)).err();
        self.gathered.clear();
        self.failure.as_ref().map_or(Ok(()), |_| Err(postcard::Error::SerializeBufferFull))
    }
}

impl Flavor for Gathering<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.gathered.push(byte);
        Ok(())
    }

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if bytes.len() >= GATHERED_LENGTH {
            return self.write(bytes);
        }
        self.gathered.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(mut self) -> postcard::Result<()> {
        self.write(&[])
    }
}

/// The whole frame for `value`.
pub fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let frame = Frame::new(value)?;
    let mut bytes = Vec::with_capacity(frame.size());
    frame.write_to(&mut bytes)?;
    Ok(bytes)
}

/// Reads one frame of at most `limit` bytes, which must hold exactly one `T`.
pub fn read<T: DeserializeOwned>(from: &mut impl Read, limit: usize) -> Result<T, Error> {
    Reader::default().read(from, limit)
}

/// The buffer that a connection's frames are read into.
#[derive(Default)]
pub(crate) struct Reader(Vec<u8>);

impl Reader {
    /// As [`read`].
    pub(crate) fn read<T: DeserializeOwned>(
        &mut self,
        from: &mut impl Read,
        limit: usize,
    ) -> Result<T, Error> {
        let mut header = [0; HEADER];
        from.read_exact(&mut header)?;
        let length = u32::from_le_bytes(header) as usize;
        if length > limit {
            return Err(Error::TooLarge { length, limit });
        }
        let (mut body, mut filled) = (std::mem::take(&mut self.0), 0);
        while filled < length {
            let end = length.min(body.len().max(filled + TRUSTED_LENGTH));
            body.resize(body.len().max(end), 0);
            from.read_exact(&mut body[filled..end])?;
            filled = end;
        }
        let value = match postcard::take_from_bytes(&body[..length]).map_err(malformed)? {
            (value, []) => value,
            (_, rest) => {
                return Err(Error::Malformed(format!("{} bytes follow its end", rest.len())));
            }
        };
        if body.len() <= KEPT_LENGTH {
            self.0 = body;
        }
        Ok(value)
    }
}

fn malformed(error: postcard::Error) -> Error {
    Error::Malformed(error.to_string())
}
