//! A core file, from the kernel or from gdb's `gcore`.
//!
//! Its `PT_LOAD` segments hold the memory, less the pages that a mapped file can supply. Its
//! `NT_FILE` note names those files, and they must still be on this machine.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitscope_debug_object::cursor::Cursor;
use jitscope_debug_object::{Address, Machine};
use jitscope_gpu::input::{Memory, ReadError, open_regular};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache};

use super::ids::{Pid, Tid};
use super::procfs::PF_FORKNOEXEC;
use super::program::{FileMapping, Identity, MappingError, Program, auxiliary_value};

pub(crate) struct CoreFile {
    file: File,
    machine: Machine,
    identity: Option<Identity>,
    auxiliary_vector: Vec<u8>,
    /// The one that caused the dump comes first.
    pub(crate) threads: Vec<DumpedThread>,
    pub(crate) name: String,
    /// The dumped ranges, as mappings of the core file itself.
    dumped: Vec<FileMapping>,
    /// Those of them that could be run but not written.
    code: Vec<Range<Address>>,
    mappings: Vec<FileMapping>,
}

pub(crate) struct DumpedThread {
    pub(crate) id: Tid,
    /// The general ones, as ptrace gives them.
    pub(crate) registers: Vec<u8>,
    /// The start of a `siginfo_t`.
    pub(crate) signal: Option<[u64; 3]>,
}

impl CoreFile {
    pub(crate) fn parse(file: File) -> Result<Self, ReadError> {
        let (mut dumped, mut mappings, mut identity) = (Vec::new(), None, None);
        let (mut code, mut auxiliary_vector, mut name) = (Vec::new(), Vec::new(), String::new());
        let mut threads: Vec<DumpedThread> = Vec::new();
        let data = &ReadCache::new(&file);
        let header = FileHeader64::<LE>::parse(data).ok();
        let header = header.filter(|header| header.e_type(LE) == elf::ET_CORE);
        let header = header.ok_or(ReadError::Not("a core file"))?;
        let machine = header.e_machine(LE).0;
        let machine = Machine::from_elf(machine)
            .ok_or(ReadError::Unsupported { what: "a core for machine", value: machine.into() })?;
        for segment in header.program_headers(LE, data)? {
            if segment.p_type(LE) == elf::PT_LOAD && segment.p_filesz(LE) > 0 {
                let start = Address(segment.p_vaddr(LE));
                let range = start..start + segment.p_filesz(LE);
                let flags = segment.p_flags(LE);
                if flags.contains(elf::PF_X) && !flags.contains(elf::PF_W) && !range.is_empty() {
                    code.push(range.clone());
                }
                dumped.push(FileMapping { range, offset: segment.p_offset(LE), path: "".into() });
            }
            let notes =
                segment.notes(LE, data).map_err(|_| ReadError::Truncated("the core file"))?;
            for note in notes.into_iter().flatten() {
                let note = note?;
                match (note.name(), note.n_type(LE)) {
                    (elf::ELF_NOTE_CORE, elf::NT_FILE) => {
                        mappings = Some(parse_file_note(note.desc())?);
                    }
                    (elf::ELF_NOTE_CORE, elf::NT_PRPSINFO) => {
                        (identity, name) = parse_identity(note.desc())
                            .map_or_else(|_| Default::default(), |(it, name)| (Some(it), name));
                    }
                    (elf::ELF_NOTE_CORE, elf::NT_AUXV) => auxiliary_vector = note.desc().into(),
                    (elf::ELF_NOTE_CORE, elf::NT_PRSTATUS) => threads.extend(parse_thread(note.desc())),
                    (elf::ELF_NOTE_CORE, elf::NT_SIGINFO) => {
                        if let Some(thread) = threads.last_mut() {
                            thread.signal = (&note.desc() as &dyn Memory).words(Address::NULL).ok();
                        }
                    }
                    _ => {}
                }
            }
        }
        let mut mappings =
            mappings.ok_or(ReadError::Not("a core file that lists its mapped files"))?;
        dumped.sort_by_key(|mapping| mapping.range.start);
        mappings.sort_by_key(|mapping| mapping.range.start);
        Ok(Self { file, machine, identity, auxiliary_vector, threads, name, dumped, code, mappings })
    }

