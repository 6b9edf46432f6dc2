//! Where a thread keeps a file's thread-local variables, under glibc.
//!
//! A file's block either lies at a fixed distance below the thread pointer, or is allocated on
//! first use and found through the thread's vector of blocks. Which one is recorded in private
//! fields of the file's `link_map`. glibc publishes their offsets for `libthread_db`, as symbols
//! that can be read without loading that library, which must match the program's own libc.

use std::fs;

use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSymbol};

use super::inferior::Inferior;
use crate::backend::error::{Error, Result};
use crate::ids::{Address, Tid};
use crate::procfs;

/// Offsets in a `link_map`.
struct Fields {
    module_id: u64,
    static_offset: u64,
}

impl Inferior {
    /// The start of a thread's block for the file that `link_map` describes. A static program has
    /// no `link_map`, and is named by zero.
    pub(crate) fn thread_storage(&mut self, tid: Tid, link_map: Address) -> Result<Address> {
        let thread_pointer = self.general(tid)?.thread_pointer();
        let mut module = 1;
        if link_map.0 != 0 && thread_pointer.0 != 0 {
            let fields = self.link_map_fields().ok_or(Error::NoThreadStorage)?;
            if let offset @ 1.. =
                self.read_pointer(link_map + fields.static_offset)?.0.cast_signed()
            {
                return Ok(thread_pointer - offset.cast_unsigned());
            }
            module = self.read_pointer(link_map + fields.module_id)?.0;
        }
        // Entries are two words long, and the one before the first holds the vector's length.
        let vector = self.read_pointer(thread_pointer + 8)?;
        if !(1..=self.read_pointer(vector - 16)?.0).contains(&module) {
            return Err(Error::NoThreadStorage);
        }
        match self.read_pointer(vector + module.wrapping_mul(16))? {
            Address(0 | u64::MAX) => Err(Error::NoThreadStorage),
            block => Ok(block),
        }
    }

    fn link_map_fields(&self) -> Option<Fields> {
        let tid = self.any_thread();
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
            .find_map(|path| published_fields(&fs::read(path).ok()?))
    }
}

fn published_fields(file: &[u8]) -> Option<Fields> {
    let elf: ElfFile64<'_> = ElfFile64::parse(file).ok()?;
    // Each symbol is three 32-bit numbers: the field's size in bits, a count, and its offset.
    let offset = |name: &str| {
        let symbol = elf.dynamic_symbols().chain(elf.symbols()).find(|it| it.name() == Ok(name))?;
        let section = elf.section_by_index(symbol.section_index()?).ok()?;
        let bytes = section.data_range(symbol.address().checked_add(8)?, 4).ok()??;
        Some(u64::from(u32::from_ne_bytes(bytes.try_into().ok()?)))
    };
    Some(Fields {
        module_id: offset("_thread_db_link_map_l_tls_modid")?,
        static_offset: offset("_thread_db_link_map_l_tls_offset")?,
    })
}
