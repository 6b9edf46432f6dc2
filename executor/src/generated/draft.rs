//! The least shared library that glibc loads: one writable segment, and no sections or code.

use jitscope_rpc_schema::Extent;
use object::elf::{self, FileHeader64, ProgramHeader64, Rela64, Sym64};
use object::{I64, LittleEndian as LE, Pod, U64, bytes_of, bytes_of_slice};

use super::records::{self, READ_WRITE, segment};

const SEGMENTS: usize = 4;
const HEADERS_SIZE: usize =
    size_of::<FileHeader64<LE>>() + SEGMENTS * size_of::<ProgramHeader64<LE>>();

/// The file is mapped whole at address zero, so an offset in it is also an address.
pub(crate) struct Draft {
    file: Vec<u8>,
    symbols: Vec<Sym64<LE>>,
    names: Vec<u8>,
    relocations: Vec<Rela64<LE>>,
    dynamic: Vec<(elf::DynamicTag, u64)>,
    tls: ProgramHeader64<LE>,
    pub(crate) executable_stack: bool,
}

impl Draft {
    pub(crate) fn new() -> Self {
        Self {
            file: vec![0; HEADERS_SIZE],
            symbols: vec![Sym64::default()],
            names: vec![0],
            relocations: Vec::new(),
            dynamic: Vec::new(),
            tls: segment(elf::PT_NULL, READ_WRITE, 0..0, 0),
            executable_stack: false,
        }
    }

    pub(crate) fn append<T: Pod>(&mut self, align: u64, items: &[T]) -> u64 {
        append(&mut self.file, align, items)
    }

    /// Gives the library a thread-local block that starts with `bytes`.
    pub(crate) fn thread_locals(&mut self, extent: Extent, bytes: &[u8]) {
        let start = self.append(extent.align, bytes);
        self.tls = ProgramHeader64 {
            p_memsz: U64::new(LE, extent.size),
            p_align: U64::new(LE, extent.align),
            ..segment(elf::PT_TLS, READ_WRITE, start..start + bytes.len() as u64, 0)
        };
    }

    /// Everything is weak, so that a missing name is an answer and not a failure.
    pub(crate) fn symbol(&mut self, name: &[u8], kind: elf::SymbolType, value: Option<u64>) -> u32 {
        let (name, info) = (self.string(name), elf::SymbolInfo::new(elf::STB_WEAK, kind));
        self.symbols.push(records::symbol(name, info, value, 0));
        self.symbols.len() as u32 - 1
    }

    pub(crate) fn relocate(&mut self, at: u64, kind: elf::RelocationType, symbol: u32, add: u64) {
        self.relocations.push(Rela64 {
            r_offset: U64::new(LE, at),
            r_info: Rela64::r_info(LE, false, symbol, kind),
            r_addend: I64::new(LE, add as i64),
        });
    }

    pub(crate) fn entry(&mut self, tag: elf::DynamicTag, value: u64) {
        self.dynamic.push((tag, value));
    }

    pub(crate) fn text_entry(&mut self, tag: elf::DynamicTag, text: &[u8]) {
        let offset = self.string(text);
        self.entry(tag, offset);
    }

    fn string(&mut self, text: &[u8]) -> u64 {
        let offset = self.names.len();
        self.names.extend(text.iter().chain(&[0]));
        offset as u64
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        let Self { mut file, symbols, names, relocations, mut dynamic, tls, executable_stack } =
            self;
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
        let dynamic: Vec<_> = dynamic.into_iter().map(records::entry).collect();
        let (dynamic, size) = (append(&mut file, 8, &dynamic), file.len() as u64);
        let segments: [_; SEGMENTS] = [
            segment(elf::PT_LOAD, READ_WRITE, 0..size, 0),
            segment(elf::PT_DYNAMIC, READ_WRITE, dynamic..size, 0),
            records::stack(executable_stack),
            tls,
        ];
        let header = records::header(elf::ET_DYN, SEGMENTS);
        file[..HEADERS_SIZE]
            .copy_from_slice(&[bytes_of(&header), bytes_of_slice(&segments)].concat());
        file
    }
}

fn append<T: Pod>(file: &mut Vec<u8>, align: u64, items: &[T]) -> u64 {
    let start = file.len().next_multiple_of(align as usize);
    file.resize(start, 0);
    file.extend_from_slice(bytes_of_slice(items));
    start as u64
}
