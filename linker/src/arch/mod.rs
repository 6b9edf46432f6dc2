//! The CPUs that can be linked for. Each has a module here, and a place in [`ALL`].

mod aarch64;
mod cpu;
mod x86_64;

pub use cpu::{Cpu, Veneers};
use jitscope_debug_object::Machine;

use crate::error::{LinkError, Result};

pub const ALL: &[&dyn Cpu] = &[&x86_64::X86_64, &aarch64::Aarch64];

pub fn cpu(machine: Machine) -> Result<&'static dyn Cpu> {
    Ok(ALL
        .iter()
        .copied()
        .find(|cpu| cpu.machine() == machine)
        .ok_or(LinkError::Machine(machine))?)
}
