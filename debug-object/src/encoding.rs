//! A debug object as bytes, for sending it to the process that runs the code.
//!
//! ```text
//! object = "JSDO" version:u8  count:u32 region*  count:u8 stream*  [machine:u16]
//! region = kind:u8 start:u64 end:u64
//! stream = number:u8  size:u32 byte*  count:u32 field*
//! field  = offset:u32 target:u8          the top bit of target marks a 64-bit field
//! ```
//!
//! Numbers are little-endian. Streams appear verbatim, so the decoded object uses them in place.
//! The machine is ELF's number for it, and is left out for the first that there was.

use std::fmt::Display;

use crate::cursor::{Cursor, Source};
use crate::debug_object::{Extent, Field, MAX_SIZE};
use crate::section::{DwarfSection, PerStream, Stream};
use crate::{Address, DebugObject, Error, Machine, Region, RegionKind};

const MAGIC: &[u8] = b"JSDO";
const VERSION: u8 = 1;
const IS_64_BIT: u8 = 0x80;
const REGION_SIZE: usize = 17;
const STREAM_HEADER_SIZE: usize = 9;
const FIELD_SIZE: usize = 5;

impl DebugObject {
    /// Encodes the object. Every later release reads the result.
    pub fn to_bytes(&self) -> Vec<u8> {
        let tables = self.regions.len() * REGION_SIZE
            + self.extents.len() * STREAM_HEADER_SIZE
            + self.fields.len() * FIELD_SIZE;
        let mut output = Vec::with_capacity(MAGIC.len() + 8 + tables + self.size());
        output.extend_from_slice(MAGIC);
        output.push(VERSION);
        output.extend_from_slice(&(self.regions.len() as u32).to_le_bytes());
        for region in &self.regions {
            output.push(region.kind as u8);
            output.extend_from_slice(&region.range.start.0.to_le_bytes());
            output.extend_from_slice(&region.range.end.0.to_le_bytes());
        }
        output.push(self.extents.len() as u8);
        for extent in &self.extents {
            output.push(extent.stream.index() as u8);
            output.extend_from_slice(&extent.size.to_le_bytes());
            self.append_moved(extent, &PerStream::default(), &mut output);
            output.extend_from_slice(&(extent.fields.len() as u32).to_le_bytes());
            for field in self.fields_in(extent) {
                output.extend_from_slice(&field.offset.to_le_bytes());
                output.push(field.target as u8 | if field.is_64_bit { IS_64_BIT } else { 0 });
            }
        }
        if self.machine != Machine::FIRST {
            output.extend_from_slice(&self.machine.to_elf().to_le_bytes());
        }
        output
    }

    /// Decodes what [`to_bytes`](Self::to_bytes) wrote. Given a `Vec`, it copies nothing.
    ///
    /// # Errors
    /// If the bytes are damaged or have another format version.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let buffer = bytes.into();
        if buffer.len() > MAX_SIZE {
            return Err(Error::TooLarge);
        }
        let mut input = Cursor::new(Encoding, &buffer);
        if input.take(MAGIC.len() as u64)? != MAGIC {
            return Err(Error::InvalidEncoding("it does not start with JSDO"));
        }
        match input.byte()? {
            VERSION => {}
            other => return Err(Error::UnknownVersion(other)),
        }
        let regions = (0..input.u32()?).map(|_| input.region()).collect::<Result<_, _>>()?;
        let mut fields = Vec::new();
        let extents: Vec<_> =
            (0..input.byte()?).map(|_| input.stream(&mut fields)).collect::<Result<_, _>>()?;
        if !extents.is_sorted_by(|first, second| first.stream < second.stream) {
            return Err(Error::InvalidEncoding("its streams are out of order"));
        }
        let machine = match buffer[input.position..] {
            [] => Machine::FIRST,
            [low, high] => Machine::from_elf(u16::from_le_bytes([low, high]))
                .ok_or(Error::InvalidEncoding("it is for an unknown machine"))?,
            _ => return Err(Error::InvalidEncoding("bytes follow its end")),
        };
        Self::from_parts(machine, regions, buffer, extents, fields)
    }
}

#[derive(Clone, Copy)]
struct Encoding;

impl Source for Encoding {
    type Error = Error;

    fn error(self, _: usize, _: &dyn Display) -> Error {
        Error::InvalidEncoding("it is cut short")
    }
}

impl Cursor<'_, Encoding> {
    fn region(&mut self) -> Result<Region, Error> {
        let kind = RegionKind::ALL.get(usize::from(self.byte()?));
        let kind = *kind.ok_or(Error::InvalidEncoding("a region is of an unknown kind"))?;
        Ok(Region { kind, range: Address(self.u64()?)..Address(self.u64()?) })
    }

    fn stream(&mut self, fields: &mut Vec<Field>) -> Result<Extent, Error> {
        let stream = Stream::all().nth(self.byte()?.into());
        let stream = stream.ok_or(Error::InvalidEncoding("a stream is of an unknown kind"))?;
        let size = self.u32()?;
        let start = self.position as u32;
        self.skip(size.into())?;

        let count = self.u32()?;
        if count > 0 && !matches!(stream, Stream::Dwarf(_)) {
            return Err(Error::InvalidEncoding("a reference lies outside DWARF"));
        }
        let first = fields.len() as u32;
        let (records, _) =
            self.take(u64::from(count) * FIELD_SIZE as u64)?.as_chunks::<FIELD_SIZE>();
        fields.reserve_exact(records.len());
        for &[offset @ .., tag] in records {
            let target = DwarfSection::ALL.get(usize::from(tag & !IS_64_BIT));
            let target = *target.ok_or(Error::InvalidEncoding("a reference has no target"))?;
            let is_64_bit = tag & IS_64_BIT != 0;
            fields.push(Field { offset: u32::from_le_bytes(offset), is_64_bit, target });
        }
        Ok(Extent { stream, start, size, base: 0, fields: first..first + count })
    }
}
