//! A GPU as a debugger that knows none can take it: a process on the debugger's own kind of CPU,
//! with symbol files, a stack for each thread, and one address space. [`View`] is for a core, and
//! [`LiveView`] for a GPU that runs.

mod areas;
mod dwarf;
mod expression;
mod indices;
mod live;
mod map;
mod memory;
mod name;
mod registers;
mod symbols;
mod thread_list;
mod writer;

use std::collections::HashSet;
use std::ops::{ControlFlow, Range};
use std::path::Path;

use jitscope_debug_object::maps::Mapping;
use jitscope_debug_object::{Address, DebugObject, Elf, FrameRegisters};
use object::elf::{self, FileHeader64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, ReadCache};

pub use self::areas::Store;
pub use self::live::{Described, LiveView};
use self::map::{Area, MOST_THREADS};
pub use self::memory::Pointers;
pub use self::name::ThreadName;
pub use self::registers::Register;
use self::symbols::Symbols;
use super::crash::{Crash, Exception, Kernel};
use super::exception::ExceptionCode;
use super::modules::Modules;
use super::state::{Core, Thread, Triple};
use super::summary::{ThreadIndex, ThreadSummary};
use crate::input::{Budget, Escaped, ReadError, open_regular};

/// Threads go by their places in the list, which starts with the faulting one and only grows.
pub struct View<'a> {
    modules: Modules<'a>,
    crash: Crash,
    threads: Vec<Thread>,
    /// It knows the device of each function.
    symbols: Symbols<u32>,
    symbol_file: Elf,
    /// Of the threads that are listed and those that are not.
    total: u64,
    problems: Vec<ReadError>,
    /// The registers of the host by which the symbol file finds everything.
    pub cpu: FrameRegisters,
}

impl View<'static> {
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let file = open_regular(path)?;
        let data = &ReadCache::new(&file);
        match FileHeader64::<LE>::parse(data).map(|it| (it.e_type(LE), it.e_machine(LE))) {
            Ok((elf::ET_CORE, elf::EM_CUDA)) => {}
            Ok((elf::ET_CORE, _)) => return Err(ReadError::Not(OF_A_PROCESS)),
            _ => return Err(ReadError::Not("a CUDA core")),
        }
        let (length, mut budget) = (file.metadata()?.len(), Budget::default());
        Self::new(Core::open(Box::new(file), length, &mut budget)?, budget)
    }
}

const OF_A_PROCESS: &str = "a CUDA core but that of a process, which needs no server: \
    give it to `jitscope gdb` or `jitscope lldb --core`";

impl<'a> View<'a> {
    pub fn new(core: Core<'a>, mut budget: Budget) -> Result<Self, ReadError> {
        let mut summary = ThreadSummary::of(&core);
        let (threads, total) = (thread_list::choose(&core, &summary), summary.threads());
        if threads.is_empty() {
            let none =
                ReadError::Not("a CUDA core with any thread; `jitscope inspect` shows the rest");
            return Err(summary.problems.into_values().next().unwrap_or(none));
        }
        let modules = Modules::new(core, budget.clone());
        // A thread's callers are in the cubin of its kernel.
        let samples =
            summary.faulting.iter().chain(summary.groups.values().map(|(sample, _)| sample));
        let places =
            samples.flat_map(|it| [it.lane.pc, it.grid.entry].map(|at| (it.sm.device, at)));
        let (mut seen, mut cubins) = (HashSet::new(), Vec::new());
        cubins.extend(places.filter_map(|(device, at)| Some((device, modules.at(device, at)?))));
        cubins.retain(|&(_, cubin)| seen.insert(std::ptr::from_ref(cubin)));
        let (mut symbols, mut objects) = (Symbols::new()?, Vec::new());
        for (device, cubin) in cubins {
            objects
                .extend(symbols.add(device, cubin, &mut budget, &mut |error| summary.note(error)));
        }
        let (symbol_file, cpu) = (DebugObject::merge(&objects)?.to_elf(), symbols.cpu);

        let mut problems = Vec::new();
        let crash = Crash::new(&modules, summary, &mut |error| problems.push(error));
        Ok(Self { modules, crash, threads, symbols, symbol_file, total, problems, cpu })
    }

