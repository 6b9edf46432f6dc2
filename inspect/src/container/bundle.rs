//! Clang's offload bundles.
//!
//! A bundle is a table of `{offset, size, target}` followed by the images. A compressed bundle is
//! a short header followed by a whole bundle as one stream.

use super::{Member, Members};
use crate::budget::Budget;
use crate::decompress::{Method, decompress};
use crate::fields::Fields;
use crate::memory::slice;
use crate::read_error::ReadError;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_MAGIC: &[u8] = b"CCOB";

/// Adds the images of the bundle at the start of `bytes`, and returns the bundle's length.
pub(super) fn unpack(
    bytes: &[u8],
    budget: &mut Budget,
    members: &mut Members,
) -> Result<usize, ReadError> {
    let table = bytes.strip_prefix(MAGIC).ok_or(ReadError::Not("an offload bundle"))?;
    let mut fields = Fields::new("the offload bundle's table", table);
    let mut end = 0;
    for _ in 0..fields.u64()? {
        let (offset, size, target_length) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let target = fields.bytes(target_length)?;
        let Some(image) = slice(bytes, offset, size) else {
            members.push(Err(ReadError::Truncated("an image in the offload bundle")));
            continue;
        };
        end = end.max(offset as usize + image.len());
        if !target.starts_with(b"host-") && size > 0 {
            members.push(budget.spend(size).map(|_| Member::Elf(image.to_vec())));
        }
    }
    Ok(end.max(bytes.len() - fields.rest().len()))
}

/// The same for a compressed bundle.
pub(super) fn unpack_compressed(
    bytes: &[u8],
    budget: &mut Budget,
    members: &mut Members,
) -> Result<usize, ReadError> {
    const WHAT: &str = "the compressed offload bundle";
    let mut fields = Fields::new(WHAT, &bytes[COMPRESSED_MAGIC.len()..]);
    let (version, method) = (fields.u16()?, fields.u16()?);
    let (total_size, plain_size) = match version {
        1 => (bytes.len() as u64, fields.u32()?.into()),
        2 => (fields.u32()?.into(), fields.u32()?.into()),
        3 => (fields.u64()?, fields.u64()?),
        _ => return Err(ReadError::Unsupported { what: "bundle version", value: version.into() }),
    };
    let method = match method {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => {
            return Err(ReadError::Unsupported {
                what: "compression method",
                value: method.into(),
            });
        }
    };
    let _hash = fields.u64()?;
    let header_size = (bytes.len() - fields.rest().len()) as u64;
    let packed =
        fields.bytes(total_size.checked_sub(header_size).ok_or(ReadError::Truncated(WHAT))?)?;
    let unpacked = decompress(method, packed, plain_size, budget)
        .and_then(|plain| unpack(&plain, budget, members));
    members.extend(unpacked.err().map(Err));
    Ok(total_size as usize)
}
