//! Taking the inputs in turn, and weighing each definition against those before it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Index;

use foldhash::{HashMap, HashSet};
use jitscope_debug_object::Machine;
use object::elf;

use super::archive_search::ArchiveSearch;
use super::global::{Definition, Global, ObjectId, Strength};
use super::resolution::Resolution;
use super::scope::Scope;
use crate::error::{LinkError, Result};
use crate::input::{
    Archive, Binding, GlobalId, MemberId, Object, Part, Role, SharedObject, Site, Symbol,
    check_machine,
};
use crate::names::demangled;
use crate::{arch, parallel};

/// `required` names are pulled from archives even if no object refers to them.
pub fn resolve<'a>(
    machine: Machine,
    parts: &[&'a Part],
    required: &'a [Vec<u8>],
    scope: &impl Scope,
) -> Result<Resolution<'a>> {
    let (objects, globals, shared, private) = Default::default();
    let (cpu, is_program) = (arch::cpu(machine)?, scope.is_program());
    let mut resolver = Resolver {
        scope,
        resolution: Resolution { cpu, is_program, objects, globals, shared, private },
        ids: HashMap::default(),
        signatures: HashSet::default(),
        unsettled: Vec::new(),
    };
    for name in required {
        let id = resolver.intern(name);
        resolver.want(id);
    }
    let mut searches = Vec::new();
    let files: Vec<_> = Part::objects(parts).collect();
    let objects = parallel::map(&files, |file| Object::parse(file));
    resolver.expect(objects.len());
    let mut objects = objects.into_iter();
    for part in parts {
        match part {
            Part::Object(_) => objects.next().into_iter().try_for_each(|it| resolver.add(it?))?,
            Part::Shared(library) => {
                check_machine(&library.blob, library.cpu, resolver.resolution.cpu)?;
                resolver.add_library(library);
            }
            Part::Archive(archive) => searches.push(resolver.start_search(archive, false)?),
        }
    }
    resolver.exhaust(&mut searches)?;
    let globals = resolver.unsettled.iter().map(|&id| &resolver[id]);
    let undefined = globals.filter(|global| matches!(global.definition, Definition::None));
    for part in scope.runtime_archives(&Vec::from_iter(undefined.map(|global| global.name))) {
        if let Part::Archive(archive) = part {
            searches.push(resolver.start_search(archive, true)?);
        }
    }
    resolver.exhaust(&mut searches)?;
    Ok(resolver.resolution)
}

struct Resolver<'a, 's, S> {
    scope: &'s S,
    resolution: Resolution<'a>,
    ids: HashMap<&'a [u8], GlobalId>,
    signatures: HashSet<&'a [u8]>,
    /// Every name that was ever undefined or common, in order: what archives are searched for.
    unsettled: Vec<GlobalId>,
}

