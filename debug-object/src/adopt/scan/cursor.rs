//! A cursor in a DWARF section, whose errors name the section and the offset.

use std::fmt;

use crate::Error;
use crate::cursor::{self, Source};
use crate::linked::DwarfSection;

/// Boxed, so that results stay small on the hot path.
pub(super) type Result<T = ()> = std::result::Result<T, Box<Error>>;

impl From<Box<Self>> for Error {
    fn from(error: Box<Self>) -> Self {
        *error
    }
}

pub(super) type Cursor<'a> = cursor::Cursor<'a, DwarfSection>;

impl Source for DwarfSection {
    type Error = Box<Error>;

    fn error(self, position: usize, cause: &dyn fmt::Display) -> Box<Error> {
        Box::new(Error::UnmergeableDwarf {
            section: self,
            offset: position as u32,
            cause: cause.to_string(),
        })
    }
}

impl Cursor<'_> {
    /// Reads a version number of `width` bytes, which must be among `known`.
    pub(super) fn version(&mut self, width: u8, known: &[u8]) -> Result<u8> {
        let (start, version) = (*self, self.fixed(width)?);
        let found = known.iter().find(|&&known| u64::from(known) == version);
        found.copied().ok_or_else(|| start.error(format_args!("version {version} is unknown")))
    }

    /// Reads the size of an address, which must be 8.
    pub(super) fn address_size(&mut self) -> Result {
        match self.byte()? {
            8 => Ok(()),
            size => Err(self.error(format_args!("addresses have {size} bytes, not 8"))),
        }
    }
}
