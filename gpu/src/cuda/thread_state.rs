//! One GPU thread's registers and memory, wherever they come from.

use jitscope_debug_object::Address;
use serde::{Deserialize, Serialize};

pub trait ThreadState {
    fn pc(&self) -> Address;
    /// The return addresses, innermost first. The driver has unwound the stack.
    fn callers(&self) -> Option<Vec<Address>>;
    /// Its `threadIdx`, `blockIdx`, `blockDim` and `gridDim`.
    fn indices(&self) -> Option<[[u32; 3]; 4]>;
    fn register(&self, bank: Bank, number: u32) -> Option<u32>;
    /// Reads up to the first byte that cannot be had, and returns how many that was.
    fn read(&self, space: Space, address: u64, into: &mut [u8]) -> usize;
}

/// One address can mean a different byte in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Space {
    /// What a plain pointer holds: global memory, with windows onto the next two.
    Generic,
    Shared,
    Local,
    /// A kernel's arguments, at their offsets in constant bank 0.
    Parameter,
}

/// A set of 32-bit registers. The uniform ones belong to the warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bank {
    General,
    Predicate,
    Uniform,
    UniformPredicate,
}
