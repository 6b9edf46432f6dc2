//! What differs between CPUs. The executor runs on the one that it was compiled for.

mod call;
mod first_block;

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(crate) use aarch64::*;
pub(crate) use call::{CallFrame, Exit, JumpBuffer, Stop};
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::*;
