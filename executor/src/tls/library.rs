//! Writes the least shared library that glibc loads: one writable segment, and no sections.

use jitscope_rpc_schema::{Extent, TlsAccess, TlsImage};
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64, Sym64};
use object::{I64, LittleEndian as LE, Pod, U16, U32, U64, bytes_of, bytes_of_slice};

use crate::arch;

/// The symbol for the array that gets two words for each [`Question`].
pub(super) const ANSWERS: &[u8] = b"__jitscope_tls_answers";

const ANSWER_SIZE: u64 = 16;
const SEGMENTS: usize = 4;

/// Asks the loader how to reach `offset` bytes past the thread-local symbol `name`.
pub(super) struct Question {
    pub(super) name: Vec<u8>,
    pub(super) offset: u64,
    pub(super) access: TlsAccess,
}

/// `image` has the library's own thread-local variables, which it exports as `name`.
pub(super) fn write(name: &[u8], image: Option<&TlsImage>, questions: &[Question]) -> Vec<u8> {
    let headers_size = size_of::<FileHeader64<LE>>() + SEGMENTS * size_of::<ProgramHeader64<LE>>();
    let mut file = File(vec![0; headers_size]);
    let answers = file.append(8, &vec![[0u64; 2]; questions.len()]);

    // The hash table has one bucket, which chains the defined symbols: they come first.
    let mut symbols = Symbols { table: vec![Sym64::default()], names: vec![0] };
    symbols.add(ANSWERS, elf::STT_OBJECT, Some(answers));
    let mut tls = segment(elf::PT_NULL, 0, 0, Extent::default());
    if let Some(TlsImage { extent, bytes, .. }) = image {
        symbols.add(name, elf::STT_TLS, Some(0));
        tls = segment(elf::PT_TLS, file.append(extent.align, bytes), bytes.len() as u64, *extent);
    }
    let defined = symbols.table.len() as u32;

    let mut relocations = Vec::new();
    for (index, question) in (0..).zip(questions) {
        let symbol = symbols.add(&question.name, elf::STT_TLS, None);
        for (word, &kind) in (0..).zip(arch::tls_relocations(question.access)) {
            relocations.push(Rela64 {
                r_offset: U64::new(LE, answers + index * ANSWER_SIZE + word * 8),
                r_info: Rela64::r_info(LE, false, symbol, kind),
                r_addend: I64::new(LE, question.offset as i64),
            });
        }
    }

    let count = symbols.table.len() as u32;
    let chains = (0..count).map(|index| if index < defined { index.saturating_sub(1) } else { 0 });
    let hash: Vec<u32> = [1, count, defined - 1].into_iter().chain(chains).collect();
    let dynamic = [
        (elf::DT_HASH, file.append(4, &hash)),
        (elf::DT_SYMTAB, file.append(8, &symbols.table)),
        (elf::DT_SYMENT, size_of::<Sym64<LE>>() as u64),
        (elf::DT_STRTAB, file.append(1, &symbols.names)),
        (elf::DT_STRSZ, symbols.names.len() as u64),
        (elf::DT_RELA, file.append(8, &relocations)),
        (elf::DT_RELASZ, size_of_val(&relocations[..]) as u64),
        (elf::DT_RELAENT, size_of::<Rela64<LE>>() as u64),
        (elf::DT_NULL, 0),
    ]
    .map(|(tag, value)| Dyn64 { d_tag: I64::new(LE, tag), d_val: U64::new(LE, value) });

    let dynamic_start = file.append(8, &dynamic);
    let (dynamic_size, size) = (size_of_val(&dynamic) as u64, file.0.len() as u64);
    let segments: [_; SEGMENTS] = [
        segment(elf::PT_LOAD, 0, size, Extent { size, align: rustix::param::page_size() as u64 }),
        segment(
            elf::PT_DYNAMIC,
            dynamic_start,
            dynamic_size,
            Extent { size: dynamic_size, align: 8 },
        ),
        // Without this the loader makes every stack executable.
        segment(elf::PT_GNU_STACK, 0, 0, Extent::default()),
        tls,
    ];
    file.0[..headers_size]
        .copy_from_slice(&[bytes_of(&header()), bytes_of_slice(&segments)].concat());
    file.0
}

/// The file is mapped whole at address zero, so an offset in it is also an address.
struct File(Vec<u8>);

impl File {
    fn append<T: Pod>(&mut self, align: u64, items: &[T]) -> u64 {
        let start = self.0.len().next_multiple_of(align as usize);
        self.0.resize(start, 0);
        self.0.extend_from_slice(bytes_of_slice(items));
        start as u64
    }
}

struct Symbols {
    table: Vec<Sym64<LE>>,
    names: Vec<u8>,
}

impl Symbols {
    /// Everything is weak, so that a missing variable is an answer and not a failure.
    fn add(&mut self, name: &[u8], kind: elf::SymbolType, value: Option<u64>) -> u32 {
        // With no sections, any index that is not special means "defined here".
        let section = if value.is_some() { elf::SymbolSection(1) } else { elf::SHN_UNDEF };
        self.table.push(Sym64 {
            st_name: U32::new(LE, self.names.len() as u32),
            st_info: elf::SymbolInfo::new(elf::STB_WEAK, kind),
            st_shndx: U16::new(LE, section),
            st_value: U64::new(LE, value.unwrap_or(0)),
            ..Sym64::default()
        });
        self.names.extend(name.iter().chain(&[0]));
        self.table.len() as u32 - 1
    }
}

fn segment(kind: elf::ProgramType, start: u64, filled: u64, extent: Extent) -> ProgramHeader64<LE> {
    ProgramHeader64 {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, elf::PF_R | elf::PF_W),
        p_offset: U64::new(LE, start),
        p_vaddr: U64::new(LE, start),
        p_paddr: U64::new(LE, start),
        p_filesz: U64::new(LE, filled),
        p_memsz: U64::new(LE, extent.size),
        p_align: U64::new(LE, extent.align),
    }
}

fn header() -> FileHeader64<LE> {
    let size = size_of::<FileHeader64<LE>>();
    FileHeader64 {
        e_ident: elf::Ident {
            magic: elf::ELFMAG,
            class: elf::ELFCLASS64,
            data: elf::ELFDATA2LSB,
            version: elf::EV_CURRENT,
            os_abi: elf::ELFOSABI_NONE,
            abi_version: 0,
            padding: [0; 7],
        },
        e_type: U16::new(LE, elf::ET_DYN),
        e_machine: U16::new(LE, arch::MACHINE),
        e_version: U32::new(LE, elf::EV_CURRENT.0.into()),
        e_entry: U64::default(),
        e_phoff: U64::new(LE, size as u64),
        e_shoff: U64::default(),
        e_flags: U32::default(),
        e_ehsize: U16::new(LE, size as u16),
        e_phentsize: U16::new(LE, size_of::<ProgramHeader64<LE>>() as u16),
        e_phnum: U16::new(LE, SEGMENTS as u16),
        e_shentsize: U16::default(),
        e_shnum: U16::default(),
        e_shstrndx: U16::default(),
    }
}
