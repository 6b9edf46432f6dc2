//! The ELF files loaded in a program, and the symbols in them that lead to JIT and GPU code.
//!
//! Engines often keep those symbols local, so they are looked up in each file on disk, or in its
//! separate debug file, and not in the dynamic linker's tables. The files come from the memory map,
//! which needs no cooperation from the program and covers static programs and every `dlmopen`
//! namespace.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jitscope_debug_object::Address;
use jitscope_gpu::input::{PAGE_SIZE, ReadError};
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache, ReadRef, pod};

use super::debug_file::{self, DebugLink, Sections};
use super::program::{FileMapping, Program};

/// Libraries that the executor writes itself. They have no code, and no file on disk.
const GENERATED: [&str; 2] = ["/memfd:jitscope-library", "/memfd:jitscope-tls"];
pub(crate) const GOT_RELOCATIONS: [elf::RelocationType; 2] =
    [elf::R_X86_64_GLOB_DAT, elf::R_AARCH64_GLOB_DAT];

#[derive(Clone, Debug)]
pub struct LoadedFile {
    pub path: PathBuf,
    pub start: Address,
    /// Where its last segment ends.
    pub end: Address,
    build: Option<Vec<u8>>,
    symbols: Vec<(&'static str, Address)>,
    /// The GOT slots through which its code reaches those of `symbols` that another file can preempt.
    slots: Vec<(&'static str, Address)>,
}

impl LoadedFile {
    /// Reads the file whose start is `mappings[index]`, keeping the `wanted` symbols. Gives
    /// `None` for a mapping that is not the start of a loaded program or library.
    pub fn read(
        program: &dyn Program,
        mappings: &[FileMapping],
        index: usize,
        wanted: &[&'static str],
    ) -> Result<Option<Self>, ReadError> {
        let first = &mappings[index];
        if !starts_an_elf_file(program, first)
            || GENERATED.iter().any(|it| first.original_path() == *it)
        {
            return Ok(None);
        }
        let file = program.open_mapped(first)?;
        let data = &ReadCache::new(&file);
        let Ok(header) = FileHeader64::<LE>::parse(data) else { return Ok(None) };
        let Some((bias, last)) = placement(header.program_headers(LE, data)?, &mappings[index..])
        else {
            return Ok(None);
        };

        let sections = header.sections(LE, data)?;
        let Found { mut symbols, exported } = Found::in_tables(&sections, data, wanted, bias)?;
        if let Some(link) = DebugLink::read(&sections, data) {
            let stripped = stripped_symbols(program, first, &link, wanted, bias, &symbols);
            symbols.extend(stripped);
        }

        let mut slots = Vec::new();
        let is_dynamic = |it: &&SectionHeader64<LE>| it.sh_flags(LE).contains(elf::SHF_ALLOC);
        for table in sections.iter().filter(is_dynamic).filter(|_| !exported.is_empty()) {
            for relocation in table.rela(LE, data)?.map_or(&[][..], |(rows, _)| rows) {
                let named = exported.iter().find(|it| it.1 == relocation.r_sym(LE, false));
                if let Some(&(name, _)) = named
                    && GOT_RELOCATIONS.contains(&relocation.r_type(LE, false))
                {
                    slots.push((name, bias + relocation.r_offset.get(LE)));
                }
            }
        }
        let end = bias + last.p_vaddr(LE) + last.p_memsz(LE);
        let (path, start) = (first.path.clone(), first.range.start);
        Ok(Some(Self { path, start, end, build: build_marks(program, start), symbols, slots }))
    }

    /// Whether `mapping` still shows this file, and not another that has taken its place. Its inode
    /// would not tell: a library that is deleted and built again often gets the same one.
    pub fn is_mapped_by(&self, program: &dyn Program, mapping: &FileMapping) -> bool {
        (mapping.path == self.path || mapping.original_path() == self.path)
            && build_marks(program, mapping.range.start) == self.build
    }

    /// Every loaded file, with the mapping that it starts at. Those that cannot be read go to `failed`.
    pub(crate) fn all(
        program: &dyn Program,
        wanted: &[&'static str],
        failed: &mut dyn FnMut(&Path, ReadError),
    ) -> Result<Vec<(Self, FileMapping)>, ReadError> {
        let mappings = program.mappings()?;
        let read = |(index, mapping): (usize, &FileMapping)| {
            let file = Self::read(program, &mappings, index, wanted);
            let file = file.map_err(|error| failed(mapping.original_path(), error));
            Some((file.ok()??, mapping.clone()))
        };
        Ok(mappings.iter().enumerate().filter_map(read).collect())
    }

    /// Every definition of `name`: two static libraries can each bring a local one.
    pub fn symbols(&self, name: &str) -> impl Iterator<Item = Address> {
        self.symbols.iter().filter(move |(found, _)| *found == name).map(|&(_, address)| address)
    }

    pub fn symbol(&self, name: &str) -> Option<Address> {
        self.symbols(name).next()
    }

    /// Where the loader writes the address that it has bound the variable `name` to.
    pub fn slot(&self, name: &str) -> Option<Address> {
        self.slots.iter().find(|(found, _)| *found == name).map(|&(_, address)| address)
    }
}

/// The wanted symbols of one ELF file.
struct Found {
    symbols: Vec<(&'static str, Address)>,
    /// The variables in `.dynsym`, with their numbers there.
    exported: Vec<(&'static str, u32)>,
}

impl Found {
    fn in_tables<'a, R: ReadRef<'a>>(
        sections: &Sections<'a, R>,
        data: R,
        wanted: &[&'static str],
        bias: Address,
    ) -> object::Result<Self> {
        let (mut symbols, mut exported) = (Vec::new(), Vec::new());
        for table in sections.iter() {
            if ![elf::SHT_SYMTAB, elf::SHT_DYNSYM].contains(&table.sh_type(LE)) {
                continue;
            }
            let names = sections.section(table.link(LE))?.data(LE, data)?;
            for (symbol, number) in table.data_as_array::<Sym64<LE>, _>(LE, data)?.iter().zip(0..) {
                let name = names.get(symbol.st_name(LE) as usize..).unwrap_or_default();
                let Some(name) = wanted.iter().find(|wanted| is_named(name, wanted)) else {
                    continue;
                };
                let found = (*name, bias + symbol.st_value(LE));
                if !symbol.is_undefined(LE) && !symbols.contains(&found) {
                    symbols.push(found);
                }
                if table.sh_type(LE) == elf::SHT_DYNSYM && symbol.st_type() == elf::STT_OBJECT {
                    exported.push((*name, number));
                }
            }
        }
        Ok(Self { symbols, exported })
    }
}

/// The `wanted` symbols that a file's separate debug file adds to those `known`.
fn stripped_symbols(
    program: &dyn Program,
    first: &FileMapping,
    link: &DebugLink<'_>,
    wanted: &[&'static str],
    bias: Address,
    known: &[(&'static str, Address)],
) -> Vec<(&'static str, Address)> {
    let added_by = |file: File| {
        let data = &ReadCache::new(&file);
        let sections = debug_file::sections(data)?;
        let mut added = Found::in_tables(&sections, data, wanted, bias).ok()?.symbols;
        added.retain(|symbol| !known.contains(symbol));
        // A checksum takes the whole file, so one that adds nothing is not checked that way.
        let is_right = link.has_build_id_of(&sections, data);
        is_right
            .unwrap_or_else(|| !added.is_empty() && link.has_checksum_of(&file))
            .then_some(added)
    };
    link.candidates(program, first.original_path()).find_map(added_by).unwrap_or_default()
}

/// What tells one build of a file from another: its headers, and the notes that hold its build ID.
fn build_marks(program: &dyn Program, start: Address) -> Option<Vec<u8>> {
    let page = &mut [0; PAGE_SIZE as usize][..];
    program.read(start, page).ok()?;
    let header = FileHeader64::<LE>::parse(&*page).ok()?;
    let segments = header.program_headers(LE, &*page).ok()?;
    let mut marks = [pod::bytes_of(header), pod::bytes_of_slice(segments)].concat();
    let notes = segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_NOTE);
    marks.extend(notes.filter_map(|segment| segment.data(LE, &*page).ok()).flatten());
    Some(marks)
}

/// Where a loaded file lies.
pub(crate) struct Extent {
    pub(crate) contents: Range<Address>,
    /// The variables that start as zeros, which follow.
    pub(crate) zeroed: Range<Address>,
}

/// Of the file that is loaded at `mappings[0]`, if one is.
///
/// The headers are read from memory, since a library's file may have gone.
pub(crate) fn extent(program: &dyn Program, mappings: &[FileMapping]) -> Option<Extent> {
    let (first, page) = (mappings.first()?, &mut [0; PAGE_SIZE as usize][..]);
    starts_an_elf_file(program, first).then(|| program.read(first.range.start, page))?.ok()?;
    let segments = FileHeader64::<LE>::parse(&*page).ok()?.program_headers(LE, &*page).ok()?;
    let (bias, last) = placement(segments, mappings)?;
    let [stored, end] =
        [last.p_filesz(LE), last.p_memsz(LE)].map(|it| bias + last.p_vaddr(LE) + it);
    Some(Extent { contents: first.range.start..stored, zeroed: stored..end })
}

/// Where each loaded file has its contents. The zeros after them may hold an engine's own code.
pub(crate) fn contents(program: &dyn Program) -> Vec<Range<Address>> {
    let mappings = program.mappings().unwrap_or_default();
    (0..mappings.len()).filter_map(|at| Some(extent(program, &mappings[at..])?.contents)).collect()
}

fn is_named(name: &[u8], wanted: &str) -> bool {
    name.get(wanted.len()) == Some(&0) && name.starts_with(wanted.as_bytes())
}

fn starts_an_elf_file(program: &dyn Program, mapping: &FileMapping) -> bool {
    // Reading a device's memory can have effects.
    let device = mapping.path.starts_with("/dev") && !mapping.path.starts_with("/dev/shm");
    let mut magic = [0; 4];
    mapping.offset == 0
        && !device
        && program.read(mapping.range.start, &mut magic).is_ok()
        && magic == elf::ELFMAG
}

/// What was added to the file's addresses and its last segment, if it was loaded at `mappings[0]`.
///
/// Programs also map ELF files just to read them. That is one mapping, while a loader makes one
/// for each segment, so the last segment tells the two apart.
fn placement(
    segments: &[ProgramHeader64<LE>],
    mappings: &[FileMapping],
) -> Option<(Address, ProgramHeader64<LE>)> {
    let (start, later) = mappings.split_first()?;
    let mut loads = segments
        .iter()
        .filter(|segment| segment.p_type(LE) == elf::PT_LOAD && segment.p_filesz(LE) > 0);
    let first_page = loads.next()?.p_vaddr(LE) / PAGE_SIZE * PAGE_SIZE;
    let bias = start.range.start - first_page;
    let last = loads.next_back()?;
    let address = bias + last.p_vaddr(LE);
    let mapping = later.iter().find(|mapping| address < mapping.range.end)?;
    (mapping.path == start.path && mapping.offset_of(address) == Some(last.p_offset(LE)))
        .then_some((bias, *last))
}
