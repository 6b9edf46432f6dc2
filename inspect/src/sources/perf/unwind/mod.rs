//! Unwind rules for code that comes with none, found by reading it.
//!
//! The frame pointer's chain leads from a function to its caller only while the function's frame
//! is *linked* into it. Before that, after that, and in a function that keeps no frame pointer, the
//! chain would skip the caller. So the stack pointer is followed through the instructions. Where
//! that fails, the chain is still the best guess.

mod rules;
mod state;
#[cfg(test)]
mod tests;
mod walk;

use jitscope_debug_object::described::UnwindRules;

use self::state::State;
use self::walk::{Seen, UnlinkedCalls, Walk};
use crate::arch::Cpu;

/// How much of a function is worth reading.
pub(super) const MAX_CODE: u64 = 256 << 10;

/// How execution reaches a record's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Call,
    /// From other code that has made the frame.
    Jump,
    /// The code itself must show that it is a function.
    Unknown,
}

pub(super) struct Frames {
    pub(super) rules: UnwindRules,
    /// The offset after the instruction that saves the frame pointer.
    pub(super) prologue_end: Option<usize>,
    /// Whether it links its frame, as data that is read as code would not.
    pub(super) has_frame: bool,
    /// The return addresses, as offsets, of the calls that it makes on another stack.
    pub(super) foreign_calls: Vec<usize>,
}

impl Frames {
    fn new(rules: UnwindRules, seen: Seen, size: usize) -> Self {
        let prologue_end = seen.prologue_end.filter(|&end| end < size);
        Self {
            rules,
            prologue_end,
            has_frame: seen.link.is_some(),
            foreign_calls: seen.foreign_calls,
        }
    }
}

/// `code` is the start of a record of `size` bytes.
pub(super) fn read(cpu: &Cpu, entry: Entry, code: &[u8], size: usize) -> Frames {
    let (states, seen) = match entry {
        Entry::Jump => Default::default(),
        Entry::Call | Entry::Unknown => states(cpu, entry, code),
    };
    Frames::new(rules::write(cpu, &states, State::CHAINED, size), seen, size)
}

/// As [`read`], for code whose frame is known to take `frame_size` bytes once it is whole.
pub(super) fn read_fixed(cpu: &Cpu, frame_size: u32, code: &[u8], size: usize) -> Frames {
    let whole = State::fixed(frame_size);
    let walk = Walk::new(cpu, code, State::on_entry(cpu), UnlinkedCalls::Have(whole));
    let states = walk.states.iter().map(|state| state.filter(|state| state.is_exact()));
    Frames::new(rules::write(cpu, &Vec::from_iter(states), whole, size), walk.seen, size)
}

fn states(cpu: &Cpu, entry: Entry, code: &[u8]) -> (Vec<Option<State>>, Seen) {
    let called = State::on_entry(cpu);
    let mut walk = Walk::new(cpu, code, called, UnlinkedCalls::LeaveTheFrame);
    let adds_up = walk.seen.has_return && !walk.seen.has_contradiction;
    if !adds_up && walk.seen.has_unlinked_call {
        walk = Walk::new(cpu, code, called, UnlinkedCalls::LinkTheFrame);
    }
    let seen = walk.seen.clone();
    if seen.ends_anothers_frame {
        walk = Walk::new(cpu, code, State::CHAINED, UnlinkedCalls::LinkTheFrame);
    } else if entry == Entry::Unknown && !adds_up && seen.link.is_none() {
        return (vec![Some(called); cpu.code_alignment], seen);
    }
    // What is left of an unknown record may be other functions, as in the JVM's blobs of stubs.
    if entry == Entry::Call || seen.switch.is_some() {
        let switch = seen.switch.filter(|_| adds_up);
        walk.follow_the_rest(switch.or(seen.link).unwrap_or(State::CHAINED));
    }
    (walk.states, Seen { foreign_calls: walk.seen.foreign_calls, ..seen })
}

/// Checks that `code` gets rules that can be written, whatever it is and whichever CPU it is for.
#[cfg(any(test, feature = "fuzzing"))]
pub(super) fn fuzz(code: &[u8]) {
    use jitscope_debug_object::described::{Function, Unwind};
    use jitscope_debug_object::{Address, Machine};

    for &machine in Machine::ALL.iter().filter(|_| !code.is_empty()) {
        let Ok(cpu) = crate::arch::cpu(machine) else { continue };
        let rules = read(cpu, Entry::Call, code, code.len()).rules;
        let mut function = Function::new("f", Address(0x1000), code.len());
        assert_eq!(
            function.machine(machine).unwind(Unwind::Rules(rules)).to_debug_object().err(),
            None
        );
    }
}
