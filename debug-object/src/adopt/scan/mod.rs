//! Finding every field of finished DWARF that holds an offset into a DWARF section.
//!
//! Such fields are in unit headers, attributes, expressions, line table headers, string offset
//! tables, macros, address ranges and FDEs. A field that is missed would point into a neighbour
//! once merged, so anything unknown is an error. So is damage of the kinds that make a debugger
//! give up on a whole file, since that file will be everyone's.
//!
//! gimli reads values, but does not say where they were, which is all that matters here.

#![allow(non_upper_case_globals, reason = "gimli spells constants as the standard does")]

mod abbreviations;
mod attribute;
mod cursor;
mod expression;
mod lists;
mod state;
mod tables;
mod unit;
mod units;

use self::abbreviations::Abbreviations;
use self::state::ScanState;
use crate::Error;
use crate::linked::{DwarfSection, Merger};

/// Records the references in `dwarf`, and trims its sections so that others can follow them.
pub(crate) fn find_references(dwarf: &mut Merger) -> Result<(), Error> {
    let mut state = ScanState::new(dwarf);
    state.check_strings()?;
    let abbreviations = Abbreviations::read(&mut state)?;
    tables::scan(&mut state)?;
    for section in [DwarfSection::Info, DwarfSection::Types] {
        units::scan(section, &abbreviations, &mut state)?;
    }
    let (references, lengths) = state.finish()?;
    references.into_iter().for_each(|(section, reference)| dwarf.refer(section, reference));
    lengths.into_iter().for_each(|(section, length)| dwarf.resize(section, length));
    Ok(())
}
