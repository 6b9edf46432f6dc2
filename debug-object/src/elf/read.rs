//! Accepting an ELF image that someone else wrote.

use std::sync::Arc;

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, elf};

use super::Elf;
use crate::region::sort_regions;
use crate::{Address, Error, Machine, Region, RegionKind};

pub(crate) type File<'a> = ElfFile64<'a, LE>;

impl Elf {
    /// Takes a finished image, whose section headers hold the addresses at which it runs.
    ///
    /// # Errors
    /// If it is damaged or for another processor, or if no code section has an address.
    pub fn parse(bytes: impl Into<Vec<u8>>) -> Result<Self, Error> {
        let bytes = bytes.into();
        let invalid = |error: object::Error| Error::InvalidElf(error.to_string());
        let file = File::parse(&*bytes).map_err(invalid)?;
        if file.elf_header().e_machine(LE).0 != Machine::HOST.to_elf() {
            let other = file.architecture();
            return Err(Error::InvalidElf(format!("it is for another processor ({other:?})")));
        }
        let mut regions = Vec::new();
        for section in file.elf_section_table().iter() {
            section.data(LE, &*bytes).map_err(invalid)?;
            regions.extend(region(section));
        }
        if !regions.iter().any(|region| region.kind == RegionKind::Code) {
            let advice = "no code section has an address; set sh_addr to where the code runs";
            return Err(Error::InvalidElf(advice.to_owned()));
        }
        sort_regions(&mut regions)?;
        Ok(Self { bytes: Arc::new(bytes), regions })
    }
}

fn region(section: &elf::SectionHeader64<LE>) -> Option<Region> {
    let (flags, start, size) = (section.sh_flags(LE), section.sh_addr(LE), section.sh_size(LE));
    // A thread-local section is a template, and shares its addresses with what follows it.
    if !flags.contains(elf::SHF_ALLOC) || flags.contains(elf::SHF_TLS) || start == 0 || size == 0 {
        return None;
    }
    let kind = if flags.contains(elf::SHF_EXECINSTR) {
        RegionKind::Code
    } else if flags.contains(elf::SHF_WRITE) {
        RegionKind::Data
    } else {
        RegionKind::ReadOnly
    };
    Some(Region { kind, range: Address(start)..Address(start.wrapping_add(size)) })
}
