//! What DWARF says about code that the link discarded.
//!
//! No one value suits every reader. An address of all ones is the only one that gdb, lldb and
//! LLVM's verifier all take for "not there"; but gdb adds a length to it, finds a range that ends
//! before it starts, and gives up on the unit. So range lists get their dead entries emptied too.

use std::ops::Range;

use jitscope_debug_object::cursor::Cursor;
use jitscope_debug_object::linked::DwarfSection;

const DEAD: u64 = u64::MAX;

/// The size of a `.debug_addr` table's header in 32-bit DWARF.
const ADDRESS_HEADER: usize = 8;

/// What to write in `kind`. `section` is the object's own copy of that.
pub(super) fn value(kind: DwarfSection, section: &[u8]) -> u64 {
    match kind {
        // All ones starts a base address here, and zero ends the list.
        DwarfSection::Ranges | DwarfSection::Loc => 1,
        // These have lengths too, and are read only by gdb, which knows about zero.
        DwarfSection::Aranges | DwarfSection::Frame => 0,
        // With several tables, only the units know which a range list refers to.
        DwarfSection::Addr if single_table(section).is_none() => 0,
        _ => DEAD,
    }
}

/// The addresses in an object's `.debug_addr`, if that is one table.
fn single_table(section: &[u8]) -> Option<&[[u8; 8]]> {
    let (header, addresses) = section.split_first_chunk::<ADDRESS_HEADER>()?;
    let length = u32::from_le_bytes(*header.first_chunk()?) as usize;
    (length + 4 == section.len() && header[4] == 5).then_some(addresses.as_chunks().0)
}

/// Empties each dead range in one object's relocated `.debug_rnglists`, given its `.debug_addr`.
/// It stops at anything that it does not understand.
pub(super) fn empty_dead_ranges(lists: &mut [u8], addresses: &[u8]) -> Option<()> {
    let mut dead = Vec::new();
    let outcome = find_dead_numbers(lists, addresses, &mut dead);
    // Each ULEB128 becomes a zero of the same length.
    dead.into_iter().flatten().for_each(|offset| lists[offset] &= 0x80);
    outcome
}

fn find_dead_numbers(lists: &[u8], addresses: &[u8], dead: &mut Vec<Range<usize>>) -> Option<()> {
    let addresses = single_table(addresses).unwrap_or_default();
    let dead_index = |index: u64| addresses.get(index as usize) == Some(&DEAD.to_le_bytes());
    let mut number = |table: &mut Cursor, is_dead: bool| {
        let start = table.position;
        table.leb().ok().map(|_| dead.extend(is_dead.then_some(start..table.position)))
    };
    let mut lists = Cursor::new(".debug_rnglists", lists);
    while !lists.is_empty() {
        let (mut table, offset_size) = lists.record().ok()?;
        let (_version_and_sizes, offsets) = (table.u32().ok()?, table.fixed(4).ok()?);
        table.skip(offsets * u64::from(offset_size)).ok()?;

        let mut dead_base = false;
        while let Ok(kind) = table.fixed(1) {
            match kind {
                END_OF_LIST => dead_base = false,
                BASE_ADDRESSX => dead_base = dead_index(table.leb().ok()?),
                BASE_ADDRESS => dead_base = table.u64().ok()? == DEAD,
                STARTX_ENDX | OFFSET_PAIR => {
                    number(&mut table, dead_base && kind == OFFSET_PAIR)?;
                    number(&mut table, dead_base && kind == OFFSET_PAIR)?;
                }
                START_END => table.skip(16).ok()?,
                STARTX_LENGTH => {
                    let is_dead = dead_index(table.leb().ok()?);
                    number(&mut table, is_dead)?;
                }
                START_LENGTH => {
                    let is_dead = table.u64().ok()? == DEAD;
                    number(&mut table, is_dead)?;
                }
                _ => return None,
            }
        }
    }
    Some(())
}

const END_OF_LIST: u64 = 0;
const BASE_ADDRESSX: u64 = 1;
const STARTX_ENDX: u64 = 2;
const STARTX_LENGTH: u64 = 3;
const OFFSET_PAIR: u64 = 4;
const BASE_ADDRESS: u64 = 5;
const START_END: u64 = 6;
const START_LENGTH: u64 = 7;
