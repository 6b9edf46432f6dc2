//! All that the process's program consists of, and the step from linked to running.

use std::mem;
use std::ops::Range;
use std::sync::Mutex;

use jitscope_jit_runtime::loaded_file::LoadedFile;
use jitscope_rpc_schema::{ExecutorAddr, Export, Segments, Site};
use object::{LittleEndian as LE, U64, elf};
use once_cell::sync::Lazy;

use super::allocator;
use super::canonical::CanonicalAddresses;
use super::libraries::{self, DeferredLibrary};
use super::placeholder::{Needs, Placeholder};
use super::symbol_file::{SymbolFile, is_introspection};
use super::symbols::{Capacity, Found};
use crate::error::RequestError;
use crate::memory::Reservation;
use crate::native::Trust;
use crate::patches::Patches;
use crate::{interpose, loader, next};

/// There is one loader, so all sessions share it.
pub(super) static PROGRAM: Lazy<Mutex<ProgramState>> = Lazy::new(Mutex::default);

#[derive(Default)]
pub(super) struct ProgramState {
    pub(super) placeholders: Vec<(Placeholder, SymbolFile)>,
    pub(super) deferred: Vec<DeferredLibrary>,
    pub(super) canonical: CanonicalAddresses,
    pub(super) preinitializers: Vec<ExecutorAddr>,
    /// Whether any code may ask the loader about the program.
    pub(super) is_observed: bool,
    /// Whether more of it may be linked while it runs.
    pub(super) is_lazy: bool,
    pub(super) has_started: bool,
}

impl ProgramState {
    /// Memory for a link, and which placeholder that is in.
    pub(super) fn reserve(
        &mut self,
        trust: Trust,
        needs: &Needs<'_>,
    ) -> Result<(usize, Reservation), RequestError> {
        for (index, (placeholder, _)) in self.placeholders.iter().enumerate().rev() {
            if let Some(reservation) = placeholder.reserve(needs)? {
                return Ok((index, reservation));
            }
        }
        let placeholder = Placeholder::new(trust, needs)?;
        let reservation = placeholder.reserve_anywhere(&needs.extents);
        next::add_program(trust, placeholder.range.clone());
        self.placeholders.push((placeholder, SymbolFile::default()));
        let reservation = reservation?.ok_or(RequestError::Invalid("the link fits nowhere"))?;
        Ok((self.placeholders.len() - 1, reservation))
    }

    /// Adds names that lead to addresses outside any one link.
    pub(super) fn export(&mut self, trust: Trust, exports: &[Export]) -> Result<(), RequestError> {
        let (extents, symbols) = (Segments::default(), Capacity::of(exports));
        let needs = Needs { extents, symbols, near: &[], folders: &[], is_compact: false };
        let (placeholder, _) = self.reserve(trust, &needs)?;
        let addresses = exports.iter().filter_map(|export| match export.site {
            Site::Address(address) => Some((export, address.0)),
            _ => None,
        });
        self.placeholders[placeholder].0.symbols.add(addresses);
        Ok(())
    }

    /// Natively `library` comes before libc, and here after. If it replaces any of that it is best
    /// preloaded; but where it and the other `new` files need the program, it is made part of that.
    pub(super) fn put_before_system(
        &mut self,
        trust: Trust,
        library: &LoadedFile,
        new: &[LoadedFile],
    ) -> Result<(), RequestError> {
        let system: Vec<_> = trust.loaded_files().into_iter().filter(is_system).collect();
        let exports = libraries::replacements(library, &system);
        if exports.is_empty() {
            return Ok(());
        }
        let uses_program = |file: &LoadedFile| {
            file.references().any(|it| file.word(it.word).is_some_and(next::is_in_program))
        };
        if !allocator::is_ready() && !new.iter().any(uses_program) {
            return Err(RequestError::Preload(library.path.into()));
        }
        allocator::check(&exports)?;
        self.export(trust, &exports)?;
        library.ranges(elf::PT_LOAD).for_each(|range| next::add_program(trust, range));
        let mut patches = Patches::new(trust);
        interpose::rebind(&mut patches, library, |name, _| next::lookup_function(name))?;
        patches.keep_for_good();
        Ok(())
    }

    pub(super) fn find(&self, name: &[u8]) -> Option<Found> {
        self.placeholders.iter().find_map(|(placeholder, _)| placeholder.symbols.find(name))
    }

    /// The loader's files but the program's.
    fn others(&self, trust: Trust) -> Vec<LoadedFile> {
        let is_placeholder =
            |file: &LoadedFile| self.placeholders.iter().any(|(it, _)| file.holds(it.range.start));
        trust.loaded_files().into_iter().filter(|file| !is_placeholder(file)).collect()
    }