    /// An ELF file at its final addresses.
    pub fn symbol_file(&self) -> &[u8] {
        self.symbol_file.bytes()
    }

    /// What happened, and what could not be read.
    pub fn headline(&self) -> String {
        let warning =
            |it| format!("\nwarning: only a part of the core can be read: {}", Escaped(it));
        self.crash.headline() + &self.problems.iter().map(warning).collect::<String>()
    }

    /// What `inspect` prints.
    pub fn report(&self) -> String {
        self.crash.to_string()
    }

    /// How many threads are listed, and how many there are.
    pub fn counts(&self) -> (usize, u64) {
        (self.threads.len(), self.total)
    }

    /// Lists the threads that have these indices, of which each launch may have one.
    pub fn add(&mut self, block: [u32; 3], thread: [u32; 3]) -> Vec<usize> {
        let (wanted, mut found) =
            (ThreadIndex { block: Triple(block), thread: Triple(thread) }, Vec::new());
        self.modules.core.walk(&mut drop, &mut |_, threads| {
            for thread in threads.into_iter().filter(|it| ThreadIndex::of(it) == wanted) {
                let listed = self.threads.iter().position(|it| it.key() == thread.key());
                if listed.is_some() || self.threads.len() < MOST_THREADS {
                    found.push(listed.unwrap_or(self.threads.len()));
                    self.threads.extend(listed.is_none().then_some(thread));
                }
            }
            ControlFlow::Continue(())
        });
        found
    }

    /// A thread's name, and its SM.
    pub fn name(&self, number: usize) -> Option<(String, u32)> {
        let thread @ Thread { sm, warp, lane, .. } = self.threads.get(number)?;
        let kernel = Kernel::of(&self.modules, thread).name;
        let name = ThreadName {
            kernel: kernel.as_deref(),
            block: thread.block.index.0,
            thread: lane.thread.0,
            place: [sm.device, sm.id, warp.id, lane.id],
            is_active: warp.is_active(lane),
        };
        Some((name.to_string(), sm.id))
    }

    /// A thread's exception: the signal that is most like it, and its name.
    pub fn exception(&self, number: usize) -> Option<(i32, String)> {
        let code = match (number, &self.crash.exception, &self.crash.thread) {
            (0, Some(Exception { code: 0, name: Some(trap), .. }), Some(_)) => {
                return Some((libc::SIGTRAP, (*trap).to_owned()));
            }
            (0, Some(exception), Some(_)) => exception.code,
            _ => Some(self.threads.get(number)?.lane.exception).filter(|&code| code != 0)?,
        };
        Some((ExceptionCode(code).signal(), ExceptionCode(code).to_string()))
    }

    /// By address.
    pub fn mappings(&self) -> Vec<Mapping> {
        let mapping = |Range { start, end }: Range<Address>, permissions: &str| Mapping {
            start,
            end,
            permissions: permissions.to_owned(),
            offset: 0,
            name: Default::default(),
        };
        let data =
            self.modules.core.allocations().chain([Area::extent()]).map(|it| mapping(it, "r"));
        let code = self.symbols.code.iter().map(|(range, _)| mapping(range, "rx"));
        let mut all: Vec<_> = code.chain(data).collect();
        all.sort_by_key(|mapping| mapping.start);
        all
    }

    /// Asks for a little of everything.
    #[cfg(feature = "fuzzing")]
    pub fn exercise(&self) {
        let _ = (self.headline(), self.name(0), self.exception(0), self.mappings());
        self.registers().iter().for_each(|register| drop(self.register(0, register)));
        let cells =
            (0..16).flat_map(|cell| [0, map::FRAME_SIZE].map(|at| at + cell * map::CELL_SIZE));
        let places = cells.map(|offset| Area::Cells.start(0) + offset);
        for address in
            places.chain([Area::Stack.start(0), Area::Shared.start(0) + 1, self.threads[0].lane.pc])
        {
            self.read(address, &mut [0; map::CELL_SIZE as usize], Pointers::Mapped);
        }
    }
}
