//! Framing: a little-endian `u32` length, then that many bytes of postcard.

use std::io::Read;

use jitscope_rpc_schema::{Error, MESSAGE_LIMIT};
use postcard::ser_flavors::Size;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The most that one frame may hold.
pub const LIMIT: usize = MESSAGE_LIMIT;

const HEADER: usize = size_of::<u32>();

/// The most memory that is set aside on the word of a length alone.
const TRUSTED_LENGTH: usize = 1 << 20;

/// The whole frame for `value`.
pub fn encode(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    // Measuring is far cheaper than moving a frame that has outgrown its room.
    let length = postcard::serialize_with_flavor(value, Size::default()).map_err(malformed)?;
    if length > LIMIT {
        return Err(Error::TooLarge { length, limit: LIMIT });
    }
    let mut frame = Vec::with_capacity(HEADER + length);
    frame.extend((length as u32).to_le_bytes());
    postcard::to_extend(value, frame).map_err(malformed)
}

/// Reads one frame of at most `limit` bytes, which must hold exactly one `T`.
pub fn read<T: DeserializeOwned>(from: &mut impl Read, limit: usize) -> Result<T, Error> {
    let mut header = [0; HEADER];
    from.read_exact(&mut header)?;
    let length = u32::from_le_bytes(header) as usize;
    if length > limit {
        return Err(Error::TooLarge { length, limit });
    }
    let mut body = Vec::with_capacity(length.min(TRUSTED_LENGTH));
    if from.take(length as u64).read_to_end(&mut body)? < length {
        return Err(Error::Closed);
    }
    match postcard::take_from_bytes(&body).map_err(malformed)? {
        (value, []) => Ok(value),
        (_, rest) => Err(Error::Malformed(format!("{} bytes follow its end", rest.len()))),
    }
}

fn malformed(error: postcard::Error) -> Error {
    Error::Malformed(error.to_string())
}
