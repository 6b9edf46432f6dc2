//! `.eh_frame`: one table for the unwinder, made of every object's.
//!
//! The section is a row of records. An FDE describes one function, and points back to a CIE with
//! what many have in common. The FDEs of discarded functions must go, and equal CIEs may be shared,
//! so the records are laid out one by one and those pointers are written again.

use foldhash::HashMap;
use jitscope_rpc_schema::{Place, Segment};
use object::LittleEndian as LE;
use smallvec::SmallVec;

use super::offsets::Layout;
use super::position::{Chunk, Position};
use crate::error::{FileDefect, Result};
use crate::input::{Class, Object, Relocation, Role, Section};
use crate::resolve::Resolution;

/// Where an FDE has the address of its function.
pub(crate) const FUNCTION_FIELD: u64 = 8;

/// Where a record has zero if it is a CIE, and otherwise the distance back to its CIE.
const CIE_FIELD: u64 = 4;

pub(crate) struct EhFrame {
    /// The offset of the first record in the read-only segment.
    pub(crate) start: u64,
    /// The offsets there of each FDE and of its CIE.
    links: Vec<(u64, u64)>,
}

impl EhFrame {
    /// Appends the records to the read-only segment, with nothing between them and no terminator.
    pub(crate) fn new<'a>(resolution: &Resolution<'a>, layout: &mut Layout<'a>) -> Result<Self> {
        let start = layout.append(Segment::ReadOnly, 0, 8).offset;
        let mut shared_cies = HashMap::<&[u8], Place>::default();
        let (mut cies, mut links) = (Vec::new(), Vec::new());
        for (id, object) in resolution.objects() {
            for (index, section) in object.sections().filter(|(_, it)| it.role == Role::EhFrame) {
                let damaged =
                    |why| FileDefect::damaged(format_args!(".eh_frame {why}")).in_file(object.file);
                let place = |layout: &mut Layout<'a>, record: &Record<'a>| {
                    let Record { start, bytes, relocations, .. } = *record;
                    let place = layout.append(Segment::ReadOnly, bytes.len() as u64, 1);
                    let to = Position::Memory(place);
                    layout.chunks.push(Chunk {
                        object: id,
                        section: index,
                        start,
                        bytes,
                        relocations,
                        to,
                    });
                    place
                };
                cies.clear();
                for record in records(section).map_err(damaged)? {
                    match record.cie {
                        None if record.relocations.is_empty() => {
                            let shared = shared_cies.entry(record.bytes);
                            cies.push((
                                record.start,
                                *shared.or_insert_with(|| place(layout, &record)),
                            ));
                        }
                        None => cies.push((record.start, place(layout, &record))),
                        Some(cie) if describes_loaded_code(object, &record) => {
                            let found = cies.binary_search_by_key(&cie, |(start, _)| *start);
                            let cie = cies[found.map_err(|_| damaged("has an FDE with no CIE"))?].1;
                            let fde = place(layout, &record);
                            links.push((fde.offset, cie.offset));
                        }
                        Some(_) => {}
                    }
                }
                layout.check_limits(&object.file.name)?;
            }
        }
        Ok(Self { start, links })
    }

    /// Points each FDE at its CIE.
    pub(crate) fn connect(&self, read_only: &mut [u8]) {
        for &(fde, cie) in &self.links {
            let field = fde + CIE_FIELD;
            let distance = (field - cie) as u32;
            read_only[field as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        }
    }
}

struct Record<'a> {
    start: u64,
    bytes: &'a [u8],
    relocations: &'a [Relocation],
    /// For an FDE, where its CIE starts.
    cie: Option<u64>,
}

fn records<'a>(section: &Section<'a>) -> Result<SmallVec<[Record<'a>; 4]>, &'static str> {
    let offset = |relocation: &Relocation| relocation.r_offset.get(LE);
    let mut relocations = section.relocations;
    if !relocations.is_sorted_by_key(offset) {
        return Err("has its relocations out of order");
    }
    let mut records = SmallVec::new();
    let mut rest = section.bytes;
    while !rest.is_empty() {
        let start = (section.bytes.len() - rest.len()) as u64;
        let word = |at: u64| Some(u32::from_le_bytes(*rest.get(at as usize..)?.first_chunk()?));
        let (length, back) = (word(0).ok_or("is cut short")?, word(CIE_FIELD));
        let (bytes, own);
        (bytes, rest) = rest.split_at_checked(length as usize + 4).ok_or("is cut short")?;
        let end = start + bytes.len() as u64;
        (own, relocations) =
            relocations.split_at(relocations.partition_point(|it| offset(it) < end));
        match (length, back) {
            // A terminator, which would hide the records of all later objects.
            (0, _) => {}
            (4.., Some(back)) => {
                let cie = (back != 0).then(|| (start + CIE_FIELD).wrapping_sub(back.into()));
                records.push(Record { start, bytes, relocations: own, cie });
            }
            _ => return Err("has a record that is too short"),
        }
    }
    Ok(records)
}

fn describes_loaded_code(object: &Object<'_>, fde: &Record<'_>) -> bool {
    let field = fde.start + FUNCTION_FIELD;
    let relocation = fde.relocations.first().filter(|it| it.r_offset.get(LE) == field);
    let symbol = relocation.and_then(|it| object.symbols.get(it.r_sym(LE, false) as usize));
    symbol.and_then(|it| object.home(it)).and_then(Section::class) == Some(Class::Code)
}
