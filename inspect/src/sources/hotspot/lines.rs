//! Which line of Java each part of an nmethod comes from.
//!
//! The compiler leaves a `PcDesc` after each call and safepoint. That leads to a *scope*: a method,
//! an index into its bytecode, and the scope that it was inlined into. The outermost scope is in
//! the nmethod's own method, whose class file has a line for each index.

use std::collections::BTreeMap;
use std::ops::Range;

use jitscope_debug_object::Address;
use jitscope_debug_object::cursor::Cursor;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::blob::Blob;
use super::object::{self, Object};
use super::tables::Tables;

/// For each of a method's tables.
const MAX_SIZE: u64 = 4 << 20;
/// Far deeper than HotSpot inlines.
const MAX_INLINING: usize = 256;

/// The code from `offset` up to the next row's comes from `line`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) offset: u64,
    pub(crate) line: u32,
}

pub(super) struct LineLayout {
    nmethod_size: u64,
    places: Places,
    pc_descs: u64,
    pc_desc_size: u64,
    pc_offset: u64,
    scope_offset: u64,
    numbers: Numbers,
}

/// The fields of an nmethod that say where its `PcDesc`s and its scopes are.
enum Places {
    /// Up to JDK 22 the blob itself has the scopes, and then the `PcDesc`s.
    Inside { scopes_pointer: u64, end: u64 },
    /// Later a block on the C heap has the `PcDesc`s, and then the scopes.
    Outside { block: u64, scopes: u64, end: u64 },
}

impl LineLayout {
    pub(super) fn new(memory: &dyn Memory, tables: &Tables) -> Result<Self, ReadError> {
        let places = match tables.offset("nmethod::_immutable_data") {
            Ok(block) => Places::Outside {
                block,
                scopes: tables.offset("nmethod::_scopes_data_offset")?,
                end: tables.offset("nmethod::_immutable_data_size")?,
            },
            Err(_) => Places::Inside {
                scopes_pointer: tables.offset("CompiledMethod::_scopes_data_begin")?,
                end: tables.offset("nmethod::_dependencies_offset")?,
            },
        };
        let version = tables.address("Abstract_VM_Version::_vm_major_version")?;
        let version = object::unsigned(memory, version, 4).ok_or(ReadError::Unreadable(version))?;
        Ok(Self {
            nmethod_size: tables.size("nmethod")?,
            places,
            pc_descs: tables.offset("nmethod::_scopes_pcs_offset")?,
            pc_desc_size: tables.size("PcDesc")?.max(1),
            pc_offset: tables.offset("PcDesc::_pc_offset")?,
            scope_offset: tables.offset("PcDesc::_scope_decode_offset")?,
            numbers: Numbers { lowest_byte: u64::from(version >= 20) },
        })
    }

    /// Code counts towards the next `PcDesc`, so a return address has the line of its call.
    pub(super) fn rows(
        &self,
        memory: &dyn Memory,
        nmethod: &Blob,
        line_table: &Range<Address>,
        budget: &mut Budget,
    ) -> Option<Vec<Row>> {
        let mut copy = |range: &Range<Address>| {
            let size = range.end.0.checked_sub(range.start.0).filter(|&size| size <= MAX_SIZE)?;
            memory.copy(range.start, size, budget).ok()
        };
        let (pc_descs, scopes) = self.places(memory, nmethod.header)?;
        let (pc_descs, scopes) = (copy(&pc_descs)?, copy(&scopes)?);
        let lines = self.numbers.line_table(&copy(line_table)?)?;

        let (mut rows, mut offset) = (Vec::<Row>::new(), 0);
        for pc_desc in pc_descs.chunks_exact(self.pc_desc_size as usize) {
            let field = |at| Cursor::new("a PcDesc", pc_desc).at(at as usize).fixed(4).ok();
            let (end, scope) = (field(self.pc_offset)?, field(self.scope_offset)?);
            // Those at each end of the array have no scope.
            let Some(index) = self.numbers.outermost_index(&scopes, scope) else { continue };
            let Some((_, &line)) = lines.range(..=index).next_back() else { continue };
            if offset < end && rows.last().is_none_or(|last| last.line != line) {
                rows.push(Row { offset, line });
            }
            offset = offset.max(end);
        }
        Some(rows)
    }

