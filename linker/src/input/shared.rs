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
    symbols: OnceCell<Symbols>,
}

#[derive(Default)]
struct Symbols {
    defined: HashMap<Box<[u8]>, SharedSymbol>,
    /// The undefined names that no other library's version claims, and whether each is weak.
    open: Vec<(Box<[u8]>, bool)>,
}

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
        Ok(Self { blob, path, cpu, soname, symbols: OnceCell::new() })
    }

    pub fn request(&self) -> SharedLibrary {
        let path = ByteBuf::from(self.path.as_os_str().as_encoded_bytes());
        SharedLibrary { path, soname: self.soname.clone() }
    }

    pub fn defines(&self, name: &[u8]) -> bool {
        self.symbol(name).is_some()
    }

    pub(crate) fn symbol(&self, name: &[u8]) -> Option<SharedSymbol> {
        self.symbols().defined.get(name).copied()
    }

    /// The names that it may want from the program, and whether it can do without each.
    pub fn open_names(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.symbols().open.iter().map(|(name, is_weak)| (&**name, *is_weak))
    }

    fn symbols(&self) -> &Symbols {
        // If the table is damaged, the executor's loader has the last word.
        self.symbols.get_or_init(|| symbols(self.blob.bytes()).unwrap_or_default())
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

fn symbols(bytes: &[u8]) -> object::Result<Symbols> {
    let sections = Header::parse(bytes)?.sections(LE, bytes)?;
    let table = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
    let versions = sections.gnu_versym(LE, bytes)?.map_or(&[][..], |(versions, _)| versions);
    let mut symbols = Symbols::default();
    symbols.defined.reserve(table.len());
    for (index, symbol) in table.iter().enumerate().skip(1) {
        let (name, version) =
            (table.symbol_name(LE, symbol)?, versions.get(index).map(|it| it.0.get(LE)));
        let (kind, is_weak, size) = (symbol.st_type(), symbol.is_weak(), symbol.st_size(LE));
        if symbol.is_undefined(LE) {
            let is_open = version.is_none_or(|it| it.index() <= elf::VER_NDX_GLOBAL);
            symbols.open.extend(is_open.then(|| (name.into(), is_weak)));
        // An old version of a symbol serves only programs that were linked long ago.
        } else if !version.is_some_and(|it| it.is_hidden()) {
            symbols.defined.insert(name.into(), SharedSymbol { kind, is_weak, size });
        }
    }
    Ok(symbols)
}
