//! Unwind rules for one function, written twice: for debuggers, and for the process's unwinder.

use std::borrow::Cow;
use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};

use super::code::{Code, Offsets, Part};
use super::rules::{self, UnwindRules};
use crate::arch::Cpu;
use crate::debug_object::ObjectWriter;
use crate::frame;
use crate::record::{Cie, begin_record, end_record};
use crate::{Address, Error, Region, RegionKind};

/// How to get from a function's frame to its caller's.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unwind {
    /// The code leaves the stack pointer and all callee-saved registers alone.
    Leaf,
    /// The code starts with `push rbp; mov rbp, rsp`, restores `rbp` just before each `ret` or tail
    /// call, and leaves the other callee-saved registers alone. On AArch64 it starts with
    /// `stp x29, x30, [sp, #-16]!; mov x29, sp` and leaves by `ldp x29, x30, [sp], #16`. There the
    /// rules are exact from that instruction to the return only if they are registered with
    /// `register_function`, which reads the code.
    FramePointer,
    /// DWARF call frame instructions, as in an FDE under the CIE that compilers use: code alignment
    /// 1, data alignment -8, and the return address on top of the stack. On AArch64 the code
    /// alignment is 4 and the return address is in `x30`.
    Instructions(Vec<u8>),
    /// A whole `.eh_frame` section for this function, as `gimli` writes for Cranelift. Its pointers
    /// must be absolute, since it is copied. It may name a personality routine.
    EhFrame(Vec<u8>),
    /// Rules built step by step. Unlike the two before, these suit a function in several parts.
    Rules(UnwindRules),
}

impl Unwind {
    /// The instructions for one part, to go under the CPU's entry rules.
    fn instructions(&self, cpu: &Cpu, part: &Offsets) -> Cow<'_, [u8]> {
        match self {
            Self::Leaf | Self::EhFrame(_) => Cow::Borrowed(&[]),
            Self::Instructions(instructions) => Cow::Borrowed(instructions),
            Self::Rules(rules) => rules.instructions(cpu, part).into(),
            Self::FramePointer => {
                rules::instructions(cpu, part, cpu.frame_pointer_rules.iter().copied()).into()
            }
        }
    }

    pub(super) fn write_debug_frame(
        &self,
        cpu: &Cpu,
        out: &mut ObjectWriter,
        code: &Code,
    ) -> Result<(), Error> {
        match self {
            _ if cpu.entry_rules.instructions.is_empty() && !matches!(self, Self::EhFrame(_)) => {
                let problem = format!("for {} they must be a whole .eh_frame section", cpu.name);
                return Err(Error::InvalidUnwindRules(problem));
            }
            Self::Leaf | Self::FramePointer => {}
            Self::Rules(rules) => rules.check(cpu, code.size())?,
            Self::Instructions(_) | Self::EhFrame(_) if code.is_split() => {
                let problem = "encoded rules cannot be split over parts; build them step by step";
                return Err(Error::InvalidUnwindRules(problem.to_owned()));
            }
            Self::Instructions(_) | Self::EhFrame(_) => {
                check(cpu, &self.to_eh_frame(cpu, code.parts()), &code.first)?;
            }
        }
        if let Self::EhFrame(section) = self {
            let regions = [Region { kind: RegionKind::Code, range: code.first.clone() }];
            return frame::append_eh_frame(out, Address(0), section, &regions)
                .map_err(Error::eh_frame);
        }
        let cie = cpu.entry_rules.append_to(out);
        for part in code.parts() {
            frame::append_fde(out, cie, &part.addresses, &self.instructions(cpu, &part.offsets));
        }
        Ok(())
    }

    pub(super) fn to_eh_frame(&self, cpu: &Cpu, parts: impl IntoIterator<Item = Part>) -> Vec<u8> {
        if let Self::EhFrame(section) = self {
            return [section, &[0; 4][..]].concat();
        }
        let function = |part: Part| (part.addresses, self.instructions(cpu, &part.offsets));
        let mut output = eh_frame(&cpu.entry_rules, parts.into_iter().map(function));
        output.extend_from_slice(&[0; 4]);
        output
    }
}

/// The records of an `.eh_frame` section, for functions with their code and their instructions.
pub(super) fn eh_frame<'a>(
    cie: &Cie<'_>,
    functions: impl IntoIterator<Item = (Range<Address>, Cow<'a, [u8]>)>,
) -> Vec<u8> {
    // With no augmentation that says otherwise, pointers are absolute.
    let mut output = Vec::with_capacity(96);
    let start = begin_record(&mut output);
    output.extend_from_slice(&[0, 0, 0, 0, cie.version]);
    output.extend_from_slice(if cie.is_signal_frame { b"S\0" } else { b"\0" });
    output.extend_from_slice(cie.factors);
    output.extend_from_slice(cie.instructions);
    end_record(&mut output, start);

    for (code, instructions) in functions {
        let fde = begin_record(&mut output);
        let back_to_cie = (output.len() - start) as u32;
        output.extend_from_slice(&back_to_cie.to_le_bytes());
        frame::end_fde(&mut output, fde, &code, &instructions);
    }
    output
}

/// libgcc aborts on rules that it cannot parse, and only once something throws. Find them now.
fn check(cpu: &Cpu, section: &[u8], code: &Range<Address>) -> Result<(), Error> {
    let mut section = EhFrame::new(section, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(cpu.dialect);
    // With no base address, a relative pointer is an error.
    let bases = BaseAddresses::default();
    let mut entries = section.entries(&bases);
    let mut has_rules = false;
    while let Some(entry) = entries.next().map_err(Error::eh_frame)? {
        let CieOrFde::Fde(fde) = entry else { continue };
        let fde = fde.parse(EhFrame::cie_from_offset).map_err(Error::eh_frame)?;
        let covered = Address(fde.initial_address())..Address(fde.end_address());
        if covered.is_empty() || covered.start < code.start || covered.end > code.end {
            let problem = format!("they are for {covered:?}, and the function is at {code:?}");
            return Err(Error::InvalidUnwindRules(problem));
        }
        let instructions = fde.cie().instructions(&section, &bases);
        let mut instructions = instructions.chain(fde.instructions(&section, &bases));
        instructions.try_for_each(|instruction| instruction.map(drop)).map_err(Error::eh_frame)?;
        has_rules = true;
    }
    if has_rules { Ok(()) } else { Err(Error::InvalidUnwindRules("there is no FDE".to_owned())) }
}
