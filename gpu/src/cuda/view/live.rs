//! The code that a running program has on its GPUs, and its threads' parts of the [map](super::map).

use std::collections::HashMap;
use std::ops::Range;

use jitscope_debug_object::{Address, DebugObject, Elf};

use super::areas::{Areas, Store, fill};
use super::map::{Area, MOST_THREADS, RETURN_ADDRESS_SIZE, STACK_SIZE};
use super::symbols::Symbols;
use crate::cuda::cubin::Cubin;
use crate::cuda::thread_state::{Space, ThreadState};
use crate::input::{Budget, ReadError};

/// Some functions that have just been loaded.
pub struct Described {
    pub symbol_file: Elf,
    pub code: Vec<Range<Address>>,
}

/// Cubins go by numbers of the caller's.
pub struct LiveView {
    cubins: HashMap<u64, Cubin>,
    symbols: Symbols<u64>,
}

impl LiveView {
    /// How many threads the map has room for.
    pub const MOST_THREADS: usize = MOST_THREADS;

    pub fn new() -> Result<Self, ReadError> {
        Ok(Self { cubins: HashMap::new(), symbols: Symbols::new()? })
    }

    /// Takes a cubin at its addresses. The driver loads functions as they are needed, so the same
    /// one may come again. Each function is described once.
    pub fn load(&mut self, module: u64, bytes: Vec<u8>) -> Result<Option<Described>, ReadError> {
        let (mut budget, mut problem) = (Budget::default(), None);
        let cubin = Cubin::parse(bytes, &mut budget)?;
        let objects = self.symbols.add(module, &cubin, &mut budget, &mut |it| problem = Some(it));
        self.cubins.insert(module, cubin);
        if objects.is_empty() {
            return problem.map_or(Ok(None), Err);
        }
        let code = objects.iter().flat_map(DebugObject::regions).map(|it| it.range.clone());
        let symbol_file = DebugObject::merge(&objects)?.to_elf();
        Ok(Some(Described { symbol_file, code: code.collect() }))
    }

    pub fn unload(&mut self, module: u64) {
        self.cubins.remove(&module);
        let its = self.symbols.code.iter().filter(|(_, owner)| **owner == module);
        for start in its.map(|(range, _)| range.start).collect::<Vec<_>>() {
            self.symbols.code.remove(start);
        }
    }

    /// The cubin that has a function at `address`.
    pub fn module_at(&self, address: Address) -> Option<u64> {
        self.symbols.code.get(address).copied()
    }

    fn cubin_at(&self, address: Address) -> Option<&Cubin> {
        self.cubins.get(&self.module_at(address)?)
    }

    pub fn function_name(&self, address: Address) -> Option<&str> {
        Some(&self.cubin_at(address)?.function_at(address)?.name)
    }

    pub fn starts_function(&self, address: Address) -> bool {
        let function = self.cubin_at(address).and_then(|cubin| cubin.function_at(address));
        function.is_some_and(|function| function.address == Some(address))
    }

    /// What the thread with this number on the map has for a stack pointer.
    pub fn stack_pointer(thread: &dyn ThreadState, number: usize) -> Address {
        Area::Stack.start(number) + free_frames(thread) * RETURN_ADDRESS_SIZE
    }

    /// The number of the thread that `address` belongs to, if it is on the map.
    pub fn owner(address: Address) -> Option<usize> {
        Area::at(address).map(|(_, number, _)| number)
    }

    /// Reads `thread`'s memory, whichever thread the address names. Returns how many bytes that was.
    pub fn read(&self, thread: &dyn ThreadState, address: Address, into: &mut [u8]) -> usize {
        let Some((area, _, offset)) = Area::at(address) else {
            return thread.read(Space::Generic, address.0, into);
        };
        let cubin_at = &|address| self.cubin_at(address);
        let areas = Areas {
            thread,
            cubin_at,
            cells: self.symbols.cells(),
            free_frames: free_frames(thread),
        };
        fill(into, &areas.read(area, offset, into.len()).unwrap_or_default())
    }

    /// What writing to it comes to. `None` if some of the bytes are kept nowhere.
    pub fn stores(
        &self,
        thread: &dyn ThreadState,
        address: Address,
        bytes: &[u8],
    ) -> Option<Vec<Store>> {
        let Some((area, _, offset)) = Area::at(address) else {
            return Some(vec![Store::Memory(Space::Generic, address.0, bytes.to_vec())]);
        };
        let cubin_at = &|address| self.cubin_at(address);
        Areas { thread, cubin_at, cells: self.symbols.cells(), free_frames: free_frames(thread) }
            .stores(area, offset, bytes)
    }
}

/// A debugger knows a frame by its address, which must stay the same through calls and returns.
fn free_frames(thread: &dyn ThreadState) -> u64 {
    let depth = thread.callers().map_or(0, |callers| callers.len() as u64);
    (STACK_SIZE / RETURN_ADDRESS_SIZE - 2).saturating_sub(depth)
}
