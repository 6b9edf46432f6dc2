//! The line tables of optimised code, which `nvcc -lineinfo` writes with no `.debug_info`.
//!
//! An opcode of NVIDIA's own says that the rows which follow are an inlined call: it gives the
//! number of the row that made the call, and where in `.debug_str` the function's name is.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, IncompleteLineProgram, LineInstruction,
    LineRow, LittleEndian, Reader,
};
use jitscope_debug_object::ranges::IntervalIndex;
use jitscope_debug_object::{Address, demangle};

use super::die::Slice;
use super::site::Site;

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
    code: IntervalIndex<usize>,
    files: Vec<String>,
    strings: Vec<u8>,
}

impl LineInfo {
    /// Damage ends the reading, and what came before it is kept.
    pub(super) fn read(lines: &[u8], strings: &[u8]) -> Self {
        let (mut rows, mut files, mut code) = (Vec::new(), Vec::new(), Vec::new());
        for (program, end) in programs(lines) {
            let header = program.header();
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
        }
        Self { rows, code: code.into_iter().collect(), files, strings: strings.to_vec() }
    }

    pub(super) fn starts(&self, code: Range<Address>) -> Vec<Address> {
        let rows = self.code.overlapping(code.clone());
        let starts = rows.map(|&at| Address(self.rows[at].address).max(code.start));
        starts.collect::<BTreeSet<_>>().into_iter().collect()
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

/// Each with where it ends.
fn programs(lines: &[u8]) -> impl Iterator<Item = (IncompleteLineProgram<Slice<'_>>, usize)> {
    let (section, mut offset) = (DebugLine::new(lines, LittleEndian), 0);
    std::iter::from_fn(move || {
        let program = section.program(DebugLineOffset(offset), 8, None, None).ok()?;
        let header = program.header();
        offset += usize::from(header.format().initial_length_size()) + header.unit_length();
        Some((program, offset))
    })
}

/// gdb gives up at an opcode that it does not know, so each becomes one that sets no discriminator.
pub(super) fn plain(lines: &[u8]) -> Vec<u8> {
    let mut copy = lines.to_vec();
    for (program, _) in programs(lines) {
        let mut instructions = program.header().instructions();
        while let Ok(Some(instruction)) = instructions.next_instruction(program.header()) {
            if let LineInstruction::UnknownExtended(_, operands) = instruction {
                let start = operands.offset_from(Slice::new(lines, LittleEndian));
                if let [opcode, padding @ .., last] = &mut copy[start - 1..start + operands.len()] {
                    (*opcode, *last) = (gimli::DW_LNE_set_discriminator.0, 0);
                    padding.fill(0x80);
                }
            }
        }
    }
    copy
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
