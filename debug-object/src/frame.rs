//! Unwind rules for debuggers, as `.debug_frame`.
//!
//! Compilers put their rules in `.eh_frame`, whose pointers are relative to the section's own
//! address, so it cannot be moved or merged. `.debug_frame` holds the same rules with absolute
//! addresses and merges like any other DWARF section. Both are a series of records: a CIE has what
//! many functions share, and an FDE has one function's rules and the offset of its CIE.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use gimli::{BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, Reader, UnwindSection};

use crate::debug_object::ObjectWriter;
use crate::record::{Cie, begin_record, end_record};
use crate::region::find_region;
use crate::section::DwarfSection;
use crate::{Address, Region};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

const NO_AUGMENTATION_DATA: &[u8] = &[0];

impl Cie<'_> {
    /// Appends the record and returns its offset.
    pub(crate) fn append_to(&self, out: &mut ObjectWriter) -> u32 {
        let offset = out.position();
        let start = begin_record(&mut out.buffer);
        out.buffer.extend_from_slice(&u32::MAX.to_le_bytes());
        out.buffer.push(self.version);
        // lldb expects augmentation data after any augmentation, so "S" comes with "z" and none.
        out.buffer.extend_from_slice(if self.is_signal_frame { b"zS\0" } else { b"\0" });
        out.buffer.extend_from_slice(self.factors);
        out.buffer.extend(self.is_signal_frame.then_some(0));
        out.buffer.extend_from_slice(self.instructions);
        end_record(&mut out.buffer, start);
        offset
    }
}

pub(crate) fn append_fde(
    out: &mut ObjectWriter,
    cie: u32,
    code: &Range<Address>,
    instructions: &[u8],
) {
    let start = begin_record(&mut out.buffer);
    out.refer(DwarfSection::Frame, cie);
    end_fde(&mut out.buffer, start, code, instructions);
}

/// Appends what follows the CIE pointer in the FDE at `start`, with absolute addresses.
pub(crate) fn end_fde(
    output: &mut Vec<u8>,
    start: usize,
    code: &Range<Address>,
    instructions: &[u8],
) {
    output.extend_from_slice(&code.start.0.to_le_bytes());
    output.extend_from_slice(&code.end.0.wrapping_sub(code.start.0).to_le_bytes());
    output.extend_from_slice(instructions);
    end_record(output, start);
}

/// Appends the rules that the `.eh_frame` section at `address` has for code in `regions`.
pub(crate) fn append_eh_frame(
    out: &mut ObjectWriter,
    address: Address,
    bytes: &[u8],
    regions: &[Region],
) -> gimli::Result<()> {
    let is_code = |region: &Region| region.kind.is_code();
    let text = regions.iter().find(|region| is_code(region)).map_or(0, |it| it.range.start.0);
    let bases = BaseAddresses::default().set_eh_frame(address.0).set_text(text);
    append_placed(out, &bases, bytes, |code| {
        let code = Address(code.start)..Address(code.end);
        let region = &regions[find_region(regions, code.start)?];
        (!code.is_empty() && is_code(region)).then_some(code)
    })
}

/// Appends the rules of an `.eh_frame` section. `place` says where the code of each FDE now lies.
pub(crate) fn append_placed(
    out: &mut ObjectWriter,
    bases: &BaseAddresses,
    bytes: &[u8],
    mut place: impl FnMut(Range<u64>) -> Option<Range<Address>>,
) -> gimli::Result<()> {
    let readable = readable(bytes);
    let mut section = EhFrame::new(&readable, LittleEndian);
    section.set_address_size(8);
    // Each input object brings a CIE, and nearly all are the same.
    let mut written = HashMap::default();
    let (mut entries, mut last_cie) = (section.entries(bases), None);
    while let Some(entry) = entries.next()? {
        let CieOrFde::Fde(fde) = entry else { continue };
        let fde = parse_fde(&fde, &mut last_cie)?;
        let Some(code) = place(fde.initial_address()..fde.end_address()) else { continue };
        let (cie, instructions) = split_fde(bytes, &fde)?;
        let offset = *written.entry(cie).or_insert_with(|| cie.append_to(out));
        if cie.is_signal_frame {
            append_fde(out, offset, &code, &[NO_AUGMENTATION_DATA, instructions].concat());
        } else {
            append_fde(out, offset, &code, instructions);
        }
    }
    Ok(())
}

/// The code and the address of each FDE in the `.eh_frame` section at `address`, in order of code.
/// `None` if a record cannot be read.
pub fn index_eh_frame(bytes: &[u8], address: Address) -> Option<Vec<(Range<Address>, Address)>> {
    let readable = readable(bytes);
    let mut section = EhFrame::new(&readable, LittleEndian);
    section.set_address_size(8);
    let bases = BaseAddresses::default().set_eh_frame(address.0);
    let (mut entries, mut found) = (section.entries(&bases), Vec::with_capacity(1));
    let mut last_cie = None;
    while let Some(entry) = entries.next().ok()? {
        let CieOrFde::Fde(fde) = entry else { continue };
        let fde = parse_fde(&fde, &mut last_cie).ok()?;
        let code = Address(fde.initial_address())..Address(fde.end_address());
        // Linkers leave the FDEs of discarded functions at zero.
        if code.start.0 != 0 && !code.is_empty() {
            found.push((code, Address(address.0.wrapping_add(fde.offset() as u64))));
        }
    }
    found.sort_unstable_by_key(|(code, _)| code.start);
    Some(found)
}

