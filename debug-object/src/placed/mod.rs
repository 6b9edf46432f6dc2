//! Making a debug object of an object file that another linker has loaded.

mod addresses;
mod macho;
mod macho_file;
mod macho_unwind;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::FileHeader;

use self::addresses::Addresses;
use crate::image::{Image, overwrite};
use crate::{Address, DebugObject, Error};

impl DebugObject {
    /// Takes the symbols, DWARF and unwind rules of a relocatable ELF or Mach-O file.
    ///
    /// `addresses[i]` is where the section with the file's `i`-th header lies, counted from 0. A
    /// section is not loaded if that is zero or missing. Mach-O names lose their first underscore.
    ///
    /// # Errors
    /// If it is not such a file, there are more addresses than sections, none is loaded, or it
    /// could not be [adopted](Self::adopt).
    pub fn from_object_file(bytes: &[u8], addresses: &[Address]) -> Result<Self, Error> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return macho::convert(&macho_file::File::parse(bytes, addresses)?);
        }
        let image = Image::parse_as_given(bytes)?;
        if image.header.e_type(LE) != elf::ET_REL {
            return Err(Error::object_file("it is linked already; register it as an ELF image"));
        }
        let mut sections = image.sections.iter().as_slice().to_vec();
        let addresses = Addresses::new(addresses, sections.len())?;
        for (index, section) in sections.iter_mut().enumerate() {
            section.sh_addr.set(LE, addresses.of(index).unwrap_or_default().0);
        }
        let mut copy = bytes.to_vec();
        overwrite(&mut copy, image.header.e_shoff(LE), &sections);
        Self::adopt_if_it_has(&copy, |_| true)?.ok_or_else(Error::nothing_loaded)
    }
}
