//! The GDB JIT interface, as any engine lays it out.
//!
//! A descriptor heads a list of entries, each of which points at an ELF file in memory. To
//! announce a change, the engine names one entry and an action in the descriptor, and calls an
//! empty function, the *rendezvous*, on which debuggers keep a breakpoint.

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Budget, Memory, ReadError};

use super::findings::Findings;
use super::image::{Image, Kind};
use super::origin::Origin;
use crate::process::list::{ListError, Node, Walk};
use crate::process::{LoadedFile, list};

pub const DESCRIPTOR: &str = "__jit_debug_descriptor";
pub const RENDEZVOUS: &str = "__jit_debug_register_code";
const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    None = 0,
    Register = 1,
    Unregister = 2,
}

/// `struct jit_descriptor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub action: Action,
    pub relevant: Address,
    pub first: Address,
}

impl Descriptor {
    /// The offsets of the fields.
    pub const ACTION: u64 = 4;
    pub const RELEVANT: u64 = 8;
    pub const FIRST: u64 = 16;
    pub(crate) const SIZE: u64 = 24;

    pub fn read(memory: &dyn Memory, address: Address) -> Result<Self, ReadError> {
        let [head, relevant, first] = memory.words(address)?;
        let version = head as u32;
        // An engine may leave the descriptor zeroed until it first has code.
        if version != VERSION && (version, first) != (0, 0) {
            return Err(ReadError::Unsupported { what: "version", value: version.into() });
        }
        let action = match head >> 32 {
            1 => Action::Register,
            2 => Action::Unregister,
            _ => Action::None,
        };
        Ok(Self { action, relevant: Address(relevant), first: Address(first) })
    }

    /// One that heads a list and announces nothing.
    pub fn at_rest(first: Address) -> Self {
        Self { action: Action::None, relevant: Address::NULL, first }
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = u64::from(VERSION) | (self.action as u64) << 32;
        [head, self.relevant.0, self.first.0].map(u64::to_le_bytes).concat()
    }

    /// The list, and the entry being registered if the engine has yet to link it in.
    pub fn entries(&self, memory: &dyn Memory) -> Walk<CodeEntry> {
        let mut walk = list::walk(memory, self.first);
        if self.action == Action::Register
            && self.relevant != Address::NULL
            && walk.entries.iter().all(|&(address, _)| address != self.relevant)
        {
            walk.faults.push(ReadError::other(ListError::Unlinked(self.relevant)));
            let entry = list::read_aligned(memory, self.relevant);
            walk.entries.extend(entry.map(|entry| (self.relevant, entry)));
        }
        walk
    }
}

/// `struct jit_code_entry`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CodeEntry {
    pub next: Address,
    pub previous: Address,
    pub image: Address,
    pub size: u64,
}

impl CodeEntry {
    /// The offset of the field.
    pub const NEXT: u64 = 0;
    pub(crate) const SIZE: u64 = 32;

    pub fn encode(&self) -> Vec<u8> {
        [self.next.0, self.previous.0, self.image.0, self.size].map(u64::to_le_bytes).concat()
    }
}

impl Node for CodeEntry {
    fn read(memory: &dyn Memory, address: Address) -> Result<Self, ReadError> {
        let [next, previous, image, size] = memory.words(address)?;
        Ok(Self { next: Address(next), previous: Address(previous), image: Address(image), size })
    }

    fn next(&self) -> Address {
        self.next
    }

    fn previous(&self) -> Address {
        self.previous
    }
}

/// One engine's descriptor.
#[derive(Clone)]
pub struct Engine {
    pub file: String,
    pub descriptor: Address,
}

impl Engine {
    pub fn all_in(file: &LoadedFile) -> impl Iterator<Item = Self> {
        let engine = |descriptor| Self { file: file.path.display().to_string(), descriptor };
        file.symbols(DESCRIPTOR).map(engine)
    }

    /// Adds every entry to `findings`.
    pub fn collect(&self, memory: &dyn Memory, budget: &mut Budget, findings: &mut Findings) {
        let place = format!("JIT descriptor {} in {}", self.descriptor, self.file);
        let walk = match Descriptor::read(memory, self.descriptor) {
            Ok(descriptor) => descriptor.entries(memory),
            Err(error) => return findings.problem(&place, &error),
        };
        for error in &walk.faults {
            findings.problem(&place, error);
        }
        for (address, entry) in walk.entries {
            self.collect_entry(memory, address, entry, budget, findings);
        }
    }

    pub fn collect_entry(
        &self,
        memory: &dyn Memory,
        address: Address,
        entry: CodeEntry,
        budget: &mut Budget,
        findings: &mut Findings,
    ) {
        let file = self.file.clone();
        let origin = Origin::Jit { file, descriptor: self.descriptor, entry: address };
        match memory.copy(entry.image, entry.size, budget) {
            Ok(bytes) => findings.add(Image::new(Kind::Jit, origin, bytes), budget),
            Err(error) => findings.problem(&origin, &error),
        }
    }
}
