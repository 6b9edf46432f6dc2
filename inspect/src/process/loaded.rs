//! The ELF files loaded in a program, and the symbols in them that lead to JIT and GPU code.
//!
//! Engines often keep those symbols local, so they are looked up in each file on disk and not in
//! the dynamic linker's tables. The files come from the memory map, which needs no cooperation
//! from the program and covers static programs and every `dlmopen` namespace.

use std::ops::Range;
use std::path::{Path, PathBuf};

use jitscope_debug_object::Address;
use jitscope_gpu::input::{PAGE_SIZE, ReadError};
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache};

use super::program::{FileMapping, Program};

/// Libraries that the executor writes itself. They have no code, and no file on disk.
const GENERATED: [&str; 2] = ["/memfd:jitscope-library", "/memfd:jitscope-tls"];
const GOT_RELOCATIONS: [elf::RelocationType; 2] = [elf::R_X86_64_GLOB_DAT, elf::R_AARCH64_GLOB_DAT];

#[derive(Clone, Debug)]
pub struct LoadedFile {
    pub path: PathBuf,
    /// Where its last segment ends.
    pub end: Address,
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
        Ok(Some(Self { path: first.path.clone(), end, symbols, slots }))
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

/// Where each loaded file has its contents. The zeros after them may hold an engine's own code.
///
/// The headers are read from memory, since a library's file may have gone.
pub(crate) fn contents(program: &dyn Program) -> Vec<Range<Address>> {
    let mappings = program.mappings().unwrap_or_default();
    let contents = |(index, first): (usize, &FileMapping)| {
        let page = &mut [0; PAGE_SIZE as usize][..];
        starts_an_elf_file(program, first).then(|| program.read(first.range.start, page))?.ok()?;
        let segments = FileHeader64::<LE>::parse(&*page).ok()?.program_headers(LE, &*page).ok()?;
        let (bias, last) = placement(segments, &mappings[index..])?;
        Some(first.range.start..bias + last.p_vaddr(LE) + last.p_filesz(LE))
    };
    mappings.iter().enumerate().filter_map(contents).collect()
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
