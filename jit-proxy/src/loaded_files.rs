//! Keeping up with the files that a traced program has loaded.

use std::collections::BTreeMap;

use jitscope_inspect::Memory;
use jitscope_inspect::process::r_debug::RDebug;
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
}

impl LoadedFiles {
    /// Reads the files that are new, looking for `more` symbols too, and returns them.
    pub(crate) fn refresh(
        &mut self,
        program: &dyn Program,
        more: &[&'static str],
    ) -> Vec<LoadedFile> {
        let Ok(mappings) = program.mappings() else { return Vec::new() };
        let own = [LINKER_FUNCTION, LINKER_STATE, jit::DESCRIPTOR, jit::RENDEZVOUS];
        let wanted = [&own, more].concat();
        let mut earlier = std::mem::take(&mut self.files);
        let mut added = Vec::new();
        for (index, mapping) in mappings.iter().enumerate() {
            let start = mapping.range.start;
            if let Some(file) = earlier.remove(&start) {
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
        let linker =
            |file: &LoadedFile| Some((file.symbol(LINKER_FUNCTION)?, file.symbol(LINKER_STATE)));
        self.linkers = self.all().filter_map(linker).collect();
        added
    }

    pub(crate) fn breakpoints(&self) -> impl Iterator<Item = Address> {
        self.linkers.iter().map(|&(function, _)| function)
    }

    /// Whether a thread at `address` is the dynamic linker, at the end of a change.
    pub(crate) fn have_changed(&self, memory: &dyn Memory, address: Address) -> bool {
        let is_busy = |state| RDebug::read(memory, state).is_ok_and(|it| !it.consistent);
        self.linkers
            .iter()
            .any(|&(function, state)| function == address && !state.is_some_and(is_busy))
    }

    /// Whether a thread at `address` is anywhere in the dynamic linker, which is not amid a change.
    /// gdb has its breakpoints on probes there.
    pub(crate) fn is_linker_at_rest(&self, memory: &dyn Memory, address: Address) -> bool {
        let function = self.at(address).and_then(|file| file.symbol(LINKER_FUNCTION));
        function.is_some_and(|function| self.have_changed(memory, function))
    }

    /// The file that `address` is in.
    pub(crate) fn at(&self, address: Address) -> Option<&LoadedFile> {
        let (_, file) = self.files.range(..=address).next_back()?;
        (address < file.end).then_some(file)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &LoadedFile> {
        self.files.values()
    }

    /// Every definition of a symbol that was asked for.
    pub(crate) fn symbols(&self, name: &str) -> impl Iterator<Item = Address> {
        self.all().flat_map(move |file| file.symbols(name))
    }
}
