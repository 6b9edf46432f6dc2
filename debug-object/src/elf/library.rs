//! The least shared library that glibc loads, for having the dynamic loader do what only it can.

use object::elf::{self, FileHeader64, ProgramHeader64, Rela64, SectionHeader64, Sym64};
use object::{I64, LittleEndian as LE, Pod, U64, bytes_of, bytes_of_slice, pod};

use super::Elf;
use super::records::{self, READ_WRITE, Segment};
use crate::Machine;

/// As many as a library can have: variables, code, the dynamic section, the stack and TLS.
const SEGMENTS: usize = 5;
const HEADERS_SIZE: usize =
    size_of::<FileHeader64<LE>>() + SEGMENTS * size_of::<ProgramHeader64<LE>>();

/// A library for this machine, being written. The file is mapped whole and writable, so an offset
/// in it is also an address.
pub struct SharedLibrary {
    page_size: u64,
    file: Vec<u8>,
    header: FileHeader64<LE>,
    symbols: Vec<Sym64<LE>>,
    names: Vec<u8>,
    relocations: Vec<Rela64<LE>>,
    dynamic: Vec<(elf::DynamicTag, u64)>,
    code: Option<Segment>,
    tls: Option<Segment>,
    /// Whether it asks that code may run on every thread's stack.
    pub executable_stack: bool,
}

impl SharedLibrary {
    /// An empty one, for a system with pages of this size.
    pub fn new(page_size: u64) -> Self {
        Self {
            page_size,
            file: vec![0; HEADERS_SIZE],
            header: records::file_header(Machine::HOST, elf::ET_DYN, SEGMENTS as u16),
            symbols: vec![Sym64::default()],
            names: vec![0],
            relocations: Vec::new(),
            dynamic: Vec::new(),
            code: None,
            tls: None,
            executable_stack: false,
        }
    }

    /// Adds variables, and returns their address.
    pub fn append<T: Pod>(&mut self, align: u64, items: &[T]) -> u64 {
        append(&mut self.file, align, items)
    }

    /// Gives it its one piece of code, and returns the address. The file's first page is mapped
    /// again for that, so the library must stay smaller than a page.
    pub fn code(&mut self, bytes: &[u8]) -> u64 {
        let start = self.append(16, bytes);
        let (offsets, flags) = (start..start + bytes.len() as u64, elf::PF_R | elf::PF_X);
        let segment = Segment::mapped(elf::PT_LOAD, flags, offsets, self.page_size);
        self.code.insert(Segment { align: self.page_size, ..segment }).memory.start
    }

    /// Gives it a thread-local block of `size` bytes that starts with `bytes`.
    pub fn thread_locals(&mut self, size: u64, align: u64, bytes: &[u8]) {
        let start = self.append(align, bytes);
        let (memory, file) = (start..start + size, start..start + bytes.len() as u64);
        self.tls = Some(Segment { kind: elf::PT_TLS, flags: READ_WRITE, memory, file, align });
    }

    /// Gives it the sections and symbols of `description`, which debuggers read and the loader
    /// does not.
    pub fn describe(&mut self, description: &Elf) {
        let start = self.append(8, description.bytes());
        let Ok((header, _)) = pod::from_bytes::<FileHeader64<LE>>(description.bytes()) else {
            return;
        };
        let FileHeader64 { e_shentsize, e_shnum, e_shstrndx, .. } = *header;
        let e_shoff = U64::new(LE, start + header.e_shoff.get(LE));
        self.header = FileHeader64 { e_shoff, e_shentsize, e_shnum, e_shstrndx, ..self.header };

        let table = &mut self.file[e_shoff.get(LE) as usize..];
        let table = pod::slice_from_bytes_mut::<SectionHeader64<LE>>(table, e_shnum.get(LE).into());
        for section in table.into_iter().flat_map(|(sections, _)| sections).skip(1) {
            section.sh_offset.set(LE, start + section.sh_offset.get(LE));
        }
    }

