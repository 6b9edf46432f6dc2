//! Mach-O's unwind rules, as `.debug_frame`.
//!
//! A function has an FDE in `__eh_frame`, or only a record in `__compact_unwind`. That packs the
//! rules for its body into 32 bits, and says nothing of the prologue and the epilogue.

use foldhash::HashSet;
use gimli::BaseAddresses;
use object::ObjectSection;

use super::macho_file::{File, Space};
use crate::debug_object::ObjectWriter;
use crate::described::UnwindRules;
use crate::linked::{DwarfSection, Merger};
use crate::{Error, frame};

/// The function's address and size, its encoding, its personality routine and its exception table.
const RECORD_SIZE: usize = 8 + 4 + 4 + 8 + 8;

pub(super) fn add_rules(file: &File<'_>, dwarf: &mut Merger) -> Result<(), Error> {
    let mut out = ObjectWriter::default();
    out.buffer.extend_from_slice(dwarf.bytes(DwarfSection::Frame));
    let (own_rules, mut has_fde) = (out.buffer.len(), HashSet::default());

    if let Some(section) = file.section("__eh_frame") {
        let bytes = file.relocated(&section, Space::Own)?;
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        let place = |code: std::ops::Range<u64>| {
            has_fde.insert(code.start);
            file.loaded(code)
        };
        frame::append_placed(&mut out, &bases, &bytes, place).map_err(Error::eh_frame)?;
    }

    // A compiler that writes `__debug_frame` writes it for every function.
    if let Some(section) = file.section("__compact_unwind").filter(|_| own_rules == 0) {
        let (bytes, cpu, mut cie) =
            (file.relocated(&section, Space::Own)?, file.machine.cpu(), None);
        for record in bytes.as_chunks::<RECORD_SIZE>().0 {
            let word = |index: usize| u64::from_le_bytes(record.as_chunks().0[index]);
            let (start, size, encoding) = (word(0), word(1) & 0xffff_ffff, (word(1) >> 32) as u32);
            if !has_fde.contains(&start)
                && let Some(code) = file.loaded(start..start.wrapping_add(size))
                && let Some(body) = (cpu.compact_unwind)(encoding)
            {
                let mut rules = UnwindRules::new();
                rules.frame(body.from, body.base, body.distance);
                for (register, place) in body.saved {
                    rules.saved(body.from, register, place);
                }
                let cie = *cie.get_or_insert_with(|| cpu.entry_rules.append_to(&mut out));
                frame::append_fde(&mut out, cie, &code, &rules.instructions(cpu, &(0..size)));
            }
        }
    }
    dwarf.append(DwarfSection::Frame, &out.buffer[own_rules..]);
    Ok(())
}
