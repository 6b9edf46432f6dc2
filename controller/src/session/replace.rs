//! Replaceable modules: what each of their names shares with its other versions.
//!
//! A function's first version gets a stub, in a table that is a module of its own so that it can
//! outlast that version. A variable's first version has the storage.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jitscope_linker::input::{Class, GlobalId, Object, Site, Symbol};
use jitscope_linker::names::demangled;
use jitscope_linker::resolve::{Definition, Resolution, Value};
use jitscope_linker::stubs::{Purpose, Stub};
use jitscope_rpc_schema::ModuleId;
use object::elf;

use super::request::Options;
use super::scope::LinkScope;
use super::state::SessionState;
use super::symbol::{Identity, SymbolDef};
use super::symbol_db::BoundFile;
use crate::error::{Result, SessionError};

/// The entries that a link's definitions will get. Only a kept variable has its value yet.
pub(super) type Versions = HashMap<GlobalId, SymbolDef>;

/// A table that has no memory yet, and the function of each of its stubs.
pub(super) type UnplacedStubs = (ModuleId, Vec<GlobalId>);

/// What two versions of a name must agree on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Function,
    Variable { is_thread_local: bool, size: u64 },
    Constant,
}

impl Shape {
    fn of(object: &Object<'_>, symbol: &Symbol<'_>) -> Self {
        let variable = |is_thread_local| Self::Variable { is_thread_local, size: symbol.size };
        match (symbol.kind, object.home(symbol).and_then(|home| home.class())) {
            (elf::STT_TLS, _) => variable(true),
            (kind, Some(Class::Code)) if kind != elf::STT_OBJECT => Self::Function,
            (_, Some(Class::Data | Class::Zero | Class::LargeZero)) => variable(false),
            _ if matches!(symbol.site, Site::Common { .. }) => variable(false),
            _ if describes_class(symbol) => variable(false),
            _ => Self::Constant,
        }
    }

    fn of_entry(entry: &SymbolDef) -> Self {
        match entry.identity {
            Some(Identity::Function { .. }) => Self::Function,
            Some(Identity::Variable { is_thread_local, .. }) => {
                Self::Variable { is_thread_local, size: entry.size }
            }
            _ => Self::Constant,
        }
    }

    fn describe(self) -> String {
        match self {
            Self::Function => "a function".into(),
            Self::Variable { is_thread_local: false, size } => {
                format!("a variable of {size} bytes")
            }
            Self::Variable { size, .. } => format!("a thread-local variable of {size} bytes"),
            Self::Constant => "a constant".into(),
        }
    }
}

/// Whether it is a vtable or type information. These are kept like variables, because C++ objects
/// point at their vtables, and types are told apart by address.
fn describes_class(symbol: &Symbol<'_>) -> bool {
    symbol.name.starts_with(b"_ZT")
}

/// Refuses a new version of a variable that would not work with the storage of the `old`.
fn check_storage(old: &SymbolDef, object: &Object<'_>, symbol: &Symbol<'_>) -> Result<()> {
    let names = || (demangled(symbol.name), object.file.to_string());
    if let Some(Identity::Variable { digest, .. }) = old.identity
        && describes_class(symbol)
    {
        if digest.is_none() || digest != object.digest(symbol) {
            let (symbol, file) = names();
            return Err(SessionError::ChangedClass { symbol, file }.into());
        }
    } else if object.binds_variable(symbol) {
        let (symbol, file) = names();
        return Err(SessionError::BoundVariable { symbol, file }.into());
    }
    Ok(())
}

impl SessionState {
    /// Checks the definitions that `module` is about to get against their earlier versions, and
    /// gives a table to the functions that have no stub. Unless that `is_made_now`, it is returned.
    pub(super) fn versions(
        &mut self,
        module: ModuleId,
        resolution: &Resolution<'_>,
        options: Options,
        is_made_now: bool,
    ) -> Result<(Versions, Option<UnplacedStubs>)> {
        let (mut versions, mut new_functions) = (Versions::default(), Vec::new());
        if !options.replaceable {
            return Ok((versions, None));
        }
        let scope = LinkScope::new(&self.db, module, options)?;
        for (id, global) in resolution.globals() {
            let Some((object, symbol)) = resolution.definer(global) else { continue };
            if resolution.is_private(object) || scope.own(global.name).is_some() {
                continue;
            }
            let shape = Shape::of(&resolution[object], symbol);
            let mut entry = SymbolDef::new(module, global.hidden, Value::Unlinked, symbol.size);
            match (scope.entry(global.name), shape) {
                (Some((old, true)), _) if Shape::of_entry(&old) != shape => {
                    return Err(SessionError::Mismatch {
                        symbol: demangled(global.name),
                        old: Shape::of_entry(&old).describe(),
                        first: self.db.describe(old.module),
                        new: shape.describe(),
                        second: resolution[object].file.to_string(),
                    }
                    .into());
                }
                (Some((old, true)), Shape::Variable { .. }) => {
                    check_storage(&old, &resolution[object], symbol)?;
                    (entry.identity, entry.value) = (old.identity, old.value)
                }
                (Some((old, true)), _) => entry.identity = old.identity,
                (_, Shape::Function) => new_functions.push(id),
                (_, Shape::Variable { is_thread_local, .. }) => {
                    let digest = describes_class(symbol).then(|| resolution[object].digest(symbol));
                    let (owner, digest) = (module, digest.flatten());
                    entry.identity = Some(Identity::Variable { owner, is_thread_local, digest });
                }
                (_, Shape::Constant) => entry.identity = Some(Identity::Constant),
            }
            versions.insert(id, entry);
        }
        if options.replaces {
            self.check_bound_callers(module, resolution, &versions)?;
            self.attempt.pending_start(module).calls_itself |=
                check_references(resolution, &versions)?;
        }
        let mut unplaced = None;
        if !new_functions.is_empty() {
            let record = self.db.record(module)?;
            let table = self.db.add_module(record.name.clone(), record.namespace)?;
            // Nobody unloads it: it goes with its last borrower.
            self.db.record_mut(table)?.retired = true;
            let stubs = match is_made_now {
                true => {
                    self.add_stubs(table, Purpose::Replaceable, new_functions.len(), &[], options)
                }
                false => Ok(vec![Stub::default(); new_functions.len()]),
            };
            let stubs = stubs.inspect_err(|_| drop(self.db.remove(table)))?;
            for (&id, stub) in new_functions.iter().zip(stubs) {
                versions
                    .entry(id)
                    .and_modify(|it| it.identity = Some(Identity::Function { stub, table }));
            }
            unplaced = (!is_made_now).then_some((table, new_functions));
        }
        for (id, entry) in &versions {
            self.db.add_need(module, resolution[*id].name, entry);
        }
        self.note_bound_functions(module, resolution, &versions)?;
        Ok((versions, unplaced))
    }

