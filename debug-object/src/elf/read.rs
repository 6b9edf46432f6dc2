//! Accepting an ELF image that someone else wrote, as it is.

use std::sync::Arc;

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object};

use super::Elf;
use crate::image::Image;
use crate::region::sort_regions;
use crate::{Error, Machine, RegionKind};

impl Elf {
    /// Takes a finished image, whose section headers hold the addresses at which it runs.
    ///
    /// # Errors
    /// If it is damaged or for another processor, or if no code section has an address.
    pub fn parse(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let bytes = bytes.into();
        let image = Image::parse_as_given(&bytes)?;
        if image.header.e_machine(LE).0 != Machine::HOST.to_elf() {
            let other = ElfFile64::<LE>::parse(&*bytes).map_err(Error::elf)?.architecture();
            return Err(Error::InvalidElf(format!("it is for another processor ({other:?})")));
        }
        let mut regions = Vec::new();
        for section in image.sections.iter() {
            section.data(LE, &*bytes).map_err(Error::elf)?;
            regions.extend(image.region(section).filter(|region| region.range.start.0 != 0));
        }
        if !regions.iter().any(|region| region.kind == RegionKind::Code) {
            return Err(Error::no_code());
        }
        sort_regions(&mut regions)?;
        Ok(Self { bytes: Arc::new(bytes), regions })
    }
}