    /// Adds a dynamic symbol, and returns its index. Each is weak, so that a missing name is an
    /// answer and not a failure.
    pub fn symbol(&mut self, name: &[u8], kind: elf::SymbolType, value: Option<u64>) -> u32 {
        let (name, info) = (self.string(name), elf::SymbolInfo::new(elf::STB_WEAK, kind));
        self.symbols.push(records::dynamic_symbol(name, info, value, 0));
        self.symbols.len() as u32 - 1
    }

    /// Has the loader fill in the word at `at`.
    pub fn relocate(&mut self, at: u64, kind: elf::RelocationType, symbol: u32, addend: u64) {
        self.relocations.push(Rela64 {
            r_offset: U64::new(LE, at),
            r_info: Rela64::r_info(LE, false, symbol, kind),
            r_addend: I64::new(LE, addend as i64),
        });
    }

    /// Adds to its dynamic section.
    pub fn entry(&mut self, tag: elf::DynamicTag, value: u64) {
        self.dynamic.push((tag, value));
    }

    /// Adds a dynamic entry whose value is a string, such as `DT_NEEDED`.
    pub fn text_entry(&mut self, tag: elf::DynamicTag, text: &[u8]) {
        let offset = self.string(text);
        self.entry(tag, offset);
    }

    fn string(&mut self, text: &[u8]) -> u64 {
        let offset = self.names.len();
        self.names.extend(text.iter().chain(&[0]));
        offset as u64
    }

    /// The file.
    pub fn finish(self) -> Vec<u8> {
        let Self { mut file, symbols, names, relocations, mut dynamic, .. } = self;
        // The hash table has one bucket, which chains the defined symbols.
        let mut hash = vec![1, symbols.len() as u32, 0];
        for (index, symbol) in (0..).zip(&symbols) {
            let is_defined = symbol.st_shndx.get(LE) != elf::SHN_UNDEF;
            let next = if is_defined { std::mem::replace(&mut hash[2], index) } else { 0 };
            hash.push(next);
        }
        dynamic.extend([
            (elf::DT_HASH, append(&mut file, 4, &hash)),
            (elf::DT_SYMTAB, append(&mut file, 8, &symbols)),
            (elf::DT_SYMENT, size_of::<Sym64<LE>>() as u64),
            (elf::DT_STRTAB, append(&mut file, 1, &names)),
            (elf::DT_STRSZ, names.len() as u64),
            (elf::DT_RELA, append(&mut file, 8, &relocations)),
            (elf::DT_RELASZ, size_of_val(&relocations[..]) as u64),
            (elf::DT_RELAENT, size_of::<Rela64<LE>>() as u64),
            (elf::DT_NULL, 0),
        ]);
        let dynamic: Vec<_> = dynamic.into_iter().map(records::dynamic_entry).collect();
        let (dynamic, size) = (append(&mut file, 8, &dynamic), file.len() as u64);

        let whole = Segment::mapped(elf::PT_LOAD, READ_WRITE, 0..size, 0);
        let unused = || Segment::mapped(elf::PT_NULL, READ_WRITE, 0..0, 0);
        let segments: [_; SEGMENTS] = [
            Segment { align: self.page_size, ..whole },
            self.code.unwrap_or_else(unused),
            Segment::mapped(elf::PT_DYNAMIC, READ_WRITE, dynamic..size, 0),
            Segment::stack(self.executable_stack),
            self.tls.unwrap_or_else(unused),
        ];
        let segments = segments.map(|segment| segment.header());
        file[..HEADERS_SIZE]
            .copy_from_slice(&[bytes_of(&self.header), bytes_of_slice(&segments)].concat());
        file
    }
}

fn append<T: Pod>(file: &mut Vec<u8>, align: u64, items: &[T]) -> u64 {
    let start = file.len().next_multiple_of(align as usize);
    file.resize(start, 0);
    file.extend_from_slice(bytes_of_slice(items));
    start as u64
}
