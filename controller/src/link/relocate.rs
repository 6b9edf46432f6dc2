//! The second pass over relocations: with every address known, write the segments.

use std::ops::Range;

use jitscope_rpc_schema::{ExecutorAddr, Place, Segment, Segments, TlsAccess};

use super::layout::{CONTENTS_LIMIT, Chunk, Position};
use super::relocation::{Fixup, Formula};
use super::symbols::Target;
use super::tables::TLS_BLOCK;
use super::{Placed, arch};
use crate::error::{Misfit, Problem, Result};
use crate::names::demangled;

pub(super) struct Contents {
    pub(super) segments: Segments<Vec<u8>>,
    /// In the read-only segment, with its terminator. Empty if it would have no records.
    pub(super) eh_frame: Range<u64>,
}

impl Placed<'_, '_> {
    pub(super) fn contents(&self) -> Result<Contents> {
        let layout = &self.plan.layout;
        let mut segments = Segments::from_fn(|segment| {
            let padding = if segment == Segment::Code { arch::TRAP } else { 0 };
            vec![padding; layout.segments[segment].filled as usize]
        });
        for chunk in layout.chunks.iter().filter(|chunk| !chunk.bytes.is_empty()) {
            let Position::Memory(place) = chunk.to else { continue };
            let bytes = put(&mut segments, place, chunk.bytes);
            let object = &self.plan.resolution[chunk.object];
            for relocation in chunk.relocations {
                Fixup::decode(object, relocation, chunk.start, bytes.len())
                    .and_then(|fixup| {
                        self.apply(chunk, &fixup, self.prepared.address(place), bytes)
                    })
                    .map_err(|misfit| misfit.at(object, chunk.section, relocation))?;
            }
        }
        layout.eh_frame.connect(&mut segments[Segment::ReadOnly]);
        let eh_frame = self.write_tables(&mut segments).ok_or_else(|| Problem::TooLarge {
            what: "code and initialised data",
            limit: CONTENTS_LIMIT,
            file: "its stubs".into(),
        })?;
        Ok(Contents { segments, eh_frame })
    }

    /// `bytes` is the chunk's copy in the output, which will lie at `start`.
    fn apply(
        &self,
        chunk: &Chunk<'_>,
        fixup: &Fixup<'_, '_>,
        start: ExecutorAddr,
        bytes: &mut [u8],
    ) -> Result<(), Misfit> {
        let (plan, formula, field) = (self.plan, fixup.howto.formula, fixup.howto.field);
        if formula == Formula::Nothing {
            return Ok(());
        }
        let object = &plan.resolution[chunk.object];
        let (target, addend) = plan.symbols.target(&plan.layout, object, chunk, fixup)?;
        let symbol = self.address(target).0;
        let here = start.offset(fixup.offset as u64).0;
        let got = self.prepared.address(plan.symbols.got).0;
        let distance = |from: u64, to: u64| to.wrapping_sub(from).wrapping_add_signed(addend);
        // The first pass made each entry that is asked for here.
        let entry =
            |place: Option<&Place>| place.map_or(0, |place| self.prepared.address(*place).0);
        let tls_entry = |key| entry(plan.tables.tls.get(key).and_then(|it| it.place.as_ref()));
        let direct = distance(here, symbol);
        let value = match formula {
            Formula::Nothing => 0,
            Formula::Absolute | Formula::FromTlsBlock => distance(0, symbol),
            Formula::Relative => direct,
            Formula::Call => match plan.tables.stubs.get(target) {
                Some(stub) if !field.holds(direct) => distance(here, entry(Some(stub))),
                _ => direct,
            },
            Formula::FromGot => distance(got, symbol),
            Formula::ToGot => distance(here, got),
            Formula::EntryFromGot => distance(got, entry(plan.tables.got.get(target))),
            Formula::ToEntry { relaxable: true }
                if field.holds(direct) && arch::relax(&mut bytes[..fixup.offset], addend) =>
            {
                direct
            }
            Formula::ToEntry { .. } => distance(here, entry(plan.tables.got.get(target))),
            Formula::Size => {
                let global = fixup.symbol.global.map(|id| &plan.resolution[id]);
                let definer = global.and_then(|global| plan.resolution.definer(global));
                distance(0, definer.map_or(fixup.symbol, |(_, symbol)| symbol).size)
            }
            Formula::ToTlsEntry(access) => distance(here, tls_entry((target, access))),
            Formula::ToTlsBlockEntry => distance(here, tls_entry((TLS_BLOCK, TlsAccess::Dynamic))),
            Formula::FromThreadPointer => {
                distance(0, self.tls_answer(target, TlsAccess::Static)[0])
            }
        };
        if !field.holds(value) {
            let name = demangled(fixup.symbol.name);
            return Err(match (formula, field.size()) {
                (Formula::Absolute | Formula::Relative, 4) => {
                    Misfit::Unreachable { symbol: name, address: ExecutorAddr(symbol) }
                }
                (_, size) => Misfit::Overflow { symbol: name, value, bits: 8 * size },
            });
        }
        field.write(&mut bytes[fixup.offset..], value);
        Ok(())
    }

