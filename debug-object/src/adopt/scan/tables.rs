//! The sections that can be read from end to end, without a unit to say what is where.

use gimli::constants::*;

use super::abbreviations::narrow;
use super::cursor::{Cursor, Result};
use super::state::ScanState;
use crate::linked::DwarfSection::{self, Aranges, Frame, Info, Line, LineStr, Macro, Str};

pub(super) fn scan(state: &mut ScanState<'_>) -> Result {
    state.records(Line, line_table)?;
    state.records(DwarfSection::StrOffsets, string_offsets)?;
    state.records(Aranges, address_ranges)?;
    state.records(Frame, frame_record)?;
    let mut input = state.cursor(Macro, 0);
    while !input.is_empty() {
        macro_table(state, &mut input)?;
    }
    Ok(())
}

/// From DWARF 5, the header's folders and files may name their strings by offset.
fn line_table<'a>(
    state: &mut ScanState<'a>,
    start: usize,
    mut input: Cursor<'a>,
    width: u8,
) -> Result {
    state.mark(Line, start);
    if input.version(2, &[2, 3, 4, 5])? < 5 {
        let length = input.fixed(width)?;
        return input.skip(length);
    }
    input.address_size()?;
    input.skip(1)?;
    let length = input.fixed(width)?;
    let mut header = input.split(length)?;
    // The sizes of instructions, the default for is_stmt, and the range of special opcodes.
    header.skip(5)?;
    let opcode_base = header.byte()?;
    header.skip(opcode_base.saturating_sub(1).into())?;
    line_paths(state, &mut header, width)?;
    line_paths(state, &mut header, width)
}

/// A table of folders or of files: the form of each column, then the rows.
fn line_paths<'a>(state: &mut ScanState<'a>, input: &mut Cursor<'a>, width: u8) -> Result {
    let mut forms = Vec::new();
    for _ in 0..input.byte()? {
        input.leb()?;
        forms.push(DwForm(narrow(input.leb()?)));
    }
    let rows = input.leb()?;
    for _ in (0..rows).take_while(|_| !forms.is_empty()) {
        for &form in &forms {
            match form {
                DW_FORM_line_strp => _ = state.offset(input, width, LineStr)?,
                DW_FORM_strp => _ = state.offset(input, width, Str)?,
                DW_FORM_string => _ = input.c_string()?,
                DW_FORM_udata => _ = input.leb()?,
                DW_FORM_data1 => input.skip(1)?,
                DW_FORM_data2 => input.skip(2)?,
                DW_FORM_data4 => input.skip(4)?,
                DW_FORM_data8 => input.skip(8)?,
                DW_FORM_data16 => input.skip(16)?,
                DW_FORM_block => {
                    let length = input.leb()?;
                    input.skip(length)?;
                }
                _ => {
                    return Err(
                        input.error(format_args!("the form {:#x} is not supported", form.0))
                    );
                }
            }
        }
    }
    Ok(())
}

fn string_offsets<'a>(
    state: &mut ScanState<'a>,
    _: usize,
    mut input: Cursor<'a>,
    width: u8,
) -> Result {
    input.version(2, &[5])?;
    input.skip(2)?;
    while !input.is_empty() {
        state.offset(&mut input, width, Str)?;
    }
    Ok(())
}

fn address_ranges<'a>(
    state: &mut ScanState<'a>,
    _: usize,
    mut input: Cursor<'a>,
    width: u8,
) -> Result {
    input.version(2, &[2])?;
    state.offset(&mut input, width, Info)?;
    input.address_size()
}

/// A CIE, which starts with all ones, or an FDE, which starts with the offset of its CIE.
fn frame_record<'a>(
    state: &mut ScanState<'a>,
    start: usize,
    mut input: Cursor<'a>,
    width: u8,
) -> Result {
    let mut cie = input;
    if cie.take(width.into())?.iter().all(|&byte| byte == 0xff) {
        state.mark(Frame, start);
        cie.version(1, &[1, 3, 4])?;
        cie.c_string().map(drop)
    } else {
        state.link(&mut input, width, Frame)?;
        input.skip(16)
    }
}

fn macro_table<'a>(state: &mut ScanState<'a>, input: &mut Cursor<'a>) -> Result {
    const IS_64_BIT: u8 = 1;
    const HAS_LINES: u8 = 2;
    state.mark(Macro, input.position);
    input.version(2, &[4, 5])?;
    let flags = input.byte()?;
    if flags & !(IS_64_BIT | HAS_LINES) != 0 {
        return Err(input.error("the table defines operations of its own"));
    }
    let width = if flags & IS_64_BIT == 0 { 4 } else { 8 };
    if flags & HAS_LINES != 0 {
        state.link(input, width, Line)?;
    }
    loop {
        match DwMacro(input.byte()?) {
            DwMacro(0) => return Ok(()),
            DW_MACRO_define | DW_MACRO_undef => _ = (input.leb()?, input.c_string()?),
            DW_MACRO_define_strp | DW_MACRO_undef_strp => {
                _ = (input.leb()?, state.offset(input, width, Str)?);
            }
            DW_MACRO_start_file | DW_MACRO_define_strx | DW_MACRO_undef_strx => {
                _ = (input.leb()?, input.leb()?);
            }
            DW_MACRO_end_file => {}
            DW_MACRO_import => state.link(input, width, Macro)?,
            DwMacro(other) => {
                return Err(input.error(format_args!("the operation {other:#x} is not supported")));
            }
        }
    }
}