impl<'a, S: Scope> Resolver<'a, '_, S> {
    /// Makes room for so many `objects`, each of which will bring a name.
    fn expect(&mut self, objects: usize) {
        self.resolution.objects.reserve(objects);
        self.resolution.globals.reserve(objects);
        self.ids.reserve(objects);
    }

    fn intern(&mut self, name: &'a [u8]) -> GlobalId {
        let globals = &mut self.resolution.globals;
        *self.ids.entry(name).or_insert_with(|| {
            let definition =
                self.scope.find(name).map_or(Definition::None, Definition::PriorDefinition);
            globals.push(Global {
                name,
                definition,
                hidden: false,
                wanted: false,
                common_align: 1,
            });
            GlobalId(globals.len() as u32 - 1)
        })
    }

    fn want(&mut self, id: GlobalId) {
        let global = &mut self.resolution.globals[id.0 as usize];
        if !std::mem::replace(&mut global.wanted, true)
            && matches!(global.definition, Definition::None)
        {
            self.unsettled.push(id);
        }
    }

    fn add(&mut self, mut object: Object<'a>) -> Result<()> {
        check_machine(object.file, object.cpu, self.resolution.cpu)?;
        self.discard_duplicates(&mut object);
        for symbol in object.symbols.iter_mut().filter(|it| it.binding != Binding::Local) {
            symbol.global = Some(self.intern(symbol.name));
        }
        let id = ObjectId(self.resolution.objects.len() as u32);
        let count = object.symbols.len() as u32;
        self.resolution.objects.push(object);
        (0..count).try_for_each(|symbol| self.consider(id, symbol))
    }

    /// What a library needs pulls archive members too.
    fn add_library(&mut self, library: &'a SharedObject) {
        self.resolution.shared.libraries.push(library);
        if self.resolution.is_program {
            for (name, _) in library.open_names().filter(|(_, is_weak)| !is_weak) {
                let id = self.intern(name);
                self.unsettled.push(id);
            }
        }
    }

    fn discard_duplicates(&mut self, object: &mut Object<'a>) {
        let sections = &mut object.sections;
        for group in object.groups.iter().filter(|group| !self.signatures.insert(group.signature)) {
            for section in &group.sections {
                let section = &mut sections[section.0 as usize];
                // A unit's macro table imports those of its own groups, by offset.
                if !section.name.ends_with(b"debug_macro") {
                    section.role = Role::Discarded;
                }
            }
        }
        for &(dependent, described) in &object.link_order {
            if sections[described.0 as usize].role == Role::Discarded {
                sections[dependent.0 as usize].role = Role::Discarded;
            }
        }
    }

    /// Weighs one object's definition of a symbol, or reference to it, against what is known of it.
    fn consider(&mut self, object: ObjectId, index: u32) -> Result<()> {
        let Resolution { objects, globals, .. } = &mut self.resolution;
        let file = &objects[object.0 as usize];
        let symbol = &file.symbols[index as usize];
        let Some(id) = symbol.global else { return Ok(()) };
        let global = &mut globals[id.0 as usize];
        global.hidden |= symbol.hidden;
        let Some(strength) = strength(file, symbol) else {
            if symbol.binding != Binding::Weak {
                self.want(id);
            }
            return Ok(());
        };
        let duplicate = |first: String| {
            let (symbol, second) = (demangled(symbol.name), file.file.to_string());
            Err(LinkError::Duplicate { symbol, first, second }.into())
        };
        let wins = match (global.definition, strength) {
            (Definition::None, _) => true,
            (Definition::Own { object, strength: Strength::Strong, .. }, Strength::Strong) => {
                return duplicate(objects[object.0 as usize].file.to_string());
            }
            (Definition::Own { strength: known, .. }, _) => strength > known,
            (Definition::PriorDefinition(earlier), _) if earlier.gives_way => true,
            (Definition::PriorDefinition(earlier), _) => {
                // What has been linked cannot be bound again, or made larger.
                let conflicts = match strength {
                    Strength::Weak => false,
                    Strength::Common { size } => size > earlier.size && earlier.size > 0,
                    Strength::Strong => true,
                };
                if conflicts && earlier.same_namespace {
                    return duplicate(self.scope.describe(earlier.module));
                }
                conflicts || (symbol.hidden && !earlier.same_namespace)
            }
        };
        if wins {
            let is_inline = file.home(symbol).is_some_and(|home| home.in_comdat);
            global.definition = Definition::Own { object, symbol: index, strength, is_inline };
        }
        if let Site::Common { align } = symbol.site {
            global.common_align = global.common_align.max(align);
            self.unsettled.push(id);
        }
        Ok(())
    }

    fn start_search(&mut self, archive: &'a Archive, private: bool) -> Result<ArchiveSearch<'a>> {
        let libraries = self.resolution.shared.libraries.len();
        let mut search = ArchiveSearch::new(archive, private, libraries);
        self.search(&mut search)?;
        Ok(search)
    }

    fn exhaust(&mut self, searches: &mut [ArchiveSearch<'a>]) -> Result<()> {
        while searches.iter().any(|search| search.searched < self.unsettled.len()) {
            searches.iter_mut().try_for_each(|search| self.search(search))?;
        }
        Ok(())
    }

    /// ld sweeps the index again and again until a sweep pulls nothing. A heap ordered by sweep and
    /// position gives the same order without the sweeping.
    fn search(&mut self, search: &mut ArchiveSearch<'a>) -> Result<()> {
        let mut queue = BinaryHeap::new();
        let (mut sweep, mut position) = (0, 0);
        loop {
            let new = self.unsettled[search.searched..].iter();
            let found: Vec<_> =
                new.filter_map(|&id| Some((search.archive.find(self[id].name)?, id))).collect();
            search.expect(found.iter().map(|((_, member), _)| *member));
            self.resolution.objects.reserve(found.len());
            search.pulled.reserve(found.len());
            for ((at, member), id) in found {
                queue.push(Reverse((sweep + usize::from(at < position), at, member, id)));
            }
            search.searched = self.unsettled.len();
            let Some(Reverse(next)) = queue.pop() else { return Ok(()) };
            let (member, id);
            (sweep, position, member, id) = next;
            if let Some(object) = self.useful_member(search, member, id)? {
                search.pulled.insert(member);
                if search.private {
                    self.resolution.private.insert(ObjectId(self.resolution.objects.len() as u32));
                }
                self.add(object)?;
            }
        }
    }

    fn useful_member(
        &self,
        search: &mut ArchiveSearch<'a>,
        member: MemberId,
        id: GlobalId,
    ) -> Result<Option<Object<'a>>> {
        let Global { name, definition, .. } = self[id];
        let shadowed = || {
            self.resolution.shared.libraries[..search.libraries].iter().any(|it| it.defines(name))
        };
        Ok(match definition {
            _ if search.pulled.contains(&member) => None,
            Definition::None if !shadowed() => Some(search.parse(member)?),
            // A tentative definition is worth replacing only by an initialised variable.
            Definition::Own { strength: Strength::Common { .. }, .. } => {
                Some(search.parse(member)?).filter(|it| {
                    it.definitions().any(|symbol| {
                        (symbol.name, symbol.kind) == (name, elf::STT_OBJECT)
                            && strength(it, symbol) == Some(Strength::Strong)
                    })
                })
            }
            _ => None,
        })
    }
}

/// How strongly `object` defines `symbol`, if it does.
fn strength(object: &Object<'_>, symbol: &Symbol<'_>) -> Option<Strength> {
    let home = object.home(symbol);
    match symbol.site {
        Site::Undefined => None,
        _ if home.is_some_and(|home| home.role == Role::Discarded) => None,
        Site::Common { .. } => Some(Strength::Common { size: symbol.size }),
        // An earlier module may have kept the same group.
        _ if symbol.binding == Binding::Weak || home.is_some_and(|home| home.in_comdat) => {
            Some(Strength::Weak)
        }
        _ => Some(Strength::Strong),
    }
}

impl<'a, S> Index<GlobalId> for Resolver<'a, '_, S> {
    type Output = Global<'a>;

    fn index(&self, id: GlobalId) -> &Global<'a> {
        &self.resolution[id]
    }
}
