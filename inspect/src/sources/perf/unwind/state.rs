//! What is known of a function's frame at one instruction.
//!
//! Places on the stack count from the *frame address*, which is the stack pointer before the call.

use crate::arch::{Cpu, Effect};

/// Where a frame pointer's chain expects the caller's frame pointer: just below the return address.
const USUAL_SLOT: i64 = -16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The frame is not on the frame pointer's chain, so only the stack pointer leads to it.
    Unlinked {
        sp: i64,
        /// Where the caller's frame pointer is saved.
        slot: Option<i64>,
        /// Where the frame pointer points, once it has been set from the stack pointer.
        fp: Option<i64>,
    },
    /// The frame pointer points at the `slot` in which the caller's is saved.
    Linked { slot: i64, sp: Sp },
    /// The return address has been popped into this register, as V8 does to drop the arguments.
    Returning(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sp {
    At(i64),
    Unknown,
    /// Perhaps on another stack.
    Foreign,
}

impl State {
    /// What is assumed where nothing is known.
    pub(super) const CHAINED: Self = Self::Linked { slot: USUAL_SLOT, sp: Sp::Unknown };

    pub(super) fn on_entry(cpu: &Cpu) -> Self {
        Self::Unlinked { sp: -cpu.call_pushes, slot: None, fp: None }
    }

    /// In a frame of `size` bytes that starts as a linked one does.
    pub(super) fn fixed(size: u32) -> Self {
        Self::Unlinked { sp: -i64::from(size), slot: Some(USUAL_SLOT), fp: None }
    }

    /// Whether the stack pointer has been followed this far.
    pub(super) fn is_exact(self) -> bool {
        !matches!(self, Self::Linked { sp: Sp::Unknown | Sp::Foreign, .. })
    }

    pub(super) fn is_linked(self) -> bool {
        matches!(self, Self::Linked { .. })
    }

    /// `None` if the instruction uses a part of the stack that the function has not made.
    pub(super) fn after(self, cpu: &Cpu, effect: Effect) -> Option<Self> {
        let state = match self {
            Self::Unlinked { sp, slot, fp } => unlinked_after(cpu, effect, sp, slot, fp)?,
            Self::Linked { slot, sp } => linked_after(effect, slot, sp),
            Self::Returning(register) => match effect {
                Effect::Push(pushed) if pushed == register => Self::on_entry(cpu),
                Effect::Restore { .. } | Effect::Leave => Self::CHAINED,
                _ => self,
            },
        };
        let has_popped_too_much =
            matches!(state, Self::Unlinked { sp, .. } if sp > -cpu.call_pushes);
        (!has_popped_too_much).then_some(state)
    }
}

fn unlinked_after(
    cpu: &Cpu,
    effect: Effect,
    mut sp: i64,
    mut slot: Option<i64>,
    mut fp: Option<i64>,
) -> Option<State> {
    match effect {
        Effect::AddToSp(amount) => sp += amount,
        Effect::Pop(register) if sp == -cpu.call_pushes => return Some(State::Returning(register)),
        Effect::Pop(_) => sp += 8,
        Effect::Push(_) => sp -= 8,
        Effect::AddToFp(amount) => fp = fp.map(|fp| fp + amount),
        Effect::FpFromSp(offset) => fp = slot.map(|_| Some(sp + offset))?,
        Effect::SpFromFp(offset) => sp = fp? + offset,
        Effect::Save { push, at } => {
            sp += push;
            slot = slot.or(Some(sp + at).filter(|slot| slot % 8 == 0));
        }
        Effect::Restore { at, pop } => {
            (slot, fp) = (Some(slot?).filter(|&slot| slot != sp + at), None);
            sp += pop;
        }
        Effect::Unlink => fp = None,
        Effect::Leave => return None,
        Effect::LoseSp => return Some(State::CHAINED),
        Effect::SwitchStack => return Some(State::Linked { slot: USUAL_SLOT, sp: Sp::Foreign }),
    }
    Some(match slot.filter(|_| fp == slot) {
        // Stubs push a return address of their own first, and mean the chain to show that one.
        Some(slot) if cpu.call_pushes > 0 => {
            State::Linked { slot: USUAL_SLOT, sp: Sp::At(sp - slot + USUAL_SLOT) }
        }
        Some(slot) => State::Linked { slot, sp: Sp::At(sp) },
        None => State::Unlinked { sp, slot, fp },
    })
}

fn linked_after(effect: Effect, slot: i64, sp: Sp) -> State {
    let left = |sp| State::Unlinked { sp, slot: None, fp: None };
    let sp = match (effect, sp) {
        (Effect::Leave, _) => return left(slot + 8),
        (Effect::Unlink, Sp::At(sp)) => return left(sp),
        (Effect::Restore { at, pop }, Sp::At(sp)) if sp + at == slot => return left(sp + pop),
        (Effect::Restore { at: 0, pop: pop @ 1.. }, Sp::Unknown | Sp::Foreign) => {
            return left(slot + pop);
        }
        (
            Effect::AddToSp(amount)
            | Effect::Save { push: amount, .. }
            | Effect::Restore { pop: amount, .. },
            Sp::At(sp),
        ) => Sp::At(sp + amount),
        (Effect::Push(_), Sp::At(sp)) => Sp::At(sp - 8),
        (Effect::Pop(_), Sp::At(sp)) => Sp::At(sp + 8),
        (Effect::SpFromFp(offset), _) => Sp::At(slot + offset),
        (Effect::LoseSp, Sp::At(_)) => Sp::Unknown,
        (Effect::SwitchStack, _) => Sp::Foreign,
        _ => sp,
    };
    State::Linked { slot, sp }
}