    fn note_bound_functions(
        &mut self,
        module: ModuleId,
        resolution: &Resolution<'_>,
        versions: &Versions,
    ) -> Result<()> {
        let record = self.db.record_mut(module)?;
        let is_new = |it: &&Symbol<'_>| it.global.is_some_and(|id| versions.contains_key(&id));
        for object in &resolution.objects {
            if object.own_functions().filter(is_new).nth(1).is_none() {
                continue;
            }
            let functions = object.own_functions().map(|it| it.name.into()).collect();
            let file = Arc::new(BoundFile { name: object.file.to_string(), functions });
            for function in object.bound_functions() {
                let bound = record.bound.get_or_insert_default();
                bound.insert(function.name.into(), Arc::clone(&file));
            }
        }
        Ok(())
    }

    /// Refuses to replace a function while another stays that may reach it without its stub.
    fn check_bound_callers(
        &self,
        module: ModuleId,
        resolution: &Resolution<'_>,
        versions: &Versions,
    ) -> Result<()> {
        let names = &self.db.space(self.db.record(module)?.namespace).names;
        let defined: HashSet<_> = versions.keys().map(|id| resolution[*id].name).collect();
        let mut checked = HashSet::default();
        for name in resolution.globals.iter().map(|it| it.name).filter(|it| defined.contains(it)) {
            for old in names.versions(name) {
                let bound = self.db.record(old.module)?.bound.as_ref();
                if let Some(file) = bound.and_then(|bound| bound.get(name))
                    && checked.insert(Arc::as_ptr(file))
                    && let Some(caller) = file.functions.iter().find(|it| !defined.contains(&***it))
                {
                    let (symbol, caller, file) =
                        (demangled(name), demangled(caller), file.name.clone());
                    return Err(SessionError::BoundCaller { symbol, caller, file }.into());
                }
            }
        }
        Ok(())
    }
}

/// The variables that the link would keep, and that a lazy module has yet to link.
pub(super) fn unlinked_storage<'a>(
    scope: &LinkScope<'_>,
    resolution: &Resolution<'a>,
) -> Vec<(&'a [u8], ModuleId)> {
    let defined = resolution.globals.iter().filter(|it| resolution.definer(it).is_some());
    let unlinked = |name| {
        let (old, same_namespace) = scope.entry(name).filter(|_| scope.own(name).is_none())?;
        let Identity::Variable { owner, .. } = old.identity? else { return None };
        (same_namespace && old.value == Value::Unlinked).then_some((name, owner))
    };
    defined.filter_map(|global| unlinked(global.name)).collect()
}

/// What C++ compilers call the functions that construct a file's variables.
const INITIALIZERS: [&[u8]; 4] =
    [b"_GLOBAL__sub_I_", b"__cxx_global_var_init", b"_Z41__static_initialization", b"__tls_init"];

/// Refuses to construct a variable that is in use, and says whether the link refers to a function
/// that it takes over.
fn check_references(resolution: &Resolution<'_>, versions: &Versions) -> Result<bool> {
    let mut calls_itself = false;
    for object in &resolution.objects {
        let is_initializer =
            |it: &&Symbol<'_>| INITIALIZERS.iter().any(|name| it.name.starts_with(name));
        let initializers: Vec<_> = object.symbols.iter().filter(is_initializer).collect();
        for reference in object.references() {
            let Some(entry) = versions.get(&reference.global) else { continue };
            calls_itself |= matches!(entry.identity, Some(Identity::Function { .. }));
            let global = &resolution[reference.global];
            // An inline variable has a guard, which is kept too.
            let is_unguarded =
                matches!(global.definition, Definition::Own { is_inline: false, .. });
            let is_inside = |it: &&Symbol<'_>| it.covers(reference.section, reference.offset);
            if entry.value != Value::Unlinked && is_unguarded && initializers.iter().any(is_inside)
            {
                let (symbol, file) = (demangled(global.name), object.file.to_string());
                return Err(SessionError::Reinitialized { symbol, file }.into());
            }
        }
    }
    Ok(calls_itself)
}
