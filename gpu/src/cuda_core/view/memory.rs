//! Reading at the addresses of the [map](super::map).

use jitscope_debug_object::Address;

use super::View;
use super::map::{Area, CELL_SIZE, FRAME_SIZE, RETURN_ADDRESS_SIZE, STACK_SIZE};
use crate::cuda_core::cubin::Base;
use crate::cuda_core::location::Activation;
use crate::cuda_core::state::{Space, Thread};

const POINTER_SIZE: usize = size_of::<u64>();

/// A pointer to shared or local memory means another byte in each block or thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pointers {
    /// They are as on the GPU, and lead to the memory of this thread.
    Of(usize),
    /// For a debugger that does not say which thread it is reading for. Those that a thread has in
    /// its own memory and registers are changed into its addresses on the map. Others lead nowhere.
    Mapped,
}

impl View<'_> {
    /// Reads up to the first byte that the core lacks, and returns how many that was.
    pub fn read(&self, address: Address, into: &mut [u8], pointers: Pointers) -> usize {
        let Some((area, number, offset)) = Area::at(address) else {
            return self.read_generic(address, into, pointers).unwrap_or(0);
        };
        let Some(thread) = self.threads.get(number) else { return 0 };
        // Pointers are recognised whole.
        let skipped = offset as usize % POINTER_SIZE;
        let size = (skipped + into.len()).next_multiple_of(POINTER_SIZE);
        let mut bytes = self.area(thread, area, offset - skipped as u64, size).unwrap_or_default();
        for word in bytes.as_chunks_mut().0.iter_mut().filter(|_| pointers == Pointers::Mapped) {
            let (space, offset) = thread.resolve(u64::from_le_bytes(*word));
            if let Some(area) = Area::of(space) {
                *word = (area.start(number) + offset).0.to_le_bytes();
            }
        }
        fill(into, bytes.get(skipped..).unwrap_or_default())
    }

    fn read_generic(&self, address: Address, into: &mut [u8], pointers: Pointers) -> Option<usize> {
        if let Some(&device) = self.symbols.code.get(address) {
            return Some(fill(into, self.modules.at(device, address)?.code(address)?));
        }
        let thread = match pointers {
            Pointers::Of(number) => self.threads.get(number)?,
            Pointers::Mapped => {
                self.threads.first().filter(|it| it.resolve(address.0).0 == Space::Generic)?
            }
        };
        Some(self.modules.core.read_some(thread, Space::Generic, address.0, into))
    }

    /// What there is of `size` bytes, and perhaps more.
    fn area(&self, thread: &Thread, area: Area, offset: u64, size: usize) -> Option<Vec<u8>> {
        let core = &self.modules.core;
        let (whole, skipped) = match area {
            Area::Stack => {
                let callers = core.callers(thread).ok()?.into_iter();
                let callers = callers.take((STACK_SIZE / RETURN_ADDRESS_SIZE) as usize - 1);
                (callers.flat_map(|pc| pc.0.to_le_bytes()).collect(), offset)
            }
            Area::Cells => {
                let base = *self.symbols.cells.get((offset % FRAME_SIZE / CELL_SIZE) as usize)?;
                (self.cell(thread, (offset / FRAME_SIZE) as usize, base)?, offset % CELL_SIZE)
            }
            Area::Local | Area::Shared | Area::Parameters => {
                let mut bytes = vec![0; size];
                let length = core.read_some(thread, area.space()?, offset, &mut bytes);
                bytes.truncate(length);
                (bytes, 0)
            }
        };
        Some(whole.get(skipped as usize..)?.to_vec())
    }

    /// The value of `base` in the frame that is `depth` calls out.
    fn cell(&self, thread: &Thread, depth: usize, base: Base) -> Option<Vec<u8>> {
        let core = &self.modules.core;
        let (mut frame, mut address) = (Activation::innermost(core, thread), thread.lane.pc);
        for &caller in core.callers(thread).unwrap_or_default().get(..depth)? {
            frame = frame.caller(self.modules.at(thread.sm.device, address), address);
            address = caller - 1;
        }
        let code = self.modules.at(thread.sm.device, address)?;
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
}

fn fill(into: &mut [u8], bytes: &[u8]) -> usize {
    let length = bytes.len().min(into.len());
    into[..length].copy_from_slice(&bytes[..length]);
    length
}
