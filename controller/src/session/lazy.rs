//! Lazy modules: each object is linked when one of its functions is first called.
//!
//! Symbols are resolved for the whole module up front, so every name means what it would in one
//! link. Each function then gets a stub, and a stub's first call links that function's object.
//! Variables cannot have stubs, so an object is linked with all whose variables it uses.

use std::sync::Arc;

use foldhash::HashMap;
use jitscope_linker::input::{Class, Object, Part};
use jitscope_linker::names::demangled;
use jitscope_linker::resolve::{Global, ObjectId, Resolution, Value};
use jitscope_linker::stubs::Purpose;
use jitscope_rpc_schema::{AutoRegister, ExecutorAddr, Export, ModuleId, Request, Site};
use object::elf;

use super::demand::opens_libraries;
use super::eager::eager_objects;
use super::queries::Requester;
use super::request::{FailureHandler, Link, Options};
use super::state::SessionState;
use super::symbol::{Name, SymbolDef};
use super::units::{Lazy, Progress, Unit};
use crate::error::{ErrorKind, Result, SessionError};

impl SessionState {
    pub(super) fn link_lazily(
        &mut self,
        module: ModuleId,
        parts: &[&Part],
        link: &Link,
        on_failure: &FailureHandler,
    ) -> Result<()> {
        let options = link.options;
        let resolution = self.resolve(module, parts, &link.required, options, false)?;
        let stays_low =
            options.is_program && resolution.objects.iter().any(Object::has_low_addresses);
        let options = Options { stays_low, ..options };
        // glibc 2.41 makes the stack executable only in a new process, so that cannot wait for a call.
        let is_asked = || resolution.objects.iter().any(|object| object.asks_for_executable_stack);
        let executable_stack = Some(options.executable_stack.unwrap_or_else(is_asked));
        // A forked child has no controller to call back.
        let forks =
            resolution.globals.iter().any(|it| matches!(it.name, b"fork" | b"forkpty" | b"daemon"));
        let eager = if forks {
            vec![true; resolution.objects.len()]
        } else {
            eager_objects(&resolution, options)
        };

        // Aliases share a stub, since they share an address.
        let mut functions = Vec::<Name>::new();
        let mut by_site = HashMap::default();
        let mut stub_of = |global: &Global<'_>| {
            let (object, symbol) = resolution.definer(global)?;
            let is_function = symbol.kind == elf::STT_FUNC
                && resolution[object].home(symbol)?.class() == Some(Class::Code);
            let can_wait = !eager[object.0 as usize] && resolution.cpu.can_be_lazy(global.name);
            (is_function && can_wait).then(|| {
                *by_site.entry((object, symbol.site)).or_insert_with(|| {
                    functions.push(global.name.into());
                    functions.len() - 1
                })
            })
        };
        let indices: Vec<_> = resolution.globals.iter().map(&mut stub_of).collect();
        let (versions, _) = self.versions(module, &resolution, options, true)?;
        // A program's libraries may need any of it, so they come last.
        let first = if options.is_program { &[] } else { parts };
        let at_start = Options { executable_stack, ..options };
        let stubs = self.add_stubs(module, Purpose::Lazy, functions.len(), first, at_start)?;

