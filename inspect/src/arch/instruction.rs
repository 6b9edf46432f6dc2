//! As much of a machine instruction as it takes to follow a function's frame through its code.

pub(crate) struct Instruction {
    pub(crate) length: usize,
    pub(crate) flow: Flow,
    pub(crate) effect: Option<Effect>,
}

/// Where execution goes next. A target counts from the start of the instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Call,
    /// To the target, or to the next instruction.
    Branch(i64),
    Jump(i64),
    IndirectJump,
    Return,
    Trap,
}

/// What happens to the stack pointer, `sp`, and the frame pointer, `fp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    AddToSp(i64),
    AddToFp(i64),
    /// Of a register other than `fp`, by its DWARF number.
    Push(usize),
    Pop(usize),
    /// `fp` becomes `sp` plus this.
    FpFromSp(i64),
    /// `sp` becomes `fp` plus this.
    SpFromFp(i64),
    /// Adds `push` to `sp`, and then stores `fp` at `sp + at`, with the link register if the CPU has one.
    Save {
        push: i64,
        at: i64,
    },
    /// Loads the same from `sp + at`, and then adds `pop` to `sp`.
    Restore {
        at: i64,
        pop: i64,
    },
    /// `fp` gets the value that it points at.
    Unlink,
    /// `sp` becomes `fp`, and `fp` is popped.
    Leave,
    /// `sp` moves by an amount that the instruction does not tell.
    LoseSp,
    /// `sp` gets a value that may be on another stack.
    SwitchStack,
}
