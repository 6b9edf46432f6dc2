//! Walking a stack by its call frame information.
//!
//! For each instruction, the rules give the *frame address*, which is the stack pointer before the
//! call, and say where the caller's registers were saved relative to it.

use std::collections::HashMap;

use gimli::{
    BaseAddresses, CfaRule, EndianSlice, EvaluationResult, FrameDescriptionEntry, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};

use super::arch::{self, PROGRAM_COUNTER, Registers, STACK_POINTER};
use super::code::Code;
use crate::ids::Address;
use crate::memory::Memory;

/// Enough for the smallest frames to fill the usual 8 MiB.
const MAX_FRAMES: usize = 1 << 20;

/// Real expressions have a few operations; a damaged one may loop.
const MAX_OPERATIONS: u32 = 1000;

pub(super) type Slice<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// Where execution would go on.
    pub(super) pc: Address,
    /// A byte of the instruction in progress. After a call, `pc` may be in the next function.
    pub(super) inside: Address,
}

/// How to get from one instruction's frame to its caller's.
pub(super) struct Rules {
    pub(super) frame_address: Rule,
    /// A register that is not listed keeps its value.
    pub(super) registers: Vec<(usize, Rule)>,
    pub(super) is_signal_frame: bool,
}

pub(super) enum Rule {
    Unknown,
    /// A register of this frame, plus an offset.
    Register(usize, i64),
    /// The word at this offset from the frame address.
    SavedAt(i64),
    /// What a DWARF expression gives.
    Computed(Vec<u8>),
    /// The word at the address that a DWARF expression gives.
    SavedAtComputed(Vec<u8>),
}

impl Rules {
    pub(super) fn read<'a>(
        section: &impl UnwindSection<Slice<'a>>,
        bases: &BaseAddresses,
        function: &FrameDescriptionEntry<Slice<'a>>,
        address: u64,
    ) -> Option<Self> {
        let mut context = UnwindContext::new();
        let row = function.unwind_info_for_address(section, bases, &mut context, address).ok()?;
        let bytes = |at: &UnwindExpression<usize>| Some(at.get(section).ok()?.0.to_vec());
        let frame_address = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Rule::Register(register.0.into(), *offset)
            }
            CfaRule::Expression(expression) => Rule::Computed(bytes(expression)?),
        };
        let registers = row.registers().map(|(register, rule)| {
            let rule = match rule {
                RegisterRule::SameValue => Rule::Register(register.0.into(), 0),
                RegisterRule::Register(other) => Rule::Register(other.0.into(), 0),
                RegisterRule::Offset(offset) => Rule::SavedAt(*offset),
                RegisterRule::Expression(expression) => Rule::SavedAtComputed(bytes(expression)?),
                RegisterRule::ValExpression(expression) => Rule::Computed(bytes(expression)?),
                _ => Rule::Unknown,
            };
            Some((register.0.into(), rule))
        });
        let registers = registers.collect::<Option<_>>()?;
        Some(Self { frame_address, registers, is_signal_frame: function.is_signal_trampoline() })
    }

    fn caller(&self, memory: &dyn Memory, callee: &Registers) -> Option<Registers> {
        let frame_address = self.frame_address.apply(memory, callee, None)?;
        let mut caller = *callee;
        caller[STACK_POINTER] = Some(frame_address);
        caller[PROGRAM_COUNTER] = None;
        for (register, rule) in &self.registers {
            if let Some(value) = caller.get_mut(*register) {
                *value = rule.apply(memory, callee, Some(frame_address));
            }
        }
        // Only a signal handler can be on another stack. Anything else would be a loop.
        (self.is_signal_frame || caller[STACK_POINTER] > callee[STACK_POINTER]).then_some(caller)
    }
}

impl Rule {
    fn apply(&self, memory: &dyn Memory, registers: &Registers, frame: Option<u64>) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::Register(register, offset) => {
                Some((*registers.get(*register)?)?.wrapping_add_signed(*offset))
            }
            Self::SavedAt(offset) => word(memory, frame?.wrapping_add_signed(*offset)),
            Self::Computed(expression) => evaluate(expression, memory, registers, frame),
            Self::SavedAtComputed(expression) => {
                word(memory, evaluate(expression, memory, registers, frame)?)
            }
        }
    }
}

fn word(memory: &dyn Memory, address: u64) -> Option<u64> {
    memory.words(Address(address)).ok().map(|[word]| word)
}

fn evaluate(
    expression: &[u8],
    memory: &dyn Memory,
    registers: &Registers,
    frame_address: Option<u64>,
) -> Option<u64> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation =
        gimli::Expression(Slice::new(expression, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(frame_address) = frame_address {
        evaluation.set_initial_value(frame_address);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(Value::Generic(word(memory, address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = (*registers.get(usize::from(register.0))?)?;
                evaluation.resume_with_register(Value::Generic(value))
            }
            _ => return None,
        };
    }
}

/// The frames from the interrupted one outwards, for as long as they make sense.
pub(super) fn backtrace(memory: &dyn Memory, code: &Code, mut registers: Registers) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut known = HashMap::new();
    let mut interrupted = true;
    while let Some(pc) = registers[PROGRAM_COUNTER].filter(|&pc| interrupted || pc != 0)
        && frames.len() < MAX_FRAMES
    {
        let inside = Address(pc - u64::from(!interrupted));
        frames.push(Frame { pc: Address(pc), inside });
        let rules = known.entry(inside).or_insert_with(|| {
            code.rules(inside).unwrap_or_else(|| {
                let follows_call = |address| code.rules(Address(address)).is_some();
                let top = registers[STACK_POINTER].and_then(|stack| word(memory, stack));
                if interrupted && (word(memory, pc).is_none() || top.is_some_and(follows_call)) {
                    arch::just_called()
                } else {
                    arch::with_frame_pointer()
                }
            })
        });
        let Some(caller) = rules.caller(memory, &registers) else { break };
        (registers, interrupted) = (caller, rules.is_signal_frame);
    }
    frames
}
