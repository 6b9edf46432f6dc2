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
}

impl Row {
    fn of(cpu: &Cpu, state: State) -> Self {
        match state {
            State::Unlinked { sp, slot, .. } => {
                Self { base: cpu.registers.stack_pointer, distance: -sp, slot }
            }
            State::Linked { slot, .. } => {
                Self { base: cpu.frame_pointer, distance: -slot, slot: Some(slot) }
            }
        }
    }
}

/// The frame pointer's chain is followed wherever `states` has nothing, up to `size`.
pub(super) fn write(cpu: &Cpu, states: &[Option<State>], size: usize) -> UnwindRules {
    let entry = State::on_entry(cpu);
    let known = states.iter().map(|state| state.unwrap_or(State::CHAINED));
    let states = known.chain([State::CHAINED]).take(size).enumerate().step_by(cpu.code_alignment);
    // lldb takes rules as they are only if they end as they began. Otherwise it adds its own reading
    // of the code, which knows few prologues, and doubles a frame.
    let end = size.is_multiple_of(cpu.code_alignment).then_some((size, entry));

    let (mut rules, mut last) = (UnwindRules::new(), Row::of(cpu, entry));
    for (offset, state) in states.chain(end) {
        let row = Row::of(cpu, state);
        if (row.base, row.distance) != (last.base, last.distance) {
            rules.frame(offset, Register(row.base as u16), row.distance as u32);
        }
        if row.slot != last.slot {
            let link_register = (cpu.call_pushes == 0).then_some((cpu.registers.return_address, 8));
            for (register, above) in [(cpu.frame_pointer, 0)].into_iter().chain(link_register) {
                match row.slot {
                    Some(slot) => rules.saved(offset, Register(register as u16), (slot + above) as i32),
                    None => rules.restored(offset, Register(register as u16)),
                };
            }
        }
        last = row;
    }
    rules
}
