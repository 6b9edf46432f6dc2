//! Debug sections, which may be compressed.

use std::borrow::Cow;
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use object::read::elf::CompressionHeader;
use object::{CompressedData, CompressionFormat, LittleEndian as LE, elf, pod};

use super::error::{ImageError, spend};

/// A section's bytes as they are in the file, and how to get the real ones.
#[derive(Clone, Copy, Debug)]
pub struct Stored<'a>(CompressedData<'a>);

impl<'a> Stored<'a> {
    /// Reads the compression header, if the section's flags or its `.zdebug` name say it has one.
    ///
    /// # Errors
    /// If that is cut short or names an unknown method.
    pub fn of(name: &[u8], flags: elf::SectionFlags, bytes: &'a [u8]) -> Result<Self, ImageError> {
        const SHORT: ImageError = ImageError::Truncated("the header of a compressed section");
        Ok(Self(if flags.contains(elf::SHF_COMPRESSED) {
            let (header, data) =
                pod::from_bytes::<elf::CompressionHeader64<LE>>(bytes).map_err(|()| SHORT)?;
            let format = match header.ch_type(LE) {
                elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
                elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
                other => return Err(ImageError::UnknownCompression(other.0)),
            };
            CompressedData { format, data, uncompressed_size: header.ch_size(LE) }
        } else if name.starts_with(b".zdebug") {
            let rest = bytes.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk);
            let (size, data) = rest.ok_or(SHORT)?;
            let uncompressed_size = u64::from_be_bytes(*size);
            CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size }
        } else {
            CompressedData::none(bytes)
        }))
    }

    /// How many real bytes it claims to have.
    pub fn size(self) -> u64 {
        self.0.uncompressed_size
    }

    /// Fills `into`, which has that [size](Self::size), with the real bytes.
    ///
    /// # Errors
    /// If they do not decompress to that size.
    pub fn read_into(self, into: &mut [u8]) -> Result<(), ImageError> {
        let filled = if self.0.format == CompressionFormat::Zlib {
            ZlibDecoder::new(self.0.data).read_exact(into)
        } else {
            self.read(&mut (into.len() as u64))?.as_ref().read_exact(into)
        };
        filled.or(Err(ImageError::Truncated("a compressed section")))
    }

    /// The real bytes, whose size is taken from `budget`.
    ///
    /// # Errors
    /// If they exceed it, or do not decompress.
    pub fn read(self, budget: &mut u64) -> Result<Cow<'a, [u8]>, ImageError> {
        spend(budget, self.0.uncompressed_size)?;
        self.0.decompress().map_err(ImageError::Compression)
    }
}
