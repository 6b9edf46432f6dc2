//! The GOT slots through which a file's code calls the functions that the loader binds.

use std::collections::HashMap;
use std::fs::File;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, SymbolIndex};

use crate::process::loaded::GOT_RELOCATIONS;

/// A function that has no slot of this kind is called through the one that holds its address.
const CALLED: [elf::RelocationType; 2] = [elf::R_X86_64_JUMP_SLOT, elf::R_AARCH64_JUMP_SLOT];

/// By the function's name, in the file's own addresses.
pub(super) type Slots = HashMap<Vec<u8>, u64>;

pub(super) fn read(file: &File) -> object::Result<Slots> {
    let data = &ReadCache::new(file);
    let sections = FileHeader64::<LE>::parse(data)?.sections(LE, data)?;
    let symbols = sections.symbols(LE, data, elf::SHT_DYNSYM)?;
    let mut slots = Slots::new();
    for table in sections.iter().filter(|table| table.sh_flags(LE).contains(elf::SHF_ALLOC)) {
        for relocation in table.rela(LE, data)?.map_or(&[][..], |(rows, _)| rows) {
            let (kind, address) = (relocation.r_type(LE, false), relocation.r_offset.get(LE));
            if !CALLED.contains(&kind) && !GOT_RELOCATIONS.contains(&kind) {
                continue;
            }
            let symbol = symbols.symbol(SymbolIndex(relocation.r_sym(LE, false) as usize))?;
            let slot = slots.entry(symbols.symbol_name(LE, symbol)?.to_vec()).or_insert(address);
            if CALLED.contains(&kind) {
                *slot = address;
            }
        }
    }
    Ok(slots)
}
