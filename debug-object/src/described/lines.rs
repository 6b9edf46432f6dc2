//! A DWARF 4 line table for one function.
//!
//! The table is a program for a small machine whose registers are an address, a file and a line.
//! A *special opcode* advances the address and the line a little and emits a row, all in one byte.

use gimli::constants::*;

use super::{Function, write};
use crate::record::{begin_record, set_length};

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub(super) offset: u64,
    pub(super) file: u32,
    pub(super) line: u32,
}

/// Special opcodes start here, and change the line by `LINE_BASE..LINE_BASE + LINE_RANGE`.
const OPCODE_BASE: u8 = 13;
const LINE_BASE: i8 = -3;
const LINE_RANGE: u8 = 8;
/// How many operands each standard opcode takes.
const OPERAND_COUNTS: [u8; OPCODE_BASE as usize - 1] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];

pub(super) fn write(output: &mut Vec<u8>, function: &Function) {
    let unit = begin_record(output);
    output.extend_from_slice(&4_u16.to_le_bytes());
    write_header(output, &function.files);
    if !function.rows.is_empty() {
        write_program(output, function);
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

fn write_program(output: &mut Vec<u8>, function: &Function) {
    output.extend_from_slice(&[0, 9, DW_LNE_set_address.0]);
    output.extend_from_slice(&function.code.start.0.to_le_bytes());
    let mut state = Row { offset: 0, file: 1, line: 1 };
    for (index, &row) in function.rows.iter().enumerate() {
        let row = if index == 0 { Row { offset: 0, ..row } } else { row };
        if row.file != state.file {
            output.push(DW_LNS_set_file.0);
            write::unsigned(output, row.file.into());
        }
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
    advance(output, function.size() - state.offset);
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
