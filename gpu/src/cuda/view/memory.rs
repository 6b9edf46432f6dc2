//! Reading at the addresses of the [map](super::map).

use jitscope_debug_object::Address;

use super::View;
use super::areas::{Areas, fill};
use super::map::Area;
use crate::cuda::state::Dumped;
use crate::cuda::thread_state::Space;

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
        let areas = Areas {
            thread: &Dumped(&self.modules.core, thread),
            cubin_at: &|address| self.modules.at(thread.sm.device, address),
            cells: self.symbols.cells(),
            free_frames: 0,
        };
        let mut bytes = areas.read(area, offset - skipped as u64, size).unwrap_or_default();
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
}
