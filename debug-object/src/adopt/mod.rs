//! Making a debug object of an ELF image that another engine wrote.
//!
//! The image's DWARF is decompressed and relocated, and then [scanned](scan) for the fields that
//! merging must correct. Relocations could name those fields, but many images have none, and none
//! can be trusted to have one for every field.

mod scan;
mod sections;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{FileHeader, Sym};

pub(crate) use self::scan::find_references;
use self::sections::Contents;
use crate::image::Image;
use crate::linked::Builder;
use crate::region::{find_region, sort_regions};
use crate::{Address, DebugObject, Error, Machine, Region, RegionKind};

/// The most that is read from one image, once decompressed.
const LIMIT: u64 = 1 << 29;

impl DebugObject {
    /// Takes the symbols, DWARF and unwind rules of an ELF image whose section headers hold the
    /// addresses at which it runs. It may be linked, or relocatable with its relocations left.
    ///
    /// Indexes such as `.debug_names` are left out, since a debugger trusts them to cover a file.
    ///
    /// # Errors
    /// If merging it could change what a debugger shows of it or of its neighbours: it is damaged,
    /// its sections overlap, it has over 512 MiB of DWARF, or that uses an unknown extension or
    /// refers to another file. A debugger may still accept such an image on its own.
    pub fn adopt(bytes: &[u8]) -> Result<Self, Error> {
        Self::adopt_if_it_has(bytes, |kind| kind == RegionKind::Code)?.ok_or_else(Error::no_code)
    }

    /// As [`adopt`](Self::adopt), or `None` if no section that `is_needed` has an address.
    pub(crate) fn adopt_if_it_has(
        bytes: &[u8],
        is_needed: impl Fn(RegionKind) -> bool,
    ) -> Result<Option<Self>, Error> {
        let image = Image::parse_as_given(bytes)?;
        let machine = Machine::from_elf(image.header.e_machine(LE).0).ok_or_else(|| {
            let number = image.header.e_machine(LE).0;
            Error::InvalidElf(format!("it is for an unknown processor (e_machine {number})"))
        })?;
        let mut budget = LIMIT;
        let mut contents = Contents::read(&image, &mut budget)?;
        sort_regions(&mut contents.regions)?;
        let needed = contents.regions.iter().filter(|region| is_needed(region.kind));
        // The last code, or failing that the last data.
        let last = needed.max_by_key(|region| region.kind == RegionKind::Code);
        let Some(code_end) = last.map(|region| region.range.end) else { return Ok(None) };
        if image.is_unlinked() {
            contents.relocate(&image, code_end, &mut budget)?;
        }
        let Contents { regions, mut dwarf, eh_frames, .. } = contents;
        find_references(&mut dwarf)?;

        let mut builder = Builder::new();
        builder.machine(machine);
        add_symbols(&image, &regions, &mut builder, budget)?;
        for Region { kind, range } in regions {
            builder.region(kind, range);
        }
        for (address, bytes) in eh_frames {
            builder.eh_frame(address, &bytes);
        }
        dwarf.add_to(&mut builder);
        builder.finish().map(Some)
    }
}

/// Adds the symbols that name a place in `regions`.
fn add_symbols(
    image: &Image<'_>,
    regions: &[Region],
    builder: &mut Builder,
    mut budget: u64,
) -> Result<(), Error> {
    for (index, symbol) in image.symbols.enumerate() {
        let kind = symbol.st_type();
        let is_placed = match image.home(index, symbol) {
            Some((_, section)) => image.section_address(section) != 0,
            None => symbol.is_absolute(LE) && symbol.st_value(LE) != 0,
        };
        if !is_placed || [elf::STT_SECTION, elf::STT_FILE, elf::STT_TLS].contains(&kind) {
            continue;
        }
        let address = Address(image.symbol_address(index, symbol));
        // Markers and constants can be anywhere. A stray function is kept, and so refused: a
        // breakpoint on it would be lost.
        let is_function = kind == elf::STT_FUNC && symbol.st_size(LE) > 0;
        if is_function || find_region(regions, address).is_some() {
            let name = image.symbols.symbol_name(LE, symbol).map_err(Error::elf)?;
            // Any number of symbols can share one long name.
            budget = budget.checked_sub(name.len() as u64).ok_or(Error::TooLarge)?;
            if !name.is_empty() {
                builder.foreign_symbol(name, address, symbol);
            }
        }
    }
    Ok(())
}
