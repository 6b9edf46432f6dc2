//! Symbol resolution: which objects are in the link, and which definition each name means.
//!
//! Inputs are taken in order, as GNU ld takes them, so whatever links natively gets the same
//! archive members in the same order. Where ld would give up, the archives are searched again, so
//! no order is wrong.
//!
//! Among definitions, a strong one beats a common one, which beats a weak one; then the larger
//! common wins, or the first. A definition in an earlier module beats all but a strong one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Index;

use foldhash::{HashMap, HashSet};
use object::elf;

use super::object::{Binding, Object, Site, Symbol};
use super::rivals::Rivals;
use super::scope::{Earlier, Scope, Value};
use super::section::Role;
use crate::error::{Problem, Result};
use crate::input::{Archive, MemberId, Part, runtime_archives};
use crate::names::demangled;
use crate::parallel;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId(pub(crate) u32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GlobalId(pub(crate) u32);

/// A name that is not local to one object.
pub(crate) struct Global<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) definition: Definition,
    /// Whether any object declares it hidden.
    pub(crate) hidden: bool,
    /// Whether a reference that is not weak asks for it, which is what pulls archive members.
    pub(super) wanted: bool,
    /// The strictest alignment among its common definitions.
    pub(super) common_align: u64,
}

impl Global<'_> {
    /// Whether the link's definition is meant to replace a shared library's. A library may as well
    /// keep its own copy of inline code.
    pub(crate) fn can_interpose(&self) -> bool {
        !self.hidden && matches!(self.definition, Definition::Own { is_inline: false, .. })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Definition {
    /// Left to the linker or the host.
    None,
    Own {
        object: ObjectId,
        symbol: u32,
        strength: Strength,
        /// Whether it is one of many equal copies, as of a C++ inline function or template.
        is_inline: bool,
    },
    Earlier(Earlier),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    Weak,
    Common { size: u64 },
    Strong,
}

#[derive(Default)]
pub(crate) struct Resolution<'a> {
    pub(crate) objects: Vec<Object<'a>>,
    pub(crate) globals: Vec<Global<'a>>,
    pub(crate) rivals: Rivals<'a>,
    /// Members of the runtime archives, of which each module has its own copies.
    private: HashSet<ObjectId>,
}

/// `required` names are pulled from archives even if no object refers to them.
pub(crate) fn resolve<'a>(
    parts: &[&'a Part],
    required: &'a [Vec<u8>],
    scope: &impl Scope,
) -> Result<Resolution<'a>> {
    let mut resolver = Resolver {
        scope,
        resolution: Resolution::default(),
        ids: HashMap::default(),
        signatures: HashSet::default(),
        unsettled: Vec::new(),
    };
    for name in required {
        let id = resolver.intern(name);
        resolver.want(id);
    }
    let mut shelves = Vec::new();
    let files: Vec<_> = Part::objects(parts).collect();
    let objects = parallel::map(&files, |file| Object::parse(file));
    resolver.resolution.objects.reserve(objects.len());
    let mut objects = objects.into_iter();
    for part in parts {
        match part {
            Part::Object(_) => objects.next().into_iter().try_for_each(|it| resolver.add(it?))?,
            Part::Shared(library) => resolver.resolution.rivals.libraries.push(library),
            Part::Archive(archive) => shelves.push(resolver.shelve(archive, false)?),
        }
    }
    resolver.exhaust(&mut shelves)?;
    if resolver.unsettled.iter().any(|&id| matches!(resolver[id].definition, Definition::None)) {
        for part in runtime_archives() {
            if let Part::Archive(archive) = part {
                shelves.push(resolver.shelve(archive, true)?);
            }
        }
        resolver.exhaust(&mut shelves)?;
    }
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

/// An archive, and how far its search has come.
struct Shelf<'a> {
    archive: &'a Archive,
    private: bool,
    /// How many shared libraries came before it. What they define is not pulled.
    libraries: usize,
    /// How much of `unsettled` has been looked up.
    searched: usize,
    pulled: HashSet<MemberId>,
    /// Members that were parsed ahead of their turn, and where each is among them.
    ready: Vec<Option<Result<Object<'a>>>>,
    positions: HashMap<MemberId, usize>,
}

impl<'a> Shelf<'a> {
    /// Parses members that are likely to be pulled, if they are enough for several threads.
    fn expect(&mut self, members: impl ExactSizeIterator<Item = MemberId>) {
        if parallel::threads_for(members.len()) > 1 {
            let is_new = |it: &_| !self.pulled.contains(it) && !self.positions.contains_key(it);
            let mut members: Vec<_> = members.filter(is_new).collect();
            members.sort_unstable();
            members.dedup();
            let objects = parallel::map(&members, |&it| Object::parse(self.archive.member(it)?));
            self.positions.extend(members.into_iter().zip(self.ready.len()..));
            self.ready.extend(objects.into_iter().map(Some));
        }
    }

    fn parse(&mut self, member: MemberId) -> Result<Object<'a>> {
        let ready = self.positions.get(&member).and_then(|&at| self.ready[at].take());
        ready.unwrap_or_else(|| Object::parse(self.archive.member(member)?))
    }
}

