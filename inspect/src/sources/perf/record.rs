//! What a perf file says of one function.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jitscope_debug_object::described::{Function, Unwind};
use jitscope_debug_object::{Address, DebugObject};

use crate::arch;
use crate::process::Program;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) name: String,
    /// Never empty.
    pub(super) code: Range<Address>,
    pub(super) lines: Vec<Line>,
    /// If they need not be guessed.
    pub(super) unwind: Option<Unwind>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Line {
    /// From the start of the code.
    pub(super) offset: u64,
    pub(super) file: Arc<Path>,
    pub(super) number: u32,
}

impl Record {
    /// `None` if there is no code: engines also record empty stubs.
    pub(super) fn new(name: &[u8], start: u64, size: u64) -> Option<Self> {
        let end = start.checked_add(size).filter(|_| start > 0 && size > 0)?;
        let name = match name.trim_ascii() {
            [] => format!("jit_{start:x}"),
            name => String::from_utf8_lossy(name).replace(char::is_control, " "),
        };
        Some(Self { name, code: Address(start)..Address(end), lines: Vec::new(), unwind: None })
    }

    pub(super) fn size(&self) -> u64 {
        self.code.end.0 - self.code.start.0
    }

    /// Whether it is code that V8 was built with, and that has no unwind rules in V8's file.
    pub(super) fn is_builtin(&self) -> bool {
        ["Builtin:", "BytecodeHandler:"].iter().any(|kind| self.name.starts_with(kind))
    }

    /// `None` if the program has no memory there, as when an earlier program wrote the record.
    pub(super) fn describe(&self, program: &dyn Program) -> Option<DebugObject> {
        let first_bytes = &mut [0; 16][..self.size().min(16) as usize];
        program.read(self.code.start, first_bytes).ok()?;
        program.read(self.code.end - 1, &mut [0]).ok()?;

        let (machine, start) = (program.machine(), self.code.start);
        let mut function = Function::new(&self.name, start, self.size() as usize);
        function.machine(machine).unwind((arch::cpu(machine).ok()?.guess_unwind)(first_bytes));
        if let Some(rules) = &self.unwind {
            function.unwind(rules.clone());
        }
        for line in self.lines.iter().filter(|line| line.offset < self.size()) {
            function.file(&line.file).line(line.offset as usize, line.number);
        }
        function.to_debug_object().ok()
    }
}
