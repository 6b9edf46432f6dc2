//! Shared libraries. The executor loads them; the linker reads only their names and symbols.

use std::path::PathBuf;

use foldhash::HashMap;
use jitscope_rpc_schema::{ByteBuf, SharedLibrary};
use object::read::elf::{Dyn, FileHeader, Sym};
use object::{LittleEndian as LE, elf};
use once_cell::sync::OnceCell;

use super::blob::Blob;
use super::identify::Header;
use crate::arch::Cpu;
use crate::error::{FileDefect, Result};

pub struct SharedObject {
    pub blob: Blob,
    pub path: PathBuf,
    pub(crate) cpu: &'static dyn Cpu,
    soname: Option<ByteBuf>,
    defined: OnceCell<Definitions>,
}

type Definitions = HashMap<Box<[u8]>, SharedSymbol>;

#[derive(Clone, Copy)]
pub(crate) struct SharedSymbol {
    pub(crate) kind: elf::SymbolType,
    pub(crate) is_weak: bool,
    pub(crate) size: u64,
}

impl SharedObject {
    /// `path` is absolute, and is where the executor looks for it.
    pub fn parse(blob: Blob, path: PathBuf, cpu: &'static dyn Cpu) -> Result<Self> {
        let soname = soname(blob.bytes()).map_err(|defect| defect.in_file(&blob))?;
        Ok(Self { blob, path, cpu, soname, defined: OnceCell::new() })
    }

    pub fn request(&self) -> SharedLibrary {
        let path = ByteBuf::from(self.path.as_os_str().as_encoded_bytes());
        SharedLibrary { path, soname: self.soname.clone() }
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.symbol(name).is_some()
    }

    pub(crate) fn symbol(&self, name: &[u8]) -> Option<SharedSymbol> {
        // If the table is damaged, the executor's loader has the last word.
        self.defined
            .get_or_init(|| defined(self.blob.bytes()).unwrap_or_default())
            .get(name)
            .copied()
    }
}

fn soname(bytes: &[u8]) -> Result<Option<ByteBuf>, FileDefect> {
    let sections = Header::parse(bytes)?.sections(LE, bytes)?;
    let Some((entries, strings)) = sections.dynamic(LE, bytes)? else { return Ok(None) };
    let tagged = |tag| entries.iter().find(|entry| entry.d_tag(LE) == tag);
    if tagged(elf::DT_FLAGS_1).is_some_and(|flags| flags.d_val(LE) & elf::DF_1_PIE.0 != 0) {
        return Err(FileDefect::NotObject("an executable"));
    }
    let strings = sections.strings(LE, bytes, strings)?;
    let soname = tagged(elf::DT_SONAME).map(|entry| entry.string(LE, strings)).transpose()?;
    Ok(soname.map(ByteBuf::from))
}

fn defined(bytes: &[u8]) -> object::Result<Definitions> {
    let sections = Header::parse(bytes)?.sections(LE, bytes)?;
    let table = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
    let versions = sections.gnu_versym(LE, bytes)?.map_or(&[][..], |(versions, _)| versions);
    // An old version of a symbol serves only programs that were linked long ago.
    let is_old = |index: usize| versions.get(index).is_some_and(|it| it.0.get(LE).is_hidden());
    let symbols = table.iter().enumerate();
    let current = symbols.filter(|(index, symbol)| !symbol.is_undefined(LE) && !is_old(*index));
    let describe = |(_, symbol): (_, &elf::Sym64<LE>)| {
        let (kind, is_weak, size) = (symbol.st_type(), symbol.is_weak(), symbol.st_size(LE));
        Ok((table.symbol_name(LE, symbol)?.into(), SharedSymbol { kind, is_weak, size }))
    };
    current.map(describe).collect()
}
