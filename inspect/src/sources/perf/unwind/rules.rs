//! From the state of the frame at each byte to unwind rules.

use jitscope_debug_object::described::{Register, UnwindRules};

use super::state::State;
use crate::arch::Cpu;

/// What an unwinder needs of a state.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Row {
    base: usize,
    /// Of the frame address, above the `base` register.
    distance: i64,
    slot: Option<i64>,
    /// The register that has the return address, if that has left the stack.
    holder: Option<usize>,
}

impl Row {
    fn of(cpu: &Cpu, state: State) -> Self {
        match state {
            State::Unlinked { sp, slot, .. } => {
                Self { base: cpu.registers.stack_pointer, distance: -sp, slot, holder: None }
            }
            State::Linked { slot, .. } => {
                Self { base: cpu.frame_pointer, distance: -slot, slot: Some(slot), holder: None }
            }
            State::Returning(register) => {
                Self { holder: Some(register), ..Self::of(cpu, State::on_entry(cpu)) }
            }
        }
    }

    fn write_changes(self, cpu: &Cpu, last: Self, offset: usize, rules: &mut UnwindRules) {
        let register = |number: usize| Register(number as u16);
        let return_address = register(cpu.registers.return_address);
        if offset == 0 {
            // lldb takes rules as they are only if they start in a way that it has not seen before.
            // Otherwise it adds its own reading of the code, which knows few prologues.
            rules.computed_frame(offset, register(self.base), self.distance as u32);
        } else if (self.base, self.distance) != (last.base, last.distance) {
            rules.frame(offset, register(self.base), self.distance as u32);
        }
        if self.slot != last.slot {
            let link_register = (cpu.call_pushes == 0).then_some((return_address, 8));
            for (saved, above) in
                [(register(cpu.frame_pointer), 0)].into_iter().chain(link_register)
            {
                match self.slot {
                    Some(slot) => rules.saved(offset, saved, (slot + above) as i32),
                    None => rules.restored(offset, saved),
                };
            }
        }
        if self.holder != last.holder {
            match self.holder {
                Some(holder) => rules.moved(offset, return_address, register(holder)),
                None => rules.saved(offset, return_address, -cpu.call_pushes as i32),
            };
        }
    }
}

/// `usual` holds wherever `states` has nothing, up to `size`.
pub(super) fn write(cpu: &Cpu, states: &[Option<State>], usual: State, size: usize) -> UnwindRules {
    let entry = State::on_entry(cpu);
    let known = states.iter().map(|state| state.unwrap_or(usual));
    let states = known.chain([usual]).take(size).enumerate().step_by(cpu.code_alignment);
    let (mut rules, mut last) = (UnwindRules::new(), Row::of(cpu, entry));
    for (offset, state) in states {
        let row = Row::of(cpu, state);
        row.write_changes(cpu, last, offset, &mut rules);
        last = row;
    }
    rules
}
