//! The line tables of optimised code, which `nvcc -lineinfo` writes with no `.debug_info`.
//!
//! An opcode of NVIDIA's own says that the rows which follow are an inlined call: it gives the
//! number of the row that made the call, and where in `.debug_str` the function's name is.

use std::ops::Range;
use std::path::Path;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, IncompleteLineProgram, LineInstruction,
    LineRow, LittleEndian, Reader,
};
use jitscope_debug_object::demangle;

use super::die::Slice;
use super::site::Site;
use crate::ids::Address;
use crate::ranges::Ranges;

const INLINED_CALL: DwLne = DwLne(0x90);
const MAX_DEPTH: usize = 256;

struct Row {
    address: u64,
    /// Indexes [`LineInfo::files`].
    file: Option<usize>,
    line: Option<u32>,
    /// The row of the call, which is an earlier one, and the offset of the callee's name.
    inlined: Option<(usize, usize)>,
}

pub(super) struct LineInfo {
    rows: Vec<Row>,
    /// The row of each range of code.
    code: Ranges<usize>,
    files: Vec<String>,
    strings: Vec<u8>,
}

impl LineInfo {
    /// Damage ends the reading, and what came before it is kept.
    pub(super) fn read(lines: &[u8], strings: &[u8]) -> Self {
        let (mut rows, mut files, mut code, mut offset) = (Vec::new(), Vec::new(), Vec::new(), 0);
        let section = DebugLine::new(lines, LittleEndian);
        while let Ok(program) = section.program(DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            let end =
                offset + usize::from(header.format().initial_length_size()) + header.unit_length();
            // The header ends with where this table's names start.
            let names = lines[..end - header.raw_program_buf().len()].last_chunk();
            let names = names.map_or(0, |&bytes| u32::from_le_bytes(bytes) as usize);
            let first_file = files.len();
            files.extend(header.file_names().iter().map(|file| {
                let text = |value: AttributeValue<Slice>| match value {
                    AttributeValue::String(text) => text.to_string_lossy().into_owned(),
                    _ => String::new(),
                };
                let folder = file.directory(header).map(text).unwrap_or_default();
                Path::new(&folder).join(text(file.path_name())).display().to_string()
            }));
            let _ = read_rows(program, first_file..files.len(), names, &mut rows, &mut code);
            offset = end;
        }
        Self { rows, code: code.into_iter().collect(), files, strings: strings.to_vec() }
    }

    /// Innermost first. The outermost function has no name here.
    pub(super) fn sites(&self, address: u64) -> Vec<Site> {
        let innermost = self.code.overlapping(Address(address)..Address(address) + 1).next();
        let rows = std::iter::successors(innermost.map(|&at| &self.rows[at]), |row| {
            Some(&self.rows[row.inlined?.0])
        });
        let name =
            |offset| self.strings.get(offset..)?.split(|&byte| byte == 0).next().map(demangle);
        let site = |row: &Row| Site {
            function: row.inlined.and_then(|(_, offset)| name(offset)),
            file: row.file.map(|file| self.files[file].clone()),
            line: row.line,
        };
        rows.take(MAX_DEPTH).map(site).collect()
    }
}

fn read_rows(
    mut program: IncompleteLineProgram<Slice>,
    files: Range<usize>,
    names: usize,
    rows: &mut Vec<Row>,
    code: &mut Vec<(Range<Address>, usize)>,
) -> gimli::Result<()> {
    let (mut state, mut instructions) =
        (LineRow::new(program.header()), program.header().instructions());
    let (mut sequence, mut inlined) = (rows.len(), None);
    while let Some(instruction) = instructions.next_instruction(program.header())? {
        if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
            let (caller, name) =
                (operands.read_uleb128()? as usize, operands.read_uleb128()? as usize);
            let caller = caller.checked_sub(1).and_then(|it| (sequence..rows.len()).nth(it));
            inlined = caller.map(|caller| (caller, names.saturating_add(name)));
        } else if state.execute(instruction, &mut program)? {
            if rows.len() > sequence && rows[rows.len() - 1].address < state.address() {
                code.push((
                    Address(rows[rows.len() - 1].address)..Address(state.address()),
                    rows.len() - 1,
                ));
            }
            if state.end_sequence() {
                (sequence, inlined) = (rows.len(), None);
            } else {
                let file = (state.file_index() as usize)
                    .checked_sub(1)
                    .and_then(|it| files.clone().nth(it));
                let line = state.line().and_then(|line| line.get().try_into().ok());
                rows.push(Row { address: state.address(), file, line, inlined });
            }
            state.reset(program.header());
        }
    }
    Ok(())
}
