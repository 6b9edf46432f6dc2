//! Programs and libraries. Each part of one is read when it is first needed, and then serves every
//! process that has the file.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache};
use rustix::fs::{MemfdFlags, memfd_create};

use super::excerpt;
use super::rules::Rules;
use super::slots::{self, Slots};
use super::symbols::Symbols;
use super::unwind_table::{self, UnwindTable};
use crate::arch::Cpu;
use crate::process::{FileMapping, Program, debug_file};

pub(super) const VDSO: &str = "[vdso]";

/// Of the code at the dynamic linker's entry point, which has no unwind rules.
const START_SIZE: u64 = 128;

pub(super) struct ElfFile {
    /// Without its folder.
    pub(super) name: String,
    identity: Identity,
    file: File,
    pub(super) symbols: Arc<Symbols>,
    entry: u64,
    /// Those that are code.
    segments: Vec<ProgramHeader64<LE>>,
    table: OnceCell<UnwindTable>,
    slots: OnceCell<Slots>,
}

/// A file's device, inode and time of change. A program that is built again often gets the same inode.
type Identity = (u64, u64, i64, i64);

fn identity(file: &File) -> io::Result<Identity> {
    let metadata = file.metadata()?;
    Ok((metadata.dev(), metadata.ino(), metadata.mtime(), metadata.mtime_nsec()))
}

impl ElfFile {
    /// `None` if it is another kind of file.
    fn open(program: &dyn Program, file: File, path: &Path) -> Option<Self> {
        let data = &ReadCache::new(&file);
        let header = FileHeader64::<LE>::parse(data).ok()?;
        let mut segments = header.program_headers(LE, data).ok()?.to_vec();
        segments.retain(|it| it.p_type(LE) == elf::PT_LOAD && it.p_flags(LE).contains(elf::PF_X));
        let debug_file = debug_file::find(program, &file, path);
        let supplement = debug_file::find_supplement(program, debug_file.as_ref().unwrap_or(&file));
        let with_symbols = debug_file.into_iter().chain(file.try_clone()).collect();
        Some(Self {
            name: path.file_name()?.to_string_lossy().into_owned(),
            identity: identity(&file).ok()?,
            symbols: Symbols::new(with_symbols, supplement).into(),
            file: file.try_clone().ok()?,
            entry: header.e_entry(LE),
            segments,
            table: OnceCell::new(),
            slots: OnceCell::new(),
        })
    }

    /// The file's own address for the code at `offset`.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let inside =
                offset.checked_sub(segment.p_offset(LE)).filter(|&it| it < segment.p_filesz(LE));
            Some(segment.p_vaddr(LE).wrapping_add(inside?))
        })
    }

    /// Whether this process is running it.
    pub(super) fn is_ours(&self) -> bool {
        File::open("/proc/self/exe").and_then(|it| identity(&it)).ok() == Some(self.identity)
    }

    pub(super) fn slot(&self, function: &str) -> Option<u64> {
        let slots = self.slots.get_or_init(|| slots::read(&self.file).unwrap_or_default());
        slots.get(function.as_bytes()).copied()
    }

    pub(super) fn rules(&self, cpu: &Cpu, address: u64) -> Option<Rc<Rules>> {
        let read = || excerpt::read(&self.file, &unwind_table::SECTIONS).unwrap_or_default();
        let rules = self.table.get_or_init(|| UnwindTable::new(read())).rules(cpu, address);
        let is_start = self.entry != 0 && address.wrapping_sub(self.entry) < START_SIZE;
        rules.or_else(|| is_start.then(|| Rules::outermost(cpu).into()))
    }
}

/// The files that have been opened.
#[derive(Default)]
pub struct Files {
    by_identity: RefCell<HashMap<Identity, Option<Rc<ElfFile>>>>,
    /// The latest that each path has led to.
    by_path: RefCell<HashMap<PathBuf, Option<Rc<ElfFile>>>>,
}

impl Files {
    /// `None` if it is no ELF file.
    pub(super) fn open(
        &self,
        program: &dyn Program,
        mapping: &FileMapping,
    ) -> Result<Option<Rc<ElfFile>>, ReadError> {
        let (path, mut by_path) = (mapping.original_path(), self.by_path.borrow_mut());
        let opened = match by_path.get(path) {
            Some(vdso) if path == VDSO => return Ok(vdso.clone()),
            None if path == VDSO => copy_vdso(program, mapping.range.start),
            _ => program.open_mapped(mapping),
        };
        let file = match opened {
            Ok(file) => file,
            Err(error) if program.mappings().is_ok_and(|it| !it.is_empty()) => return Err(error),
            // A process that has ended no longer shows its files.
            Err(_) => return Ok(by_path.get(path).cloned().flatten()),
        };
        let mut by_identity = self.by_identity.borrow_mut();
        let known = by_identity.entry(identity(&file)?);
        let file = known.or_insert_with(|| ElfFile::open(program, file, path).map(Rc::new));
        by_path.insert(path.into(), file.clone());
        Ok(file.clone())
    }
}

/// How long the file at `start` is, if its section headers come last.
pub(super) fn size_in_memory(memory: &dyn Memory, start: Address) -> Result<u64, ReadError> {
    let header = &mut [0; size_of::<FileHeader64<LE>>()][..];
    memory.read(start, header)?;
    let header = FileHeader64::<LE>::parse(&*header)?;
    let table = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    Ok(header.e_shoff(LE).saturating_add(table))
}

fn copy_vdso(memory: &dyn Memory, start: Address) -> Result<File, ReadError> {
    let bytes = memory.copy(start, size_in_memory(memory, start)?, &mut Budget::new(1 << 20))?;
    let mut file = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC).map_err(io::Error::from)?);
    file.write_all(&bytes)?;
    Ok(file)
}