impl<'a, S: Scope> Resolver<'a, '_, S> {
    fn intern(&mut self, name: &'a [u8]) -> GlobalId {
        let globals = &mut self.resolution.globals;
        *self.ids.entry(name).or_insert_with(|| {
            let definition = self.scope.find(name).map_or(Definition::None, Definition::Earlier);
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
        self.discard_duplicates(&mut object);
        for symbol in object.symbols.iter_mut().filter(|it| it.binding != Binding::Local) {
            symbol.global = Some(self.intern(symbol.name));
        }
        let id = ObjectId(self.resolution.objects.len() as u32);
        let count = object.symbols.len() as u32;
        self.resolution.objects.push(object);
        (0..count).try_for_each(|symbol| self.consider(id, symbol))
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
        for &(companion, described) in &object.companions {
            if sections[described.0 as usize].role == Role::Discarded {
                sections[companion.0 as usize].role = Role::Discarded;
            }
        }
    }

    /// Weighs one object's mention of a symbol against what is known of it.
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
            Err(Problem::Duplicate { symbol, first, second }.into())
        };
        let wins = match (global.definition, strength) {
            (Definition::None, _) => true,
            (Definition::Own { object, strength: Strength::Strong, .. }, Strength::Strong) => {
                return duplicate(objects[object.0 as usize].file.to_string());
            }
            (Definition::Own { strength: rival, .. }, _) => strength > rival,
            (Definition::Earlier(earlier), _) => {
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

    fn shelve(&mut self, archive: &'a Archive, private: bool) -> Result<Shelf<'a>> {
        let libraries = self.resolution.rivals.libraries.len();
        let (pulled, ready, positions) = Default::default();
        let mut shelf =
            Shelf { archive, private, libraries, searched: 0, pulled, ready, positions };
        self.search(&mut shelf)?;
        Ok(shelf)
    }

    fn exhaust(&mut self, shelves: &mut [Shelf<'a>]) -> Result<()> {
        while shelves.iter().any(|shelf| shelf.searched < self.unsettled.len()) {
            shelves.iter_mut().try_for_each(|shelf| self.search(shelf))?;
        }
        Ok(())
    }

    /// ld sweeps the index again and again until a sweep pulls nothing. A heap ordered by sweep and
    /// position gives the same order without the sweeping.
    fn search(&mut self, shelf: &mut Shelf<'a>) -> Result<()> {
        let mut queue = BinaryHeap::new();
        let (mut sweep, mut position) = (0, 0);
        loop {
            let new = self.unsettled[shelf.searched..].iter();
            let found: Vec<_> =
                new.filter_map(|&id| Some((shelf.archive.find(self[id].name)?, id))).collect();
            shelf.expect(found.iter().map(|((_, member), _)| *member));
            self.resolution.objects.reserve(found.len());
            for ((at, member), id) in found {
                queue.push(Reverse((sweep + usize::from(at < position), at, member, id)));
            }
            shelf.searched = self.unsettled.len();
            let Some(Reverse(next)) = queue.pop() else { return Ok(()) };
            let (member, id);
            (sweep, position, member, id) = next;
            if let Some(object) = self.useful_member(shelf, member, id)? {
                shelf.pulled.insert(member);
                if shelf.private {
                    self.resolution.private.insert(ObjectId(self.resolution.objects.len() as u32));
                }
                self.add(object)?;
            }
        }
    }

    fn useful_member(
        &self,
        shelf: &mut Shelf<'a>,
        member: MemberId,
        id: GlobalId,
    ) -> Result<Option<Object<'a>>> {
        let Global { name, definition, .. } = self[id];
        let shadowed = || {
            self.resolution.rivals.libraries[..shelf.libraries].iter().any(|it| it.defines(name))
        };
        Ok(match definition {
            _ if shelf.pulled.contains(&member) => None,
            Definition::None if !shadowed() => Some(shelf.parse(member)?),
            // A tentative definition is worth replacing only by an initialised variable.
            Definition::Own { strength: Strength::Common { .. }, .. } => Some(shelf.parse(member)?)
                .filter(|it| {
                    it.definitions().any(|symbol| {
                        (symbol.name, symbol.kind) == (name, elf::STT_OBJECT)
                            && strength(it, symbol) == Some(Strength::Strong)
                    })
                }),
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

impl<'a> Resolution<'a> {
    pub(crate) fn objects(&self) -> impl Iterator<Item = (ObjectId, &Object<'a>)> {
        (0..).map(ObjectId).zip(&self.objects)
    }

    pub(crate) fn globals(&self) -> impl Iterator<Item = (GlobalId, &Global<'a>)> {
        (0..).map(GlobalId).zip(&self.globals)
    }

    /// The symbol that defines `global`, if this link does.
    pub(crate) fn definer(&self, global: &Global<'a>) -> Option<(ObjectId, &Symbol<'a>)> {
        match global.definition {
            Definition::Own { object, symbol, .. } => {
                Some((object, &self[object].symbols[symbol as usize]))
            }
            _ => None,
        }
    }

    pub(crate) fn is_private(&self, object: ObjectId) -> bool {
        self.private.contains(&object)
    }

    /// The variables in lazy modules that must be linked before this can be.
    pub(crate) fn unlinked(&self) -> impl Iterator<Item = (&'a [u8], Earlier)> {
        self.globals.iter().filter_map(|global| match global.definition {
            Definition::Earlier(earlier @ Earlier { value: Value::Unlinked, stub: None, .. }) => {
                Some((global.name, earlier))
            }
            _ => None,
        })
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

impl<'a, S> Index<GlobalId> for Resolver<'a, '_, S> {
    type Output = Global<'a>;

    fn index(&self, id: GlobalId) -> &Global<'a> {
        &self.resolution[id]
    }
}
