//! The ELF files that describe a process's code: its JIT entries, its program and its libraries.

use std::cell::OnceCell;
use std::fs;
use std::io::Read;
use std::ops::Range;

use gimli::{BaseAddresses, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use jitscope_debug_object::{self as debug_object, Symbolizer};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment, SectionKind};

use super::unwind::Rules;
use crate::budget::Budget;
use crate::ids::Address;
use crate::jit::{self, Descriptor};
use crate::loaded::LoadedFile;
use crate::memory::{Mapping, Memory, PAGE_SIZE, Program};
use crate::read_error::ReadError;

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

pub(super) struct Code(Vec<Image>);

struct Image {
    /// Of the file. JIT entries have none.
    name: Option<String>,
    bytes: Vec<u8>,
    /// What was added to the file's addresses.
    bias: u64,
    /// Without the bias.
    code: Vec<Range<u64>>,
    symbolizer: OnceCell<Symbolizer>,
}

impl Code {
    /// What cannot be read is left out, and its frames have no names.
    pub(super) fn of(program: &dyn Program) -> Result<Self, ReadError> {
        let memory: &dyn Memory = program;
        let budget = &mut Budget::default();
        let mappings = program.mappings()?;
        let mut images = Vec::new();
        for (index, mapping) in mappings.iter().enumerate() {
            let Ok(Some(file)) = LoadedFile::read(program, &mappings, index, &[jit::DESCRIPTOR])
            else {
                continue;
            };
            images.extend(Image::mapped(program, mapping));
            let descriptors =
                file.symbols(jit::DESCRIPTOR).flat_map(|at| Descriptor::read(memory, at));
            for (_, entry) in descriptors.flat_map(|descriptor| descriptor.entries(memory).entries)
            {
                let bytes = memory.copy(entry.image, entry.size, budget).ok();
                images.extend(bytes.and_then(|bytes| Image::new(None, bytes, 0)));
            }
        }
        Ok(Self(images))
    }

    /// The image with code at `address`, and that address in the image's terms.
    fn find(&self, address: Address) -> Option<(&Image, u64)> {
        let mut within = self.0.iter().map(|image| (image, address.0.wrapping_sub(image.bias)));
        within.find(|(image, at)| image.code.iter().any(|code| code.contains(at)))
    }

    pub(super) fn rules(&self, address: Address) -> Option<Rules> {
        let (image, address) = self.find(address)?;
        let elf = Elf::parse(&image.bytes).ok()?;
        eh_frame_rules(&elf, address).or_else(|| debug_frame_rules(&elf, address))
    }

    /// A line for each function that `address` is in, innermost first.
    pub(super) fn describe(&self, address: Address) -> Vec<String> {
        if self.rules(address).is_some_and(|rules| rules.is_signal_frame) {
            return vec!["<signal handler called>".into()];
        }
        let Some((image, address)) = self.find(address) else { return vec!["??".into()] };
        let symbolizer = image.symbolizer.get_or_init(|| {
            Symbolizer::from_bytes(
                separate_symbols(&image.bytes).unwrap_or_else(|| image.bytes.clone()),
            )
        });
        let mut frames = symbolizer.frames(debug_object::Address(address));
        let outermost = frames.pop().unwrap_or_default();
        let outermost = match &image.name {
            Some(name) if outermost.line.is_none() => format!("{outermost} ({name}+{address:#x})"),
            _ => outermost.to_string(),
        };
        let lines = frames.iter().map(|frame| format!("{frame} (inlined)")).chain([outermost]);
        lines.map(|line| line.replace(char::is_control, "?")).collect()
    }
}

impl Image {
    fn new(name: Option<String>, bytes: Vec<u8>, bias: u64) -> Option<Self> {
        let elf = Elf::parse(&bytes).ok()?;
        let is_code = |kind| matches!(kind, SectionKind::Text | SectionKind::UninitializedData);
        let sections = elf.sections().filter(|section| is_code(section.kind()));
        let code =
            sections.map(|it| it.address()..it.address().saturating_add(it.size())).collect();
        Some(Self { name, bytes, bias, code, symbolizer: OnceCell::new() })
    }

    /// The file that starts at `mapping`.
    fn mapped(program: &dyn Program, mapping: &Mapping) -> Option<Self> {
        let mut bytes = Vec::new();
        program.open_mapped(mapping).ok()?.read_to_end(&mut bytes).ok()?;
        let first_page = Elf::parse(&bytes).ok()?.segments().next()?.address() & !(PAGE_SIZE - 1);
        let name = mapping.path.file_name()?.to_string_lossy().into_owned();
        Self::new(Some(name), bytes, mapping.range.start.0.wrapping_sub(first_page))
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

fn eh_frame_rules(elf: &Elf<'_>, address: u64) -> Option<Rules> {
    let (start, bytes) = section(elf, ".eh_frame")?;
    let frames = EhFrame::new(bytes, LittleEndian);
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

fn debug_frame_rules(elf: &Elf<'_>, address: u64) -> Option<Rules> {
    let frames = DebugFrame::new(section(elf, ".debug_frame")?.1, LittleEndian);
    let bases = BaseAddresses::default();
    let function = frames.fde_for_address(&bases, address, DebugFrame::cie_from_offset).ok()?;
    Rules::read(&frames, &bases, &function, address)
}
