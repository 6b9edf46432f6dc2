//! Walking a stack.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use jitscope_debug_object::Address;
use jitscope_gpu::input::{Memory, ReadError};

use super::rules::{Registers, Rules, word};
use crate::arch::{Cpu, REGISTERS};

/// Enough for the smallest frames to fill the usual 8 MiB.
const MAX_FRAMES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// Where execution would go on.
    pub(super) pc: Address,
    /// A byte of the instruction in progress. After a call, `pc` may be in the next function.
    pub(super) inside: Address,
    /// Whether it is the kernel's, between a signal handler and what that interrupted.
    pub(super) is_signal_frame: bool,
}

/// Reads a `ucontext_t`.
pub(super) fn registers_at(
    cpu: &Cpu,
    memory: &dyn Memory,
    context: Address,
) -> Result<Registers, ReadError> {
    let (mut registers, (offset, order)) = ([None; REGISTERS], cpu.context);
    for (place, &register) in (offset..).step_by(8).zip(order) {
        registers[register] = Some(memory.words::<1>(context + place)?[0]);
    }
    Ok(registers)
}

/// Keeps a walk from going round in a circle. It holds the frames that lay below their callees.
#[derive(Default)]
struct Progress(HashSet<Option<u64>>);

impl Progress {
    /// A caller lies above its callee, unless that has switched stacks, as Erlang does to call C.
    /// A mere guess at the callee's rules is not believed so far.
    fn allows(
        &mut self,
        cpu: &Cpu,
        callee: &Registers,
        caller: &Registers,
        has_rules: impl FnOnce() -> bool,
    ) -> bool {
        let (sp, pc) = (cpu.registers.stack_pointer, cpu.registers.program_counter);
        match caller[sp].cmp(&callee[sp]) {
            Ordering::Greater => true,
            Ordering::Equal => cpu.call_pushes == 0 && caller[pc] != callee[pc],
            Ordering::Less => has_rules() && self.0.insert(caller[sp]),
        }
    }
}

/// The frames from the interrupted one outwards, for as long as they make sense.
pub(super) fn backtrace(
    cpu: &Cpu,
    memory: &dyn Memory,
    rules_at: impl Fn(Address) -> Option<Rules>,
    mut registers: Registers,
) -> Vec<Frame> {
    let mut frames = Vec::new();
    let mut known = HashMap::new();
    let (mut interrupted, mut progress) = (true, Progress::default());
    while let Some(pc) =
        registers[cpu.registers.program_counter].filter(|&pc| interrupted || pc != 0)
        && frames.len() < MAX_FRAMES
    {
        let inside = Address(pc - u64::from(!interrupted));
        let rules = known.entry(inside).or_insert_with(|| {
            let known = Rules::of_signal_return(cpu, memory, pc).or_else(|| rules_at(inside));
            known.unwrap_or_else(|| {
                let follows_call = |address| rules_at(Address(address)).is_some();
                let caller = Rules::just_called(cpu).caller(cpu, memory, &registers);
                let top = caller.and_then(|caller| caller[cpu.registers.program_counter]);
                if interrupted && (word(memory, pc).is_none() || top.is_some_and(follows_call)) {
                    Rules::just_called(cpu)
                } else {
                    Rules::with_frame_pointer(cpu)
                }
            })
        });
        frames.push(Frame { pc: Address(pc), inside, is_signal_frame: rules.is_signal_frame });
        let Some(caller) = rules.caller(cpu, memory, &registers) else { break };
        if !rules.is_signal_frame
            && !progress.allows(cpu, &registers, &caller, || rules_at(inside).is_some())
        {
            break;
        }
        (registers, interrupted) = (caller, rules.is_signal_frame);
    }
    frames
}

#[cfg(test)]
mod tests {
    use jitscope_debug_object::Machine;

    use super::*;
    use crate::arch;

    #[test]
    fn every_machine_follows_frame_pointers_from_a_call_through_a_bad_pointer() {
        const BAD: u64 = 0xbad0;
        for &machine in Machine::ALL {
            let cpu = arch::cpu(machine).unwrap();
            // What a call may have pushed, then two frame records.
            let stack = [0, 0x101, 32, 0x202, 0, 0x303].map(u64::to_le_bytes);
            let mut registers = [None; REGISTERS];
            registers[cpu.registers.return_address] = Some(0x101);
            registers[cpu.registers.program_counter] = Some(BAD);
            registers[cpu.registers.stack_pointer] = Some(16 - cpu.call_pushes as u64);
            registers[cpu.frame_pointer] = Some(16);
            let frames = backtrace(cpu, &stack.as_flattened(), |_| None, registers);
            let frames: Vec<_> = frames.iter().map(|frame| frame.pc.0).collect();
            assert_eq!(frames, [BAD, 0x101, 0x202, 0x303], "{machine}");
        }
    }
}
