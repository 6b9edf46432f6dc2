//! The layout of glibc's private records.
//!
//! glibc publishes it for `libthread_db`, as symbols that can be read without loading that library,
//! which must match the program's own libc.

use std::fs;

use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};

use crate::ids::Tid;
use crate::procfs;

#[derive(Clone, Copy)]
pub(super) struct Glibc {
    /// Where a `link_map` holds its file's index in each thread's vector of blocks.
    pub(super) module_id: u64,
    /// Where it holds the distance of the file's block from the thread pointer.
    pub(super) static_offset: u64,
    /// Of the record that a `pthread_t` points to.
    pub(super) thread_size: u64,
}

impl Glibc {
    pub(super) fn of(tid: Tid) -> Option<Self> {
        let mut names: Vec<_> = procfs::mappings(tid).ok()?.into_iter().map(|it| it.name).collect();
        names.dedup();
        // Before glibc 2.34 the symbols were in libpthread.
        names.retain(|name| {
            let file = name.file_name().unwrap_or_default().to_string_lossy();
            ["libc.", "libc-", "libpthread"].iter().any(|prefix| file.starts_with(prefix))
        });
        let files = names.iter().map(|name| procfs::path(tid, &format!("root{}", name.display())));
        files
            .chain([procfs::path(tid, "exe")])
            .find_map(|path| Self::published_in(&fs::read(path).ok()?))
    }

    fn published_in(file: &[u8]) -> Option<Self> {
        let elf: ElfFile64<'_> = ElfFile64::parse(file).ok()?;
        let number = |name: &str, index: u64| {
            let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
            let symbol = symbols.find(|it| it.name() == Ok(name))?;
            let section = elf.section_by_index(symbol.section_index()?).ok()?;
            let bytes = section.data_range(symbol.address().checked_add(4 * index)?, 4).ok()??;
            Some(u64::from(u32::from_ne_bytes(bytes.try_into().ok()?)))
        };
        // A field's symbol is three numbers: its size in bits, a count, and its offset.
        Some(Self {
            module_id: number("_thread_db_link_map_l_tls_modid", 2)?,
            static_offset: number("_thread_db_link_map_l_tls_offset", 2)?,
            thread_size: number("_thread_db_sizeof_pthread", 0)?,
        })
    }
}
