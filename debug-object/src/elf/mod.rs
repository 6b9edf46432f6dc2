//! ELF files: the one that a debugger reads, and the records that others are made of.

mod library;
mod read;
pub mod records;
mod stand_in;
mod write;

use std::fmt;
use std::sync::Arc;

pub use self::library::SharedLibrary;
use crate::Region;

/// An ELF file whose addresses are final. Cloning shares the bytes, which never move.
#[derive(Clone)]
pub struct Elf {
    pub(crate) bytes: Arc<Vec<u8>>,
    regions: Vec<Region>,
}

impl Elf {
    /// The file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The memory that the file's sections cover, in order of address.
    pub fn regions(&self) -> &[Region] {
        &self.regions
    }
}

impl fmt::Debug for Elf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Elf");
        fields.field("regions", &self.regions).field("size", &self.bytes.len()).finish()
    }
}
