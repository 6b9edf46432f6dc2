//! The second pass over relocations: with every address known, write the segments.

use std::ops::Range;

use jitscope_rpc_schema::{ExecutorAddr, Place, Segment, Segments, TlsAccess};

use super::placed::Placed;
use super::veneers::Islands;
use crate::error::{FixupError, LinkError, Result};
use crate::input::Fixup;
use crate::layout::{CONTENTS_LIMIT, Chunk, Position};
use crate::names::demangled;
use crate::plan::TLS_BLOCK;
use crate::relocation::{Formula, Operand, Unfit};

pub(super) struct Contents {
    pub(super) segments: Segments<Vec<u8>>,
    /// In the read-only segment, with its terminator. Empty if it would have no records.
    pub(super) eh_frame: Range<u64>,
}

impl Placed<'_, '_> {
    pub(super) fn contents(&self) -> Result<Contents> {
        let layout = &self.plan.layout;
        let mut segments = Segments::from_fn(|segment| {
            let padding =
                if segment == Segment::Code { self.plan.resolution.cpu.trap() } else { 0 };
            vec![padding; layout.segments[segment].filled as usize]
        });
        let code = self.prepared.segments[Segment::Code].start;
        let mut islands = Islands::new(self.plan.resolution.cpu.veneers(), &layout.runs, code);
        for chunk in layout.chunks.iter().filter(|chunk| !chunk.bytes.is_empty()) {
            let Position::Memory(place) = chunk.to else { continue };
            let bytes = put(&mut segments, place, chunk.bytes);
            let object = &self.plan.resolution[chunk.object];
            for relocation in chunk.relocations {
                Fixup::decode(object, relocation, chunk.start, bytes.len())
                    .and_then(|fixup| {
                        self.apply(chunk, &fixup, self.prepared.address(place), bytes, &mut islands)
                    })
                    .map_err(|why| why.at(object, chunk.section, relocation))?;
            }
        }
        self.plan.eh_frame.connect(&mut segments[Segment::ReadOnly]);
        let eh_frame =
            self.write_tables(&mut segments, islands).ok_or_else(|| LinkError::TooLarge {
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
        islands: &mut Islands<'_>,
    ) -> Result<(), FixupError> {
        let (plan, Formula(operand, origin)) = (self.plan, fixup.howto.formula);
        if operand == Operand::Nothing {
            return Ok(());
        }
        let (object, field) = (&plan.resolution[chunk.object], fixup.howto.field);
        let (target, addend) = plan.symbols.target(&plan.layout, object, chunk, fixup)?;
        let symbol = self.address(target).0;
        let here = start.offset(fixup.offset as u64).0;
        let got = self.prepared.address(plan.symbols.synthetic.got).0;
        let result = |operand: u64| origin.distance(operand.wrapping_add_signed(addend), here, got);
        let reaches = || field.check(result(symbol)).is_ok();
        // The first pass made each entry that is asked for here.
        let entry =
            |place: Option<&Place>| place.map_or(0, |place| self.prepared.address(*place).0);
        let tls_entry = |key| entry(plan.tables.tls.get(&key).and_then(|it| it.place.as_ref()));
        let value = result(match operand {
            Operand::Nothing | Operand::Symbol | Operand::TlsBlockOffset => symbol,
            Operand::Callee if reaches() => symbol,
            Operand::Callee => plan.tables.stubs.get(&target).map_or(symbol, |it| entry(Some(it))),
            Operand::Got => got,
            Operand::GotEntry { relaxable: true }
                if reaches() && object.cpu.relax(bytes, fixup.offset, addend) =>
            {
                symbol
            }
            Operand::GotEntry { .. } => entry(plan.tables.got.get(&target)),
            Operand::Size => {
                let global = fixup.symbol.global.map(|id| &plan.resolution[id]);
                let definer = global.and_then(|global| plan.resolution.definer(global));
                definer.map_or(fixup.symbol, |(_, symbol)| symbol).size
            }
            Operand::TlsEntry(access) => tls_entry((target, access)),
            Operand::TlsBlockEntry => tls_entry((TLS_BLOCK, TlsAccess::Dynamic)),
            Operand::ThreadOffset => self.tls_answer(target, TlsAccess::Static)[0],
        });
        let word = &mut bytes[fixup.offset..];
        let Err(unfit) = field.apply(word, value) else { return Ok(()) };
        if let (Operand::Callee, Unfit::Overflow { .. }) = (operand, unfit)
            && let Some(veneer) =
                islands.veneer(ExecutorAddr(here), ExecutorAddr(here).offset(value))
            && field.apply(word, veneer.0.wrapping_sub(here)).is_ok()
        {
            return Ok(());
        }
        Err(match (operand, unfit) {
            // A narrower field was never meant for an address.
            (Operand::Symbol, Unfit::Overflow { bits: 32.. }) => FixupError::Unreachable {
                symbol: demangled(fixup.symbol.name),
                address: ExecutorAddr(symbol),
            },
            _ => fixup.refuse(unfit, value),
        })
    }

    /// Writes what the linker adds, and returns where `.eh_frame` is. Fails if a stub cannot reach
    /// its slot.
    fn write_tables(
        &self,
        segments: &mut Segments<Vec<u8>>,
        islands: Islands<'_>,
    ) -> Option<Range<u64>> {
        let (tables, symbols) = (&self.plan.tables, &self.plan.symbols);
        let (cpu, synthetic) = (self.plan.resolution.cpu, &symbols.synthetic);
        let address = |place| self.prepared.address(place);
        put(segments, synthetic.dso_handle, &address(synthetic.dso_handle).0.to_le_bytes());
        for (&target, &entry) in &tables.got {
            put(segments, entry, &self.address(target).0.to_le_bytes());
        }
        for ((target, access), entry) in &tables.tls {
            if let Some(place) = entry.place {
                put(
                    segments,
                    place,
                    self.tls_answer(*target, *access).map(u64::to_le_bytes).as_flattened(),
                );
            }
        }
        for (target, &stub) in &tables.stubs {
            put(segments, stub, &cpu.stub(address(stub), address(*tables.got.get(target)?))?);
        }
        for indirect in &symbols.indirects {
            put(segments, indirect.slot, &address(indirect.resolver).0.to_le_bytes());
            put(
                segments,
                indirect.stub,
                &cpu.stub(address(indirect.stub), address(indirect.slot))?,
            );
        }

        let stubs = segments[Segment::Code].len() - synthetic.first_stub.offset as usize;
        let mut added = vec![(synthetic.first_stub, stubs)];
        for (place, code) in islands.finish()? {
            added.push((place, put(segments, place, &code).len()));
        }
        let mut end = synthetic.eh_frame_end;
        for (place, size) in added.into_iter().filter(|(_, size)| *size > 0) {
            put(segments, end, &cpu.stub_frames(address(end), address(place), size as u32, None)?);
            end = end.offset(cpu.stub_frames_size());
        }
        // The zeros that follow are the terminator.
        let start = self.plan.eh_frame.start;
        let has_code = !segments[Segment::Code].is_empty();
        Some(if has_code && end.offset > start { start..end.offset + 4 } else { start..start })
    }
}

/// Copies `bytes` to `place`, and returns the copy.
fn put<'s>(segments: &'s mut Segments<Vec<u8>>, place: Place, bytes: &[u8]) -> &'s mut [u8] {
    let copy = &mut segments[place.segment][place.offset as usize..][..bytes.len()];
    copy.copy_from_slice(bytes);
    copy
}
