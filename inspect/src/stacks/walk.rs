//! Walking a stack.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::rc::Rc;

use jitscope_debug_object::Address;

use super::registers::Registers;
use super::rules::{Memories, Rules, word};

/// Enough for the smallest frames to fill the usual 8 MiB.
const MAX_FRAMES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Where execution would go on.
    pub(super) pc: Address,
    /// A byte of the instruction in progress. After a call, `pc` may be in the next function.
    pub inside: Address,
    /// Whether it is the kernel's, between a signal handler and what that interrupted.
    pub(super) is_signal_frame: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Backtrace {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Whether it goes as far as the start of the thread.
    pub is_complete: bool,
}

impl Backtrace {
    /// Where the thread was when it took each signal that it is still handling, innermost first.
    pub fn interrupted(&self) -> impl DoubleEndedIterator<Item = Address> {
        self.frames.windows(2).filter(|pair| pair[0].is_signal_frame).map(|pair| pair[1].pc)
    }
}

/// Keeps a walk from going round in a circle. It holds the frames that lay below their callees.
#[derive(Default)]
struct Progress(HashSet<Option<Address>>);

impl Progress {
    /// A caller lies above its callee, unless that has switched stacks, as Erlang does to call C.
    /// A mere guess at the callee's rules is not believed so far.
    fn allows(&mut self, callee: &Registers, caller: &Registers, is_guess: bool) -> bool {
        match caller.sp().cmp(&callee.sp()) {
            Ordering::Greater => true,
            Ordering::Equal => callee.cpu.call_pushes == 0 && caller.pc() != callee.pc(),
            Ordering::Less => !is_guess && self.0.insert(caller.sp()),
        }
    }
}

pub(super) struct Walk<'a> {
    pub(super) memory: Memories<'a>,
    pub(super) rules_at: &'a dyn Fn(Address) -> Option<Rc<Rules>>,
}

impl Walk<'_> {
    /// The frames from the interrupted one outwards, for as long as they make sense.
    pub(super) fn backtrace(&self, mut registers: Registers) -> Backtrace {
        let (mut backtrace, mut progress) = (Backtrace::default(), Progress::default());
        let mut is_interrupted = true;
        while let Some(pc) = registers.pc().filter(|&pc| is_interrupted || pc != Address::NULL)
            && backtrace.frames.len() < MAX_FRAMES
        {
            let inside = pc - u64::from(!is_interrupted);
            let known = self.known_rules(&registers, pc, inside);
            let is_guess = known.is_none();
            let rules = known.unwrap_or_else(|| self.guess(&registers, pc, is_interrupted).into());
            backtrace.frames.push(Frame { pc, inside, is_signal_frame: rules.is_signal_frame });
            backtrace.is_complete = !is_guess && rules.is_outermost(registers.cpu);
            let Some(caller) = rules.caller(self.memory, &registers) else { break };
            if !rules.is_signal_frame && !progress.allows(&registers, &caller, is_guess) {
                break;
            }
            (registers, is_interrupted) = (caller, rules.is_signal_frame);
        }
        backtrace
    }

    fn known_rules(
        &self,
        registers: &Registers,
        pc: Address,
        inside: Address,
    ) -> Option<Rc<Rules>> {
        match (self.rules_at)(inside) {
            Some(rules) if !rules.is_signal_frame => Some(rules),
            rules => Rules::of_signal_return(registers.cpu, self.memory.program, pc.0)
                .map(Rc::new)
                .or(rules),
        }
    }

    /// For code of which nothing is known.
    fn guess(&self, registers: &Registers, pc: Address, is_interrupted: bool) -> Rules {
        let just_called = Rules::just_called(registers.cpu);
        let has_known_caller = || {
            let caller = just_called.caller(self.memory, registers).and_then(|caller| caller.pc());
            caller.and_then(self.rules_at).is_some()
        };
        if is_interrupted && (has_known_caller() || word(self.memory.program, pc.0).is_none()) {
            just_called
        } else {
            Rules::with_frame_pointer(registers.cpu)
        }
    }
}

#[cfg(test)]
mod tests {
    use jitscope_debug_object::Machine;

    use super::*;
    use crate::arch::{self, REGISTERS};

    #[test]
    fn every_machine_follows_frame_pointers_from_a_call_through_a_bad_pointer() {
        const BAD: u64 = 0xbad0;
        for &machine in Machine::ALL {
            let cpu = arch::cpu(machine).unwrap();
            // What a call may have pushed, then two frame records.
            let stack = [0, 0x101, 32, 0x202, 0, 0x303].map(u64::to_le_bytes);
            let mut registers = Registers { cpu, values: [None; REGISTERS] };
            registers[cpu.registers.return_address] = Some(0x101);
            registers[cpu.registers.program_counter] = Some(BAD);
            registers[cpu.registers.stack_pointer] = Some(16 - cpu.call_pushes as u64);
            registers[cpu.frame_pointer] = Some(16);
            let memory = Memories { stack: &stack.as_flattened(), program: &[].as_slice() };
            let backtrace = Walk { memory, rules_at: &|_| None }.backtrace(registers);
            let frames: Vec<_> = backtrace.frames.iter().map(|frame| frame.pc.0).collect();
            assert_eq!(frames, [BAD, 0x101, 0x202, 0x303], "{machine}");
            assert!(!backtrace.is_complete);
        }
    }
}
