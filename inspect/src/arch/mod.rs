//! The CPUs whose programs can be read. Each has a folder here.

mod aarch64;
mod cpu;
mod instruction;
mod x86_64;

use jitscope_debug_object::Machine;
use jitscope_gpu::input::ReadError;

pub(crate) use self::cpu::{Cpu, REGISTERS};
pub(crate) use self::instruction::{Effect, Flow};

pub(crate) fn cpu(machine: Machine) -> Result<&'static Cpu, ReadError> {
    match machine {
        Machine::X86_64 => Ok(&x86_64::CPU),
        Machine::Aarch64 => Ok(&aarch64::CPU),
        _ => Err(ReadError::Unsupported { what: "machine", value: machine.to_elf().into() }),
    }
}
