//! Call frame information: how to get from one frame to its caller's.
//!
//! For each instruction, the rules give the *frame address*, which is the stack pointer before the
//! call, and say where the caller's registers were saved relative to it.

use gimli::{
    BaseAddresses, CfaRule, EndianSlice, EvaluationResult, FrameDescriptionEntry, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use jitscope_debug_object::Address;
use jitscope_gpu::input::Memory;

use super::registers::Registers;
use crate::arch::Cpu;

/// Real expressions have a few operations; a damaged one may loop.
const MAX_OPERATIONS: u32 = 1000;

pub(super) type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// How to get from one instruction's frame to its caller's.
pub(super) struct Rules {
    frame_address: Rule,
    /// A register that is not listed keeps its value.
    registers: Vec<(usize, Rule)>,
    pub(super) is_signal_frame: bool,
}

enum Rule {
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

/// What rules read.
#[derive(Clone, Copy)]
pub(super) struct Memories<'a> {
    /// As it was when the registers were taken.
    pub(super) stack: &'a dyn Memory,
    /// As it is now.
    pub(super) program: &'a dyn Memory,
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

    /// Right after a call, as when it went through a bad pointer.
    pub(super) fn just_called(cpu: &Cpu) -> Self {
        let pushed =
            (cpu.call_pushes > 0).then_some((cpu.registers.return_address, Rule::SavedAt(-8)));
        Self {
            frame_address: Rule::Register(cpu.registers.stack_pointer, cpu.call_pushes),
            registers: pushed.into_iter().collect(),
            is_signal_frame: false,
        }
    }

    /// In the first function of a thread.
    pub(super) fn outermost(cpu: &Cpu) -> Self {
        let registers = vec![(cpu.registers.return_address, Rule::Unknown)];
        Self { frame_address: Rule::Unknown, registers, is_signal_frame: false }
    }

    /// In a function that keeps a frame pointer.
    pub(super) fn with_frame_pointer(cpu: &Cpu) -> Self {
        Self {
            frame_address: Rule::Register(cpu.frame_pointer, 16),
            registers: vec![
                (cpu.registers.return_address, Rule::SavedAt(-8)),
                (cpu.frame_pointer, Rule::SavedAt(-16)),
            ],
            is_signal_frame: false,
        }
    }

    /// In the code that ends a signal handler, if that is what is at `pc`.
    pub(super) fn of_signal_return(cpu: &Cpu, memory: &dyn Memory, pc: u64) -> Option<Self> {
        let ((code, context), (start, order)) = (cpu.signal_return?, cpu.context);
        let places = ((context + start).cast_signed()..).step_by(8).map(Rule::SavedAt);
        (word(memory, pc)?.to_le_bytes() == code).then(|| Self {
            frame_address: Rule::Register(cpu.registers.stack_pointer, 0),
            registers: order.iter().copied().zip(places).collect(),
            is_signal_frame: true,
        })
    }

    /// Whether they say that the frame has no caller, as those of a thread's first function do.
    pub(super) fn is_outermost(&self, cpu: &Cpu) -> bool {
        let rule = self.registers.iter().find(|it| it.0 == cpu.registers.return_address);
        // Where a call pushes the return address, no register keeps it.
        rule.map_or(cpu.call_pushes > 0, |(_, rule)| matches!(rule, Rule::Unknown))
    }

    pub(super) fn caller(&self, memory: Memories<'_>, callee: &Registers) -> Option<Registers> {
        let frame_address = self.frame_address.apply(memory, callee, None)?;
        let (mut caller, numbers) = (*callee, &callee.cpu.registers);
        caller[numbers.stack_pointer] = Some(frame_address);
        caller[numbers.program_counter] = None;
        let is_below_stack =
            |offset| Some(Address(frame_address.wrapping_add_signed(offset))) < callee.sp();
        for (register, rule) in &self.registers {
            // Compilers leave the rule for a register that has been popped. No sample has that memory.
            let is_popped = matches!(*rule, Rule::SavedAt(offset) if is_below_stack(offset));
            if let Some(value) = caller.values.get_mut(*register) {
                *value =
                    rule.apply(memory, callee, Some(frame_address)).or(value.filter(|_| is_popped));
            }
        }
        let return_address = caller[numbers.return_address].map(|it| it & callee.cpu.address_bits);
        caller[numbers.program_counter] = caller[numbers.program_counter].or(return_address);
        Some(caller)
    }
}

impl Rule {
    fn apply(
        &self,
        memory: Memories<'_>,
        registers: &Registers,
        frame: Option<u64>,
    ) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::Register(register, offset) => {
                Some(registers[*register]?.wrapping_add_signed(*offset))
            }
            Self::SavedAt(offset) => word(memory.stack, frame?.wrapping_add_signed(*offset)),
            Self::Computed(expression) => evaluate(expression, memory, registers, frame),
            Self::SavedAtComputed(expression) => {
                word(memory.stack, evaluate(expression, memory, registers, frame)?)
            }
        }
    }
}

pub(super) fn word(memory: &dyn Memory, address: u64) -> Option<u64> {
    memory.words(Address(address)).ok().map(|[word]| word)
}

fn evaluate(
    expression: &[u8],
    memory: Memories<'_>,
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
    // LuaJIT's rules start from its heap, of which a sample has no copy.
    let mut is_on_stack = frame_address.is_some();
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => return evaluation.value_result()?.to_u64(u64::MAX).ok(),
            EvaluationResult::RequiresMemory { address, .. } => {
                let value = match word(memory.stack, address) {
                    None if !is_on_stack => word(memory.program, address),
                    copied => copied,
                };
                evaluation.resume_with_memory(Value::Generic(value?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let (cpu, number) = (registers.cpu, register.0.into());
                is_on_stack |= [cpu.registers.stack_pointer, cpu.frame_pointer].contains(&number);
                let value = registers[number]?;
                evaluation.resume_with_register(Value::Generic(value))
            }
            _ => return None,
        };
    }
}
