//! A DWARF 4 line table for one function.
//!
//! The table is a program for a small machine whose registers are an address, a file and a line.
//! A *special opcode* advances the address and the line a little and emits a row, all in one byte.

use gimli::constants::*;

use super::code::{Code, Part};
use super::write;
use crate::record::{begin_record, set_length};

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub(super) offset: u64,
    pub(super) file: u32,
    pub(super) line: u32,
    /// Zero for none.
    pub(super) column: u32,
    pub(super) ends_prologue: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prologue {
    /// Debuggers guess where it ends.
    Unmarked,
    Empty,
}

/// Special opcodes start here, and change the line by `LINE_BASE..LINE_BASE + LINE_RANGE`.
const OPCODE_BASE: u8 = 13;
const LINE_BASE: i8 = -3;
const LINE_RANGE: u8 = 8;
/// How many operands each standard opcode takes.
const OPERAND_COUNTS: [u8; OPCODE_BASE as usize - 1] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];

pub(super) fn write(
    output: &mut Vec<u8>,
    files: &[Vec<u8>],
    rows: &[Row],
    code: &Code,
    prologue: Prologue,
) {
    let unit = begin_record(output);
    output.extend_from_slice(&4_u16.to_le_bytes());
    write_header(output, files);
    if !rows.is_empty() {
        output.extend((prologue == Prologue::Empty).then_some(DW_LNS_set_prologue_end.0));
        code.parts().for_each(|part| write_sequence(output, rows, &part));
    }
    set_length(output, unit);
}

fn write_header(output: &mut Vec<u8>, files: &[Vec<u8>]) {
    let header = begin_record(output);
    let (instruction_size, operations, is_statement) = (1, 1, 1);
    output.extend_from_slice(&[instruction_size, operations, is_statement]);
    output.extend_from_slice(&[LINE_BASE as u8, LINE_RANGE, OPCODE_BASE]);
    output.extend_from_slice(&OPERAND_COUNTS);
    // No folders, then each file with no folder, time or size.
    output.push(0);
    for file in files {
        write::text(output, file);
        output.extend_from_slice(&[0; 3]);
    }
    output.push(0);
    set_length(output, header);
}

fn write_sequence(output: &mut Vec<u8>, rows: &[Row], Part { offsets, addresses }: &Part) {
    // Unless a row starts with the part, it starts within the one before, or else before the first.
    let mut first = rows.partition_point(|row| row.offset < offsets.start);
    if rows.get(first).is_none_or(|row| row.offset > offsets.start) {
        first = first.saturating_sub(1);
    }
    let rest = rows[first + 1..].iter().copied().take_while(|row| row.offset < offsets.end);

    output.extend_from_slice(&[0, 9, DW_LNE_set_address.0]);
    output.extend_from_slice(&addresses.start.0.to_le_bytes());
    let mut state =
        Row { offset: offsets.start, file: 1, line: 1, column: 0, ends_prologue: false };
    for row in [Row { offset: offsets.start, ..rows[first] }].into_iter().chain(rest) {
        if row.file != state.file {
            output.push(DW_LNS_set_file.0);
            write::unsigned(output, row.file.into());
        }
        if row.column != state.column {
            output.push(DW_LNS_set_column.0);
            write::unsigned(output, row.column.into());
        }
        output.extend(row.ends_prologue.then_some(DW_LNS_set_prologue_end.0));
        let (bytes, lines) =
            (row.offset - state.offset, i64::from(row.line) - i64::from(state.line));
        if let Some(opcode) = special_opcode(bytes, lines) {
            output.push(opcode);
        } else {
            advance(output, bytes);
            output.push(DW_LNS_advance_line.0);
            write::signed(output, lines);
            output.push(DW_LNS_copy.0);
        }
        state = row;
    }
    advance(output, offsets.end - state.offset);
    output.extend_from_slice(&[0, 1, DW_LNE_end_sequence.0]);
}

fn special_opcode(bytes: u64, lines: i64) -> Option<u8> {
    let lines =
        u8::try_from(lines - i64::from(LINE_BASE)).ok().filter(|&lines| lines < LINE_RANGE)?;
    u8::try_from(bytes).ok()?.checked_mul(LINE_RANGE)?.checked_add(OPCODE_BASE + lines)
}

fn advance(output: &mut Vec<u8>, bytes: u64) {
    output.push(DW_LNS_advance_pc.0);
    write::unsigned(output, bytes);
}
