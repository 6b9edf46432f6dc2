//! The registers from which a stack is unwound, in each layout that Linux has for them.

use std::ops::{Index, IndexMut};

use jitscope_debug_object::{Address, Machine};
use jitscope_gpu::input::{Memory, ReadError};

use crate::arch::{self, Cpu, REGISTERS};

/// The registers of one frame, where they are known. They go by their DWARF numbers.
#[derive(Clone, Copy)]
pub struct Registers {
    pub(super) cpu: &'static Cpu,
    pub(super) values: [Option<u64>; REGISTERS],
}

impl Registers {
    /// From the `NT_PRSTATUS` set of a core or of ptrace.
    pub fn from_status(machine: Machine, bytes: &[u8]) -> Result<Self, ReadError> {
        let cpu = arch::cpu(machine)?;
        Self::from_words(cpu, cpu.status_order, bytes)
    }

    /// What to ask perf for, as `sample_regs_user`.
    pub fn sampled(machine: Machine) -> Result<u64, ReadError> {
        Ok(arch::cpu(machine)?.sampled.0)
    }

    /// From a sample that has those that are [sampled](Self::sampled).
    pub fn from_sample(machine: Machine, bytes: &[u8]) -> Result<Self, ReadError> {
        let cpu = arch::cpu(machine)?;
        Self::from_words(cpu, cpu.sampled.1, bytes)
    }

    /// From the `ucontext_t` at `context`.
    pub(super) fn from_context(
        machine: Machine,
        memory: &dyn Memory,
        context: Address,
    ) -> Result<Self, ReadError> {
        let cpu = arch::cpu(machine)?;
        let (offset, order) = cpu.context;
        let mut bytes = vec![0; 8 * order.len()];
        memory.read(context + offset, &mut bytes)?;
        Self::from_words(cpu, order, &bytes)
    }

    fn from_words(cpu: &'static Cpu, order: &[usize], bytes: &[u8]) -> Result<Self, ReadError> {
        let words = bytes.as_chunks().0.get(..order.len());
        let words = words.ok_or(ReadError::Not("the registers of a 64-bit program"))?;
        let mut values = [None; REGISTERS];
        for (&number, &word) in order.iter().zip(words).filter(|(it, _)| **it < REGISTERS) {
            values[number] = Some(u64::from_le_bytes(word));
        }
        Ok(Self { cpu, values })
    }

    pub fn pc(&self) -> Option<Address> {
        self[self.cpu.registers.program_counter].map(Address)
    }

    pub fn sp(&self) -> Option<Address> {
        self[self.cpu.registers.stack_pointer].map(Address)
    }
}

impl Index<usize> for Registers {
    type Output = Option<u64>;

    fn index(&self, number: usize) -> &Option<u64> {
        self.values.get(number).unwrap_or(&None)
    }
}

/// Only for the numbers that the CPU's description gives.
impl IndexMut<usize> for Registers {
    fn index_mut(&mut self, number: usize) -> &mut Option<u64> {
        &mut self.values[number]
    }
}

/// The top of a stack as it was when the registers were read.
pub struct StackCopy {
    pub start: Address,
    pub bytes: Vec<u8>,
}

impl Memory for StackCopy {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        let offset = address - self.start.0;
        self.bytes.as_slice().read(offset, buffer).map_err(|_| ReadError::Unreadable(address))
    }
}
