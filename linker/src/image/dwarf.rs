//! What only a linker knows about DWARF: each address, and which code is dead.

use jitscope_debug_object::linked::{DwarfSection, Merger};
use jitscope_rpc_schema::TlsAccess;
use object::elf;

use super::placed::Placed;
use super::{thread_locals, tombstone};
use crate::dwarf::{DeferredRelocation, Dwarf, RANGE_SECTIONS};
use crate::error::{FixupError, Result};
use crate::input::{Fixup, Site};
use crate::layout::Position;
use crate::plan::{Referent, TLS_BLOCK};
use crate::relocation::{Formula, Operand, Origin};
use crate::resolve::ObjectId;

/// The fields that hold an address, if the link is the program's.
pub(super) type Addresses = Vec<(u8, u32)>;

struct Relocator<'m, 'p, 'a> {
    placed: &'m Placed<'p, 'a>,
    merger: Merger,
    addresses: Addresses,
    /// Those that got a tombstone.
    with_dead_code: Vec<ObjectId>,
}

pub(super) fn fill_in(placed: &Placed<'_, '_>, dwarf: Dwarf<'_>) -> Result<(Merger, Addresses)> {
    let Dwarf { merger, deferred: relocations, range_parts, .. } = dwarf;
    let (addresses, with_dead_code) = Default::default();
    let mut relocator = Relocator { placed, merger, addresses, with_dead_code };
    for deferred in relocations {
        let object = &placed.plan.resolution[deferred.object];
        Fixup::decode(object, deferred.relocation, 0, deferred.part.len())
            .and_then(|fixup| relocator.apply(&deferred, &fixup))
            .map_err(|why| why.at(object, deferred.section, deferred.relocation))?;
    }
    let Relocator { mut merger, addresses, mut with_dead_code, .. } = relocator;
    with_dead_code.dedup();
    for [own_lists, own_table] in with_dead_code.iter().filter_map(|it| range_parts.get(it)) {
        if let Some([lists, table]) = merger.several_mut(RANGE_SECTIONS) {
            tombstone::empty_dead_ranges(&mut lists[own_lists.clone()], &table[own_table.clone()]);
        }
    }
    Ok((merger, addresses))
}

impl Relocator<'_, '_, '_> {
    fn apply(
        &mut self,
        deferred: &DeferredRelocation<'_>,
        fixup: &Fixup<'_, '_>,
    ) -> Result<(), FixupError> {
        let (&DeferredRelocation { object, kind, .. }, field) = (deferred, fixup.howto.field);
        let part = deferred.part.start as usize..deferred.part.end as usize;
        let at = part.start + fixup.offset;
        let value = match fixup.howto.formula {
            Formula(Operand::Nothing, _) => return Ok(()),
            Formula(Operand::Symbol, Origin::Zero) => {
                let Some(address) = self.address(object, fixup) else {
                    self.with_dead_code.push(object);
                    let bytes = self.merger.bytes_mut(kind);
                    let dead = tombstone::value(kind, &bytes[part]);
                    field.write(&mut bytes[at..], dead);
                    return Ok(());
                };
                if self.placed.plan.resolution.is_program && field.size == 8 {
                    self.addresses.push((kind as u8, at as u32));
                }
                address
            }
            Formula(Operand::TlsBlockOffset, _) => {
                let (Placed { plan, prepared }, offset) =
                    (self.placed, self.tls_offset(object, fixup));
                let bytes = &mut self.merger.bytes_mut(kind)[..part.end];
                let for_lldb = plan.thread_pointer.zip(offset).and_then(|(register, offset)| {
                    let [block, _] = self.placed.tls_answer(TLS_BLOCK, TlsAccess::Static);
                    thread_locals::write_for_lldb(bytes, at, register, block.wrapping_add(offset))
                });
                if for_lldb.is_none() {
                    let distance = offset
                        .zip(prepared.tls_offset)
                        .map(|(it, block)| it.wrapping_add_signed(block));
                    thread_locals::write_for_gdb(
                        bytes,
                        at,
                        field,
                        kind == DwarfSection::Addr,
                        distance,
                    );
                }
                return Ok(());
            }
            // GCC describes values that the large code model computes from the GOT.
            Formula(operand @ (Operand::Symbol | Operand::GotEntry { .. }), Origin::GotStart) => {
                let Placed { plan, prepared } = self.placed;
                let address = match operand {
                    Operand::Symbol => self.address(object, fixup),
                    _ => (self.target(object, fixup))
                        .and_then(|(target, _)| plan.tables.got.get(&target))
                        .map(|entry| prepared.address(*entry).0),
                };
                address
                    .map_or(0, |it| it.wrapping_sub(prepared.address(plan.symbols.synthetic.got).0))
            }
            _ => return Err(FixupError::Unknown),
        };
        let bytes = &mut self.merger.bytes_mut(kind)[at..];
        field.apply(bytes, value).map_err(|unfit| fixup.refuse(unfit, value))
    }

    /// DWARF describes an object's own code, but a variable wherever the link has it.
    fn target(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<(Referent, i64)> {
        let (plan, symbol) = (self.placed.plan, fixup.symbol);
        match symbol
            .global
            .filter(|_| symbol.kind != elf::STT_FUNC || symbol.site == Site::Undefined)
        {
            Some(id) => Some((plan.symbols.definition(id)?, fixup.addend)),
            None => plan.symbols.local(&plan.layout, object, symbol, fixup.addend),
        }
    }

    fn address(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<u64> {
        let (target, addend) = self.target(object, fixup)?;
        Some(self.placed.address(target).0)
            .filter(|it| *it != 0)
            .map(|it| it.wrapping_add_signed(addend))
    }

    /// In the link's own block.
    fn tls_offset(&self, object: ObjectId, fixup: &Fixup<'_, '_>) -> Option<u64> {
        let (Referent::Own(Position::Tls(offset)), addend) = self.target(object, fixup)? else {
            return None;
        };
        Some(offset.wrapping_add_signed(addend))
    }
}
