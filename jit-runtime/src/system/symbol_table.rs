//! Looking the two symbols up as a debugger does: by name, in the file on disk.

use std::fs::File;
use std::io;
use std::path::Path;

use object::NativeEndian as NE;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::read::{self, ReadCache};

pub(super) const DESCRIPTOR: &[u8] = b"__jit_debug_descriptor";
pub(super) const RENDEZVOUS: &[u8] = b"__jit_debug_register_code";
/// This link opens the program even after it has been deleted or replaced.
pub(super) const PROGRAM: &str = "/proc/self/exe";

/// How the file at `path` defines `name`, if it does. A global definition counts before a local one.
pub(super) fn binding(path: &Path, name: &[u8]) -> io::Result<Option<elf::SymbolBind>> {
    Ok(definition(path, name)?.map(|symbol| symbol.st_bind()))
}

/// The record of that definition.
pub(super) fn definition(path: &Path, name: &[u8]) -> io::Result<Option<Sym64<NE>>> {
    find(&ReadCache::new(File::open(path)?), name).map_err(io::Error::other)
}

fn find(file: &ReadCache<File>, name: &[u8]) -> read::Result<Option<Sym64<NE>>> {
    let sections = FileHeader64::<NE>::parse(file)?.sections(NE, file)?;
    let is_table = |it: &&elf::SectionHeader64<NE>| {
        [elf::SHT_DYNSYM, elf::SHT_SYMTAB].contains(&it.sh_type(NE))
    };
    for table in sections.iter().filter(is_table) {
        // Read whole, since the cache would make a system call for each name.
        let names = sections.section(table.link(NE))?.data(NE, file)?;
        let is_it = |symbol: &&Sym64<NE>| {
            let text = names.get(symbol.st_name(NE) as usize..).unwrap_or_default();
            !symbol.is_undefined(NE)
                && text.strip_prefix(name).is_some_and(|it| it.starts_with(&[0]))
        };
        // Local symbols come first.
        if let Some(symbol) = table.data_as_array::<Sym64<NE>, _>(NE, file)?.iter().rfind(is_it) {
            return Ok(Some(*symbol));
        }
    }
    Ok(None)
}
