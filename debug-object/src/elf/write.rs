//! Writing any number of debug objects as one ELF file.
//!
//! The file is an executable with no contents: each stretch of memory is a `NOBITS` section at its
//! true address, and the debugger reads the bytes from the process. A debugger's time grows with
//! the number of sections, so neighbouring regions share one. It also assumes that no two sections
//! overlap, even in different files, so a section spans a gap only if nothing else lies in it.
//!
//! ```text
//! header | section headers | .strtab | .symtab | DWARF sections
//! ```

use std::borrow::{Borrow, BorrowMut};
use std::ops::Range;
use std::sync::Arc;

use object::elf::{self, SectionFlags, SectionType, SymbolSection};
use object::{LittleEndian as LE, U16, U64, pod};

use super::{Elf, records};
use crate::debug_object::{MAX_REGIONS, all_regions, common_machine, total_sizes};
use crate::region::find_region;
use crate::section::{PerStream, Stream};
use crate::symbols::{self, Symbol};
use crate::{Address, DebugObject, Error, Machine, Region, RegionKind};

pub(super) type FileHeader = elf::FileHeader64<LE>;
type SectionHeader = elf::SectionHeader64<LE>;

/// Sections 1 and 2 are the string and symbol tables, and those for memory follow.
const STRTAB: u32 = 1;
const FIRST_REGION: u32 = 3;

impl DebugObject {
    /// Writes the object as an ELF file.
    pub fn to_elf(&self) -> Elf {
        let mut sizes = PerStream::default();
        self.add_sizes_to(&mut sizes);
        let regions = coalesce(self.machine, self.regions.to_vec(), |_| false);
        let (mut bytes, layout) = Layout::write_headers(self.machine, &regions, &sizes);
        layout.copy(self, &layout.first_bases, &regions, &mut bytes);
        Elf { bytes: Arc::new(bytes), regions }
    }
}

impl Elf {
    /// A file that describes nothing.
    pub fn empty() -> Self {
        let (bytes, _) = Layout::write_headers(Machine::HOST, &[], &PerStream::default());
        Self { bytes: Arc::new(bytes), regions: Vec::new() }
    }

    /// Writes `objects` as one file, and has them keep their bytes in it from now on.
    ///
    /// `is_vacant` is asked about gaps of less than a page between regions, and says whether
    /// nothing there is described elsewhere.
    ///
    /// # Errors
    /// If the objects cannot be [merged](DebugObject::merge). They are then unchanged.
    pub fn pack(
        objects: &mut [impl BorrowMut<DebugObject>],
        is_vacant: impl FnMut(Range<Address>) -> bool,
    ) -> Result<Self, Error> {
        let machine = common_machine(objects)?;
        let regions = coalesce(machine, all_regions(objects)?, is_vacant);
        if regions.len() > MAX_REGIONS {
            return Err(Error::TooLarge);
        }
        let (mut bytes, layout) = Layout::write_headers(machine, &regions, &total_sizes(objects)?);
        let mut bases = layout.first_bases;
        for object in objects.iter_mut().map(BorrowMut::borrow_mut) {
            layout.copy(Borrow::borrow(object), &bases, &regions, &mut bytes);
            for extent in &mut object.extents {
                extent.base = bases[extent.stream];
                extent.start = layout.starts[extent.stream] + extent.base;
            }
            object.add_sizes_to(&mut bases);
        }
        let bytes = Arc::new(bytes);
        for object in objects {
            object.borrow_mut().buffer = Arc::clone(&bytes);
        }
        Ok(Self { bytes, regions })
    }
}

fn coalesce(
    machine: Machine,
    mut regions: Vec<Region>,
    mut is_vacant: impl FnMut(Range<Address>) -> bool,
) -> Vec<Region> {
    regions.dedup_by(|next, section| {
        let gap = section.range.end..next.range.start;
        let joins = section.kind == next.kind
            && gap.end.0 - gap.start.0 < machine.cpu().page_size
            && (gap.is_empty() || is_vacant(gap));
        if joins {
            section.range.end = next.range.end;
        }
        joins
    });
    regions.shrink_to_fit();
    regions
}

/// Where the streams go in the file.
struct Layout {
    starts: PerStream,
    /// Where in each stream the first object goes: names follow those of the sections.
    first_bases: PerStream,
}

