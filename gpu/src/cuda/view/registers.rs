//! The registers that a debugger is shown. They are those of a thread's innermost frame.

use super::View;
use super::map::Area;
use crate::cuda::thread_state::Bank;

/// With the names that cuda-gdb gives, and how many there can be.
const BANKS: [(Bank, &str, u64); 4] = [
    (Bank::General, "R", 255),
    (Bank::Predicate, "P", 8),
    (Bank::Uniform, "UR", 255),
    (Bank::UniformPredicate, "UP", 8),
];

pub struct Register {
    pub name: String,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    ProgramCounter,
    /// The instruction that raised the warp's exception.
    ErrorPc,
    Start(Area),
    Bank(Bank, u32),
}

impl Register {
    pub fn program_counter() -> Self {
        Self { name: "pc".to_owned(), source: Source::ProgramCounter }
    }

    /// Into the stack of return addresses.
    pub fn stack_pointer() -> Self {
        Self { name: "sp".to_owned(), source: Source::Start(Area::Stack) }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        if matches!(self.source, Source::Bank(..)) { 4 } else { 8 }
    }

    pub fn points_at_code(&self) -> bool {
        matches!(self.source, Source::ProgramCounter | Source::ErrorPc)
    }
}

impl View<'_> {
    /// All but the program counter and the stack pointer.
    pub fn registers(&self) -> Vec<Register> {
        let named = [
            ("errorpc", Source::ErrorPc),
            ("local", Source::Start(Area::Local)),
            ("shared", Source::Start(Area::Shared)),
            ("parameters", Source::Start(Area::Parameters)),
        ];
        let banks = BANKS.into_iter().flat_map(|(bank, prefix, most)| {
            let counts = self.threads.iter().map(|thread| self.modules.core.count(thread, bank));
            let numbers = 0..counts.max().unwrap_or(0).min(most) as u32;
            numbers.map(move |number| (format!("{prefix}{number}"), Source::Bank(bank, number)))
        });
        let all = named.map(|(name, source)| (name.to_owned(), source)).into_iter().chain(banks);
        all.map(|(name, source)| Register { name, source }).collect()
    }

    /// `None` if the core does not have it.
    pub fn register(&self, number: usize, register: &Register) -> Option<Vec<u8>> {
        let thread = self.threads.get(number)?;
        let value = match register.source {
            Source::ProgramCounter => thread.lane.pc.0,
            Source::ErrorPc => thread.warp.error_pc?.0,
            Source::Start(area) => area.start(number).0,
            Source::Bank(bank, index) => self.modules.core.register(thread, bank, index)?.into(),
        };
        Some(value.to_le_bytes()[..register.size()].to_vec())
    }
}