    /// Where the `PcDesc`s and the scopes are.
    fn places(
        &self,
        memory: &dyn Memory,
        header: Address,
    ) -> Option<(Range<Address>, Range<Address>)> {
        let nmethod = Object::read(memory, header, self.nmethod_size)?;
        let from = |base: Address, field| Some(base + nmethod.unsigned(field, 4)?);
        Some(match self.places {
            Places::Inside { scopes_pointer, end } => {
                let pc_descs = from(header, self.pc_descs)?;
                (pc_descs..from(header, end)?, nmethod.pointer(scopes_pointer)?..pc_descs)
            }
            Places::Outside { block, scopes, end } => {
                let block = nmethod.pointer(block)?;
                let scopes = from(block, scopes)?;
                (from(block, self.pc_descs)?..scopes, scopes..from(block, end)?)
            }
        })
    }
}

/// HotSpot's compressed numbers, in the coding that Pack200 calls UNSIGNED5.
#[derive(Clone, Copy)]
struct Numbers {
    /// From JDK 20 no byte is zero.
    lowest_byte: u64,
}

impl Numbers {
    fn unsigned(self, input: &mut Cursor<'_>) -> Option<u32> {
        /// A byte below this is a number's last.
        const CONTINUED: u64 = 192;
        let mut sum = 0;
        for position in 0..5 {
            let byte = input.fixed(1).ok()?;
            sum += byte.checked_sub(self.lowest_byte)? << (6 * position);
            if byte < CONTINUED {
                break;
            }
        }
        Some(sum as u32)
    }

    /// The sign is in the lowest bit.
    fn signed(self, input: &mut Cursor<'_>) -> Option<i32> {
        let folded = self.unsigned(input)?;
        Some((folded >> 1).cast_signed() ^ -(folded & 1).cast_signed())
    }

    /// The index into the outermost method's bytecode, for the scope at `offset`.
    fn outermost_index(self, scopes: &[u8], mut offset: u64) -> Option<u32> {
        if offset == 0 {
            return None;
        }
        for _ in 0..MAX_INLINING {
            let scope = &mut Cursor::new("a scope", scopes).at(offset as usize);
            let (caller, _method) = (self.unsigned(scope)?, self.unsigned(scope)?);
            if caller == 0 {
                // It is stored plus one, since -1 stands for the method's entry.
                return Some(self.unsigned(scope)?.saturating_sub(1));
            }
            offset = caller.into();
        }
        None
    }

    /// Lines by the index at which they start. Each row is a step from the last: one byte with five
    /// bits for the index and three for the line, or an escape and two numbers.
    fn line_table(self, table: &[u8]) -> Option<BTreeMap<u32, u32>> {
        let input = &mut Cursor::new("a table of lines", table);
        let (mut lines, mut index, mut line) = (BTreeMap::new(), 0_u32, 0_u32);
        loop {
            let (index_step, line_step) = match input.byte().ok()? {
                0 => return Some(lines),
                0xff => (self.signed(input)?, self.signed(input)?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            index = index.wrapping_add_signed(index_step);
            line = line.wrapping_add_signed(line_step);
            lines.entry(index).or_insert(line);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_lines_can_step_far_and_backwards_in_both_codings() {
        // Line 100 at index 0, 102 at 3, then 99 at 43.
        let old = [0xff, 0, 200, 0, 3 << 3 | 2, 0xff, 80, 5, 0];
        let new = [0xff, 1, 201, 1, 3 << 3 | 2, 0xff, 81, 6, 0];
        for (lowest_byte, table) in [(0, old), (1, new)] {
            let numbers = Numbers { lowest_byte };
            assert_eq!(numbers.line_table(&table), Some([(0, 100), (3, 102), (43, 99)].into()));
            assert_eq!(numbers.line_table(&table[..8]), None);
        }
    }

    #[test]
    fn scopes_lead_to_the_outermost_unless_they_form_a_cycle() {
        let scopes = [0xff, 0, 1, 8, 1, 2, 30, 7, 1, 1];
        let index = |offset| Numbers { lowest_byte: 0 }.outermost_index(&scopes, offset);
        assert_eq!([1, 4, 7, 0, 99].map(index), [Some(7), Some(7), None, None, None]);
    }
}
