//! What Cranelift knows of a function's code. It is copied out, since engines reuse their context.

use std::collections::HashMap;
use std::ops::Range;

use cranelift_codegen::gimli::NativeEndian;
use cranelift_codegen::gimli::write::{
    self, CommonInformationEntry, EhFrame, EndianVec, FrameTable,
};
use cranelift_codegen::ir::{SourceLoc, StackSlot, ValueLabel};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::{UnwindInfo, systemv};
use cranelift_codegen::{CodegenResult, CompiledCode, LabelValueLoc, ValueLocRange};
use jitscope_jit_runtime::{Location, Register};

/// Offsets into a function.
type Offsets = Range<usize>;

#[derive(Default)]
pub(crate) struct Compiled {
    pub(crate) size: usize,
    /// In order of offset. Code with no source location is left out.
    pub(crate) source_locations: Vec<(Offsets, SourceLoc)>,
    pub(crate) slots: HashMap<StackSlot, Location>,
    pub(crate) labels: HashMap<ValueLabel, Vec<(Offsets, Location)>>,
    rules: Option<(CommonInformationEntry, systemv::UnwindInfo)>,
}

impl Compiled {
    pub(crate) fn of(code: &CompiledCode, isa: &dyn TargetIsa) -> CodegenResult<Self> {
        let runs = code.buffer.get_srclocs_sorted().iter().filter(|run| !run.loc.is_default());
        let labels = code.value_labels_ranges.iter().map(|(&label, ranges)| {
            (label, ranges.iter().filter_map(|range| place(range, isa)).collect())
        });
        Ok(Self {
            size: code.code_buffer().len(),
            source_locations: runs.map(|run| (offsets(run.start, run.end), run.loc)).collect(),
            slots: slots(code, isa).unwrap_or_default(),
            labels: labels.collect(),
            rules: match (isa.create_systemv_cie(), code.create_unwind_info(isa)?) {
                (Some(cie), Some(UnwindInfo::SystemV(rules))) => Some((cie, rules)),
                _ => None,
            },
        })
    }

    /// For code that Cranelift did not compile.
    pub(crate) fn of_bytes(bytes: &[u8]) -> Self {
        Self { size: bytes.len(), ..Self::default() }
    }

    /// The unwind rules for the code at `start`, if Cranelift gave any.
    pub(crate) fn eh_frame(&self, start: *const u8) -> write::Result<Option<Vec<u8>>> {
        let Some((cie, rules)) = &self.rules else { return Ok(None) };
        let mut table = FrameTable::default();
        let cie = table.add_cie(cie.clone());
        table.add_fde(cie, rules.to_fde(write::Address::Constant(start.addr() as u64)));
        let mut section = EhFrame(EndianVec::new(NativeEndian::default()));
        table.write_eh_frame(&mut section)?;
        Ok(Some(section.0.into_vec()))
    }
}

fn offsets(start: u32, end: u32) -> Offsets {
    start as usize..end as usize
}

/// `None` where DWARF has no name for the place. The value then shows as optimised out.
fn place(range: &ValueLocRange, isa: &dyn TargetIsa) -> Option<(Offsets, Location)> {
    let location = match range.loc {
        LabelValueLoc::CFAOffset(offset) => Location::Frame(offset.try_into().ok()?),
        LabelValueLoc::Reg(register) => {
            Location::Register(Register(isa.map_regalloc_reg_to_dwarf(register).ok()?))
        }
    };
    Some((offsets(range.start, range.end), location))
}

/// A function with stack slots always has a frame pointer.
fn slots(code: &CompiledCode, isa: &dyn TargetIsa) -> Option<HashMap<StackSlot, Location>> {
    let frame_pointer = match isa.name() {
        "x64" => Register::RBP,
        "aarch64" => Register::X29,
        _ => return None,
    };
    let frame = code.buffer.frame_layout()?;
    let places = frame.stackslots.iter().map(|(slot, place)| {
        let offset = i64::from(place.offset) - i64::from(frame.frame_to_fp_offset);
        Some((slot, Location::Memory(frame_pointer, offset.try_into().ok()?)))
    });
    places.collect()
}
