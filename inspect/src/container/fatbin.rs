//! NVIDIA's fatbins. The format is not published; this is what `fatbinary` writes.
//!
//! After a 16-byte header come entries, each a header and a payload that may be compressed.
//! `fatbinary --concat` compresses several images as one *group*, whose header holds theirs.

use super::{Member, Members};
use crate::budget::Budget;
use crate::decompress::{Method, decompress};
use crate::fields::Fields;
use crate::memory::slice;
use crate::read_error::ReadError;

pub(super) const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

const KIND_PTX: u16 = 1;
const KIND_CUBIN: u16 = 2;
const KIND_GROUP: u16 = 0x100;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const ENTRY: &str = "an entry of the fatbin";

/// The fixed part of an entry's header.
struct Entry {
    kind: u16,
    /// From the start of the entry, or for an image in a group, of the group's plain payload.
    payload_offset: u64,
    /// With padding.
    payload_size: u64,
    packed_size: u64,
    /// Where the rest of the header is, from the start of the entry.
    extra_offset: u64,
    flags: u64,
    plain_size: u64,
}

impl Entry {
    fn read(fields: &mut Fields) -> Result<Self, ReadError> {
        let (kind, _version) = (fields.u16()?, fields.u16()?);
        let (payload_offset, payload_size) = (fields.u32()?.into(), fields.u64()?);
        let (packed_size, extra_offset) = (fields.u32()?.into(), fields.u32()?.into());
        let _model_and_name = fields.bytes(16)?;
        let (flags, _reserved, plain_size) = (fields.u64()?, fields.u64()?, fields.u64()?);
        Ok(Self {
            kind,
            payload_offset,
            payload_size,
            packed_size,
            extra_offset,
            flags,
            plain_size,
        })
    }

    fn payload<'data>(&self, base: &'data [u8]) -> Result<&'data [u8], ReadError> {
        slice(base, self.payload_offset, self.payload_size).ok_or(ReadError::Truncated(ENTRY))
    }

    fn plain(&self, base: &[u8], budget: &mut Budget) -> Result<Vec<u8>, ReadError> {
        let payload = self.payload(base)?;
        let method = match self.flags & (FLAG_LZ4 | FLAG_ZSTD) {
            0 => return budget.spend(self.payload_size).map(|_| payload.to_vec()),
            FLAG_LZ4 => Method::Lz4,
            _ => Method::Zstd,
        };
        let packed = Fields::new(ENTRY, payload).bytes(self.packed_size)?;
        decompress(method, packed, self.plain_size, budget)
    }

    fn member(&self, base: &[u8], budget: &mut Budget) -> Result<Member, ReadError> {
        match self.kind {
            KIND_CUBIN => self.plain(base, budget).map(Member::Elf),
            KIND_PTX => self.plain(base, budget).map(Member::Ptx),
            kind => {
                Err(ReadError::Unsupported { what: "a fatbin entry of kind", value: kind.into() })
            }
        }
    }

    fn group(
        &self,
        base: &[u8],
        budget: &mut Budget,
        members: &mut Members,
    ) -> Result<(), ReadError> {
        let mut fields = Fields::new(ENTRY, Fields::new(ENTRY, base).bytes(self.payload_offset)?);
        fields.bytes(self.extra_offset)?;
        let (count, _size) = (fields.u32()?, fields.u32()?);
        let plain = self.plain(base, budget)?;
        for _ in 0..count {
            members.push(Self::read(&mut fields)?.member(&plain, budget));
        }
        Ok(())
    }
}

/// The length of the fatbin that starts with `header`.
pub(super) fn length(header: &[u8]) -> Result<u64, ReadError> {
    let mut fields = Fields::new("the fatbin", header);
    let (_magic, version, header_size) = (fields.u32()?, fields.u16()?, fields.u16()?);
    if (version, header_size) != (1, 16) {
        return Err(ReadError::Unsupported { what: "fatbin version", value: version.into() });
    }
    Ok(fields.u64()?.saturating_add(16))
}

/// Adds the images of the fatbin at the start of `bytes`, and returns the fatbin's length.
pub(super) fn unpack(
    bytes: &[u8],
    budget: &mut Budget,
    members: &mut Members,
) -> Result<usize, ReadError> {
    let length = length(bytes)?;
    // A file that was cut short still has its first entries.
    let whole = slice(bytes, 0, length);
    let mut rest = &whole.unwrap_or(bytes)[16..];
    while !rest.is_empty() {
        let mut fields = Fields::new(ENTRY, rest);
        let entry = Entry::read(&mut fields)?;
        let end = entry.payload(rest)?.len() + entry.payload_offset as usize;
        if end < rest.len() - fields.rest().len() {
            return Err(ReadError::Truncated(ENTRY));
        }
        if entry.kind == KIND_GROUP {
            let outcome = entry.group(rest, budget, members);
            members.extend(outcome.err().map(Err));
        } else {
            members.push(entry.member(rest, budget));
        }
        rest = &rest[end..];
    }
    whole.map(<[u8]>::len).ok_or(ReadError::Truncated("the fatbin"))
}