    /// Writes what the linker adds, and returns where `.eh_frame` is. Fails if a stub cannot reach
    /// its slot.
    fn write_tables(&self, segments: &mut Segments<Vec<u8>>) -> Option<Range<u64>> {
        let (tables, symbols) = (&self.plan.tables, &self.plan.symbols);
        let address = |place| self.prepared.address(place);
        put(segments, symbols.dso_handle, &address(symbols.dso_handle).0.to_le_bytes());
        for &(target, entry) in &tables.got.entries {
            put(segments, entry, &self.address(target).0.to_le_bytes());
        }
        for ((target, access), entry) in &tables.tls.entries {
            if let Some(place) = entry.place {
                put(
                    segments,
                    place,
                    self.tls_answer(*target, *access).map(u64::to_le_bytes).as_flattened(),
                );
            }
        }
        for &(target, stub) in &tables.stubs.entries {
            put(segments, stub, &arch::stub(address(stub), address(*tables.got.get(target)?))?);
        }
        for indirect in &symbols.indirects {
            put(segments, indirect.slot, &address(indirect.resolver).0.to_le_bytes());
            put(
                segments,
                indirect.stub,
                &arch::stub(address(indirect.stub), address(indirect.slot))?,
            );
        }

        let mut end = symbols.eh_frame_end;
        let stubs = segments[Segment::Code].len() as u64 - symbols.first_stub.offset;
        if stubs > 0 {
            let frames =
                arch::stub_frames(address(end), address(symbols.first_stub), stubs as u32)?;
            put(segments, end, &frames);
            end = end.offset(arch::STUB_FRAMES_SIZE);
        }
        // The zeros that follow are the terminator.
        let start = self.plan.layout.eh_frame.start;
        let has_code = !segments[Segment::Code].is_empty();
        Some(if has_code && end.offset > start { start..end.offset + 4 } else { start..start })
    }

    /// Zero for a weak symbol that nobody defines, and an offset for a thread-local one.
    pub(super) fn address(&self, target: Target) -> ExecutorAddr {
        match target {
            Target::Own(Position::Memory(place)) => self.prepared.address(place),
            Target::Own(Position::Tls(offset)) | Target::EarlierTls { offset, .. } => {
                ExecutorAddr(offset)
            }
            Target::Fixed(address) => address,
            Target::Host(id) => {
                let index = self.plan.tables.imports.index(id);
                index.and_then(|index| self.prepared.symbols[index]).unwrap_or_default()
            }
        }
    }

    fn tls_answer(&self, target: Target, access: TlsAccess) -> [u64; 2] {
        let index = self.plan.tables.tls.index((target, access));
        index.and_then(|index| self.prepared.tls_answers[index]).unwrap_or_default()
    }
}

/// Copies `bytes` to `place`, and returns the copy.
fn put<'s>(segments: &'s mut Segments<Vec<u8>>, place: Place, bytes: &[u8]) -> &'s mut [u8] {
    let copy = &mut segments[place.segment][place.offset as usize..][..bytes.len()];
    copy.copy_from_slice(bytes);
    copy
}
