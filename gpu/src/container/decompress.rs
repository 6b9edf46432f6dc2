//! Decompression that never yields more than the header promised and the budget allows.

use std::io::{BufRead, Read};

use crate::input::{Budget, ReadError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Zlib,
    Zstd,
    /// A bare block, without LZ4's frame.
    Lz4,
}

/// The most that one byte of an LZ4 block can stand for.
const LZ4_MAX_RATIO: usize = 255;

/// Takes no more of `packed` than the stream is long. An LZ4 block must be all of it.
pub(super) fn decompress(
    method: Method,
    packed: &mut impl BufRead,
    plain_size: u64,
    budget: &mut Budget,
) -> Result<Vec<u8>, ReadError> {
    let length = budget.spend(plain_size)?;
    let plain = match method {
        Method::Zlib => drain(flate2::bufread::ZlibDecoder::new(packed), plain_size)?,
        Method::Zstd => {
            drain(ruzstd::decoding::StreamingDecoder::new(packed).map_err(damaged)?, plain_size)?
        }
        Method::Lz4 => {
            let block = drain(packed, plain_size.saturating_mul(2).saturating_add(16))?;
            let room = length.min(block.len().saturating_mul(LZ4_MAX_RATIO));
            lz4_flex::block::decompress(&block, room).map_err(damaged)?
        }
    };
    if plain.len() != length {
        return Err(damaged(format!("it does not hold the {length} bytes that its header claims")));
    }
    Ok(plain)
}

/// Reads one byte more than `size` if there is one, to show up a header that understates.
fn drain(decoder: impl Read, size: u64) -> Result<Vec<u8>, ReadError> {
    let mut plain = Vec::new();
    decoder.take(size.saturating_add(1)).read_to_end(&mut plain).map_err(damaged)?;
    Ok(plain)
}

fn damaged(cause: impl ToString) -> ReadError {
    ReadError::Compression(cause.to_string())
}
