//! Line tables that no `.debug_info` leads to, as `nvcc -lineinfo` and assemblers write them.
//!
//! An opcode of NVIDIA's own says that the rows which follow are an inlined call: it gives the
//! number of the row that made the call, and where in `.debug_str` the function's name is.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use gimli::{
    AttributeValue, ColumnType, DebugLine, DebugLineOffset, DwLne, EndianSlice,
    IncompleteLineProgram, LineInstruction, LineRow, LittleEndian, Reader,
};
use jitscope_debug_object::image::Image as Elf;
use jitscope_debug_object::ranges::IntervalIndex;
use jitscope_debug_object::{Address, Frame, demangle};

type Slice<'a> = EndianSlice<'a, LittleEndian>;

const INLINED_CALL: DwLne = DwLne(0x90);
/// An extended opcode's zero, its length and itself.
const SET_ADDRESS: [u8; 3] = [0, 9, gimli::DW_LNE_set_address.0];
const MAX_DEPTH: usize = 256;

struct Row {
    address: u64,
    /// Indexes [`LineInfo::files`].
    file: Option<usize>,
    line: Option<u32>,
    column: Option<u32>,
    /// The row of the call, which is an earlier one, and the offset of the callee's name.
    inlined: Option<(usize, usize)>,
}

pub(crate) struct LineInfo {
    rows: Vec<Row>,
    /// The row of each range of code.
    code: IntervalIndex<usize>,
    files: Vec<String>,
    strings: Vec<u8>,
}

impl LineInfo {
    /// Damage ends the reading, and what came before it is kept.
    pub(crate) fn read(elf: &Elf) -> Self {
        let [lines, strings, paths] = [".debug_line", ".debug_str", ".debug_line_str"]
            .map(|it| elf.contents(it).unwrap_or_default());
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
                    AttributeValue::DebugLineStrRef(at) => {
                        String::from_utf8_lossy(string_at(paths, at.0).unwrap_or_default())
                            .into_owned()
                    }
                    _ => String::new(),
                };
                let folder = file.directory(header).map(text).unwrap_or_default();
                Path::new(&folder).join(text(file.path_name())).display().to_string()
            }));
            let _ = read_rows(program, first_file..files.len(), names, &mut rows, &mut code);
        }
        Self { rows, code: code.into_iter().collect(), files, strings: strings.to_vec() }
    }

    pub(crate) fn starts(&self, code: Range<Address>) -> Vec<Address> {
        let rows = self.code.overlapping(code.clone());
        let starts = rows.map(|&at| Address(self.rows[at].address).max(code.start));
        starts.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Innermost first. The outermost function has no name here.
    pub(crate) fn frames(&self, address: Address) -> Vec<Frame> {
        let innermost = self.code.overlapping(address..address + 1).next();
        let rows = std::iter::successors(innermost.map(|&at| &self.rows[at]), |row| {
            Some(&self.rows[row.inlined?.0])
        });
        let frame = |row: &Row| {
            let mut frame = Frame::default();
            frame.function =
                row.inlined.and_then(|(_, at)| string_at(&self.strings, at)).map(demangle);
            frame.file = row.file.map(|file| self.files[file].clone());
            (frame.line, frame.column) = (row.line, row.column);
            frame
        };
        rows.take(MAX_DEPTH).map(frame).collect()
    }
}

fn string_at(strings: &[u8], offset: usize) -> Option<&[u8]> {
    strings.get(offset..)?.split(|&byte| byte == 0).next()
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
/// Rows at an address that is not wanted are marked as a linker marks those of discarded code.
pub(crate) fn plain(lines: &[u8], is_wanted: &dyn Fn(Address) -> bool) -> Vec<u8> {
    let mut copy = lines.to_vec();
    for (program, _) in programs(lines) {
        let (header, mut is_kept) = (program.header(), None);
        let mut rest = header.raw_program_buf();
        let mut instructions = header.instructions();
        while let Ok(Some(instruction)) = instructions.next_instruction(header) {
            match instruction {
                LineInstruction::UnknownExtended(_, operands) => {
                    let start = operands.offset_from(Slice::new(lines, LittleEndian));
                    let bytes = &mut copy[start - 1..start + operands.len()];
                    if let [opcode, padding @ .., last] = bytes {
                        (*opcode, *last) = (gimli::DW_LNE_set_discriminator.0, 0);
                        padding.fill(0x80);
                    }
                }
                LineInstruction::SetAddress(address) => {
                    // gimli does not say where an instruction is.
                    let encoded = [&SET_ADDRESS[..], &address.to_le_bytes()].concat();
                    let found = rest.windows(encoded.len()).position(|it| it == encoded);
                    let Some(at) = found else { continue };
                    rest = rest.range_from(at + encoded.len()..);
                    if !*is_kept.get_or_insert_with(|| is_wanted(Address(address))) {
                        let end = rest.offset_from(Slice::new(lines, LittleEndian));
                        copy[end - size_of::<u64>()..end].fill(0xff);
                    }
                }
                LineInstruction::EndSequence => is_kept = None,
                _ => {}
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
                    .checked_sub(usize::from(program.header().version() < 5))
                    .and_then(|it| files.clone().nth(it));
                let line = state.line().and_then(|line| line.get().try_into().ok());
                let column = match state.column() {
                    ColumnType::Column(column) => column.get().try_into().ok(),
                    ColumnType::LeftEdge => None,
                };
                rows.push(Row { address: state.address(), file, line, column, inlined });
            }
            state.reset(program.header());
        }
    }
    Ok(())
}
