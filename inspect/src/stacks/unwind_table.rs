//! The unwind rules of one ELF file, by address.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, UnwindSection,
};
use jitscope_debug_object::Address;
use jitscope_debug_object::ranges::IntervalIndex;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::rules::{Rules, Slice};
use crate::arch::Cpu;
use crate::process::debug_file;

pub(super) const SECTIONS: [&str; 3] = [".eh_frame", ".eh_frame_hdr", ".debug_frame"];

/// The offset of each function's entry in a section.
type Index = OnceCell<IntervalIndex<usize>>;

#[derive(Default)]
pub(super) struct UnwindTable {
    file: Vec<u8>,
    /// For a section that comes without one.
    eh_frame_index: Index,
    debug_frame_index: Index,
    known: RefCell<HashMap<u64, Option<Rc<Rules>>>>,
}

impl UnwindTable {
    /// Of a linked file, which needs no sections but [`SECTIONS`].
    pub(super) fn new(file: Vec<u8>) -> Self {
        Self { file, ..Self::default() }
    }

    pub(super) fn rules(&self, cpu: &Cpu, address: u64) -> Option<Rc<Rules>> {
        let read = || self.in_eh_frame(cpu, address).or_else(|| self.in_debug_frame(cpu, address));
        self.known.borrow_mut().entry(address).or_insert_with(|| read().map(Rc::new)).clone()
    }

    fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        let file = self.file.as_slice();
        let (_, section) = debug_file::sections(file)?.section_by_name(LE, name.as_bytes())?;
        Some((section.sh_addr(LE), section.data(LE, file).ok().filter(|it| !it.is_empty())?))
    }

    fn in_eh_frame(&self, cpu: &Cpu, address: u64) -> Option<Rules> {
        let (start, bytes) = self.section(".eh_frame")?;
        let mut section = EhFrame::new(bytes, LittleEndian);
        section.set_vendor(cpu.dialect);
        let bases = BaseAddresses::default().set_eh_frame(start);
        let Some((start, header)) = self.section(".eh_frame_hdr") else {
            return search(&section, &bases, &self.eh_frame_index, address);
        };
        let bases = bases.set_eh_frame_hdr(start);
        let header = EhFrameHdr::new(header, LittleEndian).parse(&bases, 8).ok()?;
        let function =
            header.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset);
        Rules::read(&section, &bases, &function.ok()?, address)
    }

    fn in_debug_frame(&self, cpu: &Cpu, address: u64) -> Option<Rules> {
        let mut section = DebugFrame::new(self.section(".debug_frame")?.1, LittleEndian);
        section.set_vendor(cpu.dialect);
        search(&section, &BaseAddresses::default(), &self.debug_frame_index, address)
    }
}

fn search<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    index: &Index,
    address: u64,
) -> Option<Rules> {
    let index = index.get_or_init(|| {
        let mut entries = section.entries(bases);
        let functions = std::iter::from_fn(|| entries.next().ok()?).filter_map(|entry| {
            let CieOrFde::Fde(function) = entry else { return None };
            function.parse(S::cie_from_offset).ok()
        });
        functions
            .map(|it| (Address(it.initial_address())..Address(it.end_address()), it.offset()))
            .collect()
    });
    let offset = *index.overlapping(Address(address)..Address(address) + 1).next()?;
    let function = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    Rules::read(section, bases, &function, address)
}
