//! Tables of stubs: addresses that stand for functions whose code comes later, or changes.
//!
//! A stub is one jump through its slot. For a lazy function the slot starts out pointing at a thunk,
//! which has the executor fill it in:
//!
//! ```text
//! bridge:  jump through the slot of the executor's resolver
//! stub:    jump through its slot                    one for each function
//! thunk:   name the slot, jump to common            one for each lazy function
//! common:  call bridge, jump to the result
//! ```
//!
//! The table is described so that `step` goes through it. gdb single-steps code in a section called
//! `.plt`, and runs until it is back there from code that has no name, which is what the bridge is
//! for. lldb single-steps code on line 0, unless that is all of a symbol.

use std::ops::Range;

use jitscope_debug_object::linked::{Binding, Builder, DwarfSection, Reference, SymbolKind};
use jitscope_debug_object::{Address, DebugObject, RegionKind};
use jitscope_rpc_schema::{
    ExecutorAddr, Extent, LAZY_RESOLVER, Prepare, Prepared, Segment, Segments, SymbolQuery,
};

use crate::arch::Cpu;
use crate::error::{LinkError, Result};

const SLOT_SIZE: u64 = 8;
const NAME: &[u8] = b"__jitscope_stubs";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The slots are empty, for the executor to route.
    Replaceable,
    Lazy,
}

#[derive(Clone, Copy, Default)]
pub struct Stub {
    pub address: ExecutorAddr,
    pub slot: ExecutorAddr,
}

/// A table that lacks only addresses.
pub struct StubPlan {
    pub cpu: &'static dyn Cpu,
    pub purpose: Purpose,
    pub count: usize,
}

pub struct StubTable {
    pub stubs: Vec<Stub>,
    pub segments: Segments<Vec<u8>>,
    pub unwind_table: Range<ExecutorAddr>,
    pub debug_object: DebugObject,
}

impl StubPlan {
    pub fn request(&self) -> Prepare {
        let resolver = (self.purpose == Purpose::Lazy).then(|| SymbolQuery {
            name: LAZY_RESOLVER.as_bytes().to_vec().into(),
            near: false,
            fallback: None,
        });
        let size = |segment| match segment {
            Segment::Code => self.thunk(self.thunks() + 1),
            // With the terminator.
            Segment::ReadOnly => self.cpu.stub_frames_size() + 4,
            Segment::Data => (self.count as u64 + 1) * SLOT_SIZE,
        };
        Prepare {
            symbols: resolver.into_iter().collect(),
            segments: Segments::from_fn(|segment| Extent { size: size(segment), align: 16 }),
            ..Prepare::default()
        }
    }

    /// `prepared` answers the [request](Self::request).
    pub fn finish(&self, prepared: &Prepared) -> Result<StubTable> {
        let [bridge, frames, _] = Segment::ALL.map(|it| prepared.segments[it].start);
        let (stubs, segments) = self.write(prepared).ok_or(LinkError::Answers)?;
        let [code, eh_frame, _] = Segment::ALL.map(|it| &segments[it]);
        let at = |offset| Address(bridge.offset(offset).0);
        let (start, first_stub, end) = (at(0), at(self.cpu.stub_size()), at(code.len() as u64));
        let mut builder = Builder::new();
        builder
            .machine(self.cpu.machine())
            .region(RegionKind::Code, start..first_stub)
            .region(RegionKind::Stubs, first_stub..end)
            .symbol(NAME, first_stub, end.0 - first_stub.0, SymbolKind::Function, Binding::Local)
            .eh_frame(Address(frames.0), eh_frame);
        put_on_line_zero(&mut builder, start, code.len() as u64 - 1);
        let debug_object = builder.finish().map_err(LinkError::DebugObject)?;
        let unwind_table = frames..frames.offset(eh_frame.len() as u64);
        Ok(StubTable { stubs, segments, unwind_table, debug_object })
    }

