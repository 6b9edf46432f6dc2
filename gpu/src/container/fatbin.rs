//! NVIDIA's fatbins. The format is not published; this is what `fatbinary` writes.
//!
//! After a 16-byte header come entries, each a header and a payload that may be compressed.
//! `fatbinary --concat` compresses several images as one *group*, whose header holds theirs.

use jitscope_debug_object::cursor::Cursor;

use super::decompress::Method;
use super::member::{Member, Members, check_fit};
use super::store::{self, Packed, Place, Span, Store, part};
use crate::input::{Memory, ReadError};

pub(super) const MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();

const HEADER_SIZE: u64 = 16;
const ENTRY_SIZE: u64 = 64;
const MAX_GROUP_HEADER: u64 = 1 << 20;
const KIND_PTX: u16 = 1;
const KIND_CUBIN: u16 = 2;
const KIND_LTO_IR: u16 = 8;
const KIND_GROUP: u16 = 0x100;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// The code is for just this model, or for its family.
const SUFFIXES: [(u64, &str); 2] = [(0x10_0000, "a"), (0x20_0000, "f")];
const ENTRY: ReadError = ReadError::Truncated(WHAT);
const WHAT: &str = "an entry of the fatbin";

/// The fixed part of an entry's header.
struct EntryHeader {
    kind: u16,
    /// From the start of the entry, or for an image in a group, of the group's plain payload.
    payload_offset: u64,
    /// With padding.
    payload_size: u64,
    packed_size: u64,
    /// Where the rest of the header is, from the start of the entry.
    extra_offset: u64,
    model: u32,
    flags: u64,
    plain_size: u64,
}

impl EntryHeader {
    fn read(fields: &mut Cursor) -> Result<Self, ReadError> {
        let header = fields.take(ENTRY_SIZE)?;
        let field = |offset, width| Cursor::new(WHAT, header).at(offset).fixed(width);
        Ok(Self {
            kind: field(0, 2)? as u16,
            payload_offset: field(4, 4)?,
            payload_size: field(8, 8)?,
            packed_size: field(16, 4)?,
            extra_offset: field(20, 4)?,
            model: field(28, 4)? as u32,
            flags: field(40, 8)?,
            plain_size: field(56, 8)?,
        })
    }

    /// Where the payload is, if the entry's offset counts from the start of `base`.
    fn place(&self, base: &Place) -> Result<Place, ReadError> {
        let payload = part(&base.span, self.payload_offset, self.payload_size).ok_or(ENTRY)?;
        let method = match self.flags & (FLAG_LZ4 | FLAG_ZSTD) {
            0 => return Ok(Place { packed: base.packed.clone(), span: payload }),
            _ if base.packed.is_some() => return Err(self.opaque("compressed twice over")),
            FLAG_LZ4 => Method::Lz4,
            _ => Method::Zstd,
        };
        let span = part(&payload, 0, self.packed_size).ok_or(ENTRY)?;
        let packed = Packed { span, method, plain_size: self.plain_size };
        Ok(Place { packed: Some(packed), span: 0..self.plain_size })
    }

    fn label(&self) -> Option<String> {
        let suffix = SUFFIXES.iter().find(|(flag, _)| self.flags & flag != 0);
        Some(format!("sm_{}{}", self.model, suffix.map_or("", |(_, suffix)| suffix)))
    }

    fn opaque(&self, form: impl Into<String>) -> ReadError {
        ReadError::opaque(form, self.label())
    }

    fn member(&self, base: &Place) -> Result<Member, ReadError> {
        match self.kind {
            KIND_CUBIN | KIND_PTX => Ok(Member { place: self.place(base)?, label: self.label() }),
            KIND_LTO_IR => Err(self.opaque("LTO-IR")),
            kind => Err(self.opaque(format!("a fatbin entry of kind {kind}"))),
        }
    }

    fn group(&self, store: &Store<impl Memory>, base: &Place) -> Result<Members, ReadError> {
        let header = store.head(&base.span, self.payload_offset.min(MAX_GROUP_HEADER))?;
        let mut fields = Cursor::new(WHAT, &header);
        fields.take(self.extra_offset)?;
        let (count, _size) = (fields.u32()?, fields.u32()?);
        let payload = self.place(base)?;
        let members = (0..count).map(|_| Ok(Self::read(&mut fields)?.member(&payload)));
        let members = members.collect::<Result<Members, ReadError>>()?;
        check_fit(&members, store::length(&payload.span)).map(|()| members)
    }
}

/// The length of the fatbin that starts with `header`.
pub(super) fn length(header: &[u8]) -> Result<u64, ReadError> {
    let mut fields = Cursor::new("the fatbin", header);
    let (_magic, version, header_size) = (fields.u32()?, fields.u16()?, fields.u16()?);
    if (version, u64::from(header_size)) != (1, HEADER_SIZE) {
        return Err(ReadError::opaque(format!("a fatbin of version {version}"), None));
    }
    Ok(fields.u64()?.saturating_add(HEADER_SIZE))
}

/// Adds the images of the fatbin at the start of `span`, and returns where the fatbin ends.
pub(super) fn list(
    store: &Store<impl Memory>,
    span: &Span,
    members: &mut Members,
) -> Result<u64, ReadError> {
    // A file that was cut short still has its first entries.
    let whole = part(span, 0, length(&store.head(span, HEADER_SIZE)?)?);
    let mut rest = Place::plain(span.start + HEADER_SIZE..whole.as_ref().unwrap_or(span).end);
    while !rest.span.is_empty() {
        let entry =
            EntryHeader::read(&mut Cursor::new(WHAT, &store.head(&rest.span, ENTRY_SIZE)?))?;
        let payload = part(&rest.span, entry.payload_offset, entry.payload_size);
        let payload = payload.filter(|_| entry.payload_offset >= ENTRY_SIZE).ok_or(ENTRY)?;
        if entry.kind == KIND_GROUP {
            members.extend(entry.group(store, &rest).unwrap_or_else(|error| vec![Err(error)]));
        } else {
            members.push(entry.member(&rest));
        }
        rest.span.start = payload.end;
    }
    whole.map(|whole| whole.end).ok_or(ReadError::Truncated("the fatbin"))
}
