//! What one thread has in the areas of the [map](super::map).

use jitscope_debug_object::Address;

use super::map::{Area, CELL_SIZE, FRAME_SIZE, RETURN_ADDRESS_SIZE, STACK_SIZE};
use crate::cuda::cubin::{Base, Cubin, Physical};
use crate::cuda::location::{Activation, Home};
use crate::cuda::thread_state::{Bank, Space, ThreadState};

/// A change to a thread.
#[derive(Debug, PartialEq, Eq)]
pub enum Store {
    Register(Bank, u32, u32),
    Memory(Space, u64, Vec<u8>),
}

pub(super) struct Areas<'a> {
    pub(super) thread: &'a dyn ThreadState,
    pub(super) cubin_at: &'a dyn Fn(Address) -> Option<&'a Cubin>,
    /// What each cell of a frame holds.
    pub(super) cells: &'a [Base],
    /// How many frames the stack has room for below the innermost.
    pub(super) free_frames: u64,
}

/// One virtual register, or the frame's address, in one frame.
struct Cell<'a> {
    frame: Activation<'a>,
    code: &'a Cubin,
    address: Address,
    base: Base,
}

impl<'a> Areas<'a> {
    /// What there is of `size` bytes, and perhaps more.
    pub(super) fn read(&self, area: Area, offset: u64, size: usize) -> Option<Vec<u8>> {
        let (whole, skipped) = match area {
            Area::Stack => {
                let callers = self.thread.callers()?.into_iter();
                let callers = callers.take((STACK_SIZE / RETURN_ADDRESS_SIZE) as usize - 1);
                let used = offset.checked_sub(self.free_frames * RETURN_ADDRESS_SIZE)?;
                (callers.flat_map(|pc| pc.0.to_le_bytes()).collect(), used)
            }
            Area::Cells => (self.cell(offset)?.read()?, offset % CELL_SIZE),
            Area::Indices => {
                let words = self.thread.indices()?.into_iter().flatten();
                (words.flat_map(u32::to_le_bytes).collect(), offset)
            }
            Area::Local | Area::Shared | Area::Parameters => {
                let mut bytes = vec![0; size];
                let length = self.thread.read(area.space()?, offset, &mut bytes);
                bytes.truncate(length);
                (bytes, 0)
            }
        };
        Some(whole.get(skipped as usize..)?.to_vec())
    }

    /// What writing `bytes` comes to. `None` if some of them are kept nowhere.
    pub(super) fn stores(&self, area: Area, offset: u64, bytes: &[u8]) -> Option<Vec<Store>> {
        match area {
            Area::Cells => self.cell(offset)?.stores((offset % CELL_SIZE) as usize, bytes),
            _ => Some(vec![Store::Memory(area.space()?, offset, bytes.to_vec())]),
        }
    }

    fn cell(&self, offset: u64) -> Option<Cell<'a>> {
        let base = *self.cells.get((offset % FRAME_SIZE / CELL_SIZE) as usize)?;
        let (mut frame, mut address) = (Activation::innermost(self.thread), self.thread.pc());
        let depth = (offset / FRAME_SIZE).checked_sub(self.free_frames)? as usize;
        let callers = if depth == 0 { Vec::new() } else { self.thread.callers()? };
        for &caller in callers.get(..depth)? {
            frame = frame.caller((self.cubin_at)(address), address);
            address = caller - 1;
        }
        Some(Cell { frame, code: (self.cubin_at)(address)?, address, base })
    }
}

impl Cell<'_> {
    fn read(&self) -> Option<Vec<u8>> {
        let &Self { ref frame, code, address, base } = self;
        let mut cell = vec![0; CELL_SIZE as usize];
        let Base::Register(register) = base else {
            fill(&mut cell, &frame.base(code, address, base).ok()?.to_le_bytes());
            return Some(cell);
        };
        // The debugger knows which words are dead. A live one that was lost ends the cell.
        let live_ranges = code.live_ranges(address, register);
        let is_live =
            |word| live_ranges.iter().any(|it| it.word == word && it.code.contains(&address));
        for (at, byte) in frame.virtual_register(code, address, register).into_iter().enumerate() {
            match byte {
                Some(byte) => cell[at] = byte,
                None if is_live(at as u32 / 4) => return Some(cell[..at].to_vec()),
                None => {}
            }
        }
        Some(cell)
    }

    /// The code may go on with any copy of a word, so all are changed.
    fn stores(&self, offset: usize, bytes: &[u8]) -> Option<Vec<Store>> {
        let Base::Register(register) = self.base else { return None };
        let (written, mut stores) = (offset..offset + bytes.len(), Vec::new());
        for word in written.start / 4..written.end.div_ceil(4) {
            let before = stores.len();
            for (home, shift) in self.frame.copies(self.code, self.address, register, word as u32) {
                let mut value = self.frame.word(home)?.to_le_bytes();
                for (byte, at) in value[shift as usize / 8..].iter_mut().zip(4 * word..) {
                    if written.contains(&at) {
                        *byte = bytes[at - offset];
                    }
                }
                stores.push(match home {
                    Home::Computed(_) => return None,
                    Home::Local(at) => Store::Memory(Space::Local, at.into(), value.into()),
                    Home::Register(Physical(bank, number)) => {
                        Store::Register(bank, number, u32::from_le_bytes(value))
                    }
                });
            }
            if stores.len() == before {
                return None;
            }
        }
        Some(stores)
    }
}

pub(super) fn fill(into: &mut [u8], bytes: &[u8]) -> usize {
    let length = bytes.len().min(into.len());
    into[..length].copy_from_slice(&bytes[..length]);
    length
}
