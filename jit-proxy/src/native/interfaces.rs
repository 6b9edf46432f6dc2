//! The engines' rendezvous in a program, on which gdb keeps its breakpoints.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use jitscope_debug_target::arch::{self, BREAKPOINT, Trivial};
use jitscope_debug_target::{Address, Tid};
use jitscope_gdb_shim::wire::{Position, Stop, Verdict};
use jitscope_inspect::Memory;
use jitscope_inspect::process::{LoadedFile, Program};
use jitscope_inspect::sources::jit::{self, Descriptor};

use crate::loaded_files::LoadedFiles;
use crate::monitor::Engines;

#[derive(Clone, Default)]
pub(super) struct Interfaces {
    pub(super) files: LoadedFiles,
    pub(super) engines: Engines,
    /// Each rendezvous, and how its code starts.
    instructions: BTreeMap<Address, Option<[u8; 4]>>,
    has_shadow_stack: OnceCell<bool>,
}

impl Interfaces {
    pub(super) fn rendezvous(&self) -> impl Iterator<Item = Address> {
        self.instructions.keys().copied()
    }

    /// A thread is at a breakpoint. Says whether that is in the dynamic linker.
    pub(super) fn follow_linker(&mut self, program: &dyn Program, address: Address) -> bool {
        let linker = self.files.linker_at(address);
        if linker.is_some_and(|function| self.files.have_changed(program, function)) {
            self.look_at_files(program);
        }
        linker.is_some()
    }

    pub(super) fn look_at_files(&mut self, program: &dyn Program) {
        let mut added = self.files.refresh(program, &[]);
        added.retain(|file| !is_known_to_gdb(program, file));
        self.engines.files_changed(program, &self.files, &added);
        let mut known = std::mem::take(&mut self.instructions);
        known.retain(|address, _| {
            !added.iter().any(|it| it.symbols(jit::RENDEZVOUS).any(|it| it == *address))
        });
        for address in self.engines.interfaces().map(|interface| interface.rendezvous) {
            let code =
                known.remove(&address).unwrap_or_else(|| instruction_in_file(program, address));
            self.instructions.insert(address, code);
        }
    }

    /// How a thread gets past gdb's breakpoint on the rendezvous at which it has stopped.
    pub(super) fn pass(&self, memory: &dyn Memory, stop: &Stop) -> Option<Verdict> {
        let Position { pc, sp, link } = stop.position;
        let code = (*self.instructions.get(&Address(pc))?)?;
        let has_shadow_stack =
            || *self.has_shadow_stack.get_or_init(|| arch::may_have_shadow_stack(Tid(stop.tid)));
        Some(match arch::trivial(code) {
            Some(Trivial::Nothing(length)) => Verdict::Skip { pc: pc + length, sp },
            Some(Trivial::Return) if !has_shadow_stack() => match arch::host().link_register {
                Some(_) => Verdict::Skip { pc: link, sp },
                None => Verdict::Skip { pc: memory.words::<1>(Address(sp)).ok()?[0], sp: sp + 8 },
            },
            _ => Verdict::StepOver { original: u32::from_le_bytes(code) },
        })
    }
}

/// Whether an engine was loaded unseen, as during a step, and gdb may have read its entries. Such an
/// engine is left to gdb.
fn is_known_to_gdb(memory: &dyn Memory, file: &LoadedFile) -> bool {
    let has_entries =
        |at| Descriptor::read(memory, at).is_ok_and(|it| it.relevant != Address::NULL);
    file.symbols(jit::RENDEZVOUS).any(|it| is_trap(memory, it))
        && file.symbols(jit::DESCRIPTOR).any(has_entries)
}

/// Memory may have gdb's breakpoint there by now.
fn instruction_in_file(program: &dyn Program, address: Address) -> Option<[u8; 4]> {
    let mappings = program.mappings().ok()?;
    let (mapping, offset) = mappings.iter().find_map(|it| Some((it, it.offset_of(address)?)))?;
    let mut code = [0; 4];
    program.open_mapped(mapping).ok()?.read(Address(offset), &mut code).ok()?;
    Some(code)
}

pub(super) fn is_trap(memory: &dyn Memory, address: Address) -> bool {
    let mut code = [0; BREAKPOINT.len()];
    memory.read(address, &mut code).is_ok() && code == BREAKPOINT
}
