//! The outcome: the objects of a link, and the definition of each name.

use std::ops::Index;

use foldhash::HashSet;
use object::elf;

use super::global::{Definition, Global, ObjectId};
use super::library_symbols::LibrarySymbols;
use super::scope::{PriorDefinition, Value};
use crate::arch::Cpu;
use crate::error::{LinkError, Result};
use crate::input::{GlobalId, Object, SharedObject, Symbol};
use crate::names::demangled;

pub struct Resolution<'a> {
    pub cpu: &'static dyn Cpu,
    /// See [`Scope::is_program`](super::Scope::is_program).
    pub is_program: bool,
    pub objects: Vec<Object<'a>>,
    pub globals: Vec<Global<'a>>,
    pub shared: LibrarySymbols<'a>,
    /// Members of the runtime archives, of which each module has its own copies.
    pub(super) private: HashSet<ObjectId>,
}

impl<'a> Resolution<'a> {
    pub fn objects(&self) -> impl Iterator<Item = (ObjectId, &Object<'a>)> {
        (0..).map(ObjectId).zip(&self.objects)
    }

    pub fn globals(&self) -> impl Iterator<Item = (GlobalId, &Global<'a>)> {
        (0..).map(GlobalId).zip(&self.globals)
    }

    /// The symbol that defines `global`, if this link does.
    pub fn definer(&self, global: &Global<'a>) -> Option<(ObjectId, &Symbol<'a>)> {
        match global.definition {
            Definition::Own { object, symbol, .. } => {
                Some((object, &self[object].symbols[symbol as usize]))
            }
            _ => None,
        }
    }

    pub fn is_private(&self, object: ObjectId) -> bool {
        self.private.contains(&object)
    }

    /// The variables in lazy modules that must be linked before this can be.
    pub fn unlinked(&self) -> impl Iterator<Item = (&'a [u8], PriorDefinition)> {
        self.globals.iter().filter_map(|global| match global.definition {
            Definition::PriorDefinition(
                earlier @ PriorDefinition { value: Value::Unlinked, stub: None, .. },
            ) => Some((global.name, earlier)),
            _ => None,
        })
    }

    /// Gives up the link's C++ inline thread-local variables that the host `has` too.
    pub fn share_thread_locals(&mut self, mut has: impl FnMut(&[u8]) -> bool) {
        for global in &self.globals {
            if matches!(global.definition, Definition::Own { is_inline: true, .. })
                && self.definer(global).is_some_and(|(_, symbol)| symbol.kind == elf::STT_TLS)
                && !global.hidden
                && global.name.starts_with(b"_Z")
                && has(global.name)
            {
                self.shared.host_thread_locals.insert(global.name);
            }
        }
    }

    /// Refuses to replace a library's thread-local variable, which takes being there first. A
    /// library that the link takes nothing from does not count, like `-lstdc++` after its archive.
    pub fn check_interposition(&self) -> Result<()> {
        let is_used = |library: &SharedObject| {
            let mut imports = self
                .globals
                .iter()
                .filter(|it| it.wanted && matches!(it.definition, Definition::None));
            imports.any(|import| library.defines(import.name))
        };
        for global in self.globals.iter().filter(|global| global.can_interpose()) {
            if let Some((object, symbol)) = self.definer(global)
                && symbol.kind == elf::STT_TLS
                && !self.shared.preempts(global, symbol)
                && let Some(library) =
                    self.shared.libraries.iter().find(|it| it.defines(global.name) && is_used(it))
            {
                let (file, library) = (self[object].file.to_string(), library.blob.to_string());
                return Err(LinkError::TwoThreadLocals {
                    symbol: demangled(global.name),
                    file,
                    library,
                }
                .into());
            }
        }
        Ok(())
    }
}

impl<'a> Index<ObjectId> for Resolution<'a> {
    type Output = Object<'a>;

    fn index(&self, id: ObjectId) -> &Object<'a> {
        &self.objects[id.0 as usize]
    }
}

impl<'a> Index<GlobalId> for Resolution<'a> {
    type Output = Global<'a>;

    fn index(&self, id: GlobalId) -> &Global<'a> {
        &self.globals[id.0 as usize]
    }
}
