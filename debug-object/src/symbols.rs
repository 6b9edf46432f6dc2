//! Symbols, kept as ELF records from the start so that writing a file is little more than a copy.

use object::elf::{self, Sym64, SymbolInfo};
use object::{LittleEndian as LE, U32, U64, pod};

use crate::region::find_region;
use crate::{Address, Error, Region};

pub(crate) type Symbol = Sym64<LE>;

/// What a symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// Code.
    Function,
    /// A variable or a constant.
    Data,
}

/// Who can refer to a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Only its own object, as with C's `static`.
    Local,
    /// Anyone.
    Global,
}

/// A record whose name is at `name` among the object's names. Its section is filled in later.
pub(crate) fn record(
    name: u32,
    address: Address,
    size: u64,
    kind: SymbolKind,
    binding: Binding,
) -> Symbol {
    let kind = match kind {
        SymbolKind::Function => elf::STT_FUNC,
        SymbolKind::Data => elf::STT_OBJECT,
    };
    let binding = match binding {
        Binding::Local => elf::STB_LOCAL,
        Binding::Global => elf::STB_GLOBAL,
    };
    Symbol {
        st_name: U32::new(LE, name),
        st_info: SymbolInfo::new(binding, kind),
        st_value: U64::new(LE, address.0),
        st_size: U64::new(LE, size),
        ..Symbol::default()
    }
}

/// The records in a stream that has been checked to hold whole ones.
pub(crate) fn records(bytes: &[u8]) -> &[Symbol] {
    pod::slice_from_all_bytes(bytes).unwrap_or_default()
}

/// As [`records`], to be changed.
pub(crate) fn records_mut(bytes: &mut [u8]) -> &mut [Symbol] {
    pod::slice_from_all_bytes_mut(bytes).unwrap_or_default()
}

/// The name at `offset`, if it is inside `names` and has its terminator.
pub(crate) fn name_at(names: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = names.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

pub(crate) fn check_name(name: &[u8]) -> Result<(), Error> {
    if name.is_empty() || name.contains(&0) {
        return Err(Error::InvalidName(String::from_utf8_lossy(name).into_owned()));
    }
    Ok(())
}

pub(crate) fn checked_name(name: String) -> Result<String, Error> {
    check_name(name.as_bytes()).map(|()| name)
}

/// Checks that a stream is whole records, each with a name and inside a region.
pub(crate) fn check(bytes: &[u8], names: &[u8], regions: &[Region]) -> Result<(), Error> {
    let records: &[Symbol] = pod::slice_from_all_bytes(bytes)
        .map_err(|()| Error::InvalidEncoding("a symbol is cut short"))?;
    for symbol in records {
        let name = symbol.st_name.get(LE);
        if name as usize >= names.len() || names.last() != Some(&0) {
            return Err(Error::InvalidEncoding("a symbol has no name"));
        }
        let address = Address(symbol.st_value.get(LE));
        if find_region(regions, address).is_none() {
            let name = String::from_utf8_lossy(name_at(names, name).unwrap_or_default());
            return Err(Error::StraySymbol { name: name.into_owned(), address });
        }
    }
    Ok(())
}
