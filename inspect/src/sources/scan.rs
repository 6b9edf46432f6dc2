//! Finding every image in a program or a file.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use jitscope_debug_object::DebugObject;
use jitscope_gpu::container::{Run, Store};
use jitscope_gpu::cuda::{Core, Crash};
use jitscope_gpu::input::{Budget, Memory, ReadError, read_whole};
use object::elf::{self, FileHeader64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, ReadCache};

use super::findings::Findings;
use super::image::{Image, Kind};
use super::jit::Engine;
use super::origin::Origin;
use super::{gpu_file, jit, merge, perf, rocm};
use crate::process::{CoreFile, LoadedFile, Program};

/// JIT entries, perf records, the code objects that ROCm has loaded, then those inside loaded files.
pub fn program(program: &dyn Program, budget: &mut Budget) -> Result<Findings, ReadError> {
    let mut findings = Findings::default();
    let failed = &mut |path: &Path, error| findings.problem(&path.display(), &error);
    let files = LoadedFile::all(program, &[jit::DESCRIPTOR, rocm::R_DEBUG], failed)?;
    jit(program, files.iter().map(|(file, _)| file), budget, &mut findings);
    perf(program, budget, &mut findings);
    for address in files.iter().flat_map(|(file, _)| file.symbols(rocm::R_DEBUG)) {
        rocm::collect(program, address, budget, &mut findings);
    }
    for (file, mapping) in &files {
        let outcome = program
            .open_mapped(mapping)
            .and_then(|handle| gpu_file::collect(handle, &file.path, budget, &mut findings));
        if let Err(error) = outcome {
            findings.problem(&file.path.display(), &error);
        }
    }
    Ok(findings)
}

/// The entries of every engine in `files`.
pub fn jit<'a>(
    memory: &dyn Memory,
    files: impl Iterator<Item = &'a LoadedFile>,
    budget: &mut Budget,
    findings: &mut Findings,
) {
    files.flat_map(Engine::all_in).for_each(|engine| engine.collect(memory, budget, findings));
}

/// The functions that no JIT entry describes, as one image for each source.
pub(crate) fn perf(program: &dyn Program, budget: &mut Budget, findings: &mut Findings) {
    let described = findings.code();
    let perf::Reading { groups, mut warnings } =
        perf::read(program, |code| described.is_vacant(code.clone()));
    findings.problems.append(&mut warnings);
    let objects = groups.iter().flat_map(|group| &group.objects);
    let regions = objects.flat_map(DebugObject::regions).map(|region| region.range.clone());
    let entries = findings.images.iter().flat_map(|image| image.contents.code.iter().cloned());
    let occupied = regions.chain(entries).map(|range| (range, ())).collect();
    for perf::Group { kind, origin, mut objects } in groups {
        let bytes = merge::pack(&mut objects, &occupied)
            .map_err(ReadError::from)
            .and_then(|elf| budget.spend(elf.bytes().len() as u64).map(|_| elf.bytes().to_vec()));
        match bytes {
            Ok(bytes) => findings.add(Image::new(kind, origin, bytes), budget),
            Err(error) => findings.problem(&origin, &error),
        }
    }
}

/// The core of a process, or of a GPU.
pub(crate) fn core(file: File, path: &Path, budget: &mut Budget) -> Result<Findings, ReadError> {
    let data = &ReadCache::new(&file);
    match FileHeader64::<LE>::parse(data).map(|it| (it.e_type(LE), it.e_machine(LE))) {
        Ok((elf::ET_CORE, elf::EM_CUDA)) => cuda_core(file.try_clone()?, path, budget),
        _ => program(&CoreFile::parse(file.try_clone()?)?, budget),
    }
}

fn cuda_core(file: File, path: &Path, budget: &mut Budget) -> Result<Findings, ReadError> {
    let core = Core::open(Box::new(file.try_clone()?), file.metadata()?.len(), budget)?;
    let store = Arc::new(Store::new(file));
    let origin = Origin::File { file: path.to_string_lossy().into_owned(), section: None };
    let mut findings = Findings::default();
    let (mut crash, cubins) =
        Crash::read(core, budget, &mut |error| findings.problem(&origin, &error));
    for span in cubins {
        findings.unpack_file(&store, Run::new(span, None), &origin, budget);
    }
    for image in findings.images.iter_mut().filter_map(Arc::get_mut) {
        image.contents.forget_unloaded();
    }
    crash.partial |= !findings.problems.is_empty();
    Ok(Findings { crash: Some(crash.into()), ..findings })
}

/// GPU code in any wrapping, a JIT entry that was extracted, or a core.
pub(crate) fn file(file: File, path: &Path, budget: &mut Budget) -> Result<Findings, ReadError> {
    let data = &ReadCache::new(&file);
    let header = FileHeader64::<LE>::parse(data).ok();
    if header.is_some_and(|header| header.e_type(LE) == elf::ET_CORE) {
        return core(file.try_clone()?, path, budget);
    }
    let header = header.filter(|header| gpu_file::is_for_host(header));
    let mut findings = Findings::default();
    if let Err(error) = gpu_file::collect(file.try_clone()?, path, budget, &mut findings) {
        findings.problem(&path.display(), &error);
    }
    // What is neither a program nor a library may be a JIT entry that was extracted.
    if let Some(header) =
        header.filter(|_| findings.images.is_empty() && findings.problems.is_empty())
        && header.e_entry(LE) == 0
        && header.sections(LE, data)?.dynamic(LE, data)?.is_none()
    {
        let origin = Origin::File { file: path.to_string_lossy().into_owned(), section: None };
        findings.add(Image::new(Kind::Jit, origin, read_whole(&file, budget)?), budget);
    }
    Ok(findings)
}