/// An FDE nearly always has the `last_cie`, which is then not parsed again.
pub(crate) fn parse_fde<'a>(
    fde: &gimli::PartialFrameDescriptionEntry<'_, EhFrame<Slice<'a>>, Slice<'a>>,
    last_cie: &mut Option<gimli::CommonInformationEntry<Slice<'a>>>,
) -> gimli::Result<gimli::FrameDescriptionEntry<Slice<'a>>> {
    fde.parse(|section, bases, offset| match last_cie {
        Some(cie) if cie.offset() == offset.0 => Ok(cie.clone()),
        _ => Ok(last_cie.insert(section.cie_from_offset(bases, offset)?).clone()),
    })
}

/// `section` as gimli takes it. That refuses the augmentations `B` and `G`, which tell an unwinder
/// of the key that signs return addresses and of a tagged stack. Like `S` they have no data, so that
/// stands in for them; rules are copied from the original.
pub(crate) fn readable(section: &[u8]) -> Cow<'_, [u8]> {
    /// After the length, the CIE's zero and its version.
    const AUGMENTATION: usize = 9;
    let (mut copy, mut at) = (Cow::Borrowed(section), 0);
    while let Some((length, record)) = section.get(at..).and_then(<[u8]>::split_first_chunk) {
        let length = u32::from_le_bytes(*length) as usize;
        if let Some([0, 0, 0, 0, _, text @ ..]) = record.get(..length) {
            let letters = text.iter().take_while(|letter| **letter != 0);
            for (index, _) in letters.enumerate().filter(|(_, letter)| b"BG".contains(letter)) {
                copy.to_mut()[at + AUGMENTATION + index] = b'S';
            }
        }
        at = (at + 4).saturating_add(length);
    }
    copy
}

/// The CIE and the instructions of `fde`, which is in `section`.
pub(crate) fn split_fde<'a>(
    section: &'a [u8],
    fde: &gimli::FrameDescriptionEntry<Slice<'_>>,
) -> gimli::Result<(Cie<'a>, &'a [u8])> {
    let (cie, has_data) = split_cie(body(section, fde.cie().offset())?)?;
    let mut rest = body(section, fde.offset())?;
    let encoding = fde.cie().fde_address_encoding().unwrap_or(gimli::DW_EH_PE_absptr);
    skip_pointer(&mut rest, encoding)?;
    skip_pointer(&mut rest, encoding)?;
    if has_data {
        skip_augmentation_data(&mut rest)?;
    }
    Ok((cie, rest.slice()))
}

/// What follows the length and the CIE pointer in the record at `offset`.
fn body(section: &[u8], offset: usize) -> gimli::Result<Slice<'_>> {
    let mut input = Slice::new(section, LittleEndian);
    input.skip(offset)?;
    let (length, _) = input.read_initial_length()?;
    input.truncate(length)?;
    input.skip(4)?;
    Ok(input)
}

/// Takes a CIE apart, and says whether its FDEs have augmentation data.
fn split_cie(mut input: Slice<'_>) -> gimli::Result<(Cie<'_>, bool)> {
    let mut version = input.read_u8()?;
    let augmentation = input.read_null_terminated_slice()?.slice();
    // Version 4 only adds the sizes of an address and of a segment.
    if version == 4 {
        input.skip(2)?;
        version = 3;
    }
    let factors = input.slice();
    input.skip_leb128()?;
    input.skip_leb128()?;
    if version == 1 {
        input.skip(1)?
    } else {
        input.skip_leb128()?
    }
    let factors = &factors[..factors.len() - input.len()];
    let has_data = augmentation.starts_with(b"z");
    if has_data {
        skip_augmentation_data(&mut input)?;
    }
    let is_signal_frame = augmentation.contains(&b'S');
    Ok((Cie { version, is_signal_frame, factors, instructions: input.slice() }, has_data))
}

fn skip_augmentation_data(input: &mut Slice<'_>) -> gimli::Result<()> {
    let length = input.read_uleb128()?;
    input.skip(length as usize)
}

fn skip_pointer(input: &mut Slice<'_>, encoding: gimli::DwEhPe) -> gimli::Result<()> {
    match encoding.format() {
        gimli::DW_EH_PE_uleb128 | gimli::DW_EH_PE_sleb128 => input.skip_leb128(),
        gimli::DW_EH_PE_udata2 | gimli::DW_EH_PE_sdata2 => input.skip(2),
        gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => input.skip(4),
        _ => input.skip(8),
    }
}
