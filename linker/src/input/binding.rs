//! What a compiler has settled inside one object, so that no link can change it.
//!
//! An optimiser that sees a function's definition may inline it, jump straight to it, or count on
//! the registers that it leaves alone. Replacing that function then misses its callers in the same
//! file. Little of this shows in an object, so a function is taken to be bound unless the
//! compiler's recorded options or its unoptimised code show that it is not. A call by its name shows
//! nothing, since another call may have been inlined.

use std::hash::{DefaultHasher, Hash, Hasher};

use jitscope_debug_object::linked::DwarfSection;
use object::elf;

use super::fixup::Fixup;
use super::object::Object;
use super::section::Role;
use super::symbol::{Binding, Site, Symbol};

/// How a compiler has treated the names that the file itself defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Optimisation {
    Off,
    /// Another file's definition may take the place of any that is not hidden.
    Interposable,
    Bound,
}

impl Optimisation {
    /// From the options in `DW_AT_producer`, which clang records only if asked. The last counts.
    fn of_producer(producer: &str) -> Option<Self> {
        let is_gcc = producer.starts_with("GNU C");
        if !(is_gcc || producer.contains("clang version ")) || !producer.contains(" -") {
            return None;
        }
        let options = producer.split(' ');
        let last = |names: &[&str]| {
            options.clone().rfind(|it| names.iter().any(|name| it.starts_with(name)))
        };
        let is_pic =
            matches!(last(&["-fpi", "-fPI", "-fno-pi", "-fno-PI"]), Some("-fpic" | "-fPIC"));
        let interposes = last(&["-fsemantic-interposition", "-fno-semantic-interposition"])
            .map_or(is_gcc, |it| !it.starts_with("-fno"));
        Some(match last(&["-O"]) {
            None | Some("-O0") => Self::Off,
            Some(_) if is_pic && interposes => Self::Interposable,
            Some(_) => Self::Bound,
        })
    }
}

impl<'a> Object<'a> {
    /// Those that it alone defines: not the inline ones, of which every user has a copy.
    pub fn own_functions(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.definitions().filter(|symbol| {
            let is_own = self.home(symbol).is_some_and(|home| !home.in_comdat);
            symbol.binding == Binding::Global && symbol.kind == elf::STT_FUNC && is_own
        })
    }

    /// Those of its [own functions](Self::own_functions) that the others may reach by no relocation.
    pub fn bound_functions(&self) -> Vec<&Symbol<'a>> {
        let mut functions: Vec<_> = self.own_functions().collect();
        match self.optimisation() {
            Optimisation::Off => functions.clear(),
            Optimisation::Interposable => functions.retain(|function| function.hidden),
            Optimisation::Bound => {}
        }
        functions
    }

    fn optimisation(&self) -> Optimisation {
        let evident =
            || if self.looks_unoptimised() { Optimisation::Off } else { Optimisation::Bound };
        self.recorded_optimisation().unwrap_or_else(evident)
    }

    fn recorded_optimisation(&self) -> Option<Optimisation> {
        let strings = self.sections.iter().find(|it| it.role == Role::Dwarf(DwarfSection::Str))?;
        let mut strings = strings.bytes.split(|&byte| byte == 0);
        strings.find_map(|string| Optimisation::of_producer(str::from_utf8(string).ok()?))
    }

    fn looks_unoptimised(&self) -> bool {
        let code = |function: &Symbol<'_>| match function.site {
            Site::Section { section, offset } => self.section(section).bytes.get(offset as usize..),
            _ => None,
        };
        // A C++ thunk has no frame at any level of optimisation.
        let mut functions = self.own_functions().filter(|it| !it.name.starts_with(b"_ZT"));
        functions.all(|it| code(it).is_some_and(|code| self.cpu.looks_unoptimised(code)))
    }

    /// Whether it may reach its own `variable` from a section anchor, and not by its name.
    pub fn binds_variable(&self, variable: &Symbol<'_>) -> bool {
        let Site::Section { section: home, .. } = variable.site else { return false };
        let is_anchor = |symbol: &Symbol<'_>| {
            symbol.binding == Binding::Local
                && matches!(symbol.site, Site::Section { section, .. } if section == home)
        };
        let is_named = || self.fixups().any(|(_, fixup)| fixup.symbol.name == variable.name);
        self.cpu.has_section_anchors()
            && self.fixups().any(|(_, fixup)| is_anchor(fixup.symbol))
            && match self.optimisation() {
                Optimisation::Off => false,
                Optimisation::Interposable if !variable.hidden => false,
                _ => !is_named(),
            }
    }

    /// A digest of what `table` holds and whose addresses those are, for comparing it with another
    /// object's. `None` if it points at something that has no name outside this one.
    pub fn digest(&self, table: &Symbol<'_>) -> Option<u64> {
        let Site::Section { section, offset } = table.site else { return None };
        let bytes =
            self.section(section).bytes.get(offset as usize..)?.get(..table.size as usize)?;
        let inside = self.fixups_in(section).filter(|it| table.covers(section, it.offset as u64));
        let pointer = |Fixup { symbol, addend, offset: at, .. }: Fixup<'_, 'a>| {
            (symbol.binding != Binding::Local).then_some((at as u64 - offset, symbol.name, addend))
        };
        let mut pointers: Vec<_> = inside.map(pointer).collect::<Option<_>>()?;
        pointers.sort_unstable();
        let mut digest = DefaultHasher::new();
        (bytes, pointers).hash(&mut digest);
        Some(digest.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_recorded_option_counts() {
        let calls = |options| Optimisation::of_producer(&format!("GNU C17 12.2.0 -g {options}"));
        assert_eq!(calls("-fPIC"), Some(Optimisation::Off));
        assert_eq!(calls("-O2 -O0"), Some(Optimisation::Off));
        assert_eq!(calls("-O0 -Os -fpic"), Some(Optimisation::Interposable));
        assert_eq!(calls("-O2"), Some(Optimisation::Bound));
        assert_eq!(calls("-O2 -fPIC -fPIE"), Some(Optimisation::Bound));
        assert_eq!(calls("-O2 -fPIC -fno-semantic-interposition"), Some(Optimisation::Bound));
        assert_eq!(Optimisation::of_producer("GNU C17 12.2.0"), None);
        assert_eq!(Optimisation::of_producer("Debian clang version 22.1.8"), None);
        let clang = |options| {
            Optimisation::of_producer(&format!("clang version 22 clang -O2 -fPIC {options}"))
        };
        assert_eq!(clang("-g"), Some(Optimisation::Bound));
        assert_eq!(clang("-fsemantic-interposition"), Some(Optimisation::Interposable));
    }
}
