//! Following every path through a function from its first instruction.
//!
//! Compilers give an instruction the same frame on every path to it, so each is visited once.

use std::collections::VecDeque;

use super::state::{Sp, State};
use crate::arch::{Cpu, Effect, Flow};

/// What is taken to hold during and after a call that is made from a frame that is not linked.
#[derive(Clone, Copy)]
pub(super) enum UnlinkedCalls {
    LeaveTheFrame,
    /// As when V8's baseline code calls a helper to make its frame.
    LinkTheFrame,
    /// The engine has said what the frame is at every call.
    Have(State),
}

pub(super) struct Walk<'a> {
    cpu: &'a Cpu,
    code: &'a [u8],
    calls: UnlinkedCalls,
    /// For each byte that has been reached.
    pub(super) states: Vec<Option<State>>,
    pub(super) seen: Seen,
}

#[derive(Clone, Default)]
pub(super) struct Seen {
    /// The state in which the function first linked its frame.
    pub(super) link: Option<State>,
    /// The state at the first jump through a table.
    pub(super) switch: Option<State>,
    /// The offset after the first instruction that saves the frame pointer.
    pub(super) prologue_end: Option<usize>,
    /// Where the calls end that are made on another stack.
    pub(super) foreign_calls: Vec<usize>,
    pub(super) has_unlinked_call: bool,
    /// Whether a path returns with the stack as it found it.
    pub(super) has_return: bool,
    /// Whether a path pops what the function has not pushed.
    pub(super) has_contradiction: bool,
    /// Whether that is a whole frame, so that the code must be part of another function.
    pub(super) ends_anothers_frame: bool,
}

impl<'a> Walk<'a> {
    pub(super) fn new(cpu: &'a Cpu, code: &'a [u8], start: State, calls: UnlinkedCalls) -> Self {
        let (states, seen) = (vec![None; code.len()], Seen::default());
        let mut walk = Self { cpu, code, calls, states, seen };
        walk.follow(0, start);
        walk
    }

    /// Follows the code that only a jump table or an exception leads to, as if it started in `state`.
    pub(super) fn follow_the_rest(&mut self, state: State) {
        if state.is_linked() {
            self.calls = UnlinkedCalls::LinkTheFrame;
        }
        for offset in (0..self.code.len()).step_by(self.cpu.code_alignment) {
            if self.states[offset].is_none() {
                self.follow(offset, state);
            }
        }
    }

    fn follow(&mut self, start: usize, state: State) {
        let mut due = VecDeque::from([(start, state)]);
        while let Some((offset, state)) = due.pop_front() {
            if self.states.get(offset) == Some(&None) {
                self.visit(offset, state, &mut due);
            }
        }
    }

    fn visit(&mut self, offset: usize, mut state: State, due: &mut VecDeque<(usize, State)>) {
        let Some(instruction) = (self.cpu.decode)(&self.code[offset..]) else { return };
        let (end, entry) = (offset + instruction.length, State::on_entry(self.cpu));
        let target = |distance: i64| offset.wrapping_add(distance as usize);
        let mut next = state;
        if let Some(effect) = instruction.effect {
            let after = state.after(self.cpu, effect);
            self.seen.has_contradiction |= matches!(after, None | Some(State::Returning(_)));
            self.seen.ends_anothers_frame |=
                after.is_none() && matches!(effect, Effect::Leave | Effect::SpFromFp(_));
            next = after.unwrap_or(State::CHAINED);
            self.note_prologue(state, next, end);
        }
        match instruction.flow {
            Flow::Next => due.push_front((end, next)),
            Flow::Branch(distance) => {
                due.push_front((target(distance), next));
                due.push_front((end, next));
            }
            Flow::Jump(distance) => due.push_front((target(distance), next)),
            Flow::Call => {
                next = self.during_call(state, end);
                // A debugger looks up a caller's rules by the last byte of the call.
                self.states[end - self.cpu.code_alignment..end].fill(Some(next));
                // It may never return, so any other way to the next instruction knows better.
                due.push_back((end, next));
            }
            Flow::IndirectJump if state != entry && !matches!(state, State::Returning(_)) => {
                _ = self.seen.switch.get_or_insert(state)
            }
            Flow::Return => {
                self.seen.has_return |= state == entry;
                self.seen.has_contradiction |= state != entry && !state.is_linked();
                state = entry;
            }
            Flow::IndirectJump | Flow::Trap => {}
        }
        self.states[offset..end].iter_mut().for_each(|byte| _ = byte.get_or_insert(state));
    }

    fn note_prologue(&mut self, before: State, after: State, end: usize) {
        match (before, after) {
            (State::Unlinked { slot: None, .. }, State::Unlinked { slot: Some(_), .. }) => {
                self.seen.prologue_end.get_or_insert(end);
            }
            (State::Unlinked { .. }, State::Linked { slot, sp: Sp::At(_) }) => {
                self.seen.link.get_or_insert(State::Linked { slot, sp: Sp::Unknown });
            }
            _ => {}
        }
    }

    fn during_call(&mut self, state: State, end: usize) -> State {
        match state {
            State::Linked { sp: Sp::Foreign, .. } => self.seen.foreign_calls.push(end),
            State::Linked { .. } => {}
            State::Returning(_) => return State::CHAINED,
            State::Unlinked { slot, .. } => {
                self.seen.has_unlinked_call = true;
                let keeps_return_address = self.cpu.call_pushes > 0 || slot.is_some();
                return match self.calls {
                    UnlinkedCalls::Have(known) => known,
                    UnlinkedCalls::LeaveTheFrame if keeps_return_address => state,
                    _ => State::CHAINED,
                };
            }
        }
        state
    }
}