impl Layout {
    /// Returns a file that is complete but for the streams' contents.
    fn write_headers(machine: Machine, regions: &[Region], sizes: &PerStream) -> (Vec<u8>, Self) {
        let dwarf = || {
            Stream::all().filter_map(|stream| match stream {
                Stream::Dwarf(section) if sizes[stream] > 0 => Some((stream, section.name())),
                _ => None,
            })
        };
        let count = FIRST_REGION as usize + regions.len() + dwarf().count();
        let strtab = size_of::<FileHeader>() + count * size_of::<SectionHeader>();
        let contents: usize = Stream::all().map(|stream| sizes[stream] as usize).sum();
        let mut file =
            Headers { bytes: Vec::with_capacity(strtab + count * 20 + contents), strtab };
        file.bytes.extend_from_slice(pod::bytes_of(&file_header(machine, count as u16)));
        file.bytes.resize(strtab + 1, 0);

        // First the names, since the size of the string table decides where the rest goes.
        file.name(1, ".strtab", 0);
        file.name(2, ".symtab", 0);
        let mut seen = [0; RegionKind::ALL.len()];
        for (index, region) in (FIRST_REGION..).zip(regions) {
            let (name, flags) = match region.kind {
                RegionKind::Code => (".text", elf::SHF_ALLOC | elf::SHF_EXECINSTR),
                RegionKind::Stubs => (".plt", elf::SHF_ALLOC | elf::SHF_EXECINSTR),
                RegionKind::ReadOnly => (".rodata", elf::SHF_ALLOC),
                RegionKind::Data => (".data", elf::SHF_ALLOC | elf::SHF_WRITE),
            };
            file.name(index, name, seen[region.kind as usize]);
            // gdb knows stubs by that very name.
            seen[region.kind as usize] += u32::from(region.kind != RegionKind::Stubs);
            let header = file.place(index, elf::SHT_NOBITS, flags, 0, region.size());
            header.sh_addr.set(LE, region.range.start.0);
        }
        let first_dwarf = FIRST_REGION + regions.len() as u32;
        for (index, (_, name)) in (first_dwarf..).zip(dwarf()) {
            file.name(index, name, 0);
        }

        let mut layout = Self { starts: PerStream::default(), first_bases: PerStream::default() };
        let (strtab, none) = (strtab as u32, SectionFlags::default());
        layout.starts[Stream::Names] = strtab;
        layout.first_bases[Stream::Names] = file.bytes.len() as u32 - strtab;
        let names_end = file.bytes.len() as u32 + sizes[Stream::Names];
        file.place(STRTAB, elf::SHT_STRTAB, none, strtab, (names_end - strtab).into());

        let (symtab, symbol_size) = (names_end.next_multiple_of(8), size_of::<Symbol>() as u32);
        let locals = symtab + symbol_size;
        let globals = locals + sizes[Stream::LocalSymbols];
        let mut end = globals + sizes[Stream::GlobalSymbols];
        layout.starts[Stream::LocalSymbols] = locals;
        layout.starts[Stream::GlobalSymbols] = globals;
        let header = file.place(2, elf::SHT_SYMTAB, none, symtab, (end - symtab).into());
        header.sh_link.set(LE, STRTAB);
        header.sh_info.set(LE, (globals - symtab) / symbol_size);
        header.sh_entsize.set(LE, symbol_size.into());
        header.sh_addralign.set(LE, 8);

        for (index, (stream, _)) in (first_dwarf..).zip(dwarf()) {
            file.place(index, elf::SHT_PROGBITS, none, end, sizes[stream].into());
            layout.starts[stream] = end;
            end += sizes[stream];
        }
        file.bytes.reserve_exact(end as usize - file.bytes.len());
        file.bytes.resize(end as usize, 0);
        (file.bytes, layout)
    }

    /// Copies the streams of `object` into `file`, at `bases`.
    fn copy(&self, object: &DebugObject, bases: &PerStream, regions: &[Region], file: &mut [u8]) {
        let distances = object.distances_to(bases);
        for extent in &object.extents {
            let start = self.starts[extent.stream] + bases[extent.stream];
            let copy = &mut file[start as usize..][..extent.size as usize];
            copy.copy_from_slice(object.bytes_in(extent));
            object.correct(extent, &distances, copy);
            if extent.stream.holds_symbols() {
                for symbol in symbols::records_mut(copy) {
                    let region = find_region(regions, Address(symbol.st_value.get(LE)));
                    let section = |index| SymbolSection::new(FIRST_REGION + index as u32);
                    symbol.st_shndx.set(LE, region.map_or(elf::SHN_ABS, section));
                }
            }
        }
    }
}

/// The start of a file: its headers, then as much of the string table as has been written.
struct Headers {
    bytes: Vec<u8>,
    strtab: usize,
}

impl Headers {
    fn section(&mut self, index: u32) -> &mut SectionHeader {
        let start = size_of::<FileHeader>() + index as usize * size_of::<SectionHeader>();
        pod::from_bytes_mut(&mut self.bytes[start..]).expect("room was made for every header").0
    }

    /// Names a section. Debuggers confuse sections of one name, so all but the first get a number.
    fn name(&mut self, index: u32, name: &str, number: u32) {
        let offset = (self.bytes.len() - self.strtab) as u32;
        self.section(index).sh_name.set(LE, offset);
        self.bytes.extend_from_slice(name.as_bytes());
        if number > 0 {
            self.bytes.push(b'.');
            let powers = (0..=number.ilog10()).rev().map(|exponent| 10_u32.pow(exponent));
            self.bytes.extend(powers.map(|power| b'0' + (number / power % 10) as u8));
        }
        self.bytes.push(0);
    }

    fn place(
        &mut self,
        index: u32,
        kind: SectionType,
        flags: SectionFlags,
        offset: u32,
        size: u64,
    ) -> &mut SectionHeader {
        let header = self.section(index);
        header.sh_type.set(LE, kind);
        header.sh_flags.set(LE, flags);
        header.sh_offset.set(LE, offset.into());
        header.sh_size.set(LE, size);
        header.sh_addralign.set(LE, 1);
        header
    }
}

fn file_header(machine: Machine, sections: u16) -> FileHeader {
    FileHeader {
        e_shoff: U64::new(LE, size_of::<FileHeader>() as u64),
        e_shentsize: U16::new(LE, size_of::<SectionHeader>() as u16),
        e_shnum: U16::new(LE, sections),
        e_shstrndx: U16::new(LE, SymbolSection::new(STRTAB)),
        ..records::file_header(machine, elf::ET_EXEC, 0)
    }
}
