//! CodeEntry points for the fuzz targets. Not a stable interface.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use jitscope_debug_object::{Address, Machine};
use jitscope_gpu::code_object::to_host_library;
use jitscope_gpu::container;
use jitscope_gpu::cuda::{Core, Crash, View};
use jitscope_gpu::input::{Budget, PAGE_SIZE, ReadError};

use crate::process::{FileMapping, Identity, Program};
use crate::report::{Format, Lookups, listing};
use crate::sources::jit::Engine;
use crate::sources::{Findings, Image, Kind, Origin, Source, rocm};

const SIZE_LIMIT: u64 = 4 << 20;

/// Reads `bytes` as a container, as GPU code and as a JIT entry.
pub fn containers(bytes: &[u8]) {
    let (mut findings, budget) = (Findings::default(), &mut Budget::new(SIZE_LIMIT));
    let origin = Origin::File { file: String::new(), section: None };
    findings.add(Image::new(Kind::Jit, origin.clone(), bytes.to_vec()), budget);
    findings.unpack(
        &Source { origin, bias: None, bytes: Ok(crate::sources::Stored::Copied(bytes.to_vec())) },
        budget,
    );
    exercise(&findings, 2 * bytes.len());
}

/// Walks both kinds of list in a program whose memory is `bytes`, from a head at address zero.
pub fn lists(bytes: &[u8]) {
    let (mut findings, budget) = (Findings::default(), &mut Budget::new(SIZE_LIMIT));
    let engine = Engine { file: String::new(), descriptor: Address::NULL };
    engine.collect(&bytes, budget, &mut findings);
    let _ = container::copy(&bytes, Address::NULL, budget);
    rocm::collect(&bytes, Address::NULL, budget, &mut findings);
    exercise(&findings, 0);
}

/// Reads `bytes` as a perf map and as a jitdump file.
pub fn perf_files(bytes: &[u8]) {
    crate::sources::perf::fuzz(bytes);
}

/// Reads `bytes` as the memory of a JVM.
pub fn code_cache(bytes: &[u8]) {
    crate::sources::hotspot::fuzz(&in_pages(0, bytes));
}

/// Reads `bytes` as libgcc's registry, and as the unwind rules that it leads to.
pub fn registered_frames(bytes: &[u8]) {
    crate::sources::frames::fuzz(&in_pages(1, bytes));
}

/// Memory comes in whole pages, and readers count on that.
fn in_pages(first_page: usize, bytes: &[u8]) -> Vec<u8> {
    let mut memory = [&vec![0; first_page * PAGE_SIZE as usize], bytes].concat();
    memory.resize(memory.len().next_multiple_of(PAGE_SIZE as usize), 0);
    memory
}

/// Reads `bytes` as a CUDA core, for a report and for a debugger.
pub fn cuda_core(bytes: &[u8]) {
    let budget = &mut Budget::new(SIZE_LIMIT);
    let open = |budget: &mut Budget| Core::open(Box::new(bytes), bytes.len() as u64, budget);
    if let Ok(view) = open(&mut budget.clone()).and_then(|core| View::new(core, budget.clone())) {
        view.exercise();
    }
    if let Ok(core) = open(budget) {
        let crash = Some(Crash::read(core, budget, &mut drop).0.into());
        exercise(&Findings { crash, ..Findings::default() }, 0);
    }
}

/// Checks that the limit held, beyond `given` bytes, and puts the images to every use.
fn exercise(findings: &Findings, given: usize) {
    let held: usize = findings.images.iter().map(|image| image.size).sum();
    assert!(held <= SIZE_LIMIT as usize + given, "{held} bytes are over the limit");
    let text = listing::write(findings, Format::Text) + &listing::warnings(findings);
    assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
    for image in findings.images.iter().take(3) {
        let _ = to_host_library(&image.bytes().unwrap_or_default(), &mut Budget::new(SIZE_LIMIT));
    }
    let functions = findings.images.iter().flat_map(|image| &image.contents.functions);
    for address in functions.filter_map(|function| function.address).take(3) {
        Lookups::new(findings, SIZE_LIMIT).answer(address.0, Format::Json);
    }
}

/// A program with no files, so that fuzzed paths are never opened.
impl Program for &[u8] {
    fn machine(&self) -> Machine {
        Machine::HOST
    }

    fn identity(&self) -> io::Result<Identity> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn mappings(&self) -> Result<Vec<FileMapping>, ReadError> {
        Ok(Vec::new())
    }

    fn open_mapped(&self, mapping: &FileMapping) -> Result<File, ReadError> {
        Ok(self.open(&mapping.path)?)
    }

    fn resolve(&self, _: &Path) -> Option<PathBuf> {
        None
    }
}
