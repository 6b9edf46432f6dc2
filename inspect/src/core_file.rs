//! A core file, from the kernel or from gdb's `gcore`.
//!
//! Its `PT_LOAD` segments hold the memory, less the pages that a mapped file can supply. Its
//! `NT_FILE` note names those files, and they must still be on this machine.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::fields::Fields;
use crate::ids::Address;
use crate::memory::{Mapping, Memory, Program, open_regular};
use crate::read_error::ReadError;

pub(crate) struct CoreFile {
    file: File,
    /// The dumped ranges, as mappings of the core file itself.
    dumped: Vec<Mapping>,
    mappings: Vec<Mapping>,
}

impl CoreFile {
    pub(crate) fn parse(file: File) -> Result<Self, ReadError> {
        let (mut dumped, mut mappings) = (Vec::new(), None);
        let data = &ReadCache::new(&file);
        let header = FileHeader64::<LE>::parse(data).ok();
        let header = header.filter(|header| header.e_type(LE) == elf::ET_CORE);
        for segment in header.ok_or(ReadError::Not("a core file"))?.program_headers(LE, data)? {
            if segment.p_type(LE) == elf::PT_LOAD && segment.p_filesz(LE) > 0 {
                let start = Address(segment.p_vaddr(LE));
                let range = start..start + segment.p_filesz(LE);
                dumped.push(Mapping { range, offset: segment.p_offset(LE), path: "".into() });
            }
            let notes =
                segment.notes(LE, data).map_err(|_| ReadError::Truncated("the core file"))?;
            for note in notes.into_iter().flatten() {
                let note = note?;
                if note.name() == elf::ELF_NOTE_CORE && note.n_type(LE) == elf::NT_FILE {
                    mappings = Some(parse_file_note(note.desc())?);
                }
            }
        }
        let mut mappings =
            mappings.ok_or(ReadError::Not("a core file that lists its mapped files"))?;
        dumped.sort_by_key(|mapping| mapping.range.start);
        mappings.sort_by_key(|mapping| mapping.range.start);
        Ok(Self { file, dumped, mappings })
    }

    /// Reads as much as lies in one place, and returns how much that was.
    fn read_some(&self, address: Address, buffer: &mut [u8]) -> Option<usize> {
        let read = |file: &File, offset, end: Address, buffer: &mut [u8]| {
            let length = (end.0 - address.0).min(buffer.len() as u64) as usize;
            file.read(Address(offset), &mut buffer[..length]).ok().map(|()| length)
        };
        if let Some((mapping, offset)) = find(&self.dumped, address) {
            return read(&self.file, offset, mapping.range.end, buffer);
        }
        let (mapping, offset) = find(&self.mappings, address)?;
        read(&open_regular(&mapping.path).ok()?, offset, mapping.range.end, buffer)
    }
}

fn find(sorted: &[Mapping], address: Address) -> Option<(&Mapping, u64)> {
    let mapping =
        sorted[..sorted.partition_point(|mapping| mapping.range.start <= address)].last()?;
    Some((mapping, mapping.offset_of(address)?))
}

/// A count and a page size, then `{start, end, page}` for each mapping, then their paths.
fn parse_file_note(note: &[u8]) -> Result<Vec<Mapping>, ReadError> {
    let mut fields = Fields::new("the core file's list of mapped files", note);
    let (count, page_size) = (fields.u64()?, fields.u64()?);
    let mut places = Vec::new();
    for _ in 0..count {
        places.push((Address(fields.u64()?)..Address(fields.u64()?), fields.u64()?));
    }
    let paths = fields.rest().split(|&byte| byte == 0);
    let mappings = places.into_iter().zip(paths).map(|((range, page), path)| Mapping {
        range,
        offset: page.wrapping_mul(page_size),
        path: OsStr::from_bytes(path).into(),
    });
    Ok(mappings.collect())
}

impl Memory for CoreFile {
    fn read(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<(), ReadError> {
        while !buffer.is_empty() {
            let length = self.read_some(address, buffer).ok_or(ReadError::Unreadable(address))?;
            address = address + length as u64;
            buffer = &mut buffer[length..];
        }
        Ok(())
    }
}

impl Program for CoreFile {
    fn mappings(&self) -> Result<Vec<Mapping>, ReadError> {
        Ok(self.mappings.clone())
    }

    fn open_mapped(&self, mapping: &Mapping) -> Result<File, ReadError> {
        let file = open_regular(&mapping.path)?;
        // Cores keep the start of each ELF file, and its build ID is there. Symbols from another
        // build would point at garbage.
        let [mut then, mut now] = [[0; 1024]; 2];
        let comparable = self.read(mapping.range.start, &mut then).is_ok()
            && file.read(Address(mapping.offset), &mut now).is_ok();
        if comparable && then != now { Err(ReadError::Replaced) } else { Ok(file) }
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        open_regular(path)
    }
}
