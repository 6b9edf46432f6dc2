//! A copy of a core that stock debuggers open quickly.
//!
//! A debugger reads every JIT entry of a core, at a price that grows with each. In the copy, each
//! descriptor heads a short list of merged entries, which lie in a segment that the process never had.

mod copy;
mod segment;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jitscope_debug_object::ranges::IntervalIndex;
use jitscope_debug_object::{Address, DebugObject, Elf, packing};
use jitscope_gpu::input::{Budget, Memory, ReadError, open_regular};

use self::segment::{List, Payload};
use crate::error::Error;
use crate::process::{CoreFile, LoadedFile};
use crate::report::repeats;
use crate::sources::jit::{CodeEntry, Descriptor};
use crate::sources::merge::Adoption;
use crate::sources::{Findings, jit, merge, perf};

/// Debuggers read fewer entries than this in a fraction of a second.
const FEW_ENTRIES: usize = 32;

/// About how much of a core can be copied in the time that a debugger spends on one entry.
const BYTES_PER_ENTRY: u64 = 8 << 20;

#[derive(Debug)]
pub struct Repacked {
    /// If false there was nothing to gain, and nothing was written: open the core itself.
    pub is_copied: bool,
    /// The code that no JIT entry describes, to be added as a symbol file.
    pub perf: Option<Elf>,
    pub warnings: Vec<String>,
}

/// Writes the copy of `core` to `copy`, if there is one, which must be an empty regular file. `program`
/// is read in place of the executable that the core names.
pub fn repack(core: &Path, program: Option<&Path>, copy: Option<&File>) -> Result<Repacked, Error> {
    let repack = || {
        let mut core = CoreFile::parse(open_regular(core)?)?;
        program.inspect(|path| core.move_executable(path));
        repack_core(&core, copy)
    };
    repack().map_err(|error| Error::Unreadable(format!("{}: {error}", core.display())))
}

fn repack_core(core: &CoreFile, copy: Option<&File>) -> Result<Repacked, ReadError> {
    let mut notes = Findings::default();
    let failed = &mut |path: &Path, error| notes.problem(&path.display(), &error);
    let files = LoadedFile::all(core, &[jit::DESCRIPTOR], failed)?;
    let descriptors = files.iter().flat_map(|(file, _)| file.symbols(jit::DESCRIPTOR));
    let mut adoption = Adoption::default();
    let engines: Vec<_> =
        descriptors.filter_map(|at| EngineEntries::read(core, at, &mut adoption)).collect();

    let described: IntervalIndex<()> = adoption.occupied().map(|range| (range, ())).collect();
    let mut records = perf::read_for_debugger(core, |code| described.is_vacant(code.clone()));
    notes.problems.append(&mut records.warnings);
    let mut objects: Vec<_> = records.groups.into_iter().flat_map(|it| it.objects).collect();
    let regions = objects.iter().flat_map(DebugObject::regions);
    let occupied = regions.map(|region| region.range.clone()).chain(adoption.occupied());
    let occupied = occupied.map(|range| (range, ())).collect();
    let perf = (!objects.is_empty()).then(|| merge::pack(&mut objects, &occupied));
    let perf = perf.and_then(|it| it.map_err(|it| notes.problem(&"perf files", &it.into())).ok());

    let mergeable: usize = engines.iter().map(|engine| engine.mergeable.len()).sum();
    let stored = core.file().metadata()?.blocks() * 512;
    let copy =
        copy.filter(|_| mergeable >= FEW_ENTRIES && stored / BYTES_PER_ENTRY <= mergeable as u64);
    if let Some(copy) = copy {
        let lists = engines.into_iter().map(|engine| engine.merged(&occupied));
        segment::write_copy(core, &lists.collect::<Vec<_>>(), copy)?;
    }
    Ok(Repacked { is_copied: copy.is_some(), perf, warnings: repeats::condense(&notes.problems) })
}

/// One engine's entries, by whether they can be merged.
struct EngineEntries {
    /// Of its descriptor, in the core file.
    offset: u64,
    mergeable: Vec<DebugObject>,
    kept: Vec<CodeEntry>,
}

impl EngineEntries {
    /// `None` if the descriptor makes no sense or was never written to. It is then left as it is.
    fn read(core: &CoreFile, descriptor: Address, adoption: &mut Adoption) -> Option<Self> {
        let offset = core.offset_of(descriptor, Descriptor::SIZE)?;
        let mut sorted = Self { offset, mergeable: Vec::new(), kept: Vec::new() };
        let budget = &mut Budget::default();
        for (_, entry) in Descriptor::read(core, descriptor).ok()?.entries(core).entries {
            let image = (core as &dyn Memory).copy(entry.image, entry.size, budget);
            match image.and_then(|image| adoption.adopt(&image)) {
                Ok(object) => sorted.mergeable.push(object),
                // A debugger gives up on the whole list at an image that it cannot read.
                Err(ReadError::Overrun { .. } | ReadError::Unreadable(_)) => {}
                Err(_) => sorted.kept.push(entry),
            }
        }
        Some(sorted)
    }

    fn merged(self, occupied: &IntervalIndex<()>) -> List {
        let files = packing::pack(self.mergeable, &|gap| occupied.is_vacant(gap));
        let merged = files.into_iter().map(|packed| Payload::Merged(packed.file));
        let payloads = merged.chain(self.kept.into_iter().map(Payload::Kept)).collect();
        List { descriptor_offset: self.offset, payloads }
    }
}