    fn thunks(&self) -> usize {
        if self.purpose == Purpose::Replaceable { 0 } else { self.count }
    }

    /// The offset of a thunk. The common code comes after the last.
    fn thunk(&self, index: usize) -> u64 {
        (self.count as u64 + 1) * self.cpu.stub_size() + index as u64 * self.cpu.thunk_size()
    }

    fn write(&self, prepared: &Prepared) -> Option<(Vec<Stub>, Segments<Vec<u8>>)> {
        let cpu = self.cpu;
        let [start, frames, slots] = Segment::ALL.map(|it| prepared.segments[it].start);
        // The bridge is a stub like the others, and the first.
        let stub = |index| Stub {
            address: start.offset(index * cpu.stub_size()),
            slot: slots.offset(index * SLOT_SIZE),
        };
        let mut stubs: Vec<_> = (0..=self.count as u64).map(stub).collect();
        let mut segments = Segments::<Vec<u8>>::default();
        for stub in &stubs {
            segments[Segment::Code].extend(cpu.stub(stub.address, stub.slot)?);
        }
        let bridge = stubs.remove(0).address;
        if self.purpose == Purpose::Lazy {
            let common = start.offset(self.thunk(self.count));
            segments[Segment::Data].extend((*prepared.symbols.first()?)?.0.to_le_bytes());
            for (index, stub) in stubs.iter().enumerate() {
                let thunk = start.offset(self.thunk(index));
                segments[Segment::Code].extend(cpu.thunk(thunk, stub.slot, common)?);
                segments[Segment::Data].extend(thunk.0.to_le_bytes());
            }
            segments[Segment::Code].extend(cpu.resolve_and_jump(common, bridge)?);
        }
        let size = self.thunk(self.thunks() + 1);
        segments[Segment::Code].resize(size as usize, cpu.trap());
        let resolving = (self.thunks() > 0).then(|| self.thunk(self.count) as u32);
        segments[Segment::ReadOnly] = cpu.stub_frames(frames, start, size as u32, resolving)?;
        segments[Segment::ReadOnly].extend([0; 4]);
        Some((stubs, segments))
    }
}

/// Adds a DWARF 4 unit that says only that `size` bytes from `start` on come from no source line.
fn put_on_line_zero(builder: &mut Builder, start: Address, size: u64) {
    #[rustfmt::skip]
    const ABBREVIATIONS: [u8; 14] = [
        1, 0x11, 0,             // a compile unit with no children
        0x10, 0x17, 0x11, 0x01, // its line table and its start
        0x12, 0x07, 0x03, 0x08, // its size and its name
        0, 0, 0,
    ];
    let sized = |parts: &[&[u8]]| {
        let bytes = parts.concat();
        [&(bytes.len() as u32).to_le_bytes()[..], &bytes].concat()
    };
    let [low, length, high] = [start.0, size, start.0 + size].map(u64::to_le_bytes);
    let unit = sized(&[&[4, 0, 0, 0, 0, 0, 8, 1, 0, 0, 0, 0], &low, &length, NAME, &[0]]);
    // The usual opcodes, no folders, and one file.
    let header =
        sized(&[&[1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1, 0], NAME, &[0; 5]]);
    let (set_address, line_down_and_copy, end) = (&[0, 9, 2], &[3, 0x7f, 1], &[0, 1, 1]);
    let lines =
        sized(&[&[4, 0], &header, set_address, &low, line_down_and_copy, set_address, &high, end]);
    let references = [(6, DwarfSection::Abbrev), (12, DwarfSection::Line)];
    let references = references.map(|(offset, target)| Reference { offset, width: 4, target });
    builder
        .dwarf(DwarfSection::Abbrev, ABBREVIATIONS.into(), Vec::new())
        .dwarf(DwarfSection::Info, unit, references.into())
        .dwarf(DwarfSection::Line, lines, Vec::new());
}
