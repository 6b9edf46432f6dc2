//! `SHF_MERGE` sections: strings and constants of which a link keeps one copy each.

use foldhash::HashMap;
use object::{LittleEndian as LE, elf};

use super::position::Position;
use crate::input::Section;

/// One string or constant of an input section, and where its copy is.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) start: u64,
    pub(crate) to: Position,
}

#[derive(Default)]
pub(crate) struct ConstantPool<'a> {
    /// By contents and alignment.
    placed: HashMap<(&'a [u8], u64), Position>,
}

impl<'a> ConstantPool<'a> {
    /// Takes `section` apart, and has `place` find room for each piece that is new, given its
    /// offset, bytes and alignment. Returns `None` for a section that must stay whole.
    pub(crate) fn merge(
        &mut self,
        section: &Section<'a>,
        mut place: impl FnMut(u64, &'a [u8], u64) -> Position,
    ) -> Option<Box<[Piece]>> {
        let unit = section.header.sh_entsize.get(LE) as usize;
        let divisible = !section.bytes.is_empty() && section.bytes.len().is_multiple_of(unit);
        if !section.has(elf::SHF_MERGE) || !divisible || !section.relocations.is_empty() {
            return None;
        }
        let mut pieces = Vec::new();
        let mut rest = section.bytes;
        while !rest.is_empty() {
            let start = (section.bytes.len() - rest.len()) as u64;
            let length =
                if section.has(elf::SHF_STRINGS) { string_length(rest, unit) } else { unit };
            let bytes;
            (bytes, rest) = rest.split_at(length);
            // A piece is only as aligned as its offset shows it to have been.
            let align = 1 << (start | section.align()).trailing_zeros();
            let to =
                *self.placed.entry((bytes, align)).or_insert_with(|| place(start, bytes, align));
            pieces.push(Piece { start, to });
        }
        Some(pieces.into())
    }
}

/// With the terminator, for characters of `unit` bytes.
fn string_length(bytes: &[u8], unit: usize) -> usize {
    let end = bytes.chunks(unit).position(|character| character.iter().all(|&byte| byte == 0));
    end.map_or(bytes.len(), |characters| (characters + 1) * unit)
}