        let (mut public, mut private) = (Vec::new(), HashMap::default());
        for ((id, global), index) in resolution.globals().zip(&indices) {
            let Some((object, symbol)) = resolution.definer(global) else { continue };
            // Each link finds this in the library, and none exports it.
            if symbol.kind == elf::STT_TLS && resolution.shared.preempts(global, symbol) {
                continue;
            }
            let plain = SymbolDef::new(module, global.hidden, Value::Unlinked, symbol.size);
            let entry = SymbolDef {
                object: Some(object),
                lazy_stub: index.map(|index| stubs[index].address),
                ..versions.get(&id).copied().unwrap_or(plain)
            };
            match resolution.is_private(object) {
                true => drop(private.insert(global.name.into(), entry)),
                false => public.push((global.name, entry)),
            }
        }
        if options.is_program {
            let exports = public.iter().filter_map(|(name, entry)| stub_export(name, entry));
            self.channel.ask::<()>(Request::Export(exports.collect()))?;
        }
        self.publish(module, public)?;
        let libraries = parts.iter().filter(|part| matches!(part, Part::Shared(_)));
        self.db.record_mut(module)?.lazy = Some(Box::new(Lazy {
            on_failure: Arc::clone(on_failure),
            private,
            units: resolution.objects.iter().map(|it| unit(&resolution, &indices, it)).collect(),
            libraries: libraries.map(|&part| part.clone()).collect(),
            options,
            slots: stubs.iter().map(|stub| stub.slot).zip(functions).collect(),
            can_call_back: !forks,
            has_exit_handlers: false,
        }));
        let roots = resolution.objects().map(|(id, _)| id).filter(|id| eager[id.0 as usize]);
        let roots: Vec<_> = roots.collect();
        if roots.is_empty() && options.is_program && Part::shared(parts).next().is_some() {
            return self.add_stubs(module, Purpose::Lazy, 0, parts, options).map(drop);
        }
        self.link_units(module, roots, &[])
    }

    /// The function whose stub jumps through `slot`.
    pub(super) fn name_of_slot(&mut self, module: ModuleId, slot: ExecutorAddr) -> Result<Name> {
        Ok(self.lazy(module)?.slots.get(&slot).cloned().ok_or(SessionError::Reply)?)
    }

    /// Links or finds a function that `module` has a stub for.
    pub(super) fn link_function(&mut self, module: ModuleId, name: &[u8]) -> Result<ExecutorAddr> {
        let is_own = self.db.own_mut(module, name).is_some_and(|it| it.object.is_some());
        if !is_own && opens_libraries(name) && self.lazy(module)?.options.is_program {
            self.link_the_rest(module)?;
        }
        match if is_own { self.materialize(module, name) } else { self.demand(module, name) }? {
            Value::Address(function) => Ok(function),
            _ => Err(SessionError::ThreadLocal(demangled(name)).into()),
        }
    }

    /// Finds a function that was undefined when its caller was linked.
    fn demand(&mut self, module: ModuleId, name: &[u8]) -> Result<Value> {
        let (requester, namespace) = (Requester::Loaded(module), self.db.record(module)?.namespace);
        if self.db.find(namespace, name).is_none() {
            self.ask_first(requester, namespace, [name])?;
            if !self.answers_for(requester, namespace).is_empty() {
                self.link_units(module, Vec::new(), &[name.into()])?;
            }
        }
        let Some((entry, _)) = self.db.find(namespace, name) else {
            return self.channel.lookup(name).map(Value::Address);
        };
        self.db.add_need(module, name, &entry);
        self.value_of(name, &entry)
    }

    /// What others get for `entry`. A lazy variable is linked for that.
    pub(super) fn value_of(&mut self, name: &[u8], entry: &SymbolDef) -> Result<Value> {
        match entry.public() {
            (_, Some(stub)) => Ok(Value::Address(stub)),
            (Value::Unlinked, None) => self.materialize(entry.module, name),
            (value, None) => Ok(value),
        }
    }

    /// Destructors may run when nobody is left to answer a stub, so before a module that has any is
    /// unloaded, the rest of it is linked, out of the debuggers' sight. No callback is asked.
    pub(super) fn finish_for_destructors(&mut self, module: ModuleId) -> Result<()> {
        let lazy = self.db.record_mut(module)?.lazy.as_deref_mut();
        let Some(lazy) = lazy.filter(|lazy| lazy.has_exit_handlers) else { return Ok(()) };
        (lazy.options.auto_register, lazy.can_call_back) = (AutoRegister::Off, false);
        self.fill_slots(module, |_| true)
    }

    fn link_the_rest(&mut self, module: ModuleId) -> Result<()> {
        let all = (0..self.lazy(module)?.units.len() as u32).map(ObjectId).collect();
        // If they cannot all be linked, those that can are linked one by one below.
        let _ = self.link_units(module, all, &[]);
        self.fill_slots(module, |name| !opens_libraries(name))
    }

    /// Links the `wanted` functions of a lazy module, and leads their stubs straight to them.
    fn fill_slots(&mut self, module: ModuleId, wanted: impl Fn(&[u8]) -> bool) -> Result<()> {
        for (address, name) in
            self.lazy(module)?.slots.clone().into_iter().filter(|it| wanted(&it.1))
        {
            match self.link_function(module, &name) {
                Ok(function) => {
                    let bytes = function.0.to_le_bytes().to_vec().into();
                    self.channel.ask::<()>(Request::Write { address, bytes })?;
                }
                Err(error) if error.kind() == ErrorKind::Disconnected => return Err(error),
                // What cannot be linked matters only if it is called.
                Err(_) => {}
            }
        }
        Ok(())
    }
}

/// `stubs` says for each global whether it has one.
fn unit(resolution: &Resolution<'_>, stubs: &[Option<usize>], object: &Object<'_>) -> Unit {
    let globals = object.symbols.iter().filter_map(|symbol| symbol.global);
    let direct = globals.filter(|id| stubs[id.0 as usize].is_none());
    let mut needs: Vec<_> =
        direct.filter_map(|id| Some(resolution.definer(&resolution[id])?.0)).collect();
    needs.sort();
    needs.dedup();
    Unit { part: Part::Object(object.file.clone()), needs, progress: Progress::Waiting }
}

/// What the loader is to know of a function that has yet to be linked.
fn stub_export(name: &[u8], entry: &SymbolDef) -> Option<Export> {
    let stub = match entry.public() {
        (Value::Address(stub), _) | (_, Some(stub)) if !entry.hidden => stub,
        _ => return None,
    };
    Some(Export {
        name: name.to_vec().into(),
        site: Site::Address(stub),
        size: 1,
        is_function: true,
        is_inline: false,
    })
}
