//! Keeping up with the files that a traced program has loaded.

use std::cell::Cell;
use std::collections::BTreeMap;

use jitscope_inspect::Memory;
use jitscope_inspect::process::r_debug::{RDebug, Tail};
use jitscope_inspect::process::{LoadedFile, Program};
use jitscope_inspect::sources::jit;

use jitscope_debug_target::Address;

/// The dynamic linker calls this before and after it maps or unmaps libraries, and before any of
/// their code runs. A static program that can `dlopen` has it too.
const LINKER_FUNCTION: &str = "_dl_debug_state";
const LINKER_STATE: &str = "_r_debug";

/// The loaded files, by where they start. Their paths would not do: deleting a file changes that.
#[derive(Clone, Default)]
pub(crate) struct LoadedFiles {
    files: BTreeMap<Address, LoadedFile>,
    /// The linker's function, and its `r_debug` if that has a name.
    linkers: Vec<(Address, Option<Address>)>,
    /// The last `link_map` on the linker's list at the last refresh.
    last_link: Option<Address>,
    /// What the linker has been seen doing since.
    activity: Cell<Activity>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    #[default]
    Unknown,
    OnlyAdding,
    Removing,
}

impl LoadedFiles {
    /// Reads the files that are new, looking for `more` symbols too, and returns them. A file that
    /// has taken another's place is new, though no refresh saw the other go.
    pub(crate) fn refresh(
        &mut self,
        program: &dyn Program,
        more: &[&'static str],
    ) -> Vec<LoadedFile> {
        // Looking at every file again would make a run of `dlopen`s quadratic.
        let limit = self.follow_linker(program);
        let mappings = limit.map_or_else(|| program.mappings(), |it| program.mappings_through(it));
        let Ok(mappings) = mappings else {
            self.last_link = None;
            return Vec::new();
        };
        let own = [LINKER_FUNCTION, LINKER_STATE, jit::DESCRIPTOR, jit::RENDEZVOUS];
        let wanted = [&own, more].concat();
        let mut earlier = std::mem::take(&mut self.files);
        let mut added = Vec::new();
        for (index, mapping) in mappings.iter().enumerate() {
            let start = mapping.range.start;
            if let Some(file) = earlier.remove(&start)
                && (limit.is_some() || file.is_mapped_by(program, mapping))
            {
                self.files.insert(start, file);
                continue;
            }
            match LoadedFile::read(program, &mappings, index, &wanted) {
                Ok(None) => {}
                Ok(Some(file)) => {
                    self.files.insert(start, file.clone());
                    added.push(file);
                }
                Err(fault) => tracing::debug!("{}: {fault}", mapping.path.display()),
            }
        }
        if limit.is_some() {
            self.files.append(&mut earlier);
        }
        let linker =
            |file: &LoadedFile| Some((file.symbol(LINKER_FUNCTION)?, file.symbol(LINKER_STATE)));
        self.linkers = self.all().filter_map(linker).collect();
        added
    }

    /// If the linker has only added files since the last call, an address in the highest of them.
    fn follow_linker(&mut self, memory: &dyn Memory) -> Option<Address> {
        let has_only_added = self.activity.take() == Activity::OnlyAdding;
        let known = self.last_link.take().filter(|_| has_only_added);
        let [(_, Some(state))] = self.linkers[..] else { return None };
        let start = known.or_else(|| Some(RDebug::read(memory, state).ok()?.first))?;
        let tail = Tail::read(memory, start)?;
        self.last_link = Some(tail.last);
        known.and(tail.highest)
    }

    pub(crate) fn breakpoints(&self) -> impl Iterator<Item = Address> {
        self.linkers.iter().map(|&(function, _)| function)
    }

    /// Whether a thread at `address` is the dynamic linker, at the end of a change. Asking also at
    /// the start of every change makes the next refresh cheaper.
    pub(crate) fn have_changed(&self, memory: &dyn Memory, address: Address) -> bool {
        let is_busy = |state| {
            let change = RDebug::read(memory, state).ok().filter(|it| !it.consistent);
            if let Some(change) = &change {
                let seen = if change.is_adding { Activity::OnlyAdding } else { Activity::Removing };
                self.activity.set(seen.max(self.activity.get()));
            }
            change.is_some()
        };
        self.linkers
            .iter()
            .any(|&(function, state)| function == address && !state.is_some_and(is_busy))
    }

    /// The dynamic linker's function, if `address` is anywhere in the linker. gdb has its breakpoints
    /// on probes there.
    pub(crate) fn linker_at(&self, address: Address) -> Option<Address> {
        self.at(address)?.symbol(LINKER_FUNCTION)
    }

    /// The file that `address` is in.
    pub(crate) fn at(&self, address: Address) -> Option<&LoadedFile> {
        let (_, file) = self.files.range(..=address).next_back()?;
        (address < file.end).then_some(file)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &LoadedFile> + Clone {
        self.files.values()
    }

    /// Every definition of a symbol that was asked for.
    pub(crate) fn symbols(&self, name: &str) -> impl Iterator<Item = Address> {
        self.all().flat_map(move |file| file.symbols(name))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use jitscope_debug_object::linked::{Binding, Builder, SymbolKind};
    use jitscope_debug_object::{RegionKind, SharedLibrary};
    use jitscope_debug_target::fake::FakeProgram;
    use jitscope_inspect::PAGE_SIZE;
    use jitscope_inspect::process::FileMapping;

    use super::*;

    const START: Address = Address(0x10_0000);

    /// A program whose one library has its rendezvous after `padding` words, and that address.
    fn program_with(path: &Path, padding: usize) -> (FakeProgram, Address) {
        let mut library = SharedLibrary::new(PAGE_SIZE);
        library.append(8, &vec![0_u64; padding]);
        let start = Address(library.code(&[0; 16]));
        let mut symbols = Builder::new();
        symbols.region(RegionKind::Code, start..start + 16);
        symbols.symbol(
            jit::RENDEZVOUS.as_bytes(),
            start,
            16,
            SymbolKind::Function,
            Binding::Global,
        );
        library.describe(&symbols.finish().unwrap().to_elf());
        let bytes = library.finish();
        fs::write(path, &bytes).unwrap();
        let mut program = FakeProgram::default();
        for at in [START, START + PAGE_SIZE] {
            let range = at..at + PAGE_SIZE;
            program.mappings.push(FileMapping { range, offset: 0, path: path.into() });
            program.write(at, &bytes);
        }
        (program, START + start.0)
    }

    #[test]
    fn a_file_that_takes_the_place_of_another_is_new() {
        let folder = tempfile::tempdir().unwrap();
        let mut files = LoadedFiles::default();
        // The first, a rebuild of it, and a copy of that.
        for (name, padding) in [("a.so", 2), ("a.so", 8), ("b.so", 8)] {
            let (mut program, rendezvous) = program_with(&folder.path().join(name), padding);
            assert_eq!(files.refresh(&program, &[]).len(), 1, "{name} {padding}");
            assert_eq!(files.symbols(jit::RENDEZVOUS).collect::<Vec<_>>(), [rendezvous]);

            assert!(files.refresh(&program, &[]).is_empty());
            program
                .mappings
                .iter_mut()
                .for_each(|it| it.path.as_mut_os_string().push(" (deleted)"));
            assert!(files.refresh(&program, &[]).is_empty());
            assert!(files.at(rendezvous).is_some());
        }
    }
}
