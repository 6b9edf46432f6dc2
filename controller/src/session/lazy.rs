//! Lazy modules: each object is linked when one of its functions is first called.
//!
//! Symbols are resolved for the whole module up front, so every name means what it would in one
//! link. Each function then gets a stub, and a stub's first call links that function's object.
//! Variables cannot have stubs, so an object is linked with all whose variables it uses.

use std::sync::Arc;

use foldhash::HashMap;
use jitscope_linker::arch::Cpu;
use jitscope_linker::image::Startup;
use jitscope_linker::input::{Class, Object, Part};
use jitscope_linker::names::demangled;
use jitscope_linker::resolve::{Global, ObjectId, Resolution, Value, resolve};
use jitscope_rpc_schema::{
    AutoRegister, ByteBuf, Commit, ExecutorAddr, Extent, LAZY_ENTRY, ModuleId, Prepare, Request,
    Segment, Segments, SymbolQuery,
};
use object::elf;

use super::entry::{Entry, Name};
use super::linker::Linker;
use super::request::{FailureHandler, Link};
use super::units::{Lazy, State, Unit};
use crate::error::{ErrorKind, Result, SessionError};

const SLOT_SIZE: u64 = 8;

impl Linker {
    pub(super) fn link_lazily(
        &mut self,
        module: ModuleId,
        parts: &[&Part],
        link: &Link,
        on_failure: &FailureHandler,
    ) -> Result<Startup> {
        let resolution =
            resolve(self.machine, parts, &link.required, &self.catalogue.view(module)?)?;
        let cpu = resolution.cpu;
        // A forked child has no controller to call back.
        let forks =
            resolution.globals.iter().any(|it| matches!(it.name, b"fork" | b"forkpty" | b"daemon"));
        let mut eager: Vec<_> = resolution.objects.iter().map(|it| forks || is_eager(it)).collect();
        // A library calls what replaces its own functions without going through a stub.
        if link.options.interpose {
            resolution.check_interposition()?;
            let rivals = &resolution.rivals;
            let globals = resolution.globals.iter();
            let replacing = globals.filter(|it| it.can_interpose() && rivals.define(it.name));
            for (object, _) in replacing.filter_map(|global| resolution.definer(global)) {
                eager[object.0 as usize] = true;
            }
        }

        // Aliases share a stub, since they share an address.
        let mut slots = Vec::<Name>::new();
        let mut by_site = HashMap::default();
        let mut slot_of = |global: &Global<'_>| {
            let (object, symbol) = resolution.definer(global)?;
            let is_function = symbol.kind == elf::STT_FUNC
                && resolution[object].home(symbol)?.class() == Some(Class::Code);
            (is_function && !eager[object.0 as usize] && cpu.can_be_lazy(global.name)).then(|| {
                *by_site.entry((object, symbol.site)).or_insert_with(|| {
                    slots.push(global.name.into());
                    slots.len() as u64 - 1
                })
            })
        };
        let stubs: Vec<_> = resolution.globals.iter().map(&mut slot_of).collect();
        let (first_stub, first_slot) = self.commit_stubs(cpu, module, parts, slots.len() as u64)?;

