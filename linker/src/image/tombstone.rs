//! What DWARF says about code that the link discarded.
//!
//! No one value suits every reader. An address of all ones is the only one that gdb, lldb and
//! LLVM's verifier all take for "not there"; but gdb adds a length to it, finds a range that ends
//! before it starts, and gives up on the unit. So range lists get their dead entries emptied too.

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
pub(super) fn empty_dead_ranges(mut lists: &mut [u8], addresses: &[u8]) -> Option<()> {
    let addresses = single_table(addresses).unwrap_or_default();
    let dead_index = |index: u64| addresses.get(index as usize) == Some(&DEAD.to_le_bytes());
    while !lists.is_empty() {
        let mut cursor = Cursor(lists);
        let (length, offset_size) = match cursor.fixed(4)? {
            0xffff_ffff => (cursor.fixed(8)?, 8),
            length => (length, 4),
        };
        let mut table = Cursor(cursor.take(length as usize)?);
        lists = cursor.0;
        table.take(4)?;
        let offsets = table.fixed(4)?;
        table.take(offsets as usize * offset_size)?;

        let mut dead_base = false;
        while let Some(kind) = table.fixed(1) {
            match kind {
                END_OF_LIST => dead_base = false,
                BASE_ADDRESSX => dead_base = dead_index(table.number(false)?),
                BASE_ADDRESS => dead_base = table.fixed(8)? == DEAD,
                STARTX_ENDX | OFFSET_PAIR => {
                    table.number(dead_base && kind == OFFSET_PAIR)?;
                    table.number(dead_base && kind == OFFSET_PAIR)?;
                }
                START_END => _ = table.take(16)?,
                STARTX_LENGTH => {
                    let dead = dead_index(table.number(false)?);
                    table.number(dead)?;
                }
                START_LENGTH => {
                    let dead = table.fixed(8)? == DEAD;
                    table.number(dead)?;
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

struct Cursor<'b>(&'b mut [u8]);

impl<'b> Cursor<'b> {
    fn take(&mut self, count: usize) -> Option<&'b mut [u8]> {
        self.0.split_off_mut(..count)
    }

    fn fixed(&mut self, size: usize) -> Option<u64> {
        Some(self.take(size)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// Reads a ULEB128, and if `erase` leaves a zero of the same length in its place.
    fn number(&mut self, erase: bool) -> Option<u64> {
        let bytes = self.take(self.0.iter().position(|byte| byte & 0x80 == 0)? + 1)?;
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 7 | u64::from(byte & 0x7f));
        bytes.iter_mut().filter(|_| erase).for_each(|byte| *byte &= 0x80);
        Some(value)
    }
}
