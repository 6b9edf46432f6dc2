//! The ELF files that describe a process's code: its program and libraries, its JIT entries and its
//! perf records.

use std::cell::OnceCell;
use std::fs;
use std::os::unix::fs::MetadataExt;

use gimli::{BaseAddresses, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use jitscope_debug_object::image::Image;
use jitscope_debug_object::ranges::IntervalIndex;
use jitscope_debug_object::{self as debug_object, Address, Symbolizer, without_abi_tags};
use jitscope_gpu::input::{Budget, PAGE_SIZE, read_whole};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment};

use super::rules::Rules;
use crate::arch::Cpu;
use crate::process::{FileMapping, LoadedFile, Program};
use crate::sources::{Findings, scan};

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

pub(super) struct Code {
    modules: Vec<Module>,
    places: IntervalIndex<usize>,
}

/// Whose code a frame is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Jitscope,
    CLibrary,
    Other,
}

/// A file, a JIT entry, or the perf records.
struct Module {
    /// Of a file.
    name: Option<String>,
    owner: Owner,
    bytes: Vec<u8>,
    /// What was added to the file's addresses.
    bias: u64,
    symbolizer: OnceCell<Symbolizer>,
}

impl Code {
    /// What cannot be read is left out, and its frames have no names.
    pub(super) fn of(program: &dyn Program, files: &[(LoadedFile, FileMapping)]) -> Self {
        let (mut findings, budget) = (Findings::default(), &mut Budget::default());
        scan::jit(program, files.iter().map(|(file, _)| file), budget, &mut findings);
        scan::perf(program, budget, &mut findings);
        let files = files.iter().filter_map(|(_, mapping)| Module::mapped(program, mapping));
        let compiled =
            findings.images.iter().filter_map(|it| Module::compiled(&it.bytes().ok()?, budget));
        let modules: Vec<_> = files.chain(compiled).collect();
        let places = modules.iter().enumerate().flat_map(|(index, module)| {
            let code = Image::parse(&module.bytes).map(|it| it.code()).unwrap_or_default();
            let bias = Address(module.bias);
            code.into_iter().map(move |it| (bias + it.start.0..bias + it.end.0, index))
        });
        Self { places: places.collect(), modules }
    }

    /// The first module with code at `address`, and that address in its terms.
    fn find(&self, address: Address) -> Option<(&Module, u64)> {
        let module = &self.modules[*self.places.overlapping(address..address + 1).min()?];
        Some((module, address.0.wrapping_sub(module.bias)))
    }

    pub(super) fn owner(&self, address: Address) -> Owner {
        let Some((module, address)) = self.find(address) else { return Owner::Other };
        // In a program that embeds the library, only the function's path tells.
        let is_ours = |name: &str| {
            name.trim_start_matches('<').starts_with("jitscope") && name.contains("::")
        };
        let function = || module.frames(address).pop()?.function;
        match module.owner {
            Owner::Other if module.name.is_some() && function().is_some_and(|it| is_ours(&it)) => {
                Owner::Jitscope
            }
            owner => owner,
        }
    }

    pub(super) fn rules(&self, cpu: &Cpu, address: Address) -> Option<Rules> {
        let (module, address) = self.find(address)?;
        let elf = Elf::parse(&module.bytes).ok()?;
        eh_frame_rules(cpu, &elf, address).or_else(|| debug_frame_rules(cpu, &elf, address))
    }

    /// A line for each function that `address` is in, innermost first.
    pub(super) fn describe(&self, address: Address) -> Vec<String> {
        let Some((module, address)) = self.find(address) else { return vec!["??".into()] };
        let mut frames = module.frames(address);
        let outermost = frames.pop().unwrap_or_default();
        let outermost = match &module.name {
            Some(name) if outermost.line.is_none() => format!("{outermost} ({name}+{address:#x})"),
            _ => outermost.to_string(),
        };
        let lines = frames.iter().map(|frame| format!("{frame} (inlined)")).chain([outermost]);
        lines.map(|line| without_abi_tags(&line).replace(char::is_control, "?")).collect()
    }
}

impl Module {
    fn compiled(image: &[u8], budget: &mut Budget) -> Option<Self> {
        let bytes = Image::parse(image).ok()?.to_linked(budget.left()).ok()?;
        let symbolizer = OnceCell::new();
        Some(Self { name: None, owner: Owner::Other, bytes, bias: 0, symbolizer })
    }

    /// The file that starts at `mapping`.
    fn mapped(program: &dyn Program, mapping: &FileMapping) -> Option<Self> {
        let file = program.open_mapped(mapping).ok()?;
        let bytes = read_whole(&file, &mut Budget::default()).ok()?;
        let first_page = Elf::parse(&bytes).ok()?.segments().next()?.address() & !(PAGE_SIZE - 1);
        let name = mapping.original_path().file_name()?.to_string_lossy().into_owned();
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let reporter = fs::metadata("/proc/self/exe").map(identity);
        let owner = if file.metadata().map(identity).ok() == reporter.ok() || name == "jitscope" {
            Owner::Jitscope
        } else if name.starts_with("libc.so") {
            Owner::CLibrary
        } else {
            Owner::Other
        };
        let bias = mapping.range.start.0.wrapping_sub(first_page);
        Some(Self { name: Some(name), owner, bytes, bias, symbolizer: OnceCell::new() })
    }

    fn frames(&self, address: u64) -> Vec<debug_object::Frame> {
        let symbols = || separate_symbols(&self.bytes).unwrap_or_else(|| self.bytes.clone());
        let symbolizer = self.symbolizer.get_or_init(|| Symbolizer::from_bytes(symbols()));
        symbolizer.frames(Address(address))
    }
}

/// The file in which a distribution keeps what it stripped from `bytes`.
fn separate_symbols(bytes: &[u8]) -> Option<Vec<u8>> {
    let (first, rest) = Elf::parse(bytes).ok()?.build_id().ok()??.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    fs::read(format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug")).ok()
}

fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<(u64, &'a [u8])> {
    let section = elf.section_by_name(name)?;
    Some((section.address(), section.data().ok()?))
}

fn eh_frame_rules(cpu: &Cpu, elf: &Elf<'_>, address: u64) -> Option<Rules> {
    let (start, bytes) = section(elf, ".eh_frame")?;
    let mut frames = EhFrame::new(bytes, LittleEndian);
    frames.set_vendor(cpu.dialect);
    let mut bases = BaseAddresses::default().set_eh_frame(start);
    let function = match section(elf, ".eh_frame_hdr") {
        Some((start, bytes)) => {
            bases = bases.set_eh_frame_hdr(start);
            let index = EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok()?;
            index.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
        }
        None => frames.fde_for_address(&bases, address, EhFrame::cie_from_offset),
    };
    Rules::read(&frames, &bases, &function.ok()?, address)
}

fn debug_frame_rules(cpu: &Cpu, elf: &Elf<'_>, address: u64) -> Option<Rules> {
    let mut frames = DebugFrame::new(section(elf, ".debug_frame")?.1, LittleEndian);
    frames.set_vendor(cpu.dialect);
    let bases = BaseAddresses::default();
    let function = frames.fde_for_address(&bases, address, DebugFrame::cie_from_offset).ok()?;
    Rules::read(&frames, &bases, &function, address)
}
