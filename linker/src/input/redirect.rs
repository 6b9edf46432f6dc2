//! ld's `--wrap` and `--defsym`, as changes to each object's symbols before they are resolved.

use foldhash::HashMap;
use object::elf;

use super::symbol::{Binding, Site, Symbol};

/// Names that are to mean something else.
#[derive(Clone, Default)]
pub struct Redirects {
    /// These hold only in an object that does not define the name.
    wrapped: HashMap<Box<[u8]>, Box<[u8]>>,
    defined: HashMap<Box<[u8]>, Meaning>,
}

#[derive(Clone)]
enum Meaning {
    Alias(Box<[u8]>),
    Address(u64),
}

impl Redirects {
    pub fn is_empty(&self) -> bool {
        self.wrapped.is_empty() && self.defined.is_empty()
    }

    /// References to `name` go to `__wrap_name`, and those to `__real_name` go to `name`.
    pub fn wrap(&mut self, name: &str) {
        let bytes = |prefix| format!("{prefix}{name}").into_bytes().into_boxed_slice();
        self.wrapped.extend([(bytes(""), bytes("__wrap_")), (bytes("__real_"), bytes(""))]);
    }

    /// Makes `name` mean `other`, even where it is defined.
    pub fn alias(&mut self, name: &str, other: &str) {
        self.defined.insert(name.as_bytes().into(), Meaning::Alias(other.as_bytes().into()));
    }

    /// Makes `name` mean an absolute `address`, even where it is defined.
    pub fn place(&mut self, name: &str, address: u64) {
        self.defined.insert(name.as_bytes().into(), Meaning::Address(address));
    }

    /// The name that a reference to `name` ends up with.
    pub fn reference<'a>(&'a self, name: &'a [u8]) -> &'a [u8] {
        self.unalias(self.wrapped.get(name).map_or(name, |wrapper| wrapper))
    }

    /// Aliases that go in a circle leave one of their names, which nothing defines.
    fn unalias<'a>(&'a self, name: &'a [u8]) -> &'a [u8] {
        let next = |name: &&[u8]| match self.defined.get(*name)? {
            Meaning::Alias(other) => Some(&**other),
            Meaning::Address(_) => None,
        };
        std::iter::successors(Some(name), next).take(self.defined.len() + 1).last().unwrap_or(name)
    }

    pub(super) fn apply<'a>(&'a self, symbol: &mut Symbol<'a>) {
        if symbol.binding == Binding::Local {
            return;
        }
        if symbol.site == Site::Undefined {
            symbol.name = self.reference(symbol.name);
        } else if self.defined.contains_key(symbol.name) {
            let (name, binding) = (self.unalias(symbol.name), Binding::Global);
            let (kind, site) = (elf::STT_NOTYPE, Site::Undefined);
            *symbol = Symbol { name, kind, binding, site, size: 0, ..*symbol };
        }
        if let Some(Meaning::Address(address)) = self.defined.get(symbol.name) {
            // Each object that names it gets a definition, and they all agree.
            (symbol.binding, symbol.site) = (Binding::Weak, Site::Absolute(*address));
        }
    }
}
