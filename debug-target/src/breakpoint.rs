//! The kinds of breakpoint that a client can ask for.

use std::rc::Rc;

use crate::bytecode::Bytecode;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakpoint {
    Software(Address),
    Hardware(Watch),
}