        let mut private = HashMap::default();
        for (global, slot) in resolution.globals.iter().zip(&stubs) {
            let Some((object, symbol)) = resolution.definer(global) else { continue };
            // Each link finds this in the library, and none exports it.
            if symbol.kind == elf::STT_TLS && resolution.rivals.take_over(global, symbol) {
                continue;
            }
            let entry = Entry {
                module,
                hidden: global.hidden,
                value: Value::Unlinked,
                size: symbol.size,
                object: Some(object),
                stub: slot.map(|slot| first_stub.offset(slot * cpu.lazy_stub_size())),
            };
            match resolution.is_private(object) {
                true => drop(private.insert(global.name.into(), entry)),
                false => self.catalogue.define(global.name.into(), entry),
            }
        }
        let libraries = parts.iter().filter(|part| matches!(part, Part::Shared(_)));
        self.catalogue.record(module)?.lazy = Some(Box::new(Lazy {
            on_failure: Arc::clone(on_failure),
            private,
            units: resolution.objects.iter().map(|it| unit(&resolution, &stubs, it)).collect(),
            libraries: libraries.map(|&part| part.clone()).collect(),
            options: link.options,
            first_slot,
            slots,
            has_exit_handlers: false,
        }));
        let roots = resolution.objects().map(|(id, _)| id).filter(|id| eager[id.0 as usize]);
        self.link_units(module, roots.collect())
    }

    /// Returns the addresses of the first stub and of its slot.
    fn commit_stubs(
        &mut self,
        cpu: &dyn Cpu,
        module: ModuleId,
        parts: &[&Part],
        count: u64,
    ) -> Result<(ExecutorAddr, ExecutorAddr)> {
        let mut segments = Segments::<Extent>::default();
        segments[Segment::Code] = Extent { size: count * cpu.lazy_stub_size(), align: 16 };
        segments[Segment::Data] = Extent { size: count * SLOT_SIZE, align: SLOT_SIZE };
        let symbols = vec![SymbolQuery {
            name: LAZY_ENTRY.as_bytes().to_vec().into(),
            near: false,
            fallback: None,
        }];
        let prepared = self.prepare(Prepare { symbols, segments, ..Prepare::default() }, parts)?;
        let [first_stub, _, first_slot] = Segment::ALL.map(|it| prepared.segments[it].start);
        let entry = prepared.symbols.first().copied().flatten().ok_or(SessionError::Reply)?;

        let mut contents = Segments::<ByteBuf>::default();
        for index in 0..count {
            let stub = first_stub.offset(index * cpu.lazy_stub_size());
            let code = cpu.lazy_stub(stub, first_slot.offset(index * SLOT_SIZE));
            contents[Segment::Code].extend(code.ok_or(SessionError::Reply)?);
            contents[Segment::Data].extend(entry.0.to_le_bytes());
        }
        let (allocation, uses, actions) = (prepared.allocation, Vec::new(), Vec::new());
        self.commit(Commit { allocation, module, uses, contents, actions })?;
        Ok((first_stub, first_slot))
    }

    fn lazy(&mut self, module: ModuleId) -> Result<&mut Lazy> {
        Ok(self.catalogue.record(module)?.lazy.as_deref_mut().ok_or(SessionError::NoModule)?)
    }

    /// Links `roots` and what they need, as one link.
    fn link_units(&mut self, module: ModuleId, roots: Vec<ObjectId>) -> Result<Startup> {
        let lazy = self.lazy(module)?;
        let claimed = lazy.claim(roots);
        if claimed.is_empty() {
            return Ok(Startup::default());
        }
        let objects = claimed.iter().map(|object| &lazy.units[object.0 as usize].part);
        let parts: Vec<_> = objects.chain(&lazy.libraries).cloned().collect();
        let options = lazy.options;
        let image = self.link_parts(module, &Vec::from_iter(&parts), &[], options);

        let lazy = self.lazy(module)?;
        let state = if image.is_ok() { State::Linked } else { State::Waiting };
        claimed.iter().for_each(|object| lazy.units[object.0 as usize].state = state);
        let image = image?;
        lazy.has_exit_handlers |= image.dso_handle.is_some();
        for export in &image.exports {
            if let Some(entry) = self.catalogue.entry_mut(module, export.name) {
                entry.value = export.value;
            }
        }
        Ok(image.startup)
    }

    /// Links the object of `module` that defines `name`, unless that has been done.
    pub(super) fn materialize(&mut self, module: ModuleId, name: &[u8]) -> Result<Value> {
        let entry = |linker: &mut Self| linker.catalogue.entry_mut(module, name).copied();
        let object = entry(self).and_then(|entry| entry.object).ok_or(SessionError::NoModule)?;
        if self.lazy(module)?.units.iter().any(|unit| unit.state == State::Linking) {
            return Err(SessionError::LazyCycle(self.catalogue.describe(module)).into());
        }
        // All that has start-up work was linked with the stubs.
        self.link_units(module, vec![object])?;
        let value = entry(self).map(|entry| entry.value).filter(|value| *value != Value::Unlinked);
        Ok(value.ok_or_else(|| SessionError::NoSymbol(demangled(name)))?)
    }

    /// Links the function whose stub jumps through `slot`.
    pub(super) fn link_slot(
        &mut self,
        module: ModuleId,
        slot: ExecutorAddr,
    ) -> Result<ExecutorAddr> {
        let lazy = self.lazy(module)?;
        let index = slot.0.wrapping_sub(lazy.first_slot.0) / SLOT_SIZE;
        let name = Arc::clone(lazy.slots.get(index as usize).ok_or(SessionError::Reply)?);
        match self.materialize(module, &name) {
            Ok(Value::Address(function)) => Ok(function),
            Ok(_) => Err(SessionError::Reply.into()),
            Err(cause) => Err(SessionError::Lazy { symbol: demangled(&name), cause }.into()),
        }
    }

    /// Destructors may run when nobody is left to answer a stub, so before a module that has any is
    /// unloaded, the rest of it is linked, out of the debuggers' sight.
    pub(super) fn finish_for_destructors(&mut self, module: ModuleId) -> Result<()> {
        let lazy = self.catalogue.record(module)?.lazy.as_deref_mut();
        let Some(lazy) = lazy.filter(|lazy| lazy.has_exit_handlers) else { return Ok(()) };
        lazy.options.auto_register = AutoRegister::Off;
        let (first_slot, count) = (lazy.first_slot, lazy.slots.len() as u64);
        for address in (0..count).map(|index| first_slot.offset(index * SLOT_SIZE)) {
            match self.link_slot(module, address) {
                Ok(function) => {
                    let bytes = function.0.to_le_bytes().to_vec().into();
                    self.channel.ask::<()>(Request::Write { address, bytes })?;
                }
                Err(error) if error.kind() == ErrorKind::Disconnected => return Err(error),
                // What cannot be linked matters only if a destructor does call it.
                Err(_) => {}
            }
        }
        Ok(())
    }
}

/// `stubs` says for each global whether it has one.
fn unit(resolution: &Resolution<'_>, stubs: &[Option<u64>], object: &Object<'_>) -> Unit {
    let globals = object.symbols.iter().filter_map(|symbol| symbol.global);
    let direct = globals.filter(|id| stubs[id.0 as usize].is_none());
    let mut needs: Vec<_> =
        direct.filter_map(|id| Some(resolution.definer(&resolution[id])?.0)).collect();
    needs.sort();
    needs.dedup();
    Unit { part: Part::Object(object.file.clone()), needs, state: State::Waiting }
}

/// Whether an object has an effect without being called, or must share a link with others.
fn is_eager(object: &Object<'_>) -> bool {
    let has_special_section = (object.sections.iter()).any(|section| {
        section.is_enumerable()
            || matches!(section.class(), Some(Class::Array(..) | Class::Fragment(_)))
    });
    has_special_section
        || object.symbols.iter().any(|symbol| {
            let is_shared_block = symbol.kind == elf::STT_TLS && symbol.hidden;
            let is_bound =
                [b"__start_".as_slice(), b"__stop_"].iter().any(|it| symbol.name.starts_with(it));
            symbol.kind == elf::STT_GNU_IFUNC || is_shared_block || is_bound
        })
}
