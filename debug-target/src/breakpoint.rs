//! The kinds of breakpoint that a client can ask for.

use std::rc::Rc;

use crate::bytecode::{Bytecode, Context};
use crate::ids::Address;

/// What sets off a debug register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    Execute,
    Write,
    Read,
    Access,
}

/// A hardware breakpoint or watchpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watch {
    pub trigger: Trigger,
    pub address: Address,
    pub length: u64,
}

/// What the server does for the client at one of its breakpoints.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Actions {
    /// If there are any, a hit counts only if one of them holds.
    pub conditions: Rc<[Bytecode]>,
    /// If there are any, a hit that counts runs them and is not reported.
    pub commands: Rc<[Bytecode]>,
}

impl Actions {
    /// Whether a hit should be reported.
    pub(crate) fn perform(&self, thread: &mut dyn Context) -> bool {
        // The client evaluates a condition again, and can say what is wrong with one that fails.
        let holds = |condition: &Bytecode| condition.evaluate(thread) != Some(0);
        let counts = self.conditions.is_empty() || self.conditions.iter().any(holds);
        let ran = |command: &Bytecode| command.evaluate(thread).is_some();
        counts && (self.commands.is_empty() || !self.commands.iter().all(ran))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakpoint {
    Software(Address),
    Hardware(Watch),
}

impl Breakpoint {
    pub(crate) fn address(self) -> Address {
        match self {
            Self::Software(address) | Self::Hardware(Watch { address, .. }) => address,
        }
    }

    pub(crate) fn is_for_code(self) -> bool {
        matches!(self, Self::Software(_) | Self::Hardware(Watch { trigger: Trigger::Execute, .. }))
    }
}
