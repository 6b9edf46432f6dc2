//! Unwind rules as steps through the code, from which call frame instructions are written.

use gimli::constants as dw;

use super::code::Offsets;
use super::write;
use crate::Error;
use crate::arch::{Cpu, Register};

/// Unwind rules for any prologue and epilogue, given as what changes at each offset.
///
/// They start from the state on entry to a function. Places on the stack count from the *frame*:
/// where the stack pointer was before the call, which DWARF calls the CFA. Each change holds from
/// its offset on, which is that of the instruction after the one that made it.
///
/// ```
/// use jitscope_debug_object::described::{Register, UnwindRules};
///
/// // 0: push rbx    1: sub rsp, 16    5: ...    20: add rsp, 16    24: pop rbx    25: ret
/// let mut rules = UnwindRules::new();
/// rules.frame(1, Register::RSP, 16).saved(1, Register::RBX, -16).frame(5, Register::RSP, 32);
/// rules.frame(24, Register::RSP, 16).frame(25, Register::RSP, 8).restored(25, Register::RBX);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UnwindRules {
    /// In order of offset.
    steps: Vec<(u64, Step)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Step {
    Frame(Register, u32),
    ComputedFrame(Register, u32),
    Saved(Register, i32),
    Moved(Register, Register),
    Restored(Register),
    Remember,
    Recall,
    Signing,
    Encoded(&'static [u8]),
}

/// The data alignment of every CPU's entry rules.
const SLOT: i32 = -8;

impl UnwindRules {
    /// Starts rules under which nothing changes, as for a leaf.
    pub fn new() -> Self {
        Self::default()
    }

    /// From `offset` on, the frame is `distance` bytes above the value of `base`.
    pub fn frame(&mut self, offset: usize, base: Register, distance: u32) -> &mut Self {
        self.step(offset, Step::Frame(base, distance))
    }

    /// As [`frame`](Self::frame), but written as a DWARF expression.
    #[doc(hidden)]
    pub fn computed_frame(&mut self, offset: usize, base: Register, distance: u32) -> &mut Self {
        self.step(offset, Step::ComputedFrame(base, distance))
    }

    /// From `offset` on, the caller's `register` is in memory at `place` bytes from the frame, which
    /// must be a multiple of 8.
    pub fn saved(&mut self, offset: usize, register: Register, place: i32) -> &mut Self {
        self.step(offset, Step::Saved(register, place))
    }

    /// From `offset` on, the caller's `register` is in the register `to`.
    pub fn moved(&mut self, offset: usize, register: Register, to: Register) -> &mut Self {
        self.step(offset, Step::Moved(register, to))
    }

    /// From `offset` on, `register` has the caller's value again.
    pub fn restored(&mut self, offset: usize, register: Register) -> &mut Self {
        self.step(offset, Step::Restored(register))
    }

    /// Notes the rules at `offset`, before an epilogue that other code follows.
    pub fn remember(&mut self, offset: usize) -> &mut Self {
        self.step(offset, Step::Remember)
    }

    /// From `offset` on, the rules are those last [remembered](Self::remember) and not yet recalled.
    pub fn recall(&mut self, offset: usize) -> &mut Self {
        self.step(offset, Step::Recall)
    }

    /// From `offset` on, the return address is signed if it was not, and the other way round. On
    /// AArch64 this follows each `paciasp` and `autiasp`; other CPUs refuse it.
    pub fn signing(&mut self, offset: usize) -> &mut Self {
        self.step(offset, Step::Signing)
    }

    /// Rules from steps that a CPU's file has encoded, in order of offset.
    pub(super) fn encoded(steps: impl Iterator<Item = (u64, &'static [u8])>) -> Self {
        Self { steps: steps.map(|(offset, step)| (offset, Step::Encoded(step))).collect() }
    }

    fn step(&mut self, offset: usize, step: Step) -> &mut Self {
        let offset = offset as u64;
        self.steps
            .insert(self.steps.partition_point(|(other, _)| *other <= offset), (offset, step));
        self
    }

    pub(super) fn check(&self, cpu: &Cpu, size: u64) -> Result<(), Error> {
        let mut remembered = 0_usize;
        for &(offset, step) in &self.steps {
            let refuse = |problem: &str| {
                Err(Error::InvalidUnwindRules(format!("at offset {offset}, {problem}")))
            };
            match step {
                _ if offset > size => return refuse("a rule lies outside the function"),
                _ if offset % cpu.code_alignment() != 0 => return refuse("no instruction starts"),
                Step::Saved(_, place) if place % SLOT != 0 => {
                    return refuse("a register's place is not a multiple of 8");
                }
                Step::Signing if cpu.signing.is_none() => {
                    return refuse(&format!("{} does not sign return addresses", cpu.name));
                }
                Step::Recall if remembered == 0 => return refuse("nothing is remembered"),
                Step::Recall => remembered -= 1,
                Step::Remember => remembered += 1,
                _ => {}
            }
        }
        Ok(())
    }

    /// The instructions for the FDE of one part of the function.
    pub(crate) fn instructions(&self, cpu: &Cpu, part: &Offsets) -> Vec<u8> {
        let steps = self.steps.iter().map(|&(offset, step)| (offset, step.encode(cpu)));
        instructions(cpu, part, steps)
    }
}

/// Joins encoded steps for one part. Those before it all apply at its start.
pub(super) fn instructions(
    cpu: &Cpu,
    part: &Offsets,
    steps: impl Iterator<Item = (u64, impl AsRef<[u8]>)>,
) -> Vec<u8> {
    let (mut output, mut reached) = (Vec::with_capacity(32), part.start);
    for (offset, step) in steps.take_while(|(offset, _)| *offset < part.end) {
        match offset.saturating_sub(reached) / cpu.code_alignment() {
            0 => {}
            short @ ..0x40 => output.push(dw::DW_CFA_advance_loc.0 | short as u8),
            long => {
                output.push(dw::DW_CFA_advance_loc4.0);
                output.extend_from_slice(&(long as u32).to_le_bytes());
            }
        }
        reached = reached.max(offset);
        output.extend_from_slice(step.as_ref());
    }
    output
}

impl Step {
    fn encode(self, cpu: &Cpu) -> Vec<u8> {
        let with_register = |instruction: dw::DwCfa, register: Register| {
            let mut output = vec![instruction.0];
            write::unsigned(&mut output, register.0.into());
            output
        };
        let mut output;
        match self {
            Self::Frame(base, distance) => {
                output = with_register(dw::DW_CFA_def_cfa, base);
                write::unsigned(&mut output, distance.into());
            }
            Self::ComputedFrame(base, distance) => {
                let mut sum = vec![dw::DW_OP_bregx.0];
                write::unsigned(&mut sum, base.0.into());
                write::signed(&mut sum, distance.into());
                output = [&[dw::DW_CFA_def_cfa_expression.0, sum.len() as u8], &sum[..]].concat();
            }
            Self::Saved(register, place) => {
                output = with_register(dw::DW_CFA_offset_extended_sf, register);
                write::signed(&mut output, (place / SLOT).into());
            }
            Self::Moved(register, to) => {
                output = with_register(dw::DW_CFA_register, register);
                write::unsigned(&mut output, to.0.into());
            }
            Self::Restored(register) => output = with_register(dw::DW_CFA_same_value, register),
            Self::Remember => output = vec![dw::DW_CFA_remember_state.0],
            Self::Recall => output = vec![dw::DW_CFA_restore_state.0],
            Self::Signing => output = Vec::from_iter(cpu.signing.map(|it| it.0)),
            Self::Encoded(step) => output = step.to_vec(),
        }
        output
    }
}
