//! Turning a file's unwind rules back into an `.eh_frame` section for each function, as perf wants.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, LittleEndian, UnwindSection};
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::Slice;
use crate::image::Image;
use crate::record::{Cie, begin_record, end_record};
use crate::{Address, frame};

const RELATIVE_32: u8 = gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0;

/// What one FDE and its CIE say.
pub struct FrameRules<'a> {
    /// What they are for.
    pub code: Range<Address>,
    cie: Cie<'a>,
    instructions: &'a [u8],
}

/// All that `image` has, in order of address.
pub(super) fn read<'a>(image: &Image<'a>) -> Vec<FrameRules<'a>> {
    let mut rules = Vec::new();
    if let Some(bytes) = image.contents(".debug_frame") {
        let mut section = DebugFrame::new(bytes, LittleEndian);
        section.set_address_size(8);
        add(&section, bytes, &BaseAddresses::default(), &mut rules);
    }
    if let Some(bytes) = image.contents(".eh_frame")
        && let Some((_, header)) = image.sections.section_by_name(LE, b".eh_frame")
    {
        let mut section = EhFrame::new(bytes, LittleEndian);
        section.set_address_size(8);
        add(
            &section,
            bytes,
            &BaseAddresses::default().set_eh_frame(header.sh_addr(LE)),
            &mut rules,
        );
    }
    rules.sort_by_key(|rules| rules.code.start);
    rules.dedup_by_key(|rules| rules.code.start);
    rules
}

fn add<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bytes: &'a [u8],
    bases: &BaseAddresses,
    rules: &mut Vec<FrameRules<'a>>,
) {
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(fde) = entry
            && let Ok(fde) = fde.parse(S::cie_from_offset)
            && fde.cie().encoding().format == gimli::Format::Dwarf32
            && let Ok((cie, instructions)) = frame::split_fde(bytes, &fde)
        {
            let code = Address(fde.initial_address())..Address(fde.end_address());
            rules.push(FrameRules { code, cie, instructions });
        }
    }
}

/// Writes `rules`, which are in order of address, as an `.eh_frame` section that lies at `address`,
/// and the `.eh_frame_hdr` that follows it. All must be within 2 GiB.
pub fn eh_frame_and_header(rules: &[FrameRules<'_>], address: Address) -> [Vec<u8>; 2] {
    let distance = |from: usize, to: Address| {
        (to.0.wrapping_sub(address.0).wrapping_sub(from as u64) as u32).to_le_bytes()
    };
    let (mut section, mut fdes) = (Vec::new(), Vec::new());
    for FrameRules { code, cie, instructions } in rules {
        let cie_start = begin_record(&mut section);
        section.extend([0, 0, 0, 0, cie.version]);
        section.extend(if cie.is_signal_frame { &b"zRS\0"[..] } else { b"zR\0" });
        section.extend([cie.factors, &[1, RELATIVE_32], cie.instructions].concat());
        end_record(&mut section, cie_start);

        let start = begin_record(&mut section);
        section.extend(((section.len() - cie_start) as u32).to_le_bytes());
        section.extend(distance(section.len(), code.start));
        section.extend((code.end.0.wrapping_sub(code.start.0) as u32).to_le_bytes());
        section.extend([&[0], *instructions].concat());
        end_record(&mut section, start);
        fdes.push([code.start, Address(address.0.wrapping_add(start as u64))]);
    }
    section.extend([0; 4]);

    let from_header = gimli::DW_EH_PE_datarel.0 | gimli::DW_EH_PE_sdata4.0;
    let mut header = vec![1, RELATIVE_32, gimli::DW_EH_PE_udata4.0, from_header];
    header.extend(distance(section.len() + header.len(), address));
    header.extend((fdes.len() as u32).to_le_bytes());
    header.extend(fdes.into_iter().flatten().flat_map(|to| distance(section.len(), to)));
    [section, header]
}