    /// Has the libraries use the program, and returns what is to run before its constructors.
    pub(super) fn start(&mut self, trust: Trust) -> Result<Vec<ExecutorAddr>, RequestError> {
        let files = self.others(trust);
        let libraries = || files.iter().filter(|file| !file.path.is_empty());
        self.is_observed |= libraries()
            .filter(|file| !is_system(file))
            .any(|file| file.references().any(|it| is_introspection(it.name())));
        self.has_started = true;
        self.update(trust)?;

        let mut patches = Patches::new(trust);
        // libc loads modules of its own, which have to agree with it on the allocator.
        if self.is_observed || self.is_lazy || allocator::is_ready() {
            self.displace(trust, &mut patches)?;
        }
        // The executor calls libgcc in the middle of a link, when it must not enter the program.
        for file in libraries().filter(|file| !file.answers_to(b"libgcc_s.so.1")) {
            interpose::rebind(&mut patches, file, |name, old| {
                let found = self.find(name).filter(|_| !allocator::is_shim(old))?;
                (!found.is_inline || old == 0).then_some(found.address)
            })?;
        }
        patches.keep_for_good();
        let constructors = libraries::release(mem::take(&mut self.deferred));
        if allocator::is_ready() {
            allocator::switch_to(|name| self.find(name).map(|it| it.address));
        }
        Ok(mem::take(&mut self.preinitializers).into_iter().chain(constructors).collect())
    }

    /// Does what must be done before a new link of a running program is called.
    pub(super) fn update(&mut self, trust: Trust) -> Result<(), RequestError> {
        let mut patches = Patches::new(trust);
        self.canonical.take_over(&mut patches, || trust.loaded_files())?;
        patches.keep_for_good();
        for (placeholder, symbol_file) in &mut self.placeholders {
            match &mut placeholder.file {
                Some(file) if self.is_observed => symbol_file.write_to(file, placeholder.base),
                Some(_) if self.is_lazy => {}
                _ => {
                    placeholder.drop_file();
                    *symbol_file = SymbolFile::default();
                }
            }
        }
        Ok(())
    }

    /// Lookups come to the libraries that were here first before they come to the program. So
    /// their own symbols are made to say what the program's do.
    fn displace(&self, trust: Trust, patches: &mut Patches) -> Result<(), RequestError> {
        let is_placeholder =
            |file: &LoadedFile| file.ranges(elf::PT_LOAD).any(|it| next::is_in_program(it.start));
        let earlier =
            trust.loaded_files().into_iter().skip(1).take_while(|file| !is_placeholder(file));
        // The vDSO's path is only a name, and no lookup goes there.
        for file in earlier.filter(|file| file.path.contains(&b'/')) {
            for definition in file.definitions() {
                let Some(found) = self.find(definition.name) else { continue };
                if found.is_inline || found.address == definition.address {
                    continue;
                }
                if let Some(old) =
                    loader::global(definition.name).filter(|it| !next::is_in_program(*it))
                {
                    next::add_displaced(definition.name, old);
                }
                let record = definition.record;
                let kind = Some(record.st_type()).filter(|it| *it != elf::STT_GNU_IFUNC);
                let displaced = elf::Sym64 {
                    st_value: U64::new(LE, found.address.wrapping_sub(file.base)),
                    st_info: elf::SymbolInfo::new(record.st_bind(), kind.unwrap_or(elf::STT_FUNC)),
                    ..*record
                };
                patches.replace(record, displaced).map_err(|it| interpose::failure(&file, it))?;
            }
        }
        Ok(())
    }

    /// Gives libraries something else, or null, for what they have been bound to in `gone`.
    pub(super) fn unbind(&self, trust: Trust, gone: &[Range<u64>]) -> Result<(), RequestError> {
        let mut patches = Patches::new(trust);
        for DeferredLibrary { file, .. } in &self.deferred {
            interpose::rebind(&mut patches, file, |name, old| {
                gone.iter().any(|it| it.contains(&old)).then(|| loader::global(name).unwrap_or(0))
            })?;
        }
        patches.keep_for_good();
        Ok(())
    }
}

/// Whether `file` is one that the executor itself runs on.
pub(super) fn is_system(file: &LoadedFile) -> bool {
    file.texts(elf::DT_SONAME).any(|name| {
        matches!(name, b"libc.so.6" | b"libgcc_s.so.1")
            || name.starts_with(b"ld-linux")
            || name.starts_with(b"linux-vdso")
    })
}
