//! Working out what an object does not spell out. Few have anything, so it is done on first need.

use std::sync::Arc;

use object::read::elf::{SectionHeader, SectionTable, SymbolTable};
use object::{I64, LittleEndian as LE, U64};

use super::blob::{Blob, Derived};
use super::identify::Header;
use super::section::Relocation;
use super::versions;
use crate::error::FileDefect;

pub(super) fn derived<'a>(
    file: &'a Blob,
    sections: &SectionTable<'a, Header>,
    symbols: &SymbolTable<'a, Header>,
) -> Result<&'a Derived, FileDefect> {
    let derive = || {
        let mut derived = Derived::default();
        // Damaged names and sections can overlap, and so add up to far more than their file.
        let mut budget = 2 * file.bytes().len();
        let mut spend = |size| {
            budget = budget
                .checked_sub(size)
                .ok_or_else(|| FileDefect::damaged("its tables overlap"))?;
            Ok::<_, FileDefect>(())
        };
        for (index, symbol) in symbols.enumerate() {
            if let Some(alias) = versions::alias(symbols.symbol_name(LE, symbol)?) {
                spend(alias.len())?;
                derived.aliases.push((index.0, alias));
            }
        }
        for (index, header) in sections.enumerate() {
            let Some((entries, _)) = header.crel(LE, file.bytes())? else { continue };
            if !entries.is_rela() {
                return Err(FileDefect::damaged("a CREL section has no addends"));
            }
            spend(entries.len())?;
            let expand = |entry: object::read::elf::Crel| Relocation {
                r_offset: U64::new(LE, entry.r_offset),
                r_info: Relocation::r_info(LE, false, entry.r_sym, entry.r_type),
                r_addend: I64::new(LE, entry.r_addend),
            };
            let relocations = entries.map(|entry| entry.map(expand)).collect::<Result<_, _>>()?;
            derived.relocations.insert(index.0, relocations);
        }
        Ok(Arc::new(derived))
    };
    file.derived.get_or_try_init(derive).map(|derived| &**derived)
}
