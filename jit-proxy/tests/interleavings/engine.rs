//! A JIT engine in the fake process, whose threads register, unregister and call functions.

use std::collections::BTreeMap;
use std::io::Write;

use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
use jitscope_debug_object::{RegionKind, SharedLibrary};
use jitscope_debug_target::fake::{Fake, FakeProgram};
use jitscope_debug_target::{Address, ThreadId};
use jitscope_inspect::process::FileMapping;
use jitscope_inspect::sources::jit::{self, Action, CodeEntry, Descriptor};
use tempfile::NamedTempFile;

use crate::Random;

const PAGE: u64 = 4096;
const LIBRARY: Address = Address(0x40_0000);
const IDLE: Address = Address(0x50_0000);
/// Few, so that addresses are used again and again.
const SLOTS: u64 = 40;
pub const NAMES: u64 = 24;

/// The file that defines the two symbols.
pub struct Library {
    file: NamedTempFile,
    bytes: Vec<u8>,
    pub descriptor: Address,
    pub rendezvous: Address,
}

impl Library {
    pub fn new() -> Self {
        let mut library = SharedLibrary::new(PAGE);
        let descriptor = library.append(8, &[1_u64, 0, 0]);
        let rendezvous = library.code(&[0; 16]);
        let mut symbols = Builder::new();
        for (name, start) in [(jit::DESCRIPTOR, descriptor), (jit::RENDEZVOUS, rendezvous)] {
            define(&mut symbols, name, Address(start));
        }
        library.describe(&symbols.finish().unwrap().to_elf());
        let bytes = library.finish();
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(&bytes).unwrap();
        Self { file, bytes, descriptor: LIBRARY + descriptor, rendezvous: LIBRARY + rendezvous }
    }
}

fn define(image: &mut Builder, name: &str, start: Address) {
    image.region(RegionKind::Code, start..start + 16);
    image.symbol(name.as_bytes(), start, 16, SymbolKind::Function, Binding::Global);
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    pub address: Address,
    pub name: String,
}

/// What a thread is in the middle of.
enum Work {
    Idle,
    /// These two are at the rendezvous, with the engine's lock.
    Registering(Vec<(u64, Function)>),
    Unregistering,
    Calling(Function),
}

/// What an instruction has done that the test must know of.
pub enum Progress {
    Entered(Function),
    Executed(Function),
}

pub struct Engine<'a> {
    library: &'a Library,
    memory: FakeProgram,
    pub target: Fake,
    threads: Vec<(ThreadId, Work)>,
    /// The slots of the entries on the list, newest first, and the sizes of their images.
    list: Vec<(u64, u64)>,
    /// What threads may call, by slot.
    pub callable: BTreeMap<u64, Function>,
}

fn entry_at(slot: u64) -> Address {
    Address(0x100_0000 + PAGE * slot)
}

impl<'a> Engine<'a> {
    pub fn new(library: &'a Library) -> Self {
        let mut memory = FakeProgram::default();
        for start in [LIBRARY, LIBRARY + PAGE] {
            let path = library.file.path().into();
            memory.mappings.push(FileMapping { range: start..start + PAGE, offset: 0, path });
            memory.write(start, &library.bytes);
        }
        let target = Fake::new(memory.clone());
        let threads = vec![(target.add_thread(IDLE), Work::Idle)];
        Self { library, memory, target, threads, list: Vec::new(), callable: BTreeMap::new() }
    }

    pub fn runnable(&self) -> Vec<ThreadId> {
        self.threads
            .iter()
            .map(|(thread, _)| *thread)
            .filter(|&it| self.target.can_run(it))
            .collect()
    }

    /// Has a thread execute one instruction.
    pub fn run(&mut self, thread: ThreadId, random: &mut Random) -> Option<Progress> {
        let index = self.threads.iter().position(|(id, _)| *id == thread).unwrap();
        if matches!(self.threads[index].1, Work::Idle) {
            return self.start_work(index, random);
        } else if !self.target.execute(thread, IDLE) {
            return None;
        }
        match std::mem::replace(&mut self.threads[index].1, Work::Idle) {
            Work::Calling(function) => return Some(Progress::Executed(function)),
            Work::Registering(functions) => self.callable.extend(functions),
            Work::Idle | Work::Unregistering => {}
        }
        None
    }

    fn start_work(&mut self, index: usize, random: &mut Random) -> Option<Progress> {
        let thread = self.threads[index].0;
        let holds_lock = |work: &Work| matches!(work, Work::Registering(_) | Work::Unregistering);
        let is_locked = self.threads.iter().any(|(_, work)| holds_lock(work));
        let chosen = random.pick(&Vec::from_iter(self.callable.clone()));
        let is_in_use = |function: &Function| {
            self.threads.iter().any(|(_, work)| matches!(work, Work::Calling(it) if it == function))
        };
        let work = match (random.below(20), chosen) {
            (0, _) if self.threads.len() < 4 => {
                self.threads.push((self.target.add_thread(IDLE), Work::Idle));
                Work::Idle
            }
            // A debugger that steps a thread would wait for the end of that step.
            (1, _) if index > 0 && crate::runs_freely(&self.target, thread) => {
                self.target.end_thread(self.threads.remove(index).0);
                return None;
            }
            (2..8, _) if !is_locked && self.list.len() + 3 < SLOTS as usize => {
                self.register(random)
            }
            (8..12, Some((slot, function))) if !is_locked && !is_in_use(&function) => {
                self.callable.remove(&slot);
                self.list.retain(|&(listed, _)| listed != slot);
                self.publish(Action::Unregister, slot);
                Work::Unregistering
            }
            (_, Some((_, function))) => Work::Calling(function),
            _ => Work::Idle,
        };
        let (next, progress) = match &work {
            Work::Idle => (IDLE, None),
            Work::Calling(function) => {
                (function.address, Some(Progress::Entered(function.clone())))
            }
            Work::Registering(_) | Work::Unregistering => (self.library.rendezvous, None),
        };
        assert!(self.target.execute(thread, next));
        self.threads[index].1 = work;
        progress
    }

    /// Links in up to three entries, and names one of them.
    fn register(&mut self, random: &mut Random) -> Work {
        let mut functions = Vec::new();
        for _ in 0..[1, 1, 2, 3][random.below(4) as usize] {
            let free = (0..SLOTS).filter(|slot| self.list.iter().all(|(listed, _)| listed != slot));
            let slot = random.pick(&Vec::from_iter(free)).unwrap();
            let name = format!("f{}", random.below(NAMES));
            let function = Function { address: Address(0x60_0000 + 32 * slot), name };
            let mut image = Builder::new();
            define(&mut image, &function.name, function.address);
            let image = image.finish().unwrap().to_elf();
            self.memory.write(entry_at(slot) + 64, image.bytes());
            self.list.insert(0, (slot, image.bytes().len() as u64));
            functions.push((slot, function));
        }
        self.publish(Action::Register, random.pick(&functions).unwrap().0);
        Work::Registering(functions)
    }

    fn publish(&self, action: Action, slot: u64) {
        let at =
            |index: usize| self.list.get(index).map_or(Address::NULL, |&(slot, _)| entry_at(slot));
        for (index, &(_, size)) in self.list.iter().enumerate() {
            let (next, previous) = (at(index + 1), at(index.wrapping_sub(1)));
            let entry = CodeEntry { next, previous, image: at(index) + 64, size };
            self.memory.write(at(index), &entry.encode());
        }
        let descriptor = Descriptor { action, relevant: entry_at(slot), first: at(0) };
        self.memory.write(self.library.descriptor, &descriptor.encode());
    }
}