    /// How many bytes are missing from its end, as when the disk was full.
    pub(crate) fn missing_bytes(&self) -> u64 {
        let end = |it: &FileMapping| it.offset.saturating_add(it.range.end.0.wrapping_sub(it.range.start.0));
        let whole = self.dumped.iter().map(end).max().unwrap_or_default();
        self.file.metadata().map_or(0, |file| whole.saturating_sub(file.len()))
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    /// Says that the executable is now at `path`.
    pub(crate) fn move_executable(&mut self, path: &Path) {
        let entry = auxiliary_value(&self.auxiliary_vector, libc::AT_ENTRY);
        let executable = entry.and_then(|entry| FileMapping::at(&self.mappings, entry));
        let old = executable.map(|mapping| mapping.path.clone());
        let moved = self.mappings.iter_mut().filter(|it| Some(&it.path) == old.as_ref());
        moved.for_each(|mapping| mapping.path = path.into());
    }

    /// Where `size` bytes of memory are in the core file, if they are there in one piece.
    pub(crate) fn offset_of(&self, address: Address, size: u64) -> Option<u64> {
        let (mapping, offset) = find(&self.dumped, address)?;
        (size <= mapping.range.end.0 - address.0).then_some(offset)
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

fn find(sorted: &[FileMapping], address: Address) -> Option<(&FileMapping, u64)> {
    let mapping = FileMapping::at(sorted, address)?;
    Some((mapping, mapping.offset_of(address)?))
}

/// From a `struct elf_prstatus`.
fn parse_thread(note: &[u8]) -> Option<DumpedThread> {
    const ID: usize = 32;
    const REGISTERS: usize = 112;
    let id = Tid(i32::from_le_bytes(*note.get(ID..)?.first_chunk()?));
    Some(DumpedThread { id, registers: note.get(REGISTERS..)?.into(), signal: None })
}

/// From a `struct elf_prpsinfo`, with the program's name.
fn parse_identity(note: &[u8]) -> Result<(Identity, String), ReadError> {
    let mut fields = Cursor::new("the core file's description of the process", note);
    let (_state, flags, user, _group) =
        (fields.u64()?, fields.u64()?, fields.u32()?, fields.u32()?);
    let [pid, parent] = [fields.u32()?, fields.u32()?].map(|pid| Pid(pid.cast_signed()));
    let forked_from = (flags & PF_FORKNOEXEC != 0).then_some(parent);
    let (_group_and_session, name) = (fields.u64()?, fields.take(16)?);
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let identity = Identity { pid, users: vec![user], started: None, forked_from };
    Ok((identity, String::from_utf8_lossy(name).into_owned()))
}

/// A count and a page size, then `{start, end, page}` for each mapping, then their paths.
fn parse_file_note(note: &[u8]) -> Result<Vec<FileMapping>, ReadError> {
    let mut fields = Cursor::new("the core file's list of mapped files", note);
    let (count, page_size) = (fields.u64()?, fields.u64()?);
    let mut places = Vec::new();
    for _ in 0..count {
        places.push((Address(fields.u64()?)..Address(fields.u64()?), fields.u64()?));
    }
    let paths = fields.rest().split(|&byte| byte == 0);
    let mappings = places.into_iter().zip(paths).map(|((range, page), path)| FileMapping {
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
    fn machine(&self) -> Machine {
        self.machine
    }

    fn identity(&self) -> io::Result<Identity> {
        Ok(self.identity.clone().ok_or(io::ErrorKind::NotFound)?)
    }

    fn mappings(&self) -> Result<Vec<FileMapping>, ReadError> {
        Ok(self.mappings.clone())
    }

    fn anonymous_code(&self) -> Vec<Range<Address>> {
        // The kernel's own are the vDSO, which is an ELF file, and a page in its half of memory.
        let is_kernels = |start: Address| {
            let mut magic = [0; 4];
            start.0 >> 63 == 1 || self.read(start, &mut magic).is_ok() && magic == elf::ELFMAG
        };
        let is_file = |start| FileMapping::at(&self.mappings, start).is_some();
        self.code.iter().filter(|it| !is_file(it.start) && !is_kernels(it.start)).cloned().collect()
    }

    fn vdso(&self) -> Option<Address> {
        auxiliary_value(&self.auxiliary_vector, libc::AT_SYSINFO_EHDR)
    }

    fn open_mapped(&self, mapping: &FileMapping) -> Result<File, ReadError> {
        // A file that was deleted may have been put back since.
        let file = match open_regular(mapping.original_path()) {
            Err(_) if mapping.is_deleted() => {
                open_regular(&mapping.path).or(Err(ReadError::other(MappingError::Deleted)))?
            }
            opened => opened?,
        };
        // Cores keep the start of each ELF file, and its build ID is there. Symbols from another
        // build would point at garbage.
        let [mut then, mut now] = [[0; 1024]; 2];
        let comparable = find(&self.dumped, mapping.range.start).is_some()
            && self.read(mapping.range.start, &mut then).is_ok()
            && file.read(Address(mapping.offset), &mut now).is_ok();
        if comparable && then != now {
            Err(ReadError::other(MappingError::Replaced))
        } else {
            Ok(file)
        }
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        Some(path.into())
    }
}
